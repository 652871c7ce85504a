"""The errors that users can cause. Commands print them in one line, without a traceback."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_USE_FLAG_NAMES = ContextVar("use_flag_names", default=False)


class HeedfulError(Exception):
    """Invalid input, a damaged model, or an operation that failed. Commands exit with 1."""


class UsageError(HeedfulError, ValueError):
    """An unknown, out-of-range or conflicting option. Commands exit with 2."""


@contextmanager
def use_flag_names() -> Iterator[None]:
    """Make `format_option` return command-line flags instead of Python keywords."""
    with _USE_FLAG_NAMES.set(True):
        yield


def format_option(keyword: str, value: object = None, flag: str | None = None) -> str:
    """Return an option as the caller writes it: `--top-p 2` or `top_p=2`.

    If `value` is None, return the name alone. `flag` defaults to `keyword` with hyphens.
    """
    if not _USE_FLAG_NAMES.get():
        return keyword if value is None else f"{keyword}={value!r}"
    flag = flag or f"--{keyword.replace('_', '-')}"
    if value is False:
        return f"--no-{flag.removeprefix('--')}"
    return flag if value is None or value is True else f"{flag} {value}"


def validate_choice(option: str, value: object, choices: Collection[str]) -> None:
    if value not in choices:
        raise UsageError(f"{option} cannot be {value!r}: choose from {', '.join(choices)}")


def is_out_of_memory(error: BaseException) -> bool:
    """Return whether `error` is a failed allocation. PyTorch's are `RuntimeError`s."""
    return isinstance(error, MemoryError) or (
        isinstance(error, RuntimeError)
        and any(text in str(error) for text in ("out of memory", "can't allocate memory"))
    )


@contextmanager
def report_out_of_memory(advice: str) -> Iterator[None]:
    """Report a failed allocation as a `HeedfulError` that ends with `advice`."""
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        if not is_out_of_memory(error):
            raise
        raise HeedfulError(f"out of memory; {advice}") from error


@contextmanager
def require_extra(extra: str) -> Iterator[None]:
    """Report a failed import as a missing optional dependency of the package extra `extra`."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise HeedfulError(
            f'{error.name} is not installed: run pip install ".[{extra}]"'
            " in heedful's source directory"
        ) from None
