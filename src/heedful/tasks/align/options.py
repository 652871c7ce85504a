"""The options of the aligner."""

from dataclasses import dataclass

from heedful.errors import UsageError
from heedful.tasks.options import Options, declare_option
from heedful.tasks.shared.options import DeviceOptions, LanguageOptions, SaveOptions
lazy from heedful.formats.glossary import GlossarySource

type Glossary = GlossarySource  # evaluated lazily, so that `--help` imports no file format


@dataclass(frozen=True, kw_only=True)
class LinkOptions(Options):
    threshold: float | None = declare_option(
        None, "Keep links that are at least this probable. Default: 0.5.", minimum=0, maximum=1,
        metavar="P",
    )  # fmt: skip
    direction: str = declare_option(
        "both", "Symmetric links, or one-way links.", choices=("both", "forward", "reverse")
    )


@dataclass(frozen=True, kw_only=True)
class GlossaryOptions(Options):
    glossary: Glossary | None = declare_option(
        None, "Terms and their translations, a pair in each row.", path="input"
    )


@dataclass(frozen=True, kw_only=True)
class GoldOptions(Options):
    gold_path: str | None = declare_option(
        None, "Score the links of the first pairs against these.", keyword="gold", path="input"
    )


@dataclass(frozen=True, kw_only=True)
class AlignerOptions(GlossaryOptions, DeviceOptions):
    """How an aligner is trained."""

    method: str = declare_option("hmm", "The alignment model.", choices=("hmm", "ibm1"))
    tokenize: bool = declare_option(
        False, "Split off punctuation, and split scripts without spaces."
    )
    encoder: str | None = declare_option(
        None, "A Hugging Face encoder or its directory, as a prior.", metavar="NAME"
    )
    encoder_pairs: int = declare_option(
        10_000, "With more pairs than this, the encoder is used in training only.", minimum=1
    )
    threads: int | None = declare_option(
        None, "The thread count. Default: one for each core.", minimum=1
    )

    def validate(self) -> None:
        super().validate()
        if self.encoder and self.method != "hmm":
            raise UsageError(
                f"{self.format_value('method')} does not support {self.format_name('encoder')};"
                f" use {self.format_name('method', 'hmm')}"
            )


@dataclass(frozen=True, kw_only=True)
class AlignOptions(LinkOptions, AlignerOptions):
    """The options of `heedful.align`."""


@dataclass(frozen=True, kw_only=True)
class AlignCommandOptions(GoldOptions, AlignOptions, LanguageOptions):
    """The options of `heedful align`, which trains and predicts in one pass over the files."""

    save_directory: str | None = declare_option(
        None, "Save the trained aligner in this directory.", keyword="save", metavar="MODEL"
    )
    overwrite: bool = declare_option(False, "Replace the model in that directory.")
    model_directory: str | None = declare_option(
        None, "Align with a saved model, as lines arrive.", keyword="model", metavar="MODEL",
        path="input",
    )  # fmt: skip
    learn: bool = declare_option(False, "With --model, train on this text too; --save implies it.")


@dataclass(frozen=True, kw_only=True)
class AlignTrainOptions(AlignerOptions, LanguageOptions, SaveOptions):
    pass


@dataclass(frozen=True, kw_only=True)
class AlignPredictOptions(GlossaryOptions, LinkOptions, LanguageOptions):
    pass


@dataclass(frozen=True, kw_only=True)
class AlignEvaluateOptions(GoldOptions, LinkOptions, LanguageOptions):
    def validate(self) -> None:
        super().validate()
        if self.gold_path is None:
            raise UsageError(f"evaluating an aligner requires {self.format_name('gold_path')}")
