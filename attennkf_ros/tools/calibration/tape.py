"""Calibration from a measured distance and counted turns."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.ndimage import uniform_filter1d
from scipy.optimize import brentq

from attennkf_ros.config import Config
from attennkf_ros.core import flags, output
from attennkf_ros.core.compiler.jit import Array
from attennkf_ros.core.filter.startup import WINDOW_S
from attennkf_ros.errors import LogError
from attennkf_ros.estimator import Estimator
from attennkf_ros.outside.learning import MAX_GYRO_ERROR, scaled_gyro
from attennkf_ros.status import reasons_of
from attennkf_ros.tools.trajectory import Trajectory

STRAIGHT = 1.05  # the route over the distance between its ends
SWAY_S = 0.5  # about a stride, over which the trunk's sway averages out
CHORD_M = 0.05  # short enough to follow a corner, and longer than the drift of a turn on the spot
MAX_STRIDE_ERROR = 0.2  # more is a wrong measurement or a wrong profile
LEAST_OK_SHARE = 0.8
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


def _between_ends_m(walk: Trajectory) -> float:
    return math.dist(walk.position[0], walk.position[-1])


def _along_route_m(walk: Trajectory) -> float:
    even = walk.at(np.arange(walk.t[0], walk.t[-1], SWAY_S / 10)).position
    points = uniform_filter1d(even, 10, axis=0, mode="nearest").tolist()
    total_m, last = 0.0, points[0]
    for point in points:
        if (chord_m := math.dist(last, point)) > CHORD_M:
            total_m, last = total_m + chord_m, point
    return total_m + math.dist(last, points[-1])


def _what_was_measured(walk: Trajectory, distance_m: float) -> tuple[str, Callable[[Trajectory], float]]:
    measures = {"from start to end": _between_ends_m, "along the route": _along_route_m}
    seen = " and ".join(f"{measure(walk):.2f} m {name}" for name, measure in measures.items())
    fitting = [pair for pair in measures.items() if abs(pair[1](walk) / distance_m - 1) < MAX_STRIDE_ERROR]
    if not fitting:
        raise LogError(f"/odom reads {seen}, too far from {distance_m:g} m: check the distance and the robot's profile")
    if len(fitting) > 1 and _along_route_m(walk) > STRAIGHT * _between_ends_m(walk):
        raise LogError(f"/odom reads {seen}, and {distance_m:g} m could be either: walk a straight line")
    return fitting[0]


def _stride_scale(walk: Trajectory, config: Config, distance_m: float) -> tuple[float, str]:
    how, measure = _what_was_measured(walk, distance_m)

    def misfit_m(factor: float) -> float:
        return measure(replace(walk, position=walk.position * (factor, factor, 1))) - distance_m

    factor = brentq(misfit_m, 0.5, 2.0)
    return round(config.stride_scale * factor, 4), f"/odom read {measure(walk):.2f} m {how}, for {distance_m:g} m"


def _gyro_scale(walk: Trajectory, config: Config, turns: float) -> tuple[list[float], str]:
    seen = abs(walk.yaw[-1] - walk.yaw[0]) / math.tau
    if abs(seen / turns - 1) > MAX_GYRO_ERROR:
        raise LogError(f"/odom turned {seen:.2f} times, too far from {turns:g}: count again, and turn one way only")
    return scaled_gyro(config, turns / seen), f"/odom turned {seen:.3f} times for {turns:g}"


def calibrate_by_tape(
    rows: Array, config: Config, distance_m: float | None, turns: float | None
) -> tuple[dict[str, Any], list[str]]:
    """The settings that were found, and a note on each."""
    walk, found = _sound_walk(rows, config), dict[str, tuple[Any, str]]()
    if turns:
        found["gyro_scale"] = _gyro_scale(walk, config, turns)
        config = replace(config, gyro_scale=found["gyro_scale"][0])
    if distance_m:
        found["stride_scale"] = _stride_scale(_walk(rows, config) if turns else walk, config, distance_m)
    notes = [f"{name}: {value} ({note})" for name, (value, note) in found.items()]
    return {name: value for name, (value, _) in found.items()}, notes
