"""Rule-based detection of named entities in English text, and their coreference.

A name is a run of capitalized words. A sentence-initial word counts only if the text also has it
capitalized elsewhere, or if another capitalized word follows and the text never has it in lower
case. A short name resolves to the longer name that it begins, ends or abbreviates, if exactly one
such name exists.
"""

import re
from collections import defaultdict
from collections.abc import Container, Sequence
from typing import NamedTuple

from heedful.text.tokens import Sentence, Span

BLANK_TOKEN = "@placeholder"

_BLANK_PATTERN = re.compile(r"_{2,}|(?<!\w)(?:_|@placeholder|XXXXX|\[MASK\])(?!\w)|\[blank\]")
_MAX_SHORT_NAME_WORDS = 7
_STOP_WORDS = frozenset(
    """a an the this that these those i he she it we you they his her its our your their my in on at
    by for from of to with as if but and or so when while after before since although however there
    here what who why how where which yes no not now then last next some many most all both each
    mr mrs ms miss dr sir prof professor lord lady president prime minister chancellor secretary
    monday tuesday wednesday thursday friday saturday sunday january february march april may june
    july august september october november december""".split()  # noqa: SIM905
)


class TaggedToken(NamedTuple):
    """A token, or a whole entity mention."""

    span: Span
    entity_name: str = ""  # empty unless the token is a mention


def is_blank(token: str) -> bool:
    return bool(_BLANK_PATTERN.fullmatch(token))


def tag_entities(sentences: Sequence[str]) -> list[list[TaggedToken]]:
    """Tokenize each sentence, merging each mention into one token with its entity's full name."""
    spans = list(map(_find_token_spans, sentences))
    tokens = [
        [sentence[start:end] for start, end in sentence_spans]
        for sentence, sentence_spans in zip(sentences, spans, strict=True)
    ]
    non_initial_words = {
        word
        for words in tokens
        for index, word in enumerate(words)
        if not _is_sentence_initial(words, index)
    }
    tagged_sentences = [
        _tag_sentence(words, sentence_spans, non_initial_words)
        for words, sentence_spans in zip(tokens, spans, strict=True)
    ]
    full_names = _resolve_full_names(
        {name for sentence in tagged_sentences for _, name in sentence if name}
    )
    return [
        [TaggedToken(span, full_names[name]) if name else TaggedToken(span) for span, name in tags]
        for tags in tagged_sentences
    ]


def _find_token_spans(text: str) -> list[Span]:
    """Tokenize `text` so that a blank is one token and a possessive suffix is a separate one."""
    masked_text = _BLANK_PATTERN.sub(lambda match: "_" * len(match[0]), text)
    spans: list[Span] = []
    for start, end in Sentence.from_text(masked_text, True).spans:
        if end - start > 2 and text.endswith(("'s", "’s"), start, end):
            spans += (start, end - 2), (end - 2, end)
        else:
            spans.append((start, end))
    return spans


def _is_sentence_initial(words: Sequence[str], index: int) -> bool:
    return index == 0 or words[index - 1] in "\"“‘'(:[" or words[index - 1] == "``"


def _tag_sentence(
    words: Sequence[str], spans: Sequence[Span], non_initial_words: Container[str]
) -> list[tuple[Span, str]]:
    is_capitalized = [
        word[0].isupper()
        and re.split("['’]", word.lower())[0] not in _STOP_WORDS
        and not is_blank(word)
        for word in words
    ] + [False]
    tags: list[tuple[Span, str]] = []
    for index, (word, span) in enumerate(zip(words, spans, strict=True)):
        is_name = is_capitalized[index] and (
            not _is_sentence_initial(words, index)
            or word in non_initial_words
            or word[1:] != word[1:].lower()
            or (is_capitalized[index + 1] and word.lower() not in non_initial_words)
        )
        if is_name and tags and tags[-1][1]:
            (start, _), name = tags.pop()
            tags.append(((start, span[1]), f"{name} {word}"))
        else:
            tags.append((span, word if is_name else ""))
    return tags


def _resolve_full_names(names: set[str]) -> dict[str, str]:
    full_names: dict[str, str] = {}
    expansions: dict[str, set[str]] = defaultdict(set)
    for name in sorted(names, key=lambda name: -name.count(" ")):
        full_name = next(iter(expansions[name])) if len(expansions[name]) == 1 else name
        full_names[name] = full_name
        words = name.split()
        if len(words) > 1:
            expansions["".join(word[0] for word in words)].add(full_name)
        for word_count in range(1, min(len(words), _MAX_SHORT_NAME_WORDS + 1)):
            expansions[" ".join(words[:word_count])].add(full_name)
            expansions[" ".join(words[-word_count:])].add(full_name)
    return full_names
