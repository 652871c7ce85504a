"""Translation Memory eXchange (TMX) 1.1 to 1.4."""

from collections.abc import Iterator, Sequence

from heedful.errors import HeedfulError
from heedful.formats.inline_codes import read_segment
from heedful.formats.language_selection import create_language_set
from heedful.formats.records import LanguageSet, Record
from heedful.formats.xml_tree import (
    XML_DECLARATION,
    Element,
    escape_text,
    format_tag,
    iter_elements,
    quote_attribute,
)
from heedful.text.content import Content, InlineCode
from heedful.text.files import StrPath, get_display_name
from heedful.version import __version__

FOOTER = "</body>\n</tmx>\n"
# Properties with gettext's msgctxt or a resource name: translate-toolkit's and OmegaT's.
_CONTEXT_PROPERTIES = ("x-context", "x-msgctxt", "id")


def scan_languages(path: StrPath) -> list[LanguageSet]:
    return list(dict.fromkeys(languages for _, _, languages in _iter_units(path, with_text=False)))


def iter_records(path: StrPath) -> Iterator[Record]:
    for unit, variants, languages in _iter_units(path, with_text=True):
        context = ""
        for element in unit.find_children("prop"):
            if not context and element.get_attribute("type") in _CONTEXT_PROPERTIES:
                context = element.get_text()
        segments = [read_segment(variant.find_child("seg")) for variant in variants]
        yield Record(languages, segments, unit.line_number, context=context)


def _iter_units(
    path: StrPath, with_text: bool
) -> Iterator[tuple[Element, list[Element], LanguageSet]]:
    default_source = ""
    for element in iter_elements(path, ("tmx",), ("header", "tu"), with_text):
        if element.name == "header":
            default_source = element.get_attribute("srclang")
            continue
        variants = element.find_children("tuv")
        tags = tuple(
            [
                variant.get_attribute("xml:lang") or variant.get_attribute("lang")
                for variant in variants
            ]
        )
        if "" in tags:
            raise HeedfulError(
                f"{get_display_name(path)}:{element.line_number}: a <tuv> has no xml:lang"
            )
        yield (
            element,
            variants,
            create_language_set(tags, element.get_attribute("srclang", default_source)),
        )


def format_header(languages: tuple[str, str]) -> str:
    attributes = {
        "creationtool": "heedful",
        "creationtoolversion": __version__,
        "segtype": "sentence",
        "o-tmf": "heedful",
        "adminlang": "en",
        "srclang": languages[0],
        "datatype": "plaintext",
    }
    header = format_tag("header", attributes)
    return f'{XML_DECLARATION}<tmx version="1.4">\n{header}</header>\n<body>\n'


def _format_item(item: str | InlineCode) -> str:
    if isinstance(item, str):
        return escape_text(item)
    number = item.index + 1
    name, attributes = {
        "open": ("bpt", f'i="{number}" x="{number}"'),
        "close": ("ept", f'i="{number}"'),
        "standalone": ("ph", f'x="{number}"'),
    }[item.role]
    return f"<{name} {attributes}>{escape_text(item.markup)}</{name}>"


def format_pair(
    pair: Sequence[Content], languages: tuple[str, str], score: float | None = None
) -> str:
    variants = "".join(
        f"<tuv xml:lang={quote_attribute(language)}>"
        f"<seg>{''.join(map(_format_item, content))}</seg></tuv>"
        for language, content in zip(languages, pair, strict=True)
    )
    score_property = "" if score is None else f'<prop type="x-score">{score:.4f}</prop>'
    return f"<tu>{score_property}{variants}</tu>\n"
