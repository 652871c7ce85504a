"""Creating and loading aligners, with the pretrained encoder that some of them have."""

from dataclasses import replace

from heedful.alignment.aligner import Aligner
from heedful.serialization.model_directory import ModelDirectory
from heedful.tasks.align.options import AlignerOptions
lazy from heedful.models.word_similarity import WordSimilarity


def create_aligner(options: AlignerOptions) -> Aligner:
    """Return an untrained aligner."""
    aligner = Aligner(options.method, options.tokenize, options.encoder)
    aligner = replace(aligner, threads=options.threads or aligner.threads)
    return _attach_encoder(aligner, options.device)


def load_aligner(directory: ModelDirectory, device: str | None) -> Aligner:
    return _attach_encoder(Aligner.load(directory), device)


def _attach_encoder(aligner: Aligner, device: str | None) -> Aligner:
    return aligner.attach_encoder(lambda name, revision: WordSimilarity(name, revision, device))
