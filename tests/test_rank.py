"""The `rank` task, its tables, and attentive pooling."""

import csv
import io
import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score

import heedful
from heedful import HeedfulError, UsageError
from heedful.attention import AttentivePooling, top_pooling
from heedful.tasks.rank.data import read_examples
from heedful.tasks.rank.metrics import compute_rank_metrics
from heedful.tasks.rank.options import ARCHITECTURES


def test_pooling_weights_are_bounded_and_ignore_padding():
    torch.manual_seed(0)
    questions, candidates = torch.randn(2, 3, 8), torch.randn(2, 5, 8)
    mask = torch.arange(5) < torch.tensor([[5], [2]])
    pooling = AttentivePooling(8)
    pooling.bilinear.weight.data *= 1000
    weights = pooling(questions, candidates, mask[:, :3], mask)[1][1]
    assert weights[0].max() / weights[0].min() <= math.e**2 + 1e-4
    assert not weights[1, 2:].any()
    pooling.bilinear.weight.data.zero_()
    pooled = pooling(questions, candidates, mask[:, :3], mask)[0][1]
    torch.testing.assert_close(pooled[1], candidates[1, :2].mean(0))
    pooled = top_pooling(questions, candidates, mask, 9)[0]
    torch.testing.assert_close(pooled[1, 0], candidates[1, :2].amax(0))


@given(st.lists(st.booleans(), min_size=1).filter(any))
def test_average_precision_matches_scikit_learn(labels):
    metrics = compute_rank_metrics([labels])
    assert metrics.map == pytest.approx(average_precision_score(labels, -np.arange(len(labels))))
    assert metrics.mrr == pytest.approx(1 / (labels.index(True) + 1))


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_ranking_is_independent_of_the_input_order(architecture, train_model, get_sample):
    model = heedful.load(train_model("rank", arch=architecture, steps=5))
    question, candidates = get_sample("rank")[1][0]
    candidates = [*candidates, "Nope.", "None."]
    forward, backward = model([(question, candidates), (question, candidates[::-1])])
    assert [text for text, _ in forward.candidates] == [text for text, _ in backward.candidates]
    assert model(question, [forward.output]).score == pytest.approx(forward.score, abs=1e-4)
    assert list(forward.maps) == ["attention", "question", "candidate"]


def test_invalid_input_is_refused(train_model):
    model = heedful.load(train_model("rank", arch="bm25", steps=5))
    with pytest.raises(UsageError, match="takes question, candidates"):
        model("Why?")
    with pytest.raises(UsageError, match="each of candidates must be a string, not int"):
        model("Why?", [1])
    with pytest.raises(HeedfulError, match="the list of candidates is empty"):
        model("Why?", [])


def test_documents_faqs_and_trec_runs(run_cli, write_file, train_model):
    model_directory = train_model("rank")
    write_file("doc.txt", ["It is hot. The cellar floods", "in spring. =1+1 is two."])
    result = run_cli(
        "run", model_directory, "doc.txt", "--question", "=When does the cellar flood?"
    )
    assert result.lines[0].startswith("'=When")
    assert result.lines[0].endswith("\tThe cellar floods in spring.")
    write_file(
        "faq.csv", ["Answer,Question", "Call us.,=Lost password?", "Weekly.,Do you deliver?"]
    )
    result = run_cli("run", model_directory, "faq.csv", "--question", "I lost my password")
    assert result.lines[0].split("\t")[1::2] == ["1", "'=Lost password? Call us."]
    header = "QuestionID\tQuestion\tSentenceID\tSentence"
    write_file("q.tsv", [header, "Q7\tred kite\tD1\tno", "Q7\tred kite\tD2\ta red kite"])
    result = run_cli("run", model_directory, "q.tsv", "--trec")
    assert result.lines == ["Q7 Q0 D2 1 -1 heedful", "Q7 Q0 D1 2 -2 heedful"]


def test_resume_refuses_changed_labels(write_file, tmp_path):
    options = {"out": tmp_path / "model", "steps": 2, "resume": True}
    heedful.train("rank", write_file("a.tsv", ["Why?\tRain.\t1", "Why?\tSun.\t0"]), **options)
    with pytest.raises(HeedfulError, match="other data or labels"):
        heedful.train("rank", write_file("a.tsv", ["Why?\tRain.\t0", "Why?\tSun.\t1"]), **options)


def test_frozen_features_change_the_scores(
    train_model, get_sample, encoder_directories, write_file
):
    rng, words = np.random.default_rng(0), ["what", "does", "do", "the", "return", "a"]
    vectors_path = write_file(
        "vectors.txt", [f"{word} {' '.join(map(str, rng.normal(size=6)))}" for word in words]
    )
    model_directories = [
        train_model("rank", steps=2, **options)
        for options in ({}, {"encoder": encoder_directories[0]}, {"vectors": vectors_path})
    ]
    vectors_path.unlink()
    fields = get_sample("rank")[1][0]
    assert len({heedful.load(directory)(*fields).score for directory in model_directories}) == 3


CELLS = st.text("ab é,;\"'", min_size=1).map(lambda text: " ".join(f"x{text}".split()))


@given(
    st.lists(st.tuples(CELLS, CELLS), min_size=1, max_size=4),
    st.permutations(range(3)),
    st.sampled_from(",;\t"),
)
def test_table_from_a_spreadsheet_is_read_back(tmp_path_factory, pairs, column_order, delimiter):
    stream = io.StringIO()
    rows = [("Question", "Candidate", "Label"), *((*pair, "TRUE") for pair in pairs)]
    writer = csv.writer(stream, delimiter=delimiter)
    writer.writerows([row[index] for index in column_order] for row in rows)
    path = tmp_path_factory.getbasetemp() / ("ranks.tsv" if delimiter == "\t" else "ranks.csv")
    path.write_text(stream.getvalue(), "utf-8-sig", newline="")
    examples = read_examples([path])
    actual = [(example.question, text) for example in examples for text in example.candidates]
    assert sorted(actual) == sorted(pairs)


def test_line_numbers_count_the_lines_of_a_multiline_cell(write_file):
    path = write_file("t.csv", ["question,candidate,label", 'a,"b', 'c",1', "a,d,maybe"])
    with pytest.raises(HeedfulError, match=r"t\.csv:4: a label is 1 or 0"):
        read_examples([path])


@pytest.mark.parametrize(
    ("file_name", "lines", "other_candidates"),
    [
        ("a.csv", ["sep=;", "Survey, 2020;;", "", "question;candidate;label",
                   'Why?;"A ""b"" c";1,0'], ()),
        ("b.tsv", ['"Why?"\t"A ""b""', 'c"\t"1"'], ()),
        ("c.tsv", ['Why?\tA "b" c\t1', 'Why?\t"Open\t0', 'Why?\tshut"\t0'], ('"Open', 'shut"')),
    ],
)  # fmt: skip
def test_titles_and_quotes_in_tables(write_file, file_name, lines, other_candidates):
    [example] = read_examples([write_file(file_name, lines)])
    assert (example.question, example.labels[0]) == ("Why?", 1)
    assert example.candidates == ('A "b" c', *other_candidates)
