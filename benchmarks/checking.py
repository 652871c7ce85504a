"""`heedful check`: false alarms on approved catalogues, and detection of errors in meaning.

The translator is the Salesforce English to German model in WORK/salesforce-de.
"""

import json
import pickle
from collections import Counter
from functools import cache, wraps
from importlib.resources import files
from typing import NamedTuple

import numpy as np
from encoder_cache import CachedEncoder
from harness import print_header, print_row, run_benchmarks
from quality_data import (
    ENCODED_MLQE_PAIR_COUNTS,
    ERROR_KINDS,
    MLQE_LANGUAGE_PAIRS,
    generate_errors,
    read_hallucinations,
    read_mlqe,
    read_salesforce,
)
from scipy.optimize import minimize
from scipy.special import expit
from sklearn.metrics import roc_auc_score

import heedful
from heedful.formats.document import TranslatedUnit, Unit
from heedful.formats.parallel import ParallelReader
from heedful.quality import risk
from heedful.quality.checker import Checker
from heedful.quality.neural_evidence import compute_encoder_features, compute_model_features
from heedful.quality.scanning import scan_pair
from heedful.text.tokens import Sentence

L2_PENALTY = 2e-3
CHECKED_PAIR_COUNT = 700  # the last pairs of a Salesforce split
MEMORY_PAIR_COUNT = 50_000  # the first training pairs
MAX_ERROR_COUNT = 120  # of each kind
FEATURE_KEYWORDS = {"encoder": ("distance", "unmatched"), "model": ("surprisal", "unattended")}


class Sample(NamedTuple):
    """Features and labels, for pairs or for the words of one side. `rows` selects the examples."""

    features: dict
    labels: np.ndarray
    rows: np.ndarray

    def omit_evidence(self, *kinds):
        keywords = [keyword for kind in kinds for keyword in FEATURE_KEYWORDS[kind]]
        names = [name for name in self.features if not any(map(name.__contains__, keywords))]
        return self._replace(features={name: self.features[name] for name in names})


def cache_in_work_directory(compute):
    @wraps(compute)
    def load_result(arguments, *keys):
        path = arguments.work / f"{'-'.join(map(str, [compute.__name__, *keys]))}.pickle"
        if not path.exists():
            path.write_bytes(pickle.dumps(compute(arguments, *keys)))
        return pickle.loads(path.read_bytes())

    return load_result


def create_entries(text_pairs):
    return [TranslatedUnit(Unit((source,), "", 0), (target,)) for source, target in text_pairs]


def compute_evidence(arguments, sources, targets, is_encoded):
    """Links are learned from all pairs. Encoder features are 0 where `is_encoded` is False."""
    pairs = list(map(scan_pair, create_entries(zip(sources, targets, strict=True))))
    evidence = Checker().compute_evidence(pairs)
    encoded_pairs = [pairs[index] for index in np.flatnonzero(is_encoded)]
    is_encoded_word = is_encoded.repeat(evidence.corpus.get_lengths().sum(1))
    for name, values in compute_encoder_features(
        encoded_pairs, CachedEncoder(arguments.work)
    ).items():
        evidence.features[name] = np.zeros(len(is_encoded_word))
        evidence.features[name][is_encoded_word] = values
    return pairs, evidence, is_encoded_word


@cache_in_work_directory
def featurize_hallucinations(arguments):
    data = read_hallucinations(arguments.data)
    return compute_evidence(arguments, data.sources, data.targets, data.is_encoded)[1]


@cache_in_work_directory
def featurize_mlqe(arguments, language_pair, split):
    """Return the evidence of the first 1,000 pairs, and each word's token, label and encoding."""
    data = read_mlqe(arguments.data, language_pair, split)
    is_encoded = np.arange(1000) < ENCODED_MLQE_PAIR_COUNTS[split]
    pairs, evidence, is_encoded_word = compute_evidence(
        arguments, data.sources[:1000], data.targets[:1000], is_encoded
    )
    tokens, labels, token_count = [], [], 0
    for index, pair in enumerate(pairs):
        for side, side_labels in zip(pair, data.labels, strict=True):
            starts = [start for start, _ in Sentence.from_text(side.text).spans]
            positions = (
                np.searchsorted(starts, [start for start, _ in side.words.spans], "right") - 1
            )
            tokens.append(token_count + positions)
            labels.append(side_labels[index][positions])
            token_count += len(starts)
    return evidence, np.concatenate(tokens), np.concatenate(labels), is_encoded_word


@cache_in_work_directory
def featurize_salesforce(arguments, split):
    """Return (evidence, changed pairs, word labels) by (has memory, kind of error).

    Each kind is checked in a corpus of its own, so that no error is beside its correct version.
    """
    training_pairs = read_salesforce(arguments.data, "train")
    split_pairs = training_pairs if split == "train" else read_salesforce(arguments.data, "test")
    clean_pairs = split_pairs[-CHECKED_PAIR_COUNT:]
    checkers = {False: Checker(), True: Checker(create_entries(training_pairs[:MEMORY_PAIR_COUNT]))}
    model, model_features, results = heedful.load(arguments.work / "salesforce-de"), {}, {}
    scan_text_pair = cache(lambda text_pair: scan_pair(create_entries([text_pair])[0]))
    for kind in None, *ERROR_KINDS:
        errors = generate_errors(clean_pairs, kind, MAX_ERROR_COUNT) if kind else []
        text_pairs = list(clean_pairs)
        for index, target, _ in errors:
            text_pairs[index] = clean_pairs[index][0], target
        is_changed = np.isin(np.arange(len(text_pairs)), [index for index, *_ in errors])
        new_pairs = [pair for pair in text_pairs if pair not in model_features]
        for pair, translation in zip(
            new_pairs, model.score(*zip(*new_pairs, strict=True)), strict=True
        ):
            model_features[pair] = compute_model_features([scan_text_pair(pair)], [translation])
        for has_memory, checker in checkers.items():
            evidence = checker.compute_evidence(list(map(scan_text_pair, text_pairs)))
            for name in model_features[text_pairs[0]]:
                evidence.features[name] = np.concatenate(
                    [model_features[pair][name] for pair in text_pairs]
                )
            labels = np.zeros(len(evidence.partners), bool)
            for index, _, (start, _) in errors:  # label the word, and its link in the correct pair
                clean = results[has_memory, None][0]
                position = sum(
                    end <= start for _, end in scan_text_pair(clean_pairs[index])[1].words.spans
                )
                starts, clean_starts = (
                    item.corpus.starts[2 * index :] for item in (evidence, clean)
                )
                if clean_starts[1] + position < clean_starts[2]:
                    if (partner := clean.partners[clean_starts[1] + position]) >= 0:
                        labels[starts[0] + partner - clean_starts[0]] = True
                    if kind == "swapped noun":
                        labels[starts[1] + position] = True
            results[has_memory, kind] = evidence, is_changed, labels
    return results


def fit_logistic(samples, base_weights):
    """Fit a correction to the logits of `base_weights`. Every sample counts equally."""
    names = sorted(samples[0].features)
    inputs = np.concatenate(
        [np.stack([sample.features[name] for name in names], 1)[sample.rows] for sample in samples]
    )
    offsets = np.concatenate(
        [risk.compute_logits(sample.features, base_weights)[sample.rows] for sample in samples]
    )
    labels = np.concatenate([sample.labels[sample.rows] for sample in samples])
    counts = np.array([sample.rows.sum() for sample in samples])
    example_weights = (1 / counts / len(samples)).repeat(counts)
    penalty = L2_PENALTY * (example_weights @ labels) * (np.array(names) != "bias")

    def compute_loss(parameters):
        logits = inputs @ parameters + offsets
        loss = example_weights @ (np.logaddexp(0, logits) - labels * logits)
        gradient = (example_weights * (expit(logits) - labels)) @ inputs
        return loss + penalty @ parameters**2 / 2, gradient + penalty * parameters

    parameters = minimize(compute_loss, np.zeros(len(names)), jac=True, method="L-BFGS-B").x
    return dict(zip(names, parameters.round(3).tolist(), strict=True))


def fit_level(labelled, encoded, generated):
    link_samples = [sample.omit_evidence("encoder", "model") for sample in labelled + generated]
    base = {"links": fit_logistic(link_samples, {})}
    return base | {"encoder": fit_logistic(encoded, base), "model": fit_logistic(generated, base)}


def concatenate_samples(samples):
    features = {
        name: np.concatenate([sample.features[name] for sample in samples])
        for name in samples[0].features
    }
    return Sample(
        features, *(np.concatenate([sample[field] for sample in samples]) for field in (1, 2))
    )


def benchmark_fit(arguments):
    """Write the package's weights, fitted on the training rows and splits only."""
    data, evidence = read_hallucinations(arguments.data), featurize_hallucinations(arguments)
    salesforce = featurize_salesforce(arguments, "train")
    runs = [
        [(kind, *salesforce[has_memory, kind]) for kind in (None, *ERROR_KINDS)]
        for has_memory in (False, True)
    ]
    labelled = Sample(
        risk.compute_pair_features(evidence.corpus, evidence.features),
        data.is_hallucination | data.is_omission,
        data.is_training,
    )
    generated = [
        concatenate_samples(
            [
                Sample(
                    risk.compute_pair_features(item.corpus, item.features),
                    is_changed,
                    is_changed | (kind is None),
                )
                for kind, item, is_changed, _ in run
            ]
        )
        for run in runs
    ]
    encoded = labelled._replace(rows=data.is_training & data.is_encoded)
    weights = {"pair": fit_level([labelled] * 2, [encoded], generated)}
    weights["pair"]["encoder"]["bias"] = round(
        weights["pair"]["encoder"]["bias"] - np.log(3), 3
    )  # undo the sampling
    for side, level in enumerate(("source", "target")):
        labelled, encoded = [], []
        for language_pair in MLQE_LANGUAGE_PAIRS:
            item, _, labels, is_encoded = featurize_mlqe(arguments, language_pair, "train")
            features = risk.add_context_features(item.corpus, item.features)
            labelled.append(Sample(features, labels, item.corpus.get_token_sides() == side))
            encoded.append(Sample(features, labels, labelled[-1].rows & is_encoded))
        generated = [
            concatenate_samples(
                [
                    Sample(
                        risk.add_context_features(item.corpus, item.features),
                        labels,
                        (item.corpus.get_token_sides() == side)
                        & is_changed.repeat(item.corpus.get_lengths().sum(1)),
                    )
                    for _, item, is_changed, labels in run[1:]
                ]
            )
            for run in runs
        ]
        weights[level] = fit_level(labelled, encoded, generated)
    path = files("heedful.quality") / "assets/weights.json"
    path.write_text(json.dumps(weights, indent=1) + "\n")
    risk.load_weights.cache_clear()


def estimate_risks(evidence, *omitted_kinds):
    features = Sample(evidence.features, None, None).omit_evidence(*omitted_kinds).features
    return risk.estimate_risks(evidence.corpus, features)


def benchmark_hallucinations(arguments):
    data, evidence = read_hallucinations(arguments.data), featurize_hallucinations(arguments)
    print_header("evidence", "rows", "hallucinations, ROC AUC", "omissions, ROC AUC")
    for name, omitted, rows in ("links", ["encoder"], True), ("links, LaBSE", [], data.is_encoded):
        rows, risks = rows & ~data.is_training, estimate_risks(evidence, *omitted)[0]
        label_sets = data.is_hallucination, data.is_omission
        # Only a third of the correct rows are encoded, so each of those counts three times.
        row_weights = np.where(np.logical_or(*label_sets) | bool(omitted), 1, 3)[rows]
        areas = (
            roc_auc_score(labels[rows], risks[rows], sample_weight=row_weights)
            for labels in label_sets
        )
        print_row(name, rows.sum(), *(100 * area for area in areas))


def benchmark_words(arguments):
    print_header("MLQE-PE test", "source, links", "target, links", "source, LaBSE", "target, LaBSE")
    for language_pair in MLQE_LANGUAGE_PAIRS:
        evidence, tokens, labels, is_encoded = featurize_mlqe(arguments, language_pair, "test")
        starts, cells = np.flatnonzero(np.diff(tokens, prepend=-1)), []
        for omitted, mask in (["encoder"], True), ([], is_encoded):
            risks = np.maximum.reduceat(estimate_risks(evidence, *omitted)[1], starts)
            for side in 0, 1:
                rows = (mask & (evidence.corpus.get_token_sides() == side))[starts]
                cells.append(f"{roc_auc_score(labels[starts][rows], risks[rows]):.3f}")
        print_row(language_pair, *cells)


def benchmark_generated(arguments):
    """The threshold flags 10% of the unchanged test pairs."""
    results = featurize_salesforce(arguments, "test")
    counts = [results[True, kind][1].sum() for kind in ERROR_KINDS]
    print_header(
        "evidence",
        *(f"{kind} ({count}), %" for kind, count in zip(ERROR_KINDS, counts, strict=True)),
    )
    for has_memory in False, True:
        for omitted in ["model"], []:
            threshold = np.quantile(estimate_risks(results[has_memory, None][0], *omitted)[0], 0.9)
            runs = (results[has_memory, kind] for kind in ERROR_KINDS)
            print_row(
                "links" + ", memory" * has_memory + ", model" * (not omitted),
                *(
                    100 * np.mean(estimate_risks(item, *omitted)[0][is_changed] > threshold)
                    for item, is_changed, _ in runs
                ),
            )


def benchmark_catalogues(arguments):
    """Every report on an approved entry is counted, whether or not it is a real fault."""
    print_header("catalogues", "entries", "with a definite fault, %", "kinds", "with a warning, %")
    root = arguments.data / "catalogues/test"
    for directory in root, *sorted(root.iterdir()):
        results = Checker().check_entries(list(ParallelReader([directory]).iter_units()))
        faulty = [result for result in results if result.has_fault]
        kinds = Counter(str(result.issues[0].kind) for result in faulty)
        warning_count = sum(bool(result.issues) for result in results) - len(faulty)
        print_row(
            directory.name,
            len(results),
            f"{100 * len(faulty) / len(results):.2f}",
            dict(kinds),
            100 * warning_count / len(results),
        )


if __name__ == "__main__":
    run_benchmarks(
        __doc__,
        [
            benchmark_fit,
            benchmark_catalogues,
            benchmark_hallucinations,
            benchmark_words,
            benchmark_generated,
        ],
    )
