"""Training a ranker on labelled candidates."""

from statistics import fmean

import torch
from torch import Tensor

from heedful.errors import HeedfulError
from heedful.formats.parallel import join_display_names
from heedful.serialization.schema import encode_config
from heedful.tasks.rank.data import RankingExample, collect_sentences, read_examples
from heedful.tasks.rank.modeling import Bm25Model, create_network
from heedful.tasks.rank.options import RankTrainOptions
from heedful.tasks.rank.predictor import Ranker
from heedful.tasks.shared.word_model import create_featurizer, resolve_word_model_config
from heedful.training.config import OptimizerConfig
from heedful.training.context import TrainingContext
from heedful.training.examples import ExampleTrainingModule
from heedful.training.fingerprint import DataFingerprint, compute_fingerprint
from heedful.training.module import ModelArtifacts, SelectionMetric
from heedful.training.splitting import split_train_validation

_DEFAULT_OPTIMIZER = OptimizerConfig(learning_rate=2e-3, batch_size=12, weight_decay=0.1)
_DEFAULT_DROPOUT = 0.2
_MAX_SAMPLED_CANDIDATES = 50  # of each label, for one question in one step


def create_training_module(
    context: TrainingContext, options: RankTrainOptions
) -> RankTrainingModule | ModelArtifacts:
    default_size = 32 if options.architecture == "match" else 128
    config = resolve_word_model_config(
        context, options, options.architecture, default_size, _DEFAULT_DROPOUT
    )
    examples = read_examples(context.data_paths)
    sentences = collect_sentences(examples)
    featurizer = create_featurizer(context, options, sentences)
    network = create_network(config, featurizer)
    fingerprint = DataFingerprint(
        inputs=compute_fingerprint(map(repr, sentences)),
        labels=compute_fingerprint(repr(example.labels) for example in examples),
    )
    artifacts = ModelArtifacts(
        network, fingerprint, {"config": encode_config(config)}, featurizer.serialize_files()
    )
    if isinstance(network, Bm25Model):
        lengths = (len(tokens) for example in examples for tokens in example.candidate_tokens)
        network.average_length.fill_(fmean(lengths))
        return artifacts
    ranker = Ranker(network, featurizer)
    return RankTrainingModule(context, artifacts, ranker, config.architecture, examples)


class RankTrainingModule(ExampleTrainingModule[RankingExample]):
    def __init__(
        self,
        context: TrainingContext,
        artifacts: ModelArtifacts,
        ranker: Ranker,
        architecture: str,
        examples: list[RankingExample],
    ) -> None:
        examples, self.validation_examples = split_train_validation(
            context, examples, read_examples, lambda example: example.question
        )
        examples = [example for example in examples if not all(example.labels)]
        if not examples:
            raise HeedfulError(
                f"{join_display_names(context.data_paths)}: no question has a candidate with"
                " label 0 to learn from"
            )
        optimizer_config = context.resolve_optimizer_config(_DEFAULT_OPTIMIZER)
        super().__init__(
            artifacts,
            optimizer_config,
            SelectionMetric("map_percent"),
            steps_per_epoch=len(examples) // optimizer_config.batch_size,
            unit="questions",
        )
        self.set_examples(examples, context.seed)
        self.ranker, self.architecture = ranker, architecture
        self.sentences = ranker.featurizer.encode_sentences(
            collect_sentences([*examples, *self.validation_examples])
        )

    def compute_example_loss(self, examples: list[RankingExample]) -> Tensor:
        pairs, labels, candidate_counts = [], [], []
        for example in examples:
            indices = _sample_candidates(example)
            pairs += [
                (example.question_tokens, example.candidate_tokens[index]) for index in indices
            ]
            labels += [bool(example.labels[index]) for index in indices]
            candidate_counts.append(len(indices))
        scores = self.ranker.run_network(pairs, self.sentences).scores.float()
        is_positive = torch.tensor(labels, device=scores.device)
        losses = map(
            self._compute_question_loss,
            scores.split(candidate_counts),
            is_positive.split(candidate_counts),
            strict=True,
        )
        return torch.stack(list(losses)).sum()

    def _compute_question_loss(self, scores: Tensor, is_positive: Tensor) -> Tensor:
        """Return the cross-entropy, or the paper's hinge loss against the hardest negative."""
        if self.architecture == "match":
            return -scores.log_softmax(0)[is_positive].mean()
        margin = 0.2 if "lstm" in self.architecture else 0.5
        return (margin - scores[is_positive] + scores[~is_positive].max()).relu().mean()

    def compute_validation_metrics(self) -> dict[str, float]:
        metrics = self.ranker.compute_metrics(self.validation_examples, self.sentences)
        return {"map_percent": 100 * metrics.map}


def _sample_candidates(example: RankingExample) -> list[int]:
    """Return the indices of random negative candidates, then of random positive ones."""
    shuffled = torch.randperm(len(example.labels)).tolist()
    negatives = [index for index in shuffled if not example.labels[index]]
    positives = [index for index in shuffled if example.labels[index]]
    return negatives[:_MAX_SAMPLED_CANDIDATES] + positives[:_MAX_SAMPLED_CANDIDATES]
