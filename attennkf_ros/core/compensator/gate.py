"""Fading AttenNC's correction where it cannot be trusted.

Two doubts fade all of it: input unlike the training data, and a large predicted sigma. Horizontal drift carries over
worst to other robots, so it is also held back while it is small beside its sigma. On gentle ground the network reads
real slopes short, so there the slow part of the vertical drift is taken from the plane of the feet.
"""

import math

import numpy as np

from attennkf_ros.core.compensator import features
from attennkf_ros.core.compensator.residual import CONFIDENCE, DRIFT, DRIFT_SIGMA, VELOCITY, VELOCITY_SIGMA
from attennkf_ros.core.compiler.jit import Array, Record, kernel, layout
from attennkf_ros.core.maths.lie import clamp

SHARE = 1 / (1.0 * features.RATE_HZ)  # of each frame in the running means, which so span a second
CLIP = 8.0  # of a normalised feature
POWER_OFFSET = 1.2  # restores the 1, and keeps the logarithm of a silent feature finite
STEEPNESS = 8.0
MAX_OUTPUT = 2.0  # in rad or m/s
MAX_PLAUSIBLE = 30.0  # a larger output means a broken model

_ROW = np.dtype(("f4", features.WIDTH))
# Found in training, and carried by the model's file.
CALIBRATION = layout(
    mean=_ROW,
    spread=_ROW,
    whiten=np.dtype(("f4", (features.WIDTH, features.WIDTH))),  # of the features' log power
    whiten_bias=_ROW,
    log_limits=2,  # the doubts at which half of the correction is applied
    significance=float,  # the sigmas of mean horizontal drift at which half of it is applied
    sigma_scale=float,
)
GATE = layout(
    calibration=CALIBRATION,
    network=np.dtype(("f4", CONFIDENCE)),  # its output: the errors, then the logarithm of their Laplace scales
    power=features.WIDTH,  # less 1, so that zero memory means typical input
    whitened=_ROW,
    mean_drift=2,
    plane_miss_m_s=float,
    doubts=2,
    due=bool,
)


@kernel
def _doubt(g: Record, frame: Array) -> None:
    """Unlikeness is the Mahalanobis distance of the features' recent log power."""
    c = g.calibration
    for k in range(features.WIDTH):
        g.whitened[k] = c.whiten_bias[k]
    for i in range(features.WIDTH):
        power = ((frame[i] - c.mean[i]) / c.spread[i]) ** 2
        g.power[i] += SHARE * ((power if power < CLIP**2 else CLIP**2) - 1 - g.power[i])
        log_power = np.float32(math.log(g.power[i] + POWER_OFFSET))
        for k in range(features.WIDTH):
            g.whitened[k] += log_power * c.whiten[i, k]
    unlikeness = 1e-9
    for k in range(features.WIDTH):
        unlikeness += g.whitened[k] ** 2 / features.WIDTH
    g.doubts[0] = math.log(unlikeness)
    g.doubts[1] = (g.network[DRIFT_SIGMA] + g.network[DRIFT_SIGMA + 1] + g.network[DRIFT_SIGMA + 2]) / 3


@kernel
def apply(g: Record, frame: Array, ground: Record, r: Record) -> None:
    """Turn the network's answer to a frame into the residual's input."""
    c, out = g.calibration, r.output
    r.failed = False
    for k in range(CONFIDENCE):
        r.failed |= not abs(g.network[k]) < MAX_PLAUSIBLE
    if r.failed:
        return
    _doubt(g, frame)
    confidence = 1.0
    for k in range(2):
        confidence /= 1 + math.exp(STEEPNESS * (g.doubts[k] - c.log_limits[k]))
        g.mean_drift[k] += SHARE * (g.network[DRIFT + k] - g.mean_drift[k])
    variance = 2 * math.exp(g.network[DRIFT_SIGMA] + g.network[DRIFT_SIGMA + 1])  # a Laplace variance is 2 scale^2
    withheld = 1 / (1 + ((g.mean_drift[0] ** 2 + g.mean_drift[1] ** 2) / (variance * c.significance**2)) ** 2)
    for k in range(VELOCITY_SIGMA):
        out[k] = g.network[k]
    for k in range(2):
        # The velocity loses the same mean as the drift, so that the twist still integrates to the pose.
        out[VELOCITY + k] -= withheld * g.mean_drift[k]
        out[DRIFT + k] *= 1 - withheld
    g.plane_miss_m_s += SHARE * (ground.gentle * (ground.drift_m_s - g.network[DRIFT + 2]) - g.plane_miss_m_s)
    g.plane_miss_m_s *= ground.hold_s == 0
    out[VELOCITY + 2] += g.plane_miss_m_s
    out[DRIFT + 2] += g.plane_miss_m_s
    for k in range(VELOCITY_SIGMA):
        out[k] = clamp(confidence * out[k], -MAX_OUTPUT, MAX_OUTPUT)
    for k in range(VELOCITY_SIGMA, CONFIDENCE):
        out[k] = min(c.sigma_scale * math.exp(g.network[k]), MAX_OUTPUT)
    out[CONFIDENCE] = confidence
