"""Parallel text in one file, glossaries and records."""

import csv
import io
import json
from unittest import mock

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from heedful.errors import HeedfulError
from heedful.formats.glossary import read_glossary
from heedful.formats.tables import escape_tsv_field, read_records, read_rows
from heedful.formats.text_pairs import iter_text_pairs
from heedful.text.files import inputs

PAIRS = [("Ein Hund, der bellt.", "A dog that barks."), ('Er sagt "ja".', 'He says "yes"; ok.')]
COLUMNS = {"question": ("query",), "answer": (), "passage": ()}


def encode_csv(rows, **dialect):
    stream = io.StringIO()
    csv.writer(stream, **dialect).writerows(rows)
    return stream.getvalue().encode()


def encode_xlsx(**sheets):
    workbook = openpyxl.Workbook(write_only=True)
    for title, rows in sheets.items():
        sheet = workbook.create_sheet(title)
        for row in rows:
            sheet.append(row)
    stream = io.BytesIO()
    workbook.save(stream)
    return stream.getvalue()


def join_tabs(rows):
    return ["\t".join(map(str, row)) for row in rows]


def read_text_pairs(path, **languages):
    blocks = iter_text_pairs([path], **languages)
    return [pair for block in blocks for pair in zip(block.sources, block.targets, strict=True)]


TABLES = {
    "plain.csv": encode_csv(PAIRS),
    "semicolons.csv": encode_csv([("de", "en"), *PAIRS], delimiter=";"),
    "pipes.csv": encode_csv([("Source", "Target"), *PAIRS], delimiter="|"),
    "tabs.csv": encode_csv([("Deutsch", "Englisch"), *PAIRS], delimiter="\t"),
    "declared.txt": b"sep=;\r\n" + encode_csv(PAIRS, delimiter=";"),
    "title.csv": encode_csv([("Memory", ""), (), *PAIRS, ("", "")]),
    "title-header.csv": encode_csv([("Client", "ACME"), (), ("Original", "Übersetzung"), *PAIRS]),
    "reversed.csv": encode_csv([("tgt", "note", "src"), *((t, "a b", s) for s, t in PAIRS)]),
    "identifiers.csv": encode_csv([("id", "text_de", "text_en"), *(("k", *p) for p in PAIRS)]),
    "unknown-header.csv": encode_csv([("nr", "foo", "bar"), *((7, *p) for p in PAIRS)]),
    "concatenated.csv": encode_csv([("deu", "eng"), PAIRS[0], ("deu", "eng"), PAIRS[1]]),
    "cyrillic.csv": encode_csv([("Немецкий", "Английский"), *PAIRS]),
    "separator.csv": [" ||| ".join(pair) for pair in PAIRS],
    "excel.txt": encode_csv(PAIRS, delimiter="\t").decode().encode("utf-16"),
    "header.tsv": join_tabs([("German (DE)", "English (US)"), *PAIRS]),
    "anki.txt": join_tabs([("#html:false",), *((*p, "CC-BY 2.0 (France)") for p in PAIRS)]),
    "tatoeba.tsv": join_tabs((77, s, 1276, t) for s, t in PAIRS),
    "paracrawl.txt": join_tabs(("http://a.de/", "https://a.com/", *p, 0.75) for p in PAIRS),
    "domain.tsv": join_tabs(("news", *pair) for pair in PAIRS),
    "flat.jsonl": [json.dumps({"target": t, "source": s, "id": 1}) for s, t in PAIRS],
    "nested.jsonl": [json.dumps({"id": "0", "translation": {"de": s, "en": t}}) for s, t in PAIRS],
    "plain.xlsx": encode_xlsx(table=PAIRS),
    "offset.xlsx": encode_xlsx(
        notes=[["Read me"]], table=[[], [None, "de", "en"], *([None, *p] for p in PAIRS)]
    ),
}


@pytest.mark.parametrize("name", TABLES)
def test_table_gives_the_clean_pairs(write_file, name):
    assert read_text_pairs(write_file(name, TABLES[name])) == PAIRS


@pytest.mark.parametrize(
    "pairs",
    [
        [('"Hello', '"Hallo'), ('world"', 'Welt"')],
        [('"Hello', "Hallo"), ('world"', "Welt")],
        [("Hallo", '"Hello'), ("Welt", 'world"')],
        [('"Hello," he said.', '"Hallo", sagte er.'), ("a", "b")],
        [('"Hello"', '"Hallo"'), ("yes", "ja")],
        [("a", "b"), ("c", '"d')],
        [("", ""), ("a", ""), ("", ""), ("", "b"), ("c", "d"), ("", "")],
        [("Deutsch", "German"), ("es", "it")],
        [("Source", "Quelle"), ("Target", "Ziel")],
        [("my", "mi"), ("cat", "gato")],
        [("Open", "Öffnen"), ("From", "Von"), ("Text", "Text"), ("Translation", "Übersetzung")],
    ],
)
def test_unquoted_tsv_has_one_literal_pair_for_each_line(write_file, pairs):
    assert read_text_pairs(write_file("a.tsv", join_tabs(pairs))) == pairs


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl"])
def test_languages_select_columns(write_file, name):
    record = {"id": "a", "en": "dog", "German": "Hund", "fr-CA": "chien", "memo": "x"}
    rows = encode_csv([record, record.values()]) if name == "a.csv" else [json.dumps(record)]
    path = write_file(name, rows)
    [block] = iter_text_pairs([path], source_language="fr", target_language="de")
    assert (block.sources, block.targets, block[3:]) == (["chien"], ["Hund"], ("fr-CA", "de"))
    assert read_text_pairs(path, source_language="memo", target_language="en") == [("x", "dog")]
    for languages in {}, {"source_language": "es", "target_language": "en"}:
        with pytest.raises(HeedfulError, match=r":1: .*en, German, fr-CA.*--from and --to"):
            read_text_pairs(path, **languages)


@pytest.mark.parametrize(
    ("name", "lines", "message"),
    [
        ("a.csv", ["a,b", '"c,d', "e,f"], ":2: a quote is not closed"),
        ("a.csv", ["a,b", 'c,"d', 'e,"f"'], ":2: not a CSV row"),
        ("a.csv", ["a,b", "c, d,e", "f,g"], ":2: 3 cells in a table of 2"),
        ("a.csv", ["a,b", "c"], ":2: no ','"),
        ("a.tsv", ["a\tb", "c\td\te"], ":2: 3 cells in a table of 2"),
        ("a.tsv", ["a", "c\td"], ":1: no tab"),
        ("a.tsv", ["ein Hund\ta dog\tun chien"], ":1: cannot tell which 2 of the 3 columns"),
        ("a.tsv", ["a\tb", "source\ttarget", "c\td"], ":2: this row is a header"),
        ("a.txt", ["a,b"], ":1: no ||| .* extension .csv"),
        ("a.jsonl", ['{"Hund": "dog", "Katze": "cat"}'], ":1: cannot select .* Hund, Katze"),
        ("a.jsonl", ['{"de": "a", "en": "b"}', "", '{"de": "c"}'], ":3: the object has no key en"),
        ("a.jsonl", ['{"de": "\\ud800", "en": "b"}'], ":1: expected a JSON object"),
        ("a.json", ["[", "]"], ":1: expected a JSON object on each line"),
        ("a.xlsx", ["a,b"], ": not a readable XLSX workbook"),
        ("a.xlsx", encode_xlsx(x=PAIRS, y=PAIRS), r": several sheets have a table \(x, y\)"),
    ],
    ids=range(15),
)
def test_ambiguous_table_is_reported_with_its_cause(write_file, name, lines, message):
    with pytest.raises(HeedfulError, match=name + message.replace("|", r"\|")):
        read_text_pairs(write_file(name, lines))


@given(
    st.lists(st.tuples(*[st.text('ab ,;"\né', max_size=6).map("x{}".format)] * 2), max_size=6),
    st.sampled_from(",;\t"),
    st.integers(24, 64),
)
def test_csv_writer_round_trip_with_line_numbers(tmp_path_factory, pairs, delimiter, block_bytes):
    path = tmp_path_factory.getbasetemp() / "round-trip.csv"
    path.write_bytes(encode_csv([("source", "target"), *pairs], delimiter=delimiter))
    expected, line_number = [], 2
    for source, target in pairs:
        expected.append((source, target, line_number))
        line_number += 1 + (source + target).count("\n")
    with mock.patch.object(inputs, "BLOCK_BYTES", block_bytes):
        blocks = list(iter_text_pairs([path]))
    assert [row for block in blocks for row in zip(*block[:3], strict=True)] == expected


def test_large_cell_leaves_the_csv_limit_unchanged(write_file):
    passage = "A line; of a poem\n" * 150_000 + "end"
    limit = csv.field_size_limit()
    path = write_file("a.csv", encode_csv([["Poems"], COLUMNS, ["Who?", "Ana", passage]]))
    [(location, record)] = read_records(path, COLUMNS, 3)
    assert (location, record["passage"], csv.field_size_limit()) == (f"{path}:3: ", passage, limit)


def test_records_agree_across_formats(write_file):
    rows = [["Answer", "Query", "Passage"], [3, "How many?", None], [0.5, "How much?", "a\nb"]]
    for path in (
        write_file("a.xlsx", encode_xlsx(table=[["Title"], *rows])),
        write_file("a.csv", encode_csv(rows, delimiter=";")),
        write_file("a.tsv", encode_csv(rows, delimiter="\t")),
        write_file(
            "a.jsonl", [json.dumps(dict(zip(rows[0], row, strict=True))) for row in rows[1:]]
        ),
    ):
        assert [record for _, record in read_records(path, COLUMNS, 3)] == [
            {"question": "How many?", "answer": "3", "passage": ""},
            {"question": "How much?", "answer": "0.5", "passage": "a\nb"},
        ]


def test_row_indices_follow_line_numbers(write_file):
    path = write_file("a.csv", ["sep=;", '"a', 'b";c', "d;e"])
    assert read_rows(path) == [[], ["a\nb", "c"], [], ["d", "e"]]


TERMS = [("Kfz", "car, automobile"), ("Monitor", '27" display')]
GLOSSARIES = {
    "plain.csv": encode_csv(TERMS),
    "padded.csv": ['Kfz, "car, automobile"', 'Monitor, 27" display'],
    "header.csv": encode_csv([("allemand", "anglais"), *TERMS], delimiter=";"),
    "notes.csv": encode_csv([("Glossary",), (*TERMS[0], ""), ("Rad", "", "ask"), (*TERMS[1], "")]),
    "comment.csv": b"# by Ana, 2026\n" + encode_csv(TERMS),
    "third.csv": encode_csv((*term, "noun") for term in TERMS),
    "provenance.csv": encode_csv(
        [("Term", "Translation", "Source"), *((*t, t[0] * 2) for t in TERMS)]
    ),
    "excel.tsv": encode_csv(TERMS, delimiter="\t"),
    "optional-note.tsv": join_tabs([TERMS[0], (*TERMS[1], "approved")]),
    "separator.txt": ["Begriff ||| Übersetzung", "", *(" ||| ".join(term) for term in TERMS)],
    "terms.jsonl": [json.dumps({"term": s, "translation": t}) for s, t in TERMS],
    "terms.xlsx": encode_xlsx(
        terms=[["Terms"], [], ["No.", "DE", "EN"], *([1, *t] for t in TERMS)]
    ),
}


@pytest.mark.parametrize("name", GLOSSARIES)
def test_glossary_has_only_its_terms(write_file, name):
    assert read_glossary(write_file(name, GLOSSARIES[name])) == TERMS


def test_glossary_from_a_termbase(write_file):
    concept = "".join(
        f'<langSet xml:lang="{language}"><tig><term>{term}</term></tig></langSet>'
        for language, term in [("en", "Gate"), ("de", "Tor"), ("fr", "Porte")]
    )
    termbase = f"<martif><text><body><termEntry>{concept}</termEntry></body></text></martif>"
    path = write_file("a.tbx", [termbase])
    assert read_glossary(path, source_language="de", target_language="en") == [("Tor", "Gate")]


def test_glossary_counts_skipped_rows(write_file, caplog):
    assert read_glossary(write_file("a.csv", ["a,b", "c,", "a note"])) == [("a", "b")]
    assert "skipped 2 rows" in caplog.text


@pytest.mark.parametrize(
    ("name", "lines", "message"),
    [
        ("a.csv", ["a,b", 'c,"d', "e,f"], ":2: a quote is not closed"),
        ("a.csv", ["a,b", 'c,"d', 'e,24"'], ":2: a quote is not closed"),
        ("a.tsv", ["a\tb", 'c\t"d', "e\tf"], ":2: a quote is not closed"),
        ("a.csv", ["a,,note"], ":1: expected a term and its translation"),
        ("a.csv", ["Tor,gate", "Tor,goal"], ":2: 'Tor' is translated as 'goal', .*a.csv:1"),
    ],
)
def test_invalid_glossary(write_file, name, lines, message):
    with pytest.raises(HeedfulError, match=name + message):
        read_glossary(write_file(name, lines), require_unique=True)


def test_glossary_duplicates_that_do_not_conflict(write_file):
    terms = [("Arm", "arm"), ("arm", "poor"), ("Arm", "arm")]
    assert read_glossary(write_file("a.tsv", join_tabs(terms)), require_unique=True) == terms
    assert len(read_glossary([("Tor", "gate"), ("Tor", "goal")])) == 2


def test_escaped_fields_are_read_back_as_a_glossary(write_file):
    terms = [("-v", "=x"), ('"a"', "b")]
    assert read_glossary(write_file("quoted.tsv", ["'-v' flag\t'@'"])) == [("'-v' flag", "'@'")]
    rows = [(*map(escape_tsv_field, term), 3, 0.5) for term in terms]
    assert rows[0][:2] == ("'-v", "'=x")
    assert read_glossary(write_file("a.tsv", join_tabs(rows))) == terms


FRAGMENTS = [
    *'\t\t\n\n\n,,;|"""  \r\ufeff\0#1aé{}[]:',
    *("|||", "sep=", "# ", "de", "en", "id", "source", "target", "question", '{"de":"a","en":1}'),
]


@settings(max_examples=400)
@given(st.lists(st.sampled_from(FRAGMENTS), max_size=30), st.sampled_from(["csv", "tsv", "jsonl"]))
def test_arbitrary_text_is_read_or_refused_by_name(tmp_path_factory, fragments, extension):
    path = tmp_path_factory.getbasetemp() / f"fuzzed.{extension}"
    path.write_bytes("".join(fragments).encode())
    for read in (
        read_text_pairs,
        read_glossary,
        read_rows,
        lambda path: list(read_records(path, COLUMNS, 1)),
    ):
        try:
            read(path)
        except HeedfulError as error:
            assert str(error).startswith(str(path))
