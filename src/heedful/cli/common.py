"""Parameters of the commands that do not depend on a task."""

import json
from typing import Annotated

from typer import Argument, Option
from typer.models import OptionInfo


def declare_option(help: str, *names: str, metavar: str | None = None) -> OptionInfo:
    return Option(*names, help=help, metavar=metavar, show_default=False)


Pairs = Annotated[
    list[str],
    Argument(
        metavar="SOURCE TARGET | CORPUS...",
        help="Two parallel files; one with ||| or a tab between the sides; or tables, memories,"
        " catalogues and directories of them.",
    ),
]
Output = Annotated[
    str | None,
    declare_option("Write here, not to standard output.", "-o", "--output", metavar="FILE"),
]
Json = Annotated[bool, declare_option("Print JSON, an object on each line.", "--json")]
Tokenize = Annotated[
    bool, declare_option("Split off punctuation, and split scripts without spaces.", "--tokenize")
]
SourceLanguage = Annotated[
    str | None,
    declare_option("The source language, if there are several.", "--from", metavar="LANGUAGE"),
]
TargetLanguage = Annotated[
    str | None,
    declare_option("The target language, if there are several.", "--to", metavar="LANGUAGE"),
]


def format_json_line(record: object) -> str:
    """Return JSON without any character that a reader could take for a line break."""
    line = json.dumps(record, ensure_ascii=False)
    return line.replace("\u2028", "\\u2028").replace("\u2029", "\\u2029").replace("\x85", "\\u0085")
