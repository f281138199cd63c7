"""The stages of step.py that judge the estimate: its status, and the errors that its covariance must cover."""

import math

from attennkf_ros.core import flags, output
from attennkf_ros.core.compiler.jit import kernel
from attennkf_ros.core.filter import body, inekf, motion
from attennkf_ros.core.filter.ride import RIDE_M_S
from attennkf_ros.core.intake import guard
from attennkf_ros.core.maths import lie
from attennkf_ros.core.maths.lie import vec
from attennkf_ros.core.slow import errors, history, leg_yaw
from attennkf_ros.core.state import State
from attennkf_ros.core.trust import consistency, health, joint_zeros, stance_feet

# What a robot may do unseen, beyond keeping its speed. Three sigmas are a fast trot and a tight turn.
UNSEEN_M_S = 0.5
UNSEEN_RAD_S = 0.3
SETTING_OFF_S = 2.0  # that it takes to reach that speed
PERIOD_S = 0.0195  # of the slow-error filter: just under a window


@kernel
def status_flags(state: State) -> int:
    found = health.input_flags(state.guard, state.body)
    if not state.startup.done:
        return found | flags.STARTING | state.startup.refusal
    found |= health.running_flags(state.health, state.guard, state.body, state.ekf, state.motion)
    if state.joint_zeros.odd_leg:
        found |= flags.ODD_LEG << (state.joint_zeros.odd_leg - 1)
    of_legs = consistency.verdict(state.consistency)
    if of_legs & (flags.MISCONFIGURED | flags.LEGS_DISAGREE):  # then the legs are no measure of the gyro
        return found | of_legs
    return found | of_legs | leg_yaw.verdict(state.leg_yaw)


@kernel
def judge(state: State) -> int:
    """The flags, after this step's filtering."""
    network_failed = state.contact.failed or state.answer.failed
    health.count_time(state.health, state.guard.clock.lag_s, network_failed, state.dt)
    health.watch_for_stuck(state.health, state.body, state.rest, state.row, state.dt)
    return status_flags(state)


@kernel
def allow_for_unseen_motion(state: State, found: int, lost_s: float, withheld_m: float) -> None:
    """Widen the covariance for all motion that the pose may not show. No samples came for `lost_s`."""
    slow, dt, mode = state.errors, state.dt, state.motion.mode
    sigma_m_s = math.sqrt(inekf.velocity_variance(state.ekf))
    speed_m_s = min(lie.norm(inekf.velocity(state.ekf)), 3 * UNSEEN_M_S)
    if found & flags.IMU_STUCK:  # it was for a while before that showed
        lost_s += dt if slow.unseen_rad else health.IMU_STUCK_S
    blind_s = max(lost_s, dt if found >= flags.FIRST_INVALID and not state.rest.at_rest else 0.0)
    slow.unseen_s += blind_s
    distance_m = (speed_m_s + UNSEEN_M_S * min(slow.unseen_s / SETTING_OFF_S, 1.0)) * blind_s or withheld_m
    if (mode == motion.AIRBORNE or found & flags.SETTLING) and not (blind_s or state.rest.at_rest):
        distance_m += sigma_m_s * dt
    if mode == motion.CARRIED or state.rest.at_rest:
        distance_m += max(state.motion.ride.speed_m_s, RIDE_M_S if mode == motion.CARRIED else 0.0) * dt
    if distance_m:
        errors.add_unseen(slow, distance_m, UNSEEN_RAD_S * lost_s)
    else:
        errors.end_unseen(slow)


@kernel
def lost_time_s(state: State) -> float:
    """Of samples that prove to have been lost, though no stamp showed a gap."""
    return state.guard.clock.unexplained_s if state.guard.clock.unexplained_s > guard.MAX_STEP_S else 0.0


@kernel
def compare_legs(state: State, found: int) -> None:
    """Check the IMU against the legs over the last window."""
    stance, stood, mode = state.stance, state.stance_feet, state.motion.mode
    if not found & flags.NOT_COMPARABLE:
        stance_feet.confirm(stood, stance, state.motion.stepping_s > 0)
        consistency.observe(state.consistency, stood, stance, found & flags.DISPLACED != 0, state.motion.upright)
        if stood.stepping and mode == motion.WALKING:
            joint_zeros.observe(state.joint_zeros, stance, state.params.geometry)
        noise_rad2_s, sound = body.gyro_noise_rad2_s(state.body, state.dt), not found & ~flags.OF_THE_GYRO
        leg_yaw.observe(state.leg_yaw, state.errors, stood, stance, state.motion.planted, noise_rad2_s, sound)
    elif found & flags.IMU_STUCK:  # it was for a while before that showed, and spoilt the comparison
        leg_yaw.forget_legs(state.errors)
    stance_feet.keep(stood, stance, state.contact, state.ekf.x[inekf.YAW_BIAS])


@kernel
def add_process_noise(state: State) -> None:
    """Give the slow-error filter the last window's white errors, and take its calibration."""
    slow, dt = state.errors, state.stance.span_s
    if not state.motion.planted or state.leg_yaw.ground_turns or state.leg_yaw.doubted_s > 0:
        slow.history.now[history.GYRO_S] += dt
        slow.history.now[history.NOISE_RAD2] += body.imu_noise(state.body, state.params, state.dt).gyro * dt
    if not state.motion.planted:
        learned_m_s, speed_m_s = state.answer.correction.drift_sigma_m_s, lie.norm(vec(state.stance.velocity))
        innovation_m_s, confidence = state.stance_feet.innovation_m_s, state.residual.confidence
        errors.add_slip(slow, speed_m_s, innovation_m_s, max(learned_m_s[0], learned_m_s[1]), confidence, dt)
    errors.calibrate(slow, state.params, state.ekf, dt)


@kernel
def follow_odom(state: State) -> None:
    """Move the slow-error filter along the pose that has just been written."""
    row, past = state.output.row, state.errors.history
    now, rotation = past.now, output.rotation_of(row)
    yaw = lie.yaw(rotation)
    now[history.YAW] = yaw + math.tau * math.floor((now[history.YAW] - yaw) / math.tau + 0.5)
    now[history.T] = row[output.T]
    lie.put_at(now, history.POSITION, lie.vec_at(row, output.CORRECTED + output.POSITION))
    lie.put_at(now, history.UP, rotation[2])
    if not past.count:
        history.keep(past)
    elif now[history.ELAPSED_S] - past.filtered[history.ELAPSED_S] > PERIOD_S:
        errors.advance(state.errors)
