"""`heedful check`: definite faults, estimated risks, and the three reports."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

import heedful
from heedful.quality.checker import Checker

PO_HEADER = (
    'msgid ""\nmsgstr "Content-Type: text/plain; charset=UTF-8\\nLanguage: de\\n'
    'Plural-Forms: nplurals=2; plural=n != 1;\\n"\n'
)


def find_faults(pair):
    """Return the kind of each definite issue, and the text that it points to."""
    return [
        (issue.kind, getattr(pair, issue.side)[slice(*issue.span)])
        for issue in pair.issues
        if issue.is_definite
    ]


@pytest.mark.parametrize(
    ("source", "target", "expected"),
    [
        ("Copy %s to %s", "%s kopieren", [("placeholder", "%s")]),
        ("Hello {name}", "Hallo {Name}", [("placeholder", "{name}"), ("placeholder", "{Name}")]),
        ("%d files in %s", "In %s sind %d Dateien", [("placeholder", "%s sind %d")]),
        ("%d files in %s", "In %2$s sind %1$d Dateien", []),
        ("It is 100% safe", "Es ist 100%ig sicher", []),
        (
            "{n, plural, one {# file} other {# files}}",
            "{n, plural, one {# Datei} other {# Dateien}}",
            [],
        ),
        ("Click <b>Save</b>", "Auf <b>Speichern klicken", [("tag", "</b>")]),
        ("<b><i>Save</i></b>", "<b><i>Sichern</b></i>", [("tag", "</i>")]),
        ('<a title="Help">Go</a>', '<a title="Hilfe">Los</a>', []),
        ("Run git add <file>", "git add <Datei> ausführen", []),
        ("Take 250 mg", "Nehmen Sie 520 mg", [("number", "250 mg")]),
        ("Take 1.5 tablets", "Nehmen Sie 15 Tabletten", [("number", "1.5")]),
        ("Store at -25 degrees", "Bei 25 Grad lagern", [("number", "-25")]),
        ("Wait 3 days", "Warten Sie 5 Tage", [("number", "3")]),
        ("Wait 3 days", "Warten Sie drei Tage", []),
        ("It costs 1,250.75 now", "Es kostet jetzt 1 250,75", []),
        ("Open until 5:30 pm", "Geöffnet bis 17:30 Uhr", []),
        ("On 2024-03-09", "Am 9.3.2024", []),
        ("Page 345", "صفحة ٣٤٥", []),
        ("1.5 million people", "150万人", []),
        ("Delete all _drafts", "Alle Skizzen löschen", [("glossary", "drafts")]),
        ("Delete all drafts", "Alle Seitenent_würfe löschen", []),
        (
            "Could not open the file",
            "Could not open the file",
            [("untranslated", "Could not open the file")],
        ),
        ("Microsoft Visual Studio", "Microsoft Visual Studio", []),
        ("Close the window", " ", [("untranslated", "Close the window")]),
    ],
)
def test_definite_faults(source, target, expected):
    [pair] = heedful.check([source], [target], glossary={"draft": "Entwurf"}).pairs
    assert find_faults(pair) == expected
    assert (pair.risk == 1) == bool(expected)


def test_minority_translation_and_copied_label_are_reported():
    sources = ["Cancel", "Cancel", "Cancel", "Save", "Name", *(f"Save {n}" for n in range(10))]
    targets = [
        "Abbruch",
        "Abbrechen",
        "_Abbrechen",
        "Save",
        "Name",
        *(f"{n} sichern" for n in range(10)),
    ]
    pairs = heedful.check(sources, targets).pairs
    actual = {pair.id: find_faults(pair) for pair in pairs if pair.has_fault}
    assert actual == {1: [("inconsistent", "Abbruch")], 4: [("untranslated", "Save")]}


def test_catalogue_contexts_plurals_and_drafts(run_cli, write_file):
    entries = [
        PO_HEADER,
        'msgctxt "verb"\nmsgid "Open"\nmsgstr "Öffnen"\n',
        'msgctxt "state"\nmsgid "Open"\nmsgstr "Offen"\n',
        'msgid "%d file"\nmsgid_plural "%d files"',
        'msgstr[0] "Eine Datei"\nmsgstr[1] "%d Dateien"\n',
        'msgid "Not translated yet"\nmsgstr ""\n',
    ]
    assert run_cli("check", write_file("de.po", entries)).code == 0
    write_file("de.po", [*entries, '#, fuzzy\nmsgid "Found %s"\nmsgstr "Gefunden\\033[2J"\n'])
    result = run_cli("check", "de.po")
    assert result.code == 1 and "\x1b" not in result.out
    assert result.lines[0].startswith("de.po:2")
    assert result.lines[0].endswith(
        "error: placeholder: the placeholder %s is missing from the translation"
    )


def test_inline_codes_are_compared(write_file):
    path = write_file("job.xlf", [
        '<xliff version="1.2"><file source-language="en" target-language="de"><body>',
        '<trans-unit id="1"><source>Go <g id="1">home</g><x id="2"/></source>',
        '<target>Nach <g id="1">Hause</g></target></trans-unit></body></file></xliff>',
    ])  # fmt: skip
    [(kind, markup)] = find_faults(heedful.check(path).pairs[0])
    assert kind == "tag" and markup.startswith("<x")


FRAGMENTS = [
    "a", "E&xit", "_b", " ", "\n", "%s", "<b>", "</b>", "1,5", "猫", "e\u0301", "İ",
    "{", "}", "&amp;", "\U000f0001", "\u00a8", "(&F)",
]  # fmt: skip
TEXTS = st.lists(st.sampled_from(FRAGMENTS), max_size=8).map("".join)


@given(st.lists(st.tuples(TEXTS, TEXTS), min_size=1, max_size=3))
def test_each_whitespace_token_has_a_risk(text_pairs):
    for pair in heedful.check(*zip(*text_pairs, strict=True), glossary={"a": "b"}).pairs:
        assert len(pair.source_risks) == len(pair.source.split())
        assert len(pair.target_risks) == len(pair.target.split())
        assert all(0 <= risk <= 1 for risk in (pair.risk, *pair.source_risks, *pair.target_risks))
        for issue in pair.issues:
            assert 0 <= issue.span[0] < issue.span[1] <= len(getattr(pair, issue.side))


@pytest.mark.parametrize("has_model", [False, True])
def test_dropped_words_raise_the_risk(parallel_text, parallel_files, translator, has_model):
    text_pairs = dict(zip(*(side[:100] for side in parallel_text), strict=True))
    sources, targets = list(text_pairs), list(text_pairs.values())
    for index in range(10):
        targets[index] = targets[index].replace(
            f" {max(targets[index].split()[1:], key=len)}", "", 1
        )
    options = {"model": translator} if has_model else {"memory": parallel_files}
    pairs = heedful.check(sources, targets, **options).pairs
    assert roc_auc_score([pair.id <= 10 for pair in pairs], [pair.risk for pair in pairs]) > 0.9


def test_drafts_are_checked_with_their_own_scores(parallel_text, translator):
    drafts = translator(parallel_text[0][:20])
    assert [pair.target for pair in Checker().check_drafts(drafts)] == [
        draft.output for draft in drafts
    ]


def test_json_has_every_pair_worst_first(run_cli, write_file, encoder_directories):
    source = write_file("a.en", ["Good morning", "", "Page 25", "Goodbye"])
    target = write_file("a.de", ["Guten Morgen", "", "Seite 52", "Auf Wiedersehen"])
    result = run_cli("check", source, target, "--json", "--encoder", encoder_directories[0])
    records = list(map(json.loads, result.lines))
    assert result.code == 1 and sorted(record["id"] for record in records) == [1, 2, 3, 4]
    assert records[0]["issues"] == [
        {
            "kind": "number",
            "message": "the number 25 became 52",
            "side": "source",
            "span": [5, 7],
            "definite": True,
        }
    ]
    assert records[0]["source_risks"][1] == 1 and records[-1]["risk"] == 0


def test_review_page_shows_text_as_text(run_cli, write_file, open_page):
    source = '<img src="x.png"></p><script>document.title = "changed"</script> {{ 7 }} &amp;'
    write_file("a.en", ["Page 25", source])
    write_file("a.de", ["Seite 52", "Bild"])
    run_cli("check", "a.en", "a.de", "--html", "page.html")
    page = open_page(None)
    assert page.locator("article .source").all_text_contents() == [source, "Page 25"]
    assert page.title() != "changed"
    page.click("button[data-kind=number]")
    assert page.locator("article:visible .source mark").all_text_contents() == ["25"]


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        ("a.txt --html a.txt", 2, "a.txt"),
        ("a.txt -o report.tmx", 2, "TMX"),
        ("empty.txt", 1, "no translation to check"),
        ("a.txt --model missing", 1, "missing"),
    ],
)
def test_bad_input_is_refused(run_cli, write_file, arguments, code, message):
    write_file("a.txt", ["Yes ||| Ja"])
    write_file("empty.txt", [])
    result = run_cli("check", *arguments.split())
    assert result.code == code and message in result.err
