"""The stages of step.py. Each hands parts of the state to the modules that own them."""

from attennkf_ros.core import error_stages, flags, output
from attennkf_ros.core.compiler.jit import kernel
from attennkf_ros.core.filter import body, compliance, contact, feet, inekf, motion, recent, rest, startup
from attennkf_ros.core.intake import guard
from attennkf_ros.core.maths import lie
from attennkf_ros.core.maths.lie import Vec, vec
from attennkf_ros.core.slow import errors, history, leg_yaw
from attennkf_ros.core.state import State
from attennkf_ros.core.trust import health

ANCHOR_PERIOD_S = 2.0  # keeps the origin within a few metres; see inekf.reanchor
LONGEST_GAP_S = 3600.0  # a longer step of the stamps is a clock that was set
RESTART_S = 5.0  # what is taken to have passed then: about a driver's restart
LONGEST_FLIGHT_S = 0.7  # a jump of 0.6 m. After longer, the robot has been carried.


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
        rest.watch(state.rest, state.body, state.dt)
        state.errors.history.now[history.ELAPSED_S] += state.dt


@kernel
def start(state: State) -> None:
    startup.try_start(state.startup, state.ekf, state.body, state.params, state.rest.at_rest, state.dt)
    state.health.settle_s = 0.0 if state.rest.at_rest else health.SETTLE_S
    if state.startup.done and state.rest.at_rest:
        variance = body.gyro_noise_rad2_s(state.body, state.dt) / state.rest.quiet_s
        settling_rad_s = state.rest.leg_motion_m_s / rest.LINK_M
        leg_yaw.begin(state.leg_yaw, state.errors, state.rest.mean_gyro[2], variance, settling_rad_s)
    if state.startup.done:
        errors.calibrate(state.errors, state.params, state.ekf, 0.0)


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
    gap_s = state.guard.dt if 0 <= state.guard.dt < LONGEST_GAP_S else RESTART_S
    state.errors.history.now[history.ELAPSED_S] += gap_s
    error_stages.allow_for_unseen_motion(state, 0, gap_s, 0.0)
    if state.health.settle_s < health.SETTLE_S:
        startup.loosen(state.ekf, startup.AFTER_GAP)
    state.health.settle_s = health.SETTLE_S


@kernel
def _find_gravity_again(state: State) -> None:
    """After a tumble that saturated the gyro, the heading too may be anything."""
    reanchor(state)
    feet.lift_all(state.feet)
    errors.add_unseen(state.errors, 0.0, startup.level_again(state.ekf, state.params, vec(state.rest.mean_accel)))
    state.health.settle_s = health.SETTLE_S


@kernel
def decide_motion(state: State) -> None:
    motion.overrule_contact(state.motion, state.contact, state.ekf, state.body, state.params)
    unloaded, turns = state.contact.unloaded, state.leg_yaw.ground_turns
    motion.decide(state.motion, state.rest, state.feet, state.ekf, state.body, state.params, unloaded, turns, state.dt)


@kernel
def recover_at_rest(state: State) -> None:
    """Rest shows the gyro's bias and gravity directly, which rescues a filter that the legs could not."""
    if state.rest.at_rest:
        startup.admit_gyro_bias(state.ekf, vec(state.rest.mean_gyro), state.rest.quiet_s, state.params.gyro_noise)
        if startup.has_lost_gravity(state.ekf, vec(state.rest.mean_accel)):
            _find_gravity_again(state)


@kernel
def lift_unseen_feet(state: State) -> None:
    if state.body.legs_dt > body.LOST_JOINTS_S:
        feet.lift_all(state.feet)


@kernel
def keep_origin_near(state: State) -> None:
    if not state.motion.planted:  # on the same feet the anchor stays put, or its small errors would add up to a drift
        state.ekf.anchor_age_s += state.dt
    if state.ekf.anchor_age_s > ANCHOR_PERIOD_S:
        reanchor(state)


@kernel
def predict(state: State) -> None:
    ekf, dt = state.ekf, state.dt
    velocity, position = inekf.velocity(ekf), inekf.position(ekf)
    turn, noise = inekf.turn_over(ekf, vec(state.body.mean_gyro), dt), body.imu_noise(state.body, state.params, dt)
    inekf.predict(ekf, turn, inekf.without_wobble(ekf, turn), vec(state.body.mean_accel), noise, dt)
    lie.accumulate_at(ekf.x, inekf.VELOCITY, lie.rotate(turn.after, vec(state.body.released_m_s)), 1.0)
    if state.leg_yaw.ground_turns:
        inekf.turn_footholds(ekf, lie.rotate(turn.after, turn.angle_body)[2])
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
    feet.correct(state.feet, state.ekf, state.body, state.contact, params, at_rest, state.motion.planted)


@kernel
def is_upset(state: State, found: int) -> bool:
    """Whether the filter's motion is now too wrong, or too unlike any gait, to be corrected."""
    return found & ~flags.STEADY != 0 or state.motion.airborne_s > LONGEST_FLIGHT_S


@kernel
def limit_output(state: State, start_world: Vec, found: int) -> None:
    moved_world, speed_m_s = lie.sub(inekf.position(state.ekf), start_world), lie.norm(inekf.velocity(state.ekf))
    lost, stride_scale = found & flags.LOST != 0, state.params.stride_scale
    withheld_m = output.limit(state.output, moved_world, stride_scale, speed_m_s, lost, state.dt)
    error_stages.allow_for_unseen_motion(state, found, error_stages.lost_time_s(state), withheld_m)
