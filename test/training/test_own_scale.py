"""A robot's own scale cannot be known, so it is neither taught nor corrected."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from attennkf_ros.core.compensator import gate
from attennkf_ros.core.compensator.features import FEATURES, WIDTH
from attennkf_ros.core.compiler.records import blank
from attennkf_ros.training.data import SPAN, own_scale, without_own_scale

VELOCITY, DRIFT = FEATURES.index("velocity_x"), WIDTH + gate.DRIFT


@given(st.integers(0, 2**32), st.floats(-0.06, 0.06))
def test_a_fixed_share_of_the_velocity_leaves_the_labels_and_slip_stays(seed, share):
    rng, example = np.random.default_rng(seed), np.zeros((2000, SPAN + 1), "f4")
    velocity, slip = rng.normal(0.3, 0.5, (2000, 2)), rng.normal(0, 0.02, (2000, 3))
    example[:, VELOCITY : VELOCITY + 2], example[:, DRIFT : DRIFT + 3], example[:, SPAN] = velocity, slip, 0.02
    example[:, DRIFT : DRIFT + 2] += share * velocity
    assert own_scale(example) == pytest.approx(share, abs=0.004)
    np.testing.assert_allclose(without_own_scale(example)[:, DRIFT : DRIFT + 3], slip, atol=0.01)


@pytest.mark.parametrize(("share", "applied"), [(0.01, 0.0), (-0.01, 0.0), (0.2, 1.0), (-0.2, 1.0)])
@pytest.mark.parametrize("size", [1.0, 1.69])
def test_the_gate_passes_slip_and_sinking_but_not_a_small_scale(share, applied, size):
    state, frame = blank(gate.Gate), np.zeros(WIDTH, "f4")
    state.calibration.spread[:], state.calibration.log_limits[:], frame[VELOCITY] = 1, 5, 1.0
    state.answer[gate.DRIFT : gate.DRIFT + 3] = share, 0, 0.01
    for _ in range(250):
        gate.apply(state, frame, size)
    assert state.correction.drift_m_s / size**0.5 == pytest.approx([applied * share, 0, 0.01], abs=0.002)
