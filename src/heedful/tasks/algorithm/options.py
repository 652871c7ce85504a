"""The options of `algorithm`."""

from dataclasses import dataclass

from heedful.tasks.options import Options, declare_option
from heedful.tasks.shared.options import HiddenSizeOptions

DEFAULT_HIDDEN_SIZES = {"ntm": 96, "ham": 24, "dham": 24, "lstm": 128, "attention": 96}
MAX_ITEMS = 1024  # in a sequence
_MAX_GENERATED_LENGTH = MAX_ITEMS - 2  # a generator may add items to the requested length


@dataclass(frozen=True, kw_only=True)
class AlgorithmTrainOptions(HiddenSizeOptions):
    batch_unit = "sequences"

    architecture: str | None = declare_option(
        None, "The architecture. Default: follows the problem.", keyword="arch",
        choices=tuple(DEFAULT_HIDDEN_SIZES),
    )  # fmt: skip
    max_length: int | None = declare_option(
        None, "The longest generated input. Default: follows the problem.", keyword="length",
        minimum=1, maximum=_MAX_GENERATED_LENGTH,
    )  # fmt: skip
    hard_attention_estimator: str | None = declare_option(
        None, "How --arch ham learns its accesses. Default: variational.", keyword="hard",
        choices=("variational", "reinforce"),
    )  # fmt: skip


@dataclass(frozen=True, kw_only=True)
class AlgorithmEvaluateOptions(Options):
    length: int | None = declare_option(
        None, "The length of the generated inputs. Default: the longest in training.", minimum=1,
        maximum=_MAX_GENERATED_LENGTH,
    )  # fmt: skip
