import json
import random
from collections import Counter

import numpy as np
import pytest
import torch
from torch.nn import functional

import heedful
from heedful.models.convolutional import KERNEL_GAIN, ConvolutionalAttentionModel
from heedful.models.copying import PointerGenerator, unpack_copy_output
from heedful.tasks.name.metrics import compute_f1
from heedful.tasks.name.retrieval import InvertedIndex
from heedful.tasks.shared.copy_vocabulary import CopyVocabulary
from heedful.tasks.shared.pointer_generator import Ensemble, collate_examples

BODY_TEMPLATES = {
    "get_{}": "return self.{}",
    "set_{}": "self.{} = value",
    "clear_{}": "self.{}.clear()",
    "has_{}": "return self.{} is not None",
}


def test_f1_ignores_subtoken_order():
    assert compute_f1(["get", "name"], ["name", "get", "all"]) == pytest.approx(0.8)


def test_retrieval_matches_dense_tf_idf():
    rng = np.random.default_rng(0)
    documents = [rng.zipf(1.5, rng.integers(3, 30)) % 40 for _ in range(80)]
    counts = np.array([np.bincount(terms, minlength=40) / len(terms) for terms in documents])
    frequencies = (counts[:60] > 0).sum(0)
    vectors = counts * np.log1p(60 / np.maximum(frequencies, 1)) * (frequencies > 0)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    labels, groups = rng.integers(0, 20, 60), rng.integers(0, 9, (80, 2))
    index = InvertedIndex.from_documents(documents[:60], labels, groups[:60])
    assert index.is_consistent()
    assert not index._replace(posting_documents=index.posting_documents + 1).is_consistent()
    _, all_cosines = index.find_nearest(documents[60:], groups[60:], 5, 10**9)
    for query, query_groups, actual in zip(vectors[60:], groups[60:], all_cosines, strict=True):
        cosines = vectors[:60] @ query * (groups[:60] != query_groups).all(1)
        expected = sorted((cosines[labels == label].max() for label in set(labels)), reverse=True)
        assert actual == pytest.approx(expected[:5], abs=1e-5)


@pytest.mark.parametrize("architecture", ["pointer", "copy"])
def test_copying_is_a_distribution_over_the_extended_vocabulary(architecture):
    torch.manual_seed(0)
    vocabulary = CopyVocabulary.from_counts(Counter("abc"), Counter("abc"), 1, 1, use_copying=True)
    model = (
        PointerGenerator(5, 5, (), 16, 0)
        if architecture == "pointer"
        else ConvolutionalAttentionModel(5, 16, True, 0)
    ).eval()
    words = ["a", "new", "b", "other", "new"]
    example = vocabulary.encode_example(words, ["new", "b"])
    batch = collate_examples([example, vocabulary.encode_example(["c"] * 30)])
    state = model.encode(batch.source_ids, batch.source_mask)
    probabilities = model.compute_next_probabilities(torch.zeros(2).long(), state)[0][0]
    assert probabilities.sum().item() == pytest.approx(1)
    extended_ids = (probabilities[5:].nonzero()[:, 0] + 5).tolist()
    assert vocabulary.convert_ids_to_tokens(extended_ids, words) == ["new", "other"]
    [scores] = Ensemble([model]).score_examples([example])
    assert np.exp(scores.log_probs[0]) == pytest.approx(probabilities[6].item(), rel=1e-3)


def test_convolutional_attention_matches_the_papers_equations():
    torch.manual_seed(0)
    model, word_ids = ConvolutionalAttentionModel(9, 16, True, 0), torch.randint(2, 9, (1, 12))
    source_ids = functional.pad(word_ids, (0, 4))[..., None].expand(-1, -1, 2)
    start_ids = torch.zeros(1).long()
    output = model.decode(start_ids[None], model.encode(source_ids, source_ids[..., 0] > 0))
    copy_weights, gate_logits = unpack_copy_output(output)
    projected_input = model.input_projection(model.embedding(start_ids))
    hidden = model.cell(projected_input, model.initial_state[None])
    embeddings = functional.pad(model.embedding(word_ids).mT, (18, 18))
    features = model.conv2(functional.leaky_relu(model.conv1(embeddings), 0.1)) * hidden[..., None]
    scores = functional.conv1d(features / features.norm(), model.kernels * KERNEL_GAIN)[0]
    torch.testing.assert_close(output.attention_weights[0, 0, :12], scores[0].softmax(0))
    torch.testing.assert_close(copy_weights[0, 0, :12], scores[1].softmax(0))
    torch.testing.assert_close(gate_logits[0, 0], scores[2].max())


def write_project(root, file_count, seed):
    """Write accessors. With seed 0, 3% have a wrong name: return their locations."""
    rng, mismatch_locations = random.Random(seed), set()

    def generate_field():
        return "_".join("".join(rng.choices("abcdefghij", k=4)) for _ in range(rng.randint(1, 2)))

    root.mkdir()
    for path in (root / f"m{seed}_{index}.py" for index in range(file_count)):
        lines = []
        for name, body in rng.choices(list(BODY_TEMPLATES.items()), k=10):
            field, other_field = generate_field(), generate_field()
            if rng.random() < 0.03 and seed == 0:
                other_names = [template for template in BODY_TEMPLATES if template != name]
                name = rng.choice(other_names).format(other_field)
                mismatch_locations.add(f"{path}:{len(lines) + 1}:5")
            lines += [f"def {name.format(field)}(self):", f"    {body.format(field)}"]
        path.write_text("\n".join(lines))
    return mismatch_locations


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    root = tmp_path_factory.mktemp("name")
    mismatch_locations = write_project(root / "train", 60, 0)
    write_project(root / "test", 5, 1)
    heedful.train("name", root / "train", out=root / "model", steps=500, size=32, dropout=0.1)
    return root, mismatch_locations


def test_unknown_words_are_copied_from_the_body(project, run_cli):
    root, _ = project
    metrics = json.loads(run_cli("eval", root / "model", root / "test", "--json").out)
    assert metrics["exact_at_5"] >= metrics["exact"] > 90
    code = "def _x(self):\n    # why\n    self.zebra_count.clear()\n"
    output = run_cli("run", root / "model", stdin=code.encode()).out
    assert output.startswith("standard input:1:5: _x: _clear_zebra_count")
    kappa = heedful.load(root / "model")(code).maps["kappa"]
    axis = kappa.inputs
    assert [axis.labels[index] for index in kappa.weights[1:3].argmax(1)] == ["zebra", "count"]
    assert min(kappa.values["lambda"][1:3]) > 0.5 > kappa.values["lambda"][3]
    unknown_spans = filter(None, (axis.spans[index] for index in axis.unknown))
    assert "zebra" in [axis.text[start:end] for start, end in unknown_spans]


def test_check_finds_wrong_names_in_the_training_project(project, run_cli):
    root, expected = project
    result = run_cli("run", root / "model", root / "train", "--check")
    reported = {line.split(": ")[0] for line in result.lines}
    assert result.code == 1
    assert len(reported & expected) >= 0.8 * len(expected | reported)
    predictions = heedful.load(root / "model").check(root / "train")
    probabilities = [prediction.doubt for prediction in predictions]
    assert probabilities == sorted(probabilities, reverse=True)
    assert {prediction.place for prediction in predictions} == reported
    assert run_cli("run", root / "model", root / "test", "--check").code == 0


@pytest.mark.parametrize(
    ("old_text", "new_text"), [("(self)", "(this)"), ("(self):", "(self):  # accessor")]
)
def test_resume_rejects_changed_signatures_and_comments(old_text, new_text, tmp_path):
    write_project(tmp_path / "train", 4, 1)
    options = {"out": tmp_path / "model", "size": 8}
    heedful.train("name", tmp_path / "train", steps=3, **options)
    for path in (tmp_path / "train").iterdir():
        path.write_text(path.read_text().replace(old_text, new_text))
    with pytest.raises(heedful.HeedfulError, match="other data"):
        heedful.train("name", tmp_path / "train", steps=6, resume=True, **options)


@pytest.mark.parametrize("architecture", ["copy", "conv", "bahdanau", "tfidf"])
def test_each_baseline_learns_from_the_papers_json_format(architecture, run_cli, write_file):
    def iter_entries(prefix):
        for index in range(80):
            name, word = [("size", "count"), ("close", "stream")][index % 2]
            tokens = ["<SENTENCE_START>", "{", "<id>", word, "</id>", *[word] * 3, "}", "%SELF%"]
            file_name = f"{prefix}{index}.java:{name}"
            tokens += [prefix, str(index)]
            yield {"filename": file_name, "name": ["do", name], "tokens": tokens}

    for prefix in "ab":
        write_file(f"{prefix}.json", [json.dumps(list(iter_entries(prefix)))])
    options = "--arch", architecture, "--steps", 150, "--size", 32, "--dropout", 0
    assert run_cli("train", "name", "a.json", "--out", "m", *options).code == 0
    assert json.loads(run_cli("eval", "m", "b.json", "--json").out)["exact"] > 90
    result = run_cli("run", "m", "b.json", "--html", "page.html")
    assert result.code == 0
    assert result.out.startswith("b0.java:1:1: doSize: doSize")
    assert run_cli("run", "m", "b.json", "--check").code == 2


def test_an_empty_or_missing_directory_is_an_error(run_cli, tmp_path):
    (tmp_path / "empty").mkdir()
    for path, message in (("empty", "empty: no functions"), ("missing", "No such file")):
        result = run_cli("train", "name", path, "--out", "m")
        assert result.code == 1
        assert message in result.err
