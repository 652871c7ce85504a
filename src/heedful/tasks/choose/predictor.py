"""A trained multiple-choice model."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, pairwise

import numpy as np
import torch
from torch import nn

from heedful.evidence import AttentionMap, Axis
from heedful.serialization.model_directory import ModelDirectory
from heedful.tasks.choose.batch import ChoiceBatch, ChoiceOutput
from heedful.tasks.choose.data import ChoiceExample, collect_sentences
from heedful.tasks.choose.modeling import create_network
from heedful.tasks.choose.options import ChoosePredictOptions
from heedful.tasks.choose.spec import ChooseSpec
from heedful.tasks.predictor import TaskModel
from heedful.tasks.shared.prediction import AttentionMaps, Prediction
from heedful.tasks.shared.question_answering import AnswerMetrics
from heedful.tasks.shared.word_features import EncodedSentences, WordFeaturizer
from heedful.tasks.shared.word_model import WordModelConfig
from heedful.text.passages import Passage
from heedful.training.batching import iter_rows, map_in_batches
from heedful.training.weights import get_device, load_for_inference

_MAX_BATCH_TOKENS = 6000
_TIE_TOLERANCE = 1e-5


class ChoicePrediction(Prediction):
    @property
    def score_description(self) -> str:
        return "The passage's support for the option, on the model's own scale. Higher is better."


@dataclass(frozen=True, repr=False)
class MultipleChoicePredictor(TaskModel[Prediction, AnswerMetrics]):
    """Call it on a passage, a question and its options, or on a list of such triples."""

    network: nn.Module
    featurizer: WordFeaturizer

    def get_spec(self) -> ChooseSpec:
        return ChooseSpec()

    def predict_batch(
        self, inputs: Sequence[ChoiceExample], options: ChoosePredictOptions
    ) -> list[Prediction]:
        return self._score_options(inputs, self.encode_examples(inputs))

    def compute_metrics(
        self, examples: Sequence[ChoiceExample], encodings: EncodedSentences
    ) -> AnswerMetrics:
        """Tied options share the credit, as in MCTest's own scoring."""
        credits, predictions = [], self._score_options(examples, encodings)
        for example, prediction in zip(examples, predictions, strict=True):
            min_score = prediction.score - _TIE_TOLERANCE
            best_options = [text for text, score in prediction.candidates if score > min_score]
            answer = example.options[example.answer_index]
            credits.append(best_options.count(answer) / len(best_options))
        return AnswerMetrics.from_credits(credits)

    def encode_examples(self, examples: Sequence[ChoiceExample]) -> EncodedSentences:
        return self.featurizer.encode_sentences(collect_sentences(examples))

    def run_network(
        self, examples: Sequence[ChoiceExample], encodings: EncodedSentences
    ) -> ChoiceOutput:
        """The padding after a question's last option scores -inf."""
        batch = ChoiceBatch.from_examples(examples, encodings, get_device(self.network))
        output = self.network(batch)
        return output._replace(scores=output.mask_scores(batch))

    @torch.no_grad()
    def _score_options(
        self, examples: Sequence[ChoiceExample], encodings: EncodedSentences
    ) -> list[Prediction]:
        def process_batch(batch: list[ChoiceExample]) -> Iterator[Prediction]:
            output = self.run_network(batch, encodings)
            rows = iter_rows(output.scores, *output.attention_weights.values())
            for example, (scores, *weights) in zip(batch, rows, strict=True):
                named_weights = dict(zip(output.attention_weights, weights, strict=True))
                build_maps = partial(_build_maps, example, scores, named_weights)
                yield ChoicePrediction.from_scores(
                    example.options, scores, build_maps, example.question
                )

        lengths = [example.token_count for example in examples]
        return map_in_batches(examples, lengths, _MAX_BATCH_TOKENS, process_batch)


def _build_maps(
    example: ChoiceExample, scores: np.ndarray, weights: Mapping[str, np.ndarray]
) -> AttentionMaps:
    order = np.argsort(-scores[: len(example.options)], kind="stable")
    sentence_axis = _create_sentence_axis(example.passage)
    option_axis = Axis(tuple(example.options[index] for index in order))
    values = {"score": scores[order].tolist()}
    return {
        map_name: AttentionMap(
            rows[order, : len(sentence_axis)], sentence_axis, option_axis, values=values
        )
        for map_name, rows in weights.items()
    }


def _create_sentence_axis(passage: Passage) -> Axis:
    text, token_spans = passage.document.text, passage.document.spans
    boundaries = pairwise(accumulate(map(len, passage.sentences), initial=0))
    spans = tuple((token_spans[start][0], token_spans[end - 1][1]) for start, end in boundaries)
    return Axis(tuple(text[start:end] for start, end in spans), "passage", text, spans)


def load_choice_predictor(directory: ModelDirectory, device: str | None) -> MultipleChoicePredictor:
    config = directory.read_config(WordModelConfig, "config")
    featurizer = WordFeaturizer.load(directory, device)
    network = load_for_inference(partial(create_network, config, featurizer), directory, device)
    return MultipleChoicePredictor(network, featurizer)
