"""Estimates vertical drift, by a complementary filter of AttenNC's estimate and that of the stance feet's plane.

AttenNC sees the drift at once, but with a bias for each robot that would add up. The plane is slow and has almost no
bias, so over a second or two the estimate is pulled towards it. On stairs and steep slopes the plane is not used.
"""

from attennkf_ros.core.compensator.features import RATE_HZ
from attennkf_ros.core.compensator.residual import Correction
from attennkf_ros.core.compiler.jit import kernel
from attennkf_ros.core.compiler.records import Record
from attennkf_ros.core.ground.plane import Plane

MEMORY_S = 1.0  # two strides, over which the plane through the feet is steady
TWIST_MEMORY_S = 3.0  # several strides, over which the plane's noise on stairs averages out


class Vertical(Record):
    shortfall_m_s: float  # of the network's drift
    twist_m_s: float  # added to the velocity alone, so that over seconds it integrates to the height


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
