"""How well a run of sentences explains the words of a sentence on the other side.

This is IBM Model 1 as a likelihood ratio (Moore 2002). For the words f of an observed sentence and
the words e of the conditioning run, with a noise rate n(f):

    evidence = sum over f of log(n(f) + (1 - n(f)) * mean over e of p(f | e) / p(f))

The sum of p(f | e) / p(f) over one conditioning sentence is that sentence's support for f. It comes
from a lexicon and spelling similarity.

The mean dilutes the evidence of a long run, so coverage is measured too: the number of observed
words whose squared support, among all nearby sentences, lies in the run.
"""

import math
from typing import NamedTuple

import numpy as np

from heedful.alignment.sentences.band import Band
from heedful.alignment.sentences.lexicon import Lexicon
from heedful.alignment.sentences.sides import Side, Tokens
from heedful.alignment.simd import count_set_bits
from heedful.jit import compile_kernel

MAX_RUN_LENGTH = 5
_COUNT_SMOOTHING = 1.0
_MIN_SPELLING_SIMILARITY = 0.45  # the Dice coefficient of letter bigrams
_MIN_NOISE_RATE, _MAX_NOISE_RATE = 0.4, 0.85  # of a frequent stem, and of one that occurs once
_HALF_COVERAGE_SUPPORT = 150.0


class RunEvidence(NamedTuple):
    """`totals[node, length - 1]` sums the evidence and the coverage of all nodes up to `node`.

    The evidence of node (i, j) is that of observed sentence j - 1, given the run that ends at i.
    """

    band: Band
    totals: np.ndarray

    def get_evidence(
        self, rows: np.ndarray, columns: np.ndarray, run_length: int, observed_count: int
    ) -> np.ndarray:
        """Return [groups, 2]: the evidence and coverage of the groups that end at the nodes."""
        nodes, totals = self.band.find_nodes(rows, columns), self.totals[:, run_length - 1]
        return totals[nodes] - totals[nodes - observed_count]


def compute_word_evidence(
    band: Band, context: Side, observed: Side, lexicon: Lexicon
) -> RunEvidence:
    """The rows of `band` are the sentences of `context`, which `lexicon` translates."""
    token_starts = observed.tokens.starts
    token_band = Band.from_bounds(token_starts[band.starts], token_starts[band.ends - 1])
    supports = np.zeros(token_band.offsets[-1], np.float32)
    counts = observed.stem_counts[observed.tokens.stems]
    _compute_supports(
        token_band, context.tokens, observed.tokens, lexicon, context.stem_counts,
        len(counts) / counts, np.zeros((2, len(context.stem_counts))), supports,
    )  # fmt: skip
    noise_rates = _MIN_NOISE_RATE + (_MAX_NOISE_RATE - _MIN_NOISE_RATE) * 2 / (counts + 1)
    evidence = np.zeros((band.offsets[-1], MAX_RUN_LENGTH, 2))
    _sum_word_evidence(
        band, token_band, context.tokens.starts, token_starts, supports, noise_rates,
        np.full(len(counts), _HALF_COVERAGE_SUPPORT**2), evidence,
    )  # fmt: skip
    return RunEvidence(band, evidence.cumsum(0, out=evidence))


@compile_kernel
def _compute_supports(
    token_band: Band,
    context: Tokens,
    observed: Tokens,
    lexicon: Lexicon,
    stem_counts: np.ndarray,
    inverse_probabilities: np.ndarray,
    workspace: np.ndarray,
    supports: np.ndarray,
) -> None:
    """A sentence's own links are left out, or they would confirm the provisional alignment."""
    masses, own_counts = workspace[0], workspace[1]
    for row in range(len(context.starts) - 1):
        tokens = range(context.starts[row], context.starts[row + 1])
        start, end = token_band.starts[row], token_band.ends[row]
        offset = token_band.offsets[row] - start
        for token in tokens:
            own_counts[context.stems[token]] += 1
        for token in tokens:
            stem = context.stems[token]
            scale = 1 / (stem_counts[stem] - own_counts[stem] + _COUNT_SMOOTHING)
            for entry in range(lexicon.row_starts[stem], lexicon.row_starts[stem + 1]):
                masses[lexicon.translations[entry]] += scale * lexicon.counts[entry]
            for link in range(
                lexicon.token_link_starts[token], lexicon.token_link_starts[token + 1]
            ):
                own_weight = own_counts[stem] * lexicon.token_link_weights[link]
                masses[lexicon.token_translations[link]] -= scale * own_weight
            low_bits, high_bits = context.spellings[token, 0], context.spellings[token, 1]
            bit_count = count_set_bits(low_bits) + count_set_bits(high_bits)
            for column in range(start, end):
                other_low, other_high = observed.spellings[column, 0], observed.spellings[column, 1]
                overlap = count_set_bits(low_bits & other_low) + count_set_bits(
                    high_bits & other_high
                )
                total = bit_count + count_set_bits(other_low) + count_set_bits(other_high)
                if 2 * overlap > _MIN_SPELLING_SIMILARITY * total:
                    excess = 2 * overlap / total - _MIN_SPELLING_SIMILARITY
                    supports[offset + column] += (
                        scale * (excess / (1 - _MIN_SPELLING_SIMILARITY)) ** 2
                    )
        for column in range(start, end):
            mass = supports[offset + column] + max(masses[observed.stems[column]], 0.0)
            supports[offset + column] = mass * inverse_probabilities[column]
        for token in tokens:
            stem = context.stems[token]
            own_counts[stem] = 0
            for entry in range(lexicon.row_starts[stem], lexicon.row_starts[stem + 1]):
                masses[lexicon.translations[entry]] = 0


@compile_kernel
def _sum_word_evidence(
    band: Band,
    token_band: Band,
    context_starts: np.ndarray,
    observed_starts: np.ndarray,
    supports: np.ndarray,
    noise_rates: np.ndarray,
    normalizers: np.ndarray,
    evidence: np.ndarray,
) -> None:
    for row in range(len(context_starts) - 1):
        for token in range(token_band.starts[row], token_band.ends[row]):
            normalizers[token] += (
                supports[token_band.offsets[row] + token - token_band.starts[row]] ** 2
            )
    for i in range(1, len(band.starts)):
        for j in range(band.starts[i] + 1, band.ends[i]):
            node = band.offsets[i] + j - band.starts[i]
            for token in range(observed_starts[j - 1], observed_starts[j]):
                total, coverage, noise_rate = 0.0, 0.0, noise_rates[token]
                for row in range(i - 1, max(i - MAX_RUN_LENGTH, 0) - 1, -1):
                    if token < token_band.ends[row]:
                        support = supports[token_band.offsets[row] + token - token_band.starts[row]]
                        total += support
                        coverage += support**2 / normalizers[token]
                    mean_ratio = total / (context_starts[i] - context_starts[row] + 1)
                    evidence[node, i - 1 - row, 0] += math.log(
                        noise_rate + (1 - noise_rate) * mean_ratio
                    )
                    evidence[node, i - 1 - row, 1] += coverage
