"""The motion mode: the one answer to how the robot moves. It says which measurements apply."""

from attennkf_ros.core.compiler.jit import kernel
from attennkf_ros.core.compiler.records import Record
from attennkf_ros.core.filter import feet as legs
from attennkf_ros.core.filter import inekf, ride
from attennkf_ros.core.filter.body import Body
from attennkf_ros.core.filter.contact import NETWORK_LIMIT, Contact
from attennkf_ros.core.filter.rest import LEGS_MOVE_M_S, Rest
from attennkf_ros.core.filter.startup import MAX_TILT_COSINE
from attennkf_ros.core.maths import lie
from attennkf_ros.core.maths.lie import vec
from attennkf_ros.core.params import Params

# STANDING is on the same four feet, however the trunk sways. CARRIED is on ground that moves or turns.
RESTING, STANDING, WALKING, AIRBORNE, CARRIED, FALLEN = range(1, 7)
STEPPING_S = 0.6  # the robot is stepping for this long after a foot has swung
FLIGHT_S = 0.3  # longer than any gait's flight
LONGEST_AIRBORNE_S = 2.5  # that is remembered, so that the status is OK about 0.7 s after landing
LANDING_RATE = 3.0  # how much faster contact undoes it: no gait flies for three quarters of the time
UPRIGHT_LEG_M = 0.17  # at size 1. A robot that lies on its side or its end has no foot this far below every hip.


class Motion(Record):
    mode: int
    planted: bool  # the feet hold the pose, so the gyro does not move it
    upright: bool  # it stands on two legs
    stepping_s: float  # still to go
    airborne_s: float
    ride: ride.Ride


@kernel
def _has_fallen(ekf: inekf.Filter, body: Body, params: Params) -> bool:
    """A robot that is tilted far, but stands on two of its legs, has not."""
    up_body, lowest_hip_m, lowest_foot_m = lie.mat(ekf.rotation)[2], 0.0, 0.0
    if up_body[2] > MAX_TILT_COSINE:
        return False
    for leg in range(4):
        lowest_hip_m = min(lowest_hip_m, lie.dot(up_body, vec(params.geometry.legs[leg].links[0])))
        foot_base = lie.add(vec(body.legs[leg].foot_body), vec(params.imu_position))
        lowest_foot_m = min(lowest_foot_m, lie.dot(up_body, foot_base))
    return lowest_hip_m - lowest_foot_m < UPRIGHT_LEG_M * params.geometry.relative_size or up_body[2] < -MAX_TILT_COSINE


@kernel
def overrule_contact(motion: Motion, contact: Contact, ekf: inekf.Filter, body: Body, params: Params) -> None:
    """The contact network knows neither ground that accelerates nor a robot on two legs."""
    if motion.ride.pushed_s and not contact.unloaded and lie.norm(vec(body.mean_accel)) > lie.GRAVITY_M_S2 / 2:
        for leg in range(4):  # legs that have not moved have not left the ground, short of a fall
            contact.feet[leg].down, contact.feet[leg].logit = True, NETWORK_LIMIT
    elif motion.upright and motion.mode != RESTING:
        up_body, lowest_m = lie.mat(ekf.rotation)[2], 0.0
        for leg in range(4):
            lowest_m = min(lowest_m, lie.dot(up_body, vec(body.legs[leg].foot_body)))
        for leg in range(4):
            if (
                lie.dot(up_body, vec(body.legs[leg].foot_body))
                > lowest_m + UPRIGHT_LEG_M * params.geometry.relative_size
            ):
                contact.feet[leg].down, contact.feet[leg].logit = False, -NETWORK_LIMIT


@kernel
def decide(
    motion: Motion,
    rest: Rest,
    feet: legs.Feet,
    ekf: inekf.Filter,
    body: Body,
    params: Params,
    unloaded: bool,
    ground_turns: bool,
    dt: float,
) -> None:
    """`unloaded`: force or torque shows that the legs hang free. `ground_turns`: the gyro shows that."""
    down = 0
    for leg in range(4):
        down += feet[leg].planted and not unloaded
    # A foot that is wrongly down for a moment must not clear the time in the air.
    motion.airborne_s = lie.clamp(motion.airborne_s + (-LANDING_RATE if down else 1) * dt, 0.0, LONGEST_AIRBORNE_S)
    swings = down < 4 or rest.leg_motion_m_s > 2 * LEGS_MOVE_M_S
    motion.stepping_s = 0.0 if rest.at_rest else STEPPING_S if swings else max(motion.stepping_s - dt, 0.0)
    fallen, standing = _has_fallen(ekf, body, params), legs.are_standing(feet)
    ride.watch(motion.ride, ekf, body, rest.leg_motion_m_s, motion.airborne_s < FLIGHT_S and not fallen, dt)
    motion.upright = ekf.rotation[8] < MAX_TILT_COSINE and not fallen
    motion.planted = rest.at_rest or standing
    if fallen:
        motion.mode = FALLEN
    elif motion.airborne_s > FLIGHT_S:
        motion.mode = AIRBORNE
    elif motion.ride.top_speed_m_s or ground_turns:
        motion.mode = CARRIED
    else:
        motion.mode = RESTING if rest.at_rest else STANDING if standing else WALKING
