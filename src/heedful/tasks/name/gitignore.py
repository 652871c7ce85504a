"""The `.gitignore` rules that apply to a directory."""

import os
import re
from pathlib import Path

from pathspec import GitIgnoreSpec

from heedful.errors import HeedfulError

type IgnoreRules = list[tuple[Path, GitIgnoreSpec]]  # by directory, outermost first


def read_rules(directory: Path) -> IgnoreRules:
    """Return the rules defined in `directory`. As in Git, an invalid pattern matches nothing."""
    rules = []
    for path in (directory / ".git/info/exclude", directory / ".gitignore"):
        if os.path.isfile(path):  # noqa: PTH113
            try:
                lines = path.read_text("utf-8-sig", "surrogateescape").split("\n")
            except OSError as error:
                raise HeedfulError(f"{path}: cannot read: {error.strerror}") from error
            rules.append((directory, GitIgnoreSpec.from_lines(filter(_is_valid_pattern, lines))))
    return rules


def _is_valid_pattern(line: str) -> bool:
    try:
        GitIgnoreSpec.from_lines([line])
    except ValueError, re.PatternError:
        return False
    return True


def read_ancestor_rules(root: Path) -> IgnoreRules:
    """Return the rules above `root` in its repository, unless they ignore `root` itself."""
    rules: IgnoreRules = []
    for directory, parent in zip((root, *root.parents), root.parents, strict=False):
        if (directory / ".git").exists():
            return [] if is_ignored(rules, root, is_directory=True) else rules
        rules = read_rules(parent) + rules
    return []


def is_ignored(rules: IgnoreRules, path: Path, is_directory: bool) -> bool:
    for directory, spec in reversed(rules):
        relative_path = path.relative_to(directory).as_posix() + "/" * is_directory
        if (is_match := spec.check_file(relative_path).include) is not None:
            return is_match
    return False
