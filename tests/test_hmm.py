"""The aligner's kernels, compared with brute-force enumeration and the textbook algorithm."""

import itertools
import logging
import math
from collections import defaultdict

import numba
import numpy as np
import pytest

import heedful
from heedful.alignment.hmm import MAX_JUMP, UNIFORM_JUMP_LANE, run_forward_backward
from heedful.alignment.simd import LANES, offset_pointer


@numba.njit
def call_kernel(state_count, observation_count, emissions, null_weights, jumps, buffers):
    posteriors, alphas, scratch, expected_jumps = buffers
    run_forward_backward(
        state_count, observation_count, offset_pointer(emissions, 0),
        offset_pointer(null_weights, 0), offset_pointer(jumps, 0), offset_pointer(posteriors, 0),
        offset_pointer(alphas, LANES), offset_pointer(scratch, 0),
        offset_pointer(expected_jumps, 0), True,
    )  # fmt: skip


def enumerate_paths(state_count, observation_count, emissions, null_weights, jumps):
    """Return the posteriors [j, i], and the expected count of each jump for each j."""

    def get_transitions(j, start, end):
        transitions = {UNIFORM_JUMP_LANE: jumps[j, UNIFORM_JUMP_LANE] / state_count}
        if abs(end - start) <= MAX_JUMP:
            transitions[end - start + MAX_JUMP] = jumps[j, end - start + MAX_JUMP]
        return transitions

    posteriors, expected_jumps = np.zeros(emissions.shape), np.zeros((observation_count, LANES))
    normalizer = 0.0
    for path in itertools.product(range(state_count + 1), repeat=observation_count):
        weight, state, path_jumps = 1.0, 0, []
        for j, i in enumerate(path, 1):
            if i:
                transitions = get_transitions(j, state, i)
                mass = sum(transitions.values())
                path_jumps += [(j - 1, lane, value / mass) for lane, value in transitions.items()]
                weight, state = weight * mass * emissions[j, i], i
            else:
                weight *= null_weights[j]
        weight *= sum(get_transitions(observation_count + 1, state, state_count + 1).values())
        normalizer += weight
        for j, i in enumerate(path, 1):
            posteriors[j, i] += weight * bool(i)
        for j, lane, fraction in path_jumps:
            expected_jumps[j, lane] += weight * fraction
    return posteriors / normalizer, expected_jumps / normalizer


@pytest.mark.parametrize("lengths", [(1, 1), (1, 4), (3, 5), (15, 3), (16, 3), (35, 2)])
def test_forward_backward_equals_enumeration(lengths):
    state_count, observation_count = lengths
    rng = np.random.default_rng(state_count)
    stride = ((state_count + LANES) & -LANES) + LANES
    emissions = np.zeros((observation_count + 2, stride), np.float32)
    emissions[1:-1, 1 : state_count + 1] = rng.random((observation_count, state_count)) ** 3
    null_weights = rng.random(observation_count + 2, np.float32)
    jumps = rng.random((observation_count + 2, LANES), np.float32)
    buffers = tuple(np.zeros((4, (observation_count + 8) * stride), np.float32))
    call_kernel(*lengths, emissions.ravel(), null_weights, jumps.ravel(), buffers)
    references = enumerate_paths(
        *lengths, emissions.astype(float), null_weights, jumps.astype(float)
    )
    for actual, expected in zip((buffers[0], buffers[3]), references, strict=True):
        assert actual[: expected.size].reshape(expected.shape) == pytest.approx(expected, abs=1e-5)


def test_ibm1_equals_the_textbook_algorithm(parallel_text, caplog):
    sources, targets = ([line.split() for line in side[:60]] for side in parallel_text)
    uniform = 1 / len({word for sentence in targets for word in sentence})
    table, log_likelihoods = defaultdict(lambda: uniform), []
    for _ in range(5):
        counts, totals, log_likelihood = defaultdict(float), defaultdict(float), 0.0
        for source, target in zip(sources, targets, strict=True):
            for target_word in target:
                keys = [(target_word, source_word) for source_word in [*source, None]]
                mass = sum(table[key] for key in keys)
                log_likelihood += math.log(mass / len(keys))
                for key in keys:
                    counts[key] += table[key] / mass
                    totals[key[1]] += table[key] / mass
        table = {key: count / totals[key[1]] for key, count in counts.items()}
        log_likelihoods.append(log_likelihood)

    with caplog.at_level(logging.INFO, "heedful"):
        attention = heedful.align(sources, targets, method="ibm1")[0].attention
    logged = [float(line.split()[-1]) for line in caplog.messages if "ibm1 forward" in line]
    assert logged == pytest.approx(log_likelihoods, abs=0.01)
    expected = np.array(
        [[table[word, source_word] for source_word in [*sources[0], None]] for word in targets[0]]
    )
    assert attention.weights == pytest.approx(expected / expected.sum(1, keepdims=True), abs=1e-5)
