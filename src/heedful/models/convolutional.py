"""Allamanis, Peng and Sutton 2016 (arXiv 1602.03001): convolutional attention.

    L = conv(leakyReLU(conv(E c))) * h, divided by its norm        h_t = GRU(E m_t, h_{t-1})
    alpha = softmax(conv(L; K_att))        n = softmax(E sum_i alpha_i E c_i + b)
    kappa = softmax(conv(L; K_copy))       lambda = max_i sigmoid(conv(L; K_lambda))_i

The last convolution is linear, and h is the same at every position. So it is computed once per
source, channel by channel, and each step is a dot product with h / norm. Unlike the paper, padding
is zeros, and dropout is applied to activations instead of weights.
"""

from dataclasses import replace

import torch
from torch import Tensor, nn
from torch.nn import functional

from heedful.attention import DotAttention, Memory
from heedful.attention.linear import Linear
from heedful.models.copying import CopyMechanism, pack_copy_output
from heedful.models.layers import Dropout, Embedding, GruCell
from heedful.models.seq2seq import DecoderOutput, DecoderState

KERNEL_GAIN = 15.0  # scales the last convolution, whose input has unit norm

# The paper's channel counts (k1, k2) and kernel widths (w1, w2, w3), without and with copying.
_LAYER_SHAPES = {False: ((8, 8), (24, 29, 10)), True: ((32, 16), (18, 19, 2))}
_CLOSED_GATE_LOGIT = -30


class ConvolutionalAttentionModel(CopyMechanism):
    def __init__(
        self, vocab_size: int, embedding_size: int, use_copying: bool, dropout: float
    ) -> None:
        super().__init__()
        (inner_channels, hidden_size), widths = _LAYER_SHAPES[use_copying]
        self.use_copying = use_copying
        self.padding = sum(widths) - len(widths)
        self.embedding = Embedding(vocab_size, embedding_size)
        self.dropout = Dropout(dropout)
        self.conv1 = nn.Conv1d(embedding_size, inner_channels, widths[0])
        self.conv2 = nn.Conv1d(inner_channels, hidden_size, widths[1])
        # K_att, followed by K_copy and K_lambda if the model copies.
        kernels = torch.randn(3 if use_copying else 1, hidden_size, widths[2])
        self.kernels = nn.Parameter(kernels * 0.02 / widths[2] ** 0.5)
        self.initial_state = nn.Parameter(torch.ones(hidden_size))
        self.gate_bias = nn.Parameter(torch.zeros(1))
        self.input_projection = Linear(embedding_size, 3 * hidden_size)
        self.cell = GruCell(hidden_size)
        self.attention = DotAttention()
        self.output_bias = nn.Parameter(torch.zeros(vocab_size))

    @property
    def output_weight(self) -> Tensor:
        return self.embedding.weight

    def encode(self, source_ids: Tensor, source_mask: Tensor) -> DecoderState:
        embeddings = self.dropout(self.embedding(source_ids[..., 0])) * source_mask[..., None]
        padded = functional.pad(embeddings.mT, ((self.padding + 1) // 2, self.padding // 2))
        features = self.conv2(functional.leaky_relu(self.conv1(padded), 0.1)).float()
        kernel_width = self.kernels.shape[-1]
        feature_mask = functional.pad(source_mask, (kernel_width - 1, 0), value=True)
        squared_norms = (features.square() * feature_mask[:, None]).sum(-1)
        windows = features.unfold(2, kernel_width, 1)
        head_keys = [
            (windows * kernel[:, None]).sum(-1).mT * KERNEL_GAIN for kernel in self.kernels
        ]
        memories = (
            Memory(source_ids[..., 1], embeddings, source_mask[:, None]),
            *(self.attention.remember(keys, embeddings, source_mask) for keys in head_keys[::-1]),
        )
        return DecoderState((self.initial_state.expand_as(squared_norms), squared_norms), memories)

    def decode(self, input_ids: Tensor, state: DecoderState) -> DecoderOutput:
        hidden, squared_norms = state.hidden_states
        embeddings = self.embedding(self.replace_extended_ids(input_ids))
        step_queries = []
        for projected_input in self.input_projection(embeddings).float().unbind(1):
            hidden = self.cell(projected_input, hidden)
            squared_norm = (hidden.square() * squared_norms).sum(-1, keepdim=True)
            step_queries.append(hidden * squared_norm.add(1e-8).rsqrt())
        query = torch.stack(step_queries, 1)
        context, weights, state = state.attend(self.attention, query)
        if self.use_copying:
            _, gate_memory, copy_memory, _ = state.memories
            assert gate_memory.mask is not None
            query = state.fold_hypotheses(query)
            copy_weights = self.attention.compute_weights(query, copy_memory)
            copy_weights = state.unfold_hypotheses(copy_weights)
            scores = self.attention.score(query, gate_memory.keys)
            scores = scores.where(gate_memory.mask, _CLOSED_GATE_LOGIT)
            gate_logits = state.unfold_hypotheses(scores.amax(-1, keepdim=True)) + self.gate_bias
        else:
            copy_weights = torch.zeros_like(weights)
            gate_logits = torch.full_like(weights[..., :1], _CLOSED_GATE_LOGIT)
        return DecoderOutput(
            self.dropout(context),
            weights,
            replace(state, hidden_states=(hidden, squared_norms)),
            pack_copy_output(copy_weights, gate_logits),
        )
