"""Between the estimate's row and the outside pose's filter: /odom goes in, and the pose in the map comes out."""

import math

from attennkf_ros.core import flags, output
from attennkf_ros.core.compiler.jit import kernel
from attennkf_ros.core.ground.plane import Plane
from attennkf_ros.core.maths import lie
from attennkf_ros.core.maths.lie import Mat, vec_at
from attennkf_ros.core.output import CORRECTED, DIAGONAL, MAP, POSE_COVARIANCE, TWIST_COVARIANCE, Row
from attennkf_ros.core.outside import history, placement
from attennkf_ros.core.outside.placement import Outside
from attennkf_ros.core.outside.teaching import CONSTANTS
from attennkf_ros.core.trust.bound import Bound

UNSEEN_RAD_PER_M = 1.0


@kernel
def _rotation(row: Row) -> Mat:
    first = CORRECTED + output.XYZW
    return lie.from_quaternion((row[first], row[first + 1], row[first + 2], row[first + 3]))


@kernel
def _note_walk(outside: Outside, row: Row, plane: Plane, miss_m_s: float, at_rest: bool, dt: float) -> None:
    past, walk = outside.history, outside.history.now.walk
    for k in range(CONSTANTS):
        walk.applied[k] = outside.teaching.applied[k]
    walk.bias_rad_s, walk.height_m = row[output.GYRO_BIAS + 2], row[output.HEIGHT]
    past.plane_drift_m += plane.gap.fast_m_s * dt * (not at_rest)
    walk.plane_rise_m = row[output.RAW + output.POSITION + 2] + past.plane_drift_m - past.now.position_odom[2]
    walk.rough_m += (1 - plane.gentle) ** 2 * lie.norm(lie.vec(plane.velocity)) * dt
    walk.slip_m2_s += miss_m_s**2 * dt
    walk.rest_s += dt * at_rest


@kernel
def remember(outside: Outside, row: Row, bound: Bound, plane: Plane, at_rest: bool) -> None:
    """Take the row's /odom. Its doubts grow with the velocity's sigma and the gyro's, and with unseen motion."""
    past = outside.history
    now, unseen_m = past.now, max(bound.unseen_m - past.unseen_m, 0.0)
    dt, past.elapsed_s = past.elapsed_s, 0.0
    now.t, now.yaw, past.unseen_m = row[output.T], lie.yaw(_rotation(row)), bound.unseen_m
    lie.put(now.position_odom, vec_at(row, CORRECTED + output.POSITION))
    speed_sigma = math.sqrt(max(row[CORRECTED + TWIST_COVARIANCE], row[CORRECTED + TWIST_COVARIANCE + DIAGONAL]))
    turn_sigma = bound.by_bias.sigma + bound.by_scale.sigma * abs(row[CORRECTED + output.ANGULAR + 2])
    now.doubt_m += unseen_m + speed_sigma * dt * (not at_rest)
    now.doubt_rad += UNSEEN_RAD_PER_M * unseen_m + turn_sigma * dt * (not at_rest)
    now.trouble_s += dt * (row[output.FLAGS] != 0 and row[output.FLAGS] != flags.GYRO_SCALE)
    _note_walk(outside, row, plane, bound.miss_m_s, at_rest, dt)
    history.keep(past)


@kernel
def write(outside: Outside, row: Row) -> None:
    """The twist, roll and pitch are /odom's."""
    placement.carry(outside.fused, outside.history.now, outside.now)
    yaw, yaw_variance = placement.yaw_and_variance(outside.now)
    turn, first = lie.exp((0.0, 0.0, yaw)), MAP + POSE_COVARIANCE
    velocity, spin = vec_at(row, CORRECTED + output.VELOCITY_WORLD), vec_at(row, CORRECTED + output.ANGULAR)
    rotation, position = lie.compose(turn, _rotation(row)), vec_at(outside.now.x, 0)
    output.write_block(row, MAP, rotation, position, lie.rotate(turn, velocity), spin)
    for k in range(36):
        row[MAP + TWIST_COVARIANCE + k] = row[CORRECTED + TWIST_COVARIANCE + k]
    for i in range(3):
        for j in range(3):
            row[first + 6 * i + j] = outside.now.P[i, j] + (i == j) * outside.disputed_m**2
    roll, pitch = CORRECTED + POSE_COVARIANCE + 3 * DIAGONAL, CORRECTED + POSE_COVARIANCE + 4 * DIAGONAL
    row[first + 3 * DIAGONAL] = row[first + 4 * DIAGONAL] = max(row[roll], row[pitch])
    row[first + 5 * DIAGONAL] = yaw_variance + outside.disputed_rad**2
