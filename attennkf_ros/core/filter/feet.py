"""The InEKF's measurement update from the legs, in the world frame.

Each planted foot's foothold is moved by the foot's rolling and its leg's compliance. Any further motion of the foot is
slip, which raises that foothold's process noise. See "Footholds" and "Update" in docs/derivation.md.
"""

import math
from collections.abc import Sequence
from typing import Annotated

from attennkf_ros.core.compiler.jit import kernel
from attennkf_ros.core.compiler.records import Record, Vec3
from attennkf_ros.core.filter import compliance, inekf
from attennkf_ros.core.filter.body import Body
from attennkf_ros.core.filter.compliance import Compliance
from attennkf_ros.core.filter.contact import Contact
from attennkf_ros.core.filter.inekf import Filter
from attennkf_ros.core.maths import lie
from attennkf_ros.core.maths.lie import add_scaled, cross, put, rotate, scale, sub, vec
from attennkf_ros.core.params import Params

# The paper's k and v_th; chosen so that a stuck foot's jitter gives about zero.
SLIP_STEEPNESS_S_M, SLIP_MIDPOINT_M_S = 20.0, 0.2
VELOCITY_SIGMAS, USUAL_UNCERTAINTY_M_S = 3.0, 0.15  # the latter is three sigmas of a settled filter
MAX_FOOT_SPEED_M_S = 3.0  # faster than any slide; it keeps a glitch out of the features
STANDING_S = 1.5  # longer than the stance of the slowest crawl
STANDING_SLIP_M_S = 0.1  # what the encoders' noise and the legs' compliance can feign


class Foot(Record):
    planted: bool  # the filter holds a foothold for it
    stance_s: float
    last_world: Vec3  # after the last update
    velocity_world: Vec3  # of the sole over the ground; zero in swing
    smooth_velocity_world: Vec3
    slip_m_s: float  # the part of that speed which the filter's own uncertainty does not explain
    noise_m2_s: float  # variance per second of the foothold's position, along the ground
    vertical_noise_m2_s: float
    trust: float  # 1 for a still foot, towards 0 for one that is rejected
    slip_level: float


Feet = Annotated[Sequence[Foot], 4]


@kernel
def track(
    feet: Feet, ekf: Filter, body: Body, contact: Contact, legs_compliance: Compliance, params: Params, at_rest: bool
) -> None:
    """Move each foothold by its rolling and its leg's deflection, and find how fast the foot slips beyond that."""
    dt, rotation = body.legs_dt, lie.mat(ekf.rotation)
    # Speed that the filter's own uncertainty explains is not slip; otherwise a wrong velocity would reject every foot.
    sigma_m_s = max(VELOCITY_SIGMAS * math.sqrt(inekf.velocity_variance(ekf)) - USUAL_UNCERTAINTY_M_S, 0.0)
    for index in range(4):
        foot, leg = feet[index], body.legs[index]
        foot.planted = foot.planted and contact.feet[index].down and body.legs_known
        if not foot.planted:
            foot.stance_s = foot.trust = foot.slip_level = 0.0
            put(foot.velocity_world, lie.ZERO)
            continue
        turn_world = rotate(rotation, add_scaled(vec(leg.calf_turn_body), vec(body.mean_gyro), 0.0 if at_rest else dt))
        rolled = scale(cross(turn_world, lie.UP), params.geometry.foot_radius)
        deflected = rotate(rotation, vec(legs_compliance.legs[index].deflection_step_body))
        lie.accumulate_at(ekf.x, inekf.foothold(index), lie.add(rolled, deflected), 1.0)
        travel = sub(sub(inekf.foot_world(ekf, vec(leg.foot_body)), vec(foot.last_world)), rolled)
        velocity = scale(sub(travel, deflected), 1 / dt)
        if params.remove_leg_give:
            travel = add_scaled(travel, sub(vec(legs_compliance.imu_velocity_world), inekf.velocity(ekf)), dt)
            compliance.learn(legs_compliance, index, lie.unrotate(rotation, travel), dt, at_rest or foot.stance_s == 0)
        # Joints polled off their own clock zigzag from sample to sample, which is not slip.
        lie.low_pass_vec(foot.smooth_velocity_world, velocity, dt, params.slip_time if foot.stance_s > 0 else 0.0)
        speed_m_s = lie.norm(vec(foot.smooth_velocity_world))
        put(foot.velocity_world, scale(velocity, min(1.0, MAX_FOOT_SPEED_M_S / (lie.norm(velocity) + 1e-9))))
        foot.slip_m_s = max(speed_m_s - sigma_m_s, 0.0)
        foot.slip_level = 1 / (1 + math.exp(-SLIP_STEEPNESS_S_M * (speed_m_s - SLIP_MIDPOINT_M_S)))


@kernel
def weigh(feet: Feet, contact: Contact, params: Params) -> None:
    """A foothold wanders more just after landing, and the faster its foot slips or is expected to sink."""
    for index in range(4):
        foot, expected = feet[index], contact.feet[index]
        if foot.planted:
            landing = params.touchdown_noise * math.exp(-foot.stance_s / params.touchdown_time)
            foot.noise_m2_s = params.foot_noise**2 + landing**2 + (params.slip_gain * foot.slip_m_s) ** 2
            sinking_m2_s = (params.expected_slip_gain * expected.sinking_m_s) ** 2
            foot.vertical_noise_m2_s = foot.noise_m2_s * params.foot_vertical_share**2 + sinking_m2_s
            foot.trust = params.foot_noise / math.sqrt(foot.noise_m2_s)


@kernel
def correct(
    feet: Feet, ekf: Filter, body: Body, contact: Contact, params: Params, at_rest: bool, standing: bool
) -> None:
    """Let the footholds wander, update the filter with the planted feet, and plant those that have landed."""
    dt, variance = body.legs_dt, params.kinematics_noise**2
    for index in range(4):
        foot = feet[index]
        if foot.planted:
            foot.stance_s += dt
        # Feet that stay put hold yaw and position, however the trunk sways, and so reveal the gyro's bias.
        if foot.planted and not (at_rest or (standing and foot.slip_m_s < STANDING_SLIP_M_S)):
            inekf.add_noise(ekf, inekf.foothold(index), foot.noise_m2_s * dt, foot.vertical_noise_m2_s * dt)
    for index in range(4):
        if feet[index].planted:
            inekf.observe(ekf, index, vec(body.legs[index].foot_body), variance)
    inekf.retract(ekf)
    for index in range(4):
        foot, foot_body = feet[index], vec(body.legs[index].foot_body)
        if contact.feet[index].down:
            put(foot.last_world, inekf.foot_world(ekf, foot_body))
            if not foot.planted:
                inekf.plant(ekf, index, foot_body, variance)
                foot.planted = True


@kernel
def are_standing(feet: Feet) -> bool:
    return min(min(feet[0].stance_s, feet[1].stance_s), min(feet[2].stance_s, feet[3].stance_s)) > STANDING_S


@kernel
def lift_all(feet: Feet) -> None:
    for index in range(4):
        feet[index].planted, feet[index].slip_level = False, 0.0


@kernel
def shift_origin(feet: Feet, origin_world: lie.Vec) -> None:
    for index in range(4):
        lie.accumulate(feet[index].last_world, origin_world, -1.0)


def turn(feet: Feet, turn_world: lie.Mat) -> None:
    for foot in feet:
        for vector in (foot.last_world, foot.velocity_world, foot.smooth_velocity_world):
            put(vector, rotate(turn_world, vec(vector)))
