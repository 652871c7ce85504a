"""Networks that score pairs of a question and a candidate.

Each `forward` takes the distinct questions, one candidate for each pair, and `question_indices`
[pairs], the question of each pair.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from heedful.attention import softmax
from heedful.attention.linear import Linear
from heedful.attention.pooling import AttentivePooling
from heedful.models.layers import Bidirectional, Dropout
from heedful.models.word_embeddings import (
    WORD_SHAPES,
    WordBatch,
    WordEmbedding,
    apply_convolution,
    masked_max_pool,
    match_stems,
)
from heedful.tasks.shared.word_features import WordFeaturizer
from heedful.tasks.shared.word_model import WordModelConfig

_BM25_K1, _BM25_B = 1.2, 0.75
_FREQUENT_WORD_COUNT = 400  # words with their own embedding: too few to memorize topics


class RankerOutput(NamedTuple):
    scores: Tensor  # [pairs]
    similarities: Tensor  # [pairs, question words, candidate words], from 0 to 1
    question_weights: Tensor  # [pairs, question words]
    candidate_weights: Tensor  # [pairs, candidate words]


def create_network(config: WordModelConfig, featurizer: WordFeaturizer) -> nn.Module:
    if config.architecture == "bm25":
        return Bm25Model()
    hidden_size = config.hidden_size
    word_embedding = WordEmbedding(
        featurizer.vocab_size, featurizer.frozen_size, hidden_size, config.dropout
    )
    if config.architecture == "match":
        return MatchModel(word_embedding, hidden_size, config.dropout)
    is_recurrent, is_attentive = "lstm" in config.architecture, config.architecture.startswith("ap")
    return PoolingModel(word_embedding, hidden_size, is_recurrent, is_attentive)


def _select_rows(words: WordBatch, indices: Tensor) -> WordBatch:
    return WordBatch(*(tensor[indices] for tensor in words))


def _compute_uniform_weights(words: WordBatch) -> Tensor:
    return words.mask / words.mask.sum(1, keepdim=True)


class Bm25Model(nn.Module):
    """BM25 with the document frequencies and the average length of the training candidates."""

    average_length: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("average_length", torch.ones(()))

    def forward(
        self, questions: WordBatch, candidates: WordBatch, question_indices: Tensor
    ) -> RankerOutput:
        questions = _select_rows(questions, question_indices)
        matches = match_stems(questions, candidates).float()
        frequencies, lengths = matches.sum(2), candidates.mask.sum(1, keepdim=True)
        length_norm = 1 - _BM25_B + _BM25_B * lengths / self.average_length
        term_weights = questions.idf * frequencies / (frequencies + _BM25_K1 * length_norm)
        candidate_weights = (matches * questions.idf[..., None]).amax(1)
        scores = (_BM25_K1 + 1) * term_weights.sum(1)
        return RankerOutput(scores, matches, term_weights, candidate_weights)


class PoolingModel(nn.Module):
    """dos Santos, Tan, Xiang and Zhou 2016 (arXiv 1602.03609): the cosine of two pooled encodings.

    The encoder is a convolution of width 4 or a bidirectional LSTM. Pooling is attentive, or
    tanh(max) in the baselines QA-CNN and QA-biLSTM.
    """

    def __init__(
        self,
        word_embedding: WordEmbedding,
        hidden_size: int,
        is_recurrent: bool,
        is_attentive: bool,
    ) -> None:
        super().__init__()
        self.word_embedding = word_embedding
        self.encoder = (
            Bidirectional(lambda: nn.LSTM(hidden_size, hidden_size, batch_first=True))
            if is_recurrent
            else Linear(4 * hidden_size, 2 * hidden_size)
        )
        self.pooling = AttentivePooling(2 * hidden_size) if is_attentive else None

    def _encode_words(self, words: WordBatch) -> Tensor:
        embeddings = self.word_embedding(words)
        if isinstance(self.encoder, Linear):
            return apply_convolution(self.encoder, embeddings, 1, 2)
        return self.encoder(embeddings, words.mask)

    def forward(
        self, questions: WordBatch, candidates: WordBatch, question_indices: Tensor
    ) -> RankerOutput:
        question_states = self._encode_words(questions)[question_indices]
        candidate_states = self._encode_words(candidates)
        question_mask = questions.mask[question_indices]
        if self.pooling:
            pooled_states, weights, similarities = self.pooling(
                question_states, candidate_states, question_mask, candidates.mask
            )
        else:
            pooled_states = (
                masked_max_pool(question_states, question_mask).tanh(),
                masked_max_pool(candidate_states, candidates.mask).tanh(),
            )
            weights = (
                _compute_uniform_weights(questions)[question_indices],
                _compute_uniform_weights(candidates),
            )
            similarities = -question_states.new_ones(*question_mask.shape, candidates.mask.shape[1])
        scores = functional.cosine_similarity(*pooled_states)
        return RankerOutput(scores, (similarities + 1) / 2, *weights)


class MatchModel(nn.Module):
    """Scores how much of the question a candidate covers, and whether it has the answer's type.

    Each question word takes its best match in the candidate, and attention weighs those matches.
    A convolution then encodes the candidate with its match features, and attention that depends on
    the question's first words pools it. A score is independent of the other candidates.
    """

    def __init__(self, word_embedding: WordEmbedding, hidden_size: int, dropout: float) -> None:
        super().__init__()
        self.word_embedding, self.dropout = word_embedding, Dropout(dropout)
        self.shape_embedding = nn.Embedding(len(WORD_SHAPES), hidden_size)
        self.frequent_word_embedding = nn.Embedding(_FREQUENT_WORD_COUNT + 1, hidden_size)
        nn.init.normal_(self.frequent_word_embedding.weight, std=0.3)
        nn.init.normal_(self.shape_embedding.weight, std=0.3)
        self.idf_projection, self.match_projection = Linear(2, hidden_size), Linear(4, hidden_size)
        self.question_attention = Linear(hidden_size, 1)
        self.coverage_scorer = nn.Sequential(
            Linear(hidden_size + 3, hidden_size), nn.ReLU(), Linear(hidden_size, 1)
        )
        self.question_type_projection = Linear(3 * hidden_size, hidden_size)
        self.convolution = Linear(3 * hidden_size, hidden_size)
        self.candidate_attention = Linear(hidden_size, 1)
        self.answer_type_scorer = Linear(3 * hidden_size, 1)
        # For a stem match, a word cosine, a bigram match, and the cosine of the two texts.
        self.feature_weights = nn.Parameter(torch.tensor([0.3, 0.3, 1.0, 1.0]))

    def _embed_words(self, words: WordBatch) -> Tensor:
        frequent_ids = words.token_ids.clamp_max(_FREQUENT_WORD_COUNT)
        states = self.shape_embedding(words.shape_ids) + self.frequent_word_embedding(frequent_ids)
        frozen_weight = 0.5 if words.frozen_vectors.shape[-1] else 0.0
        return self.dropout(states) + self.word_embedding(words) * frozen_weight

    def forward(
        self, questions: WordBatch, candidates: WordBatch, question_indices: Tensor
    ) -> RankerOutput:
        cosines = (
            questions.normalize_vectors()[question_indices] @ candidates.normalize_vectors().mT
        )
        text_cosines = (questions.mean_pool()[question_indices] * candidates.mean_pool()).sum(-1)
        states = self._embed_words(questions) * questions.mask[..., None]
        question_types = self.question_type_projection(states[:, :3].flatten(1)).tanh()
        idf_features = torch.stack([questions.idf, questions.idf.square()], -1)
        states = (states + self.idf_projection(idf_features))[question_indices]
        # The frozen vectors are large and no longer needed, so they are not repeated for each pair.
        questions = _select_rows(
            questions._replace(frozen_vectors=questions.mask), question_indices
        )
        matches = match_stems(questions, candidates).float()
        cosines = cosines * (questions.mask[..., None] & candidates.mask[:, None])
        coverage_scores, question_weights = self._score_coverage(
            questions, states, matches, cosines
        )
        type_scores, candidate_weights = self._score_answer_type(
            candidates, question_types[question_indices], matches, cosines
        )
        scores = coverage_scores + type_scores + 10 * self.feature_weights[3] * text_cosines
        return RankerOutput(scores, matches.maximum(cosines), question_weights, candidate_weights)

    def _score_coverage(
        self, questions: WordBatch, states: Tensor, matches: Tensor, cosines: Tensor
    ) -> tuple[Tensor, Tensor]:
        bigram_matches = functional.pad(matches[:, 1:, 1:] * matches[:, :-1, :-1], (1, 0, 1, 0))
        best_matches = torch.stack([matches.amax(2), cosines.amax(2), bigram_matches.amax(2)], -1)
        logits = self.question_attention(states)[..., 0] + 3 * questions.idf
        weights = softmax(logits.where(questions.mask, -torch.inf))
        learned_scores = self.coverage_scorer(torch.cat([states, 3 * best_matches], -1))[..., 0]
        linear_terms = (
            best_matches * self.feature_weights[:3] * best_matches.new_tensor([1, 1, 0.1])
        )
        return (weights * (learned_scores + 10 * linear_terms.sum(-1))).sum(1), weights

    def _score_answer_type(
        self, candidates: WordBatch, question_types: Tensor, matches: Tensor, cosines: Tensor
    ) -> tuple[Tensor, Tensor]:
        mask = candidates.mask
        positions = torch.arange(mask.shape[1], device=mask.device)
        position_decay = (-positions / 4).exp().expand(mask.shape)
        features = torch.stack(
            [matches.amax(1), cosines.amax(1), candidates.idf, position_decay], -1
        )
        states = self._embed_words(candidates) + self.match_projection(2 * features)
        states = apply_convolution(self.convolution, states * mask[..., None], 1, 1).relu()
        logits = self.candidate_attention(states * (1 + question_types[:, None]))[..., 0]
        weights = softmax(logits.where(mask, -torch.inf))
        attended, maxima = (weights[..., None] * states).sum(1), masked_max_pool(states, mask)
        summary = torch.cat([attended, maxima, (attended + maxima) * question_types], -1)
        return self.answer_type_scorer(self.dropout(summary))[:, 0], weights
