"""What all monolingual text formats share, and plain text."""

import gzip
import random

import pytest

from heedful.errors import HeedfulError
from heedful.formats import spliced_text
from heedful.formats.registry import DOCUMENT_EXTENSIONS, is_document, open_document

SAMPLES = {
    "a.html": "<html lang=en><p title=a>b &eacute;\r\n <b>c</b><br><i translate=no>d</i><li>e</p>",
    "a.md": '# a\n\n> b *c*  \n> ![d](e "f") [g][] <b\n> id=h>i</b> \\* é\n\n|j|\n|-|\n\n[g]: k',
    "a.srt": "1\n00:00:01,000 --> 00:00:02,000\n<i>a b</i>\n\n2\n0:0:2,0 --> 0:0:3,0\n<i>c</i>\nd.",
    "a.vtt": "WEBVTT\n\nid\n00:01.000 --> 00:02.000\n<v a><b>c\n\n00:02.000 --> 00:03.000\nd</b>.",
    "a.json": '{"a": ["b\\u00e9", {"c": "d\\n"}], "e": 1}',
    "a.yml": "en:\n  a: &b c é\n  d: [*b, 'e']\n  f: >\n    g\n    h\n  ? [i]\n  : !!str j\n",
    "a.txt": "Title\n\n  1. a  b\tc\n",
}
ALIAS_BOMB = "a0: &a0 [x, x]\n" + "".join(
    f"a{level + 1}: &a{level + 1} [*a{level}, *a{level}]\n" for level in range(40)
)


@pytest.mark.parametrize("name", SAMPLES)
def test_mutated_files_are_refused_or_rewritten(save_text, fill_document, name):
    generator, accepted_count = random.Random(0), 0
    for _ in range(150):
        characters = list(SAMPLES[name])
        for _ in range(generator.randrange(4)):
            start = generator.randrange(len(characters))
            replacement = generator.choices(SAMPLES[name], k=generator.randrange(3))
            characters[start : start + generator.randrange(3)] = replacement
        path = save_text(name, "".join(characters))
        try:
            assert fill_document(path, str) == path.read_bytes()
        except HeedfulError:
            continue
        accepted_count += 1
        path.write_bytes(fill_document(path, lambda text: text.replace("c", "xyz")))
        open_document(path)
    assert accepted_count > 40


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.html", '<p>a\n<a href="b', "a.html:2: the file ends inside this tag"),
        ("a.html", "<div>" * 600, "nested over 512 deep"),
        ("a.html", "a\n\0", "a.html:2: a NUL character"),
        ("a.md", ">" * 600 + " a", "nested over 512 deep"),
        ("a.md", "a\nb\né", "a.md:3: not valid utf-8"),
        ("a.srt", "1\n00:00:01,000 -> 00:00:02,000\na", "a.srt:2: expected a cue timing"),
        ("a.vtt", "00:01.000 --> 00:02.000\na", "starts with the line WEBVTT"),
        ("a.vtt", "WEBVTT\n\n00:01.000 --> x\na", "a.vtt:3: expected a cue timing"),
        ("a.json", '{\n"a": "b",', "a.json:2: not valid JSON"),
        ("a.json", "[" * 300 + "]" * 300, "nested over 200 deep"),
        ("a.json", "[" * 1_000_000, "nested over 200 deep"),
        ("a.yml", "a: b\nc: d: e", "a.yml:2: not valid YAML"),
        ("a.yml", "a: b\nc: \x07", "a.yml:2: not valid YAML"),
        ("a.yml", "[" * 300 + "]" * 300, "nested over 200 deep"),
        ("a.yml", ALIAS_BOMB, "aliases expand"),
        ("a.docx", "text", "not a valid DOCX file"),
        ("a.docx", "\xd0\xcf\x11\xe0", "encrypted or in the .doc format"),
    ],
    ids=lambda value: ascii(value[:12]),
)
def test_invalid_files_are_refused(save_text, name, text, message):
    with pytest.raises(HeedfulError, match=message):
        open_document(save_text(name, text, "latin-1"))


def test_the_size_limit_applies_after_decompression(tmp_path):
    path = tmp_path / "a.md.gz"
    path.write_bytes(gzip.compress(b"a" * (spliced_text.MAX_TEXT_BYTES + 1), 1))
    with pytest.raises(HeedfulError, match="larger than 32 MiB"):
        open_document(path)


def test_plain_text_joins_wrapped_lines(save_text, read_sources, fill_document):
    text = (
        "Title\r\nsubtitle\r\n\r\n"
        "  - This item is long enough to have been wrapped\r\n    by an editor.\r\n"
        "  - Name\tValue\r\n"
    )
    path = save_text("a.txt", text)
    assert ".txt" in DOCUMENT_EXTENSIONS
    assert not is_document(path)
    assert read_sources(path) == [
        "Title",
        "subtitle",
        "This item is long enough to have been wrapped by an editor.",
        "Name",
        "Value",
    ]
    assert fill_document(path).decode() == text.upper()
