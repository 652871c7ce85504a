"""The default reader: attention sum over a context window around each entity mention."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from heedful.attention import softmax
from heedful.attention.linear import Linear
from heedful.models.layers import Dropout
from heedful.models.word_embeddings import (
    WordBatch,
    WordEmbedding,
    masked_max_pool,
    match_stems,
    sum_by_sentence,
)
from heedful.tasks.read.batch import ClozeBatch, ReaderOutput, select_positions

_WINDOW_RADIUS = 3
_WINDOW_SIZE = 2 * _WINDOW_RADIUS + 1
_FEATURE_COUNT = 4 * _WINDOW_SIZE + 14  # for each word of the window, and for the mention
_PROXIMITY_RADIUS, _PROXIMITY_SCALES = 200, (3, 10, 40)  # in words


class _Windows(NamedTuple):
    centers: Tensor  # [batch, windows]
    positions: Tensor  # [batch, windows * _WINDOW_SIZE], clamped to the text
    words: WordBatch  # at `positions`, and masked outside the text


class WindowReader(nn.Module):
    """Scores a mention by its window, its matches with the question, and its coreferents."""

    def __init__(self, vocab_size: int, frozen_size: int, hidden_size: int, dropout: float) -> None:
        super().__init__()
        embedding_size = hidden_size // 2
        self.word_embedding = WordEmbedding(vocab_size, frozen_size, embedding_size, dropout)
        self.dropout = Dropout(dropout)
        self.window_projection = Linear(_WINDOW_SIZE * embedding_size, hidden_size)
        self.question_projection = Linear((_WINDOW_SIZE + 1) * embedding_size, 2 * hidden_size)
        self.feature_projection = Linear(_FEATURE_COUNT, hidden_size)
        self.mention_projection = Linear(2 * hidden_size, hidden_size)
        self.entity_projection = Linear(2 * hidden_size, hidden_size)
        self.scorer = nn.Sequential(
            Linear(4 * hidden_size, hidden_size), nn.ReLU(), Linear(hidden_size, 1)
        )

    def forward(self, batch: ClozeBatch) -> ReaderOutput:
        is_mention = batch.passage_entity_ids >= 0
        positions = (~is_mention).byte().argsort(stable=True)[:, : int(is_mention.sum(1).max())]
        entity_ids = batch.passage_entity_ids.gather(1, positions)
        mention_mask = entity_ids >= 0
        is_coreferent = (entity_ids[..., None] == entity_ids[:, None]) & mention_mask[:, None]
        windows = _extract_windows(batch.passage, positions)
        blank_window = _extract_windows(batch.question, batch.blank_positions[:, None]).words
        features = self.feature_projection(
            _compute_features(batch, windows, blank_window, is_coreferent)
        )

        contexts = self.word_embedding(windows.words).view(*positions.shape, -1)
        contexts = self.window_projection(contexts)
        topic = masked_max_pool(self.word_embedding(batch.question), batch.question.mask)
        question = torch.cat([self.word_embedding(blank_window).flatten(1), topic], -1)
        gate, shift = self.question_projection(question)[:, None].tanh().chunk(2, -1)
        contexts = self.dropout(contexts.tanh() * gate + contexts / 2)
        mentions = torch.cat([contexts, (features + shift).relu()], -1)
        mentions = self.mention_projection(mentions).relu()

        maxima = torch.zeros_like(mentions[:, :1]).expand(-1, batch.count_entities() + 1, -1)
        rows = (entity_ids + 1)[..., None].expand_as(mentions)
        maxima = select_positions(maxima.scatter_reduce(1, rows, mentions, "amax"), entity_ids + 1)
        mention_counts = is_coreferent.sum(2, keepdim=True).clamp_min(1)
        means = is_coreferent.to(mentions.dtype) @ mentions / mention_counts
        entities = self.entity_projection(torch.cat([means, maxima], -1)).relu()

        scorer_inputs = torch.cat([mentions, entities, entities * shift, features], -1)
        scores = self.scorer(self.dropout(scorer_inputs))[..., 0]
        weights = softmax(scores.float().where(mention_mask, -torch.inf))
        word_weights = torch.zeros_like(batch.passage.idf).scatter(1, positions, weights)
        return ReaderOutput.from_attention_sum(batch, word_weights)


def _extract_windows(words: WordBatch, centers: Tensor) -> _Windows:
    offsets = torch.arange(-_WINDOW_RADIUS, _WINDOW_RADIUS + 1, device=centers.device)
    unclamped = (centers[..., None] + offsets).flatten(1)
    positions = unclamped.clamp(0, words.mask.shape[1] - 1)
    selected = WordBatch(*(select_positions(feature, positions) for feature in words))
    mask = selected.mask & (positions == unclamped)
    return _Windows(centers, positions, selected._replace(mask=mask))


def _compute_features(
    batch: ClozeBatch, windows: _Windows, blank_window: WordBatch, is_coreferent: Tensor
) -> Tensor:
    """Return the lexical features [batch, mentions, _FEATURE_COUNT]. Their order is stored."""
    passage, question, centers = batch.passage, batch.question, windows.centers
    window_shape = (*centers.shape, -1)
    matches = match_stems(passage, question).float()
    is_matched = matches.amax(2)

    # For each window word: whether the question has it, and how near the blank on each side.
    offsets = torch.arange(matches.shape[2], device=centers.device) - batch.blank_positions[:, None]
    side_weights = [(-offsets.abs() / 4).exp() * (offsets * sign > 0) for sign in (-1, 1)]
    side_matches = (matches @ torch.stack(side_weights, -1)).clamp_max(1)
    word_features = torch.cat([(is_matched * passage.idf)[..., None], side_matches], -1)
    word_features = select_positions(word_features, windows.positions)
    word_features = (word_features * windows.words.mask[..., None]).view(window_shape)

    # For each window word: its similarity to the word at the same offset from the blank.
    is_aligned = windows.words.stem_ids.view(window_shape) == blank_window.stem_ids[:, None]
    is_aligned = is_aligned & blank_window.mask[:, None]
    similarities = 0 * is_aligned
    if passage.frozen_vectors.shape[-1]:
        vectors = windows.words.normalize_vectors().unflatten(1, window_shape[1:])
        similarities = (vectors * blank_window.normalize_vectors()[:, None]).sum(-1)
    alignment_features = is_aligned * (windows.words.idf.view(window_shape) + 0.5) + similarities

    mention_counts = is_coreferent.sum(2).clamp_min(1)
    mention_features = [
        *_compute_context_features(passage, question, matches, centers),
        3 * similarities[..., _WINDOW_RADIUS],
        mention_counts.log(),
        mention_counts / (batch.passage_entity_ids >= 0).sum(1, keepdim=True),
        2.0 * select_positions(is_matched, centers),  # the question mentions the entity
        centers / passage.mask.sum(1, keepdim=True),
        (-centers / 30).exp(),
        is_coreferent.tril(-1).any(2).float(),  # the entity has an earlier mention
        (batch.blank_positions[:, None] == 0).float().expand(centers.shape),
    ]
    return torch.cat([word_features, alignment_features, torch.stack(mention_features, -1)], -1)


def _compute_context_features(
    passage: WordBatch, question: WordBatch, matches: Tensor, centers: Tensor
) -> list[Tensor]:
    """Measure how well each mention's sentence and neighborhood match the question."""
    word_weights = question.idf / matches.sum(1).clamp_min(1).sqrt()
    sentence_indices = select_positions(passage.sentence_indices, centers)
    sentence_matches = select_positions(sum_by_sentence(matches, passage), sentence_indices)
    coverage = (sentence_matches.clamp_max(1) * word_weights[:, None]).sum(2)
    relative_coverage = coverage / word_weights.sum(1, keepdim=True).clamp_min(0.1)

    match_weights = matches @ word_weights[..., None] / matches.sum(2, keepdim=True).clamp_min(1)
    distances = torch.arange(-_PROXIMITY_RADIUS, _PROXIMITY_RADIUS + 1, device=centers.device).abs()
    kernels = torch.stack(
        [(-distances / scale).exp() * (distances > 0) for scale in _PROXIMITY_SCALES]
    )
    neighborhoods = functional.pad(match_weights[..., 0], (_PROXIMITY_RADIUS, _PROXIMITY_RADIUS))
    neighborhoods = select_positions(neighborhoods.unfold(1, len(distances), 1), centers)
    proximities = neighborhoods @ kernels.T.to(match_weights.dtype)

    similarities = (passage.mean_pool_sentences() * question.mean_pool()[:, None]).sum(2)
    sentence_similarity = select_positions(similarities, sentence_indices)
    return [coverage, relative_coverage, *proximities.unbind(-1), 3 * sentence_similarity]
