"""The translator on software catalogues and on a tagged translation memory.

A model that is already in the work directory is reused.
"""

import html
import json
import re
import subprocess
import time
from dataclasses import replace

import numpy as np
from harness import HEEDFUL, measure_command, print_header, print_row, run_benchmarks
from rapidfuzz import fuzz, process
from sacrebleu import corpus_bleu, corpus_chrf
from translate.storage.pypo import pofile
from translation import train_translator, write_sides

import heedful
from heedful.formats.parallel import read_pairs

# Independent of heedful's own scanners.
PLACEHOLDER = re.compile(r"%(?:\(\w+\)|\d+\$)?[-+#0]*[\d*]*(?:\.[\d*]+)?l{0,2}[sdufcx]|%\d|\{\w*\}")
ACCELERATOR = re.compile(
    r"(?<![\w&])[&_](?=[^\W_])(?!\w+[;_])|(?<=[^\W_])[&_](?=[^\W_])(?!\w+[;_])"
)
SCORE_BANDS = (100, 90, 75, 60, 0)


def get_model(arguments, model_name, paths, *flags):
    if not (arguments.work / model_name).exists():
        train_translator(arguments, model_name, paths, *flags)
    return arguments.work / model_name


def read_forms(path):
    """Return the source and the translation of each form of each entry, by translate-toolkit."""
    return [
        (str(unit.source.strings[min(index, 1)] if unit.hasplural() else unit.source), str(target))
        for unit in pofile.parsefile(str(path)).units
        if unit.istranslatable()
        for index, target in enumerate(unit.target.strings if unit.hasplural() else [unit.target])
    ]


def is_damaged(source, output):
    has_placeholders = sorted(PLACEHOLDER.findall(source)) == sorted(PLACEHOLDER.findall(output))
    has_edges = re.findall(r"^\s+|\s+$", source) == re.findall(r"^\s+|\s+$", output)
    has_accelerator = len(ACCELERATOR.findall(source)) != 1 or len(ACCELERATOR.findall(output)) == 1
    return not (has_placeholders and has_edges and has_accelerator)


def benchmark_catalogues(arguments):
    """Blank the test catalogues, translate the directory, and check the files."""
    data_directory, blank_directory = arguments.data / "catalogues", arguments.work / "blank"
    model_directory = get_model(arguments, "en-de", [data_directory / "train"], "--minutes", 10)
    names = [
        path.relative_to(data_directory / "test")
        for path in sorted(data_directory.glob("test/*/*.po"))
    ]
    for name in names:
        catalogue = pofile.parsefile(str(data_directory / "test" / name))
        for unit in filter(lambda unit: unit.istranslatable(), catalogue.units):
            unit.target = ["", ""] if unit.hasplural() else ""
        (blank_directory / name).parent.mkdir(parents=True, exist_ok=True)
        (blank_directory / name).write_bytes(bytes(catalogue))
    output_directory = arguments.work / "translated"
    measurement = measure_command(
        HEEDFUL, "run", model_directory, blank_directory, "-o", output_directory
    )
    print(f"{measurement.log.strip()}, in {measurement.seconds:.1f} s\n")
    print_header("application", "segments", "files rejected", "damaged", "untranslated, %", "chrF")
    for application in sorted({name.parent for name in names}):
        triples, rejected_count = [], 0
        for name in filter(lambda name: name.parent == application, names):
            command = "msgfmt", "--check", "--use-fuzzy", "-o", "-", output_directory / name
            rejected_count += bool(subprocess.run(command, capture_output=True).returncode)
            forms = zip(
                read_forms(output_directory / name),
                read_forms(data_directory / "test" / name),
                strict=True,
            )
            triples += [
                (source, output, reference)
                for (source, output), (_, reference) in forms
                if reference
            ]
        _, outputs, references = zip(*triples, strict=True)
        damaged = [
            (source, output)
            for source, output, _ in triples
            if output and is_damaged(source, output)
        ]
        untranslated_percent = 100 * outputs.count("") / len(outputs)
        print_row(
            application,
            len(triples),
            rejected_count,
            damaged or 0,
            untranslated_percent,
            corpus_chrf(outputs, [references]).score,
        )


def strip_tags(lines):
    return [html.unescape(re.sub("</?[A-Za-z][^<>]*>", "", line)) for line in lines]


def get_salesforce_paths(arguments, split, suffix=""):
    return [
        arguments.data / f"translate/salesforce-en-de/{split}.{name}{suffix}"
        for name in ("en", "de")
    ]


def benchmark_memory(arguments):
    """BLEU without tags, by the RapidFuzz ratio of each segment's best match in the memory."""
    paths = get_salesforce_paths(arguments, "train", ".xz")
    model = heedful.load(get_model(arguments, "salesforce", paths, "--minutes", 10))
    sources, references = read_pairs(get_salesforce_paths(arguments, "test"))
    memory_sources, memory_targets = read_pairs(paths)
    ratios = process.cdist(sources, memory_sources, scorer=fuzz.ratio, dtype=np.uint8, workers=-1)
    systems = {"the match alone": [memory_targets[index] for index in ratios.argmax(1)]}
    [(pair, pipeline)] = model.pipelines.items()
    plain_pipeline = replace(
        pipeline,
        translator=replace(pipeline.translator, pointer=None),
        memory=type(pipeline.memory)(),
    )
    for name, system in (
        ("the network alone", model.with_pipeline(pair, plain_pipeline)),
        ("heedful", model),
    ):
        start_time = time.perf_counter()
        systems[name] = [result.output for result in system(sources)]
        print(f"{name}: {time.perf_counter() - start_time:.1f} s")
    write_sides(arguments, "salesforce-output", [systems["heedful"]], ["de"])
    queries = pipeline.translator.source.tokenizer.encode_batch(strip_tags(sources))
    start_time = time.perf_counter()
    match_count = sum(len(pipeline.memory.find_matches(query)) for query in queries)
    milliseconds = (time.perf_counter() - start_time) / len(queries) * 1000
    print(f"{match_count} matches, {milliseconds:.2f} ms a segment\n")
    bands = (ratios.max(1)[:, None] < SCORE_BANDS).sum(1)
    print_header("ratio", "segments", *systems)
    for label, mask in (
        *((f"from {ratio}", bands == band) for band, ratio in enumerate(SCORE_BANDS)),
        ("all", bands >= 0),
    ):
        band_references = [strip_tags(np.array(references)[mask])]
        scores = (
            corpus_bleu(strip_tags(np.array(outputs)[mask]), band_references, force=True).score
            for outputs in systems.values()
        )
        print_row(label, mask.sum(), *scores)


def benchmark_glossary(arguments):
    """WMT25's terminology set. Each segment has its own terms."""
    model = heedful.load(
        get_model(
            arguments,
            "salesforce",
            get_salesforce_paths(arguments, "train", ".xz"),
            "--minutes",
            10,
        )
    )
    lines = (arguments.data / "translate/wmt25-terms-en-de.jsonl").read_text().splitlines()
    records = list(map(json.loads, lines))
    print_header("glossary", "terms that appear, %", "chrF")
    for name in ("none", "inflected", "exact"):
        outputs = [
            model(
                record["en"],
                glossary=None if name == "none" else record["proper"],
                exact_terms=name == "exact",
            ).output
            for record in records
        ]
        appearances = [
            term.lower() in output.lower()
            for record, output in zip(records, outputs, strict=True)
            for term in record["proper"].values()
        ]
        print_row(
            name,
            100 * np.mean(appearances),
            corpus_chrf(outputs, [[record["de"] for record in records]]).score,
        )


def benchmark_pretrained(arguments):
    """2,000 Salesforce pairs and 10 minutes, scored on every tenth test segment."""
    sides = [
        side[::50][:2000] for side in read_pairs(get_salesforce_paths(arguments, "train", ".xz"))
    ]
    paths = write_sides(arguments, "salesforce-2000", sides, ("en", "de"))
    sources, references = (
        side[::10] for side in read_pairs(get_salesforce_paths(arguments, "test"))
    )
    print_header("model", "BLEU")
    for name, flags in {
        "t5-untuned": (
            "--init",
            "google-t5/t5-small",
            "--steps",
            1,
            "--learning-rate",
            1e-12,
            "--no-memory",
        ),
        "from-nothing": ("--minutes", 10),
        "t5-tuned": ("--init", "google-t5/t5-small", "--minutes", 10),
    }.items():
        results = heedful.load(get_model(arguments, name, paths, *flags))(sources)
        outputs = strip_tags(result.output for result in results)
        print_row(name, corpus_bleu(outputs, [strip_tags(references)], force=True).score)


if __name__ == "__main__":
    run_benchmarks(
        __doc__, [benchmark_catalogues, benchmark_memory, benchmark_glossary, benchmark_pretrained]
    )
