"""Suggesting and checking function names with a trained model."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cached_property, partial

from heedful.generation.beam_search import LogitsProcessor
from heedful.models.seq2seq import Seq2Seq
from heedful.serialization.model_directory import ModelDirectory
from heedful.tasks.name.constraints import NameConstraints
from heedful.tasks.name.features import NamingInput, TokenizedFunction
from heedful.tasks.name.functions import Function, extract_first_function
from heedful.tasks.name.metrics import NamingMetrics
from heedful.tasks.name.options import DEFAULT_THRESHOLD, NamePredictOptions
from heedful.tasks.name.project import Project
from heedful.tasks.name.results import FunctionNamePrediction
from heedful.tasks.name.subtokens import SELF
from heedful.tasks.predictor import TaskModel
from heedful.tasks.shared.pointer_generator import (
    Ensemble,
    HypothesisScorer,
    ScoringOutput,
    get_models,
)
from heedful.text.files import StrPath
from heedful.text.tokens import normalize_nfc
from heedful.training.weights import load_for_inference
lazy from heedful.tasks.name import mismatch_detection
lazy from heedful.tasks.name.spec import NameSpec

_SUGGESTION_COUNT = 5
_MAX_NAME_LENGTH = 10  # subtokens
_PRUNING_THRESHOLD = 6.0


class FunctionNamePredictor(TaskModel[FunctionNamePrediction, NamingMetrics]):
    """Call it on the source code of a function, or on a list of them."""

    def __init__(
        self, project: Project, models: Sequence[Seq2Seq], validation_perplexity: float
    ) -> None:
        self.project, self.models = project, models
        self.validation_perplexity = validation_perplexity
        self.constraints = NameConstraints(project.vocabulary)

    @classmethod
    def load(cls, directory: ModelDirectory, device: str | None) -> FunctionNamePredictor:
        project = Project.load(directory)
        create_network = partial(project.config.create_network, project.vocabulary.config)
        models = get_models(load_for_inference(create_network, directory, device))
        metrics = directory.read_config(dict[str, float], "training.validation_metrics")
        return cls(project, models, metrics.get("perplexity", 1))

    def get_spec(self) -> NameSpec:
        return NameSpec()

    def suggest(self, *paths: StrPath) -> list[FunctionNamePrediction]:
        """Return a prediction for each function in these files and directories."""
        return self.predict_files(*paths)

    def check(
        self, *paths: StrPath, threshold: float = DEFAULT_THRESHOLD
    ) -> list[FunctionNamePrediction]:
        """Return the functions whose `doubt` is at least `threshold`, in descending order of it."""
        return self.predict_files(*paths, check=True, threshold=threshold)

    def predict_batch(
        self, inputs: Sequence[Function | str], options: NamePredictOptions
    ) -> list[FunctionNamePrediction]:
        """A string is source code, of which the first function is named."""
        language = options.language or self.project.language
        functions = [
            extract_first_function(normalize_nfc(item), language) if isinstance(item, str) else item
            for item in inputs
        ]
        return self.predict_names(list(map(TokenizedFunction.from_function, functions)))

    def predict_names(self, functions: Sequence[TokenizedFunction]) -> list[FunctionNamePrediction]:
        inputs = self.project.create_inputs(functions)
        if self.models:
            return self._map_by_fold(self._generate_names, inputs)
        neighbor_lists = self.project.iter_neighbors(functions, _SUGGESTION_COUNT)
        return list(map(FunctionNamePrediction, inputs, neighbor_lists, strict=True))

    def detect_mismatches(
        self, functions: Sequence[Function], threshold: float
    ) -> list[FunctionNamePrediction]:
        """Return the functions whose name is wrong with a probability of at least `threshold`.

        A function that uses its own name, as when it delegates, is assumed to be named correctly.
        """
        tokenized_functions = map(TokenizedFunction.from_function, functions)
        inputs = self.project.create_inputs(
            [tokenized for tokenized in tokenized_functions if SELF not in tokenized.body]
        )
        detector, candidates, candidate_features = self._mismatch_detector, [], []
        all_scores = self._map_by_fold(_score_current_names, inputs)
        for naming_input, scores in zip(inputs, all_scores, strict=True):
            features = detector.compute_features(naming_input, scores.log_probs)
            # Beam search is needed only if some suggestions could reach the threshold.
            upper_bound = features | mismatch_detection.UPPER_BOUND_FEATURES
            if detector.compute_probability(upper_bound) >= threshold:
                candidates.append(naming_input)
                candidate_features.append(features)
        mismatches, predictions = [], self._map_by_fold(self._generate_names, candidates)
        for prediction, features in zip(predictions, candidate_features, strict=True):
            features |= mismatch_detection.compute_suggestion_features(
                prediction.naming_input.tokenized.name_subtokens, prediction.scored_names
            )
            prediction.mismatch_features = features
            prediction.doubt = detector.compute_probability(features)
            if prediction.doubt >= threshold and prediction.output != prediction.name:
                mismatches.append(prediction)
        return mismatches

    @cached_property
    def _mismatch_detector(self) -> mismatch_detection.MismatchDetector:
        return mismatch_detection.MismatchDetector(self.project, self.validation_perplexity)

    def _map_by_fold[ResultT](
        self,
        process_inputs: Callable[[Ensemble, list[NamingInput]], list[ResultT]],
        inputs: Sequence[NamingInput],
    ) -> list[ResultT]:
        """Process each input with the ensemble of the models that were not trained on it."""
        indices_by_fold = defaultdict(list)
        for index, naming_input in enumerate(inputs):
            indices_by_fold[self.project.get_fold(naming_input.tokenized)].append(index)
        results: dict[int, ResultT] = {}
        for fold, indices in indices_by_fold.items():
            ensemble = Ensemble(self.models if fold is None else [self.models[fold]])
            fold_results = process_inputs(ensemble, [inputs[index] for index in indices])
            results.update(zip(indices, fold_results, strict=True))
        return [results[index] for index in range(len(inputs))]

    def _generate_names(
        self, ensemble: Ensemble, inputs: list[NamingInput]
    ) -> list[FunctionNamePrediction]:
        def create_processor(indices: list[int]) -> LogitsProcessor:
            return self.constraints.create_processor([inputs[index].words for index in indices])

        examples = [naming_input.example for naming_input in inputs]
        beams = ensemble.generate_hypotheses(
            examples, _SUGGESTION_COUNT, _PRUNING_THRESHOLD, _MAX_NAME_LENGTH, create_processor
        )
        predictions, convert_ids = [], self.project.vocabulary.convert_ids_to_tokens
        for naming_input, beam in zip(inputs, beams, strict=True):
            beam.sort(key=lambda hypothesis: -hypothesis.total_log_prob)
            scored_names = [
                (convert_ids(name.token_ids, naming_input.words), math.exp(name.total_log_prob))
                for name in beam
            ]
            best_ids = beam[0].token_ids if beam else []
            score_best_name = HypothesisScorer(ensemble, naming_input.example, best_ids)
            predictions.append(FunctionNamePrediction(naming_input, scored_names, score_best_name))
        return predictions


def _score_current_names(ensemble: Ensemble, inputs: list[NamingInput]) -> list[ScoringOutput]:
    return ensemble.score_examples([naming_input.example for naming_input in inputs])
