"""One walk, as robots with other URDFs would report it."""

import numpy as np
import pytest
from helpers import run, statuses
from urdfs import Robot, knees_forward, reversed_front_to_back

from attennkf_ros import Config, Estimator
from attennkf_ros.core import output, sample
from attennkf_ros.offline.calibration.fit import calibrate
from attennkf_ros.offline.scoring.metrics import position_error
from attennkf_ros.status import Status

ROBOT = Robot.scrambled(np.random.default_rng(1), imu=((0, 0, 0), (3.0, 0.2, 1.5)))


def test_other_conventions_give_the_same_estimate(rows):
    (odom, raw, out), expected = run(ROBOT.reports(rows), urdf=ROBOT.urdf), run(rows)
    np.testing.assert_allclose(raw.position, expected[1].position, atol=1e-6)
    np.testing.assert_allclose(odom.position, run(rows, urdf=Robot().urdf)[0].position, atol=1e-4)
    np.testing.assert_array_equal(out[:, output.FLAGS], expected[2][:, output.FLAGS])


def test_an_imu_far_from_the_middle_does_not_mislead_the_network(walk):
    rows, arm = walk[0].copy(), np.array([0.15, 0, 0.03])
    gyro = rows[:, sample.SLICES["gyro"]]
    spin_up = np.gradient(gyro, axis=0) / np.median(np.diff(rows[:, sample.T]))
    rows[:, sample.SLICES["accel"]] += np.cross(spin_up, arm) + np.cross(gyro, np.cross(gyro, arm))
    odom, usual = run(rows, urdf=Robot(imu=(arm, (0, 0, 0))).urdf)[0], run(walk[0], urdf=Robot().urdf)[0]
    assert position_error(walk[1], odom, 2.0) < position_error(walk[1], usual, 2.0) + 0.02


def test_other_conventions_give_the_same_calibration(simulated_square):
    rows, reference = simulated_square
    robot = Robot.scrambled(np.random.default_rng(2))
    found = calibrate(robot.reports(rows), reference, Config(urdf=robot.urdf)).corrections
    expected = calibrate(rows, reference, Config()).corrections
    assert len(found) == 5
    for one, other in zip(found, expected, strict=True):
        np.testing.assert_allclose(one.value, other.value, atol=2e-4, err_msg=one.setting)


def test_a_robot_whose_knees_all_bend_forward_is_tracked(walk):
    robot, rows = reversed_front_to_back(walk[0])
    assert not len(Estimator().run(rows))
    _, raw, out = run(rows, urdf=robot.urdf)
    expected = run(walk[0])[1].position * [-1, -1, 1]
    assert np.linalg.norm(raw.position - expected, axis=1).max() < 0.1 < np.linalg.norm(expected[-1]) / 20
    assert np.mean(statuses(out) == Status.OK) > 0.9


def test_a_robot_whose_rear_knees_bend_forward_is_tracked(walk):
    robot, rows = knees_forward(walk[0], legs=(2, 3))
    _, raw, out = run(rows, urdf=robot.urdf)
    usual = run(sample.without(walk[0], "dq", "tau"))[1]
    assert position_error(walk[1], raw, 2.0) < position_error(walk[1], usual, 2.0) + 0.03
    assert np.mean(statuses(out) == Status.OK) > 0.9


@pytest.mark.parametrize(("factor", "cause"), [(1, "its limits apply"), (57.3, "degrees")])
def test_angles_beyond_the_urdfs_limits_are_refused_by_name(rows, factor, cause):
    estimator = Estimator(urdf=knees_forward(rows, legs=(3,))[0].urdf)
    rows[:, sample.SLICES["q"]] *= factor
    assert not len(estimator.run(rows)) and cause in estimator.problem
