import json
import math
import shutil
from collections import Counter

import numpy as np
import pytest
import torch

import heedful
from heedful.models import language_model
from heedful.tasks.lm import predictor, training
from heedful.tasks.lm.options import RNN_TYPES

THETA, LAMBDA = 9, 0.3


@pytest.fixture(scope="module")
def model_directory(parallel_files, tmp_path_factory):
    directory = tmp_path_factory.mktemp("lm") / "model"
    heedful.train("lm", parallel_files[0], out=directory, steps=120, size=64, dropout=0.0)
    return directory


@pytest.fixture
def generator(model_directory):
    generator = heedful.load(model_directory, device="cpu")
    generator.network.cache_parameters[:] = torch.tensor([THETA, LAMBDA])
    return generator


@pytest.mark.parametrize("cell", RNN_TYPES)
def test_each_cell_outperforms_unigrams(cell, parallel_text, parallel_files, tmp_path, write_file):
    options = {"steps": 70, "size": 32, "dropout": 0.0, "cell": cell, "words": True}
    model = heedful.train("lm", parallel_files[0], out=tmp_path / "model", **options)
    test_lines, training_lines = parallel_text[0][:100], parallel_text[0][100:]
    counts = Counter(word for line in training_lines for word in [*line.split(), "\n"])
    words = [word for line in test_lines for word in [*line.split(), "\n"]]
    unigram_loss = -np.mean([math.log(max(counts[word], 1) / counts.total()) for word in words])
    metrics = model.evaluate(write_file("test", test_lines))
    assert metrics.words == len(words)
    assert metrics.perplexity < 0.7 * math.exp(unigram_loss)


@pytest.mark.parametrize("cache_size", [5, 1000])
def test_chunked_and_incremental_scores_match_the_cache_equation(
    generator, parallel_text, cache_size, monkeypatch
):
    monkeypatch.setattr(language_model, "CACHE_SIZE", cache_size)
    monkeypatch.setattr(predictor, "_CHUNK_LENGTH", 4)
    network, line = generator.network, " ".join(parallel_text[0][:3])
    token_ids = [0, *generator.tokenizer.encode_batch([line])[0], 0]
    states = network.rnn(network.embedding(torch.tensor([token_ids[:-1]])))[0][0]
    features = network.norm(network.projection(states))
    model_probs = (features @ network.embedding.weight.T + network.output_bias).softmax(-1)
    expected, cache = [], network.create_cache(1)
    for step, target_id in enumerate(token_ids[1:]):
        start = max(step - cache_size, 0)
        weights = (THETA * torch.cosine_similarity(states[step], states[start:step], -1)).softmax(0)
        cache_prob = weights[torch.tensor(token_ids[start + 1 : step + 1]) == target_id].sum()
        cache_lambda = LAMBDA * len(weights) / (len(weights) + 20)
        expected.append(math.log(model_probs[step, target_id].lerp(cache_prob, cache_lambda)))
        log_probs, cache = network.step(torch.tensor([token_ids[step]]), cache)
        assert log_probs.exp().sum() == pytest.approx(1, abs=1e-3)
        assert log_probs[0, target_id] == pytest.approx(expected[-1], abs=1e-3)
    result = generator.score([line, "The cat."])[0]
    assert result.token_log_probs.tolist() == pytest.approx(expected, abs=1e-3)
    assert sum(result.surprisals) == pytest.approx(result.surprisal)
    assert not np.triu(result.attention.weights[:, :-1], 0).any()


def test_scores_are_causal_and_independent_of_the_batch(generator, parallel_text):
    prefix, sentence = generator.score(["The black cat", "The black cat finds a ball."])
    assert prefix.surprisals[:3] == pytest.approx(sentence.surprisals[:3], abs=1e-4)
    assert generator.score("The black cat").vector == pytest.approx(prefix.vector, abs=1e-5)
    assert prefix.vector.shape == sentence.vector.shape == (64,)
    line = parallel_text[0][0]
    assert generator.score(line).score > generator.score(" ".join(line.split()[::-1])).score + 1


def test_map_values_are_unnormalized_bits(generator):
    """A page can then use one colour scale for all lines."""
    for result in generator.score(["The black cat", "The black cat xylophone"]):
        values = result.attention.values["surprisal"]
        assert sum(values) == pytest.approx(-result.token_log_probs.sum() / math.log(2), rel=1e-5)


@pytest.mark.parametrize("batch_tokens", [4, 100])
def test_the_sampled_softmax_has_an_unbiased_normalizer(batch_tokens, monkeypatch):
    monkeypatch.setattr(training, "_CANDIDATE_COUNT", 30)
    monkeypatch.setattr(training, "_MIN_SAMPLE_COUNT", 10)
    sampler = training.CandidateSampler(np.arange(10), np.zeros(200))
    rng = np.random.default_rng(0)
    scores, windows = rng.random(200), rng.permutation(200)[None, :batch_tokens]
    batches = [sampler.create_batch(windows, rng) for _ in range(400)]
    assert batches[0].candidate_ids[batches[0].targets].tolist() == windows[:, 1:].tolist()
    estimates = [scores[batch.candidate_ids] @ batch.candidate_weights for batch in batches]
    assert np.mean(estimates) == pytest.approx(scores.sum(), rel=0.02)


def test_run_samples_scores_and_embeds(model_directory, run_cli):
    def run_model(*arguments):
        prompts = "The black\n\nThe black\nA 中\n".encode()
        result = run_cli("run", model_directory, *arguments, stdin=prompts)
        assert result.code == 0
        return result.lines

    samples = run_model("--seed", 1)
    assert samples == run_model("--seed", 1) != run_model("--seed", 2)
    assert [bool(line) for line in samples] == [True, False, True, True]
    greedy = run_model("--temperature", 0, "--length", 3)
    assert greedy[0] == greedy[2]
    assert len(greedy[0].split()) <= 3
    records = list(map(json.loads, run_model("--score", "--json")))
    assert [record["words"] for record in records[:2]] == [["The", "black", "</s>"], []]
    assert float(run_model("--score")[0]) == pytest.approx(records[0]["surprisal"], abs=1e-3)
    assert len(run_model("--vector")[0].split()) == 64


@pytest.mark.parametrize(
    ("command", "options"),
    [
        ("run", "--top-p 0"),
        ("run", "--score --length 5"),
        ("eval", "--beam 2"),
        ("eval", "--length 5"),
    ],
)
def test_an_invalid_option_is_a_usage_error(command, options, model_directory, run_cli):
    result = run_cli(command, model_directory, "-", *options.split(), stdin=b"The cat\n")
    assert result.code == 2
    assert options.split()[-2] in result.err


def test_resume_rejects_changed_validation_text(parallel_text, write_file, tmp_path):
    data, validation = write_file("train", parallel_text[0][:50]), write_file("valid", ["The cat"])
    options = {"out": tmp_path / "model", "valid": validation, "size": 8, "words": True}
    heedful.train("lm", data, steps=1, **options)
    heedful.train("lm", data, steps=2, resume=True, **options)
    shutil.copy(data, validation)
    with pytest.raises(heedful.HeedfulError, match="other data"):
        heedful.train("lm", data, steps=3, resume=True, **options)
