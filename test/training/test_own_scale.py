"""A robot's own scale cannot be known, so it is not taught."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from attennkf_ros.core.compensator import answer
from attennkf_ros.core.compensator.features import FEATURES, WIDTH
from attennkf_ros.training.data import SPAN, own_scale, without_own_scale

VELOCITY, DRIFT = FEATURES.index("velocity_x"), WIDTH + answer.DRIFT


@given(st.integers(0, 2**32), st.floats(-0.06, 0.06))
def test_a_fixed_share_of_the_velocity_leaves_the_labels_and_slip_stays(seed, share):
    rng, example = np.random.default_rng(seed), np.zeros((2000, SPAN + 1), "f4")
    velocity, slip = rng.normal(0.3, 0.5, (2000, 2)), rng.normal(0, 0.02, (2000, 3))
    example[:, VELOCITY : VELOCITY + 2], example[:, DRIFT : DRIFT + 3], example[:, SPAN] = velocity, slip, 0.02
    example[:, DRIFT : DRIFT + 2] += share * velocity
    assert own_scale(example) == pytest.approx(share, abs=0.004)
    np.testing.assert_allclose(without_own_scale(example)[:, DRIFT : DRIFT + 3], slip, atol=0.01)
