"""What `explain` masks in a parse: the words of the question."""

import numpy as np

from heedful.attribution.black_box import BlackBoxExample, BlackBoxExplainer
from heedful.tasks.parse.predictor import Parser
from heedful.tasks.parse.results import ParseResult
from heedful.tasks.shared.masking import MASKED_WORD_DESCRIPTION, create_sequence_example

EXPLAINER = BlackBoxExplainer(MASKED_WORD_DESCRIPTION)


def create_example(parser: Parser, question: str, result: ParseResult) -> BlackBoxExample:
    def score_maskings(maskings: np.ndarray) -> np.ndarray:
        assert result.score_form  # an empty form is never scored
        return result.score_form.score_maskings(maskings)

    return create_sequence_example(result, score_maskings)
