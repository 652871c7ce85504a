"""The result of scoring or continuing one line."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from heedful.evidence import AttentionMap, Axis, Card, Result
from heedful.evidence.maps import MAX_ITEMS
from heedful.text.tokens import Sentence, Span
from heedful.text.vocabulary import END_LABEL


@dataclass(eq=False, repr=False)
class GenerationResult(Result):
    """A scored line, or a prompt followed by its `continuation`."""

    text: str
    has_eos: bool  # whether the end of the line is scored
    vector: np.ndarray  # [hidden]: the mean of the normalised hidden states
    token_log_probs: np.ndarray  # [tokens]
    _compute_offsets: Callable[[], list[Span]]
    _compute_cache_weights: Callable[[], np.ndarray]  # [tokens, tokens]
    continuation: str | None = None

    @property
    def output(self) -> str:
        return self.text if self.continuation is None else self.continuation

    @property
    def score(self) -> float:
        return float(self.token_log_probs.mean()) if len(self.token_log_probs) else 0.0

    @property
    def score_description(self) -> str:
        return "The mean log-probability of the text's tokens. 0 is certain; higher is better."

    @property
    def surprisal(self) -> float:
        """The surprisal of the whole text, in bits."""
        return float(-self.token_log_probs.sum(dtype=float) / math.log(2))

    @cached_property
    def _axis(self) -> Axis:
        return Axis.of_text(Sentence.from_raw_text(self.text), [END_LABEL] * self.has_eos)

    @property
    def words(self) -> list[str]:
        return list(self._axis.labels)

    @cached_property
    def _word_indices(self) -> np.ndarray:
        """The index of the word in which each token starts."""
        word_ends = [span[1] for span in self._axis.spans if span]
        token_starts = [start for start, _ in self._compute_offsets()]
        return np.searchsorted(word_ends, token_starts + [len(self.text)] * self.has_eos, "right")

    @property
    def surprisals(self) -> list[float]:
        """The surprisal of each of `words`, in bits."""
        token_bits = -self.token_log_probs / math.log(2)
        return np.bincount(self._word_indices, token_bits, len(self._axis)).tolist()

    @property
    def has_maps(self) -> bool:
        return len(self._axis) <= MAX_ITEMS and len(self.token_log_probs) <= 4 * MAX_ITEMS

    def _build_maps(self) -> dict[str, AttentionMap]:
        """A word's row is that of its first token. The values are bits, comparable across lines."""
        weights = np.zeros((len(self._axis),) * 2, np.float32)
        word_indices, first_tokens = np.unique(self._word_indices, return_index=True)
        if len(word_indices):
            rows = self._compute_cache_weights()[first_tokens]
            weights[np.ix_(word_indices, word_indices)] = np.add.reduceat(rows, first_tokens, 1)
        values = {"surprisal": self.surprisals}
        return {"cache": AttentionMap(weights, self._axis, self._axis, values=values)}

    def card(self, label: str = "") -> Card:
        return Card(self.maps, label, f"{self.surprisal:.1f} bits")

    def to_json(self) -> dict[str, object]:
        return {
            **super().to_json(),
            "surprisal": round(self.surprisal, 4),
            "words": self.words,
            "surprisals": [round(bits, 4) for bits in self.surprisals],
            "vector": self.vector.astype(float).round(5).tolist(),
        }
