"""What an outside pose shows of the robot's own constants. They reach /odom only through a settings file."""

import cmath
import math
from collections import deque
from typing import Any, NamedTuple

import numpy as np

from attennkf_ros.config import Config
from attennkf_ros.core.compiler.jit import Array
from attennkf_ros.core.maths.rotations import matrix_from_rpy
from attennkf_ros.core.outside.history import Mark

STRETCH_M, STRETCH_SIGMAS, STRETCH_S = 0.4, 12.0, 10.0  # long beside the source's noise
TURN_S = 1.0
LEAST_STRETCHES, MAX_STRETCHES = 6, 600
MAX_STRIDE_ERROR, MAX_GYRO_ERROR = 0.2, 0.08  # more is slip, a fault, or a wrong measurement
STRIDE_SIGMA, GYRO_SIGMA, BIAS_RAD_S = 0.06, 0.02, 0.003  # before any evidence
SIGNIFICANT, LEAST_ERROR = 2.0, 0.003
HEIGHT_SHARE = 0.8  # of the leg's length: a foot that is larger by this much would double the stride
MAX_RADIUS_M, UPRIGHT = 0.1, 0.9


class Pose(NamedTuple):
    mark: Mark  # /odom at its instant
    values: Array  # x, y, z, and the yaw of the odom frame in the map, which is NaN if unknown
    variances: Array


def scaled_gyro(config: Config, factor: float) -> list[float] | None:
    """`gyro_scale` with the upright axis scaled, if there is one. Gravity hides the scale of the others."""
    upright = np.abs(matrix_from_rpy(*config.imu_rpy)[2]) > UPRIGHT
    return (np.where(upright, factor, 1) * config.gyro_scale).round(5).tolist() if upright.any() else None


def _first_coefficient(stretches: deque[tuple[float, ...]], prior_sigmas: tuple[float, ...]) -> float:
    """Of the last column, regressed on the others. Zero unless the evidence is clear."""
    if len(stretches) < LEAST_STRETCHES:
        return 0.0
    table = np.array(stretches)
    X, y = table[:, :-1], table[:, -1]
    variance = np.sum((y - X @ np.linalg.lstsq(X, y, rcond=None)[0]) ** 2) / (len(y) - X.shape[1]) + 1e-12
    covariance = np.linalg.inv(X.T @ X / variance + np.diag(np.power(prior_sigmas, -2.0)))
    found = float((covariance @ X.T @ y)[0] / variance)
    return found if abs(found) > max(SIGNIFICANT * math.sqrt(covariance[0, 0]), LEAST_ERROR) else 0.0


class Learner:
    """Compares stretches between poses that the fusion used. One in which /odom was not OK is left out."""

    def __init__(self) -> None:
        self._strides: deque[tuple[float, ...]] = deque(maxlen=MAX_STRETCHES)  # /odom's length, and what it missed
        self._turns: deque[tuple[float, ...]] = deque(maxlen=MAX_STRETCHES)  # its turn, the time, and what it missed
        self._starts: list[Pose] = []  # of the open stride and the open turn

    def interrupt(self) -> None:
        self._starts = []

    def add(self, pose: Pose, odom_yaw_map: float) -> None:
        if not self._starts or pose.mark.trouble_s > self._starts[0].mark.trouble_s:
            self._starts = [pose, pose]
        self._starts = [self._add_stride(self._starts[0], pose, odom_yaw_map), self._add_turn(self._starts[1], pose)]

    def _add_stride(self, start: Pose, pose: Pose, odom_yaw_map: float) -> Pose:
        ours = complex(*(pose.mark.position_odom - start.mark.position_odom)[:2]) * cmath.rect(1, odom_yaw_map)
        ours_m, sigma_m = abs(ours), math.sqrt(pose.variances[:2].max())
        if ours_m < max(STRETCH_M, STRETCH_SIGMAS * sigma_m):
            return start if 0 <= pose.mark.t - start.mark.t < STRETCH_S else pose
        missed_m = ours_m * ((complex(*(pose.values - start.values)[:2]) / ours).real - 1)  # along the way
        if abs(missed_m) < MAX_STRIDE_ERROR * ours_m + 2 * sigma_m:
            self._strides.append((ours_m, missed_m))
        return pose

    def _add_turn(self, start: Pose, pose: Pose) -> Pose:
        span_s = pose.mark.t - start.mark.t
        if 0 <= span_s < TURN_S:
            return start
        missed_rad, turn_rad = pose.values[3] - start.values[3], pose.mark.yaw - start.mark.yaw
        if 0 < span_s < 2 * TURN_S and math.isfinite(missed_rad):
            self._turns.append((math.remainder(turn_rad, math.tau), span_s, math.remainder(missed_rad, math.tau)))
        return pose

    def settings(self, config: Config) -> dict[str, Any]:
        """Those that the evidence clearly asks to change."""
        found: dict[str, Any] = {}
        if stride := _first_coefficient(self._strides, (STRIDE_SIGMA,)):
            radius_m = config.foot_radius + stride * HEIGHT_SHARE * (config.thigh_length + config.calf_length)
            found["foot_radius"] = round(min(max(radius_m, 0.0), MAX_RADIUS_M), 5)
        gyro = _first_coefficient(self._turns, (GYRO_SIGMA, BIAS_RAD_S))
        if 0 < abs(gyro) < MAX_GYRO_ERROR and (scale := scaled_gyro(config, 1 + gyro)):
            found["gyro_scale"] = scale
        return found
