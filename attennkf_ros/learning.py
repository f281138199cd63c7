"""What an outside pose shows of the robot's own constants.

A Kalman filter walks through the map by /odom's steps, each corrected for how far the constants that it was made with
were from the filter's own. So it estimates the same constants whether or not they are being applied.
"""

import cmath
import math
from collections import deque
from typing import Any, NamedTuple

import numpy as np

from attennkf_ros.config import Config
from attennkf_ros.core.compiler.jit import Array
from attennkf_ros.core.filter.inekf import WOBBLE_RAD
from attennkf_ros.core.maths.rotations import matrix_from_rpy, rpy_from_matrix
from attennkf_ros.core.outside.history import LEAST_HEIGHT_M, Mark, stride_per_radius
from attennkf_ros.core.outside.placement import update
from attennkf_ros.core.outside.teaching import BIAS, CONSTANTS, GAIN, PITCH, RADIUS, UPRIGHT

# After the corrections come the source's own errors, which would otherwise pass for them: its yaw and its place on the
# trunk, the rise of its level per metre of x and y, and how late its stamps are. Last is where /odom lies in the map.
# The state's bias is the whole of the gyro's, and not a correction.
MOUNT_YAW, MOUNT_X, MOUNT_Y, RISE_X, RISE_Y, LATE, X, Y, Z, YAW, SIZE = range(CONSTANTS, CONSTANTS + 11)
PRIOR_SIGMA = np.array([0.02, 0.02, 0.004, 0.04, 0.05, 0.05, 0.05, 0.04, 0.04, 0.03, 1.0, 1.0, 1.0, 0.2])
RESTED_BIAS_RAD_S = 0.001

# Random walks: of /odom, and of the constants, which change with the ground and the IMU's warmth.
STEP_M_PER_ROOT_M, YAW_RAD_PER_ROOT_S, SLIP_ROOT_S, ROUGH_M_PER_ROOT_M = 0.015, 0.003, 0.15, 0.5
RADIUS_M_PER_ROOT_M, BIAS_RAD_S_PER_ROOT_S = 1e-4, 5e-5
MAX_STEP_S = 2.1

# A correction counts from the first of these many sigmas, and in full from the second.
CLEAR_SIGMAS = (2.0, 3.0)
LEAST_SIGMA = np.array([0.001, 0.001, 2e-4, 0.006])  # what differs between one walk and the next
RADIUS_LIMIT_SHARE, GAIN_LIMIT, BIAS_LIMIT_RAD_S, PITCH_LIMIT_RAD = 0.08, 0.05, 0.01, 0.087  # the first, of the leg
MAX_STRIDE_ERROR, MAX_GYRO_ERROR = 0.2, 0.08  # more is slip, a fault, or a wrong measurement
MAX_RADIUS_M, MAX_BIAS_RAD_S = 0.1, 0.05  # that a setting may have
PROBATION_S = 10  # a source may have been wrong for this long before it shows


class Pose(NamedTuple):
    mark: Mark  # /odom at its instant
    values: Array  # x, y, z, and the yaw of the odom frame in the map, which is NaN if unknown
    variances: Array


class Belief(NamedTuple):
    mark: Mark
    x: Array
    P: Array
    wobble_rad: float = 0.0  # the latest turning, up to WOBBLE_RAD


def scaled_gyro(config: Config, factor: float) -> list[float] | None:
    """`gyro_scale` with the upright axis scaled, if there is one."""
    upright = np.abs(matrix_from_rpy(*config.imu_rpy)[2]) > UPRIGHT
    return (np.where(upright, factor, 1) * config.gyro_scale).round(5).tolist() if upright.any() else None


def _own_bias_rad_s(mark: Mark) -> float:
    """What the filter would take for the gyro's yaw bias, untaught."""
    return float(mark.walk.bias_rad_s - mark.walk.applied[BIAS])


def _forget(belief: Belief, index: int, value: float, sigma: float) -> None:
    belief.P[index] = belief.P[:, index] = 0
    belief.x[index], belief.P[index, index] = value, sigma**2


def _anchored(last: Belief | None, pose: Pose, odom_yaw_map: float) -> Belief:
    """The same constants, and no knowledge of the way here."""
    if last:
        belief = Belief(pose.mark, last.x.copy(), last.P.copy())
    else:
        belief = Belief(pose.mark, np.zeros(SIZE), np.diag(PRIOR_SIGMA**2))
        belief.x[BIAS] = pose.mark.walk.bias_rad_s
    for index, value in enumerate((*pose.values[:3], odom_yaw_map), X):
        _forget(belief, index, value, PRIOR_SIGMA[index])
    return belief


def _stepped(last: Belief, mark: Mark) -> tuple[Belief, Array]:
    """The belief at `mark`, and the rates of x, y, z and yaw on the way there."""
    before, after, dt = last.mark.walk, mark.walk, mark.t - last.mark.t
    dx, dy, dz = mark.position_odom - last.mark.position_odom
    step, turn_rad = complex(dx, dy) * cmath.rect(1, last.x[YAW]), math.remainder(mark.yaw - last.mark.yaw, math.tau)
    forward_m = (complex(dx, dy) * cmath.rect(1, -mark.yaw + turn_rad / 2)).real
    rolled = step * stride_per_radius(mark)
    wobble_rad = min(
        max(last.wobble_rad + turn_rad, -WOBBLE_RAD), WOBBLE_RAD
    )  # any late or smoothed source misreads it

    F, used = np.eye(SIZE), np.zeros(SIZE)
    F[X : Y + 1, RADIUS] = rolled.real, rolled.imag
    F[YAW, GAIN], F[YAW, BIAS] = turn_rad + last.wobble_rad - wobble_rad, -dt
    F[Z, PITCH], F[Z, RISE_X : RISE_Y + 1] = forward_m, (step.real, step.imag)
    used[:CONSTANTS], used[BIAS] = (before.applied + after.applied) / 2, (before.bias_rad_s + after.bias_rad_s) / 2
    x = used + F @ (last.x - used)
    x[X:YAW] += step.real, step.imag, dz + after.plane_rise_m - before.plane_rise_m
    F[X : Y + 1, YAW] = -step.imag, step.real

    moving_s, noise = max(dt - after.rest_s + before.rest_s, 0.0), np.zeros(SIZE)
    noise[X:YAW] = STEP_M_PER_ROOT_M**2 * abs(step) + SLIP_ROOT_S**2 * (after.slip_m2_s - before.slip_m2_s)
    noise[Z] += ROUGH_M_PER_ROOT_M**2 * (after.rough_m - before.rough_m)
    noise[YAW], noise[BIAS] = YAW_RAD_PER_ROOT_S**2 * moving_s, BIAS_RAD_S_PER_ROOT_S**2 * dt
    noise[RADIUS] = RADIUS_M_PER_ROOT_M**2 * abs(step)
    rates = np.array([step.real, step.imag, 0, turn_rad]) / dt
    return Belief(mark, x, F @ last.P @ F.T + np.diag(noise), wobble_rad), rates


def _observe(belief: Belief, pose: Pose, rates: Array) -> bool:
    """False, with nothing changed, if the pose is too far from the belief."""
    heading, H = belief.x[YAW] + pose.mark.yaw, np.eye(4, SIZE, X)
    H[:2, MOUNT_X : MOUNT_Y + 1] = (math.cos(heading), -math.sin(heading)), (math.sin(heading), math.cos(heading))
    H[3, MOUNT_YAW], H[:, LATE] = 1, -rates
    surprise, rows = pose.values - H @ belief.x, 3 if math.isnan(pose.values[3]) else 4
    surprise[3] = (surprise[3] + math.pi) % math.tau - math.pi
    return update(belief.x, belief.P, H[:rows], surprise[:rows], pose.variances[:rows])


class Learner:
    """Takes the poses that the fusion used. A step in which /odom was not OK is left out."""

    def __init__(self) -> None:
        self._belief: Belief | None = None
        self._earlier: deque[Belief | None] = deque([None], maxlen=PROBATION_S)  # one a second
        self._unbroken, self._tallest_m = False, LEAST_HEIGHT_M

    def interrupt(self) -> None:
        self._unbroken = False

    def retract(self) -> None:
        """The source has proved wrong, so take back its last seconds."""
        self._belief, self._unbroken = self._earlier[0], False
        self._earlier = deque([self._belief], maxlen=PROBATION_S)

    def add(self, pose: Pose, odom_yaw_map: float) -> None:
        last, mark, belief = self._belief, pose.mark, None
        if last and self._unbroken and 0 < mark.t - last.mark.t < MAX_STEP_S and mark.trouble_s == last.mark.trouble_s:
            belief, rates = _stepped(last, mark)
            belief = belief if _observe(belief, pose, rates) else None
        belief = belief or _anchored(last, pose, odom_yaw_map)
        if mark.walk.rest_s > (last.mark.walk.rest_s if last else 0):
            _forget(belief, BIAS, mark.walk.bias_rad_s, RESTED_BIAS_RAD_S)
        if last and int(mark.t) != int(last.mark.t):
            self._earlier.append(last)
        self._belief, self._unbroken, self._tallest_m = belief, True, max(self._tallest_m, mark.walk.height_m)

    @property
    def implausible(self) -> bool:
        if not self._belief:
            return False
        x = self._belief.x
        return bool(abs(x[RADIUS]) > MAX_STRIDE_ERROR * self._tallest_m or abs(x[GAIN]) > MAX_GYRO_ERROR)

    def corrections(self, config: Config, now: Mark, proven: bool) -> Array:
        """To `config`: what the evidence clearly asks for, within the limits. `proven` leaves out its last seconds."""
        belief = self._earlier[0] if proven else self._belief
        if not belief or self.implausible:
            return np.zeros(CONSTANTS)
        found, has_rested = belief.x[:CONSTANTS].copy(), now.walk.rest_s > belief.mark.walk.rest_s
        found[BIAS] = 0.0 if has_rested else found[BIAS] - _own_bias_rad_s(now)
        sigmas = np.abs(found) / np.sqrt(belief.P.diagonal()[:CONSTANTS] + LEAST_SIGMA**2)
        radius_limit_m = RADIUS_LIMIT_SHARE * (config.thigh_length + config.calf_length)
        limits = np.array([radius_limit_m, GAIN_LIMIT, BIAS_LIMIT_RAD_S, PITCH_LIMIT_RAD])
        found = (found * np.interp(sigmas, CLEAR_SIGMAS, (0, 1))).clip(-limits, limits)
        found[RADIUS] = min(max(found[RADIUS], -config.foot_radius), MAX_RADIUS_M - config.foot_radius)
        return found


def corrected_settings(config: Config, corrections: Array, now: Mark) -> dict[str, Any]:
    """Those that change."""
    found: dict[str, Any] = {}
    if corrections[RADIUS]:
        found["foot_radius"] = round(config.foot_radius + float(corrections[RADIUS]), 5)
    if corrections[GAIN] and (scale := scaled_gyro(config, 1 + corrections[GAIN])):
        found["gyro_scale"] = scale
    if corrections[BIAS] and abs(bias_rad_s := _own_bias_rad_s(now) + float(corrections[BIAS])) < MAX_BIAS_RAD_S:
        found["gyro_yaw_bias"] = round(bias_rad_s, 5)
    if corrections[PITCH]:
        mount = matrix_from_rpy(0, corrections[PITCH], 0) @ matrix_from_rpy(*config.imu_rpy)
        found["imu_rpy"] = np.round(rpy_from_matrix(mount), 5).tolist()
    return found
