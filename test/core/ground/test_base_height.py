"""What a controller is told of the feet, the ground and the biases."""

import numpy as np
import pytest
from helpers import STAND_HEIGHT_M, planted, run, statuses
from scipy.integrate import cumulative_trapezoid

from attennkf_ros import Estimate, Estimator, Status
from attennkf_ros.core.maths.kinematics import FRONT, LEFT
from attennkf_ros.offline.trajectory import Trajectory
from attennkf_ros.sim.episode import Episode
from attennkf_ros.sim.logs import simulate


def field(out, name):
    return np.array([getattr(Estimate(row), name) for row in out])


@pytest.mark.parametrize("imu_position", [(0, 0, 0), (0.2, -0.05, 0.06)])
def test_a_trunk_that_sways_on_fixed_feet_keeps_its_height(imu_position):
    def rpy(t):
        return np.outer(np.sin(2 * np.maximum(t - 1.5, 0)) ** 2, (0.2, 0.15, 0.1))

    rows = planted(5, rpy, imu_position=imu_position, noise=0.1)
    _, raw, out = run(rows, imu_position=imu_position)
    np.testing.assert_allclose(field(out, "height"), STAND_HEIGHT_M, atol=0.003)
    np.testing.assert_allclose(field(out, "ground_normal") - (0, 0, 1), 0, atol=0.02)
    feet, velocities = field(out, "foot_position"), field(out, "foot_velocity")
    for leg in range(4):
        place = (FRONT[leg] * 0.1881, LEFT[leg] * 0.12675, 0.02 - STAND_HEIGHT_M)
        np.testing.assert_allclose(raw.rotation.apply(feet[:, leg]) - place, 0, atol=0.005)
    assert np.ptp(feet, axis=0).max() > 0.05
    np.testing.assert_allclose(feet[0] + cumulative_trapezoid(velocities, raw.t, axis=0), feet[1:], atol=1e-3)


@pytest.mark.parametrize("slope_deg", [0, 12, -8])
def test_height_and_normal_on_a_slope(slope_deg):
    rows, truth = simulate(Episode(2_000_200, "slope", slope_deg=slope_deg, duration_s=8), 500)
    odom, _, out = run(rows)
    true, rise = Trajectory.from_truth(truth).at(odom.t), np.tan(np.radians(slope_deg))
    error_m = field(out, "height") - (true.position[:, 2] - rise * true.position[:, 0])
    assert np.sqrt(np.mean(error_m**2)) < 0.02 and np.abs(np.diff(error_m[100:])).max() < 0.003
    ours = odom.rotation.apply(field(out, "ground_normal"), inverse=True)
    theirs = true.rotation.apply(np.array([-rise, 0, 1]) / np.hypot(rise, 1), inverse=True)
    off_deg = np.degrees(np.linalg.norm(ours - theirs, axis=1))[100:]
    assert off_deg.mean() < 2 and off_deg.max() < 5


def test_the_gyros_bias_is_given_in_the_base_frame():
    rows = planted(6, gyro_bias=(0.004, 0, 0.008))
    rows[:, 1:7] *= (1, -1, -1, 1, -1, -1)  # the IMU is upside down
    estimate = Estimate(run(rows, imu_rpy=(np.pi, 0, 0))[2][-1])
    np.testing.assert_allclose(estimate.gyro_bias, (0.004, 0, 0.008), atol=0.001)


def test_the_accelerometers_vertical_bias_is_learnt_at_rest():
    rows = planted(6)
    rows[:, 6] += 0.1
    assert Estimate(run(rows)[2][-1]).accel_bias[2] == pytest.approx(0.1, abs=0.02)


def test_the_height_is_smooth_on_stairs_wherever_odom_is():
    rows, estimator = simulate(Episode(2_000_201, "stairs", duration_s=14), 500)[0], Estimator()
    standing = Estimate(estimator.run(rows[:400])[0])
    assert standing.height == pytest.approx(standing.position[2], abs=0.01)
    estimator.set_pose((0, 0, 5), 1)
    out = estimator.run(rows[400:])
    height_m = field(out, "height")
    assert np.ptp(field(out, "position")[:, 2]) > 0.3
    assert np.abs(height_m - standing.height).max() < 0.1 and np.abs(np.diff(height_m)).max() < 0.005


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("walking", [True, False])
def test_a_jolt_of_the_accelerometer_hardly_moves_the_height(rows, walking, sign):
    rows = rows[:3000] if walking else planted(6, rate_hz=500)
    sound = field(run(rows)[2], "height")
    rows[2000:2010, 6] += sign * 98
    out = run(rows)[2]
    moved_m = np.abs(field(out, "height") - sound)
    assert moved_m[statuses(out) == Status.OK].max() < 0.05 and moved_m.max() < 0.1
