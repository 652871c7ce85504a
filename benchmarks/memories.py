"""Memory networks on bAbI, and networks that learn algorithms."""

import statistics
import timeit
from functools import partial

import torch
from harness import extract_archive, print_header, print_row, run_benchmarks

import heedful
from heedful.attention import DotAttention, Memory, TreeMemory


def train_model(arguments, task, data, architecture, **keywords):
    directory = arguments.work / f"{task}-{architecture}"
    return heedful.train(
        task, data, out=directory, arch=architecture, overwrite=True, progress=False, **keywords
    )


def report_babi_errors(arguments, subset, budgets):
    directory = extract_archive(arguments, "memory/babi.tar.xz") / "tasks_1-20_v1-2" / subset
    runs = [
        train_model(arguments, "memory", directory, architecture, minutes=minutes).evaluate(
            directory
        )
        for architecture, minutes in budgets.items()
    ]
    print_header(
        "error %", *(f"{architecture}, {minutes} min" for architecture, minutes in budgets.items())
    )
    for file_name in runs[0].by_file:
        task_name = file_name.removeprefix("qa").removesuffix("_test.txt").replace("_", " ")
        print_row(task_name, *(100 - run.by_file[file_name] for run in runs))
    print_row("mean", *(100 - run.accuracy for run in runs))
    print_row("supporting facts found %", *(run.supports_found for run in runs))


def benchmark_babi_1k(arguments):
    report_babi_errors(arguments, "en", {"pointer": 14, "memn2n": 6, "lstm": 0.6})


def benchmark_babi_10k(arguments):
    report_babi_errors(arguments, "en-10k", {"pointer": 8})


def benchmark_copying(arguments):
    print_header("machine", "seed", "bits wrong at 20, %", "at 80")
    for architecture, seed in (*(("ntm", seed) for seed in range(1, 6)), ("lstm", 1)):
        model = train_model(arguments, "algorithm", "copy", architecture, seed=seed, minutes=0.5)
        errors = (model.evaluate("copy", length=length).bits_wrong for length in (20, 80))
        print_row(architecture, seed, *(f"{error:.2f}" for error in errors))


def create_problem_benchmark(problem, minutes, architecture="ham"):
    def benchmark_problem(arguments):
        print_header("problem", "machine", "minutes", "sequences right at 32, %", "at 128")
        model = train_model(arguments, "algorithm", problem, architecture, minutes=minutes)
        accuracies = (model.evaluate(problem, length=length).accuracy for length in (32, 128))
        print_row(problem, architecture, minutes, *accuracies)

    benchmark_problem.__name__ = problem if architecture == "ham" else architecture
    return benchmark_problem


@torch.no_grad()
def benchmark_access(arguments):
    """Microseconds for one query to read and write a memory of 24-dimensional vectors."""
    print_header("cells", "tree", "soft attention")
    tree_memory, attention, query = (
        TreeMemory(24, 24, 48).eval(),
        DotAttention(),
        torch.randn(1, 24),
    )

    def access_tree(tree):
        tree_memory.write(tree, tree_memory.attend(tree, query), query)

    def access_cells(cells):
        weights = attention.attend(query[:, None], Memory(cells, cells, None))[1]
        cells.lerp_(query, weights.mT)

    for exponent in range(5, 21):
        cells = torch.rand(1, 2**exponent, 24)
        accesses = partial(access_tree, tree_memory.build(cells)), partial(access_cells, cells)
        timings = (timeit.repeat(access, number=1, repeat=50) for access in accesses)
        print_row(
            f"2^{exponent}", *(round(1e6 * statistics.median(seconds)) for seconds in timings)
        )


if __name__ == "__main__":
    tree_budgets = {
        "reverse": 0.4, "search": 10, "stack": 2, "queue": 1.5, "merge": 5, "sort": 6,
        "add": 1, "priority-queue": 2,
    }  # fmt: skip
    run_benchmarks(
        __doc__,
        [
            benchmark_babi_1k,
            benchmark_babi_10k,
            benchmark_copying,
            *(create_problem_benchmark(*budget) for budget in tree_budgets.items()),
            *(
                create_problem_benchmark("reverse", 3, architecture)
                for architecture in ("dham", "attention", "lstm")
            ),
            benchmark_access,
        ],
    )
