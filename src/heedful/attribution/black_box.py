"""The explainer for models that can only score maskings, as heedful's own text models do."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from heedful.attribution.ablation import compute_ablation
from heedful.attribution.explainer import Example, Explainer, Method
from heedful.evidence import Axis
from heedful.text.vocabulary import END_LABEL

# Maps maskings [count, inputs] to log-probabilities [count, outputs].
type ScoringFunction = Callable[[np.ndarray], np.ndarray]

_SAMPLES_PER_ITEM, _MIN_SAMPLE_COUNT, _MAX_SAMPLE_COUNT = 4, 64, 256


@dataclass(eq=False, kw_only=True)
class BlackBoxExample(Example):
    attention_weights: np.ndarray  # [outputs, inputs]
    score_maskings: ScoringFunction

    @classmethod
    def from_attention(
        cls,
        inputs: Axis,
        outputs: Axis,
        output: str,
        attention_weights: np.ndarray,
        score_maskings: ScoringFunction,
    ) -> BlackBoxExample:
        """A final end token on an axis, and its weights, are dropped."""
        inputs, outputs = _drop_end_token(inputs), _drop_end_token(outputs)
        example = cls(
            inputs=inputs,
            outputs=outputs,
            output=output,
            log_probs=np.zeros(len(outputs)),
            attention_weights=attention_weights[: len(outputs), : len(inputs)],
            score_maskings=score_maskings,
        )
        if not example.is_empty:
            example.log_probs = score_maskings(np.ones((1, len(inputs)), bool))[0]
        return example


def _drop_end_token(axis: Axis) -> Axis:
    if axis.labels[-1:] != (END_LABEL,) or any(axis.spans[-1:]):
        return axis
    return replace(axis, labels=axis.labels[:-1], spans=axis.spans[:-1])


@dataclass
class BlackBoxExplainer(Explainer[BlackBoxExample]):
    """The method "attention" gives the map that the model's own result shows."""

    masking_description: str
    item_name: str = "word"
    attention_description: str = Explainer.attention_description
    method_names = "ablation", "attention"
    default_trial_count = 16

    def resolve_method(self, example: BlackBoxExample, method: Method) -> Method:
        if method.name == "attention":
            return method
        count = np.clip(
            _SAMPLES_PER_ITEM * len(example.inputs), _MIN_SAMPLE_COUNT, _MAX_SAMPLE_COUNT
        )
        return Method("ablation", method.sample_count or int(count))

    def compute_attributions(
        self, examples: Sequence[BlackBoxExample], method: Method
    ) -> list[np.ndarray]:
        attentions = [example.attention_weights for example in examples]
        if method.name == "attention":
            return attentions
        return compute_ablation(self, examples, method.sample_count or 1, attentions)

    def score_maskings(
        self, examples: Sequence[BlackBoxExample], maskings: Sequence[np.ndarray]
    ) -> list[np.ndarray]:
        return [
            example.score_maskings(rows > 0)
            for example, rows in zip(examples, maskings, strict=True)
        ]
