"""What a naming model stores about its training project, apart from the networks."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import batched

import numpy as np

from heedful.serialization.manifest import DamagedModelError
from heedful.serialization.model_directory import ModelDirectory, serialize_arrays
from heedful.serialization.schema import JsonObject, encode_config
from heedful.tasks.name.features import (
    NEIGHBOR_COUNT,
    NamingInput,
    ScoredName,
    TokenizedFunction,
    create_input,
)
from heedful.tasks.name.functions import ClassHierarchy
from heedful.tasks.name.modeling import FOLD_COUNT, NamingConfig
from heedful.tasks.name.retrieval import InvertedIndex
from heedful.tasks.shared.copy_vocabulary import VOCABULARY_FILE, CopyVocabulary
from heedful.text.subwords import UNK_TOKEN_ID
from heedful.text.vocabulary import Vocabulary

MIN_INPUT_COUNT, MIN_OUTPUT_COUNT = 4, 3  # the functions in which a vocabulary word must occur

_NAMES_FILE, _INDEX_FILE = "names.json", "index.safetensors"
_INDEX_ARRAYS = (
    "terms", "posting_offsets", "posting_documents", "posting_weights", "labels", "groups",
)  # fmt: skip
_MAX_POSTINGS = 10_000  # per query, unless retrieval is the whole model
_QUERY_BATCH_SIZE = 5000


@dataclass(frozen=True)
class Project:
    config: NamingConfig
    vocabulary: CopyVocabulary
    language: str  # the most frequent one
    hierarchy: ClassHierarchy
    names: list[list[str]]  # the subtokens of each label of `index`
    index: InvertedIndex
    function_hashes: np.ndarray  # [functions, 2]: the body hash and the location hash
    file_frequencies: np.ndarray  # [vocabulary]: the fraction of functions whose file has the word

    @classmethod
    def from_functions(
        cls, config: NamingConfig, functions: Sequence[TokenizedFunction], hierarchy: ClassHierarchy
    ) -> Project:
        vocabulary = _create_vocabulary(config, functions)
        names = dict.fromkeys(tokenized.name_subtokens for tokenized in functions)
        labels = {name: label for label, name in enumerate(names)}
        index = InvertedIndex.from_documents(
            [_extract_terms(config, vocabulary.all_words, tokenized) for tokenized in functions],
            np.array([labels[tokenized.name_subtokens] for tokenized in functions]),
            np.array([tokenized.exclusion_groups for tokenized in functions]),
        )
        language_counts = Counter(tokenized.function.language for tokenized in functions)
        return cls(
            config,
            vocabulary,
            language_counts.most_common(1)[0][0],
            hierarchy,
            list(map(list, names)),
            index,
            np.array([(tokenized.body_hash, tokenized.location_hash) for tokenized in functions]),
            _compute_file_frequencies(vocabulary.all_words, functions),
        )

    @classmethod
    def load(cls, directory: ModelDirectory) -> Project:
        content = json.loads(directory.read_bytes(_NAMES_FILE))
        arrays = directory.read_arrays(_INDEX_FILE)
        index = InvertedIndex(*(arrays[array_name] for array_name in _INDEX_ARRAYS))
        if not index.is_consistent():
            raise DamagedModelError(directory.path, f"the arrays of {_INDEX_FILE} are inconsistent")
        return cls(
            directory.read_config(NamingConfig, "config"),
            CopyVocabulary.load(directory),
            directory.read_config(str, "language"),
            ClassHierarchy(content["classes"]["parents"], content["classes"]["methods"]),
            content["names"],
            index,
            arrays["function_hashes"],
            arrays["file_frequencies"],
        )

    def serialize_settings(self) -> JsonObject:
        return {
            "config": encode_config(self.config),
            "vocabulary": encode_config(self.vocabulary.config),
            "language": self.language,
        }

    def serialize_files(self) -> dict[str, bytes]:
        classes = {"parents": self.hierarchy.parents, "methods": self.hierarchy.methods}
        arrays = dict(zip(_INDEX_ARRAYS, self.index, strict=True))
        arrays.update(function_hashes=self.function_hashes, file_frequencies=self.file_frequencies)
        return {
            VOCABULARY_FILE: self.vocabulary.all_words.to_bytes(),
            _NAMES_FILE: json.dumps({"names": self.names, "classes": classes}).encode(),
            _INDEX_FILE: serialize_arrays(arrays),
        }

    @cached_property
    def _folds_by_hash(self) -> list[dict[int, int]]:
        """The folds by body hash and by location hash. Equal bodies have the same fold."""
        folds = (self.function_hashes[:, 0] % FOLD_COUNT).tolist()
        return [dict(zip(hashes, folds, strict=True)) for hashes in self.function_hashes.T.tolist()]

    def get_fold(self, tokenized: TokenizedFunction) -> int | None:
        """Return the index of the only model not trained on the function, or None if none was."""
        if self.config.architecture != "pointer":
            return None
        by_body, by_location = self._folds_by_hash
        return by_body.get(tokenized.body_hash, by_location.get(tokenized.location_hash))

    def has_body(self, tokenized: TokenizedFunction) -> bool:
        return tokenized.body_hash in self._folds_by_hash[0]

    def iter_neighbors(
        self, functions: Sequence[TokenizedFunction], count: int
    ) -> Iterator[list[ScoredName]]:
        """Yield, for each function, the names and cosines of its neighbours in other modules."""
        max_postings = 2**62 if self.config.architecture == "tfidf" else _MAX_POSTINGS
        all_words = self.vocabulary.all_words
        for batch in batched(functions, _QUERY_BATCH_SIZE, strict=False):
            queries = [_extract_terms(self.config, all_words, tokenized) for tokenized in batch]
            groups = np.array([tokenized.exclusion_groups for tokenized in batch])
            labels, cosines = self.index.find_nearest(queries, groups, count, max_postings)
            for row in map(zip, labels.tolist(), cosines.tolist(), strict=True):
                yield [(self.names[label], cosine) for label, cosine in row if label >= 0]

    def create_inputs(self, functions: Sequence[TokenizedFunction]) -> list[NamingInput]:
        neighbor_lists: list[list[ScoredName]] = [[] for _ in functions]
        if self.config.architecture == "pointer":
            neighbor_lists = list(self.iter_neighbors(functions, NEIGHBOR_COUNT))
        return [
            create_input(tokenized, neighbors, self.vocabulary, self.config.body_only)
            for tokenized, neighbors in zip(functions, neighbor_lists, strict=True)
        ]


def _create_vocabulary(
    config: NamingConfig, functions: Sequence[TokenizedFunction]
) -> CopyVocabulary:
    source_counts: Counter[str] = Counter()
    for tokenized in functions:
        words = tokenized.body if config.body_only else tokenized.words
        source_counts.update(dict.fromkeys(words).keys())
    vocabulary = CopyVocabulary.from_counts(
        source_counts,
        Counter(word for tokenized in functions for word in tokenized.name_subtokens),
        MIN_INPUT_COUNT,
        MIN_OUTPUT_COUNT,
        use_copying=config.architecture in ("pointer", "copy"),
    )
    if config.architecture not in ("conv", "copy"):
        return vocabulary
    # The convolutional models have one vocabulary for bodies and names.
    shared_config = replace(vocabulary.config, output_size=vocabulary.config.input_size)
    return replace(vocabulary, config=shared_config)


def _compute_file_frequencies(
    vocabulary: Vocabulary, functions: Sequence[TokenizedFunction]
) -> np.ndarray:
    function_counts = Counter(tokenized.function.file for tokenized in functions)
    frequencies = np.full(len(vocabulary), 0.5 / len(functions), np.float32)
    for file, function_count in function_counts.items():
        word_ids = vocabulary.encode(list(file.subtoken_counts))
        frequencies[word_ids] += function_count / len(functions)
    frequencies[UNK_TOKEN_ID] = 1 / len(function_counts)
    return frequencies


def _extract_terms(
    config: NamingConfig, vocabulary: Vocabulary, tokenized: TokenizedFunction
) -> np.ndarray:
    """Return word ids; for the pointer, the distinct word ids and hashed bigrams."""
    words = tokenized.body if config.body_only else tokenized.words
    word_ids = np.array(vocabulary.encode(words), np.int64)
    if config.architecture != "pointer":
        return word_ids
    bigram_hashes = (word_ids[1:] * 2654435761 + word_ids[:-1] * 40503) & 0xFFFFFFFF
    return np.unique(np.append(word_ids, bigram_hashes))
