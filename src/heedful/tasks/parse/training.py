"""Training of a parser."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from heedful.errors import UsageError
from heedful.serialization.model_directory import serialize_arrays
from heedful.serialization.schema import JsonObject, encode_config
from heedful.tasks.parse.data import ParseExample, hash_question, read_entities, read_examples
from heedful.tasks.parse.entities import ENTITIES_FILE, EntityAnonymizer
from heedful.tasks.parse.forms import find_unspaced_pairs, tokenize_form
from heedful.tasks.parse.modeling import TABLES_FILE, ParserConfig
from heedful.tasks.parse.options import ParseTrainOptions
from heedful.tasks.parse.reranking import LexicalReranker
from heedful.tasks.shared.config import read_previous_config
from heedful.tasks.shared.copy_vocabulary import VOCABULARY_FILE, CopyVocabulary
from heedful.tasks.shared.ensemble_training import EnsembleTrainingModule
from heedful.tasks.shared.pointer_generator import Ensemble, get_models
from heedful.training.config import OptimizerConfig
from heedful.training.context import TrainingContext
from heedful.training.fingerprint import DataFingerprint, compute_fingerprint
from heedful.training.module import ModelArtifacts
from heedful.training.splitting import split_indices

_POINTER_OPTIMIZER = OptimizerConfig(learning_rate=4e-3, batch_size=600, weight_decay=0.1)
# seq2seq and seq2tree have no layer normalisation.
_LSTM_OPTIMIZER = OptimizerConfig(learning_rate=0.01, batch_size=600, weight_decay=0.6)
_MAX_VALIDATION_QUESTIONS = 300  # per model

type TokenPair = tuple[tuple[str, ...], tuple[str, ...]]  # an anonymised question and its form


def create_training_module(
    context: TrainingContext, options: ParseTrainOptions
) -> EnsembleTrainingModule:
    config = read_previous_config(context, ParserConfig, options) or _create_config(options)
    is_pointer, examples = config.architecture == "pointer", read_examples(context.data_paths)
    if context.resume_checkpoint and options.entities is None:
        anonymizer = EntityAnonymizer.load(context.resume_checkpoint)
    else:
        anonymizer = EntityAnonymizer.fit(read_entities(options.entities or ()), examples)
    pairs = _anonymize_examples(anonymizer, examples)
    vocabulary = CopyVocabulary.from_counts(
        Counter(word for question, _ in pairs for word in question),
        Counter(token for _, form in pairs for token in form),
        min_input_count=2,
        min_output_count=1,
        use_copying=is_pointer,
    )
    network = config.create_network(vocabulary)
    models = get_models(network)

    validation_pairs = []
    if context.validation_paths:
        validation_pairs = _anonymize_examples(anonymizer, read_examples(context.validation_paths))
        indices = np.arange(len(pairs) + len(validation_pairs))
        splits = [(indices[: len(pairs)], indices[len(pairs) :])] * len(models)
    else:
        splits = _split_into_folds([question for question, _ in pairs], len(models))
    encoded = [vocabulary.encode_example(*pair) for pair in (*pairs, *validation_pairs)]
    training_sets, validation_sets = [], []
    for model, (training_indices, validation_indices) in zip(models, splits, strict=True):
        training_sets.append((model, [encoded[index] for index in training_indices]))
        validation_examples = [encoded[index] for index in validation_indices]
        validation_sets.append((Ensemble([model]), validation_examples))

    tables = {"question_hashes": np.unique([hash_question(question) for question, _ in examples])}
    if is_pointer:
        reranker = LexicalReranker.train(vocabulary.all_words, pairs)
        tables |= {"pair_keys": reranker.pair_keys, "probabilities": reranker.probabilities}
    settings: JsonObject = {
        "config": encode_config(config),
        "vocabulary": encode_config(vocabulary.config),
        "unspaced_pairs": find_unspaced_pairs(form for _, form in examples),
        "max_form_length": max(len(form) for _, form in pairs),
    }
    files = {
        VOCABULARY_FILE: vocabulary.all_words.to_bytes(),
        ENTITIES_FILE: anonymizer.to_bytes(),
        TABLES_FILE: serialize_arrays(tables),
    }
    fingerprint = DataFingerprint(
        compute_fingerprint([repr(pairs)]), compute_fingerprint([repr(validation_pairs)])
    )
    return EnsembleTrainingModule(
        context,
        ModelArtifacts(network, fingerprint, settings, files),
        _POINTER_OPTIMIZER if is_pointer else _LSTM_OPTIMIZER,
        training_sets,
        validation_sets,
    )


def _create_config(options: ParseTrainOptions) -> ParserConfig:
    is_pointer = options.architecture == "pointer"
    if is_pointer and options.attention == "none":
        raise UsageError(
            f"{options.format_value('attention')} requires"
            f" {options.format_name('architecture', 'seq2seq')} or"
            f" {options.format_name('architecture', 'seq2tree')}: a pointer copies by attention"
        )
    return ParserConfig(
        architecture=options.architecture,
        hidden_size=options.hidden_size or 128,
        dropout=options.resolve_dropout(0.3 if is_pointer else 0.4),
        attention=options.attention,
    )


def _anonymize_examples(
    anonymizer: EntityAnonymizer, examples: Sequence[ParseExample]
) -> list[TokenPair]:
    pairs = []
    for example in examples:
        question = anonymizer.anonymize_question(example.question)
        form = anonymizer.anonymize_form(example.form, question)
        pairs.append((tuple(question.words), tuple(tokenize_form(form))))
    return pairs


def _split_into_folds(
    questions: Sequence[tuple[str, ...]], model_count: int
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return training and validation indices for each model.

    Each model is validated on different rare questions, so the ensemble trains on all of them.
    """
    counts = Counter(questions)
    rarest_first = sorted(counts, key=lambda words: (counts[words], hash_question(" ".join(words))))
    rank_by_question = {question: rank for rank, question in enumerate(rarest_first)}
    ranks = np.array([rank_by_question[question] for question in questions])
    fold_size = min(len(counts) // 20, _MAX_VALIDATION_QUESTIONS)
    if not fold_size:
        return [split_indices(ranks, ranks[:0], _MAX_VALIDATION_QUESTIONS)] * model_count
    return [
        split_indices(ranks, np.flatnonzero(ranks // fold_size == fold), _MAX_VALIDATION_QUESTIONS)
        for fold in range(model_count)
    ]
