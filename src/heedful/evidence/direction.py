"""The base direction of a text."""

import re
import unicodedata

lazy from heedful.evidence.maps import Axis

_RTL_LANGUAGES = frozenset({"ar", "ckb", "dv", "fa", "he", "ps", "sd", "syr", "ug", "ur", "yi"})
_MIN_RTL_FRACTION, _MIN_RTL_FRACTION_AT_EDGE = 0.4, 0.25


def estimate_direction(text: str) -> str:
    """Return "rtl" or "ltr" from the fraction of right-to-left words.

    Unicode's first-strong rule is wrong for Hebrew or Arabic that starts with a Latin name. A lower
    fraction suffices if the first or the last word is right-to-left.
    """
    if text.isascii():
        return "ltr"
    is_rtl = [
        unicodedata.bidirectional(word[0]) in ("R", "AL") for word in re.findall(r"[^\W\d_]+", text)
    ]
    if not any(is_rtl):
        return "ltr"
    threshold = _MIN_RTL_FRACTION_AT_EDGE if is_rtl[0] or is_rtl[-1] else _MIN_RTL_FRACTION
    return "rtl" if sum(is_rtl) >= threshold * len(is_rtl) else "ltr"


def get_axis_direction(axis: Axis) -> str:
    """Return "rtl" for a right-to-left `axis.language`; otherwise estimate from the text."""
    if axis.kind == "code":
        return "ltr"
    if re.split(r"[-_@]", axis.language.lower())[0] in _RTL_LANGUAGES:
        return "rtl"
    return estimate_direction(axis.text or " ".join(axis.labels))
