"""Retrieval of fuzzy matches, and the pointer that copies from them."""

import random
from itertools import chain

import numpy as np
import pytest
from rapidfuzz.distance import Indel

import heedful
from heedful.translation.retrieval import MatchIndex


def test_retrieval_finds_the_nearest_segment_that_brute_force_finds():
    rng = np.random.default_rng(0)
    sequences = [(300 + rng.zipf(1.3, rng.integers(5, 20)) % 2000).tolist() for _ in range(6000)]
    token_ids, offsets = np.array([*chain(*sequences)]), np.cumsum([0, *map(len, sequences)])
    index = MatchIndex.from_pairs(
        token_ids, offsets, np.zeros((len(token_ids), 3)), np.arange(3000)
    )
    for source in sequences[:100:2]:
        query = [*source[:2], 299, *source[3:]]
        best = index.find_matches(query)[0]
        assert best.similarity == max(
            Indel.normalized_similarity(query, other) for other in sequences[::2]
        )
        assert best.target_ids.tolist() == sequences[2 * best.entry_index + 1]
    assert index.find_matches([298]) == []


def generate_pair(rng, template):
    """Each template has an arbitrary translation, which only its other instances reveal."""
    words, number = random.Random(template), rng.randrange(len(COLORS))
    source = words.sample(SOURCE_WORDS, 7)
    target = words.sample(TARGET_WORDS, 8)
    return " ".join([*source, COLORS[number][0]]), " ".join([*target, COLORS[number][1]])


SOURCE_WORDS, TARGET_WORDS = (
    [first + vowel + last for first in firsts for vowel in "aeiou" for last in "mt"]
    for firsts in ("bdfg", "klpr")
)
COLORS = [(f"{letter}ox", f"{letter}ise") for letter in "bcdfghjklmnpqrstvw"]


@pytest.fixture(scope="module")
def model_directory(tmp_path_factory):
    directory, rng = tmp_path_factory.mktemp("matches"), random.Random(0)
    pairs = {generate_pair(rng, template) for template in range(1800) for _ in range(3)}
    (directory / "pairs.tsv").write_text(
        "".join(f"{source}\t{target}\n" for source, target in sorted(pairs))
    )
    heedful.train("translate", directory / "pairs.tsv", out=directory / "model", steps=200, size=32)
    return directory / "model"


def test_matches_give_what_the_network_cannot_know(model_directory):
    rng = random.Random(1)
    sources, targets = zip(*(generate_pair(rng, template) for template in range(40)), strict=True)
    results = [
        result for result in heedful.load(model_directory)(sources) if result.origin == "model"
    ]
    expected = {source: target.split()[:8] for source, target in zip(sources, targets, strict=True)}
    correct = [
        result for result in results if result.output.split()[:8] == expected[result.source.text]
    ]
    assert len(correct) > 0.9 * len(results) > 20
    [match] = correct[0].to_json()["matches"]
    assert match["target"].split()[:8] == correct[0].output.split()[:8]
    assert match["output_words"][:8] == list(range(8)) and 0.7 < match["score"] < 1
    assert correct[0].card().candidates == [
        (f"{match['source']} → {match['target']}", match["score"])
    ]


def test_a_segment_added_at_run_time_helps_at_once(model_directory, write_file):
    source, target = generate_pair(random.Random(0), 9999)
    model, query = heedful.load(model_directory), f"{source.rpartition(' ')[0]} box"
    memory = write_file("new.tsv", [f"{source}\t{target}"])
    assert model(query).output.split()[:8] != target.split()[:8]
    assert model(query, memory=memory).output.split()[:8] == target.split()[:8]
