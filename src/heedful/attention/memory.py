"""External memories: Neural Turing Machine addressing, and hierarchical attentive memory."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional


def by_content(memory: Tensor, key: Tensor, strength: Tensor) -> Tensor:
    """Return softmax(strength * cosine) [batch, cells].

    `memory` is [batch, cells, size], `key` is [batch, size] and `strength` is [batch, 1].
    """
    squared_norms = (memory.square().sum(-1) + 1e-8) * (key.square().sum(-1, keepdim=True) + 1e-8)
    return (strength * (memory * key[:, None]).sum(-1) * squared_norms.rsqrt()).softmax(-1)


def shift(weights: Tensor, moves: Tensor) -> Tensor:
    """Circularly convolve `weights` [batch, cells] with `moves` [batch, 3], for -1, 0 and +1."""
    left, center, right = moves.split(1, -1)
    shifted = (center * weights).addcmul(left, weights.roll(-1, -1))
    return shifted.addcmul(right, weights.roll(1, -1))


def sharpen(weights: Tensor, power: Tensor) -> Tensor:
    """Raise `weights` [batch, cells] to `power` [batch, 1] and renormalise."""
    return (power * (weights + 1e-12).log()).softmax(-1)


def write(memory: Tensor, weights: Tensor, erase: Tensor, add: Tensor) -> Tensor:
    """Return M_i (1 - w_i erase) + w_i add, for `erase` and `add` [batch, size]."""
    return memory.addcmul(
        weights[..., None], add[:, None].addcmul(memory, erase[:, None], value=-1)
    )


class TuringHead(nn.Module):
    """Graves, Wayne and Danihelka 2014 (arXiv 1410.5401), section 3.3."""

    def __init__(self, query_size: int, size: int) -> None:
        super().__init__()
        self.split_sizes = [size, 1, 1, 3, 1]
        self.emit = nn.Linear(query_size, sum(self.split_sizes))

    def forward(self, query: Tensor, memory: Tensor, previous: Tensor) -> Tensor:
        """Return the head's weights [batch, cells], given its `previous` weights."""
        controls = self.emit(query).clamp(-20, 20)
        key, strength, gate, moves, power = controls.split(self.split_sizes, -1)
        content_weights = by_content(memory, key.tanh(), functional.softplus(strength))
        shifted = shift(previous.lerp(content_weights, gate.sigmoid()), moves.softmax(-1))
        return sharpen(shifted, 1 + functional.softplus(power))


class Access(NamedTuple):
    path: Tensor  # [batch, depth + 1]: node indices from the root to a leaf
    turns: Tensor  # [batch, depth]: the logit of the right child at each inner node
    value: Tensor  # [batch, size]: the value of the leaf


class TreeMemory(nn.Module):
    """Hierarchical attentive memory (Andrychowicz and Kurach 2016, arXiv 1602.03218).

    A tree is a tensor [batch, 2 * leaves, size]. Node 1 is the root, and the children of node k are
    2k and 2k + 1. `attend` and `write` access one path, so they take O(log leaves) time. In
    training, Gaussian noise of standard deviation `noise` is added to the inputs of `join`, so that
    it learns to attenuate errors in deep trees.
    """

    def __init__(self, size: int, query_size: int, hidden: int, noise: float = 0.0) -> None:
        super().__init__()
        self.noise = noise

        def create_mlp(input_size: int, output_size: int) -> nn.Module:
            return nn.Sequential(
                nn.Linear(input_size, hidden), nn.ReLU(), nn.Linear(hidden, output_size)
            )

        self.join = create_mlp(2 * size, size)
        self.search = create_mlp(size + query_size, 1)
        self.change = create_mlp(size + query_size, 2 * size)

    def _join_children(self, child_pairs: Tensor) -> Tensor:
        if self.training and self.noise:
            child_pairs = child_pairs.add(torch.randn_like(child_pairs), alpha=self.noise)
        return self.join(child_pairs).sigmoid()

    def _compute_branch_logits(self, nodes: Tensor, query: Tensor) -> Tensor:
        return self.search(torch.cat([nodes, query[:, None].expand(-1, nodes.shape[1], -1)], -1))

    def _update_leaves(self, leaves: Tensor, query: Tensor) -> Tensor:
        gate, value = self.change(torch.cat([leaves, query], -1)).sigmoid().chunk(2, -1)
        return leaves.lerp(value, gate)

    def _access_path(self, tree: Tensor, query: Tensor, path: Tensor) -> Access:
        nodes = tree.gather(1, _expand_node_indices(path, tree))
        return Access(path, self._compute_branch_logits(nodes[:, :-1], query)[..., 0], nodes[:, -1])

    def build(self, leaves: Tensor) -> Tensor:
        """Build a tree over `leaves` [batch, a power of two, size]."""
        levels = [leaves]
        while levels[0].shape[1] > 1:
            child_pairs = levels[0].reshape(len(leaves), -1, 2 * leaves.shape[2])
            levels.insert(0, self._join_children(child_pairs))
        return torch.cat([torch.zeros_like(levels[0]), *levels], 1)

    def attend(self, tree: Tensor, query: Tensor) -> Access:
        """Descend to a leaf. Each branch is sampled in training, and greedy otherwise."""
        rows = torch.arange(len(tree), device=tree.device)
        path = [torch.ones_like(rows)]
        with torch.no_grad():
            for _ in range(tree.shape[1].bit_length() - 2):
                logit = self.search(torch.cat([tree[rows, path[-1]], query], -1))[:, 0]
                is_right = logit.sigmoid() > torch.rand_like(logit) if self.training else logit > 0
                path.append(2 * path[-1] + is_right)
        return self._access_path(tree, query, torch.stack(path, 1))

    def visit(self, tree: Tensor, query: Tensor, leaf: Tensor) -> Access:
        """Return the access that ends at the zero-based index `leaf` [batch]."""
        leaf_count = tree.shape[1] // 2
        heights = torch.arange(leaf_count.bit_length() - 1, -1, -1, device=tree.device)
        return self._access_path(tree, query, (leaf_count + leaf[:, None]) >> heights)

    def write(self, tree: Tensor, access: Access, query: Tensor) -> Tensor:
        """Update the accessed leaf and its ancestors; in place if gradients are disabled."""
        node_indices, nodes = access.path.flip(1), [self._update_leaves(access.value, query)]
        siblings = tree.gather(1, _expand_node_indices(node_indices[:, :-1] ^ 1, tree))
        right_masks = (node_indices[:, :-1, None] & 1).bool().unbind(1)
        for sibling, is_right in zip(siblings.unbind(1), right_masks, strict=True):
            children = sibling.where(is_right, nodes[-1]), nodes[-1].where(is_right, sibling)
            nodes.append(self._join_children(torch.cat(children, -1)))
        scatter = tree.scatter if torch.is_grad_enabled() else tree.scatter_
        return scatter(1, _expand_node_indices(node_indices, tree), torch.stack(nodes, 1))

    def attend_softly(self, tree: Tensor, query: Tensor) -> tuple[Tensor, Tensor]:
        """Return the expected leaf [batch, size] and node probabilities [batch, 2 * leaves]."""
        leaf_count = tree.shape[1] // 2
        right_probs = self._compute_branch_logits(tree[:, :leaf_count], query).sigmoid()
        branch_probs = torch.cat([1 - right_probs, right_probs], -1)
        levels = [tree.new_ones(len(tree), 1)]
        while (width := levels[-1].shape[1]) < leaf_count:
            levels.append((levels[-1][..., None] * branch_probs[:, width : 2 * width]).flatten(1))
        value = (levels[-1][..., None] * tree[:, leaf_count:]).sum(1)
        return value, torch.cat([0 * levels[0], *levels], 1)

    def write_softly(self, tree: Tensor, weights: Tensor, query: Tensor) -> Tensor:
        """Update every leaf in proportion to `weights` from `attend_softly`, and rebuild."""
        leaves, leaf_weights = tree.chunk(2, 1)[1], weights.chunk(2, 1)[1]
        updated = self._update_leaves(leaves, query[:, None].expand(-1, leaves.shape[1], -1))
        return self.build(leaves.lerp(updated, leaf_weights[..., None]))


def _expand_node_indices(node_indices: Tensor, tree: Tensor) -> Tensor:
    return node_indices[..., None].expand(-1, -1, tree.shape[2])
