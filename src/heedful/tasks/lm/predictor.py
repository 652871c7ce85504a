"""Scoring and sampling with a trained language model."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple, overload

import numpy as np
import torch
from torch import Tensor

from heedful.cancellation import raise_if_cancelled
from heedful.generation.beam_search import beam_search
from heedful.generation.sampling import create_sampler
from heedful.models.language_model import LanguageModel, LanguageModelOutput
from heedful.serialization.model_directory import ModelDirectory
from heedful.tasks.lm.metrics import LanguageModelMetrics
from heedful.tasks.lm.modeling import LanguageModelConfig
from heedful.tasks.lm.options import GenerationOptions
from heedful.tasks.lm.results import GenerationResult
from heedful.tasks.lm.tokenization import load_tokenizer
from heedful.tasks.predictor import TaskModel
from heedful.text.subwords import PLACEHOLDER_TOKEN_IDS, SentencePieceTokenizer
from heedful.text.tokenizer import Tokenizer
from heedful.text.tokens import normalize_whitespace
from heedful.training import batching
from heedful.training.weights import get_device, load_for_inference
lazy from heedful.tasks.lm.spec import LanguageModelSpec

_CHUNK_LENGTH = 512  # steps per forward pass
_MAX_SCORING_TOKENS, _MAX_GENERATION_TOKENS = 2048, 20_000  # per batch


class Prompt(NamedTuple):
    text: str
    stream_index: int | None = None  # selects the random stream; default: the index in the batch


class SequenceScores(NamedTuple):
    log_probs: np.ndarray  # [padded length]
    uncached_log_probs: np.ndarray
    mean_state: np.ndarray  # [hidden]


class TextGenerator(TaskModel[GenerationResult, LanguageModelMetrics]):
    """Call it on a prompt, or on a list of prompts."""

    def __init__(self, network: LanguageModel, tokenizer: Tokenizer) -> None:
        self.network, self.tokenizer, self.device = network, tokenizer, get_device(network)

    @classmethod
    def load(cls, directory: ModelDirectory, device: str | None) -> TextGenerator:
        config = directory.read_config(LanguageModelConfig, "config")
        tokenizer = load_tokenizer(directory, config.use_words)
        create_network = partial(config.create_network, len(tokenizer))
        return cls(load_for_inference(create_network, directory, device), tokenizer)

    def get_spec(self) -> LanguageModelSpec:
        return LanguageModelSpec()

    @overload
    def score(self, text: str) -> GenerationResult: ...  # type: ignore[overload-overlap]
    @overload
    def score(self, text: Iterable[str]) -> list[GenerationResult]: ...

    def score(self, text: str | Iterable[str]) -> GenerationResult | list[GenerationResult]:
        """Return the surprisals and the vector of a line, or a list of results for a list."""
        return self(text, score=True)

    def predict_batch(
        self, prompts: Sequence[Prompt], options: GenerationOptions
    ) -> list[GenerationResult]:
        texts = [normalize_whitespace(prompt.text) for prompt in prompts]
        if options.score or options.vector:
            return self._score_texts(texts, [True] * len(texts))
        prompt_ids = self.tokenizer.encode_batch(texts)

        def generate_batch(indices: list[int]) -> list[list[int]]:
            streams = [(prompts[index].stream_index, index) for index in indices]
            rngs = [
                np.random.default_rng([options.seed, index if stream is None else stream])
                for stream, index in streams
            ]
            return self._sample_tokens([prompt_ids[index] for index in indices], rngs, options)

        prompt_lengths = np.array([len(token_ids) for token_ids in prompt_ids], int)
        generated_ids = batching.map_in_batches(
            range(len(prompts)),
            prompt_lengths + options.max_length,
            _MAX_GENERATION_TOKENS,
            generate_batch,
            group_keys=prompt_lengths.tolist(),
        )
        suffixes = list(map(self._decode_suffix, prompt_ids, generated_ids, strict=True))
        results = self._score_texts(
            [text + suffix for text, suffix in zip(texts, suffixes, strict=True)],
            [len(token_ids) < options.max_length for token_ids in generated_ids],
        )
        for result, suffix in zip(results, suffixes, strict=True):
            result.continuation = suffix.strip()
        return results

    def score_stream(self, target_ids: np.ndarray) -> SequenceScores:
        """Score `target_ids` [length], which end with the end token, as a single sequence."""
        targets = torch.from_numpy(target_ids[None]).long().to(self.device)
        return self._score_targets(targets, torch.ones_like(targets, dtype=torch.bool))[0]

    def _decode_suffix(self, prompt_ids: list[int], generated_ids: list[int]) -> str:
        """Return the text that `generated_ids` append to the prompt, with any leading space."""
        texts = self.tokenizer.decode_batch([prompt_ids, prompt_ids + generated_ids])
        prompt, completed = map(normalize_whitespace, texts)
        return completed[len(prompt) :]

    @torch.inference_mode()
    def _sample_tokens(
        self,
        prompt_ids: list[list[int]],
        rngs: list[np.random.Generator],
        options: GenerationOptions,
    ) -> list[list[int]]:
        """Continue prompts of equal length. An empty prompt has an empty continuation."""
        if not prompt_ids[0]:
            return [[] for _ in prompt_ids]
        tokenizer = self.tokenizer
        rows = [[tokenizer.bos_token_id, *token_ids] for token_ids in prompt_ids]
        input_ids = torch.tensor(rows, device=self.device)
        for _, output in self._iter_chunk_outputs(input_ids[:, :-1]):
            cache = output.cache
        suppressed_ids, suppressed_first_ids = [tokenizer.unk_token_id], [tokenizer.eos_token_id]
        if isinstance(tokenizer, SentencePieceTokenizer):
            suppressed_ids += PLACEHOLDER_TOKEN_IDS
            suppressed_first_ids += tokenizer.continuation_token_ids
        sample_tokens = create_sampler(rngs, options.temperature, options.top_p)

        def process_logits(log_probs: Tensor, sources: np.ndarray, history: np.ndarray) -> None:
            log_probs[:, suppressed_ids] = -torch.inf
            if not history.shape[1]:
                log_probs[:, suppressed_first_ids] = -torch.inf
            if history.shape[1] < options.max_length:
                sample_tokens(log_probs, sources, history)

        beams = beam_search(
            self.network,
            cache,
            input_ids[:, -1],
            tokenizer.eos_token_id,
            np.full(len(rows), options.max_length),
            beam_size=1,
            logits_processor=process_logits,
        )
        return [beam[0].token_ids for beam in beams]

    def _iter_chunk_outputs(self, input_ids: Tensor) -> Iterator[tuple[slice, LanguageModelOutput]]:
        cache = self.network.create_cache(len(input_ids))
        for start in range(0, input_ids.shape[1], _CHUNK_LENGTH):
            raise_if_cancelled()
            steps = slice(start, start + _CHUNK_LENGTH)
            output = self.network(input_ids[:, steps], cache)
            cache = output.cache
            yield steps, output

    @torch.inference_mode()
    def _score_targets(self, target_ids: Tensor, mask: Tensor) -> list[SequenceScores]:
        network, chunks, state_sum = self.network, [], torch.zeros(())
        for steps, output in self._iter_chunk_outputs(target_ids.roll(1, 1)):
            targets = target_ids[:, steps]
            model_probs = network.compute_model_probabilities(output, targets)
            weights = network.compute_cache_weights(output)
            probabilities = network.interpolate_with_cache(output, model_probs, weights, targets)
            chunks.append(torch.stack([probabilities, model_probs]).log())
            states = output.cache.keys[:, -targets.shape[1] :]
            state_sum = state_sum + (states * mask[:, steps, None]).sum(1)
        rows = batching.iter_rows(*torch.cat(chunks, 2), state_sum / mask.sum(1, keepdim=True))
        return [SequenceScores(*row) for row in rows]

    def _score_texts(self, texts: list[str], is_finished: list[bool]) -> list[GenerationResult]:
        tokenizer, sequences = self.tokenizer, self.tokenizer.encode_batch(texts)
        all_scores = batching.map_in_batches(
            [[*token_ids, tokenizer.eos_token_id] for token_ids in sequences],
            [len(token_ids) + 1 for token_ids in sequences],
            _MAX_SCORING_TOKENS,
            lambda rows: self._score_targets(*batching.pad_sequences(rows, self.device)),
        )
        results = []
        for index, (text, token_ids) in enumerate(zip(texts, sequences, strict=True)):
            has_eos = is_finished[index] and bool(text)
            input_ids = [tokenizer.bos_token_id, *token_ids][: len(token_ids) + has_eos]
            results.append(
                GenerationResult(
                    text,
                    has_eos,
                    all_scores[index].mean_state,
                    all_scores[index].log_probs[: len(input_ids)],
                    partial(tokenizer.compute_offsets, text, token_ids),
                    partial(self._compute_cache_weights, input_ids),
                )
            )
        return results

    @torch.inference_mode()
    def _compute_cache_weights(self, input_ids: list[int]) -> np.ndarray:
        """Return the attention [predicted token, previous token] over one line's cache."""
        weights = np.zeros((len(input_ids), len(input_ids)), np.float32)
        inputs = torch.tensor([input_ids], device=self.device)
        for steps, output in self._iter_chunk_outputs(inputs):
            block = self.network.compute_cache_weights(output)[0].cpu().numpy()
            end = min(steps.stop, len(input_ids)) - 1
            weights[steps, end - block.shape[1] : end] = block
        return weights
