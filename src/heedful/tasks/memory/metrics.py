"""Answer accuracy, and the recall of supporting facts."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

from heedful.tasks.memory.data import StoryExample
from heedful.tasks.shared.prediction import Prediction, compute_percentage
from heedful.tasks.shared.question_answering import AnswerMetrics


@dataclass(frozen=True)
class MemoryMetrics(AnswerMetrics):
    # The percentage of supporting facts that have the highest weight in some hop.
    supports_found: float | None = None
    by_file: dict[str, float] | None = None  # the accuracies, if there are several files


def compute_memory_metrics(
    examples: Sequence[StoryExample], predictions: Sequence[Prediction]
) -> MemoryMetrics:
    outcomes_by_file, support_hits = defaultdict(list), []
    for example, prediction in zip(examples, predictions, strict=True):
        outcomes_by_file[example.file_name].append(prediction.output == example.answer)
        if example.support_indices:
            attended_indices = prediction.attention.weights.argmax(1)
            support_hits += [index in attended_indices for index in example.support_indices]
    accuracies = {name: compute_percentage(outcomes) for name, outcomes in outcomes_by_file.items()}
    return MemoryMetrics(
        compute_percentage(chain.from_iterable(outcomes_by_file.values())),
        len(examples),
        compute_percentage(support_hits) if support_hits else None,
        accuracies if len(accuracies) > 1 else None,
    )
