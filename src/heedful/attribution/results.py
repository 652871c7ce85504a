"""An explanation, and the steps that produce it."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from heedful.attribution.explainer import Example, Explainer, Method
from heedful.attribution.faithfulness import Faithfulness, measure_faithfulness
from heedful.evidence import AttentionMap, Axis, Card, Result

_MAX_MATRIX_WORDS = 40  # a longer text is drawn as a shaded passage
_ATTENTION_METHODS = "attention", "rollout"
_WHOLE_OUTPUT = "whole output"
_METHOD_DESCRIPTIONS = {
    "gradient": "from the model's gradients",
    "integrated-gradients": "by integrated gradients",
    "ablation": "by a regression on random maskings",
}


@dataclass(eq=False, repr=False)
class Explanation(Result):
    """`attention` has a row for each output word, or one for the class.

    Attributes:
        method: The method that was used, which is never "auto".
        faithfulness: None if the input or the output is empty.
    """

    output_text: str
    attribution: AttentionMap
    log_prob: float
    method: str
    faithfulness: Faithfulness | None
    item_name: str = "word"
    legend: Mapping[str, str] = field(default_factory=dict)

    @property
    def output(self) -> str:
        return self.output_text

    @property
    def score(self) -> float:
        return self.log_prob

    @property
    def score_description(self) -> str:
        return "The log-probability of the output. 0 is certain; higher is better."

    @property
    def warning(self) -> str | None:
        side = "output" if len(self.attribution.inputs) else "input"
        return None if self.faithfulness else f"there is nothing to explain: the {side} is empty"

    @property
    def summary(self) -> str:
        """The faithfulness, in a sentence."""
        return self.faithfulness.format_sentence(self.item_name) if self.faithfulness else ""

    @property
    def total_weights(self) -> np.ndarray:
        """[inputs]: the weights for the whole output, on the scale of one row."""
        weights = self.attribution.weights
        if self.method in _ATTENTION_METHODS:
            return weights.sum(0) / max(len(weights), 1)
        return _normalize_weights(weights.sum(0))

    def _build_maps(self) -> dict[str, AttentionMap]:
        return {_get_map_name(self.method): self.attribution}

    def card(self, label: str = "") -> Card:
        maps, legend, inputs = self.maps, dict(self.legend), self.attribution.inputs
        if inputs.kind == "passage" and len(self.attribution.outputs) > 1:
            total = AttentionMap(self.total_weights[None], inputs, Axis((_WHOLE_OUTPUT,)))
            maps = {_WHOLE_OUTPUT: total, **maps}
            legend[_WHOLE_OUTPUT] = "The weights of all the output's words together."
        return Card(maps, label, self.summary, self.output, legend=legend)

    def to_json(self) -> dict[str, object]:
        return {
            **super().to_json(),
            "method": self.method,
            "faithfulness": self.faithfulness and self.faithfulness.to_json(),
            **({"warning": self.warning} if self.warning else {}),
        }


def explain_examples[ExampleT: Example](
    explainer: Explainer[ExampleT],
    examples: Sequence[ExampleT],
    method: Method,
    trial_count: int | None = None,
) -> list[Explanation]:
    """Attribute each example's output to its inputs, and test the attribution."""
    groups: dict[Method, list[ExampleT]] = defaultdict(list)
    for example in examples:
        groups[explainer.resolve_method(example, method)].append(example)
    explanations: dict[ExampleT, Explanation] = {}
    for resolved, group in groups.items():
        nonempty = [example for example in group if not example.is_empty]
        attributions = explainer.compute_attributions(nonempty, resolved)
        tests = measure_faithfulness(
            explainer, nonempty, attributions, trial_count or explainer.default_trial_count
        )
        results = dict(zip(nonempty, zip(attributions, tests, strict=True), strict=True))
        for example in group:
            zeros = np.zeros((len(example.outputs), len(example.inputs)))
            weights, faithfulness = results.get(example, (zeros, None))
            explanations[example] = Explanation(
                example.output,
                _create_map(example, weights, resolved.name),
                float(example.log_probs.sum()),
                resolved.name,
                faithfulness,
                explainer.item_name,
                _create_legend(explainer, resolved.name),
            )
    return [explanations[example] for example in examples]


def _get_map_name(method_name: str) -> str:
    return method_name if method_name in _ATTENTION_METHODS else "attribution"


def _normalize_weights(weights: np.ndarray) -> np.ndarray:
    return weights / (np.abs(weights).max(initial=0) or 1)


def _create_map(example: Example, weights: np.ndarray, method_name: str) -> AttentionMap:
    inputs = example.inputs
    if inputs.kind == "text" and (len(example.outputs) == 1 or len(inputs) > _MAX_MATRIX_WORDS):
        inputs = replace(inputs, kind="passage")
    if method_name not in _ATTENTION_METHODS:
        weights = _normalize_weights(weights)
    values = {"probability": np.exp(example.log_probs).tolist()}
    return AttentionMap(weights.astype(np.float32), inputs, example.outputs, values=values)


def _create_legend[ExampleT: Example](
    explainer: Explainer[ExampleT], method_name: str
) -> dict[str, str]:
    if method_name == "attention":
        definition = explainer.attention_description
    elif method_name == "rollout":
        definition = "The attention weights of all layers, multiplied together."
    else:
        definition = (
            f"How much each {explainer.item_name} raises the output's probability, estimated"
            f" {_METHOD_DESCRIPTIONS[method_name]}. 100% is the largest effect in the card."
        )
    masking = (
        f"{explainer.masking_description} An explanation is faithful if masking what it ranks"
        " highest lowers the output's probability more than masking at random does."
    )
    return {_get_map_name(method_name): definition, "masking": masking}
