"""The last stage of a step: it gathers the estimate from the state, for output.py to write."""

from attennkf_ros.core import compensation, error_stages, flags, map_pose, output, stages
from attennkf_ros.core.compensator import answer
from attennkf_ros.core.compiler.jit import kernel
from attennkf_ros.core.ground import base_height
from attennkf_ros.core.intake import guard
from attennkf_ros.core.maths.lie import vec
from attennkf_ros.core.state import State

VELOCITY_PER_INNOVATION = 0.5  # the share of the feet's unreconciled speed that is taken for an error of the velocity


@kernel
def write_motion(state: State, ahead_s: float) -> None:
    innovation_m_s = 0.0 if state.motion.planted else state.stance_feet.innovation_m_s
    sigma_m_s = max(VELOCITY_PER_INNOVATION * innovation_m_s, state.motion.ride.speed_m_s)
    output.write_motion(state.output, state.ekf, state.residual, vec(state.body.gyro), state.params, ahead_s)
    error_stages.follow_odom(state)
    output.write_pose_covariance(
        state.output, state.ekf, state.errors, state.vertical, state.consistency.false_climb_m, ahead_s
    )
    output.write_twist_covariance(state.output, state.ekf, state.residual, state.body.gyro_change, sigma_m_s, ahead_s)
    output.add_systematic_twist_variance(state.output, state.errors, state.ekf, vec(state.rest.accel))


@kernel
def write_controller_state(state: State) -> None:
    imu_base, dt = vec(state.params.imu_position), state.dt if stages.is_fresh(state) else 0.0
    normal = compensation.ground_normal_world(state)
    base_height.track_false_climb(state.base_height, state.feet, state.ekf, state.rest.carried, dt)
    clearance_m = base_height.clearance_m(state.base_height, state.feet, state.ekf, state.body, imu_base, normal, dt)
    seen_m = (clearance_m + state.params.ball_radius) / normal[2]
    base_height.update(state.base_height, seen_m, state.output.row[output.RAW + output.VELOCITY_WORLD + 2], dt)
    output.write_controller_state(state.output, state.ekf, state.body, imu_base, state.base_height.height_m, normal)


@kernel
def _write_feet(state: State) -> None:
    row, learned = state.output.row, state.answer.correction.slip_level
    for leg in range(4):
        down = state.contact.feet[leg].down and not state.contact.unloaded
        is_learned = state.residual.confidence > 0 and learned[leg] != answer.NO_SLIP_LEVEL and not state.rest.at_rest
        slip_level = learned[leg] if is_learned else state.feet[leg].slip_level
        row[output.CONTACT + leg], row[output.SLIP + leg] = down, slip_level if down else 0.0
        row[output.CONTACT_LOGIT + leg] = state.contact.feet[leg].logit


@kernel
def write_estimate(state: State) -> None:
    row, found, answered = (
        state.output.row,
        error_stages.status_flags(state),
        state.verdict != guard.DROP and state.guard.stamp_is_new,
    )
    row[output.FLAGS], row[output.ACCEPTED] = found, answered
    if not (answered and state.startup.done):
        return
    row[output.T], row[output.CONFIDENCE] = state.guard.stamp_s, state.residual.confidence
    _write_feet(state)
    ahead_s = state.guard.clock.lag_s + (0.0 if stages.is_fresh(state) else state.guard.dt)
    write_motion(state, 0.0 if found >= flags.FIRST_INVALID else ahead_s)
    write_controller_state(state)
    if state.errors.has_source:
        map_pose.write(state.map_frame, state.errors, row)
