"""Beam search and sampling, against plain reference implementations."""

import numpy as np
import pytest
import torch

from heedful.generation.beam_search import beam_search
from heedful.generation.sampling import create_sampler

EOS = 0
MAX_LENGTHS = np.array([6, 2, 9, 0, 7, 5, 8, 4])


class BigramDecoder:
    """A random bigram model for each source. The state is the source indices and the length.

    Log-probabilities are scaled by the length, so that permuted sequences do not tie.
    """

    def __init__(self, seed, vocab_size):
        generator = torch.Generator().manual_seed(seed)
        logits = 3 * torch.randn(len(MAX_LENGTHS), vocab_size, vocab_size, generator=generator)
        logits[..., EOS] += 4
        self.log_probs = logits.log_softmax(-1)

    def step(self, token_ids, state):
        source_indices, length = state
        return self.log_probs[source_indices, token_ids] * length**0.1, (source_indices, length + 1)

    def reorder_state(self, state, parent_indices):
        source_indices, length = state
        return source_indices[parent_indices], length

    def search_batch(self, *arguments, **options):
        state = torch.arange(len(MAX_LENGTHS)), 1
        start_token_ids = torch.full(MAX_LENGTHS.shape, EOS)
        return beam_search(self, state, start_token_ids, EOS, MAX_LENGTHS, *arguments, **options)


def search_one_source(log_probs, max_length, beam_size, threshold):
    """Beam search that sorts every continuation. Returns (score, token ids), best first."""
    active, finished = [(0.0, [])], []
    for length in range(1, max_length + 2):
        candidates = [
            (total + log_prob * length**0.1, [*token_ids, token_id])
            for total, token_ids in active
            for token_id, log_prob in enumerate(log_probs[[EOS, *token_ids][-1]])
            if token_id == EOS or length <= max_length
        ]
        candidates = sorted(candidates, reverse=True)[: beam_size - len(finished)]
        totals = [total for total, _ in candidates] + [score * length for score, _ in finished]
        candidates = [(total, ids) for total, ids in candidates if total >= max(totals) - threshold]
        finished += [(total / length, ids[:-1]) for total, ids in candidates if ids[-1] == EOS]
        active = [(total, ids) for total, ids in candidates if ids[-1] != EOS]
    return sorted(finished, reverse=True)


@pytest.mark.parametrize("threshold", [0.5, 3, 7, np.inf])
@pytest.mark.parametrize(("beam_size", "vocab_size"), [(1, 70), (3, 100), (5, 200), (12, 9)])
def test_batched_search_matches_the_reference(beam_size, vocab_size, threshold):
    decoder = BigramDecoder(beam_size, vocab_size)
    beams = decoder.search_batch(beam_size, threshold)
    for beam, log_probs, max_length in zip(beams, decoder.log_probs, MAX_LENGTHS, strict=True):
        expected = search_one_source(log_probs.tolist(), max_length, beam_size, threshold)
        assert [hypothesis.token_ids for hypothesis in beam] == [ids for _, ids in expected]
        assert [hypothesis.score for hypothesis in beam] == pytest.approx(
            [score for score, _ in expected]
        )


def test_pruned_search_finds_the_best_hypothesis_of_unpruned_search():
    pruned, unpruned = [], []
    for seed in range(20):
        decoder = BigramDecoder(seed, 40)
        pruned += decoder.search_batch(5, pruning_threshold=4)
        unpruned += decoder.search_batch(5)
        assert decoder.search_batch(5, pruning_threshold=1000) == unpruned[-len(MAX_LENGTHS) :]
    assert sum(map(len, pruned)) < 0.9 * sum(map(len, unpruned))
    has_same_best = [left[0] == right[0] for left, right in zip(pruned, unpruned, strict=True)]
    assert np.mean(has_same_best) >= 0.95


def test_the_processor_gets_each_hypothesis_source_and_history():
    def force_sequence(log_probs, source_indices, history):
        """Allow only source + 1, source + 2, and so on, and the end token."""
        last_ids = history[:, -1] if history.shape[1] else source_indices
        is_allowed = torch.arange(20) == torch.as_tensor(last_ids + 1)[:, None]
        is_allowed[:, EOS] = True
        log_probs.masked_fill_(~is_allowed, -torch.inf)

    beams = BigramDecoder(0, 20).search_batch(20, logits_processor=force_sequence)
    for source_index, (beam, max_length) in enumerate(zip(beams, MAX_LENGTHS, strict=True)):
        sequence = list(range(source_index + 1, source_index + 1 + max_length))
        expected = [sequence[:length] for length in range(max_length + 1)]
        assert sorted(hypothesis.token_ids for hypothesis in beam) == expected


@pytest.mark.parametrize(
    ("temperature", "top_p", "weights"),
    [(1, 1, [2, 10, 1, 7]), (0.5, 1, [4, 100, 1, 49]), (1, 0.8, [0, 10, 0, 7])],
)
def test_sampling_follows_temperature_and_top_p(temperature, top_p, weights):
    log_probs = torch.tensor([0.1, 0.5, 0.05, 0.35]).log().repeat(4000, 1)
    sample_tokens = create_sampler([np.random.default_rng(0)], temperature, top_p)
    sample_tokens(log_probs, np.zeros(len(log_probs), int), None)
    frequencies = log_probs.isfinite().float().mean(0).tolist()
    assert frequencies == pytest.approx(np.array(weights) / sum(weights), abs=0.025)
