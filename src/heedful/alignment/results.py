"""The results of word alignment."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import overload

import numpy as np

from heedful.alignment.aer import AlignmentMetrics, compute_alignment_metrics
from heedful.alignment.corpus import MAX_TOKENS, EncodedCorpus
from heedful.alignment.method import CorpusAligner
from heedful.alignment.packed import Link, Links
from heedful.alignment.parallel_corpus import TOO_LONG_WARNING, Sentences
from heedful.alignment.progress import advance_stage
from heedful.cancellation import raise_if_cancelled
from heedful.evidence import AttentionMap, Result
from heedful.evidence.maps import MAX_ITEMS
from heedful.text.tokens import Sentence
lazy from heedful.alignment.aligner import Aligner

_BATCH_TOKENS = 500_000


@dataclass(frozen=True, eq=False, repr=False)
class Alignments(Sequence["Alignment"]):
    """An `Alignment` for each pair. `links`, `score` and `attention` hold those of every pair."""

    model: Aligner
    corpus: EncodedCorpus  # the tokens that links count
    subtoken_corpus: EncodedCorpus  # what the model aligns: `corpus`, unless a side is split
    corpus_aligner: CorpusAligner
    threshold: float | None
    direction: str
    texts: tuple[Sentences, Sentences]  # the verbatim text of the first pairs

    def __len__(self) -> int:
        return len(self.corpus)

    @overload
    def __getitem__(self, index: int) -> Alignment: ...

    @overload
    def __getitem__(self, index: slice) -> list[Alignment]: ...

    def __getitem__(self, index: int | slice) -> Alignment | list[Alignment]:
        if isinstance(index, slice):
            return [Alignment(self, pair) for pair in range(len(self))[index]]
        return Alignment(self, range(len(self))[index])

    def __repr__(self) -> str:
        return f"Alignments({len(self)} pairs)"

    def iter_pair_batches(self) -> Iterator[np.ndarray]:
        starts = self.subtoken_corpus.starts
        boundaries = starts[2::2].searchsorted(np.arange(_BATCH_TOKENS, starts[-1], _BATCH_TOKENS))
        for pairs in filter(len, np.split(np.arange(len(self)), boundaries)):
            raise_if_cancelled()
            yield pairs
            advance_stage(len(pairs))

    def compute_links(self, pairs: np.ndarray) -> Links:
        return self.corpus_aligner.compute_links(pairs, self.threshold, self.direction)

    def compute_scores(self, pairs: np.ndarray) -> np.ndarray:
        return self.corpus_aligner.compute_score_components(pairs).compute_scores()

    def iter_link_batches(self) -> Iterator[Links]:
        """Yield `links` in batches, without caching them."""
        return map(self.compute_links, self.iter_pair_batches())

    @cached_property
    def links(self) -> Links:
        return Links.from_batches(list(self.iter_link_batches()))

    @cached_property
    def score(self) -> np.ndarray:
        return np.concatenate([np.zeros(0), *map(self.compute_scores, self.iter_pair_batches())])

    @property
    def attention(self) -> list[AttentionMap]:
        return [alignment.attention for alignment in self]

    def get_sentence(self, pair: int, side: int) -> Sentence:
        if pair < len(self.texts[side]):
            return Sentence.from_text(self.texts[side][pair], self.model.tokenize)
        return Sentence.from_text(self.corpus.get_sentence(pair, side))

    def compute_metrics(self, gold: Links) -> AlignmentMetrics:
        """Score the first `len(gold)` pairs, without aligning the others."""
        pairs = np.arange(len(self))[: max(len(gold), 1)]
        return compute_alignment_metrics(self.compute_links(pairs), gold)

    def select_previews(self, count: int) -> list[Alignment]:
        """Return the first `count` alignable pairs, without aligning the others."""
        pairs = self.subtoken_corpus.get_alignable_pairs()[:count].tolist()
        return [Alignment(self, pair, is_batched=False) for pair in pairs]


class Alignment(Result):
    """One pair's links, as (source token, target token), both counted from 0.

    If `is_batched`, the first access computes the results of all `alignments`.
    """

    def __init__(self, alignments: Alignments, pair: int, is_batched: bool = True) -> None:
        self._alignments, self.pair, self._is_batched = alignments, pair, is_batched

    @cached_property
    def _packed_links(self) -> Links:
        if self._is_batched:
            return self._alignments.links.slice_pairs(self.pair, self.pair + 1)
        return self._alignments.compute_links(np.array([self.pair]))

    @property
    def links(self) -> list[Link]:
        return self._packed_links[0]

    @property
    def probabilities(self) -> list[float]:
        """The probability of each of `links`."""
        return self._packed_links.get_probabilities(0)

    @property
    def output(self) -> str:
        return " ".join(f"{source}-{target}" for source, target in self.links)

    @property
    def score(self) -> float:
        if self._is_batched:
            return float(self._alignments.score[self.pair])
        return float(self._alignments.compute_scores(np.array([self.pair]))[0])

    @property
    def score_description(self) -> str:
        return "The confidence that the pair is a translation, from 0 to 1. Higher is better."

    @property
    def warning(self) -> str | None:
        starts = self._alignments.subtoken_corpus.starts[2 * self.pair :][:3]
        return TOO_LONG_WARNING if np.diff(starts).max() > MAX_TOKENS else None

    @cached_property
    def source(self) -> Sentence:
        return self._alignments.get_sentence(self.pair, 0)

    @cached_property
    def target(self) -> Sentence:
        return self._alignments.get_sentence(self.pair, 1)

    @property
    def has_maps(self) -> bool:
        return max(len(self.source.spans), len(self.target.spans)) <= MAX_ITEMS

    def _build_maps(self) -> dict[str, AttentionMap]:
        corpus_aligner = self._alignments.corpus_aligner
        return corpus_aligner.build_maps(self.pair, self.source, self.target, self.links)

    def to_json(self) -> dict[str, object]:
        sentences = {"source": self.source, "target": self.target}
        return {
            "output": self.output,
            "score": round(self.score, 5),
            "links": self.links,
            "probabilities": self.probabilities,
            **{
                key: {"text": sentence.text, "tokens": sentence.tokens, "offsets": sentence.spans}
                for key, sentence in sentences.items()
            },
        }
