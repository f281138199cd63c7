"""Scripted gaits. They know the true state and the terrain: the data need sound physics, not a fair controller."""

import math

import numpy as np

from attennkf_ros.core.compiler.jit import kernel
from attennkf_ros.core.maths import lie
from attennkf_ros.core.maths.kinematics import FRONT, LEFT, foot_and_jacobian
from attennkf_ros.core.maths.lie import (
    Vec,
    add,
    add_scaled,
    clamp,
    cross,
    put_at,
    rotate,
    scale,
    sub,
    unrotate,
    vec,
    vec_at,
)
from attennkf_ros.sim.blind import BLIND_GAITS
from attennkf_ros.sim.body import STEP_S
from attennkf_ros.sim.records import Record, layout, new_record
from attennkf_ros.sim.terrain import height, smooth_height

# Phase of each leg, then the ranges of duty factor, period (s) and top speed (m/s).
GAITS = {
    "trot": ((0, 0.5, 0.5, 0), (0.46, 0.62), (0.32, 0.6), (0.4, 1.3)),
    "walk": ((0.25, 0.75, 0.5, 0), (0.75, 0.82), (0.65, 1.0), (0.2, 0.45)),
    "pace": ((0, 0.5, 0, 0.5), (0.52, 0.65), (0.3, 0.45), (0.3, 0.9)),
    "run": ((0, 0.5, 0.5, 0), (0.3, 0.42), (0.28, 0.4), (0.9, 2.2)),
    "canter": ((0, 0.3, 0.7, 0), (0.5, 0.62), (0.32, 0.45), (0.4, 1.1)),
    "bound": ((0, 0, 0.5, 0.5), (0.5, 0.62), (0.3, 0.42), (0.3, 1.0)),
    "gallop": ((0, 0.2, 0.65, 0.5), (0.32, 0.5), (0.26, 0.4), (0.8, 2.4)),
    "pronk": ((0, 0, 0, 0), (0.4, 0.6), (0.28, 0.42), (0.3, 1.2)),
}
GAIT = layout(
    offset=4,
    duty=float,
    period_s=float,
    top_speed_m_s=float,
    height_m=float,
    lift_m=float,
    swing_shape=float,  # below 1 the foot lands hard, above 1 softly
    press_m=float,  # how far below the ground the foot aims
    stance_y_m=float,
    stiffness=float,
    damping=float,
    bounce=float,  # 0 bears the weight evenly through stance, 1 as a half sine
    harness=float,  # N m per rad of the torque that keeps the trunk upright
    landing_speed=float,  # of the foot along its stride at touchdown, as a share of its mean swing speed
    drag=float,  # share of stance, at its end, in which the leg stops sweeping
    phase=float,
    swinging=4,
    lift_off=12,
    target=12,
    reference=3,
    reference_yaw=float,
    velocity=3,  # commanded forward, left and yaw rate, after smoothing
    posture=4,  # height offset, roll, pitch and yaw, after smoothing
)
COMMAND = layout(velocity=3, posture=4, stepping=bool, push_n=3, pull_n=3, carried=bool, leash_end=3, leash_n_m=float)


def draw_gait(name: str, rng: np.random.Generator) -> Record:
    g = new_record(GAIT)
    offset, duty, period_s, speed_m_s = (GAITS | BLIND_GAITS)[name]
    g["offset"] = np.add(offset, rng.uniform(0, 0.03, 4))
    g["duty"], g["period_s"] = rng.uniform(*duty), rng.uniform(*period_s)
    g["top_speed_m_s"] = min(rng.uniform(*speed_m_s), 0.3 / (g["duty"] * g["period_s"]))
    g["height_m"], g["lift_m"] = rng.uniform(0.25, 0.33), rng.uniform(0.045, 0.11)
    g["swing_shape"], g["press_m"] = rng.uniform(0.7, 1.7), rng.uniform(-0.004, 0.02)
    g["stance_y_m"] = rng.uniform(0.07, 0.16)
    g["stiffness"], g["damping"] = rng.uniform(700, 2200), rng.uniform(25, 60)
    g["harness"] = rng.uniform(10, 80) if name in ("trot", "run") else rng.uniform(80, 200)
    g["bounce"] = 1.0 if name in ("run", "gallop", "pronk") else rng.uniform(-0.4, 0.4)
    return g


def add_quirks(g: Record, rng: np.random.Generator) -> None:
    """Habits of other controllers: feet that land moving, legs that stop early, a limp, and harder steps."""
    g["landing_speed"], g["drag"] = rng.normal(0, 0.35), max(rng.uniform(-0.25, 0.35), 0.0)
    g["offset"] += rng.uniform(0, 0.07, 4) * (rng.random() < 0.4)
    g["stiffness"] *= rng.uniform(0.7, 1.8)
    if g["bounce"] < 1:
        g["bounce"] = rng.uniform(-0.9, 0.8)


@kernel
def smooth_command(g: Record, command: Record) -> None:
    for k in range(3):
        limit = (1.5, 1.0, 3.0)[k] * STEP_S
        g.velocity[k] += clamp(command.velocity[k] - g.velocity[k], -limit, limit)
    for k in range(4):
        g.posture[k] += clamp((command.posture[k] - g.posture[k]) * 4, -0.3, 0.3) * STEP_S


@kernel
def _advance_reference(w: Record) -> tuple[lie.Mat, Vec]:
    """Move the trunk's wanted pose, on a leash so that slip is not fought for ever."""
    g, rotation = w.gait, lie.mat(w.rotation)
    yaw = lie.yaw(rotation) - g.posture[3]
    lead = (g.reference_yaw + g.velocity[2] * STEP_S - yaw + math.pi) % (2 * math.pi) - math.pi
    g.reference_yaw = yaw + clamp(lead, -0.15, 0.15)
    level = lie.exp((0.0, 0.0, g.reference_yaw))
    velocity = rotate(level, (g.velocity[0], g.velocity[1], 0.0))
    for k in range(2):
        g.reference[k] = w.position[k] + clamp(g.reference[k] + velocity[k] * STEP_S - w.position[k], -0.03, 0.03)
    x, y, c, s = w.position[0], w.position[1], 0.25 * level[0][0], 0.25 * level[1][0]
    front, rear = smooth_height(w.terrain, x + c, y + s), smooth_height(w.terrain, x - c, y - s)
    wanted_z = 0.5 * (front + rear) + g.height_m + g.posture[0]
    climb_m_s = (wanted_z - g.reference[2]) / 0.03
    g.reference[2] += climb_m_s * STEP_S
    pitch = g.posture[2] - 0.8 * math.atan2(front - rear, 0.5)
    wanted = lie.compose(lie.exp((0.0, 0.0, g.reference_yaw + g.posture[3])), lie.exp((g.posture[1], pitch, 0.0)))
    return wanted, (velocity[0], velocity[1], climb_m_s)


@kernel
def _swing_target(w: Record, leg: int, progress: float, wanted_velocity: Vec) -> Vec:
    """Raibert's foothold, kept off stair edges, and an arc that leads to it."""
    g, t = w.gait, w.terrain
    stance_s, left_s = g.duty * g.period_s, (1 - progress) * (1 - g.duty) * g.period_s
    turned = lie.exp((0.0, 0.0, g.reference_yaw + g.velocity[2] * (left_s + stance_s / 2)))
    goal = add(vec(w.position), rotate(turned, (FRONT[leg] * w.geometry.hip_x, LEFT[leg] * g.stance_y_m, 0.0)))
    goal = add_scaled(goal, vec(w.mean_velocity), left_s + stance_s / 2)
    x, y, _ = add_scaled(goal, sub(vec(w.mean_velocity), wanted_velocity), 0.08)
    if t.run_m:
        for _ in range(3):
            here = height(t, x, y)
            x += 0.015 * (abs(height(t, x - 0.045, y) - here) > 0.05) - 0.015 * (
                abs(height(t, x + 0.045, y) - here) > 0.05
            )
    start = vec_at(g.lift_off, 3 * leg)
    climb = height(t, x, y) + w.geometry.foot_radius - g.press_m - start[2]
    along = 0.5 - 0.5 * math.cos(math.pi * progress)
    raised = along
    if abs(climb) > 0.06:  # rise before moving on, and move on before descending
        raised = math.sin(0.5 * math.pi * min(2.5 * progress, 1.0)) if climb > 0 else along * along
    along += g.landing_speed * progress**3 * (progress - 1)
    arc = g.lift_m * math.sin(math.pi * progress) ** g.swing_shape
    return start[0] + along * (x - start[0]), start[1] + along * (y - start[1]), start[2] + raised * climb + arc


@kernel
def control(w: Record) -> Vec:
    """Write joint torques into w.tau, and return the harness's torque on the trunk (world frame)."""
    g = w.gait
    wanted, wanted_velocity = _advance_reference(w)
    rotation, position, velocity = lie.mat(w.rotation), vec(w.position), vec(w.velocity)
    spin = rotate(rotation, vec(w.gyro))
    g.phase += STEP_S / g.period_s
    for leg in range(4):
        foot_base, jacobian, _ = foot_and_jacobian(w.geometry, leg, vec_at(w.q, 3 * leg))
        foot = add(position, rotate(rotation, foot_base))
        leg_velocity = rotate(rotation, unrotate(jacobian, vec_at(w.dq, 3 * leg)))
        phase = (g.phase + g.offset[leg]) % 1.0
        progress = (phase - g.duty) / (1 - g.duty)
        if progress < 0 and g.swinging[leg]:
            g.swinging[leg] = 0.0
        elif 0 <= progress < 0.05 and w.command.stepping and not g.swinging[leg]:
            g.swinging[leg] = 1.0
            put_at(g.lift_off, 3 * leg, foot)
            put_at(g.target, 3 * leg, foot)
        target = vec_at(g.target, 3 * leg)
        if g.swinging[leg]:
            moved = _swing_target(w, leg, max(progress, 0.0), wanted_velocity)
            target_velocity = scale(sub(moved, target), 1 / STEP_S)
            target_velocity = scale(target_velocity, min(1.0, 5 / (lie.norm(target_velocity) + 1e-9)))
            foot_velocity = add(add(velocity, leg_velocity), cross(spin, sub(foot, position)))
            force = add_scaled(scale(sub(moved, foot), 1.5 * g.stiffness), sub(target_velocity, foot_velocity), 30.0)
        else:
            # Accept where the foot has come to rest, quickly in height and slowly along the ground.
            settle = STEP_S / 0.05 if w.footholds[leg].force_n > 10 else 0.0
            moved = add_scaled(target, sub(foot, target), settle if phase < 0.2 else 0.2 * settle)
            arm = sub(moved, vec(g.reference))
            error = rotate(rotation, sub(unrotate(wanted, arm), foot_base))
            sweep = scale(add(wanted_velocity, cross((0.0, 0.0, g.velocity[2]), arm)), -1.0)
            if w.command.stepping and (1 - g.drag) * g.duty < phase < g.duty:
                moved, sweep = add_scaled(moved, sweep, -0.7 * STEP_S), scale(sweep, 0.3)
            force = add_scaled(scale(error, g.stiffness), sub(sweep, leg_velocity), g.damping)
            share = 0.25
            if w.command.stepping and phase < g.duty:
                pulse = 0.5 * math.pi * math.sin(math.pi * phase / g.duty)
                share = (1 + g.bounce * (pulse - 1)) / (4 * g.duty)
                if g.bounce == 1:  # the servo must let the trunk fly
                    force = (force[0], force[1], 0.35 * force[2])
            force = add_scaled(force, lie.UP, -w.geometry.mass * lie.GRAVITY_M_S2 * share)
        put_at(g.target, 3 * leg, moved)
        put_at(w.tau, 3 * leg, rotate(jacobian, unrotate(rotation, force)))
    tilt = cross(lie.transpose(rotation)[2], lie.transpose(wanted)[2])
    return add_scaled(scale(tilt, g.harness), (spin[0], spin[1], 0.0), -0.03 * g.harness)
