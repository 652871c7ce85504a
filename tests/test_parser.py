import json
import random
import runpy
from pathlib import Path

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import heedful
from heedful.models.layers import lstm_cell
from heedful.models.logical_forms import LogicalFormModel
from heedful.tasks.parse.data import read_entities, read_examples
from heedful.tasks.parse.entities import EntityAnonymizer
from heedful.tasks.parse.forms import canonicalize_form, parse_tree, tokenize_form

CITIES = ["Austin", "New York", "San Diego", "Boston"]
VARIANTS = [
    {"arch": "pointer"},
    *(
        {"arch": architecture, "attention": attention}
        for architecture in ("seq2seq", "seq2tree")
        for attention in ("dot", "none")
    ),
]


def generate_lines():
    rng = random.Random(0)
    for _ in range(60):
        origin, destination = rng.sample(CITIES, 2)
        flight_form = f"answer(from('{origin.lower()}'),to('{destination.lower()}'))"
        miles = rng.randrange(100)
        yield f"How big is {origin}?\tanswer(size(city('{origin.lower()}')))"
        yield f"Flights from {origin} to {destination}\t{flight_form}"
        yield f"Flights to {destination} from {origin}\t{flight_form}"
        yield f"Towns within {miles} miles of {origin}\tanswer(near(['{origin.lower()}',{miles}]))"


@pytest.fixture(scope="module")
def data_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("parse") / "train.tsv"
    path.write_text("\n".join(generate_lines()))
    return path


@pytest.fixture(scope="module")
def model_directory(data_path):
    directory, entities = data_path.with_name("model"), dict.fromkeys([*CITIES, "El Paso"], "city")
    options = {"steps": 330, "size": 32, "dropout": 0.1}
    heedful.train("parse", data_path, out=directory, entities=entities, **options)
    return directory


def test_entities_absent_from_training_are_parsed(model_directory, run_cli, write_file):
    write_file("more.csv", ["name,type", "O'Fallon,city"])
    questions = b"flights to el paso from Boston\n\nTowns within 1,250 miles of O'Fallon\n"
    assert run_cli("run", model_directory, "--entities", "more.csv", stdin=questions).lines == [
        "answer(from('boston'),to('el paso'))",
        "",
        "answer(near(['o''fallon',1250]))",
    ]
    attention = heedful.load(model_directory)("How big is El Paso?").attention
    assert attention.inputs.labels == ("How", "big", "is", "El Paso", "?", "</s>")
    assert attention.weights.sum(1) == pytest.approx(1, abs=1e-4)


def test_a_question_over_the_limit_has_a_warning(model_directory):
    numbers = " ".join(map(str, range(20_000)))
    rejected, accepted = heedful.load(model_directory)([numbers, "How big is Austin?"])
    assert (rejected.output, accepted.output) == ("", "answer(size(city('austin')))")
    assert "the limit is 500" in rejected.warning
    assert accepted.warning is None


def test_eval_counts_unseen_questions(model_directory, data_path, run_cli, write_file):
    write_file("test.tsv", [
        data_path.read_text().split("\n")[0],
        "How big is El Paso?\tanswer( size( city( 'el paso' ) ) )",
        "How big is El Paso?\tanswer(size(city('austin')))",
    ])  # fmt: skip
    metrics = json.loads(run_cli("eval", model_directory, "test.tsv", "--json").out)
    assert round(metrics["accuracy"]) == 67
    assert (metrics["accuracy_unseen"], metrics["unseen"]) == (50, 2)


@pytest.mark.parametrize("options", VARIANTS, ids=lambda options: "-".join(options.values()))
def test_undertrained_output_is_balanced_and_independent_of_the_batch(options, data_path, tmp_path):
    parser = heedful.train("parse", data_path, out=tmp_path / "m", steps=25, size=16, **options)
    questions = ["How big is Austin?", "( ] 'x", "within 3 miles of 4 towns " * 5]
    for question, result in zip(questions, parser(questions), strict=True):
        assert result.output
        assert parse_tree(tokenize_form(result.output)) is not None
        assert parser(question).output == result.output
        assert result.score_form().log_probs.sum() == pytest.approx(result.score, abs=1e-3)


def test_depth_first_decoding_matches_the_papers_breadth_first_decoding():
    torch.manual_seed(0)
    open_id, close_id = 2, 3
    depth_changes = [0, 0, 1, -1, 0, 0]
    model = LogicalFormModel(5, depth_changes, 8, tree_decoder=True, use_attention=False, dropout=0)
    state = model.encode(torch.tensor([[2, 3, 0]]), torch.ones(1, 3, dtype=torch.bool))
    token_ids = [4, 2, 5, 2, 4, 3, 5, 3, 2, 5, 3, 4]  # a ( b ( a ) b ) ( b ) a
    features = model.decode(torch.tensor([[0, *token_ids]]), state).features[0]
    queue, step_count = [(0, 0, *state.hidden_states[:2], torch.zeros(1, 8))], 0
    for position, input_id, hidden, cell, parent in queue:
        while True:
            gates = model.input_projection(model.target_embedding(torch.tensor([input_id])))
            gates = gates + model.recurrent_projection(torch.cat([hidden, parent], -1))
            hidden, cell = lstm_cell(gates, cell)
            expected = model.feature_projection(hidden).tanh()[0]
            torch.testing.assert_close(features[position], expected)
            step_count += 1
            if position == len(token_ids) or token_ids[position] == close_id:
                break
            input_id, position = token_ids[position], position + 1
            if input_id == open_id:  # enqueue the subtree, and continue after it
                queue.append((position, open_id, hidden, cell, hidden))
                input_id, depth = close_id, 1
                while depth:
                    depth, position = depth + depth_changes[token_ids[position]], position + 1
    assert step_count == len(features)


@pytest.mark.parametrize(
    ("left", "right", "is_equivalent"),
    [
        ("( and ( p $0 ) ( or q r ) )", "(and (or r q) (p $0))", True),
        ("( > a b )", "( > b a )", False),
        (r"job ( A ) , \+ ( x ( A ) , y ( A ) )", r"\+ ( y ( A ) , x ( A ) ) , job ( A )", True),
        ("answer(A,(state(A),big(A)))", "answer(A,(big(A),state(A)))", True),
        ("loc(A,B)", "loc(B,A)", False),
        ("and(p,q)", "and(q,p)", True),
        ("a,b;c", "c;b,a", True),
        ("a,b;c", "a;b,c", False),
        ("f([a,b])", "f([b,a])", False),
    ],
)
def test_only_conjunction_and_disjunction_commute(left, right, is_equivalent):
    left, right = (canonicalize_form(tokenize_form(form)) for form in (left, right))
    assert (left == right) == is_equivalent


@given(
    st.lists(st.sampled_from([*CITIES, "York", "7", "0", "2.5", "-3"]), min_size=1, max_size=4),
    st.sampled_from(["'{}'", "{}:c", "(city {})"]),
    st.sampled_from([str.lower, str, lambda name: name.lower().replace(" ", "_")]),
)
def test_anonymization_round_trips(names, template, format_name):
    text = " and ".join(names) + " city0"
    constants = " ".join(template.format(format_name(name)) for name in names)
    form = f"(lambda $0 (near $0 {constants}))"
    entities = read_entities(dict.fromkeys([*CITIES, "York"], "city"))
    anonymizer = EntityAnonymizer.fit(entities, [(text, form)])
    question = anonymizer.anonymize_question(text)
    anonymized = anonymizer.anonymize_form(form, question)
    assert anonymized.count("$0") == 2
    assert len(anonymizer.marker_pattern.findall(anonymized)) == len(names)
    assert anonymizer.restore_constants(anonymized, question) == form


@pytest.mark.parametrize(
    ("file_name", "lines"),
    [
        ("plain.txt", ['"Jaws" or 6"?\t(or "a", "6")', "", "Why?\twhy"]),
        ("header.tsv", ["Question\tLogical form", '"Jaws" or 6"?\t(or "a", "6")', "Why?\twhy"]),
        ("swapped.csv", ["form,question", '"(or ""a"", ""6"")","""Jaws"" or 6""?"', "why,Why?"]),
    ],
)  # fmt: skip
def test_tables_give_the_same_examples(file_name, lines, write_file):
    expected = [('"Jaws" or 6"?', '(or "a", "6")'), ("Why?", "why")]
    assert read_examples([write_file(file_name, lines)]) == expected


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["a\t(b)", "c\t(d]"], "x.tsv:2: the form's brackets do not match"),
        (["a\t(b)", "c\t"], "x.tsv:2: the form is empty"),
        (["a\t(b)", "c"], "x.tsv:2: no form"),
        ([""], "x.tsv:1: there are no questions"),
    ],
)
def test_invalid_data_is_reported_with_its_line(lines, message, run_cli, write_file):
    result = run_cli("train", "parse", write_file("x.tsv", lines).name, "--out", "m")
    assert result.code == 1
    assert message in result.err


def test_the_example_answers_from_its_table(capsys):
    example = runpy.run_path(Path(__file__).parents[1] / "examples/rivers.py")
    example["main"](["How long is the Rio Grande?", "How many rivers in Europe?"])
    assert capsys.readouterr().out.splitlines() == [
        '(length "Rio Grande") = 3050',
        '(count (within rivers "Europe")) = 3',
    ]
