"""What JSON and YAML message files have in common."""

import re

from heedful.formats.spliced_text import LETTER

_MAX_KEY_PATH_LENGTH = 200
_NON_TEXT = re.compile(
    r"(?:[a-z][a-z0-9+.-]*://|mailto:|www\.|\.{0,2}/|@:)\S*"  # a URL, a path or a linked message
    r"|#[0-9A-Fa-f]{3,8}|[^\s@]+@[^\s@]+"
)
_SURROGATE = re.compile("[\ud800-\udfff]")


def is_message(value: str) -> bool:
    return bool(LETTER.search(value)) and not (
        _NON_TEXT.fullmatch(value) or _SURROGATE.search(value)
    )


def join_key_path(key_path: str, key: object) -> str:
    """Return the dotted path of a child, which is the context of its unit."""
    return (f"{key_path}.{key}" if key_path else str(key))[-_MAX_KEY_PATH_LENGTH:]
