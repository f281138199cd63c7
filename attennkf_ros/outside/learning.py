"""An outside pose as a measurement of the constants of core/calibration.py: stride, gyro scale and yaw bias.

A Kalman filter walks through the map by /odom's steps, each corrected for how far the constants that it was made with
were from the filter's own. So it estimates the same constants whether or not they are being applied.
"""

import cmath
import math
from collections import deque
from typing import Any, NamedTuple

import numpy as np

from attennkf_ros.config import Config
from attennkf_ros.core import calibration
from attennkf_ros.core.arrays import Array
from attennkf_ros.core.calibration import CONSTANTS, GYRO_SCALE, STRIDE, YAW_BIAS, Calibration, shows_yaw_scale
from attennkf_ros.core.filter.inekf import WOBBLE_RAD
from attennkf_ros.core.maths.rotations import matrix_from_rpy
from attennkf_ros.core.outside.history import OdomSample
from attennkf_ros.outside.source_error import Pose, propagate_error, update

# After the constants come the source's own errors, which would otherwise pass for them: its yaw and its place on the
# trunk, how late its stamps are, and its wandering error. Last is where /odom lies in the map.
# The priors of the constants are wide, since core/calibration.py weighs the result against its own.
MOUNT_YAW, MOUNT_X, MOUNT_Y, LATE, ERROR_X, ERROR_Y, ERROR_YAW, X, Y, YAW, SIZE = range(CONSTANTS, CONSTANTS + 11)
PRIOR_SIGMA = np.array([0.05, 0.02, 0.004, 0.05, 0.05, 0.05, 0.03, 1.0, 1.0, 1.0, 30.0, 30.0, 0.5])
PLANAR = [0, 1, 3]  # of a pose's x, y, z and yaw
LEAST_BIAS_RAD_S = 0.001  # a sigma, so that the poses can still correct a bias that was measured at rest

# Random walks: of /odom, and of the constants, which change with the ground and the IMU's warmth.
STEP_M_PER_ROOT_M, STEPPING_M_PER_ROOT_S, YAW_RAD_PER_ROOT_S, SLIP_ROOT_S = 0.015, 0.005, 0.003, 0.15
STRIDE_PER_ROOT_M, BIAS_RAD_S_PER_ROOT_S = 3e-4, 5e-5
MAX_STEP_S = 10.0  # slam_toolbox and AMCL send a pose only every so many decimetres
# On the spot the legs' sway and drift are all error, and would pass for a stride that is far too long.
WALKING_M_S, WALKING_TIME_S = 0.12, 1.0

MAX_STRIDE_ERROR, MAX_GYRO_ERROR = 0.12, 0.08  # more is slip, a fault, or a wrong measurement
MAX_BIAS_RAD_S = 0.05  # that the setting may have
PROBATION_S = 10  # a source may have been wrong for this long before it shows


class Belief(NamedTuple):
    pose: Pose
    x: Array
    P: Array
    wobble_rad: float = 0.0  # the latest turning, up to WOBBLE_RAD
    velocity_m_s: complex = 0j  # of /odom, over the last second


def scaled_gyro(config: Config, factor: float) -> list[float]:
    """`gyro_scale`, with the yaw rate scaled."""
    upward = matrix_from_rpy(*config.imu_rpy)[2].tolist()
    return [round(old * (factor if shows_yaw_scale(upward, k) else 1), 5) for k, old in enumerate(config.gyro_scale)]


def _forget(belief: Belief, index: int, value: float, sigma: float) -> None:
    belief.P[index] = belief.P[:, index] = 0
    belief.x[index], belief.P[index, index] = value, sigma**2


def _anchored(last: Belief | None, pose: Pose, odom_yaw_map: float) -> Belief:
    """The same constants, and no knowledge of the way here."""
    if last:
        belief = Belief(pose, last.x.copy(), last.P.copy())
    else:
        belief = Belief(pose, np.zeros(SIZE), np.diag(PRIOR_SIGMA**2))
        belief.x[YAW_BIAS] = pose.odom.totals.applied[YAW_BIAS]
    for index, value in enumerate((0, 0, 0, *pose.values[:2], odom_yaw_map), ERROR_X):
        _forget(belief, index, value, PRIOR_SIGMA[index])
    return belief


def _stepped(last: Belief, pose: Pose) -> tuple[Belief, Array]:
    """The belief at this pose's instant, and the rates of x, y and yaw on the way there."""
    then, odom = last.pose.odom, pose.odom
    before, after, dt = then.totals, odom.totals, odom.t - then.t
    step = complex(*(odom.position_odom - then.position_odom)[:2]) * cmath.rect(1, last.x[YAW])
    velocity_m_s = last.velocity_m_s + (step - last.velocity_m_s * dt) / (WALKING_TIME_S + dt)
    walked = step if abs(velocity_m_s) > WALKING_M_S else 0j
    turn_rad = math.remainder(odom.yaw - then.yaw, math.tau)
    wobble_rad = min(max(last.wobble_rad + turn_rad, -WOBBLE_RAD), WOBBLE_RAD)  # a late or smoothed source misreads it
    moving_s = max(dt - after.planted_s + before.planted_s, 0.0)

    F, used = np.eye(SIZE), np.zeros(SIZE)
    F[X : Y + 1, STRIDE] = walked.real, walked.imag
    F[YAW, GYRO_SCALE], F[YAW, YAW_BIAS] = turn_rad + last.wobble_rad - wobble_rad, -moving_s
    used[:CONSTANTS] = (before.applied + after.applied) / 2
    x = used + F @ (last.x - used)
    x[X:YAW] += step.real, step.imag
    F[X : Y + 1, YAW] = -step.imag, step.real

    noise = np.zeros(SIZE)
    noise[X:YAW] = STEP_M_PER_ROOT_M**2 * abs(step) + STEPPING_M_PER_ROOT_S**2 * moving_s
    noise[X:YAW] += SLIP_ROOT_S**2 * (after.slip_m2_s - before.slip_m2_s)
    noise[YAW], noise[YAW_BIAS] = YAW_RAD_PER_ROOT_S**2 * moving_s, BIAS_RAD_S_PER_ROOT_S**2 * dt
    noise[STRIDE] = STRIDE_PER_ROOT_M**2 * abs(step)
    P = F @ last.P @ F.T + np.diag(noise)
    propagate_error(x, P, slice(ERROR_X, X), dt, last.pose.sigmas[PLANAR], pose.sigmas[PLANAR])
    return Belief(pose, x, P, wobble_rad, velocity_m_s), np.array([step.real, step.imag, turn_rad]) / dt


def _observe(belief: Belief, rates: Array) -> bool:
    """False, with nothing changed, if its pose is too far from the belief."""
    pose, H = belief.pose, np.eye(3, SIZE, X)
    heading = belief.x[YAW] + pose.odom.yaw
    H[:2, MOUNT_X : MOUNT_Y + 1] = (math.cos(heading), -math.sin(heading)), (math.sin(heading), math.cos(heading))
    H[2, MOUNT_YAW], H[:, LATE], H[:, ERROR_X:X] = 1, -rates, np.diag(pose.sigmas[PLANAR])
    innovation = pose.values[PLANAR] - H @ belief.x
    innovation[2] = (innovation[2] + math.pi) % math.tau - math.pi
    return update(belief.x, belief.P, H, innovation, pose.noise[PLANAR])


class ConstantsFilter:
    """Takes the poses that the fusion used. A step in which /odom was not OK is left out."""

    def __init__(self) -> None:
        self._belief: Belief | None = None
        self._earlier: deque[Belief | None] = deque([None], maxlen=PROBATION_S)  # one a second, of at least three poses
        self._unbroken = False

    def interrupt(self) -> None:
        self._unbroken = False

    def retract(self) -> None:
        """The source has proved wrong, so take back its last seconds."""
        self._belief, self._unbroken = self._earlier[0], False
        self._earlier = deque([self._belief], maxlen=PROBATION_S)

    def add(self, pose: Pose, odom_yaw_map: float) -> None:
        last, odom, belief = self._belief, pose.odom, None
        then = last.pose.odom if last else None
        if last and then and self._unbroken and 0 < odom.t - then.t < MAX_STEP_S and odom.trouble_s == then.trouble_s:
            belief, rates = _stepped(last, pose)
            belief = belief if _observe(belief, rates) else None
        belief = belief or _anchored(last, pose, odom_yaw_map)
        if odom.totals.bias_updates > (then.totals.bias_updates if then else 0):
            _forget(
                belief,
                YAW_BIAS,
                odom.totals.applied[YAW_BIAS],
                max(math.sqrt(odom.totals.bias_variance), LEAST_BIAS_RAD_S),
            )
        if then:
            self._earlier.extend([last] * min(max(int(odom.t) - int(then.t), 0), PROBATION_S // 3))
        self._belief, self._unbroken = belief, True

    @property
    def implausible(self) -> bool:
        if not self._belief:
            return False
        x = self._belief.x
        return bool(abs(x[STRIDE]) > MAX_STRIDE_ERROR or abs(x[GYRO_SCALE]) > MAX_GYRO_ERROR)

    def measurement(self, now: OdomSample, proven: bool) -> tuple[Array, Array]:
        """The constants, and their sigmas, which are zero where there is none. `proven` leaves out the last seconds."""
        belief = self._earlier[0] if proven else self._belief
        if not belief or self.implausible:
            return np.zeros(CONSTANTS), np.zeros(CONSTANTS)
        sigmas = np.sqrt(belief.P.diagonal()[:CONSTANTS])
        if now.totals.bias_updates > belief.pose.odom.totals.bias_updates:
            sigmas[YAW_BIAS] = 0.0
        return belief.x[:CONSTANTS], sigmas


def corrected_settings(config: Config, constants: Calibration, values: Array, sigmas: Array) -> dict[str, Any]:
    """The settings that this measurement changes."""
    stride, gyro_scale, bias_rad_s = (
        float(calibration.significant_correction(constants, which, values[which], sigmas[which]))
        for which in range(CONSTANTS)
    )
    found: dict[str, Any] = {}
    if stride:
        found["stride_scale"] = round(config.stride_scale * (1 + stride), 4)
    if gyro_scale:
        found["gyro_scale"] = scaled_gyro(config, 1 + gyro_scale)
    if bias_rad_s and abs(whole_rad_s := float(constants.constants[YAW_BIAS].value) + bias_rad_s) < MAX_BIAS_RAD_S:
        found["gyro_yaw_bias"] = round(whole_rad_s, 5)
    return found
