"""What the parser protects, and where it divides a message."""

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from heedful.text.content import InlineCode
from heedful.text.markup import split_markup
from heedful.translation.assembly import assemble_message
from heedful.translation.markers import MARKER
from heedful.translation.message import parse_message

VOCABULARY = frozenset({"format", "snap", "edge", "exit"})


def list_spans(text, syntax=()):
    message = parse_message((text,), VOCABULARY, syntax)
    markers = [marker for block in message.blocks for marker in MARKER.findall(block.text)]
    return ["".join(message.table.expand_markers(marker)) for marker in markers]


def list_blocks(text):
    message = parse_message((text,), VOCABULARY)
    return [message.table.expand_without_tags(block.text) for block in message.blocks]


SPANS = [
    "%s", "%-10.3f", "%2$s", "%(live_count)s", "%<PRIu64>", "%.*ls", "%%", "%1", "%L2", "%@",
    "{}", "{0}", "{name!r:>10}", "{{ user.name }}", "{% load static %}", "${HOME}", "$PATH", "$1",
    "%{count}", "#{value}", "{n, number, percent}", "[X5X]", "%APPDATA%", ":attribute",
    "<%= title %>", "https://example.org/a_(b)?c=d&e=f#g", "www.example.com", "ann.lee@example.org",
    "/usr/local/bin", "~/.config/app", "./run.sh", "C:\\Users\\new", "src/main.c", "*.txt",
    "setup.cfg", "my-file.tar.gz", ".gitignore", "--read-timeout=SECS", "-v", "-h, --help",
    "--[no-]color", "--color[=WHEN]", "&amp;", "&#8364;", "`rm -rf x`", "<code>a = b + 1</code>",
    '<span translate="no">New Moon</span>', "snap_edge", "MAX_SIZE", "getName()", "std::vector",
    "camelCase", "List<String>", "<file>", "<Enter>", "a<b", "R&D", "C++", "Ctrl+Shift+S", "-25",
    "+3.5", "25%", "70 %", "250mg", "35 €", "$4.99", "-15 °C", "42 km", "1,024 MB", "12:30",
    "10-20", "456, 202, 311, 688", "v1.2.3", "3129903a", "%dx%d", "<b>%s</b>", "#12",
]  # fmt: skip


@pytest.mark.parametrize("span", SPANS)
def test_a_span_is_protected_whole(span):
    assert list_spans(f"The cat sees {span} today.") == [span]
    assert list_spans(f"The cat sees ({span}).") == [span]
    assert list_spans(f"The cat sees {span}.") == [span]


@pytest.mark.parametrize(
    "text",
    [
        "Read and/or write, e.g. z.B. on a well-known e-mail - or not.",
        "Drag & drop... It's “fine” (really)!",
        "Ein- und Ausgabe, d.h. alles",
    ],
)
def test_ordinary_text_is_not_protected(text):
    assert list_spans(text) == []


def test_a_declared_syntax_makes_a_space_a_flag():
    assert list_spans("Width % d here", ["c"]) == ["% d"]
    assert list_spans("Width % d here") == ["%"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("A dog\nA cat\r\nA car", ["A dog", "A cat", "A car"]),
        ("red\ngreen", ["red", "green"]),
        ("<li>A dog</li><li>A cat</li>", ["A dog", "A cat"]),
        ("One<br>Two\\nThree", ["One", "Two", "Three"]),
        ("  -q,  --quiet     say nothing\n", ["say nothing"]),
        ("Name\tSize", ["Name", "Size"]),
        ("<script>var dog;</script>A dog", ["A dog"]),
        ("- first item", ["first item"]),
        ("<i>One.\nTwo</i>", ["One.", "Two"]),
        ("This sentence is long enough to be wrapped\n  at a margin.",
         ["This sentence is long enough to be wrapped at a margin."]),
        ("M&auml;d\u00adchen isn&#39;t\u200b a\u200cb", ["Mädchen isn't a\u200cb"]),
    ],
)  # fmt: skip
def test_layout_divides_blocks(text, expected):
    assert list_blocks(text) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [("_Draft", "Draft"), ("E_xit", "Exit"), ("for_mat", "format"), ("Next &tab", "Next tab"),
     ("~Save as", "Save as"), ("&OK", "OK"), ("開く(&O)", "開く")],
)  # fmt: skip
def test_an_accelerator_is_taken_out(text, expected):
    [block] = parse_message((text,), VOCABULARY).blocks
    assert (block.text, bool(block.accelerator)) == (expected, True)


@pytest.mark.parametrize("text", ["if a<b and c>d", "List<String>", "git add <file>", "<Enter> am"])
def test_angle_brackets_without_tag_syntax_are_text(text):
    assert split_markup(text) == (text, [])


FRAGMENTS = [
    *SPANS, *"<>{}%&_\\'\"#$.,- \n\t\u00a0\ue000\U000f0001", "cat", "The dog", "<b>", "</b>", "<p>",
    "</p>", "<br/>", "{n, plural, one {", "} other {", "}}", "😀", "東京", "&nbsp;", "e\u0301",
]  # fmt: skip
CODES = InlineCode("open", 0), InlineCode("close", 0), InlineCode("standalone", 1)


@settings(max_examples=400)
@example(["a", "b", "<b>c", "d\n</b>"])
@example(["a", "b", "<b>c", "d</b>"])
@given(
    st.lists(st.lists(st.sampled_from(FRAGMENTS), min_size=1).map("".join), min_size=4, max_size=4)
)
def test_parsing_loses_nothing(texts):
    content = (texts[0], CODES[0], texts[1], CODES[2], texts[2], CODES[1], texts[3])
    for source in (content, texts[:1]):
        message = parse_message(tuple(source), VOCABULARY)
        assert assemble_message(message, {}) == tuple(source)
