"""The options of `translate`."""

from dataclasses import dataclass
from pathlib import Path

from heedful.errors import UsageError
from heedful.tasks.options import declare_option
from heedful.tasks.shared.options import FineTuneOptions, LanguageOptions, NetworkTrainOptions
from heedful.text.files import StrPath

BATCHED_ARCHITECTURES = ("lstm", "transformer")  # their attention does not feed a recurrence
ARCHITECTURES = (*BATCHED_ARCHITECTURES, "bahdanau", "luong", "sutskever", "multiway")
SCORE_BIASES = ("position", "markov", "fertility")
DECODER_ARCHITECTURES = {"conditioned": ("bahdanau", "multiway"), "feeding": ("luong",)}
_MAX_BEAM_SIZE = 1000
_NETWORK_FIELDS = (
    "architecture", "hidden_size", "vocab_size", "attention", "biases", "decoder", "normalizer",
    "hard_attention_estimator", "guided_alignment",
)  # fmt: skip


@dataclass(frozen=True, kw_only=True)
class TranslateTrainOptions(NetworkTrainOptions, FineTuneOptions, LanguageOptions):
    architecture: str | None = declare_option(
        None, "The architecture. Default: follows the data and the budget.", keyword="arch",
        choices=ARCHITECTURES,
    )  # fmt: skip
    vocab_size: int | None = declare_option(
        None, "The number of target subwords. Default: follows the data and the budget.",
        keyword="vocabulary", minimum=1, maximum=100_000,
    )  # fmt: skip
    keeps_memory: bool = declare_option(
        True, "Save the training pairs in the model, so that it returns approved translations.",
        keyword="memory",
    )  # fmt: skip
    attention: str | None = declare_option(
        None, "The attention score. Default: general, or additive with a bias.",
        choices=("additive", "dot", "general", "local", "recurrent"),
    )  # fmt: skip
    biases: tuple[str, ...] = declare_option(
        (), "A structural bias of the attention; repeat it to combine.", keyword="bias",
        choices=(*SCORE_BIASES, "global-fertility", "symmetry"),
    )  # fmt: skip
    decoder: str | None = declare_option(
        None, "A variant of the recurrent step.", choices=tuple(DECODER_ARCHITECTURES)
    )
    normalizer: str = declare_option(
        "softmax",
        "The function from scores to weights.",
        choices=("softmax", "sparsemax", "entmax"),
    )
    hard_attention_estimator: str | None = declare_option(
        None, "Read one source position, and train with this estimator.", keyword="hard",
        choices=("reinforce", "variational", "exact"),
    )  # fmt: skip
    guided_alignment: bool | None = declare_option(
        None, "Train with the aligner's links and dictionary. Default: for lstm and transformer.",
        keyword="guide",
    )  # fmt: skip
    reverse_source: bool = declare_option(
        True, "Whether sutskever reads the source backwards.", keyword="reverse"
    )

    pretrained_model: StrPath | None = declare_option(
        None, "Fine-tune this heedful model, or a Hugging Face model: OWNER/NAME or its directory.",
        keyword="init", metavar="MODEL",
    )  # fmt: skip

    @property
    def hub_model(self) -> str | None:
        """The Hugging Face model to start from. A mistyped local path is never sent to the Hub."""
        path = Path(self.pretrained_model or "")
        is_hub_name = len(path.parts) == 2 and not Path(path.parts[0]).exists()
        is_local = self.pretrained_model and (path / "config.json").exists()
        return str(self.pretrained_model) if is_hub_name or is_local else None

    @property
    def heedful_model(self) -> StrPath | None:
        return None if self.hub_model else self.pretrained_model

    @property
    def implied_architecture(self) -> str | None:
        if self.architecture or not self.decoder:
            return self.architecture
        return DECODER_ARCHITECTURES[self.decoder][0]

    def validate(self) -> None:
        super().validate()
        if self.hub_model:
            self.reject_together("pretrained_model", *_NETWORK_FIELDS)
        if not (self.resume or self.pretrained_model) and (conflict := self._find_conflict()):
            names, reason = conflict
            values = (self.format_value(name) for name in names if self.is_explicit(name))
            raise UsageError(f"{' with '.join(values)}: {reason}")

    def _find_conflict(self) -> tuple[tuple[str, ...], str] | None:
        architecture, hard = self.implied_architecture or "lstm", "hard_attention_estimator"
        for name in ("attention", "biases", hard, "guided_alignment", "normalizer"):
            if architecture == "sutskever" and getattr(self, name) not in (
                None,
                (),
                False,
                "softmax",
            ):
                return ("architecture", name), "sutskever has no attention"
        if not self.reverse_source and architecture != "sutskever":
            return ("reverse_source",), "only sutskever does not read the source both ways"
        if self.decoder and architecture not in DECODER_ARCHITECTURES[self.decoder]:
            supported = " or ".join(DECODER_ARCHITECTURES[self.decoder])
            return ("decoder", "architecture"), f"it changes the recurrent step of {supported}"
        if self.attention == "dot" and architecture == "bahdanau":
            return ("attention", "architecture"), (
                "a dot product needs states of one size, and this encoder has twice the decoder's;"
                " use general"
            )
        if not self.hard_attention_estimator:
            return None
        if architecture not in BATCHED_ARCHITECTURES or self.attention == "recurrent":
            return (hard, "architecture", "decoder", "attention"), (
                "each position is estimated independently, so it must not feed the next step"
            )
        if self.attention == "local":
            return (hard, "attention"), "sampling needs weights that sum to one"
        if self.hard_attention_estimator == "variational" and self.normalizer != "softmax":
            return (hard, "normalizer"), "it needs softmax: the divergence from a zero is infinite"
        return None


@dataclass(frozen=True, kw_only=True)
class TranslateOptions(LanguageOptions):
    """The options of both `run` and `eval`."""

    beam_size: int = declare_option(
        5, "The hypotheses kept in the search.", keyword="beam", minimum=1, maximum=_MAX_BEAM_SIZE
    )
    glossary: StrPath | None = declare_option(
        None, "Terms and the translations that they must get.", path="input", serve=True
    )
    exact_terms: bool = declare_option(
        False, "Write each glossary term exactly as given, never inflected.", serve=True
    )
    memory_paths: tuple[StrPath, ...] = declare_option(
        (), "More approved translations, which take precedence; repeat it for more files.",
        keyword="memory", metavar="DATA", path="input", serve=True,
    )  # fmt: skip


@dataclass(frozen=True, kw_only=True)
class TranslatePredictOptions(TranslateOptions):
    nbest: int | None = declare_option(
        None, "Print up to N translations: line ||| text ||| links ||| score.", minimum=1,
        maximum=_MAX_BEAM_SIZE,
    )  # fmt: skip
    score: bool = declare_option(
        False, "INPUT is parallel text: score its translations.", files_only=True
    )

    def validate(self) -> None:
        super().validate()
        self.reject_together("score", "beam_size", "nbest", "memory_paths")
