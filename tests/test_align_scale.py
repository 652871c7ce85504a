"""Alignment of large corpora: shards, compiled JSON output, the progress bar and Dask."""

import json
import random
import subprocess
import sys
from pathlib import Path

import pytest

import heedful
from heedful.alignment import progress, shards
from heedful.alignment.parallel_corpus import iter_sentence_blocks
from heedful.cli.common import format_json_line

DASK_EXAMPLE = Path(__file__).parents[1] / "examples/dask_shards.py"


def generate_pairs(pair_count):
    """Each target is its source reversed, in other words."""
    rng = random.Random(0)
    source_words, target_words = (
        ["".join(rng.choices(letters, k=6)) for _ in range(40)] for letters in ("abdef", "mnopr")
    )
    sentences = [rng.sample(range(40), 4) for _ in range(pair_count)]
    return (
        [" ".join(source_words[index] for index in sentence) for sentence in sentences],
        [" ".join(target_words[index] for index in sentence[::-1]) for sentence in sentences],
    )


@pytest.fixture
def parallel_paths(write_file, monkeypatch):
    """Two files of 1,000 pairs, which are read in blocks of 100."""
    sides = generate_pairs(1000)
    monkeypatch.setattr("heedful.alignment.parallel_corpus._BLOCK_PAIRS", 100)
    monkeypatch.setattr(
        "heedful.tasks.align.data._iter_blocks", lambda *_: iter_sentence_blocks(*sides)
    )
    return write_file("source", sides[0]), write_file("target", sides[1])


@pytest.mark.parametrize("options", [(), ("--json",)])
def test_shards_give_the_output_of_one_corpus(options, parallel_paths, run_cli, monkeypatch):
    expected = run_cli("align", *parallel_paths, *options).lines
    monkeypatch.setattr(shards, "MAX_SHARD_BYTES", 60_000)
    assert len(expected) == 1000
    assert run_cli("align", *parallel_paths, *options).lines == expected


def test_oversized_corpus_is_trained_on_a_sample(parallel_paths, run_cli, write_file, monkeypatch):
    monkeypatch.setattr(shards, "MAX_SHARD_BYTES", 60_000)
    monkeypatch.setattr(shards, "MAX_TRAINING_BYTES", 100_000)
    expected = "0-3 1-2 2-1 3-0"
    gold = write_file("gold", [expected] * 500)
    result = run_cli("align", *parallel_paths, "--gold", gold, "--save", "model")
    assert "of 1000 pairs" in result.err
    assert result.err.count("AER") == 1
    assert result.lines == [expected] * 1000


def test_sample_of_distinct_words_fits_the_limit(monkeypatch):
    monkeypatch.setattr(shards, "MAX_SHARD_BYTES", 50_000)
    monkeypatch.setattr(shards, "MAX_TRAINING_BYTES", 200_000)
    lines = [str(index) for index in range(2000)]
    blocks = [(lines[start : start + 50],) * 2 for start in range(0, 2000, 50)]
    with shards.ShardedCorpus() as corpus:
        corpus.read_blocks(blocks, False, "numbers")
        words = corpus.sample_for_training().corpus.words[0]
        assert [shard.first_line_number for shard in corpus][:2] == [1, 51]
    assert 40 <= len(words) <= 200
    assert int(words[-1]) > 1900


@pytest.mark.parametrize("tokenize", [False, True])
def test_json_output_equals_to_json(tokenize, run_cli, write_file):
    rng = random.Random(0)
    characters = 'ab  .,"\\\t\n\x01\x1c\x7f\x85\xa0\u2028\u2029\u3000é\u0301語😀'
    sources, targets = (
        ["".join(rng.choices(characters, k=rng.randrange(120))) for _ in range(100)] for _ in "st"
    )
    records = [{"source": s, "target": t} for s, t in zip(sources, targets, strict=True)]
    path = write_file("pairs.jsonl", list(map(json.dumps, records)))
    output = run_cli("align", path, "--json", *["--tokenize"] * tokenize).out
    lines = output.removesuffix("\n").split("\n")
    texts = ([json.loads(line)[side]["text"] for line in lines] for side in ("source", "target"))
    alignments = heedful.align(*texts, tokenize=tokenize)
    assert len(lines) == 100
    assert lines == [format_json_line(alignment.to_json()) for alignment in alignments]


def test_progress_bar_appears_only_on_a_terminal(capsys, monkeypatch):
    monkeypatch.setattr(progress, "_DELAY_SECONDS", 0)
    monkeypatch.setenv("TERM", "xterm")
    for is_terminal in (False, True):
        monkeypatch.setattr(sys.stderr, "isatty", lambda is_terminal=is_terminal: is_terminal)
        with progress.open_progress_bar():
            heedful.align(*generate_pairs(50))
        assert ("50 pairs" in capsys.readouterr().err) == is_terminal


def test_dask_example_equals_one_process(run_cli, write_file, tmp_path):
    pairs = [" ||| ".join(pair) for pair in zip(*generate_pairs(200), strict=True)]
    expected = run_cli("align", write_file("corpus.txt", pairs), "--save", "model").out
    paths = write_file("a.txt", pairs[:120]), write_file("b.txt", pairs[120:])
    subprocess.run([sys.executable, DASK_EXAMPLE, "model", "out", *paths], check=True, cwd=tmp_path)
    assert "".join(path.read_text() for path in sorted((tmp_path / "out").iterdir())) == expected
