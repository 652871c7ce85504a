"""A trained cloze reader."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from heedful.evidence import AttentionMap, Axis
from heedful.serialization.model_directory import ModelDirectory
from heedful.tasks.predictor import TaskModel
from heedful.tasks.read.batch import ClozeBatch
from heedful.tasks.read.cloze import NO_ENTITY, AnonymizedSentence, ClozeExample, collect_sentences
from heedful.tasks.read.modeling import create_network
from heedful.tasks.read.options import ReadPredictOptions
from heedful.tasks.read.spec import ReadSpec
from heedful.tasks.shared.prediction import AttentionMaps, Prediction
from heedful.tasks.shared.probability import ProbabilityPrediction
from heedful.tasks.shared.question_answering import AnswerMetrics
from heedful.tasks.shared.word_features import EncodedSentences, WordFeaturizer
from heedful.tasks.shared.word_model import WordModelConfig
from heedful.text.tokens import Span
from heedful.training.batching import iter_rows, map_in_batches
from heedful.training.weights import get_device, load_for_inference

_MAX_BATCH_TOKENS = 12_000


@dataclass(frozen=True, repr=False)
class Reader(TaskModel[Prediction, AnswerMetrics]):
    """Call it on a passage and a question with a blank, or on a list of such pairs."""

    network: nn.Module
    featurizer: WordFeaturizer

    def get_spec(self) -> ReadSpec:
        return ReadSpec()

    def predict_batch(
        self, inputs: Sequence[ClozeExample], options: ReadPredictOptions
    ) -> list[Prediction]:
        return self._predict_answers(inputs, self.encode_examples(inputs))

    def compute_metrics(
        self, examples: Sequence[ClozeExample], encodings: EncodedSentences
    ) -> AnswerMetrics:
        predictions = self._predict_answers(examples, encodings)
        return AnswerMetrics.from_credits(
            [
                prediction.output == example.entity_names[example.answer_id]
                for example, prediction in zip(examples, predictions, strict=True)
            ]
        )

    def encode_examples(self, examples: Sequence[ClozeExample]) -> EncodedSentences:
        sentences = collect_sentences(examples)
        return self.featurizer.encode_sentences(sentence.tokens for sentence in sentences)

    def run_network(
        self, examples: Sequence[ClozeExample], encodings: EncodedSentences
    ) -> tuple[Tensor, Tensor]:
        """Return log-probabilities [batch, entities], and the attention weights."""
        batch = ClozeBatch.from_examples(examples, encodings, get_device(self.network))
        output = self.network(batch)
        return output.compute_log_probs(batch), output.attention_weights

    @torch.no_grad()
    def _predict_answers(
        self, examples: Sequence[ClozeExample], encodings: EncodedSentences
    ) -> list[Prediction]:
        """A tie goes to the entity that the passage mentions first."""

        def process_batch(batch: list[ClozeExample]) -> Iterator[Prediction]:
            rows = iter_rows(self.run_network(batch, encodings)[0])
            for example, (log_probs,) in zip(batch, rows, strict=True):
                entity_ids = dict.fromkeys(example.entity_ids.tolist())
                candidate_ids = [entity_id for entity_id in entity_ids if entity_id != NO_ENTITY]
                yield ProbabilityPrediction.from_scores(
                    [example.entity_names[entity_id] for entity_id in candidate_ids],
                    np.exp(log_probs[candidate_ids]),
                    partial(self._build_maps, example),
                    example.question.text,
                )

        lengths = [example.token_count for example in examples]
        return map_in_batches(examples, lengths, _MAX_BATCH_TOKENS, process_batch)

    @torch.no_grad()
    def _build_maps(self, example: ClozeExample) -> AttentionMaps:
        weights = self.run_network([example], self.encode_examples([example]))[1][0].cpu().numpy()
        if len(weights) > 1:  # a row for each word of the question
            step_axis = _create_axis([example.question], "text")
        else:
            step_axis = Axis((example.question.text,) * len(weights))
        weights = weights[: len(step_axis), : example.token_count]
        passage_axis = _create_axis(example.passage, "passage")
        return {"attention": AttentionMap(weights, passage_axis, step_axis)}


def _create_axis(sentences: Sequence[AnonymizedSentence], kind: str) -> Axis:
    text, offset = " ".join(sentence.text for sentence in sentences), 0
    spans: list[Span] = []
    for sentence in sentences:
        spans += [(start + offset, end + offset) for start, end in sentence.spans]
        offset += len(sentence.text) + 1
    return Axis(tuple(text[start:end] for start, end in spans), kind, text, tuple(spans))


def load_reader(directory: ModelDirectory, device: str | None) -> Reader:
    config = directory.read_config(WordModelConfig, "config")
    featurizer = WordFeaturizer.load(directory, device)
    build_network = partial(create_network, config, featurizer)
    return Reader(load_for_inference(build_network, directory, device), featurizer)
