"""The accuracy of logical forms."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass

import numpy as np

from heedful.tasks.parse.data import ParseExample, hash_question
from heedful.tasks.parse.forms import canonicalize_form, tokenize_form


@dataclass(frozen=True)
class ParseMetrics:
    """Percentages and counts. `accuracy` ignores the order in `and` and `or`; `exact` does not."""

    accuracy: float
    exact: float
    accuracy_unseen: float | None  # on the questions that are not in the training data
    questions: int
    unseen: int

    def to_json(self) -> dict[str, object]:
        return asdict(self)

    def __str__(self) -> str:
        text = f"accuracy {self.accuracy:.1f}, exact {self.exact:.1f}; {self.questions} questions"
        if self.unseen:
            text += f"; accuracy {self.accuracy_unseen:.1f} on the {self.unseen} not in training"
        return text


def compute_metrics(
    predicted_forms: Sequence[str], examples: Sequence[ParseExample], training_hashes: np.ndarray
) -> ParseMetrics:
    is_exact, is_correct = [], []
    for predicted_form, example in zip(predicted_forms, examples, strict=True):
        actual, expected = tokenize_form(predicted_form), tokenize_form(example.form)
        is_exact.append(actual == expected)
        is_correct.append(canonicalize_form(actual) == canonicalize_form(expected))
    scores = 100.0 * np.array(is_correct)
    question_hashes = [hash_question(example.question) for example in examples]
    unseen_scores = scores[~np.isin(question_hashes, training_hashes)]
    return ParseMetrics(
        accuracy=float(scores.mean()),
        exact=100 * sum(is_exact) / len(examples),
        accuracy_unseen=float(unseen_scores.mean()) if len(unseen_scores) else None,
        questions=len(examples),
        unseen=len(unseen_scores),
    )
