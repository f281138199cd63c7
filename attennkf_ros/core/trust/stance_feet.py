"""The feet that the checks may rely on: those that were surely down for a whole window, and for the next one too."""

import math
from collections.abc import Sequence
from typing import Annotated

from attennkf_ros.core.compiler.jit import kernel
from attennkf_ros.core.compiler.records import Record, Vec3
from attennkf_ros.core.filter.contact import Contact
from attennkf_ros.core.ground.stance import WHOLE_WINDOW, Stance, StanceFoot
from attennkf_ros.core.maths import lie
from attennkf_ros.core.maths.lie import put, vec
from attennkf_ros.core.trust.evidence import CORRELATED_S

LANDED_S = 0.05  # a landing foot is fast on any ground
SURE_LOGIT = 2.0  # odds of seven to one. A foot that is wrongly down would accuse a sensor.
STRIDES_S = 1.0  # two strides, over which the gait's own swaying averages out
MEMORY_S = 15.0  # of the ground that was walked on: about thirty strides


class StanceFeet(Record):
    feet: Annotated[Sequence[StanceFoot], 4]  # of the last window, with a share of 1 or 0
    spin: Vec3
    bias_rad_s: float  # that the filter took off the gyro's yaw rate in that window
    stepping: bool
    innovation: Vec3  # the stillest foot's velocity, which the filter could not reconcile with the IMU
    innovation_m_s: float  # its recent RMS
    worst_innovation_m_s: float


@kernel
def confirm(stood: StanceFeet, stance: Stance, stepping: bool) -> None:
    """Drop the feet that this window shows to have been lifting."""
    dt, innovation, stood.stepping = stance.span_s, (math.inf, 0.0, 0.0), stepping
    for leg in range(4):
        foot = stood.feet[leg]
        foot.share *= stance.feet[leg].share > WHOLE_WINDOW
        if foot.share and lie.norm(vec(foot.velocity)) < lie.norm(innovation):
            innovation = vec(foot.velocity)
    if innovation[0] < math.inf:
        lie.low_pass_vec(stood.innovation, innovation, dt, CORRELATED_S)
        square = lie.dot(vec(stood.innovation), vec(stood.innovation))
        stood.innovation_m_s = math.sqrt(lie.low_pass(stood.innovation_m_s**2, square, dt, STRIDES_S))
    if stepping:
        stood.worst_innovation_m_s = max(stood.worst_innovation_m_s * (1 - dt / MEMORY_S), stood.innovation_m_s)


@kernel
def keep(stood: StanceFeet, stance: Stance, contact: Contact, bias_rad_s: float) -> None:
    stood.bias_rad_s = bias_rad_s
    put(stood.spin, vec(stance.spin))
    for leg in range(4):
        kept, foot = stood.feet[leg], stance.feet[leg]
        kept.share = foot.share > WHOLE_WINDOW and foot.stance_s > LANDED_S and contact.feet[leg].logit > SURE_LOGIT
        put(kept.position, vec(foot.position))
        put(kept.velocity, vec(foot.velocity))
