"""The names of array types. Compiled code names the kind of its arrays, and Python code need not."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Floats = NDArray[np.float64]
Floats32 = NDArray[np.float32]  # what the networks read and write
Ints = NDArray[np.int64]
