"""Approved translations, and catalogues in and out."""

import json
import os
import shutil
import subprocess

import pytest

import heedful

HEADER = r"""msgid ""
msgstr ""
"Project-Id-Version: test\nPO-Revision-Date: 2020-01-01 00:00+0000\nLast-Translator: test\n"
"Language-Team: test\nLanguage: fr\nMIME-Version: 1.0\nContent-Type: text/plain; charset=UTF-8\n"
"Content-Transfer-Encoding: 8bit\nPlural-Forms: nplurals=2; plural=(n > 1);\n"

"""
APPROVED = r"""msgid "Unlock"
msgstr "Déverrouiller"

msgctxt "verb"
msgid "Open"
msgstr "Ouvrir"

msgctxt "state"
msgid "Open"
msgstr "Ouvert"

#, c-format
msgid "%d file"
msgid_plural "%d files"
msgstr[0] "%d fichier"
msgstr[1] "%d fichiers"

msgid "Really?"
msgstr "Vraiment ?"
""".replace(" ?", "\u00a0?")
NEW = r"""
# A comment.
#, c-format
msgid "The cat finds %s.\n"
msgstr ""

#, python-format
msgid "The _dog hides %(count)d ball."
msgid_plural "The _dog hides %(count)d balls."
msgstr[0] ""
msgstr[1] ""
"""


def blank_translations(catalogue):
    lines = catalogue.split("\n")
    return "\n".join(line.split(" ")[0] + ' ""' if "msgstr" in line else line for line in lines)


@pytest.fixture(scope="module")
def model_directory(translator_directory, tmp_path_factory):
    directory = tmp_path_factory.mktemp("catalogues")
    (directory / "locale/fr").mkdir(parents=True)
    (directory / "locale/fr/app.po").write_text(HEADER + APPROVED, encoding="utf-8")
    output = directory / "model"
    heedful.train("translate", directory / "locale", out=output, init=translator_directory, steps=1)
    return output


def test_every_training_pair_comes_back(translator, parallel_text):
    sources, targets = (side[100:] for side in parallel_text)
    results = translator(sources)
    assert [result.output for result in results] == targets
    assert {result.origin for result in results} == {"memory"}
    assert results[0].links and results[0].score < 0


def test_a_match_keeps_the_whitespace_tags_and_accelerator_of_its_source(model_directory):
    sources = [" Unlock\n", "<b>Unlock</b>", "Unl&ock", "Really?", "Really? Unlock"]
    assert [result.output for result in heedful.load(model_directory)(sources)] == [
        " Déverrouiller\n", "<b>Déverrouiller</b>", "Déverr&ouiller", "Vraiment\u00a0?",
        "Vraiment\u00a0? Déverrouiller",
    ]  # fmt: skip


def test_a_run_time_memory_and_a_glossary_take_precedence(run_cli, write_file, model_directory):
    memory = write_file("new.tsv", ["Unlock\tDébloquer"])
    result = run_cli(
        "run", model_directory, "--memory", memory, "--json", stdin=b"Unlock\nthe cat\n"
    )
    records = [json.loads(line) for line in result.lines]
    assert (records[0]["output"], [record["origin"] for record in records]) == (
        "Débloquer",
        ["memory", "model"],
    )
    assert (
        heedful.load(model_directory)("Unlock", glossary={"unlock": "Libérer"}).output == "Libérer"
    )


def test_a_model_can_be_saved_without_its_text(run_cli, write_file, parallel_text, tmp_path):
    secret = "The cat finds the secret plan"
    lines = [*map("\t".join, zip(*parallel_text, strict=True))][:100]
    data = write_file("pairs.txt", [*lines, f"{secret}\tLe chat trouve le plan"])
    for name, flags, has_text in (("with", [], True), ("without", ["--no-memory"], False)):
        result = run_cli(
            "train", "translate", data, "--out", name, "--steps", 1, "--size", 8, *flags
        )
        assert ("contains the text" in result.err) is has_text
        assert (
            any(secret.encode() in path.read_bytes() for path in (tmp_path / name).iterdir())
            is has_text
        )


def test_eval_skips_empty_references_and_counts_the_memory(run_cli, write_file, model_directory):
    path = write_file("half.po", (HEADER + APPROVED + NEW).encode())
    metrics = json.loads(run_cli("eval", model_directory, path, "--json").out)
    assert (metrics["chrf"], metrics["segments"], metrics["from_memory"], metrics["skipped"]) == (
        100,
        6,
        6,
        3,
    )


def test_a_directory_of_catalogues_is_translated(run_cli, model_directory, tmp_path):
    (tmp_path / "in/sub").mkdir(parents=True)
    (tmp_path / "in/done.po").write_text(HEADER + APPROVED, encoding="utf-8")
    (tmp_path / "in/sub/new.po").write_text(
        HEADER + blank_translations(APPROVED) + NEW, encoding="utf-8"
    )
    result = run_cli("run", model_directory, "in", "-o", "out")
    assert (result.code, result.out) == (0, "")
    assert "2 files: 6 segments from the memory, 3 drafted, 0 left untranslated" in result.err
    assert (tmp_path / "out/done.po").read_bytes() == (tmp_path / "in/done.po").read_bytes()
    output = (tmp_path / "out/sub/new.po").read_text(encoding="utf-8")
    assert all(line in output for line in APPROVED.split("\n") if line.startswith("msg"))
    assert output.index("Ouvrir") < output.index("Ouvert") and output.count("fuzzy") == 7
    if not shutil.which("msgfmt") and not os.environ.get("CI"):
        pytest.skip("msgfmt is not installed")
    subprocess.run(
        ["msgfmt", "--check", "--use-fuzzy", "-o", os.devnull, "out/sub/new.po"], check=True
    )


def test_a_failed_unit_stays_empty_and_is_reported(
    create_scripted_translator, write_file, tmp_path, caplog
):
    path = write_file("app.po", (HEADER + 'msgid "The door"\nmsgstr ""\n').encode())
    summary = create_scripted_translator(lambda *_: ["porte porte"]).translate_file(
        path, tmp_path / "fr.po"
    )
    assert (summary.untranslated, (tmp_path / "fr.po").read_bytes()) == (1, path.read_bytes())
    assert "app.po:7: left untranslated: the model repeats itself" in caplog.text


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["a.pdf"], "cannot translate PDF"), (["in", "-o", "in/out"], "inside the input"),
     (["in"], "output directory"), (["in/a.po", "-o", "b.xlf"], "input's format"),
     (["in/a.po", "-o", "in/a.po"], "also an input"),
     (["a.txt", "-o", "b.po"], "cannot be written as PO")],
)  # fmt: skip
def test_an_impossible_output_is_refused(
    run_cli, translator_directory, write_file, tmp_path, arguments, message
):
    (tmp_path / "in").mkdir()
    for name in ("a.pdf", "a.txt", "in/a.po"):
        write_file(name, (HEADER + NEW).encode())
    result = run_cli("run", translator_directory, *arguments)
    assert result.code and message in result.err
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["a.pdf", "a.po", "a.txt", "in"]
