"""Caching of compiled kernels, tested on a package with one small kernel."""

import os
import subprocess
import sys

import pytest

MODULES = {
    "__init__": "",
    "constants": "FACTOR = 2",
    "helpers": """
from heedful.jit import compile_helper
from sample.constants import (
    FACTOR,
)
@compile_helper
def scale_value(value):
    return FACTOR * value
""",
    "kernels": """
from heedful.jit import compile_kernel
from sample import helpers
@compile_kernel
def compute_result(value):
    return helpers.scale_value(value) + 1
""",
    "__main__": """
import logging, os, numba
def get_state():
    return dict(os.environ), numba.config.CACHE_LOCATOR_CLASSES
logging.basicConfig(level=logging.INFO)
initial_state = get_state()
from sample.kernels import compute_result
print(compute_result(10))
assert get_state() == initial_state
""",
}


@pytest.fixture
def package(tmp_path):
    directory = tmp_path / "sample"
    directory.mkdir()
    for module_name, source in MODULES.items():
        (directory / f"{module_name}.py").write_text(source)
    return directory


def run_package(package, **environment):
    """Return the kernel's result, and whether it was compiled."""
    process = subprocess.run(
        [sys.executable, "-B", "-m", "sample"],
        cwd=package.parent,
        env=os.environ | {"NUMBA_CACHE_DIR": ""} | environment,
        capture_output=True,
        text=True,
        check=True,
    )
    return int(process.stdout), "compiling" in process.stderr


def test_cache_is_invalidated_by_an_indirectly_imported_module(package):
    assert run_package(package) == (21, True)
    assert run_package(package) == (21, False)
    (package / "constants.py").write_text("FACTOR = 3")
    assert run_package(package) == (31, True)


def test_kernels_run_without_a_writable_cache_directory(package):
    blocking_file = package / "__pycache__"
    blocking_file.touch()  # unlike permissions, a file also stops the superuser
    environment = dict.fromkeys(("HOME", "XDG_CACHE_HOME"), str(blocking_file))
    assert run_package(package, **environment) == (21, True)
