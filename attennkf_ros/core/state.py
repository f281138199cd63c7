"""All that the estimator remembers, as one record: a call passes one pointer, and a step allocates nothing."""

from collections.abc import Sequence

from attennkf_ros.core import sample
from attennkf_ros.core.compensator.answer import Answer
from attennkf_ros.core.compensator.features import Window
from attennkf_ros.core.compensator.residual import Residual
from attennkf_ros.core.compensator.vertical import Vertical
from attennkf_ros.core.compiler.records import Record
from attennkf_ros.core.filter.body import Body
from attennkf_ros.core.filter.compliance import Compliance
from attennkf_ros.core.filter.contact import Contact
from attennkf_ros.core.filter.feet import Feet
from attennkf_ros.core.filter.inekf import Filter
from attennkf_ros.core.filter.motion import Motion
from attennkf_ros.core.filter.rest import Rest
from attennkf_ros.core.filter.startup import Startup
from attennkf_ros.core.ground.base_height import BaseHeight
from attennkf_ros.core.ground.slope import Slope
from attennkf_ros.core.ground.stance import Stance
from attennkf_ros.core.intake.guard import Guard
from attennkf_ros.core.map_pose import MapFrame
from attennkf_ros.core.output import Output
from attennkf_ros.core.params import Params
from attennkf_ros.core.slow.errors import SlowErrors
from attennkf_ros.core.slow.leg_yaw import LegYaw
from attennkf_ros.core.trust.consistency import ConsistencyCheck
from attennkf_ros.core.trust.health import Health
from attennkf_ros.core.trust.joint_zeros import JointZeroCheck
from attennkf_ros.core.trust.stance_feet import StanceFeet


class State(Record):
    ekf: Filter
    params: Params
    row: sample.Row  # the input
    guard: Guard
    verdict: int  # the guard's, on this sample
    dt: float  # the interval that the filter integrates; zero after a gap
    body: Body
    rest: Rest
    motion: Motion
    startup: Startup
    contact: Contact
    contact_due: bool
    feet: Feet
    compliance: Compliance
    window: Window
    stance: Stance
    slope: Slope
    base_height: BaseHeight
    window_is_new: bool  # the last step completed it
    answer: Answer
    vertical: Vertical
    residual: Residual
    stance_feet: StanceFeet
    consistency: ConsistencyCheck
    joint_zeros: JointZeroCheck
    leg_yaw: LegYaw
    errors: SlowErrors
    health: Health
    map_frame: MapFrame
    output: Output


# What Python passes to compiled code is an array of one state: NumPy would describe a bare record afresh on every call.
States = Sequence[State]
