"""Records for the simulator's compiled code, whose fields are those of the dtype beside the function that takes one."""

from typing import Any

import numpy as np

Record = Any


def layout(**fields: Any) -> np.dtype[Any]:
    """A record type. An int or a tuple stands for a float64 array of that shape."""
    return np.dtype(
        [(name, "f8", kind) if isinstance(kind, int | tuple) else (name, kind) for name, kind in fields.items()],
        align=True,
    )


def new_record(dtype: np.dtype[Any]) -> Record:
    return np.zeros(1, dtype)[0]
