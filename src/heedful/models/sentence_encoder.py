"""Sentence and word embeddings from one pass of a pretrained multilingual encoder."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import batched

import torch
from torch import Tensor
from torch.nn import functional

from heedful.cancellation import raise_if_cancelled
from heedful.models.pretrained_encoders import TextEncoder
from heedful.text.embeddings import SentenceEmbedding

_MAX_BATCH_TOKENS = 1000
_LABSE_VOCAB_SIZE = 501153  # LaBSE is trained through its pooler. Other encoders are mean-pooled.


class SentenceEncoder(TextEncoder):
    """Implements `SentenceEmbedder`. Word vectors come from two thirds of the depth."""

    def embed_sentences(self, sentences: Sequence[Sequence[str]]) -> list[SentenceEmbedding]:
        """A sentence that exceeds the window is encoded in parts, whose vectors are summed."""
        unique_sentences = list(dict.fromkeys(map(tuple, sentences)))
        subword_ids = self._tokenize_words({word for words in unique_sentences for word in words})
        windows_by_length = defaultdict(list)  # equal lengths, so that no padding affects a result
        for index, words in enumerate(unique_sentences):
            subwords = [
                (token_id, position)
                for position, word in enumerate(words)
                for token_id in subword_ids[word]
            ]
            for window in batched(subwords, self._window_length, strict=False):
                token_ids, positions = zip(*window, strict=True)
                windows_by_length[len(window)].append((index, token_ids, positions))
        # Row 0 is the sentence vector.
        sums = [torch.zeros(len(words) + 1, self.hidden_size) for words in unique_sentences]
        for length, windows in windows_by_length.items():
            for batch in batched(windows, max(_MAX_BATCH_TOKENS // length, 1), strict=False):
                raise_if_cancelled()
                pooled, states = self._embed_windows([list(token_ids) for _, token_ids, _ in batch])
                for row, (index, _, positions) in enumerate(batch):
                    sums[index][0] += length * pooled[row]
                    sums[index].index_add_(0, torch.tensor(positions) + 1, states[row])
        embeddings = {}
        for words, vector_sums in zip(unique_sentences, sums, strict=True):
            vectors = functional.normalize(vector_sums).half().numpy()
            embeddings[words] = SentenceEmbedding(vectors[0], vectors[1:])
        return [embeddings[tuple(words)] for words in sentences]

    def _embed_windows(self, windows: list[list[int]]) -> tuple[Tensor, Tensor]:
        """Return [windows, hidden_size] and [windows, length, hidden_size]."""
        input_ids = torch.tensor([self._prefix_ids + ids + self._suffix_ids for ids in windows])
        with self._wrap_errors():
            output = self._run_model(input_ids, output_hidden_states=True)
            is_labse = self.model.config.vocab_size == _LABSE_VOCAB_SIZE
            pooled = output.pooler_output if is_labse else output.last_hidden_state.mean(1)
            states = output.hidden_states[max((len(output.hidden_states) - 1) * 2 // 3, 1)]
        start = len(self._prefix_ids)
        return pooled.float().cpu(), states[:, start : start + len(windows[0])].float().cpu()
