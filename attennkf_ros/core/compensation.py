"""The stages of step.py that feed AttenNC, apply its correction and hold the height."""

from attennkf_ros.core import output
from attennkf_ros.core.compensator import answer, features, residual, vertical
from attennkf_ros.core.compiler.jit import kernel
from attennkf_ros.core.filter import inekf, motion
from attennkf_ros.core.ground import base_height, plane
from attennkf_ros.core.maths import lie
from attennkf_ros.core.maths.lie import vec
from attennkf_ros.core.state import State


@kernel
def read_network(state: State) -> None:
    """Take AttenNC's answer to the window that the step before this one completed."""
    at_rest = state.motion.mode == motion.RESTING
    if state.window_is_new:
        if state.answer.active:
            answer.read(state.answer, state.params.geometry.relative_size)
        if not at_rest:
            vertical.update(state.vertical, state.plane, state.answer.correction, state.stance.updates_m_s)


@kernel
def compensate(state: State, upset: bool) -> bool:
    """Apply the latest correction. True if it is held back, because the filter is recovering from trouble."""
    at_rest = state.motion.mode == motion.RESTING
    if upset:
        plane.hold(state.plane)
    held, heading = state.plane.hold_s > 0, lie.heading(lie.mat(state.ekf.rotation))
    usable, climb_m_s = state.params.compensate and not held, state.vertical.shortfall_m_s
    before_world = vec(state.residual.position_world)
    correction, updated_m_s = state.answer.correction, vec(state.window.velocity_update)
    residual.advance(
        state.residual,
        correction,
        climb_m_s,
        state.vertical.twist_m_s,
        updated_m_s,
        heading,
        usable,
        at_rest,
        state.dt,
    )
    if state.motion.mode == motion.STANDING:  # over minutes, the least bias of the network would add up to a walk
        residual.hold_place(state.residual, before_world)
    if state.params.level_floor and state.params.compensate:
        origin_z = output.origin_odom(state.output, state.ekf)[2]
        residual.hold_to_floor(state.residual, state.feet, origin_z, state.params.ball_radius, state.dt)
    return held


@kernel
def add_to_window(state: State) -> None:
    features.add_step(state.window, state.ekf, state.body, state.feet, state.compliance, state.params, state.dt)


@kernel
def close_window(state: State, held: bool) -> bool:
    """Write the network's input, if a window is due. True if it is."""
    complete = state.window_is_new = features.is_due(state.window, state.contact_due, state.dt)
    at_rest = state.motion.mode == motion.RESTING
    if complete:
        features.write_stance(state.window, state.feet, state.stance)
        plane.update(state.plane, state.stance, inekf.tilt_variance(state.ekf), at_rest)
        if not at_rest:
            vertical.widen(
                state.vertical, state.plane, state.stance, state.answer.correction, state.residual.confidence
            )
        features.write_hypotheses(state.window, state.feet, state.contact, state.params, held)
        features.write_features(state.window, state.plane, state.body, state.contact, state.dt)
    return complete


@kernel
def ground_normal_world(state: State) -> lie.Vec:
    return base_height.normal_world(state.plane.slope, lie.heading(lie.mat(state.ekf.rotation)))


def set_pose(state: State, turn_world: lie.Mat, raw_rise_m: float) -> None:
    residual.set_pose(state.residual, turn_world, raw_rise_m)
    vertical.set_pose(state.vertical)
