"""The contract between file formats and the translator."""

from collections.abc import Sequence
from dataclasses import dataclass
from io import BufferedIOBase
from typing import Protocol

from heedful.text.content import Content


@dataclass(frozen=True, slots=True)
class Unit:
    """A source segment, with its whitespace and line breaks, and where it came from.

    `context` distinguishes equal sources: gettext's msgctxt, or a resource name. `plural_form` is
    the index of the target's plural form, in an entry that has several. `syntax` names the
    placeholder syntaxes that the file declares, as gettext's flags do: "c", "python-brace".
    """

    source: Content
    path: str
    line_number: int
    context: str = ""
    plural_form: int | None = None
    syntax: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class TranslatedUnit:
    """A unit of a translation memory, with its approved translation."""

    unit: Unit
    target: Content


@dataclass(frozen=True, slots=True)
class Draft:
    """A translation to write into a document. It has each inline code of its source once."""

    target: Content
    is_from_memory: bool


class Document(Protocol):
    """A parsed file that can be written back with translations."""

    def extract_units(self) -> Sequence[Unit]:
        """Return the units that need a translation, in document order."""

    def apply_translations(self, drafts: Sequence[Draft | None]) -> None:
        """Take a draft for each extracted unit. A unit whose draft is None stays as it is."""

    def save(self, stream: BufferedIOBase) -> None:
        """Write the document. Without any draft, the bytes equal those that were read."""
