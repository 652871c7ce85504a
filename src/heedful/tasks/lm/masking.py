"""What `explain` masks in a generated text: the words of the prompt."""

import math
from itertools import compress, pairwise

import numpy as np

from heedful.attribution.black_box import BlackBoxExample, BlackBoxExplainer
from heedful.evidence import Axis
from heedful.tasks.lm.predictor import Prompt, TextGenerator
from heedful.tasks.lm.results import GenerationResult
from heedful.text.tokens import Sentence

EXPLAINER = BlackBoxExplainer("A masked word is deleted from the prompt.")


def create_example(
    generator: TextGenerator, prompt: Prompt, result: GenerationResult
) -> BlackBoxExample:
    text, axis = result.text, result.attention.inputs
    prompt_text = text[: len(text) - len(result.output)]
    prompt_spans = tuple(span for span in axis.spans if span and span[1] <= len(prompt_text))
    offset = prompt_spans[-1][1] if prompt_spans else 0
    output_spans = tuple(
        (span[0] - offset, span[1] - offset) for span in axis.spans[len(prompt_spans) :] if span
    )
    # Deleting words can change how unspaced text is split, so words are matched from the end.
    output_ends = np.array([end + offset - len(text) for _, end in output_spans])

    def sum_by_output(scored: GenerationResult) -> np.ndarray:
        ends = np.array([end for _, end in Sentence.from_raw_text(scored.text).spans]) - len(
            scored.text
        )
        is_output = ends > offset - len(text)
        bits = np.array(scored.surprisals[: len(ends)])[is_output]
        rows = output_ends.searchsorted(ends[is_output])
        return -math.log(2) * np.bincount(rows, bits, len(output_spans))

    starts = [start for start, _ in prompt_spans]
    words = [text[start:end] for start, end in pairwise([*starts, offset])]  # with their spaces

    def score_maskings(maskings: np.ndarray) -> np.ndarray:
        texts = ["".join(compress(words, row)) + text[offset:] for row in maskings]
        return np.array(list(map(sum_by_output, generator.score(texts))))

    return BlackBoxExample.from_attention(
        Axis.of_text(Sentence(text[:offset], prompt_spans)),
        Axis.of_text(Sentence(text[offset:], output_spans)),
        result.output,
        result.attention.weights[len(prompt_spans) :],
        score_maskings,
    )
