"""The result of parsing one question."""

from dataclasses import dataclass

import numpy as np

from heedful.evidence import AttentionMap, Axis, Result
from heedful.tasks.shared.pointer_generator import HypothesisScorer
from heedful.text.tokens import Sentence
from heedful.text.vocabulary import END_LABEL


@dataclass(eq=False, repr=False)
class ParseResult(Result):
    question: Sentence
    form: Sentence
    log_prob: float = 0.0
    score_form: HypothesisScorer | None = None  # None if `form` is empty
    failure_reason: str | None = None

    @property
    def output(self) -> str:
        return self.form.text

    @property
    def score(self) -> float:
        return self.log_prob

    @property
    def score_description(self) -> str:
        return "The log-probability of the logical form. 0 is certain; higher is better."

    @property
    def warning(self) -> str | None:
        return self.failure_reason

    def _build_maps(self) -> dict[str, AttentionMap]:
        inputs, outputs = Axis.of_text(self.question, [END_LABEL]), Axis.of_text(self.form)
        if not self.score_form:
            return {"attention": AttentionMap(np.zeros((0, len(inputs))), inputs, outputs)}
        log_probs, weights, copy_weights, copy_probs = (rows[:-1] for rows in self.score_form())
        values = {"probability": np.exp(log_probs).tolist()}
        if copy_weights.any():
            values["copied"] = copy_probs.tolist()
            weights = weights + copy_probs[:, None] * (copy_weights - weights)
        return {"attention": AttentionMap(weights, inputs, outputs, values=values)}
