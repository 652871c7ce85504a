"""Sparse normalisers against the entmax package, and every attention variant of the translator."""

import re
import statistics
import time
from functools import partial
from multiprocessing import get_context

import entmax
import numpy as np
import torch
from harness import print_header, print_row, run_benchmarks
from opennmt import OpenNMT
from translation import (
    compute_quality,
    get_data_paths,
    train_translator,
    translate_lines,
    write_sides,
)

import heedful
from heedful import attention
from heedful.demo.grammar import generate_sentence_pairs
from heedful.formats.parallel import read_pairs
from heedful.serialization.model_directory import open_model

VARIANTS = [
    {"guide": True},
    *({"attention": name} for name in ("general", "dot", "additive", "local", "recurrent")),
    *(
        {"bias": name}
        for name in ("position", "markov", "fertility", "global-fertility", "symmetry")
    ),
    *({"normalizer": name} for name in ("sparsemax", "entmax")),
    *({"hard": name} for name in ("reinforce", "variational", "exact")),
    {"arch": "bahdanau"},
    *({"decoder": name} for name in ("conditioned", "feeding")),
]
COMMON_OPTIONS = {"steps": 200, "size": 128, "vocabulary": 2048, "dropout": 0.0, "guide": False}
SEEDS = (1, 2)
SENTENCE = "The white cats do not find the red ball."


def measure_milliseconds(function, shape):
    scores, output_grad, durations = torch.randn(shape, requires_grad=True), torch.randn(shape), []
    for _ in range(15):
        start_time = time.perf_counter()
        torch.autograd.grad(function(scores), scores, output_grad)
        durations.append(time.perf_counter() - start_time)
    return 1000 * statistics.median(durations[3:])


def benchmark_normalizers(arguments):
    """Forward and backward in fp32, on standard normal scores."""
    print_header(
        "shape", "softmax", "sparsemax", "entmax's, best k", "1.5-entmax", "entmax's, best k"
    )
    for shape in (2048, 32), (2048, 512), (700, 8000):
        cells = [measure_milliseconds(partial(torch.softmax, dim=-1), shape)]
        for normalizer, reference in (
            (attention.sparsemax, entmax.sparsemax),
            (attention.entmax15, entmax.entmax15),
        ):
            reference_milliseconds = min(
                measure_milliseconds(partial(reference, k=top_k), shape)
                for top_k in (8, 16, 32, 64, 128)
                if top_k <= shape[1]
            )
            cells += [measure_milliseconds(normalizer, shape), reference_milliseconds]
        print_row("{} x {}".format(*shape), *(f"{cell:.2f}" for cell in cells))


def read_last_log_record(model_directory):
    return open_model(model_directory).read_log()[-1]


def format_flags(variant):
    return " ".join(f"--{name} {value}".removesuffix(" True") for name, value in variant.items())


def measure_variant(arguments, reference_links, variant, seed):
    torch.set_num_threads(1)
    training_paths, validation_paths, test_paths = (
        get_data_paths(arguments, split, "en", "fr") for split in ("train", "val", "test")
    )
    model_directory = arguments.work / f"variant {format_flags(variant)} {seed}"
    model = heedful.train(
        "translate", *training_paths, valid=validation_paths, out=model_directory, seed=seed,
        overwrite=True, progress=False, **COMMON_OPTIONS | variant,
    )  # fmt: skip
    results, record = model.score(*read_pairs(test_paths)), read_last_log_record(model_directory)
    weights = np.concatenate([result.attention.weights.ravel() for result in results])
    return [
        compute_quality(translate_lines(model_directory, test_paths[0]), test_paths[1])[0],
        record["valid_perplexity"],
        heedful.links.score([result.links for result in results], reference_links).aer,
        100 * (weights == 0).mean(),
        record["tokens_per_second"],
    ]


def benchmark_variants(arguments):
    """Multi30k English to French. Each seed runs on one thread.

    Multi30k has no gold links, so attention is scored against the aligner's links for its test set.
    """
    test_sides, training_sides = (
        read_pairs(get_data_paths(arguments, split, "en", "fr")) for split in ("test", "train")
    )
    sides = (test + training for test, training in zip(test_sides, training_sides, strict=True))
    reference_links = heedful.align(*sides).links[:1000]
    print_header("option", "BLEU by seed", "perplexity", "AER", "zero weights %", "tokens/s")
    with get_context("spawn").Pool(min(len(SEEDS), torch.get_num_threads())) as pool:
        for variant in VARIANTS:
            runs = pool.map(partial(measure_variant, arguments, reference_links, variant), SEEDS)
            means, bleus = np.mean(runs, 0).tolist(), ", ".join(f"{run[0]:.1f}" for run in runs)
            print_row(
                f"`{format_flags(variant)}`", bleus, *means[1:4], f"{round(means[4], -2):,.0f}"
            )


def benchmark_gallery(arguments):
    """Write a page with each variant's attention on one sentence of the demo's grammar."""
    figures, paths = (
        [],
        write_sides(arguments, "grammar", generate_sentence_pairs(4000), ("en", "fr")),
    )
    settings = {"steps": 300, "size": 64, "dropout": 0.0, "guide": False, "memory": False}
    for variant in VARIANTS:
        model = heedful.train(
            "translate", *paths, out=arguments.work / "gallery", overwrite=True,
            **settings | variant,
        )  # fmt: skip
        svg = model(SENTENCE).attention.to_svg()
        figures.append(f"<figure><h3>{format_flags(variant)}</h3>{svg}</figure>")
    style = "body{display:flex;flex-wrap:wrap;font-family:monospace} figure{margin:0;width:420px}"
    page_path = arguments.work / "mechanisms.html"
    page_path.write_text(f"<meta charset=utf-8><style>{style}</style>{''.join(figures)}")
    print(page_path)


def benchmark_multiway(arguments):
    """Czech to English has 2,000 pairs; German and French to English have all 29,000."""
    czech_sides = [side[:2000] for side in read_pairs(get_data_paths(arguments, "train", "cs"))]
    czech_paths = write_sides(arguments, "czech", czech_sides, ("cs", "en"))
    all_paths = [
        *get_data_paths(arguments, "train"),
        *get_data_paths(arguments, "train", "fr"),
        *czech_paths,
    ]
    source_path, reference_path = get_data_paths(arguments, "test", "cs")
    print_header("Czech to English", "seconds", "BLEU", "chrF")
    for label, paths, flags in (
        ("multi-way", all_paths, "--arch multiway --minutes 3.5"),
        ("the same network, that pair alone", czech_paths, "--arch multiway --minutes 0.8"),
        ("the default network, that pair alone", czech_paths, "--minutes 0.4"),
    ):
        training, model_directory = train_translator(arguments, "multiway", paths, *flags.split())
        outputs = translate_lines(model_directory, source_path, source="cs")
        print_row(label, training.seconds, *compute_quality(outputs, reference_path))


def benchmark_textbook(arguments):
    """Target tokens per second with 8,000 subwords, embeddings of 256 and GRUs of 512."""
    opennmt, paths = OpenNMT(arguments.work, "textbook"), get_data_paths(arguments, "train")
    overrides = {
        "rnn_type": "GRU", "hidden_size": 512, "global_attention": "mlp", "input_feed": 1,
        "share_decoder_embeddings": False, "learning_rate": 0.001, "batch_size": 1500,
        "report_every": 20,
    }  # fmt: skip
    opennmt.train(*paths, 60, 8000, **overrides)
    print_header("trainer", "tokens/s")
    print_row("OpenNMT-py", max(map(int, re.findall(r"/\s*(\d+) tok/s", opennmt.log))))
    flags = "--arch", "bahdanau", "--size", 512, "--vocabulary", 8000, "--steps", 100
    _, model_directory = train_translator(arguments, "textbook", paths, *flags)
    print_row("heedful", round(read_last_log_record(model_directory)["tokens_per_second"]))


if __name__ == "__main__":
    run_benchmarks(
        __doc__,
        [
            benchmark_normalizers, benchmark_variants, benchmark_gallery, benchmark_multiway,
            benchmark_textbook,
        ],
    )  # fmt: skip
