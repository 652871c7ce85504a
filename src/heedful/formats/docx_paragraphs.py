"""Read the runs of a WordprocessingML paragraph as content with inline codes."""

import re
from collections.abc import Iterator, Sequence

from heedful.formats.docx_writer import Markup, Node, ParagraphLayout, RunFormat, has_letters
from heedful.formats.spliced_text import RangeCopier, Segment
from heedful.formats.xml_tree import Element, quote_attribute
from heedful.text.content import Content, get_plain_text

_MAX_OPEN_RANGES = 16
_CONTAINERS = frozenset(
    {"bdo", "customXml", "dir", "hyperlink", "ins", "moveTo", "sdt", "smartTag"}
)
_IGNORED_ELEMENTS = frozenset({"lastRenderedPageBreak", "proofErr", "softHyphen"})
_WORD_OBJECTS = frozenset({"fldSimple", "oMath", "object", "pgNum", "ruby", "sym"})
_BREAK_CHARACTERS = {"br": "\n", "cr": "\n", "tab": "\t", "ptab": "\t"}
_RANGE_STARTS = {"bookmarkEnd": "bookmarkStart", "commentRangeEnd": "commentRangeStart"}
# Properties by which Word splits runs that look the same.
_INVISIBLE_PROPERTIES = frozenset({"lang", "noProof", "bCs", "iCs", "szCs", "kern", "webHidden"})
_CODE_STYLE = re.compile(
    r"(?:Source|HTML|Inline)?Code(?:Block|Char)?|Verbatim(?:Char)?|SourceText|MacroText"
    r"|(?:HTML)?Preformatted(?:Text)?",
    re.IGNORECASE,
)
_TEXT_WHITESPACE = str.maketrans("\t\n\r", "   ", "\xad")
_ALTERNATIVE_TEXT = re.compile(r"""\s(descr|title)\s*=\s*("[^"]*"|'[^']*')""")


def _get_child_elements(element: Element) -> list[Element]:
    return [child for child in element.children if not isinstance(child, str)]


def _has_code_style(properties: Element | None, style_name: str) -> bool:
    style = properties.find_child(style_name) if properties else None
    return bool(style and _CODE_STYLE.fullmatch(style.get_extension("val")))


class ParagraphReader:
    """Collects the `segments` of one part. `view` is the part's text, as in `docx._Part`."""

    def __init__(self, view: str) -> None:
        self.segments: list[Segment] = []
        self._view = view
        self._formats: dict[str, RunFormat] = {}

    def read_paragraph(self, paragraph: Element) -> None:
        children = [child for child in _get_child_elements(paragraph) if child.name != "pPr"]
        if not children or _has_code_style(paragraph.find_child("pPr"), "pStyle"):
            return
        nodes = _group_ranges(self._read_nodes(children, paragraph.qualified_name))
        if has_letters(nodes):
            layout = ParagraphLayout(nodes, paragraph.qualified_name[:-1])
            start, end = children[0].start, paragraph.content_end
            self.segments.append(Segment(start, end, layout.content, layout.render_draft))

    def _find_end(self, element: Element) -> int:
        end = element.content_end
        is_empty_tag = not element.children and self._view.startswith("/>", end - 2)
        return end if is_empty_tag else self._view.index(">", end) + 1

    def _read_nodes(self, elements: Sequence[Element], paragraph_name: str) -> list[Node]:
        nodes: list[Node] = []
        for element in elements:
            if element.name == "r":
                nodes += self._iter_run_nodes(element, paragraph_name)
            elif element.name not in _IGNORED_ELEMENTS:
                nodes.append(self._read_element(element, paragraph_name))
        return _group_fields(nodes)

    def _read_element(self, element: Element, paragraph_name: str) -> Node:
        container = element.find_child("sdtContent") or element
        is_link_field = element.get_extension("instr").lstrip().startswith("HYPERLINK")
        children = [item for item in _get_child_elements(container) if not item.name.endswith("Pr")]
        end = self._find_end(element)
        if children and (element.name in _CONTAINERS or is_link_field):
            return Node(
                "group",
                element.name,
                [(element.start, children[0].start)],
                closing=[(container.content_end, end)],
                children=self._read_nodes(children, paragraph_name),
            )
        self._read_nested_text(element, paragraph_name)
        node = Node("anchor", element.name, [(element.start, end)], element.get_extension("id"))
        node.kind = "object" if element.name in _WORD_OBJECTS else "anchor"
        return node

    def _iter_run_nodes(self, run: Element, paragraph_name: str) -> Iterator[Node]:
        children = _get_child_elements(run)
        properties = children.pop(0) if children and children[0].name == "rPr" else None
        if not children:
            return
        run_format = self._get_format(self._view[run.start : children[0].start], properties)
        for child in children:
            name = child.name
            if name in _IGNORED_ELEMENTS:
                continue
            markup: Markup = [
                run_format.opening,
                (child.start, self._find_end(child)),
                f"</{run.qualified_name}>",
            ]
            node = Node("anchor", name, markup, run_format=run_format)
            if name in ("t", "noBreakHyphen"):
                node.kind = "object" if run_format.is_code else "text"
                node.text = (
                    child.get_text().translate(_TEXT_WHITESPACE) if name == "t" else "\u2011"
                )
            elif name in _BREAK_CHARACTERS:
                node.kind, node.text = "break", _BREAK_CHARACTERS[name]
            elif name == "fldChar":
                node.name = child.get_extension("fldCharType")
            elif name == "instrText":
                node.text = child.get_text()
            else:
                self._read_nested_text(child, paragraph_name)
                if name in _WORD_OBJECTS or child.find_child("inline"):
                    node.kind = "object"
            yield node

    def _get_format(self, opening: str, properties: Element | None) -> RunFormat:
        if opening not in self._formats:
            visible_properties = (
                child.format_xml()
                for child in (_get_child_elements(properties) if properties else ())
                if child.name not in _INVISIBLE_PROPERTIES
                and not (len(child.attributes) == 1 and child.get_extension("hint"))
            )
            key = "".join(sorted(visible_properties))
            self._formats[opening] = RunFormat(opening, key, _has_code_style(properties, "rStyle"))
        return self._formats[opening]

    def _read_nested_text(self, element: Element, paragraph_name: str) -> None:
        """Find the paragraphs of text boxes, and the alternative text of drawings."""
        if element.name in ("del", "moveFrom"):
            return
        if element.qualified_name == paragraph_name:
            self.read_paragraph(element)
            return
        children = _get_child_elements(element)
        if element.name == "docPr":
            tag_end = children[0].start if children else element.content_end
            for match in _ALTERNATIVE_TEXT.finditer(self._view, element.start, tag_end):
                if any(map(str.isalpha, value := element.get_attribute(match[1]))):
                    self.segments.append(Segment(*match.span(2), (value,), _render_attribute))
        for child in children:
            self._read_nested_text(child, paragraph_name)


def _render_attribute(target: Content, copy: RangeCopier) -> str:
    return quote_attribute(get_plain_text(target)).encode().decode("latin-1")


def _group_fields(nodes: Sequence[Node]) -> list[Node]:
    """Replace each field that begins and ends among `nodes` by one node."""
    grouped: list[Node] = []
    begin_indices: list[int] = []
    for node in nodes:
        grouped.append(node)
        if node.name == "begin":
            begin_indices.append(len(grouped) - 1)
        elif node.name == "end" and begin_indices:
            start = begin_indices.pop()
            if len(begin_indices) < _MAX_OPEN_RANGES:
                grouped[start:] = [_create_field(grouped[start:])]
    return grouped


def _create_field(nodes: list[Node]) -> Node:
    """Return a group around the text of a hyperlink. Word computes the text of any other field."""
    names = [node.name for node in nodes]
    if "separate" not in names:
        return Node("anchor", "field", _join_markup(nodes))
    instruction = "".join(node.text for node in nodes if node.name == "instrText")
    if (
        not instruction.lstrip().startswith("HYPERLINK")
        or "field" in names[: names.index("separate")]
    ):
        return Node("object", "field", _join_markup(nodes))
    result_index = names.index("separate") + 1
    opening, closing = _join_markup(nodes[:result_index]), nodes[-1].markup
    return Node("group", "hyperlink", opening, closing=closing, children=nodes[result_index:-1])


def _join_markup(nodes: Sequence[Node]) -> Markup:
    return [piece for node in nodes for piece in node.iter_markup()]


def _group_ranges(nodes: Sequence[Node]) -> list[Node]:
    """Make a bookmark or a comment's range a group, if it lies among `nodes` and overlaps none."""
    grouped: list[Node] = []
    start_indices: dict[tuple[str, str], int] = {}
    for node in nodes:
        start = start_indices.get((_RANGE_STARTS.get(node.name, ""), node.text))
        if start is not None and has_letters(grouped[start:]):
            opening, *children = grouped[start:]
            node = Node("group", "range", opening.markup, closing=node.markup, children=children)
            del grouped[start:]
            start_indices = {key: index for key, index in start_indices.items() if index < start}
        elif start is not None:
            del start_indices[_RANGE_STARTS[node.name], node.text]
        elif node.name in _RANGE_STARTS.values() and len(start_indices) < _MAX_OPEN_RANGES:
            start_indices[node.name, node.text] = len(grouped)
        grouped.append(node)
    return grouped
