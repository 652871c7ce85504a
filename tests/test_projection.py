"""Projection of inline tags and BIO labels through given links."""

import itertools
import random
import re
import subprocess
import sys
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st

from heedful import links
from heedful.text.markup import split_markup
from heedful.text.tokens import Sentence


def parse_links(text):
    return [tuple(map(int, link.split("-"))) for link in text.split()]


def parse_xml(line):
    return ElementTree.fromstring(f"<root>{line}</root>")


@pytest.mark.parametrize(
    ("source", "pharaoh", "expected"),
    [
        ("<i>the <a>black</a> cat</i><br/>", "0-0 1-2 2-1", "<i>le chat <a>noir</a></i><br/>"),
        ("Click <b>Save</b>", "0-0", "Klicken Sie dann auf <b>Speichern</b>"),
        ("Click <b>Save</b>.", "", "Klicken Sie auf <b>Speichern</b>."),
        ("<b>Open</b> the file", "1-0 2-1", "Die Datei <b>öffnen</b>"),
        ("<b>Open</b> it", "1-0 1-1", "<b>Öffne</b> es"),
        ("<b>red</b> <i>car</i>", "0-0 1-0", "<b>rotes</b> <i>Auto</i>"),
        ("<b>file</b> <i>name</i>", "0-0 1-0", "<b><i>Dateiname</i></b>"),
    ],
)
def test_pairs_enclose_target_words(source, pharaoh, expected):
    projection = links.project(source, re.sub("<.*?>", "", expected), parse_links(pharaoh))
    assert (projection.output, projection.unplaced) == (expected, [])


@pytest.mark.parametrize(
    ("source", "target", "pharaoh", "expected"),
    [
        ("Delete <x/> files?", "Dateien löschen?", "0-1 1-0", "<x/> Dateien löschen?"),
        ("Delete <x/> files?", "Lösche Dateien?", "0-0 1-1", "Lösche <x/> Dateien?"),
        ("Delete <x/>files", "Lösche Dateien", "0-0 1-1", "Lösche <x/>Dateien"),
        ("Delete<x/> files", "Lösche Dateien", "0-0 1-1", "Lösche<x/> Dateien"),
        ("Delete <x/><y/> it", "Lösche es", "0-0 1-1", "Lösche <x/><y/> es"),
        ("Delete <x/> <y/> it", "Lösche es", "0-0 1-1", "Lösche <x/> <y/> es"),
        ("Delete <x/>?", "Lösche?", "0-0", "Lösche <x/>?"),
        ("Delete it<x/>?", "Lösche es?", "0-0 1-1", "Lösche es<x/>?"),
        ("Delete <x/>", "Lösche", "0-0", "Lösche <x/>"),
        ("<x/> files", "Dateien", "0-0", "<x/> Dateien"),
    ],
)
def test_standalone_tags_keep_their_spacing(source, target, pharaoh, expected):
    assert links.project(source, target, parse_links(pharaoh)).output == expected


def test_span_includes_unlinked_characters_of_its_word():
    projection = links.project("Open <b>settings</b>", "打开设置。", [(0, 0), (0, 1), (1, 2)], True)
    assert projection.output == "打开<b>设置</b>。"


def test_empty_target_reports_its_pairs():
    projection = links.project("<b>Save</b> <x/>", "", [])
    assert (projection.output.replace(" ", ""), projection.unplaced) == ("<b></b><x/>", ["<b>"])


@given(st.data(), st.integers(1, 8), st.randoms(use_true_random=False))
def test_tags_are_preserved_non_empty_and_outside_words(data, target_length, rng):
    indices = st.tuples(st.integers(0, 5), st.integers(0, target_length - 1))
    tag_names = (f"t{index}" for index in itertools.count())

    def add_markup(words):
        split = rng.randrange(len(words))
        text = (
            f"{add_markup(words[:split])} {add_markup(words[split:])}" if split else " ".join(words)
        )
        tag = next(tag_names)
        return rng.choice([text, f"<{tag}>{text}</{tag}>", f"<{tag}/>{text}", f"{text} <{tag}/> "])

    def get_parents(line):
        return {child.tag: node.tag for node in parse_xml(line).iter() for child in node}

    def get_non_empty_tags(line):
        return {node.tag for node in parse_xml(line).iter() if "".join(node.itertext()).strip()}

    source, target = add_markup(["aa"] * 6), " ".join(["zz"] * target_length)
    output = links.project(source, target, data.draw(st.sets(indices, max_size=9))).output
    assert get_parents(output).keys() == get_parents(source).keys()
    if target_length >= 6:
        assert get_parents(output) == get_parents(source)
    assert get_non_empty_tags(output) == get_non_empty_tags(source)
    assert re.sub("<.*?>", " ", output).split() == target.split()


def test_thousands_of_tags():
    source = " ".join(["<b>a</b> b"] * 3000)
    diagonal = [(index, index) for index in range(6000)]
    assert links.project(source, " ".join(["a b"] * 3000), diagonal).output == source
    nested = "<b>a " * 2000 + "</b>" * 2000
    assert links.project(nested, "a " * 2000, diagonal[:2000]).output.count("<b>a") == 2000


def test_labels_follow_links():
    projection = links.project_labels(
        ["O", "B-LOC", "I-LOC", "B-TIME"], 3, parse_links("0-0 1-2 2-1")
    )
    assert projection.output == ["O", "B-LOC", "I-LOC"]
    assert projection.unplaced == ["B-TIME at token 3"]


def test_projection_does_not_import_numba():
    script = "import sys, heedful.links.projection; sys.exit('numba' in sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_span_does_not_cross_an_unmatched_bracket():
    projection = links.project(
        "Click <b>Save</b>", "[保存] をクリック", parse_links("0-5 1-1 1-2 1-4"), True
    )
    assert projection.output == "<b>[保存]</b> をクリック"


def test_random_markup_loses_no_tag_or_text():
    rng = random.Random(0)
    words = ["ab", " ", " ", ".", "(", ")", "[", "]", "設", "定", "を", "\n"]
    for _ in range(3000):
        source = "".join(rng.choices([*words, "<b>", "</b>", "<i>", "</i>", "<x/>"], k=12))
        target = "".join(rng.choices(words, k=rng.randrange(10)))
        tokenize = rng.random() < 0.5
        source_length, target_length = (
            len(Sentence.from_text(split_markup(text)[0], tokenize).spans)
            for text in (source, target)
        )
        cells = itertools.product(range(source_length), range(target_length))
        pair_links = [cell for cell in cells if rng.random() < 0.2]
        output = links.project(source, target, pair_links, tokenize).output
        tags = [
            tag for element in split_markup(source)[1] for tag in (element.opening, element.closing)
        ]
        assert sorted(re.findall("<.*?>", output)) == sorted(filter(None, tags))
        assert re.sub(r"<.*?>| ", "", output) == target.replace(" ", "")


@pytest.mark.parametrize(
    ("source", "pharaoh", "expected"),
    [
        ("the <b>Nimbus</b> app", "0-0 1-1 2-1", "die <b>Nimbus</b>-Anwendung"),
        ("the <b>iOS</b> app", "0-0 1-1 2-1", "die <b>iOS</b>-Anwendung"),
        ("click <b>Send</b> now", "0-0 1-2 2-3", 'klicke auf "<b>Senden</b>" jetzt'),
        ("<b>size in bytes</b> is", "0-0 2-1 3-2", "<b>Größe (Bytes)</b> ist"),
        ("go <b>Next &gt;</b> now", "0-0 1-1 2-2 3-3", "geh <b>Weiter &gt;</b> jetzt"),
        ("open <b>%s</b>.", "0-1 1-0", "<b>%s</b> öffnen."),
        ("<b>one </b>two", "0-0 1-1", "<b>eins </b>zwei"),
        ("use <a>File</a><b>Save</b>", "0-0 1-1", "nutze <a>Datei</a><b>Speichern</b>"),
        ("an <x/>e-mail", "0-0 1-1", "eine <x/>E-Mail"),
        ("send <x/> mail", "0-0 1-1", "sende <x/> E-Mail"),
    ],
)
def test_span_boundaries_within_whitespace_tokens(source, pharaoh, expected):
    target = " ".join(re.sub("<.*?>", "", expected).split())
    assert links.project(source, target, parse_links(pharaoh)).output == expected


def test_weak_links_decide_a_span():
    source, target = "see <b>green tea</b> here", "siehe hier grüner Tee"
    strong_links = [(0, 0, 1.0), (2, 3, 0.9), (3, 1, 1.0)]
    outputs = [
        links.project(source, target, [*strong_links, *weak_links]).output
        for weak_links in ([(1, 2, 0.3)], [(3, 2, 0.3)])
    ]
    assert outputs == ["siehe hier <b>grüner Tee</b>", "siehe hier grüner <b>Tee</b>"]


def test_linked_span_has_balanced_brackets():
    rng = random.Random(0)

    def generate_phrase(depth):
        words = [generate_phrase(depth - 1) if depth else "zz" for _ in range(rng.randint(1, 3))]
        return rng.choice(["{}", "({})", "[{}]", "«{}»"]).format(" ".join(words))

    for _ in range(300):
        target = f"zz {generate_phrase(2)}"
        indices = range(len(target.split()))
        pair_links = [(rng.randrange(3), index) for index in indices if rng.random() < 0.7]
        output = links.project("aa <b>bb</b> cc", target, pair_links).output
        content = re.sub("[z ]", "", parse_xml(output)[0].text)
        for _ in range(3):
            content = re.sub(r"\(\)|\[\]|«»", "", content)
        assert not content, output


def test_model_trained_on_tagged_text_projects_onto_compounds(run_cli, write_file):
    rng = random.Random(0)
    source_words, target_words = (
        ["".join(rng.choices(letters, k=6)) for _ in range(20)] for letters in ("abdef", "mnopr")
    )
    sentences = [rng.sample(range(20), 5) for _ in range(300)]
    sides = [
        [" ".join(f'<g id="1">{words[index]}</g>' for index in order(ids)) for ids in sentences]
        for words, order in ((source_words, list), (target_words, reversed))
    ]
    paths = write_file("train.source", sides[0]), write_file("train.target", sides[1])
    assert run_cli("train", "align", *paths, "--out", "model").code == 0
    source = "<b>{}</b> {} {}".format(*source_words)
    expected = "{1}-<b>{0}</b> {2}".format(*target_words)
    pairs = [f"{source} ||| {target}" for target in (re.sub("<.*?>", "", expected), expected)]
    result = run_cli("links", "project", write_file("pairs", pairs), "--model", "model")
    assert result.lines == [expected] * 2
