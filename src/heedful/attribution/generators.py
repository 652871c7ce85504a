"""Explainers for causal language models and sequence-to-sequence models.

Their gradient method is the positive part of attention times its gradient (Chefer et al. 2021),
summed over layers and heads, at the queries that predict the output. The input is encoded without
gradients, so one short backward pass gives every output word's row, and memory is linear in the
length of the input.
"""

import inspect
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from heedful.attribution import transformer, words
from heedful.attribution.explainer import Method
from heedful.attribution.transformer import TransformerExample, TransformerExplainer, to_array
from heedful.attribution.words import WordEncoding

if TYPE_CHECKING:
    from transformers import PreTrainedModel, PreTrainedTokenizerBase

_AUTO_SAMPLE_COUNT = 16
_MAX_AUTO_ABLATION_TOKENS = 1500  # beyond this, so few maskings add little to the gradients


@dataclass(eq=False, kw_only=True)
class GenerationExample(TransformerExample):
    prompt: WordEncoding
    completion: WordEncoding


class GenerationExplainer(TransformerExplainer[str, GenerationExample]):
    masking_description = "A masked word is deleted from the input."
    default_sample_counts = frozendict({"gradient": 1, "ablation": 64, "integrated-gradients": 50})

    def __init__(
        self, model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, max_length: int
    ) -> None:
        super().__init__(model)
        self.tokenizer, self.max_length = tokenizer, max_length
        self.baseline_token_id = transformer.select_baseline_token(tokenizer)

    @abstractmethod
    def encode_prompt(self, text: str) -> WordEncoding: ...

    @abstractmethod
    def encode_target(self, text: str, target: str) -> list[int]:
        """Return the ids of `target` as an output for the prompt `text`."""

    @abstractmethod
    def compute_logits(
        self, prompts: Sequence[np.ndarray], completions: Sequence[np.ndarray]
    ) -> list[Tensor]:
        """Return [completion tokens, vocab_size] for each pair of token id arrays."""

    @abstractmethod
    def compute_output_attentions(
        self, example: GenerationExample
    ) -> tuple[Tensor, Sequence[Tensor]]:
        """Return the logits, and each layer's weights [1, heads, completion tokens, keys]."""

    @abstractmethod
    def select_prompt_keys(self, example: GenerationExample, weights: Tensor) -> Tensor:
        """Convert [completion tokens, keys] to [completion tokens, prompt tokens]."""

    @abstractmethod
    def compute_rollout(self, example: GenerationExample) -> Tensor:
        """Return [completion tokens, keys]."""

    @torch.no_grad()
    def create_examples(
        self, inputs: Sequence[str], targets: Sequence[str | None], locations: Sequence[str]
    ) -> list[GenerationExample]:
        examples = list(map(self._create_example, inputs, targets, locations, strict=True))
        nonempty = [example for example in examples if not example.is_empty]
        maskings = [np.ones((1, len(example.inputs))) for example in nonempty]
        for example, rows in zip(nonempty, self.score_maskings(nonempty, maskings), strict=True):
            example.log_probs = rows[0]
        return examples

    def _create_example(self, text: str, target: str | None, location: str) -> GenerationExample:
        prompt, max_tokens = self.encode_prompt(text), self.get_max_tokens(self.tokenizer)
        # The number of the decoder's positions that precede the output.
        offset = 1 if self.model.config.is_encoder_decoder else len(prompt.token_ids)
        transformer.validate_token_count(
            max(len(prompt.token_ids), offset + 1), max_tokens, location
        )
        if not len(prompt.axis):
            token_ids = []
        elif target is None:
            token_ids = self._generate_tokens(prompt, max_tokens - offset)[offset:]
        else:
            token_ids = self.encode_target(text, target)
            transformer.validate_token_count(offset + len(token_ids), max_tokens, location)
        completion = words.decode_output(self.tokenizer, token_ids)
        return GenerationExample(
            inputs=prompt.axis,
            outputs=completion.axis,
            output=completion.axis.text,
            log_probs=np.zeros(len(completion.axis)),
            token_count=len(prompt.token_ids) + len(token_ids),
            prompt=prompt,
            completion=completion,
        )

    def _generate_tokens(self, prompt: WordEncoding, free_position_count: int) -> list[int]:
        """Search by the model's own generation settings, without sampling."""
        input_ids = self.to_tensor(prompt.token_ids[None])
        return self.model.generate(
            input_ids,
            attention_mask=torch.ones_like(input_ids),
            max_new_tokens=min(self.max_length, free_position_count),
            max_length=None,
            do_sample=False,
            num_return_sequences=1,
            return_dict_in_generate=False,
            pad_token_id=self.baseline_token_id,
        )[0].tolist()

    def resolve_method(self, example: GenerationExample, method: Method) -> Method:
        if method.name == "auto" and example.token_count <= _MAX_AUTO_ABLATION_TOKENS:
            return Method("ablation", _AUTO_SAMPLE_COUNT)
        return super().resolve_method(example, method)

    def _delete_words(self, prompt: WordEncoding, masking: np.ndarray) -> np.ndarray:
        token_ids = prompt.token_ids[np.append(masking, 1)[prompt.word_indices] > 0]
        return token_ids if len(token_ids) else np.array([self.baseline_token_id])

    def count_tokens(self, example: GenerationExample, masking: np.ndarray) -> int:
        """An output token counts four times, because its logits are large."""
        prompt_length = len(self._delete_words(example.prompt, masking))
        return prompt_length + 4 * len(example.completion.token_ids)

    def _select_log_odds(self, example: GenerationExample, logits: Tensor) -> Tensor:
        return transformer.select_log_odds(logits, self.to_tensor(example.completion.token_ids))

    def compute_log_probs(
        self, examples: Sequence[GenerationExample], maskings: Sequence[np.ndarray]
    ) -> list[np.ndarray]:
        prompts = list(
            map(self._delete_words, [item.prompt for item in examples], maskings, strict=True)
        )
        all_logits = self.compute_logits(prompts, [item.completion.token_ids for item in examples])
        return [
            example.completion.sum_by_word(
                transformer.convert_to_log_probs(self._select_log_odds(example, logits))
            )
            for example, logits in zip(examples, all_logits, strict=True)
        ]

    def compute_interpolated_log_odds(self, example: GenerationExample, presence: Tensor) -> Tensor:
        """A word's score is the sum of its tokens' log-odds."""
        prompt, completion, batch_size = example.prompt, example.completion, len(presence)
        token_presence = transformer.expand_to_tokens(presence, prompt.word_indices)
        if not self.model.config.is_encoder_decoder:
            token_presence = functional.pad(
                token_presence, (0, len(completion.token_ids) - 1), value=1
            )
        with self.interpolate_embeddings(token_presence, self.baseline_token_id):
            all_logits = self.compute_logits(
                [prompt.token_ids] * batch_size, [completion.token_ids] * batch_size
            )
        log_odds = torch.stack([self._select_log_odds(example, logits) for logits in all_logits])
        membership = completion.sum_by_word(np.eye(len(completion.token_ids)))
        return log_odds @ self.to_tensor(membership).float().T

    def compute_gradient_attributions(
        self, examples: Sequence[GenerationExample], sample_count: int
    ) -> list[np.ndarray]:
        return list(map(self._compute_weighted_attention, examples))

    def _compute_weighted_attention(self, example: GenerationExample) -> np.ndarray:
        logits, attentions = self.compute_output_attentions(example)
        is_word = self.to_tensor(example.completion.word_indices != words.NO_WORD)
        total_log_odds = self._select_log_odds(example, logits)[is_word].sum()
        gradients = torch.autograd.grad(total_log_odds, attentions)
        layer_weights = [
            self.select_prompt_keys(example, (attention.detach() * gradient).relu().sum((0, 1)))
            for attention, gradient in zip(attentions, gradients, strict=True)
        ]
        return _average_by_word(example, torch.stack(layer_weights).sum(0))

    def compute_attention(self, example: GenerationExample, method: Method) -> np.ndarray:
        if method.name == "rollout":
            transformer.validate_full_attention(example.token_count, method)
            with self.use_eager_attention():
                weights = self.compute_rollout(example)
        else:
            attentions = self.compute_output_attentions(example)[1]
            weights = transformer.select_attention(attentions, method)
        return _average_by_word(example, self.select_prompt_keys(example, weights))

    def pad_rows(self, rows: Sequence[np.ndarray], side: str = "right") -> tuple[Tensor, Tensor]:
        """Return the token ids and their attention mask."""
        padded = pad_sequence(list(map(self.to_tensor, rows)), True, -1, side)
        return padded.clamp(min=0), (padded >= 0).long()


def _average_by_word(example: GenerationExample, weights: Tensor) -> np.ndarray:
    """Sum over the tokens of an input word, and average over those of an output word."""
    completion = example.completion
    sums = completion.sum_by_word(example.prompt.sum_by_word(to_array(weights).T).T)
    return sums / completion.sum_by_word(np.ones((len(completion.token_ids), 1))).clip(1)


class CausalExplainer(GenerationExplainer):
    def __init__(
        self,
        model: PreTrainedModel,
        tokenizer: PreTrainedTokenizerBase,
        max_length: int,
        use_chat_template: bool,
    ) -> None:
        super().__init__(model, tokenizer, max_length)
        self.use_chat_template = use_chat_template and bool(tokenizer.chat_template)
        self.parameter_names = inspect.signature(model.forward).parameters.keys()

    def encode_prompt(self, text: str) -> WordEncoding:
        if self.use_chat_template:
            return words.encode_chat_message(self.tokenizer, text)
        return words.encode_texts(self.tokenizer, [text])

    def encode_target(self, text: str, target: str) -> list[int]:
        """Without a chat template, `target` is a new word after `text`."""
        if not self.use_chat_template and not text[-1].isspace():
            prompt_ids, all_ids = self.tokenizer(
                [text, f"{text} {target.lstrip()}"], add_special_tokens=False, verbose=False
            )["input_ids"]
            if all_ids[: len(prompt_ids)] == prompt_ids:
                return all_ids[len(prompt_ids) :]
        return self.tokenizer.encode(target, add_special_tokens=False, verbose=False)

    def _select_supported(self, **arguments: object) -> dict[str, object]:
        return {name: value for name, value in arguments.items() if name in self.parameter_names}

    def compute_logits(
        self, prompts: Sequence[np.ndarray], completions: Sequence[np.ndarray]
    ) -> list[Tensor]:
        rows = [np.concatenate(pair)[:-1] for pair in zip(prompts, completions, strict=True)]
        input_ids, mask = self.pad_rows(rows, "left")
        arguments = self._select_supported(
            position_ids=(mask.cumsum(1) - 1).clamp(min=0),
            logits_to_keep=max(map(len, completions)),
        )
        logits = self.model(input_ids, attention_mask=mask, use_cache=False, **arguments).logits
        return [row[-len(ids) :] for row, ids in zip(logits, completions, strict=True)]

    def get_group_keys(self, examples: Sequence[GenerationExample]) -> list[int] | None:
        """Without `position_ids`, padding on the left could shift the positions."""
        return None if "position_ids" in self.parameter_names else list(range(len(examples)))

    def _concatenate_tokens(self, example: GenerationExample) -> Tensor:
        token_ids = np.concatenate([example.prompt.token_ids, example.completion.token_ids])
        return self.to_tensor(token_ids[None, :-1])

    def compute_output_attentions(
        self, example: GenerationExample
    ) -> tuple[Tensor, Sequence[Tensor]]:
        input_ids, cache = self._concatenate_tokens(example), None
        if prefix_length := len(example.prompt.token_ids) - 1:
            arguments = self._select_supported(logits_to_keep=1)
            prefix_ids = input_ids[:, :prefix_length]
            cache = self.model(prefix_ids, use_cache=True, **arguments).cache
        with self.use_eager_attention(), self.transform_embeddings(Tensor.requires_grad_):
            output = self.model(input_ids[:, prefix_length:], cache=cache, output_attentions=True)
        return output.logits[0], [layer for layer in output.attentions if layer is not None]

    def select_prompt_keys(self, example: GenerationExample, weights: Tensor) -> Tensor:
        """A sliding-window layer has only the last keys."""
        missing_count = example.token_count - 1 - weights.shape[1]
        return functional.pad(weights, (missing_count, 0))[:, : len(example.prompt.token_ids)]

    def compute_rollout(self, example: GenerationExample) -> Tensor:
        output = self.model(self._concatenate_tokens(example), output_attentions=True)
        return transformer.compute_rollout(output.attentions)[len(example.prompt.token_ids) - 1 :]


class Seq2SeqExplainer(GenerationExplainer):
    def encode_prompt(self, text: str) -> WordEncoding:
        return words.encode_texts(self.tokenizer, [text])

    def encode_target(self, text: str, target: str) -> list[int]:
        return self.tokenizer(text_target=target, verbose=False)["input_ids"]

    def _create_decoder_inputs(self, completions: Sequence[np.ndarray]) -> Tensor:
        config = self.model.generation_config
        start_id = config.decoder_start_token_id
        start_id = config.bos_token_id if start_id is None else start_id
        return self.pad_rows([np.append(start_id, ids[:-1]) for ids in completions])[0]

    def compute_logits(
        self, prompts: Sequence[np.ndarray], completions: Sequence[np.ndarray]
    ) -> list[Tensor]:
        input_ids, mask = self.pad_rows(prompts)
        logits = self.model(
            input_ids,
            attention_mask=mask,
            decoder_input_ids=self._create_decoder_inputs(completions),
            use_cache=False,
        ).logits
        return [row[: len(ids)] for row, ids in zip(logits, completions, strict=True)]

    def compute_output_attentions(
        self, example: GenerationExample
    ) -> tuple[Tensor, Sequence[Tensor]]:
        encoder_outputs = self.model.get_encoder()(self.to_tensor(example.prompt.token_ids[None]))
        encoder_outputs.last_hidden_state.requires_grad_()
        with self.use_eager_attention():
            output = self.model(
                encoder_outputs=encoder_outputs,
                decoder_input_ids=self._create_decoder_inputs([example.completion.token_ids]),
                output_attentions=True,
                use_cache=False,
            )
        return output.logits[0], output.cross_attentions

    def select_prompt_keys(self, example: GenerationExample, weights: Tensor) -> Tensor:
        return weights

    def compute_rollout(self, example: GenerationExample) -> Tensor:
        output = self.model(
            self.to_tensor(example.prompt.token_ids[None]),
            decoder_input_ids=self._create_decoder_inputs([example.completion.token_ids]),
            output_attentions=True,
        )
        return transformer.compute_cross_rollout(output.cross_attentions, output.encoder_attentions)
