import numba
import numpy as np
import pytest

from attennkf_ros.core.compiler.records import blank
from attennkf_ros.core.ground import plane
from attennkf_ros.core.ground.stance import Stance
from attennkf_ros.core.maths.kinematics import FRONT, LEFT

DT = 0.02
FEET_XY = np.column_stack([FRONT, LEFT]) * (0.19, 0.13)
update = numba.njit(lambda g, stance, tilt_rad2: plane.update(g, stance, tilt_rad2, False))


TROT, LEAP = ((1, 0, 0, 1), (0, 1, 1, 0)), ((1, 1, 0, 0), (0, 0, 1, 1))


def trot(slope, offset, yaw_rate=0.0, rise_m_s=0.0, drift_m_s=0.0, seconds=12, g=None, pairs=TROT, tilt_rad=0.0):
    """The features after a trot at 0.8 m/s over a plane, with a wobble of the heading."""
    g, last_yaw = blank(plane.Plane) if g is None else g, 0.0
    for i, t in enumerate(np.arange(1, seconds / DT + 1) * DT):
        yaw = yaw_rate * t + 0.04 * np.sin(4 * np.pi * t)
        ahead = np.array([[np.cos(yaw), np.sin(yaw)], [-np.sin(yaw), np.cos(yaw)]]) @ slope
        stance = blank(Stance)
        stance.feet["share"] = pairs[i // 12 % 2]
        stance.feet["position"] = np.column_stack([FEET_XY, FEET_XY @ (ahead + offset) - 0.2 - rise_m_s * t])
        stance.velocity = 0.8, 0.0, 0.8 * ahead[0] + rise_m_s + drift_m_s
        stance.turn_rad, stance.span_s = yaw - last_yaw, DT
        update(g, stance, tilt_rad**2)
        last_yaw = yaw
    return dict(zip(plane.FEATURES, g.features, strict=True), drift=g["drift_m_s"], gentle=g["gentle"])


@pytest.mark.parametrize("seed", range(5))
def test_turning_tells_the_robots_own_tilt_from_the_grounds(seed):
    slope, offset = np.random.default_rng(seed).normal(0, (0.08, 0.02), (2, 2)).T
    found = trot(slope, offset, yaw_rate=0.5)
    np.testing.assert_allclose([found["plane_offset_x"], found["plane_offset_y"]], offset, atol=0.004)


@pytest.mark.parametrize("slope_x", [-0.2, 0.02, 0.05])
def test_a_straight_climb_is_neither_drift_nor_offset(slope_x):
    found = trot(np.array([slope_x, 0]), 0, seconds=60)
    assert found["ground_slope_x"] == pytest.approx(slope_x, rel=0.02)
    assert found["climb_gap_slow"] == pytest.approx(0, abs=0.01 * abs(0.8 * slope_x))


@pytest.mark.parametrize(("slope_x", "offset_x"), [(0.052, 0), (-0.052, 0), (0, 0.008)])
def test_a_ramp_is_kept_and_a_slight_tilt_of_the_robot_is_not_taken_for_one(slope_x, offset_x):
    found = trot(np.array([slope_x, 0]), np.array([offset_x, 0]), drift_m_s=0.02)
    assert found["drift"] == pytest.approx(-0.02, abs=5e-4) and found["gentle"] > 0.9


def test_a_slope_that_the_filters_doubt_about_its_tilt_explains_is_taken_as_level():
    sure, unsure = (trot(np.array([0.035, 0]), 0, tilt_rad=tilt_rad)["drift"] for tilt_rad in (0.0, 0.07))
    assert sure == pytest.approx(0, abs=0.001) and unsure == pytest.approx(-0.8 * 0.035, abs=0.001)


def test_steep_ground_is_left_to_the_network():
    assert trot(np.array([0.2, 0]), 0)["gentle"] < 0.01


def test_drift_shows_and_a_rising_trunk_does_not():
    assert trot(np.zeros(2), 0, rise_m_s=0.01, drift_m_s=0.03)["climb_gap_slow"] == pytest.approx(-0.03, abs=5e-4)


def test_a_gait_that_hides_the_slope_keeps_its_climb():
    g = blank(plane.Plane)
    trot(np.zeros(2), 0, g=g)
    found = trot(np.array([0.15, 0]), 0, g=g, pairs=LEAP)
    assert abs(found["drift"]) < 0.002 and abs(found["climb_gap_slow"]) < 0.002


def test_hills_on_a_straight_leave_no_offset():
    g = blank(plane.Plane)
    offsets = [trot(np.array([x, 0]), 0, seconds=1, g=g)["plane_offset_x"] for x in [*np.linspace(0.3, 0, 13)] * 10]
    assert offsets[-1] == pytest.approx(offsets[12], abs=2e-4) and abs(offsets[-1]) < 0.003


def test_being_moved_to_other_ground_leaves_no_offset():
    g = blank(plane.Plane)
    trot(np.array([0.1, 0.05]), 0, yaw_rate=0.5, g=g)
    g["hold_s"] = plane.HOLD_S
    found = trot(np.zeros(2), 0, g=g)
    assert np.hypot(found["plane_offset_x"], found["plane_offset_y"]) < 0.002
