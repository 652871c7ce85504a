"""Language models on the Penn Treebank, against a plain LSTM with tied embeddings."""

import json
import sys
from pathlib import Path

from harness import HEEDFUL, measure_command, print_header, print_row, run_benchmarks

COLUMNS = "model", "seconds", "test perplexity", "without the cache"
BASELINE_HYPERPARAMETERS = 128, 0.05, 0.008  # size, dropout, learning rate; tuned on validation


def measure_heedful(arguments, minutes, *flags):
    training_path, validation_path, test_path = (
        arguments.data / f"lm/ptb/ptb.{split}.txt" for split in ("train", "valid", "test")
    )
    model_directory, flags = arguments.work / "lm", ("--minutes", minutes, *flags)
    command = HEEDFUL, "train", "lm", training_path, "--valid", validation_path, "--words"
    training = measure_command(*command, "--out", model_directory, "--overwrite", *flags)
    metrics = json.loads(
        measure_command(HEEDFUL, "eval", model_directory, test_path, "--json").output
    )
    label = f"`{' '.join(map(str, flags))}`"
    print_row(
        label, round(training.seconds), metrics["perplexity"], metrics["perplexity_without_cache"]
    )


def benchmark_race(arguments):
    print_header(*COLUMNS)
    script, data_directory = Path(__file__).with_name("plain_lstm.py"), arguments.data / "lm/ptb"
    baseline = measure_command(
        sys.executable, script, data_directory, 600, *BASELINE_HYPERPARAMETERS
    )
    print_row("plain tied LSTM", 600, "", float(baseline.output.split()[1]))
    measure_heedful(arguments, 1.5)


def benchmark_minutes_10(arguments):
    print_header(*COLUMNS)
    measure_heedful(arguments, 10)


def benchmark_minutes_20(arguments):
    print_header(*COLUMNS)
    measure_heedful(arguments, 20)


def benchmark_cells(arguments):
    print_header(*COLUMNS)
    for cell in ("rnn", "gru", "lstm"):
        measure_heedful(arguments, 1, "--size", 256, "--cell", cell)


if __name__ == "__main__":
    run_benchmarks(
        __doc__, [benchmark_race, benchmark_minutes_10, benchmark_minutes_20, benchmark_cells]
    )
