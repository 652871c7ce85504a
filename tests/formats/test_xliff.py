from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st

from heedful.errors import HeedfulError
from heedful.formats.parallel import ParallelReader, read_pairs
from heedful.formats.registry import open_document
from heedful.text.content import InlineCode

REVIEW = 'state="needs-review-translation" state-qualifier="mt-suggestion"'


def format_version_1(*units, target_language="de"):
    return (
        '<xliff version="1.2" xmlns="urn:oasis:names:tc:xliff:document:1.2" xmlns:sdl="urn:sdl"'
        f' xmlns:mq="MQXliff">\n<file source-language="en" target-language="{target_language}">'
        f"<body>\n{'\n'.join(units)}</body></file></xliff>"
    )


def format_version_2(content, attributes=' trgLang="de"'):
    return (
        f'<xliff xmlns="urn:oasis:names:tc:xliff:document:2.0" srcLang="en"{attributes}>'
        f'<file id="f"><unit id="u">{content}</unit></file></xliff>'
    )


def format_unit(source, remainder="", attributes=""):
    return f"<trans-unit id='1'{attributes}><source>{source}</source>{remainder}</trans-unit>"


def format_markers(*texts):
    return " ".join(
        f'<mrk mtype="seg" mid="{index}">{text}</mrk>'
        if text
        else f'<mrk mtype="seg" mid="{index}"/>'
        for index, text in enumerate(texts, 1)
    )


@pytest.mark.parametrize(
    ("unit_attributes", "target_attributes", "is_approved"),
    [
        ("", "", True),
        ("", ' state="signed-off" state-qualifier="fuzzy-match"', True),
        (' mq:status="ManuallyConfirmed"', "", True),
        ("", ' state="new"', False),
        ("", ' state="needs-adaptation"', False),
        ("", ' state-qualifier="fuzzy-match"', False),
        (' translate="no"', "", False),
        (' mq:status="PartiallyEdited"', "", False),
    ],
)
def test_states(save_text, unit_attributes, target_attributes, is_approved):
    unit = format_unit("sun", f"<target{target_attributes}>Sonne</target>", unit_attributes)
    path = save_text("a.xlf", format_version_1(unit))
    assert read_pairs([path]) == (["sun"], ["Sonne" if is_approved else ""])
    assert not open_document(path).extract_units()


def test_segments_pair_by_mid_with_studio_states(save_text, read_units):
    unit = format_unit(
        "A. B. C.",
        f"<seg-source>{format_markers('A.', 'B.', 'C.')}</seg-source><target>"
        '<mrk mtype="seg" mid="3">c</mrk><g id="1"><mrk mtype="seg" mid="1">a</mrk></g>'
        '<mrk mtype="seg" mid="2">b</mrk></target><alt-trans><target>z</target></alt-trans>'
        '<sdl:seg-defs><sdl:seg id="2" conf="Draft"/></sdl:seg-defs>',
    )
    assert read_units(save_text("a.sdlxliff", format_version_1(unit))) == [("A.", "a"), ("C.", "c")]


@pytest.mark.parametrize(
    ("markup", "expected"),
    [
        ('a<mrk mtype="x-sdl-deleted">x</mrk><mrk mtype="x-sdl-added">b</mrk>', "ab"),
        ('a<mrk mtype="x-mq-tc" mq:tctype="del">x</mrk>', "a"),
        ('a<x id="1" ctype="lb"/>b', "a b"),
        ('a<ph id="1">&lt;br /&gt;</ph>b', "a b"),
        ('a<ph id="1" equiv="&#9;"/>b', "a b"),
        ('a<cp hex="000A"/>b', "a b"),
        ('a <mrk mtype="protected">b</mrk><ph id="1">{0}</ph><!-- c --><![CDATA[<d>]]>', "a b<d>"),
    ],
)
def test_plain_text_of_inline_elements(save_text, markup, expected):
    unit = format_unit("s", f"<target>{markup}</target>")
    assert read_pairs([save_text("a.mqxliff", format_version_1(unit))]) == (["s"], [expected])


def test_target_codes_take_the_indices_of_the_source(save_text):
    unit = format_unit(
        '<g id="a">x</g><bx id="b"/><g id="c">y<ex id="b"/></g>',
        '<target><g id="c">y</g><x id="new"/><g id="a">x</g></target>',
    )
    [pair] = ParallelReader([save_text("a.xlf", format_version_1(unit))]).iter_units()

    def list_codes(content):
        return [f"{item.role} {item.index}" for item in content if isinstance(item, InlineCode)]

    assert list_codes(pair.unit.source) == [
        *("open 0", "close 0", "standalone 1", "open 2", "standalone 3", "close 2")
    ]
    assert list_codes(pair.target) == ["open 2", "close 2", "standalone 5", "open 0", "close 0"]


CODES = (
    '{}<g id="1">{}</g><x id="2" ctype="lb"/>{}'
    '<x id="3" equiv-text=" "/>{}<ph id="4">&lt;i&gt;</ph>'
)
SEGMENTED = f"<seg-source>{format_markers('a', 'b')}</seg-source>"
DEFINITIONS = '<sdl:seg-defs><sdl:seg id="1" locked="true"/><sdl:seg id="2"{}/></sdl:seg-defs>'


@pytest.mark.parametrize(
    ("source", "before", "after"),
    [
        ("a &amp; ü", "<note>n</note>", f"<target {REVIEW}>A &amp; Ü</target><note>n</note>"),
        ("a", "<target />", f"<target {REVIEW}>A</target>"),
        ("a", "<target state='new'>a</target>", f"<target {REVIEW}>A</target>"),
        ("a", "<target state='final'/>", "<target state='final'/>"),
        (CODES.format(*"abcd"), "", f"<target {REVIEW}>{CODES.format(*'ABCD')}</target>"),
        ("a b", SEGMENTED, f"{SEGMENTED}<target {REVIEW}>{format_markers('A', 'B')}</target>"),
        (
            "a b",
            f"{SEGMENTED}<target>{format_markers('x')}</target>",
            f"{SEGMENTED}<target {REVIEW}>{format_markers('x', 'B')}</target>",
        ),
        (
            "a b",
            f"{SEGMENTED}<target>{format_markers('', '')}</target>{DEFINITIONS.format('')}",
            f"{SEGMENTED}<target>{format_markers('', 'B')}</target>"
            + DEFINITIONS.format(' conf="Draft" origin="mt" origin-system="heedful"'),
        ),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_version_1_is_filled_in_place(save_text, fill_document, encoding, source, before, after):
    approved = format_unit("é&#233;", "<target  state='translated' >ok</target >")

    def format_file(remainder):
        return format_version_1(approved, format_unit(source, remainder)).replace("\n", "\r\n")

    output = fill_document(save_text("a.xlf", format_file(before), encoding))
    assert output == format_file(after).encode(encoding)


def test_markers_without_mid_pair_in_order(save_text, fill_document):
    markers = '<mrk mtype="seg">{}</mrk><mrk mtype="seg">{}</mrk>'
    source, target = markers.format("a", "b"), markers.format("", "")
    unit = format_unit("ab", f"<seg-source>{source}</seg-source><target>{target}</target>")
    output = fill_document(save_text("a.xlf", format_version_1(unit)))
    assert f"{markers.format('A', 'B')}</target>" in output.decode()


def test_version_2_is_filled_in_place(save_text, fill_document, read_units):
    source = '<source xml:space="preserve"><pc id="1">a</pc><cp hex="0001"/></source>'
    path = save_text("a.xlf", format_version_2(f"<segment>\n  {source}</segment>", ""))
    expected = format_version_2(
        '<segment state="initial" subState="heedful:needs-review-translation-memory">'
        f"\n  {source}\n  {source.replace('source', 'target').replace('>a<', '>A<')}</segment>"
    )
    assert fill_document(path, is_from_memory=True).decode() == expected
    assert read_units(save_text("b.xlf", expected)) == []
    with pytest.raises(HeedfulError, match="trgLang"):
        open_document(path)


def test_unencodable_text_becomes_character_references(save_text, fill_document):
    text = '<?xml version="1.0" encoding="ISO-8859-1"?>' + format_version_1(format_unit("é"))
    output = fill_document(save_text("a.xlf", text, "latin-1"), lambda text: "é€")
    assert ">é&#8364;</target>".encode("latin-1") in output


def test_only_files_of_the_given_language_are_filled(save_text):
    french_file = f'<file target-language="fr"><body>{format_unit("b")}</body></file></xliff>'
    path = save_text("a.xlf", format_version_1(format_unit("a")).replace("</xliff>", french_file))
    assert [unit.source for unit in open_document(path, "en", "fr-CA").extract_units()] == [("b",)]
    with pytest.raises(HeedfulError, match="target language is de, but the model's is it"):
        open_document(path, "en", "it")
    with pytest.raises(HeedfulError, match=r"several target languages \(de, fr\)"):
        open_document(path)


@given(st.text(st.sampled_from("a<>&\"']\n\r\t😀"), min_size=1))
def test_any_translation_stays_text(tmp_path_factory, fill_document, target):
    path = tmp_path_factory.getbasetemp() / "round-trip.xlf"
    path.write_text(format_version_1(format_unit("a")))
    root = ElementTree.fromstring(fill_document(path, lambda text: target))
    assert root.findtext(".//{*}target") == target
