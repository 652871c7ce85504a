"""A complete task that trains in milliseconds: a linear classifier of lines of `x y label`."""

from dataclasses import dataclass
from functools import partial
from random import Random

import torch
from torch import nn
from torch.nn import functional

from heedful.serialization.schema import declare_field, encode_config
from heedful.tasks.interface import CommandHelp
from heedful.tasks.options import Options, declare_option
from heedful.tasks.predictor import TaskModel
from heedful.tasks.shared.config import read_previous_config
from heedful.tasks.shared.options import NetworkTrainOptions
from heedful.tasks.shared.prediction import DataclassMetrics, Prediction, compute_percentage
from heedful.tasks.spec import TaskSpec
from heedful.text.files import read_lines, stream_lines
from heedful.training.config import OptimizerConfig
from heedful.training.examples import ExampleTrainingModule
from heedful.training.fingerprint import DataFingerprint, compute_fingerprint
from heedful.training.module import ACCURACY, ModelArtifacts
from heedful.training.splitting import split_train_validation
from heedful.training.weights import get_device, load_for_inference


def generate_lines(count=200):
    rng = Random(0)
    points = [(rng.uniform(-1, 1), rng.uniform(-1, 1)) for _ in range(count)]
    return [f"{x:.3f} {y:.3f} {int(x > y)}" for x, y in points]


def read_examples(paths):
    return [tuple(map(float, line.split())) for path in paths for line in read_lines(path)]


@dataclass(frozen=True, kw_only=True)
class ToyPredictOptions(Options):
    decision_threshold: float = declare_option(
        0.5, "The least probability of class 1.", keyword="cut_off", above=0, below=1, serve=True
    )
    check: bool = declare_option(False, "Exit with 1 if there is any result.", files_only=True)


@dataclass(frozen=True)
class ToyConfig:
    hidden_size: int = declare_field("hidden_size")
    dropout: float = declare_field("dropout")


@dataclass(frozen=True)
class ToyMetrics(DataclassMetrics):
    accuracy: float


def create_network(config):
    size = config.hidden_size
    return nn.Sequential(nn.Linear(2, size), nn.Dropout(config.dropout), nn.Linear(size, 1))


@dataclass(frozen=True)
class ToyPredictor(TaskModel):
    network: nn.Module

    def get_spec(self):
        return ToySpec()

    def compute_logits(self, examples):
        points = torch.tensor([example[:2] for example in examples])
        return self.network(points.to(get_device(self.network)))[:, 0].float()

    def predict_batch(self, inputs, options):
        return [
            Prediction([(str(int(probability > options.decision_threshold)), probability)], dict)
            for probability in self.compute_logits(inputs).sigmoid().tolist()
        ]

    def compute_metrics(self, examples):
        predictions = zip(examples, self.compute_logits(examples).tolist(), strict=True)
        return ToyMetrics(compute_percentage((logit > 0) == row[2] for row, logit in predictions))


class ToyTrainingModule(ExampleTrainingModule):
    def __init__(self, context, options):
        config = read_previous_config(context, ToyConfig, options) or ToyConfig(
            options.hidden_size or 8, options.resolve_dropout(0.1)
        )
        examples = read_examples(context.data_paths)
        fingerprint = DataFingerprint(
            compute_fingerprint(repr(example[:2]) for example in examples),
            compute_fingerprint(repr(example[2]) for example in examples),
        )
        examples, self.validation_examples = split_train_validation(
            context, examples, read_examples, lambda example: repr(example[:2])
        )
        self.predictor = ToyPredictor(create_network(config))
        super().__init__(
            ModelArtifacts(self.predictor.network, fingerprint, {"config": encode_config(config)}),
            context.resolve_optimizer_config(OptimizerConfig(0.05, 16, 0.01)),
            ACCURACY,
            steps_per_epoch=10,
            unit="points",
        )
        self.set_examples(examples, context.seed)

    def compute_example_loss(self, examples):
        logits = self.predictor.compute_logits(examples)
        labels = logits.new_tensor([example[2] for example in examples])
        return functional.binary_cross_entropy_with_logits(logits, labels, reduction="sum")

    def compute_validation_metrics(self):
        return self.predictor.compute_metrics(self.validation_examples).to_json()


class ToySpec(TaskSpec):
    name, summary = "toy", "Classify points."
    train_options, predict_options = NetworkTrainOptions, ToyPredictOptions
    evaluate_options = Options
    input_fields = {"text": str}  # noqa: RUF012
    train_help = run_help = evaluate_help = CommandHelp("A point on each line.", "heedful toy")

    def create_training_module(self, context, options):
        return ToyTrainingModule(context, options)

    def load_predictor(self, directory, device):
        build_network = partial(create_network, directory.read_config(ToyConfig, "config"))
        return ToyPredictor(load_for_inference(build_network, directory, device))

    def parse_input(self, predictor, fields):
        return tuple(map(float, fields[0].split()))

    def read_inputs(self, predictor, paths, options):
        for lines in stream_lines(paths):
            yield [self.parse_input(predictor, [line]) for line in lines]

    def evaluate_model(self, predictor, paths, options):
        return predictor.compute_metrics(read_examples(paths))

    def get_exit_status(self, result_count, options):
        return int(options.check and result_count > 0)
