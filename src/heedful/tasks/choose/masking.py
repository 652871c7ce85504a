"""What `explain` masks in a multiple-choice question: the sentences of the passage."""

from dataclasses import replace

import numpy as np

from heedful.attribution.black_box import BlackBoxExample, BlackBoxExplainer
from heedful.tasks.choose.data import ChoiceExample
from heedful.tasks.choose.options import ChoosePredictOptions
from heedful.tasks.choose.predictor import MultipleChoicePredictor
from heedful.tasks.shared import masking
from heedful.tasks.shared.prediction import Prediction

EXPLAINER = BlackBoxExplainer(
    "A masked sentence's words are replaced by unknown words.", item_name="sentence"
)


def create_example(
    predictor: MultipleChoicePredictor, example: ChoiceExample, result: Prediction
) -> BlackBoxExample:
    """The probability is a softmax over the options' scores."""

    def mask_passage(kept_sentences: np.ndarray) -> ChoiceExample:
        sentences = [
            masking.mask_tokens(tokens, [is_kept] * len(tokens))
            for tokens, is_kept in zip(example.passage.sentences, kept_sentences, strict=True)
        ]
        return replace(example, passage=replace(example.passage, sentences=sentences))

    def score_maskings(maskings: np.ndarray) -> np.ndarray:
        results = predictor.predict_batch(list(map(mask_passage, maskings)), ChoosePredictOptions())
        scores = [
            [dict(item.candidates)[text] for text, _ in result.candidates] for item in results
        ]
        return masking.compute_softmax_log_probs(np.array(scores), 0)

    return masking.create_choice_example(result, result.attention.weights[:1], score_maskings)
