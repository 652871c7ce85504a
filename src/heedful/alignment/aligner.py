"""The word aligner: training, alignment, saving and loading."""

import logging
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Protocol

import numpy as np

from heedful.alignment.corpus import MAX_TOKENS, EncodedCorpus
from heedful.alignment.method import DIRECTIONS, AlignmentModel
from heedful.alignment.parallel_corpus import ParallelCorpus
from heedful.alignment.results import Alignment, Alignments
from heedful.alignment.segmentation import (
    MAX_WORD_LENGTH,
    SubtokenAligner,
    SubtokenCorpus,
    strip_vocabulary_tags,
)
from heedful.alignment.training import sample_evenly
from heedful.errors import HeedfulError, UsageError, format_option, validate_choice
from heedful.jit import get_core_count
from heedful.serialization.manifest import DamagedModelError
from heedful.serialization.model_directory import ALIGNER_TASK, ModelDirectory, serialize_arrays
from heedful.serialization.schema import declare_field, encode_config
from heedful.text.files import StrPath
lazy from heedful.alignment.agreement import AgreementModel
lazy from heedful.alignment.ibm1 import Ibm1
lazy from heedful.formats.glossary import GlossarySource, read_glossary
lazy from heedful.formats.text_pairs import split_pair
lazy from heedful.serialization.model_writer import ModelWriter, open_model_writer

logger = logging.getLogger(__name__)

METHODS = ("hmm", "ibm1")
ENCODER_PAIRS = 10_000
_ARRAYS_FILE = "aligner.safetensors"


class PriorEncoder(Protocol):
    name: str
    revision: str

    def compute_priors(
        self, sources: list[list[str]], targets: list[list[str]]
    ) -> Iterable[np.ndarray]:
        """Return a [source, target] matrix of link priors for each pair of token lists."""


@dataclass(frozen=True)
class _StoredConfig:
    method: str = declare_field("method")
    tokenize: bool = declare_field("tokenize")
    encoder_name: str | None = declare_field("encoder")
    encoder_revision: str | None = declare_field("encoder_revision", default=None)
    split_sides: tuple[bool, bool] = declare_field("split_sides", default=(False, False))
    ignores_tags: bool = declare_field("ignores_tags", default=False)

    def __post_init__(self) -> None:
        validate_choice("method", self.method, METHODS)


@dataclass(frozen=True, repr=False)
class Aligner:
    """Call it on one pair, or `align` many. `learn` returns a new aligner, trained further.

    `split_sides` says whether the source and the target were unsegmented in training. The tokens of
    such a side are split for alignment, and their links are merged again. With `ignores_tags`, a
    token such as `<b>Save</b>` counts as the word inside it.
    """

    method: str = "hmm"
    tokenize: bool = False
    encoder_name: str | None = None
    encoder_revision: str | None = None
    split_sides: tuple[bool, bool] = (False, False)
    ignores_tags: bool = True
    encoder: PriorEncoder | None = None
    parameters: AlignmentModel | None = None
    threads: int = field(default_factory=get_core_count)
    _logged_warnings: set[str] = field(default_factory=set, compare=False)

    def __post_init__(self) -> None:
        validate_choice("method", self.method, METHODS)
        if self.threads < 1:
            raise UsageError(f"{format_option('threads')} must be at least 1, not {self.threads}")

    def __repr__(self) -> str:
        return f"Aligner(method={self.method!r}, encoder={self.encoder_name!r})"

    def __call__(
        self,
        source: str | Sequence[str],
        target: str | Sequence[str] | None = None,
        *,
        threshold: float | None = None,
        direction: str = "both",
    ) -> Alignment:
        """Align a source and a target, or one `source ||| target` string."""
        if target is None:
            source, target = split_pair(str(source))
        return self.align([source], [target], threshold=threshold, direction=direction)[0]

    def align(
        self,
        sources: Iterable[str | Sequence[str]],
        targets: Iterable[str | Sequence[str]],
        *,
        threshold: float | None = None,
        direction: str = "both",
    ) -> Alignments:
        """Align pairs without training on them."""
        text = ParallelCorpus.from_sentences(sources, targets, self.tokenize)
        return self.align_corpus(text, threshold, direction)

    def learn(
        self,
        sources: Iterable[str | Sequence[str]],
        targets: Iterable[str | Sequence[str]],
        *,
        glossary: GlossarySource | None = None,
    ) -> Aligner:
        text = ParallelCorpus.from_sentences(sources, targets, self.tokenize)
        return self.fit(text, read_glossary(glossary))

    def attach_encoder(self, load_encoder: Callable[[str, str | None], PriorEncoder]) -> Aligner:
        """Return this aligner with `load_encoder(name, revision)`, if it has an `encoder_name`."""
        if not self.encoder_name:
            return self
        encoder = load_encoder(self.encoder_name, self.encoder_revision)
        return replace(
            self, encoder=encoder, encoder_name=encoder.name, encoder_revision=encoder.revision
        )

    def fit(
        self,
        text: ParallelCorpus | None,
        glossary: Iterable[tuple[str, str]] = (),
        encoder_pairs: int = ENCODER_PAIRS,
    ) -> Aligner:
        """Return an aligner trained on `text`, which caches the encoder's priors for aligning.

        An encoder runs on at most `encoder_pairs`. If there are more pairs, it only guides
        training, and the returned aligner has no encoder.
        """
        if encoder_pairs < 1:
            raise UsageError(
                f"{format_option('encoder_pairs')} must be at least 1, not {encoder_pairs}"
            )
        aligner, corpus = self, EncodedCorpus.from_blocks([])
        if text is not None:
            (source, target), (new_source, new_target) = self.split_sides, text.unsegmented_sides
            aligner = replace(self, split_sides=(source or new_source, target or new_target))
            corpus = aligner._prepare_corpus(text)
            if not len(pairs := corpus.get_alignable_pairs()):
                raise HeedfulError(
                    f"{text.name}:1: nothing to learn from: no pair has from 1 to {MAX_TOKENS}"
                    " tokens on both sides"
                )
            corpus = self._add_priors(corpus, sample_evenly(pairs, encoder_pairs))
            if self.encoder and len(pairs) > encoder_pairs:
                logger.info(
                    "the encoder guides training on %d of %d pairs", encoder_pairs, len(pairs)
                )
                aligner = replace(aligner, encoder=None, encoder_name=None, encoder_revision=None)
            else:
                text.priors = corpus.priors
        terms = list(glossary)
        entries = ParallelCorpus.from_sentences(
            [source for source, _ in terms], [target for _, target in terms], self.tokenize
        )
        parameters = _get_model_class(self.method).learn(
            corpus, aligner._prepare_corpus(entries), self.parameters, self.threads
        )
        return replace(aligner, parameters=parameters)

    def align_corpus(
        self, text: ParallelCorpus, threshold: float | None, direction: str
    ) -> Alignments:
        """Align the tokens of `text`. An aligner warns once if those are entire sentences."""
        alignments = self.align_subtokens(text, threshold, direction)
        if "unsegmented" not in self._logged_warnings and any(
            # A short pair of segmented text may have long words by chance.
            length > MAX_WORD_LENGTH * (1 if is_split else 3)
            for length, is_split in zip(text.unspaced_lengths, self.split_sides, strict=True)
        ):
            self._logged_warnings.add("unsegmented")
            text.warn_unsegmented()
        corpus_aligner = alignments.corpus_aligner
        if any(self.split_sides):
            corpus_aligner = SubtokenAligner(self.get_subtokens(text), corpus_aligner)
        return replace(
            alignments, corpus=text.corpus, corpus_aligner=corpus_aligner, texts=text.texts
        )

    def align_subtokens(
        self, text: ParallelCorpus, threshold: float | None = None, direction: str = "both"
    ) -> Alignments:
        """Like `align_corpus`, but the result counts the subtokens of `split_sides`."""
        validate_output_options(threshold, direction)
        parameters, corpus = self._require_parameters(), self._prepare_corpus(text)
        if self.encoder and text.priors:
            corpus = replace(corpus, priors=text.priors)
        elif self.encoder:
            corpus = self._add_priors(corpus, corpus.get_alignable_pairs())
        corpus_aligner = parameters.bind_corpus(corpus, self.threads)
        return Alignments(self, corpus, corpus, corpus_aligner, threshold, direction, ((), ()))

    def get_subtokens(self, text: ParallelCorpus) -> SubtokenCorpus:
        return text.get_subtokens(self.split_sides, self.ignores_tags)

    def _prepare_corpus(self, text: ParallelCorpus) -> EncodedCorpus:
        if any(self.split_sides):
            corpus = self.get_subtokens(text).corpus
        else:
            corpus = strip_vocabulary_tags(text.corpus) if self.ignores_tags else text.corpus
        text.warn_too_long(corpus)
        return corpus

    def _add_priors(self, corpus: EncodedCorpus, pairs: np.ndarray) -> EncodedCorpus:
        if self.encoder is None:
            return corpus
        sources, targets = ([corpus.get_sentence(pair, side) for pair in pairs] for side in (0, 1))
        cell_counts = corpus.get_lengths()[pairs].prod(1)
        values, starts = np.empty(cell_counts.sum(), np.float32), np.full(len(corpus), -1)
        starts[pairs] = cell_counts.cumsum() - cell_counts
        priors = self.encoder.compute_priors(sources, targets)
        for start, cell_count, prior in zip(starts[pairs], cell_counts, priors, strict=True):
            values[start : start + cell_count] = prior.ravel()
        return replace(corpus, priors=(values, starts))

    def _require_parameters(self) -> AlignmentModel:
        if self.parameters is None:
            raise UsageError("this aligner is untrained; call learn first")
        return self.parameters

    def save(self, output_directory: StrPath, *, overwrite: bool = False) -> None:
        with open_model_writer(output_directory, overwrite=overwrite) as writer:
            self.write_model(writer)

    def write_model(self, writer: ModelWriter) -> None:
        config = _StoredConfig(
            **{member.name: getattr(self, member.name) for member in fields(_StoredConfig)}
        )
        files = {_ARRAYS_FILE: serialize_arrays(self._require_parameters().to_arrays())}
        writer.save(ALIGNER_TASK, {"config": encode_config(config)}, files)

    @classmethod
    def load(cls, directory: ModelDirectory) -> Aligner:
        """The result needs `attach_encoder` if it has an `encoder_name`."""
        config = directory.read_config(_StoredConfig, "config")
        arrays = directory.read_arrays(_ARRAYS_FILE)
        try:
            parameters = _get_model_class(config.method).from_arrays(arrays)
        except (LookupError, ValueError) as error:
            raise DamagedModelError(directory.path, f"{_ARRAYS_FILE}: {error}") from error
        return cls(**vars(config), parameters=parameters)


def validate_output_options(threshold: float | None, direction: str) -> None:
    validate_choice(format_option("direction"), direction, DIRECTIONS)
    if threshold is not None and not 0 <= threshold <= 1:
        raise UsageError(f"{format_option('threshold')} must be from 0 to 1, not {threshold}")


def _get_model_class(method: str) -> type[AlignmentModel]:
    return AgreementModel if method == "hmm" else Ibm1
