"""Process-wide settings, which the command may change and the library may not."""

import gc
import logging
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from types import FrameType

from heedful.tasks.interface import Task


@contextmanager
def treat_sigterm_as_interrupt() -> Iterator[None]:
    """Raise `KeyboardInterrupt` at the first SIGTERM, so that cleanup runs; then exit with 143."""
    is_terminated = False

    def handle_sigterm(signal_number: int, frame: FrameType | None) -> None:
        nonlocal is_terminated
        if not is_terminated:
            is_terminated = True
            raise KeyboardInterrupt

    previous_handler = signal.signal(signal.SIGTERM, handle_sigterm)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous_handler)
        if is_terminated:
            sys.exit(128 + signal.SIGTERM)


def configure_process() -> None:
    """Apply the settings that a library must leave to its host program."""
    logger = logging.getLogger("heedful")
    logger.handlers, logger.propagate = [logging.StreamHandler()], False
    logger.setLevel(logging.INFO if os.environ.get("RANK", "0") == "0" else logging.ERROR)
    # oneDNN caches 1,024 compiled kernels by default, and batches come in more shapes.
    os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "4096")


def import_dependencies(task: Task) -> None:
    """Import PyTorch without garbage collection: it creates many objects and no garbage."""
    if task.uses_pytorch and "torch" not in sys.modules:
        gc.disable()
        import_module("torch")
        gc.freeze()
        gc.enable()
