"""Find the segments of HTML: a whole page, or the fragments inside a Markdown file."""

import html
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from html.parser import HTMLParser
from itertools import accumulate

from heedful.formats import html_elements
from heedful.formats.encoded_text import Edit, escape_unencodable
from heedful.formats.inline_runs import (
    SPACE_PATTERN,
    TEMPLATE_PATTERN,
    InlineRun,
    Role,
    Token,
    build_run,
    has_letters,
    pair_tokens,
    tokenize_text,
)
from heedful.formats.language_tags import is_right_to_left, is_same_language, to_language_tag
from heedful.formats.spliced_text import RangeCopier, Segment, TextDocument
from heedful.text.content import Content

MAX_DEPTH = 512  # as in Chromium
_TEXT_PATTERN = re.compile(rf"{SPACE_PATTERN}|{TEMPLATE_PATTERN}|(?P<anchor></>)")
_ATTRIBUTE = re.compile(r"""([^\s/>][^\s/>=]*)(?:\s*=\s*("[^"]*"|'[^']*'|[^\s>]*))?""", re.ASCII)
_TEXT_ESCAPES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", "\xa0": "&#160;"})
_QUOTE_ESCAPES = {'"': "&quot;", "'": "&#39;"}

type RunRenderer = Callable[[InlineRun, Content, RangeCopier], str]
# The offset, the kind of event, the element's name and its attributes.
type _Event = tuple[int, str, str, Sequence[tuple[str, str | None]]]


class _Tokenizer(HTMLParser):
    """Collects events with their offsets. Each event ends where the next one starts."""

    def __init__(self, markup: str) -> None:
        super().__init__()
        self._line_starts = [0, 0, *accumulate(len(line) + 1 for line in markup.split("\n"))]
        self.events: list[_Event] = []
        self.feed(markup)
        is_truncated = not self.cdata_elem and re.match("<[A-Za-z/!?]", self.rawdata)
        self._add_event("truncated" if is_truncated else "text")

    def _add_event(
        self, kind: str, name: str = "", attributes: Sequence[tuple[str, str | None]] = ()
    ) -> None:
        line_number, column = self.getpos()
        if kind != "text" or not self.events or self.events[-1][1] != "text":
            self.events.append((self._line_starts[line_number] + column, kind, name, attributes))

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self._add_event("empty" if tag in html_elements.VOID_ELEMENTS else "start", tag, attrs)

    def handle_startendtag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self._add_event("empty", tag, attrs)

    def handle_endtag(self, tag: str) -> None:
        self._add_event("end", tag)

    def handle_data(self, data: str) -> None:
        self._add_event("text")

    def handle_comment(self, data: str) -> None:
        self._add_event("comment")

    def handle_decl(self, decl: str) -> None:
        self._add_event("comment")

    handle_pi = unknown_decl = handle_comment


@dataclass(slots=True)
class _OpenElement:
    """`outer_tokens` is the interrupted run, if the element starts untranslatable content."""

    name: str
    start: int
    is_translatable: bool
    outer_tokens: list[Token] | None = None


class HtmlReader:
    """Collects `segments`. `render_run` writes those that end from now on.

    Characters outside `output_encoding` are written as character references.
    """

    def __init__(self, document: TextDocument, output_encoding: str) -> None:
        self.segments: list[Segment] = []
        self.render_run: RunRenderer = self.render_html
        self.attribute_escapes: Mapping[int, str] = {}
        self._document, self._output_encoding = document, output_encoding
        self._stack = [_OpenElement("", 0, is_translatable=True)]
        self._open_counts: Counter[str] = Counter()
        self._tokens: list[Token] = []
        self._source_tags = [document.source_language] if document.source_language else []

    @property
    def depth(self) -> int:
        return len(self._stack)

    @property
    def is_translatable(self) -> bool:
        return self._stack[-1].is_translatable

    def read_markup(self, markup: str, offset: int, is_fragment: bool = False) -> None:
        """Read `markup`, which is at `offset`. A fragment may end inside a tag."""
        events = _Tokenizer(markup).events
        ends = [event[0] for event in events[1:]] + [len(markup)]
        for (start, kind, name, attributes), end in zip(events, ends, strict=True):
            token = Token("anchor", offset + start, offset + end, name or "x")
            if kind == "text":
                if self.is_translatable:
                    text = markup[start:end]
                    self.add_tokens(tokenize_text(text, token.start, _TEXT_PATTERN, html.unescape))
            elif kind == "end":
                self._end_element(token)
            elif kind == "comment":
                self.add_tokens([token])
            elif kind != "truncated":
                self._start_element(token, markup[start:end], attributes, kind == "empty")
            elif is_fragment:
                self.end_run()
            else:
                self._document.raise_error(start, "the file ends inside this tag or comment")

    def add_tokens(self, tokens: Sequence[Token]) -> None:
        if self.is_translatable:
            for token in tokens:
                if token.role == "boundary":
                    self.end_run()
                else:
                    self._tokens.append(token)

    def end_run(self) -> None:
        if has_letters(self._tokens):
            for tokens in _split_link_list(pair_tokens(self._tokens)):
                self.add_segment(tokens, self.render_run)
        self._tokens.clear()

    def add_segment(self, paired_tokens: Sequence[Token], render_run: RunRenderer) -> None:
        if has_letters(paired_tokens):
            run = build_run(self._document.text, paired_tokens)
            self.segments.append(Segment(run.start, run.end, run.content, partial(render_run, run)))

    def close_elements(self, depth: int) -> None:
        """Close the elements from `depth` on, which have no end tags."""
        while len(self._stack) > depth:
            if self._pop_element().outer_tokens is not None:
                self.end_run()

    def _pop_element(self) -> _OpenElement:
        element = self._stack.pop()
        self._open_counts[element.name] -= 1
        if element.outer_tokens is not None:
            self._tokens = element.outer_tokens
        elif element.is_translatable and not self.is_translatable:
            self.end_run()
        return element

    def _close_implied(self, names: Collection[str], scope_names: Collection[str]) -> None:
        if not any(map(self._open_counts.get, names)):
            return
        for depth in range(len(self._stack) - 1, 0, -1):
            if self._stack[depth].name in scope_names:
                break
            if self._stack[depth].name in names:
                self.close_elements(depth)

    def _start_element(
        self, token: Token, tag: str, pairs: Sequence[tuple[str, str | None]], is_empty: bool
    ) -> None:
        name = token.value
        if name in html_elements.IMPLIED_END_TAGS:
            self._close_implied(*html_elements.IMPLIED_END_TAGS[name])
        if name in html_elements.PARAGRAPH_CLOSERS:
            self._close_implied(*html_elements.PARAGRAPH_END_TAG)
        is_translatable = self.is_translatable
        if pairs or name == "html":
            attributes = {key: (value or "").strip().lower() for key, value in reversed(pairs)}
            is_translatable = self._resolve_translatable(name, attributes)
            if is_translatable:
                self._read_attributes(token, tag, attributes)
        if name in html_elements.VERBATIM_ELEMENTS:
            is_translatable = False
        if name in html_elements.BLOCK_ELEMENTS:
            self.end_run()
        elif name == "wbr":
            self.add_tokens([token._replace(role="text", value="")])
        elif is_empty:
            role: Role = "break" if name == "br" else "standalone" if name == "img" else "anchor"
            self.add_tokens([token._replace(role=role)])
        elif is_translatable:
            self.add_tokens([token._replace(role="open")])
        if is_empty:
            return
        if len(self._stack) > MAX_DEPTH:
            self._document.raise_error(token.start, f"elements are nested over {MAX_DEPTH} deep")
        element = _OpenElement(name, token.start, is_translatable)
        if self.is_translatable and not is_translatable:
            element.outer_tokens, self._tokens = self._tokens, []
        self._stack.append(element)
        self._open_counts[name] += 1

    def _end_element(self, token: Token) -> None:
        name, element = token.value, None
        if self._open_counts[name]:
            while self._stack[-1].name != name:
                self.close_elements(len(self._stack) - 1)
            element = self._pop_element()
        if name in html_elements.BLOCK_ELEMENTS:
            self.end_run()
        elif element and element.outer_tokens is not None:
            role: Role = "anchor" if name in html_elements.ANCHOR_ELEMENTS else "standalone"
            self.add_tokens([Token(role, element.start, token.end, name)])
        else:
            self.add_tokens([token._replace(role="close")])

    def _resolve_translatable(self, name: str, attributes: Mapping[str, str]) -> bool:
        """Apply `translate`, the class `notranslate`, and a `lang` other than the source's."""
        language = to_language_tag(attributes.get("lang") or attributes.get("xml:lang"))
        if language and name in ("html", "body"):
            self._source_tags[1:] = []
            self._source_tags.append(language)
        mode = attributes.get("translate")
        if mode == "no" or "notranslate" in attributes.get("class", "").split():
            return False
        if language and self._source_tags:
            is_source = any(is_same_language(language, tag) for tag in self._source_tags)
            if not is_source:
                return False
        return mode in ("yes", "") or self.is_translatable

    def _read_attributes(self, token: Token, tag: str, attributes: Mapping[str, str]) -> None:
        element_name = token.value
        text_names = [
            name
            for name in attributes
            if html_elements.is_text_attribute(element_name, name, attributes)
        ]
        language_values = self._get_language_attributes(element_name, attributes)
        if not text_names and not language_values:
            return
        name_end = len(element_name) + 1
        for match in _ATTRIBUTE.finditer(tag, name_end):
            name, value, start = match[1].lower(), match[2], token.start + match.start(2)
            if name in text_names and value:
                quote = value[0] if value[0] in _QUOTE_ESCAPES else ""
                text = value[len(quote) : len(value) - len(quote)]
                tokens = tokenize_text(text, start + len(quote), _TEXT_PATTERN, html.unescape)
                self.add_segment(tokens, partial(self._render_attribute, quote))
            elif name in language_values:
                replacement = f'{match[1]}="{language_values.pop(name)}"'
                span = token.start + match.start(), token.start + match.end()
                self._document.language_edits.append(Edit(*span, replacement))
        if added := "".join(f' {name}="{value}"' for name, value in language_values.items()):
            offset = token.start + name_end
            self._document.language_edits.append(Edit(offset, offset, added))

    def _get_language_attributes(self, name: str, attributes: Mapping[str, str]) -> dict[str, str]:
        """Return the values that `lang`, `xml:lang` and `dir` get in the translation."""
        target = self._document.target_language
        if not target:
            return {}
        values = {key: target for key in ("lang", "xml:lang") if attributes.get(key)}
        if name == "html" and not values:
            values["lang"] = target
        if name == "html" or ((values or name == "body") and "dir" in attributes):
            direction = "rtl" if is_right_to_left(target) else "ltr"
            if attributes.get("dir", "ltr") not in (direction, "auto"):
                values["dir"] = direction
        return values

    def render_html(self, run: InlineRun, target: Content, copy: RangeCopier) -> str:
        return run.render_draft(target, copy, self._escape_text)

    def _render_attribute(
        self, quote: str, run: InlineRun, target: Content, copy: RangeCopier
    ) -> str:
        delimiter = quote or '"'
        escapes = {ord(delimiter): _QUOTE_ESCAPES[delimiter], **self.attribute_escapes}
        value = run.render_draft(
            target, copy, lambda text: self._escape_text(text).translate(escapes)
        )
        return value if quote else f'"{value}"'

    def _escape_text(self, text: str) -> str:
        return escape_unencodable(text.translate(_TEXT_ESCAPES), self._output_encoding)


def _split_link_list(tokens: list[Token]) -> Iterator[list[Token]]:
    """Yield each item of a navigation bar: links or custom elements with no words between them."""
    items: list[list[Token]] = []
    depth = 0
    for token in tokens:
        is_formatting = token.value in html_elements.FORMATTING_ELEMENTS
        if not depth and token.role == "open" and not is_formatting:
            items.append([])
        elif not depth and (token.role in ("open", "standalone") or has_letters([token])):
            yield tokens
            return
        if depth or token.role == "open":
            items[-1].append(token)
        depth += (token.role == "open") - (token.role == "close")
    yield from items if len(items) > 1 else [tokens]
