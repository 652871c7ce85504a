"""The baselines and recurrent readers of Hermann et al. 2015 and Kadlec et al. 2016."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from heedful.attention import AdditiveAttention, softmax
from heedful.attention.linear import Linear
from heedful.models.layers import Bidirectional
from heedful.models.word_embeddings import WordEmbedding, match_stems
from heedful.tasks.read.batch import ClozeBatch, ReaderOutput, select_positions

_MARKER_COUNT = 256  # entity ids wrap around at this number
_MAX_WORD_DISTANCE = 8


class FrequencyBaseline(nn.Module):
    """Predicts the most frequent entity that the question does not mention."""

    def forward(self, batch: ClozeBatch) -> ReaderOutput:
        is_in_question = match_stems(batch.passage, batch.question).any(2)
        weights = (batch.passage_entity_ids >= 0) * torch.where(is_in_question, 1e-3, 1)
        return ReaderOutput.from_attention_sum(batch, weights / weights.sum(1, keepdim=True))


class WordDistanceBaseline(nn.Module):
    """Aligns the blank with each mention, and sums the question words' distances to a match."""

    def forward(self, batch: ClozeBatch) -> ReaderOutput:
        matches = match_stems(batch.question, batch.passage)
        question_length, passage_length = matches.shape[1:]
        is_near_match = functional.pad(matches, (question_length, question_length)).float()
        distances = 1 - is_near_match
        for _ in range(_MAX_WORD_DISTANCE - 1):
            is_near_match = functional.max_pool1d(is_near_match, 3, 1, 1)
            distances += 1 - is_near_match
        offsets = torch.arange(question_length, device=matches.device) + question_length
        offsets = offsets - batch.blank_positions[:, None]
        positions = offsets[..., None] + torch.arange(passage_length, device=matches.device)
        totals = (distances.gather(2, positions) * batch.question.mask[..., None]).sum(1)
        totals = totals.where(batch.passage_entity_ids >= 0, torch.inf)
        is_best = (totals == totals.amin(1, keepdim=True)).float()
        return ReaderOutput.from_attention_sum(batch, is_best / is_best.sum(1, keepdim=True))


class _MarkerReader(nn.Module):
    """Embeds each entity as a fixed marker vector, which training permutes for each question.

    Unlike in the papers, the passage words that occur in the question are flagged: a few thousand
    articles are too few to learn that from.
    """

    markers: Tensor

    def __init__(self, vocab_size: int, frozen_size: int, hidden_size: int, dropout: float) -> None:
        super().__init__()
        self.word_embedding = WordEmbedding(vocab_size, frozen_size, hidden_size, dropout)
        self.match_embedding = nn.Parameter(torch.randn(hidden_size))
        bases = [
            nn.init.orthogonal_(torch.empty(hidden_size, hidden_size))
            for _ in range(math.ceil(_MARKER_COUNT / hidden_size))
        ]
        self.register_buffer("markers", torch.cat(bases)[:_MARKER_COUNT] * hidden_size**0.5 / 2)

    def _embed_inputs(self, batch: ClozeBatch) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Return the passage, the question, each passage word's marker and each entity's marker."""
        batch_size, device = len(batch.blank_positions), batch.blank_positions.device
        candidate_count = batch.count_entities()
        entity_count = max(candidate_count, int(batch.question_entity_ids.max()) + 1)
        marker_ids = (
            torch.arange(entity_count, device=device).expand(batch_size, -1) % _MARKER_COUNT
        )
        if self.training:
            pool_size = min(max(entity_count, self.markers.shape[1]), _MARKER_COUNT)
            permutations = torch.rand(batch_size, pool_size, device=device).argsort()
            marker_ids = permutations.gather(1, marker_ids)
        markers = functional.pad(self.markers[marker_ids], (0, 0, 1, 0))  # row 0 is NO_ENTITY
        word_markers = select_positions(markers, batch.passage_entity_ids + 1)
        question = self.word_embedding(batch.question)
        question = question + select_positions(markers, batch.question_entity_ids + 1)
        match_weights = match_stems(batch.passage, batch.question).any(2) * batch.passage.idf
        passage = self.word_embedding(batch.passage) + word_markers
        passage = passage + 2 * match_weights[..., None] * self.match_embedding
        return passage, question, word_markers, markers[:, 1 : 1 + candidate_count]


def _create_encoder(rnn_type: type[nn.LSTM | nn.GRU], hidden_size: int) -> Bidirectional:
    return Bidirectional(lambda: rnn_type(hidden_size, hidden_size, batch_first=True))


def _select_final_states(states: Tensor, mask: Tensor) -> Tensor:
    forward_states, backward_states = states.chunk(2, -1)
    return torch.cat([select_positions(forward_states, mask.sum(1) - 1), backward_states[:, 0]], -1)


class DeepLstmReader(_MarkerReader):
    """Hermann et al. 2015 (arXiv 1506.03340): two layers over the question and then the passage."""

    def __init__(self, vocab_size: int, frozen_size: int, hidden_size: int, dropout: float) -> None:
        super().__init__(vocab_size, frozen_size, hidden_size, dropout)
        self.layers = nn.ModuleList(
            nn.LSTM(input_size, hidden_size, batch_first=True)
            for input_size in (hidden_size, 2 * hidden_size)
        )
        self.separator_embedding = nn.Parameter(torch.randn(hidden_size))
        self.output = Linear(2 * hidden_size, hidden_size)

    def forward(self, batch: ClozeBatch) -> ReaderOutput:
        passage, question, _, entity_markers = self._embed_inputs(batch)
        separator = self.separator_embedding.expand(len(passage), 1, -1)
        inputs = torch.cat([question, separator, passage], 1)
        mask = torch.cat([batch.question.mask, batch.passage.mask[:, :1], batch.passage.mask], 1)
        inputs = select_positions(inputs, (~mask).byte().argsort(stable=True))  # padding goes last
        lower_states = self.layers[0](inputs)[0]
        upper_states = self.layers[1](torch.cat([inputs, lower_states], -1))[0]
        states = torch.cat([lower_states, upper_states], -1)
        joint_embedding = self.output(select_positions(states, mask.sum(1) - 1))
        logits = (entity_markers @ joint_embedding[..., None])[..., 0]
        return ReaderOutput(logits, passage.new_zeros(len(passage), 0, passage.shape[1]))


class AttentiveReader(_MarkerReader):
    """The `uniform`, `attentive` and `impatient` readers of Hermann et al. 2015.

        attentive   s = softmax_t(w . tanh(W_y y_t + W_u u))        r = sum_t s_t y_t
        impatient   s_i = softmax_t(w . tanh(W_d y_t + W_m r_{i-1} + W_q q_i))
                    r_i = sum_t s_it y_t + tanh(W_rr r_{i-1})
        g = tanh(W_r r + W_g u)        p = softmax(W g)

    So that they learn from little text, y_t also contains the token's marker, W is the matrix of
    markers, and W_r is initialized to copy the marker.
    """

    def __init__(
        self, vocab_size: int, frozen_size: int, hidden_size: int, dropout: float, variant: str
    ) -> None:
        super().__init__(vocab_size, frozen_size, hidden_size, dropout)
        self.variant = variant
        self.passage_encoder = _create_encoder(nn.LSTM, hidden_size)
        self.question_encoder = _create_encoder(nn.LSTM, hidden_size)
        query_size = (5 if variant == "impatient" else 2) * hidden_size
        self.attention = AdditiveAttention(query_size, 3 * hidden_size, hidden_size // 2)
        self.context_projection = Linear(3 * hidden_size, 3 * hidden_size, bias=False)
        self.output = Linear(5 * hidden_size, hidden_size, bias=False)
        self.logit_scale = nn.Parameter(torch.tensor(0.3))
        with torch.no_grad():
            self.output.weight.mul_(0.1)
            self.output.weight[:, 2 * hidden_size : 3 * hidden_size] = torch.eye(hidden_size)
            self.context_projection.weight.copy_(torch.eye(3 * hidden_size) * 0.7)

    def forward(self, batch: ClozeBatch) -> ReaderOutput:
        passage, question, word_markers, entity_markers = self._embed_inputs(batch)
        mask = batch.passage.mask
        passage_states = torch.cat([self.passage_encoder(passage, mask), word_markers], -1)
        question_states = self.question_encoder(question, batch.question.mask)
        query = _select_final_states(question_states, batch.question.mask)
        if self.variant == "uniform":
            weights = (mask / mask.sum(1, keepdim=True))[:, None].to(passage_states.dtype)
            context = (weights @ passage_states)[:, 0]
        elif self.variant == "attentive":
            contexts, weights = self.attention(query[:, None], passage_states, mask=mask)
            context = contexts[:, 0]
        else:
            context, weights = self._attend_per_word(batch, passage_states, question_states)
        joint_embedding = self.output(torch.cat([context, query], -1)).tanh()
        logits = (entity_markers @ joint_embedding[..., None])[..., 0]
        return ReaderOutput(logits * (5 * self.logit_scale).exp(), weights)

    def _attend_per_word(
        self, batch: ClozeBatch, passage_states: Tensor, question_states: Tensor
    ) -> tuple[Tensor, Tensor]:
        memory = self.attention.remember(passage_states, mask=batch.passage.mask)
        context, step_weights = torch.zeros_like(passage_states[:, 0]), []
        steps = zip(question_states.unbind(1), batch.question.mask.unbind(1), strict=True)
        for word_state, is_word in steps:
            query = torch.cat([context, word_state], -1)[:, None]
            attended, weights = self.attention.attend(query, memory)
            updated_context = attended[:, 0] + self.context_projection(context).tanh()
            context = updated_context.where(is_word[:, None], context)
            step_weights.append(weights)
        return context, torch.cat(step_weights, 1)


class AttentionSumReader(_MarkerReader):
    """Kadlec et al. 2016 (arXiv 1603.01547): s = softmax_t(y_t . u), summed for each entity."""

    def __init__(self, vocab_size: int, frozen_size: int, hidden_size: int, dropout: float) -> None:
        super().__init__(vocab_size, frozen_size, hidden_size, dropout)
        self.passage_encoder = _create_encoder(nn.GRU, hidden_size)
        self.question_encoder = _create_encoder(nn.GRU, hidden_size)

    def forward(self, batch: ClozeBatch) -> ReaderOutput:
        passage, question, _, _ = self._embed_inputs(batch)
        question_states = self.question_encoder(question, batch.question.mask)
        query = _select_final_states(question_states, batch.question.mask)
        scores = (self.passage_encoder(passage, batch.passage.mask) @ query[..., None])[..., 0]
        weights = softmax(scores.where(batch.passage.mask, -torch.inf))
        return ReaderOutput.from_attention_sum(batch, weights)
