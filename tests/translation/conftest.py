from dataclasses import replace

import numpy as np
import pytest

import heedful
from heedful.translation.backend import Hypothesis, ScoringOutput


class ScriptedBackend:
    """Generates the texts that `script(source_text, is_retry)` returns, with diagonal attention."""

    def __init__(self, segment_translator, script):
        self.source, self.target = segment_translator.source, segment_translator.target
        self.script = script

    def translate_batch(self, requests, options):
        texts = self.source.tokenizer.decode_batch([request.token_ids for request in requests])
        return [
            [
                Hypothesis(token_ids, -0.1 * rank)
                for rank, token_ids in enumerate(
                    self.target.tokenizer.encode_batch(self.script(text, options.blocks_repeats))
                )
            ]
            for text in texts
        ]

    def score_batch(self, sources, targets):
        outputs = []
        for source, target in zip(sources, targets, strict=True):
            rows, columns = (np.linspace(0, 1, len(side) + 1) for side in (target, source))
            weights = np.exp(-20 * abs(rows[:, None] - columns))
            weights /= weights.sum(1, keepdims=True)
            outputs.append(ScoringOutput(np.full(len(rows), -0.5), weights, None, None))
        return outputs


@pytest.fixture(scope="session")
def create_scripted_translator(translator):
    def create_translator(script):
        [(pair, pipeline)] = translator.pipelines.items()
        backend = ScriptedBackend(pipeline.translator, script)
        pipeline = replace(pipeline, translator=replace(pipeline.translator, backend=backend))
        return translator.with_pipeline(pair, pipeline)

    return create_translator


@pytest.fixture(scope="session")
def untrained_translator(parallel_files, tmp_path_factory):
    directory = tmp_path_factory.mktemp("untrained") / "model"
    return heedful.train("translate", *parallel_files, out=directory, steps=1, size=16)
