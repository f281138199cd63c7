"""The compiled work on either side of each MuJoCo step: control, contact and recording."""

import numpy as np

from attennkf_ros.core.arrays import Array
from attennkf_ros.core.compiler.jit import entry, kernel
from attennkf_ros.core.maths import lie
from attennkf_ros.core.maths.kinematics import Geometry, calf_rotation, foot_and_jacobian
from attennkf_ros.core.maths.lie import add, add_scaled, clamp, cross, put, put_at, rotate, scale, unrotate, vec, vec_at
from attennkf_ros.sim import blind, ground, handling
from attennkf_ros.sim.body import STEP_S
from attennkf_ros.sim.gait import COMMAND, GAIT, control, smooth_command
from attennkf_ros.sim.records import Record, layout
from attennkf_ros.sim.terrain import TERRAIN, smooth_height, surface_normal

WORLD = layout(
    geometry=Geometry.dtype,
    terrain=TERRAIN,
    gait=GAIT,
    blind=blind.BLIND,
    command=COMMAND,
    handling=handling.HANDLING,
    rubber=ground.RUBBER,
    footholds=np.dtype((ground.FOOTHOLD, 4)),
    joint_friction=float,
    use_pads=bool,
    use_targets=bool,  # joint PD towards q_target, for a learned policy
    kp_nm_rad=float,
    kd_nm_s_rad=float,
    q_target=12,
    position=3,
    rotation=9,
    velocity=3,
    mean_velocity=3,
    gyro=3,
    q=12,
    dq=12,
    tau=12,
)
# The true state at one instant. Velocity is in the world frame, gyro and accel in the base frame.
TRUTH = layout(position=3, xyzw=4, velocity=3, gyro=3, accel=3, q=12, dq=12, tau=12, force=4, slip=4)
BELLY_M = 0.1  # the trunk's height when it lies on its folded legs


@kernel
def _trunk_force(w: Record) -> lie.Vec:
    """Pushes, a leash, the belly on the ground, and the hands that carry the robot."""
    force = add(vec(w.command.push_n), vec(w.command.pull_n))
    if w.command.leash_n_m:
        taut = (w.command.leash_end[0] - w.position[0], w.command.leash_end[1] - w.position[1], 0.0)
        damping = np.sqrt(w.command.leash_n_m * w.geometry.mass)
        force = add_scaled(add_scaled(force, taut, w.command.leash_n_m), (w.velocity[0], w.velocity[1], 0.0), -damping)
    depth = smooth_height(w.terrain, w.position[0], w.position[1]) + BELLY_M - w.position[2]
    if depth > 0:
        force = add_scaled(add_scaled(force, lie.UP, 3e4 * depth), vec(w.velocity), -600 * min(depth / 0.002, 1.0))
    if w.command.carried:
        lift_n = w.geometry.mass * lie.GRAVITY_M_S2 + 500 * (depth + 0.5)
        force = add_scaled(add_scaled(force, lie.UP, lift_n), vec(w.velocity), -60.0)
    return force


@entry
def before_step(
    worlds: Array,
    rows: Array,
    index: int,
    qpos: Array,
    qvel: Array,
    joint_force: Array,
    body_force: Array,
    pads: Array,
    pad_wxyz: Array,
    friction: Array,
) -> None:
    """Record the state, then set every force for the coming step."""
    w, row = worlds[0], rows[index]
    half = (qpos[4], qpos[5], qpos[6])
    rotation = lie.series(half, 2 * qpos[3], 2.0)
    position, velocity, gyro = vec(qpos), vec(qvel), vec_at(qvel, 3)
    lie.put_mat(w.rotation, rotation)
    for k in range(3):
        w.position[k] = row.position[k] = position[k]
        w.velocity[k] = row.velocity[k] = velocity[k]
        w.gyro[k] = row.gyro[k] = gyro[k]
        row.xyzw[k] = half[k]
    row.xyzw[3] = qpos[3]
    lie.low_pass_vec(w.mean_velocity, velocity, STEP_S, 0.05)
    for j in range(12):
        w.q[j] = row.q[j] = qpos[7 + j]
        w.dq[j] = row.dq[j] = qvel[6 + j]

    torque = lie.ZERO
    if not w.use_targets:
        smooth_command(w.gait, w.command)
        if w.blind.family == blind.SIGHTED:
            torque = control(w)
        else:
            blind.control(w)
    for j in range(12):
        if w.use_targets:
            w.tau[j] = w.kp_nm_rad * (w.q_target[j] - w.q[j]) - w.kd_nm_s_rad * w.dq[j]
        limit = 35.55 if j % 3 == 2 else 23.7
        row.tau[j] = clamp(w.tau[j], -limit, limit)
        loss = w.joint_friction * (1.0 if j % 3 == 2 else 0.3)  # MuJoCo's frictionloss would double the run time
        joint_force[6 + j] = row.tau[j] - loss * clamp(w.dq[j] / 0.2, -1.0, 1.0)
    if w.command.carried:
        torque = add_scaled(scale(cross(lie.transpose(rotation)[2], lie.UP), 20.0), rotate(rotation, gyro), -2.0)
    held_force, held_torque = handling.support(w, joint_force)
    put(body_force[1], add(_trunk_force(w), held_force))
    put_at(body_force[1], 3, add(torque, held_torque))

    radius = w.geometry.foot_radius
    for leg in range(4):
        f, dq = w.footholds[leg], vec_at(w.dq, 3 * leg)
        foot, jacobian, axes = foot_and_jacobian(w.geometry, leg, vec_at(w.q, 3 * leg))
        centre = add(position, rotate(rotation, foot))
        normal = surface_normal(w.terrain, centre[0])
        centre_velocity = add(velocity, rotate(rotation, add(cross(gyro, foot), unrotate(jacobian, dq))))
        spin = rotate(rotation, add(gyro, calf_rotation(axes, dq)))
        sole = add_scaled(centre_velocity, cross(spin, normal), -radius)
        row.slip[leg] = lie.norm(sole)
        if w.terrain.solid:
            continue
        floor_z = ground.yield_ground(f, w.terrain, centre, radius, lie.norm((sole[0], sole[1], 0.0)))
        if w.use_pads:
            put(pads[leg], (centre[0], centre[1], floor_z))
            if w.terrain.is_ramp:  # MuJoCo normalises it
                pad_wxyz[leg, 0], pad_wxyz[leg, 1], pad_wxyz[leg, 2] = 1 + normal[2], -normal[1], normal[0]
            friction[leg, 0] = friction[leg, 1] = f.friction
        else:
            force = ground.rubber_force(f, w.rubber, normal, radius - (centre[2] - floor_z) * normal[2], sole)
            put(body_force[5 + 4 * leg], force)
            put_at(body_force[5 + 4 * leg], 3, cross(scale(normal, -radius), force))


@entry
def after_step(worlds: Array, rows: Array, index: int, sensors: Array) -> None:
    """After mj_step the sensors still describe the state before it, which is this row's."""
    w, row = worlds[0], rows[index]
    put(row.accel, vec(sensors))
    for leg in range(4):
        if w.use_pads:
            w.footholds[leg].force_n = sensors[3 + leg]
        row.force[leg] = w.footholds[leg].force_n


@entry
def seed_ground(seed: int) -> None:
    np.random.seed(seed)
