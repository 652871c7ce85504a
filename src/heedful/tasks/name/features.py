"""A function as subtokens, and as the input of a network."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from heedful.tasks.name import subtokens
from heedful.tasks.name.functions import Function, get_module_name
from heedful.tasks.shared.copy_vocabulary import CopyExample, CopyVocabulary
from heedful.training.fingerprint import compute_checksum

NEIGHBOR_COUNT = 4  # retrieved names in the pointer's input
FEATURE_SIZES = (9, 4, 8)  # segment ids, boundary ids, and count or cosine buckets

# The truncation of a network's input, in subtokens.
_BODY_HEAD_LENGTH, _BODY_TAIL_LENGTH, _MAX_SIGNATURE_LENGTH, _MAX_COMMENT_LENGTH = 96, 32, 48, 16
_BODY, _SIGNATURE, _SCOPE, _COMMENT, _FIRST_NEIGHBOR = range(1, 6)  # segment ids

type ScoredName = tuple[list[str], float]  # subtokens, with a probability or a cosine


def _hash_strings(*strings: str) -> int:
    return compute_checksum(["\0".join(strings)])


class TokenizedFunction(NamedTuple):
    """The subtokens of a function's signature and body, with its own name masked."""

    function: Function
    words: list[str]
    boundary_ids: list[int]
    body_start: int  # an index into `words`

    @classmethod
    def from_function(cls, function: Function) -> TokenizedFunction:
        code, name, body_start = function.code, function.name, function.body_start
        signature, signature_boundaries = subtokens.split_code(code[:body_start], name)
        body, body_boundaries = subtokens.split_code(code[body_start:], name)
        return cls(
            function, signature + body, signature_boundaries + body_boundaries, len(signature)
        )

    @property
    def name_subtokens(self) -> tuple[str, ...]:
        return subtokens.split_token(self.function.name)

    @property
    def body(self) -> list[str]:
        return self.words[self.body_start :]

    @property
    def body_hash(self) -> int:
        return _hash_strings(*self.body)

    @property
    def location_hash(self) -> int:
        """Identifies the function after its body is edited or its source tree is moved."""
        function = self.function
        return _hash_strings(get_module_name(function.path), function.scope, function.name)

    @property
    def exclusion_groups(self) -> tuple[int, int]:
        """Retrieval excludes the function's module, and the function itself if its file moved."""
        module_hash = _hash_strings(get_module_name(self.function.path))
        return module_hash, _hash_strings(self.function.scope, *self.body)


class NamingInput(NamedTuple):
    """`words` begins with the subtokens of `tokenized` at `positions`; context segments follow."""

    tokenized: TokenizedFunction
    words: list[str]
    positions: list[int]
    example: CopyExample


def create_input(
    tokenized: TokenizedFunction,
    neighbors: Sequence[ScoredName],
    vocabulary: CopyVocabulary,
    body_only: bool,
) -> NamingInput:
    function, body_start = tokenized.function, tokenized.body_start
    signature_positions = list(range(0 if body_only else body_start)[-_MAX_SIGNATURE_LENGTH:])
    body_positions = list(range(body_start, len(tokenized.words)))
    del body_positions[_BODY_HEAD_LENGTH:-_BODY_TAIL_LENGTH]
    positions, counts = signature_positions + body_positions, Counter(tokenized.words)
    words = [tokenized.words[position] for position in positions]
    boundary_ids = [tokenized.boundary_ids[position] for position in positions]
    segment_ids = [_SIGNATURE] * len(signature_positions) + [_BODY] * len(body_positions)
    bucket_ids = [min(counts[word].bit_length(), 4) for word in words]

    def append_segment(segment: Sequence[str], segment_id: int, bucket_id: int = 0) -> None:
        words.extend(segment)
        boundary_ids.extend(subtokens.get_boundary_ids(len(segment)))
        segment_ids.extend([segment_id] * len(segment))
        bucket_ids.extend([bucket_id] * len(segment))

    if not body_only:
        comment, _ = subtokens.split_code(
            function.comment[: 20 * _MAX_COMMENT_LENGTH], function.name
        )
        if comment := [word for word in comment if word.isalpha()][:_MAX_COMMENT_LENGTH]:
            append_segment(comment, _COMMENT)
        if function.scope != function.name:
            append_segment(subtokens.split_token(function.scope or "_"), _SCOPE)
    for rank, (name, cosine) in enumerate(neighbors):
        append_segment(name, _FIRST_NEIGHBOR + rank, min(int(8 * cosine), 7))
    feature_ids = segment_ids, boundary_ids, bucket_ids
    example = vocabulary.encode_example(words, tokenized.name_subtokens, feature_ids)
    return NamingInput(tokenized, words, positions, example)
