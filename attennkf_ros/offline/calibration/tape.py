"""Calibration from a measured distance and counted turns."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.ndimage import uniform_filter1d

from attennkf_ros.config import Config
from attennkf_ros.core import flags, output
from attennkf_ros.core.arrays import Array
from attennkf_ros.errors import LogError
from attennkf_ros.estimator import Estimator
from attennkf_ros.offline.calibration.parameters import MAX_STRIDE_ERROR, Correction
from attennkf_ros.offline.trajectory import Trajectory
from attennkf_ros.status import reasons_of

STRAIGHT = 1.005  # the route over the distance between its ends: a corner of 11 degrees, or the sway that is left
SWAY_S = 0.5  # about a stride, over which the trunk's sway averages out
CHORD_M = 0.05  # short enough to follow a corner, and longer than the drift of a turn on the spot
WALKING_M_S = 0.1  # stepping on the spot, a robot wanders more slowly
MAX_GYRO_ERROR = 0.08  # MEMS data sheets allow about 3 %; much more is a wrong count
MAX_SLIP = 0.03  # of the distance, by which AttenNC changes it: in simulation 0.005 on firm ground, 0.046 on bad ice
LEAST_OK_SHARE = 0.8  # healthy walks are OK for over 95 % of the time
STILL_S = 0.4  # as long as the filter takes to start, so that it has missed no more motion than this
STILL_M = 0.05
STILL_RAD = 0.05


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
    start = walk.at(walk.t[0] + np.array([0, STILL_S]))
    if math.dist(*start.position[:, :2]) > STILL_M or np.ptp(start.yaw) > STILL_RAD:
        raise LogError("the log must hold the whole walk: start it while the robot stands still")
    return walk


def _refuse_slip(rows: Array, config: Config, distance_m: float) -> None:
    """The stride that slipping feet need would be wrong on any other ground."""
    estimates = Estimator(replace(config, compensate=True)).run(rows)
    t = np.arange(estimates[0, output.T], estimates[-1, output.T], SWAY_S)
    odom_m, raw_m = (
        np.diff(Trajectory.from_estimates(estimates, block).at(t).position[:, :2], axis=0)
        for block in (output.CORRECTED, output.RAW)
    )
    odom_m, raw_m = np.linalg.norm([odom_m, raw_m], axis=2)
    slip = abs((odom_m - raw_m)[odom_m > WALKING_M_S * SWAY_S].sum()) / distance_m
    if slip > MAX_SLIP:
        raise LogError(f"the feet slip by {slip:.0%} of the distance; calibrate on firm ground")


def _route(walk: Trajectory) -> tuple[float, bool]:
    """Its length, and whether the robot walked it in one direction. A turn on the spot counts as one chord."""
    even = walk.at(np.arange(walk.t[0], walk.t[-1], SWAY_S / 10)).position
    points = uniform_filter1d(even, 10, axis=0, mode="nearest")
    velocity = uniform_filter1d(np.gradient(points, SWAY_S / 10, axis=0), 20, axis=0, mode="nearest")
    velocity[np.linalg.norm(velocity, axis=1) < WALKING_M_S] = 0
    total_m, last = 0.0, points[0]
    for point in points[velocity.any(axis=1)]:
        if (chord_m := math.dist(last, point)) > CHORD_M:
            total_m, last = total_m + chord_m, point
    is_straight = np.linalg.norm(velocity, axis=1).sum() <= STRAIGHT * np.linalg.norm(velocity.sum(axis=0))
    return total_m + math.dist(last, points[-1]), bool(is_straight)


def _what_was_measured(walk: Trajectory, distance_m: float) -> tuple[str, float]:
    """Whether the tape ran along the route or from start to end, and what /odom read for that."""
    along_m, is_straight = _route(walk)
    readings_m = [("along the route", along_m), ("from start to end", math.dist(walk.position[0], walk.position[-1]))]
    for how, read_m in reversed(readings_m) if is_straight else readings_m:
        if abs(read_m / distance_m - 1) < MAX_STRIDE_ERROR:
            return how, read_m
    seen = " and ".join(f"{read_m:.2f} m {how}" for how, read_m in readings_m)
    raise LogError(f"/odom reads {seen}, too far from {distance_m:g} m: check the distance and the robot's profile")


def _stride(walk: Trajectory, distance_m: float) -> tuple[Correction, str]:
    how, read_m = _what_was_measured(walk, distance_m)
    # The setting scales only the horizontal distance.
    climb_m = min(abs(walk.position[-1, 2] - walk.position[0, 2]), read_m / 2)
    factor = math.sqrt((distance_m**2 - climb_m**2) / (read_m**2 - climb_m**2))
    return Correction("stride_scale", factor - 1, 0.0), f"/odom read {read_m:.2f} m {how}, for {distance_m:g} m"


def _gyro(walk: Trajectory, turns: float) -> tuple[Correction, str]:
    read = abs(walk.yaw[-1] - walk.yaw[0]) / math.tau
    if abs(read / turns - 1) > MAX_GYRO_ERROR:
        raise LogError(f"/odom turned {read:.2f} times, too far from {turns:g}: count again, and turn one way only")
    return Correction("gyro_scale", turns / read - 1, 0.0), f"/odom turned {read:.3f} times for {turns:g}"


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
        _refuse_slip(rows, config, distance_m)
        correction, note = _stride(_walk(rows, replace(config, **settings)) if settings else walk, distance_m)
        settings |= correction.applied_to(config)
        notes.append(f"stride_scale: {settings['stride_scale']} ({note})")
    return settings, notes
