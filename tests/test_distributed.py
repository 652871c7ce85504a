"""Training in two processes, which are started as `torchrun` would, on the loopback interface."""

import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest
import torch

import heedful
from heedful.serialization.model_directory import WEIGHTS_FILE, open_model
from heedful.training.checkpoint import read_training_settings
from heedful.training.distributed import select_backend
from heedful.training.weights import read_tensors

TIMEOUT_SECONDS = 200
PREAMBLE = """
import os, pytest, torch, heedful, toy_task
from heedful.api.registry import TASKS

TASKS["toy"], rank = toy_task.ToySpec, int(os.environ["RANK"])

def train(out, data="points.txt", **options):
    heedful.train("toy", data, out=out, precision="fp32", **options)
"""
SCENARIOS = """
torch.distributed.init_process_group("gloo")
train("killed", steps={steps}, resume=True)
train("uninterrupted", steps={steps})
for batch_size in (1, 5):
    train(f"two-{{batch_size}}", steps=12, dropout=0, batch_size=batch_size)
with pytest.raises(heedful.HeedfulError, match="same checkpoint"):
    train(f"rank-{{rank}}", steps={steps}, resume=True)
with pytest.raises(heedful.HeedfulError, match=["already holds", "rank 0 failed"][rank]):
    train("killed", steps=1)
with pytest.raises(heedful.HeedfulError, match="different training data"):
    train("mixed", ["points.txt", "other.txt"][rank], steps=1)
torch.distributed.destroy_process_group()
"""


@contextmanager
def start_workers(script, directory):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    python_path = filter(None, [str(Path(__file__).parent), os.environ.get("PYTHONPATH")])
    environment = os.environ | {
        "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(port), "WORLD_SIZE": "2",
        "OMP_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": "",
        "GLOO_SOCKET_IFNAME": socket.if_indextoname(1), "PYTHONPATH": os.pathsep.join(python_path),
    }  # fmt: skip
    with ExitStack() as stack:
        workers = []
        for rank in "01":
            command = sys.executable, "-c", PREAMBLE + script
            workers.append(
                subprocess.Popen(command, cwd=directory, env=environment | {"RANK": rank})
            )
            stack.callback(workers[-1].wait)
            stack.callback(workers[-1].kill)
        yield workers


def read_weights(model_directory):
    return read_tensors(open_model(model_directory), WEIGHTS_FILE)


def test_two_processes_resume_after_a_kill_and_match_one_process(toy_data, write_file, tmp_path):
    with start_workers('train("killed", steps=10**6)', tmp_path) as workers:
        while not (tmp_path / "killed/model.json").exists():
            assert workers[0].poll() is None
            time.sleep(0.05)
        workers[1].kill()
        assert all(worker.wait(TIMEOUT_SECONDS) for worker in workers)

    steps = read_training_settings(open_model(tmp_path / "killed")).state.step + 8
    shutil.copytree(tmp_path / "killed", tmp_path / "rank-0")
    write_file("other.txt", ["1 2 0", "2 1 1"])
    with start_workers(SCENARIOS.format(steps=steps), tmp_path) as workers:
        assert [worker.wait(TIMEOUT_SECONDS) for worker in workers] == [0, 0]
    torch.testing.assert_close(
        read_weights(tmp_path / "killed"), read_weights(tmp_path / "uninterrupted"), atol=0, rtol=0
    )
    for batch_size in (1, 5):  # with 1, the second process has no example
        options = {"steps": 12, "dropout": 0, "batch_size": batch_size, "precision": "fp32"}
        heedful.train("toy", toy_data, out=tmp_path / "one", overwrite=True, **options)
        torch.testing.assert_close(
            read_weights(tmp_path / f"two-{batch_size}"), read_weights(tmp_path / "one")
        )


@pytest.mark.parametrize(
    ("gpu_count", "device_name", "expected"),
    [(2, None, "nccl"), (1, None, "gloo"), (2, "cuda:0", "gloo")],
)
def test_nccl_requires_a_gpu_for_each_process(monkeypatch, gpu_count, device_name, expected):
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "2")
    monkeypatch.setattr(torch.cuda, "device_count", lambda: gpu_count)
    assert select_backend(torch.device("cuda"), device_name) == expected
