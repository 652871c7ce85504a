"""Alignment of scripts without spaces, on a synthetic language with two-character words."""

import json
import random

import pytest

import heedful

SCRIPT_STARTS = {"Han": 0x4E00, "Thai": 0x0E01}


def generate_corpus(script="Han"):
    """Return the source words, the target words, and each sentence's word ids."""
    rng = random.Random(0)
    source_words = ["".join(rng.choices("abdefgi", k=6)) for _ in range(22)]
    characters = [chr(SCRIPT_STARTS[script] + offset) for offset in range(44)]
    target_words = [characters[index] + characters[index + 22] for index in range(22)]
    return source_words, target_words, [rng.sample(range(22), 8) for _ in range(600)]


def format_sides(source_words, target_words, sentences, separator=""):
    return (
        [" ".join(source_words[word_id] for word_id in sentence) for sentence in sentences],
        [separator.join(target_words[word_id] for word_id in sentence) for sentence in sentences],
    )


@pytest.mark.parametrize("script", SCRIPT_STARTS)
def test_filter_needs_no_option(script, caplog):
    sources, targets = format_sides(*generate_corpus(script))
    targets[0] = sources[0]
    assert heedful.links.filter(sources, targets).rejected == [0]
    assert "tokenize" not in caplog.text


def test_links_index_whitespace_tokens_and_warn_once(run_cli, write_file):
    sources, targets = format_sides(*generate_corpus())
    # Two tokens of four words each, in reverse order.
    targets = [f"{target[8:]} {target[:8]}" for target in targets]
    paths = write_file("source", sources), write_file("target", targets)
    expected = "0-1 1-1 2-1 3-1 4-0 5-0 6-0 7-0"
    training = run_cli("align", *paths, "--save", "model")
    assert training.lines.count(expected) > 590
    assert training.err.count("--tokenize") == 1
    assert run_cli("run", "model", *paths).out == training.out
    evaluation = run_cli(
        "eval", "model", *paths, "--gold", write_file("gold", [expected]), "--json"
    )
    assert json.loads(evaluation.out)["aer"] == 0


def test_one_pair_equals_the_batch_and_directions_hold(caplog):
    sources, targets = format_sides(*generate_corpus())
    alignments = heedful.align(sources, targets)
    alignment = alignments.model(sources[5], targets[5])
    assert alignment.links == alignments[5].links == [(index, 0) for index in range(8)]
    assert alignment.attention.weights.shape == (1, 8)
    assert len(alignments.model(sources[5], targets[5], direction="forward").links) == 1
    assert caplog.text.count("tokenize=True") == 1


def test_segmented_text_is_not_split(caplog):
    alignments = heedful.align(*format_sides(*generate_corpus(), separator=" "))
    assert alignments.model.split_sides == (False, False)
    assert "tokenize" not in caplog.text


def test_lexicon_and_phrases_have_words():
    source_words, target_words, sentences = generate_corpus()
    sides = format_sides(source_words, target_words, sentences)
    entries = heedful.links.lexicon(*sides, min_count=20)
    assert {entry[:2] for entry in entries} == set(zip(source_words, target_words, strict=True))
    phrases = {entry[:2] for entry in heedful.links.phrases(*sides, max_length=2)}
    assert (" ".join(sides[0][0].split()[:2]), sides[1][0][:4]) in phrases


def test_project_encloses_entire_words(run_cli, write_file):
    sources, targets = format_sides(*generate_corpus())
    tagged = [f"{source[:14]}<b>{source[14:20]}</b>{source[20:]}" for source in sources]
    result = run_cli(
        "links", "project", write_file("source", tagged), write_file("target", targets)
    )
    assert result.lines == [f"{target[:4]}<b>{target[4:6]}</b>{target[6:]}" for target in targets]
    assert "tokenize" not in result.err
