"""YAML message files, as Rails, Symfony and Hugo use them, on the events of libyaml."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import yaml

from heedful.formats.encoded_text import Edit
from heedful.formats.language_tags import is_same_language, to_language_tag
from heedful.formats.messages import is_message, join_key_path
from heedful.formats.spliced_text import RangeCopier, Segment, TextDocument
from heedful.formats.xml_tree import MAX_DEPTH
from heedful.text.content import Content, get_plain_text

MAX_EXPANDED_NODES = 10_000_000
_STRING_TAG = "tag:yaml.org,2002:str"
_PROPERTIES = re.compile(r"(?:[&!]\S*\s+(?:#.*\s+)*)*")
_UNPRINTABLE = re.compile("[\0-\x09\x0b-\x1f\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")
_PLAIN_SCALAR = re.compile(r"[^\W\d_](?:(?!: | #|:\Z)[^\n])*+(?<! )")
# Ruby's symbols, and scalars that only some parsers or only YAML 1.2 read as other types.
_AMBIGUOUS_SCALAR = re.compile(
    r":\w+|(?i:[yn]|yes|no|on|off|true|false|null)|0o[0-7]+|[-+]?[\d.]+[eE][-+]?\d+"
)
_BLOCK_SCALAR = re.compile(r"([|>][-+\d]*)([^\r\n]*)(\r\n?|\n)(?: *(?:\r\n?|\n))*( *)")
_RESOLVER = yaml.resolver.Resolver()


@dataclass(slots=True)
class _Collection:
    key_path: str
    is_mapping: bool
    is_flow: bool
    is_key: bool  # the collection is a key, or lies inside one
    anchor: str | None
    first_node_index: int
    child_count: int = 0
    key: str = ""


class YamlDocument(TextDocument):
    def find_segments(self) -> list[Segment]:
        try:
            return list(self._iter_segments())
        except yaml.MarkedYAMLError as error:
            offset = error.problem_mark.index if error.problem_mark else 0
            self.raise_error(offset, f"not valid YAML: {error.problem}")
        except yaml.reader.ReaderError as error:
            offset = len(self.text.encode()[: error.position].decode(errors="ignore"))
            self.raise_error(offset, f"not valid YAML: {error.reason}")

    def _iter_segments(self) -> Iterator[Segment]:
        """Aliases are not expanded, so an anchored message is translated once."""
        stack = [_Collection("", False, False, False, None, 0)]
        root_keys: list[yaml.ScalarEvent] = []
        anchor_sizes: dict[str | None, int] = {}
        node_count = 0
        for event in yaml.parse(self.text, yaml.CSafeLoader):
            if isinstance(event, yaml.CollectionEndEvent):
                collection = stack.pop()
                anchor_sizes[collection.anchor] = node_count - collection.first_node_index
            if not isinstance(event, yaml.NodeEvent):
                continue
            parent, offset = stack[-1], _get_span(event)[0]
            is_key = parent.is_mapping and parent.child_count % 2 == 0
            key = parent.key if parent.is_mapping else parent.child_count
            key_path = join_key_path(parent.key_path, key) if len(stack) > 1 else ""
            parent.child_count += 1
            node_count += 1
            if isinstance(event, yaml.AliasEvent):
                node_count += anchor_sizes.get(event.anchor, 0)
                if node_count > MAX_EXPANDED_NODES:
                    self.raise_error(offset, f"aliases expand to over {MAX_EXPANDED_NODES:,} nodes")
            elif isinstance(event, yaml.CollectionStartEvent):
                if len(stack) > MAX_DEPTH:
                    self.raise_error(offset, f"values are nested over {MAX_DEPTH} deep")
                stack.append(
                    _Collection(
                        key_path,
                        isinstance(event, yaml.MappingStartEvent),
                        bool(event.flow_style),
                        is_key or parent.is_key,
                        event.anchor,
                        node_count,
                    )
                )
            elif isinstance(event, yaml.ScalarEvent) and is_key:
                parent.key = event.value
                root_keys += [event] * (len(stack) == 2)
            elif isinstance(event, yaml.ScalarEvent) and not parent.is_key and _is_text(event):
                yield self._create_segment(event, key_path, parent.is_flow)
        if len(root_keys) == 1:
            self._update_root_locale(root_keys[0])

    def _find_scalar(self, event: yaml.ScalarEvent) -> tuple[int, int]:
        """Return the range of a scalar without its anchor, its tag and trailing blank lines."""
        start, end = _get_span(event)
        if event.anchor or event.tag:
            start = next(_PROPERTIES.finditer(self.text, start, end)).end()
        return start, start + len(self.text[start:end].rstrip(" \t\r\n"))

    def _create_segment(self, event: yaml.ScalarEvent, key_path: str, is_flow: bool) -> Segment:
        start, end = self._find_scalar(event)
        if header := _BLOCK_SCALAR.match(self.text, start, end):
            source = event.value.rstrip(" \t\n")
            render = partial(_render_block_scalar, header, event.value[len(source) :])
            return Segment(start, end, (source,), render, key_path)
        render = partial(_render_flow_scalar, event.style, is_flow)
        return Segment(start, end, (event.value,), render, key_path)

    def _update_root_locale(self, event: yaml.ScalarEvent) -> None:
        """In Rails the only top-level key declares the language of the messages under it."""
        declared, source = to_language_tag(event.value), self.source_language
        if declared and source and self.target_language and is_same_language(declared, source):
            key = _quote_scalar(self.target_language, event.style, is_flow=False)
            self.language_edits.append(Edit(*self._find_scalar(event), key))


def _get_span(event: yaml.Event) -> tuple[int, int]:
    assert event.start_mark and event.end_mark
    return event.start_mark.index, event.end_mark.index


def _is_plain_string(value: str) -> bool:
    is_string = _RESOLVER.resolve(yaml.ScalarNode, value, (True, False)) == _STRING_TAG
    return is_string and not _AMBIGUOUS_SCALAR.fullmatch(value)


def _is_text(event: yaml.ScalarEvent) -> bool:
    if event.tag:
        return event.tag in (_STRING_TAG, "!") and is_message(event.value)
    return is_message(event.value) and bool(event.style or _is_plain_string(event.value))


def _quote_scalar(value: str, style: str | None, is_flow: bool) -> str:
    """Return `value` in `style` if that style can hold it, and otherwise in double quotes."""
    if not _UNPRINTABLE.search(value) and "\n" not in value:
        if style == "'":
            return "'" + value.replace("'", "''") + "'"
        has_flow_indicator = is_flow and re.search(r"[,\[\]{}?:]", value)
        is_plain = not style and not has_flow_indicator and _PLAIN_SCALAR.fullmatch(value)
        if is_plain and _is_plain_string(value):
            return value
    literal = json.dumps(value, ensure_ascii=False)
    return _UNPRINTABLE.sub(lambda match: f"\\u{ord(match[0]):04x}", literal)


def _render_flow_scalar(
    style: str | None, is_flow: bool, target: Content, copy: RangeCopier
) -> str:
    return _quote_scalar(get_plain_text(target), style, is_flow)


def _render_block_scalar(
    header: re.Match[str], trailing_whitespace: str, target: Content, copy: RangeCopier
) -> str:
    indicators, comment, newline, indentation = header.groups()
    value = get_plain_text(target).rstrip(" \t\n")
    is_folded = indicators[0] == ">"
    has_implicit_indentation = indentation and not re.search(r"\d", indicators)
    has_indented_line = value[0].isspace() or (is_folded and "\n " in value)
    if not has_implicit_indentation or has_indented_line or _UNPRINTABLE.search(value):
        return _quote_scalar(value + trailing_whitespace, '"', is_flow=False) + comment
    if is_folded:  # a single line break would be read as a space
        value = re.sub(r"\n+", r"\g<0>\n", value)
    lines = (line and indentation + line for line in value.split("\n"))
    return newline.join([indicators + comment, *lines])
