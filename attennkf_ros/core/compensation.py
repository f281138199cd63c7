"""The stages of step.py that feed AttenNC, apply its correction and hold the height."""

from attennkf_ros.core import output
from attennkf_ros.core.compensator import answer, choice, features, legacy_features, residual, vertical
from attennkf_ros.core.compiler.jit import kernel
from attennkf_ros.core.filter import inekf, motion
from attennkf_ros.core.ground import base_height, slope
from attennkf_ros.core.maths import lie
from attennkf_ros.core.maths.lie import vec
from attennkf_ros.core.state import State

HOLD_S = 0.5  # as long as the filter takes to settle
# Priors: a 17 degree slope, and joint zeros about a degree off.
SLOPE_SIGMA = 0.3
FORWARD_OFFSET_SIGMA = 0.015
LEFT_OFFSET_SIGMA = 0.025


@kernel
def read_network(state: State) -> None:
    """Take AttenNC's answer to the window that the step before this one completed."""
    if state.window_is_new and state.answer.active:
        if state.window.choice.active:
            choice.add_to_answer(state.window.choice, state.window.values, state.answer.values)
        answer.read(state.answer, state.params.geometry.relative_size, state.motion.upright)
        if state.window.legacy.wanted:  # a model that sees the slope has learnt the terrain that it was trained on
            state.answer.correction.drift_m_s[2] = 0.0


@kernel
def compensate(state: State, upset: bool) -> bool:
    """Apply the latest correction. True if it is held back, because the filter is recovering from trouble."""
    at_rest = state.motion.mode == motion.RESTING
    if upset:
        state.residual.hold_s = HOLD_S
    held, heading = state.residual.hold_s > 0, lie.heading(lie.mat(state.ekf.rotation))
    usable, climb_m_s = state.params.compensate and not held, state.vertical.climb_m_s
    before_world = vec(state.residual.position_world)
    correction, updated_m_s = state.answer.correction, vec(state.window.sums.velocity_update)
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
    state.vertical.added_m += state.residual.position_world[2] - before_world[2]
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
def _follow_height(state: State, held: bool) -> None:
    height, size, rotation = state.vertical, state.params.geometry.relative_size, lie.mat(state.ekf.rotation)
    correction, applied = state.answer.correction, state.residual.confidence > 0
    # A leg whose joint zero is off by a motor's turn would show a steep slope.
    vertical.predict(height, state.stance, correction, applied, held, state.joint_zeros.odd_leg > 0, size)
    tilt = vertical.false_tilt(height, state.slope, inekf.tilt_variance(state.ekf), held, state.stance.span_s)
    x, y, _ = vec(state.residual.position_world)
    origin = lie.add(output.origin_odom(state.output, state.ekf), (x, y, height.network_m))
    for leg in range(4):
        deflection = lie.rotate(rotation, vec(state.compliance.legs[leg].deflection_body))
        foot_odom = lie.add(origin, lie.sub(vec(state.feet[leg].last_world), deflection))
        vertical.follow_foot(height, state.stance, leg, foot_odom, tilt, size)
    vertical.set_rates(height, state.stance, correction, held, size)
    vertical.widen(height, state.slope, state.stance, correction, tilt, state.params.compensate, size)


@kernel
def close_window(state: State, held: bool) -> bool:
    """Write the network's input, if a window is due. True if it is."""
    window, stance, at_rest = state.window, state.stance, state.motion.mode == motion.RESTING
    complete = state.window_is_new = features.is_due(window, state.contact_due, state.dt)
    if complete:
        features.write_stance(window, state.feet, stance)
        state.residual.hold_s = max(state.residual.hold_s - stance.span_s, 0.0)
        if not state.slope.P[0, 0]:
            slope.begin(state.slope, SLOPE_SIGMA, FORWARD_OFFSET_SIGMA, LEFT_OFFSET_SIGMA)
        slope.update(state.slope, stance, SLOPE_SIGMA if held else 0.0)
        if not at_rest:
            _follow_height(state, held)
        features.write_hypotheses(window, state.feet, state.contact, state.params, held)
        if window.legacy.wanted:
            at = features.FIRST_LEGACY
            legacy_features.write(window.legacy, window.sums, stance, state.slope, window.values, at, held, at_rest)
        features.write_means(window, state.body, state.contact, state.dt)
    return complete


@kernel
def ground_normal_world(state: State) -> lie.Vec:
    return base_height.normal_world(state.slope, lie.heading(lie.mat(state.ekf.rotation)))


def set_pose(state: State, turn_world: lie.Mat, raw_rise_m: float) -> None:
    residual.set_pose(state.residual, turn_world, raw_rise_m)
    vertical.set_pose(state.vertical)
