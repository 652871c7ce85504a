"""Option declarations, the commands that are generated from them, and the command's process."""

import json
import re
import signal
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from toy_task import ToySpec

import heedful
from heedful import UsageError
from heedful.api.registry import TASKS, get_task, open_task_model
from heedful.tasks.options import declare_option
from heedful.tasks.shared.options import LanguageOptions, NetworkTrainOptions

RECORDED_DIRECTORY = Path(__file__).parent / "models/recorded"
MODEL_DIRECTORY = RECORDED_DIRECTORY / "format-1"


@dataclass(frozen=True, kw_only=True)
class ExtendedOptions(NetworkTrainOptions, LanguageOptions):
    biases: tuple[str, ...] = declare_option(
        (), "Biases.", keyword="bias", choices=("left", "right")
    )
    use_guide: bool | None = declare_option(None, "Use a guide.", keyword="guide")


@pytest.fixture
def received_options(toy_data, monkeypatch):
    """Give the toy task `ExtendedOptions`, and record them instead of training."""
    received = []
    monkeypatch.setattr(ToySpec, "train_options", ExtendedOptions)
    monkeypatch.setattr(ToySpec, "train_model", lambda _, *values: received.append(values[:2]))
    return received


@pytest.fixture
def toy_model(toy_data, tmp_path):
    heedful.train("toy", toy_data, out=tmp_path / "model", steps=60)
    return tmp_path / "model"


def list_flags(help_text):
    return set(re.findall(r"--[a-z][a-z-]*", help_text.partition("\noptions:")[2]))


@pytest.mark.parametrize(
    "arguments",
    [
        "toy a b --out m --size 16 --bias left,RIGHT --bias left --no-guide --from en",
        "--size 16 --no-guide --from=en --out m toy --bias left a --bias right b",
        "--from en --bias left --bias right --no-guide --size=16 --out m -- toy a b",
    ],
)
def test_flags_in_any_position_equal_the_keywords(run_cli, received_options, arguments):
    assert run_cli("train", *arguments.split()).code == 0
    keywords = {"out": "m", "size": np.int64(16), "bias": ["left", "right"], "guide": False}
    expected = ExtendedOptions.parse(keywords | {"source": "en", "seed": None}, "train")
    assert received_options == [(["a", "b"], expected)]
    assert (expected.hidden_size, expected.biases) == (16, ("left", "right"))
    assert (expected.use_guide, expected.source_language) == (False, "en")


@pytest.mark.parametrize(
    ("keywords", "flag_message", "keyword_message"),
    [
        ({"size": 12}, "--size 12: must be a multiple of 8", "size=12: must be a multiple of 8"),
        ({"dropout": 1.0}, "--dropout 1.0: must be at least 0 and less", "dropout=1.0: must be"),
        ({"learning_rate": float("nan")}, "--learning-rate nan: must", "learning_rate=nan: must"),
        ({"minutes": float("inf")}, "--minutes inf: must", "minutes=inf: must"),
        ({"batch_size": 0}, "--batch-size 0: must be at least 1", "batch_size=0: must"),
        ({"steps": "many"}, "--steps: .*'many'", "steps='many': expected an integer"),
        ({"bias": "up"}, "--bias cannot be 'up': choose from left, right", "^bias cannot be 'up'"),
        ({"minutes": 1, "steps": 2}, "--minutes 1.0 .* --steps 2", "minutes=1.0 .* steps=2"),
        (
            {"beam": 2},
            "train for toy has no option --beam",
            "train toy has no option beam; it takes .*size",
        ),
    ],
    ids=str,
)
def test_error_names_the_flag_or_the_keyword_with_its_value(
    run_cli, received_options, keywords, flag_message, keyword_message
):
    flags = [f"--{keyword.replace('_', '-')}={value}" for keyword, value in keywords.items()]
    result = run_cli("train", "toy", "data", "--out", "m", *flags)
    assert result.code == 2
    assert re.search(flag_message, result.err)
    with pytest.raises(UsageError, match=keyword_message):
        heedful.train("toy", "data", out="m", **keywords)
    assert not received_options


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train", "required: TASK"),
        ("train toy data", "required: --out"),
        ("train tyo data --out m", "choose from translate"),
        ("train --sise 8 toy data --out m", "no option --sise"),
        ("train toy data --out m --device gpu", "--device gpu: expected cpu"),
        ("run", "required: MODEL"),
        (f"eval {MODEL_DIRECTORY}/lm-lstm data --length 5", "no option --length"),
        (f"eval {MODEL_DIRECTORY}/align-hmm data", "requires --gold"),
        (f"serve {MODEL_DIRECTORY}/rank-match --question why", "no option --question"),
        ("align data --method ibm1 --encoder e", "--method ibm1 does not support --encoder"),
    ],
)
def test_usage_error_exits_with_2(run_cli, toy_data, arguments, message):
    result = run_cli(*arguments.split())
    assert (result.code, result.out) == (2, "")
    assert message in result.err


@pytest.mark.parametrize("task_name", TASKS)
def test_help_has_an_example_and_the_flags_of_its_task(run_cli, task_name):
    task = get_task(task_name)
    model_directory = next(MODEL_DIRECTORY.glob(f"{task_name}-*/"))
    for command, target, options in (
        ("train", task_name, task.train_options),
        ("run", model_directory, task.predict_options),
        ("eval", model_directory, task.evaluate_options),
    ):
        result = run_cli(command, target, "--help")
        assert result.code == 0
        assert re.search(rf"Example:\n.*heedful {command} ", result.out)
        assert {spec.flag for spec in options.get_specs().values()} <= list_flags(result.out)
        assert run_cli(command, "-h", task_name).out == result.out


def test_help_omits_the_flags_of_other_tasks(run_cli):
    assert list_flags(run_cli("run", MODEL_DIRECTORY / "rank-match", "--help").out) == {
        "--question", "--trec", "--json", "--output", "--html", "--svg", "--show", "--device",
        "--help",
    }  # fmt: skip
    assert "--pixels" in list_flags(run_cli("train", "glimpse", "--help").out)
    assert "--pixels" not in list_flags(run_cli("train", "translate", "--help").out)
    assert all(f"\n  {task_name} " in run_cli("train", "--help").out for task_name in TASKS)


def test_one_declaration_serves_the_command_python_and_the_server(run_cli, toy_model):
    model, (task, directory) = heedful.load(toy_model), open_task_model(toy_model)
    cut_off = (1 + model("0.1 0").score) / 2
    assert [result.output for result in model(["0.1 0", "0 0.9"])] == ["1", "0"]
    assert model("0.1 0", cut_off=cut_off).output == "0"
    assert run_cli("run", "--cut-off", cut_off, toy_model, stdin=b"0.1 0\n").lines == ["0"]
    predict_rows = task.create_batch_function(directory, None, {"cut_off": cut_off})
    assert predict_rows([("0.1 0",)])[0].output == "0"
    with pytest.raises(UsageError, match=r"no option check; it takes cut_off$"):
        model("0.1 0", check=True)
    with pytest.raises(UsageError, match=r"no option check; it takes cut_off$"):
        task.create_batch_function(directory, None, {"check": True})


@pytest.mark.parametrize("output_flags", ["-o -out", "-o-out", "--output=-out", "--output -out"])
def test_values_and_paths_may_start_with_a_hyphen(run_cli, toy_model, write_file, output_flags):
    write_file("-in", ["1 0"])
    assert run_cli("run", toy_model, *output_flags.split(), "--", "-in").code == 0
    assert Path("-out").read_text() == "1\n"


def test_task_chooses_the_exit_status_and_the_metrics(run_cli, toy_model, toy_data):
    assert run_cli("run", toy_model, "--check", stdin=b"1 0\n").code == 1
    assert run_cli("run", toy_model, "--check").code == 0
    expected = heedful.load(toy_model).evaluate(toy_data).accuracy
    assert json.loads(run_cli("eval", toy_model, toy_data, "--json").out) == {"accuracy": expected}


def test_task_can_write_the_output_itself(run_cli, toy_model, toy_data, monkeypatch):
    def write_documents(spec, predictor, paths, output_path, as_json, options):
        Path(output_path, "copy.txt").write_text("document")
        return spec.predict_files(predictor, paths, options)

    monkeypatch.setattr(ToySpec, "accepts_documents", lambda *arguments: True)
    monkeypatch.setattr(ToySpec, "write_documents", write_documents)
    Path("documents").mkdir()
    result = run_cli("run", toy_model, toy_data, "-o", "documents")
    assert (result.code, result.out) == (0, "")
    assert Path("documents/copy.txt").read_text() == "document"


def test_output_that_is_an_input_is_refused(run_cli, write_file):
    pairs, glossary = write_file("pairs.txt", ["a ||| b"]), write_file("terms.tsv", ["a\tb"])
    for arguments in (("align",), ("run", MODEL_DIRECTORY / "align-hmm")):
        for flag, path in (("-o", pairs), ("--html", glossary)):
            assert run_cli(*arguments, pairs, "--glossary", glossary, flag, path).code == 2
    assert (pairs.read_text(), glossary.read_text()) == ("a ||| b\n", "a\tb\n")


def test_train_align_equals_align_save(run_cli):
    corpus = RECORDED_DIRECTORY / "data/align/train.txt"
    expected = run_cli("align", corpus, "--save", "saved").out
    assert run_cli("train", "align", corpus, "--out", "trained").code == 0
    assert run_cli("run", "trained", corpus).out == run_cli("run", "saved", corpus).out == expected


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="requires /dev/full")
def test_full_disk_is_reported(run_cli):
    result = run_cli("run", MODEL_DIRECTORY / "align-hmm", "-o", "/dev/full", stdin=b"a ||| b\n")
    assert result.code == 1
    assert "No space left" in result.err


def start_command(*arguments):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return subprocess.Popen([sys.executable, "-m", "heedful", *map(str, arguments)], **pipes)


def test_closed_pipe_ends_the_command_silently():
    with start_command("run", MODEL_DIRECTORY / "align-hmm") as process:
        process.stdout.close()
        process.stdin.write(b"a ||| b\n")
        process.stdin.close()
        assert not process.stderr.read()


def test_sigterm_removes_the_temporary_output(write_file, tmp_path):
    output_path = write_file("links.txt", ["previous"])
    with start_command("run", MODEL_DIRECTORY / "align-hmm", "-o", output_path) as process:
        while list(tmp_path.iterdir()) == [output_path]:
            assert process.poll() is None
            time.sleep(0.02)
        process.terminate()
        assert (process.wait(60), process.stderr.read()) == (128 + signal.SIGTERM, b"")
    assert list(tmp_path.iterdir()) == [output_path]
    assert output_path.read_text() == "previous\n"


def run_script(script, *arguments):
    command = [sys.executable, "-c", script, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=200)


def test_help_and_the_aligner_do_not_import_pytorch():
    script = """
import sys
from heedful.api.registry import TASKS
from heedful.cli import main

def run_command(*arguments):
    sys.argv = ["heedful", *arguments]
    try:
        main()
    except SystemExit as exit_request:
        assert not exit_request.code

model_directory, corpus = sys.argv[1:]
for task_name in TASKS:
    for command in ("train", "run", "eval", "serve"):
        run_command(command, task_name, "--help")
assert not {"torch", "numba", "fastapi"} & sys.modules.keys()
run_command("run", model_directory, corpus)
assert "torch" not in sys.modules
"""
    corpus = RECORDED_DIRECTORY / "data/align/test.txt"
    result = run_script(script, MODEL_DIRECTORY / "align-hmm", corpus)
    assert (result.returncode, result.stderr) == (0, "")


def test_missing_extra_names_the_install_command():
    script = "import sys; sys.modules['uvicorn'] = None; from heedful.cli import main; main()"
    result = run_script(script, "serve", MODEL_DIRECTORY / "align-hmm")
    expected = r'heedful: uvicorn is not installed: run pip install ".\[server\]".*\n'
    assert re.fullmatch(expected, result.stderr)


def test_exit_is_silent_after_an_encoder_has_imported_triton():
    pytest.importorskip("triton")
    result = run_script("import triton; from heedful.cli import main; main()", "--version")
    assert (result.returncode, result.stderr) == (0, "")
