"""A robot with no foot down: on a stand, on a rope, in someone's arms, or in flight."""

from functools import cache

import numpy as np
import pytest
from helpers import planted, run, statuses
from scipy.ndimage import minimum_filter1d

from attennkf_ros import Status
from attennkf_ros.core import output, sample
from attennkf_ros.offline.trajectory import Trajectory
from attennkf_ros.sim.episode import Episode, build, run_episode
from attennkf_ros.sim.handling import ROPE, SCENES
from attennkf_ros.sim.logs import sensed


@cache
def lifted(scene, gait):
    episode = Episode(2_000_600, gait=gait, duration_s=18, scene=scene, rewind=True)
    truth = run_episode(episode)
    return sensed(truth, episode, 250), truth


def aloft_for(seconds, truth, t):
    """Whether no foot has borne a load for this long, at each of these instants."""
    steps = round(1000 * seconds)
    free = minimum_filter1d((truth["force"].max(axis=1) < 1).astype(int), steps, origin=(steps - 1) // 2) > 0
    return free[np.rint(1000 * t).astype(int)]


@pytest.mark.parametrize("absent", [(), ("force",), ("tau",)], ids=["force and torque", "torque", "force"])
@pytest.mark.parametrize("gait", ["trot", "cpg_trot"])
@pytest.mark.parametrize("scene", SCENES)
def test_a_lifted_robot_is_soon_not_ok_then_invalid_and_recovers(scene, gait, absent):
    rows, truth = lifted(scene, gait)
    odom, _, out = run(sample.without(rows, *absent))
    soon, long = aloft_for(0.5, truth, odom.t), aloft_for(2.5, truth, odom.t)
    assert long.sum() > 500 and (statuses(out)[soon] != Status.OK).mean() > 0.98
    assert (statuses(out)[long] == Status.INVALID).mean() > 0.95 and out[soon, output.CONTACTS].mean() < 0.05
    assert np.linalg.norm(odom.velocity_body[-1] - Trajectory.from_truth(truth).at(odom.t[-1:]).velocity_body) < 0.2


def test_legs_that_cycle_on_a_stand_are_found_from_the_imu_and_angles_alone():
    rows, truth = lifted("stand", "cpg_trot")
    odom, _, out = run(sample.without(rows, "dq", "tau", "force"))
    assert (statuses(out)[aloft_for(1.0, truth, odom.t)] != Status.OK).mean() > 0.8


@pytest.mark.parametrize("absent", [("force",), ("tau",)])
def test_a_slow_hoist_is_found_though_the_robot_has_never_stepped(absent):
    episode = Episode(2_000_601, gait="stiff_trot")
    simulation = build(episode, np.random.default_rng(0))
    standing, rope = simulation.advance(3000), simulation.world["handling"]
    rope["kind"], rope["place"], rope["stiffness_n_m"] = ROPE, simulation.world["position"], 3000
    rope["wanted_velocity"] = 0, 0, 0.04
    truth = np.concatenate([standing, simulation.advance(7000)])
    odom, _, out = run(sample.without(sensed(truth, episode, 250), *absent))
    assert (statuses(out)[(odom.t > 1.5) & (odom.t < 3)] == Status.OK).all()
    assert (statuses(out)[aloft_for(0.5, truth, odom.t)] != Status.OK).all() and statuses(out)[-1] == Status.INVALID
    assert not out[-1, output.CONTACTS].any()


def test_a_force_sensor_that_dies_at_rest_is_no_hoist():
    rows = planted(8)
    rows[:, sample.SLICES["force"]] = 300.0 * (rows[:, :1] < 4)
    out = run(rows)[2]
    assert (statuses(out)[200:] == Status.OK).all() and out[-1, output.CONTACTS].all()


@pytest.mark.parametrize("absent", [(), ("dq", "tau", "force")], ids=["every input", "IMU and angles"])
@pytest.mark.parametrize("seed", range(3))
def test_hops_lose_neither_height_nor_distance(seed, absent):
    episode = Episode(2_000_610 + seed, gait="stiff_hop", duration_s=14, severity=0.3, straight=True)
    truth = run_episode(episode)
    assert (truth["force"].max(axis=1) == 0).mean() > 0.05
    odom = run(sample.without(sensed(truth, episode), *absent))[0]
    true = Trajectory.from_truth(truth).at(odom.t)
    error = (odom.position - odom.position[0] - true.position + true.position[0])[-1000:].mean(axis=0)
    assert abs(error[2]) < 0.05 and np.hypot(*error[:2]) < 0.1 + 0.05 * np.linalg.norm(np.ptp(true.position, axis=0))
