"""Features of each word from a multilingual encoder, and from a translation model."""

from collections.abc import Iterable, Sequence
from itertools import batched

import numpy as np

from heedful.quality.link_evidence import Features
from heedful.quality.scanning import ScannedPair, ScannedText
from heedful.text.embeddings import SentenceEmbedder
from heedful.text.tokens import Sentence
lazy from heedful.translation.results import Translation

_ENCODER_BATCH_PAIRS = 1000
_TEMPERATURE = 0.02
_MAX_COMPARED_WORDS = 4000
_MAX_SURPRISAL = 15.0


def compute_encoder_features(pairs: Sequence[ScannedPair], encoder: SentenceEmbedder) -> Features:
    columns = [np.zeros((3, 0))]
    for batch in batched(pairs, _ENCODER_BATCH_PAIRS, strict=False):
        embeddings = encoder.embed_sentences([side.words.tokens for pair in batch for side in pair])
        for source, target in batched(embeddings, 2, strict=True):
            similarity = source.sentence_vector.astype(np.float32) @ target.sentence_vector
            vectors = [side.word_vectors.astype(np.float32) for side in (source, target)]
            sides = [np.full((3, len(side)), 1 - similarity) for side in vectors]
            if all(0 < len(side) <= _MAX_COMPARED_WORDS for side in vectors):
                cosines = vectors[0] @ vectors[1].T
                weights = np.exp((cosines.astype(float) - 1) / _TEMPERATURE)
                agreement = weights / np.sqrt(weights.sum(0) * weights.sum(1, keepdims=True))
                for side, axis in zip(sides, (1, 0), strict=True):
                    side[:2] = 1 - cosines.max(axis), 1 - agreement.sum(axis).clip(max=1)
            columns += sides
    word_distances, unmatched, sentence_distances = np.concatenate(columns, 1)
    return {
        "word_distance": 5 * word_distances,
        "unmatched": unmatched,
        "sentence_distance": 5 * sentence_distances,
    }


def compute_model_features(
    pairs: Sequence[ScannedPair], translations: Iterable[Translation | None]
) -> Features:
    """A source word has the surprisal of the target words that attend to it, and its coverage."""
    columns = [np.zeros((3, 0))]
    for pair, translation in zip(pairs, translations, strict=True):
        sides = [np.zeros((3, len(side.words.spans))) for side in pair]
        if (
            translation
            and translation.has_maps
            and translation.source.spans
            and translation.target.spans
        ):
            attention = translation.attention
            weights = attention.weights[:, : len(translation.source.spans)]
            probabilities = np.array(attention.values["probability"])
            surprisals = -np.log(probabilities + np.exp(-_MAX_SURPRISAL)) / 5
            coverage = weights.sum(0)
            word_values = (
                (surprisals @ weights / (coverage + 0.1), np.exp(-2 * coverage)),
                (surprisals, np.exp(-2 * weights.sum(1))),
            )
            sentences = translation.source, translation.target
            for side, text, sentence, values in zip(
                sides, pair, sentences, word_values, strict=True
            ):
                side[:2] = np.array(values)[:, _map_words(text, sentence)]
                side[2] = -min(translation.log_probabilities, default=0) / 5
        columns += sides
    return dict(
        zip(
            ("surprisal", "unattended", "max_piece_surprisal"),
            np.concatenate(columns, 1),
            strict=True,
        )
    )


def _map_words(text: ScannedText, sentence: Sentence) -> np.ndarray:
    """Return the word of `sentence` for each of `text.words`, by counting visible characters."""
    visible_counts = np.cumsum([not character.isspace() for character in text.untagged_text])
    word_ends = np.cumsum([end - start for start, end in sentence.spans])
    positions = visible_counts[[start for start, _ in text.words.spans]]
    scale = word_ends[-1] / visible_counts.max(initial=1)
    return word_ends.searchsorted(positions * scale).clip(max=len(word_ends) - 1)
