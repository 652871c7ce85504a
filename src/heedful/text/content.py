"""Text with inline codes, as file formats and the translation pipeline exchange it."""

from dataclasses import dataclass, field
from typing import Literal


@dataclass(frozen=True, slots=True)
class InlineCode:
    """Formatting or a non-text object inside a segment.

    `index` numbers the codes of a source from 0, in order of appearance. An opening code and its
    closing code share an index and nest properly; a code without such a partner is standalone. In a
    target, a code has the index of its counterpart in the source, or an unused one if it has none.
    `markup` is the code as a tag, for display; it does not take part in comparisons.
    """

    role: Literal["open", "close", "standalone"]
    index: int
    markup: str = field(default="", compare=False)


# A `str` item is literal text, never markup. It is not empty, and no two are adjacent.
type Content = tuple[str | InlineCode, ...]


def get_plain_text(content: Content) -> str:
    """Return the text of `content` without its inline codes."""
    return "".join(item for item in content if isinstance(item, str))


def format_content(content: Content) -> str:
    """Return the text of `content` with each inline code as its markup."""
    return "".join(item if isinstance(item, str) else item.markup for item in content)
