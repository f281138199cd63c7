"""Estimates leg compliance: under load, the encoders put a foot up to a centimetre from where it is.

The error would cancel over a stance, but slip rejection drops its fast half (loading) and keeps the slow half. So the
deflection is modelled as -sum(m_per_n[k] * shape[k]), where each shape is a direction times a load. The coefficients
come from non-negative least squares of each stance foot's apparent travel on the shapes, and are zero for a load
signal that predicts nothing. Vectors are in the body frame.
"""

import math
from collections.abc import Sequence
from typing import Annotated

from attennkf_ros.core import sample
from attennkf_ros.core.arrays import Floats
from attennkf_ros.core.compiler.jit import kernel
from attennkf_ros.core.compiler.records import Record, Vec3
from attennkf_ros.core.filter.body import Body
from attennkf_ros.core.filter.contact import Contact, FootContact
from attennkf_ros.core.filter.contact_inputs import FORCE
from attennkf_ros.core.maths import lie
from attennkf_ros.core.maths.kinematics import NOMINAL_KG
from attennkf_ros.core.maths.lie import Vec, add_scaled, clamp, dot, low_pass, put, scale, sub, vec
from attennkf_ros.core.params import Params

# Each shape is a direction times a load in N. From torque: x, y, z and the knee's arc. From the foot's own sensor:
# z, the knee's arc, and a lead that undoes the air bladder's lag.
SHAPES = 7
TRAVEL = SHAPES  # the row after them holds the foot's apparent travel
MAX_M_PER_N = 6e-4
MAX_LOAD_N, BEARING_N = 300.0, 25.0  # below the latter, torque shows the leg's own inertia
TORQUE_TIME_S, BLADDER_TIME_S, BLADDER_LEAD, FADE_TIME_S = 0.005, 0.008, 2.5, 0.2
UNIT_MEMORY_S = 10.0
IMU_TIME_S = 0.3
MAX_SPEED_M_S = 1.0
WINDOW_S, SKIPPED_WINDOWS = 0.02, 3
MEMORY_WINDOWS = 2500  # about half a minute of trot
PRIOR_N2 = 1000.0  # evidence at which half of the measured compliance is believed
SLIP_M_S = 0.4  # a foot this fast counts half

Shapes = Annotated[Floats, SHAPES + 1, 3]


class LegCompliance(Record):
    torque_force_n: Vec3
    load_n: float  # from the foot's own sensor
    lagged_load_n: float
    mean_counts: float
    counted_s: float
    shapes: Shapes
    deflection_body: Vec3  # the foot as the encoders have it, less the real one
    deflection_step_body: Vec3  # its latest change
    window_s: float
    windows: int  # of this stance
    window_start: Shapes
    pending: Shapes  # the change over the last window
    stance_mean: Shapes
    stance_weight: float


class Compliance(Record):
    legs: Annotated[Sequence[LegCompliance], 4]
    imu_velocity_world: Vec3  # follows the filter too slowly to share the legs' errors within a step
    moments: Annotated[Floats, SHAPES + 1, SHAPES + 1]
    m_per_n: Annotated[Floats, SHAPES]


@kernel
def integrate_imu(compliance: Compliance, before_world: Vec, after_world: Vec, dt: float) -> None:
    """Take the filter's velocity before and after a prediction."""
    lie.accumulate(compliance.imu_velocity_world, sub(after_world, before_world), 1.0)
    lie.low_pass_vec(compliance.imu_velocity_world, after_world, dt, IMU_TIME_S)


@kernel
def _read_sensor(leg: LegCompliance, foot: FootContact, counts: float, at_rest: bool, dt: float) -> None:
    """In any gait a foot bears a quarter of the weight on average, which gives the sensor's unit."""
    if foot.sources[FORCE].healthy:
        seen = foot.force_range
        counts, prior = counts - seen.unloaded_counts, 0.5 * (seen.loaded_counts - seen.unloaded_counts)
        mean = low_pass(leg.mean_counts, counts, 0.0 if at_rest else dt, leg.counted_s + 1)
        leg.mean_counts, leg.counted_s = mean if leg.counted_s else prior, min(leg.counted_s + dt, UNIT_MEMORY_S)
        load_n = counts * NOMINAL_KG * lie.GRAVITY_M_S2 / (4 * max(leg.mean_counts, 0.5 * prior, 1e-9))
        leg.load_n = clamp(load_n, -MAX_LOAD_N, MAX_LOAD_N)
    else:
        leg.load_n = low_pass(leg.load_n, 0.0, dt, FADE_TIME_S)
    leg.lagged_load_n = low_pass(leg.lagged_load_n, leg.load_n, dt, BLADDER_TIME_S)


@kernel
def weigh(compliance: Compliance, body: Body, contact: Contact, params: Params, row: sample.Row, at_rest: bool) -> None:
    """Read each leg's load, and set how far that has moved its foot."""
    dt = body.legs_dt
    for index in range(4):
        leg, force_n = (
            compliance.legs[index],
            scale(vec(body.legs[index].torque_force_n), NOMINAL_KG / params.geometry.mass),
        )
        if lie.norm(force_n) < MAX_LOAD_N:
            borne_n = scale(force_n, clamp(force_n[2] / BEARING_N, 0.0, 1.0))
            lie.low_pass_vec(leg.torque_force_n, borne_n, dt, TORQUE_TIME_S)
        elif not math.isfinite(force_n[2]):
            lie.low_pass_vec(leg.torque_force_n, lie.ZERO, dt, FADE_TIME_S)
        _read_sensor(leg, contact.feet[index], row[sample.FORCE + index], at_rest, dt)

        x, y, z = force_n = vec(leg.torque_force_n)
        arc = scale(vec(body.legs[index].knee_arc_body), 1 / params.geometry.calf_length)
        shapes = (
            (x, 0.0, 0.0),
            (0.0, y, 0.0),
            (0.0, 0.0, z),
            scale(arc, dot(arc, force_n)),
            (0.0, 0.0, leg.load_n),
            scale(arc, arc[2] * leg.load_n),
            (0.0, 0.0, BLADDER_LEAD * (leg.load_n - leg.lagged_load_n)),
        )
        deflection = step = lie.ZERO
        for k in range(SHAPES):
            deflection = add_scaled(deflection, shapes[k], -compliance.m_per_n[k])
            step = add_scaled(step, sub(shapes[k], vec(leg.shapes[k])), -compliance.m_per_n[k])
            put(leg.shapes[k], shapes[k])
        put(leg.deflection_body, deflection)
        put(leg.deflection_step_body, lie.shortened(step, 0.0 if at_rest else MAX_SPEED_M_S * dt))


@kernel
def _regress(compliance: Compliance, leg: LegCompliance) -> None:
    """Add the pending window, less its stance's mean, which holds the filter's own error and any steady slip."""
    moments, travel = compliance.moments, vec(leg.pending[TRAVEL])
    weight = 1 / (1 + dot(travel, travel) / (SLIP_M_S * WINDOW_S) ** 2)
    leg.stance_weight += weight
    share = weight / leg.stance_weight
    for i in range(SHAPES + 1):
        lie.accumulate(leg.pending[i], vec(leg.stance_mean[i]), -1.0)
        lie.accumulate(leg.stance_mean[i], vec(leg.pending[i]), share)
    for i in range(SHAPES):
        for j in range(SHAPES + 1):
            product = dot(vec(leg.pending[i]), vec(leg.pending[j]))
            moments[i, j] += weight * (1 - share) * product - moments[i, j] / MEMORY_WINDOWS
    for i in range(SHAPES):  # one sweep of non-negative least squares; the next window carries on from it
        unexplained = -moments[i, TRAVEL]
        for j in range(SHAPES):
            if i != j:
                unexplained -= moments[i, j] * compliance.m_per_n[j]
        compliance.m_per_n[i] = clamp(unexplained / (moments[i, i] + PRIOR_N2), 0.0, MAX_M_PER_N)


@kernel
def learn(compliance: Compliance, index: int, travel_body: Vec, dt: float, landed: bool) -> None:
    """Take a stance foot's apparent travel against the IMU. A stance's first two windows and its last are left out."""
    leg = compliance.legs[index]
    lie.accumulate(leg.shapes[TRAVEL], travel_body, 1.0)
    leg.window_s += dt
    if landed:
        leg.windows, leg.stance_weight = 0, 0.0
    elif leg.window_s < WINDOW_S - dt / 2:
        return
    if leg.windows > SKIPPED_WINDOWS:
        _regress(compliance, leg)
    for i in range(SHAPES + 1):
        for k in range(3):
            leg.pending[i, k] = (leg.shapes[i, k] - leg.window_start[i, k]) * WINDOW_S / leg.window_s
            leg.window_start[i, k] = leg.shapes[i, k]
    leg.windows, leg.window_s = leg.windows + 1, 0.0


def turn(compliance: Compliance, turn_world: lie.Mat) -> None:
    put(compliance.imu_velocity_world, lie.rotate(turn_world, vec(compliance.imu_velocity_world)))
