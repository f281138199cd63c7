"""AttenNC's input: averages over its own 50 Hz clock, so that they mean the same at any input rate.

Vectors are in the heading frame (level, x under the nose). Nothing shows absolute position or yaw.
Each is scaled to a dynamically similar robot of size 1, so that one network serves every robot.
"""

import math
from collections.abc import Sequence
from typing import Annotated

import numpy as np

from attennkf_ros.core.arrays import Floats, Floats32
from attennkf_ros.core.compensator import hypotheses
from attennkf_ros.core.compiler.jit import kernel
from attennkf_ros.core.compiler.records import Record, Vec3
from attennkf_ros.core.filter import inekf
from attennkf_ros.core.filter.body import Body
from attennkf_ros.core.filter.compliance import Compliance
from attennkf_ros.core.filter.contact import Contact
from attennkf_ros.core.filter.contact_inputs import FORCE, TORQUE
from attennkf_ros.core.filter.feet import Feet
from attennkf_ros.core.ground import plane
from attennkf_ros.core.ground.stance import Stance
from attennkf_ros.core.maths import lie
from attennkf_ros.core.maths.kinematics import LEGS, NOMINAL_KG
from attennkf_ros.core.maths.lie import accumulate, add, cross, rotate, scale, sub, unrotate, vec, vec_at
from attennkf_ros.core.params import Params


def _xyz(*names: str) -> list[str]:
    return [f"{name}_{axis}" for name in names for axis in "xyz"]


RATE_HZ = 50
# In the order in which `write_features` writes them. Models ask for them by name, so a name never changes its meaning.
FILTER_FEATURES = [
    *_xyz("body_up", "velocity", "angular_velocity", "acceleration", "accel_bias"),
    *_xyz("rotation_update", "velocity_update", "position_update"),  # posterior minus prior, per second
    *plane.FEATURES,
    *("log_accel_change", "log_gyro_change", "log_sample_period", "log_joint_period", "force_in_use"),
    *_xyz("recent_update", "older_update"),  # fading sums; the velocity less these is what the IMU alone says
    *(f"{leg}_{name}" for leg in LEGS for name in ("contact", *_xyz("position"))),
]
SLIP_NAMES = ("slip_level", "trust", *_xyz("velocity", "trusted_velocity", "give_velocity"))
MEANS = FILTER_FEATURES + [f"{leg}_{name}" for leg in LEGS for name in SLIP_NAMES]
FEATURES = MEANS + hypotheses.FEATURES
MEANS_WIDTH, WIDTH = len(MEANS), len(FEATURES)
_SIZE_POWERS = {  # by a part of the name; the first that fits counts
    ("angular_velocity", "rotation_update"): -0.5,
    ("velocity_update",): 0.0,
    ("velocity", "_update", "climb"): 0.5,
    ("position",): 1.0,
}
SIZE_POWERS = np.array(
    [next((power for parts, power in _SIZE_POWERS.items() if any(p in name for p in parts)), 0.0) for name in MEANS]
)
RECENT_TIME_S, OLDER_TIME_S = 0.06, 0.3
LEAST_ACCEL_CHANGE, LEAST_GYRO_CHANGE, LEAST_PERIOD_S, LONGEST_PERIOD_S = 0.01, 1e-4, 1e-3, 0.1
SHORT_STEP_S = 0.003  # too short for both networks

Values = Annotated[Floats32, WIDTH]


class LegSums(Record):
    """Integrals over the window. All but the position count only while the foot is planted."""

    contact: float
    position: Vec3
    slip_level: float
    trust: float
    velocity: Vec3
    trusted_velocity: Vec3
    deflection_velocity: Vec3


class Window(Record):
    values: Values  # the network's input
    scales: Annotated[Floats32, MEANS_WIDTH]  # the robot's size to the power of -SIZE_POWERS
    summed_s: float
    due_s: float
    # Integrals over the window.
    body_up: Vec3
    velocity: Vec3
    angular_velocity: Vec3
    acceleration: Vec3
    accel_bias: Vec3
    rotation_update: Vec3
    velocity_update: Vec3
    position_update: Vec3
    legs: Annotated[Sequence[LegSums], 4]
    # Fading sums of velocity_update.
    recent_update: Vec3
    older_update: Vec3
    hypotheses: hypotheses.Hypotheses


@kernel
def _add_hypotheses(
    window: Window, body: Body, feet: Feet, compliance: Compliance, level: lie.Mat, tilt: lie.Mat
) -> None:
    """Take fresh joints, before this step's update is in the window: the feet's velocities were measured before it."""
    dt, weight_n = body.legs_dt, NOMINAL_KG * lie.GRAVITY_M_S2
    for index in range(4):
        sums, foot, leg_compliance = window.hypotheses.feet[index].sums, feet[index], compliance.legs[index]
        if foot.planted and foot.stance_s > 0:
            force = scale(rotate(tilt, vec(leg_compliance.torque_force_n)), 1 / weight_n)
            sums.stance_s += dt
            sums.load += dt * (force[2] if window.hypotheses.torque_in_use else leg_compliance.load_n / weight_n)
            accumulate(sums.offset_m, sub(vec(window.velocity_update), unrotate(level, vec(foot.velocity_world))), dt)
            accumulate(sums.force, force, dt if window.hypotheses.torque_in_use else 0.0)


@kernel
def add_step(
    window: Window, ekf: inekf.Filter, body: Body, feet: Feet, compliance: Compliance, params: Params, dt: float
) -> None:
    rotation = lie.mat(ekf.rotation)
    level = lie.heading(rotation)
    tilt = lie.compose(lie.transpose(level), rotation)
    if body.legs_fresh:
        _add_hypotheses(window, body, feet, compliance, level, tilt)
    accumulate(window.hypotheses.update_integral_m, vec(window.velocity_update), dt)
    velocity, turn, bias = inekf.velocity(ekf), vec_at(ekf.correction, inekf.ROTATION), vec_at(ekf.x, inekf.ACCEL_BIAS)
    accel = lie.add_scaled(rotate(tilt, sub(vec(body.mean_accel), bias)), lie.UP, -lie.GRAVITY_M_S2)
    velocity_update = add(vec_at(ekf.correction, inekf.VELOCITY), cross(turn, velocity))
    position_update = add(vec_at(ekf.correction, inekf.POSITION), cross(turn, inekf.position(ekf)))
    accumulate(window.body_up, lie.transpose(tilt)[2], dt)
    accumulate(window.velocity, unrotate(level, velocity), dt)
    accumulate(window.angular_velocity, rotate(tilt, inekf.unbiased(ekf, vec(body.mean_gyro))), dt)
    accumulate(window.acceleration, accel, dt)
    accumulate(window.accel_bias, bias, dt)
    accumulate(window.rotation_update, unrotate(level, turn), 1.0)
    accumulate(window.velocity_update, unrotate(level, velocity_update), 1.0)
    accumulate(window.position_update, unrotate(level, position_update), 1.0)
    middle_body = sub(vec(params.geometry.middle), vec(params.imu_position))  # wherever the IMU is, feet look the same
    for index in range(4):
        sums, foot, leg_compliance = window.legs[index], feet[index], compliance.legs[index]
        from_middle = sub(vec(body.legs[index].foot_body), middle_body)
        accumulate(sums.position, rotate(tilt, sub(from_middle, vec(leg_compliance.deflection_body))), dt)
        if foot.planted:
            foot_velocity, deflected = (
                unrotate(level, vec(foot.velocity_world)),
                rotate(tilt, vec(leg_compliance.deflection_step_body)),
            )
            sums.contact += dt
            sums.slip_level += dt * foot.slip_level
            sums.trust += dt * foot.trust
            accumulate(sums.velocity, foot_velocity, dt)
            accumulate(sums.trusted_velocity, foot_velocity, dt * foot.trust)
            accumulate(sums.deflection_velocity, deflected, dt / max(body.legs_interval_s, dt))
    window.summed_s += dt
    window.due_s += dt


@kernel
def is_due(window: Window, contact_due: bool, dt: float) -> bool:
    """At high rates a window waits for a step in which the contact network does not run."""
    return window.due_s >= 1 / RATE_HZ - dt / 2 and not (contact_due and dt < SHORT_STEP_S)


@kernel
def write_stance(window: Window, feet: Feet, stance: Stance) -> None:
    span_s = stance.span_s = window.summed_s
    for index in range(4):
        foot, sums = stance.feet[index], window.legs[index]
        foot.share, foot.stance_s = sums.contact / span_s, feet[index].stance_s
        lie.put(foot.position, scale(vec(sums.position), 1 / span_s))
        lie.put(foot.velocity, scale(vec(sums.velocity), 1 / span_s))
    lie.put(stance.velocity, scale(add(vec(window.velocity), vec(window.position_update)), 1 / span_s))
    lie.put(stance.spin, scale(vec(window.angular_velocity), 1 / span_s))
    stance.turn_rad, stance.updates_m_s = window.angular_velocity[2], window.position_update[2] / span_s


@kernel
def _write_mean(window: Window, at: int, total: Floats) -> int:
    """Write a vector's mean, clear its sum, and return the next place."""
    for k in range(3):
        window.values[at + k], total[k] = total[k] / window.summed_s, 0.0
    return at + 3


@kernel
def write_hypotheses(window: Window, feet: Feet, contact: Contact, params: Params, recovering: bool) -> None:
    """Write the second part of the network's input. It reads the sums that `write_features` then clears."""
    state, mean = window.hypotheses, 1 / window.summed_s
    state.torque_in_use = False
    for index in range(4):
        foot, expected = state.feet[index], contact.feet[index]
        foot.stance_s, foot.sliding_m_s, foot.sinking_m_s = (
            feet[index].stance_s,
            expected.sliding_m_s,
            expected.sinking_m_s,
        )
        state.torque_in_use |= expected.sources[TORQUE].may_lift and params.remove_leg_give  # which smooths it
    hypotheses.write(
        state,
        window.values,
        MEANS_WIDTH,
        vec(window.velocity_update),
        vec(window.position_update),
        scale(vec(window.acceleration), mean),
        scale(vec(window.velocity), mean),
        scale(vec(window.angular_velocity), mean),
        window.summed_s,
        math.sqrt(params.geometry.relative_size),
        recovering,
    )


@kernel
def write_features(window: Window, ground: plane.Plane, body: Body, contact: Contact, dt: float) -> None:
    """Write the network's input, and begin the next window."""
    values, span_s, at, force_in_use = window.values, window.summed_s, 0, 0.0
    for fading, time_s in ((window.recent_update, RECENT_TIME_S), (window.older_update, OLDER_TIME_S)):
        lie.put(fading, lie.add_scaled(vec(window.velocity_update), vec(fading), math.exp(-span_s / time_s)))
    for index in range(4):
        if contact.feet[index].sources[FORCE].healthy:
            force_in_use += 0.25

    for total in (
        window.body_up,
        window.velocity,
        window.angular_velocity,
        window.acceleration,
        window.accel_bias,
        window.rotation_update,
        window.velocity_update,
        window.position_update,
    ):
        at = _write_mean(window, at, total)
    for k in range(len(ground.features)):
        values[at], at = ground.features[k], at + 1
    for value in (
        math.log(body.accel_change + LEAST_ACCEL_CHANGE),
        math.log(body.gyro_change + LEAST_GYRO_CHANGE),
        math.log(max(dt, LEAST_PERIOD_S)),
        math.log(lie.clamp(body.legs_interval_s, LEAST_PERIOD_S, LONGEST_PERIOD_S)),
        force_in_use,
        *vec(window.recent_update),
        *vec(window.older_update),
    ):
        values[at], at = value, at + 1
    for index in range(4):
        sums = window.legs[index]
        values[at], sums.contact = sums.contact / span_s, 0.0
        at = _write_mean(window, at + 1, sums.position)
    for index in range(4):
        sums = window.legs[index]
        values[at], values[at + 1], at = sums.slip_level / span_s, sums.trust / span_s, at + 2
        sums.slip_level = sums.trust = 0.0
        for total in (sums.velocity, sums.trusted_velocity, sums.deflection_velocity):
            at = _write_mean(window, at, total)
    for k in range(MEANS_WIDTH):
        values[k] *= window.scales[k]
    window.summed_s, window.due_s = 0.0, min(window.due_s - 1 / RATE_HZ, 0.5 / RATE_HZ)
