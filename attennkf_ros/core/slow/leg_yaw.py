"""The gyro's yaw rate less the legs', as a measurement for the slow-error filter and as the status of the gyro.

Two planted feet that are `arm` apart have no relative velocity. If the InEKF gives them one, `apart`, then its yaw rate
exceeds the legs' by (arm x apart)_z / |arm|^2. On the same four feet, that measures the gyro's bias. Feet that step
also twist on the ground, so there it measures the legs' own errors, and only one far beyond a healthy robot's is a
fault of the gyro.
"""

import math

from attennkf_ros.core import flags
from attennkf_ros.core.compiler.jit import kernel
from attennkf_ros.core.compiler.records import Record
from attennkf_ros.core.ground.stance import Stance
from attennkf_ros.core.maths import lie
from attennkf_ros.core.maths.lie import add, cross, dot, sub, vec
from attennkf_ros.core.slow import errors as slow
from attennkf_ros.core.slow import kalman
from attennkf_ros.core.slow.errors import SlowErrors
from attennkf_ros.core.slow.history import APPLIED
from attennkf_ros.core.slow.kalman import GYRO_SCALE, LEG_BIAS, LEG_SCALE, YAW, YAW_BIAS
from attennkf_ros.core.trust import evidence
from attennkf_ros.core.trust.evidence import Finding
from attennkf_ros.core.trust.stance_feet import MEMORY_S, STRIDES_S, StanceFeet

BLOCK_S = 0.3  # about one stance, which gives one measurement
SLIP_M_S = 0.05  # a pair that slips this fast counts half
# A block's scatter, fitted to recorded and simulated walks.
NOISE_PER_SLIP = 0.3  # on planted feet, per unit of their slip
NOISE_PER_INNOVATION = 1.0  # on stepping feet, per unit of their unreconciled speed
NOISE_RAD_S = 0.022  # and for a unit of weight
SKID = 1.25  # a skid spoils several blocks alike, so the error is this many times what the filter says
SKID_S = 3.0  # for which a skid, or setting off, can look like a bias in simulation
FAULTY_BIAS_RAD_S = 0.1  # how large a fault might be
FAULTY_SCALE = 0.3  # likewise; beyond it, the status is INVALID
# The spread of healthy legs, from those walks. It grows with the feet's unreconciled speed.
USUAL_BIAS_RAD_S = 0.004
USUAL_SCALE = 0.015
BIAS_PER_INNOVATION = 0.25
SCALE_PER_INNOVATION = 0.5  # and so does the mean, since twisting feet read a turn short
BIAS_PER_LOPSIDED_SLIP = 0.5  # the feet of a pace or a bound twist the same way with every step
TURN_MEMORY_S = 5.0  # about a corner
LEAST_TURN_RAD = 0.5  # well beyond the trunk's sway
BORNE_OUT = 2 / 3  # of a scale's fault. Chosen on simulated validation walks, with those two.
DOUBT = 0.4  # of a reading that may be the gyro's error or not, so that three sigmas cover either
LONGEST_TURN_S = 30.0  # no cart turns at one rate for longer, so the reading is then the gyro's bias


class LegYaw(Record):
    # Sums over this block. The last three are weighted.
    span_s: float
    turn_rad: float
    weight: float
    excess_rad_s: float
    slip_m_s: float
    lopsided_m_s: float  # the slip of pairs that are not diagonal, while they alone bear the robot
    planted: bool  # the block is on the same four feet
    twist_m_s: float  # a running mean of `lopsided_m_s`
    recent_turn_rad: float  # while stepping
    recent_excess_rad: float  # of that over the legs' turn
    failures: int  # of the gate, in a row
    last_reading_rad_s: float  # on planted feet
    bias_measured: bool  # ever
    doubt_rad: float  # the sigma that yaw has gained until then
    has_rested: bool  # a measurement has passed since the robot last stepped
    doubted_s: float  # still to go, for a reading that may be the gyro's bias or a turn of the ground
    ground_turns: bool
    contradicted_s: float  # for which the legs have shown another bias
    overruled: bool  # the legs have replaced the bias, and go on refining it until a rest
    bias: Finding
    scale: Finding
    H: kalman.Vector


@kernel
def _of_bias(yaw: LegYaw) -> kalman.Vector:
    yaw.H[YAW_BIAS], yaw.H[GYRO_SCALE], yaw.H[LEG_BIAS], yaw.H[LEG_SCALE] = 1.0, 0.0, 0.0, 0.0
    return yaw.H


@kernel
def _take_bias(yaw: LegYaw, errors: SlowErrors, reading_rad_s: float, variance: float) -> None:
    """Update both filters. One that the reading contradicts starts afresh from it."""
    for belief in (errors.own, errors.aided):
        if not kalman.observe(belief, _of_bias(yaw), reading_rad_s - belief.x[YAW_BIAS], variance):
            kalman.forget(belief, YAW_BIAS, reading_rad_s, variance)
    change_rad_s = errors.own.x[YAW_BIAS] - errors.setting_rad_s
    share = slow.significance(change_rad_s, errors.own.P[YAW_BIAS, YAW_BIAS])
    errors.bias_rad_s, errors.corrections[2] = errors.setting_rad_s + share * change_rad_s, 0.0
    yaw.bias_measured, yaw.bias.raised, yaw.bias.deviation = True, False, 0.0


@kernel
def measure_planted(yaw: LegYaw, errors: SlowErrors, reading_rad_s: float, variance: float) -> None:
    """Take the gyro's reading on planted feet. One that fails the gate is a new bias, or ground that turns."""
    change_rad_s, agreeing = reading_rad_s - errors.own.x[YAW_BIAS], 2 * kalman.GATE_SIGMAS**2 * variance
    steady, yaw.last_reading_rad_s = (reading_rad_s - yaw.last_reading_rad_s) ** 2 < agreeing, reading_rad_s
    unlikely = abs(reading_rad_s - errors.setting_rad_s) > 3 * kalman.YAW_BIAS_SIGMA_RAD_S
    passes = kalman.passes_gate(errors.own, _of_bias(yaw), change_rad_s, variance)
    if yaw.doubted_s > 0 and change_rad_s**2 < agreeing:
        yaw.doubted_s -= BLOCK_S
    elif not passes and unlikely and yaw.has_rested:
        slow.add_unseen(errors, 0.0, 0.0 if yaw.ground_turns else abs(change_rad_s) * BLOCK_S)
        yaw.ground_turns = True
    elif steady and passes and not (unlikely and yaw.doubted_s > 0):
        _take_bias(yaw, errors, reading_rad_s, variance)
        yaw.has_rested, yaw.doubted_s, yaw.ground_turns, yaw.overruled = True, 0.0, False, False
    elif steady:
        doubt_rad_s = DOUBT * max(abs(change_rad_s), abs(reading_rad_s - errors.setting_rad_s))
        for belief in (errors.own, errors.aided):
            kalman.forget(belief, YAW_BIAS, reading_rad_s, doubt_rad_s**2 + variance)
        errors.bias_rad_s, errors.corrections[2] = reading_rad_s, 0.0
        yaw.doubted_s, yaw.ground_turns = LONGEST_TURN_S, False


@kernel
def begin(yaw: LegYaw, errors: SlowErrors, gyro_rad_s: float, variance: float, settling_rad_s: float) -> None:
    """Take the gyro's mean at start-up. The legs are not yet compared, so the trunk may still be turning on them."""
    yaw.last_reading_rad_s = gyro_rad_s
    if abs(gyro_rad_s - errors.setting_rad_s) < 3 * kalman.YAW_BIAS_SIGMA_RAD_S:  # a larger one is doubted anyway
        variance += settling_rad_s**2
    measure_planted(yaw, errors, gyro_rad_s, variance)


@kernel
def forget_legs(errors: SlowErrors) -> None:
    kalman.forget(errors.own, LEG_BIAS, 0.0, FAULTY_BIAS_RAD_S**2)
    kalman.forget(errors.own, LEG_SCALE, 0.0, FAULTY_SCALE**2)


@kernel
def _measure_stepping(yaw: LegYaw, errors: SlowErrors, reading_rad_s: float, variance: float) -> None:
    own, rate_rad_s, applied_scale = errors.own, yaw.turn_rad / yaw.span_s, errors.history.now[APPLIED + 1]
    legs_have_changed = yaw.failures * BLOCK_S > STRIDES_S
    if own.P[LEG_BIAS, LEG_BIAS] == 0 or legs_have_changed:
        forget_legs(errors)
    own.P[LEG_BIAS, LEG_BIAS] += yaw.bias.tolerance**2 * yaw.span_s / (2 * MEMORY_S)
    own.P[LEG_SCALE, LEG_SCALE] += yaw.scale.tolerance**2 * abs(yaw.turn_rad) / (2 * math.tau)
    yaw.H[YAW_BIAS], yaw.H[GYRO_SCALE], yaw.H[LEG_BIAS], yaw.H[LEG_SCALE] = 1.0, -rate_rad_s, 1.0, rate_rad_s
    scale = own.x[LEG_SCALE] - own.x[GYRO_SCALE] + applied_scale
    innovation = reading_rad_s - own.x[YAW_BIAS] - own.x[LEG_BIAS] - scale * rate_rad_s
    yaw.failures = 0 if kalman.observe(own, yaw.H, innovation, variance) else yaw.failures + 1


@kernel
def _may_overrule(yaw: LegYaw, errors: SlowErrors) -> bool:
    """A gyro's bias is steady, so only quiet legs may overrule one that is well known."""
    return yaw.bias.sigma < 3 * (USUAL_BIAS_RAD_S + math.sqrt(errors.own.P[YAW_BIAS, YAW_BIAS]))


@kernel
def _is_borne_out(yaw: LegYaw, scale: float) -> bool:
    """By the net turn. The legs' errors keep time with the trunk's wobble, and that too passes for a scale."""
    least_rad = LEAST_TURN_RAD * (1 - min(abs(scale), 1.0) ** 2) + 1e-3  # no wobble feigns a gross fault
    net_scale = yaw.recent_excess_rad * yaw.recent_turn_rad / (yaw.recent_turn_rad**2 + least_rad**2)
    return net_scale * scale > BORNE_OUT * scale**2


@kernel
def _judge(yaw: LegYaw, errors: SlowErrors, innovation_m_s: float, may_correct: bool) -> None:
    x, P, applied = errors.own.x, errors.own.P, errors.history.now[APPLIED:]
    usual, lopsided = SCALE_PER_INNOVATION * innovation_m_s, BIAS_PER_LOPSIDED_SLIP * yaw.twist_m_s
    bias_rad_s = x[LEG_BIAS] + x[YAW_BIAS]
    error_rad_s = SKID * math.sqrt(P[LEG_BIAS, LEG_BIAS] + 2 * P[LEG_BIAS, YAW_BIAS] + P[YAW_BIAS, YAW_BIAS])
    tolerance_rad_s = math.hypot(USUAL_BIAS_RAD_S, math.hypot(BIAS_PER_INNOVATION * innovation_m_s, lopsided))
    evidence.judge(yaw.bias, bias_rad_s - applied[2], error_rad_s, tolerance_rad_s)

    # In a steady turn a bias and a scale look alike, so the scale is judged with the bias as healthy as it seems.
    spread = P[LEG_BIAS, LEG_BIAS] + tolerance_rad_s**2 + evidence.suspected(yaw.bias) ** 2
    gain = P[LEG_SCALE, LEG_BIAS] / spread
    scale = x[LEG_SCALE] - gain * x[LEG_BIAS] - x[GYRO_SCALE] + applied[1]
    error = SKID * math.sqrt(P[LEG_SCALE, LEG_SCALE] - gain * P[LEG_SCALE, LEG_BIAS])
    may_raise = yaw.scale.raised or _is_borne_out(yaw, scale - usual)
    evidence.judge(yaw.scale, scale - usual, error, math.hypot(USUAL_SCALE, math.hypot(usual, lopsided)))
    yaw.scale.raised &= may_raise
    lasts = abs(yaw.bias.deviation) > evidence.EVEN_SIGMAS * yaw.bias.sigma
    yaw.contradicted_s = yaw.contradicted_s + yaw.span_s if lasts else 0.0
    proved = yaw.bias.raised and yaw.contradicted_s > SKID_S
    if proved and may_correct and not yaw.scale.raised and _may_overrule(yaw, errors):
        for belief in (errors.own, errors.aided):  # the fault shows that its variance was too small
            belief.P[YAW_BIAS, YAW_BIAS] += FAULTY_BIAS_RAD_S**2
        _take_bias(yaw, errors, bias_rad_s, yaw.bias.sigma**2)
        kalman.forget(errors.own, LEG_BIAS, 0.0, tolerance_rad_s**2)
        yaw.overruled = True
    if yaw.overruled and not errors.corrections[2]:
        errors.bias_rad_s = x[YAW_BIAS]


@kernel
def _add_pair(yaw: LegYaw, stood: StanceFeet, leg: int, other_leg: int) -> None:
    one, other = stood.feet[leg], stood.feet[other_leg]
    arm, apart = sub(vec(one.position), vec(other.position)), sub(vec(one.velocity), vec(other.velocity))
    together, length_m2 = add(vec(one.velocity), vec(other.velocity)), arm[0] ** 2 + arm[1] ** 2 + 1e-4
    # Slip is judged by the motions that a wrong yaw rate cannot cause, or the test would favour agreement.
    slip_m_s = math.sqrt(dot(arm, apart) ** 2 / length_m2 + apart[2] ** 2 + dot(together, together) / 4)
    weight = length_m2 / (1 + (slip_m_s / SLIP_M_S) ** 2)
    yaw.weight += weight
    yaw.excess_rad_s += weight * (cross(arm, apart)[2] / length_m2 + stood.bias_rad_s)
    yaw.slip_m_s += weight * slip_m_s
    if not (stood.feet[3 - leg].share or stood.feet[3 - other_leg].share):
        yaw.lopsided_m_s += weight * slip_m_s


@kernel
def observe(
    yaw: LegYaw, errors: SlowErrors, stood: StanceFeet, stance: Stance, planted: bool, gyro_rad2_s: float, sound: bool
) -> None:
    """Take one window. `gyro_rad2_s` is the gyro's noise, and `sound` whether the legs pass their other checks."""
    if planted != yaw.planted or yaw.span_s >= BLOCK_S:
        yaw.span_s = yaw.turn_rad = yaw.weight = yaw.excess_rad_s = yaw.slip_m_s = yaw.lopsided_m_s = 0.0
    yaw.planted, yaw.span_s, yaw.turn_rad = planted, yaw.span_s + stance.span_s, yaw.turn_rad + stance.turn_rad
    for leg in range(4):
        for other in range(leg):
            if stood.feet[leg].share and stood.feet[other].share:
                _add_pair(yaw, stood, leg, other)
    if stood.stepping:
        yaw.has_rested, yaw.doubted_s, yaw.ground_turns = False, 0.0, False
        # A fault that the legs suggest but have not proved counts as far as it is likely.
        suspected_rad = evidence.suspected(yaw.scale) * stance.turn_rad
        suspected_rad += evidence.suspected(yaw.bias) * stance.span_s * _may_overrule(yaw, errors)
        errors.own.x[YAW] -= suspected_rad
        errors.aided.x[YAW] -= suspected_rad
        if not yaw.bias_measured:  # then only the legs limit the bias of a gyro that was never calibrated
            doubt_rad = DOUBT * math.hypot(yaw.bias.deviation, yaw.bias.sigma) * stance.span_s
            errors.own.P[YAW, YAW] += doubt_rad * (doubt_rad + 2 * yaw.doubt_rad)
            yaw.doubt_rad += doubt_rad
    if yaw.span_s < BLOCK_S or not yaw.weight:
        return
    reading_rad_s = yaw.excess_rad_s / yaw.weight
    variance = gyro_rad2_s / yaw.span_s
    if planted:
        twist_rad_s = yaw.turn_rad / yaw.span_s + stood.bias_rad_s - reading_rad_s  # of the trunk on its legs
        variance += (NOISE_PER_SLIP * yaw.slip_m_s / yaw.weight) ** 2 + (FAULTY_SCALE * twist_rad_s) ** 2
        measure_planted(yaw, errors, reading_rad_s, variance)
    elif stood.stepping:
        yaw.twist_m_s = lie.low_pass(yaw.twist_m_s, yaw.lopsided_m_s / yaw.weight, BLOCK_S, 2 * BLOCK_S)
        variance += (NOISE_PER_INNOVATION * stood.innovation_m_s) ** 2 + NOISE_RAD_S**2 / yaw.weight
        _measure_stepping(yaw, errors, reading_rad_s, variance)
        kept, excess_rad = 1 - yaw.span_s / TURN_MEMORY_S, (reading_rad_s - stood.bias_rad_s) * yaw.span_s
        yaw.recent_turn_rad = kept * (yaw.recent_turn_rad + yaw.turn_rad)
        yaw.recent_excess_rad = kept * (yaw.recent_excess_rad + excess_rad)
        _judge(yaw, errors, stood.worst_innovation_m_s, sound)


@kernel
def verdict(yaw: LegYaw) -> int:
    if yaw.scale.raised:
        gross = abs(yaw.scale.deviation) > FAULTY_SCALE + 2 * yaw.scale.sigma
        return flags.TURNS_CONTRADICT if gross else flags.GYRO_SCALE
    # One that stands uncorrected is from noisy legs against a well-known bias, so it needs more proof.
    return (
        flags.GYRO_BIAS
        if yaw.bias.raised and abs(yaw.bias.deviation) > SKID * kalman.GATE_SIGMAS * yaw.bias.sigma
        else 0
    )
