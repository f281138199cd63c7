"""Numbers as delimited text, quickly."""

import numpy as np

from attennkf_ros.core.arrays import Array


def number_lines(values: Array, delimiter: str, end: str = "\n") -> bytes:
    """A line for each row, with each number in its shortest exact form. Round them first to shorten it."""
    import orjson  # here, since reading a log does not need it

    if not len(values):
        return b""
    # A JSON matrix is CSV but for its brackets, and orjson writes it four times as fast as Python formats numbers.
    text = orjson.dumps(np.ascontiguousarray(values, float), option=orjson.OPT_SERIALIZE_NUMPY)[1:-1] + b","
    if not np.isfinite(values).all():
        text = text.replace(b"null", b"nan")
    if delimiter != ",":
        text = text.replace(b",", delimiter.encode())
    tail = -1 - len(delimiter)  # a search for one byte is far quicker than for the three between two rows
    return end.encode().join([*(line[:tail] for line in text.split(b"[")[1:]), b""])
