"""What holds whatever the tuning, and fails for a wrong sign or frame: outputs turn with the world and the IMU."""

import numpy as np
import pytest
from scipy.linalg import block_diag
from scipy.spatial.transform import Rotation

from attennkf_ros import Estimator
from attennkf_ros.core import output, sample
from attennkf_ros.sim.episode import Episode
from attennkf_ros.sim.faults import imu_mounted
from attennkf_ros.sim.logs import simulate

START = 150  # samples, by which the estimator has found gravity


@pytest.fixture(scope="module")
def icy():
    """A walk on which the correction is large."""
    return simulate(Episode(2_000_800, "ice", gait="stiff_trot", duration_s=6, friction=0.15, rewind=True), 250)[0]


def from_pose(rows, position, yaw, **settings):
    estimator = Estimator(**settings)
    estimator.run(rows[:START])
    estimator.set_pose(position, yaw)
    return estimator.run(rows[START:])


def part(out, block, offset, *shape):
    return out[:, block + offset :][:, : np.prod(shape)].reshape(-1, *shape)


def assert_turned(found, expected, turn, shift, atol):
    both = block_diag(turn.as_matrix(), turn.as_matrix())
    for block in (output.CORRECTED, output.RAW):

        def close(offset, change, *shape, block=block, atol=atol):
            before = part(expected, block, offset, *shape)
            np.testing.assert_allclose(part(found, block, offset, *shape), change(before), atol=atol)

        close(output.POSITION, lambda position: turn.apply(position) + shift, 3)
        close(output.VELOCITY_WORLD, turn.apply, 3)
        close(output.VELOCITY_BODY, np.copy, 6)
        close(output.POSE_COVARIANCE, lambda covariance: both @ covariance @ both.T, 6, 6, atol=atol / 50)
        close(output.TWIST_COVARIANCE, np.copy, 6, 6, atol=atol / 50)
        after, before = (Rotation.from_quat(part(out, block, output.XYZW, 4)) for out in (found, expected))
        assert (after * (turn * before).inv()).magnitude().max() < atol
    normals = [part(out, 0, output.GROUND_NORMAL, 3) for out in (found, expected)]
    np.testing.assert_allclose(normals[0], turn.apply(normals[1]), atol=atol)
    for same in (slice(output.FOOT_POSITION, output.GROUND_NORMAL), output.SLIPS):
        np.testing.assert_allclose(found[:, same], expected[:, same], atol=10 * atol)


@pytest.mark.parametrize(("yaw", "shift"), [(0.7, (0, 0, 0)), (-2.5, (30, -20, 5))])
def test_turning_and_shifting_the_world_does_the_same_to_every_output(icy, yaw, shift):
    expected = from_pose(icy, (0, 0, 0), 0)
    assert np.abs(part(expected, output.CORRECTED, 0, 2) - part(expected, output.RAW, 0, 2)).max() > 0.02
    assert_turned(from_pose(icy, shift, yaw), expected, Rotation.from_rotvec([0, 0, yaw]), shift, 1e-4)


@pytest.mark.parametrize("rpy_deg", [(180, 0, 0), (20, -35, 110)])
def test_a_declared_turn_of_the_imu_changes_no_output(icy, rpy_deg):
    found = from_pose(imu_mounted(rpy_deg, icy), (0, 0, 0), 0, imu_rpy=tuple(np.radians(rpy_deg)))
    assert_turned(found, from_pose(icy, (0, 0, 0), 0), Rotation.identity(), 0, 1e-4)


def test_a_later_clock_changes_no_output(icy):
    later = icy.copy()
    later[:, sample.T] += 4096
    assert_turned(from_pose(later, (0, 0, 0), 0), from_pose(icy, (0, 0, 0), 0), Rotation.identity(), 0, 1e-3)
