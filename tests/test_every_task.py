"""What must hold for every task in the registry, on the recorded tiny models and their data."""

import json
import shutil
from collections import defaultdict
from functools import cache
from typing import get_args, get_overloads, get_type_hints
from xml.etree import ElementTree

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from models.record import RECORDED_DIRECTORY, TASK_ARGUMENTS

import heedful
from heedful import HeedfulError, UsageError
from heedful.api.registry import TASKS, get_task, open_task_model
from heedful.evidence import write_page
from heedful.serialization.model_directory import WEIGHTS_FILE, open_model

DATA_DIRECTORY = RECORDED_DIRECTORY / "data"
MARKUP = "</script><img/src=x/onerror=alert(1)> =1+1 \x1b[31m"
STORY = f"Then Ada found the kite. Then Boris sold the drum. {MARKUP}"
# A recorded variant of each task, and an input for it.
EXAMPLES = {
    "translate": ("converged", [f"The cat finds a ball. {MARKUP}"]),
    "align": ("hmm", [f"the cat {MARKUP}", f"le chat {MARKUP}"]),
    "name": ("pointer", [f"function f() {{ return {json.dumps(MARKUP)} + this.size; }}"]),
    "lm": ("lstm", [f"The cat {MARKUP}"]),
    "parse": ("pointer", [f"who found the drum {MARKUP}"]),
    "read": ("windows", [STORY, f"___ found the kite. {MARKUP}"]),
    "choose": ("match", [STORY, f"Who found it? {MARKUP}", [f"Ada {MARKUP}", "Boris"]]),
    "rank": ("match", [f"Who found it? {MARKUP}", [STORY, MARKUP]]),
    "memory": ("pointer", [STORY, f"Where is Ada? {MARKUP}"]),
    "algorithm": ("dham", ["3 14 15"]),
    "glimpse": ("soft", [DATA_DIRECTORY / "gaze/test/0.png"]),
    "gaze": ("spectral", [DATA_DIRECTORY / "gaze/test/0.png"]),
}
NETWORK_TASKS = [task_name for task_name in TASKS if task_name != "align"]


def get_model_directory(task_name):
    return RECORDED_DIRECTORY / f"format-1/{task_name}-{EXAMPLES[task_name][0]}"


@cache
def load_model(task_name):
    return heedful.load(get_model_directory(task_name), device="cpu")


@pytest.mark.parametrize("task_name", TASKS)
def test_train_is_annotated_with_the_model_type_of_the_task(task_name):
    [return_type] = [
        hints["return"]
        for hints in map(get_type_hints, get_overloads(heedful.train))
        if get_args(hints["task"]) == (task_name,)
    ]
    assert type(load_model(task_name)) is return_type


@pytest.mark.parametrize("attribute", ["train_options", "predict_options", "evaluate_options"])
def test_flag_takes_a_value_in_all_tasks_or_in_none(attribute):
    """Otherwise a flag before TASK or MODEL could not be parsed."""
    forms_by_flag = defaultdict(set)
    for task_name in TASKS:
        for spec in getattr(get_task(task_name), attribute).get_specs().values():
            forms_by_flag[spec.flag].add(spec.value_type is bool)
    assert [flag for flag, forms in forms_by_flag.items() if len(forms) > 1] == []


@pytest.mark.parametrize("task_name", TASKS)
def test_batch_function_gives_the_result_of_a_python_call(task_name):
    fields = EXAMPLES[task_name][1]
    expected = load_model(task_name)(*fields)
    task, directory = open_task_model(get_model_directory(task_name))
    predict_rows = task.create_batch_function(directory, "cpu", {})
    for result in predict_rows([fields, fields]):
        assert result.output == expected.output
        assert result.score == pytest.approx(expected.score, abs=1e-4)
    with pytest.raises(UsageError, match=", ".join(task.input_fields)):
        predict_rows([[*fields, "surplus"]])


@pytest.mark.parametrize("task_name", TASKS)
def test_every_view_keeps_user_text_as_text(task_name, open_page, tmp_path, capsys):
    model, fields = load_model(task_name), EXAMPLES[task_name][1]
    if bytes in get_task(task_name).input_fields.values():
        [result] = model.predict_files(shutil.copy(fields[0], tmp_path / "=1+1<img src=x>.png"))
    else:
        result = model(*fields)
    write_page(tmp_path / "page.html", [result.card(MARKUP)])
    page = open_page(None)
    for button in page.locator("nav button").all():
        button.click()
    assert page.locator("article .word, article .matrix, article .tree, article canvas").count()
    assert not page.locator("img[src=x]").count()
    assert ElementTree.fromstring(result.attention.to_svg()).tag.endswith("svg")
    assert json.loads(json.dumps(result.to_json(), allow_nan=False))["output"] == result.output
    result.attention.show()
    assert "\x1b" not in capsys.readouterr().out


EXTRA_TRAIN_ARGUMENTS = {"algorithm": "reverse --length 4 --arch dham", "gaze": "--arch spectral"}


@pytest.mark.parametrize(
    ("task_name", "extra_arguments"),
    [
        *((task_name, EXTRA_TRAIN_ARGUMENTS.get(task_name, "")) for task_name in NETWORK_TASKS),
        ("translate", "--hard reinforce"),
        ("translate", "--arch multiway"),
    ],
)
def test_resumed_training_is_exact_and_uses_the_batch_size(
    task_name, extra_arguments, run_cli, tmp_path
):
    (tmp_path / "data").symlink_to(DATA_DIRECTORY)

    def train_weights(options):
        command = f"train {task_name} {TASK_ARGUMENTS[task_name][0]} {extra_arguments} {options}"
        result = run_cli(*command.split())
        assert result.code == 0, result.err
        return open_model(options.split()[1]).read_bytes(WEIGHTS_FILE)

    expected = train_weights("--out uninterrupted --size 8 --seed 7 --steps 5 --batch-size 4")
    assert train_weights("--out resumed --size 8 --seed 7 --steps 2 --batch-size 4") != expected
    assert train_weights("--out resumed --steps 5 --resume") == expected
    if not extra_arguments.startswith(("--hard", "--arch multiway")):
        assert (
            train_weights("--out larger --size 8 --seed 7 --steps 5 --batch-size 900") != expected
        )


FRAGMENTS = [
    *'\t\t\n\n  ,;"120?()|:aéxy{}[]\r\ufeff\u2028²\0', "1 ", "-3.5", "nan", ". ", "Al",
    "Bo Cy", "___", "XXXXX", "@placeholder", "@entity1", "one: ", "question", "label", "gaze",
    "\0\0\x08\x01", "pop",
]  # fmt: skip
EXTENSIONS = ".txt", ".csv", ".tsv", ".jsonl", ".question", ".mat"


@pytest.mark.parametrize(
    "task_name", ["read", "choose", "rank", "memory", "algorithm", "parse", "glimpse", "gaze"]
)
@settings(max_examples=100)
@given(st.lists(st.sampled_from(FRAGMENTS), max_size=60), st.sampled_from(EXTENSIONS))
def test_arbitrary_file_is_evaluated_or_refused_by_name(
    task_name, tmp_path_factory, fragments, extension
):
    path = tmp_path_factory.getbasetemp() / f"fuzzed{extension}"
    path.write_bytes("".join(fragments).encode())
    image_paths = EXAMPLES["gaze"][1] if task_name == "gaze" else []
    try:
        load_model(task_name).evaluate(*image_paths, path)
    except HeedfulError as error:
        assert "fuzzed" in str(error)
