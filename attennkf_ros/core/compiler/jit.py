"""How this package compiles with numba.

Compiled code keeps its state in one NumPy record, so a call passes one pointer and allocates nothing.
"""

import gc
from collections.abc import Callable, Sequence
from typing import Any, TypeVar, cast

import numba
from numba.extending import register_jitable

from attennkf_ros.core.compiler.cache import DiskCache

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS: dict[str, Any] = {
    "fastmath": {"contract"},  # full fastmath deletes NaN checks
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
}
_COMPILING_GC_THRESHOLDS = 20_000, 1000, 1000  # at Python's own, walking numba's graphs takes a seventh of the time


def kernel(function: Function) -> Function:
    """Let compiled code call a function. Called from Python, it runs as plain Python."""
    return cast(Function, register_jitable(**_OPTIONS)(function))


def entry(function: Function) -> Function:
    """Compile a function that Python calls, and cache it on disk."""
    dispatcher: Any = numba.njit(**_OPTIONS)(function)
    dispatcher._cache = DiskCache(function)  # a numba that ignores this only compiles at every start
    return cast(Function, dispatcher)


def compiled(entries: Sequence[Any], argument: Any) -> list[Callable[[Any], Any]]:
    """Each entry's machine code, which skips numba's type checks: pass it only arguments like this one."""
    usual = gc.get_threshold()
    gc.set_threshold(*_COMPILING_GC_THRESHOLDS)
    try:
        return [function.compile((numba.typeof(argument),)) for function in entries]
    finally:
        gc.set_threshold(*usual)
