"""The options of `lm`."""

from dataclasses import dataclass

from heedful.tasks.options import Options, declare_option
from heedful.tasks.shared.options import FineTuneOptions, NetworkTrainOptions

RNN_TYPES = ("lstm", "gru", "rnn")


@dataclass(frozen=True, kw_only=True)
class LanguageModelTrainOptions(NetworkTrainOptions, FineTuneOptions):
    rnn_type: str = declare_option("lstm", "The recurrent cell.", keyword="cell", choices=RNN_TYPES)
    use_words: bool = declare_option(
        False, "Use the text's whitespace tokens instead of learned subwords.", keyword="words"
    )


@dataclass(frozen=True, kw_only=True)
class GenerationOptions(Options):
    temperature: float = declare_option(0.8, "The sampling temperature. 0 is greedy.", minimum=0)
    top_p: float = declare_option(
        0.95, "Sample from the most probable tokens with this total probability.", above=0,
        maximum=1, metavar="P",
    )  # fmt: skip
    seed: int = declare_option(
        1, "The random seed. Each line number has its own stream.", minimum=0
    )
    max_length: int = declare_option(
        100, "The maximum number of generated tokens.", keyword="length", minimum=1, maximum=10_000
    )
    score: bool = declare_option(
        False, "Print each line's surprisal in bits instead of continuing it."
    )
    vector: bool = declare_option(
        False, "Print each line's mean hidden state instead of continuing it."
    )

    def validate(self) -> None:
        super().validate()
        for mode in ("score", "vector"):
            self.reject_together(mode, "temperature", "top_p", "seed", "max_length")
