"""The options of `parse`."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from heedful.tasks.options import Options, declare_option
from heedful.tasks.shared.options import NetworkTrainOptions, architecture_option
from heedful.text.files import StrPath

ARCHITECTURES = ("pointer", "seq2seq", "seq2tree")
ATTENTION_TYPES = ("dot", "none")

# A file, a mapping from names to types, or rows of a name, a type and a constant.
type EntitySource = StrPath | Mapping[str, str] | Iterable[Sequence[str]]


@dataclass(frozen=True, kw_only=True)
class EntityOptions(Options):
    entities: EntitySource | None = declare_option(
        None, "A table of entity names, each with an optional type and constant.", path="input",
        metavar="FILE",
    )  # fmt: skip


@dataclass(frozen=True, kw_only=True)
class ParseTrainOptions(NetworkTrainOptions, EntityOptions):
    architecture: str = architecture_option(ARCHITECTURES)
    attention: str = declare_option(
        "dot", "The attention of seq2seq and seq2tree.", choices=ATTENTION_TYPES
    )


@dataclass(frozen=True, kw_only=True)
class ParsePredictOptions(EntityOptions):
    beam_size: int = declare_option(10, "The beam size.", keyword="beam", minimum=1, maximum=1000)
