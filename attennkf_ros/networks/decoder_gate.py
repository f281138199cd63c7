"""The gate that models of formats 1 and 2 carry. Their decoder may give any vector, so it fades on unfamiliar input.

Unfamiliarity is the Mahalanobis distance of the features' recent log power. A large predicted sigma fades it too.
"""

import math

import numpy as np

from attennkf_ros.core.arrays import Array
from attennkf_ros.core.compensator import answer
from attennkf_ros.errors import ModelError
from attennkf_ros.networks.runtime import Network

# Part of those formats: the stored limits were calibrated with them.
SHARE, CLIP, POWER_OFFSET, STEEPNESS = 0.02, 8.0, 1.2, 8.0


class DecoderGate:
    def __init__(self, network: Network) -> None:
        self._columns, self._stored, count = network.columns, network.arrays("gate"), len(network.columns)
        shapes = dict.fromkeys(("mean", "spread", "whiten_bias"), (count,))
        for key, shape in {**shapes, "whiten": (count, count), "log_limits": (2,), "sigma_scale": ()}.items():
            values = self._stored.get(key, np.array(None))
            if values.dtype.kind != "f" or values.shape != shape or not np.isfinite(values).all():
                raise ModelError(f"{network.path} is damaged: its gate has no usable {key}")
        self._power = np.ones(count)

    def reset(self) -> None:
        self._power[:] = 1

    def apply(self, frame: Array, values: Array) -> None:
        """Set the confidence of an answer to this frame, and scale its sigmas."""
        stored = self._stored
        power = np.fmin(np.square((frame[self._columns] - stored["mean"]) / stored["spread"]), CLIP**2)
        self._power += SHARE * (power - self._power)
        whitened = np.log(self._power - 1 + POWER_OFFSET) @ stored["whiten"] + stored["whiten_bias"]
        log_scores = math.log(np.square(whitened).mean() + 1e-9), values[answer.DRIFT_SIGMA : answer.GAIN].mean()
        values[answer.CONFIDENCE] = np.prod(0.5 - 0.5 * np.tanh(0.5 * STEEPNESS * (log_scores - stored["log_limits"])))
        values[answer.VELOCITY_SIGMA : answer.GAIN] += np.log(stored["sigma_scale"])
