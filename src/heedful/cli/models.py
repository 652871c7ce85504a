"""The commands on a saved model: `heedful run`, `eval` and `serve`."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from typer import Context, Exit

from heedful.api.registry import TASKS, get_task, open_task_model
from heedful.cli.common import format_json_line
from heedful.cli.output import JsonOptions, OutputOptions, ResultWriter
from heedful.cli.parsing import (
    HELP_FLAGS,
    ParsedArguments,
    collect_specs,
    find_first_positional,
    format_task_help,
    parse_arguments,
)
from heedful.cli.process import import_dependencies
from heedful.serialization.model_directory import ModelDirectory
from heedful.tasks.interface import CommandHelp, Task
from heedful.tasks.options import Options, OptionSpec, declare_option
from heedful.tasks.shared.options import DeviceOptions
from heedful.text.files import write_lines
lazy from heedful import server


@dataclass(frozen=True, kw_only=True)
class ServeOptions(Options):
    host: str = declare_option("127.0.0.1", "The address to listen on.", metavar="ADDRESS")
    port: int = declare_option(8000, "The port to listen on.", minimum=0, maximum=65535)
    host_names: tuple[str, ...] = declare_option(
        (), "A host name to answer for; repeat it for more.", keyword="name", metavar="HOST"
    )
    write_memory: str | None = declare_option(
        None, "A translator saves confirmed segments in this TMX file, and uses them.",
        metavar="FILE",
    )  # fmt: skip
    api_key: str | None = declare_option(
        None, "The key that confirming a segment requires. Default: $HEEDFUL_API_KEY.",
        metavar="KEY",
    )  # fmt: skip


@dataclass(frozen=True)
class ModelCommand:
    """A parsed command line whose first positional argument is a model."""

    task: Task
    directory: ModelDirectory
    device: str | None
    paths: list[str]
    task_keywords: dict[str, object]
    arguments: ParsedArguments


def _parse_model_command(
    context: Context,
    metavars: Sequence[str],
    command_options: type[Options],
    get_task_specs: Callable[[Task], Sequence[OptionSpec]],
    get_task_help: Callable[[Task], CommandHelp],
) -> ModelCommand:
    metavars, specs = ["MODEL", *metavars], collect_specs(command_options, DeviceOptions)

    def parse_for_task(task: Task) -> ParsedArguments:
        all_specs, paragraphs = (
            [*get_task_specs(task), *specs],
            format_task_help(get_task_help(task)),
        )
        return parse_arguments(context, metavars, all_specs, paragraphs, task.name)

    model_path = find_first_positional(
        context, lambda: specs + [spec for name in TASKS for spec in get_task_specs(get_task(name))]
    )
    has_help_flag = not set(HELP_FLAGS).isdisjoint(context.args)
    if model_path is None or (has_help_flag and not Path(model_path).exists()):
        # Parsing prints the help or reports the missing MODEL, and exits.
        if model_path and model_path in TASKS:
            parse_for_task(get_task(model_path))
        hint = (
            f"`{context.command_path} MODEL --help` shows the options and file formats of the"
            " model's task. A task's name can replace MODEL there."
        )
        parse_arguments(context, metavars, specs, [hint])
    task, directory = open_task_model(model_path or "")
    arguments = parse_for_task(task)
    import_dependencies(task)
    return ModelCommand(
        task,
        directory,
        arguments.create_options(DeviceOptions).device,
        arguments.positionals[1:],
        arguments.select_keywords(get_task_specs(task)),
        arguments,
    )


def run_model(context: Context) -> None:
    """Run a saved model, and print a line for each input. The default INPUT is standard input."""
    command = _parse_model_command(
        context,
        ["[INPUT...]"],
        OutputOptions,
        lambda task: collect_specs(task.predict_options),
        lambda task: task.run_help,
    )
    options = command.arguments.create_options(OutputOptions)
    run = command.task.start_run(
        command.directory,
        command.device,
        command.paths or ["-"],
        command.task_keywords,
        options.output_path,
        [options.html_path, options.svg_path],
        options.as_json,
    )
    writer = ResultWriter(command.task, options, run.writes_documents)
    writer.write_results(run.batches)
    raise Exit(run.get_exit_status(writer.result_count))


def evaluate_model(context: Context) -> None:
    """Score a saved model on test data."""
    command = _parse_model_command(
        context,
        ["DATA..."],
        JsonOptions,
        lambda task: collect_specs(task.evaluate_options),
        lambda task: task.evaluate_help,
    )
    as_json = command.arguments.create_options(JsonOptions).as_json
    metrics = command.task.run_evaluation(
        command.directory, command.device, command.paths, command.task_keywords
    )
    write_lines(None, [format_json_line(metrics.to_json()) if as_json else str(metrics)])


def serve_model(context: Context) -> None:
    """Serve a saved model, or several translators, as an HTTP API and a page."""
    command = _parse_model_command(
        context,
        ["[MODEL...]"],
        ServeOptions,
        lambda task: task.get_serve_options(),
        lambda task: CommandHelp(
            f"POST /run takes a JSON object with: {', '.join(task.input_fields)}.",
            "heedful serve MODEL --port 8000",
        ),
    )
    options = command.arguments.create_options(ServeOptions)
    server.serve(
        [command.directory.path, *command.paths],
        options.host,
        options.port,
        options.host_names,
        device=command.device,
        write_memory=options.write_memory,
        api_key=options.api_key or os.environ.get("HEEDFUL_API_KEY"),
        **command.task_keywords,
    )
