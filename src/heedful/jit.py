"""Compile Numba kernels, cache their machine code, and run them in threads.

Kernels release the GIL and allocate nothing, so threads share arrays without updating a reference
count. Numba inlines helpers and constants from other modules, but by default invalidates its cache
only when the kernel's own file changes. The cache locators here hash the imported files too.
"""

import hashlib
import logging
import os
import re
import sys
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from types import FunctionType

import numba
from numba.core import caching, compiler

_IMPORT_PATTERN = re.compile(r"^(?:from ([\w.]+) )?import (\([^)]*\)|.*)", re.MULTILINE)
_CONFIG_LOCK = threading.Lock()


@cache
def _scan_module(module_name: str) -> tuple[bytes, set[str]]:
    """Return the hash of a module's source, and the modules that it imports from its package."""
    source = Path(sys.modules[module_name].__file__ or "").read_bytes()
    imported_names = {
        f"{parent}.{member}".strip(".")
        for parent, members in _IMPORT_PATTERN.findall(source.decode())
        for member in ["", *re.findall(r"[\w.]+", members)]
    }
    package_prefix = module_name.partition(".")[0] + "."
    return hashlib.sha256(source).digest(), {
        name for name in imported_names if name.startswith(package_prefix) and name in sys.modules
    }


class _ImportHashMixin:
    """Stamps a cached kernel with its module's source and with all that the module imports."""

    def __init__(self, function: FunctionType, path: str) -> None:
        super().__init__(function, path)  # type: ignore[call-arg]
        self._module_name = function.__module__

    def get_source_stamp(self) -> dict[str, bytes]:
        digests: dict[str, bytes] = {}
        pending = {__name__, self._module_name}
        while pending:
            module_name = pending.pop()
            digests[module_name], imported_names = _scan_module(module_name)
            pending |= imported_names - digests.keys()
        return digests


class _UserProvidedLocator(_ImportHashMixin, caching.UserProvidedCacheLocator):
    """Caches in `NUMBA_CACHE_DIR`."""


class _InTreeLocator(_ImportHashMixin, caching.InTreeCacheLocator):
    """Caches in `__pycache__`."""


class _UserWideLocator(_ImportHashMixin, caching.UserWideCacheLocator):
    """Caches in the user's cache directory."""


_LOCATOR_CLASSES = ",".join(
    f"{__name__}.{locator.__name__}"
    for locator in (_UserProvidedLocator, _InTreeLocator, _UserWideLocator)
)


@cache
def _log_compilation_once() -> None:
    logging.getLogger(__name__).info(
        "compiling for this machine: a few seconds, on the first run only"
    )


class _LoggingCompiler(compiler.Compiler):
    def define_pipelines(self) -> list[object]:
        _log_compilation_once()
        return super().define_pipelines()


_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}


def compile_kernel[F: Callable[..., object]](function: F, **options: object) -> F:
    """Compile `function` on its first call, and cache it if a cache directory is writable."""
    options |= _OPTIONS | {"nogil": True, "pipeline_class": _LoggingCompiler}
    # Numba reads this setting in the decorator, so the host program's kernels are unaffected.
    with _CONFIG_LOCK:
        previous_locators = numba.config.CACHE_LOCATOR_CLASSES
        numba.config.CACHE_LOCATOR_CLASSES = _LOCATOR_CLASSES
        try:
            return numba.njit(function, cache=True, **options)
        except RuntimeError:  # no locator has a writable directory
            return numba.njit(function, **options)
        finally:
            numba.config.CACHE_LOCATOR_CLASSES = previous_locators


def compile_reduction_kernel[F: Callable[..., object]](function: F) -> F:
    """Compile a kernel whose sums may be reassociated to vectorise. Infinities stay valid."""
    return compile_kernel(function, fastmath={"reassoc"})


def compile_helper[F: Callable[..., object]](function: F) -> F:
    """Compile a function that only kernels call."""
    return numba.njit(function, no_cpython_wrapper=True, **_OPTIONS)


def compile_inline[F: Callable[..., object]](function: F) -> F:
    """Compile a function that is inlined into the kernels that call it."""
    return numba.njit(function, no_cpython_wrapper=True, forceinline=True, **_OPTIONS)


def get_core_count() -> int:
    return numba.config.NUMBA_NUM_THREADS


@cache
def _get_thread_pool(thread_count: int, process_id: int) -> ThreadPoolExecutor:
    """`process_id` is in the cache key because a forked child inherits no threads."""
    return ThreadPoolExecutor(thread_count, thread_name_prefix="heedful")


def map_in_threads[T, R](function: Callable[[T], R], items: Iterable[T], threads: int) -> list[R]:
    items = list(items)
    if threads == 1 or len(items) == 1:
        return [function(item) for item in items]
    return list(_get_thread_pool(threads, os.getpid()).map(function, items))
