"""Reading the functions of files and directories. Whatever is skipped is counted, by reason."""

import logging
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from heedful.errors import HeedfulError
from heedful.tasks.name import gitignore
from heedful.tasks.name.functions import (
    ClassHierarchy,
    Function,
    SkippedFunction,
    extract_functions,
    parse_dataset_json,
)
from heedful.tasks.name.grammars import LANGUAGES_BY_EXTENSION
from heedful.text.files import (
    StrPath,
    get_display_name,
    get_file_extension,
    iter_line_blocks,
    read_text,
)
from heedful.text.tokens import normalize_nfc

logger = logging.getLogger(__name__)

_MAX_FILE_LENGTH = 1_000_000  # characters
_MAX_MEAN_LINE_LENGTH = 300
_PLURALS = {"directory": "directories", "file": "files", "function": "functions"}


class SkipReport:
    """The locations of skipped directories, files and functions, by item type and reason."""

    def __init__(self) -> None:
        self.locations: dict[tuple[str, str], list[str]] = defaultdict(list)

    def add_item(self, item_type: str, reason: str, location: StrPath) -> None:
        self.locations[item_type, reason].append(os.fspath(location))

    def log_counts(self) -> None:
        for (item_type, reason), locations in self.locations.items():
            noun = _PLURALS[item_type] if len(locations) > 1 else item_type
            logger.warning(
                "skipped %d %s (%s), such as %s", len(locations), noun, reason, locations[0]
            )


def read_functions(
    paths: Sequence[StrPath], stdin_language: str | None = None
) -> tuple[list[Function], ClassHierarchy]:
    """An unreadable file is skipped inside a directory, and is an error if it is in `paths`."""
    functions: list[Function] = []
    hierarchy, report, visited_paths = ClassHierarchy(), SkipReport(), set()
    for root in paths:
        is_directory = root != "-" and Path(root).is_dir()
        for path in _iter_source_files(Path(root), report) if is_directory else [root]:
            if (real_path := os.path.realpath(path)) in visited_paths:
                continue
            visited_paths.add(real_path)
            display_name = get_display_name(path)
            try:
                file_functions, skipped_functions = _read_file(path, stdin_language, hierarchy)
            except HeedfulError as error:
                if not is_directory:
                    raise
                line_suffix, _, reason = str(error).removeprefix(display_name).partition(": ")
                report.add_item("file", reason, display_name + line_suffix)
                continue
            functions += file_functions
            for line, reason in skipped_functions:
                report.add_item("function", reason, f"{display_name}:{line}")
    report.log_counts()
    return functions, hierarchy


def exclude_overrides(functions: Sequence[Function], hierarchy: ClassHierarchy) -> list[Function]:
    """Skip overriding methods, whose names their authors did not choose."""
    remaining, report = [], SkipReport()
    for function in functions:
        if hierarchy.is_override(function):
            report.add_item("function", "an overriding method", f"{function.path}:{function.line}")
        else:
            remaining.append(function)
    report.log_counts()
    return remaining


def require_functions(function_count: int, paths: Sequence[StrPath], purpose: str) -> None:
    if not function_count:
        raise HeedfulError(
            f"{', '.join(map(get_display_name, paths))}: no functions {purpose}."
            " heedful reads Java, Python, JavaScript and TypeScript"
        )


def _read_file(
    path: StrPath, stdin_language: str | None, hierarchy: ClassHierarchy
) -> tuple[list[Function], list[SkippedFunction]]:
    display_name, extension = get_display_name(path), get_file_extension(path)
    if extension == ".json":
        return parse_dataset_json(read_text(path), display_name)
    text = ""
    for lines in iter_line_blocks(path):
        text += "\n".join(lines) + "\n"
        if len(text) > _MAX_FILE_LENGTH:
            raise HeedfulError(f"{display_name}: over 1 MB, so probably generated")
    language = stdin_language if path == "-" else LANGUAGES_BY_EXTENSION.get(extension)
    if not language:
        extensions = " ".join(LANGUAGES_BY_EXTENSION)
        raise HeedfulError(f"{display_name}: the extension must be one of {extensions} .json")
    if len(text) > _MAX_MEAN_LINE_LENGTH * (text.count("\n") + 10):
        raise HeedfulError(f"{display_name}: very long lines, so probably minified")
    return extract_functions(normalize_nfc(text), language, display_name, hierarchy)


def _iter_source_files(root: Path, report: SkipReport) -> Iterator[Path]:
    def report_unreadable(error: OSError) -> None:
        report.add_item("directory", str(error.strerror), error.filename)

    inherited_rules = {root: gitignore.read_ancestor_rules(root.resolve())}
    for directory_name, subdirectory_names, file_names in os.walk(root, onerror=report_unreadable):
        directory, resolved = Path(directory_name), Path(directory_name).resolve()
        rules = inherited_rules.pop(directory) + gitignore.read_rules(resolved)
        for name in sorted(subdirectory_names):
            if reason := _find_directory_skip_reason(resolved / name, rules):
                report.add_item("directory", reason, directory / name)
            else:
                inherited_rules[directory / name] = rules
        subdirectory_names[:] = sorted(
            name for name in subdirectory_names if directory / name in inherited_rules
        )
        for name in sorted(file_names):
            if reason := _find_file_skip_reason(resolved / name, rules):
                report.add_item("file", reason, directory / name)
            else:
                yield directory / name


def _find_directory_skip_reason(path: Path, rules: gitignore.IgnoreRules) -> str | None:
    if path.name.startswith(".") or path.name == "__pycache__":
        return "hidden, or a cache"
    if path.name == "node_modules" or os.path.exists(path / "pyvenv.cfg"):  # noqa: PTH110
        return "installed packages"
    if gitignore.is_ignored(rules, path, is_directory=True):
        return "in .gitignore"
    return "a symbolic link" if path.is_symlink() else None


def _find_file_skip_reason(path: Path, rules: gitignore.IgnoreRules) -> str | None:
    if path.suffix.lower() not in LANGUAGES_BY_EXTENSION:
        return "not a supported language"
    if gitignore.is_ignored(rules, path, is_directory=False):
        return "in .gitignore"
    return None if path.is_file() else "not a regular file"
