"""CommonMark with GitHub's extensions, on pulldown-cmark, whose events have source ranges."""

import html
import re
from array import array
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import pyromark

from heedful.formats.html_reader import MAX_DEPTH, HtmlReader
from heedful.formats.inline_runs import (
    SPACE_PATTERN,
    TEMPLATE_PATTERN,
    InlineRun,
    Role,
    Token,
    pair_tokens,
    tokenize_text,
)
from heedful.formats.markdown_writer import EMPHASIS_ELEMENTS, render_markdown
from heedful.formats.spliced_text import RangeCopier, Segment, TextDocument
from heedful.text.content import Content

_OPTIONS = (
    pyromark.Options.ENABLE_TABLES
    | pyromark.Options.ENABLE_FOOTNOTES
    | pyromark.Options.ENABLE_STRIKETHROUGH
    | pyromark.Options.ENABLE_TASKLISTS
    | pyromark.Options.ENABLE_MATH
    | pyromark.Options.ENABLE_GFM
)
_MAX_URL_LENGTH = 2000
_FRONT_MATTER = re.compile(
    r"(---|\+\+\+)[ \t]*\r?\n(?![ \t]*\r?\n).*?^(?:\1|\.\.\.)[ \t]*\r?$", re.DOTALL | re.MULTILINE
)
# Syntax of site generators and of GitHub, which is text in CommonMark.
_TEXT_PATTERN = re.compile(
    rf"{SPACE_PATTERN}|{TEMPLATE_PATTERN}"
    r"|(?P<boundary_directive>\A(?::::|!!! |\?\?\?\+? ).*|\A\[(?:![A-Za-z]+|TOC)\][+-]?)"
    r"|(?P<standalone_url>\b(?:(?:https?|ftp)://|www\.)[^\s<]*[^\s<?!.,:;*_~'\")\]])"
    r"|(?<!\\)(?:(?P<anchor>\{(?:#|: ?[.#\w]|\.)[^{}]*+\}|\[\^[^\[\]\s]++\]:?)"
    r"|(?P<standalone_link>!?\[\[[^\[\]]++\]\]|!?\[[^\[\]]++\](?:\[[^\[\]]*+\]|\([^()]*+\))))"
    r"|(?P<standalone_emoji>(?<![\w:]):[a-z][a-z0-9_+-]*+:(?![\w:]))"
)
_TITLE_PATTERN = re.compile(f"{SPACE_PATTERN}|{TEMPLATE_PATTERN}")
_ESCAPE = re.compile(r"\\([!-/:-@\[-`{-~])|&#?\w+;")
_TITLE = re.compile(r"""\s(["'])((?:(?!\1)[^\\\n]|\\.)*+)\1\s*\)\Z""")
_TITLE_SPECIAL_CHARACTER = re.compile(r"""[\\"'|<`]|&(?=#?\w+;)""")
_LINE_PREFIX = re.compile(r"\n[ \t>]*(?=.)")
_STANDALONE_EVENTS = {"Code": "code", "InlineMath": "math", "DisplayMath": "math"}


def _decode_text(markup: str) -> str:
    return _ESCAPE.sub(lambda match: match[1] or html.unescape(match[0]), markup)


def _render_title(run: InlineRun, target: Content, copy: RangeCopier) -> str:
    return run.render_draft(target, copy, partial(_TITLE_SPECIAL_CHARACTER.sub, r"\\\g<0>"))


class MarkdownDocument(TextDocument):
    def find_segments(self) -> list[Segment]:
        return _MarkdownReader(self).read_segments()


@dataclass(slots=True)
class _OpenSpan:
    """An open emphasis, link or image. An image collects its description in `tokens`."""

    name: str
    start: int
    end: int
    tokens: list[Token] | None = None


class _MarkdownReader:
    """Turns events into tokens for an `HtmlReader`, which tracks the HTML elements around them.

    A delimiter or a line break has no end offset of its own: it extends to the next event.
    """

    def __init__(self, document: TextDocument) -> None:
        self._document, self._text = document, document.text
        self._html = HtmlReader(document, document.encoding)
        self._html.attribute_escapes = {ord("|"): "&#124;"}
        self._spans: list[_OpenSpan] = []
        self._image: _OpenSpan | None = None
        self._pending: Token | None = None
        self._position = 0  # the end of the last inline event
        self._inline_depth: int | None = None  # of the HTML elements at the block's start
        self._render = partial(render_markdown, is_in_table=False)

    def read_segments(self) -> list[Segment]:
        events = self._iter_events()
        block_depth = 0
        for kind, name, start, end in events:
            if kind == "Start" and name in ("CodeBlock", "HtmlBlock"):
                self._end_block()
                self._read_raw_block(name, events)
            elif name in ("Link", "Autolink", "Image") or name in EMPHASIS_ELEMENTS:
                if kind == "End":
                    self._close_span()
                else:
                    self._open_span(name, start, end, events)
            elif kind in ("Start", "End", "Rule", "TaskListMarker"):
                self._end_block()
                block_depth += (kind == "Start") - (kind == "End")
                if name == "Table":
                    self._render = partial(render_markdown, is_in_table=kind == "Start")
            else:
                self._read_inline_event(kind, start, end)
            if block_depth + len(self._spans) > MAX_DEPTH:
                self._document.raise_error(start, f"the markup is nested over {MAX_DEPTH} deep")
        self._html.close_elements(1)
        return self._html.segments

    def _iter_events(self) -> Iterator[tuple[str, str, int, int]]:
        """Yield the kind of each event, its tag's name, and its range in characters."""
        front_matter = _FRONT_MATTER.match(self._text)
        offset = front_matter.end() if front_matter else 0
        body = self._text[offset:]
        continuation_bytes = re.finditer(rb"[\x80-\xbf]", b"" if body.isascii() else body.encode())
        byte_offsets = array("I", (match.start() for match in continuation_bytes))
        for event, span in pyromark.events_with_range(body, options=_OPTIONS):
            kind, value = _unpack_variant(event)
            name = ""
            if kind in ("Start", "End"):
                name, fields = _unpack_variant(value)
                if isinstance(fields, dict) and fields.get("link_type") in ("Autolink", "Email"):
                    name = "Autolink"
                is_collapsed = isinstance(fields, dict) and fields.get("link_type") == "Collapsed"
                span["end"] += 2 * is_collapsed  # the range omits the final "[]"
            start, end = span["start"], span["end"]
            if byte_offsets:
                start -= bisect_left(byte_offsets, start)
                end -= bisect_left(byte_offsets, end)
            yield kind, name, offset + start, offset + end

    def _read_raw_block(self, name: str, events: Iterator[tuple[str, str, int, int]]) -> None:
        """Skip code. Read HTML with spaces in place of the prefixes of enclosing blocks."""
        parts: list[str] = []
        offset = position = 0
        for kind, _, start, end in events:
            if kind == "End":
                break
            if kind == "Html":
                if not parts:
                    offset = position = start
                parts += [" " * (start - position), self._text[start:end]]
                position = end
        if name == "HtmlBlock":
            self._html.render_run = self._html.render_html
            self._html.read_markup("".join(parts), offset, is_fragment=True)
            self._html.end_run()

    def _end_block(self) -> None:
        if self._inline_depth is not None:
            self._flush_pending(self._position)
            self._html.close_elements(self._inline_depth)
            self._html.end_run()
            self._inline_depth = None

    def _add_tokens(self, tokens: list[Token]) -> None:
        if self._image and self._image.tokens is not None:
            self._image.tokens += tokens
        else:
            self._html.add_tokens(tokens)

    def _flush_pending(self, offset: int) -> None:
        """Add the pending token, given that the next event starts at `offset`."""
        token, self._pending = self._pending, None
        if self._inline_depth is None:
            self._inline_depth, self._html.render_run = self._html.depth, self._render
        elif token and token.role == "text":
            markup = self._text[token.start : token.end]
            self._add_tokens(tokenize_text(markup, token.start, _TEXT_PATTERN, _decode_text))
        elif token:
            self._add_tokens([token._replace(end=max(offset, token.end))])

    def _read_inline_event(self, kind: str, start: int, end: int) -> None:
        if kind == "Text":
            if self._pending and self._pending.role == "text":
                self._pending = self._pending._replace(end=end)
            else:
                # The range of an escaped character omits its backslash.
                start -= start > self._position and self._text[start - 1] == "\\"
                self._flush_pending(start)
                self._pending = Token("text", start, end)
        else:
            self._flush_pending(start)
            if kind in ("SoftBreak", "HardBreak"):
                self._pending = Token("space" if kind == "SoftBreak" else "break", start, end)
            elif kind == "InlineHtml" and not self._image:
                tag = _LINE_PREFIX.sub(_blank_prefix, self._text[start:end])
                self._html.read_markup(tag, start, is_fragment=True)
            else:
                role: Role = "standalone" if kind in _STANDALONE_EVENTS else "anchor"
                self._add_tokens([Token(role, start, end, _STANDALONE_EVENTS.get(kind, "x"))])
        self._position = end

    def _is_inside_url(self, start: int, end: int) -> bool:
        """CommonMark finds emphasis in a bare URL such as `https://a.b/__init__`."""
        if not self._pending or self._pending.role != "text" or self._text[start] != "_":
            return False
        text = self._text[max(self._pending.start, start - _MAX_URL_LENGTH) : end]
        last_word = text.rpartition(" ")[2]
        return "://" in last_word[: start - end] and "\n" not in last_word

    def _open_span(
        self, name: str, start: int, end: int, events: Iterator[tuple[str, str, int, int]]
    ) -> None:
        if name in EMPHASIS_ELEMENTS and self._is_inside_url(start, end):
            next(event for event in events if event == ("End", name, start, end))
            self._read_inline_event("Text", start, end)
            return
        self._flush_pending(start)
        if name == "Autolink":
            next(event for event in events if event[0] == "End")
            self._add_tokens([Token("standalone", start, end, "url")])
            self._position = end
            return
        span = _OpenSpan(EMPHASIS_ELEMENTS.get(name, "a" if name == "Link" else "img"), start, end)
        if name == "Image" and not self._image:
            span.tokens, self._image = [], span
        self._spans.append(span)
        is_double = name in ("Image", "Strong") or self._text.startswith("~~", start)
        self._position = start + 1 + is_double
        self._add_tokens([Token("open", start, self._position, span.name)])

    def _close_span(self) -> None:
        span = self._spans.pop()
        start = self._position
        if span.name in ("a", "img"):
            start = self._text.index("]", start)
            if self._html.is_translatable and (title := _TITLE.search(self._text, start, span.end)):
                tokens = tokenize_text(title[2], title.start(2), _TITLE_PATTERN, _decode_text)
                self._html.add_segment(tokens, _render_title)
        self._flush_pending(start)
        self._add_tokens([Token("close", start, span.end, span.name)])
        self._position = span.end
        if span.tokens is not None:
            self._image = None
            if self._html.is_translatable:
                self._html.add_segment(pair_tokens(span.tokens), self._render)
            self._add_tokens([Token("standalone", span.start, span.end, "img")])


def _unpack_variant(variant: object) -> tuple[str, object]:
    """A Rust enum arrives as its variant's name, or as a dictionary from that name to its data."""
    return next(iter(variant.items())) if isinstance(variant, dict) else (str(variant), None)


def _blank_prefix(match: re.Match[str]) -> str:
    return match[0].replace(">", " ")
