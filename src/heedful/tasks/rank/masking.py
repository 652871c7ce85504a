"""What `explain` masks in a ranking: the words of the best candidate."""

import numpy as np
import torch

from heedful.attribution.black_box import BlackBoxExample, BlackBoxExplainer
from heedful.tasks.rank.data import RankingExample
from heedful.tasks.rank.predictor import Ranker, Ranking
from heedful.tasks.shared import masking

EXPLAINER = BlackBoxExplainer(masking.MASKED_WORD_DESCRIPTION)


def create_example(ranker: Ranker, example: RankingExample, result: Ranking) -> BlackBoxExample:
    """The probability is a softmax over the candidates' scores. A lone one competes with 0."""
    tokens = example.candidate_tokens[result.order[0]]
    other_scores = np.logaddexp.reduce([score for _, score in result.candidates[1:]] or [0.0])

    @torch.no_grad()
    def score_maskings(maskings: np.ndarray) -> np.ndarray:
        pairs = [(example.question_tokens, masking.mask_tokens(tokens, row)) for row in maskings]
        scores = [[score, other_scores] for score in ranker.score_pairs(pairs, None)]
        return masking.compute_softmax_log_probs(np.array(scores), 0)

    return masking.create_choice_example(result, result.attention.weights, score_maskings)
