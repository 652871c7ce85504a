"""Explainers for text and image classifiers.

Their gradient method is layer conductance (Dhamdhere et al. 2019), summed over all layers and
estimated from a few points between the masked and the whole input. Gradients at the embeddings
alone vary so quickly along that path that integrated gradients need tens of points.
"""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from heedful.attribution import transformer
from heedful.attribution.explainer import Method
from heedful.attribution.transformer import TransformerExample, TransformerExplainer, to_array
from heedful.attribution.words import WordEncoding, encode_texts
from heedful.errors import HeedfulError
from heedful.evidence import Axis
from heedful.training.batching import map_in_batches

if TYPE_CHECKING:
    from transformers import PreTrainedModel, PreTrainedTokenizerBase
    from transformers.utils import ModelOutput

_PATH_START, _PATH_END = 0.15, 0.55  # the fractions of the input at the outermost points


@dataclass(eq=False, kw_only=True)
class ClassifierExample[EncodingT](TransformerExample):
    encoding: EncodingT
    class_id: int = 0


class ClassifierExplainer[InputT, EncodingT](
    TransformerExplainer[InputT, ClassifierExample[EncodingT]]
):
    default_sample_counts = frozendict({"gradient": 2, "ablation": 40, "integrated-gradients": 50})

    @abstractmethod
    def encode_input(self, value: InputT, location: str) -> tuple[EncodingT, Axis, int]:
        """Return the encoding, the input axis and the number of tokens."""

    @abstractmethod
    def run_model(
        self, encodings: Sequence[EncodingT], presences: Sequence[Tensor], **options: bool
    ) -> ModelOutput:
        """Run one batch. Each of `presences` is [inputs], from 0 for masked to 1."""

    @abstractmethod
    def sum_by_item(self, encoding: EncodingT, token_values: np.ndarray) -> np.ndarray:
        """Reduce `token_values` [padded tokens] to [inputs]."""

    @torch.no_grad()
    def create_examples(
        self, inputs: Sequence[InputT], targets: Sequence[str | None], locations: Sequence[str]
    ) -> list[ClassifierExample[EncodingT]]:
        examples = [
            ClassifierExample(
                inputs=axis,
                outputs=Axis(()),
                output="",
                log_probs=np.zeros(0),
                token_count=token_count,
                encoding=encoding,
            )
            for encoding, axis, token_count in map(
                self.encode_input, inputs, locations, strict=True
            )
        ]
        indices = [index for index, example in enumerate(examples) if len(example.inputs)]

        def classify_batch(batch_indices: list[int]) -> list[int]:
            batch = [examples[index] for index in batch_indices]
            presences = [self.to_tensor(np.ones(len(example.inputs))) for example in batch]
            logits = self.run_model([example.encoding for example in batch], presences).logits
            for index, example, row in zip(batch_indices, batch, logits, strict=True):
                example.class_id = self._select_class(row, targets[index], locations[index])
                example.output = self.model.config.id2label[example.class_id]
                example.outputs = Axis((example.output,))
                log_odds = self._select_log_odds([example], row[None])
                example.log_probs = transformer.convert_to_log_probs(log_odds)
            return batch_indices

        lengths = [examples[index].token_count for index in indices]
        group_keys = self.get_group_keys([examples[index] for index in indices])
        map_in_batches(indices, lengths, transformer.MAX_BATCH_TOKENS, classify_batch, group_keys)
        return examples

    def _select_class(self, logits: Tensor, target: str | None, location: str) -> int:
        if target is None:
            return int(logits.argmax())
        labels = self.model.config.id2label
        for class_id, label in labels.items():
            if label.casefold() == target.casefold():
                return class_id
        raise HeedfulError(
            f"{location}the model has no class {target!r}; its classes include"
            f" {', '.join(map(repr, list(labels.values())[:10]))}"
        )

    def _select_log_odds(
        self, examples: Sequence[ClassifierExample[EncodingT]], logits: Tensor
    ) -> Tensor:
        """Return [batch]. A single logit, or one of a multi-label model, is its own log-odds."""
        class_ids = self.to_tensor(np.array([example.class_id for example in examples]))
        if logits.shape[1] == 1 or self.model.config.problem_type == "multi_label_classification":
            return logits.gather(1, class_ids[:, None])[:, 0]
        return transformer.select_log_odds(logits, class_ids)

    def compute_log_probs(
        self, examples: Sequence[ClassifierExample[EncodingT]], maskings: Sequence[np.ndarray]
    ) -> list[np.ndarray]:
        encodings = [example.encoding for example in examples]
        logits = self.run_model(encodings, list(map(self.to_tensor, maskings))).logits
        log_odds = self._select_log_odds(examples, logits)
        return list(transformer.convert_to_log_probs(log_odds[:, None]))

    def compute_interpolated_log_odds(
        self, example: ClassifierExample[EncodingT], presence: Tensor
    ) -> Tensor:
        logits = self.run_model([example.encoding] * len(presence), presence.unbind()).logits
        return self._select_log_odds([example] * len(presence), logits)[:, None]

    def compute_gradient_attributions(
        self, examples: Sequence[ClassifierExample[EncodingT]], sample_count: int
    ) -> list[np.ndarray]:
        return map_in_batches(
            examples,
            [example.token_count * sample_count for example in examples],
            transformer.MAX_BATCH_TOKENS,
            partial(self._compute_conductance, point_count=sample_count),
            self.get_group_keys(examples),
        )

    def _compute_conductance(
        self, examples: Sequence[ClassifierExample[EncodingT]], point_count: int
    ) -> Iterator[np.ndarray]:
        """Integrate each hidden state's gradient along the path, by the trapezoidal rule."""
        rows = [example for example in examples for _ in range(point_count)]
        presences = [
            self.to_tensor(np.full(len(example.inputs), fraction)).requires_grad_()
            for example in examples
            for fraction in np.linspace(_PATH_START, _PATH_END, point_count)
        ]
        output = self.run_model(
            [example.encoding for example in rows], presences, output_hidden_states=True
        )
        is_encoder_decoder = self.model.config.is_encoder_decoder
        states = output.encoder_hidden_states if is_encoder_decoder else output.hidden_states[:-1]
        gradients = torch.autograd.grad(self._select_log_odds(rows, output.logits).sum(), states)
        shape = len(examples), point_count
        layer_conductances = [
            torch.trapezoid(
                gradient.float().unflatten(0, shape), state.detach().unflatten(0, shape), dim=1
            ).sum(-1)
            for state, gradient in zip(states, gradients, strict=True)
        ]
        conductance = torch.stack(layer_conductances).sum(0)
        for example, values in zip(examples, to_array(conductance), strict=True):
            yield self.sum_by_item(example.encoding, values)[None]

    def compute_attention(
        self, example: ClassifierExample[EncodingT], method: Method
    ) -> np.ndarray:
        """The query is the token that is classified: the first, or a decoder's last."""
        transformer.validate_full_attention(example.token_count, method)
        presence = self.to_tensor(np.ones(len(example.inputs)))
        with self.use_eager_attention():
            output = self.run_model([example.encoding], [presence], output_attentions=True)
        is_rollout = method.name == "rollout"
        if self.model.config.is_encoder_decoder:
            weights = (
                transformer.compute_cross_rollout(
                    output.cross_attentions, output.encoder_attentions
                )
                if is_rollout
                else transformer.select_attention(output.cross_attentions, method)
            )[-1]
        else:
            is_causal = not output.attentions[0].triu(1).any()
            weights = (
                transformer.compute_rollout(output.attentions)
                if is_rollout
                else transformer.select_attention(output.attentions, method)
            )[-1 if is_causal else 0]
        return self.sum_by_item(example.encoding, to_array(weights))[None]


class TextClassifierExplainer(ClassifierExplainer[Sequence[str], WordEncoding]):
    """An input is one text or a pair of texts."""

    def __init__(self, model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase) -> None:
        super().__init__(model)
        self.tokenizer = tokenizer
        self.baseline_token_id = transformer.select_baseline_token(tokenizer)
        self.pad_token_id = getattr(model.config, "pad_token_id", None)
        token = tokenizer.convert_ids_to_tokens(self.baseline_token_id)
        self.masking_description = f"A masked word's tokens are replaced by {token}."

    @contextmanager
    def configure_model(self) -> Iterator[None]:
        with super().configure_model(), ExitStack() as cleanup:
            if self.pad_token_id is None:  # a decoder would refuse any batch, padded or not
                cleanup.callback(setattr, self.model.config, "pad_token_id", None)
                self.model.config.pad_token_id = -1
            yield

    def get_group_keys(
        self, examples: Sequence[ClassifierExample[WordEncoding]]
    ) -> list[int] | None:
        """Rows are padded on the right, so a model that does not allow that gets none."""
        if self.pad_token_id is None or self.tokenizer.padding_side == "left":
            return [example.token_count for example in examples]
        if self.model.config.is_encoder_decoder:  # BART requires as many end tokens in each row
            eos_token_id = self.tokenizer.eos_token_id
            return [int((example.encoding.token_ids == eos_token_id).sum()) for example in examples]
        return None

    def encode_input(self, value: Sequence[str], location: str) -> tuple[WordEncoding, Axis, int]:
        encoding = encode_texts(self.tokenizer, value)
        token_count = len(encoding.token_ids)
        transformer.validate_token_count(token_count, self.get_max_tokens(self.tokenizer), location)
        return encoding, encoding.axis, token_count

    def run_model(
        self, encodings: Sequence[WordEncoding], presences: Sequence[Tensor], **options: bool
    ) -> ModelOutput:
        def pad_rows(rows: Sequence[np.ndarray], value: int = 0) -> Tensor:
            return pad_sequence(list(map(self.to_tensor, rows)), True, value)

        token_ids = [encoding.token_ids for encoding in encodings]
        inputs = {
            "input_ids": pad_rows(token_ids, self.pad_token_id or 0),
            "attention_mask": pad_rows(list(map(np.ones_like, token_ids))),
        }
        if type_ids := [
            item.token_type_ids for item in encodings if item.token_type_ids is not None
        ]:
            inputs["token_type_ids"] = pad_rows(type_ids)
        token_presences = [
            transformer.expand_to_tokens(presence, encoding.word_indices)
            for encoding, presence in zip(encodings, presences, strict=True)
        ]
        token_presence = pad_sequence(token_presences, True, 1)
        with self.interpolate_embeddings(token_presence, self.baseline_token_id):
            return self.model(**inputs, **options, return_dict=True)

    def sum_by_item(self, encoding: WordEncoding, token_values: np.ndarray) -> np.ndarray:
        return encoding.sum_by_word(token_values[: len(encoding.token_ids)])
