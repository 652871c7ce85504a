"""The manual's shell and Python examples run, on tiny data and with a budget of two steps."""

import gzip
import json
import re
import shlex
import struct
from pathlib import Path

import pytest
from fastapi.testclient import TestClient
from models.record import RECORDED_DIRECTORY

from heedful import server
from heedful.api.registry import get_task

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
DATA_DIRECTORY = RECORDED_DIRECTORY / "data"
# The paths in the examples, by the recorded data that is copied to them.
COPIED_PATHS = {
    "text/train.en": "train.en corpus.en a.en b.en",
    "text/train.fr": "train.fr corpus.fr train.de a.de",
    "text/train.es": "train.cs b.cs",
    "text/test.en": "test.en",
    "text/test.fr": "test.fr test.de",
    "text/prompts.txt": "prompts.txt",
    "align/test.txt": "corpus.txt",
    "align/gold.txt": "gold.txt",
    "parse/train.tsv": "questions.tsv",
    "parse/test.tsv": "test.tsv",
    "parse/entities.csv": "cities.csv",
    "choose/train.tsv": "choices.tsv mc500.train.tsv mc500.dev.tsv",
    "rank/train.tsv": "candidates.tsv WikiQA-train.txt WikiQA-test.tsv",
    "memory/train.txt": "stories.txt babi/en/qa1_train.txt babi/en/qa1_test.txt",
    "glimpse/train": "shapes",
    "gaze/train": "scenes photos test new",
    "gaze/fixations.csv": "fixations.csv rough.csv",
    "gaze/test/0.png": "ring.png",
}
STORY = (
    "Maria Lind met Tom Reed in Oslo on Monday. The match was won by Ana Costa. Later Lind said"
    " that Reed would meet Costa again in Lima. Talks with Costa go on in Oslo.\n"
)
PO_HEADER = 'msgid ""\nmsgstr "Content-Type: text/plain; charset=UTF-8\\nLanguage: {}\\n"\n\n'
GENERATED_FILES = {
    "story.txt": STORY,
    "site/en/visit.html": "<p>The museum opened in 1987. Is the entrance free?</p>",
    "site/fr/visit.html": "<p>Le musée a ouvert en 1987. L'entrée est-elle gratuite ?</p>",
    "articles/story.txt": STORY,
    "faq.csv": "question,answer\nLost password?,Call us.\nDo you deliver?,Weekly.\n",
    "src/cache.py": (ROOT / "src/heedful/tasks/options.py").read_bytes(),
    "other/queue.py": "def is_empty(self):\n    return not self.items\n",
    "locale/de.po": PO_HEADER.format("de") + 'msgid "Open"\nmsgstr "Offen"\n',
    "messages.pot": PO_HEADER.format("") + 'msgid "Open"\nmsgstr ""\n',
    "old.tmx.gz": '<tmx><header srclang="en"/><body><tu><tuv xml:lang="en"><seg>Save</seg></tuv>'
    '<tuv xml:lang="de"><seg>Sichern</seg></tuv></tu></body></tmx>',
    "t10k-images-idx3-ubyte.gz": struct.pack(">4I", 0x803, 1, 16, 16) + bytes(256),
    "t10k-labels-idx1-ubyte.gz": struct.pack(">2I", 0x801, 1) + bytes(1),
}
# Programs that the manual mentions but that are not part of heedful.
OTHER_PROGRAMS = "pip", "make", "msgfmt", "python", ".venv/bin/python", "head"


def find_code_blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


def parametrize_pages(language):
    pages = [page for page in PAGES if find_code_blocks(page, language)]
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


@pytest.fixture
def example_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for source, targets in COPIED_PATHS.items():
        for target in map(Path, targets.split()):
            target.parent.mkdir(parents=True, exist_ok=True)
            (DATA_DIRECTORY / source).copy(target)
    for name, content in GENERATED_FILES.items():
        content_bytes = content.encode() if isinstance(content, str) else content
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(gzip.compress(content_bytes) if ".gz" in name else content_bytes)


def reduce_cost(arguments):
    """Substitute a two-step budget, a tiny network, short inputs and local encoders."""
    command_line = re.sub(r"--(minutes|steps) \S+", "", shlex.join(arguments))
    command_line = re.sub(r"--length \d+", "--length 4", command_line)
    text_encoder = shlex.quote(str(DATA_DIRECTORY / "text-encoder"))
    command_line = re.sub(r"--encoder \S+", f"--encoder {text_encoder}", command_line)
    arguments = shlex.split(command_line)
    if arguments[0] != "train" or "steps" not in get_task(arguments[1]).train_options.get_specs():
        return arguments
    if arguments[1] == "gaze" and not {"--arch", "--encoder"} & set(arguments):
        arguments += ["--encoder", DATA_DIRECTORY / "image-encoder"]
    if "--resume" in arguments:
        return [*arguments, "--steps", "4"]
    return [
        *arguments,
        "--steps",
        "2",
        "--overwrite",
        *["--size", "8"] * ("--init" not in arguments),
    ]


@parametrize_pages("sh")
def test_shell_examples_succeed(page, example_files, run_cli, monkeypatch):
    clients = []

    def start_test_server(model_directory, host, port, host_names, **options):
        app = server.create_app(model_directory, host_names, **options)
        clients.append(TestClient(app, base_url="http://localhost"))

    (RECORDED_DIRECTORY / "format-1/translate-converged").copy("en-fr")  # for pages that train none
    monkeypatch.setattr(server, "serve", start_test_server)
    for line in "".join(find_code_blocks(page, "sh")).replace("\\\n", "").splitlines():
        stdin = b""
        for command in re.sub(r"\s+#.*", "", line).partition(" > ")[0].split(" | "):
            program, *arguments = shlex.split(command) or ["make"]
            if program == "torchrun":  # test_distributed.py covers several processes
                program, *arguments = arguments[arguments.index("-m") + 1 :]
            if program == "echo":
                stdin = f"{' '.join(arguments)}\n".encode()
            elif program == "curl":
                path, body = arguments[0].partition("/")[2], json.loads(arguments[-1])
                assert clients[-1].post(path, json=body).status_code == 200, command
            elif program not in OTHER_PROGRAMS:
                assert program == "heedful", command
                result = run_cli(*reduce_cost(arguments), stdin=stdin)
                reports_findings = "--check" in arguments and bool(result.out)
                reports_findings |= arguments[0] == "check" and ": error: " in result.out
                assert result.code == reports_findings, f"{command}\n{result.err}"


@parametrize_pages("python")
def test_python_examples_succeed(page, example_files):
    for block in find_code_blocks(page, "python"):
        exec(re.sub(r"minutes=[\d.]+", "steps=2, size=8", block), {})


def test_relative_links_lead_to_files():
    for page in PAGES:
        for target in re.findall(r"\]\(([^)#:]+)[)#]", page.read_text(encoding="utf-8")):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"


def test_development_guide_names_existing_modules():
    guide = (ROOT / "docs/development.md").read_text(encoding="utf-8")
    for path in re.findall(r"`([\w/]+/\w+\.py)`", guide):
        assert (ROOT / path).exists() or (ROOT / "src/heedful" / path).exists(), path
