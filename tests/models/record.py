"""Train tiny models with the installed heedful, and record their outputs for `test_released.py`.

    python tests/models/record.py format-2            the first variant of each task
    python tests/models/record.py format-1 --all      every variant

Run it once for each released format, with that release. It skips models that are already recorded.
"""

import argparse
import io
import json
import re
import shutil
import sys
import zlib
from contextlib import chdir, redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import torch

from heedful import cli

RECORDED_DIRECTORY = Path(__file__).resolve().parent / "recorded"
STEP_COUNT, RESUMED_STEP_COUNT = 12, 4
TEXT_ENCODER, IMAGE_ENCODER = "data/text-encoder", "data/image-encoder"
TRAIN_PAIRS = "data/text/train.en data/text/train.fr"
TEST_PAIRS = "data/text/test.en data/text/test.fr"


def list_architectures(names):
    return {name: f"--arch {name}" for name in names.split()}


WORD_FEATURE_VARIANTS = {
    "vectors": "--vectors data/vectors.txt",
    "encoder": f"--encoder {TEXT_ENCODER}",
}

# The training options of each variant. From step 200, a checkpoint also contains the best weights.
VARIANTS = {
    "align": {
        "hmm": "",
        "ibm1": "--method ibm1",
        "tokenize": "--tokenize",
        "encoder": f"--encoder {TEXT_ENCODER}",
    },
    "translate": {
        "converged": "--arch lstm --size 16 --dropout 0 --steps 300",
        **list_architectures("transformer sutskever"),
        "bahdanau": "--arch bahdanau --attention recurrent --normalizer sparsemax",
        "luong": "--arch luong --attention local",
        "multiway": "data/text/train.es --arch multiway --decoder conditioned",
        "conditioned": "--decoder conditioned --attention general --bias global-fertility",
        "biases": "--arch bahdanau --bias position,markov,fertility --normalizer entmax",
        "symmetry": "--bias symmetry --attention dot --no-guide",
        "reinforce": "--hard reinforce --no-guide",
        "variational": "--hard variational",
        "exact": "--hard exact",
    },
    "name": {
        **list_architectures("pointer copy conv bahdanau tfidf"),
        "body-only": "--body-only",
    },
    "lm": {"lstm": "", "gru": "--cell gru --words", "rnn": "--cell rnn --words --steps 204"},
    "parse": {
        "pointer": "--entities data/parse/entities.csv",
        **list_architectures("seq2seq seq2tree"),
        "seq2seq-no-attention": "--arch seq2seq --attention none",
        "seq2tree-no-attention": "--arch seq2tree --attention none",
    },
    "read": {
        **list_architectures("windows attention-sum deep-lstm uniform attentive impatient"),
        **list_architectures("frequency word-distance"),
        **WORD_FEATURE_VARIANTS,
    },
    "choose": {**list_architectures("match te qp qap sliding-window"), **WORD_FEATURE_VARIANTS},
    "rank": {
        **list_architectures("match ap-cnn ap-bilstm qa-cnn qa-bilstm bm25"),
        **WORD_FEATURE_VARIANTS,
    },
    "memory": list_architectures("pointer memn2n lstm"),
    "algorithm": {
        "ntm": "copy --length 4",
        "ham": "search --length 4",
        "ham-reinforce": "stack --length 4 --hard reinforce",
        "dham": "reverse --length 4 --arch dham",
        "attention": "data/algorithm/train.tsv",
        "lstm": "data/algorithm/train.tsv --arch lstm",
    },
    "glimpse": list_architectures("soft hard transformer gaussian recurrent random conv pooled"),
    "gaze": {**list_architectures("spectral centre"), "readout": f"--encoder {IMAGE_ENCODER}"},
}

# The arguments of `train`, `run` and `eval` that a task's variants share.
TASK_ARGUMENTS = {
    "align": ("data/align/train.txt", "data/align/test.txt",
              "data/align/test.txt --gold data/align/gold.txt"),
    "translate": (TRAIN_PAIRS, f"{TEST_PAIRS} --score", TEST_PAIRS),
    "name": ("data/name/train", "data/name/test.js", "data/name/test.js"),
    "lm": ("data/text/train.en", "data/text/prompts.txt --length 6", "data/text/test.en"),
    "parse": ("data/parse/train.tsv", "data/parse/questions.txt", "data/parse/test.tsv"),
    **{task: (f"data/{task}/train.tsv", f"data/{task}/test.tsv", f"data/{task}/test.tsv")
       for task in ("read", "choose", "rank")},
    "memory": ("data/memory/train.txt", "data/memory/test.txt", "data/memory/test.txt"),
    "algorithm": ("", "data/algorithm/symbols.txt", "data/algorithm/test.tsv"),
    "glimpse": ("data/glimpse/train --pixels 16", "data/glimpse/test", "data/glimpse/test"),
    "gaze": ("data/gaze/train data/gaze/fixations.csv", "data/gaze/test/0.png",
             "data/gaze/test data/gaze/fixations.csv"),
}  # fmt: skip
VARIANT_ARGUMENTS = {
    "translate-multiway": (TRAIN_PAIRS, f"{TEST_PAIRS} --score --from en --to fr", None),
    "algorithm-ntm": ("", "data/algorithm/numbers.txt", "copy --length 4"),
    "algorithm-ham": ("", "data/algorithm/search.txt", "search --length 4"),
    "algorithm-ham-reinforce": ("", "data/algorithm/stack.txt", "stack --length 4"),
    "algorithm-dham": ("", "data/algorithm/numbers.txt", "reverse --length 4"),
}


def run_command(command, model_directory):
    """Run `heedful` in this process, with `MODEL` replaced, and return its output lines.

    Lines of JSON are parsed.
    """
    arguments = [str(model_directory) if word == "MODEL" else word for word in command.split()]
    stdout = io.TextIOWrapper(io.BytesIO(), encoding="utf-8", write_through=True)
    # Compute in fp32 on the CPU on every machine, as the recordings did.
    capabilities = {**torch.cpu.get_capabilities(), "avx512_bf16": False}
    with (
        patch.object(torch.cpu, "get_capabilities", return_value=capabilities),
        patch.object(torch.cuda, "is_available", return_value=False),
        patch.object(sys, "argv", ["heedful", *arguments]),
        redirect_stdout(stdout),
        chdir(RECORDED_DIRECTORY),
    ):
        try:
            cli.main()
        except SystemExit as system_exit:
            assert not system_exit.code, f"heedful {command} exited with {system_exit.code}"
    lines = stdout.buffer.getvalue().decode().splitlines()
    is_json = "--json" in arguments or arguments[0] == "curves"
    return [json.loads(line) for line in lines] if is_json else lines


def list_inference_commands(task, model_name):
    _, run_arguments, eval_arguments = VARIANT_ARGUMENTS.get(model_name, TASK_ARGUMENTS[task])
    commands = [f"run MODEL {run_arguments} --json", f"run MODEL {run_arguments}"]
    if model_name == "translate-converged":
        commands += ["run MODEL data/text/test.en", "run MODEL data/text/test.en --json"]
    if task != "translate" or model_name == "translate-converged":  # the others' output loops
        commands.append(f"eval MODEL {eval_arguments} --json")
    return commands


def make_paths_relative(model_directory):
    """Make a stored encoder path relative to `RECORDED_DIRECTORY`, where the commands run."""
    manifest_path, prefix = model_directory / "model.json", f"{RECORDED_DIRECTORY}/"
    manifest_text = manifest_path.read_text().replace(prefix, "")
    for path in list(model_directory.glob("*-*.json")):
        content = path.read_bytes().replace(prefix.encode(), b"")
        disk_name = f"{path.stem.rpartition('-')[0]}-{zlib.crc32(content):08x}.json"
        path.rename(model_directory / disk_name).write_bytes(content)
        manifest_text = manifest_text.replace(path.name, disk_name)
    manifest_path.write_text(manifest_text)


def record_model(task, variant, output_directory):
    model_name, options = f"{task}-{variant}", VARIANTS[task][variant]
    model_directory, data_arguments = output_directory / model_name, TASK_ARGUMENTS[task][0]
    if task == "align":
        run_command(f"align {data_arguments} {options} --save MODEL", model_directory)
        resume_command = "align data/align/test.txt --model MODEL --learn --save MODEL --overwrite"
    else:
        options, _, step_count = options.partition(" --steps ")
        step_count = int(step_count or STEP_COUNT)
        train_command = f"train {task} {data_arguments} {options} --out MODEL"
        size_option = "" if "--size" in options else "--size 8"
        run_command(f"{train_command} {size_option} --steps {step_count}", model_directory)
        resume_command = f"{train_command} --resume --steps {step_count + RESUMED_STEP_COUNT}"
        resume_command = re.sub(r" --encoder \S+", "", resume_command)

    commands = list_inference_commands(task, model_name)
    recording = {
        "task": task,
        "outputs": {command: run_command(command, model_directory) for command in commands},
    }
    if variant != "ibm1":  # IBM Model 1 does not support --learn
        with TemporaryDirectory() as temporary_directory:
            resumed_directory = shutil.copytree(model_directory, Path(temporary_directory, "model"))
            run_command(resume_command, resumed_directory)
            has_log = any(path.stat().st_size for path in resumed_directory.glob("log-*"))
            resumed_commands = [commands[0], *["curves MODEL"] * has_log]
            recording["resume_command"] = resume_command
            recording["resumed_outputs"] = {
                command: run_command(command, resumed_directory) for command in resumed_commands
            }
    make_paths_relative(model_directory)
    (output_directory / f"{model_name}.json").write_text(json.dumps(recording) + "\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory_name")
    parser.add_argument("--all", action="store_true", help="record every variant")
    arguments = parser.parse_args()
    output_directory = RECORDED_DIRECTORY / arguments.directory_name
    for task, variants in VARIANTS.items():
        for variant in list(variants)[: None if arguments.all else 1]:
            if not (output_directory / f"{task}-{variant}.json").exists():
                record_model(task, variant, output_directory)


if __name__ == "__main__":
    main()
