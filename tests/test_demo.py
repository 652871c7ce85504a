"""`heedful demo`, and its generated data."""

import os
import shutil
import subprocess
from random import Random

import pytest
from babel.messages.pofile import read_po

from heedful.api.registry import TASKS
from heedful.demo.grammar import generate_sentence_pairs
from heedful.demo.samples import SAMPLES


def test_every_task_has_a_sample():
    assert SAMPLES.keys() == TASKS.keys()


def test_equal_seeds_give_equal_data(tmp_path):
    contents = []
    for seed in 1, 1, 2:
        contents.append(SAMPLES["choose"](tmp_path, Random(seed)).data[0].read_bytes())
    assert contents[0] == contents[1] != contents[2]


def test_the_demo_does_not_replace_other_files(run_cli, write_file):
    path = write_file("index.html", ["mine"])
    assert run_cli("demo", "align", "--out", ".").code == 1
    assert path.read_text() == "mine\n"


def test_the_default_demo_translates_sentences_and_a_catalogue(run_cli, tmp_path):
    result = run_cli("demo")
    assert result.code == 0
    references = dict(zip(*generate_sentence_pairs(101), strict=True))
    translations = dict(line.split(" -> ") for line in result.lines[:5])
    assert translations == {english: references[english] for english in translations}
    assert "Unseen in training" in (tmp_path / "heedful-demo/index.html").read_text()

    path = tmp_path / "heedful-demo/translate/fr.po"
    with path.open("rb") as stream:
        _, memory_match, placeholder, accelerator, plural = read_po(stream)
    assert memory_match.string == references[memory_match.id]
    assert "%(room)s" in placeholder.string and "ballon rouge" in placeholder.string
    assert accelerator.string.count("&") == 1
    assert accelerator.string.replace("&", "") == "La fille lave la grande voiture."
    assert plural.string[0].startswith("Le chien cache un sac derrière")
    assert plural.string[1].startswith("Les chiens cachent un sac derrière")
    assert all(form.endswith(" {location}.") for form in plural.string)
    assert plural.string[1] in result.out
    if not shutil.which("msgfmt") and not os.environ.get("CI"):
        pytest.skip("gettext is not installed")
    subprocess.run(["msgfmt", "--check", "--use-fuzzy", "-o", tmp_path / "fr.mo", path], check=True)
