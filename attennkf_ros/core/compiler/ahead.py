"""Compiling entries before their first call, on two cores if there are two.

numba compiles one function at a time in a process, so a second process fills the cache with some of them.
"""

import gc
import importlib
import os
import pickle
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from typing import Any

import numba

from attennkf_ros.core.compiler.jit import Array

PATIENCE = 3.0  # times as long as this process took over its own share


@contextmanager
def _seldom_collecting() -> Iterator[None]:
    """Python's collector would otherwise take a seventh of the time, walking numba's growing graphs."""
    usual = gc.get_threshold()
    gc.set_threshold(20_000, 1000, 1000)
    try:
        yield
    finally:
        gc.set_threshold(*usual)


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _is_new(function: Any, signature: Any) -> bool:
    return signature not in function.overloads and function._cache.lacks(signature, function.targetctx)


@contextmanager
def _helped(functions: Sequence[Any], argument: Array) -> Iterator[None]:
    """If the helper fails, they are simply not in the cache afterwards."""
    order = pickle.dumps(([(function.__module__, function.__name__) for function in functions], argument[:0]))
    environment, start = {**os.environ, "PYTHONPATH": os.pathsep.join(map(str, sys.path))}, time.monotonic()
    helper, quiet = None, subprocess.DEVNULL
    with suppress(OSError):
        if sys.executable and _cores() > 1:
            command = [sys.executable, "-m", __name__, order.hex()]
            helper = subprocess.Popen(command, stdin=quiet, stdout=quiet, stderr=quiet, env=environment)
    try:
        yield
        with suppress(subprocess.TimeoutExpired):
            if helper:
                helper.wait(PATIENCE * (time.monotonic() - start))
    finally:
        if helper:
            helper.kill()
            helper.wait()


def compiled(functions: Sequence[Any], argument: Array) -> list[Callable[[Array], Any]]:
    """Each entry's machine code, which skips numba's type checks: pass it only arrays like this one.

    The first should be the slowest to compile, since the helper takes the others.
    """
    signature, (first, *others) = (numba.typeof(argument),), functions
    theirs = [other for other in others if _is_new(other, signature)] if _is_new(first, signature) else []
    with _seldom_collecting():
        with _helped(theirs, argument) if theirs else nullcontext():
            first.compile(signature)
        return [function.compile(signature) for function in functions]


if __name__ == "__main__":
    names, example = pickle.loads(bytes.fromhex(sys.argv[1]))
    for module, name in names:
        compiled([getattr(importlib.import_module(module), name)], example)
    os._exit(0)  # the other process is waiting, and freeing the graphs is slow
