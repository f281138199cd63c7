"""How this package compiles with numba.

Compiled code keeps its state in one NumPy record, so a call passes one pointer and allocates nothing.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.extending import register_jitable
from numpy.typing import NDArray

from attennkf_ros.core.compiler.cache import DiskCache

Array = NDArray[Any]
Record = Any  # a NumPy record; its fields are those of the dtype beside the function that takes it
Function = TypeVar("Function", bound=Callable[..., Any])

# Full fastmath would let LLVM delete the NaN checks. The C wrappers are never called, and take time to compile.
_OPTIONS: dict[str, Any] = {"fastmath": {"contract"}, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


def kernel(function: Function) -> Function:
    """Let compiled code call a function. Called from Python, it runs as plain Python."""
    return cast(Function, register_jitable(**_OPTIONS)(function))


def entry(function: Function) -> Function:
    """Compile a function that Python calls, and cache it on disk."""
    dispatcher: Any = numba.njit(**_OPTIONS)(function)
    dispatcher._cache = DiskCache(function)
    return cast(Function, dispatcher)


def compiled(function: Any, *argument_types: Any) -> Callable[..., Any]:
    """An entry's machine code, which skips numba's type checks: pass it exactly these types."""
    return function.compile(argument_types)


def layout(**fields: Any) -> np.dtype[Any]:
    """A record type. An int or a tuple stands for a float64 array of that shape."""
    return np.dtype(
        [(name, "f8", kind) if isinstance(kind, int | tuple) else (name, kind) for name, kind in fields.items()],
        align=True,
    )


def new_record(dtype: np.dtype[Any]) -> Record:
    return np.zeros(1, dtype)[0]
