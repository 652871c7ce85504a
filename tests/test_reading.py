"""The tasks `read` and `choose`."""

import bz2
import json
import math
import shutil
from collections import Counter

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

import heedful
from heedful import HeedfulError
from heedful.tasks.choose import data as choose_data
from heedful.tasks.choose.options import ARCHITECTURES as CHOOSE_ARCHITECTURES
from heedful.tasks.choose.statements import create_statement
from heedful.tasks.read import data as read_data
from heedful.tasks.read.cloze import NO_ENTITY, generate_examples, parse_example
from heedful.tasks.read.options import ARCHITECTURES as READ_ARCHITECTURES
from heedful.tasks.shared.word_features import compute_stem_id

ARTICLE = """Talks in Oslo

Maria Lind met Tom Reed in Oslo on Monday. The World Health Organization sent Ana Costa.
Ms Lind said that the WHO and Reed's team would meet again in Lima. Talks with Costa go on there."""


def test_short_mentions_resolve_to_full_names():
    example = parse_example(ARTICLE.replace("WHO", "Organization"), "Who met ___?", "Reed")
    assert set(example.entity_names) == {
        "Oslo", "Maria Lind", "Tom Reed", "World Health Organization", "Ana Costa", "Lima"
    }  # fmt: skip
    assert example.entity_names[example.answer_id] == "Tom Reed"


def test_generated_question_is_absent_from_its_passage():
    examples = list(generate_examples(ARTICLE))
    assert len(examples) > 4
    for example in examples:
        assert len(set(example.entity_ids) - {NO_ENTITY}) >= 4
        assert example.answer_id in example.entity_ids
        suffix = example.question.text.split("___")[1]
        assert not any(sentence.text.endswith(suffix) for sentence in example.passage)


def test_default_reader_learns_and_reads_the_end_of_a_long_passage(train_model, get_sample):
    reader, (passage, question) = (
        heedful.load(train_model("read")),
        get_sample("read").test_inputs[0],
    )
    expected = passage.split(". ")[2].split()[2]
    assert reader(passage, question).output == expected
    result = reader("It rained all day long. " * 400 + passage, question)
    assert result.output == expected
    assert result.attention.inputs.labels[result.attention.weights.argmax()] == expected


@pytest.mark.parametrize("architecture", READ_ARCHITECTURES)
def test_reader_is_invariant_to_entity_names_and_batch(architecture, train_model, get_sample):
    reader = heedful.load(train_model("read", arch=architecture, steps=3))
    (passage, question), (other_passage, _), *_ = get_sample("read").test_inputs
    original = reader(passage, question)
    new_names = {
        name: f"Zed{'z' * index} Quux{'x' * index}"
        for index, (name, _) in enumerate(original.candidates)
    }
    renamed_passage = " ".join(new_names.get(word, word) for word in passage.split())
    renamed = reader([(f"{ARTICLE} {other_passage}", "___ left."), (renamed_passage, question)])[1]
    assert renamed.output == new_names[original.output]
    assert renamed.score == pytest.approx(original.score, abs=1e-4)
    assert len(original.attention.outputs) == {"impatient": 9, "deep-lstm": 0}.get(architecture, 1)


@pytest.mark.parametrize(
    ("architecture", "expected", "accuracy"),
    [("frequency", ["Al", "Tom"], 0), ("word-distance", ["Cy: Jr", "dog"], 100)],
)
def test_baselines_on_cnn_and_book_files(architecture, expected, accuracy, run_cli, write_file):
    passage = "@entity0 saw @entity1 . @entity0 left . @entity0 met @entity2 . @entity2 ate a pie ."
    names = ["@entity0:Al", "@entity1:Bo", "@entity2:Cy: Jr"]
    question = ["@placeholder ate a pie , said @entity1", "", "@entity2", ""]
    write_file("a.question", ["http://example.org", "", passage, "", *question, *names])
    book = ["1 Tom saw the dog .", "2 Tom ran .", "3 the XXXXX .\tdog\t\tTom|dog|cat", "", "1 Cut"]
    write_file("book.txt", book)
    training = run_cli("train", "read", "book.txt", "--arch", architecture, "--out", "model")
    assert training.code == 0 and "book.txt:5: skipped the last question" in training.err
    assert run_cli("run", "model", "a.question", "book.txt").lines == expected
    assert json.loads(run_cli("eval", "model", "a.question", "--json").out)["accuracy"] == accuracy


@pytest.mark.parametrize(
    ("passage", "question", "message"),
    [
        ("So Al ran.", "Who ran?", "one blank"),
        ("it ran.", "___ ran.", "no names"),
        ("", "___", "empty"),
    ],
)
def test_unanswerable_question_is_refused(passage, question, message):
    with pytest.raises(HeedfulError, match=message):
        parse_example(passage, question)


def test_skipped_articles_and_files_are_counted(write_file, tmp_path, caplog):
    write_file("a.txt", [ARTICLE])
    write_file("b.txt", ("\ufeff" + ARTICLE.replace("\n", "\r\n")).encode())
    write_file("c.txt", ["It rained all day long."])
    write_file("d.pdf", b"%PDF")
    assert len(read_data.read_examples([tmp_path])) == len(list(generate_examples(ARTICLE)))
    assert len(caplog.messages) == 3
    assert "skipped 1 file: 1 with the extension .pdf" in caplog.text
    assert "1 of the articles: duplicate" in caplog.text
    assert "1 of the articles: too few repeated names" in caplog.text


@pytest.mark.parametrize(
    ("question", "option", "expected"),
    [
        ("Who was having a birthday?", "Jessie", "Jessie was having a birthday."),
        ("What did Tom eat?", "a pie.", "Tom eat a pie."),
        ("Why was Tom sad?", "it rained", "Tom sad was because it rained."),
    ],
)
def test_option_replaces_the_wh_phrase(question, option, expected):
    assert create_statement(question, option) == expected


@pytest.mark.parametrize("architecture", CHOOSE_ARCHITECTURES)
def test_option_scores_are_invariant_to_order_and_batch(architecture, train_model, get_sample):
    model = heedful.load(train_model("choose", arch=architecture, steps=20))
    passage, question, options = get_sample("choose").test_inputs[0]
    single = model(passage, question, options)
    batch = [(passage, question, options[::-1]), (ARTICLE * 3, "Who came to it?", list("abcde"))]
    assert dict(model(batch)[0].candidates) == pytest.approx(dict(single.candidates), abs=1e-4)
    if architecture == "match":
        sentence = single.attention.inputs.labels[single.attention.weights[0].argmax()]
        assert single.output in sentence and question.split()[2] in sentence


def test_sliding_window_matches_brute_force(train_model, get_sample):
    model = heedful.load(train_model("choose", arch="sliding-window", steps=20))
    for passage, question, options in get_sample("choose").test_inputs:
        stems, expected = [compute_stem_id(word.strip(".")) for word in passage.split()], {}
        counts = Counter(stems)
        for option in options:
            query = {compute_stem_id(word.strip("?")) for word in f"{question} {option}".split()}
            gains = [math.log(1 + 1 / counts[stem]) * (stem in query) for stem in stems]
            windows = (gains[start : start + len(query)] for start in range(len(stems)))
            expected[option] = max(map(sum, windows))
        actual = dict(model(passage, question, options).candidates)
        assert actual == pytest.approx(expected, abs=1e-4)


def test_mctest_file_and_its_answer_file(run_cli, write_file, train_model):
    model_directory = train_model("choose")
    story = "Al has a red\\newlinekite.\\newline\\newlineBo has a blue drum."
    question = "one: What does Bo have?\ta kite\ta drum\ta map\ta cat"
    path = write_file("mc.dev.tsv", [f"mc.0\tAuthor: 1\t{story}\t{question}\t{question}"])
    assert run_cli("run", model_directory, path).lines == ["a drum"] * 2
    assert "mc.dev.ans" in run_cli("eval", model_directory, path).err
    write_file("mc.dev.ans", ["B\tA"])
    for data_path in path, write_file("mc.dev.tsv.bz2", bz2.compress(path.read_bytes())):
        metrics = json.loads(run_cli("eval", model_directory, data_path, "--json").out)
        assert metrics == {"accuracy": 50, "questions": 2}


def test_question_and_options_from_the_command(run_cli, train_model):
    arguments = "run", train_model("choose"), "--question", "What has Al?"
    passage = b"Al has a kite. It is hot. Bo has a drum."
    result = run_cli(*arguments, "--option", "a drum", "--option", "a kite", stdin=passage)
    assert result.lines == ["a kite"]
    result = run_cli(*arguments, stdin=passage)
    assert result.code == 2 and "--question and --option" in result.err


def test_table_answer_is_matched_by_exact_text_first(write_file):
    rows = [f"We saw it.,Which?,Polish,polish,A,{answer}" for answer in ("polish", "A", "b")]
    path = write_file("a.csv", ["passage,question,A,B,C,answer", *rows])
    assert [example.answer_index for example in choose_data.read_examples([path])] == [1, 2, 1]


def test_table_with_too_many_options_is_refused(write_file):
    record = {"passage": "It is nine.", "question": "Which?", "options": list("123456789")}
    with pytest.raises(HeedfulError, match=r"a\.jsonl:1: .*at most 8 options"):
        choose_data.read_examples([write_file("a.jsonl", [json.dumps(record)])], is_labeled=False)


@pytest.mark.parametrize(
    ("task", "header", "row"),
    [
        ("read", "passage,question,answer", "So Al met Bo.,___ left."),
        ("choose", "passage,question,A,B,answer", "So Al met Bo.,Who left?,Al,Bo"),
    ],
)
def test_resume_refuses_changed_answers(task, header, row, write_file, tmp_path):
    def train_with_answer(answer, **options):
        path = write_file("a.csv", [header, f"{row},{answer}"])
        heedful.train(task, path, out=tmp_path / "model", **options)

    train_with_answer("Al", steps=1)
    with pytest.raises(HeedfulError, match="data"):
        train_with_answer("Bo", steps=2, resume=True)
    train_with_answer("Al", steps=2, resume=True)


@pytest.mark.parametrize("task", ["read", "choose"])
def test_frozen_features_change_the_scores(
    task, train_model, get_sample, encoder_directories, write_file
):
    rng, words = np.random.default_rng(0), ["the", "in", "day", "one", "garden", "kite"]
    vectors_path = write_file(
        "vectors.txt", [f"{word} {' '.join(map(str, rng.normal(size=6)))}" for word in words]
    )
    directories = [
        train_model(task, steps=2, **options)
        for options in ({}, {"encoder": encoder_directories[0]}, {"vectors": vectors_path})
    ]
    vectors_path.unlink()
    fields = get_sample(task).test_inputs[0]
    assert len({heedful.load(directory)(*fields).score for directory in directories}) == 3


def test_saved_model_refuses_a_replaced_encoder(train_model, encoder_directories, tmp_path):
    encoder_directory = shutil.copytree(encoder_directories[0], tmp_path / "encoder")
    model_directory = train_model("choose", arch="sliding-window", encoder=encoder_directory)
    weights_path = encoder_directory / "model.safetensors"
    save_file({key: -array for key, array in load_file(weights_path).items()}, weights_path)
    with pytest.raises(HeedfulError, match="files have changed since training"):
        heedful.load(model_directory)
