"""XLIFF 1.x and 2.x, with SDLXLIFF and memoQ XLIFF: the writer."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from io import BufferedIOBase

from heedful.errors import HeedfulError
from heedful.formats.document import Draft, Unit
from heedful.formats.inline_codes import InlineContent, is_deleted, read_segment
from heedful.formats.language_tags import find_language_conflict, is_same_language
from heedful.formats.xliff import (
    UNIT_NAMES,
    XliffSegment,
    get_language_element,
    get_unit_languages,
    iter_segment_markers,
    iter_segments,
)
from heedful.formats.xml_editor import XmlEditor
from heedful.formats.xml_tree import Element, escape_text, format_tag, iter_elements
from heedful.text.files import StrPath, get_display_name


@dataclass(frozen=True, slots=True)
class _Translation:
    segment: XliffSegment
    markup: str
    is_from_memory: bool


class XliffDocument:
    """Fills the segments that have no translation, and marks them as needing review.

    If the `<file>` elements differ in language, only those of the given languages are filled.
    """

    def __init__(
        self, path: StrPath, source_language: str | None, target_language: str | None
    ) -> None:
        self._name, self._target_language = get_display_name(path), target_language
        self._pending: list[tuple[XliffSegment, InlineContent]] = []
        conflicts, target_tags = set(), set()
        for unit in iter_elements(path, ("xliff",), UNIT_NAMES):
            tags = get_unit_languages(unit).tags
            conflicts.add(
                conflict := find_language_conflict(tags, source_language, target_language)
            )
            if not conflict:
                target_tags.add(tags[1])
                self._add_pending_segments(unit)
        if conflicts and "" not in conflicts:
            raise HeedfulError(f"{self._name}: {min(conflicts)}")
        declared_tags = sorted(target_tags - {""})
        if not all(is_same_language(tag, declared_tags[0]) for tag in declared_tags):
            raise HeedfulError(
                f"{self._name}: it has several target languages ({', '.join(declared_tags)}),"
                " and the model records none"
            )
        is_version_2 = any(segment.unit.name == "unit" for segment, _ in self._pending)
        if is_version_2 and not declared_tags and not target_language:
            raise HeedfulError(
                f"{self._name}: XLIFF 2 needs a target language, and the model records none;"
                " add trgLang to <xliff>"
            )
        self._editor = XmlEditor(path)

    def _add_pending_segments(self, unit: Element) -> None:
        for segment in iter_segments(unit):
            if segment.is_translatable and not segment.is_locked:
                source = InlineContent(segment.source)
                target = read_segment(segment.target)
                if (
                    (source.segment.codes or source.segment.plain_text.strip())
                    and segment.is_untranslated(source.segment, target)
                    and not _has_tracked_deletion(segment.target)
                ):
                    self._pending.append((segment, source))

    def extract_units(self) -> Sequence[Unit]:
        return [
            Unit(source.segment.content, self._name, segment.source.line_number, segment.context)
            for segment, source in self._pending
        ]

    def apply_translations(self, drafts: Sequence[Draft | None]) -> None:
        self._editor.discard_edits()
        by_container: defaultdict[Element, list[_Translation]] = defaultdict(list)
        for (segment, source), draft in zip(self._pending, drafts, strict=True):
            if draft and draft.target:
                is_version_2 = segment.unit.name == "unit"
                markup = source.format_target(draft.target, _get_prefix(segment.unit), is_version_2)
                by_container[segment.container].append(
                    _Translation(segment, markup, draft.is_from_memory)
                )
        declarations = set()
        for container, translations in by_container.items():
            if container.name == "segment":
                self._fill_version_2(translations[0])
            else:
                self._fill_version_1(container, translations)
            declarations.add(get_language_element(translations[0].segment.unit))
        for element in declarations:
            name = "target-language" if element.name == "file" else "trgLang"
            if self._target_language and not element.get_attribute(name):
                self._editor.set_attributes(element, {name: self._target_language})

    def save(self, stream: BufferedIOBase) -> None:
        self._editor.save(stream)

    def _fill_version_2(self, translation: _Translation) -> None:
        segment = translation.segment
        origin = "translation-memory" if translation.is_from_memory else "machine-translation"
        attributes = {"state": "initial", "subState": f"heedful:needs-review-{origin}"}
        self._editor.set_attributes(segment.container, attributes)
        self._write_target(segment.container, translation.markup, {})

    def _fill_version_1(self, unit: Element, translations: Sequence[_Translation]) -> None:
        is_from_memory = all(translation.is_from_memory for translation in translations)
        state = {
            "state": "needs-review-translation",
            "state-qualifier": "leveraged-tm" if is_from_memory else "mt-suggestion",
        }
        unit_attributes = {
            name: "PreTranslated" if is_from_memory else "MachineTranslated"
            for name in unit.attributes
            if name.endswith(":status")
        }
        if unit.get_attribute("approved") == "yes":
            unit_attributes["approved"] = "no"
        self._editor.set_attributes(unit, unit_attributes)
        for translation in translations:
            self._mark_studio_draft(translation)
        target, segmented_source = unit.find_child("target"), unit.find_child("seg-source")
        if segmented_source is None or translations[0].segment.source.name == "source":
            self._write_target(unit, translations[0].markup, state)
        elif target is None or not any(iter_segment_markers(target)):
            markups = {entry.segment.source: entry.markup for entry in translations}
            self._write_target(unit, _copy_segmentation(segmented_source, markups), state)
        else:
            self._fill_markers(unit, target, translations)
            # The state covers the whole unit, so Studio's state for each segment is preferred.
            if not all(translation.segment.definition for translation in translations):
                self._editor.set_attributes(target, state)

    def _mark_studio_draft(self, translation: _Translation) -> None:
        if translation.segment.definition:
            attributes = {
                "conf": "Draft",
                "origin": "tm" if translation.is_from_memory else "mt",
                "origin-system": "heedful",
                "percent": "100" if translation.is_from_memory else None,
            }
            self._editor.set_attributes(translation.segment.definition, attributes)

    def _fill_markers(
        self, unit: Element, target: Element, translations: Sequence[_Translation]
    ) -> None:
        """Fill the segment markers of `target`. A missing one is inserted beside its neighbour."""
        markups = {translation.segment.source: translation.markup for translation in translations}
        first_marker, _ = next(iter_segment_markers(target))
        previous_marker = None
        for segment in iter_segments(unit):
            previous_marker = segment.target or previous_marker
            if (markup := markups.get(segment.source)) is None:
                continue
            marker = segment.source.format_start_tag() + markup + segment.source.format_end_tag()
            if segment.target:
                self._editor.replace_content(segment.target, markup)
            elif previous_marker:
                self._editor.insert_after(previous_marker, f" {marker}")
            else:
                self._editor.insert_before(first_marker, f"{marker} ")

    def _write_target(self, container: Element, markup: str, attributes: Mapping[str, str]) -> None:
        if target := container.find_child("target"):
            self._editor.set_attributes(target, attributes)
            self._editor.replace_content(target, markup)
            return
        source = container.find_children("source")[0]
        inherited = {
            name: value
            for name, value in source.attributes.items()
            if name.startswith(("xml:space", "xmlns"))
        }
        name = f"{_get_prefix(source)}target"
        self._editor.insert_after(
            container.find_child("seg-source") or source,
            self._editor.get_indentation(source)
            + f"{format_tag(name, {**inherited, **attributes})}{markup}</{name}>",
        )


def _get_prefix(element: Element) -> str:
    return element.qualified_name.removesuffix(element.name)


def _has_tracked_deletion(element: Element | None) -> bool:
    """Return whether a reviewer has deleted text in `element`, which filling it would erase."""
    return element is not None and any(
        isinstance(child, Element) and (is_deleted(child) or _has_tracked_deletion(child))
        for child in element.children
    )


def _copy_segmentation(parent: Element, markups: Mapping[Element, str]) -> str:
    """Return the content of a `<seg-source>` with `markups` in its segments, or else nothing."""
    pieces = []
    for child in parent.children:
        if isinstance(child, str):
            pieces.append(escape_text(child))
        elif child.get_attribute("mtype") == "seg" and child not in markups:
            pieces.append(replace(child, children=[]).format_xml())
        elif child in markups or any(iter_segment_markers(child)):
            if child.get_attribute("mtype") == "protected":
                pieces.append(child.format_xml())
                continue
            content = markups.get(child) or _copy_segmentation(child, markups)
            pieces.append(child.format_start_tag() + content + child.format_end_tag())
        else:
            pieces.append(child.format_xml())
    return "".join(pieces)
