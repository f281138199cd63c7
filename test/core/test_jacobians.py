"""Each derivative that a covariance rests on matches finite differences of the motion that it describes.

test_maths.py does the same for the kinematics and the exponential, and test_inekf.py and slow/test_kalman.py
for the two filters.
"""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import expm

from attennkf_ros.core.compiler.records import blank
from attennkf_ros.core.filter import inekf, recent
from attennkf_ros.core.ground import slope
from attennkf_ros.core.ground.stance import Stance

SEEDS, STEP = st.integers(0, 2**32), 1e-6


def differences(function, x):
    return np.column_stack([(function(x + h) - function(x - h)) / (2 * STEP) for h in STEP * np.eye(len(x))])


def hat(v):
    return np.cross(np.eye(3), v)


@given(SEEDS)
def test_the_heights_variance_is_the_invariant_one_moved_to_the_base(seed):
    rng, ekf = np.random.default_rng(seed), blank(inekf.Filter)
    position, root, rows = rng.normal(size=3), rng.normal(size=(6, 6)), np.r_[0:3, inekf.POSITION : inekf.FEET]
    ekf.x[inekf.POSITION : inekf.FEET], ekf.P[np.ix_(rows, rows)] = position, root @ root.T

    def pose(xi):
        moved = expm(np.block([[hat(xi[:3]), xi[3:, None]], [np.zeros((1, 4))]])) @ np.r_[position, 1]
        return np.r_[moved[:3], xi[:3]]

    J = differences(pose, np.zeros(6))
    assert inekf.height_variance(ekf) == pytest.approx((J @ root @ root.T @ J.T)[2, 2], abs=1e-6)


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
