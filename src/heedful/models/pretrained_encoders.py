"""Frozen pretrained encoders of text and of images."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from inspect import signature
from itertools import batched
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from heedful.attention.linear import Linear
from heedful.cancellation import raise_if_cancelled
from heedful.errors import HeedfulError
from heedful.models.devices import has_native_bf16, move_network, select_device
from heedful.models.pretrained import resolve_pretrained, wrap_pretrained_errors
from heedful.text.tokens import normalize_nfc

if TYPE_CHECKING:
    from transformers import PreTrainedConfig
    from transformers.utils import ModelOutput

type LayerSelector = Callable[[PreTrainedConfig], int]

_MAX_BATCH_TOKENS = 1500
_MAX_SUBWORDS_PER_WORD = 32  # a longer word is truncated
_MAX_WINDOW_LENGTH = 512
_PER_LAYER_SETTINGS = ("attention_window", "layer_types")
_IMAGENET_MEAN, _IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class SubwordStates(NamedTuple):
    """The encoding of one sentence."""

    hidden_states: Tensor  # [subwords, hidden_size]
    word_indices: Tensor  # [subwords]: the word that each subword belongs to


class _FrozenEncoder:
    """`source.name` and `source.revision` identify the encoder in a saved model."""

    input_name: str
    modality: str

    def __init__(
        self,
        name: str,
        revision: str | None,
        device: str | torch.device | None,
        select_layer_count: LayerSelector | None = None,
    ) -> None:
        self.source = resolve_pretrained(name, revision)
        config = self.source.load_config()
        self._error_prefix = (
            f"cannot use {self.source.name} (model_type {config.model_type}) "
            f"as an encoder of {self.modality}"
        )
        if select_layer_count:
            with self._wrap_errors():
                _truncate_layers(config, select_layer_count(config))
        model = self.source.load_model(config=config, unused_modules=("pooler", "decoder"))
        if model.main_input_name != self.input_name:
            raise HeedfulError(f"{self._error_prefix}: its input is {model.main_input_name}")
        # An encoder-only T5 checkpoint clears `is_encoder_decoder`, but loads as a full model.
        has_decoder = "decoder_input_ids" in signature(model.forward).parameters
        self.model = model.get_encoder() if has_decoder else model
        self.device = select_device(device)
        self._use_bf16 = has_native_bf16(self.device)
        for module in self.model.modules():
            if type(module) is nn.Linear:
                module.__class__ = Linear
                module.to(torch.bfloat16 if self._use_bf16 else torch.float32)
        move_network(self.model, self.device)

    def _wrap_errors(self) -> AbstractContextManager[None]:
        return wrap_pretrained_errors(self._error_prefix)

    @torch.no_grad()
    def _run_model(self, inputs: Tensor, **options: bool) -> ModelOutput:
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self._use_bf16):
            return self.model(inputs.to(self.device), return_dict=True, **options)


class ImageEncoder(_FrozenEncoder):
    """A convolutional network or a vision transformer.

    `use_imagenet_normalization` replaces the model's own image processor. Models that were
    trained on features computed that way need it.
    """

    input_name, modality = "pixel_values", "images"

    def __init__(
        self,
        name: str,
        revision: str | None = None,
        *,
        use_imagenet_normalization: bool = False,
        device: str | torch.device | None = None,
    ) -> None:
        super().__init__(name, revision, device)
        self._processor = None if use_imagenet_normalization else self.source.load_image_processor()

    def compute_feature_maps(self, images: np.ndarray) -> list[Tensor]:
        """Encode uint8 `images` [batch, height, width, 3] without resizing or cropping them.

        Returns the feature maps [batch, channels, rows, columns] at three quarters of the depth
        and at the last layer.
        """
        with self._wrap_errors():
            patch_size = getattr(self.model.config, "patch_size", 0)
            options = {"interpolate_pos_encoding": True} if patch_size else {}
            output = self._run_model(
                self._normalize_pixels(images), output_hidden_states=True, **options
            )
            # Hierarchical transformers, such as Swin, return their grids separately.
            layers = output.get("reshaped_hidden_states") or output.hidden_states
            feature_maps = [layers[len(layers) * 3 // 4], layers[-1]]
            if feature_maps[0].dim() == 3:
                rows, columns = (length // patch_size for length in images.shape[1:3])
                feature_maps = [
                    tokens[:, -rows * columns :].mT.unflatten(2, (rows, columns))
                    for tokens in feature_maps
                ]
            return [_validate_finite(feature_map.float().cpu()) for feature_map in feature_maps]

    def _normalize_pixels(self, images: np.ndarray) -> Tensor:
        if self._processor is None:
            mean, std = torch.tensor([_IMAGENET_MEAN, _IMAGENET_STD])[..., None, None]
            return (torch.from_numpy(images).permute(0, 3, 1, 2) / 255 - mean) / std
        return self._processor(
            list(images), do_resize=False, do_center_crop=False, do_pad=False, return_tensors="pt"
        )["pixel_values"]


class TextEncoder(_FrozenEncoder):
    """A text model, or the encoder of an encoder-decoder model.

    `select_layer_count` maps the model's configuration to the number of layers to run.
    """

    input_name, modality = "input_ids", "text"

    def __init__(
        self,
        name: str,
        revision: str | None = None,
        *,
        select_layer_count: LayerSelector | None = None,
        device: str | torch.device | None = None,
    ) -> None:
        super().__init__(name, revision, device, select_layer_count)
        self.tokenizer = self.source.load_tokenizer()
        with self._wrap_errors():
            probe = self.tokenizer("a", return_special_tokens_mask=True)
            content_indices = np.flatnonzero(np.equal(probe["special_tokens_mask"], 0))
            self._prefix_ids: list[int] = probe["input_ids"][: content_indices[0]]
            self._suffix_ids: list[int] = probe["input_ids"][content_indices[-1] + 1 :]
            # RoBERTa reserves two positions. XLNet reports -1, for no limit.
            position_count = getattr(self.model.config, "max_position_embeddings", -1)
            max_length = min(self.tokenizer.model_max_length, _MAX_WINDOW_LENGTH)
            if position_count > 0:
                max_length = min(max_length, position_count - 2)
            self._window_length = max_length - len(self._prefix_ids) - len(self._suffix_ids)
            if self._window_length < 1:
                raise ValueError(f"its maximum input length is {max_length}")
        probe_id = probe["input_ids"][content_indices[0]]
        self.hidden_size = self._encode_windows([[probe_id]]).shape[-1]

    def encode_subwords(self, sentences: Sequence[Sequence[str]]) -> list[SubwordStates]:
        """Encode sentences that are already split into words. Each word gets a subword or more."""
        subword_ids = self._tokenize_words({word for sentence in sentences for word in sentence})
        sequences = [
            [token_id for word in sentence for token_id in subword_ids[word]]
            for sentence in sentences
        ]
        word_indices = (
            torch.tensor([index for index, word in enumerate(sentence) for _ in subword_ids[word]])
            for sentence in sentences
        )
        return list(
            map(SubwordStates, self._encode_sequences(sequences), word_indices, strict=True)
        )

    def _tokenize_words(self, words: set[str]) -> dict[str, list[int]]:
        """Tokenize each distinct word once.

        A fast tokenizer's `word_ids` would omit words without subwords, and keep long words whole.
        """
        if not words:
            return {}
        encodings = self.tokenizer(
            [f" {normalize_nfc(word)}" for word in words],
            add_special_tokens=False,
            split_special_tokens=True,
        )
        unknown_ids = [self.tokenizer.unk_token_id or 0]
        return {
            word: token_ids[:_MAX_SUBWORDS_PER_WORD] or unknown_ids
            for word, token_ids in zip(words, encodings["input_ids"], strict=True)
        }

    def _encode_sequences(self, sequences: list[list[int]]) -> list[Tensor]:
        """Encode a long sequence in overlapping windows, and keep the middle of each window."""
        margin = self._window_length // 4
        stride = self._window_length - 2 * margin
        # A batch holds windows of one length, so there is no padding to affect the result.
        windows_by_length = defaultdict(list)
        for index, token_ids in enumerate(sequences):
            for start in range(0, max(len(token_ids) - 2 * margin, 1), stride):
                length = min(self._window_length, len(token_ids) - start)
                windows_by_length[length].append((index, start))
        outputs = [torch.empty(len(token_ids), self.hidden_size) for token_ids in sequences]
        for length, windows in windows_by_length.items():
            for batch in batched(windows, max(_MAX_BATCH_TOKENS // (length + 2), 1), strict=False):
                raise_if_cancelled()
                hidden_states = self._encode_windows(
                    [sequences[index][start : start + length] for index, start in batch]
                )
                for (index, start), states in zip(batch, hidden_states, strict=True):
                    is_last_window = start + length == len(sequences[index])
                    begin, end = margin if start else 0, length - (0 if is_last_window else margin)
                    outputs[index][start + begin : start + end] = states[begin:end]
        return outputs

    def _encode_windows(self, windows: list[list[int]]) -> Tensor:
        """Return [windows, length, hidden_size], without the special tokens' states."""
        input_ids = torch.tensor([self._prefix_ids + ids + self._suffix_ids for ids in windows])
        with self._wrap_errors():
            hidden_states = self._run_model(input_ids).get("last_hidden_state")
            if hidden_states is None or hidden_states.shape[:2] != input_ids.shape:
                raise ValueError("it does not return a hidden state for each token")
            start = len(self._prefix_ids)
            return _validate_finite(hidden_states[:, start : start + len(windows[0])].float().cpu())


def _truncate_layers(config: PreTrainedConfig, layer_count: int) -> None:
    for setting in _PER_LAYER_SETTINGS:
        if isinstance(values := vars(config).get(setting), list):
            setattr(config, setting, values[:layer_count])
    config.num_hidden_layers = layer_count


def _validate_finite(hidden_states: Tensor) -> Tensor:
    if not hidden_states.sum().isfinite():
        raise ValueError("its output contains NaN or infinity")
    return hidden_states
