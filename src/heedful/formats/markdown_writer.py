"""Write a draft as Markdown in which its text stays literal and its codes stay markup."""

import re
from collections.abc import Sequence

import pyromark

from heedful.formats.inline_runs import InlineRun, Token
from heedful.formats.spliced_text import RangeCopier
from heedful.text.content import Content

# By event name: the HTML element, which needs no flanking whitespace.
EMPHASIS_ELEMENTS = {"Emphasis": "em", "Strong": "strong", "Strikethrough": "del"}
_SPECIAL_CHARACTER = re.compile(
    r"[\\`*\[\]~]|(?<![^\W_])_|_(?![^\W_])|<(?! )|&(?=#?\w*(?:;|\Z))|\{(?=[#.:%{]|[^{}]*\}\Z)"
    r"|(?<= )#(?=#*\Z)"
)
_BLOCK_MARKER = re.compile(r"\A( *(?:\d{1,9}(?=[.)](?: |\Z)))?)((?<=\d)[.)]|[-+#>=:|])")
_BARE_URL = re.compile("(?:https?|ftp)://")
_URL_TERMINATOR = re.compile(r"""[?!.,:;)'"]*(?: |\Z)""")
# Some parsers do not accept a backslash before these.
_ENTITIES = {"<": "&lt;", "&": "&amp;"}


def render_markdown(
    run: InlineRun, target: Content, copy: RangeCopier, is_in_table: bool = False
) -> str:
    pieces = run.resolve_draft(target)
    rendered = [
        piece if isinstance(piece, str) else copy(piece.start, piece.end) for piece in pieces
    ]
    _expand_references(pieces, rendered, copy)
    has_dollars = sum(markup.count("$") for markup in rendered) > 1
    is_line_start = True
    for index, piece in enumerate(pieces):
        previous = rendered[index - 1] if index else ""
        following = pieces[index + 1] if index + 1 < len(pieces) else ""
        following_markup = "" if isinstance(following, str) else rendered[index + 1]
        if isinstance(piece, str):
            markup = _escape_text(piece, is_line_start, previous, following_markup)
            markup = markup.replace("$", r"\$") if has_dollars else markup
            rendered[index] = _escape_cell(markup) if is_in_table else markup
        elif _BARE_URL.match(rendered[index]) and _touches_text(previous, following):
            rendered[index] = f"<{rendered[index]}>"
        elif piece.role == "space" and "<" in (previous[:1], following_markup[:1]):
            rendered[index] = " "  # a tag at the start of a line could start an HTML block
        elif piece.role == "break" and is_line_start and rendered[index][0] in " \t":
            rendered[index] = "\\" + rendered[index].lstrip(" \t")  # a blank line ends a paragraph
        elif is_line_start and rendered[index].startswith(("<!", "<?")):
            rendered[index] = "&#8203;" + rendered[index]
        elif previous.endswith("`") and rendered[index].startswith("`"):
            rendered[index] = "<!---->" + rendered[index]
        is_break = not isinstance(piece, str) and piece.role in ("space", "break")
        is_line_start = is_break and rendered[index] != " "
    _repair_emphasis(pieces, rendered)
    return "".join(rendered)


def _escape_text(text: str, is_line_start: bool, previous: str, following: str) -> str:
    """`previous` and `following` are the markup of the adjacent codes."""
    text = _SPECIAL_CHARACTER.sub(lambda match: _ENTITIES.get(match[0], f"\\{match[0]}"), text)
    if is_line_start:
        text = _BLOCK_MARKER.sub(_escape_block_marker, text.lstrip(" "))
    elif (previous.endswith("]") and text[0] in "(:") or (previous[-1:], text[0]) == ("[", "^"):
        text = "\\" + text
    return text[:-1] + r"\!" if text.endswith("!") and following.startswith("[") else text


def _escape_cell(markup: str) -> str:
    """Some parsers read any backslash before a cell's delimiter as that delimiter's escape."""
    return markup.replace("\\\\", "&#92;").replace("|", r"\|")


def _touches_text(previous: str, following: str | Token) -> bool:
    """Return whether GitHub would miss the start or the end of a bare URL between these."""
    is_joined = isinstance(following, str) and not _URL_TERMINATOR.match(following)
    return is_joined or previous[-1:].isalnum()


def _escape_block_marker(match: re.Match[str]) -> str:
    return match[1] + ("&#124;" if match[2] == "|" else f"\\{match[2]}")


def _expand_references(
    pieces: Sequence[str | Token], rendered: list[str], copy: RangeCopier
) -> None:
    """Write `[text]` and `[text][]` as `[translation][text]`, because the text is the label."""
    openings: list[Token] = []
    for index, piece in enumerate(pieces):
        if isinstance(piece, str):
            continue
        if piece.role == "open":
            openings.append(piece)
        elif piece.role == "close":
            opening = openings.pop()
            if rendered[index] in ("]", "][]"):
                rendered[index] = f"][{copy(opening.end, piece.start)}]"


def _repair_emphasis(pieces: Sequence[str | Token], rendered: list[str]) -> None:
    """Use asterisks, or else HTML, where the new neighbours of a delimiter would disable it."""
    pairs, open_indices = [], []
    for index, piece in enumerate(pieces):
        if not isinstance(piece, str) and rendered[index][:1] in "*_~":
            if piece.role == "open":
                open_indices.append(index)
            elif piece.role == "close":
                pairs.append((open_indices.pop(), index, piece.value))
    for uses_html in (False, True, True):
        if not (broken_pairs := pairs and _find_broken_pairs(pieces, rendered, pairs)):
            return
        for first, last, name in broken_pairs:
            delimiter = rendered[first].replace("_", "*")
            rendered[first] = f"<{name}>" if uses_html else delimiter
            rendered[last] = f"</{name}>" if uses_html else delimiter
        pairs = [pair for pair in pairs if rendered[pair[0]][0] != "<"]
    for first, last, name in pairs:
        rendered[first], rendered[last] = f"<{name}>", f"</{name}>"


def _find_broken_pairs(
    pieces: Sequence[str | Token], rendered: Sequence[str], pairs: Sequence[tuple[int, int, str]]
) -> list[tuple[int, int, str]]:
    parts, offsets = ["x "], [2]
    for piece, markup in zip(pieces, rendered, strict=True):
        if not isinstance(piece, str) and piece.role in ("space", "break"):
            markup = markup.strip(" \t\r\n>")[:1] + " "
        parts.append(markup)
        offsets.append(offsets[-1] + len(markup.encode()))
    parts.append("")
    options = pyromark.Options.ENABLE_STRIKETHROUGH
    parsed = {
        (span["start"], span["end"], EMPHASIS_ELEMENTS.get(tag))
        for event, span in pyromark.events_with_range("".join(parts), options=options)
        if isinstance(event, dict) and isinstance(tag := event.get("End"), str)
    }
    return [
        (first, last, name)
        for first, last, name in pairs
        if (offsets[first], offsets[last + 1], name) not in parsed
        # Parsers disagree about strikethrough that touches a word.
        or (name == "del" and (parts[first][-1:].isalnum() or parts[last + 2][:1].isalnum()))
    ]
