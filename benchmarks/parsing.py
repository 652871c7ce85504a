"""Semantic parsing on GEO and JOBS. Model selection uses held-out training examples."""

import numpy as np
from harness import print_header, print_row, run_benchmarks

import heedful

BASELINES = [
    {"arch": architecture, "attention": attention, "minutes": minutes}
    for architecture, minutes in (("seq2tree", 0.8), ("seq2seq", 0.4))
    for attention in ("dot", "none")
]
SEEDS = (1, 2, 3)


def compare_variants(arguments, dataset_name, variants):
    print_header("model", "minutes", "accuracy by seed", "mean", "exact", "on unseen lines")
    data_directory = arguments.data / "parse" / dataset_name
    common_options = {"out": arguments.work / "parser", "overwrite": True}
    for variant in variants:
        runs = [
            heedful.train(
                "parse", data_directory / "train.txt", seed=seed, **common_options, **variant
            ).evaluate(data_directory / "test.txt")
            for seed in SEEDS
        ]
        means = np.mean([(run.accuracy, run.exact, run.accuracy_unseen) for run in runs], 0)
        label = variant["arch"] + " without attention" * (variant.get("attention") == "none")
        accuracies = ", ".join(f"{run.accuracy:.1f}" for run in runs)
        print_row(label, variant["minutes"], accuracies, *means.tolist())


def benchmark_geo(arguments):
    long_runs = [{"arch": architecture, "minutes": 2.5} for architecture in ("pointer", "seq2tree")]
    compare_variants(arguments, "geo", [*long_runs, *BASELINES])


def benchmark_jobs(arguments):
    compare_variants(arguments, "jobs", [{"arch": "pointer", "minutes": 1}, *BASELINES])


if __name__ == "__main__":
    run_benchmarks(__doc__, [benchmark_geo, benchmark_jobs])
