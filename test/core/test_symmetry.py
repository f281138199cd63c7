"""What holds whatever the tuning, and fails for a wrong sign or frame: outputs turn and mirror with the input."""

import numpy as np
import pytest
from scipy.linalg import block_diag
from scipy.spatial.transform import Rotation

from attennkf_ros import Estimate, Estimator
from attennkf_ros.core import output, sample
from attennkf_ros.offline.trajectory import Trajectory
from attennkf_ros.sim.episode import Episode
from attennkf_ros.sim.faults import imu_mounted
from attennkf_ros.sim.logs import simulate

OTHER_SIDE, HIP = [1, 0, 3, 2], (-1, 1, 1)
START = 150  # samples, by which the estimator has found gravity


@pytest.fixture(scope="module")
def icy_walk():
    """A walk on which the correction is large."""
    rows, truth = simulate(Episode(2_000_800, "ice", gait="stiff_trot", duration_s=6, friction=0.15, rewind=True), 250)
    return rows, Trajectory.from_truth(truth)


@pytest.fixture
def icy(icy_walk):
    return icy_walk[0]


def from_pose(rows, position, yaw, at=START, **settings):
    estimator = Estimator(**settings)
    estimator.run(rows[:at])
    estimator.set_pose(position, yaw)
    return estimator.run(rows[at:])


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


def test_so_does_turning_it_in_mid_stride_with_late_joints(icy):
    expected, found = (from_pose(icy, (0, 0, 0), yaw, at=800, joint_delay=0.01) for yaw in (0, 2))
    assert_turned(found, expected, Rotation.from_rotvec([0, 0, 2]), 0, 1e-4)


@pytest.mark.parametrize("rpy_deg", [(180, 0, 0), (20, -35, 110)])
def test_a_declared_turn_of_the_imu_changes_no_output(icy, rpy_deg):
    found = from_pose(imu_mounted(rpy_deg, icy), (0, 0, 0), 0, imu_rpy=tuple(np.radians(rpy_deg)))
    assert_turned(found, from_pose(icy, (0, 0, 0), 0), Rotation.identity(), 0, 1e-4)


def test_a_later_clock_changes_no_output(icy):
    later = icy.copy()
    later[:, sample.T] += 4096
    assert_turned(from_pose(later, (0, 0, 0), 0), from_pose(icy, (0, 0, 0), 0), Rotation.identity(), 0, 1e-3)


def mirrored(rows):
    """What a robot that is reflected left to right would measure."""
    out = rows.copy()
    out[:, sample.GYRO : sample.Q] *= (-1, 1, -1, 1, -1, 1)
    for group, signs in (("q", HIP), ("dq", HIP), ("tau", HIP), ("force", 1)):
        legs = rows[:, sample.SLICES[group]].reshape(len(rows), 4, -1)
        out[:, sample.SLICES[group]] = (legs[:, OTHER_SIDE] * signs).reshape(len(rows), -1)
    return out


def with_symmetric_contact(rows, **settings):
    """The contact network has learnt its symmetry only roughly, so it is averaged with its mirror image."""
    estimator = Estimator(**settings)
    contact, run = estimator.state.contact, estimator._contact.run

    def both_ways():
        answers = []
        for _ in range(2):
            contact.window[:] = contact.window[OTHER_SIDE]
            run()
            answers.append((contact.logit.copy(), contact.slip.copy()))
        contact.logit[:], contact.slip[:] = (
            (other[..., OTHER_SIDE] + own) / 2 for other, own in zip(*answers, strict=True)
        )

    estimator._contact.run = both_ways
    return estimator.run(rows)


@pytest.mark.parametrize("compliance", [False, True])
def test_mirroring_the_robot_mirrors_every_output(icy, compliance):
    """Compliance and slope are estimated foot by foot, and AttenNC scales each leg's inputs by their own statistics.

    So only the filter with rigid legs mirrors exactly.
    """
    expected = with_symmetric_contact(icy, remove_leg_give=compliance, imu_position=(0.02, 0.01, 0))
    found = with_symmetric_contact(mirrored(icy), remove_leg_give=compliance, imu_position=(0.02, -0.01, 0))
    polar, axial, atol = np.array([1, -1, 1]), np.array([-1, 1, -1]), 4e-3
    both = np.r_[polar, axial]
    in_block = np.r_[polar, axial, 1, np.outer(both, both).ravel(), both, np.outer(both, both).ravel(), polar]
    for block in (output.CORRECTED, output.RAW):
        ours, theirs = (part(out, block, 0, output.BLOCK) for out in (found, expected))
        np.testing.assert_allclose(ours, theirs * in_block, atol=atol)
        if block == output.RAW and not compliance:
            motion = np.r_[0:7, output.VELOCITY_BODY : output.TWIST_COVARIANCE]
            np.testing.assert_allclose(ours[:, motion], (theirs * in_block)[:, motion], atol=1e-9)
        for offset in (output.POSE_COVARIANCE, output.TWIST_COVARIANCE):
            size = np.abs(theirs[-1, offset:][:36]).max()
            np.testing.assert_allclose(ours[-1, offset:][:36], (theirs * in_block)[-1, offset:][:36], atol=0.02 * size)
    for offset in (output.FOOT_POSITION, output.FOOT_VELOCITY):
        np.testing.assert_allclose(
            part(found, 0, offset, 4, 3), part(expected, 0, offset, 4, 3)[:, OTHER_SIDE] * polar, atol=atol
        )
    rest = slice(output.HEIGHT, output.CONTACT_LOGIT)
    np.testing.assert_allclose(found[:, rest], expected[:, rest] * np.r_[1, polar, axial, polar], atol=atol)
    np.testing.assert_allclose(found[:, output.SLIPS], expected[:, output.SLIPS][:, OTHER_SIDE], atol=10 * atol)


def in_map(rows, true, turn, shift):
    """The estimates in a map that is turned and shifted, from the true pose five times a second."""
    estimator, out = Estimator(), []
    for piece in np.array_split(rows, 30):
        out.append(estimator.run(piece))
        seen = true.at(piece[-10:-9, sample.T])
        orientation = (turn * seen.rotation[0]).as_quat()
        estimator.add_pose(seen.t[0], turn.apply(seen.position[0]) + shift, orientation, 0.05**2 * np.eye(6))
    return np.concatenate(out[5:])


@pytest.mark.parametrize(("rpy_deg", "atol"), [((0, 0, 130), 1e-4), ((20, -30, -70), 0.02)])
def test_turning_the_map_turns_the_pose_in_it_and_its_covariance(icy_walk, rpy_deg, atol):
    """A tilt is estimated from the poses, so it holds only as well as gravity is known."""
    turn, shift = Rotation.from_euler("xyz", rpy_deg, degrees=True), np.array([40, -7, 3])
    expected, found = in_map(*icy_walk, Rotation.identity(), 0), in_map(*icy_walk, turn, shift)
    for offset, moved in ((output.POSITION, shift), (output.VELOCITY_WORLD, 0)):
        before = part(expected, output.MAP, offset, 3)
        np.testing.assert_allclose(part(found, output.MAP, offset, 3), turn.apply(before) + moved, atol=atol)
    after, before = (Rotation.from_quat(part(out, output.MAP, output.XYZW, 4)) for out in (found, expected))
    assert (after * (turn * before).inv()).magnitude().max() < 2 * atol
    after, before = (part(out, output.MAP, output.POSE_COVARIANCE, 6, 6)[-1] for out in (found, expected))
    both = block_diag(turn.as_matrix(), turn.as_matrix())
    for corner in (np.s_[:3, :3], np.s_[3:, 3:]):
        np.testing.assert_allclose(
            after[corner], (both @ before @ both.T)[corner], atol=5 * atol * before[corner].max()
        )
    normals = [Estimate(out[-1]).map.ground_normal for out in (found, expected)]
    np.testing.assert_allclose(normals[0], turn.apply(normals[1]), atol=2 * atol)


def test_a_declared_scale_of_the_gyro_changes_no_output(icy):
    scaled, gains = icy.copy(), np.array([0.9, 1.2, 0.8])
    scaled[:, sample.SLICES["gyro"]] /= gains
    found = from_pose(scaled, (0, 0, 0), 0, gyro_scale=tuple(gains))
    assert_turned(found, from_pose(icy, (0, 0, 0), 0), Rotation.identity(), 0, 1e-4)
