"""Checked pairs as lines for a terminal, and as a review page."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from heedful.evidence.direction import estimate_direction
from heedful.evidence.templates import render_template
from heedful.evidence.terminal import replace_control_characters
from heedful.quality.issues import CheckedPair, SideName
from heedful.text.files import StrPath, open_atomic_output
from heedful.text.tokens import Sentence

MAX_PAGE_PAIRS = 2000
_MIN_SHADED_RISK = 0.3


class _Run(NamedTuple):
    text: str
    risk: float
    is_marked: bool


def format_summary(results: Sequence[CheckedPair]) -> str:
    fault_count = sum(result.has_fault for result in results)
    warning_count = sum(bool(result.issues) for result in results) - fault_count
    return (
        f"{len(results):,} pair{'s' * (len(results) != 1)}: {fault_count:,} with a definite fault,"
        f" {warning_count:,} more to review"
    )


def iter_report_lines(results: Sequence[CheckedPair]) -> Iterator[str]:
    """Yield a compiler-style line for each issue, and then the pair."""
    for result in results:
        severity = "error" if result.has_fault else f"warning ({result.risk:.2f})"
        lines = [
            f"{result.location}: {severity}: {issue.kind}: {issue.message}"
            for issue in result.issues
        ]
        if lines:
            for line in *lines, f"  source: {result.source}", f"  target: {result.target}":
                yield replace_control_characters(line.replace("\n", "\\n").replace("\t", "\\t"))


def write_review_page(path: StrPath, results: Sequence[CheckedPair], title: str) -> None:
    """Write a self-contained page of the first `MAX_PAGE_PAIRS` of `results`."""
    shown_results = results[:MAX_PAGE_PAIRS]
    page = render_template(
        "review.html",
        "heedful.quality",
        title=title,
        summary=format_summary(results),
        omitted_count=len(results) - len(shown_results),
        results=shown_results,
        kind_counts=Counter(
            kind for result in shown_results for kind in {issue.kind for issue in result.issues}
        ),
        split_runs=_split_runs,
        estimate_direction=estimate_direction,
    )
    with open_atomic_output(path) as stream:
        stream.write(page.encode(errors="replace"))


def _split_runs(result: CheckedPair, side: SideName) -> list[_Run]:
    """Cut one side's text wherever its shading or its marking changes."""
    text, token_risks = (
        (result.source, result.source_risks)
        if side == "source"
        else (result.target, result.target_risks)
    )
    risks, is_marked = [0.0] * len(text), [False] * len(text)
    for (start, end), risk in zip(Sentence.from_text(text).spans, token_risks, strict=True):
        if risk >= _MIN_SHADED_RISK:
            risks[start:end] = [risk] * (end - start)
    for start, end in (issue.span for issue in result.issues if issue.side == side):
        is_marked[start:end] = [True] * (end - start)
    styles = list(zip(risks, is_marked, strict=True))
    cuts = [
        offset for offset in range(len(text)) if not offset or styles[offset] != styles[offset - 1]
    ]
    return [_Run(text[start:end], *styles[start]) for start, end in pairwise([*cuts, len(text)])]
