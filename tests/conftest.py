import io
import logging
import os
import shutil
import sys
from dataclasses import dataclass
from functools import cache
from random import Random

import pytest
from hypothesis import settings
lazy import toy_task

import heedful
from heedful import cli
from heedful.api.registry import TASKS
from heedful.demo.grammar import generate_sentence_pairs
from heedful.demo.samples import SAMPLES
from heedful.evidence import Card, write_page

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@dataclass
class CliResult:
    code: int
    out: str
    err: str

    @property
    def lines(self):
        return self.out.split("\n")[:-1]


@pytest.fixture
def run_cli(capsys, monkeypatch, tmp_path):
    """Run `heedful` in this process, in `tmp_path`. An uncaught exception fails the test."""
    monkeypatch.chdir(tmp_path)
    logger = logging.getLogger("heedful")

    def run_command(*arguments, stdin=b""):
        monkeypatch.setattr(sys, "argv", ["heedful", *map(str, arguments)])
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        capsys.readouterr()
        try:
            with pytest.raises(SystemExit) as exit_info:
                cli.main()
        finally:
            logger.handlers, logger.propagate = [], True
        return CliResult(exit_info.value.code or 0, *capsys.readouterr())

    return run_command


@pytest.fixture
def write_file(tmp_path):
    """Write lines, or bytes as they are, to a file in `tmp_path`, and return its path."""

    def write_content(file_name, content):
        if not isinstance(content, bytes):
            content = "".join(f"{line}\n" for line in content).encode()
        (tmp_path / file_name).write_bytes(content)
        return tmp_path / file_name

    return write_content


@pytest.fixture
def toy_data(monkeypatch, write_file):
    """Register the task "toy", and return a file of its training data."""
    monkeypatch.setitem(TASKS, "toy", toy_task.ToySpec)
    return write_file("points.txt", toy_task.generate_lines())


@pytest.fixture(scope="session")
def parallel_text():
    """English and French sentences. `parallel_files` omits the first 100 pairs."""
    return generate_sentence_pairs(2100)


@pytest.fixture(scope="session")
def parallel_files(parallel_text, tmp_path_factory):
    directory = tmp_path_factory.mktemp("text")
    paths = directory / "train.en", directory / "train.fr"
    for path, lines in zip(paths, parallel_text, strict=True):
        path.write_text("".join(f"{line}\n" for line in lines[100:]), encoding="utf-8")
    return paths


@pytest.fixture(scope="session")
def translator_directory(parallel_files, tmp_path_factory):
    directory = tmp_path_factory.mktemp("models") / "en-fr"
    heedful.train("translate", *parallel_files, out=directory, steps=500, size=64, dropout=0.05)
    return directory


@pytest.fixture(scope="session")
def translator(translator_directory):
    return heedful.load(translator_directory)


@pytest.fixture(scope="session")
def get_sample(tmp_path_factory):
    """Return a task's demo data."""
    return cache(lambda task: SAMPLES[task](tmp_path_factory.mktemp(task), Random(1)))


@pytest.fixture(scope="session")
def train_model(get_sample, tmp_path_factory):
    """Train on a task's demo data, once for each set of options, and return the directory."""

    @cache
    def train_once(task, **options):
        directory = tmp_path_factory.mktemp("models") / task
        data_paths, _, default_options = get_sample(task)
        heedful.train(task, *data_paths, out=directory, **default_options | options)
        return directory

    return train_once


@pytest.fixture(scope="session")
def encoder_directories(tmp_path_factory):
    """The directories of an untrained text encoder and an untrained image encoder."""
    import transformers

    text_directory, image_directory = map(tmp_path_factory.mktemp, ("bert", "dino"))
    letters = "abcdefghijklmnopqrstuvwxyz"
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *letters]
    tokens += [f"##{letter}" for letter in letters]
    vocabulary = {token: index for index, token in enumerate(tokens)}
    transformers.BertTokenizer(vocabulary).save_pretrained(text_directory)
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = transformers.BertConfig(vocab_size=len(tokens), intermediate_size=16, **sizes)
    transformers.BertModel(config).save_pretrained(text_directory)
    transformers.Dinov2Model(transformers.Dinov2Config(**sizes)).save_pretrained(image_directory)
    transformers.BitImageProcessorPil().save_pretrained(image_directory)
    return str(text_directory), str(image_directory)


@pytest.fixture(scope="session")
def browser():
    executable_path = shutil.which("chromium") or shutil.which("google-chrome")
    if not executable_path and not os.environ.get("CI"):
        pytest.skip("Chromium is not installed")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable_path)


@pytest.fixture
def open_page(browser, tmp_path):
    """Open a page of a map, or the existing `page.html` for None.

    The test fails if the page raises an error or requests another file.
    """
    violations, pages = [], []
    path = tmp_path / "page.html"

    def record_request(request):
        if not request.url.startswith((path.as_uri(), "data:")):
            violations.append(request)

    def open_map(attention, **options):
        if attention is not None:
            write_page(path, [Card({"attention": attention})])
        page = browser.new_page(**options)
        pages.append(page)
        page.on("pageerror", lambda error: violations.append(error))
        page.on("request", record_request)
        page.goto(path.as_uri())
        return page

    yield open_map
    for page in pages:
        page.close()
    assert not violations
