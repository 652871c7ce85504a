"""What the reader of a translation memory yields, before a language pair is selected."""

from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from heedful.text.content import Content, InlineCode, get_plain_text

UNTRANSLATED = "untranslated"
NEEDS_REVIEW = "fuzzy or needing review"


class LanguageSet(NamedTuple):
    """The languages of a unit's segments, in file order. An undeclared language is ""."""

    tags: tuple[str, ...]
    source_index: int | None = 0


class CodeIdentity(NamedTuple):
    """What matches an inline code to its counterpart: its `id`, else its type and native code."""

    identifier: str
    signature: str
    is_paired: bool


class Segment(NamedTuple):
    """One language's side of a unit.

    `plain_text` includes protected text, which `content` has as a code. `codes[i]` identifies the
    inline code with index i.
    """

    content: Content
    plain_text: str
    codes: tuple[CodeIdentity, ...] = ()

    @property
    def has_text(self) -> bool:
        """Whether there is anything besides whitespace, codes and protected text."""
        return bool((get_plain_text(self.content) if self.codes else self.plain_text).strip())

    @classmethod
    def from_text(cls, text: str) -> Segment:
        return cls((text,) if text else (), text)


@dataclass(slots=True)
class Record:
    """A unit with a segment for each of `languages.tags`, or with none if it is obsolete.

    `skip_reason` is empty if the translation is approved.
    """

    languages: LanguageSet
    segments: Sequence[Segment]
    line_number: int
    skip_reason: str = ""
    context: str = ""
    plural_form: int | None = None
    syntax: tuple[str, ...] = ()


def match_inline_codes(source: Segment, target: Segment) -> Content:
    """Return the content of `target`, with each code numbered as its counterpart in `source`."""
    if not target.codes:
        return target.content
    source_indices: dict[int, int] = {}
    for field_name in ("identifier", "signature"):
        used_indices = set(source_indices.values())
        candidates: defaultdict[tuple[str, bool], deque[int]] = defaultdict(deque)
        for index, code in enumerate(source.codes):
            if index not in used_indices and (key := getattr(code, field_name)):
                candidates[key, code.is_paired].append(index)
        for index, code in enumerate(target.codes):
            queue = candidates[getattr(code, field_name), code.is_paired]
            if queue and index not in source_indices:
                source_indices[index] = queue.popleft()
    return tuple(
        replace(item, index=source_indices.get(item.index, len(source.codes) + item.index))
        if isinstance(item, InlineCode)
        else item
        for item in target.content
    )
