"""One hypothesis of where the robot is in the map: the Kalman filter of core/outside/alignment.py, and its update."""

import math
from dataclasses import dataclass, field

import numpy as np

from attennkf_ros.core.arrays import Array
from attennkf_ros.core.compiler.records import blank
from attennkf_ros.core.outside import history
from attennkf_ros.core.outside.alignment import COS, ERROR, SIZE, MapAlignment, predict, yaw_and_variance
from attennkf_ros.core.outside.history import OdomSample
from attennkf_ros.outside.source_error import Pose, propagate_error, update

SCALE_SIGMA = 0.04  # between /odom's steps and the source's
ORIENTED_RAD = 0.15  # a heading that walking has shown this well is near enough to linear
TURN, ERRORS = slice(COS, ERROR), slice(ERROR, SIZE)


@dataclass
class Track:
    since_t: float
    sigmas: Array  # of the last pose
    poses: int = 1  # zero once they prove to have been misread, after which it takes no more
    oriented: bool = False
    alignment: MapAlignment = field(default_factory=lambda: blank(MapAlignment))


def _orient(track: Track, yaw: float, variance: float, wandering_rad: float = 0.0) -> None:
    """`wandering_rad` is the part of the yaw's sigma that is the source's wandering error."""
    along, across = np.array([math.cos(yaw), math.sin(yaw)]), np.array([-math.sin(yaw), math.cos(yaw)])
    track.oriented, x, P = True, track.alignment.x, track.alignment.P
    P[TURN] = P[:, TURN] = 0
    P[TURN, TURN] = SCALE_SIGMA**2 * np.outer(along, along) + (variance + wandering_rad**2) * np.outer(across, across)
    P[TURN, ERROR + 3] = P[ERROR + 3, TURN] = -wandering_rad * across
    x[TURN] = along


def start(pose: Pose) -> Track:
    """With no height from the source, the map's is /odom's."""
    track = Track(pose.odom.t, pose.sigmas)
    x, P, (*position, yaw) = track.alignment.x, track.alignment.P, pose.values
    history.copy(pose.odom, track.alignment.odom)
    x[:3] = np.where(np.isnan(position), pose.odom.position_odom, position)
    P[:] = np.diag([*pose.sigmas[:3] ** 2, 0.5, 0.5, 1, 1, 1, 1])
    for k in range(3):
        P[k, ERROR + k] = P[ERROR + k, k] = -pose.sigmas[k]
    if not math.isnan(yaw):
        _orient(track, yaw, pose.noise[3] ** 2, pose.sigmas[3])
    return track


def distance_to(alignment: MapAlignment, pose: Pose) -> Array:
    """How far a pose is from an alignment at its instant; NaN where it says nothing."""
    turn = (pose.values[3] - yaw_and_variance(alignment)[0] + math.pi) % math.tau - math.pi
    return np.append(pose.values[:3] - alignment.x[:3], turn)


def observe(track: Track, pose: Pose) -> Array | None:
    """None if the track takes the pose, or else how far the pose is from it."""
    trial, H, has_yaw = blank(MapAlignment), np.eye(4, SIZE), not math.isnan(pose.values[3])
    predict(track.alignment, pose.odom, trial)
    propagate_error(trial.x, trial.P, ERRORS, pose.odom.t - track.alignment.odom.t, track.sigmas, pose.sigmas)
    apart, (cos, sin) = distance_to(trial, pose), trial.x[TURN]
    if not track.poses:
        return np.nan_to_num(apart)
    for k in range(3):  # the first poses were taken before their noise was known
        given = trial.P[k, k] + pose.sigmas[k] * (
            2 * trial.P[k, ERROR + k] + pose.sigmas[k] * trial.P[ERROR + k, ERROR + k]
        )
        trial.P[k, k] += max(pose.noise[k] ** 2 / track.poses - given, 0.0)
    H[3, TURN], H[:, ERRORS] = np.array([-sin, cos]) / (cos**2 + sin**2 + 1e-9), np.diag(pose.sigmas)
    innovation = (apart - pose.sigmas * trial.x[ERRORS]) * (1, 1, 1, 1 if track.oriented else math.nan)
    if not update(trial.x, trial.P, H, innovation, pose.noise):
        return np.nan_to_num(apart)
    track.alignment, track.poses, track.sigmas = trial, track.poses + 1, pose.sigmas
    if not track.oriented and has_yaw:
        _orient(track, pose.values[3], pose.noise[3] ** 2, pose.sigmas[3])
    elif not track.oriented and (found := yaw_and_variance(trial))[1] < ORIENTED_RAD**2:
        _orient(track, *found)
    return None


def moved(alignment: MapAlignment, before: OdomSample, after: OdomSample) -> MapAlignment:
    """The same place in the map, once /odom has been set from one pose to another."""
    result, F, turn = blank(MapAlignment), np.eye(SIZE), before.yaw - after.yaw
    predict(alignment, before, result)
    F[TURN, TURN] = [[math.cos(turn), -math.sin(turn)], [math.sin(turn), math.cos(turn)]]
    result.x[:], result.P[:] = F @ result.x, F @ result.P @ F.T
    history.copy(after, result.odom)
    return result
