"""How this package compiles with numba.

Compiled code keeps its state in one NumPy record, so a call passes one pointer and allocates nothing.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.extending import register_jitable
from numpy.typing import NDArray

from attennkf_ros.core.compiler.cache import DiskCache
from attennkf_ros.core.compiler.pipeline import KernelCompiler

Array = NDArray[Any]  # for Python code; compiled code names the kind of its arrays
Function = TypeVar("Function", bound=Callable[..., Any])

# Full fastmath would let LLVM delete the NaN checks. The C wrappers are never called, and take time to compile.
_OPTIONS: dict[str, Any] = {"fastmath": {"contract"}, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


def kernel(function: Function) -> Function:
    """Let compiled code call a function. Called from Python, it runs as plain Python."""
    return cast(Function, register_jitable(**_OPTIONS, pipeline_class=KernelCompiler)(function))


def entry(function: Function) -> Function:
    """Compile a function that Python calls, and cache it on disk."""
    dispatcher: Any = numba.njit(**_OPTIONS)(function)
    dispatcher._cache = DiskCache(function)
    return cast(Function, dispatcher)
