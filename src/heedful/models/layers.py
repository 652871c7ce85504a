"""Basic layers, optimised for the CPU."""

from collections.abc import Callable, Sequence
from functools import cache

import torch
from torch import Tensor, nn
from torch.nn import functional

from heedful.attention.linear import Linear, apply_linear, defer_weight_gradients, to_autocast_dtype

_MASK_POOL_SIZE = 1 << 22


@cache
def _get_mask_pool(probability: float, dtype: torch.dtype) -> Tensor:
    samples = torch.rand(_MASK_POOL_SIZE, generator=torch.Generator().manual_seed(0))
    return ((samples >= probability) / (1 - probability)).to(dtype)


class Dropout(nn.Dropout):
    """Dropout whose mask, on the CPU, is a random slice of a precomputed pool.

    Sampling a new mask there takes longer than the layer that it follows.
    """

    def forward(self, input: Tensor) -> Tensor:
        if not self.training or not self.p:
            return input
        if not input.is_cpu or input.numel() > _MASK_POOL_SIZE // 2:
            return super().forward(input)
        start = int(torch.randint(_MASK_POOL_SIZE // 2, ()))
        mask = _get_mask_pool(self.p, input.dtype)[start : start + input.numel()]
        return input * mask.view(input.shape)


class FeedForward(nn.Module):
    """A pre-norm residual feed-forward block."""

    def __init__(self, hidden_size: int, intermediate_size: int, dropout: float) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(hidden_size)
        self.dropout = Dropout(dropout)
        self.up_projection = Linear(hidden_size, intermediate_size, bias=False)
        self.down_projection = Linear(intermediate_size, hidden_size, bias=False)

    def forward(self, states: Tensor) -> Tensor:
        activations = functional.relu(self.up_projection(self.norm(states)))
        return states + self.dropout(self.down_projection(activations))


class Embedding(nn.Module):
    """An embedding scaled by sqrt(embedding_size), so its weight also suits an output layer."""

    def __init__(self, vocab_size: int, embedding_size: int, init_std: float = 0.5) -> None:
        """`init_std` is the initial standard deviation of the output, after scaling."""
        super().__init__()
        weight = torch.randn(vocab_size, embedding_size) * init_std * embedding_size**-0.5
        self.weight = nn.Parameter(weight)

    def forward(self, token_ids: Tensor) -> Tensor:
        embeddings = to_autocast_dtype(functional.embedding(token_ids, self.weight))
        return embeddings * self.weight.shape[1] ** 0.5


def reverse_sequences(sequences: Tensor, mask: Tensor) -> Tensor:
    """Reverse the prefix of `sequences` [batch, length, size] where `mask` is True."""
    batch_size, length = mask.shape
    positions = torch.arange(length, device=sequences.device)
    positions = torch.where(mask, mask.sum(1, keepdim=True) - 1 - positions, positions)
    rows = positions + length * torch.arange(batch_size, device=sequences.device)[:, None]
    return sequences.flatten(0, 1).index_select(0, rows.flatten()).view(sequences.shape)


def exclude_eos(mask: Tensor) -> Tensor:
    """Return `mask` [..., length] with the last True of each row, the end token, set to False."""
    return functional.pad(mask[..., 1:], (0, 1))


def select_last_states(states: Tensor, mask: Tensor) -> Tensor:
    """Return [batch, size]: `states` [batch, length, size] at each row's last unpadded position."""
    return states[torch.arange(len(states), device=states.device), mask.sum(1) - 1]


def run_lstm(lstm: nn.LSTM, inputs: Tensor, state: Sequence[Tensor]) -> tuple[Tensor, list[Tensor]]:
    """Run a one-layer, batch-first `lstm` over `inputs` [batch, steps, size].

    `state` is the hidden and the cell state, each [batch, hidden]. Returns the outputs
    [batch, steps, hidden] and the final state.
    """
    if inputs.shape[1] > 1:
        outputs, final_state = lstm(inputs, tuple(tensor[None].contiguous() for tensor in state))
        return outputs, [tensor[0] for tensor in final_state]
    # Beam search changes the batch size at every step, and the fused layer compiles for each size.
    input_weight, hidden_weight, input_bias, hidden_bias = lstm.parameters()
    gates = apply_linear(inputs[:, 0], input_weight, input_bias + hidden_bias)
    hidden, cell = lstm_cell(gates + apply_linear(state[0], hidden_weight), state[1])
    return hidden[:, None], [hidden, cell]


def lstm_cell(gates: Tensor, cell: Tensor) -> tuple[Tensor, Tensor]:
    """Return the next hidden and cell state. `gates` [batch, 4 * hidden] has PyTorch's order."""
    input_gate, forget_gate, _, output_gate = gates.sigmoid().chunk(4, -1)
    cell = torch.addcmul(forget_gate * cell, input_gate, _compute_tanh(gates.chunk(4, -1)[2]))
    return output_gate * _compute_tanh(cell), cell


def _compute_tanh(inputs: Tensor) -> Tensor:
    """In fp32, 2 sigmoid(2x) - 1 is several times faster than `tanh` on some processors."""
    return (2 * inputs).sigmoid() * 2 - 1 if inputs.dtype == torch.float32 else inputs.tanh()


class GruCell(nn.Module):
    """The GRU of Cho et al. 2014. Unlike `nn.GRU`, it applies the reset gate before the product."""

    def __init__(self, hidden_size: int) -> None:
        super().__init__()
        self.gates = Linear(hidden_size, 2 * hidden_size, bias=False)
        self.candidate = Linear(hidden_size, hidden_size, bias=False)

    def forward(self, projected_input: Tensor, hidden: Tensor) -> Tensor:
        """`projected_input` [batch, 3 * hidden] is the input term of the gates and candidate."""
        gates, candidate = projected_input.split([2 * hidden.shape[1], hidden.shape[1]], -1)
        update_gate, reset_gate = (gates + self.gates(hidden)).sigmoid().chunk(2, -1)
        candidate = _compute_tanh(candidate + self.candidate(reset_gate * hidden))
        return hidden.lerp(candidate, update_gate)


class Gru(nn.Module):
    def __init__(self, input_size: int, hidden_size: int) -> None:
        super().__init__()
        self.input_projection = Linear(input_size, 3 * hidden_size)
        self.cell = GruCell(hidden_size)

    def forward(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """Return all states [batch, steps, hidden] and the final state [batch, hidden]."""
        projected_inputs = self.input_projection(inputs)
        states = [projected_inputs.new_zeros(len(inputs), projected_inputs.shape[-1] // 3)]
        with defer_weight_gradients():
            for projected_input in projected_inputs.unbind(1):
                states.append(self.cell(projected_input, states[-1]))
        return torch.stack(states[1:], 1), states[-1]


class Bidirectional(nn.Module):
    """A forward and a backward recurrent layer, whose outputs are independent of the padding."""

    def __init__(self, create_layer: Callable[[], nn.Module]) -> None:
        super().__init__()
        self.forward_rnn = create_layer()
        self.backward_rnn = create_layer()

    def forward(self, inputs: Tensor, mask: Tensor) -> Tensor:
        """Map `inputs` [batch, length, size] to [batch, length, 2 * hidden]."""
        forward_states = self.forward_rnn(inputs)[0]
        backward_states = self.backward_rnn(reverse_sequences(inputs, mask))[0]
        return torch.cat([forward_states, reverse_sequences(backward_states, mask)], -1)


def add_position_encoding(embeddings: Tensor, start_position: int) -> Tensor:
    """Add sinusoids (Vaswani et al. 2017, section 3.5) to `embeddings` [batch, length, size]."""
    length, half_size, device = embeddings.shape[1], embeddings.shape[2] // 2, embeddings.device
    frequencies = 1000 ** -(torch.arange(half_size, device=device) / half_size)
    positions = torch.arange(start_position, start_position + length, device=device)
    angles = positions[:, None] * frequencies
    return embeddings + torch.cat([angles.sin(), angles.cos()], -1).to(embeddings.dtype)
