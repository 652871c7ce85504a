"""Align text in scripts without spaces by subtokens, and map the links back to its tokens."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from heedful.alignment.corpus import EncodedCorpus, concatenate_ranges, encode_lines
from heedful.alignment.method import CorpusAligner, ScoreComponents
from heedful.alignment.packed import Links
from heedful.alignment.training import sample_evenly
from heedful.text.tokens import join_tokens

# Unicode blocks of scripts without spaces, and the length of one code point in Han characters. A
# word of segmented text then has a mean length of about 1.5 in each script.
_UNSPACED_BLOCKS = (
    (0x0E00, 0x109F, 0.25),  # Thai, Lao, Tibetan, Myanmar
    (0x1780, 0x17FF, 0.25),  # Khmer
    (0x3040, 0x309F, 0.8),  # Hiragana
    (0x30A0, 0x30FF, 0.4),  # Katakana
    (0x3400, 0x9FFF, 1.0),  # Han
    (0xF900, 0xFAFF, 1.0),
    (0xFF66, 0xFF9F, 0.4),  # halfwidth Katakana
    (0x20000, 0x3FFFF, 1.0),
)
_BLOCK_BOUNDARIES = np.array([(start, last + 1) for start, last, _ in _UNSPACED_BLOCKS]).ravel()
_CODE_POINT_LENGTHS = np.append([(0.0, length) for _, _, length in _UNSPACED_BLOCKS], 0.0)
_SAMPLE_PAIRS = 300
_MIN_LENGTH_PER_TOKEN = 0.5  # below this, the side only quotes names in such a script
# Within one token: a tag, or the first or the last part of a tag that has attributes.
_TAG_FRAGMENT = re.compile(r"""</?[A-Za-z][\w:.-]*+(?:/?>|$)|^[\w:.-]++=["'][^<>]*+>""")

MAX_WORD_LENGTH = 2.5  # a side whose tokens have a greater mean length is not segmented


def measure_unspaced_length(corpus: EncodedCorpus, side: int) -> float:
    """Return the mean length of the tokens in scripts without spaces, or 0 if they are rare."""
    sentences = 2 * sample_evenly(np.arange(len(corpus)), _SAMPLE_PAIRS) + side
    starts = corpus.starts[sentences]
    tokens = corpus.tokens[concatenate_ranges(starts, corpus.starts[sentences + 1] - starts)]
    text = " ".join([corpus.words[side][token] for token in tokens.tolist()])
    if text.isascii():
        return 0.0
    code_points = np.frombuffer(text.encode("utf-32-le"), np.int32)
    lengths = _CODE_POINT_LENGTHS[_BLOCK_BOUNDARIES.searchsorted(code_points, "right")]
    if lengths.sum() < _MIN_LENGTH_PER_TOKEN * len(tokens):
        return 0.0
    token_lengths = np.bincount((code_points == ord(" ")).cumsum(), lengths)
    return float(token_lengths[token_lengths > 0].mean())


@dataclass(frozen=True)
class SubtokenCorpus:
    """`token_positions` has, for each subtoken, the position of its token in the sentence."""

    corpus: EncodedCorpus
    token_positions: np.ndarray


def split_tokens(
    corpus: EncodedCorpus, split_words: Callable[[list[str], int], list[str]]
) -> SubtokenCorpus:
    """Split every token. `split_words(words, side)` returns the words with spaces inserted."""
    source_ids: dict[str, int] = {}
    target_ids: dict[str, int] = {}
    subtoken_ids, word_lengths = map(
        np.concatenate,
        zip(
            encode_lines(split_words(corpus.words[0], 0), source_ids),
            encode_lines(split_words(corpus.words[1], 1), target_ids),
            strict=True,
        ),
    )
    word_ids = corpus.get_joint_ids()
    word_starts, lengths = word_lengths.cumsum() - word_lengths, word_lengths[word_ids]
    subtokens = EncodedCorpus(
        subtoken_ids[concatenate_ranges(word_starts[word_ids], lengths)],
        np.append(0, lengths.cumsum())[corpus.starts],
        (list(source_ids), list(target_ids)),
    )
    sentence_lengths = np.diff(corpus.starts)
    positions = concatenate_ranges(np.zeros_like(sentence_lengths), sentence_lengths)
    return SubtokenCorpus(subtokens, positions.astype(np.int32).repeat(lengths))


def strip_tags(word: str) -> str:
    """Return a token without the inline tags that are attached to it, unless that is all of it."""
    return _TAG_FRAGMENT.sub("", word) or word


def strip_vocabulary_tags(corpus: EncodedCorpus) -> EncodedCorpus:
    """Apply `strip_tags` to `corpus.words`, which may then have duplicates."""
    source_words, target_words = (
        [strip_tags(word) if "<" in word or ">" in word else word for word in words]
        for words in corpus.words
    )
    return replace(corpus, words=(source_words, target_words))


def split_unspaced_sides(corpus: EncodedCorpus, sides: tuple[bool, bool]) -> SubtokenCorpus:
    """Split the tokens of each side whose flag in `sides` is set, as `tokenize` would."""
    return split_tokens(corpus, lambda words, side: join_tokens(words, sides[side]))


@dataclass(frozen=True)
class SubtokenAligner(CorpusAligner):
    """Links two tokens with the highest probability of a link between their subtokens."""

    subtokens: SubtokenCorpus
    aligner: CorpusAligner  # bound to `subtokens.corpus`

    def compute_links(self, pairs: np.ndarray, threshold: float | None, direction: str) -> Links:
        links = self.aligner.compute_links(pairs, threshold, direction)
        link_pairs, sources, targets, weights = links.get_columns()
        starts, positions = self.subtokens.corpus.starts, self.subtokens.token_positions
        sources = positions[starts[2 * pairs[link_pairs]] + sources].astype(np.int64)
        targets = positions[starts[2 * pairs[link_pairs] + 1] + targets].astype(np.int64)
        links = Links.from_columns(len(pairs), link_pairs, sources, targets, weights)
        return links.restrict_direction(direction)

    def compute_score_components(self, pairs: np.ndarray) -> ScoreComponents:
        return self.aligner.compute_score_components(pairs)
