"""Sentence alignment: its search against enumeration, and the command on real file formats."""

import itertools
import json
import math
from random import Random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from lxml import etree

import heedful
from heedful.alignment.sentences.band import Band
from heedful.alignment.sentences.lattice import SHAPES, Lattice
from heedful.formats.parallel import read_pairs
from heedful.text.content import InlineCode, get_plain_text
from heedful.text.content_slices import join_contents, split_content

ENGLISH = [
    "The museum opened in 1987 in Lisbon.",
    "It has 240 paintings, 31 sculptures and a large library about the history of Portugal.",
    "Is the entrance free?",
    "Visitors pay 12 euros, but students and children pay nothing on Sundays.",
]
FRENCH = [
    "Le musée a ouvert en 1987 à Lisbonne.",
    "Il possède 240 peintures et 31 sculptures.",
    "Il a aussi une bibliothèque sur l'histoire du Portugal.",
    "L'entrée est-elle gratuite ?",
    "Les visiteurs paient 12 euros, mais les étudiants et les enfants ne paient rien le dimanche.",
]
EXPECTED_INDICES = ["[0]:[0]", "[1]:[1, 2]", "[2]:[3]", "[3]:[4]"]


def iter_paths(node):
    """Yield each sequence of (end node, shape index) from (0, 0) to `node`."""
    if node == (0, 0):
        yield []
    for shape, (height, width) in enumerate(SHAPES):
        if height <= node[0] and width <= node[1]:
            for path in iter_paths((node[0] - height, node[1] - width)):
                yield [*path, (node, shape)]


def test_posteriors_equal_enumeration():
    lattice = Lattice(
        Band.from_path(np.array([(0, 0), (3, 4)]), 9), (np.array([0, 3]), np.array([0, 4]))
    )
    scores = np.random.default_rng(0).normal(size=(20, len(SHAPES))).astype(np.float32)
    expected, partition = np.zeros(scores.shape), 0
    for path in iter_paths((3, 4)):
        edges = [(5 * row + column, shape) for (row, column), shape in path]
        gap_count = sum(key for key, _ in itertools.groupby(shape < 2 for _, shape in edges))
        weight = math.exp(sum(float(scores[edge]) for edge in edges) - 1.5 * gap_count)
        partition += weight
        for edge in edges:
            expected[edge] += weight
    posteriors, log_partition = lattice.compute_posteriors(scores, -1.5)
    assert log_partition == pytest.approx(math.log(partition))
    np.testing.assert_allclose(posteriors, expected / partition, atol=1e-6)


@given(st.lists(st.tuples(st.integers(0, 30), st.integers(0, 30)), max_size=5), st.integers(1, 4))
def test_band_contains_its_path_and_transposes(steps, radius):
    path = np.cumsum([(0, 0), (1, 0), *filter(any, steps)], 0)
    band = Band.from_path(path, radius)
    assert (band.find_nodes(*path.T) >= 0).all()
    nodes = set(zip(*band.get_nodes(), strict=True))
    assert nodes == set(zip(*band.transpose_axes().get_nodes()[::-1], strict=True))


@given(*[st.lists(st.text("ab .。猫1\u200b", max_size=12), max_size=8)] * 2)
def test_each_sentence_is_in_one_group_in_order(sources, targets):
    groups = heedful.align_sentences(sources, targets).groups
    for sentences, attribute in (sources, "source_indices"), (targets, "target_indices"):
        actual = [index for group in groups for index in getattr(group, attribute)]
        assert actual == [index for index, text in enumerate(sentences) if text.strip()]
    assert all(0 <= group.score <= 1 for group in groups)


def test_missing_chapter_is_skipped_without_shared_words():
    """The chapter is wider than the search band, and the two scripts share no token."""
    rng = Random(0)
    latin = ["".join(rng.choices("bcdfglmnprstaeiou", k=rng.randint(3, 8))) for _ in range(3000)]
    han = [chr(0x4E00 + 2 * index) + chr(0x4E01 + 2 * index) for index in range(3000)]
    weights = list(itertools.accumulate(1 / (rank + 5) for rank in range(3000)))
    sentences = [
        rng.choices(range(3000), cum_weights=weights, k=rng.randint(3, 18)) for _ in range(1600)
    ]
    kept_indices = [*range(600), *range(1000, 1600)]
    alignment = heedful.align_sentences(
        [" ".join(latin[word] for word in words) + "." for words in sentences],
        ["".join(han[word] for word in sentences[index]) + "。" for index in kept_indices],
    )
    expected = {((source,), (target,)) for target, source in enumerate(kept_indices)}
    actual = {(pair.source_indices, pair.target_indices) for pair in alignment.pairs}
    assert len(actual & expected) > 0.98 * len(expected)
    assert len(actual - expected) < 0.02 * len(expected)


def test_indices_count_blank_lines(run_cli, write_file):
    source, target = write_file("a.en", ENGLISH), write_file("a.fr", FRENCH)
    assert (
        run_cli("align-sentences", source, target, "--segmented", "--indices").lines
        == EXPECTED_INDICES
    )
    write_file("a.en", ["", *ENGLISH])
    assert (
        run_cli("align-sentences", source, target, "--segmented", "--indices").lines[0] == "[1]:[0]"
    )


@pytest.mark.parametrize("suffix", ["tmx", "tsv", "csv", "jsonl"])
def test_paragraphs_are_split_and_written_pairs_are_read_back(run_cli, write_file, suffix):
    source, target = (
        write_file("a.en.txt", [" ".join(ENGLISH)]),
        write_file("a.fr.md", [" ".join(FRENCH)]),
    )
    result = run_cli("align-sentences", source, target, "-o", f"pairs.{suffix}")
    assert result.code == 0 and result.err.splitlines()[-1].startswith("4 pairs")
    path = source.with_name(f"pairs.{suffix}")
    assert read_pairs([path]) == (ENGLISH, [FRENCH[0], " ".join(FRENCH[1:3]), *FRENCH[3:]])
    assert "score" in path.read_text()


def test_directories_give_tmx_with_matching_codes(run_cli, tmp_path):
    copied_text = "This paragraph about the opening hours was never translated at all."
    for language, sentences in ("en", ENGLISH), ("fr", FRENCH):
        (tmp_path / language).mkdir()
        body = " ".join(sentences).replace("1987", "<b>1987</b>")
        (tmp_path / language / f"visit.{language}.html").write_text(
            f"<p>{body}</p><p>{copied_text}</p>"
        )
    (tmp_path / "en/extra.md").write_text("Only in English.")
    result = run_cli("align-sentences", "en", "fr", "-o", "memory.tmx")
    assert "extra.md" in result.err and "1 untranslated" in result.err
    units = etree.parse(tmp_path / "memory.tmx").findall(".//tu")
    assert len(units) == 4
    assert [(code.get("x"), code.tail) for code in units[0].iter("bpt")] == [("1", "1987")] * 2
    assert all(0.5 < float(unit.findtext("prop")) <= 1 for unit in units)


def test_messages_pair_by_key(write_file):
    source = write_file(
        "en.yml", ["en:", "  open: Open it", "  close: Close it", "  quit: Quit now"]
    )
    target = write_file("de.yml", ["de:", "  close: Zumachen", "  open: Aufmachen"])
    alignment = heedful.align_sentences(source, target)
    assert alignment.languages == ("en", "de")
    actual = [(group.source, group.target) for group in alignment.groups]
    assert actual == [("Open it", "Aufmachen"), ("Close it", "Zumachen"), ("Quit now", "")]


def test_codes_that_cross_a_sentence_boundary_become_standalone():
    content = ("One ", InlineCode("open", 0), "two. Three", InlineCode("close", 0), " four.")
    parts = split_content(content, [9])
    assert join_contents(parts) == content
    assert join_contents(parts[1:]) == ("Three", InlineCode("standalone", 0), " four.")
    assert get_plain_text(join_contents([("一。",), ("二。",)])) == "一。二。"


def test_encoder_and_threshold(run_cli, write_file, encoder_directories):
    paths = write_file("a.en", ENGLISH), write_file("a.fr", FRENCH)
    run_cli("align-sentences", *paths, "--encoder", encoder_directories[0], "-o", "all.jsonl")
    scores = [
        json.loads(line)["score"]
        for line in paths[0].with_name("all.jsonl").read_text().splitlines()
    ]
    assert len(scores) == 4
    result = run_cli(
        "align-sentences",
        *paths,
        "--encoder",
        encoder_directories[0],
        "--threshold",
        min(scores) + 1e-4,
    )
    assert result.lines[0] == "source\ttarget\tscore" and len(result.lines) == 4


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        ("a.txt b.txt -o out.tmx", 2, "--from and --to"),
        ("a.txt b.txt -o b.txt", 2, "b.txt"),
        ("a.txt a.txt", 2, "both the source and the target"),
        ("a.txt .", 2, "is a directory"),
        ("a.txt missing.txt", 1, "missing.txt"),
        ("a.txt c.pdf", 1, "PDF"),
        ("a.txt empty.txt", 1, "empty.txt"),
        ("a.txt b.txt --threshold 2", 2, "--threshold"),
    ],
)
def test_bad_input_is_refused(run_cli, write_file, arguments, code, message):
    for name, lines in {
        "a.txt": ENGLISH,
        "b.txt": FRENCH,
        "c.pdf": FRENCH,
        "empty.txt": [],
    }.items():
        write_file(name, lines)
    result = run_cli("align-sentences", *arguments.split())
    assert result.code == code and message in result.err
