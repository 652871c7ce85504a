"""Translation probabilities of stems, learned from the word links of a provisional alignment."""

from typing import NamedTuple

import numpy as np

from heedful.alignment.agreement import AgreementModel
from heedful.alignment.sentences.sides import Side, create_group_corpus
from heedful.jit import get_core_count

_MIN_LINK_PROBABILITY = 0.2
_MIN_TRANSLATION_PROBABILITY = 0.005  # bounds the number of entries of a stem


class Lexicon(NamedTuple):
    """Link counts from the stems of one side to those of the other, in compressed rows.

    The links of each token are kept too, so that a sentence can be scored without its own.
    """

    row_starts: np.ndarray
    translations: np.ndarray
    counts: np.ndarray
    token_link_starts: np.ndarray
    token_translations: np.ndarray
    token_link_weights: np.ndarray


def learn_lexicons(sides: tuple[Side, Side], path: np.ndarray) -> tuple[Lexicon, Lexicon]:
    """Link the words of the groups of `path`, and return a lexicon for each direction."""
    is_match = np.diff(path, axis=0).all(1)
    corpus, first_tokens = create_group_corpus(sides, path[:-1][is_match], path[1:][is_match])
    tokens, weights = np.zeros((0, 2), np.int64), np.zeros(0)
    if len(corpus.get_alignable_pairs()):
        threads = get_core_count()
        aligner = AgreementModel.learn(corpus, None, None, threads).bind_corpus(corpus, threads)
        links = aligner.compute_links(np.arange(len(corpus)), _MIN_LINK_PROBABILITY, "both")
        pairs, sources, targets, link_weights = links.get_columns()
        tokens, weights = first_tokens[pairs] + np.stack([sources, targets], 1), link_weights / 255
    return (
        _count_links(sides[0], tokens[:, 0], sides[1].tokens.stems[tokens[:, 1]], weights),
        _count_links(sides[1], tokens[:, 1], sides[0].tokens.stems[tokens[:, 0]], weights),
    )


def _count_links(
    side: Side, tokens: np.ndarray, translations: np.ndarray, weights: np.ndarray
) -> Lexicon:
    stem_count = len(side.stem_counts)
    keys, entries = np.unique(
        side.tokens.stems[tokens] * stem_count + translations, return_inverse=True
    )
    counts = np.bincount(entries, weights, len(keys)).astype(float)
    is_kept = counts >= _MIN_TRANSLATION_PROBABILITY * side.stem_counts[keys // stem_count]
    order = np.flatnonzero(is_kept[entries])
    order = order[np.argsort(tokens[order], kind="stable")]
    return Lexicon(
        keys[is_kept].searchsorted(np.arange(stem_count + 1) * stem_count),
        keys[is_kept] % stem_count,
        counts[is_kept],
        tokens[order].searchsorted(np.arange(len(side.word_ids) + 1)),
        translations[order],
        weights[order],
    )


def select_translations(
    sides: tuple[Side, Side], lexicon: Lexicon | None
) -> tuple[np.ndarray, np.ndarray]:
    """Return one target stem for each source stem, and the probability that it is used.

    A stem that occurs on both sides translates to itself, unless `lexicon` has a likelier entry.
    """
    source_counts, target_counts = (side.stem_counts for side in sides)
    translations = np.arange(len(source_counts))
    count_ratios = np.minimum(source_counts, target_counts) / np.maximum(
        source_counts, target_counts
    )
    probabilities = 0.6 * count_ratios
    if lexicon is not None:
        stems = translations.repeat(np.diff(lexicon.row_starts))
        # Subtracting one link discards the entries that only their own sentence pair supports.
        entry_probabilities = np.minimum((lexicon.counts - 1.2) / (source_counts[stems] + 1), 0.8)
        np.maximum.at(probabilities, stems, entry_probabilities)
        is_best = entry_probabilities == probabilities[stems]
        translations[stems[is_best]] = lexicon.translations[is_best]
    return translations, probabilities
