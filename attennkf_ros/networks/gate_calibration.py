"""The gate's calibration: over a model's own features in its file, and over the estimator's in the compiled gate."""

import math
from typing import Any

import numpy as np

from attennkf_ros.core.compensator.features import WIDTH
from attennkf_ros.core.compensator.gate import Calibration
from attennkf_ros.core.compiler.jit import Array
from attennkf_ros.errors import ModelError
from attennkf_ros.networks.runtime import Network

STORED_AS = {name: "mean" if name == "centre" else name for name in Calibration.dtype.names or ()}


def _place(name: str, columns: Array) -> tuple[Any, float]:
    """Where a field's stored values lie in the gate's record, and the factor by which they differ there."""
    # The gate averages the whitened squares over all WIDTH features, of which those that the model lacks are zero.
    gain = math.sqrt(WIDTH / len(columns))
    places = {
        "centre": (columns, 1.0),
        "spread": (columns, 1.0),
        "whiten": (np.ix_(columns, columns), gain),
        "whiten_bias": (columns, gain),
    }
    return places.get(name, (..., 1.0))


def read_calibration(network: Network, calibration: Calibration) -> None:
    """Fill in the record, so that the gate's doubt is that of the model's own features alone."""
    stored = network.arrays("gate")
    for name, key in STORED_AS.items():
        place, gain = _place(name, network.columns)
        whole = np.full_like(getattr(calibration, name), 1 if name == "spread" else 0)
        values = stored.get(key, np.array(None))
        if values.dtype.kind != "f" or values.shape != whole[place].shape or not np.isfinite(values).all():
            raise ModelError(f"{network.path} is damaged: its gate has no usable {key}")
        whole[place] = gain * values
        setattr(calibration, name, whole)


def stored_calibration(calibration: Calibration, columns: Array) -> dict[str, Array]:
    """The inverse of `read_calibration`, for a model that reads these columns of the estimator's frame."""
    places = {name: _place(name, columns) for name in STORED_AS}
    return {
        STORED_AS[name]: np.asarray(getattr(calibration, name))[place] / gain for name, (place, gain) in places.items()
    }
