import itertools
import json
import math
import sys
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st

from heedful import links

link_sets = st.sets(st.tuples(st.integers(0, 5), st.integers(0, 5)), max_size=9)
FILTER_OUTPUTS = "--kept", "kept", "--rejected", "rejected"


def format_tmx(units):
    """`units` map language tags to the XML of segments."""
    body = "".join(
        "<tu>"
        + "".join(f'<tuv xml:lang="{tag}"><seg>{text}</seg></tuv>' for tag, text in unit.items())
        + "</tu>"
        for unit in units
    )
    return [f'<tmx version="1.4"><header srclang="en"/><body>{body}</body></tmx>']


@pytest.mark.parametrize(
    ("method", "expected"),
    [
        ("intersect", "0-0"),
        ("grow-diag", "0-0 1-1 1-2"),
        ("grow-diag-final-and", "0-0 1-1 1-2 3-3"),
        ("grow-diag-final", "0-0 0-5 1-1 1-2 3-3 3-4 5-0"),
        ("union", "0-0 0-5 1-1 1-2 3-3 3-4 5-0"),
    ],
)
def test_symmetrize_matches_the_output_of_atools(run_cli, write_file, method, expected):
    forward = write_file("forward", ["0-0 0-5 1-1 3-3", ""])
    reverse = write_file("reverse", ["0-0 1-2 3-4 5-0 ||| -3.2", ""])
    result = run_cli("links", "symmetrize", forward, reverse, "--method", method)
    assert result.lines == [expected, ""]


@given(st.lists(st.tuples(link_sets, link_sets), max_size=3), st.sampled_from([0, 1, 2]))
def test_symmetrize_matches_a_reference_implementation(pairs, min_unlinked):
    def symmetrize_pair(forward, reverse):
        accepted = forward & reverse

        def count_unlinked(link):
            return sum(all(link[side] != other[side] for other in accepted) for side in (0, 1))

        for _ in forward | reverse:
            for link in sorted(forward | reverse):
                if count_unlinked(link) and any(math.dist(link, other) < 2 for other in accepted):
                    accepted.add(link)
        for link in [*sorted(forward), *sorted(reverse)] if min_unlinked else ():
            if count_unlinked(link) >= min_unlinked:
                accepted.add(link)
        return sorted(accepted)

    method = "grow-diag" + ("", "-final", "-final-and")[min_unlinked]
    actual = links.symmetrize([pair[0] for pair in pairs], [pair[1] for pair in pairs], method)
    assert actual == list(itertools.starmap(symmetrize_pair, pairs))


def test_score_reports_aer_and_rejects_malformed_gold(run_cli, write_file):
    path = write_file("links", ["0-0 1-1 2-2 3-0", "5-5"])
    for gold, flags in (("0-0 1?1 2-3", []), ("1-1 2p2 3-4", ["--one-based"])):
        result = run_cli("links", "score", path, write_file("gold", [gold]), "--json", *flags)
        assert json.loads(result.out) == {"aer": 50, "precision": 50, "recall": 50, "pairs": 1}
    result = run_cli("links", "score", path, write_file("gold", ["0:0"]))
    assert "gold:1: expected links" in result.err


def test_lexicon_counts_links(run_cli, write_file):
    lines = ["The cat. ||| Le chat.", "the dog ||| la grande =chienne()", "the ||| le"]
    command = "links", "lexicon", write_file("corpus", lines), "--links"
    links_path = write_file("links", ["0-0 1-1", "0-0 1-2", "0-0"])
    assert run_cli(*command, links_path).lines == [
        "cat\tchat\t1\t1\t1", "dog\t'=chienne\t1\t1\t1", "the\tle\t2\t0.6667\t1",
        "the\tla\t1\t0.3333\t1",
    ]  # fmt: skip
    table = run_cli(*command, links_path, "--format", "fast_align").lines
    assert {"<eps>\tgrande\t0", f"the\tla\t{math.log(0.5):.6g}"} <= set(table)
    result = run_cli(*command, write_file("links", ["0-0", "2-0", ""]))
    assert "links:2: the link 2-0 is outside its pair" in result.err


def test_links_may_count_a_no_break_space_as_a_separator_or_not(caplog):
    sides = ["5000 blue boats"], ["5\u202f000 bateaux bleus"]
    unicode_entries = links.lexicon(*sides, [[(1, 3), (2, 2)]])
    assert not caplog.text
    assert links.lexicon(*sides, [[(1, 2), (2, 1)]]) == unicode_entries
    assert "fast_align" in caplog.text
    assert [entry[:2] for entry in unicode_entries] == [("blue", "bleus"), ("boats", "bateaux")]


def test_every_whitespace_character_can_be_part_of_a_token():
    for space in set(filter(str.isspace, map(chr, range(sys.maxunicode)))) - set(" \t\r\n"):
        [entry] = links.lexicon(["x"], [f"a{space}b c"], [[(0, 1)]])
        assert entry.target == "c"


@given(link_sets, st.integers(1, 6))
def test_phrases_are_exactly_the_consistent_span_pairs(pair_links, max_length):
    spans = [range(*ends) for ends in itertools.combinations(range(7), 2)]
    spans = [span for span in spans if len(span) <= max_length]
    sources, targets = "ababab", "uvuvyz"
    expected = sorted(
        (" ".join(sources[i] for i in source), " ".join(targets[j] for j in target))
        for source, target in itertools.product(spans, spans)
        if any(i in source for i, _ in pair_links)
        and all((i in source) == (j in target) for i, j in pair_links)
    )
    entries = links.phrases([list(sources)], [list(targets)], [pair_links], max_length=max_length)
    assert sorted(entry[:2] for entry in entries for _ in range(entry.count)) == expected


def test_filter_copies_every_line(run_cli, write_file, parallel_text, tmp_path):
    lines = [*map("  |||  ".join, zip(*parallel_text, strict=True)), "", "same text ||| same text"]
    assert run_cli("links", "filter", write_file("corpus", lines), *FILTER_OUTPUTS).code == 0
    assert (tmp_path / "kept").read_text().split("\n")[:-1] == lines[:-2]
    assert (tmp_path / "rejected").read_text().split("\n")[:-1] == lines[-2:]


def test_filter_copies_the_header_and_all_columns(run_cli, write_file, parallel_text, tmp_path):
    rows = [f'"{source}","{target}",7' for source, target in zip(*parallel_text, strict=True)]
    header, copied_row = "source,target,id", '"same\ntext","same\ntext",8'
    path = write_file("corpus.csv", [header, copied_row, *rows])
    result = run_cli("links", "filter", path, "--kept", "kept.csv", "--rejected", "rejected.csv")
    assert result.code == 0
    assert (tmp_path / "kept.csv").read_text().splitlines() == [header, *rows]
    assert (tmp_path / "rejected.csv").read_text() == f"{header}\n{copied_row}\n"


def test_filter_keeps_interface_strings_and_rejects_copies(parallel_text):
    approved = [
        ("TLSv1 or SSLv3", "TLSv1 ou SSLv3"),
        ("%s: %d of %d", "%s: %d sur %d"),
        ("Usage: %s [OPTION]... --all", "Utilisation: %s [OPTION]... --all"),
        ("{name} ({count})", "{name} ({count})"),
        ("Project", "Projet"),
        ("URL", "URL"),
    ]
    copies = [(text, text) for text in ("_Save", "Cannot open %s", "PLEASE CLOSE THIS WINDOW")]
    sides = zip(*copies, *approved, *zip(*parallel_text, strict=True), strict=True)
    assert links.filter(*sides).rejected == [0, 1, 2]


def test_filter_writes_a_memory_with_inline_codes(run_cli, write_file, parallel_text, tmp_path):
    units = [
        {"en": f'<ph x="1">&lt;img/&gt;</ph>{source}', "fr": target, "de": "nein"}
        for source, target in zip(*parallel_text, strict=True)
    ][:300]
    (tmp_path / "memories").mkdir()
    write_file("memories/a.tmx", format_tmx([{"en": "untranslated"}, *units[:100]]))
    write_file("memories/b.tmx", format_tmx(units[100:]))
    command = "links", "filter", "memories", "--from", "en", "--to", "fr", "--rejected", "rejected"
    assert run_cli(*command, "--kept", "kept.tmx").code == 0
    segments = list(ElementTree.parse(tmp_path / "kept.tmx").iter("seg"))
    assert [segment.find("ph").tail for segment in segments[::2]] == parallel_text[0][:300]
    assert [segment.text for segment in segments[1::2]] == parallel_text[1][:300]
    assert run_cli(*command, "--kept", "kept.po").code == 2
    assert not (tmp_path / "kept.po").exists()


def test_lexicon_writes_the_format_of_the_suffix(run_cli, write_file, tmp_path):
    memory = write_file("memory.tmx", format_tmx([{"en": "black cat", "fr": "chat noir"}]))
    command = "links", "lexicon", memory, "--links", write_file("links", ["0-1 1-0"]), "-o"
    assert run_cli(*command, "terms.tbx").code == 0
    terms = ElementTree.parse(tmp_path / "terms.tbx").findall(".//{*}term")
    assert [term.text for term in terms] == ["black", "noir", "cat", "chat"]
    assert run_cli(*command, "terms.docx").code == 2
    assert run_cli(*command, "table.tbx", "--format", "fast_align").code == 2


def test_project_command_handles_tags_codes_and_labels(run_cli, write_file):
    command = "links", "project", "--links", write_file("links", ["0-0 1-2 2-1"])
    corpus = write_file("corpus", ['the <a href="x y">black</a> cat ||| le chat noir'])
    assert run_cli(*command, corpus).lines == ['le chat <a href="x y">noir</a>']
    xliff = (
        '<xliff version="1.2"><file source-language="en" target-language="fr"><body>'
        '<trans-unit id="1"><source>a <g id="4">red</g> car</source>'
        "<target>une voiture rouge</target></trans-unit></body></file></xliff>"
    )
    result = run_cli(*command, write_file("memory.xlf", [xliff]))
    assert result.lines == ['une voiture <g id="4">rouge</g>']
    corpus = write_file("corpus", ["in New York now ||| à York Nouvelle"])
    result = run_cli(*command, corpus, "--labels", write_file("labels", ["O B-LOC I-LOC B-TIME"]))
    assert result.lines == ["O B-LOC I-LOC"]
    assert "labels:1: B-TIME at token 3 has no words" in result.err
