import json
import random
import shutil
import subprocess
import sys

import numpy as np
import pytest

import heedful


def generate_corpus(pair_count, vocab_size=300):
    """Return text in two synthetic languages with swapped neighbours, and its true links."""
    rng, spelling_rng = random.Random(0), random.Random(0)
    source_words, target_words = (
        ["".join(spelling_rng.choices(alphabet, k=6)) for _ in range(vocab_size)]
        for alphabet in ("abdefgi", "lmnoprst")
    )
    sources, targets, links = [], [], []
    for _ in range(pair_count):
        word_ids = rng.sample(range(vocab_size), rng.randint(4, 14))
        order = list(range(len(word_ids)))
        for index in range(0, len(order) - 1, 2):
            if rng.random() < 0.4:
                order[index : index + 2] = order[index + 1], order[index]
        sources.append(" ".join(source_words[word_id] for word_id in word_ids))
        targets.append(" ".join(target_words[word_ids[index]] for index in order))
        links.append(sorted((i, j) for j, i in enumerate(order)))
    return sources, targets, links


@pytest.fixture(scope="module")
def corpus():
    return generate_corpus(3000)


@pytest.fixture(scope="module")
def alignments(corpus):
    return heedful.align(*corpus[:2])


def test_recovers_the_true_links(corpus, alignments):
    assert heedful.links.score(alignments.links, corpus[2]).aer < 1


@pytest.mark.parametrize("method", ["hmm", "ibm1"])
def test_results_are_independent_of_the_thread_count(method):
    sources, targets, _ = generate_corpus(12_000, vocab_size=5000)
    serial, parallel = (
        heedful.align(sources, targets, method=method, threads=threads) for threads in (1, 3)
    )
    assert np.array_equal(serial.links.packed, parallel.links.packed)
    assert np.array_equal(serial.score, parallel.score)


@pytest.mark.parametrize("method", ["hmm", "ibm1"])
def test_saved_model_reproduces_the_training_links(parallel_text, tmp_path, method):
    expected = heedful.align(*parallel_text, method=method)
    expected.model.save(tmp_path / "model")
    model = heedful.load((tmp_path / "model").rename(tmp_path / "moved"))
    assert model.align(*parallel_text).links == expected.links
    for pair in range(0, 2000, 97):
        actual = model(parallel_text[0][pair], parallel_text[1][pair])
        assert actual.links == expected[pair].links
        assert actual.probabilities == expected[pair].probabilities
        assert actual.score == pytest.approx(expected.score[pair])


def test_links_index_the_tokens_of_raw_text_and_of_token_lists(corpus, alignments):
    raw_text = [[f'"{line.capitalize()},"' for line in side] for side in corpus[:2]]
    assert heedful.align(*raw_text).links == alignments.links
    sources, targets = ([line.split() for line in side] for side in corpus[:2])
    assert heedful.align(sources, targets).links == alignments.links
    alignment = alignments.model(["new york", sources[0][0]], [targets[0][0]])
    assert alignment.source.tokens[0] == "new york"


def test_unseen_words_are_linked(parallel_text):
    model = heedful.align(*parallel_text).model
    alignment = model("The red zebra finds Zanzibar", "Le zèbre rouge trouve Zanzibar")
    assert alignment.output == "0-0 1-2 2-1 3-3 4-4"


def test_learn_continues_training_without_modifying_the_model(corpus, alignments, parallel_text):
    initial_links = alignments.model.align(*parallel_text).links
    updated = alignments.model.learn(*parallel_text)
    reference = heedful.align(*parallel_text).links
    assert heedful.links.score(updated.align(*parallel_text).links, reference).aer < 5
    assert heedful.links.score(updated.align(*corpus[:2]).links, corpus[2]).aer < 2
    assert alignments.model.align(*parallel_text).links == initial_links


def test_glossary_resolves_an_ambiguous_pair(parallel_text):
    sources, targets = [*parallel_text[0], "qqq www"], [*parallel_text[1], "xxx zzz"]
    assert heedful.align(sources, targets)[-1].output != "0-1 1-0"
    glossary = {"qqq": "zzz", "www": "xxx"}
    assert heedful.align(sources, targets, glossary=glossary)[-1].output == "0-1 1-0"


def test_thresholds_and_directions(parallel_text):
    # Mismatched pairs give links of low probability.
    sides = parallel_text[0], parallel_text[1][:1600] + parallel_text[1][:500]
    model = heedful.align(*sides).model
    strict, lenient = (model.align(*sides, threshold=threshold) for threshold in (0.9, 0.1))
    assert all(map(set.issubset, map(set, strict.links), lenient.links, strict=True))
    assert len(strict.links.packed) < len(lenient.links.packed)
    assert min(value for pair in strict[:200] for value in pair.probabilities) >= 0.9
    for side, direction in enumerate(("reverse", "forward")):
        for links in model.align(*sides, direction=direction).links:
            assert len({link[side] for link in links}) == len(links)


def test_filter_rejects_mismatched_and_copied_pairs(corpus):
    sources, targets = corpus[0], list(corpus[1])
    targets[:30], targets[30:60] = targets[1000:1030], sources[30:60]
    result = heedful.links.filter(sources, targets)
    assert set(range(30, 60)) <= set(result.rejected) <= set(range(60))
    assert len(result.rejected) > 55
    assert sorted(result.kept + result.rejected) == list(range(3000))


def test_long_pairs_are_aligned_up_to_the_limit(corpus, alignments, run_cli, write_file):
    long_pair = [" ".join(side[:125]) for side in corpus[:2]]
    assert len(long_pair[0].split()) > 1100
    pairs = [long_pair, ("a " * 4001, "b"), *zip(*corpus[:2], strict=True)]
    result = run_cli("align", write_file("corpus.txt", map(" ||| ".join, pairs)))
    links = [tuple(map(int, link.split("-"))) for link in result.lines[0].split()]
    assert sum(abs(i - j) <= 1 for i, j in links) > 1090
    assert (result.code, result.lines[1], len(result.lines)) == (0, "", 3002)
    assert result.err.count("corpus.txt:2: more than 4000 tokens") == 1
    assert "more than 4000 tokens" in alignments.model(*pairs[1]).warning
    assert alignments[0].warning is None


def test_tokenize_reports_offsets(run_cli, write_file):
    path = write_file("corpus.txt", ["Hi, Tom! ||| 你好，Tom！"] * 3)
    record = json.loads(run_cli("align", path, "--tokenize", "--json").lines[0])
    assert record["source"]["tokens"] == ["Hi", ",", "Tom", "!"]
    assert record["target"]["offsets"] == [[0, 1], [1, 2], [2, 3], [3, 6], [6, 7]]
    assert [2, 3] in record["links"]


def test_gold_option_and_eval_report_aer(corpus, run_cli, write_file):
    paths = write_file("source", corpus[0]), write_file("target", corpus[1])
    gold = write_file("gold", [" ".join(f"{i}-{j}" for i, j in links) for links in corpus[2][:20]])
    training = run_cli("align", *paths, "--gold", gold, "--save", "model")
    assert "AER 0.00  precision 100.00  recall 100.00" in training.err
    assert json.loads(run_cli("eval", "model", *paths, "--gold", gold, "--json").out)["aer"] == 0
    assert run_cli("run", "model", *paths).out == training.out


def test_run_streams_from_a_pipe_without_pytorch(corpus, alignments, tmp_path):
    alignments.model.save(tmp_path / "model")
    script = "import sys; sys.modules['torch'] = None; from heedful.cli import main; main()"
    command = [sys.executable, "-c", script, "run", tmp_path / "model"]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as process:
        for pair in range(3):
            print(corpus[0][pair], "|||", corpus[1][pair], file=process.stdin, flush=True)
            assert process.stdout.readline() == alignments[pair].output + "\n"
    assert process.returncode == 0


@pytest.fixture(scope="module")
def encoder_directory(tmp_path_factory):
    """A tiny BERT in which each `s<k>` has the embedding of `t<k>`, with a window of 24 tokens."""
    import torch
    from transformers import BertConfig, BertModel, BertTokenizer

    directory = tmp_path_factory.mktemp("encoder")
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "a"]
    tokens += [f"{prefix}{index}" for prefix in "st" for index in range(80)]
    vocabulary = {token: token_id for token_id, token in enumerate(tokens)}
    BertTokenizer(vocab=vocabulary).save_pretrained(directory)
    torch.manual_seed(0)
    config = BertConfig(
        vocab_size=len(tokens),
        max_position_embeddings=28,
        hidden_size=64,
        num_hidden_layers=2,
        num_attention_heads=2,
        intermediate_size=32,
    )
    model = BertModel(config)
    model.embeddings.word_embeddings.weight.data[6:] = torch.randn(80, 64).repeat(2, 1)
    model.save_pretrained(directory)
    return str(directory)


def test_encoder_covers_a_sentence_longer_than_its_window(encoder_directory, tmp_path):
    order = [start + offset for start in (40, 0, 60, 20) for offset in range(20)]
    sides = [[f"s{index}" for index in range(80)]], [[f"t{index}" for index in order]]
    expected = [sorted((i, j) for j, i in enumerate(order))]
    alignments = heedful.align(*sides, encoder=encoder_directory)
    assert alignments.links == expected
    alignments.model.save(tmp_path / "model")
    assert heedful.load(tmp_path / "model").align(*sides).links == expected


def test_saved_model_refuses_a_modified_encoder(encoder_directory, tmp_path):
    directory = shutil.copytree(encoder_directory, tmp_path / "encoder")
    heedful.align(["s1 s2"], ["t2 t1"], encoder=str(directory)).model.save(tmp_path / "model")
    weights_path = directory / "model.safetensors"
    weights_path.write_bytes(weights_path.read_bytes()[:-4] + np.float32(0.125).tobytes())
    with pytest.raises(heedful.HeedfulError, match="sha256"):
        heedful.load(tmp_path / "model")


def test_non_finite_encoder_output_is_an_error(encoder_directory, tmp_path):
    from transformers import BertModel

    directory = shutil.copytree(encoder_directory, tmp_path / "encoder")
    model = BertModel.from_pretrained(encoder_directory)
    model.embeddings.word_embeddings.weight.data[7] = np.nan
    model.save_pretrained(directory)
    with pytest.raises(heedful.HeedfulError, match="NaN"):
        heedful.align(["s1 s2"], ["t2 t1"], encoder=str(directory))


def test_encoder_guides_training_on_a_sample(encoder_directory):
    rng = random.Random(0)
    sentences = [rng.sample(range(80), 3) for _ in range(600)]
    sources = [[f"s{word_id}" for word_id in sentence] for sentence in sentences]
    targets = [[f"t{word_id}" for word_id in reversed(sentence)] for sentence in sentences]
    alignments = heedful.align(sources, targets, encoder=encoder_directory, encoder_pairs=100)
    assert alignments.model.encoder is None
    assert alignments.links == [[(0, 2), (1, 1), (2, 0)]] * 600
