"""`heedful explain`"""

from collections.abc import Iterator, Sequence
from functools import partial

from typer import Context

from heedful.api.explain_options import MethodOptions, PretrainedOptions, get_task_option_specs
from heedful.api.registry import get_task, open_task_model
from heedful.cli.output import OutputOptions, ResultWriter
from heedful.cli.parsing import (
    collect_specs,
    find_first_positional,
    format_task_help,
    parse_arguments,
)
from heedful.tasks.interface import CommandHelp, ResultBatch
from heedful.tasks.options import OptionSpec
from heedful.tasks.shared.options import DeviceOptions
from heedful.text.files import encode_lines, validate_output_paths
lazy from heedful.api import explaining
lazy from heedful.attribution.results import Explanation
lazy from heedful.evidence import Result
lazy from heedful.evidence.terminal import replace_control_characters
lazy from heedful.formats.tables import escape_tsv_field

_TOP_ITEM_COUNT = 5
_PRETRAINED_HELP = CommandHelp(
    "MODEL is a Hugging Face name or a directory: a text classifier, a causal language model, a"
    " sequence-to-sequence model or a ViT classifier. INPUT has a text on each line; or is a table"
    " with the column text, and optionally pair and target; or is images. With a heedful text model"
    " as MODEL, INPUT is as for `heedful run`, and --help shows that model's options.",
    "heedful explain google/flan-t5-small prompts.txt --html page.html",
)


class _ExplanationSource:
    name = "explain"

    def prepare_evidence(self, results: Sequence[Result]) -> None:
        """An explanation has no lazy parts."""


def explain(context: Context) -> None:
    """Show which words or patches a model's output depends on, and test that by masking them."""
    common_specs = collect_specs(OutputOptions, DeviceOptions)
    model = find_first_positional(context, lambda: [*common_specs, *_iter_model_specs()])
    model_specs, command_help = collect_specs(PretrainedOptions), _PRETRAINED_HELP
    if model and explaining.is_task_model(model):
        task, _ = open_task_model(model)
        model_specs = [*collect_specs(MethodOptions), *get_task_option_specs(task)]
        command_help = CommandHelp(task.run_help.formats, f"heedful explain {model} INPUT --json")
    arguments = parse_arguments(
        context,
        ["MODEL", "[INPUT...]"],
        [*model_specs, *common_specs],
        format_task_help(command_help),
    )
    model, *paths = arguments.positionals
    paths, output_options = paths or ["-"], arguments.create_options(OutputOptions)
    keywords = arguments.select_keywords([*model_specs, *collect_specs(DeviceOptions)])
    input_paths = [*paths, model]
    for spec in model_specs:
        if spec.settings.get("path") == "input" and (value := keywords[spec.keyword]):
            input_paths += value if isinstance(value, list) else [str(value)]
    validate_output_paths(output_options.iter_paths("output"), input_paths)
    batches = (
        ResultBatch(chunk, partial(_encode_lines, chunk), partial(_select_previews, chunk))
        for chunk in explaining.open_session(model, keywords).explain_files(paths)
    )
    ResultWriter(_ExplanationSource(), output_options).write_results(batches)


def _iter_model_specs() -> Iterator[OptionSpec]:
    yield from collect_specs(PretrainedOptions)
    for task_name in explaining.EXPLAINABLE_TASKS:
        yield from get_task_option_specs(get_task(task_name))


def _select_previews(chunk: Sequence[Result], max_count: int) -> Iterator[tuple[int, Result]]:
    return enumerate(chunk)


def _encode_lines(chunk: Sequence[Explanation], first_index: int) -> list[bytes]:
    return [encode_lines(map(_format_explanation, chunk))]


def _format_explanation(explanation: Explanation) -> str:
    """Return the output, its top inputs and the faithfulness, separated by tabs."""
    if not explanation.faithfulness:
        return ""
    inputs, weights = explanation.attention.inputs, explanation.total_weights

    def format_label(index: int) -> str:
        if inputs.kind != "image":
            return inputs.labels[index]
        return "row {} column {}".format(*divmod(index, inputs.shape[1]))

    top_indices = (-weights).argsort(kind="stable")[:_TOP_ITEM_COUNT].tolist()
    top_items = ", ".join(f"{format_label(index)} {weights[index]:+z.2f}" for index in top_indices)
    return "\t".join(
        escape_tsv_field(replace_control_characters(" ".join(text.split())))
        for text in (explanation.output, top_items, explanation.summary)
    )
