"""File handling through the commands."""

import gzip
import lzma
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

import heedful
from heedful.alignment.corpus import EncodedCorpus
from heedful.text.tokens import Sentence, join_tokens

VARIANTS = {
    "bom": lambda text: "\ufeff" + text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r")[:-1] + "\n",
    "doubled spaces": lambda text: text.replace(" ", "  "),
    "no final newline": lambda text: text[:-1],
    "nfd": lambda text: unicodedata.normalize("NFD", text),
    "tabs": lambda text: text.replace(" ||| ", "\t"),
    "header": lambda text: "English\tFrench\n" + text.replace(" ||| ", "\t"),
    "empty columns": lambda text: text.replace(" ||| ", "\t").replace("\n", "\t\t\r\n"),
    "multi-line cells": lambda text: (
        "sep=;\n"
        + "".join(
            '"{}"\n'.format(line.replace(" ||| ", '";"').replace(" ", "\n", 1))
            for line in text.splitlines()
        )
    ),
    **{
        repr(space): lambda text, space=space: text.replace("The ", f"The{space}")
        for space in "\t\u2028\x85\f\xa0\r"
    },
}


@pytest.fixture(scope="module")
def pairs(parallel_text):
    return list(zip(parallel_text[0][:200], parallel_text[1][:200], strict=True))


@pytest.fixture(scope="module")
def pair_lines(pairs):
    return [" ||| ".join(pair) for pair in pairs]


@pytest.fixture(scope="module")
def expected_links(pairs):
    return [alignment.output for alignment in heedful.align(*zip(*pairs, strict=True))]


@pytest.mark.parametrize("variant", VARIANTS)
def test_file_variants_give_the_same_links(
    run_cli, write_file, pair_lines, expected_links, variant
):
    content = VARIANTS[variant]("".join(f"{line}\n" for line in pair_lines))
    assert run_cli("align", write_file("c.txt", content.encode())).lines == expected_links


def test_compressed_files_and_standard_input(run_cli, write_file, pairs, expected_links, tmp_path):
    sources, targets = ("\n".join(side).encode() for side in zip(*pairs, strict=True))
    run_cli("align", write_file("a.gz", gzip.compress(sources)), "-", "-o", "a.xz", stdin=targets)
    assert lzma.decompress((tmp_path / "a.xz").read_bytes()).decode().splitlines() == expected_links


@pytest.mark.parametrize("separator", [" ||| ", "\t"])
def test_blank_lines_and_empty_sides_give_empty_lines(
    run_cli, write_file, pair_lines, expected_links, separator
):
    lines = ["", *pair_lines[:50], "alone ||| ", "  ", " ||| seul", *pair_lines[50:], ""]
    path = write_file("c.txt", [line.replace(" ||| ", separator) for line in lines])
    expected = ["", *expected_links[:50], "", "", "", *expected_links[50:], ""]
    assert run_cli("align", path).lines == expected


@pytest.mark.parametrize(
    "command", [["align", "-o", "out"], ["train", "translate", "--out", "out"]]
)
@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ([b"a\nb\nc\n", b"x\ny\n"], "f0:3: no line to pair with"),
        ([b"a ||| x\nb y\n"], "f0:2: no |||"),
        ([b"a ||| x\nb ||| y ||| z\n"], "f0:2: more than one |||"),
        ([b"a\nb\n", b"x\n\xe9t\xe9\n"], "f1:2: not UTF-8"),
        ([b"\x89PNG\0"], "f0:1: not a text file"),
        ([b""], "f0"),
        ([b"a\n\n", b"\nx\n"], "f1"),
    ],
)
def test_invalid_input_gives_one_message_and_no_output(
    run_cli, write_file, tmp_path, command, contents, message
):
    paths = [write_file(f"f{index}", content) for index, content in enumerate(contents)]
    result = run_cli(*command, *paths)
    assert (result.code, result.out) == (1, "")
    assert message in result.err
    assert len([line for line in result.err.splitlines() if ": skipped " not in line]) == 1
    assert not (tmp_path / "out").exists()


def test_commands_do_not_overwrite_user_files(run_cli, write_file, tmp_path):
    corpus = write_file("c.txt", ["a ||| b"])
    assert run_cli("align", corpus, "-o", corpus).code == 2
    assert run_cli("align", corpus, "--save", tmp_path, "--overwrite").code == 1
    assert run_cli("align", corpus, "--save", "m").code == 0
    assert "--overwrite" in run_cli("align", corpus, "--save", "m").err
    assert run_cli("align", corpus, "--save", "m", "--overwrite").code == 0
    write_file("index.html", ["mine"])
    assert run_cli("demo", "--out", ".").code == 1
    assert corpus.read_text() == "a ||| b\n"


@pytest.mark.parametrize(
    "arguments",
    [["align"], ["align", "a", "--method", "x"], ["train", "x", "a", "--out", "m"], ["unknown"]],
)
def test_usage_errors_exit_with_2(run_cli, arguments):
    assert run_cli(*arguments).code == 2


def test_damaged_model_is_reported_by_name(run_cli, write_file, tmp_path):
    run_cli("align", write_file("c.txt", ["a ||| b"]), "--save", "m")
    [weights_path] = (tmp_path / "m").glob("*.safetensors")
    weights_path.write_bytes(weights_path.read_bytes()[:-4])
    assert "m: the model is damaged" in run_cli("run", "m").err
    assert "not a heedful model" in run_cli("run", "missing").err


@given(
    st.lists(
        st.text(st.characters(exclude_categories=["Cs"]) | st.sampled_from(" \t\n\x85\u2028\u3000"))
    ),
    st.booleans(),
)
def test_corpus_encoding_agrees_with_str_split(lines, tokenize):
    corpus = EncodedCorpus.from_blocks([(join_tokens(lines, tokenize), join_tokens(lines))])
    for index, line in enumerate(lines):
        assert corpus.get_sentence(index, 0) == Sentence.from_text(line, tokenize).tokens
        assert corpus.get_sentence(index, 1) == line.split()
