"""A corpus together with links that index its tokens."""

import logging
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from heedful.alignment.aer import find_out_of_bounds_links, validate_link_bounds
from heedful.alignment.aligner import Aligner
from heedful.alignment.corpus import EncodedCorpus, encode_words
from heedful.alignment.packed import Link, Links
from heedful.alignment.parallel_corpus import ParallelCorpus, SentenceBlocks, Sentences
from heedful.alignment.segmentation import split_tokens
from heedful.errors import HeedfulError

logger = logging.getLogger(__name__)

# `str.split` separates tokens at these characters, and fast_align does not. While the text is
# encoded, a Unicode noncharacter stands in for each.
_OTHER_WHITESPACE = (
    "\v\f\x1c\x1d\x1e\x1f\x85\xa0\u1680\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007\u2008"
    "\u2009\u200a\u2028\u2029\u202f\u205f\u3000"
)
_NONCHARACTERS = "".join(chr(0xFDD0 + index) for index in range(len(_OTHER_WHITESPACE)))
_ESCAPE_TABLE = str.maketrans(_OTHER_WHITESPACE, _NONCHARACTERS)
_UNESCAPE_TABLE = str.maketrans(_NONCHARACTERS, _OTHER_WHITESPACE)
_OTHER_WHITESPACE_PATTERN = re.compile(f"[{_OTHER_WHITESPACE}]")

_MIN_NORMALIZED_PMI = 0.45  # of two adjacent characters of one word
_SUBTOKEN_THRESHOLD = 0.45  # one direction can link a word to only one of several characters


@dataclass(frozen=True)
class LinkedCorpus:
    """`is_continuation` says, for each token, whether no whitespace precedes it in its sentence.

    It is None if whitespace separates all tokens.
    """

    corpus: EncodedCorpus
    links: Links
    is_continuation: np.ndarray | None = None

    def get_linked_tokens(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the source and the target of each link, as indices into `corpus.tokens`."""
        pairs, sources, targets, _ = self.links.get_columns()
        return self.corpus.starts[2 * pairs] + sources, self.corpus.starts[2 * pairs + 1] + targets

    def merge_subtokens(self) -> LinkedCorpus:
        """Segment subtokens into words.

        Adjacent subtokens are joined if their best links lead to the same token, or if they are a
        collocation and at most one of them is linked.
        """
        if self.is_continuation is None or not self.is_continuation.any():
            return self
        corpus, partners = self.corpus, np.full(len(self.corpus.tokens), -1)
        for side, direction in enumerate(("reverse", "forward")):
            best_links = replace(self, links=self.links.restrict_direction(direction))
            endpoints = best_links.get_linked_tokens()
            partners[endpoints[side]] = endpoints[1 - side]
        vocabulary, joint_ids = corpus.words[0] + corpus.words[1], corpus.get_joint_ids()
        previous_partners = np.roll(partners, 1)
        is_joined = np.where(
            np.minimum(partners, previous_partners) >= 0,
            partners == previous_partners,
            _find_collocations(joint_ids.astype(np.int64)),
        )
        is_letter = np.array([word[0].isalpha() for word in vocabulary], bool)[joint_ids]
        is_start = ~(self.is_continuation & is_joined & is_letter & np.roll(is_letter, 1))
        words = np.add.reduceat(np.array(vocabulary, object)[joint_ids], np.flatnonzero(is_start))
        sides, tokens = corpus.get_token_sides()[is_start], np.empty(len(words), np.int32)
        word_ids: tuple[dict[str, int], dict[str, int]] = {}, {}
        for side in (0, 1):
            tokens[sides == side] = encode_words(words[sides == side].tolist(), word_ids[side])
        word_counts = np.append(0, is_start.cumsum())
        starts = word_counts[corpus.starts]
        pairs, _, _, weights = self.links.get_columns()
        sources, targets = (
            word_counts[indices + 1] - 1 - starts[2 * pairs + side]
            for side, indices in enumerate(self.get_linked_tokens())
        )
        return LinkedCorpus(
            EncodedCorpus(tokens, starts, (list(word_ids[0]), list(word_ids[1]))),
            Links.from_columns(len(corpus), pairs, sources, targets, weights),
            self.is_continuation[is_start],
        )


def _find_collocations(tokens: np.ndarray) -> np.ndarray:
    """Return, for each token, whether its normalised PMI with the previous token is high."""
    bigrams, inverse, counts = np.unique(
        np.roll(tokens, 1) << 32 | tokens, return_inverse=True, return_counts=True
    )
    probabilities, joint_probabilities = np.bincount(tokens) / len(tokens), counts / len(tokens)
    independent = probabilities[bigrams >> 32] * probabilities[bigrams & 0xFFFFFFFF]
    pmi = np.log(joint_probabilities / independent)
    return ((counts > 1) & (pmi > -_MIN_NORMALIZED_PMI * np.log(joint_probabilities)))[inverse]


def align_words(text: ParallelCorpus, aligner: Aligner) -> LinkedCorpus:
    """Align `text`, with words in place of an unsegmented side's tokens.

    An untrained `aligner` is trained on `text`.
    """
    aligner = aligner if aligner.parameters else aligner.fit(text)
    if not any(aligner.split_sides):
        return LinkedCorpus(text.corpus, aligner.align_corpus(text, None, "both").links)
    subtokens = aligner.get_subtokens(text)
    is_continuation = np.diff(subtokens.token_positions, prepend=-1) == 0
    starts = subtokens.corpus.starts
    is_continuation[starts[starts < len(is_continuation)]] = False
    links = aligner.align_subtokens(text, _SUBTOKEN_THRESHOLD).links
    return LinkedCorpus(subtokens.corpus, links, is_continuation).merge_subtokens()


def read_linked_corpus(
    blocks: SentenceBlocks,
    links: Iterable[Iterable[Link]] | None,
    tokenize: bool,
    text_name: str = "the text",
    links_name: str = "links",
) -> LinkedCorpus:
    """Encode `blocks` with the tokens that `links` index. If `links` is None, align the text."""
    if links is None:
        text = ParallelCorpus.read(blocks, tokenize, text_name, keep=0)
        return align_words(text, Aligner(tokenize=tokenize))
    links = Links.from_links(links)
    if not tokenize:
        blocks = (tuple(map(_escape_whitespace, block)) for block in blocks)  # type: ignore[misc]
    text = ParallelCorpus.read(blocks, tokenize, text_name, keep=0)
    if len(links) != len(text.corpus):
        raise HeedfulError(
            f"{links_name} has {len(links)} lines and {text_name} has {len(text.corpus)}"
        )
    if any(text.unsegmented_sides):
        text.warn_unsegmented()
    corpus = text.corpus if tokenize else _resolve_whitespace(text, links, links_name)
    validate_link_bounds(links, corpus.get_lengths(), links_name)
    return LinkedCorpus(corpus, links)


def _escape_whitespace(sentences: Sentences) -> Sentences:
    return [
        sentence.translate(_ESCAPE_TABLE)
        if isinstance(sentence, str) and _OTHER_WHITESPACE_PATTERN.search(sentence)
        else sentence
        for sentence in sentences
    ]


def _resolve_whitespace(text: ParallelCorpus, links: Links, links_name: str) -> EncodedCorpus:
    """Split the escaped `text` at spaces and tabs if `links` fit that, else at all whitespace.

    Links that count the more numerous tokens exceed the bounds when they link the last token.
    """
    source_words, target_words = (
        [word if word.isascii() else word.translate(_UNESCAPE_TABLE) for word in words]
        for words in text.corpus.words
    )
    if (source_words, target_words) == text.corpus.words:
        return text.corpus
    corpus = replace(text.corpus, words=(source_words, target_words))
    unicode_corpus = split_tokens(corpus, lambda words, side: words).corpus
    ambiguous_pairs = np.flatnonzero((corpus.get_lengths() != unicode_corpus.get_lengths()).any(1))
    if not len(ambiguous_pairs) or len(find_out_of_bounds_links(links, corpus.get_lengths())):
        return unicode_corpus
    logger.warning(
        "%s:%d: the pair has a no-break space or other Unicode whitespace (%d such pairs); the"
        " indices in %s fit tokens split only at spaces and tabs, as fast_align splits them, and"
        " are read that way",
        text.name, ambiguous_pairs[0] + 1, len(ambiguous_pairs), links_name,
    )  # fmt: skip
    return corpus
