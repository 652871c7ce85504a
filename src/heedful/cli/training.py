"""`heedful train` and `heedful curves`"""

import time
from typing import Annotated

from typer import Argument, Context

from heedful.api.registry import TASKS, get_task
from heedful.cli.common import declare_option, format_json_line
from heedful.cli.parsing import (
    collect_specs,
    find_first_positional,
    format_task_help,
    parse_arguments,
)
from heedful.cli.process import import_dependencies
from heedful.errors import HeedfulError
from heedful.serialization.model_directory import open_model
from heedful.tasks.shared.options import TrainOptions
from heedful.text.files import validate_output_paths, write_lines
lazy from heedful.evidence.curves import write_curves

_PROCESS_START_TIME = time.monotonic() - 0.1  # allows for the interpreter's start-up
_METAVARS = "TASK", "DATA..."


def train(context: Context) -> None:
    """Train a model on data, and save it in a directory."""
    task_name = find_first_positional(
        context, lambda: collect_specs(*(get_task(name).train_options for name in TASKS))
    )
    if task_name is None:  # parsing prints the help or reports the missing TASK, and exits
        task_list = "".join(f"\n  {name:<11}{get_task(name).summary}" for name in TASKS)
        hint = "`heedful train TASK --help` shows a task's own options and file formats."
        parse_arguments(
            context, _METAVARS, collect_specs(TrainOptions), [f"Tasks:{task_list}", hint]
        )
    task, shared_names = get_task(task_name or ""), TrainOptions.get_specs()
    specs = sorted(collect_specs(task.train_options), key=lambda spec: spec.name in shared_names)
    paragraphs = f"{task.name}: {task.summary}", *format_task_help(task.train_help)
    arguments = parse_arguments(context, _METAVARS, specs, paragraphs, task.name)
    import_dependencies(task)
    task.run_training(arguments.positionals[1:], arguments.keywords, _PROCESS_START_TIME, True)


def show_curves(
    model: Annotated[str, Argument(metavar="MODEL", help="A model's directory.")],
    html: Annotated[
        str | None, declare_option("Draw it on a page instead.", metavar="PAGE")
    ] = None,
) -> None:
    """Print a model's training log as JSON lines, or draw its learning curves."""
    validate_output_paths([html], [model])
    records = open_model(model).read_log()
    if not records:
        raise HeedfulError(f"{model} has no training log")
    if html:
        write_curves(html, records, f"Learning curves of {model}")
    else:
        write_lines(None, map(format_json_line, records))
