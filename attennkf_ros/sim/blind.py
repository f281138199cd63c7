"""Blind controllers, as simple ones on real robots are: foot paths in the base frame, followed by position control.

They know neither the terrain nor the trunk's velocity, and no torque helps them. There are two families:

- `stiff`: a stance foot sweeps at the commanded speed, under joint PD.
- `cpg`: a central pattern generator moves each foot round an ellipse, under joint and Cartesian PD.
"""

import math

import numpy as np

from attennkf_ros.core.compiler.jit import kernel
from attennkf_ros.core.maths import lie
from attennkf_ros.core.maths.kinematics import FRONT, LEFT, foot_and_jacobian, foot_force
from attennkf_ros.core.maths.lie import Vec, add, add_scaled, clamp, put_at, rotate, scale, sub, unrotate, vec_at
from attennkf_ros.sim.body import STEP_S
from attennkf_ros.sim.records import Record, layout, new_record

SIGHTED, STIFF, CPG = range(3)  # SIGHTED stands for gait.py's controller, or a policy
FAMILIES = {"stiff": STIFF, "cpg": CPG}
CRAWL = (0.25, 0.75, 0.5, 0)  # each leg's phase
# As gait.GAITS: the phase of each leg, then the ranges of duty factor, period (s) and top speed (m/s).
BLIND_GAITS = {
    "stiff_trot": ((0, 0.5, 0.5, 0), (0.48, 0.7), (0.28, 0.6), (0.25, 0.9)),
    "stiff_crawl": (CRAWL, (0.72, 0.86), (0.55, 1.4), (0.12, 0.4)),
    "stiff_pace": ((0, 0.5, 0, 0.5), (0.55, 0.7), (0.24, 0.36), (0.2, 0.6)),
    "stiff_hop": ((0, 0, 0, 0), (0.7, 0.8), (0.8, 1.6), (0.0, 0.0)),
    "cpg_trot": ((0, 0.5, 0.5, 0), (0.5, 0.68), (0.3, 0.55), (0.3, 0.8)),
    "cpg_crawl": (CRAWL, (0.7, 0.8), (0.5, 1.0), (0.15, 0.4)),
}
BLIND = layout(
    family=int,
    kp_nm_rad=float,
    kd_nm_s_rad=float,
    cartesian_n_m=float,
    rate_feedforward=float,  # the share of the wanted joint velocity that the damping aims for
    levelling=float,  # the share of the trunk's tilt that the legs' lengths oppose
    sway_m=float,  # of the trunk, away from the side that steps
    stance_x_m=float,  # of all feet, ahead of the hips
    swing_ease=float,  # 0 swings at a steady speed, 1 starts and ends at rest, 2 at the stance's speed
    hop_m=float,  # how far the legs extend in a hop
    hop_s=float,
    hop_lean=float,  # metres that the feet push back per metre of extension
    stepping=float,  # from 0 to 1, so that the steps start and stop smoothly
    q_target=12,
)


def draw_blind(name: str, rng: np.random.Generator) -> Record:
    b = new_record(BLIND)
    b["family"] = FAMILIES[name.partition("_")[0]]
    b["kp_nm_rad"] = math.exp(rng.uniform(math.log(45), math.log(220)))
    b["kd_nm_s_rad"] = min(b["kp_nm_rad"] * rng.uniform(0.012, 0.04), 4.0)
    b["stance_x_m"] = rng.uniform(-0.035, 0.01)
    if b["family"] == CPG:
        b["cartesian_n_m"] = rng.uniform(300, 1500)
        return b
    b["rate_feedforward"], b["swing_ease"] = rng.random() < 0.4, rng.uniform(0.3, 2.0)
    b["levelling"] = rng.uniform(0, 0.5) * (rng.random() < 0.4)
    if name == "stiff_crawl":
        b["sway_m"] = rng.uniform(0, 0.035) * (rng.random() < 0.5)
    if name == "stiff_hop":
        b["hop_m"], b["hop_s"] = rng.uniform(0.1, 0.17), rng.uniform(0.07, 0.16)
        b["hop_lean"] = rng.uniform(-0.1, 0.25) * (rng.random() < 0.5)
    return b


@kernel
def _stiff_step(g: Record, b: Record, phase: float) -> tuple[float, float]:
    """The foot's place along its stride, from 0.5 at touchdown to -0.5 at lift-off, and its lift, m."""
    if phase < g.duty:
        return 0.5 - phase / g.duty, 0.0
    progress = (phase - g.duty) / (1 - g.duty)
    end_speed = 1 - b.swing_ease if b.swing_ease < 1 else (1 - b.swing_ease) * (1 - g.duty) / g.duty
    along = progress - (1 - end_speed) * math.sin(2 * math.pi * progress) / (2 * math.pi)
    return along - 0.5, g.lift_m * math.sin(math.pi * progress) ** (g.swing_shape + 0.3)


@kernel
def _cpg_step(g: Record, phase: float) -> tuple[float, float]:
    """As `_stiff_step`. The oscillator turns at one rate in stance and at another in swing."""
    angle = math.pi * (phase / g.duty if phase < g.duty else 1 + (phase - g.duty) / (1 - g.duty))
    return 0.5 * math.cos(angle), -math.sin(angle) * (0.5 * g.press_m if phase < g.duty else g.lift_m)


@kernel
def _hop_extension_m(g: Record, b: Record) -> float:
    """Crouch slowly, extend at once, and come back to the standing height in flight."""
    since_s = (g.phase % 1.0 - 0.45) * g.period_s
    if since_s < 0:
        return -0.6 * b.hop_m * math.sin(0.5 * math.pi * (g.phase % 1.0) / 0.45) ** 2
    if since_s < b.hop_s:
        return b.hop_m * (since_s / b.hop_s - 0.6)
    return 0.4 * b.hop_m * max(1 - (since_s - b.hop_s) / 0.12, 0.0)


@kernel
def _foot_target_base(w: Record, leg: int) -> Vec:
    g, b = w.gait, w.blind
    x, y = FRONT[leg] * w.geometry.hip_x + b.stance_x_m, LEFT[leg] * (0.5 * g.stance_y_m + 0.075)
    drop_m = g.height_m + g.posture[0] - w.geometry.foot_radius
    if b.hop_m:
        extension_m = b.stepping * _hop_extension_m(g, b)
        return x - b.hop_lean * extension_m, y, -min(drop_m, 0.28) - extension_m
    phase = (g.phase + g.offset[leg]) % 1.0
    along, lift_m = _cpg_step(g, phase) if b.family == CPG else _stiff_step(g, b, phase)
    travel_s = b.stepping * along * g.duty * g.period_s
    sway_m = b.stepping * b.sway_m * math.sin(2 * math.pi * g.phase)
    level_m = b.levelling * clamp(w.rotation[6] * x + w.rotation[7] * y, -0.04, 0.04)
    foot = (
        x + travel_s * (g.velocity[0] - g.velocity[2] * y),
        y + travel_s * (g.velocity[1] + g.velocity[2] * x) + sway_m,
        b.stepping * lift_m + level_m - drop_m,
    )
    return unrotate(lie.exp((g.posture[1], g.posture[2], g.posture[3])), foot)


@kernel
def control(w: Record) -> None:
    """Write joint torques into w.tau."""
    g, b = w.gait, w.blind
    b.stepping += clamp(w.command.stepping - b.stepping, -STEP_S / 0.3, STEP_S / 0.3)
    g.phase += STEP_S / g.period_s
    for leg in range(4):
        target, q_target = _foot_target_base(w, leg), vec_at(b.q_target, 3 * leg)
        # One step of Newton's method a millisecond keeps up with the target.
        reached, jacobian, _ = foot_and_jacobian(w.geometry, leg, q_target)
        miss = lie.shortened(sub(reached, lie.shortened(target, 0.5)), 0.004)
        change = lie.shortened(foot_force(lie.transpose(jacobian), miss), 0.03)
        q_target, q, dq = add(q_target, change), vec_at(w.q, 3 * leg), vec_at(w.dq, 3 * leg)
        put_at(b.q_target, 3 * leg, q_target)
        rate_error = sub(scale(change, b.rate_feedforward / STEP_S), dq)
        tau = add_scaled(scale(sub(q_target, q), b.kp_nm_rad), rate_error, b.kd_nm_s_rad)
        foot, jacobian, _ = foot_and_jacobian(w.geometry, leg, q)
        put_at(w.tau, 3 * leg, add_scaled(tau, rotate(jacobian, sub(target, foot)), b.cartesian_n_m))
