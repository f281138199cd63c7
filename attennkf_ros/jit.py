"""How this package compiles with numba.

Compiled code keeps its state in one NumPy record, so a call passes one pointer and allocates nothing.
"""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.extending import register_jitable
from numpy.typing import NDArray

Array = NDArray[Any]
Record = Any  # a NumPy record; its fields are those of the dtype beside the function that takes it
Function = TypeVar("Function", bound=Callable[..., Any])

# Full fastmath would let LLVM delete the NaN checks. The C wrappers are never called, and take time to compile.
_OPTIONS: dict[str, Any] = {"fastmath": {"contract"}, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_kernel_files: dict[str, set[Path]] = {}


def _files_with(function: Callable[..., Any]) -> set[Path]:
    """The function's source file, and those of the compiled functions that its module can call."""
    files = _kernel_files.setdefault(function.__module__, {Path(function.__code__.co_filename)})
    for value in list(function.__globals__.values()):
        module = getattr(value, "__module__", None) or getattr(value, "__name__", None)
        if isinstance(module, str):
            files |= _kernel_files.get(module, set())
    return files


def kernel(function: Function) -> Function:
    """Let compiled code call a function. Called from Python, it runs as plain Python."""
    _files_with(function)
    return cast(Function, register_jitable(**_OPTIONS)(function))


def entry(function: Function) -> Function:
    """Compile a function that Python calls, and cache it on disk."""
    # numba checks only the caller's file, and would run stale callees after an upgrade.
    source = b"".join(path.read_bytes() for path in sorted(_files_with(function)))
    function.__qualname__ += "_" + hashlib.sha256(source).hexdigest()[:10]
    return cast(Function, numba.njit(cache=True, **_OPTIONS)(function))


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
