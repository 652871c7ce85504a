"""Command lines whose flags are generated from option declarations.

The flags of `train`, `run`, `eval` and `serve` depend on the first positional argument. Typer fixes
a command's flags in advance, so these commands keep their raw arguments and parse them with
`argparse` once the task is known.
"""

import argparse
import textwrap
from collections.abc import Callable, Iterable, Sequence
from dataclasses import MISSING, dataclass

from typer import Context
from typer.core import TyperCommand

from heedful.errors import UsageError
from heedful.tasks.interface import CommandHelp
from heedful.tasks.options import Options, OptionSpec

HELP_FLAGS = "-h", "--help"


class RawArgumentsCommand(TyperCommand):
    """Leaves every argument, `--help` included, in `context.args`."""

    def parse_args(self, context: Context, arguments: list[str]) -> list[str]:  # type: ignore[override]
        context.args = arguments
        return arguments


@dataclass(frozen=True)
class ParsedArguments:
    positionals: list[str]
    keywords: dict[str, object]  # by Python keyword; None if the flag was not given

    def select_keywords(self, specs: Iterable[OptionSpec]) -> dict[str, object]:
        return {spec.keyword: self.keywords[spec.keyword] for spec in specs}

    def create_options[OptionsT: Options](self, options_type: type[OptionsT]) -> OptionsT:
        keywords = self.select_keywords(options_type.get_specs().values())
        return options_type.parse(keywords, "the command")


def collect_specs(*options_types: type[Options]) -> list[OptionSpec]:
    return [spec for options in options_types for spec in options.get_specs().values()]


def find_first_positional(
    context: Context, get_all_specs: Callable[[], Iterable[OptionSpec]]
) -> str | None:
    """Return the task or the model, which the flags of any task may precede."""
    arguments = [argument for argument in context.args if argument not in HELP_FLAGS]
    if arguments and arguments[0].startswith("-"):
        _, arguments = _separate_flags(context.args, get_all_specs(), context.command_path)
    return arguments[0] if arguments else None


def parse_arguments(
    context: Context,
    metavars: Sequence[str],
    specs: Sequence[OptionSpec],
    paragraphs: Iterable[str] = (),
    task_name: str | None = None,
) -> ParsedArguments:
    """Parse `context.args`, or exit after `--help` or a syntax error.

    `metavars` name the positionals: one with `...` repeats, and one in brackets is optional.
    `paragraphs` follow the command's summary in the help; those with line breaks are not wrapped.
    """
    description = "\n\n".join(
        paragraph if "\n" in paragraph else textwrap.fill(paragraph, 78, break_on_hyphens=False)
        for paragraph in (context.command.help or "", *paragraphs)
    )
    parser = argparse.ArgumentParser(
        context.command_path,
        usage=f"%(prog)s [OPTIONS] {' '.join(metavars)}",
        description=description,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    for metavar in metavars:
        count = "*" if metavar.startswith("[") else "+" if "..." in metavar else 1
        parser.add_argument(
            "positionals", action="extend", nargs=count, metavar=metavar, help=argparse.SUPPRESS
        )
    for spec in specs:
        _add_flag(parser, spec)
    caller = context.command_path + (f" for {task_name}" if task_name else "")
    flags, positionals = _separate_flags(context.args, specs, caller)
    keywords = vars(parser.parse_args([*flags, "--", *positionals]))
    del keywords["positionals"]
    return ParsedArguments(positionals, keywords)


def format_task_help(task_help: CommandHelp) -> list[str]:
    return [task_help.formats, f"Example:\n  {task_help.example}"]


def _separate_flags(
    arguments: Iterable[str], specs: Iterable[OptionSpec], caller: str
) -> tuple[list[str], list[str]]:
    """Return the flags, each joined to its value by `=`, and the positional arguments.

    The argument after a flag is its value even if it starts with a hyphen.
    """
    takes_value = dict.fromkeys(HELP_FLAGS, False)
    for spec in specs:
        takes_value |= dict.fromkeys(_get_flags(spec), spec.value_type is not bool)
        if _is_negatable(spec):
            takes_value[f"--no-{spec.flag.removeprefix('--')}"] = False
    flags: list[str] = []
    positionals: list[str] = []
    remaining_arguments = iter(arguments)
    for argument in remaining_arguments:
        flag = argument.partition("=")[0] if argument.startswith("--") else argument[:2]
        if argument == "--":
            positionals.extend(remaining_arguments)
        elif argument == "-" or not argument.startswith("-"):
            positionals.append(argument)
        elif flag not in takes_value:
            raise UsageError(f"{caller} has no option {flag}; --help lists its options")
        else:
            value = next(remaining_arguments, None) if takes_value.get(argument) else None
            flags.append(argument if value is None else f"{flag}={value}")
    return flags, positionals


def _get_flags(spec: OptionSpec) -> list[str]:
    return [*filter(None, [spec.settings.get("short_flag")]), spec.flag]


def _is_negatable(spec: OptionSpec) -> bool:
    return spec.value_type is bool and spec.default is not False


def _add_flag(parser: argparse.ArgumentParser, spec: OptionSpec) -> None:
    flags, help_text = _get_flags(spec), _format_help(spec).replace("%", "%%")
    if spec.value_type is bool:
        action = argparse.BooleanOptionalAction if _is_negatable(spec) else "store_true"
        parser.add_argument(*flags, dest=spec.keyword, action=action, default=None, help=help_text)
        return
    parser.add_argument(
        *flags,
        dest=spec.keyword,
        action="append" if spec.is_repeatable else "store",
        type=spec.value_type,
        required=spec.default is MISSING,
        metavar=spec.settings.get("metavar", _get_default_metavar(spec)),
        help=help_text,
    )


def _get_default_metavar(spec: OptionSpec) -> str:
    if path_role := spec.settings.get("path"):
        return "DIRECTORY" if path_role == "output_directory" else "FILE"
    if "choices" in spec.settings:
        return "NAME"
    return "TEXT" if spec.value_type is str else "N"


def _format_help(spec: OptionSpec) -> str:
    sentences = [spec.help]
    if choices := spec.settings.get("choices"):
        sentences.append(f"{'Any' if spec.is_repeatable else 'One'} of: {', '.join(choices)}.")
    if spec.default is MISSING:
        sentences.append("Required.")
    elif spec.default is True:
        sentences.append(f"Default: {spec.flag}.")
    elif isinstance(spec.default, str | int | float) and spec.default is not False:
        sentences.append(f"Default: {spec.default}.")
    return " ".join(sentences)
