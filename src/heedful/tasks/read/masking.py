"""What `explain` masks in a cloze question: the words of the passage."""

from dataclasses import replace
from itertools import accumulate

import numpy as np

from heedful.attribution.black_box import BlackBoxExample, BlackBoxExplainer
from heedful.tasks.read.cloze import NO_ENTITY, ClozeExample
from heedful.tasks.read.options import ReadPredictOptions
from heedful.tasks.read.predictor import Reader
from heedful.tasks.shared.masking import MASKED_WORD_DESCRIPTION, create_choice_example, mask_tokens
from heedful.tasks.shared.prediction import Prediction

EXPLAINER = BlackBoxExplainer(MASKED_WORD_DESCRIPTION)


def create_example(reader: Reader, example: ClozeExample, result: Prediction) -> BlackBoxExample:
    """The probability of an answer whose mentions are all masked is 0."""
    sentence_ends = list(accumulate(len(sentence.tokens) for sentence in example.passage))

    def mask_passage(masking: np.ndarray) -> ClozeExample:
        passage = [
            sentence._replace(
                tokens=mask_tokens(sentence.tokens, is_kept),
                entity_ids=np.where(is_kept, sentence.entity_ids, NO_ENTITY),
            )
            for sentence, is_kept in zip(
                example.passage, np.split(masking, sentence_ends[:-1]), strict=True
            )
        ]
        return replace(example, passage=passage)

    def score_maskings(maskings: np.ndarray) -> np.ndarray:
        results = reader.predict_batch(list(map(mask_passage, maskings)), ReadPredictOptions())
        return np.log([[dict(item.candidates).get(result.output) or 1e-30] for item in results])

    return create_choice_example(result, result.attention.weights[-1:], score_maskings)
