"""Each derivative that a covariance rests on matches finite differences of the motion that it describes.

test_maths.py does the same for the kinematics and the exponential, and test_inekf.py for the filter.
"""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import expm

from attennkf_ros.core import calibration
from attennkf_ros.core.calibration import Calibration
from attennkf_ros.core.compiler.records import blank
from attennkf_ros.core.filter import inekf, recent
from attennkf_ros.core.ground import slope
from attennkf_ros.core.ground.stance import Stance
from attennkf_ros.core.maths import lie
from attennkf_ros.core.outside import alignment
from attennkf_ros.core.outside.history import OdomSample
from attennkf_ros.core.trust import bound
from attennkf_ros.outside import learning
from attennkf_ros.outside.source_error import Pose

SEEDS, STEP = st.integers(0, 2**32), 1e-6


def differences(function, x):
    return np.column_stack([(function(x + h) - function(x - h)) / (2 * STEP) for h in STEP * np.eye(len(x))])


def hat(v):
    return np.cross(np.eye(3), v)


@pytest.mark.parametrize("which", range(calibration.CONSTANTS))
def test_the_bound_is_the_effect_of_each_calibration_constant_on_the_pose(which):
    dt, velocity, turns = 0.02, np.array([0.6, 0.2, 0.0]), 0.02 * np.sin(np.arange(200) / 40)

    def end_pose(errors):
        stride, gyro_scale, bias_rad_s = errors
        yaw = np.r_[0, np.cumsum((1 + gyro_scale) * turns + bias_rad_s * dt)]
        place = (1 + stride) * complex(*velocity[:2]) * dt * np.exp(1j * yaw[:-1]).sum()
        return np.array([place.real, place.imag, yaw[-1]])

    errors, constants, stance = blank(bound.Bound), blank(Calibration), blank(Stance)
    constants.constants[which].sigma, stance.span_s, stance.velocity[:] = 0.5, dt, velocity
    for yaw, stance.turn_rad in zip(np.r_[0, np.cumsum(turns)], turns, strict=False):
        bound.add_walking(errors, constants, stance, lie.exp((0.0, 0.0, yaw)))
    with_it, without = np.zeros((2, 36))
    bound.add_shared(errors, with_it)
    errors.covariance[:] = 0
    bound.add_shared(errors, without)
    effect, expected = 0.5 * differences(end_pose, np.zeros(3))[:, which], np.zeros((6, 6))
    expected[np.ix_([0, 1, 5], [0, 1, 5])] = np.outer(effect, effect)
    np.testing.assert_allclose((with_it - without).reshape(6, 6), expected, atol=1e-6)


@given(SEEDS)
def test_the_map_alignment_moves_its_covariance_as_it_moves_its_state(seed):
    rng, to = np.random.default_rng(seed), blank(OdomSample)
    to.position_odom[:], x, root = rng.normal(size=3), rng.normal(size=alignment.SIZE), rng.normal(size=(9, 9))

    def carried(x, P=0.0):
        source, out = blank(alignment.MapAlignment), blank(alignment.MapAlignment)
        source.x[:], source.P[:] = x, P
        alignment.predict(source, to, out)
        return out

    step = complex(*x[alignment.COS : alignment.ERROR]) * complex(*to.position_odom[:2])
    np.testing.assert_allclose(carried(x).x[:3] - x[:3], (step.real, step.imag, to.position_odom[2]), atol=1e-12)
    F = differences(lambda x: carried(x).x, x)
    np.testing.assert_allclose(carried(x, root @ root.T).P - carried(x).P, F @ root @ root.T @ F.T, atol=1e-6)


@given(SEEDS)
def test_the_variance_of_the_maps_yaw_follows_from_that_of_its_cosine_and_sine(seed):
    rng, state, turn = np.random.default_rng(seed), blank(alignment.MapAlignment), slice(alignment.COS, alignment.ERROR)
    root, angle = 0.05 * rng.normal(size=(2, 2)), rng.uniform(-3, 3)
    state.x[turn], state.P[turn, turn] = 1.2 * np.array([np.cos(angle), np.sin(angle)]), root @ root.T
    H = differences(lambda x: np.arctan2(x[1:], x[:1]), state.x[turn])
    assert alignment.yaw_and_variance(state) == pytest.approx((angle, (H @ root @ root.T @ H.T).item()), abs=1e-8)


@given(SEEDS)
def test_online_calibration_moves_its_covariance_as_it_moves_its_state(seed):
    rng, then, now = np.random.default_rng(seed), blank(OdomSample), blank(OdomSample)
    now.t, now.yaw, now.position_odom[:] = 1.0, rng.uniform(0.5, 1), (1.0, *rng.normal(size=2))
    first, second = (Pose(odom, np.zeros(4), np.ones(4), np.ones(4)) for odom in (then, now))
    x, root = np.zeros(learning.SIZE), rng.normal(size=(learning.SIZE, learning.SIZE))
    x[learning.X :] = rng.normal(size=3)

    def stepped(x, share=0.0):
        return learning._stepped(learning.Belief(first, x, share * root @ root.T), second)[0]

    F = differences(lambda x: stepped(x).x, x)
    np.testing.assert_allclose(stepped(x, 1.0).P - stepped(x).P, F @ root @ root.T @ F.T, atol=1e-6)


@given(SEEDS)
def test_the_published_pose_covariance_is_the_invariant_one_moved_to_the_base(seed):
    rng, ekf, found = np.random.default_rng(seed), blank(inekf.Filter), np.zeros(36)
    position, root, rows = rng.normal(size=3), rng.normal(size=(6, 6)), np.r_[0:3, inekf.POSITION : inekf.FEET]
    ekf.x[inekf.POSITION : inekf.FEET], ekf.P[np.ix_(rows, rows)] = position, root @ root.T

    def pose(xi):
        moved = expm(np.block([[hat(xi[:3]), xi[3:, None]], [np.zeros((1, 4))]])) @ np.r_[position, 1]
        return np.r_[moved[:3], xi[:3]]

    inekf.pose_covariance(ekf, found)
    J = differences(pose, np.zeros(6))
    np.testing.assert_allclose(found.reshape(6, 6), J @ root @ root.T @ J.T, atol=1e-6)


@given(SEEDS)
def test_a_still_foot_moves_in_the_body_frame_against_the_trunks_motion(seed):
    foot, spin, velocity = np.random.default_rng(seed).normal(size=(3, 3))
    rate = differences(lambda t: np.array(recent.after_motion(foot, t * spin, t * velocity)), np.zeros(1))[:, 0]
    np.testing.assert_allclose(rate, -velocity - np.cross(spin, foot), atol=1e-6)


def test_a_slope_stays_put_in_the_world_and_an_offset_turns_with_the_robot():
    state, stance = blank(slope.Slope), blank(Stance)
    state.x[:], stance.span_s, stance.turn_rad = (0.2, 0.0, 0.03, 0.01), 0.02, np.pi / 2 + inekf.WOBBLE_RAD
    slope.update(state, stance, 0.0)
    np.testing.assert_allclose(state.x, (0.0, -0.2, 0.03, 0.01), atol=1e-12)  # uphill is now to the right


def test_unseen_turns_at_two_places_do_not_cancel_between_them():
    errors, constants, stance, found = blank(bound.Bound), blank(Calibration), blank(Stance), np.zeros(36)
    stance.span_s = 1.0
    for distance_m in (10.0, -5.0):
        bound.add_unseen(errors, 0.0, 0.1)
        stance.velocity[0] = distance_m
        bound.add_walking(errors, constants, stance, lie.exp(lie.ZERO))
    bound.add_shared(errors, found)
    assert found[7] >= 2 * (0.1 * 5) ** 2 and found[35] == pytest.approx(0.2**2, rel=0.01)
