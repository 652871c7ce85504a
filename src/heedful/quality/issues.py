"""The results of checking translations."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Literal

from heedful.text.tokens import Span

type SideName = Literal["source", "target"]

SIDE_NAMES: tuple[SideName, SideName] = ("source", "target")


class IssueKind(StrEnum):
    PLACEHOLDER = "placeholder"
    TAG = "tag"
    NUMBER = "number"
    GLOSSARY = "glossary"
    UNTRANSLATED = "untranslated"
    INCONSISTENT = "inconsistent"
    OMISSION = "omission"
    ADDITION = "addition"
    MISTRANSLATION = "mistranslation"


_ESTIMATED_KINDS = (IssueKind.OMISSION, IssueKind.ADDITION, IssueKind.MISTRANSLATION)


@dataclass(frozen=True, slots=True)
class Issue:
    """`span` is a range of code points in the text of `side`."""

    kind: IssueKind
    message: str
    side: SideName
    span: Span

    @property
    def is_definite(self) -> bool:
        return self.kind not in _ESTIMATED_KINDS


@dataclass(frozen=True, slots=True)
class CheckedPair:
    """`id` counts the pairs of the input from 1. Each whitespace token has a risk from 0 to 1.

    `risk` is 1 if and only if there is a definite issue.
    """

    id: int
    path: str
    line_number: int
    context: str
    source: str
    target: str
    risk: float
    source_risks: list[float]
    target_risks: list[float]
    issues: list[Issue]

    @property
    def location(self) -> str:
        return f"{self.path}:{self.line_number}" if self.path else f"pair {self.id}"

    @property
    def has_fault(self) -> bool:
        return any(issue.is_definite for issue in self.issues)

    def to_json(self) -> dict[str, object]:
        return {
            "id": self.id,
            "path": self.path,
            "line": self.line_number,
            "context": self.context,
            "source": self.source,
            "target": self.target,
            "risk": self.risk,
            "source_risks": self.source_risks,
            "target_risks": self.target_risks,
            "issues": [
                {
                    "kind": issue.kind,
                    "message": issue.message,
                    "side": issue.side,
                    "span": issue.span,
                    "definite": issue.is_definite,
                }
                for issue in self.issues
            ],
        }
