"""What bears a robot other than its feet: its trunk and knees on the ground, a stand, a rope, or someone's hands."""

import math

import numpy as np

from attennkf_ros.core.compiler.jit import kernel
from attennkf_ros.core.maths import lie
from attennkf_ros.core.maths.kinematics import FRONT, LEFT, bend
from attennkf_ros.core.maths.lie import Vec, add, add_scaled, cross, rotate, scale, sub, unrotate, vec, vec_at
from attennkf_ros.sim.body import STEP_S
from attennkf_ros.sim.records import Record, layout
from attennkf_ros.sim.terrain import height

SCENES = ("stand", "hoist", "carry")
FREE, STAND, ROPE, HANDS = range(4)
HANDLING = layout(
    kind=int,
    collides=bool,  # the trunk's corners and the knees meet the ground and the stand
    place=3,  # the stand's top, the rope's end, or the hands, in the world
    velocity=3,  # of that place
    wanted_velocity=3,
    stiffness_n_m=float,
    bob_m=float,  # of the hands, at each of the carrier's steps
    bob_hz=float,
    spin_rad_s=float,  # of the carrier
    clock_s=float,
)
CORNER_M = 0.13, 0.09, -0.055  # of the trunk's underside
EYE_M = 0.0, 0.0, 0.1  # where the rope is tied
KNEE_RADIUS_M = 0.02
CONTACT_N_M, CONTACT_N_S_M, CONTACT_FRICTION = 2e4, 60.0, 0.8  # as stiff as a step of 1 ms allows


@kernel
def _contact_force(depth_m: float, velocity: Vec) -> Vec:
    if depth_m <= 0:
        return lie.ZERO
    normal_n = max(CONTACT_N_M * min(depth_m, 0.01) - CONTACT_N_S_M * velocity[2], 0.0)
    x, y, _ = lie.shortened((velocity[0], velocity[1], 0.0), CONTACT_FRICTION * normal_n / CONTACT_N_S_M)
    return -CONTACT_N_S_M * x, -CONTACT_N_S_M * y, normal_n


@kernel
def _hold(w: Record, spin: Vec) -> tuple[Vec, Vec]:
    """The force and torque of the rope or the hands."""
    h, rotation = w.handling, lie.mat(w.rotation)
    gap, slip = sub(vec(h.place), vec(w.position)), sub(vec(h.velocity), vec(w.velocity))
    damping = 0.8 * math.sqrt(h.stiffness_n_m * w.geometry.mass)
    if h.kind == ROPE:  # it only pulls, and swings as a pendulum of a metre
        eye = rotate(rotation, EYE_M)
        tension_n = max(h.stiffness_n_m * gap[2] + damping * slip[2], 0.0)
        pull = scale((gap[0] - eye[0] + 0.1 * slip[0], gap[1] - eye[1] + 0.1 * slip[1], 1.0), tension_n)
        return pull, add_scaled(cross(eye, pull), spin, -0.3)
    bob_m = h.bob_m * math.sin(2 * math.pi * h.bob_hz * h.clock_s)
    force = add_scaled(scale(add_scaled(gap, (0.4, 0.2, 1.0), bob_m), h.stiffness_n_m), slip, damping)
    upright = scale(cross(lie.transpose(rotation)[2], lie.UP), 0.03 * h.stiffness_n_m)
    return force, add_scaled(upright, sub((0.0, 0.0, h.spin_rad_s), spin), 0.003 * h.stiffness_n_m + 1)


@kernel
def support(w: Record, joint_force: Record) -> tuple[Vec, Vec]:
    """The force and torque on the trunk, in the world frame. A knee's force also loads its hip and thigh joints."""
    h, rotation, force, torque = w.handling, lie.mat(w.rotation), lie.ZERO, lie.ZERO
    spin = rotate(rotation, vec(w.gyro))
    h.clock_s += STEP_S
    lie.low_pass_vec(h.velocity, vec(h.wanted_velocity), STEP_S, 0.2)
    lie.accumulate(h.place, vec(h.velocity), STEP_S)
    if h.kind == ROPE or h.kind == HANDS:
        force, torque = _hold(w, spin)
    for leg in range(4 * h.collides):
        _, (hip, thigh, knee), axes = bend(w.geometry.legs[leg], vec_at(w.q, 3 * leg))
        for is_knee in range(2):
            arm = rotate(
                rotation, knee if is_knee else (FRONT[leg] * CORNER_M[0], LEFT[leg] * CORNER_M[1], CORNER_M[2])
            )
            x, y, z = add(vec(w.position), arm)
            floor_z = height(w.terrain, x, y) + KNEE_RADIUS_M * is_knee
            if h.kind == STAND and not is_knee:
                floor_z = max(floor_z, h.place[2])
            pressed = _contact_force(floor_z - z, add(vec(w.velocity), cross(spin, arm)))
            force, torque = add(force, pressed), add(torque, cross(arm, pressed))
            for k, joint in enumerate((hip, thigh)):
                moment = cross(sub(knee, joint), unrotate(rotation, pressed))
                joint_force[6 + 3 * leg + k] += lie.dot(axes[k], moment) * is_knee
    return force, torque


class Handler:
    """Someone who lifts the robot, holds it up for a while, and puts it down again."""

    def __init__(self, scene: str, duration_s: float, rng: np.random.Generator) -> None:
        self._kind = {"stand": STAND, "hoist": ROPE, "carry": HANDS}[scene]
        self._lift_at_s, self._lower_at_s = duration_s * rng.uniform(0.15, 0.3), duration_s * rng.uniform(0.65, 0.75)
        self._lift_m_s = rng.uniform(0.05, 0.25) if scene == "hoist" else rng.uniform(0.25, 0.7)
        self._lift_m, self._stiffness_n_m = rng.uniform(0.3, 0.6), rng.uniform(800, 5000)
        self._stepping = rng.random() < (0.4 if scene == "hoist" else 0.85)
        self._ground_z = 0.0

    def steer(self, w: Record, t: float, rng: np.random.Generator) -> None:
        h, command = w["handling"], w["command"]
        if not h["kind"] and self._lift_at_s <= t < self._lower_at_s:
            h["kind"], h["stiffness_n_m"], h["place"] = self._kind, self._stiffness_n_m, w["position"]
            h["place"][2] += CORNER_M[2] if self._kind == STAND else 0.0
            h["velocity"], self._ground_z = 0, h["place"][2]
            h["bob_hz"] = rng.uniform(1.2, 2.2)
        if not h["kind"]:
            return
        if not self._stepping:
            command["stepping"], command["velocity"] = False, 0
        risen_m, lowering = h["place"][2] - self._ground_z, t >= self._lower_at_s
        climb_m_s = -max(self._lift_m_s, 0.2) if lowering else self._lift_m_s * (risen_m < self._lift_m)
        h["wanted_velocity"][2] = climb_m_s
        if self._kind == HANDS and (lowering or risen_m < 0.2):
            h["wanted_velocity"][:2] = h["bob_m"] = h["spin_rad_s"] = 0
        elif self._kind == HANDS and rng.random() < 0.08:
            h["wanted_velocity"][:2], h["spin_rad_s"] = rng.normal(0, 0.5, 2), rng.normal(0, 0.4)
            h["bob_m"] = rng.uniform(0, 0.025)
        if lowering and risen_m < -0.03:
            h["kind"] = FREE
