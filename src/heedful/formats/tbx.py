"""TermBase eXchange (TBX). Versions 2 and 3 are read, and version 2 is written."""

from collections.abc import Iterator, Sequence

from heedful.formats.inline_codes import read_segment
from heedful.formats.language_selection import create_language_set
from heedful.formats.records import LanguageSet, Record
from heedful.formats.xml_tree import (
    XML_DECLARATION,
    Element,
    escape_text,
    iter_elements,
    quote_attribute,
)
from heedful.text.content import Content, get_plain_text
from heedful.text.files import StrPath

FOOTER = "</body></text>\n</martif>\n"
_REJECTED_STATUSES = ("deprecated", "superseded", "notRecommended", "obsolete", "forbidden")


def scan_languages(path: StrPath) -> list[LanguageSet]:
    return list(dict.fromkeys(record.languages for record in iter_records(path)))


def iter_records(path: StrPath) -> Iterator[Record]:
    """Yield a record for each concept, with the preferred term of each language."""
    for concept in iter_elements(path, ("martif", "tbx"), ("termEntry", "conceptEntry")):
        sections = concept.find_children("langSet") + concept.find_children("langSec")
        *_, root = concept.iter_ancestors()
        tags = tuple(section.get_attribute("xml:lang") for section in sections)
        segments = [read_segment(_find_preferred_term(section)) for section in sections]
        yield Record(
            create_language_set(tags, root.get_attribute("xml:lang")), segments, concept.line_number
        )


def _find_preferred_term(section: Element) -> Element | None:
    groups = section.find_children("tig") + section.find_children("termSec")
    groups += [
        group
        for nested in section.find_children("ntig")
        for group in nested.find_children("termGrp")
    ]
    admitted_term = None
    for group in groups:
        notes = [note.get_text().strip() for note in group.find_children("termNote")]
        if any(note.startswith("preferred") for note in notes):
            return group.find_child("term")
        if not any(note.startswith(_REJECTED_STATUSES) for note in notes):
            admitted_term = admitted_term or group.find_child("term")
    return admitted_term


def format_header(languages: tuple[str, str]) -> str:
    return (
        f'{XML_DECLARATION}<martif type="TBX" xml:lang={quote_attribute(languages[0])}>\n'
        "<martifHeader><fileDesc><sourceDesc><p>heedful</p></sourceDesc></fileDesc>"
        "</martifHeader>\n<text><body>\n"
    )


def format_pair(pair: Sequence[Content], languages: tuple[str, str]) -> str:
    language_sets = "".join(
        f"<langSet xml:lang={quote_attribute(language)}>"
        f"<tig><term>{escape_text(get_plain_text(term))}</term></tig></langSet>"
        for language, term in zip(languages, pair, strict=True)
    )
    return f"<termEntry>{language_sets}</termEntry>\n"
