"""Naming functions in real projects. DATA has a directory for each: see docs/benchmarks.md."""

import json
import random
import shutil
import sysconfig
import zlib
from pathlib import Path

import numpy as np
from harness import HEEDFUL, measure_command, print_header, print_row, run_benchmarks

import heedful
from heedful.tasks.name.data import exclude_overrides, read_functions
from heedful.tasks.name.grammars import LANGUAGES_BY_EXTENSION
from heedful.tasks.name.mismatch_detection import FEATURE_WEIGHTS

JAVA_PROJECTS = ["gradle", "spring", "hibernate"]
PROJECTS = [*JAVA_PROJECTS, "python"]
SCRIPT_PROJECTS = {"webpack": "lib", "mongodb": "src"}  # with their source directories
EXCLUDED_DIRECTORY_WORDS = "test", "site-packages", "samples", "userguide"
VARIANTS = ["--arch tfidf", "--arch bahdanau", "--arch conv", "--arch copy", "--body-only", ""]
MINUTES = 1.6


def split_project(arguments, project):
    """Return training, validation and test directories. As in the paper, files go 65 : 5 : 30."""
    directory = arguments.work / project
    if not directory.exists():
        root = arguments.data / project / SCRIPT_PROJECTS.get(project, "")
        root = Path(sysconfig.get_path("stdlib")) if project == "python" else root
        extensions = [".java"] if project in JAVA_PROJECTS else LANGUAGES_BY_EXTENSION
        for path in sorted(root.rglob("*")):
            relative_path = path.relative_to(root)
            parent = relative_path.parent.as_posix().lower()
            is_excluded = any(word in parent for word in EXCLUDED_DIRECTORY_WORDS)
            if path.suffix in extensions and path.is_file() and not is_excluded:
                percentile = zlib.crc32(relative_path.as_posix().encode()) % 100
                split = "train" if percentile < 65 else "valid" if percentile < 70 else "test"
                destination = directory / split / relative_path
                destination.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(path, destination)
    return directory / "train", directory / "valid", directory / "test"


def train_model(model_directory, *flags):
    return measure_command(
        HEEDFUL, "train", "name", *flags, "--out", model_directory, "--overwrite"
    )


def compare_variants(arguments, projects, variants, minutes):
    print_header("project", "model", "seconds", "F1", "at 5", "exact", "at 5", "test functions")
    for project in projects:
        training_path, validation_path, test_path = split_project(arguments, project)
        for variant in variants:
            model_directory = arguments.work / f"{project}-model{variant}"
            budget = minutes / 2 if variant else minutes  # the default trains three networks
            flags = "--valid", validation_path, "--minutes", budget, *variant.split()
            training = train_model(model_directory, training_path, *flags)
            evaluation = measure_command(HEEDFUL, "eval", model_directory, test_path, "--json")
            label = f"`{variant}`" if variant else "default"
            print_row(
                project, label, round(training.seconds), *json.loads(evaluation.output).values()
            )


def benchmark_quality(arguments):
    compare_variants(arguments, PROJECTS, VARIANTS, MINUTES)


def benchmark_scripts(arguments):
    compare_variants(arguments, SCRIPT_PROJECTS, [VARIANTS[0], VARIANTS[-1]], MINUTES / 4)


def benchmark_speed(arguments):
    """Time the whole command on test files with 1,000 functions, using the models of `quality`."""
    print_header("project", "functions", "seconds", "MB")
    for project in PROJECTS:
        functions, _ = read_functions([split_project(arguments, project)[2]])
        paths = dict.fromkeys(function.path for function in functions[:1000])
        run = measure_command(HEEDFUL, "run", arguments.work / f"{project}-model", *paths)
        print_row(project, run.output.count("\n"), run.seconds, round(run.megabytes))


def copy_with_swapped_names(source, destination, seed):
    """Rotate the names of 5% of the functions, and return their `path:line` locations."""
    shutil.rmtree(destination, ignore_errors=True)
    shutil.copytree(source, destination)
    functions = exclude_overrides(*read_functions([destination]))
    sample, locations = random.Random(seed).sample(functions, len(functions) // 20), set()
    for function, next_function in zip(sample, [*sample[1:], sample[0]], strict=True):
        lines = Path(function.path).read_text().split("\n")
        line, start = lines[function.line - 1], function.column - 1
        if function.name != next_function.name and line[start:].startswith(function.name):
            suffix = line[start + len(function.name) :]
            lines[function.line - 1] = line[:start] + next_function.name + suffix
            Path(function.path).write_text("\n".join(lines))
            locations.add(f"{function.path}:{function.line}")
    return locations


def check_swapped_project(arguments, project, seed, **check_options):
    """Train on a project with swapped names, and check it.

    Returns the reports, whether each is a swap, and the number of swaps.
    """
    directory, model_directory = arguments.work / "swapped", arguments.work / f"{project}-swapped"
    locations = copy_with_swapped_names(split_project(arguments, project)[0], directory, seed)
    train_model(model_directory, directory, "--minutes", MINUTES)
    reports = heedful.load(model_directory).check(directory, **check_options)
    is_swap = np.array([report.place.rpartition(":")[0] in locations for report in reports])
    return reports, is_swap, len(locations)


def benchmark_fit(arguments):
    """Fit `FEATURE_WEIGHTS` by Newton's method. `check` evaluates them on other swaps."""
    rows, labels = [], []
    for project in ("gradle", "python"):
        reports, is_swap, _ = check_swapped_project(arguments, project, seed=1, threshold=0)
        rows += [[report.mismatch_features[name] for name in FEATURE_WEIGHTS] for report in reports]
        labels += is_swap.tolist()
    features, weights = np.array(rows), np.zeros(len(FEATURE_WEIGHTS))
    for _ in range(25):
        probabilities = 1 / (1 + np.exp(-features @ weights))
        hessian = features.T * (probabilities * (1 - probabilities)) @ features
        weights += np.linalg.solve(hessian, features.T @ (labels - probabilities))
    print(dict(zip(FEATURE_WEIGHTS, weights.round(2).tolist(), strict=True)))


def benchmark_check(arguments):
    print_header("project", "swaps", "reports", "reports that are swaps %", "swaps found %")
    for project in PROJECTS:
        reports, is_swap, swap_count = check_swapped_project(arguments, project, seed=2)
        precision, recall = float(is_swap.mean()), int(is_swap.sum()) / swap_count
        print_row(project, swap_count, len(reports), 100 * precision, 100 * recall)


if __name__ == "__main__":
    run_benchmarks(
        __doc__,
        [benchmark_quality, benchmark_scripts, benchmark_speed, benchmark_fit, benchmark_check],
    )
