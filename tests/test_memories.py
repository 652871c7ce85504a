"""The tasks `memory` and `algorithm`, and the memory addressing that they use."""

import json
from random import Random

import pytest
import torch
from torch.nn import functional

import heedful
from heedful import HeedfulError
from heedful.attention import TreeMemory, TuringHead, memory
from heedful.tasks.algorithm.codec import ItemCodec
from heedful.tasks.algorithm.data import read_sequence_pairs
from heedful.tasks.algorithm.networks import TreeMemoryNetwork
from heedful.tasks.algorithm.problems import PROBLEMS
from heedful.tasks.memory.batch import StoryBatch
from heedful.tasks.memory.data import read_examples
from heedful.tasks.memory.published_models import EndToEndMemoryNetwork


def test_turing_head_shifts_circularly():
    head, cells, one_hot = TuringHead(4, 3), torch.randn(1, 5, 3), torch.eye(5)
    assert head(torch.randn(1, 4), 0 * cells, one_hot[:1]).sum().item() == pytest.approx(1)
    weight, bias = head.parameters()
    weight.data.zero_()
    bias.data = torch.tensor([0, 0, 0, 0, -20, -20, -20, 20, 0.0])
    torch.testing.assert_close(head(torch.randn(1, 4), cells, one_hot[4:]), one_hot[:1])


def test_memory_write_erases_and_adds():
    cells, weights = torch.randn(1, 5, 3), torch.rand(1, 5)
    erase, add = torch.rand(1, 3), torch.randn(1, 3)
    expected = cells * (1 - weights.T * erase) + weights.T * add
    torch.testing.assert_close(memory.write(cells, weights, erase, add), expected)


@torch.no_grad()
def test_tree_access_is_logarithmic_and_a_write_updates_every_ancestor():
    torch.manual_seed(0)
    tree_memory, query, input_sizes = TreeMemory(4, 3, 8), torch.randn(1, 3).expand(4000, -1), []
    tree = tree_memory.build(torch.rand(1, 16, 4)).repeat(4000, 1, 1)
    leaf_probabilities = tree_memory.attend_softly(tree, query)[1][0, 16:]
    tree_memory.search.register_forward_pre_hook(
        lambda _, inputs: input_sizes.append(inputs[0].numel())
    )
    access = tree_memory.attend(tree, query)
    assert sum(input_sizes) == 2 * 4 * 4000 * 7  # to sample each of four branches, and to score it
    leaf_frequencies = (access.path[:, -1] - 16).bincount(minlength=16) / 4000
    torch.testing.assert_close(leaf_frequencies, leaf_probabilities, atol=0.025, rtol=0)
    original, updated = tree.clone(), tree_memory.write(tree, access, query)
    assert updated is tree and ((updated != original).any(2)[:, 16:].sum(1) == 1).all()
    torch.testing.assert_close(updated, tree_memory.build(updated[:, 16:]))


@torch.no_grad()
def test_tree_joint_probabilities_match_enumeration():
    torch.manual_seed(0)
    network, (query, cell) = TreeMemoryNetwork(3, 2, 4, False, 1, True), torch.randn(2, 1, 4)
    tree, expected = network.memory.build(torch.rand(1, 8, 4)), []
    for leaf in range(8):
        access = network.memory.visit(tree, query, torch.tensor([leaf]))
        assert access.value.equal(tree[:, 8 + leaf])
        goes_right = torch.tensor([bit == "1" for bit in f"{leaf:03b}"])
        right_probabilities = access.turns[0].sigmoid()
        path_probability = right_probabilities.where(goes_right, 1 - right_probabilities).prod()
        hidden_state, _ = network.controller(4 * access.value - 2, (query, cell))
        bit_probabilities = network.output(hidden_state).sigmoid()[0]
        expected.append(path_probability * bit_probabilities[0] * (1 - bit_probabilities[1]))
    state, signs = (query[None], cell[None]), torch.tensor([[1, -1]])
    actual = network.compute_joint_probabilities(tree, query, state, signs)[0]
    torch.testing.assert_close(actual, torch.stack(expected))


def test_tree_learns_to_sort(tmp_path):
    model = heedful.train("algorithm", "sort", out=tmp_path / "model", length=4, steps=500)
    assert model.evaluate("sort").accuracy > 80


def test_memory_network_matches_the_published_equations():
    torch.manual_seed(0)
    network = EndToEndMemoryNetwork(9, 4, 2)
    token_ids = torch.tensor([[0, 0, 0], [2, 3, 4], [5, 6, 0], [7, 8, 2]])
    embeddings, temporal = network.word_embedding[:, :, 1], network.temporal_embedding[:2, :, 1]

    def embed_sentence(row, hop):
        word_ids = token_ids[row][token_ids[row] > 0]
        positions, dimensions = torch.arange(1, len(word_ids) + 1)[:, None], torch.arange(1, 5)
        centered_positions = positions - (len(word_ids) + 1) / 2
        position_encoding = 1 + 4 * (dimensions - 2.5) * centered_positions / 4 / len(word_ids)
        return (position_encoding * embeddings[word_ids, hop]).sum(0)

    def embed_story(hop):
        return torch.stack([embed_sentence(1, hop), embed_sentence(2, hop)]) + temporal[:, hop]

    state = embed_sentence(3, 0)
    for hop in range(3):
        weights = functional.pad(embed_story(hop) @ state, (0, 49)).softmax(0)[:2]
        state = state + weights @ embed_story(hop + 1)
    batch = StoryBatch(
        token_ids, torch.tensor([[1, 2]]), torch.ones(1, 2).bool(), torch.tensor([3])
    )
    torch.testing.assert_close(network(batch).logits[0, 1], embeddings[:, 3] @ state)


def test_babi_file_is_parsed(write_file):
    lines = ["1 Al went in.", "2 Where is Al? \tin\t1", "3 Al went out.", "4 Where is Al?\tout\t3"]
    path = write_file("a.txt", [*lines, "1 Bo ran.", "2 Who ran?\tBo\t1"])
    assert [
        (example.story, example.answer, example.support_indices)
        for example in read_examples([path], "train")
    ] == [
        (("Al went in.",), "in", (0,)),
        (("Al went in.", "Al went out."), "out", (1,)),
        (("Bo ran.",), "bo", (0,)),
    ]
    with pytest.raises(HeedfulError, match=r"b\.txt:2: expected a tab and the answer"):
        read_examples([write_file("b.txt", ["1 Al ran.", "2 Who ran?"])], "train")


def test_directory_gives_one_split_and_counts_the_other_files(write_file, tmp_path, caplog):
    for file_name in "a_train.txt", "a_test.txt", "notes.txt":
        write_file(file_name, ["1 Bo ran.", "2 Who ran?\tBo"])
    assert [example.file_name for example in read_examples([tmp_path], "test")] == ["a_test.txt"]
    assert "skipped 2 of 3 files: not named *_test.txt" in caplog.text


def test_validation_never_falls_back_to_another_split(write_file, tmp_path):
    for file_name in "a_train.txt", "a_test.txt":
        write_file(file_name, ["1 Bo ran.", "2 Who ran?\tBo"])
    with pytest.raises(HeedfulError, match=r"no file is named \*_valid\.txt"):
        read_examples([tmp_path], "valid")
    (tmp_path / "a_train.txt").unlink()
    assert len(read_examples([tmp_path], "valid")) == 1


def test_resume_refuses_changed_answers(write_file, tmp_path):
    def train_with_answer(answer, **options):
        path = write_file("a.txt", ["1 Al met Bo.", f"2 Who left?\t{answer}"])
        heedful.train("memory", path, out=tmp_path / "model", **options)

    train_with_answer("Al", steps=1)
    with pytest.raises(HeedfulError, match="data"):
        train_with_answer("Bo", steps=2, resume=True)
    train_with_answer("Al", steps=2, resume=True)


def test_default_memory_network_chains_two_facts(train_model, run_cli, write_file):
    story = (
        "Ada went to the porch. Boris went to the attic. Boris took the map. Ada took the kite."
        " Ada went to the attic. Boris went to the porch."
    )
    model_directory = train_model("memory")
    write_file("story.txt", [f"{story} Where is the kite?"])
    assert run_cli("run", model_directory, "story.txt").lines == ["attic"]
    result = run_cli(
        "run", model_directory, "--question", "Where is the map?", stdin=story.encode()
    )
    assert result.lines == ["porch"]


@pytest.mark.parametrize("architecture", ["pointer", "memn2n", "lstm"])
def test_answer_is_invariant_to_the_batch(architecture, train_model, get_sample):
    model = heedful.load(train_model("memory", arch=architecture, steps=8))
    short_input = get_sample("memory").test_inputs[0]
    long_input = "Someone went a very long way to the far garden. " * 70, "Where is it all?"
    long_result, short_result = model([long_input, short_input])
    assert short_result.score == pytest.approx(model(*short_input).score, abs=1e-5)
    assert len(long_result.attention.inputs) == 70


def generate_pair(problem_name):
    return PROBLEMS[problem_name].generate_pair(Random(3), 12)


def test_generated_outputs_are_correct():
    inputs, outputs = generate_pair("add")
    left, right, total = (
        int("".join(bits[::-1]), 2) for bits in (inputs[:5], inputs[6:11], outputs)
    )
    assert left + right == total
    inputs, outputs = generate_pair("queue")
    assert outputs == [item for item in inputs if item != "pop"][: inputs.count("pop")]
    (*entries, query), outputs = generate_pair("search")
    values = [entry.split(":")[1] for entry in entries if entry.startswith(f"{query[1:]}:")]
    assert outputs == values[:1]


@pytest.mark.parametrize("problem_name", PROBLEMS)
def test_codec_round_trip(problem_name):
    for items in generate_pair(problem_name):
        codec = ItemCodec.from_sequences([items])
        assert [codec.decode_item(codec.encode_item(item) - 0.5) for item in items] == items


def test_tree_learns_to_reverse_and_generalizes_to_longer_inputs(run_cli):
    run_cli("train", "algorithm", "reverse", "--length", 16, "--steps", 300, "--out", "model")
    metrics = json.loads(run_cli("eval", "model", "reverse", "--length", 32, "--json").out)
    assert metrics["accuracy"] > 90
    assert run_cli("run", "model", stdin=b"1 2 300\n\n4 5 6 7\n").lines == [
        "300 2 1",
        "",
        "7 6 5 4",
    ]
    result = run_cli("run", "model", stdin=b"1\n5000\n")
    assert result.code == 1 and "standard input:2: the model cannot read '5000'" in result.err


@pytest.mark.parametrize(
    "options",
    [{"arch": architecture} for architecture in ("ntm", "ham", "dham", "lstm", "attention")]
    + [{"arch": "ham", "hard": "reinforce"}],
    ids=lambda options: "-".join(options.values()),
)
@pytest.mark.parametrize("problem_name", ["search", "stack"])
def test_algorithm_training_resumes_exactly(options, problem_name, tmp_path):
    def train_network(directory_name, **budget):
        directory = tmp_path / directory_name
        return heedful.train(
            "algorithm", problem_name, out=directory, length=4, **options, **budget
        )

    text = " ".join(PROBLEMS[problem_name].generate_pair(Random(1), 6)[0])
    expected = train_network("uninterrupted", steps=8)(text)
    train_network("resumed", steps=4)
    assert train_network("resumed", steps=8, resume=True)(text).score == expected.score
    assert options["arch"] == "lstm" or expected.attention.weights.sum(1).min() > 0.99


def test_algorithm_learns_symbols_from_a_file(run_cli, write_file):
    rng = Random(0)
    rows = [rng.choices(["do", "re", "mi", "=1+1"], k=rng.randint(1, 4)) for _ in range(500)]
    write_file("notes.tsv", [f"{' '.join(row)}\t{' '.join(row[::-1])}" for row in rows])
    assert run_cli("train", "algorithm", "notes.tsv", "--steps", 400, "--out", "model").code == 0
    assert run_cli("run", "model", stdin=b"do mi re").lines == ["re mi do"]


@pytest.mark.parametrize("first_pair", [("1 2", "2 1"), ("mi", "mi"), ("a", "b")])
def test_first_row_of_symbols_is_not_taken_for_a_header(first_pair, write_file):
    path = write_file("a.tsv", ["\t".join(first_pair), "", "do re\tre do"])
    expected = [tuple(text.split() for text in first_pair), (["do", "re"], ["re", "do"])]
    assert read_sequence_pairs([path]) == expected


def test_header_is_skipped_and_a_title_is_refused(write_file):
    path = write_file("a.tsv", ["input\toutput", "1 2\t2 1"])
    assert read_sequence_pairs([path]) == [(["1", "2"], ["2", "1"])]
    with pytest.raises(HeedfulError, match=r"b\.tsv:1: .*title"):
        read_sequence_pairs([write_file("b.tsv", ["Reversed lists\t", "1 2\t2 1"])])
    assert len(read_sequence_pairs([write_file("c.tsv", ["drop 7\t", "drop 1 2\t2"])])) == 2
