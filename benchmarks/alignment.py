"""The aligner, compared with eflomal, systran-align and SimAlign."""

import json
import lzma
import random
import shutil
import statistics
import time

import noise
import numpy as np
from harness import HEEDFUL, install_peer, measure_command, print_header, print_row, run_benchmarks

import heedful
from heedful.formats.parallel import read_pairs
from heedful.text.files import write_lines

LARGE_DATASETS = ["hansards-en-fr", "kftt-ja-en"]
XLWA_DATASETS = [f"xlwa-en-{language}" for language in ("bg", "es", "hu", "nl", "ru")]
SMALL_DATASETS = ["helfi-grc-fi", "wpt-ro-en", *XLWA_DATASETS]
ENCODER = "sentence-transformers/LaBSE"

SYSTRAN_SCRIPT = """
import sys, systran_align
corpus, forward, reverse = sys.argv[1:]
systran_align.generate_alignment_probabilities(
    corpus, forward, reverse, favor_diagonal=True, optimize_tension=True, variational_bayes=True)
pairs = [[side.split() for side in line.split("|||")] for line in open(corpus)]
aligner = systran_align.Aligner(forward, reverse)
for start in range(0, len(pairs), 10000):
    for result in aligner.align_batch(*map(list, zip(*pairs[start : start + 10000]))):
        print(*(f"{i}-{j}" for i, j in result["alignments"]))
"""
SIMALIGN_SCRIPT = """
import sys, simalign
aligner = simalign.SentenceAligner("google-bert/bert-base-multilingual-cased", matching_methods="a")
for line in open(sys.argv[1]):
    result = aligner.get_word_aligns(*(side.split() for side in line.split("|||")))
    print(*(f"{i}-{j}" for i, j in result["inter"]))
"""


def prepare_corpus(args, dataset, lowercase=False):
    """Return the path of an uncompressed copy, which the peers need."""
    path = args.work / f"{dataset}{'.lower' * lowercase}.txt"
    if not path.exists():
        [input_path] = (args.data / "align" / dataset).glob("corpus.txt*")
        text = (lzma.open if input_path.suffix == ".xz" else open)(input_path, "rt").read()
        path.write_text(text.lower() if lowercase else text)
    return path


def read_gold(args, dataset):
    return heedful.links.read(args.data / "align" / dataset / "gold.txt")


def get_tuning_pairs(dataset, pair_count):
    """Return the indices of the gold pairs on which the defaults were tuned."""
    if dataset in XLWA_DATASETS:
        return range(pair_count - (90 if dataset.endswith("ru") else 105), pair_count)
    return range(0, pair_count, 10 if dataset.startswith("helfi") else 3)


def compute_aer(args, dataset, links, exclude_tuning=False):
    """`links` may be a command's output."""
    gold_lines = (args.data / "align" / dataset / "gold.txt").read_text().splitlines()
    excluded = get_tuning_pairs(dataset, len(gold_lines)) if exclude_tuning else ()
    if isinstance(links, str):
        write_lines(args.work / "links", links.split("\n")[: len(gold_lines)])
        links = heedful.links.read(args.work / "links")
    pairs = [pair for pair in range(len(gold_lines)) if pair not in excluded]
    write_lines(args.work / "gold", [gold_lines[pair] for pair in pairs])
    gold = heedful.links.read(args.work / "gold")
    return heedful.links.score([links[pair] for pair in pairs], gold).aer


def summarize_run(args, dataset, run):
    """Return the AER on all gold pairs and on those not used for tuning, and the time."""
    aers = [compute_aer(args, dataset, run.output, exclude) for exclude in (False, True)]
    return [*aers, run.seconds]


def run_heedful(*arguments, repeats=1):
    """Return the run of `heedful align` with the median time."""
    runs = [measure_command(HEEDFUL, "align", *arguments) for _ in range(repeats)]
    return sorted(runs, key=lambda run: run.seconds)[repeats // 2]


def run_eflomal(args, path, *arguments):
    """Return the timed run, and its links by grow-diag-final-and, which is not timed."""
    forward, reverse = args.work / "forward", args.work / "reverse"
    program = install_peer("aligners", args.work) / "eflomal-align"
    run = measure_command(
        program, "-i", path, "-f", forward, "-r", reverse, "--overwrite", *arguments
    )
    return run, heedful.links.symmetrize(heedful.links.read(forward), heedful.links.read(reverse))


def benchmark_large(args):
    """systran-align's timeout is eflomal's time, or 12 times heedful's if that is less."""
    print_header("set", "aligner", "AER", "seconds", "MB", "times heedful's")
    for dataset in LARGE_DATASETS:
        baseline = run_heedful(prepare_corpus(args, dataset), repeats=3)
        eflomal_run, eflomal_links = run_eflomal(args, prepare_corpus(args, dataset))
        systran_run = measure_command(
            install_peer("aligners", args.work) / "python", "-c", SYSTRAN_SCRIPT,
            prepare_corpus(args, dataset, lowercase=True),  # its most accurate setting
            args.work / "forward-table", args.work / "reverse-table",
            timeout=min(eflomal_run.seconds, 12 * baseline.seconds),
        )  # fmt: skip
        for label, run, links in (
            ("heedful", baseline, baseline.output),
            ("eflomal", eflomal_run, eflomal_links),
            ("systran-align", systran_run, systran_run.output),
        ):
            aer = compute_aer(args, dataset, links) if links else "stopped"
            print_row(
                dataset,
                label,
                aer,
                run.seconds,
                round(run.megabytes),
                run.seconds / baseline.seconds,
            )


def benchmark_accuracy(args):
    print_header("set", "heedful", "on untouched pairs", "seconds", "eflomal", "seconds")
    for dataset in SMALL_DATASETS + LARGE_DATASETS:
        cells = summarize_run(args, dataset, run_heedful(prepare_corpus(args, dataset)))
        if dataset in SMALL_DATASETS:
            run, links = run_eflomal(args, prepare_corpus(args, dataset))
            cells += [compute_aer(args, dataset, links), run.seconds]
        print_row(dataset, *cells)


def attach_punctuation(tokens):
    """Return the tokens with punctuation attached to the previous word, and their new indices."""
    is_word = [any(map(str.isalnum, token)) for token in tokens]
    text = "".join(" " * flag + token for flag, token in zip(is_word, tokens, strict=True))
    return text.split(), np.cumsum([False, *is_word[1:]])


def reindex_links(links, sources, targets):
    """`sources` and `targets` are results of `attach_punctuation`."""
    return [
        [(source_indices[i], target_indices[j]) for i, j in pair]
        for pair, (_, source_indices), (_, target_indices) in zip(
            links, sources, targets, strict=False
        )
    ]


def benchmark_raw(args):
    print_header("set", "tokenised, links merged afterwards", "raw")
    for dataset in XLWA_DATASETS:
        sides = [list(map(str.split, side)) for side in read_pairs([prepare_corpus(args, dataset)])]
        attached = [list(map(attach_punctuation, side)) for side in sides]
        gold = reindex_links(read_gold(args, dataset), *attached)
        merged_links = reindex_links(heedful.align(*sides).links, *attached)
        raw_links = heedful.align(*([tokens for tokens, _ in side] for side in attached)).links
        print_row(
            dataset, *(heedful.links.score(links, gold).aer for links in (merged_links, raw_links))
        )


def benchmark_encoder(args):
    print_header("set", "heedful", "on untouched pairs", "seconds")
    for dataset in XLWA_DATASETS:
        path = prepare_corpus(args, dataset)
        print_row(dataset, *summarize_run(args, dataset, run_heedful(path, "--encoder", ENCODER)))
    run = measure_command(
        install_peer("aligners", args.work) / "python", "-c", SIMALIGN_SCRIPT, path
    )
    print_row(f"SimAlign's argmax on {dataset}", *summarize_run(args, dataset, run))


def benchmark_teaching(args):
    print_header("set", "--encoder-pairs", "AER", "seconds")
    for dataset, pair_count in ("hansards-en-fr", 10_000), ("kftt-ja-en", 2000):
        path = prepare_corpus(args, dataset)
        run = run_heedful(path, "--encoder", ENCODER, "--encoder-pairs", pair_count)
        print_row(dataset, pair_count, compute_aer(args, dataset, run.output), run.seconds)


def benchmark_scale(args):
    """Ten copies of KFTT. In each copy a third of the words are new, so the vocabulary grows."""
    original_path, scaled_path = prepare_corpus(args, "kftt-ja-en"), args.work / "tenfold.txt"
    lines = original_path.read_text().splitlines()
    words = sorted({word for line in lines for word in line.split()} - {"|||"})
    with scaled_path.open("w") as stream:
        for prefix in "abcdefghij":
            sample = random.Random(prefix).sample(words, len(words) // 3)
            renamed = {word: prefix + word for word in sample}
            for line in lines:
                print(*(renamed.get(word, word) for word in line.split()), file=stream)
    print_header("pairs", "seconds", "MB")
    for copy_count, path in (1, original_path), (10, scaled_path):
        run = run_heedful(path, "-o", "/dev/null")
        print_row(copy_count * len(lines), run.seconds, round(run.megabytes))
    scaled_path.unlink()


def benchmark_json(args):
    print_header("set", "plain, seconds", "--json, seconds", "ratio")
    for dataset in LARGE_DATASETS:
        plain, as_json = (
            run_heedful(prepare_corpus(args, dataset), "-o", "/dev/null", *flags).seconds
            for flags in ((), ("--json",))
        )
        print_row(dataset, plain, as_json, f"{as_json / plain:.2f}")


def benchmark_phrases(args):
    print_header("pairs", "seconds", "MB")
    lines = prepare_corpus(args, "hansards-en-fr").read_text().splitlines()
    for pair_count in 5000, 50_000:
        write_lines(args.work / "subset.txt", lines[:pair_count])
        run = measure_command(
            HEEDFUL, "links", "phrases", args.work / "subset.txt", "-o", "/dev/null"
        )
        print_row(pair_count, run.seconds, round(run.megabytes))


def benchmark_reuse(args):
    print_header("measure", "value")
    cache_directory = args.work / "compiled"
    shutil.rmtree(cache_directory, ignore_errors=True)
    for label in ("first run", "second run"):
        path = prepare_corpus(args, XLWA_DATASETS[0])
        run = measure_command(HEEDFUL, "align", path, NUMBA_CACHE_DIR=str(cache_directory))
        print_row(f"{label} on 1,352 pairs, seconds", f"{run.seconds:.2f}")
    path, model_directory = prepare_corpus(args, "hansards-en-fr"), args.work / "aligner"
    training = run_heedful(path, "--save", model_directory, "--overwrite")
    inference = measure_command(HEEDFUL, "run", model_directory, path)
    print_row("saved model repeats training's links", inference.output == training.output)
    script = "import sys, time; start = time.time(); import heedful; heedful.load(sys.argv[1])"
    script += "; print(time.time() - start)"
    load_seconds = float(
        measure_command(HEEDFUL.with_name("python"), "-c", script, model_directory).output
    )
    print_row("import and load, seconds", f"{load_seconds:.2f}")
    aligner, durations = heedful.load(model_directory), []
    for pair in list(zip(*read_pairs([path]), strict=True))[:447]:
        start_time = time.perf_counter()
        aligner(*pair).output  # noqa: B018
        durations.append(time.perf_counter() - start_time)
    print_row("one pair from Python, ms", f"{1000 * statistics.median(durations):.2f}")


def benchmark_calibration(args):
    """For each range of link probabilities, the percentage of links that are in the gold."""
    print_header("set", "0.1-0.3", "0.3-0.5", "0.5-0.7", "0.7-0.9", "0.9-1")
    groups = {"XL-WA": XLWA_DATASETS, "HELFI": SMALL_DATASETS[:1], "Hansards": LARGE_DATASETS[:1]}
    for label, datasets in groups.items():
        probabilities, is_correct = [], []
        for dataset in datasets:
            alignments = heedful.align(*read_pairs([prepare_corpus(args, dataset)]), threshold=0.1)
            for gold_links, alignment in zip(read_gold(args, dataset), alignments, strict=False):
                probabilities += alignment.probabilities
                is_correct += [link in gold_links for link in alignment.links]
        bins = np.digitize(probabilities, [0.3, 0.5, 0.7, 0.9])
        print_row(
            label, *(round(100 * np.mean(is_correct, where=bins == index)) for index in range(5))
        )


def report_filter(label, sources, targets):
    """Corrupt and filter a corpus, and print a row. Return the noisy corpus and its noise types."""
    sources, targets = noise.select_translated_pairs(sources, targets)
    targets, noise_types = noise.corrupt_targets(sources, targets, seed=2)
    result, is_clean = heedful.links.filter(sources, targets), np.equal(noise_types, None)
    print_row(
        label,
        "heedful",
        *(f"{auc:.3f}" for auc in noise.compute_aucs(result.scores, noise_types)),
        100 * is_clean[result.rejected].sum() / is_clean.sum(),
        100 * (~is_clean)[result.kept].sum() / (~is_clean).sum(),
    )
    return (sources, targets), noise_types


FILTER_COLUMNS = "set", "score", *noise.NOISE_TYPES, "all", "clean rejected %", "noisy kept %"


def benchmark_confidence(args):
    """ROC AUC of the filter's score. eflomal's is its directions' mean or minimum, if better."""
    print_header(*FILTER_COLUMNS)
    for dataset, *languages in ("multi30k", "de", "en"), ("mafand-en-sw", "en", "sw"):
        paths = [args.data / "translate" / dataset / f"train.{language}" for language in languages]
        sides, noise_types = report_filter(dataset, *read_pairs(paths))
        paths = args.work / "source", args.work / "target"
        for path, lines in zip(paths, sides, strict=True):
            write_lines(path, lines)
        records = map(json.loads, run_heedful(*paths, "--tokenize", "--json").output.splitlines())
        lines = (
            " ||| ".join(" ".join(record[side]["tokens"]) for side in ("source", "target"))
            for record in records
        )
        write_lines(args.work / "noisy.txt", lines)
        score_paths = args.work / "forward-scores", args.work / "reverse-scores"
        run_eflomal(args, args.work / "noisy.txt", "-F", score_paths[0], "-R", score_paths[1])
        scores = -np.array([np.loadtxt(path) for path in score_paths])
        candidates = [
            noise.compute_aucs(combine(scores, 0), noise_types) for combine in (np.mean, np.min)
        ]
        best_aucs = max(candidates, key=lambda aucs: aucs[-1])
        print_row(dataset, "eflomal", *(f"{auc:.3f}" for auc in best_aucs))


def benchmark_catalogues(args):
    """The filter on interface strings, one application at a time."""
    print_header(*FILTER_COLUMNS)
    for directory in sorted((args.data / "catalogues/test").iterdir()):
        report_filter(directory.name, *read_pairs([directory]))


if __name__ == "__main__":
    run_benchmarks(
        __doc__,
        [
            benchmark_accuracy, benchmark_large, benchmark_raw, benchmark_encoder,
            benchmark_teaching, benchmark_scale, benchmark_json, benchmark_phrases,
            benchmark_reuse, benchmark_calibration, benchmark_confidence, benchmark_catalogues,
        ],
    )  # fmt: skip
