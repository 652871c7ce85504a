"""The options of `heedful explain`. Importing them loads no model code."""

from dataclasses import dataclass

from heedful.errors import UsageError
from heedful.tasks.interface import Task
from heedful.tasks.options import Options, OptionSpec, declare_option

METHOD_NAMES = "auto", "gradient", "ablation", "integrated-gradients", "attention", "rollout"
# Options of `heedful run` that select another kind of result than the model's one output.
_EXCLUDED_TASK_OPTIONS = "score", "vector", "nbest", "check", "threshold", "trec"


@dataclass(frozen=True, kw_only=True)
class MethodOptions(Options):
    method: str = declare_option("auto", "The attribution method.", choices=METHOD_NAMES)
    sample_count: int | None = declare_option(
        None, "The maskings of ablation, or the steps of integrated-gradients.",
        keyword="samples", minimum=2, maximum=4096,
    )  # fmt: skip
    trial_count: int | None = declare_option(
        None, "Random maskings in the faithfulness test. Default: 2, or 16 for a heedful model.",
        keyword="trials", minimum=1, maximum=1000,
    )  # fmt: skip

    def validate(self) -> None:
        if self.sample_count and self.method not in ("ablation", "integrated-gradients"):
            raise UsageError(
                f"{self.format_name('sample_count')} requires"
                f" {self.format_name('method', 'ablation')} or"
                f" {self.format_name('method', 'integrated-gradients')}"
            )


@dataclass(frozen=True, kw_only=True)
class PretrainedOptions(MethodOptions):
    layer: int | None = declare_option(None, "The layer of attention, from 0. Default: the last.")
    head: int | None = declare_option(
        None, "The head of attention, from 0. Default: the mean of all."
    )
    target: str | None = declare_option(
        None, "Explain this class or text, not the model's own output."
    )
    max_length: int = declare_option(
        32, "The maximum number of generated tokens.", keyword="length", minimum=1, maximum=1024
    )
    use_chat_template: bool = declare_option(
        True, "Whether a text is a user's message in the model's chat template.", keyword="chat"
    )

    def validate(self) -> None:
        super().validate()
        for name in ("layer", "head"):
            if getattr(self, name) is not None and self.method != "attention":
                raise UsageError(
                    f"{self.format_name(name)} requires {self.format_name('method', 'attention')}"
                )


def get_task_option_specs(task: Task) -> list[OptionSpec]:
    """Return the options of `heedful run` that also apply to explaining a model of `task`."""
    return [
        spec
        for spec in task.predict_options.get_specs().values()
        if spec.name not in _EXCLUDED_TASK_OPTIONS and spec.settings.get("path") != "output"
    ]
