"""Other robots: how they are simulated, and what the shipped networks do for them."""

from itertools import product

import numpy as np
import pytest
from helpers import statuses

from attennkf_ros import Config, Estimator, Status
from attennkf_ros.core import output, sample
from attennkf_ros.core.compensator.features import FEATURES
from attennkf_ros.core.maths.kinematics import FRONT
from attennkf_ros.offline.replay.trace import trace
from attennkf_ros.offline.scoring.metrics import position_error
from attennkf_ros.offline.trajectory import Trajectory
from attennkf_ros.sim import splits
from attennkf_ros.sim.episode import Episode
from attennkf_ros.sim.logs import simulate
from attennkf_ros.sim.robots import ROBOTS


def walk(robot, terrain, seed=2_000_200, **options):
    rows, truth = simulate(Episode(seed, terrain, duration_s=14, robot=robot, **options), 500)
    return rows, Trajectory.from_truth(truth, ROBOTS[robot].size), ROBOTS[robot].config(Config())


def test_one_robot_is_left_out_of_training():
    episodes = splits.training_split(splits.EPISODES, "policy") + splits.validation_split(splits.EPISODES, "policy")
    assert set(ROBOTS) - {episode.robot for episode in episodes} == {"aliengo"} <= set(splits.TEST_ROBOTS)
    tests = [episode.seed for episodes in splits.robot_split().values() for episode in episodes]
    assert len(set(tests) - {episode.seed for episode in episodes}) == len(tests)


def test_an_enlarged_robot_obeys_the_physics_of_its_own_size():
    rows, true, config = walk("b2", "flat", severity=0, straight=True)
    rows = rows[500:1000]
    assert np.median(np.diff(rows[:, sample.T])) == pytest.approx(1 / 500, rel=0.01)
    true = true.at(rows[:, sample.T])
    accel_world = true.rotation.apply(rows[:, sample.SLICES["accel"]]) - [0, 0, 9.81]
    assert accel_world.sum(0) / 500 == pytest.approx(true.velocity_world[-1] - true.velocity_world[0], abs=0.15)
    assert 0.4 < true.position[:, 2].mean() < 0.6
    knee_nm = np.abs(rows[:, sample.SLICES["tau"]][:, 2::3]).sum(1).mean()
    assert 0.4 < knee_nm / (config.mass * 9.81 * config.calf_length) < 1.0


def test_inward_knees_point_at_each_other():
    rows, _, config = walk("knees_inward", "flat")
    estimator = Estimator(config)
    estimator.run(rows[:400])
    skeleton = estimator.skeleton
    assert (np.multiply(FRONT, skeleton[:, 2, 0] - skeleton[:, 1, 0]) < -0.1).all()


def test_the_networks_see_a_large_robot_as_they_see_a_small_one():
    """The A1 and the B2 differ by 1.75 in size, and little in proportions."""
    frames = [
        trace(rows, config).frames for rows, _, config in (walk(name, "flat", straight=True) for name in ("a1", "b2"))
    ]
    for name in ("velocity_x", "FR_position_z", "RL_contact"):
        small, large = (each[100:, FEATURES.index(name)].mean() for each in frames)
        assert large == pytest.approx(small, rel=0.08), name


@pytest.mark.parametrize("robot", splits.TEST_ROBOTS)
def test_the_shipped_networks_halve_the_error_on_soft_ground_and_do_no_harm_on_firm(robot):
    errors = {"soft": [], "flat": []}
    for terrain, seed in product(errors, range(2_000_200, 2_000_203)):
        rows, true, config = walk(robot, terrain, seed)
        out = Estimator(config).run(rows)
        assert np.mean(statuses(out) == Status.OK) > 0.9
        blocks = output.CORRECTED, output.RAW
        errors[terrain].append([position_error(true, Trajectory.from_estimates(out, block), 2.0) for block in blocks])
    (soft_m, raw_soft_m), (flat_m, raw_flat_m) = np.mean(list(errors.values()), axis=1)
    assert soft_m < 0.5 * raw_soft_m and flat_m < 1.05 * raw_flat_m + 0.005
