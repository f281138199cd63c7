import numba
import numpy as np
import pytest

from attennkf_ros.core.compiler.records import blank
from attennkf_ros.core.ground import slope
from attennkf_ros.core.ground.slope import OFFSET, SLOPE
from attennkf_ros.core.ground.stance import Stance
from attennkf_ros.core.maths.kinematics import FRONT, LEFT

DT = 0.02
FEET_XY = np.column_stack([FRONT, LEFT]) * (0.19, 0.13)
TROT = (1, 0, 0, 1), (0, 1, 1, 0)
update = numba.njit(lambda ground, stance, least_sigma: slope.update(ground, stance, least_sigma))


def trot(rise, offset=0.0, yaw_rate=0.0, seconds=12, ground=None, moved=False):
    """The filter after a trot at 0.8 m/s over a plane, with a wobble of the heading."""
    if ground is None:
        slope.begin(ground := blank(slope.Slope), 0.3, 0.015, 0.025)
    last_yaw, stance = 0.0, blank(Stance)
    for i, t in enumerate(np.arange(1, seconds / DT + 1) * DT):
        yaw = yaw_rate * t + 0.04 * np.sin(4 * np.pi * t)
        ahead = np.array([[np.cos(yaw), np.sin(yaw)], [-np.sin(yaw), np.cos(yaw)]]) @ rise
        stance.feet["share"] = TROT[i // 12 % 2]
        stance.feet["position"] = np.column_stack([FEET_XY, FEET_XY @ (ahead + offset) - 0.2])
        stance.velocity, stance.turn_rad, stance.span_s = (0.8, 0.0, 0.0), yaw - last_yaw, DT
        update(ground, stance, 0.3 * (moved and t < 0.5))
        last_yaw = yaw
    return ground


@pytest.mark.parametrize("seed", range(5))
def test_turning_tells_the_robots_own_tilt_from_the_grounds(seed):
    rise, offset = np.random.default_rng(seed).normal(0, (0.08, 0.02), (2, 2)).T
    np.testing.assert_allclose(trot(rise, offset, yaw_rate=0.5).x[OFFSET:], offset, atol=0.004)


@pytest.mark.parametrize("rise", [-0.2, 0.02, 0.05])
def test_a_straight_climb_is_no_offset(rise):
    assert trot((rise, 0), seconds=60).x[SLOPE] == pytest.approx(rise, rel=0.02)


@pytest.mark.parametrize(
    ("rise", "tilt_rad", "level"), [(0.052, 0, 0), (-0.052, 0, 0), (0.008, 0, 1), (0.035, 0, 0), (0.035, 0.07, 1)]
)
def test_a_slope_is_taken_as_level_only_if_the_sensors_can_explain_it(rise, tilt_rad, level):
    assert slope.levelness(trot((rise, 0)), tilt_rad**2) == pytest.approx(level, abs=0.05)


def test_hills_on_a_straight_leave_no_offset():
    ground = trot((0.3, 0), seconds=1)
    offsets = [trot((x, 0), seconds=1, ground=ground).x[OFFSET] for x in [*np.linspace(0.3, 0, 13)] * 10]
    assert offsets[-1] == pytest.approx(offsets[12], abs=2e-4) and abs(offsets[-1]) < 0.003


def test_being_moved_to_other_ground_leaves_no_offset():
    ground = trot((0, 0), ground=trot((0.1, 0.05), yaw_rate=0.5), moved=True)
    assert np.hypot(*ground.x[OFFSET:]) < 0.002
