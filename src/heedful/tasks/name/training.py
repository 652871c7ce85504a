"""Training of a naming model."""

import logging
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

from heedful.errors import HeedfulError
from heedful.formats.parallel import join_display_names
from heedful.tasks.name.data import exclude_overrides, read_functions, require_functions
from heedful.tasks.name.features import TokenizedFunction
from heedful.tasks.name.functions import ClassHierarchy, get_module_name
from heedful.tasks.name.modeling import NamingConfig
from heedful.tasks.name.options import NameTrainOptions
from heedful.tasks.name.project import Project
from heedful.tasks.shared.config import read_previous_config
from heedful.tasks.shared.ensemble_training import EnsembleTrainingModule
from heedful.tasks.shared.pointer_generator import Ensemble, get_models
from heedful.text.files import StrPath
from heedful.training.config import OptimizerConfig
from heedful.training.context import TrainingContext
from heedful.training.fingerprint import DataFingerprint, compute_checksum, compute_fingerprint
from heedful.training.module import ModelArtifacts
from heedful.training.splitting import split_indices

logger = logging.getLogger(__name__)

_OPTIMIZER = OptimizerConfig(learning_rate=4e-3, batch_size=2400, weight_decay=0.1)
_MAX_VALIDATION_COUNT = 600  # functions that are held out; three times as many of `--valid`
_VALIDATION_RATIO = 12


def create_training_module(
    context: TrainingContext, options: NameTrainOptions
) -> EnsembleTrainingModule | ModelArtifacts:
    config = read_previous_config(context, NamingConfig, options)
    architecture = (config or options).architecture
    functions, hierarchy = _read_training_functions(context.data_paths, ClassHierarchy())
    validation_functions: list[TokenizedFunction] = []
    if context.validation_paths:
        validation_functions, _ = _read_training_functions(context.validation_paths, hierarchy)
        del validation_functions[3 * _MAX_VALIDATION_COUNT :]
    elif architecture != "tfidf":
        functions, validation_functions = _split_by_module(functions)
    logger.info("training on %d functions", len(functions))
    config = config or NamingConfig(
        architecture=architecture,
        hidden_size=options.hidden_size or (64 if len(functions) < 1500 else 128),
        dropout=options.resolve_dropout(0.25),
        body_only=options.body_only or architecture != "pointer",
    )
    project = Project.from_functions(config, functions, hierarchy)
    network = config.create_network(project.vocabulary.config)
    fingerprint = DataFingerprint(
        compute_fingerprint([project.function_hashes.data]),
        _compute_content_fingerprint([*functions, *validation_functions]),
    )
    artifacts = ModelArtifacts(
        network, fingerprint, project.serialize_settings(), project.serialize_files()
    )
    if not (models := get_models(network)):
        return artifacts

    inputs, training_sets = project.create_inputs(functions), []
    folds = [project.get_fold(tokenized) for tokenized in functions]
    for model_index, model in enumerate(models):
        examples = [
            naming_input.example
            for naming_input, fold in zip(inputs, folds, strict=True)
            if fold != model_index
        ]
        if not examples:
            paths = join_display_names(context.data_paths)
            raise HeedfulError(f"{paths}: too few distinct functions to train on")
        training_sets.append((model, examples))
    validation_examples = [item.example for item in project.create_inputs(validation_functions)]
    return EnsembleTrainingModule(
        context, artifacts, _OPTIMIZER, training_sets, [(Ensemble(models), validation_examples)]
    )


def _read_training_functions(
    paths: Sequence[StrPath], base_hierarchy: ClassHierarchy
) -> tuple[list[TokenizedFunction], ClassHierarchy]:
    functions, hierarchy = read_functions(paths)
    hierarchy = base_hierarchy | hierarchy
    functions = exclude_overrides(functions, hierarchy)
    require_functions(len(functions), paths, "to train on")
    return list(map(TokenizedFunction.from_function, functions)), hierarchy


def _compute_content_fingerprint(functions: Iterable[TokenizedFunction]) -> str:
    """Unlike the function hashes, this covers signatures, comments and token boundaries."""
    return compute_fingerprint(
        repr((function.name, function.scope, function.comment, words, boundary_ids, body_start))
        for function, words, boundary_ids, body_start in functions
    )


def _split_by_module(
    functions: Sequence[TokenizedFunction],
) -> tuple[list[TokenizedFunction], list[TokenizedFunction]]:
    """Hold out small modules, or else every twelfth function. Validate only on unseen bodies."""
    modules = [get_module_name(tokenized.function.path) for tokenized in functions]
    function_counts, held_out_modules = Counter(modules), set()
    capacity = min(_MAX_VALIDATION_COUNT, len(functions) // _VALIDATION_RATIO)
    for module in sorted(function_counts, key=lambda module: compute_checksum([module])):
        if function_counts[module] <= min(capacity, _MAX_VALIDATION_COUNT // 6):
            capacity -= function_counts[module]
            held_out_modules.add(module)
    if held_out_modules:
        is_held_out = np.array([module in held_out_modules for module in modules])
    else:
        is_held_out = np.arange(1, len(functions) + 1) % _VALIDATION_RATIO == 0
    body_hashes = np.array([tokenized.body_hash for tokenized in functions])
    is_unseen = ~np.isin(body_hashes, body_hashes[~is_held_out])
    training_indices, validation_indices = split_indices(
        is_held_out.astype(int),
        np.flatnonzero(is_unseen)[:_MAX_VALIDATION_COUNT],
        _MAX_VALIDATION_COUNT,
    )
    return (
        [functions[index] for index in training_indices],
        [functions[index] for index in validation_indices],
    )
