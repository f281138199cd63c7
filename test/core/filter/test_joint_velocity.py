"""The driver's joint velocity gives the feet's, unless the angles contradict it."""

import numpy as np
import pytest
from helpers import planted, run

from attennkf_ros.core import output, sample

Q, DQ = sample.SLICES["q"], sample.SLICES["dq"]
FEET = slice(output.FOOT_VELOCITY, output.HEIGHT)


def swaying(noise):
    return planted(5, lambda t: 0.1 * np.sin(np.outer(t, [3.0, 4.0, 5.0])), noise=noise)


def with_velocity(change):
    rows, exact = swaying(noise=10), swaying(noise=0)
    rows[:, DQ] = change(np.gradient(exact[:, Q], exact[:, sample.T], axis=0))
    return run(rows)[2]


def test_it_spares_the_feet_the_noise_of_the_encoders_and_changes_nothing_else():
    exact, without, given = run(swaying(noise=0))[2], run(swaying(noise=10))[2], with_velocity(np.copy)
    errors = [np.std((out - exact)[-600:, FEET]) for out in (given, without)]
    assert errors[0] < 0.1 * errors[1]
    np.testing.assert_array_equal(given[:, : FEET.start], without[:, : FEET.start])


@pytest.mark.parametrize(
    "spoil", [np.zeros_like, np.negative, np.degrees, lambda dq: dq / (2 * np.pi), lambda dq: dq * np.inf]
)
def test_a_wrong_one_is_ignored(spoil):
    np.testing.assert_array_equal(with_velocity(spoil)[-600:], run(swaying(noise=10))[2][-600:])


def test_the_feet_do_not_leap_after_a_gap_in_which_the_joints_became_prompter():
    rows = swaying(noise=0)
    rows[:, sample.JOINT_T] = rows[:, sample.T] - np.where(rows[:, sample.T] < 2, 0.003, 0.001)
    out = run(np.r_[rows[:400], rows[700:]], joint_delay=0.002)[2]
    assert np.abs(out[:, FEET]).max() < 1.0
