"""Keyboard accelerators, as in `&Open`, `_Open` and `~Open`."""

import re
from collections.abc import Container
from dataclasses import dataclass

from heedful.text.tokens import LETTER
from heedful.translation.markers import MARKER_RANGE

_ALPHANUMERIC = rf"[{LETTER}--_]"
ACCELERATED_WORD = (
    rf"\([&_~][A-Za-z0-9]\)"
    rf"|(?<![{LETTER}&~])(?:{_ALPHANUMERIC}*+[&_]|~(?=\p{{L}})){_ALPHANUMERIC}++"
    r"(?![_&(@=\\]|\.\p{Ll}|;(?<=&\w+;))"
)
_MARK = re.compile("[&_~]")
_TRAILING_PUNCTUATION = re.compile(rf"(?<![.:…：])[.:…：]*+[{MARKER_RANGE}]*+$")


@dataclass(frozen=True, slots=True)
class Accelerator:
    mark: str
    key: str


def is_accelerated(word: str, vocabulary: Container[str]) -> bool:
    """Distinguish `E_xit` and `for_mat` from `snap_edge`, `MAX_SIZE` and `R&D`."""
    before, after = _MARK.split(word)
    joined = before + after
    if before in ("", "(") or (joined.lower() in vocabulary and len(joined) > 2):
        return True
    if "&" in word:
        return not joined.isupper() or len(joined) > 4
    is_two_words = len(before) > 2 < len(after) and before.lower() in vocabulary
    return joined.isalpha() and joined.istitle() and not (is_two_words and after in vocabulary)


def remove_accelerator(word: str) -> tuple[str, Accelerator]:
    """Return `word` without its mark. A suffix such as `(&F)` is removed whole."""
    before, after = _MARK.split(word)
    return "" if before == "(" else before + after, Accelerator(word[len(before)], after[0])


def insert_accelerator(text: str, accelerator: Accelerator) -> str:
    """Mark the same key if `text` has it, preferably at a word start; else its first letter.

    Text without a letter that a key types gets a suffix, as is usual in Chinese and Japanese.
    """
    offsets = [
        offset for offset, character in enumerate(text) if character.lower() != character.upper()
    ]
    if not offsets:
        offsets = [
            offset
            for offset, character in enumerate(text)
            if character.isalnum() and (ord(character) < 0x1000 or not accelerator.key.isascii())
        ]
    if not offsets:
        match = _TRAILING_PUNCTUATION.search(text)
        end = match.start() if match else len(text)
        return f"{text[:end]}({accelerator.mark}{accelerator.key.upper()}){text[end:]}"

    def get_rank(offset: int) -> tuple[bool, bool, bool]:
        is_other_key = text[offset].lower() != accelerator.key.lower()
        return is_other_key, not text[offset].isascii(), text[offset - 1 : offset].isalnum()

    candidates = offsets
    if accelerator.mark == "~":  # recognised at the start of a word only
        candidates = [offset for offset in offsets if not get_rank(offset)[2]] or offsets
    offset = min(candidates, key=get_rank)
    return text[:offset] + accelerator.mark + text[offset:]
