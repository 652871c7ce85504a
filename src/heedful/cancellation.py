"""Cooperative cancellation of inference, as the server needs for a client that disconnects."""

import sys
from collections.abc import Callable
from contextvars import ContextVar


class InferenceCancelled(BaseException):
    """Not an `Exception`, so that it passes through the error handlers of the cancelled code."""


# While this is set, inference in the current context stops once the function returns True.
should_cancel: ContextVar[Callable[[], bool]] = ContextVar("should_cancel", default=lambda: False)
# A cap on the padded tokens of an inference batch. It bounds memory, and the time between two
# cancellation points.
batch_token_limit: ContextVar[int] = ContextVar("batch_token_limit", default=sys.maxsize)


def raise_if_cancelled() -> None:
    """Call this in each iteration of an inference loop: per batch, or per decoding step."""
    if should_cancel.get()():
        raise InferenceCancelled
