"""Models saved by released versions load, give their recorded outputs, and resume training.

`tests/models/record.py` made the recordings, through the command line only.
"""

import json
import logging
import math
import re
import shutil
from functools import reduce
from operator import getitem

import pytest
from models.record import RECORDED_DIRECTORY, VARIANTS, run_command

import heedful

RECORDINGS = sorted(RECORDED_DIRECTORY.glob("format-*/*.json"))
DECIMAL_NUMBER = re.compile(r"(-?\d+\.\d+(?:e-?\d+)?)")
TOLERANCE = 2e-4
TRANSLATE_RESUME_TOLERANCE = 0.15  # the preprocessing of training text may change


def parametrize_recordings(required_key="outputs"):
    return pytest.mark.parametrize(
        ("model_directory", "recording"),
        [
            pytest.param(path.with_suffix(""), recording, id=f"{path.parent.name}/{path.stem}")
            for path in RECORDINGS
            if required_key in (recording := json.loads(path.read_text()))
        ],
    )


@pytest.fixture(autouse=True)
def restore_logger(monkeypatch):
    """Undo the command's logging configuration after each test."""
    logger = logging.getLogger("heedful")
    monkeypatch.setattr(logger, "handlers", [])
    monkeypatch.setattr(logger, "propagate", True)


def assert_matches(actual, expected, location, tolerance=TOLERANCE):
    """Compare JSON values or output lines. Objects may gain keys, and decimals are approximate."""
    if isinstance(expected, dict):
        assert isinstance(actual, dict), location
        for key, value in expected.items():
            if not key.endswith(("seconds", "_per_second")):
                assert key in actual, f"{location} has lost the key {key!r}"
                assert_matches(actual[key], value, f"{location}.{key}", tolerance)
    elif isinstance(expected, list):
        assert isinstance(actual, list), location
        assert len(actual) == len(expected), location
        for index, (actual_item, expected_item) in enumerate(zip(actual, expected, strict=True)):
            assert_matches(actual_item, expected_item, f"{location}[{index}]", tolerance)
    elif isinstance(expected, float):
        rounding_error = 1e-3 if expected == round(expected, 3) else 0
        assert math.isclose(
            actual, expected, rel_tol=tolerance, abs_tol=tolerance + rounding_error
        ), f"{location} is {actual}, expected {expected}"
    elif isinstance(expected, str) and "|version:" in expected:  # a sacreBLEU signature
        assert actual.partition("|version:")[0] == expected.partition("|version:")[0], location
    elif isinstance(expected, str) and DECIMAL_NUMBER.search(expected):
        assert_matches(split_decimals(actual), split_decimals(expected), location, tolerance)
    else:
        assert actual == expected, location


def split_decimals(text):
    parts = DECIMAL_NUMBER.split(text)
    return [float(part) if index % 2 else (part,) for index, part in enumerate(parts)]


def snapshot_directory(directory):
    return {path.name: (path.read_bytes(), path.stat().st_mtime_ns) for path in directory.iterdir()}


def test_every_variant_has_a_format_1_recording():
    expected = {f"{task}-{variant}" for task, variants in VARIANTS.items() for variant in variants}
    assert {path.stem for path in RECORDINGS if path.parent.name == "format-1"} == expected


@parametrize_recordings()
def test_outputs_match_and_files_are_unchanged(model_directory, recording, tmp_path):
    copied_directory = shutil.copytree(model_directory, tmp_path / "model")
    files_before = snapshot_directory(copied_directory)
    for command, expected in recording["outputs"].items():
        assert_matches(run_command(command, copied_directory), expected, f"`{command}`")
    assert snapshot_directory(copied_directory) == files_before


@parametrize_recordings("resume_command")
def test_training_resumes(model_directory, recording, tmp_path):
    copied_directory = shutil.copytree(model_directory, tmp_path / "model")
    run_command(recording["resume_command"], copied_directory)
    expected_outputs, tolerance = recording["resumed_outputs"], TOLERANCE
    if recording["task"] == "translate":
        expected_outputs = {"curves MODEL": expected_outputs["curves MODEL"]}
        tolerance = TRANSLATE_RESUME_TOLERANCE
    for command, expected in expected_outputs.items():
        assert_matches(run_command(command, copied_directory), expected, f"`{command}`", tolerance)


@pytest.mark.parametrize(
    "path",
    [path for path in RECORDINGS if path.stem.startswith("translate-")],
    ids=lambda path: f"{path.parent.name}/{path.stem}",
)
def test_python_scores_match(path):
    sources, targets = (
        (RECORDED_DIRECTORY / f"data/text/test.{language}").read_text().splitlines()
        for language in ("en", "fr")
    )
    languages = {"source": "en", "target": "fr"} if path.stem == "translate-multiway" else {}
    results = heedful.load(path.with_suffix("")).score(sources, targets, **languages)
    expected_results = next(iter(json.loads(path.read_text())["outputs"].values()))
    for result, expected in zip(results, expected_results, strict=True):
        assert result.score == pytest.approx(expected["score"], abs=1e-4)
        assert result.log_probabilities == pytest.approx(expected["log_probabilities"], abs=1e-4)


def iter_key_paths(value, parent_path=()):
    if isinstance(value, dict | list):
        for key, child in value.items() if isinstance(value, dict) else enumerate(value):
            yield (*parent_path, key)
            yield from iter_key_paths(child, (*parent_path, key))


@pytest.mark.parametrize(
    "model_name",
    [f"{task}-{next(iter(variants))}" for task, variants in VARIANTS.items()],
    ids="format-1/{}".format,
)
def test_invalid_setting_loads_or_is_reported_as_damage(model_name, tmp_path):
    directory = shutil.copytree(RECORDED_DIRECTORY / "format-1" / model_name, tmp_path / "model")
    manifest_text, error_count = (directory / "model.json").read_text(), 0
    for *parent_path, key in iter_key_paths(json.loads(manifest_text)["settings"]):
        for invalid_value in (None, [[]]):
            manifest = json.loads(manifest_text)
            reduce(getitem, parent_path, manifest["settings"])[key] = invalid_value
            (directory / "model.json").write_text(json.dumps(manifest))
            try:
                heedful.load(directory)
            except heedful.HeedfulError as error:
                assert "the model is damaged" in str(error)
                error_count += 1
    assert error_count
