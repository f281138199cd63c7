"""Calibration with a tape measure, against errors planted in simulation."""

from functools import cache

import numpy as np
import pytest
from helpers import cli, real_error, run

from attennkf_ros import Config
from attennkf_ros.errors import LogError
from attennkf_ros.offline.calibration.tape import calibrate_by_tape
from attennkf_ros.offline.logs.csv_log import write_csv
from attennkf_ros.offline.trajectory import Trajectory
from attennkf_ros.settings.file import read_settings
from attennkf_ros.sim.episode import Episode, build
from attennkf_ros.sim.faults import gyro_scaled
from attennkf_ros.sim.logs import sensed

LINE, SPIN, ARC = (0.5, 0, 0), (0, 0, 0.9), (0.5, 0, 0.4)


@cache
def walked(*parts, **ground):
    """One robot, whose gyro reads 2 % high. It stands, and then follows each velocity for so many seconds."""
    episode = Episode(2_000_300, **ground)
    simulation, truth = build(episode, np.random.default_rng(episode.seed)), []
    for velocity, duration_s in [(None, 3), *parts, ((0, 0, 0), 1.5)]:
        simulation.command["stepping"], simulation.command["velocity"] = bool(velocity), velocity or 0
        truth.append(simulation.advance(round(1000 * duration_s)))
    truth = np.concatenate(truth)
    return gyro_scaled(1.02, sensed(truth, episode, calibrated=True, true_gyro=True)), Trajectory.from_truth(truth)


def distance_m(walk):
    return np.linalg.norm(walk.position[-1] - walk.position[0])


def turns(walk):
    return abs(walk.yaw[-1] - walk.yaw[0]) / (2 * np.pi)


WALKS_DIFFER = pytest.mark.xfail(strict=True, reason="1.8 %: AttenNC corrects the two walks by 0.3 and 1.2 %")


@pytest.mark.parametrize(("tape", "tolerance"), [(1.0, 0.01), pytest.param(1.01, 0.015, marks=WALKS_DIFFER)])
def test_one_walk_calibrates_another(tmp_path, tape, tolerance):
    rows, true = walked((SPIN, 21), (LINE, 16))
    write_csv(tmp_path / "log.csv", rows)
    measured = ("--distance", tape * distance_m(true), "--turns", turns(true))
    assert cli("calibrate", tmp_path / "log.csv", *measured, "--set", "stride_scale=1.08", "--out", tmp_path) is None
    settings = read_settings(tmp_path / "calibrated.yaml")
    assert settings["gyro_scale"] == pytest.approx([1 / 1.02] * 3, abs=0.003)
    rows, true = walked(((0.45, 0, 0), 14))
    assert distance_m(run(rows, stride_scale=1.08)[0]) > 1.04 * distance_m(true)
    assert distance_m(run(rows, **settings)[0]) == pytest.approx(distance_m(true), rel=tolerance)
    assert "either --reference" in cli("calibrate", tmp_path / "log.csv", "--out", tmp_path / "no")


def test_on_a_loop_the_distance_is_the_routes():
    rows, true = walked((ARC, 15))
    route_m = np.linalg.norm(np.diff(true.position[::500], axis=0), axis=1).sum()
    settings, (note,) = calibrate_by_tape(rows, Config(stride_scale=1.08), route_m, None)
    assert "along the route" in note and settings["stride_scale"] < 1.03
    rows, true = walked(((0.45, 0, 0), 14))
    assert distance_m(run(rows, **settings)[0]) == pytest.approx(distance_m(true), rel=0.02)


def test_a_route_with_corners_is_measured_round_them(square):
    rows, reference = square
    route_m = np.linalg.norm(
        np.diff(reference.at(np.arange(reference.t[0], reference.t[-1], 0.25)).position, axis=0), axis=1
    ).sum()
    settings = calibrate_by_tape(rows, Config(stride_scale=0.92), route_m, None)[0]
    assert real_error(reference, run(rows, **settings)[0]) < real_error(reference, run(rows)[0]) + 0.01


@pytest.mark.parametrize(("corner_deg", "speed_m_s"), [(10, 0.5), (32, 0.5), (32, 0), (60, 0.5), (120, 0)])
def test_a_route_with_one_corner_gives_the_stride_of_a_straight_line(corner_deg, speed_m_s):
    rows, true = walked((LINE, 8), ((speed_m_s, 0, 0.7), np.radians(corner_deg) / 0.7), (LINE, 8))
    marks = true.at(np.array([0, 7, 11, 11 + np.radians(corner_deg) / 0.7, 16, 99]))  # where the tape is laid
    route_m = np.linalg.norm(np.diff(marks.position[:, :2], axis=0), axis=1).sum()
    line_rows, line = walked((LINE, 16))
    expected = calibrate_by_tape(line_rows, Config(), distance_m(line), None)[0]
    assert calibrate_by_tape(rows, Config(), route_m, None)[0] == pytest.approx(expected, rel=0.01)


def test_slipping_feet_are_refused():
    rows, true = walked((LINE, 12), terrain="ice", gait="walk", friction=0.08)
    with pytest.raises(LogError, match="firm ground"):
        calibrate_by_tape(rows, Config(), distance_m(true), None)


@pytest.mark.parametrize(
    ("parts", "first", "given", "cause"),
    [
        ([(ARC, 15)], 0, (20, None), "too far from 20 m"),
        ([(ARC, 15)], 0, (None, 3), "count again"),
        ([(ARC, 15)], 3000, (5, None), "stands still"),
    ],
)
def test_a_measurement_that_does_not_fit_is_refused_by_cause(parts, first, given, cause):
    with pytest.raises(LogError, match=cause):
        calibrate_by_tape(walked(*parts)[0][first:], Config(), *given)
