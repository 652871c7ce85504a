"""Document formats: round trips of real files, scaling with length, and the cost of a format.

    python benchmarks/documents.py rewrite DIRECTORY...
    python benchmarks/documents.py copy MODEL DIRECTORY...
    python benchmarks/documents.py scaling TEXT
    python benchmarks/documents.py overhead MODEL TEXT

The directories hold real documents, such as unpacked documentation packages. MODEL translates from
English, and TEXT has an English sentence on each line.
"""

import argparse
import html
import io
import json
import logging
import random
import re
import tempfile
import time
import tracemalloc
import zipfile
from collections import Counter, defaultdict
from dataclasses import replace
from itertools import batched, cycle, groupby, islice
from pathlib import Path

import numpy as np
import pysubs2
import yaml
from lxml import etree
from markdown_it import MarkdownIt

from heedful.errors import HeedfulError
from heedful.formats.document import Draft
from heedful.formats.registry import get_format, open_document
from heedful.text.content import get_plain_text
from heedful.translation.backend import Hypothesis, ScoringOutput
lazy import heedful
lazy from heedful.translation.pipeline import TranslationPipeline

EXTENSIONS = (".html", ".md", ".srt", ".vtt", ".docx", ".json", ".yml")
MARKUP_TEXT = " <i>q</i> &amp; *q* [q](q) `q` \\ | \"q\" 'q': # -->"
WORDS_PER_PAGE = 500
WORD_NAMESPACE = "http://schemas.openxmlformats.org/wordprocessingml/2006/main"
WORD = f"{{{WORD_NAMESPACE}}}"
INVISIBLE_ELEMENTS = {"rPr", "proofErr", "lastRenderedPageBreak", "softHyphen"}
MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])


# Independent parsers. Each returns (structure, text) items in document order.


def parse_html(data):
    root = etree.HTML(data, etree.HTMLParser(encoding="utf-8", huge_tree=True))
    items = []
    for event, node in etree.iterwalk(root, ("start", "end", "comment", "pi")):
        if event == "start":
            attributes = {name: value for name, value in node.items() if name != "lang"}
            items += [(f"<{node.tag} {name}>", value) for name, value in attributes.items()]
        if node.tag != "wbr":
            items.append((f"{event} {node.tag}", ""))
        items.append(("", (node.text if event == "start" else node.tail) or ""))
    return items


def parse_markdown(data):
    return parse_html(f"<body>{MARKDOWN.render(data.decode('utf-8-sig'))}".encode())


def parse_subtitles(data, format_name):
    text = data.decode("utf-8-sig").replace("\r\n", "\n")
    cues = pysubs2.SSAFile.from_string(text, format_name)
    timings = [(f"{cue.start} {cue.end} {bool(cue.plaintext.strip())}", "") for cue in cues]
    text = " ".join(cue.plaintext for cue in cues).replace("\u2060", "")
    return [*timings, ("", html.unescape(text) if format_name == "vtt" else text)]


def parse_docx(data):
    """The structure of a character is its visible formatting and the elements around its run."""
    items = []
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        for name in archive.namelist():
            if not re.fullmatch(r"word/(document|foot|end|header|comments)\w*\.xml", name):
                items.append((f"{name} {archive.getinfo(name).CRC}", ""))
                continue
            for node in etree.fromstring(archive.read(name)).iter(etree.Element):
                tag = etree.QName(node).localname
                ancestors = [etree.QName(parent).localname for parent in node.iterancestors()]
                if tag == "t" and node.tag.startswith(WORD):
                    properties = node.getparent().iterfind(f"{WORD}rPr/*")
                    visible = r".*\}(b|i|u|rStyle|color|sz|vertAlign|strike|highlight)"
                    style = sorted(
                        (item.tag, item.values())
                        for item in properties
                        if re.fullmatch(visible, item.tag)
                    )
                    items += [(f"={ancestors}{style}", word) for word in (node.text or "").split()]
                elif tag != "r" and INVISIBLE_ELEMENTS.isdisjoint([tag, *ancestors]):
                    items.append((f"{tag} {node.keys()}", " ".join(node.values())))
    return items


def flatten_values(value, key_path=""):
    if isinstance(value, dict | list):
        children = value.items() if isinstance(value, dict) else enumerate(value)
        return [
            item for key, child in children for item in flatten_values(child, f"{key_path}/{key}")
        ]
    return [(key_path, value) if isinstance(value, str) else (f"{key_path} {value}", "")]


def parse_yaml(data):
    """Use PyYAML's own parser instead of libyaml. Its nodes keep repeated keys."""

    def convert_node(node):
        if isinstance(node, yaml.ScalarNode):
            return node.value if node.tag.endswith(":str") else {node.value: None}
        if isinstance(node, yaml.MappingNode):
            return [{key.value: convert_node(value)} for key, value in node.value]
        return list(map(convert_node, node.value))

    return flatten_values(list(map(convert_node, yaml.compose_all(data, yaml.SafeLoader))))


PARSERS = {
    ".html": parse_html,
    ".md": parse_markdown,
    ".srt": lambda data: parse_subtitles(data, "srt"),
    ".vtt": lambda data: parse_subtitles(data, "vtt"),
    ".docx": parse_docx,
    ".json": lambda data: flatten_values(json.loads(data)),
    ".yml": parse_yaml,
}


def normalize_items(items):
    """Join adjacent text of one structure, and ignore case and whitespace."""
    compact = ((key, re.sub(r"[\s\xad]", "", text).lower()) for key, text in items)
    groups = groupby((item for item in compact if any(item)), lambda item: item[0])
    return [(key, "".join(text for _, text in group)) for key, group in groups]


def write_drafts(document, rewrite_content):
    drafts = [Draft(rewrite_content(unit.source), False) for unit in document.extract_units()]
    document.apply_translations(drafts)
    document.save(stream := io.BytesIO())
    return stream.getvalue()


def swap_case(content):
    return tuple(
        item.encode().swapcase().decode() if isinstance(item, str) else item for item in content
    )


def reverse_and_append_markup(content):
    """Reverse the order of words and codes at each level, and append text that resembles markup."""
    levels = [[]]
    for item in content:
        if isinstance(item, str):
            levels[-1] += [[word] for word in re.split(r"( )", item) if word]
        elif item.role == "open":
            levels.append([[item]])
        elif item.role == "close":
            opening, *children = levels.pop()
            levels[-1].append([*opening, *(x for child in children[::-1] for x in child), item])
        else:
            levels[-1].append([item])
    items = [item for child in levels[0][::-1] for item in child] + [MARKUP_TEXT, " end"]
    return tuple(
        item
        for is_text, group in groupby(items, lambda item: isinstance(item, str))
        for item in (["".join(group)] if is_text else group)
    )


def count_elements(items):
    return Counter(key for key, _ in items if key and not key.startswith("="))


def check_rewriting(path):
    """Return whether each of three kinds of drafts gives the expected document."""
    document, parse = open_document(path), PARSERS[path.suffix]
    original = parse(path.read_bytes())
    swapped = parse(write_drafts(document, swap_case))
    reordered = parse(write_drafts(document, reverse_and_append_markup))
    text = "".join("".join(text.split()) for _, text in reordered)
    return {
        "Copied: same bytes": write_drafts(document, tuple) == path.read_bytes(),
        "Case swapped: same tree": normalize_items(swapped) == normalize_items(original),
        "Reversed, with markup as text: same elements": (
            count_elements(reordered) == count_elements(original)
            and text.count("".join(MARKUP_TEXT.split())) >= len(document.extract_units())
        ),
    }


def report_checks(directories, check_document, max_file_count):
    """Check up to `max_file_count` distinct files of each format, sampled from those with text."""
    paths_by_extension = defaultdict(dict)
    for path in sorted(path for directory in directories for path in directory.rglob("*")):
        if path.suffix in EXTENSIONS and path.is_file():
            paths_by_extension[path.suffix].setdefault(hash(path.read_bytes()), path)
    for paths_by_hash in paths_by_extension.values():
        paths, counts = list(paths_by_hash.values()), Counter()
        random.Random(0).shuffle(paths)
        for path in paths:
            if counts["Files"] == max_file_count:
                break
            try:
                unit_count = len(open_document(path).extract_units())
            except HeedfulError as error:
                print(f"refused: {error}")
                continue
            if unit_count:
                results = check_document(path)
                counts.update({"Files": 1, "Segments": unit_count})
                counts.update({name: int(has_passed) for name, has_passed in results.items()})
                for name in (name for name, has_passed in results.items() if not has_passed):
                    print(f"failed: {path}: {name}")
        print(get_format(paths[0]).name, dict(counts), flush=True)


class CopyingBackend:
    def translate_batch(self, requests, options):
        return [[Hypothesis(list(request.token_ids), 0.0)] for request in requests]

    def score_batch(self, sources, targets):
        return [
            ScoringOutput(np.zeros(len(target) + 1), attention, attention, None)
            for source, target in zip(sources, targets, strict=True)
            for attention in [np.eye(len(target) + 1, len(source) + 1, dtype=np.float32)]
        ]


def load_copying_translator(model_path):
    """Return the real pipeline around a backend that copies, in the model's source language."""
    translator = heedful.load(model_path)
    pair, pipeline = next(iter(translator.pipelines.items()))
    segment_translator = replace(
        pipeline.translator, backend=CopyingBackend(), target=pipeline.translator.source
    )
    return translator.with_pipeline(pair, TranslationPipeline(segment_translator))


def benchmark_copy(arguments, directory):
    translator = load_copying_translator(arguments.model)

    def check_copy(path):
        translator.translate_file(path, output_path := directory / f"output{path.suffix}")
        return {"Same bytes": output_path.read_bytes() == path.read_bytes()}

    report_checks(arguments.directories, check_copy, arguments.files)


# Generated documents. A paragraph is (text before, bold word, text after).


def create_paragraphs(text_path, page_count):
    lines = [line.split() for line in text_path.read_text().splitlines()]
    sentences = cycle(words for words in lines if len(words) > 5 and "<" not in "".join(words))
    paragraphs, word_count = [], 0
    while word_count < page_count * WORDS_PER_PAGE:
        words = [word for sentence in islice(sentences, 3) for word in sentence]
        word_count += len(words)
        paragraphs.append((" ".join(words[:3]) + " ", words[3], " " + " ".join(words[4:])))
    return paragraphs


def format_cues(paragraphs, separator):
    cues = [
        words for parts in paragraphs for words in batched("".join(parts).split(), 12, strict=False)
    ]
    timestamps = [
        f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}{separator}000"
        for seconds in range(0, 3 * len(cues) + 1, 3)
    ]
    return "".join(
        f"{index + 1}\n{timestamps[index]} --> {timestamps[index + 1]}\n"
        + "".join(" ".join(line) + "\n" for line in batched(words, 6, strict=False))
        + "\n"
        for index, words in enumerate(cues)
    )


def save_document(path, paragraphs):
    escaped = [[html.escape(part, quote=False) for part in parts] for parts in paragraphs]
    messages = {f"key{index}": "".join(parts) for index, parts in enumerate(paragraphs)}
    if path.suffix == ".docx":
        run = '<w:r><w:rPr>{}<w:sz w:val="22"/></w:rPr><w:t xml:space="preserve">{{}}</w:t></w:r>'
        template = f"<w:p>{run.format('')}{run.format('<w:b/>')}{run.format('')}</w:p>"
        body = "".join(template.format(*parts) for parts in escaped)
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr(
                "[Content_Types].xml",
                '<Types><Override PartName="/word/document.xml" ContentType="application/'
                'vnd.openxmlformats-officedocument.wordprocessingml.document.main+xml"/></Types>',
            )
            archive.writestr(
                "word/document.xml",
                f'<w:document xmlns:w="{WORD_NAMESPACE}"><w:body>{body}</w:body></w:document>',
            )
        return
    formatters = {
        ".html": lambda: "".join("<p>{}<b>{}</b>{}</p>\n".format(*parts) for parts in escaped),
        ".md": lambda: "".join("{}**{}**{}\n\n".format(*parts) for parts in escaped),
        ".srt": lambda: format_cues(paragraphs, ","),
        ".vtt": lambda: "WEBVTT\n\n" + format_cues(escaped, "."),
        ".json": lambda: json.dumps(messages, indent=2, ensure_ascii=False),
        ".yml": lambda: yaml.dump(messages, Dumper=yaml.CSafeDumper, allow_unicode=True),
    }
    path.write_text(formatters[path.suffix]())


def measure_seconds(function, *arguments):
    start_time = time.process_time()
    function(*arguments)
    return time.process_time() - start_time


def rewrite_document(path):
    write_drafts(open_document(path, "en", "de"), swap_case)


def benchmark_scaling(arguments, directory):
    """Read, rewrite every segment and save. The memory is the peak of Python's allocations."""
    print("| Format | Pages | CPU seconds | MB |\n|---|--:|--:|--:|")
    for extension in EXTENSIONS:
        path = directory / f"document{extension}"
        save_document(path, create_paragraphs(arguments.text, 1))
        rewrite_document(path)
        for page_count in (100, 1000):
            save_document(path, create_paragraphs(arguments.text, page_count))
            seconds = measure_seconds(rewrite_document, path)
            tracemalloc.start()
            rewrite_document(path)
            megabytes = tracemalloc.get_traced_memory()[1] / 1e6
            tracemalloc.stop()
            print(f"| {get_format(path).name} | {page_count} | {seconds:.2f} | {megabytes:.1f} |")


def benchmark_overhead(arguments, directory):
    """Compare `translate_file` with translating the same segments without their inline codes."""
    translator = heedful.load(arguments.model)
    print("| Format | Segments | Bare, CPU s | Document, CPU s | Cost | Reading and writing |")
    print("|---|--:|--:|--:|--:|--:|")
    for extension in EXTENSIONS:
        path, output_path = directory / f"input{extension}", directory / f"output{extension}"
        save_document(path, create_paragraphs(arguments.text, arguments.pages))
        segments = [get_plain_text(unit.source) for unit in open_document(path).extract_units()]
        translator(segments[:2])
        repetitions = [
            (
                measure_seconds(translator, segments),
                measure_seconds(translator.translate_file, path, output_path),
                measure_seconds(rewrite_document, path),
            )
            for _ in range(2)
        ]
        bare, whole, parsing = map(min, zip(*repetitions, strict=True))
        print(
            f"| {get_format(path).name} | {len(segments)} | {bare:.2f} | {whole:.2f}"
            f" | {whole / bare - 1:.0%} | {parsing / bare:.1%} |",
            flush=True,
        )


def benchmark_rewrite(arguments, directory):
    report_checks(arguments.directories, check_rewriting, arguments.files)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    commands = parser.add_subparsers(required=True)
    for benchmark, names in (
        (benchmark_rewrite, ["directories"]),
        (benchmark_copy, ["model", "directories"]),
        (benchmark_scaling, ["text"]),
        (benchmark_overhead, ["model", "text"]),
    ):
        command = commands.add_parser(benchmark.__name__.removeprefix("benchmark_"))
        command.set_defaults(benchmark=benchmark)
        for name in names:
            command.add_argument(name, type=Path, nargs="+" if name == "directories" else None)
        if "directories" in names:
            command.add_argument("--files", type=int, default=60, help="of each format, at most")
        elif "model" in names:
            command.add_argument("--pages", type=int, default=10)
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as directory:
        arguments.benchmark(arguments, Path(directory))


if __name__ == "__main__":
    main()
