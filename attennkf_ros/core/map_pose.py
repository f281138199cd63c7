"""Writes the base's pose in an outside source's map, with its covariance: /odom_map."""

from attennkf_ros.core import output
from attennkf_ros.core.compiler.jit import kernel
from attennkf_ros.core.compiler.records import Mat3, Record
from attennkf_ros.core.maths import lie
from attennkf_ros.core.maths.lie import Mat, vec_at
from attennkf_ros.core.output import CORRECTED, DIAGONAL, MAP, POSE_COVARIANCE, TWIST_COVARIANCE, Row
from attennkf_ros.core.slow import history
from attennkf_ros.core.slow.errors import ANY_YAW_RAD, SlowErrors
from attennkf_ros.core.slow.kalman import MAP_X, MAP_Y, MAP_YAW, MAP_Z


class MapFrame(Record):
    planar: bool  # the source gives no height
    level_to_map: Mat3  # the filter's map is the source's, turned so that z points up
    disputed_m: float  # how far a source that keeps being rejected disagrees
    disputed_rad: float


@kernel
def _write_covariance(row: Row, first: int, level: Mat, to_map: Mat) -> None:
    turned = lie.compose(to_map, lie.compose(level, lie.transpose(to_map)))
    for i in range(3):
        lie.put_at(row, first + 6 * i, turned[i])


@kernel
def write(frame: MapFrame, errors: SlowErrors, row: Row) -> None:
    """The twist, and the roll and pitch against gravity, are /odom's."""
    x, P, now, filtered = errors.aided.x, errors.aided.P, errors.history.now, errors.history.filtered
    to_level, to_map = lie.exp((0.0, 0.0, x[MAP_YAW])), lie.mat(frame.level_to_map)
    since_odom = lie.sub(vec_at(now, history.POSITION), vec_at(filtered, history.POSITION))
    position = lie.rotate(to_map, lie.add(vec_at(x, MAP_X), lie.rotate(to_level, since_odom)))
    turn, ours = lie.compose(to_map, to_level), CORRECTED + POSE_COVARIANCE
    velocity, spin = vec_at(row, CORRECTED + output.VELOCITY_WORLD), vec_at(row, CORRECTED + output.ANGULAR)
    output.write_block(row, MAP, lie.compose(turn, output.rotation_of(row)), position, lie.rotate(turn, velocity), spin)
    for k in range(36):
        row[MAP + TWIST_COVARIANCE + k] = row[CORRECTED + TWIST_COVARIANCE + k]

    extra_m2 = frame.disputed_m**2 + now[history.NOISE_M2] - filtered[history.NOISE_M2]
    height_m2 = row[ours + 2 * DIAGONAL] if frame.planar else P[MAP_Z, MAP_Z]
    level = (
        (P[MAP_X, MAP_X] + extra_m2, P[MAP_X, MAP_Y], 0.0),
        (P[MAP_X, MAP_Y], P[MAP_Y, MAP_Y] + extra_m2, 0.0),
        (0.0, 0.0, height_m2 + extra_m2),
    )
    _write_covariance(row, MAP + POSE_COVARIANCE, level, to_map)
    tilt = max(row[ours + 3 * DIAGONAL], row[ours + 4 * DIAGONAL])
    yaw = min(P[MAP_YAW, MAP_YAW] + now[history.NOISE_RAD2] - filtered[history.NOISE_RAD2], ANY_YAW_RAD**2)
    angles = ((tilt, 0.0, 0.0), (0.0, tilt, 0.0), (0.0, 0.0, yaw + frame.disputed_rad**2))
    _write_covariance(row, MAP + POSE_COVARIANCE + 3 * DIAGONAL, angles, to_map)
