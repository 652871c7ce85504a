"""The default multiple-choice network, which scores lexical coverage."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from heedful.attention import softmax
from heedful.attention.linear import Linear
from heedful.models.word_embeddings import (
    WORD_SHAPES,
    WordBatch,
    compute_cosine_similarity,
    match_stems,
)
from heedful.tasks.choose.batch import (
    ChoiceBatch,
    ChoiceOutput,
    create_sentence_mask,
    max_pool_sentences,
)

_DECAY_SCALES = (2.5, 7.0)  # in words
_PUNCTUATION_SHAPE, _CAPITALIZED_SHAPE = map(WORD_SHAPES.index, ("other", "capitalized"))


class CoverageMatcher(nn.Module):
    """Attends to the sentences and positions that cover both the question's and an option's words.

    Words match by stem and by frozen vector. A text's coverage at a sentence or a position is the
    weighted mean of its words' best nearby matches, where rare words weigh more. Training data is
    scarce, so the network has few weights and is initialized to that rule.
    """

    def __init__(self, hidden_size: int) -> None:
        super().__init__()
        self.word_scorer = _create_scorer(8, hidden_size)
        # The slope and the threshold of a soft match, for questions and for options.
        self.soft_match_parameters = nn.Parameter(torch.tensor([[1.0, 0.6], [1.0, 0.6]]))
        self.sentence_scorer = _create_scorer(13, hidden_size)
        self.position_scorer = _create_scorer(8, hidden_size)
        # The weights of the sentence score and the position score, and the factor for negation.
        self.scales = nn.Parameter(torch.tensor([0.3, 0.3, -0.05]))

    def forward(self, batch: ChoiceBatch) -> ChoiceOutput:
        passage = batch.passage
        overlap = match_stems(batch.question, batch.options)
        question_coverage = self._compute_coverage(batch.question, passage, overlap.any(2), False)
        option_coverage = self._compute_coverage(batch.options, passage, overlap.any(1), True)
        sentence_scores = self._score_sentences(batch, question_coverage[0], option_coverage[0])
        position_scores = self._score_positions(question_coverage[1], option_coverage[1])

        sentence_mask = create_sentence_mask(passage)
        sentence_logits = (8 * sentence_scores).where(sentence_mask.any(2)[:, None], -torch.inf)
        position_logits = (8 * position_scores).where(passage.mask[:, None], -torch.inf)
        scores = 2 * (
            self.scales[0] * sentence_logits.logsumexp(2)
            + self.scales[1] * position_logits.logsumexp(2)
        )
        weights = {
            "sentences": sentence_logits.softmax(2),
            "snippets": position_logits.softmax(2) @ sentence_mask.float().mT,
        }
        negation_factors = torch.where(batch.is_negated, 10 * self.scales[2], 1)
        return ChoiceOutput(scores * negation_factors[:, None], weights)

    def _score_sentences(
        self, batch: ChoiceBatch, question_coverage: Tensor, option_coverage: Tensor
    ) -> Tensor:
        question_coverage = question_coverage.expand_as(option_coverage)
        sentence_vectors = batch.passage.mean_pool_sentences().mT
        similarities = torch.stack(
            [
                (text.mean_pool_sentences() @ sentence_vectors).expand(option_coverage.shape[:3])
                for text in (batch.statements, batch.options, batch.question)
            ],
            -1,
        )
        features = torch.cat([question_coverage, option_coverage, similarities], -1)
        prior = (question_coverage + option_coverage)[..., :3].mean(-1) + similarities[..., 0]
        return prior + self.sentence_scorer(2 * features - 1)[..., 0]

    def _score_positions(self, question_coverage: Tensor, option_coverage: Tensor) -> Tensor:
        question_coverage = question_coverage.expand_as(option_coverage)
        joint_coverage = (question_coverage * option_coverage)[..., 1:]
        features = torch.cat([question_coverage, option_coverage, joint_coverage], -1)
        prior = (question_coverage + option_coverage)[..., 1:].mean(-1)
        return prior + self.position_scorer(2 * features - 1)[..., 0]

    def _compute_coverage(
        self, text: WordBatch, passage: WordBatch, is_shared: Tensor, is_option: bool
    ) -> tuple[Tensor, Tensor]:
        """Return how well the passage covers each sentence of `text`, at several scopes.

        `is_shared` marks the words that both the question and an option have. The results are
        [batch, text sentences, passage sentences, 5] and [batch, text sentences, passage words, 3].
        """
        is_same_stem = match_stems(text, passage)
        similarities = compute_cosine_similarity(text, passage)
        slope, threshold = self.soft_match_parameters[int(is_option)]
        has_vectors = text.frozen_vectors.shape[-1] > 0
        soft_matches = (10 * slope * (similarities - threshold)).sigmoid() * has_vectors
        matches = soft_matches.where(~is_same_stem, 1) * passage.mask[:, None]
        weights = self._compute_word_weights(text, is_same_stem.sum(2), is_shared, is_option)

        current = max_pool_sentences(matches.mT, passage).mT
        previous = functional.pad(current, (1, 0))[..., :-1]
        following = functional.pad(current, (0, 1))[..., 1:]
        previous_two = functional.pad(current, (2, 0))[..., :-2].maximum(previous)
        sentence_scopes = [
            current,
            current.maximum(previous),
            current.maximum(following),
            current.maximum(previous_two),
            current.amax(2, keepdim=True).expand_as(current),
        ]
        position_scopes = [matches, *(_dilate_matches(matches, scale) for scale in _DECAY_SCALES)]
        return (
            torch.stack([weights @ scope for scope in sentence_scopes], -1),
            torch.stack([weights @ scope for scope in position_scopes], -1),
        )

    def _compute_word_weights(
        self, text: WordBatch, passage_counts: Tensor, is_shared: Tensor, is_option: bool
    ) -> Tensor:
        """Return [batch, text sentences, text words]: a distribution for each sentence."""
        inverse_counts = (1 + 1 / passage_counts.clamp_min(1)).log()
        is_punctuation = text.shape_ids == _PUNCTUATION_SHAPE
        features = [
            text.idf,
            inverse_counts,
            passage_counts == 0,
            is_shared,
            text.shape_ids == _CAPITALIZED_SHAPE,
            is_punctuation,
            torch.full_like(is_shared, is_option),
            match_stems(text, text).sum(2).clamp(1, 4) / 4,
        ]
        prior = 2 * text.idf + (inverse_counts + 1e-3).log()
        prior = prior - is_shared.float() * is_option - 3 * is_punctuation
        residual = self.word_scorer(torch.stack([feature.float() for feature in features], -1))
        logits = prior + residual[..., 0]
        return softmax(logits[:, None].where(create_sentence_mask(text), -torch.inf))


def _create_scorer(feature_count: int, hidden_size: int) -> nn.Sequential:
    """Return an MLP whose initial output is constant."""
    hidden_layer, output_layer = Linear(feature_count, hidden_size), Linear(hidden_size, 1)
    nn.init.zeros_(output_layer.weight)
    return nn.Sequential(hidden_layer, nn.Tanh(), output_layer)


def _dilate_matches(matches: Tensor, decay_scale: float) -> Tensor:
    """Return the best match within 31 words of each position, decayed by its distance."""
    for step in (1, 2, 4, 8, 16):
        if step > 3 * decay_scale:
            break
        padded = functional.pad(matches, (step, step)) * 0.5 ** (step / decay_scale / 1.5)
        matches = matches.maximum(padded[..., : -2 * step].maximum(padded[..., 2 * step :]))
    return matches
