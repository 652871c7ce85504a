"""Parsing with a trained model."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from heedful.generation.beam_search import Hypothesis, LogitsProcessor
from heedful.serialization.model_directory import ModelDirectory
from heedful.tasks.parse.constraints import create_form_processor
from heedful.tasks.parse.data import MAX_TOKENS
from heedful.tasks.parse.entities import AnonymizedQuestion, Entity, EntityAnonymizer
from heedful.tasks.parse.forms import compute_separators
from heedful.tasks.parse.metrics import ParseMetrics
from heedful.tasks.parse.modeling import TABLES_FILE, ParserConfig
from heedful.tasks.parse.options import ParsePredictOptions
from heedful.tasks.parse.reranking import LexicalReranker
from heedful.tasks.parse.results import ParseResult
from heedful.tasks.predictor import TaskModel
from heedful.tasks.shared.copy_vocabulary import CopyVocabulary
from heedful.tasks.shared.pointer_generator import Ensemble, HypothesisScorer, get_models
from heedful.text.tokens import Sentence
from heedful.training.weights import load_for_inference
lazy from heedful.tasks.parse.spec import ParseSpec

logger = logging.getLogger(__name__)

_PRUNING_THRESHOLD = 7.0
_RERANKER_WEIGHT = 0.6  # relative to the networks' log-probability


@dataclass(frozen=True, eq=False, repr=False)
class Parser(TaskModel[ParseResult, ParseMetrics]):
    """Call it on a question, or on a list of questions."""

    ensemble: Ensemble
    vocabulary: CopyVocabulary
    anonymizer: EntityAnonymizer
    reranker: LexicalReranker | None
    unspaced_pairs: list[str]
    max_form_length: int  # in the training data
    question_hashes: np.ndarray  # of the training data

    @classmethod
    def load(cls, directory: ModelDirectory, device: str | None) -> Parser:
        config = directory.read_config(ParserConfig, "config")
        vocabulary, tables = CopyVocabulary.load(directory), directory.read_arrays(TABLES_FILE)
        network = load_for_inference(partial(config.create_network, vocabulary), directory, device)
        reranker = None
        if "pair_keys" in tables:
            reranker = LexicalReranker(tables["pair_keys"], tables["probabilities"])
        return cls(
            Ensemble(get_models(network)),
            vocabulary,
            EntityAnonymizer.load(directory),
            reranker,
            directory.read_config(list[str], "unspaced_pairs"),
            directory.read_config(int, "max_form_length"),
            tables["question_hashes"],
        )

    def get_spec(self) -> ParseSpec:
        return ParseSpec()

    def with_entities(self, entities: Iterable[Entity]) -> Parser:
        """Return a parser that also recognises `entities`."""
        return replace(self, anonymizer=self.anonymizer.with_entities(entities))

    def predict_batch(
        self, texts: Sequence[str], options: ParsePredictOptions
    ) -> list[ParseResult]:
        questions = [self.anonymizer.anonymize_question(text) for text in texts]
        sources = [question.words for question in questions if _is_parsable(question)]
        max_length = 2 * self.max_form_length + 4

        def create_processor(indices: list[int]) -> LogitsProcessor:
            batch = [sources[index] for index in indices]
            marker_pattern = self.anonymizer.marker_pattern
            return create_form_processor(self.vocabulary, marker_pattern, batch, max_length)

        examples = [self.vocabulary.encode_example(words) for words in sources]
        beams = iter(
            self.ensemble.generate_hypotheses(
                examples, options.beam_size, _PRUNING_THRESHOLD, max_length, create_processor
            )
        )
        return [
            self._create_result(question, next(beams) if _is_parsable(question) else [])
            for question in questions
        ]

    def _create_result(self, question: AnonymizedQuestion, beam: list[Hypothesis]) -> ParseResult:
        if not beam:
            return _create_empty_result(question)
        best = max(beam, key=partial(self._compute_reranking_score, question))
        tokens = self.vocabulary.convert_ids_to_tokens(best.token_ids, question.words)
        form, spans = "", []
        separators = compute_separators(tokens, self.unspaced_pairs)
        for separator, token in zip(separators, tokens, strict=True):
            start = len(form) + len(separator)
            form += separator + self.anonymizer.restore_constants(token, question)
            spans.append((start, len(form)))
        example = self.vocabulary.encode_example(question.words)
        return ParseResult(
            question.sentence,
            Sentence(form, tuple(spans)),
            best.total_log_prob,
            HypothesisScorer(self.ensemble, example, best.token_ids),
        )

    def _compute_reranking_score(
        self, question: AnonymizedQuestion, hypothesis: Hypothesis
    ) -> float:
        if not self.reranker:
            return hypothesis.total_log_prob
        form = self.vocabulary.convert_ids_to_tokens(hypothesis.token_ids, question.words)
        lexical_score = self.reranker.score(self.vocabulary.all_words, question.words, form)
        return hypothesis.total_log_prob + _RERANKER_WEIGHT * lexical_score


def _is_parsable(question: AnonymizedQuestion) -> bool:
    return 0 < len(question.words) <= MAX_TOKENS


def _create_empty_result(question: AnonymizedQuestion) -> ParseResult:
    """Return a result with an empty form, and a warning unless the question is blank."""
    reason = None
    if question.words:
        reason = (
            "beam search found no valid form"
            if _is_parsable(question)
            else f"the question has {len(question.words)} tokens, and the limit is {MAX_TOKENS}"
        )
        logger.warning("no form for %.40r: %s", question.sentence.text, reason)
    return ParseResult(question.sentence, Sentence.from_text(""), failure_reason=reason)
