"""The CPU's compiler and launcher: Numba functions, run on torch's number of threads."""

import hashlib
import logging
import os
import pickle
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache as memoize
from pathlib import Path
from typing import Any

import numba
import numpy as np
import torch
from numba.core import event
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys
from numba.core.serialize import dumps
from torch import Tensor

from stereo.runtime import cache
from stereo.runtime.observer import observed

_log = logging.getLogger(__name__)
_MAX_THREADS = 256  # They are started only as they are needed.


class _CompileNote(event.Listener):
    """Tells the user why the first run is slow. Numba sends this event only on a cache miss."""

    is_told = False

    def on_start(self, started: event.Event) -> None:
        is_ours = str(started.data["dispatcher"].py_func.__module__).startswith("stereo.")
        if is_ours and not self.is_told:
            self.is_told = True
            _log.info("Compiling for this CPU, which can take a minute. Later runs start faster.")

    def on_end(self, _: event.Event) -> None:
        pass


_note = _CompileNote()
event.register("numba:compile", _note)


def cpu_kernel(
    *fastmath: str, inline: bool = False, stage: str = ""
) -> Callable[[Callable[..., Any]], Any]:
    """Compile a function on first use, with the given LLVM fast-math flags.

    An inline function is only for other kernels to call, and cannot allocate. `stereo bench` lists
    a kernel's time under its `stage`, or else under its module's name.
    """

    def compile_lazily(function: Callable[..., Any]) -> Any:
        options = {"nogil": True, "error_model": "numpy", "fastmath": set(fastmath)}
        if inline:  # Without Numba's runtime, which would count the references to each array.
            options |= {"forceinline": True, "no_cpython_wrapper": True, "_nrt": False}
        kernel = numba.njit(no_cfunc_wrapper=True, **options)(function)
        kernel._cache, kernel.stage = KernelCache(function), stage
        return kernel

    return compile_lazily


def parallel_for(kernel: Callable[..., None], count: int, *arguments: Any) -> None:
    """Call `kernel(start, stop, *arguments)` on shares of range(count); tensors become arrays.

    Plain threads, since Numba's own pool survives neither a fork nor two callers at once.
    """
    arrays = [item.detach().numpy() if isinstance(item, Tensor) else item for item in arguments]
    module = kernel.__module__.rpartition(".")[2].removesuffix("_cpu")
    with observed(getattr(kernel, "stage", "") or module, ()):
        _run_shares(kernel, count, arrays)


def _run_shares(kernel: Callable[..., None], count: int, arrays: list[Any]) -> None:
    threads = min(torch.get_num_threads(), count)
    if threads <= 1:
        kernel(0, count, *arrays)
        return
    edges = [count * share // threads for share in range(threads + 1)]
    pool = _pool(os.getpid())
    others = [
        pool.submit(kernel, *edges[share : share + 2], *arrays) for share in range(1, threads)
    ]
    try:
        kernel(edges[0], edges[1], *arrays)
    finally:
        wait(others)
    for other in others:
        other.result()


@memoize
def _pool(_process: int) -> ThreadPoolExecutor:
    """One for each process, since a forked child has its parent's pool without the threads."""
    return ThreadPoolExecutor(_MAX_THREADS, "stereo")


class KernelCache(NullCache):
    """Keeps Numba's code in our kernel cache.

    Numba's own watches only the kernel's file, fails on a damaged entry, and needs a writable
    folder.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        _texts(function.__module__)  # At import: by its first call the files may have been edited.

    def load_overload(self, signature: Any, context: Any) -> Any:
        # Loading needs only Numba's runtime. `context.refresh()` would import its whole compiler.
        rtsys.initialize(context)
        code = cache.load(self._entry(signature, context.codegen()))
        return code and CompileResult._rebuild(context, *pickle.loads(code))

    def save_overload(self, signature: Any, result: Any) -> None:
        cache.store(self._entry(signature, result.codegen), dumps(result._reduce()))

    def _entry(self, signature: Any, codegen: Any) -> str:
        versions = sys.version, numba.__version__, np.__version__
        target = codegen.magic_tuple(), numba.config.BOUNDSCHECK
        inputs = _sources(self._function.__module__), signature, target, versions
        key = hashlib.sha256(repr(inputs).encode()).hexdigest()[:20]
        return f"cpu/{self._function.__name__}-{key}"


@memoize
def _texts(module: str) -> list[bytes]:
    """Of a module, and of our intrinsics."""
    files = Path(vars(sys.modules[module])["__file__"]), *sorted(Path(__file__).parent.glob("*.py"))
    return [path.read_bytes() for path in files]


@memoize
def _sources(module: str) -> list[object]:
    """What is compiled into a module's kernels: its text, what it imports, and our intrinsics."""
    sources: list[object] = [module, *_texts(module)]
    for value in vars(sys.modules[module]).values():
        if isinstance(value, int | float | tuple | np.ndarray):
            sources.append(value.tobytes() if isinstance(value, np.ndarray) else value)
        elif numba.extending.is_jitted(value) and value.__module__ != module:
            sources.append(_sources(value.__module__))
    return sources
