"""The names suggested for one function."""

from dataclasses import dataclass, field

import numpy as np

from heedful.evidence import AttentionMap, Axis, Card, Result
from heedful.tasks.name import subtokens
from heedful.tasks.name.features import NamingInput, ScoredName
from heedful.tasks.name.functions import Function
from heedful.text.subwords import UNK_TOKEN_ID
from heedful.text.vocabulary import END_LABEL
lazy from heedful.tasks.shared.pointer_generator import HypothesisScorer


@dataclass(eq=False, repr=False)
class FunctionNamePrediction(Result):
    naming_input: NamingInput
    scored_names: list[ScoredName]  # best first
    score_best_name: HypothesisScorer | None = None  # None for `tfidf`
    # Set by a check: the probability that the current name is wrong, and its input features.
    doubt: float | None = None
    mismatch_features: dict[str, float] = field(default_factory=dict)

    @property
    def function(self) -> Function:
        return self.naming_input.tokenized.function

    @property
    def name(self) -> str:
        """The function's current name."""
        return self.function.name

    @property
    def place(self) -> str:
        """The location of the name, as `path:line:column`."""
        return f"{self.function.path}:{self.function.line}:{self.function.column}"

    @property
    def suggestions(self) -> list[str]:
        language = self.function.language
        return [
            subtokens.join_subtokens(words, language, self.name) for words, _ in self.scored_names
        ]

    @property
    def output(self) -> str:
        return self.suggestions[0] if self.scored_names else ""

    @property
    def score(self) -> float:
        return self.scored_names[0][1] if self.scored_names else 0.0

    @property
    def score_description(self) -> str:
        if self.score_best_name is None:
            return "The cosine similarity of the nearest training function. Higher is better."
        return "The probability of the best name. Higher is better."

    @property
    def warning(self) -> str | None:
        return None if self.scored_names else "the model has no suggestion for this function"

    def _create_input_axis(self) -> Axis:
        function, (_, words, positions, example) = self.function, self.naming_input
        code, body_start = function.code, function.body_start
        offsets = subtokens.compute_offsets(code, function.name, 0, body_start)
        offsets += subtokens.compute_offsets(code, function.name, body_start, len(code))
        spans = [offsets[position] for position in positions]
        code_labels = [
            word if word == subtokens.SELF else function.text[start:end]
            for word, (start, end) in zip(words, spans, strict=False)
        ]
        context_labels = [*words[len(positions) :], END_LABEL]
        return Axis(
            (*code_labels, *context_labels),
            "code",
            function.text,
            (*spans, *[None] * len(context_labels)),
            tuple(np.flatnonzero(example.source_ids[:, 0] == UNK_TOKEN_ID).tolist()),
        )

    def _build_maps(self) -> dict[str, AttentionMap]:
        inputs = self._create_input_axis()
        outputs = Axis((*(self.scored_names[0][0] if self.scored_names else ()), END_LABEL))
        if self.score_best_name is None:
            return {"alpha": AttentionMap(np.zeros((len(outputs), len(inputs))), inputs, outputs)}
        scores = self.score_best_name()
        values = {"probability": np.exp(scores.log_probs).tolist()}
        weights_by_name = {"alpha": scores.attention_weights}
        if scores.copy_weights.any():
            values["lambda"] = scores.copy_probs.tolist()
            weights_by_name["kappa"] = scores.copy_weights
        return {
            map_name: AttentionMap(weights, inputs, outputs, values=values)
            for map_name, weights in weights_by_name.items()
        }

    def card(self, label: str = "") -> Card:
        return Card(self.maps, f"{self.name}: {', '.join(self.suggestions)}", self.place)

    def to_json(self) -> dict[str, object]:
        return {
            "path": self.function.path,
            "line": self.function.line,
            "column": self.function.column,
            "name": self.name,
            "suggestions": [
                {"name": name, "score": round(score, 5)}
                for name, (_, score) in zip(self.suggestions, self.scored_names, strict=True)
            ],
            **({} if self.doubt is None else {"doubt": round(self.doubt, 5)}),
            **super().to_json(),
        }
