"""Saving and opening model directories: atomicity, locking, cleanup and error messages."""

import errno
import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path

import pytest
import torch
from models import kill_saves
from models.kill_saves import NEW_FILES, NEW_SETTINGS, save_new_model
from torch import nn

from heedful import HeedfulError
from heedful.serialization import model_directory as model_directory_module
from heedful.serialization.manifest import DamagedModelError, add_checksum_suffix
from heedful.serialization.model_directory import (
    CHECKPOINT_FILE,
    WEIGHTS_FILE,
    open_checkpoint,
    open_model,
)
from heedful.serialization.model_writer import open_model_writer, save_model
from heedful.training.weights import load_weights, serialize_tensors

OLD_FILES = {"weights.bin": b"old weights", "shared.bin": b"unchanged", "vocabulary.bin": b"secret"}
OLD_MODEL, NEW_MODEL = ("old", {"generation": 1}, OLD_FILES), ("new", NEW_SETTINGS, NEW_FILES)
USER_FILES = dict.fromkeys(
    ["log-20270107.txt", "weights-20270107.bin", "weights-deadbeef.bin.tmp", "model.json.tmp"],
    b"the user's",
)


@pytest.fixture
def old_directory(tmp_path):
    """A directory with a complete model and some of the user's files."""
    directory = tmp_path / "template/model"
    save_model(directory, *OLD_MODEL, overwrite=False)
    for file_name, content in USER_FILES.items():
        (directory / file_name).write_bytes(content)
    return directory


def read_model(model):
    return model.task, model.settings, {name: model.read_bytes(name) for name in model.files}


def read_unlisted_files(directory):
    """Return the content of each entry that `model.json` does not list."""
    manifest = json.loads((directory / "model.json").read_text())
    listed_names = {"model.json", *manifest["files"].values()}
    listed_names.update(manifest["pending"]["files"].values() if manifest["pending"] else ())
    return {
        path.name: path.is_file() and path.read_bytes()
        for path in directory.iterdir()
        if path.name not in listed_names
    }


def edit_manifest(directory, **changes):
    manifest_path = directory / "model.json"
    manifest_path.write_text(json.dumps(json.loads(manifest_path.read_text()) | changes))


def test_overwrite_deletes_exactly_the_files_of_the_previous_manifest(old_directory):
    save_model(old_directory, *NEW_MODEL, overwrite=True)
    assert read_model(open_model(old_directory)) == NEW_MODEL
    assert read_unlisted_files(old_directory) == USER_FILES


def test_user_file_with_the_name_of_a_new_file_is_never_adopted(old_directory):
    user_file = {add_checksum_suffix("added.bin", b"added"): b"the user's"}
    for file_name, content in user_file.items():
        (old_directory / file_name).write_bytes(content)
    for model in (NEW_MODEL, OLD_MODEL):
        save_model(old_directory, *model, overwrite=True)
        assert read_model(open_model(old_directory)) == model
        assert read_unlisted_files(old_directory) == USER_FILES | user_file


def test_overwrite_repairs_a_damaged_file_of_the_same_name(old_directory):
    next(old_directory.glob("shared-*")).write_bytes(b"damaged")
    save_model(old_directory, *NEW_MODEL, overwrite=True)
    assert read_model(open_model(old_directory)) == NEW_MODEL


@pytest.mark.parametrize("disk_name", ["../outside-00000000.bin", "notes.txt", "model.json"])
def test_manifest_cannot_list_a_foreign_file(old_directory, disk_name):
    edit_manifest(old_directory, files={"weights.bin": disk_name})
    with pytest.raises(DamagedModelError, match="not a file name with a checksum"):
        open_model(old_directory)
    with pytest.raises(HeedfulError, match="is not a model"):
        save_model(old_directory, *NEW_MODEL, overwrite=True)


@pytest.mark.parametrize("file_name", ["notes.txt", "model.json"])
def test_directory_without_a_model_is_refused_and_unchanged(tmp_path, file_name):
    (tmp_path / file_name).write_text('{"format": "layers-model"}')
    for output_path in (tmp_path, tmp_path / file_name):
        with pytest.raises(HeedfulError, match="is not a model"):
            save_model(output_path, *NEW_MODEL, overwrite=True)
    assert [path.name for path in tmp_path.iterdir()] == [file_name]


def test_existing_model_requires_overwrite(old_directory):
    with pytest.raises(HeedfulError, match="already holds a model"):
        save_model(old_directory, *NEW_MODEL, overwrite=False)
    assert read_unlisted_files(old_directory) == USER_FILES


def test_failed_run_removes_only_the_directories_it_created(tmp_path):
    with pytest.raises(KeyboardInterrupt), open_model_writer(tmp_path / "runs/first/model"):
        raise KeyboardInterrupt
    assert list(tmp_path.iterdir()) == []


def test_second_writer_is_refused_until_the_first_process_dies(tmp_path):
    script = (
        "import sys; from heedful.serialization.model_writer import open_model_writer\n"
        "with open_model_writer(sys.argv[1]): print(flush=True); input()"
    )
    directory, link = tmp_path / "model", tmp_path / "link"
    link.symlink_to(directory)
    command = [sys.executable, "-c", script, directory]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline()
        for output_path in (directory, link):
            with pytest.raises(HeedfulError, match="another run is writing"):
                save_model(output_path, *NEW_MODEL, overwrite=True)
        process.kill()
    save_model(directory, *NEW_MODEL, overwrite=False)
    assert read_unlisted_files(directory) == {}


def test_second_writer_in_the_same_process_is_refused(tmp_path):
    with open_model_writer(tmp_path) as writer:
        with pytest.raises(HeedfulError, match="another run is writing"):
            save_model(tmp_path, *NEW_MODEL, overwrite=True)
        writer.save(*OLD_MODEL)
    assert read_model(open_model(tmp_path)) == OLD_MODEL


@pytest.mark.parametrize("deleted_path", ["model", "model/.heedful-lock"])
def test_run_still_saves_after_its_directory_or_lock_file_is_deleted(tmp_path, deleted_path):
    with open_model_writer(tmp_path / "model") as writer:
        writer.save(*OLD_MODEL, is_complete=False)
        (tmp_path / deleted_path).rename(tmp_path / "trash")
        writer.save(*NEW_MODEL, is_complete=False)
    assert read_model(open_model(tmp_path / "model")) == NEW_MODEL
    assert read_unlisted_files(tmp_path / "model") == {}


def test_run_whose_directory_was_recreated_does_not_replace_another_model(tmp_path):
    directory = tmp_path / "model"
    with open_model_writer(directory) as writer:
        shutil.rmtree(directory)
        save_model(directory, *OLD_MODEL, overwrite=False)
        with pytest.raises(HeedfulError, match="already holds a model"):
            writer.save(*NEW_MODEL)
    assert read_model(open_model(directory)) == OLD_MODEL


def test_previous_model_loads_until_its_replacement_completes(old_directory):
    for generation, options in enumerate([{"overwrite": True}, {"resume": True}]):
        checkpoint = "new", {"generation": generation}, {"weights.bin": bytes([generation])}
        with open_model_writer(old_directory, **options) as writer:
            writer.save(*checkpoint, is_complete=False)
        assert read_model(open_model(old_directory)) == OLD_MODEL
        assert read_model(open_checkpoint(old_directory, "new")) == checkpoint
        assert read_unlisted_files(old_directory) == USER_FILES
    with pytest.raises(HeedfulError, match="unfinished training run for new, not for old"):
        open_checkpoint(old_directory, "old")
    with open_model_writer(old_directory, resume=True) as writer:
        writer.save(*NEW_MODEL)
    assert read_model(open_model(old_directory)) == NEW_MODEL
    assert read_model(open_checkpoint(old_directory, "new")) == NEW_MODEL
    assert read_unlisted_files(old_directory) == USER_FILES


@pytest.mark.parametrize(
    ("was_complete", "option", "expected"),
    [(False, "resume", NEW_MODEL), (False, "overwrite", OLD_MODEL), (True, "resume", OLD_MODEL)],
)
def test_incomplete_save_replaces_only_the_incomplete_run_it_resumes(
    tmp_path, was_complete, option, expected
):
    assert open_checkpoint(tmp_path, "old") is None
    with open_model_writer(tmp_path) as writer:
        writer.save(*OLD_MODEL, is_complete=was_complete)
    with open_model_writer(tmp_path, **{option: True}) as writer:
        writer.save(*NEW_MODEL, is_complete=False)
    assert read_model(open_model(tmp_path)) == expected


def test_format_1_model_survives_an_incomplete_overwrite(tmp_path):
    released_directory = Path(__file__).parent / "models/recorded/format-1/lm-gru"
    directory = shutil.copytree(released_directory, tmp_path / "model")
    expected = read_model(open_model(directory))
    save_new_model(directory, is_complete=False)
    assert read_model(open_model(directory)) == expected
    save_new_model(directory, is_complete=True)
    assert read_unlisted_files(directory) == {}


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.parametrize("scenario", ["first save", "overwrite", "pending checkpoint"])
def test_kill_at_every_file_operation_leaves_the_old_or_the_new_model(
    old_directory, tmp_path, scenario
):
    if scenario == "first save":
        shutil.rmtree(old_directory)
    is_complete, output_directory = scenario != "pending checkpoint", tmp_path / "killed"
    arguments = old_directory.parent, output_directory, str(is_complete)
    subprocess.run([sys.executable, kill_saves.__file__, *arguments], check=True)
    outcomes = []
    for run_directory in sorted(output_directory.iterdir(), key=lambda path: int(path.name)):
        directory = run_directory / "model"
        has_model = (directory / "model.json").exists()
        model = read_model(open_model(directory)) if has_model else None
        if not is_complete:
            assert model == OLD_MODEL
            has_pending = json.loads((directory / "model.json").read_text())["pending"]
            model = read_model(open_checkpoint(directory, "new" if has_pending else "old"))
        outcomes.append(model)
        save_model(directory, "next", {}, {"other.bin": b"other"}, overwrite=has_model)
        assert read_unlisted_files(directory) == ({} if scenario == "first save" else USER_FILES)
        assert list(run_directory.iterdir()) == [directory]
    commit_index = outcomes.index(NEW_MODEL)
    assert commit_index > 15 and len(outcomes) - commit_index > 5
    assert (
        outcomes[:commit_index] == [None if scenario == "first save" else OLD_MODEL] * commit_index
    )
    assert all(outcome == NEW_MODEL for outcome in outcomes[commit_index:])


@pytest.mark.parametrize("error", [KeyboardInterrupt(), OSError(errno.ENOSPC, "No space left")])
def test_error_at_every_file_operation_leaves_no_temporary_file(old_directory, tmp_path, error):
    injected_indices = []

    def raise_error():
        injected_indices.append(index)
        raise error

    for index in count():
        directory = shutil.copytree(old_directory, tmp_path / str(index))
        with open_model_writer(directory, overwrite=True) as writer:
            try:
                with kill_saves.inject_fault(index, raise_error):
                    writer.save(*NEW_MODEL)
                expected_models = [NEW_MODEL]
            except KeyboardInterrupt, HeedfulError:
                expected_models = [OLD_MODEL, NEW_MODEL]
        assert read_model(open_model(directory)) in expected_models
        assert read_unlisted_files(directory) == USER_FILES
        if index not in injected_indices:
            break
    assert index > 20


def test_undeletable_file_is_deleted_by_a_later_save(old_directory, monkeypatch):
    def refuse_unlink(path, **options):
        raise PermissionError(errno.EACCES, "in use")

    with monkeypatch.context() as patch:
        patch.setattr(os, "unlink", refuse_unlink)
        save_model(old_directory, *NEW_MODEL, overwrite=True)
        save_model(old_directory, "next", {}, {}, overwrite=True)
    save_model(old_directory, *NEW_MODEL, overwrite=True)
    assert read_unlisted_files(old_directory) == USER_FILES


def test_each_step_of_a_save_is_durable_before_the_next(old_directory, monkeypatch):
    events = []

    def record_calls(function_name, describe_call):
        function = getattr(os, function_name)

        def record_call(*arguments, **options):
            events.append((function_name, describe_call(*arguments)))
            return function(*arguments, **options)

        monkeypatch.setattr(os, function_name, record_call)

    record_calls("fsync", lambda descriptor: os.fstat(descriptor).st_ino)
    record_calls("replace", lambda source, destination: Path(source).stat().st_ino)
    record_calls("unlink", lambda path: Path(path).name)
    save_model(old_directory, *NEW_MODEL, overwrite=True)

    directory_sync = "fsync", old_directory.stat().st_ino
    *move_indices, commit_index = (i for i, event in enumerate(events) if event[0] == "replace")
    unlink_index = events.index(("unlink", add_checksum_suffix("weights.bin", b"old weights")))
    assert events[commit_index][1] == (old_directory / "model.json").stat().st_ino
    for index in (*move_indices, commit_index):
        assert ("fsync", events[index][1]) in events[:index]
    assert directory_sync in events[move_indices[-1] : commit_index]
    assert directory_sync in events[commit_index:unlink_index]


def test_opened_model_is_unaffected_by_a_later_save(old_directory):
    model = open_model(old_directory)
    save_model(old_directory, *NEW_MODEL, overwrite=True)
    assert read_model(model) == OLD_MODEL


def test_save_between_reading_the_manifest_and_opening_the_files(old_directory, monkeypatch):
    def read_manifest_then_save(path):
        monkeypatch.undo()
        manifest = model_directory_module.read_manifest(path)
        save_model(path, *NEW_MODEL, overwrite=True)
        return manifest

    monkeypatch.setattr(model_directory_module, "read_manifest", read_manifest_then_save)
    assert read_model(open_model(old_directory)) == NEW_MODEL


def test_concurrent_reader_always_gets_one_consistent_model(old_directory):
    def save_generations():
        for generation in range(2, 40):
            files = dict.fromkeys(["first.bin", "second.bin"], bytes([generation]))
            save_model(old_directory, "new", {"generation": generation}, files, overwrite=True)

    with ThreadPoolExecutor(1) as executor:
        future = executor.submit(save_generations)
        while not future.done():
            task, settings, files = read_model(open_model(old_directory))
            assert task == "old" or set(files.values()) == {bytes([settings["generation"]])}
        future.result()


def test_deleted_checkpoint_is_not_reported_as_damage(tmp_path):
    save_model(tmp_path, "lm", {}, {WEIGHTS_FILE: b"1", CHECKPOINT_FILE: b"2"}, overwrite=False)
    next(tmp_path.glob("checkpoint-*")).unlink()
    assert open_model(tmp_path).read_bytes(WEIGHTS_FILE) == b"1"
    with pytest.raises(HeedfulError, match="the checkpoint has been deleted") as raised:
        open_model(tmp_path).read_bytes(CHECKPOINT_FILE)
    assert not isinstance(raised.value, DamagedModelError)


def test_missing_or_modified_file_is_reported_as_damage(old_directory):
    next(old_directory.glob("vocabulary-*")).unlink()
    next(old_directory.glob("shared-*")).write_bytes(b"unchangeD")
    model = open_model(old_directory)
    with pytest.raises(DamagedModelError, match=r"damaged: vocabulary-\w+\.bin is missing"):
        model.read_bytes("vocabulary.bin")
    with pytest.raises(DamagedModelError, match=r"shared-\w+\.bin is truncated or has been"):
        model.read_bytes("shared.bin")


@pytest.mark.parametrize("key", ["format", "task", "settings", "files", "complete"])
def test_null_in_the_manifest_is_reported_with_its_key(old_directory, key):
    edit_manifest(old_directory, **{key: None})
    with pytest.raises(DamagedModelError, match=rf"in model\.json, {key} must be .*, not null"):
        open_model(old_directory)


def test_newer_format_asks_for_an_upgrade(old_directory):
    edit_manifest(old_directory, format=3, unknown_key=1)
    with pytest.raises(HeedfulError, match="upgrade heedful"):
        open_model(old_directory)


def build_tied_network(width=3):
    network = nn.Sequential(nn.Embedding(5, width), nn.Linear(width, 5))
    network[1].weight = network[0].weight
    network.register_buffer("transposed", torch.randn(2, 3, dtype=torch.bfloat16).T)
    network.register_buffer("empty", torch.zeros(0, 4))
    network.register_buffer("scalar", torch.randint(100, ()))
    return network


def test_weights_round_trip_and_only_a_mismatch_is_damage(tmp_path):
    expected = build_tied_network().state_dict()
    save_model(tmp_path, "lm", {}, {WEIGHTS_FILE: serialize_tensors(expected)}, overwrite=False)
    model, random_state = open_model(tmp_path), torch.get_rng_state()
    actual = load_weights(build_tied_network, model).state_dict()
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)
    assert torch.equal(torch.get_rng_state(), random_state)
    with pytest.raises(DamagedModelError, match=r"0\.weight is \[5, 3\], expected \[5, 4\]"):
        load_weights(lambda: build_tied_network(width=4), model)


@pytest.mark.parametrize("error_type", [torch.OutOfMemoryError, MemoryError, KeyError, TypeError])
def test_out_of_memory_and_programming_errors_are_not_damage(old_directory, error_type):
    def build_network():
        raise error_type

    with pytest.raises(error_type):
        load_weights(build_network, open_model(old_directory))
