"""Known motions seen through awkward frames, where a transposed rotation or a wrong axis cannot hide."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import STAND_HEIGHT_M, planted, run
from scipy.spatial.transform import Rotation

from attennkf_ros import Estimate, Estimator
from attennkf_ros.core import sample
from attennkf_ros.core.compensator import answer
from attennkf_ros.core.compiler.records import blank
from attennkf_ros.core.filter import inekf, ride
from attennkf_ros.core.maths import lie
from attennkf_ros.sim.faults import imu_mounted

GYRO, ACCEL = sample.SLICES["gyro"], sample.SLICES["accel"]
IMU_M, MOUNT_DEG = (0.2, -0.1, 0.08), (90, 0, 90)  # the IMU's x, y and z are the base's y, z and x


def leaning(t):
    """At rest, and then turning about all three axes to a stop."""
    return np.outer(np.sin(np.clip(t - 1, 0, np.pi / 2)) ** 2, (0.25, -0.2, 0.3))


def test_the_base_is_recovered_from_an_offset_and_turned_imu_with_a_scale_on_each_axis():
    rows, gains = imu_mounted(MOUNT_DEG, planted(4, leaning, imu_position=IMU_M, noise=0.1)), (0.7, 1.0, 1.4)
    rows[:, GYRO] /= gains
    _, raw, out = run(rows, imu_position=IMU_M, imu_rpy=tuple(np.radians(MOUNT_DEG)), gyro_scale=gains, foot_radius=0)
    np.testing.assert_allclose(raw.rotation.as_euler("xyz"), leaning(raw.t), atol=0.005)
    np.testing.assert_allclose(raw.position - raw.position[0], 0, atol=0.003)
    np.testing.assert_allclose(raw.velocity_world, 0, atol=0.01)
    assert np.ptp([Estimate(row).height for row in out]) < 0.004


def test_height_is_vertical_and_the_normal_is_the_grounds_on_a_steep_slope():
    rows, slope = planted(6, noise=0.1), Rotation.from_euler("xy", (0.2, -0.35))
    rows[:, ACCEL] = slope.apply(rows[:, ACCEL], inverse=True)
    last = Estimate(run(rows)[2][-1])
    normal = Rotation.from_quat(last.orientation).apply([0, 0, 1])
    np.testing.assert_allclose(last.ground_normal, normal, atol=0.02)
    assert last.height == pytest.approx(STAND_HEIGHT_M / normal[2], abs=0.004)


def test_a_start_while_the_trunk_turns_finds_gravity_at_that_instant():
    def rpy(t):
        return np.outer(t, (0.5, -0.4, 0.3))

    odom = run(planted(0.6, rpy, noise=0.1))[0]
    np.testing.assert_allclose(odom.rotation[0].as_euler("xyz")[:2], rpy(odom.t[:1])[0, :2], atol=0.01)


def test_a_new_place_of_the_imu_does_not_move_the_base_of_a_turned_robot():
    rows, estimator = planted(4, leaning, noise=0.1), Estimator()
    estimator.run(rows[:700])
    estimator.set_pose((1, 2, 3), 2.0)
    estimator.remount(replace(estimator.config, imu_position=IMU_M))
    np.testing.assert_allclose(Estimate(estimator.run(rows[700:])[-1]).position, (1, 2, 3), atol=0.002)


def test_each_variance_of_an_outside_pose_reaches_its_own_axis():
    rows, estimator, sigmas = planted(2), Estimator(), np.array([0.1, 0.2, 0.3, 0.9, 0.7, 0.05])
    last = Estimate(estimator.run(rows[:-1])[-1])
    assert estimator.add_pose(last.t, (1, 2, 3), Rotation.from_rotvec([0, 0, 2]).as_quat(), np.diag(sigmas**2))
    found = np.sqrt(Estimate(estimator.run(rows[-1:])[0]).map.pose_covariance.diagonal())
    np.testing.assert_allclose(found[:3], sigmas[:3], rtol=0.02)
    assert sigmas[5] <= found[5] < 2 * sigmas[5]


def test_a_trunk_that_circles_on_its_own_legs_is_not_being_carried():
    state, velocity, dt, yaw = Estimator().state, (0.2, 0.0, 0.0), 0.002, 0.0
    state.motion.ride.filter_velocity_world[:] = velocity
    for t in np.arange(0, 4, dt):
        spin = (0.0, 0.0, 1.5 if t > 1 else 0.0)
        rotation = lie.exp((0.0, 0.0, yaw := yaw + spin[2] * dt))
        state.ekf.x[inekf.VELOCITY : inekf.POSITION], state.ekf.rotation = (
            lie.rotate(rotation, velocity),
            np.ravel(rotation),
        )
        state.body.mean_gyro, state.body.mean_accel = spin, lie.add_scaled(lie.cross(spin, velocity), lie.UP, 9.81)
        ride.watch(state.motion.ride, state.ekf, state.body, 0.0, True, dt)
        assert not state.motion.ride.speed_m_s


def test_every_speed_in_attenncs_answer_grows_with_the_root_of_the_robots_size():
    small, large = blank(answer.Answer), blank(answer.Answer)
    small.values[:] = large.values[:] = np.r_[[0.01] * 8, [-3] * 6, [0.5] * 5, 1]
    answer.read(small, 1.0, False)
    answer.read(large, 4.0, False)
    for name in small.correction.dtype.names:
        np.testing.assert_allclose(large.correction[name], small.correction[name] * (2 if "_m_s" in name else 1))


def test_a_tilted_base_with_an_offset_imu_starts_over_the_origin_and_goes_where_it_is_set():
    rows = planted(2, lambda t: np.tile([0.25, -0.2, 0], (len(t), 1)), imu_position=IMU_M, noise=0.1)
    estimator = Estimator(imu_position=IMU_M)
    np.testing.assert_allclose(Estimate(estimator.run(rows)[0]).position[:2], 0, atol=1e-6)
    estimator.set_pose((1, 2, 3), 2.0)
    np.testing.assert_allclose(estimator.estimate.position, (1, 2, 3), atol=1e-9)
