"""Legs are springs: under load, the encoders put a foot up to a centimetre from where it is.

That would cancel over a stance, but slip rejection drops the fast half (loading) and keeps the slow half. So the
give is measured while walking, by regressing each stance foot's motion against the IMU on its load, and is removed.
A load signal that predicts nothing gets a coefficient of zero. Vectors are in the body frame.
"""

import math

import numpy as np

from attennkf_ros.core import sample
from attennkf_ros.core.compiler.jit import Array, Record, kernel, layout
from attennkf_ros.core.filter import contact, inekf
from attennkf_ros.core.maths import lie
from attennkf_ros.core.maths.lie import Vec, add_scaled, clamp, dot, follow, put, scale, sub, vec

# Each shape is a direction times a load in N. From torque: x, y, z and the knee's arc. From the foot's own sensor:
# z, the knee's arc, and a lead that undoes the air bladder's lag.
SHAPES = 7
MAX_M_PER_N = 6e-4
MAX_LOAD_N = 300.0
MAX_SPEED_M_S = 1.0
WINDOW_S = 0.02
MEMORY_WINDOWS = 2500  # about half a minute of trot
PRIOR_N2 = 1000.0  # evidence at which half of the measured give is believed
SLIP_M_S = 0.4  # a foot this fast counts half

LEG = layout(
    force_n=3,
    load_n=2,  # and its lagged copy
    mean_counts=float,
    counted_s=float,
    shapes=(SHAPES + 1, 3),  # the last row is the foot's apparent travel
    sag=3,  # the foot as the encoders have it, less the real one
    step=3,  # its latest change
    window_s=float,
    windows=int,
    window_start=(SHAPES + 1, 3),
    pending=(SHAPES + 1, 3),
    mean=(SHAPES + 1, 3),
    weight=float,
)
GIVE = layout(
    legs=np.dtype((LEG, 4)),
    imu_velocity=3,  # world frame; follows the filter too slowly to share the legs' errors within a step
    moments=(SHAPES + 1, SHAPES + 1),
    m_per_n=SHAPES,
)


@kernel
def follow_imu(g: Record, f: Record, before: Vec, dt: float) -> None:
    """Call after a prediction, with the velocity before it."""
    velocity = vec(f.x, inekf.VELOCITY)
    lie.accumulate(g.imu_velocity, 0, sub(velocity, before), 1.0)
    lie.follow_vec(g.imu_velocity, velocity, dt, 0.3)


@kernel
def weigh(g: Record, b: Record, c: Record, params: Record, row: Array, at_rest: bool) -> None:
    """Read each leg's load, and set how far that has moved its foot."""
    dt = b.legs_dt
    for index in range(4):
        leg, force = g.legs[index], vec(b.torque_force, 3 * index)
        if lie.norm(force) < MAX_LOAD_N:
            lie.follow_vec(leg.force_n, scale(force, clamp(force[2] / 25, 0.0, 1.0)), dt, 0.005)
        elif not math.isfinite(force[2]):
            lie.follow_vec(leg.force_n, lie.ZERO, dt, 0.2)
        if c.healthy[contact.FORCE, index]:
            # In any gait a foot bears a quarter of the weight on average, which gives the sensor's unit.
            counts = row[sample.FORCE + index] - c.unloaded[index]
            prior = 0.5 * (c.loaded[index] - c.unloaded[index])
            leg.mean_counts = (
                follow(leg.mean_counts, counts, dt * (not at_rest), leg.counted_s + 1) if leg.counted_s else prior
            )
            leg.counted_s = min(leg.counted_s + dt, 10.0)
            newtons = counts * params.geometry.mass * lie.GRAVITY_M_S2 / (4 * max(leg.mean_counts, 0.5 * prior, 1e-9))
            leg.load_n[0] = clamp(newtons, -MAX_LOAD_N, MAX_LOAD_N)
        else:
            leg.load_n[0] = follow(leg.load_n[0], 0.0, dt, 0.2)
        leg.load_n[1] = follow(leg.load_n[1], leg.load_n[0], dt, 0.008)

        x, y, z = force = vec(leg.force_n, 0)
        arc = scale(vec(b.knee_arc, 3 * index), 1 / params.geometry.calf_length)
        shapes = (
            (x, 0.0, 0.0),
            (0.0, y, 0.0),
            (0.0, 0.0, z),
            scale(arc, dot(arc, force)),
            (0.0, 0.0, leg.load_n[0]),
            scale(arc, arc[2] * leg.load_n[0]),
            (0.0, 0.0, 2.5 * (leg.load_n[0] - leg.load_n[1])),
        )
        sag = step = lie.ZERO
        for k in range(SHAPES):
            m_per_n = -g.m_per_n[k]
            sag, step = (
                add_scaled(sag, shapes[k], m_per_n),
                add_scaled(step, sub(shapes[k], vec(leg.shapes[k], 0)), m_per_n),
            )
            put(leg.shapes[k], 0, shapes[k])
        put(leg.sag, 0, sag)
        put(leg.step, 0, scale(step, min(1.0, MAX_SPEED_M_S * dt / (lie.norm(step) + 1e-12)) * (not at_rest)))


@kernel
def _regress(g: Record, leg: Record) -> None:
    """Add the pending window, less its stance's mean, which holds the filter's own error and any steady slip."""
    travel = vec(leg.pending[SHAPES], 0)
    weight = 1 / (1 + dot(travel, travel) / (SLIP_M_S * WINDOW_S) ** 2)
    leg.weight += weight
    share = weight / leg.weight
    for i in range(SHAPES + 1):
        lie.accumulate(leg.pending[i], 0, vec(leg.mean[i], 0), -1.0)
        lie.accumulate(leg.mean[i], 0, vec(leg.pending[i], 0), share)
    for i in range(SHAPES):
        for j in range(SHAPES + 1):
            product = dot(vec(leg.pending[i], 0), vec(leg.pending[j], 0))
            g.moments[i, j] += weight * (1 - share) * product - g.moments[i, j] / MEMORY_WINDOWS
    for i in range(SHAPES):  # one sweep of non-negative least squares; the next window carries on from it
        rest = -g.moments[i, SHAPES]
        for j in range(SHAPES):
            rest -= g.moments[i, j] * g.m_per_n[j] * (i != j)
        g.m_per_n[i] = clamp(rest / (g.moments[i, i] + PRIOR_N2), 0.0, MAX_M_PER_N)


@kernel
def learn(g: Record, index: int, travel: Vec, dt: float, landed: bool) -> None:
    """Take a stance foot's apparent travel against the IMU. A stance's first two windows and its last are left out."""
    leg = g.legs[index]
    lie.accumulate(leg.shapes[SHAPES], 0, travel, 1.0)
    leg.window_s += dt
    if landed:
        leg.windows, leg.weight = 0, 0.0
    elif leg.window_s < WINDOW_S - dt / 2:
        return
    if leg.windows > 3:
        _regress(g, leg)
    for i in range(SHAPES + 1):
        for k in range(3):
            leg.pending[i, k] = (leg.shapes[i, k] - leg.window_start[i, k]) * WINDOW_S / leg.window_s
            leg.window_start[i, k] = leg.shapes[i, k]
    leg.windows, leg.window_s = leg.windows + 1, 0.0
