"""The one estimate of vertical drift: the network's, made up over seconds to what the plane of the feet shows.

Slip shows the drift at once, but with a bias for each robot that would add up. The plane is slow and has almost none.
With a network that gives no correction, the plane supplies all of it. On stairs and steep slopes it supplies
nothing.
"""

from attennkf_ros.core.compensator.features import RATE_HZ
from attennkf_ros.core.compiler.jit import kernel
from attennkf_ros.core.compiler.records import Record
from attennkf_ros.core.ground.plane import Plane

MEMORY_S = 1.0


class Vertical(Record):
    shortfall_m_s: float  # of the network's drift


@kernel
def update(vertical: Vertical, plane: Plane, network_m_s: float) -> None:
    """Take one frame."""
    shortfall_m_s = plane.gentle * (plane.drift_m_s - network_m_s)
    vertical.shortfall_m_s += (shortfall_m_s - vertical.shortfall_m_s) / (MEMORY_S * RATE_HZ)
    vertical.shortfall_m_s *= plane.hold_s == 0
