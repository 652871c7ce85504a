"""What `explain` masks in a translation: the words of the source."""

from itertools import compress

import numpy as np

from heedful.attribution.black_box import BlackBoxExample, BlackBoxExplainer
from heedful.formats.document import Unit
from heedful.tasks.shared.masking import create_sequence_example
from heedful.tasks.translate.predictor import Translator
from heedful.translation.results import Translation

EXPLAINER = BlackBoxExplainer(
    "A masked word is deleted from the source, and the network scores the same translation.",
    attention_description=(
        "The map that `heedful run` shows. By default it is a learned word alignment, which says"
        " which words translate each other, and need not show what the network used."
    ),
)


def create_example(translator: Translator, unit: Unit, result: Translation) -> BlackBoxExample:
    """The network reads one segment at a time, so each is masked and scored separately."""
    backend = result.translator.backend
    segments = list(zip(result.derivation.iter_candidates(), result.word_attentions, strict=True))

    def score_maskings(maskings: np.ndarray) -> np.ndarray:
        log_probs = np.zeros((len(maskings), len(result.target.spans)))
        for candidate, words in segments:
            is_kept = ~maskings[:, words.columns] @ words.source_fractions.T == 0
            sources = [list(compress(candidate.source.token_ids, row)) for row in is_kept]
            outputs = backend.score_batch(sources, [candidate.target.token_ids] * len(sources))
            token_log_probs = np.array([output.log_probs[:-1] for output in outputs])
            log_probs[:, words.rows] += token_log_probs @ (words.target_fractions > 0)
        return log_probs

    return create_sequence_example(result, score_maskings)
