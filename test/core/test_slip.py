"""Slip and climbs under blind controllers. The networks were never trained on those of the cpg family."""

from functools import cache

import numpy as np
import pytest
from helpers import run

from attennkf_ros.core import output, sample
from attennkf_ros.offline.scoring.consistency import judge
from attennkf_ros.offline.scoring.metrics import position_error, velocity_errors
from attennkf_ros.offline.trajectory import Trajectory
from attennkf_ros.research.scores import FootprintsAlone
from attennkf_ros.sim import sensors
from attennkf_ros.sim.episode import Episode, run_episode

SEEDS = range(2_000_500, 2_000_503)
GROUNDS = {
    "flat": {"terrain": "flat"},
    "ramp": {"terrain": "ramp"},
    "low steps": {"terrain": "low_steps"},
    "ice": {"terrain": "ice", "friction": 0.12},
    "icy slope": {"terrain": "ice", "friction": 0.25, "slope_deg": 6},
}
ABSENT = pytest.mark.parametrize("absent", [(), ("dq", "tau", "force")], ids=["every input", "IMU and angles"])


@cache
def walks(gait, ground):
    """Through ideal sensors, as other simulators give them."""
    found = []
    for seed in SEEDS:
        episode = Episode(seed, gait=gait, duration_s=14, severity=0, straight=True, rewind=True, **GROUNDS[ground])
        truth, rng = run_episode(episode), np.random.default_rng(seed)
        found.append((sensors.measure(sensors.ideal_sensors(rng, 250), truth, rng), truth))
    return found


def errors(truth, estimate):
    true = Trajectory.from_truth(truth)
    return position_error(true, estimate, 1.0), np.linalg.norm(velocity_errors(true, estimate), axis=1).mean()


@cache
def on_ice(absent):
    """Each walk's errors, by output and by position and velocity, and the share of it that is wrong while OK."""
    found, wrong = [], []
    for rows, truth in [*walks("cpg_trot", "ice"), *walks("cpg_crawl", "ice"), *walks("cpg_trot", "icy slope")]:
        odom, raw, out = run(sample.without(rows, *absent))
        found.append([errors(truth, odom), errors(truth, raw)])
        wrong.append(judge(out, Trajectory.from_truth(truth)).wrong_share)
    return np.array(found), wrong


@ABSENT
def test_the_error_on_ice_falls_though_feet_seldom_stick_and_the_rest_is_mostly_inside_the_bound(absent):
    found, wrong = on_ice(absent)
    assert np.median(found[:, 0, 0] / found[:, 1, 0]) < 0.8 and found[:, 0, 0].mean() < 0.9 * found[:, 1, 0].mean()
    assert np.mean(wrong) < 0.08


@ABSENT
def test_a_quarter_of_the_error_on_ice_is_removed(absent):
    corrected, uncorrected = on_ice(absent)[0].mean(axis=0)
    assert (corrected < (0.75, 0.85) * uncorrected).all()


@pytest.mark.parametrize("gait", ["stiff_trot", "stiff_crawl"])
def test_half_of_the_error_on_ice_is_removed_under_joint_pd(gait):
    found = [[errors(truth, each) for each in run(rows)[:2]] for rows, truth in walks(gait, "ice")]
    corrected, uncorrected = np.mean(found, axis=0)
    assert (corrected < (0.55, 0.7) * uncorrected).all()


@ABSENT
@pytest.mark.parametrize("ground", ["flat", "ramp", "low steps"])
def test_firm_ground_and_true_climbs_are_not_harmed(ground, absent):
    for rows, truth in walks("cpg_trot", ground):
        rows = sample.without(rows, *absent)
        odom, raw, _ = run(rows)
        for other in (raw, Trajectory.from_estimates(FootprintsAlone().run(rows))):
            assert np.less(errors(truth, odom), 1.1 * np.array(errors(truth, other)) + (0.003, 0.002)).all()


@ABSENT
def test_a_robot_that_a_leash_holds_back_is_no_worse_than_raw(absent):
    found, wrong = [], []
    for seed in SEEDS:
        episode = Episode(seed, gait="cpg_trot", duration_s=12, severity=0, straight=True, rewind=True, leash=True)
        truth, rng = run_episode(episode), np.random.default_rng(seed)
        odom, raw, out = run(sample.without(sensors.measure(sensors.ideal_sensors(rng, 250), truth, rng), *absent))
        true = Trajectory.from_truth(truth)
        walked_m = np.diff(true.at(odom.t[[0, -1]]).position[:, 0])
        found.append([abs(np.diff(each.position[[0, -1], 0]) - walked_m)[0] for each in (odom, raw)])
        wrong.append(judge(out, true).wrong_share)
    ours_m, raw_m = np.mean(found, axis=0)
    assert ours_m < raw_m and np.mean(wrong) < 0.05


def test_the_slip_level_shows_slow_sliding_and_not_a_stuck_foot():
    slow, stuck = [], []
    for rows, truth in [*walks("cpg_trot", "ice"), *walks("cpg_crawl", "ice"), *walks("cpg_trot", "flat")]:
        out = run(rows)[2][250:]
        true = truth[np.rint(1000 * out[:, output.T]).astype(int) - 20]  # the level is that of the last whole frame
        loaded, flagged = true["force"] > 20, out[:, output.SLIPS] > 0.5
        slow += [*flagged[loaded & (true["slip"] > 0.03) & (true["slip"] < 0.15)]]
        stuck += [*flagged[loaded & (true["slip"] < 0.01)]]
    assert np.mean(slow) > 0.65 and np.mean(stuck) < 0.5 * np.mean(slow)


def test_settling_in_hindsight_never_makes_the_pose_jump():
    for rows, _ in walks("cpg_crawl", "ice"):
        odom, raw, _ = run(rows)
        assert np.linalg.norm(np.diff(odom.position - raw.position, axis=0), axis=1).max() < 0.006


def test_true_flags_that_lift_sliding_feet_have_a_say():
    kept_down = []
    for rows, truth in walks("stiff_trot", "ice"):
        true, flagged = truth[np.rint(1000 * rows[:, sample.T]).astype(int)], rows.copy()
        flagged[:, sample.SLICES["contact"]] = (true["force"] > 5) & (true["slip"] < 0.06)
        sliding = ((true["force"] > 5) & (true["slip"] >= 0.06))[-2500:]
        kept_down.append([run(each)[2][-2500:, output.CONTACTS][sliding].mean() for each in (flagged, rows)])
    with_flags, without = np.mean(kept_down, axis=0)
    # A foot that always slides has a flag that looks dead, and is left to the network.
    assert with_flags < 0.8 * without
