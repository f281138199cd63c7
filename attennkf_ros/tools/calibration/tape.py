"""Calibration from a measured distance and counted turns."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.ndimage import uniform_filter1d

from attennkf_ros.config import Config
from attennkf_ros.core import flags, output
from attennkf_ros.core.arrays import Array
from attennkf_ros.core.filter.startup import WINDOW_S
from attennkf_ros.errors import LogError
from attennkf_ros.estimator import Estimator
from attennkf_ros.status import reasons_of
from attennkf_ros.tools.calibration.parameters import MAX_SENSOR_SCALE_ERROR, Correction
from attennkf_ros.tools.calibration.scales import fit_scale
from attennkf_ros.tools.trajectory import Trajectory

STRAIGHT = 1.05  # the route over the distance between its ends
SWAY_S = 0.5  # about a stride, over which the trunk's sway averages out
CHORD_M = 0.05  # short enough to follow a corner, and longer than the drift of a turn on the spot
MAX_STRIDE_ERROR = 0.2  # more is a wrong measurement or a wrong profile
LEAST_OK_SHARE = 0.8  # healthy walks are OK for over 95 % of the time
STILL_M, STILL_RAD = 0.05, 0.05  # at the start, over as long as the filter took to start


def _walk(rows: Array, config: Config) -> Trajectory:
    return Trajectory.from_estimates(Estimator(config).run(rows))


def _sound_walk(rows: Array, config: Config) -> Trajectory:
    estimator = Estimator(config)
    estimates = estimator.run(rows)
    if len(estimates) < 2:
        raise LogError(f"the log gives no estimate: {estimator.problem}")
    found = estimates[:, output.FLAGS].astype(int) & ~flags.GYRO_SCALE
    if (found == 0).mean() < LEAST_OK_SHARE:
        causes, counts = np.unique(found[found > 0], return_counts=True)
        raise LogError(f"too much of the walk is not OK to calibrate on: {reasons_of(causes[counts.argmax()])[0]}")
    if estimator.counts.gaps:
        raise LogError(f"the log has {estimator.counts.gaps} gaps, in which /odom misses part of the walk")
    walk = Trajectory.from_estimates(estimates)
    start = walk.at(walk.t[0] + np.array([0, WINDOW_S]))
    if math.dist(*start.position[:, :2]) > STILL_M or np.ptp(start.yaw) > STILL_RAD:
        raise LogError("the log must hold the whole walk: start it while the robot stands still")
    return walk


def _along_route_m(walk: Trajectory) -> float:
    even = walk.at(np.arange(walk.t[0], walk.t[-1], SWAY_S / 10)).position
    points = uniform_filter1d(even, 10, axis=0, mode="nearest").tolist()
    total_m, last = 0.0, points[0]
    for point in points:
        if (chord_m := math.dist(last, point)) > CHORD_M:
            total_m, last = total_m + chord_m, point
    return total_m + math.dist(last, points[-1])


def _what_was_measured(walk: Trajectory, distance_m: float) -> tuple[str, float]:
    """Whether the tape ran from start to end or along the route, and what /odom read for that."""
    between_m, along_m = math.dist(walk.position[0], walk.position[-1]), _along_route_m(walk)
    readings_m = {"from start to end": between_m, "along the route": along_m}
    seen = " and ".join(f"{read_m:.2f} m {how}" for how, read_m in readings_m.items())
    fitting = [pair for pair in readings_m.items() if abs(pair[1] / distance_m - 1) < MAX_STRIDE_ERROR]
    if not fitting:
        raise LogError(f"/odom reads {seen}, too far from {distance_m:g} m: check the distance and the robot's profile")
    if len(fitting) > 1 and along_m > STRAIGHT * between_m:
        raise LogError(f"/odom reads {seen}, and {distance_m:g} m could be either: walk a straight line")
    return fitting[0]


def _stride(walk: Trajectory, distance_m: float) -> tuple[Correction, str]:
    how, read_m = _what_was_measured(walk, distance_m)
    # The setting scales only the horizontal distance.
    climb_m = min(abs(walk.position[-1, 2] - walk.position[0, 2]), read_m / 2)
    read, measured = np.sqrt(np.array([[read_m], [distance_m]]) ** 2 - climb_m**2)
    return fit_scale("stride_scale", read, measured), f"/odom read {read_m:.2f} m {how}, for {distance_m:g} m"


def _gyro(walk: Trajectory, turns: float) -> tuple[Correction, str]:
    read = abs(walk.yaw[-1] - walk.yaw[0]) / math.tau
    if abs(read / turns - 1) > MAX_SENSOR_SCALE_ERROR:
        raise LogError(f"/odom turned {read:.2f} times, too far from {turns:g}: count again, and turn one way only")
    return fit_scale("gyro_scale", np.array([read]), np.array([turns])), f"/odom turned {read:.3f} times for {turns:g}"


def calibrate_by_tape(
    rows: Array, config: Config, distance_m: float | None, turns: float | None
) -> tuple[dict[str, Any], list[str]]:
    """The settings that were found, and a note on each."""
    walk, settings, notes = _sound_walk(rows, config), dict[str, Any](), []
    if turns:
        correction, note = _gyro(walk, turns)
        settings |= correction.applied_to(config)
        notes.append(f"gyro_scale: {settings['gyro_scale']} ({note})")
    if distance_m:
        correction, note = _stride(_walk(rows, replace(config, **settings)) if settings else walk, distance_m)
        settings |= correction.applied_to(config)
        notes.append(f"stride_scale: {settings['stride_scale']} ({note})")
    return settings, notes
