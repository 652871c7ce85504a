"""A trained memory network."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import nn

from heedful.evidence import AttentionMap, Axis
from heedful.serialization.model_directory import ModelDirectory
from heedful.tasks.memory.batch import StoryCollator
from heedful.tasks.memory.data import StoryExample
from heedful.tasks.memory.metrics import MemoryMetrics
from heedful.tasks.memory.modeling import RESTART_BUFFER, MemoryConfig, create_network
from heedful.tasks.memory.options import MemoryPredictOptions
from heedful.tasks.memory.spec import MemorySpec
from heedful.tasks.predictor import TaskModel
from heedful.tasks.shared.prediction import AttentionMaps, Prediction
from heedful.tasks.shared.probability import ProbabilityPrediction
from heedful.text.vocabulary import Vocabulary
from heedful.training.batching import iter_rows, map_in_batches
from heedful.training.weights import get_device, load_for_inference

VOCABULARY_FILE = "words.json"

_CANDIDATE_COUNT = 5
_FIRST_WORD_ID = 2  # after the special tokens, which are never answers
_MAX_BATCH_SENTENCES = 2000


@dataclass(frozen=True, repr=False)
class MemoryQuestionAnswerer(TaskModel[Prediction, MemoryMetrics]):
    """Call it on a story and a question, or on a list of such pairs."""

    network: nn.Module
    collator: StoryCollator

    def get_spec(self) -> MemorySpec:
        return MemorySpec()

    def predict_batch(
        self, inputs: Sequence[StoryExample], options: MemoryPredictOptions
    ) -> list[Prediction]:
        predictions, restart = [], int(self.network.get_buffer(RESTART_BUFFER))
        for example, (probabilities, weights) in zip(inputs, self.run_network(inputs), strict=True):
            ranking = np.argsort(-probabilities[restart, _FIRST_WORD_ID:], kind="stable")
            token_ids = _FIRST_WORD_ID + ranking[:_CANDIDATE_COUNT]
            predictions.append(
                ProbabilityPrediction.from_scores(
                    [self.collator.vocabulary.words[token_id] for token_id in token_ids],
                    probabilities[restart, token_ids],
                    partial(_build_maps, example.story, weights[restart]),
                    example.question,
                )
            )
        return predictions

    @torch.no_grad()
    def run_network(self, examples: Sequence[StoryExample]) -> list[tuple[np.ndarray, ...]]:
        """Return probabilities [restarts, vocab_size] and weights [restarts, hops, sentences]."""
        device = get_device(self.network)

        def process_batch(batch: list[StoryExample]) -> Iterator[tuple[np.ndarray, ...]]:
            logits, weights = self.network(self.collator.collate_examples(batch, device))
            return iter_rows(logits.softmax(-1), weights)

        lengths = [len(example.story) for example in examples]
        return map_in_batches(examples, lengths, _MAX_BATCH_SENTENCES, process_batch)


def _build_maps(story: tuple[str, ...], weights: np.ndarray) -> AttentionMaps:
    """`weights` [hops, sentences] is newest first, and may omit the oldest sentences."""
    weights = weights[:, : len(story)]
    weights = np.pad(weights, ((0, 0), (0, len(story) - weights.shape[1])))
    hop_axis = Axis(tuple(f"hop {index + 1}" for index in range(len(weights))))
    return {"attention": AttentionMap(weights[:, ::-1], Axis(story, "sentences"), hop_axis)}


def load_vocabulary(directory: ModelDirectory) -> Vocabulary:
    return Vocabulary.from_bytes(directory.read_bytes(VOCABULARY_FILE))


def load_question_answerer(directory: ModelDirectory, device: str | None) -> MemoryQuestionAnswerer:
    config, vocabulary = directory.read_config(MemoryConfig, "config"), load_vocabulary(directory)
    network = load_for_inference(
        partial(create_network, config, len(vocabulary)), directory, device
    )
    return MemoryQuestionAnswerer(network, StoryCollator(vocabulary))
