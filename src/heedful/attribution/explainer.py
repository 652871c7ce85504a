"""What the attribution methods require of a model."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from heedful.evidence import Axis

_MAX_LOG_PROB, _MIN_LOG_PROB = -1e-12, -100.0  # keep the log-odds finite


@dataclass(eq=False, kw_only=True)
class Example:
    """One input, and the fixed output whose probability is explained.

    Attributes:
        inputs: The items that can be masked: words, sentences or image patches.
        outputs: The items that have a probability: the output's words, or one class.
        log_probs: [outputs], with nothing masked.
    """

    inputs: Axis
    outputs: Axis
    output: str
    log_probs: np.ndarray

    @property
    def is_empty(self) -> bool:
        return not (len(self.inputs) and len(self.outputs))


@dataclass(frozen=True)
class Method:
    """An attribution method with its settings. None selects the explainer's default."""

    name: str = "auto"
    sample_count: int | None = None  # maskings, or points on the integration path
    layer: int | None = None
    head: int | None = None


class Explainer[ExampleT: Example](ABC):
    """A model whose inputs can be masked.

    A masking is an array [inputs] with 1 for each item that is kept and 0 for each masked one.
    """

    method_names: tuple[str, ...]
    item_name = "word"  # of one input item
    masking_description: str  # a sentence for the page's legend
    attention_description = "The model's own attention weights. They need not show what it used."
    default_trial_count = 2  # random maskings in the faithfulness test

    @abstractmethod
    def resolve_method(self, example: ExampleT, method: Method) -> Method:
        """Replace "auto" and a missing `sample_count` by the defaults for `example`."""

    @abstractmethod
    def compute_attributions(
        self, examples: Sequence[ExampleT], method: Method
    ) -> list[np.ndarray]:
        """Return [outputs, inputs] for each example, by a resolved `method`."""

    @abstractmethod
    def score_maskings(
        self, examples: Sequence[ExampleT], maskings: Sequence[np.ndarray]
    ) -> list[np.ndarray]:
        """Return log-probabilities [count, outputs] for each example's maskings [count, inputs]."""


def compute_log_odds(log_probs: np.ndarray) -> np.ndarray:
    """Unlike the probability, the log-odds still vary when the model is nearly certain."""
    log_probs = np.clip(log_probs, _MIN_LOG_PROB, _MAX_LOG_PROB, dtype=float)
    return log_probs - np.log(-np.expm1(log_probs))
