"""A trained algorithm learner."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import nn

from heedful.evidence import AttentionMap, Axis
from heedful.serialization.model_directory import ModelDirectory
from heedful.tasks.algorithm.metrics import AlgorithmMetrics, count_bit_errors
from heedful.tasks.algorithm.modeling import AlgorithmConfig, create_network
from heedful.tasks.algorithm.networks import SequenceOutput, count_leaves
from heedful.tasks.algorithm.options import MAX_ITEMS
from heedful.tasks.algorithm.problems import POP_ITEM, SequencePair
from heedful.tasks.algorithm.spec import AlgorithmSpec
from heedful.tasks.options import Options
from heedful.tasks.predictor import TaskModel
from heedful.tasks.shared.prediction import AttentionMaps, Prediction, compute_percentage
from heedful.training.batching import map_in_batches
from heedful.training.weights import get_device, load_for_inference

_MAX_OUTPUT_STEPS = 4 * MAX_ITEMS
_MAX_BATCH_COST = 1 << 20  # the sum of the inputs' squared lengths


class SequencePrediction(Prediction):
    @property
    def score_description(self) -> str:
        return "The log-probability of the output's bits. 0 is certain; higher is better."


@dataclass(frozen=True, repr=False)
class AlgorithmPredictor(TaskModel[Prediction, AlgorithmMetrics]):
    """Call it on a string of items, or on a list of such strings."""

    config: AlgorithmConfig
    network: nn.Module

    def get_spec(self) -> AlgorithmSpec:
        return AlgorithmSpec()

    def predict_batch(self, inputs: Sequence[list[str]], options: Options) -> list[Prediction]:
        predictions: list[Prediction] = []
        for items, logits in zip(inputs, self._compute_logits(inputs), strict=True):
            outputs = self._decode_items(logits)
            log_prob = -float(np.logaddexp(0, -abs(logits[: len(outputs) + 1])).sum())
            build_maps = partial(self._build_maps, items, outputs)
            predictions.append(
                SequencePrediction([(" ".join(outputs), log_prob)], build_maps, " ".join(items))
            )
        return predictions

    def compute_metrics(self, pairs: Sequence[SequencePair]) -> AlgorithmMetrics:
        codec, is_correct, error_count, bit_count = self.config.output_codec, [], 0, 0
        all_logits = self._compute_logits([inputs for inputs, _ in pairs])
        for (_, targets), logits in zip(pairs, all_logits, strict=True):
            is_correct.append(self._decode_items(logits) == targets)
            error_count += count_bit_errors(logits, targets, codec)
            bit_count += len(targets) * (codec.bit_count - 1)
        error_percentage = 100 * error_count / max(bit_count, 1)
        return AlgorithmMetrics(compute_percentage(is_correct), error_percentage, len(pairs))

    @torch.no_grad()
    def _run_network(self, sequences: Sequence[list[str]]) -> SequenceOutput:
        device, arrays = get_device(self.network), self.config.input_codec.encode_batch(sequences)
        inputs, mask = (torch.from_numpy(array).to(device) for array in arrays)
        step_count = mask.shape[1]
        if not self.config.is_online:
            step_count = math.ceil(self.config.max_length_ratio * step_count) + 2
        with torch.autocast(device.type, enabled=False):
            return self.network(inputs, mask, min(step_count, _MAX_OUTPUT_STEPS))

    def _compute_logits(self, sequences: Sequence[list[str]]) -> list[np.ndarray]:
        """Return [output steps, bits] for each sequence."""

        def process_batch(batch: list[list[str]]) -> list[np.ndarray]:
            if not batch[0]:
                return [np.zeros((0, self.config.output_codec.bit_count))] * len(batch)
            logits = self._run_network(batch).logits.cpu().numpy()
            if not self.config.is_online:
                return list(logits)
            return [
                steps[np.equal(items, POP_ITEM)] for steps, items in zip(logits, batch, strict=True)
            ]

        # The size of the memory follows the padded length, so a batch has one length.
        lengths = list(map(len, sequences))
        costs = [max(length**2, 1) for length in lengths]
        return map_in_batches(sequences, costs, _MAX_BATCH_COST, process_batch, lengths)

    def _decode_items(self, logits: np.ndarray) -> list[str]:
        if not self.config.is_online:
            logits = logits[: np.append(logits[:, 0] > 0, True).argmax()]  # up to the end bit
        return list(map(self.config.output_codec.decode_item, logits))

    def _build_maps(self, inputs: list[str], outputs: list[str]) -> AttentionMaps:
        if not inputs:
            return {"attention": AttentionMap(np.zeros((0, 0)), Axis(()), Axis(()))}
        step_labels, maps = self._create_step_labels(inputs, outputs), {}
        for map_name, batch_weights in self._run_network([inputs]).attention_weights.items():
            weights = batch_weights[0, : len(step_labels)].cpu().numpy()
            if map_name == "path":
                weights, position_axis = weights[:, 1:], self._create_tree_axis(inputs)
            elif map_name == "attention":
                position_axis = Axis((*inputs, "end")[: weights.shape[1]])
            else:
                position_axis = Axis(tuple(map(str, range(weights.shape[1]))), "cells")
            maps[map_name] = AttentionMap(weights, position_axis, Axis(step_labels[: len(weights)]))
        return maps

    def _create_step_labels(self, inputs: list[str], outputs: list[str]) -> tuple[str, ...]:
        labels = inputs if self.config.is_online else [*outputs, "end"]
        if self.config.architecture == "ntm" and not self.config.is_online:
            input_labels = [f"in {item}" for item in (*inputs, "end")]
            labels = input_labels + [f"out {label}" for label in labels]
        silent_accesses = ["·"] * (self.config.accesses_per_output - 1)
        return tuple(step for label in labels for step in (*silent_accesses, label))

    def _create_tree_axis(self, inputs: list[str]) -> Axis:
        leaf_count = count_leaves(len(inputs))
        leaf_labels = [] if self.config.is_online else inputs
        padding = [""] * (leaf_count - len(leaf_labels))
        return Axis((*[""] * (leaf_count - 1), *leaf_labels, *padding), "tree")


def load_algorithm_predictor(directory: ModelDirectory, device: str | None) -> AlgorithmPredictor:
    config = directory.read_config(AlgorithmConfig, "config")
    network = load_for_inference(partial(create_network, config), directory, device)
    return AlgorithmPredictor(config, network)
