"""Records /odom for the map alignment, and writes the base's pose in the map with its covariance."""

import math

from attennkf_ros.core import calibration, flags, output
from attennkf_ros.core.calibration import CONSTANTS, GYRO_SCALE, YAW_BIAS, Calibration
from attennkf_ros.core.compiler.jit import kernel
from attennkf_ros.core.maths import lie
from attennkf_ros.core.maths.lie import Mat, vec_at
from attennkf_ros.core.output import CORRECTED, DIAGONAL, MAP, POSE_COVARIANCE, TWIST_COVARIANCE, Row
from attennkf_ros.core.outside import alignment, history
from attennkf_ros.core.outside.alignment import Outside
from attennkf_ros.core.trust.bound import Bound

UNSEEN_RAD_PER_M = 1.0  # a robot that is carried for a few metres may face any way


@kernel
def _rotation(row: Row) -> Mat:
    first = CORRECTED + output.XYZW
    return lie.from_quaternion((row[first], row[first + 1], row[first + 2], row[first + 3]))


@kernel
def _add_to_totals(totals: history.Totals, constants: Calibration, innovation_m_s: float, dt: float) -> None:
    for which in range(CONSTANTS):
        totals.applied[which] = calibration.applied(constants, which)
    totals.slip_m2_s += innovation_m_s**2 * dt
    if constants.feet_planted:
        totals.planted_s += dt
    totals.bias_updates, totals.bias_variance = constants.bias_updates, constants.constants[YAW_BIAS].variance


@kernel
def remember(outside: Outside, row: Row, bound: Bound, constants: Calibration, at_rest: bool) -> None:
    """Take the row's /odom. Its summed sigmas grow with the velocity's sigma and the gyro's, and with unseen motion."""
    past = outside.history
    now, unseen_m = past.now, max(bound.unseen_m - past.unseen_m, 0.0)
    dt, past.elapsed_s = past.elapsed_s, 0.0
    rotation = _rotation(row)
    now.t, now.yaw, past.unseen_m = row[output.T], lie.yaw(rotation), bound.unseen_m
    lie.put(now.up_body, rotation[2])
    lie.put(now.position_odom, vec_at(row, CORRECTED + output.POSITION))
    speed_sigma = math.sqrt(max(row[CORRECTED + TWIST_COVARIANCE], row[CORRECTED + TWIST_COVARIANCE + DIAGONAL]))
    yaw_rad_s = abs(row[CORRECTED + output.ANGULAR + 2])
    turn_sigma = constants.constants[YAW_BIAS].sigma + constants.constants[GYRO_SCALE].sigma * yaw_rad_s
    moving_s = 0.0 if at_rest else dt
    now.sigma_sum_m += unseen_m + speed_sigma * moving_s
    now.sigma_sum_rad += max(UNSEEN_RAD_PER_M * unseen_m, bound.unseen_rad - past.unseen_rad) + turn_sigma * moving_s
    past.unseen_rad = bound.unseen_rad
    if row[output.FLAGS] != 0 and row[output.FLAGS] != flags.GYRO_SCALE:
        now.trouble_s += dt
    _add_to_totals(now.totals, constants, bound.innovation_m_s, dt)
    history.keep(past)


@kernel
def _write_covariance(row: Row, first: int, level: Mat, to_map: Mat) -> None:
    turned = lie.compose(to_map, lie.compose(level, lie.transpose(to_map)))
    for i in range(3):
        lie.put_at(row, first + 6 * i, turned[i])


@kernel
def write(outside: Outside, row: Row) -> None:
    """The twist, and the roll and pitch against gravity, are /odom's."""
    alignment.predict(outside.fused, outside.history.now, outside.now)
    (yaw, yaw_variance), to_map = alignment.yaw_and_variance(outside.now), lie.mat(outside.level_to_map)
    turn, P, ours = lie.compose(to_map, lie.exp((0.0, 0.0, yaw))), outside.now.P, CORRECTED + POSE_COVARIANCE
    velocity, spin = vec_at(row, CORRECTED + output.VELOCITY_WORLD), vec_at(row, CORRECTED + output.ANGULAR)
    rotation, position = lie.compose(turn, _rotation(row)), lie.rotate(to_map, vec_at(outside.now.x, 0))
    output.write_block(row, MAP, rotation, position, lie.rotate(turn, velocity), spin)
    for k in range(36):
        row[MAP + TWIST_COVARIANCE + k] = row[CORRECTED + TWIST_COVARIANCE + k]
    disputed_m2, height_m2 = outside.disputed_m**2, max(P[2, 2], row[ours + 2 * DIAGONAL] if outside.planar else 0.0)
    level = (
        (P[0, 0] + disputed_m2, P[0, 1], P[0, 2]),
        (P[1, 0], P[1, 1] + disputed_m2, P[1, 2]),
        (P[2, 0], P[2, 1], height_m2 + disputed_m2),
    )
    _write_covariance(row, MAP + POSE_COVARIANCE, level, to_map)
    tilt = max(row[ours + 3 * DIAGONAL], row[ours + 4 * DIAGONAL])
    angles = ((tilt, 0.0, 0.0), (0.0, tilt, 0.0), (0.0, 0.0, yaw_variance + outside.disputed_rad**2))
    _write_covariance(row, MAP + POSE_COVARIANCE + 3 * DIAGONAL, angles, to_map)
