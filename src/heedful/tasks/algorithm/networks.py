"""Networks from one sequence of bit vectors to another. None receives its own earlier outputs.

Each takes `inputs` [batch, items, input_size], their `mask` and a `step_count`. An online network
emits an output as it reads each item. Run them in fp32: their products are too small for bf16.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from heedful.attention import GeneralAttention, hard, memory
from heedful.attention.memory import TreeMemory, TuringHead
from heedful.cancellation import raise_if_cancelled
from heedful.models.layers import lstm_cell, run_lstm

_CELL_SIZE = 20


class SequenceOutput(NamedTuple):
    logits: Tensor  # [batch, steps, bits]
    # By map name, each [batch, time steps, positions]. May be empty in training.
    attention_weights: dict[str, Tensor]
    # Training of a hard tree only. The log-probability and entropy of each access's path:
    policy: tuple[Tensor, Tensor] | None = None
    # [batch, steps]: the probability of each target, marginalized over the leaves.
    target_probabilities: Tensor | None = None


class Targets(NamedTuple):
    bits: Tensor  # [batch, steps, bits]
    mask: Tensor  # [batch, steps]: the steps that are scored


def _append_output_steps(inputs: Tensor, mask: Tensor, step_count: int) -> tuple[Tensor, Tensor]:
    """Append an end bit and `step_count` zero vectors. Also return the indices of those steps."""
    lengths, padded = mask.sum(1), functional.pad(inputs, (0, 0, 0, step_count + 1))
    padded[torch.arange(len(padded)), lengths, 0] = 1
    output_indices = lengths[:, None] + 1 + torch.arange(step_count, device=padded.device)
    return padded, output_indices[..., None]


class LstmNetwork(nn.Module):
    """An LSTM, optionally followed by a decoder that attends to its states."""

    def __init__(
        self,
        input_size: int,
        output_size: int,
        hidden_size: int,
        is_online: bool,
        has_attention: bool,
    ) -> None:
        super().__init__()
        self.is_online = is_online
        self.lstm = nn.LSTM(input_size, hidden_size, batch_first=True)
        self.attention = (
            GeneralAttention(hidden_size, hidden_size, hidden_size**-0.5) if has_attention else None
        )
        self.decoder = nn.LSTMCell(hidden_size + input_size, hidden_size) if has_attention else None
        self.output = nn.Linear(hidden_size, output_size)

    def forward(self, inputs: Tensor, mask: Tensor, step_count: int) -> SequenceOutput:
        extra_steps = 0 if self.attention or self.is_online else step_count
        inputs, output_indices = _append_output_steps(inputs, mask, extra_steps)
        initial_state = [inputs.new_zeros(len(inputs), self.lstm.hidden_size)] * 2
        states = run_lstm(self.lstm, inputs, initial_state)[0]
        if self.attention is None or self.decoder is None:
            states = _select_output_states(states, output_indices, step_count, self.is_online)
            weights = inputs.new_zeros(len(inputs), step_count, 0)
            return SequenceOutput(self.output(states), {"attention": weights})

        key_mask = functional.pad(mask, (1, 0), value=True)  # with the end bit's step
        keys = self.attention.remember(states, torch.cat([states, inputs], -1), key_mask)
        key_positions = key_mask.cumsum(1) - 1
        final_state = states.take_along_dim(mask.sum(1)[:, None, None], 1)[:, 0]
        hidden_state = cell_state = final_state * (not self.is_online)
        outputs, step_weights = [], []
        for step in range(step_count):
            raise_if_cancelled()
            query = hidden_state
            if self.is_online:
                query = query + states[:, step]
                keys = keys._replace(mask=(key_positions <= step)[:, None])
            context, weights = self.attention.attend(query[:, None], keys)
            hidden_state, cell_state = self.decoder(context[:, 0], (query, cell_state))
            outputs.append(hidden_state)
            step_weights.append(weights[:, 0])
        logits = self.output(torch.stack(outputs, 1))
        return SequenceOutput(logits, {"attention": torch.stack(step_weights, 1)})


def _select_output_states(
    states: Tensor, output_indices: Tensor, step_count: int, is_online: bool
) -> Tensor:
    return states[:, :step_count] if is_online else states.take_along_dim(output_indices, 1)


class NeuralTuringMachine(nn.Module):
    """Graves, Wayne and Danihelka 2014 (arXiv 1410.5401), with their feed-forward controller.

    Memory starts at a constant, as in Collier and Beel 2018, and both heads start on the first
    cell. So no parameter depends on the number of cells, which follows the input's length.
    """

    def __init__(
        self, input_size: int, output_size: int, hidden_size: int, is_online: bool
    ) -> None:
        super().__init__()
        self.is_online = is_online
        self.input_projection = nn.Linear(input_size + 1, hidden_size)
        self.read_projection = nn.Linear(_CELL_SIZE, hidden_size, bias=False)
        self.write_projection = nn.Linear(hidden_size, 2 * _CELL_SIZE)
        self.read_head = TuringHead(hidden_size, _CELL_SIZE)
        self.write_head = TuringHead(hidden_size, _CELL_SIZE)
        self.output = nn.Linear(hidden_size + _CELL_SIZE, output_size)

    def forward(self, inputs: Tensor, mask: Tensor, step_count: int) -> SequenceOutput:
        extra_steps = 0 if self.is_online else step_count
        inputs, output_indices = _append_output_steps(inputs, mask, extra_steps)
        is_input_step = functional.pad(mask, (0, inputs.shape[1] - mask.shape[1]))[..., None]
        cells = inputs.new_full((len(inputs), 2 * mask.shape[1] + 6, _CELL_SIZE), 1e-6)
        initial_weights = functional.pad(inputs.new_ones(len(inputs), 1), (0, cells.shape[1] - 1))
        read_weights, write_weights = [initial_weights], [initial_weights]
        read_vector, outputs = cells[:, 0], []
        for projected in self.input_projection(torch.cat([inputs, is_input_step], -1)).unbind(1):
            raise_if_cancelled()
            state = (projected + self.read_projection(read_vector)).tanh()
            erase, add = self.write_projection(state).chunk(2, -1)
            write_weights.append(self.write_head(state, cells, write_weights[-1]))
            cells = memory.write(cells, write_weights[-1], erase.sigmoid(), add.tanh())
            read_weights.append(self.read_head(state, cells, read_weights[-1]))
            read_vector = (read_weights[-1][..., None] * cells).sum(1)
            outputs.append(torch.cat([state, read_vector], -1))
        states = torch.stack(outputs, 1)
        states = _select_output_states(states, output_indices, step_count, self.is_online)
        weights = {} if self.training else {"reads": read_weights, "writes": write_weights}
        return SequenceOutput(
            self.output(states),
            {map_name: torch.stack(rows[1:], 1) for map_name, rows in weights.items()},
        )


class TreeMemoryNetwork(nn.Module):
    """An LSTM with hierarchical attentive memory, hard or soft (Andrychowicz and Kurach 2016).

    Online, it is their raw HAM: memory starts at zero, and each input is the query.

    The paper trains every branch by REINFORCE. If `forward` receives `targets`, the last access
    before each output is instead sampled from its posterior over the leaves. The gradient of
    log p(leaf) p(output | leaf) is then an unbiased estimate of the exact likelihood's.
    """

    def __init__(
        self,
        input_size: int,
        output_size: int,
        hidden_size: int,
        is_online: bool,
        accesses_per_output: int,
        is_hard: bool,
        join_noise: float = 0.0,
    ) -> None:
        super().__init__()
        self.is_online, self.is_hard = is_online, is_hard
        self.accesses_per_output = accesses_per_output
        query_size, mlp_size = input_size if is_online else hidden_size, 2 * hidden_size
        self.memory = TreeMemory(hidden_size, query_size, mlp_size, join_noise)
        self.leaf_embedding = nn.Sequential(
            nn.Linear(input_size, mlp_size), nn.ReLU(), nn.Linear(mlp_size, hidden_size)
        )
        self.controller = nn.LSTMCell(hidden_size, hidden_size)
        self.output = nn.Sequential(
            nn.Linear(hidden_size, mlp_size), nn.ReLU(), nn.Linear(mlp_size, output_size)
        )
        for module in self.modules():
            if isinstance(module, nn.Linear):
                nn.init.kaiming_normal_(module.weight)

    def forward(
        self, inputs: Tensor, mask: Tensor, step_count: int, targets: Targets | None = None
    ) -> SequenceOutput:
        leaves = self.leaf_embedding(2 * inputs - 1).sigmoid()
        leaves = leaves * (mask[..., None] & (not self.is_online))
        padding = count_leaves(mask.shape[1]) - mask.shape[1]
        tree = self.memory.build(functional.pad(leaves, (0, 0, 0, padding)))
        initial_state = inputs.new_zeros(len(inputs), 1, self.controller.hidden_size)
        state: tuple[Tensor, ...] = (initial_state, initial_state)
        outputs, paths, branch_logits, target_probabilities = [], [], [], []
        access_count = step_count * self.accesses_per_output
        for access_index in range(access_count):
            raise_if_cancelled()
            query = 2 * inputs[:, access_index] - 1 if self.is_online else state[0][:, 0]
            if self.is_hard:
                step, substep = divmod(access_index, self.accesses_per_output)
                if targets and substep + 1 == self.accesses_per_output:
                    # At an unscored step the signs are 0, so every leaf is equally likely.
                    signs = (2 * targets.bits[:, step] - 1) * targets.mask[:, step, None]
                    joint = self.compute_joint_probabilities(tree, query, state, signs)
                    access = self.memory.visit(tree, query, hard.sample(joint))
                    target_probabilities.append(joint.sum(1))
                else:
                    access = self.memory.attend(tree, query)
                value, path = access.value, access.path
                branch_logits.append(access.turns)
            else:
                value, path = self.memory.attend_softly(tree, query)
            state = self._update_controller(value[:, None], state)
            outputs.append(state[0][:, 0])
            paths.append(path)
            if access_index + 1 < access_count:
                query = query if self.is_online else outputs[-1]
                if self.is_hard:
                    tree = self.memory.write(tree, access, query)
                else:
                    tree = self.memory.write_softly(tree, path, query)
        outputs = outputs[self.accesses_per_output - 1 :: self.accesses_per_output]
        logits, stacked_paths = self.output(torch.stack(outputs, 1)), torch.stack(paths, 1)
        if not self.is_hard:
            return SequenceOutput(logits, {"path": stacked_paths})
        if not self.training:
            weights = logits.new_zeros(*stacked_paths.shape[:2], tree.shape[1])
            return SequenceOutput(logits, {"path": weights.scatter_(2, stacked_paths, 1)})
        return SequenceOutput(
            logits,
            {},
            _score_paths(torch.stack(branch_logits, 1), stacked_paths),
            torch.stack(target_probabilities, 1) if targets else None,
        )

    @torch.no_grad()
    def compute_joint_probabilities(
        self, tree: Tensor, query: Tensor, state: tuple[Tensor, ...], signs: Tensor
    ) -> Tensor:
        """Return [batch, leaves]: p(leaf) p(bits | leaf), for the bits whose `signs` are ±1."""
        logits = self.output(self._update_controller(tree.chunk(2, 1)[1], state)[0])
        bit_log_probs = (logits * signs[:, None]).sigmoid_().clamp_min_(1e-6).log_()
        likelihoods = bit_log_probs.sum(-1).clamp_min_(-50).exp_()
        return self.memory.attend_softly(tree, query)[1].chunk(2, 1)[1] * likelihoods

    def _update_controller(self, values: Tensor, state: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        """Return the state after reading each of `values` [batch, leaves, hidden_size]."""
        if self.is_online:
            return (4 * values - 2,)
        cell = self.controller
        input_gates = functional.linear(4 * values - 2, cell.weight_ih, cell.bias_ih)
        hidden_gates = functional.linear(state[0], cell.weight_hh, cell.bias_hh)
        return lstm_cell(input_gates + hidden_gates, state[1])


def _score_paths(branch_logits: Tensor, paths: Tensor) -> tuple[Tensor, Tensor]:
    """Return the log-probability and the entropy of the branches along each path of node ids."""
    policy = torch.distributions.Bernoulli(logits=branch_logits, validate_args=False)
    return policy.log_prob((paths[..., 1:] & 1).float()).sum(-1), policy.entropy().sum(-1)


def count_leaves(item_count: int) -> int:
    """Return the number of leaves in the smallest tree that holds `item_count` items."""
    return max(1 << (item_count - 1).bit_length(), 2)
