"""Features of each word from the word aligner, which learns from the checked text itself.

An unlinked word means little in itself, so each occurrence is compared with the other occurrences
of the same word. Reference text, such as a translation memory, adds occurrences.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from heedful.alignment.agreement import AgreementModel
from heedful.alignment.corpus import EncodedCorpus, concatenate_ranges, encode_words, is_alignable
from heedful.alignment.em_kernels import SCORE
from heedful.jit import get_core_count

type Features = dict[str, np.ndarray]

_BATCH_PAIRS = 20_000
_MIN_POSTERIOR = 0.02
_MAX_TRANSLATIONS = 12  # of a word
_MIN_STEM_LENGTH = 4


class _LinkedTokens(NamedTuple):
    """Arrays over the tokens of a corpus. `partners` has each token's best link, or -1."""

    word_ids: np.ndarray
    unlinked: np.ndarray  # the probability that the token has no link
    log_ratios: np.ndarray  # its likelihood given the other side, relative to its frequency
    is_copied: np.ndarray
    partners: np.ndarray


@dataclass(frozen=True)
class LinkEvidence:
    corpus: EncodedCorpus
    features: Features
    partners: np.ndarray


class LinkScorer:
    """Lines are in lower case, with spaces between their tokens."""

    def __init__(
        self, reference_sources: Sequence[str] = (), reference_targets: Sequence[str] = ()
    ) -> None:
        self._model: AgreementModel | None = None
        self._word_ids: dict[str, int] = {}  # each key is a side's digit and a word
        corpus = EncodedCorpus.from_blocks([(reference_sources, reference_targets)])
        self._model, self._reference = self._link_tokens(corpus)

    def compute_evidence(self, sources: Sequence[str], targets: Sequence[str]) -> LinkEvidence:
        corpus = EncodedCorpus.from_blocks([(sources, targets)])
        _, tokens = self._link_tokens(corpus)
        word_ids, unlinked, log_ratios, is_copied, partners = tokens

        def sum_other_occurrences(reference_values: np.ndarray, values: np.ndarray) -> np.ndarray:
            sums = np.bincount(word_ids, values, len(self._word_ids))
            sums = sums + np.bincount(self._reference.word_ids, reference_values, len(sums))
            return sums[word_ids] - values

        counts = sum_other_occurrences(
            np.ones(len(self._reference.word_ids)), np.ones(len(word_ids))
        )
        unlinked_rates = (sum_other_occurrences(self._reference.unlinked, unlinked) + 0.6) / (
            counts + 1
        )
        usual_log_ratios = sum_other_occurrences(self._reference.log_ratios, log_ratios) / (
            counts + 1
        )
        absences = self._score_absent_translations(tokens, corpus, (sources, targets))
        words = [word for side in corpus.words for word in side]
        joint_ids = corpus.get_joint_ids()
        is_word = np.array([word[0].isalnum() for word in words], float)[joint_ids]
        features = {
            "unlinked": unlinked,
            "log_ratio": log_ratios / 3,
            "unlinked_rate": unlinked_rates,
            "unlinked_surprise": -np.log(unlinked_rates.clip(0.01, 1)) * unlinked,
            "ratio_drop": np.maximum(usual_log_ratios - log_ratios, 0) * unlinked / 3,
            "absence": absences,
            "unlinked_absence": absences * unlinked * is_word,
            "rarity": 1 / np.sqrt(counts + 1),
            "unlinked_rarity": unlinked / np.sqrt(counts + 1),
            "is_copied": is_copied,
            "is_word": is_word,
            "log_length": np.log([len(word.encode(errors="replace")) for word in words])[joint_ids],
            "is_repeated": _find_repeated_bigrams(corpus),
        }
        return LinkEvidence(corpus, features, partners)

    def _link_tokens(self, corpus: EncodedCorpus) -> tuple[AgreementModel | None, _LinkedTokens]:
        keys = [f"{side}{word}" for side, words in enumerate(corpus.words) for word in words]
        word_ids = encode_words(keys, self._word_ids)[corpus.get_joint_ids()]
        link_mass, log_ratios, is_copied = np.zeros((3, len(word_ids)), np.float32)
        partners, model, threads = np.full(len(word_ids), -1), self._model, get_core_count()
        if len(corpus.get_alignable_pairs()):
            model = AgreementModel.learn(corpus, None, model, threads)
            featurized = model.statistics.featurize_corpus(corpus)
            for start in range(0, len(corpus), _BATCH_PAIRS):
                pairs = np.arange(start, min(start + _BATCH_PAIRS, len(corpus)))
                links, outputs = model.statistics.compute_links(
                    featurized, pairs, SCORE, _MIN_POSTERIOR, threads
                )
                lengths = corpus.get_lengths()[pairs]
                scored = concatenate_ranges(
                    corpus.starts[2 * pairs], lengths.sum(1) * is_alignable(*lengths.T)
                )
                log_ratios[scored], is_copied[scored] = np.log(outputs[:, 0] + 0.01), outputs[:, 1]
                link_pairs, sources, targets, weights = links.get_columns()
                ends = [
                    corpus.starts[2 * pairs[link_pairs] + side] + positions
                    for side, positions in enumerate((sources, targets))
                ]
                order = np.argsort(weights, kind="stable")
                order = order[weights[order] > 80]
                for indices, other_indices in ends, ends[::-1]:
                    np.add.at(link_mass, indices, (weights / 255).astype(np.float32))
                    partners[indices[order]] = other_indices[order]
        unlinked = 1 - np.minimum(link_mass, 1)
        return model, _LinkedTokens(word_ids, unlinked, log_ratios, is_copied, partners)

    def _score_absent_translations(
        self,
        tokens: _LinkedTokens,
        corpus: EncodedCorpus,
        lines: tuple[Sequence[str], Sequence[str]],
    ) -> np.ndarray:
        """Return -log P(the other side has none of a word's usual translations), if it has none.

        A translation may be inflected or part of a compound, where the aligner would miss it.
        """
        keys, word_counts = [], np.zeros(len(self._word_ids))
        for word_ids, *_, partners in self._reference, tokens:
            is_linked = partners >= 0
            keys.append(word_ids[is_linked].astype(np.int64) << 32 | word_ids[partners[is_linked]])
            word_counts += np.bincount(word_ids, minlength=len(word_counts))
        entries, link_counts = np.unique(np.concatenate(keys), return_counts=True)
        is_used = np.bincount(tokens.word_ids, minlength=len(word_counts)) > 0
        selected = np.flatnonzero((link_counts > 1) & is_used[entries >> 32])
        selected = selected[np.argsort(-link_counts[selected], kind="stable")]
        words = [key[1:] for key in self._word_ids]
        stems: dict[int, list[str]] = {}
        covered_counts = np.zeros(len(words))
        for entry, link_count in zip(
            entries[selected].tolist(), link_counts[selected].tolist(), strict=True
        ):
            word_stems, translation = stems.setdefault(entry >> 32, []), words[entry & 0xFFFFFFFF]
            if (
                len(word_stems) < _MAX_TRANSLATIONS
                and link_count > 0.005 * word_counts[entry >> 32]
            ):
                is_short = len(translation) < _MIN_STEM_LENGTH
                word_stems.append(
                    f" {translation} "
                    if is_short
                    else translation[: max(len(translation) - 2, _MIN_STEM_LENGTH)]
                )
                covered_counts[entry >> 32] += link_count - 1
        is_absent, token_words, starts = [], tokens.word_ids.tolist(), corpus.starts.tolist()
        for sentence in range(2 * len(corpus)):
            other_line = f" {lines[1 - sentence % 2][sentence // 2]} "
            is_absent += [
                not any(map(other_line.__contains__, stems.get(word, ())))
                for word in token_words[starts[sentence] : starts[sentence + 1]]
            ]
        surprises = -np.log(1.01 - covered_counts / (word_counts + 1))
        return surprises[tokens.word_ids] * np.array(is_absent)


def _find_repeated_bigrams(corpus: EncodedCorpus) -> np.ndarray:
    """Return 1 for each token that ends a bigram which its sentence has had before."""
    sentences = np.arange(2 * len(corpus)).repeat(np.diff(corpus.starts))
    keys = np.stack([sentences, corpus.tokens, np.roll(corpus.tokens, 1)])
    order = np.lexsort(keys)
    is_repeated = np.zeros(len(sentences))
    is_repeated[order[1:]] = (np.diff(keys[:, order]) == 0).all(0)
    return is_repeated
