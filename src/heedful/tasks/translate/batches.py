"""Batches of training pairs, with the aligner's links between their tokens."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from heedful.alignment.corpus import EncodedCorpus
from heedful.tasks.translate.config import Direction
from heedful.tasks.translate.guided_alignment import TOKEN_LINK, align_tokens
from heedful.text.subwords import EOS_TOKEN_ID, PLACEHOLDER_TOKEN_IDS
from heedful.text.tokenizer import Tokenizer
from heedful.training.batching import iter_shuffled_batches, round_to_bucket_length
from heedful.translation.retrieval import MatchIndex

# So that the model learns to place names and terms, some linked words become placeholders.
_MASKED_PAIR_FRACTION = 0.06
_MASKED_WORD_FRACTION = 0.6


class TranslationBatch(NamedTuple):
    """Ids and masks are [pairs, length], with an end token."""

    source_ids: Tensor
    source_mask: Tensor
    target_ids: Tensor
    target_mask: Tensor
    links: Tensor  # [pairs, target length, source length]: the tokens of the linked source word
    link_probabilities: Tensor  # [pairs, target length]
    item_count: int
    direction: Direction


@dataclass(frozen=True)
class PairDataset:
    corpus: EncodedCorpus
    entry_indices: np.ndarray  # in the memory, for each pair
    direction: Direction
    token_links: np.ndarray  # a TOKEN_LINK for each token of the corpus
    starts_word: tuple[np.ndarray, ...]  # for the vocabulary of each side

    @classmethod
    def from_corpus(
        cls,
        corpus: EncodedCorpus,
        entry_indices: np.ndarray,
        direction: Direction,
        tokenizers: Sequence[Tokenizer],
        is_aligned: bool,
    ) -> PairDataset:
        links = (
            align_tokens(corpus, tokenizers)
            if is_aligned
            else np.zeros(len(corpus.tokens), TOKEN_LINK)
        )
        starts_word = (np.array([token[0] == " " for token in side.tokens]) for side in tokenizers)
        return cls(corpus, entry_indices, direction, links, tuple(starts_word))

    def create_match_index(self) -> MatchIndex:
        links = np.stack([self.token_links[name] for name in ("start", "length", "probability")], 1)
        return MatchIndex.from_pairs(
            self.corpus.tokens, self.corpus.starts, links, self.entry_indices
        )

    def compute_padded_lengths(self) -> np.ndarray:
        return round_to_bucket_length(self.corpus.get_lengths().max(1) + 1)

    def create_batch(
        self, pair_indices: np.ndarray, rng: np.random.Generator | None = None
    ) -> TranslationBatch:
        """With `rng`, some linked words become placeholders."""
        token_ids, masks = [], []
        for side in (0, 1):
            starts = self.corpus.starts[2 * pair_indices + side, None]
            lengths = self.corpus.starts[2 * pair_indices + side + 1, None] - starts
            columns = np.arange(round_to_bucket_length(lengths.max() + 1))
            is_token, positions = columns < lengths, starts + np.minimum(columns, lengths - 1)
            token_ids.append(
                np.where(is_token, self.corpus.tokens[positions], np.int64(EOS_TOKEN_ID))
            )
            masks.append(columns <= lengths)
        token_links = self.token_links[positions]
        if rng is not None:
            is_masked_pair = rng.random((len(pair_indices), 1)) < _MASKED_PAIR_FRACTION
            is_masked = rng.random(is_token.shape) < _MASKED_WORD_FRACTION * is_masked_pair
            rows, columns = (token_links["is_maskable"] & is_token & is_masked).nonzero()
            side_columns = token_links["start"][rows, columns], columns
            for ids, starts_word, indices in zip(
                token_ids, self.starts_word, side_columns, strict=True
            ):
                ids[rows, indices] = np.where(
                    starts_word[ids[rows, indices]], *PLACEHOLDER_TOKEN_IDS
                )
        offsets = np.arange(token_ids[0].shape[1], dtype=np.int16) - token_links["start"][..., None]
        links = offsets.view(np.uint16) < token_links["length"][..., None]
        probabilities = (token_links["probability"] * is_token / 255).astype(np.float32)
        arrays = token_ids[0], masks[0], token_ids[1], masks[1], links, probabilities
        return TranslationBatch._make(
            [*map(torch.from_numpy, arrays), int(masks[1].sum()), self.direction]
        )

    def iter_batches(self, max_tokens: int, seed: int, skip: int) -> Iterator[TranslationBatch]:
        lengths = self.compute_padded_lengths()
        for pair_indices, rng in iter_shuffled_batches(lengths, max_tokens, seed, skip):
            yield self.create_batch(pair_indices, rng)
