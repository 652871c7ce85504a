"""The languages and the memories of a translator, as its directory stores them."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from heedful.formats.language_tags import is_same_language, to_language_tag
from heedful.serialization.model_directory import ModelDirectory, serialize_arrays
from heedful.serialization.schema import JsonValue, declare_field, decode_config, encode_config
from heedful.tasks.translate.config import Direction, TranslateConfig
from heedful.text.subwords import SentencePieceTokenizer
from heedful.text.tokenizer import Tokenizer
from heedful.translation.casing import Truecaser
from heedful.translation.language import Language
from heedful.translation.match_pointer import MatchPointer
from heedful.translation.memory import MemoryIndex, TranslationMemory
from heedful.translation.retrieval import MatchIndex
from heedful.translation.word_statistics import WordStatistics
lazy from heedful.models.pretrained import resolve_pretrained
lazy from heedful.tasks.translate.pretrained import load_tokenizers

POINTER_FILE = "pointer.safetensors"


@dataclass(frozen=True)
class _StoredLanguage:
    name: str = declare_field("name")
    max_token_count: int = declare_field("max_token_count")
    mean_token_count: float = declare_field("mean_token_count")
    mean_character_count: float | None = declare_field("mean_character_count", default=None)


def matches_language(request: str | None, name: str) -> bool:
    """Whether the user's `request`, if any, names the language that a model calls `name`."""
    if request is None or request == name:
        return True
    tags = to_language_tag(request), to_language_tag(name)
    return tags[0] is not None and tags[1] is not None and is_same_language(tags[0], tags[1])


def load_base_tokenizers(config: TranslateConfig) -> list[Tokenizer]:
    """Return the tokenizers of the pretrained model that `config` names, if any."""
    if not config.base_model:
        return []
    return [*load_tokenizers(resolve_pretrained(config.base_model, config.base_revision))]


def load_languages(directory: ModelDirectory) -> list[Language]:
    languages = []
    base_tokenizers = load_base_tokenizers(directory.read_config(TranslateConfig, "config"))
    for index, entry in enumerate(directory.read_config(list[_StoredLanguage], "languages")):
        tokenizer = (
            base_tokenizers[index]
            if base_tokenizers
            else SentencePieceTokenizer(directory.read_bytes(f"subwords{index}.model"))
        )
        with directory.wrap_load_errors():
            content = json.loads(directory.read_bytes(f"words{index}.json"))
            statistics = decode_config(WordStatistics, content, f"words{index}.json")
        languages.append(
            Language(
                entry.name,
                statistics,
                statistics.truecaser or Truecaser.from_tokens(tokenizer.tokens),
                tokenizer,
                entry.max_token_count,
                entry.mean_token_count,
                entry.mean_character_count,
            )
        )
    return languages


def serialize_languages(languages: Sequence[Language]) -> tuple[JsonValue, dict[str, bytes]]:
    """Return the setting "languages" and the files of the languages."""
    settings: list[JsonValue] = []
    files = {}
    for index, language in enumerate(languages):
        entry = _StoredLanguage(
            language.name,
            language.max_token_count,
            language.mean_token_count,
            language.mean_character_count,
        )
        settings.append(encode_config(entry))
        if isinstance(language.tokenizer, SentencePieceTokenizer):
            files[f"subwords{index}.model"] = language.tokenizer.serialized_model
        statistics = json.dumps(encode_config(language.statistics), ensure_ascii=False)
        files[f"words{index}.json"] = statistics.encode()
    return settings, files


def _get_memory_file_name(direction: Direction, index: int) -> str:
    return f"memory{direction[0]}to{direction[1]}part{index}.safetensors"


def get_match_file_name(part: int) -> str:
    """Only a model of one direction has fuzzy matches."""
    return f"matches{part}.safetensors"


def load_memory(directory: ModelDirectory, direction: Direction) -> TranslationMemory:
    memory = TranslationMemory()
    while (name := _get_memory_file_name(direction, len(memory.indexes))) in directory.files:
        match_name = get_match_file_name(len(memory.indexes))
        memory = memory.add_index(
            MemoryIndex.from_arrays(directory.read_arrays(name)),
            MatchIndex.from_arrays(directory.read_arrays(match_name))
            if match_name in directory.files
            else None,
        )
    return memory


def load_pointer(directory: ModelDirectory) -> MatchPointer | None:
    has_pointer = POINTER_FILE in directory.files
    return MatchPointer.from_arrays(directory.read_arrays(POINTER_FILE)) if has_pointer else None


def serialize_memories(memories: Mapping[Direction, TranslationMemory]) -> dict[str, bytes]:
    files = {}
    for direction, memory in memories.items():
        for part, index in enumerate(memory.indexes):
            files[_get_memory_file_name(direction, part)] = serialize_arrays(index.to_arrays())
            if match_index := memory.match_indexes[part]:
                files[get_match_file_name(part)] = serialize_arrays(match_index.to_arrays())
    return files
