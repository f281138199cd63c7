"""The stages of step.py. Each hands parts of the state to the modules that own them."""

from attennkf_ros.core import calibration, flags, output
from attennkf_ros.core.compiler.jit import kernel
from attennkf_ros.core.filter import (
    body,
    carried_motion,
    compliance,
    contact,
    feet,
    inekf,
    motion,
    recent,
    rest,
    startup,
)
from attennkf_ros.core.intake import guard
from attennkf_ros.core.maths import lie
from attennkf_ros.core.maths.lie import Vec, vec, vec_at
from attennkf_ros.core.state import State
from attennkf_ros.core.trust import bound, consistency, health, joint_zeros

ANCHOR_PERIOD_S = 2.0  # keeps the origin within a few metres; see inekf.reanchor
MAX_GAP_S, GAP_SPEED_M_S, GAP_TURN_RAD_S = 10.0, 0.1, 0.3  # what a robot may do unseen, beyond keeping its speed


@kernel
def is_fresh(state: State) -> bool:
    return state.verdict == guard.ADVANCE or state.verdict == guard.RESUME


@kernel
def read_sensors(state: State) -> None:
    resumed = state.verdict == guard.RESUME
    state.dt = 0.0 if resumed else state.guard.dt
    if resumed:
        body.forget_joints(state.body)
        rest.interrupt(state.rest)
    expected_accel = vec(state.rest.mean_accel)
    body.read_imu(state.body, state.params, state.row, state.dt, state.rest.at_rest, expected_accel)
    changed = resumed or state.guard.joints_changed
    body.read_legs(state.body, state.params, state.row, state.dt, state.guard.joints_usable, changed)
    if not resumed:
        rest.watch(state.rest, state.body, vec_at(state.ekf.x, inekf.GYRO_BIAS), state.dt)


@kernel
def start(state: State) -> None:
    startup.try_start(state.startup, state.ekf, state.body, state.params, state.rest.at_rest, state.dt)
    state.health.settle_s = 0.0 if state.rest.at_rest else health.SETTLE_S
    if state.startup.done and state.rest.at_rest:
        variance = state.params.gyro_noise**2 / state.rest.quiet_s
        calibration.measure_at_start(state.calibration, state.ekf, state.rest.mean_gyro[2], variance)


@kernel
def watch_for_interruption(state: State) -> bool:
    """True after a gap, and while the input is frozen."""
    health.watch_for_freeze(state.health, state.guard, state.body, state.ekf, state.dt)
    return state.verdict == guard.RESUME or state.health.frozen


@kernel
def reanchor(state: State) -> None:
    feet.shift_origin(state.feet, inekf.position(state.ekf))
    inekf.reanchor(state.ekf)


@kernel
def resume(state: State) -> None:
    """Nothing is known of a gap: keep the pose, plant the feet afresh, and widen the covariances."""
    reanchor(state)
    feet.lift_all(state.feet)
    contact.forget(state.contact)
    gap_s, speed_m_s = lie.clamp(state.guard.dt, 0.0, MAX_GAP_S), lie.norm(inekf.velocity(state.ekf))
    bound.add_unseen(state.bound, (speed_m_s + GAP_SPEED_M_S) * gap_s, GAP_TURN_RAD_S * gap_s)
    if state.health.settle_s < health.SETTLE_S:
        startup.loosen(state.ekf, startup.AFTER_GAP)
    state.health.settle_s = health.SETTLE_S


@kernel
def allow_for_unseen_motion(state: State) -> None:
    """Allow for motion that the legs do not show, and for samples that prove to have been lost."""
    carried_motion.watch(
        state.carried_motion,
        state.ekf,
        state.feet,
        vec(state.body.mean_accel),
        vec(state.body.mean_gyro),
        state.rest.legs_still,
        state.dt,
    )
    lost_s = state.guard.clock.unexplained_s
    if state.carried_motion.speed_m_s or lost_s > guard.MAX_STEP_S:
        unseen_m = state.carried_motion.speed_m_s * state.dt + lie.norm(inekf.velocity(state.ekf)) * lost_s
        bound.add_unseen(state.bound, unseen_m, GAP_TURN_RAD_S * lost_s)


@kernel
def _find_gravity_again(state: State) -> None:
    """After a tumble that saturated the gyro, the heading too may be anything."""
    reanchor(state)
    feet.lift_all(state.feet)
    state.calibration.feet_planted = False  # the filter's covariance starts afresh
    bound.add_unseen(state.bound, 0.0, startup.level_again(state.ekf, state.params, vec(state.rest.mean_accel)))
    state.health.settle_s = health.SETTLE_S


@kernel
def prepare_filter(state: State) -> None:
    at_rest, state.standing = state.rest.at_rest, feet.are_standing(state.feet)
    state.motion.mode = motion.RESTING if at_rest else motion.STANDING if state.standing else motion.WALKING
    bias_walk = state.params.gyro_bias_walk if at_rest else calibration.SWAYING_BIAS_WALK
    calibration.measure_on_planted_feet(
        state.calibration, state.ekf, at_rest or state.standing, bias_walk**2 * state.dt
    )
    calibration.apply(state.calibration, state.params, state.ekf, state.dt)
    if at_rest:
        rest.admit_gyro_bias(state.rest, state.ekf, state.params.gyro_noise)
        if startup.has_lost_gravity(state.ekf, vec(state.rest.mean_accel)):
            _find_gravity_again(state)
    elif not state.standing:  # on the same feet the anchor stays put, or its small errors would add up to a drift
        state.ekf.anchor_age_s += state.dt
    if state.body.legs_dt > body.LOST_JOINTS_S:
        feet.lift_all(state.feet)
    if state.ekf.anchor_age_s > ANCHOR_PERIOD_S:
        reanchor(state)


@kernel
def predict(state: State) -> None:
    ekf, dt = state.ekf, state.dt
    velocity, position = inekf.velocity(ekf), inekf.position(ekf)
    turn, noise = inekf.turn_over(ekf, vec(state.body.mean_gyro), dt), body.imu_noise(state.body, state.params, dt)
    inekf.predict(ekf, turn, inekf.without_wobble(ekf, turn), vec(state.body.mean_accel), noise, dt)
    compliance.integrate_imu(state.compliance, velocity, inekf.velocity(ekf), dt)
    moved_body = lie.unrotate(turn.after, lie.sub(inekf.position(ekf), position))
    recent.add_motion(state.body.recent, turn.angle_body, moved_body)


@kernel
def correct(state: State) -> None:
    params, at_rest = state.params, state.rest.at_rest
    body.retime_feet(state.body)
    if params.remove_leg_give:
        compliance.weigh(state.compliance, state.body, state.contact, params, state.row, at_rest)
    feet.track(state.feet, state.ekf, state.body, state.contact, state.compliance, params, at_rest)
    feet.weigh(state.feet, state.contact, params)
    feet.correct(state.feet, state.ekf, state.body, state.contact, params, at_rest, state.standing)


@kernel
def status_flags(state: State) -> int:
    found = health.input_flags(state.guard, state.body)
    if not state.startup.done:
        return found | flags.STARTING | state.startup.refusal
    found |= health.running_flags(state.health, state.guard, state.body, state.ekf)
    if state.joint_zeros.odd_leg:
        found |= flags.ODD_LEG << (state.joint_zeros.odd_leg - 1)
    return found | consistency.verdict(state.consistency) | (flags.CARRIED if state.carried_motion.moving else 0)


@kernel
def judge(state: State) -> int:
    """The flags, after this step's filtering."""
    network_failed = state.contact.failed or state.answer.failed
    health.count_time(
        state.health, state.feet, state.contact.unloaded, state.guard.clock.lag_s, network_failed, state.dt
    )
    health.watch_for_stuck(state.health, state.body, state.rest, state.row, state.dt)
    return status_flags(state)


@kernel
def is_upset(state: State, found: int) -> bool:
    """Whether the filter's motion is now too wrong to be corrected."""
    return found & ~flags.STEADY != 0 or state.health.airborne_s > health.LONGEST_FLIGHT_S


@kernel
def limit_output(state: State, start_world: Vec, found: int) -> None:
    moved_world, speed_m_s = lie.sub(inekf.position(state.ekf), start_world), lie.norm(inekf.velocity(state.ekf))
    lost, stride_scale = found & flags.LOST != 0, state.params.stride_scale
    withheld_m = output.limit(state.output, moved_world, stride_scale, speed_m_s, lost, state.dt)
    bound.add_unseen(state.bound, withheld_m, 0.0)


@kernel
def check_consistency(state: State, found: int) -> None:
    """Check the IMU against the legs over the last window."""
    stance, seen, displaced = state.stance, state.consistency, found & flags.DISPLACED != 0
    if not found & flags.NOT_COMPARABLE:
        consistency.observe(seen, stance, state.ekf.x[inekf.YAW_BIAS], state.rest.at_rest, displaced)
        if seen.stepping_s and not displaced:
            joint_zeros.observe(state.joint_zeros, stance, state.params.geometry)


@kernel
def calibrate(state: State) -> None:
    """Give the calibration what the walking legs showed in the last window."""
    constants, seen, dt = state.calibration, state.consistency, state.stance.span_s
    if constants.feet_planted:
        return
    bias_rad_s = consistency.better_bias(seen, constants.bias_is_from_rest)
    if bias_rad_s != seen.bias_rad_s:
        calibration.measure_by_legs(constants, bias_rad_s, seen.gyro_bias.sigma)
        consistency.bias_changed(seen, bias_rad_s)
    calibration.update_sigma(constants, calibration.STRIDE, 0.0, dt)
    calibration.update_sigma(constants, calibration.GYRO_SCALE, consistency.suspected_scale(seen), dt)
    calibration.update_sigma(constants, calibration.YAW_BIAS, consistency.suspected_bias_rad_s(seen), dt)


@kernel
def widen_bound(state: State) -> None:
    """Add the last window's errors to those that the covariance must cover."""
    stance, errors = state.stance, state.bound
    if state.calibration.feet_planted:
        bound.add_rest(errors, state.calibration)
    else:
        bound.add_walking(errors, state.calibration, stance, lie.heading(lie.mat(state.ekf.rotation)))
    if not state.rest.at_rest:
        learned_m_s = vec(state.answer.correction.drift_sigma_m_s)
        bound.add_slip(errors, state.consistency, stance, learned_m_s, state.residual.confidence)
