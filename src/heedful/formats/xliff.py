"""XLIFF 1.x and 2.x, with the extensions of Trados Studio (SDLXLIFF) and memoQ: the reader."""

from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass

from heedful.formats.inline_codes import is_deleted, is_protected, read_segment
from heedful.formats.language_tags import normalize_tag
from heedful.formats.records import NEEDS_REVIEW, UNTRANSLATED, LanguageSet, Record, Segment
from heedful.formats.xml_tree import Element, iter_elements
from heedful.text.files import StrPath

UNIT_NAMES = ("trans-unit", "unit")
_UNTRANSLATED_STATES = frozenset({"new", "needs-translation", "initial", "NotStarted"})
_DRAFT_STATES = frozenset(
    {"rejected", "Draft", "RejectedTranslation", "RejectedSignOff"}  # XLIFF, then Trados Studio
    | {"PartiallyEdited", "PreTranslated", "MachineTranslated", "AssembledFromFragments"}  # memoQ
    | {"Rejected"}
)
_FINAL_STATES = frozenset({"final", "signed-off", "reviewed"})
_DRAFT_QUALIFIERS = ("fuzzy-match", "mt-suggestion", "tm-suggestion", "leveraged-mt", "rejected-")


@dataclass(slots=True)
class XliffSegment:
    """A segment: a whole `<trans-unit>`, one `<mrk mtype="seg">` of it, or a `<segment>`.

    `container` is the `<trans-unit>` or `<segment>`, and `definition` is Trados Studio's
    `<sdl:seg>`. `source` and `target` hold the text.
    """

    unit: Element
    container: Element
    source: Element
    target: Element | None
    definition: Element | None = None
    is_protected: bool = False

    @property
    def is_translatable(self) -> bool:
        ancestors = list(self.unit.iter_ancestors())
        inherited = next(
            filter(None, (element.get_attribute("translate") for element in ancestors)), "yes"
        )
        is_po_header = self.unit.get_attribute("restype") == "x-gettext-domain-header"
        return inherited != "no" and not is_po_header and not self.is_protected

    @property
    def is_locked(self) -> bool:
        return (
            self.unit.get_extension("locked") in ("locked", "true")
            or (self.definition is not None and self.definition.get_attribute("locked") == "true")
            or self.get_state() in _FINAL_STATES
        )

    @property
    def context(self) -> str:
        for group in self.unit.find_children("context-group"):
            for context in group.find_children("context"):
                if context.get_attribute("context-type") in ("x-gettext-msgctxt", "x-po-msgctxt"):
                    return context.get_text()
        return self.unit.get_attribute("resname") or self.unit.get_attribute("name")

    def get_state(self) -> str:
        """Return the most specific state that the file records for this segment, or ""."""
        if self.container.name == "segment":
            return self.container.get_attribute("state")
        if self.definition and self.definition.get_attribute("conf"):
            return self.definition.get_attribute("conf")
        target = self.container.find_child("target")
        return self.unit.get_extension("status") or (
            target.get_attribute("state") if target else ""
        )

    def is_untranslated(self, source: Segment, target: Segment) -> bool:
        """Return whether the target is empty, or a copy of the source that awaits translation."""
        if target.content == source.content and target.plain_text == source.plain_text:
            if self.definition and (
                not self.definition.get_attribute("conf")
                or (
                    self.get_state() == "Draft"
                    and self.definition.get_attribute("origin") == "source"
                )
            ):
                return True
            is_own_draft = self.container.get_attribute("subState").startswith("heedful:")
            return self.get_state() in _UNTRANSLATED_STATES and not is_own_draft
        return not target.plain_text.strip() and (
            not target.codes or bool(source.plain_text.strip())
        )

    def get_skip_reason(self, source: Segment, target: Segment) -> str:
        if not self.is_translatable:
            return "not translatable"
        if self.is_untranslated(source, target):
            return UNTRANSLATED
        state = self.get_state()
        if state in _UNTRANSLATED_STATES | _DRAFT_STATES or state.startswith("needs-"):
            return NEEDS_REVIEW
        element = self.container.find_child("target")
        qualifier = element.get_attribute("state-qualifier") if element else ""
        is_suggestion = not state and qualifier.startswith(_DRAFT_QUALIFIERS)
        return (
            NEEDS_REVIEW if is_suggestion and self.unit.get_attribute("approved") != "yes" else ""
        )


def scan_languages(path: StrPath) -> list[LanguageSet]:
    units = iter_elements(path, ("xliff",), UNIT_NAMES, with_text=False)
    return list(dict.fromkeys(map(get_unit_languages, units)))


def iter_records(path: StrPath) -> Iterator[Record]:
    for unit in iter_elements(path, ("xliff",), UNIT_NAMES):
        languages = get_unit_languages(unit)
        for segment in iter_segments(unit):
            source, target = read_segment(segment.source), read_segment(segment.target)
            yield Record(
                languages,
                (source, target),
                segment.source.line_number,
                segment.get_skip_reason(source, target),
                segment.context,
            )


def get_language_element(unit: Element) -> Element:
    """Return the element that declares the languages of `unit`: `<file>`, or version 2's root."""
    ancestors = list(unit.iter_ancestors())
    files = [element for element in ancestors if element.name == "file"]
    return files[0] if files and unit.name == "trans-unit" else ancestors[-1]


def get_unit_languages(unit: Element) -> LanguageSet:
    declaration = get_language_element(unit)
    tags = []
    for side, version_2_name in (("source", "srcLang"), ("target", "trgLang")):
        tag = declaration.get_attribute(f"{side}-language") or declaration.get_attribute(
            version_2_name
        )
        if not tag and (element := unit.find_child(side)):
            tag = element.get_attribute("xml:lang")
        tags.append(normalize_tag(tag))
    return LanguageSet(tuple(tags))


def iter_segment_markers(
    parent: Element | None, is_inside_protected: bool = False
) -> Iterator[tuple[Element, bool]]:
    """Yield each `<mrk mtype="seg">` under `parent`, and whether it is in protected content."""
    for child in parent.children if parent else ():
        if isinstance(child, str) or is_deleted(child):
            continue
        if child.name == "mrk" and child.get_attribute("mtype") == "seg":
            yield child, is_inside_protected
        elif child.name in ("g", "mrk"):
            yield from iter_segment_markers(child, is_inside_protected or is_protected(child))


def iter_segments(unit: Element) -> Iterator[XliffSegment]:
    if unit.name == "unit":
        for container in unit.find_children("segment"):
            if source := container.find_child("source"):
                yield XliffSegment(unit, container, source, container.find_child("target"))
        return
    source, target = unit.find_child("source"), unit.find_child("target")
    source_markers = list(iter_segment_markers(unit.find_child("seg-source")))
    target_markers: defaultdict[str, deque[Element]] = defaultdict(deque)
    for marker, _ in iter_segment_markers(target):
        target_markers[marker.get_attribute("mid")].append(marker)
    if not source_markers or (not target_markers and read_segment(target).plain_text.strip()):
        if source:
            yield XliffSegment(unit, unit, source, target)
        return
    definitions = {
        definition.get_attribute("id"): definition
        for group in unit.find_children("seg-defs")
        for definition in group.find_children("seg")
    }
    for marker, is_inside_protected in source_markers:
        marker_id = marker.get_attribute("mid")
        # Trados Studio escapes the space in the id of a split segment: `1_x0020_a` is `1 a`.
        definition_id = marker_id if marker_id in definitions else marker_id.replace("_x0020_", " ")
        definition = definitions.pop(definition_id, None)
        # Markers with a repeated or missing `mid` pair in order.
        target_marker = target_markers[marker_id].popleft() if target_markers[marker_id] else None
        yield XliffSegment(unit, unit, marker, target_marker, definition, is_inside_protected)
