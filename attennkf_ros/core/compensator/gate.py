"""Fading AttenNC's correction where it cannot be trusted.

Two doubts fade all of it: input unlike the training data, and a large predicted sigma. A slow horizontal drift that is
a small share of the speed is left alone: each robot's own scale is that large, and no sensor tells the two apart.
"""

import math
from typing import Annotated

import numpy as np

from attennkf_ros.core.compensator.features import FEATURES, RATE_HZ, WIDTH, Frame
from attennkf_ros.core.compensator.residual import Correction
from attennkf_ros.core.compiler.jit import kernel
from attennkf_ros.core.compiler.records import Floats, Floats32, Record
from attennkf_ros.core.maths.lie import clamp

# Offsets into the network's answer: errors in the heading frame, then the logarithms of their Laplace scales.
TILT, VELOCITY, DRIFT, VELOCITY_SIGMA, DRIFT_SIGMA, ANSWERS = 0, 2, 5, 8, 11, 14
MEMORY_S = 1.0
SHARE = 1 / (MEMORY_S * RATE_HZ)  # of each frame in the running means
CLIP = 8.0  # of a normalised feature
POWER_OFFSET = 1.2  # restores the 1, and keeps the logarithm of a silent feature finite
STEEPNESS = 8.0
OWN_SCALE = 0.05  # the share of the speed at which half of a horizontal drift is applied
STEPPING_M_S = 0.1  # stepping on the spot errs as much as this speed does
SPEED = FEATURES.index("velocity_x")
MAX_OUTPUT = 2.0  # in rad or m/s
MAX_PLAUSIBLE = 30.0  # a larger output means a broken model


class Calibration(Record):
    """Found in training, and carried by the model's file."""

    centre: Frame
    spread: Frame
    whiten: Annotated[Floats32, WIDTH, WIDTH]  # of the features' log power
    whiten_bias: Frame
    log_limits: Annotated[Floats, 2]  # the doubts at which half of the correction is applied
    sigma_scale: float


class Gate(Record):
    calibration: Calibration
    answer: Annotated[Floats32, ANSWERS]  # the network's output
    correction: Correction
    power: Annotated[Floats, WIDTH]  # less 1, so that zero memory means typical input
    whitened: Frame
    mean_drift_m_s: Annotated[Floats, 2]  # horizontal
    mean_speed_m_s: float
    doubts: Annotated[Floats, 2]  # the logarithms of the input's unlikeness and of the predicted sigma
    active: bool  # there is a network
    failed: bool


@kernel
def _doubt(gate: Gate, frame: Frame) -> None:
    """Unlikeness is the Mahalanobis distance of the features' recent log power."""
    calibration, answer = gate.calibration, gate.answer
    for k in range(WIDTH):
        gate.whitened[k] = calibration.whiten_bias[k]
    for i in range(WIDTH):
        power = ((frame[i] - calibration.centre[i]) / calibration.spread[i]) ** 2
        gate.power[i] += SHARE * ((power if power < CLIP**2 else CLIP**2) - 1 - gate.power[i])
        log_power = np.float32(math.log(gate.power[i] + POWER_OFFSET))
        for k in range(WIDTH):
            gate.whitened[k] += log_power * calibration.whiten[i, k]
    unlikeness = 1e-9
    for k in range(WIDTH):
        unlikeness += gate.whitened[k] ** 2 / WIDTH
    gate.doubts[0] = math.log(unlikeness)
    gate.doubts[1] = (answer[DRIFT_SIGMA] + answer[DRIFT_SIGMA + 1] + answer[DRIFT_SIGMA + 2]) / 3


@kernel
def apply(gate: Gate, frame: Frame, size: float) -> None:
    """Turn the network's answer to a frame into `correction`, for a robot of this size."""
    calibration, answer, out, mean_drift = gate.calibration, gate.answer, gate.correction, gate.mean_drift_m_s
    gate.failed = False
    for k in range(ANSWERS):
        gate.failed |= not abs(answer[k]) < MAX_PLAUSIBLE
    if gate.failed:
        return
    _doubt(gate, frame)
    out.confidence = 1.0
    for k in range(2):
        out.confidence /= 1 + math.exp(STEEPNESS * (gate.doubts[k] - calibration.log_limits[k]))
        mean_drift[k] += SHARE * (answer[DRIFT + k] - mean_drift[k])
    gate.mean_speed_m_s += SHARE * (math.hypot(frame[SPEED], frame[SPEED + 1]) - gate.mean_speed_m_s)
    own_m_s = OWN_SCALE * (gate.mean_speed_m_s + STEPPING_M_S)
    withheld = 1 / (1 + (math.hypot(mean_drift[0], mean_drift[1]) / own_m_s) ** 4)
    root = math.sqrt(size)
    gain, sigma_gain = root * out.confidence, root * calibration.sigma_scale
    for k in range(3):
        velocity, drift = np.float64(answer[VELOCITY + k]), np.float64(answer[DRIFT + k])
        if k < 2:  # the velocity loses the same mean as the drift, so that the twist still integrates to the pose
            velocity, drift = velocity - withheld * mean_drift[k], drift * (1 - withheld)
            out.tilt_rad[k] = clamp(out.confidence * answer[TILT + k], -MAX_OUTPUT, MAX_OUTPUT)
        out.velocity_m_s[k] = clamp(gain * velocity, -MAX_OUTPUT, MAX_OUTPUT)
        out.drift_m_s[k] = clamp(gain * drift, -MAX_OUTPUT, MAX_OUTPUT)
        out.velocity_sigma_m_s[k] = min(sigma_gain * math.exp(answer[VELOCITY_SIGMA + k]), MAX_OUTPUT)
        out.drift_sigma_m_s[k] = min(sigma_gain * math.exp(answer[DRIFT_SIGMA + k]), MAX_OUTPUT)
