"""A trained ranker."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import batched

import numpy as np
import torch
from torch import nn

from heedful.evidence import AttentionMap, Axis
from heedful.serialization.model_directory import ModelDirectory
from heedful.tasks.predictor import TaskModel
from heedful.tasks.rank.data import RankingExample
from heedful.tasks.rank.metrics import RankMetrics, compute_rank_metrics
from heedful.tasks.rank.modeling import RankerOutput, create_network
from heedful.tasks.rank.options import RankPredictOptions
from heedful.tasks.rank.spec import RankSpec
from heedful.tasks.shared.prediction import AttentionMaps, Prediction
from heedful.tasks.shared.word_features import EncodedSentences, WordFeaturizer, collate_texts
from heedful.tasks.shared.word_model import WordModelConfig
from heedful.text.passages import Tokens
from heedful.text.tokens import Sentence
from heedful.training.batching import iter_rows, map_in_batches
from heedful.training.fingerprint import compute_checksum
from heedful.training.weights import get_device, load_for_inference

type TokenPair = tuple[Tokens, Tokens]  # a question and a candidate

_ENCODING_CHUNK_SIZE = 5000  # pairs whose features are in memory together
_MAX_BATCH_TOKENS = 4000


@dataclass(eq=False, repr=False)
class Ranking(Prediction):
    """`order` has the input index of each of the `candidates`."""

    order: list[int] = field(kw_only=True)
    example: RankingExample = field(kw_only=True)

    @property
    def score_description(self) -> str:
        return "The candidate's relevance, on the model's own scale. Higher is better."

    def to_json(self) -> dict[str, object]:
        return super().to_json() | {"order": self.order}


@dataclass(frozen=True, repr=False)
class Ranker(TaskModel[Ranking, RankMetrics]):
    """Call it on a question and its candidates, or on a list of such pairs."""

    network: nn.Module
    featurizer: WordFeaturizer

    def get_spec(self) -> RankSpec:
        return RankSpec()

    def predict_batch(
        self, inputs: Sequence[RankingExample], options: RankPredictOptions
    ) -> list[Ranking]:
        return self._rank_examples(inputs, None)

    def compute_metrics(
        self, examples: Sequence[RankingExample], sentences: EncodedSentences | None = None
    ) -> RankMetrics:
        """`sentences` are the features of the examples, if they have been computed already."""
        return compute_rank_metrics(
            [
                [ranking.example.labels[index] for index in ranking.order]
                for ranking in self._rank_examples(examples, sentences)
            ]
        )

    def run_network(self, pairs: Sequence[TokenPair], sentences: EncodedSentences) -> RankerOutput:
        device = get_device(self.network)
        question_ids: dict[Tokens, int] = {}
        indices = [question_ids.setdefault(question, len(question_ids)) for question, _ in pairs]
        return self.network(
            collate_texts([[sentences[question]] for question in question_ids], device),
            collate_texts([[sentences[candidate]] for _, candidate in pairs], device),
            torch.tensor(indices, device=device),
        )

    def _rank_examples(
        self, examples: Sequence[RankingExample], sentences: EncodedSentences | None
    ) -> list[Ranking]:
        pairs = dict.fromkeys(
            (example.question_tokens, tokens)
            for example in examples
            for tokens in example.candidate_tokens
        )
        pair_scores: dict[TokenPair, float] = {}
        for chunk in batched(pairs, _ENCODING_CHUNK_SIZE, strict=False):
            pair_scores.update(zip(chunk, self.score_pairs(chunk, sentences), strict=True))
        return [self._create_ranking(example, pair_scores) for example in examples]

    def score_pairs(
        self, pairs: Sequence[TokenPair], sentences: EncodedSentences | None
    ) -> list[float]:
        encoded = sentences or self.featurizer.encode_sentences(
            tokens for pair in pairs for tokens in pair
        )
        return map_in_batches(
            pairs,
            [max(map(len, pair)) for pair in pairs],
            _MAX_BATCH_TOKENS,
            lambda batch: self.run_network(batch, encoded).scores.tolist(),
        )

    def _create_ranking(
        self, example: RankingExample, pair_scores: dict[TokenPair, float]
    ) -> Ranking:
        """A hash of the text breaks ties, so the input order does not affect the ranking."""
        scores = [
            pair_scores[example.question_tokens, tokens] for tokens in example.candidate_tokens
        ]
        hashes = [compute_checksum([example.question, text]) for text in example.candidates]
        order = np.lexsort((np.array(hashes), -np.round(scores, 4))).tolist()
        return Ranking(
            [(example.candidates[index], scores[index]) for index in order],
            partial(self._build_maps, example.question, example.candidates[order[0]]),
            example.question,
            order=order,
            example=example,
        )

    def _build_maps(self, question: str, candidate: str) -> AttentionMaps:
        question_axis = Axis.of_text(Sentence.from_text(question, True))
        candidate_axis = Axis.of_text(Sentence.from_text(candidate, True))
        pair = question_axis.labels, candidate_axis.labels
        output = self.run_network([pair], self.featurizer.encode_sentences(pair))
        _, similarities, question_weights, candidate_weights = next(iter_rows(*output))
        similarities = similarities[: len(question_axis), : len(candidate_axis)].clip(0, 1)
        return {
            "attention": AttentionMap(similarities, candidate_axis, question_axis),
            "question": _create_pooling_map(question_weights, question_axis),
            "candidate": _create_pooling_map(candidate_weights, candidate_axis),
        }


def _create_pooling_map(weights: np.ndarray, axis: Axis) -> AttentionMap:
    return AttentionMap(
        weights[None, : len(axis)], replace(axis, kind="passage"), Axis(("pooled",))
    )


def load_ranker(directory: ModelDirectory, device: str | None) -> Ranker:
    config = directory.read_config(WordModelConfig, "config")
    featurizer = WordFeaturizer.load(directory, device)
    build_network = partial(create_network, config, featurizer)
    return Ranker(load_for_inference(build_network, directory, device), featurizer)
