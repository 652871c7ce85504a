"""The `heedful` command: a thin shell over the task registry."""

import gc
import sys
from typing import Annotated

import typer

from heedful.cli import align, align_sentences, check, explain, links, models, training
from heedful.cli.common import declare_option
from heedful.cli.parsing import RawArgumentsCommand
from heedful.cli.process import configure_process, treat_sigterm_as_interrupt
from heedful.errors import HeedfulError, UsageError, report_out_of_memory, use_flag_names
from heedful.version import __version__
lazy from heedful.demo import run_demo

app = typer.Typer(
    help="Attention models that show their evidence.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


@app.command("demo")
def show_demo(
    task: Annotated[str, typer.Argument(metavar="[TASK]", help="A task of train.")] = "translate",
    output_directory: Annotated[
        str, declare_option("Default: heedful-demo.", "--out", metavar="DIRECTORY")
    ] = "heedful-demo",
) -> None:
    """Train and run a task on data that needs no download, and write DIRECTORY/index.html."""
    run_demo(task, output_directory)


app.command("align", cls=RawArgumentsCommand)(align.align)
app.command("align-sentences")(align_sentences.align_sentences)
app.command("train", cls=RawArgumentsCommand)(training.train)
app.command("run", cls=RawArgumentsCommand)(models.run_model)
app.command("explain", cls=RawArgumentsCommand)(explain.explain)
app.command("check")(check.check_translations)
app.command("eval", cls=RawArgumentsCommand)(models.evaluate_model)
app.command("serve", cls=RawArgumentsCommand)(models.serve_model)
app.command("curves")(training.show_curves)
app.add_typer(links.app, name="links")


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print(f"heedful {__version__}")
        raise typer.Exit


@app.callback()
def _declare_global_options(
    version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_print_version, is_eager=True, help="Print the version."
        ),
    ] = False,
) -> None:
    pass


def main() -> None:
    configure_process()
    try:
        with (
            treat_sigterm_as_interrupt(),
            use_flag_names(),
            report_out_of_memory("use a smaller input or model, or a machine with more memory"),
        ):
            app(prog_name="heedful")
    except HeedfulError as error:
        print(f"heedful: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, UsageError) else 1)
    finally:
        # Freezing saves a third of a second at exit, but Triton would report its objects as leaked.
        if "triton" not in sys.modules:
            gc.freeze()
