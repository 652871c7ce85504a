"""Sentence alignment: accuracy on Text+Berg, on books with a missing chapter, and speed."""

import json
import lzma
import resource
import time
from collections import defaultdict
from random import Random

import numpy as np
from encoder_cache import ENCODER_NAME, CachedEncoder
from harness import print_header, print_row, run_benchmarks
from scipy.optimize import minimize

from heedful.alignment.sentences import weights
from heedful.alignment.sentences.aligner import align_documents, compute_final_features
from heedful.alignment.sentences.lattice import SHAPES
lazy from heedful.models.sentence_encoder import SentenceEncoder

TEST_NAMES = [f"test{index}" for index in range(7)]
GOLD_BONUS = 3.0  # added to each gold edge; finite, since not every gold group is in the lattice
L2_PENALTY = 2.0


def read_text_berg(arguments, name):
    """Return the document pair, each side as one paragraph, and its gold groups."""
    source, target, gold = (
        (arguments.data / f"sentences/text-berg/{name}.{suffix}").read_text().split("\n")[:-1]
        for suffix in ("source", "target", "gold")
    )
    groups = {tuple(tuple(json.loads(side)) for side in line.split(":")) for line in gold}
    return ([source], [target]), groups


def compute_strict_f1(results, golds):
    """As Vecalign's score.py: precision counts unpaired sentences, and recall does not."""
    actual = {
        (index, tuple(group.source), tuple(group.target))
        for index, groups in enumerate(results)
        for group in groups
    }
    expected = {(index, *group) for index, groups in enumerate(golds) for group in groups}
    expected_pairs = {group for group in expected if group[1] and group[2]}
    precision = len(actual & expected) / len(actual)
    recall = len(actual & expected_pairs) / len(expected_pairs)
    return f"{2 * precision * recall / (precision + recall):.3f}"


def generate_variant(document, gold, source_range, deletion_rate, seed):
    """Return an excerpt in which runs of groups have lost one side, and its gold groups."""
    rng, deleted = Random(seed), (set(), set())
    pairs = sorted(group for group in gold if all(group) and group[0][0] in source_range)
    for index in range(len(pairs)):
        if rng.random() < deletion_rate:
            side = rng.randrange(2)
            for group in pairs[index : index + rng.choice([1, 1, 1, 2, 8])]:
                deleted[side].update(group[side])
    new_indices = []
    for side in 0, 1:
        old_indices = set(range(pairs[0][side][0], pairs[-1][side][-1] + 1)) - deleted[side]
        new_indices.append({old: new for new, old in enumerate(sorted(old_indices))})
    groups = set()
    for group in gold:
        source, target = (
            tuple(mapping[index] for index in indices if index in mapping)
            for mapping, indices in zip(new_indices, group, strict=True)
        )
        if source and target:
            groups.add((source, target))
        else:
            groups.update(((index,), ()) for index in source)
            groups.update(((), (index,)) for index in target)
    sides = zip(document, new_indices, strict=True)
    return [[[side[0][index] for index in mapping]] for side, mapping in sides], groups


def create_example(document, gold, encoder):
    """Return the lattice, each feature's [nodes, shapes] matrix, and the bonus of each edge."""
    features = compute_final_features([document], encoder)
    lattice = features.lattice
    columns = defaultdict(lambda: np.zeros(lattice.predecessors.shape, np.float32))
    for nodes, shape, values in features.iter_features():
        for name in values.keys() - weights.PARAGRAPH_WEIGHTS.keys():
            columns[name][nodes, shape] = values[name]
    bonuses = np.zeros(lattice.predecessors.shape)
    for source, target in gold:
        if (len(source), len(target)) in SHAPES:
            is_gold = np.ones(len(bonuses), bool)
            for indices, sentences in zip(lattice.nodes, (source, target), strict=True):
                is_gold &= indices == sentences[-1] + 1 if sentences else True
            bonuses[is_gold, SHAPES.index((len(source), len(target)))] = GOLD_BONUS
    return lattice, columns, bonuses


def fit_weights(examples):
    names = sorted(examples[0][1])
    matrices = [np.stack([columns[name] for name in names], -1) for _, columns, _ in examples]

    def compute_loss(parameters):
        loss, gradient = L2_PENALTY / 2 * parameters @ parameters, L2_PENALTY * parameters
        for (lattice, _, bonuses), matrix in zip(examples, matrices, strict=True):
            model_scores = matrix @ parameters[1:].astype(np.float32)
            for sign, bonus in (1, 0), (-1, bonuses):
                scores = (model_scores + bonus).astype(np.float32)
                posteriors, log_partition = lattice.compute_posteriors(scores, parameters[0])
                _, shifted = lattice.compute_posteriors(scores, parameters[0] + 1e-4)
                opening_count = (shifted - log_partition) / 1e-4
                loss += sign * log_partition
                gradient += sign * np.append(opening_count, np.tensordot(posteriors, matrix, 2))
        return loss, gradient

    keys = ["gap_opening", *names]
    initial = [weights.LEXICAL_WEIGHTS.get(key, 0.0) for key in keys]
    result = minimize(compute_loss, initial, jac=True, method="L-BFGS-B", options={"maxiter": 60})
    return dict(zip(keys, result.x.round(2).tolist(), strict=True))


def benchmark_fit(arguments):
    """Print `heedful.alignment.sentences.weights`, fitted on `dev` and on excerpts of it."""
    document, gold = read_text_berg(arguments, "dev")
    variants = [(document, gold)] + [
        generate_variant(document, gold, range(start, start + 156), deletion_rate, start)
        for start in (0, 156, 312)
        for deletion_rate in (0, 0.04)
    ]
    for name, encoder in ("LEXICAL", None), ("ENCODER", CachedEncoder(arguments.work)):
        examples = [create_example(*variant, encoder) for variant in variants]
        print(f"{name}_WEIGHTS =", fit_weights(examples))


def benchmark_accuracy(arguments):
    print_header("encoder", "dev", "test, each file alone", "test, as a directory")
    dev_document, dev_gold = read_text_berg(arguments, "dev")
    documents, golds = zip(*(read_text_berg(arguments, name) for name in TEST_NAMES), strict=True)
    for name, encoder in ("none", None), ("LaBSE", CachedEncoder(arguments.work)):
        print_row(
            name,
            compute_strict_f1(align_documents([dev_document], encoder), [dev_gold]),
            compute_strict_f1([align_documents([pair], encoder)[0] for pair in documents], golds),
            compute_strict_f1(align_documents(documents, encoder), golds),
        )


def generate_book(sources, targets, chapter_length):
    """Merge 5% of the sentences on each side, drop 1%, and drop a chapter from the target."""
    rng, book, gold, index = Random(0), ([], []), set(), 0
    chapter = range(len(sources) // 3, len(sources) // 3 + chapter_length)
    while index < len(sources) - 1:
        shape = rng.choices([(1, 1), (2, 1), (1, 2), (1, 0), (0, 1)], [88, 5, 5, 1, 1])[0]
        shape = (1, 0) if index in chapter else shape
        group = []
        for sentences, lines, count in zip(book, (sources, targets), shape, strict=True):
            parts = lines[index : index + max(shape)]
            group.append(tuple(range(len(sentences), len(sentences) + count)))
            sentences += [" ".join(parts)][:count] if count < 2 else parts
        gold.add(tuple(group))
        index += max(shape)
    return ([book[0]], [book[1]]), gold


def read_book_pairs(arguments, name, count):
    if name == "kftt-ja-en":
        with lzma.open(arguments.data / "align/kftt-ja-en/corpus.txt.xz", "rt") as stream:
            pairs = [next(stream).strip().split(" ||| ") for _ in range(count)]
        return [source.replace(" ", "") for source, _ in pairs], [target for _, target in pairs]
    return [
        lzma.decompress((arguments.data / f"translate/{name}/train.{language}.xz").read_bytes())
        .decode()
        .split("\n")[:count]
        for language in name.split("-")[1:]
    ]


def benchmark_books(arguments):
    print_header("text", "sentences", "missing", "strict F1", "CPU seconds", "peak MB so far")
    for name, count in (
        ("kftt-ja-en", 300),
        ("salesforce-en-de", 7500),
        ("salesforce-en-de", 30000),
        ("kftt-ja-en", 30000),
    ):
        document, gold = generate_book(*read_book_pairs(arguments, name, count), count // 10)
        start_time = time.process_time()
        results = align_documents([document])
        seconds = time.process_time() - start_time
        megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
        print_row(name, count, count // 10, compute_strict_f1(results, [gold]), seconds, megabytes)


def benchmark_encoder_speed(arguments):
    """Bertalign encodes every run of 1 to 4 sentences. Time that step alone, on our encoder."""
    document, _ = read_text_berg(arguments, "test4")
    encoder = SentenceEncoder(ENCODER_NAME)
    align_documents([([["Ein Test ."]], [["Un test ."]])], encoder)
    runs = [
        " ".join(sentences[start : start + length]).split()
        for (sentences,) in document
        for length in range(1, 5)
        for start in range(len(sentences) - length + 1)
    ]
    print_header("step", "CPU seconds")
    for name, run_step in {
        "heedful, encoding and search": lambda: align_documents([document], encoder),
        "encoding Bertalign's runs": lambda: encoder.embed_sentences(runs),
    }.items():
        start_time = time.process_time()
        run_step()
        print_row(name, time.process_time() - start_time)


if __name__ == "__main__":
    run_benchmarks(
        __doc__, [benchmark_accuracy, benchmark_books, benchmark_encoder_speed, benchmark_fit]
    )
