"""Termbases from `links lexicon --terms` and `links phrases --terms`."""

import pytest

from heedful import links
from heedful.formats.glossary import read_glossary

PAIRS = [
    ("Open the dashboard.", "Öffne die Übersicht.", "0-0 1-1 2-2"),
    ("Open the dashboards.", "Öffne die Übersichten.", "0-0 1-1 2-2"),
    ("Open the dashboards.", "Öffne die Übersichten.", "0-0 1-1 2-2"),
    ("Dashboard", "Übersicht", "0-0"),
    ("Dashboard", "Übersicht", "0-0"),
    ("Close the dashboard.", "Schließe das Cockpit.", "0-0 1-1 2-2"),
    ("Use the <b>Quick Find</b>.", "Nutze die <b>Schnellsuche</b>.", "0-0 1-1 2-2 3-2"),
    ("Close the Quick Find, please.", "Schließe die Schnellsuche, bitte.", "0-0 1-1 2-2 3-2 4-3"),
    ("Use the API v1.", "Nutze die API v1.", "0-0 1-1 2-2 3-3"),
    ("Use the API v2.", "Nutze die API v2.", "0-0 1-1 2-2 3-3"),
]


def extract_termbase(extract):
    sources, targets, pharaoh = zip(*PAIRS, strict=True)
    pair_links = [[tuple(map(int, link.split("-"))) for link in row.split()] for row in pharaoh]
    return extract(sources, targets, pair_links, terms=True)


def test_inflections_are_merged_in_their_own_case():
    assert extract_termbase(links.phrases)[0] == ("dashboard", "Übersicht", 5, 5 / 6, 1)


def test_terms_rank_above_verbs_and_exclude_function_words():
    entries = extract_termbase(links.phrases)
    assert entries[1][:3] == ("Quick Find", "Schnellsuche", 2)
    sources = [entry.source for entry in entries]
    assert not [source for source in sources if "the" in (source.split()[0], source.split()[-1])]
    assert not [source for source in sources if "v1" in source or "," in source]


def test_lexicon_has_single_source_words():
    assert {len(entry.source.split()) for entry in extract_termbase(links.lexicon)} == {1}


@pytest.mark.parametrize("sentences", [[], [""], ["..."]])
def test_text_without_words_has_no_terms(sentences):
    assert links.phrases(sentences, sentences, [[]] * len(sentences), terms=True) == []


@pytest.mark.parametrize("output", ["terms.tsv", "terms.tbx"])
def test_output_is_a_glossary(output, run_cli, write_file):
    columns = zip(*PAIRS, strict=True)
    sources, targets, pharaoh = map(write_file, ("en", "de", "links"), columns, strict=True)
    command = "links", "phrases", sources, targets, "--links", pharaoh, "--terms", "-o", output
    assert run_cli(*command, "--from", "en", "--to", "de", "--limit", "2").code == 0
    glossary = read_glossary(
        output, source_language="en", target_language="de", require_unique=True
    )
    assert glossary == [("dashboard", "Übersicht"), ("Quick Find", "Schnellsuche")]
    assert run_cli(*command, "--limit", "0").code == 2
