"""What `explain` masks in a question about a story: the story's sentences."""

from dataclasses import replace

import numpy as np

from heedful.attribution.black_box import BlackBoxExample, BlackBoxExplainer
from heedful.tasks.memory.data import StoryExample
from heedful.tasks.memory.modeling import RESTART_BUFFER
from heedful.tasks.memory.predictor import MemoryQuestionAnswerer
from heedful.tasks.shared.masking import create_choice_example
from heedful.tasks.shared.prediction import Prediction

EXPLAINER = BlackBoxExplainer("A masked sentence becomes an empty memory.", item_name="sentence")


def create_example(
    predictor: MemoryQuestionAnswerer, example: StoryExample, result: Prediction
) -> BlackBoxExample:
    restart = int(predictor.network.get_buffer(RESTART_BUFFER))
    (answer_id,) = predictor.collator.vocabulary.encode([result.output])

    def score_maskings(maskings: np.ndarray) -> np.ndarray:
        stories = np.where(maskings, np.array(example.story, object), "")
        outputs = predictor.run_network([replace(example, story=tuple(row)) for row in stories])
        return np.log([[float(rows[restart, answer_id]) or 1e-30] for rows, _ in outputs])

    return create_choice_example(result, result.attention.weights, score_maskings)
