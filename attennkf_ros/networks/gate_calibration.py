"""The gate's calibration: over a model's own features in its file, and over the estimator's in the compiled gate."""

import math
from typing import Any

import numpy as np

from attennkf_ros.core.compensator.features import WIDTH
from attennkf_ros.core.compiler.jit import Array, Record
from attennkf_ros.errors import ModelError
from attennkf_ros.networks.runtime import Network


def _place(name: str, columns: Array) -> tuple[Any, float]:
    """Where a field's stored values lie in the gate's record, and the factor by which they differ there."""
    # The gate averages the whitened squares over all WIDTH features, of which those that the model lacks are zero.
    gain = math.sqrt(WIDTH / len(columns))
    places = {
        "mean": (columns, 1.0),
        "spread": (columns, 1.0),
        "whiten": (np.ix_(columns, columns), gain),
        "whiten_bias": (columns, gain),
    }
    return places.get(name, (..., 1.0))


def read_calibration(network: Network, calibration: Record) -> None:
    """Fill in the record, so that the gate's doubt is that of the model's own features alone."""
    stored = network.arrays("gate")
    for name in calibration.dtype.names:
        place, gain = _place(name, network.columns)
        whole = np.full_like(calibration[name], 1 if name == "spread" else 0)
        values = stored.get(name, np.array(None))
        if values.dtype.kind != "f" or values.shape != whole[place].shape or not np.isfinite(values).all():
            raise ModelError(f"{network.path} is damaged: its gate has no usable {name}")
        whole[place] = gain * values
        calibration[name] = whole


def stored_calibration(calibration: Record, columns: Array) -> dict[str, Array]:
    """The inverse of `read_calibration`, for a model that reads these columns of the estimator's frame."""
    places = {name: _place(name, columns) for name in calibration.dtype.names}
    return {name: np.asarray(calibration[name])[place] / gain for name, (place, gain) in places.items()}
