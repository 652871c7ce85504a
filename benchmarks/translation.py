"""The translator beside tuned OpenNMT-py. Both are whole processes that start from raw text."""

import json
import re
import statistics
import sys
import time

import numpy as np
from harness import HEEDFUL, measure_command, print_header, print_row, run_benchmarks
from opennmt import OpenNMT
from sacrebleu import corpus_bleu, corpus_chrf

import heedful
from heedful.formats.parallel import read_pairs
from heedful.text.files import read_lines, write_lines

DECODING_SCRIPT = """
import sys, time, heedful
model, lines = heedful.load(sys.argv[1]), open(sys.argv[2]).read().splitlines()
start_time = time.perf_counter()
[result.output for result in model(lines)]
print(time.perf_counter() - start_time)
"""
EQUAL_TIME_COLUMNS = (
    "pair",
    "OpenNMT-py, s",
    "BLEU",
    "chrF",
    "heedful, s",
    "MB",
    "model",
    "BLEU",
    "chrF",
)


def get_data_paths(arguments, split, source="de", target="en"):
    corpus = "mafand-en-sw" if target == "sw" else "multi30k"
    split = "test2016" if (split, corpus) == ("test", "multi30k") else split
    return [arguments.data / "translate" / corpus / f"{split}.{name}" for name in (source, target)]


def train_translator(arguments, model_name, paths, *flags):
    """Return the measurement of the process, and the model's directory."""
    directory = arguments.work / model_name
    command = HEEDFUL, "train", "translate", *paths, "--out", directory, "--overwrite", *flags
    return measure_command(*command), directory


def compute_quality(outputs, reference_path):
    references = [read_lines(reference_path)]
    return corpus_bleu(outputs, references, force=True).score, corpus_chrf(
        outputs, references
    ).score


def translate_lines(directory, path, **keywords):
    return [result.output for result in heedful.load(directory)(read_lines(path), **keywords)]


def describe_model(directory):
    config = json.loads((directory / "model.json").read_text())["settings"]["config"]
    return f"{config['architecture']} {config['hidden_size']}"


def write_sides(arguments, stem, sides, suffixes):
    paths = [arguments.work / f"{stem}.{suffix}" for suffix in suffixes]
    for path, lines in zip(paths, sides, strict=True):
        write_lines(path, lines)
    return paths


def measure_budget(arguments, model_name, paths, test_paths, minutes):
    flags = ("--minutes", minutes) if minutes else ()
    measurement, directory = train_translator(arguments, model_name, paths, *flags)
    quality = compute_quality(translate_lines(directory, test_paths[0]), test_paths[1])
    return measurement.seconds, round(measurement.megabytes), describe_model(directory), *quality


def benchmark_race(arguments):
    """heedful gets a fifth and a third of the time that the peer takes."""
    paths, test_paths = (get_data_paths(arguments, split) for split in ("train", "test"))
    opennmt = OpenNMT(arguments.work, "de-en")
    print_header("translator", "seconds", "MB", "model", "BLEU", "chrF")
    for step_count in (1500, 3000):
        seconds = opennmt.train(*paths, step_count)
        quality = compute_quality(
            opennmt.translate_file(step_count, test_paths[0])[1], test_paths[1]
        )
        print_row(f"OpenNMT-py, {step_count} steps", seconds, "", "", *quality)
        for divisor in (5, 3):
            name, minutes = f"race-{step_count}-{divisor}", seconds / divisor / 60
            print_row(
                f"heedful, 1/{divisor} of that",
                *measure_budget(arguments, name, paths, test_paths, minutes),
            )


def benchmark_budgets(arguments):
    paths, test_paths = (get_data_paths(arguments, split) for split in ("train", "test"))
    print_header("minutes", "seconds", "MB", "model", "BLEU", "chrF")
    for minutes in (3, 15, None):
        print_row(
            minutes, *measure_budget(arguments, f"minutes-{minutes}", paths, test_paths, minutes)
        )


def benchmark_decoding(arguments):
    """Medians of three runs, with the models that `race` and `budgets` saved."""
    source_path, reference_path = get_data_paths(arguments, "test")
    print_header(
        "beam 5", "decoding, s", "process, s", "BLEU", "BLEU at beam 6", "one sentence, ms"
    )
    runs = [OpenNMT(arguments.work, "de-en").translate_file(3000, source_path) for _ in range(3)]
    pattern = r"Total translation time \(s\): ([\d.]+)"
    print_row(
        "OpenNMT-py",
        f"{statistics.median(float(re.search(pattern, run.log)[1]) for run, _ in runs):.2f}",
        f"{statistics.median(run.seconds for run, _ in runs):.2f}",
        compute_quality(runs[0][1], reference_path)[0],
    )
    for name in ("race-3000-3", "minutes-3", "minutes-15"):
        if not (directory := arguments.work / name).exists():
            continue
        script = sys.executable, "-c", DECODING_SCRIPT, directory, source_path
        decoding_seconds = statistics.median(
            float(measure_command(*script).output) for _ in range(3)
        )
        process_seconds = statistics.median(
            measure_command(HEEDFUL, "run", directory, source_path).seconds for _ in range(3)
        )
        model, latencies = heedful.load(directory), []
        for line in read_lines(source_path)[:200]:
            start_time = time.perf_counter()
            model(line)
            latencies.append(time.perf_counter() - start_time)
        outputs = (translate_lines(directory, source_path, beam=beam) for beam in (5, 6))
        bleu_scores = (f"{compute_quality(lines, reference_path)[0]:.2f}" for lines in outputs)
        seconds = f"{decoding_seconds:.2f}", f"{process_seconds:.2f}"
        print_row(
            f"heedful, {describe_model(directory)}",
            *seconds,
            *bleu_scores,
            1000 * statistics.median(latencies),
        )


def benchmark_casing(arguments):
    """Lower-cased BLEU of the test set in other letter cases, after 1,500 steps."""
    directory = arguments.work / "steps-1500"
    if not directory.exists():
        validation_flags = [
            flag for path in get_data_paths(arguments, "val") for flag in ("--valid", path)
        ]
        train_translator(
            arguments,
            directory.name,
            get_data_paths(arguments, "train"),
            *validation_flags,
            "--steps",
            1500,
        )
    model, (sources, references) = (
        heedful.load(directory),
        read_pairs(get_data_paths(arguments, "test")),
    )
    print_header("input", "BLEU", "lower-cased BLEU", "left untranslated")
    for name, convert_case in (
        ("as written", str),
        ("capitals", str.upper),
        ("title case", str.title),
        ("lower case", str.lower),
    ):
        results = model(list(map(convert_case, sources)))
        outputs = [result.output for result in results]
        scores = (
            corpus_bleu(outputs, [references], lowercase=is_lowercased).score
            for is_lowercased in (False, True)
        )
        print_row(name, *scores, sum(result.origin == "untranslated" for result in results))


def compare_at_equal_time(arguments, name, paths, test_paths, step_count=1500, **overrides):
    opennmt = OpenNMT(arguments.work, name)
    seconds = opennmt.train(*paths, step_count, **overrides)
    quality = compute_quality(opennmt.translate_file(step_count, test_paths[0])[1], test_paths[1])
    print_row(
        name, seconds, *quality, *measure_budget(arguments, name, paths, test_paths, seconds / 60)
    )


def benchmark_languages(arguments):
    print_header(*EQUAL_TIME_COLUMNS)
    for pair in ("en", "de"), ("en", "cs"), ("en", "sw"):
        paths, test_paths = (get_data_paths(arguments, split, *pair) for split in ("train", "test"))
        compare_at_equal_time(arguments, "-".join(pair), paths, test_paths)


def benchmark_sizes(arguments):
    """The first 2,000 pairs of Multi30k, and KFTT with its 582 gold pairs as the test set."""
    print_header(*EQUAL_TIME_COLUMNS)
    sides = [side[:2000] for side in read_pairs(get_data_paths(arguments, "train"))]
    paths, test_paths = (
        write_sides(arguments, "small", sides, ("de", "en")),
        get_data_paths(arguments, "test"),
    )
    compare_at_equal_time(
        arguments, "de-en-2000", paths, test_paths, 500, vocab_size=2000, dropout=[0.3]
    )
    sides = read_pairs([arguments.data / "align/kftt-ja-en/corpus.txt.xz"])
    test_paths = write_sides(arguments, "kftt-test", [side[:582] for side in sides], ("ja", "en"))
    paths = write_sides(arguments, "kftt", remove_test_pairs(sides, 582), ("ja", "en"))
    print_row("ja-en", "", "", "", *measure_budget(arguments, "ja-en", paths, test_paths, 10))


def remove_test_pairs(sides, test_count):
    """Return both sides without the pairs that share a line with the first `test_count` pairs."""
    test_lines = {line for side in sides for line in side[:test_count]}
    return zip(
        *(pair for pair in zip(*sides, strict=True) if test_lines.isdisjoint(pair)), strict=True
    )


def benchmark_attention(arguments):
    """AER on Hansards, given the reference. No line of the 447 gold pairs is trained on."""
    directory = arguments.data / "align/hansards-en-fr"
    sides, gold = (
        read_pairs([directory / "corpus.txt.xz"]),
        heedful.links.read(directory / "gold.txt"),
    )
    paths = write_sides(arguments, "hansards", remove_test_pairs(sides, 447), ("en", "fr"))
    print_header("links from", "AER")
    print_row("heedful align", heedful.links.score(heedful.align(*sides).links, gold).aer)
    for minutes, guide_flag in (2, "--no-guide"), (2, "--guide"), (6, "--guide"), (20, "--guide"):
        _, model_directory = train_translator(
            arguments, "hansards", paths, "--minutes", minutes, guide_flag
        )
        results = heedful.load(model_directory).score(*(side[:447] for side in sides))
        links = [result.links for result in results]
        print_row(
            f"attention, {minutes} minutes, {guide_flag}", heedful.links.score(links, gold).aer
        )
        if guide_flag == "--guide":
            columns = [
                result.maps["before writing"].weights[:, :-1].argmax(1) for result in results
            ]
            links = [
                [(source, target) for target, source in enumerate(sources)] for sources in columns
            ]
            print_row(
                "the same model's attention before writing", heedful.links.score(links, gold).aer
            )


def benchmark_classics(arguments):
    """BLEU by the number of source words, after 900 steps at size 128."""
    paths, test_paths = (get_data_paths(arguments, split) for split in ("train", "test"))
    sources, references = map(np.array, read_pairs(test_paths))
    groups = np.digitize([len(line.split()) for line in sources], [9, 12, 16])
    print_header("architecture", "all", "up to 8", "9 to 11", "12 to 15", "16 and more")
    for architecture in ("bahdanau", "sutskever", "sutskever --no-reverse"):
        flags = "--steps", 900, "--size", 128, "--no-memory", "--arch", *architecture.split()
        _, directory = train_translator(arguments, "classic", paths, *flags)
        outputs = np.array(translate_lines(directory, test_paths[0]))
        masks = [groups >= 0, *(groups == group for group in range(4))]
        print_row(
            architecture,
            *(
                corpus_bleu(outputs[mask].tolist(), [references[mask].tolist()]).score
                for mask in masks
            ),
        )


if __name__ == "__main__":
    run_benchmarks(
        __doc__,
        [
            benchmark_race, benchmark_budgets, benchmark_decoding, benchmark_casing,
            benchmark_languages, benchmark_sizes, benchmark_attention, benchmark_classics,
        ],
    )  # fmt: skip
