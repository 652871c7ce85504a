"""The vocabulary of a word-level encoder-decoder that may copy source words."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from heedful.serialization.model_directory import ModelDirectory
from heedful.serialization.schema import declare_field
from heedful.text.subwords import UNK_TOKEN_ID
from heedful.text.vocabulary import SPECIAL_TOKEN_COUNT, Vocabulary

VOCABULARY_FILE = "words.json"


class CopyExample(NamedTuple):
    """Neither side includes the end token. `heedful.models.copying` documents the channels."""

    source_ids: np.ndarray  # [length, channels]
    target_ids: list[int]


@dataclass(frozen=True)
class CopyVocabularyConfig:
    """Ids below `input_size` have an embedding. Ids below `output_size` can be generated."""

    input_size: int = declare_field("input_size")
    output_size: int = declare_field("output_size")
    use_copying: bool = declare_field("copying")

    def __post_init__(self) -> None:
        if not SPECIAL_TOKEN_COUNT <= self.output_size <= self.input_size:
            raise ValueError(f"output_size must be from 2 to input_size, not {self.output_size}")


@dataclass(frozen=True)
class CopyVocabulary:
    """All training words: those of the output, then those of the input, then the rare ones."""

    all_words: Vocabulary
    config: CopyVocabularyConfig  # stored under "vocabulary"

    @classmethod
    def from_counts(
        cls,
        source_counts: Counter[str],
        target_counts: Counter[str],
        min_input_count: int,
        min_output_count: int,
        use_copying: bool,
    ) -> CopyVocabulary:
        output_words = [
            word for word, count in target_counts.most_common() if count >= min_output_count
        ]
        total_counts = (source_counts + target_counts).most_common()
        frequent_words = [word for word, count in total_counts if count >= min_input_count]
        input_words = dict.fromkeys([*output_words, *frequent_words])
        config = CopyVocabularyConfig(
            SPECIAL_TOKEN_COUNT + len(input_words),
            SPECIAL_TOKEN_COUNT + len(output_words),
            use_copying,
        )
        return cls(Vocabulary([*input_words, *(word for word, _ in total_counts)]), config)

    @classmethod
    def load(cls, directory: ModelDirectory) -> CopyVocabulary:
        config = directory.read_config(CopyVocabularyConfig, "vocabulary")
        return cls(Vocabulary.from_bytes(directory.read_bytes(VOCABULARY_FILE)), config)

    @property
    def output_words(self) -> list[str]:
        return self.all_words.words[: self.config.output_size]

    def encode_example(
        self,
        source: Sequence[str],
        target: Sequence[str] = (),
        feature_ids: Sequence[Sequence[int]] = (),
    ) -> CopyExample:
        """`feature_ids` has one sequence per feature channel, each as long as `source`."""
        input_size, output_size = self.config.input_size, self.config.output_size
        word_ids = np.array(self.all_words.encode(source), np.int32)
        first_positions = dict(zip(reversed(source), reversed(range(len(source))), strict=True))
        extended_ids = output_size + np.array([first_positions[word] for word in source], np.int32)
        can_generate = (word_ids < output_size) & (word_ids != UNK_TOKEN_ID)
        output_ids = np.where(can_generate, word_ids, extended_ids)
        input_ids = np.where(word_ids < input_size, word_ids, UNK_TOKEN_ID)
        target_ids = []
        for word, word_id in zip(target, self.all_words.encode(target), strict=True):
            if self.config.use_copying and word in first_positions:
                target_ids.append(int(output_ids[first_positions[word]]))
            else:
                target_ids.append(word_id if word_id < output_size else UNK_TOKEN_ID)
        return CopyExample(np.array([input_ids, output_ids, *feature_ids], np.int32).T, target_ids)

    def convert_ids_to_tokens(self, token_ids: Iterable[int], source: Sequence[str]) -> list[str]:
        """Decode output ids. An extended id refers to a position in `source`."""
        words, output_size = self.all_words.words, self.config.output_size
        return [
            words[token_id] if token_id < output_size else source[token_id - output_size]
            for token_id in token_ids
        ]
