"""`read`, `choose` and `rank`. Models are selected on validation data, and tested once."""

import shutil
import time
import zlib
from itertools import batched

import numpy as np
import torch
from harness import extract_archive, format_interval, print_header, print_row, run_benchmarks

import heedful
from heedful.models.pretrained import resolve_pretrained
from heedful.tasks.rank.data import read_examples
from heedful.tasks.rank.metrics import compute_rank_metrics

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
LARGER_ENCODER = "sentence-transformers/all-mpnet-base-v2"
CROSS_ENCODER = "cross-encoder/ms-marco-MiniLM-L6-v2"
SINGLE_SEED, THREE_SEEDS = (1,), (1, 2, 3)


def train_model(arguments, task, *data, **keywords):
    directory = arguments.work / task
    return heedful.train(task, *data, out=directory, overwrite=True, progress=False, **keywords)


def split_articles(arguments):
    """Split the articles 80 : 5 : 15 into `train`, `valid` and `test`. `few` is a fifth of `train`.

    The split is by headline, so that copies and revisions of an article stay together.
    """
    root = arguments.work / "articles"
    if not root.exists():
        for path in sorted(extract_archive(arguments, "read/bbc.tar.xz").glob("bbc/*/*.txt")):
            bucket = zlib.crc32(path.read_bytes().split(b"\n")[0].strip().lower()) % 100
            split = "train" if bucket < 80 else "valid" if bucket < 85 else "test"
            for directory in [root / split, root / "few"] if bucket < 16 else [root / split]:
                directory.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(path, directory / f"{path.parent.name}-{path.name}")
    return root


def benchmark_read(arguments):
    root = split_articles(arguments)
    print_header("`--arch`", "minutes", "accuracy", "questions")
    budgets = {
        "frequency": 1, "word-distance": 1, "windows": 1.5, "attention-sum": 1.5, "deep-lstm": 1,
        "uniform": 1.5, "attentive": 2, "impatient": 3,
    }  # fmt: skip
    for architecture, minutes in budgets.items():
        keywords = {"valid": root / "valid", "arch": architecture, "minutes": minutes}
        metrics = train_model(arguments, "read", root / "train", **keywords).evaluate(root / "test")
        print_row(architecture, minutes, metrics.accuracy, metrics.questions)


def benchmark_read_encoder(arguments):
    """Train on a fifth of the training articles, and test on the validation articles."""
    root = split_articles(arguments)
    print_header("features", "accuracy", "questions")
    for encoder in (None, ENCODER):
        model = train_model(arguments, "read", root / "few", encoder=encoder, steps=400)
        metrics = model.evaluate(root / "valid")
        print_row(encoder or "none", metrics.accuracy, metrics.questions)


def benchmark_choose(arguments):
    """Each model is trained on the stories of both MC160 and MC500."""
    train_paths, validation_paths, test_paths = (
        [arguments.data / f"read/mctest/mc{story_count}.{split}.tsv" for story_count in (160, 500)]
        for split in ("train", "dev", "test")
    )
    print_header("`--arch`", "features", "MC160", "MC500")
    for architecture, encoder, seeds in (
        ("sliding-window", None, SINGLE_SEED),
        ("match", None, THREE_SEEDS),
        ("match", ENCODER, THREE_SEEDS),
        ("te", None, SINGLE_SEED),
        ("te", ENCODER, THREE_SEEDS),
        ("qp", ENCODER, SINGLE_SEED),
        ("qap", ENCODER, SINGLE_SEED),
    ):
        keywords = {"valid": validation_paths, "arch": architecture, "encoder": encoder}
        models = [
            train_model(arguments, "choose", *train_paths, seed=seed, steps=200, **keywords)
            for seed in seeds
        ]
        accuracies = ([model.evaluate(path).accuracy for model in models] for path in test_paths)
        print_row(architecture, "encoder" if encoder else "none", *map(format_interval, accuracies))


def get_wikiqa_path(arguments, split):
    return arguments.data / f"rank/wikiqa/WikiQA-{split}.txt"


def train_rankers(arguments, architecture, encoder, seeds):
    train_path, validation_path = (get_wikiqa_path(arguments, split) for split in ("train", "dev"))
    keywords = {"valid": validation_path, "arch": architecture, "encoder": encoder}
    steps = 300 if architecture == "match" else 200
    return [
        train_model(arguments, "rank", train_path, seed=seed, steps=steps, **keywords)
        for seed in seeds
    ]


def evaluate_rankers(arguments, models, split):
    """Return MAP and MRR, formatted with their intervals over `models`."""
    runs = [model.evaluate(get_wikiqa_path(arguments, split)) for model in models]
    return format_interval([run.map for run in runs], 3), format_interval(
        [run.mrr for run in runs], 3
    )


def benchmark_rank(arguments):
    print_header("`--arch`", "features", "MAP", "MRR")
    for architecture, encoder, seeds in (
        ("bm25", None, SINGLE_SEED),
        ("match", None, THREE_SEEDS),
        ("ap-cnn", None, SINGLE_SEED),
        ("qa-cnn", None, SINGLE_SEED),
        ("ap-cnn", ENCODER, THREE_SEEDS),
        ("qa-cnn", ENCODER, THREE_SEEDS),
        ("ap-bilstm", ENCODER, SINGLE_SEED),
        ("qa-bilstm", ENCODER, SINGLE_SEED),
        ("match", ENCODER, THREE_SEEDS),
    ):
        models = train_rankers(arguments, architecture, encoder, seeds)
        scores = evaluate_rankers(arguments, models, "test")
        print_row(architecture, "encoder" if encoder else "none", *scores)


def benchmark_rank_larger(arguments):
    """The default architecture with a larger encoder."""
    print_header("questions", "MAP", "MRR")
    models = train_rankers(arguments, "match", LARGER_ENCODER, THREE_SEEDS)
    for split in ("dev", "test"):
        print_row(split, *evaluate_rankers(arguments, models, split))


def benchmark_cross_encoder(arguments):
    """Compare with the last model of `rank`, with its candidates encoded but not its questions."""
    examples = read_examples([get_wikiqa_path(arguments, "test")])
    ranker = heedful.load(arguments.work / "rank")
    ranker.featurizer.encoder.clear_cache()
    ranker.featurizer.encode_sentences(
        tokens for example in examples for tokens in example.candidate_tokens
    )
    source = resolve_pretrained(CROSS_ENCODER)
    tokenizer = source.load_tokenizer()
    cross_encoder = source.load_model("AutoModelForSequenceClassification")

    @torch.inference_mode()
    def rank_with_cross_encoder():
        pairs = {(example.question, text) for example in examples for text in example.candidates}
        scores = {}
        for batch in batched(sorted(pairs, key=lambda pair: len("".join(pair))), 32, strict=False):
            questions, candidates = map(list, zip(*batch, strict=True))
            inputs = tokenizer(questions, candidates, padding=True, return_tensors="pt")
            scores.update(zip(batch, cross_encoder(**inputs).logits[:, 0].tolist(), strict=True))
        return [
            np.argsort([-scores[example.question, text] for text in example.candidates])
            for example in examples
        ]

    def rank_with_heedful():
        results = ranker([(example.question, example.candidates) for example in examples])
        return [result.order for result in results]

    print_header("ranker", "MAP", "MRR", "seconds")
    for label, compute_orders in (
        (CROSS_ENCODER, rank_with_cross_encoder),
        ("heedful", rank_with_heedful),
    ):
        start_time, orders = time.perf_counter(), compute_orders()
        seconds = time.perf_counter() - start_time
        metrics = compute_rank_metrics(
            [
                np.take(example.labels, order)
                for example, order in zip(examples, orders, strict=True)
            ]
        )
        print_row(label, f"{metrics.map:.3f}", f"{metrics.mrr:.3f}", f"{seconds:.2f}")


if __name__ == "__main__":
    run_benchmarks(
        __doc__,
        [
            benchmark_read,
            benchmark_read_encoder,
            benchmark_choose,
            benchmark_rank,
            benchmark_cross_encoder,
            benchmark_rank_larger,
        ],
    )
