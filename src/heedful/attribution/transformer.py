"""The methods that are common to all Transformers models."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import reduce
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor, nn

from heedful.attribution.ablation import compute_ablation
from heedful.attribution.explainer import Example, Explainer, Method
from heedful.errors import HeedfulError, UsageError, format_option
from heedful.training.batching import map_in_batches

if TYPE_CHECKING:
    from transformers import PreTrainedModel, PreTrainedTokenizerBase

MAX_BATCH_TOKENS = 1024
_MAX_FULL_ATTENTION_TOKENS = 1024  # every layer's and head's weights are in memory at once
_DEFAULT_MAX_TOKENS = 8192  # for a model with relative positions, which declares no limit


@dataclass(eq=False, kw_only=True)
class TransformerExample(Example):
    token_count: int  # of one forward pass


class TransformerExplainer[InputT, ExampleT: TransformerExample](Explainer[ExampleT]):
    """Use it inside `configure_model`."""

    method_names = "gradient", "ablation", "integrated-gradients", "attention", "rollout"
    default_sample_counts: frozendict[str, int]  # by method name

    def __init__(self, model: PreTrainedModel) -> None:
        self.model = model

    @abstractmethod
    def create_examples(
        self, inputs: Sequence[InputT], targets: Sequence[str | None], locations: Sequence[str]
    ) -> list[ExampleT]:
        """Run the model. A target replaces its output, and a location prefixes an error message."""

    @abstractmethod
    def compute_log_probs(
        self, examples: Sequence[ExampleT], maskings: Sequence[np.ndarray]
    ) -> list[np.ndarray]:
        """Return [outputs] for each example and its one masking, in one batch."""

    @abstractmethod
    def compute_interpolated_log_odds(self, example: ExampleT, presence: Tensor) -> Tensor:
        """Return [batch, outputs]. `presence` [batch, inputs] goes from the baseline, 0, to 1."""

    @abstractmethod
    def compute_gradient_attributions(
        self, examples: Sequence[ExampleT], sample_count: int
    ) -> list[np.ndarray]: ...

    @abstractmethod
    def compute_attention(self, example: ExampleT, method: Method) -> np.ndarray:
        """Return [outputs, inputs] by the method "attention" or "rollout"."""

    def resolve_method(self, example: ExampleT, method: Method) -> Method:
        name = "gradient" if method.name == "auto" else method.name
        sample_count = method.sample_count or self.default_sample_counts.get(name)
        return replace(method, name=name, sample_count=sample_count)

    def compute_attributions(
        self, examples: Sequence[ExampleT], method: Method
    ) -> list[np.ndarray]:
        sample_count = method.sample_count or 1
        match method.name:
            case "gradient":
                return self.compute_gradient_attributions(examples, sample_count)
            case "ablation":
                point_count = self.default_sample_counts["gradient"]
                priors = self.compute_gradient_attributions(examples, point_count)
                return compute_ablation(self, examples, sample_count, priors)
            case "integrated-gradients":
                return [self._integrate_gradients(example, sample_count) for example in examples]
        with torch.no_grad():
            return [self.compute_attention(example, method) for example in examples]

    @torch.no_grad()
    def score_maskings(
        self, examples: Sequence[ExampleT], maskings: Sequence[np.ndarray]
    ) -> list[np.ndarray]:
        pairs = [
            (example, masking)
            for example, rows in zip(examples, maskings, strict=True)
            for masking in rows
        ]
        log_probs = iter(
            map_in_batches(
                pairs,
                [self.count_tokens(*pair) for pair in pairs],
                MAX_BATCH_TOKENS,
                lambda batch: self.compute_log_probs(*zip(*batch, strict=True)),
                self.get_group_keys([example for example, _ in pairs]),
            )
        )
        return [np.stack([next(log_probs) for _ in rows]) for rows in maskings]

    def count_tokens(self, example: ExampleT, masking: np.ndarray) -> int:
        return example.token_count

    def get_group_keys(self, examples: Sequence[ExampleT]) -> list[int] | None:
        """Return keys that must be equal within a batch, or None if any examples can share one."""
        return None

    def _integrate_gradients(self, example: ExampleT, step_count: int) -> np.ndarray:
        """Sundararajan et al. (2017), by Gauss-Legendre quadrature."""
        nodes, node_weights = np.polynomial.legendre.leggauss(step_count)
        attribution = np.zeros((len(example.outputs), len(example.inputs)))
        batch_size = max(MAX_BATCH_TOKENS // example.token_count, 1)
        for start in range(0, step_count, batch_size):
            steps = slice(start, start + batch_size)
            presence = self.to_tensor((nodes[steps, None] + 1) / 2).repeat(1, len(example.inputs))
            log_odds = self.compute_interpolated_log_odds(example, presence.requires_grad_())
            for row, total in enumerate(log_odds.sum(0)):
                has_next_row = row + 1 < len(attribution)
                (gradients,) = torch.autograd.grad(total, presence, retain_graph=has_next_row)
                attribution[row] += node_weights[steps] / 2 @ to_array(gradients)
        return attribution

    def to_tensor(self, array: np.ndarray) -> Tensor:
        dtype = self.model.dtype if array.dtype.kind == "f" else None
        return torch.as_tensor(array, dtype=dtype, device=self.model.device)

    @contextmanager
    def configure_model(self) -> Iterator[None]:
        """Disable dropout and parameter gradients, and afterwards restore the caller's settings."""
        with ExitStack() as cleanup, torch.inference_mode(False), torch.enable_grad():
            for module in self.model.modules():
                cleanup.callback(setattr, module, "training", module.training)
            for parameter in self.model.parameters():
                cleanup.callback(parameter.requires_grad_, parameter.requires_grad)
            self.model.eval().requires_grad_(False)
            yield

    @contextmanager
    def use_eager_attention(self) -> Iterator[None]:
        """Fused attention kernels are faster and need less memory, but return no weights."""
        implementation = self.model.config._attn_implementation  # there is no public getter
        self.model.set_attn_implementation("eager")
        try:
            yield
        finally:
            self.model.set_attn_implementation(implementation)

    @contextmanager
    def transform_embeddings(self, transform: Callable[[Tensor], Tensor]) -> Iterator[None]:
        """Apply `transform` to the next lookup of input embeddings [batch, tokens, hidden].

        A hook is used because some models need `input_ids`, and so cannot take `inputs_embeds`.
        """

        def run_hook(module: nn.Module, arguments: object, embeddings: Tensor) -> Tensor:
            handle.remove()
            return transform(embeddings)

        with self._get_embedding_module().register_forward_hook(run_hook) as handle:
            yield

    def interpolate_embeddings(
        self, token_presence: Tensor, token_id: int
    ) -> AbstractContextManager[None]:
        """Mix the embeddings with that of `token_id`. `token_presence` is [batch, tokens]."""
        baseline = self._get_embedding_module()(self.to_tensor(np.array([[token_id]])))
        return self.transform_embeddings(
            lambda embeddings: torch.lerp(baseline, embeddings, token_presence[..., None])
        )

    def _get_embedding_module(self) -> nn.Module:
        is_encoder_decoder = self.model.config.is_encoder_decoder
        return (
            self.model.get_encoder() if is_encoder_decoder else self.model
        ).get_input_embeddings()

    def get_max_tokens(self, tokenizer: PreTrainedTokenizerBase) -> int:
        position_count = getattr(self.model.config, "max_position_embeddings", None) or -1
        if position_count < 0:
            return _DEFAULT_MAX_TOKENS
        return min(position_count, tokenizer.model_max_length)


def to_array(tensor: Tensor) -> np.ndarray:
    return tensor.detach().cpu().double().numpy()


def select_baseline_token(tokenizer: PreTrainedTokenizerBase) -> int:
    """Return the id of the mask token, or of another special token if there is none."""
    for role in ("mask", "unk", "pad", "eos"):
        if (token_id := getattr(tokenizer, f"{role}_token_id")) is not None:
            return token_id
    raise HeedfulError("the tokenizer has no mask, unknown, padding or end token")


def select_log_odds(logits: Tensor, class_ids: Tensor) -> Tensor:
    """Return the log-odds [...] of `class_ids` [...] under a softmax of `logits` [..., classes]."""
    logits, indices = logits.float(), class_ids[..., None]
    other_logits = logits.scatter(-1, indices, -torch.inf)
    return logits.gather(-1, indices)[..., 0] - other_logits.logsumexp(-1)


def convert_to_log_probs(log_odds: Tensor) -> np.ndarray:
    return -np.logaddexp(0, -to_array(log_odds))


def expand_to_tokens(presence: Tensor, word_indices: np.ndarray) -> Tensor:
    """Convert [..., words] to [..., tokens]. A token of no word is always present."""
    return nn.functional.pad(presence, (0, 1), value=1)[..., torch.as_tensor(word_indices)]


def validate_token_count(token_count: int, max_tokens: int, location: str) -> None:
    if token_count > max_tokens:
        raise HeedfulError(
            f"{location}the text has {token_count:,} tokens, and the model's limit is"
            f" {max_tokens:,}"
        )


def validate_full_attention(token_count: int, method: Method) -> None:
    if token_count > _MAX_FULL_ATTENTION_TOKENS:
        raise HeedfulError(
            f"{format_option('method', method.name)} is limited to"
            f" {_MAX_FULL_ATTENTION_TOKENS:,} tokens, and an input has {token_count:,}"
        )


def select_attention(attentions: Sequence[Tensor], method: Method) -> Tensor:
    """Return [queries, keys] from each layer's [1, heads, queries, keys].

    The default is the mean over the heads of the last layer.
    """
    layer = -1 if method.layer is None else method.layer
    _validate_index("layer", layer, len(attentions))
    heads = attentions[layer][0]
    if method.head is None:
        return heads.mean(0)
    _validate_index("head", method.head, len(heads))
    return heads[method.head]


def _validate_index(keyword: str, index: int, count: int) -> None:
    if not -count <= index < count:
        raise UsageError(
            f"{format_option(keyword, index)}: the model's {keyword}s are 0 to {count - 1}"
        )


def compute_rollout(attentions: Sequence[Tensor]) -> Tensor:
    """Abnar and Zuidema (2020): multiply the layers' self-attention, averaged with the identity."""
    identity = torch.eye(attentions[0].shape[-1]).to(attentions[0])
    return reduce(torch.matmul, ((layer[0].mean(0) + identity) / 2 for layer in attentions[::-1]))


def compute_cross_rollout(
    cross_attentions: Sequence[Tensor], encoder_attentions: Sequence[Tensor]
) -> Tensor:
    """Return the mean cross-attention, rolled out through the encoder."""
    return torch.cat(list(cross_attentions)).mean((0, 1)) @ compute_rollout(encoder_attentions)
