"""IBM Model 1 (Brown et al. 1993), as in the textbook: verbatim words, and batch EM.

    posterior(i | j) = T(s_j | t_i) / sum_k T(s_j | t_k),   with t_0 the null word
    T(s | t) = count(s, t) / sum_s' count(s', t)

The posterior of a token needs only its own word's row of T. So the E-step iterates over words, with
that row scattered into a dense array: there is no hashing, and each thread owns the rows that it
writes. The directions are trained separately, and combined by grow-diag-final-and.
"""

import logging
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from heedful.alignment.corpus import EncodedCorpus, is_alignable
from heedful.alignment.method import CorpusAligner, ScoreComponents
from heedful.alignment.packed import Link, Links
from heedful.alignment.symmetrize import symmetrize_links
from heedful.errors import UsageError
from heedful.evidence import AttentionMap, Axis
from heedful.jit import compile_kernel, map_in_threads
from heedful.text.tokens import Sentence, normalize_nfc

logger = logging.getLogger(__name__)

ITERATIONS = 5
UNSEEN_PROBABILITY = 1e-12  # T for two words that never co-occurred in training
_DIRECTION_NAMES = ("reverse", "forward")  # by the side that is generated
_TABLE_KEYS = ("starts", "given", "values")  # the stored names of a TranslationTable's fields


class TranslationTable(NamedTuple):
    """T(s | t) in CSR form, with a row for each s. Id 0 is the null word as t, and unseen as s."""

    starts: np.ndarray
    columns: np.ndarray
    probabilities: np.ndarray


class _InvertedIndex(NamedTuple):
    """A corpus in the model's word ids, and the occurrences of each word of the generated side."""

    tokens: np.ndarray
    starts: np.ndarray
    word_starts: np.ndarray  # into the next two arrays
    positions: np.ndarray  # into `tokens`
    opposite_sentences: np.ndarray


class _Expectations(NamedTuple):
    """The E-step's output. All but `counts` have an item for each occurrence in the index."""

    counts: np.ndarray  # for each entry of the table
    best_positions: np.ndarray  # -1 for the null word
    best_posteriors: np.ndarray
    log_likelihoods: np.ndarray


@dataclass(frozen=True)
class Ibm1:
    words: list[dict[str, int]]  # each side's word ids, from 1
    rows: list[TranslationTable]  # by the side that is generated

    @classmethod
    def learn(
        cls,
        corpus: EncodedCorpus,
        glossary: EncodedCorpus | None,
        initial_model: Self | None,
        threads: int,
        iterations: int = ITERATIONS,
        logged: bool = True,
    ) -> Self:
        if glossary or initial_model or len(corpus.priors[1]):
            raise UsageError(
                "--method ibm1 does not support --glossary, --encoder or --learn; use --method hmm"
            )
        model = cls([_assign_word_ids(map(normalize_nfc, words)) for words in corpus.words], [])
        for side in (0, 1):
            index, column_count = model.build_index(corpus, side), model.get_column_count(side)
            starts = np.zeros(len(index.word_starts), np.int64)
            _list_cooccurrences(index, np.full(column_count, -1), starts, np.zeros(0, np.int32))
            columns = np.zeros(starts[-1], np.int32)
            _list_cooccurrences(index, np.full(column_count, -1), starts, columns)
            uniform = np.full(len(columns), 1 / len(model.words[side]))
            table = TranslationTable(starts, columns, uniform)
            for iteration in range(1, iterations + 1):
                counts, _, _, log_likelihoods = _run_e_step(index, table, column_count, threads)
                logger.log(
                    logging.INFO if logged else logging.DEBUG,
                    "ibm1 %s, iteration %d: log-likelihood %.2f",
                    _DIRECTION_NAMES[side], iteration, log_likelihoods.sum(),
                )  # fmt: skip
                table = table._replace(probabilities=counts / np.bincount(columns, counts)[columns])
            model.rows.append(table)
        return model

    def get_column_count(self, side: int) -> int:
        """Return the size of the opposite vocabulary, with the null word and the unseen word."""
        return len(self.words[1 - side]) + 2

    def encode_words(self, words: Iterable[str], side: int, unseen_id: int) -> list[int]:
        return [self.words[side].get(normalize_nfc(word), unseen_id) for word in words]

    def build_index(self, corpus: EncodedCorpus, generated_side: int) -> _InvertedIndex:
        word_ids = []
        for side, words in enumerate(corpus.words):
            # As t, an unseen word must not get the null word's id.
            unseen_id = 0 if side == generated_side else len(self.words[side]) + 1
            word_ids += self.encode_words(words, side, unseen_id)
        tokens = np.array(word_ids, np.int32)[corpus.get_joint_ids()]
        lengths = corpus.get_lengths()
        sentences = np.repeat(np.arange(lengths.size, dtype=np.int32), lengths.ravel())
        is_generated = sentences & 1 == generated_side
        positions = np.flatnonzero(is_generated & is_alignable(*lengths.T)[sentences >> 1])
        positions = positions[np.argsort(tokens[positions], kind="stable")]
        word_starts = tokens[positions].searchsorted(np.arange(len(self.words[generated_side]) + 2))
        return _InvertedIndex(
            tokens, corpus.starts, word_starts, positions, sentences[positions] ^ 1
        )

    def bind_corpus(self, corpus: EncodedCorpus, threads: int) -> CorpusAligner:
        return _Ibm1CorpusAligner(self, corpus, threads)

    def to_arrays(self) -> dict[str, np.ndarray]:
        arrays = {}
        for side, table in enumerate(self.rows):
            arrays[f"words.{side}"] = np.frombuffer(" ".join(self.words[side]).encode(), np.uint8)
            arrays.update(zip((f"{key}.{side}" for key in _TABLE_KEYS), table, strict=True))
        return arrays

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        """Kernels check no bounds, so every index is validated here."""
        words = [
            _assign_word_ids(arrays[f"words.{side}"].tobytes().decode().split(" "))
            for side in (0, 1)
        ]
        tables = [
            TranslationTable(*(arrays[f"{key}.{side}"] for key in _TABLE_KEYS)) for side in (0, 1)
        ]
        for side, (starts, columns, probabilities) in enumerate(tables):
            if (
                len(starts) != len(words[side]) + 2
                or (np.diff(starts, prepend=0) < 0).any()
                or not starts[-1] == len(columns) == len(probabilities)
                or not 0 <= columns.min() <= columns.max() <= len(words[1 - side])
            ):
                raise ValueError("the translation table is inconsistent with the vocabulary")
        return cls(words, tables)


@dataclass(frozen=True)
class _Ibm1CorpusAligner:
    model: Ibm1
    corpus: EncodedCorpus
    threads: int

    @cached_property
    def _viterbi_alignments(self) -> list[tuple[Links, np.ndarray]]:
        """For each generated side: each token's best link, and each pair's log-likelihood."""
        alignments, pair_count = [], len(self.corpus)
        for side, table in enumerate(self.model.rows):
            index = self.model.build_index(self.corpus, side)
            _, best_positions, posteriors, log_likelihoods = _run_e_step(
                index, table, self.model.get_column_count(side), self.threads
            )
            positions = index.positions - index.starts[index.opposite_sentences ^ 1]
            pairs = index.opposite_sentences >> 1
            endpoints = (best_positions, positions) if side else (positions, best_positions)
            columns = (pairs, *endpoints, (posteriors * 255).round().astype(np.int64))
            is_linked = best_positions >= 0
            links = Links.from_columns(pair_count, *(column[is_linked] for column in columns))
            alignments.append((links, np.bincount(pairs, log_likelihoods, pair_count)))
        return alignments

    def compute_links(self, pairs: np.ndarray, threshold: float | None, direction: str) -> Links:
        reverse, forward = (
            links.slice_pairs(pairs[0], pairs[-1] + 1) for links, _ in self._viterbi_alignments
        )
        if direction == "both":
            links = symmetrize_links(forward, reverse)
        else:
            links = forward if direction == "forward" else reverse
        return links.apply_mask(links.packed & 255 >= 255 * (threshold or 0))

    def compute_score_components(self, pairs: np.ndarray) -> ScoreComponents:
        """Coverage is the geometric mean of each pair's token probabilities."""
        lengths = self.corpus.get_lengths()[pairs]
        reverse, forward = (likelihoods[pairs] for _, likelihoods in self._viterbi_alignments)
        means = (reverse + forward) / np.maximum(lengths.sum(1), 1)
        coverage = np.exp(means)[:, None].repeat(2, 1)
        return ScoreComponents(coverage, np.zeros_like(coverage), is_alignable(*lengths.T))

    def build_maps(
        self, pair: int, source: Sentence, target: Sentence, links: list[Link]
    ) -> dict[str, AttentionMap]:
        """Return the posteriors of each direction, with the null word."""
        sentences, maps = (source, target), {}
        word_ids = [
            self.model.encode_words(self.corpus.get_sentence(pair, side), side, -1)
            for side in (0, 1)
        ]
        for side in (1, 0):
            starts, columns, probabilities = self.model.rows[side]
            column_ids = np.array([*word_ids[1 - side], 0])
            weights = np.full((len(word_ids[side]), len(column_ids)), UNSEEN_PROBABILITY)
            for row, word_id in zip(weights, word_ids[side], strict=True):
                start, end = starts[max(word_id, 0) :][:2]
                for entry in start + np.flatnonzero(np.isin(columns[start:end], column_ids)):
                    row[column_ids == columns[entry]] = probabilities[entry]
            maps[_DIRECTION_NAMES[side]] = AttentionMap(
                weights / weights.sum(1, keepdims=True),
                Axis.of_text(sentences[1 - side], extra=["NULL"]),
                Axis.of_text(sentences[side]),
                links if side else [(j, i) for i, j in links],
            )
        return maps


def _assign_word_ids(words: Iterable[str]) -> dict[str, int]:
    return {word: word_id for word_id, word in enumerate(dict.fromkeys(words), 1)}


def _run_e_step(
    index: _InvertedIndex, table: TranslationTable, column_count: int, threads: int
) -> _Expectations:
    occurrence_count = len(index.positions)
    output = _Expectations(
        np.zeros(len(table.columns)),
        np.empty(occurrence_count, np.int64),
        *np.empty((2, occurrence_count)),
    )

    def process_shard(first_word: int) -> None:
        dense_row, sums = np.full(column_count, UNSEEN_PROBABILITY), np.zeros(column_count)
        _compute_expectations(index, table, first_word, threads, dense_row, sums, output)

    map_in_threads(process_shard, range(threads), threads)
    return output


@compile_kernel
def _list_cooccurrences(
    index: _InvertedIndex, last_word: np.ndarray, starts: np.ndarray, columns: np.ndarray
) -> None:
    """Fill a table's `starts`, and its `columns` unless that is empty. The null word is first."""
    entry_count = 0
    for word in range(len(starts) - 1):
        for occurrence in range(index.word_starts[word], index.word_starts[word + 1]):
            sentence = index.opposite_sentences[occurrence]
            start = index.starts[sentence]
            for position in range(start - 1, index.starts[sentence + 1]):
                column = index.tokens[position] if position >= start else 0
                if last_word[column] != word:
                    last_word[column] = word
                    if len(columns):
                        columns[entry_count] = column
                    entry_count += 1
        starts[word + 1] = entry_count


@compile_kernel
def _compute_expectations(
    index: _InvertedIndex,
    table: TranslationTable,
    first_word: int,
    word_stride: int,
    dense_row: np.ndarray,
    sums: np.ndarray,
    output: _Expectations,
) -> None:
    counts, best_positions, best_posteriors, log_likelihoods = output
    for word in range(first_word, len(table.starts) - 1, word_stride):
        if index.word_starts[word] == index.word_starts[word + 1]:
            continue
        for entry in range(table.starts[word], table.starts[word + 1]):
            dense_row[table.columns[entry]] = table.probabilities[entry]
            sums[table.columns[entry]] = 0.0
        for occurrence in range(index.word_starts[word], index.word_starts[word + 1]):
            sentence = index.opposite_sentences[occurrence]
            start, end = index.starts[sentence], index.starts[sentence + 1]
            mass = max_probability = dense_row[0]
            best_positions[occurrence] = -1
            for position in range(start, end):
                probability = dense_row[index.tokens[position]]
                mass += probability
                if probability > max_probability:
                    max_probability, best_positions[occurrence] = probability, position - start
            sums[0] += 1 / mass
            for position in range(start, end):
                sums[index.tokens[position]] += 1 / mass
            best_posteriors[occurrence] = max_probability / mass
            log_likelihoods[occurrence] = np.log(mass / (end - start + 1))
        for entry in range(table.starts[word], table.starts[word + 1]):
            counts[entry] = table.probabilities[entry] * sums[table.columns[entry]]
            dense_row[table.columns[entry]] = UNSEEN_PROBABILITY
