"""What the aligner gives a translator: links between words, and a lexicon of subwords."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from heedful.alignment.aligner import Aligner
from heedful.alignment.corpus import EncodedCorpus, concatenate_ranges
from heedful.alignment.packed import Links
from heedful.alignment.parallel_corpus import ParallelCorpus
from heedful.alignment.training import sample_evenly
from heedful.text.subwords import FIRST_LEARNED_TOKEN_ID, PLACEHOLDER_TOKEN_IDS
from heedful.text.tokenizer import Tokenizer
from heedful.text.tokens import LETTER, compile_pattern

# The link of a target token: the first token and the token count of the source word, the link's
# probability in 255ths, and whether both words are single rare tokens, fit to become placeholders.
TOKEN_LINK = np.dtype(
    [("start", "i2"), ("length", "u1"), ("probability", "u1"), ("is_maskable", "?")]
)

_MAX_MASKABLE_FREQUENCY = 1 / 1500
_MIN_MASKABLE_PROBABILITY = 200
_MAX_LEXICON_TOKENS = 3_000_000
_CHUNK_SIZE = 10_000  # pairs


class _TokenFeatures(NamedTuple):
    """Arrays over both vocabularies, the target's after the source's."""

    texts: np.ndarray  # [2, tokens]: inside a word, and at its start
    starts_with_letter: np.ndarray
    ends_with_letter: np.ndarray
    is_space: np.ndarray
    is_rare_word: np.ndarray

    @classmethod
    def from_corpus(cls, corpus: EncodedCorpus, tokenizers: Sequence[Tokenizer]) -> _TokenFeatures:
        match_letter, is_rare = compile_pattern(LETTER).match, []
        for counts in corpus.count_words(corpus.get_alignable_pairs()):
            max_count = max(_MAX_MASKABLE_FREQUENCY * counts.sum(), np.median(counts[counts > 0]))
            is_rare.append(
                (counts <= max_count) & (np.arange(len(counts)) >= FIRST_LEARNED_TOKEN_ID)
            )
        tokens = [
            token
            if token_id >= FIRST_LEARNED_TOKEN_ID or token_id in PLACEHOLDER_TOKEN_IDS
            else "a"
            for tokenizer in tokenizers
            for token_id, token in enumerate(tokenizer.tokens)
        ]
        texts = [*corpus.words[0], *corpus.words[1]]
        return cls(
            np.array([texts, [f" {text}" for text in texts]], object),
            np.array([bool(match_letter(token[0])) for token in tokens]),
            np.array([bool(match_letter(token[-1])) for token in tokens]),
            np.array([token == " " for token in tokens]),
            np.concatenate(is_rare) & [token.lstrip().isalnum() for token in tokens],
        )

    def find_words(
        self, corpus: EncodedCorpus, start: int, end: int
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the tokens of some pairs, whether each starts a word, and the sentence offsets.

        Punctuation is a word, and so is each token of a script without spaces.
        """
        offsets = corpus.starts[2 * start : 2 * end + 1]
        sides = np.repeat(np.arange(len(offsets) - 1) & 1, np.diff(offsets))
        tokens = corpus.tokens[offsets[0] : offsets[-1]] + sides * len(corpus.words[0])
        previous = np.roll(tokens, 1)
        continues = self.ends_with_letter[previous] & self.starts_with_letter[tokens]
        starts_word = ~(self.is_space[previous] | continues)
        starts_word[offsets[:-1] - offsets[0]] = True
        return tokens, starts_word, offsets - offsets[0]


def _iter_link_batches(corpus: EncodedCorpus) -> Iterator[Links]:
    text = ParallelCorpus(corpus, ([], []), "the training text")
    return Aligner().fit(text).align_corpus(text, None, "forward").iter_link_batches()


def align_tokens(corpus: EncodedCorpus, tokenizers: Sequence[Tokenizer]) -> np.ndarray:
    """Return a TOKEN_LINK for each token. Words are aligned, which is more accurate than tokens."""
    features = _TokenFeatures.from_corpus(corpus, tokenizers)

    def iter_blocks() -> Iterator[tuple[list[str], list[str]]]:
        for start in range(0, len(corpus), _CHUNK_SIZE):
            tokens, starts_word, offsets = features.find_words(corpus, start, start + _CHUNK_SIZE)
            texts = features.texts[starts_word.astype(int), tokens]
            texts[offsets[1:] - 1] += "\n"
            lines = "".join(texts).split("\n")[:-1]
            yield lines[0::2], lines[1::2]

    token_links, start = np.zeros(len(corpus.tokens), TOKEN_LINK), 0
    for links in _iter_link_batches(EncodedCorpus.from_blocks(iter_blocks())):
        tokens, starts_word, offsets = features.find_words(corpus, start, start + len(links))
        word_starts = np.flatnonzero(starts_word)
        word_lengths = np.diff(word_starts, append=len(tokens))
        first_words = word_starts.searchsorted(offsets)
        pairs, source_positions, target_positions, probabilities = links.get_columns()
        sources = first_words[2 * pairs] + source_positions
        targets = first_words[2 * pairs + 1] + target_positions
        is_rare_token = features.is_rare_word[tokens[word_starts]] & (word_lengths == 1)
        is_one_to_one = (probabilities > _MIN_MASKABLE_PROBABILITY) & (
            np.bincount(sources)[sources] == 1
        )
        word_links = np.zeros(len(pairs), TOKEN_LINK)
        word_links["start"] = word_starts[sources] - offsets[2 * pairs]
        word_links["length"] = np.minimum(word_lengths[sources], 255)
        word_links["probability"] = probabilities
        word_links["is_maskable"] = is_one_to_one & is_rare_token[sources] & is_rare_token[targets]
        positions = concatenate_ranges(word_starts[targets], word_lengths[targets])
        token_links[corpus.starts[2 * start] + positions] = word_links.repeat(word_lengths[targets])
        start += len(links)
    return token_links


def estimate_lexicon(corpus: EncodedCorpus, width: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the `width` likeliest target tokens of each source token, and their probabilities."""
    pair_count = len(corpus) * _MAX_LEXICON_TOKENS // len(corpus.tokens)
    corpus = corpus.select_pairs(sample_evenly(np.arange(len(corpus)), pair_count))
    target_vocab_size, start = len(corpus.words[1]), 0
    link_cells, link_weights = [], []
    for links in _iter_link_batches(corpus):
        pairs, *positions, probabilities = links.get_columns()
        sources, targets = (
            corpus.tokens[corpus.starts[2 * (pairs + start) + side] + positions[side]]
            for side in (0, 1)
        )
        link_cells.append(sources.astype(np.int64) * target_vocab_size + targets)
        link_weights.append(probabilities / 255)
        start += len(links)
    cells, cell_indices = np.unique(np.concatenate(link_cells), return_inverse=True)
    sums = np.bincount(cell_indices, np.concatenate(link_weights))
    order = np.lexsort((-sums, cells // target_vocab_size))
    (rows, columns), sums = np.divmod(cells[order], target_vocab_size), sums[order]
    occurrences = corpus.count_words(corpus.get_alignable_pairs())[0]
    totals = np.maximum(np.bincount(rows, sums, len(occurrences)), occurrences) + 1
    ranks = np.arange(len(rows)) - rows.searchsorted(rows)
    is_top = ranks < width
    token_ids = np.zeros((len(totals), width), np.int64)
    weights = np.zeros((len(totals), width), np.float32)
    token_ids[rows[is_top], ranks[is_top]] = columns[is_top]
    weights[rows[is_top], ranks[is_top]] = (sums / totals[rows])[is_top]
    return token_ids, weights
