"""`heedful links project`: tag spans and entities, compared with those of translators."""

from collections import Counter

from harness import HEEDFUL, measure_command, print_header, print_row, run_benchmarks

from heedful.text.files import read_lines, write_lines
from heedful.text.markup import split_markup

ENCODER = "sentence-transformers/LaBSE"


def list_spans(line, is_paired=True):
    """Return the tag and the offsets of each element. Offsets do not count whitespace."""
    text, elements = split_markup(line)
    return Counter(
        (
            element.opening,
            *(len("".join(text[:end].split())) for end in (element.start, element.end)),
        )
        for element in elements
        if bool(element.closing) == is_paired
    )


def score_spans(sources, outputs, references, is_paired=True):
    """Return the number of spans and the percentage that are exact.

    A line counts only if the reference has the same tags as the source.
    """
    correct_count = span_count = 0
    for lines in zip(sources, outputs, references, strict=True):
        source, output, reference = (list_spans(line, is_paired) for line in lines)
        source_tags, reference_tags = (
            sorted(tag for tag, *_ in spans.elements()) for spans in (source, reference)
        )
        if source_tags == reference_tags:
            correct_count += (output & reference).total()
            span_count += reference.total()
    return span_count, 100 * correct_count / span_count


def run_projection(args, sources, targets, *arguments):
    write_lines(args.work / "sources", sources)
    write_lines(args.work / "targets", targets)
    command = HEEDFUL, "links", "project", args.work / "sources", args.work / "targets"
    return measure_command(*command, *arguments).output.split("\n")[:-1]


def remove_tags(lines):
    return [split_markup(line)[0] for line in lines]


def benchmark_salesforce(args):
    print_header("language", "aligned with", "spans", "exact %")
    for language in ("de", "ja"):
        directory = args.data / f"translate/salesforce-en-{language}"
        sources, references = (read_lines(directory / f"test.{code}") for code in ("en", language))
        train_paths = [directory / f"train.{code}.xz" for code in ("en", language)]
        model = args.work / f"aligner-{language}"
        measure_command(HEEDFUL, "train", "align", *train_paths, "--out", model, "--overwrite")
        train_sources, train_targets = (remove_tags(read_lines(path)) for path in train_paths)
        targets = remove_tags(references)
        for label, outputs in (
            ("the test set alone", run_projection(args, sources, targets)),
            ("--model", run_projection(args, sources, targets, "--model", model)),
            (
                "the training text",
                run_projection(args, sources + train_sources, targets + train_targets),
            ),
        ):
            print_row(language, label, *score_spans(sources, outputs[: len(sources)], references))


def benchmark_eurlex(args):
    print_header("language", "pairs of tags", "exact %", "standalone tags", "exact %")
    sources = read_lines(args.data / "markup/eurlex/dev.en")
    for language in ("de", "fr"):
        references = read_lines(args.data / f"markup/eurlex/dev.{language}")
        outputs = run_projection(args, sources, remove_tags(references))
        scores = (score_spans(sources, outputs, references, flag) for flag in (True, False))
        print_row(language, *(cell for cells in scores for cell in cells))


def read_conll(args, language):
    """Return a line of tokens and a line of labels for each sentence."""
    text = (args.data / f"markup/europarl-entities/{language}.conll").read_text()
    sentences = [
        zip(*(line.split("\t") for line in block.split("\n")), strict=True)
        for block in text.strip().split("\n\n")
    ]
    return zip(*(map(" ".join, columns) for columns in sentences), strict=True)


def list_entities(label_lines):
    entities = []
    for line_index, line in enumerate(label_lines):
        for index, label in enumerate(line.split()):
            if label[0] == "I" and entities and entities[-1][2:] == [index, label[2:]]:
                entities[-1][2] += 1
            elif label != "O":
                entities.append([line_index, index, index + 1, label[2:]])
    return set(map(tuple, entities))


def compute_f1(outputs, references):
    actual, expected = list_entities(outputs), list_entities(references)
    return 200 * len(actual & expected) / (len(actual) + len(expected))


def benchmark_entities(args):
    print_header("language", "F1", "with an encoder")
    sources, labels = read_conll(args, "en")
    write_lines(args.work / "labels", labels)
    for language in ("de", "es", "it"):
        targets, references = read_conll(args, language)
        outputs = (
            run_projection(args, sources, targets, "--labels", args.work / "labels", *arguments)
            for arguments in ((), ("--encoder", ENCODER))
        )
        print_row(language, *(compute_f1(lines, references) for lines in outputs))


if __name__ == "__main__":
    run_benchmarks(__doc__, [benchmark_salesforce, benchmark_eurlex, benchmark_entities])
