"""Shared benchmark utilities: arguments, peer environments, timed processes, tables."""

import argparse
import os
import shutil
import signal
import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

HEEDFUL = Path(sys.executable).with_name("heedful")

# Each peer gets a virtual environment with the older Python and PyTorch that it supports. Each
# item is one `pip install`.
PEER_PYTHON = "python3.11"
PEERS = {
    "aligners": ["torch==2.13.0", "eflomal systran-align simalign"],
    "opennmt": [
        "torch==2.13.0",
        "--no-deps OpenNMT-py==3.5.1",
        "numpy sentencepiece==0.2.0 sacrebleu pyyaml tensorboard configargparse pyonmttok"
        " ctranslate2 rapidfuzz pyahocorasick six spacy fasttext-wheel",
    ],
}

# A child's peak memory starts at its parent's, so a small launcher process measures it.
LAUNCHER_SCRIPT = """
import os, sys, time
start_time = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[2], sys.argv[2:], os.environ), 0)
open(sys.argv[1], "w").write(f"{time.perf_counter() - start_time} {usage.ru_maxrss}")
sys.exit(bool(status))
"""


def run_benchmarks(description, benchmarks):
    """Parse the command line, and call the selected `benchmarks` with the parsed arguments."""
    benchmarks_by_name = {
        benchmark.__name__.removeprefix("benchmark_"): benchmark for benchmark in benchmarks
    }
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="the directory of public data sets")
    parser.add_argument(
        "benchmarks", nargs="*", help=f"any of {', '.join(benchmarks_by_name)} (default: all)"
    )
    parser.add_argument("--work", type=Path, default=Path(tempfile.gettempdir(), "heedful-bench"))
    arguments = parser.parse_args()
    arguments.work.mkdir(parents=True, exist_ok=True)
    for benchmark_name in arguments.benchmarks or benchmarks_by_name:
        print(f"\n## {benchmark_name}\n", flush=True)
        benchmarks_by_name[benchmark_name](arguments)


def install_peer(peer_name, work_directory):
    """Return the `bin` directory of a peer's environment, which is installed on first use."""
    environment = work_directory / peer_name
    if not (environment / "ready").exists():
        subprocess.run([PEER_PYTHON, "-m", "venv", environment], check=True)
        for packages in PEERS[peer_name]:
            subprocess.run(
                [environment / "bin/pip", "install", "-q", *packages.split()], check=True
            )
        (environment / "ready").touch()
    return environment / "bin"


@dataclass
class Measurement:
    seconds: float
    megabytes: float
    output: str
    log: str


def measure_command(*command, timeout=None, **environment):
    """Run `command`, and measure its wall time and the peak memory of its largest process.

    After a timeout of `timeout` seconds it is killed, and the result has no output or memory.
    """
    with tempfile.TemporaryDirectory() as directory:
        stdout_path, stderr_path, usage_path = (
            Path(directory, file_name) for file_name in ("stdout", "stderr", "usage")
        )
        with stdout_path.open("w") as stdout, stderr_path.open("w") as stderr:
            process = subprocess.Popen(
                [sys.executable, "-S", "-c", LAUNCHER_SCRIPT, usage_path, *map(str, command)],
                stdout=stdout,
                stderr=stderr,
                env=os.environ | environment,
                start_new_session=bool(timeout),
            )
        try:
            if process.wait(timeout):
                sys.exit(f"{command} failed:\n{stderr_path.read_text()[-3000:]}")
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            return Measurement(timeout, 0, "", stderr_path.read_text())
        seconds, max_rss = map(float, usage_path.read_text().split())
        megabytes = max_rss / (2**20 if sys.platform == "darwin" else 2**10)
        return Measurement(seconds, megabytes, stdout_path.read_text(), stderr_path.read_text())


def print_row(*cells):
    """Print a row of a Markdown table."""
    texts = (f"{cell:.1f}" if isinstance(cell, float) else str(cell) for cell in cells)
    print("|", " | ".join(texts), "|", flush=True)


def print_header(*cells):
    print_row(*cells)
    print_row("---", *["--:"] * (len(cells) - 1))


def format_interval(values, digits=1):
    """Format the mean, and for three seeds the half-width of Student's 95% interval."""
    text = f"{statistics.mean(values):.{digits}f}"
    if len(values) != 3:
        return text
    return f"{text} ± {4.303 * statistics.stdev(values) / 3**0.5:.{digits}f}"


def extract_archive(arguments, archive):
    """Return the directory of the extracted `archive`, which is relative to the data directory."""
    directory = arguments.work / Path(archive).name.partition(".")[0]
    if not directory.exists():
        shutil.unpack_archive(arguments.data / archive, directory)
    return directory
