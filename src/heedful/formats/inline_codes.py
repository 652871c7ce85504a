"""The inline elements of TMX and XLIFF, as `Content` and back."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import Literal

from heedful.formats.records import CodeIdentity, Segment
from heedful.formats.xml_tree import INVALID_CHARACTER, Element, escape_text, format_tag
from heedful.text.content import Content, InlineCode

_OPENING_NAMES = frozenset({"bpt", "bx", "sc", "sm"})
_CLOSING_NAMES = frozenset({"ept", "ex", "ec", "em"})
_CODE_NAMES = _OPENING_NAMES | _CLOSING_NAMES | {"ph", "it", "ut", "x"}
_BREAK_TYPES = frozenset({"lb", "pb", "cb", "xlf:lb", "xlf:pb", "x-lb", "x-br", "x-html-br"})
_NATIVE_BREAK = re.compile(r"<(\w+:)?(br|lb|cr|line-break)\b[^<>]*>|\\(n|line|par) ?|\r?\n", re.I)
_SINGLE_TAG = re.compile(r"</?[A-Za-z][^<>]*>")


@dataclass(slots=True)
class _Code:
    """An occurrence of a code. `text` is what it contributes to plain text."""

    role: Literal["open", "close", "standalone"]
    element: Element
    pairing_key: object = None
    is_container: bool = False
    text: str = ""
    is_break: bool = False
    partner: _Code | None = None

    def format_xml(self) -> str:
        if not self.is_container:
            return self.element.format_xml()
        is_start = self.role == "open"
        return self.element.format_start_tag() if is_start else self.element.format_end_tag()


class InlineContent:
    """The content of a segment element, which can write a translation with the same codes.

    A line-break code is presented as "\\n". A code that stands for a space is followed by one.
    """

    def __init__(self, element: Element) -> None:
        self._codes: dict[InlineCode, _Code] = {}
        self._padded_codes: set[InlineCode] = set()
        self._breaks: list[_Code | None] = []  # For each "\n" of the content, its code if any.
        tokens = list(_iter_tokens(element))
        _pair_codes(token for token in tokens if isinstance(token, _Code))
        texts = [token if isinstance(token, str) else token.text for token in tokens]
        items: list[str | InlineCode] = []
        identities: list[CodeIdentity] = []
        open_indices: list[int] = []
        for position, token in enumerate(tokens):
            if isinstance(token, str):
                items.append(token)
                self._breaks += [None] * token.count("\n")
            elif token.is_break:
                items.append("\n")
                self._breaks.append(token)
            else:
                role = token.role if token.partner else "standalone"
                index = open_indices.pop() if role == "close" else len(identities)
                if role == "open":
                    open_indices.append(index)
                if role != "close":
                    identities.append(_identify_code(token))
                code = InlineCode(role, index, _format_markup(token, index))
                self._codes[code] = token
                items.append(code)
                if token.text.isspace() and _is_between_words(texts, position):
                    self._padded_codes.add(code)
                    items.append(" ")
        self.segment = Segment(_join_text(items), "".join(texts), tuple(identities))

    def format_target(self, target: Content, prefix: str, has_code_points: bool) -> str:
        """Return `target` as XML. `prefix` and `has_code_points` are for XLIFF 2's `<cp>`."""
        breaks = iter(self._breaks)
        pieces = []
        is_padded = False
        for item in target:
            if isinstance(item, InlineCode):
                pieces.append(self._codes[item].format_xml())
                is_padded = item in self._padded_codes
                continue
            text, is_padded = item.removeprefix(" ") if is_padded else item, False
            for piece in re.split(f"(\n|{INVALID_CHARACTER.pattern})", text):
                if piece == "\n" and (code := next(breaks, None)):
                    pieces.append(code.format_xml())
                elif has_code_points and INVALID_CHARACTER.fullmatch(piece):
                    pieces.append(f'<{prefix}cp hex="{ord(piece):04X}"/>')
                else:
                    pieces.append(escape_text(piece))
        return "".join(pieces + [code.format_xml() for code in breaks if code])


def read_segment(element: Element | None) -> Segment:
    if element is None:
        return Segment.from_text("")
    if len(element.children) == 1 and isinstance(element.children[0], str):
        return Segment.from_text(element.children[0])
    return InlineContent(element).segment


def is_deleted(element: Element) -> bool:
    """Return whether `element` is a tracked deletion of Trados Studio or memoQ."""
    return (
        element.get_attribute("mtype") == "x-sdl-deleted"
        or element.get_extension("tctype") == "del"
    )


def is_protected(element: Element) -> bool:
    return (
        element.get_attribute("mtype") == "protected" or element.get_attribute("translate") == "no"
    )


def _iter_tokens(parent: Element) -> Iterator[str | _Code]:
    for child in parent.children:
        if isinstance(child, str):
            yield child
        elif child.name == "cp":
            yield _decode_code_point(child.get_attribute("hex"))
        elif child.name in _CODE_NAMES:
            yield _create_code(child)
        elif is_deleted(child) or child.get_attribute("mtype").startswith("x-sdl-feedback-deleted"):
            continue
        elif is_protected(child):
            yield _Code("standalone", child, text=read_segment(child).plain_text)
        elif (
            child.get_attribute("mtype").startswith(("x-sdl-", "x-mq-"))
            or child.get_attribute("mtype") == "seg"
        ):
            yield from _iter_tokens(child)  # Editors' annotations are not formatting.
        elif not child.children:
            yield _create_code(child)
        else:
            yield _Code("open", child, child, is_container=True)
            yield from _iter_tokens(child)
            yield _Code("close", child, child, is_container=True)


def _decode_code_point(digits: str) -> str:
    value = int(digits, 16) if re.fullmatch("[0-9a-fA-F]{1,6}", digits) else -1
    return chr(value) if 0 <= value <= 0x10FFFF and not 0xD800 <= value <= 0xDFFF else "\ufffd"


def _create_code(element: Element) -> _Code:
    if element.name in _OPENING_NAMES | _CLOSING_NAMES:
        key = next(filter(None, map(element.get_attribute, ("startRef", "rid", "i", "id"))), "")
        return _Code("open" if element.name in _OPENING_NAMES else "close", element, key)
    equivalent = element.get_attribute("equiv-text") or element.get_attribute("equiv")
    native_code = element.get_text()
    code_types = {element.get_attribute(name) for name in ("type", "ctype", "subType")}
    if (
        code_types & _BREAK_TYPES
        or _NATIVE_BREAK.fullmatch(native_code)
        or _NATIVE_BREAK.fullmatch(equivalent)
    ):
        return _Code("standalone", element, text="\n", is_break=True)
    is_space = equivalent.isspace() or native_code.isspace() or code_types & {"tab", "x-tab"}
    return _Code("standalone", element, text=" " if is_space else "")


def _pair_codes(codes: Iterable[_Code]) -> None:
    """Set `partner` on the opening and closing codes that nest properly. Containers always do."""
    stack: list[_Code] = []
    open_counts: Counter[object] = Counter()
    scopes: list[object] = [None]  # A pair cannot cross the boundary of a container.
    for code in codes:
        if code.is_container and code.role == "close":
            scopes.pop()
        key = (scopes[-1], code.pairing_key)
        if code.role == "open":
            stack.append(code)
            code.pairing_key = key
            open_counts[key] += 1
            if code.is_container:
                scopes.append(code.element)
        elif code.role == "close" and open_counts[key]:
            while (opening := stack.pop()).pairing_key != key:
                open_counts[opening.pairing_key] -= 1
            open_counts[key] -= 1
            opening.partner, code.partner = code, opening


def _identify_code(code: _Code) -> CodeIdentity:
    element = code.element
    identifier = (
        element.get_attribute("id")
        or element.get_attribute("x")
        or element.get_attribute("startRef")
    )
    if identifier and not code.partner:
        identifier += f" {code.role}"
    native_code = "" if code.is_container else element.get_text()
    code_type = (
        element.get_attribute("ctype")
        or element.get_attribute("type")
        or element.get_attribute("mtype")
    )
    return CodeIdentity(identifier, f"{element.name} {code_type} {native_code}", bool(code.partner))


def _format_markup(code: _Code, index: int) -> str:
    """Return the native tag if the code has one, else a tag in the manner of XLIFF."""
    sides = [code, code.partner] if code.partner else [code]
    if not code.is_container and all(
        _SINGLE_TAG.fullmatch(side.element.get_text()) for side in sides
    ):
        return code.element.get_text()
    is_native = code.is_container or not code.partner
    name = code.element.name if is_native and code.element.name != "mrk" else "g"
    if code.partner and code.role == "close":
        return f"</{name}>"
    tag = format_tag(name, {"id": code.element.get_attribute("id") or str(index + 1)})
    return tag if code.partner else f"{tag[:-1]}/>"


def _is_between_words(texts: list[str], position: int) -> bool:
    if not 0 < position < len(texts) - 1:
        return False
    return not (texts[position - 1][-1:].isspace() or texts[position + 1][:1].isspace())


def _join_text(items: Iterable[str | InlineCode]) -> Content:
    content: list[str | InlineCode] = []
    for is_text, group in groupby(items, key=lambda item: isinstance(item, str)):
        run = list(group)
        content += ["".join(map(str, run))] if is_text else run
    return tuple(item for item in content if item)
