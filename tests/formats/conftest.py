import io
import os
import re
import shutil
import subprocess

import pytest

from heedful.formats.document import Draft
from heedful.formats.parallel import ParallelReader
from heedful.formats.registry import open_document
from heedful.text.content import InlineCode, format_content


@pytest.fixture
def save_text(tmp_path):
    def save(name, text, encoding="utf-8"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode(encoding))
        return path

    return save


@pytest.fixture(scope="session")
def read_units():
    """Return (source, target) strings, with inline codes as markup."""

    def read(path, *languages):
        units = ParallelReader([path], *languages).iter_units()
        return [(format_content(pair.unit.source), format_content(pair.target)) for pair in units]

    return read


@pytest.fixture(scope="session")
def fill_document():
    """Return the bytes of a document after `translate` has mapped each text; None skips a unit."""

    def fill_units(path, translate=str.upper, languages=("en", "de"), is_from_memory=False):
        document = open_document(path, *languages)
        targets = [
            tuple(translate(item) if isinstance(item, str) else item for item in unit.source)
            for unit in document.extract_units()
        ]
        document.apply_translations(
            [None if None in target else Draft(target, is_from_memory) for target in targets]
        )
        document.save(stream := io.BytesIO())
        return stream.getvalue()

    return fill_units


@pytest.fixture(scope="session")
def run_msgfmt():
    """Compile PO bytes with gettext, and return the MO bytes."""
    if not shutil.which("msgfmt") and not os.environ.get("CI"):
        pytest.skip("msgfmt is not installed")

    def run(data, *options):
        command = ["msgfmt", *options, "-o", "-", "-"]
        result = subprocess.run(command, input=data, capture_output=True, check=False)
        assert result.returncode == 0, result.stderr
        return result.stdout

    return run


def parse_draft(template):
    """Return the content of `template`, in which `‹0›` and `‹/0›` are a pair and `‹1/›` a code."""
    items = []
    for index, part in enumerate(re.split("‹(/?\\d+/?)›", template)):
        role = "close" if part[:1] == "/" else "standalone" if part[-1:] == "/" else "open"
        items.append(InlineCode(role, int(part.strip("/"))) if index % 2 else part)
    return tuple(filter(None, items))


@pytest.fixture(scope="session")
def read_sources():
    """Return the sources of a document's units, with inline codes as markup."""

    def read(path, languages=("en", "de")):
        units = open_document(path, *languages).extract_units()
        return [format_content(unit.source) for unit in units]

    return read


@pytest.fixture(scope="session")
def write_drafts():
    """Return the bytes of a document with a `parse_draft` template, or None, for each unit."""

    def write(path, *templates, languages=("en", "de")):
        document = open_document(path, *languages)
        document.apply_translations(
            [template and Draft(parse_draft(template), False) for template in templates]
        )
        document.save(stream := io.BytesIO())
        return stream.getvalue()

    return write
