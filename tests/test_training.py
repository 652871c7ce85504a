"""The trainer: reproducibility, resuming, budgets, interrupts, optimisation and data splits."""

import gc
import logging
import os
import random
import signal

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from toy_task import ToyTrainingModule, generate_lines

import heedful
from heedful import HeedfulError, UsageError
from heedful.models.devices import move_network, select_device
from heedful.serialization.model_directory import WEIGHTS_FILE, open_checkpoint, open_model
from heedful.training.batching import map_in_batches
from heedful.training.checkpoint import read_training_settings
from heedful.training.config import OptimizerConfig
from heedful.training.module import PERPLEXITY, TrainingPhase
from heedful.training.optimizer import Optimizer, orthogonalize_updates
from heedful.training.splitting import select_groups, select_rarest, split_indices


@pytest.fixture
def train_toy(toy_data, tmp_path):
    """Train into `tmp_path / name`, and return that directory."""

    def train_into(name="model", data=toy_data, **options):
        heedful.train("toy", data, out=tmp_path / name, **options)
        return tmp_path / name

    return train_into


@pytest.fixture
def call_at_step(monkeypatch):
    """Call a function once, during the training step with the given one-based index."""

    def install_hook(step_index, function):
        compute_loss, step_count = ToyTrainingModule.compute_loss, 0

        def compute_hooked_loss(module, batch):
            nonlocal step_count
            if (step_count := step_count + 1) == step_index:
                function()
            return compute_loss(module, batch)

        monkeypatch.setattr(ToyTrainingModule, "compute_loss", compute_hooked_loss)

    return install_hook


def read_weights(model_directory):
    return open_model(model_directory).read_bytes(WEIGHTS_FILE)


def get_step_count(model_directory):
    return read_training_settings(open_checkpoint(model_directory, "toy")).state.step


def test_resumed_run_equals_uninterrupted_run_and_keeps_its_settings(train_toy):
    options = {"seed": 7, "size": 16, "learning_rate": 0.01, "batch_size": 5, "precision": "bf16"}
    expected = read_weights(train_toy("uninterrupted", steps=230, **options))
    assert read_weights(train_toy(steps=210, **options)) != expected
    assert read_weights(train_toy(steps=230, resume=True)) == expected


@pytest.mark.parametrize(
    "options",
    [{"seed": 2}, {"learning_rate": 0.01}, {"batch_size": 3}, {"precision": "bf16"}],
    ids=str,
)
def test_option_changes_the_weights(train_toy, options):
    defaults = {"steps": 8, "precision": "fp32", "device": "cpu"}
    baseline = read_weights(train_toy("baseline", **defaults))
    assert read_weights(train_toy("repeated", **defaults)) == baseline
    assert read_weights(train_toy(**defaults | options)) != baseline


def test_library_changes_no_global_state(train_toy):
    def capture_state():
        return (
            dict(os.environ), gc.isenabled(), gc.get_threshold(), gc.get_freeze_count(),
            random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist(),
            torch.backends.cudnn.allow_tf32, torch.get_deterministic_debug_mode(),
            torch.is_grad_enabled(), signal.getsignal(signal.SIGINT),
            signal.getsignal(signal.SIGTERM),
        )  # fmt: skip

    with torch.no_grad():
        expected = capture_state()
        heedful.load(train_toy(steps=2))("0.5 0.1")
        assert capture_state() == expected


def test_tf32_is_disabled_only_while_a_cudnn_layer_runs(monkeypatch):
    class RecordingLayer(torch.nn.Conv1d):
        def forward(self, inputs):
            return torch.backends.cudnn.conv.fp32_precision

    monkeypatch.setattr(RecordingLayer, "to", lambda layer, device: layer)
    layer = move_network(RecordingLayer(1, 1, 1), torch.device("cuda"))
    assert [layer(None), layer(None)] == ["ieee", "ieee"]
    assert torch.backends.cudnn.allow_tf32


@pytest.mark.parametrize(("gpu_count", "expected"), [(0, "cpu"), (1, "cuda:0"), (2, "cuda:1")])
def test_second_local_process_gets_an_existing_device(monkeypatch, gpu_count, expected):
    monkeypatch.setenv("LOCAL_RANK", "1")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: gpu_count > 0)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: gpu_count)
    assert str(select_device()) == expected
    with pytest.raises(HeedfulError, match=f"device='cuda:2'.* {gpu_count} GPUs"):
        select_device("cuda:2")


def test_resume_requires_the_same_data_labels_and_configuration(train_toy, write_file):
    train_toy(steps=4)
    with pytest.raises(HeedfulError, match="already holds a model; resume=True"):
        train_toy(steps=4)
    first_line, *other_lines = generate_lines()
    relabelled_line = f"{first_line[:-1]}{1 - int(first_line[-1])}"
    for lines in (other_lines, [relabelled_line, *other_lines]):
        with pytest.raises(HeedfulError, match="other data or labels"):
            train_toy(data=write_file("changed.txt", lines), steps=8, resume=True)
    with pytest.raises(UsageError, match="has size=8, which cannot change to size=64"):
        train_toy(steps=8, resume=True, size=64)
    with pytest.raises(UsageError, match="already has 4 steps, and steps=3 is the total"):
        train_toy(steps=3, resume=True)


def test_time_budget_and_early_stopping_both_end(train_toy, toy_data):
    assert get_step_count(train_toy("timed", minutes=0.001)) >= 10
    assert heedful.load(train_toy()).evaluate(toy_data).accuracy > 95


def test_selection_metric_keeps_the_best_weights(train_toy, monkeypatch):
    perplexities = iter([5.0, 3.0, 4.0])
    initialize = ToyTrainingModule.__init__

    def initialize_with_perplexity(module, *arguments):
        initialize(module, *arguments)
        module.selection_metric = PERPLEXITY
        module.compute_validation_metrics = lambda: {"other": 1, "perplexity": next(perplexities)}

    monkeypatch.setattr(ToyTrainingModule, "__init__", initialize_with_perplexity)
    settings = read_training_settings(open_model(train_toy(steps=410)))
    assert settings.validation_metrics["perplexity"] == 3.0


def test_phase_starts_at_its_progress_or_its_step(train_toy, monkeypatch):
    phase_starts, iter_batches = [], ToyTrainingModule.iter_batches

    def record_phase_start(module, start_step):
        module.phases = TrainingPhase(), TrainingPhase(0.25), TrainingPhase(0.9, start_step=8)
        phase_starts.append((module.phase_index, start_step))
        return iter_batches(module, start_step)

    monkeypatch.setattr(ToyTrainingModule, "iter_batches", record_phase_start)
    train_toy(steps=20)
    assert phase_starts == [(0, 0), (1, 5), (2, 8)]


@pytest.mark.parametrize("steps", [2, 50])
def test_nonfinite_loss_saves_nothing(train_toy, write_file, tmp_path, steps):
    with pytest.raises(HeedfulError, match="no longer finite"):
        train_toy(data=write_file("nan.txt", ["nan 1 1"] * 5), steps=steps)
    assert not (tmp_path / "model").exists()


@pytest.mark.parametrize(
    "allocate", [lambda: torch.empty(1 << 60, dtype=torch.uint8), lambda: bytearray(1 << 60)]
)
def test_failed_allocation_is_reported_as_out_of_memory(run_cli, toy_data, call_at_step, allocate):
    call_at_step(2, allocate)
    result = run_cli("train", "toy", toy_data, "--out", "model", "--steps", 5)
    assert result.code == 1
    assert "heedful: out of memory; use a smaller --batch-size" in result.err


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_signal_saves_a_resumable_model(run_cli, toy_data, train_toy, call_at_step, signal_number):
    expected = read_weights(train_toy("uninterrupted", steps=40))
    call_at_step(30, lambda: [signal.raise_signal(signal_number) for _ in range(2)])
    result = run_cli("train", "toy", toy_data, "--out", "model", "--steps", 40)
    assert (result.code, get_step_count("model")) == (128 + signal_number, 30)
    assert heedful.load("model")("0.9 -0.9").output == "1"
    assert read_weights(train_toy(steps=40, resume=True)) == expected


def test_interrupted_overwrite_keeps_the_finished_model(train_toy, call_at_step, caplog):
    replacement = read_weights(train_toy("uninterrupted", steps=230, seed=2))
    finished = read_weights(model_directory := train_toy(steps=10))
    call_at_step(220, lambda: signal.raise_signal(signal.SIGINT))
    with pytest.raises(KeyboardInterrupt), caplog.at_level(logging.WARNING, "heedful"):
        train_toy(steps=230, seed=2, overwrite=True)
    assert read_weights(model_directory) == finished
    assert "keeps its previous model; resume=True continues" in caplog.text
    assert read_weights(train_toy(steps=230, resume=True)) == replacement


def test_second_training_into_one_directory_is_refused_before_reading(train_toy, call_at_step):
    errors = []

    def start_second_training():
        with pytest.raises(HeedfulError, match="another run is writing") as error_info:
            train_toy(data="missing.txt", steps=2, overwrite=True)
        errors.append(error_info.value)

    call_at_step(2, start_second_training)
    assert get_step_count(train_toy(steps=5)) == 5
    assert len(errors) == 1


def test_adamw_step_matches_torch_optim():
    torch.manual_seed(0)
    networks = [torch.nn.Linear(4, 3) for _ in range(2)]
    networks[1].load_state_dict(networks[0].state_dict())
    optimizer = Optimizer(networks[0], OptimizerConfig(0.1, 1, 0.2), use_bf16=False)
    reference = torch.optim.AdamW(networks[1].parameters(), 0.1, (0.9, 0.98), 1e-9, 0.2)
    for scale in (0.01, 10, 1):
        inputs = torch.randn(5, 4)
        for network in networks:
            (scale * network(inputs).square().mean()).backward()
        assert optimizer.step(0.1)
        torch.nn.utils.clip_grad_norm_(networks[1].parameters(), 1.0)
        reference.step()
        reference.zero_grad()
    torch.testing.assert_close(networks[0].state_dict(), networks[1].state_dict())


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("shape", [(20, 30), (30, 20)])
def test_muon_update_is_bounded_for_any_gradient_scale(dtype, shape):
    torch.manual_seed(0)
    scales = 10.0 ** -torch.arange(40.0)[:, None, None]
    updates = orthogonalize_updates((torch.randn(shape) * scales).to(dtype))
    singular_values = torch.linalg.svdvals(updates.float())
    assert singular_values.max() < 1.3
    assert singular_values[:7].min() > 0.6


@given(st.lists(st.tuples(st.integers(0, 40), st.integers(30, 90)), min_size=1), st.integers(0, 5))
def test_split_drops_exactly_the_examples_that_share_a_group(rows, count):
    group_hashes = np.array(rows)
    selected = select_rarest(group_hashes, count)
    validation_groups = {group for index in selected for group in rows[index]}
    expected = [index for index, row in enumerate(rows) if validation_groups.isdisjoint(row)]
    training, validation = split_indices(group_hashes, selected, 3)
    if count and expected:
        assert (training.tolist(), validation.tolist()) == (expected, selected.tolist())
    else:
        assert (len(training), len(validation)) == (len(rows), min(len(rows), 3))


def test_selection_takes_whole_groups_or_the_rarest_examples():
    group_hashes = np.repeat(np.arange(100), 5)
    assert select_groups(group_hashes, 2000).tolist() == list(range(50))
    assert select_groups(group_hashes, 15).tolist() == list(range(15))
    assert select_rarest(np.array([7, 7, 1, 7, 2, 3, 3]), 2).tolist() == [2, 4]


@given(st.lists(st.text("ab", min_size=1, max_size=9)), st.integers(1, 30), st.booleans())
def test_batched_results_are_in_input_order(texts, max_tokens, is_grouped):
    def process_batch(batch):
        assert len(batch) == 1 or len(batch) * max(map(len, batch)) <= max_tokens
        assert not is_grouped or len({text[0] for text in batch}) == 1
        return [text.upper() for text in batch]

    group_keys = [text[0] for text in texts] if is_grouped else None
    actual = map_in_batches(texts, list(map(len, texts)), max_tokens, process_batch, group_keys)
    assert actual == [text.upper() for text in texts]
