"""Estimates vertical drift, by a complementary filter of AttenNC's estimate and that of the stance feet's plane.

AttenNC sees the drift at once, but with a bias for each robot that would add up. The plane is slow and has almost no
bias, so over a second or two the estimate is pulled towards it. On stairs and steep slopes the plane is not used.
"""

import math

from attennkf_ros.core.compensator.features import RATE_HZ
from attennkf_ros.core.compensator.residual import Correction
from attennkf_ros.core.compiler.jit import kernel
from attennkf_ros.core.compiler.records import Record
from attennkf_ros.core.ground import slope
from attennkf_ros.core.ground.plane import Plane
from attennkf_ros.core.ground.stance import Stance
from attennkf_ros.core.maths import lie

MEMORY_S = 1.0  # two strides, over which the plane through the feet is steady
TWIST_MEMORY_S = 3.0  # several strides, over which the plane's noise on stairs averages out
FILTER_DRIFT_SHARE = 0.025  # of the speed, where no network says better
PLANE_SHARE = 0.6  # of the vertical drift that the plane of the feet shows and nothing removes
USUAL_OFFSET = 0.015  # slope of a healthy robot's feet against level ground
OFFSET_SHARE = 0.8  # an offset that no turn has shown is half the plane's tilt, and three sigmas must cover all of it


class Vertical(Record):
    shortfall_m_s: float  # of the network's drift
    twist_m_s: float  # added to the velocity alone, so that over seconds it integrates to the height
    sigma_m: float  # of /odom's height, from drift
    raw_sigma_m: float  # the same for /odom_raw


@kernel
def update(vertical: Vertical, plane: Plane, correction: Correction, updates_m_s: float) -> None:
    """Take one window, in which the filter's updates moved its height at this rate."""
    network_m_s = correction.drift_m_s[2]
    shortfall_m_s = plane.gentle * (plane.drift_m_s - network_m_s)
    vertical.shortfall_m_s += (shortfall_m_s - vertical.shortfall_m_s) / (MEMORY_S * RATE_HZ)
    unexplained_m_s = updates_m_s + network_m_s - correction.velocity_m_s[2]
    vertical.twist_m_s += (unexplained_m_s - vertical.twist_m_s) / (TWIST_MEMORY_S * RATE_HZ)
    if plane.hold_s:
        vertical.shortfall_m_s = vertical.twist_m_s = 0.0


@kernel
def widen(vertical: Vertical, plane: Plane, stance: Stance, correction: Correction, confidence: float) -> None:
    """Take one window's drift, which keeps its sign."""
    state, (forward, left, _) = plane.slope.x, lie.vec(stance.velocity)
    offset_m_s = abs(state[slope.OFFSET] * forward + state[slope.OFFSET + 1] * left)
    tilted_m_s = OFFSET_SHARE * max(offset_m_s - USUAL_OFFSET * math.hypot(forward, left), 0.0)
    raw_m_s = math.hypot(FILTER_DRIFT_SHARE * lie.norm(lie.vec(stance.velocity)), PLANE_SHARE * plane.drift_m_s)
    corrected_m_s = raw_m_s + confidence * (correction.drift_sigma_m_s[2] - raw_m_s)
    vertical.raw_sigma_m += math.hypot(raw_m_s, tilted_m_s) * stance.span_s
    vertical.sigma_m += math.hypot(corrected_m_s, tilted_m_s) * stance.span_s


def set_pose(vertical: Vertical) -> None:
    """The pose has been set, and is right by definition."""
    vertical.sigma_m = vertical.raw_sigma_m = 0.0
