"""Deferral of Ctrl-C and SIGTERM, so that training stops between two steps and saves."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from types import FrameType

# `timeout` and job schedulers signal both a process and its group, which is one request to stop.
_DUPLICATE_SIGNAL_SECONDS = 1.0


class StopRequest:
    def __init__(self) -> None:
        self.signal_number: int | None = None
        self._signal_time = 0.0

    def handle_signal(self, signal_number: int, frame: FrameType | None) -> None:
        """Record the first signal. A later Ctrl-C interrupts at once."""
        if self.signal_number is None:
            self.signal_number, self._signal_time = signal_number, time.monotonic()
        elif (
            signal_number == signal.SIGINT
            and time.monotonic() - self._signal_time > _DUPLICATE_SIGNAL_SECONDS
        ):
            raise KeyboardInterrupt


@contextmanager
def defer_interrupts() -> Iterator[StopRequest]:
    """Record SIGINT and SIGTERM during the block, then deliver the signal to its own handler."""
    request = StopRequest()
    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for signal_number in (signal.SIGINT, signal.SIGTERM):
                if (previous_handler := signal.getsignal(signal_number)) is not None:
                    stack.callback(signal.signal, signal_number, previous_handler)
                    signal.signal(signal_number, request.handle_signal)
        yield request
    if request.signal_number is not None:
        signal.raise_signal(request.signal_number)
