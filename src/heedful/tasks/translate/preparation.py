"""From parallel files to a translator that is ready to train."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import torch

from heedful.jit import get_core_count, map_in_threads
from heedful.models.output_layer import init_bias_from_counts
from heedful.models.seq2seq import Seq2Seq
from heedful.models.transformer import LEXICON_WIDTH, EncoderDecoderModel
from heedful.serialization.model_directory import ModelDirectory
from heedful.serialization.schema import JsonValue, encode_config
from heedful.tasks.shared.config import read_previous_config
from heedful.tasks.translate.batches import PairDataset
from heedful.tasks.translate.bitexts import Bitext, read_bitexts
from heedful.tasks.translate.config import (
    Direction,
    TranslateConfig,
    create_adapter_config,
    resolve_config,
)
from heedful.tasks.translate.data import CorpusSplit, hold_out_pairs
from heedful.tasks.translate.guided_alignment import estimate_lexicon
from heedful.tasks.translate.languages import (
    POINTER_FILE,
    load_base_tokenizers,
    load_languages,
    load_memory,
    serialize_languages,
    serialize_memories,
)
from heedful.tasks.translate.modeling import TranslationNetwork
from heedful.tasks.translate.options import TranslateTrainOptions
from heedful.tasks.translate.training import TranslateTrainingModule
from heedful.text.content import get_plain_text
from heedful.text.subwords import EOS_TOKEN_ID, PLACEHOLDER_TOKEN_IDS, SentencePieceTokenizer
from heedful.text.tokenizer import Tokenizer
from heedful.training.checkpoint import read_training_settings
from heedful.training.context import TrainingContext
from heedful.training.fingerprint import DataFingerprint, compute_fingerprint
from heedful.training.module import ModelArtifacts
from heedful.training.weights import load_weights
from heedful.translation.language import Language, LanguageText
from heedful.translation.memory import MemoryIndex, TranslationMemory
from heedful.translation.word_statistics import TokenCounts, WordStatistics
lazy from heedful.models.pretrained import resolve_pretrained

logger = logging.getLogger(__name__)

_MIN_SHARED_VOCABULARY = 0.9

type _Splits = Mapping[Direction, CorpusSplit]


def create_training_module(
    context: TrainingContext, options: TranslateTrainOptions
) -> TranslateTrainingModule:
    previous_model, checkpoint = context.previous_model, context.resume_checkpoint
    previous_config = read_previous_config(
        context,
        TranslateConfig,
        replace(
            options, keeps_memory=True, explicit_fields=options.explicit_fields - {"keeps_memory"}
        ),
    )
    if options.hub_model and not previous_config:
        source = resolve_pretrained(options.hub_model)
        previous_config = create_adapter_config(options, source.name, source.revision)
    previous_languages = load_languages(previous_model) if previous_model else []
    is_multiway = (previous_config or options).architecture == "multiway"
    requested = options.source_language, options.target_language
    bitext_list = read_bitexts(context.data_paths, *requested, is_multiway)
    names = [language.name for language in previous_languages] or list(
        dict.fromkeys(name for bitext in bitext_list for name in bitext.language_names)
    )
    bitexts = {bitext.find_direction(names, is_multiway): bitext for bitext in bitext_list}
    statistics = _fit_statistics(bitexts, len(names))
    if previous_config and previous_config.base_model:
        statistics = [words.open_vocabulary() for words in statistics]
    texts = _create_language_texts(names, statistics, previous_languages, bool(checkpoint))

    training = _split_bitexts(bitexts, texts)
    if context.validation_paths:
        validation_list = read_bitexts(context.validation_paths, *requested, is_multiway)
        validation = _split_bitexts(
            {bitext.find_direction(names, is_multiway): bitext for bitext in validation_list}, texts
        )
    else:
        training, validation = (
            dict(zip(bitexts, splits, strict=True))
            for splits in hold_out_pairs(list(training.values()))
        )
    word_counts = [_count_words(training, index) for index in range(len(names))]
    target_counts = word_counts if is_multiway else word_counts[1:]
    token_count = sum(
        count * (1 + len(word) // 8) for counts in target_counts for word, count in counts.items()
    )
    config, optimizer_config = resolve_config(
        context,
        options,
        previous_config,
        token_count,
        max(map(len, target_counts)),
        sum(len(split.pair_indices) for split in training.values()),
    )
    tokenizers = (
        [language.tokenizer for language in previous_languages]
        or load_base_tokenizers(config)
        or _train_tokenizers(word_counts, config)
    )
    datasets = _create_datasets(training, tokenizers, config, is_aligned=True)
    validation_datasets = _create_datasets(validation, tokenizers, config, is_aligned=False)
    languages = previous_languages
    if not checkpoint:
        languages = [
            _measure_language(
                index, text, tokenizers[index], datasets, previous_languages[index : index + 1]
            )
            for index, text in enumerate(texts)
        ]

    previous_directions = (
        previous_model.read_config(list[tuple[int, int]], "directions") if previous_model else []
    )
    directions = sorted({*datasets, *previous_directions})
    network = TranslationNetwork(config, list(map(len, tokenizers)), directions, names)
    if not (previous_model or config.base_model):
        for direction, dataset in datasets.items():
            _initialize_model(network.models[direction], dataset, config)
    elif previous_model and not checkpoint:
        load_weights(lambda: network, previous_model)

    language_settings, files = serialize_languages(languages)
    config = replace(config, keeps_memory=config.keeps_memory and options.keeps_memory)
    memories = _build_memories(context, bitexts, directions) if config.keeps_memory else {}
    files |= serialize_memories(memories)
    if memories and previous_model and POINTER_FILE in previous_model.files:
        files[POINTER_FILE] = previous_model.read_bytes(POINTER_FILE)
    settings: dict[str, JsonValue] = {
        "config": encode_config(config),
        "languages": language_settings,
        "directions": [list(direction) for direction in directions],
    }
    fingerprint = _compute_fingerprint(bitexts, checkpoint, statistics, previous_languages)
    return TranslateTrainingModule(
        ModelArtifacts(network, fingerprint, settings, files),
        network,
        config,
        context.resolve_optimizer_config(optimizer_config),
        datasets,
        {
            direction: data
            for direction, data in validation_datasets.items()
            if direction in directions
        },
        context,
        memories,
    )


def _fit_statistics(
    bitexts: Mapping[Direction, Bitext], language_count: int
) -> list[WordStatistics]:
    counts = [TokenCounts() for _ in range(language_count)]
    for (source, target), bitext in bitexts.items():
        counts[source].add_lines(get_plain_text(entry.unit.source) for entry in bitext.entries)
        counts[target].add_lines(get_plain_text(entry.target) for entry in bitext.entries)
    statistics = []
    for index, language_counts in enumerate(counts):
        partners = {other for direction in bitexts if index in direction for other in direction} - {
            index
        }
        translation_counts = sum((counts[other].tokens for other in partners), Counter[str]())
        statistics.append(WordStatistics.fit(language_counts, translation_counts))
    return statistics


def _create_language_texts(
    names: Sequence[str],
    statistics: Sequence[WordStatistics],
    previous: Sequence[Language],
    is_resumed: bool,
) -> Sequence[LanguageText]:
    if is_resumed:
        return previous
    texts = []
    for index, (name, words) in enumerate(zip(names, statistics, strict=True)):
        words = previous[index].statistics.merge_words(words) if previous else words
        texts.append(LanguageText(name, words, words.truecaser or previous[index].truecaser))
    return texts


def _split_bitexts(bitexts: Mapping[Direction, Bitext], texts: Sequence[LanguageText]) -> _Splits:
    return {
        (source, target): CorpusSplit.from_bitext(bitext, (texts[source], texts[target]))
        for (source, target), bitext in bitexts.items()
    }


def _count_words(splits: _Splits, language_index: int) -> Counter[str]:
    counts = (
        split.count_words(direction.index(language_index))
        for direction, split in splits.items()
        if language_index in direction
    )
    return sum(counts, Counter())


def _train_tokenizers(
    word_counts: Sequence[Counter[str]], config: TranslateConfig
) -> list[Tokenizer]:
    def train_tokenizer(index: int) -> Tokenizer:
        is_input_only = index == 0 and not config.is_bidirectional
        vocab_size = config.vocab_size * 3 // 2 if is_input_only else config.vocab_size
        return SentencePieceTokenizer.train(word_counts[index], vocab_size)

    return map_in_threads(train_tokenizer, range(len(word_counts)), get_core_count())


def _create_datasets(
    splits: _Splits, tokenizers: Sequence[Tokenizer], config: TranslateConfig, is_aligned: bool
) -> dict[Direction, PairDataset]:
    datasets = {}
    for (source, target), split in splits.items():
        sides = [tokenizers[source], tokenizers[target]]
        corpus, entry_indices = split.tokenize_pairs(sides)
        datasets[source, target] = PairDataset.from_corpus(
            corpus, entry_indices, (source, target), sides, is_aligned
        )
        if config.is_bidirectional:
            swapped = corpus.select_pairs(np.arange(len(corpus)), swapped=True)
            datasets[target, source] = PairDataset.from_corpus(
                swapped, entry_indices, (target, source), sides[::-1], is_aligned
            )
    return datasets


def _measure_language(
    index: int,
    text: LanguageText,
    tokenizer: Tokenizer,
    datasets: Mapping[Direction, PairDataset],
    previous: Sequence[Language],
) -> Language:
    """`previous` holds the same language of a fine-tuned model, whose limit still applies."""
    sides = [
        (dataset.corpus, direction.index(index))
        for direction, dataset in datasets.items()
        if index in direction
    ]
    if not sides:
        return previous[0]
    lengths = np.concatenate([corpus.get_lengths()[:, side] for corpus, side in sides])
    token_counts = np.sum(
        [corpus.count_words(corpus.get_alignable_pairs())[side] for corpus, side in sides], 0
    )
    character_count = token_counts @ np.array(
        [1 if token.startswith("<0x") else len(token) for token in tokenizer.tokens]
    )
    return Language(
        text.name,
        text.statistics,
        text.truecaser,
        tokenizer,
        max(
            [int(np.quantile(lengths, 0.999)), *(language.max_token_count for language in previous)]
        ),
        round(float(lengths.mean()), 2),
        round(float(character_count / len(lengths)), 2),
    )


@torch.no_grad()
def _initialize_model(model: Seq2Seq, dataset: PairDataset, config: TranslateConfig) -> None:
    """Start the output bias from the token counts, and the lexicon from the aligner."""
    corpus = dataset.corpus
    if isinstance(model, EncoderDecoderModel):
        if config.guided_alignment:
            lexicon = map(torch.from_numpy, estimate_lexicon(corpus, LEXICON_WIDTH))
            model.lexicon_token_ids[:], model.lexicon_weights[:] = lexicon
        for token_id in PLACEHOLDER_TOKEN_IDS:
            model.lexicon_weights[token_id] = 0
            model.lexicon_token_ids[token_id, 0], model.lexicon_weights[token_id, 0] = token_id, 1
    counts = corpus.count_words(corpus.get_alignable_pairs())[1]
    counts[EOS_TOKEN_ID] += len(corpus)
    init_bias_from_counts(model.output_bias, counts)


def _build_memories(
    context: TrainingContext, bitexts: Mapping[Direction, Bitext], directions: Sequence[Direction]
) -> dict[Direction, TranslationMemory]:
    """A fine-tuned model keeps its earlier memory, below the new one."""
    memories = {}
    for source, target in directions:
        previous = context.previous_model
        memory = load_memory(previous, (source, target)) if previous else TranslationMemory()
        if not (context.resume_checkpoint and memory):
            if (source, target) in bitexts:
                memory = memory.add_index(MemoryIndex.from_units(bitexts[source, target].entries))
            elif (target, source) in bitexts:
                memory = memory.add_index(
                    MemoryIndex.from_units(bitexts[target, source].reverse_entries())
                )
        memories[source, target] = memory
    entry_count = sum(len(index) for memory in memories.values() for index in memory.indexes)
    logger.info(
        "the saved model contains the text of %s approved translations; %s saves one without it",
        f"{entry_count:,}",
        TranslateTrainOptions.format_name("keeps_memory", False),
    )
    return memories


def _compute_fingerprint(
    bitexts: Mapping[Direction, Bitext],
    checkpoint: ModelDirectory | None,
    statistics: Sequence[WordStatistics],
    previous_languages: Sequence[Language],
) -> DataFingerprint:
    """A format-1 checkpoint has no checksum of the raw text, so its vocabulary identifies it."""
    entries = [entry for bitext in bitexts.values() for entry in bitext.entries]
    fingerprint = DataFingerprint(
        compute_fingerprint(f"{get_plain_text(entry.unit.source)}\n" for entry in entries),
        compute_fingerprint(f"{get_plain_text(entry.target)}\n" for entry in entries),
    )
    if checkpoint:
        settings = read_training_settings(checkpoint)
        vocabularies = zip(statistics, previous_languages, strict=True)
        is_same_text = settings.label_fingerprint == fingerprint.labels or (
            settings.label_fingerprint is None
            and all(
                len(new.vocabulary & old.vocabulary)
                >= _MIN_SHARED_VOCABULARY * len(new.vocabulary | old.vocabulary)
                for new, old in vocabularies
            )
        )
        if is_same_text and previous_languages[0].statistics.truecaser is None:
            return replace(fingerprint, inputs=settings.input_fingerprint)
    return fingerprint
