"""AttenNC's input: averages over its own 50 Hz clock, so that they mean the same at any input rate.

Vectors are in the heading frame (level, x under the nose). Nothing shows absolute position or yaw.
Each is scaled to a dynamically similar robot of size 1, so that one network serves every robot.
"""

import math
from typing import Annotated

import numpy as np

from attennkf_ros.core.arrays import Floats32
from attennkf_ros.core.compensator import hypotheses, legacy_features
from attennkf_ros.core.compensator.choice import Choice
from attennkf_ros.core.compiler.jit import kernel
from attennkf_ros.core.compiler.records import Record
from attennkf_ros.core.filter import inekf
from attennkf_ros.core.filter.body import Body
from attennkf_ros.core.filter.compliance import Compliance
from attennkf_ros.core.filter.contact import Contact
from attennkf_ros.core.filter.contact_inputs import FORCE, TORQUE
from attennkf_ros.core.filter.feet import Feet
from attennkf_ros.core.ground.stance import Stance
from attennkf_ros.core.maths import lie
from attennkf_ros.core.maths.kinematics import LEGS, NOMINAL_KG
from attennkf_ros.core.maths.lie import accumulate, add, cross, rotate, scale, sub, unrotate, vec, vec_at
from attennkf_ros.core.params import Params

RATE_HZ = 50
# In the order in which they are written. Models ask for them by name, so a name never changes its meaning.
TRUNK_MEANS = (
    *(
        "acceleration_z",
        "velocity_update_z",
        "position_update_z",
    ),  # updates are the posterior less the prior, per second
    *("log_accel_change", "log_gyro_change", "log_sample_period", "log_joint_period", "force_in_use"),
)
LEG_MEANS = ("trust", "trusted_velocity_z", "give_velocity_z")
USUAL_FEATURES = [*hypotheses.FEATURES, *TRUNK_MEANS, *(f"{leg}_{name}" for leg in LEGS for name in LEG_MEANS)]
FEATURES = USUAL_FEATURES + legacy_features.FEATURES
FIRST_MEAN = len(hypotheses.FEATURES)
FIRST_LEGACY = len(USUAL_FEATURES)
WIDTH = len(FEATURES)
_SIZE_POWERS = {  # by a part of the name; the first that fits counts
    ("angular_velocity", "rotation_update"): -0.5,
    ("velocity_update",): 0.0,
    ("velocity", "_update", "climb"): 0.5,
    ("position",): 1.0,
}
SIZE_POWERS = np.array(
    [next((power for parts, power in _SIZE_POWERS.items() if any(p in name for p in parts)), 0.0) for name in FEATURES]
)
# These keep the logarithms finite.
LEAST_ACCEL_CHANGE = 0.01
LEAST_GYRO_CHANGE = 1e-4
LEAST_PERIOD_S = 1e-3
LONGEST_PERIOD_S = 0.1
SHORT_STEP_S = 0.003  # too short for both networks


class Window(Record):
    values: Annotated[Floats32, WIDTH]  # the network's input
    scales: Annotated[Floats32, WIDTH]  # the robot's size to the power of -SIZE_POWERS, from FIRST_MEAN on
    summed_s: float
    due_s: float
    sums: legacy_features.Sums
    hypotheses: hypotheses.Hypotheses
    choice: Choice  # the network's answer
    legacy: legacy_features.Legacy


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
            accumulate(
                sums.offset_m, sub(vec(window.sums.velocity_update), unrotate(level, vec(foot.velocity_world))), dt
            )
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
    accumulate(window.hypotheses.update_integral_m, vec(window.sums.velocity_update), dt)
    velocity, turn, bias = inekf.velocity(ekf), vec_at(ekf.correction, inekf.ROTATION), vec_at(ekf.x, inekf.ACCEL_BIAS)
    accel = lie.add_scaled(rotate(tilt, sub(vec(body.mean_accel), bias)), lie.UP, -lie.GRAVITY_M_S2)
    velocity_update = add(vec_at(ekf.correction, inekf.VELOCITY), cross(turn, velocity))
    position_update = add(vec_at(ekf.correction, inekf.POSITION), cross(turn, inekf.position(ekf)))
    trunk = window.sums
    accumulate(trunk.velocity, unrotate(level, velocity), dt)
    accumulate(trunk.angular_velocity, rotate(tilt, inekf.unbiased(ekf, vec(body.mean_gyro))), dt)
    accumulate(trunk.acceleration, accel, dt)
    accumulate(trunk.velocity_update, unrotate(level, velocity_update), 1.0)
    accumulate(trunk.position_update, unrotate(level, position_update), 1.0)
    if window.legacy.wanted:
        accumulate(trunk.body_up, lie.transpose(tilt)[2], dt)
        accumulate(trunk.accel_bias, bias, dt)
        accumulate(trunk.rotation_update, unrotate(level, turn), 1.0)
    middle_body = sub(vec(params.geometry.middle), vec(params.imu_position))  # wherever the IMU is, feet look the same
    for index in range(4):
        sums, foot, leg_compliance = trunk.legs[index], feet[index], compliance.legs[index]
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
    trunk, span_s = window.sums, window.summed_s
    for index in range(4):
        foot, sums = stance.feet[index], trunk.legs[index]
        foot.share, foot.stance_s = sums.contact / span_s, feet[index].stance_s
        lie.put(foot.position, scale(vec(sums.position), 1 / span_s))
        lie.put(foot.velocity, scale(vec(sums.velocity), 1 / span_s))
    lie.put(stance.velocity, scale(add(vec(trunk.velocity), vec(trunk.position_update)), 1 / span_s))
    lie.put(stance.spin, scale(vec(trunk.angular_velocity), 1 / span_s))
    stance.turn_rad, stance.updates_m_s = trunk.angular_velocity[2], trunk.position_update[2] / span_s
    stance.span_s = span_s


@kernel
def write_hypotheses(window: Window, feet: Feet, contact: Contact, params: Params, recovering: bool) -> None:
    """Write the first part of the network's input. It reads the sums that `write_means` then clears."""
    state, trunk, mean = window.hypotheses, window.sums, 1 / window.summed_s
    state.torque_in_use = False
    for index in range(4):
        foot, expected = state.feet[index], contact.feet[index]
        foot.stance_s = feet[index].stance_s
        foot.sliding_m_s, foot.sinking_m_s = expected.sliding_m_s, expected.sinking_m_s
        state.torque_in_use |= expected.sources[TORQUE].may_lift and params.remove_leg_give  # which smooths it
    hypotheses.write(
        state,
        window.values,
        vec(trunk.velocity_update),
        vec(trunk.position_update),
        scale(vec(trunk.acceleration), mean),
        scale(vec(trunk.velocity), mean),
        scale(vec(trunk.angular_velocity), mean),
        window.summed_s,
        math.sqrt(params.geometry.relative_size),
        recovering,
    )


@kernel
def write_means(window: Window, body: Body, contact: Contact, dt: float) -> None:
    """Write the rest of the network's input, and begin the next window."""
    values, trunk, span_s, at, force_in_use = window.values, window.sums, window.summed_s, FIRST_MEAN, 0.0
    for index in range(4):
        force_in_use += 0.25 * contact.feet[index].sources[FORCE].healthy
    for value in (
        trunk.acceleration[2] / span_s,
        trunk.velocity_update[2] / span_s,
        trunk.position_update[2] / span_s,
        math.log(body.accel_change + LEAST_ACCEL_CHANGE),
        math.log(body.gyro_change + LEAST_GYRO_CHANGE),
        math.log(max(dt, LEAST_PERIOD_S)),
        math.log(lie.clamp(body.legs_interval_s, LEAST_PERIOD_S, LONGEST_PERIOD_S)),
        force_in_use,
    ):
        values[at], at = value, at + 1
    for index in range(4):
        sums = trunk.legs[index]
        for value in (sums.trust, sums.trusted_velocity[2], sums.deflection_velocity[2]):
            values[at], at = value / span_s, at + 1
        sums.contact = sums.slip_level = sums.trust = 0.0
        for total in (sums.position, sums.velocity, sums.trusted_velocity, sums.deflection_velocity):
            lie.put(total, lie.ZERO)
    for total in (trunk.body_up, trunk.accel_bias, trunk.rotation_update, trunk.velocity, trunk.angular_velocity):
        lie.put(total, lie.ZERO)
    for total in (trunk.acceleration, trunk.velocity_update, trunk.position_update):
        lie.put(total, lie.ZERO)
    for k in range(FIRST_MEAN, WIDTH if window.legacy.wanted else FIRST_LEGACY):
        values[k] *= window.scales[k]
    window.summed_s, window.due_s = 0.0, min(window.due_s - 1 / RATE_HZ, 0.5 / RATE_HZ)
