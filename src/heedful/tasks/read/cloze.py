"""Cloze questions with anonymized entities, and their construction from text."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from heedful.errors import HeedfulError
from heedful.tasks.read.entities import BLANK_TOKEN, TaggedToken, is_blank, tag_entities
from heedful.text.passages import MAX_PASSAGE_TOKENS, Tokens, validate_token_count
from heedful.text.sentences import split_sentences
from heedful.text.tokens import Span, normalize_nfc, normalize_whitespace

NO_ENTITY = -1

_ENTITY_TOKEN = "X"  # replaces every mention in the network's input
_DISPLAYED_BLANK = "___"
# Limits for the questions that are generated from articles.
_MIN_CANDIDATES = 4
_CONTEXT_SENTENCES = 40  # on each side of the question
_MIN_QUESTION_TOKENS, _MAX_SENTENCE_TOKENS = 6, 200


class AnonymizedSentence(NamedTuple):
    text: str
    spans: Sequence[Span]
    tokens: Tokens
    entity_ids: np.ndarray  # [tokens]; NO_ENTITY for a token that is not a mention

    @classmethod
    def from_tagged_tokens(
        cls, text: str, tagged_tokens: Sequence[TaggedToken], entity_ids: dict[str, int]
    ) -> AnonymizedSentence:
        """Build a sentence, and add its new entity names to `entity_ids`."""
        tokens = tuple(
            _ENTITY_TOKEN if name else text[start:end] for (start, end), name in tagged_tokens
        )
        token_entity_ids = [
            entity_ids.setdefault(name, len(entity_ids)) if name else NO_ENTITY
            for _, name in tagged_tokens
        ]
        spans = [span for span, _ in tagged_tokens]
        return cls(text, spans, tokens, np.array(token_entity_ids, np.int64))

    def mask_token(self, index: int) -> AnonymizedSentence:
        """Return a copy in which the token at `index` is the blank."""
        blank_start, token_end = self.spans[index]
        blank_end = blank_start + len(_DISPLAYED_BLANK)
        shift = blank_end - token_end
        following_spans = ((start + shift, end + shift) for start, end in self.spans[index + 1 :])
        entity_ids = self.entity_ids.copy()
        entity_ids[index] = NO_ENTITY
        return AnonymizedSentence(
            self.text[:blank_start] + _DISPLAYED_BLANK + self.text[token_end:],
            [*self.spans[:index], (blank_start, blank_end), *following_spans],
            (*self.tokens[:index], BLANK_TOKEN, *self.tokens[index + 1 :]),
            entity_ids,
        )


@dataclass(frozen=True, eq=False)
class ClozeExample:
    passage: Sequence[AnonymizedSentence]
    question: AnonymizedSentence
    entity_names: Sequence[str]  # by entity id
    answer_id: int  # NO_ENTITY if the example is unlabeled
    group_key: str  # equal for the questions of one article, which are held out together

    @cached_property
    def token_count(self) -> int:
        """The length of the passage."""
        return sum(len(sentence.tokens) for sentence in self.passage)

    @property
    def entity_ids(self) -> np.ndarray:
        """The entity id of each token of the passage."""
        return np.concatenate([sentence.entity_ids for sentence in self.passage])


def collect_sentences(examples: Sequence[ClozeExample]) -> list[AnonymizedSentence]:
    """List every sentence. A sentence object that examples share occurs once."""
    sentences = {
        id(sentence): sentence
        for example in examples
        for sentence in (*example.passage, example.question)
    }
    return list(sentences.values())


def create_example(
    sentences: Sequence[str],
    tagged_sentences: Sequence[Sequence[TaggedToken]],
    answer: str | None,
    location: str,
    display_names: Mapping[str, str] = frozendict(),
) -> ClozeExample:
    """Validate and build an example. The last of `sentences` is the question."""
    entity_ids: dict[str, int] = {}
    *passage, question = (
        AnonymizedSentence.from_tagged_tokens(text, tagged_tokens, entity_ids)
        for text, tagged_tokens in zip(sentences, tagged_sentences, strict=True)
    )
    passage_tokens = [token for sentence in passage for token in sentence.tokens]
    validate_token_count("passage", passage_tokens, location, MAX_PASSAGE_TOKENS)
    validate_token_count("question", question.tokens, location)
    blank_indices = [index for index, token in enumerate(question.tokens) if is_blank(token)]
    if len(blank_indices) != 1:
        raise HeedfulError(
            f"{location}the question must have one blank, written ___, not {len(blank_indices)}"
        )
    candidate_count = 1 + max(int(sentence.entity_ids.max()) for sentence in passage)
    if not candidate_count:
        raise HeedfulError(f"{location}the passage has no names to choose from")
    answer_id = NO_ENTITY if answer is None else entity_ids.get(answer, candidate_count)
    if answer_id >= candidate_count:
        raise HeedfulError(f"{location}the answer {answer!r} is not a name in the passage")
    entity_names = [display_names.get(name, name) for name in entity_ids]
    question = question.mask_token(blank_indices[0])
    return ClozeExample(passage, question, entity_names, answer_id, passage[0].text)


def parse_example(
    passage: str, question: str, answer: str | None = None, location: str = ""
) -> ClozeExample:
    """Build an example from plain text. `answer` may be any mention of its entity."""
    validate_token_count("passage", passage.split(), location, MAX_PASSAGE_TOKENS)
    sentences = [*split_sentences(normalize_nfc(passage)), normalize_whitespace(question)]
    tagged_sentences = tag_entities(sentences)
    if answer:
        names_by_mention = {
            text[start:end].lower(): name
            for text, tagged_tokens in zip(sentences, tagged_sentences, strict=True)
            for (start, end), name in tagged_tokens
            if name
        }
        answer = names_by_mention.get(normalize_whitespace(answer).lower(), answer)
    return create_example(sentences, tagged_sentences, answer, location)


def generate_examples(article: str) -> Iterator[ClozeExample]:
    """Yield a question for each entity that a sentence mentions once and its context also does."""
    texts = split_sentences(normalize_nfc(article))
    entity_ids: dict[str, int] = {}
    sentences = [
        AnonymizedSentence.from_tagged_tokens(text, tagged_tokens, entity_ids)
        for text, tagged_tokens in zip(texts, tag_entities(texts), strict=True)
    ]
    sentences = [sentence for sentence in sentences if len(sentence.tokens) <= _MAX_SENTENCE_TOKENS]
    entity_names = list(entity_ids)
    for index, sentence in enumerate(sentences):
        token_entity_ids = sentence.entity_ids.tolist()
        if len(token_entity_ids) < _MIN_QUESTION_TOKENS or max(token_entity_ids) == NO_ENTITY:
            continue
        passage = sentences[max(index - _CONTEXT_SENTENCES, 0) : index]
        passage += sentences[index + 1 : index + 1 + _CONTEXT_SENTENCES]
        candidate_ids = {
            entity_id for context in passage for entity_id in context.entity_ids.tolist()
        } - {NO_ENTITY}
        if len(candidate_ids) < _MIN_CANDIDATES:
            continue
        for entity_id, mention_count in Counter(token_entity_ids).items():
            if mention_count == 1 and entity_id in candidate_ids:
                question = sentence.mask_token(token_entity_ids.index(entity_id))
                yield ClozeExample(passage, question, entity_names, entity_id, texts[0])
