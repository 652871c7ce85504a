"""Kill a save at each of its file operations: `python kill_saves.py TEMPLATE OUTPUT COMPLETE`.

`OUTPUT/<index>/model` starts as a copy of `TEMPLATE/model`, if that exists. A forked process saves
into it and gets SIGKILL before its operation number `<index>`. The last save is not killed.
"""

import os
import shutil
import signal
import sys
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from heedful.serialization.model_writer import open_model_writer

NEW_SETTINGS = {"generation": 2}
NEW_FILES = {"weights.bin": b"new weights", "shared.bin": b"unchanged", "added.bin": b"added"}
MUTATING_CALLS = {
    "open", "write", "flush", "fsync", "replace", "rename", "unlink", "mkdir", "rmdir", "flock"
}  # fmt: skip


@contextmanager
def inject_fault(operation_index, cause_fault):
    """Call `cause_fault` just before the file operation number `operation_index` in the block."""
    operation_indices = count()

    def profile_call(frame, event, function):
        is_operation = event == "c_call" and function.__name__ in MUTATING_CALLS
        is_operation = is_operation and not isinstance(function.__self__, str)  # not str.replace
        if is_operation and next(operation_indices) == operation_index:
            cause_fault()

    sys.setprofile(profile_call)
    try:
        yield
    finally:
        sys.setprofile(None)


def save_new_model(model_directory, is_complete):
    with open_model_writer(model_directory, overwrite=True) as writer:
        writer.save("new", NEW_SETTINGS, NEW_FILES, is_complete=is_complete)


def main(template_directory, output_directory, is_complete):
    save_new_model(output_directory.with_name("warm-up"), True)  # resolves the lazy imports once
    for index in count():
        model_directory = output_directory / str(index) / "model"
        shutil.copytree(template_directory, model_directory.parent)
        if not (child_id := os.fork()):
            with inject_fault(index, lambda: signal.raise_signal(signal.SIGKILL)):
                save_new_model(model_directory, is_complete)
            os._exit(0)
        exit_code = os.waitstatus_to_exitcode(os.waitpid(child_id, 0)[1])
        if exit_code != -signal.SIGKILL:
            sys.exit(exit_code)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3] == "True")
