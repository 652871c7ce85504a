"""JSON message files: nested keys (i18next, Vue I18n), ARB, WebExtensions and FormatJS."""

import json
import re
from collections.abc import Iterator
from functools import partial

from heedful.formats.encoded_text import Edit
from heedful.formats.messages import is_message, join_key_path
from heedful.formats.spliced_text import RangeCopier, Segment, TextDocument
from heedful.formats.xml_tree import MAX_DEPTH
from heedful.text.content import Content, get_plain_text

_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"')
_METADATA_KEY = re.compile(r"@|\$schema\Z|//|_+comment")
_MESSAGE_KEYS = ("message", "defaultMessage")
_DESCRIPTOR_KEYS = {*_MESSAGE_KEYS, "description", "placeholders", "id", "meaning"}
_TOO_DEEP = f"values are nested over {MAX_DEPTH} deep"

# An object is a tuple of its members, which keeps their order and any repeated keys.
type _Value = str | float | bool | list[_Value] | tuple[tuple[str, _Value], ...] | None


class JsonDocument(TextDocument):
    def find_segments(self) -> Iterator[Segment]:
        try:
            root = json.loads(self.text, object_pairs_hook=tuple, parse_int=float)
        except json.JSONDecodeError as error:
            self.raise_error(error.pos, f"not valid JSON: {error.msg}")
        except RecursionError:
            self.raise_error(0, _TOO_DEEP)
        # The traversal meets keys and strings in the order of their literals.
        self._literals = _STRING.finditer(self.text)
        self._has_descriptors = _has_descriptors(root)
        self._render = partial(_render_string, self.text.isascii() and "\\u" in self.text)
        return self._iter_segments(root, "", 0, is_text=True)

    def _iter_segments(
        self, value: _Value, key_path: str, depth: int, is_text: bool
    ) -> Iterator[Segment]:
        if depth > MAX_DEPTH:
            self.raise_error(0, _TOO_DEEP)
        if isinstance(value, str):
            start, end = next(self._literals).span()
            if is_text and is_message(value):
                yield Segment(start, end, (value,), self._render, key_path)
            elif key_path == "@@locale" and self.target_language:
                locale = json.dumps(self.target_language.replace("-", "_"))
                self.language_edits.append(Edit(start, end, locale))
        elif isinstance(value, list):
            for index, item in enumerate(value):
                item_path = join_key_path(key_path, index)
                yield from self._iter_segments(item, item_path, depth + 1, is_text)
        elif isinstance(value, tuple):
            for key, item in value:
                next(self._literals)
                is_descriptor = self._has_descriptors and depth == 1
                is_metadata = (
                    key not in _MESSAGE_KEYS if is_descriptor else _METADATA_KEY.match(key)
                )
                item_path = key_path if is_descriptor else join_key_path(key_path, key)
                yield from self._iter_segments(
                    item, item_path, depth + 1, is_text and not is_metadata
                )


def _has_descriptors(root: _Value) -> bool:
    """Return whether each entry is a message with notes, as in a WebExtension's `messages.json`."""
    entries = [item for _, item in root] if isinstance(root, tuple) else root
    if not isinstance(entries, list):
        return False
    key_sets = [{key for key, _ in item} if isinstance(item, tuple) else set() for item in entries]
    has_known_keys = sum(keys <= _DESCRIPTOR_KEYS for keys in key_sets) * 2 > len(key_sets)
    return has_known_keys and all(keys.intersection(_MESSAGE_KEYS) for keys in key_sets)


def _render_string(escapes_non_ascii: bool, target: Content, copy: RangeCopier) -> str:
    return json.dumps(get_plain_text(target), ensure_ascii=escapes_non_ascii)
