"""A recurrent language model (Zaremba, Sutskever and Vinyals 2014) with a continuous cache.

    h_t = cell(E x_t, h_{t-1})        model = softmax(E W h_t + b)        (Press and Wolf 2017)
    a = softmax_{i<t}(theta cos(h_t, h_i))
    p = (1 - lambda) model + lambda sum_i a_i onehot(x_{i+1})             (Grave et al. 2017)

There is one layer, and embeddings have `hidden_size / 2` dimensions. The cache uses the cosine
instead of the paper's dot product, and lambda increases with the number of cache entries, so that
a short text is not dominated by repetitions.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from heedful.attention import softmax
from heedful.attention.linear import Linear, apply_linear
from heedful.models.layers import Dropout, Embedding, run_lstm
from heedful.models.output_layer import cross_entropy

RNN_CLASSES = {"lstm": nn.LSTM, "gru": nn.GRU, "rnn": nn.RNN}
CACHE_SIZE = 1000  # tokens

_HALF_WEIGHT_ENTRY_COUNT = 20  # with this many cache entries, lambda is halved
_THETA_GRID = (6.0, 9.0, 12.0, 16.0, 21.0, 28.0)
_LAMBDA_GRID = (0.0, 0.01, 0.03, 0.06, 0.1, 0.14, 0.19, 0.25, 0.35, 0.5)


class LanguageModelCache(NamedTuple):
    """The incremental state, with one row per text."""

    hidden: Tensor  # [batch, hidden]
    cell: Tensor  # [batch, hidden]
    keys: Tensor  # [batch, entries, hidden]: the most recent hidden states, with unit norm
    token_ids: Tensor  # [batch, entries]: the input token of each key


class LanguageModelOutput(NamedTuple):
    features: Tensor  # [batch, steps, hidden / 2]
    cosines: Tensor  # [batch, steps, entries + steps - 1]; -inf outside the cache window
    next_token_ids: Tensor  # [batch, entries + steps - 1]: the token after each cache entry
    lambda_scales: Tensor  # [steps]: the fraction of lambda that applies
    cache: LanguageModelCache


class LanguageModel(nn.Module):
    cache_parameters: Tensor  # theta and lambda

    def __init__(self, vocab_size: int, hidden_size: int, rnn_type: str, dropout: float) -> None:
        """`rnn_type` is a key of `RNN_CLASSES`."""
        super().__init__()
        embedding_size = hidden_size // 2
        self.embedding = Embedding(vocab_size, embedding_size)
        self.rnn = RNN_CLASSES[rnn_type](embedding_size, hidden_size, batch_first=True)
        self.projection = Linear(hidden_size, embedding_size, bias=False)
        self.norm = nn.LayerNorm(embedding_size)
        self.output_bias = nn.Parameter(torch.zeros(vocab_size))
        self.dropout = Dropout(dropout)
        self.register_buffer("cache_parameters", torch.tensor([_THETA_GRID[0], 0.0]))
        nn.init.constant_(self.norm.weight, 2.0)

    def create_cache(self, batch_size: int) -> LanguageModelCache:
        zeros = self.output_bias.new_zeros(batch_size, self.rnn.hidden_size)
        return LanguageModelCache(zeros, zeros, zeros[:, None][:, :0], zeros[:, :0].long())

    def _run_rnn(
        self, input_ids: Tensor, cache: LanguageModelCache
    ) -> tuple[Tensor, LanguageModelCache]:
        embeddings = self.dropout(self.embedding(input_ids))
        if isinstance(self.rnn, nn.LSTM):
            states, (hidden, cell) = run_lstm(self.rnn, embeddings, cache[:2])
            return states, cache._replace(hidden=hidden, cell=cell)
        states = self.rnn(embeddings, cache.hidden[None].to(embeddings.dtype))[0]
        return states, cache._replace(hidden=states[:, -1])

    def _compute_features(self, states: Tensor) -> Tensor:
        return self.norm(self.projection(self.dropout(states)))

    def compute_sampled_losses(
        self, input_ids: Tensor, targets: Tensor, candidate_ids: Tensor, candidate_weights: Tensor
    ) -> Tensor:
        """Return the sampled-softmax loss [batch * steps] of `input_ids` [batch, steps].

        The softmax is over `candidate_ids`, with the importance weights `candidate_weights`.
        `targets` [batch, steps] are indices into `candidate_ids`.
        """
        states, _ = self._run_rnn(input_ids, self.create_cache(len(input_ids)))
        features = self._compute_features(states).flatten(0, 1)
        weight = self.embedding.weight.index_select(0, candidate_ids)
        bias = self.output_bias.index_select(0, candidate_ids) + candidate_weights.log()
        return cross_entropy(features, weight, bias, targets.flatten())

    def forward(self, input_ids: Tensor, cache: LanguageModelCache) -> LanguageModelOutput:
        """Continue the texts in `cache` with `input_ids` [batch, steps]."""
        states, cache = self._run_rnn(input_ids, cache)
        queries = functional.normalize(states.float(), dim=-1)
        keys = torch.cat([cache.keys, queries], 1)
        token_ids = torch.cat([cache.token_ids, input_ids], 1)
        key_positions = torch.arange(keys.shape[1], device=keys.device)
        query_positions = key_positions[cache.keys.shape[1] :]
        distances = query_positions[:, None] - key_positions[:-1]
        in_window = (distances > 0) & (distances <= CACHE_SIZE)
        entry_counts = query_positions.clamp_max(CACHE_SIZE)
        return LanguageModelOutput(
            self._compute_features(states),
            (queries @ keys[:, :-1].mT).float().where(in_window, -torch.inf),
            token_ids[:, 1:],
            entry_counts / (entry_counts + _HALF_WEIGHT_ENTRY_COUNT),
            cache._replace(keys=keys[:, -CACHE_SIZE:], token_ids=token_ids[:, -CACHE_SIZE:]),
        )

    def compute_cache_weights(
        self, output: LanguageModelOutput, theta: float | None = None
    ) -> Tensor:
        """Return the attention over the cache, with the shape of `output.cosines`."""
        return softmax(output.cosines * (self.cache_parameters[0] if theta is None else theta))

    def compute_model_probabilities(
        self, output: LanguageModelOutput, target_ids: Tensor
    ) -> Tensor:
        """Return the probabilities of `target_ids` [batch, steps] without the cache."""
        features, weight = output.features.flatten(0, 1), self.embedding.weight
        losses = cross_entropy(features, weight, self.output_bias, target_ids.flatten())
        return (-losses).exp().view(target_ids.shape)

    def interpolate_with_cache(
        self,
        output: LanguageModelOutput,
        model_probs: Tensor,
        cache_weights: Tensor,
        target_ids: Tensor,
        lambdas: Tensor | None = None,
    ) -> Tensor:
        """Interpolate `model_probs` [batch, steps] with the cache probabilities of `target_ids`."""
        matches = output.next_token_ids[:, None] == target_ids[..., None]
        lambdas = self.cache_parameters[1] if lambdas is None else lambdas
        return model_probs.lerp((cache_weights * matches).sum(-1), output.lambda_scales * lambdas)

    def fit_cache(self, input_ids: Tensor, target_ids: Tensor) -> tuple[float, float]:
        """Set theta and lambda by grid search. Returns the mean loss with and without the cache."""
        output = self(input_ids, self.create_cache(len(input_ids)))
        model_probs = self.compute_model_probabilities(output, target_ids)
        lambdas = self.cache_parameters.new_tensor(_LAMBDA_GRID)[:, None, None]
        probabilities = [
            self.interpolate_with_cache(
                output, model_probs, self.compute_cache_weights(output, theta), target_ids, lambdas
            )
            for theta in _THETA_GRID
        ]
        losses = -torch.stack(probabilities).log().mean((2, 3))
        theta_index, lambda_index = divmod(int(losses.argmin()), len(_LAMBDA_GRID))
        best_parameters = [_THETA_GRID[theta_index], _LAMBDA_GRID[lambda_index]]
        self.cache_parameters.copy_(torch.tensor(best_parameters))
        return float(losses.min()), float(losses[0, 0])

    def step(
        self, token_ids: Tensor, cache: LanguageModelCache
    ) -> tuple[Tensor, LanguageModelCache]:
        """Return next-token log-probabilities [hypotheses, vocabulary], and the new cache."""
        output = self(token_ids[:, None], cache)
        cache_lambda = self.cache_parameters[1] * output.lambda_scales
        logits = apply_linear(output.features[:, 0], self.embedding.weight, self.output_bias)
        probabilities = (logits.softmax(-1) * (1 - cache_lambda)).scatter_add_(
            1, output.next_token_ids, self.compute_cache_weights(output)[:, 0] * cache_lambda
        )
        return probabilities.log_(), output.cache

    def reorder_state(
        self, cache: LanguageModelCache, parent_indices: Tensor
    ) -> LanguageModelCache:
        return LanguageModelCache._make(tensor[parent_indices] for tensor in cache)
