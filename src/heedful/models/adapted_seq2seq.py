"""A frozen Transformers encoder-decoder with trainable low-rank adapters (Hu et al. 2021).

Only the adapters are parameters of this module, so a checkpoint stays small. Token ids are
heedful's: the special tokens, and then the pretrained vocabulary from FIRST_LEARNED_TOKEN_ID.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn
from torch.nn import functional

from heedful.attention.linear import apply_linear
from heedful.models.layers import Dropout
from heedful.models.seq2seq import DecoderOutput, DecoderState, Seq2Seq
from heedful.text.subwords import FIRST_LEARNED_TOKEN_ID

if TYPE_CHECKING:
    from transformers import Cache, PreTrainedModel

_RANK = 16
_SUPPRESSED_LOGIT = -1e4


@dataclass(frozen=True)
class TokenMapping:
    """Pretrained ids. A prefix names the task or the language before each source or target."""

    special_ids: Sequence[int]  # of the end token, the unknown token, and both placeholders
    suppressed_ids: Sequence[int]
    source_prefix: Sequence[int]
    target_prefix: Sequence[int]  # starts with the decoder's start token


@dataclass(frozen=True, kw_only=True)
class _CachedState(DecoderState):
    """`hidden_states` has the encoder's output and mask."""

    cache: Cache | None = None


class _Adapter(nn.Module):
    def __init__(self, layer: nn.Linear, dropout: float) -> None:
        super().__init__()
        self.down = nn.Parameter(torch.randn(_RANK, layer.in_features) * layer.in_features**-0.5)
        self.up = nn.Parameter(torch.zeros(layer.out_features, _RANK))
        self.dropout = Dropout(dropout)

    def forward(self, layer: nn.Linear, inputs: Tensor) -> Tensor:
        update = functional.linear(self.dropout(functional.linear(inputs, self.down)), self.up)
        return apply_linear(inputs, layer.weight, layer.bias) + update


class AdaptedSeq2Seq(Seq2Seq):
    def __init__(self, model: PreTrainedModel, mapping: TokenMapping, dropout: float) -> None:
        super().__init__()
        model.requires_grad_(False).eval().set_attn_implementation("eager")
        self.mapping, self._stacks = mapping, (model.get_encoder(), model.get_decoder())
        layers = [
            layer for stack in self._stacks for layer in stack.modules() if type(layer) is nn.Linear
        ]
        self.adapters = nn.ModuleList(_Adapter(layer, dropout) for layer in layers)
        for layer, adapter in zip(layers, self.adapters, strict=True):
            layer.forward = partial(adapter, layer)  # type: ignore[method-assign]
        output_layer = model.get_output_embeddings()
        padding = [mapping.special_ids[1]] * (FIRST_LEARNED_TOKEN_ID - len(mapping.special_ids))
        ids = torch.tensor([*mapping.special_ids, *padding, *range(output_layer.out_features)])
        bias = getattr(model, "final_logits_bias", torch.zeros(1, output_layer.out_features))[
            0, ids
        ]
        bias[len(mapping.special_ids) : FIRST_LEARNED_TOKEN_ID] = _SUPPRESSED_LOGIT
        bias[[FIRST_LEARNED_TOKEN_ID + index for index in mapping.suppressed_ids]] = (
            _SUPPRESSED_LOGIT
        )
        self.register_buffer("pretrained_ids", ids, persistent=False)
        self.register_buffer("frozen_weight", output_layer.weight[ids], persistent=False)
        self.output_bias = nn.Parameter(bias)
        config = model.config
        is_rescaled = getattr(config, "scale_decoder_outputs", config.model_type in ("t5", "mt5"))
        self.output_scale = output_layer.in_features**-0.5 if is_rescaled else 1.0

    @property
    def output_weight(self) -> Tensor:
        return self.get_buffer("frozen_weight")

    def _map_tokens(self, prefix: Sequence[int], token_ids: Tensor) -> Tensor:
        for stack in self._stacks:
            if stack.device != token_ids.device:
                stack.to(token_ids.device)
        prefix_ids = token_ids.new_tensor(prefix).expand(len(token_ids), -1)
        return torch.cat([prefix_ids, self.get_buffer("pretrained_ids")[token_ids]], 1)

    def encode(self, source_ids: Tensor, source_mask: Tensor) -> DecoderState:
        prefix = self.mapping.source_prefix
        mask = functional.pad(source_mask, (len(prefix), 0), value=True)
        input_ids = self._map_tokens(prefix, source_ids)
        states = self._stacks[0](input_ids=input_ids, attention_mask=mask).last_hidden_state
        return _CachedState((states, mask), ())

    def decode(self, input_ids: Tensor, state: DecoderState) -> DecoderOutput:
        """At the first step the prefix replaces the first input, which is the end token."""
        assert isinstance(state, _CachedState)
        step_count, (states, mask) = input_ids.shape[1], state.hidden_states
        prefix = () if state.step else self.mapping.target_prefix
        output = self._stacks[1](
            input_ids=self._map_tokens(prefix, input_ids[:, bool(prefix) :]),
            encoder_hidden_states=states,
            encoder_attention_mask=mask,
            cache=state.cache,
            use_cache=step_count == 1,
            output_attentions=step_count > 1 and not self.training,
        )
        weights = None
        if layers := output.cross_attentions:
            # The upper layers align best. All heads put much weight on the end token.
            weights = torch.stack(layers[len(layers) // 2 :]).mean((0, 2))
            weights = weights[:, -step_count:, len(self.mapping.source_prefix) :]
            is_token = functional.pad(mask[:, None, len(self.mapping.source_prefix) + 1 :], (0, 1))
            weights = functional.normalize(weights * (is_token + 1e-3), 1, -1)
        features = output.last_hidden_state[:, -step_count:] * self.output_scale
        state = replace(state, step=state.step + step_count, cache=output.cache)
        return DecoderOutput(features, weights, state)

    def reorder_state(self, state: DecoderState, parent_indices: Tensor) -> DecoderState:
        assert isinstance(state, _CachedState) and state.cache is not None
        state.cache.reorder_cache(parent_indices)
        return state.select_hypotheses(parent_indices)
