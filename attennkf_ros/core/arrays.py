"""The names of array types. Compiled code names the kind of its arrays, and Python code need not."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
# Spelt out, because records.py reads the element's type, and NDArray hides it from NumPy 2.5 on.
Floats = np.ndarray[Any, np.dtype[np.float64]]
Floats32 = np.ndarray[Any, np.dtype[np.float32]]  # what the networks read and write
Ints = np.ndarray[Any, np.dtype[np.int64]]
