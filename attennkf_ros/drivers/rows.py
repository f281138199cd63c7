"""Writing plain numbers into a sample's row."""

import struct
from collections.abc import Callable
from functools import partial

from attennkf_ros.core.arrays import Array


def filler(row: Array, start: int, stop: int) -> Callable[..., None]:
    """A call that takes the values of these columns. NumPy takes several times as long to convert a tuple."""
    return partial(struct.Struct(f"{stop - start}d").pack_into, row.data, start * row.itemsize)
