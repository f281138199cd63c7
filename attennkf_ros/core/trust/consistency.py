"""Checks the IMU against the stance feet, on each 20 ms window, in the heading frame.

Two planted feet that are `arm` apart have no relative velocity. If the InEKF gives them one, `apart`, then the gyro's
yaw rate is off by (arm x apart)_z / |arm|^2. Regressing that on 1 and on the yaw rate gives the gyro's bias and scale.
Regressing apart_z on the roll and pitch rates shows an IMU that is turned about z. The feet's mean position and tilt
show wrong joint signs and a tilted IMU. The tolerances are the spread of healthy recorded and simulated robots.
"""

import math
from collections.abc import Sequence
from typing import Annotated

from attennkf_ros.core import flags
from attennkf_ros.core.calibration import GYRO_SCALE, PRIOR_SIGMA
from attennkf_ros.core.compiler.jit import kernel
from attennkf_ros.core.compiler.records import Record, Vec3
from attennkf_ros.core.filter.inekf import WOBBLE_RAD
from attennkf_ros.core.ground import slope
from attennkf_ros.core.ground.stance import WHOLE_WINDOW, Stance, StanceFoot
from attennkf_ros.core.maths import lie
from attennkf_ros.core.maths.lie import add, cross, dot, put, sub, vec
from attennkf_ros.core.trust import evidence
from attennkf_ros.core.trust.evidence import Finding, Regression

STRIDE_S = 0.3  # of a fast trot
LANDED_S = 0.05  # a landing foot is fast on any ground
STEPPING_S, SWING_M_S = 0.6, 0.6  # the robot is stepping for this long after a foot has swung
SLIP_M_S = 0.05  # a pair that slips this fast counts half
# From fifty strides, for a gyro that is slightly off, down to a part of one.
TURN_MEMORY_S, ROCK_MEMORY_S, SUPPORT_MEMORY_S, INNOVATION_MEMORY_S, YAW_MEMORY_S = 15.0, 3.0, 0.7, 1.0, 0.12
STRAIGHT_RAD_S = 0.2  # slower turning shows the gyro's bias, and faster turning its scale
LEG_TWIST_RAD = 0.02  # how far the trunk can turn on its legs before the encoders show it
COMPLIANCE_M_S = 0.008  # what their compliance adds to the feet's relative climb
LEAST_REACH_M = 0.12  # folded legs say nothing of support

# For each finding: how large a fault might be, the spread of healthy robots, and what slip adds to that.
BIAS_SPREAD_RAD_S, BIAS_TOLERANCE_RAD_S, BIAS_PER_SLIP = 0.1, 0.007, 0.1
BIAS_PER_LOPSIDED_SLIP = 0.4
SCALE_SPREAD, SCALE_TOLERANCE, SCALE_PER_SLIP = 0.6, 0.02, 0.12
ROCK_SPREAD, ROCK_TOLERANCE, ROCK_PER_SCATTER = 1.5, 0.15, 0.15
MOUNT_SPREAD, MOUNT_TOLERANCE = 0.15, 0.035  # slopes; wrong joint zeros alone tilt the feet by the latter
SUPPORT_TOLERANCE_RAD = 0.2
SLIP_TOLERANCE_M_S, SLIP_PER_SPEED = 0.1, 0.1

USUAL_SCALE = (-0.01, 0.1)  # real feet twist on the ground, so legs read a turn up to a tenth short
GROSS_SCALE = 0.3  # three times what twisting feet explain; beyond it the status is INVALID
SKID_SIGMA_RAD, SKID_RAD = 0.06, 0.6  # on ice the feet turn with the trunk: what a skid hides, usually and at most
WOBBLE_DISCOUNT = 0.6  # much of the scatter in a turn is the gait's wobble, which cancels within a stride
LEAST_ROCK = 0.5  # healthy feet rock by at least this share of what the gyro implies
SWAY_MISSED = 0.6  # share of the sway that the feet must contradict, to bear out a turned IMU
HEAVY_SLIP_M_S = 0.3  # three times SLIP_TOLERANCE_M_S
TURNTABLE_LOG_ODDS = 1.5  # 4.5 to 1
BIAS_EVEN_SIGMAS, SCALE_EVEN_SIGMAS = 3.0, 1.8  # at which a fault is as likely as not; the latter beyond USUAL_SCALE
# A gyro that reads a little more than the legs is likelier sound. Beyond that, the sigma rises to half the difference.
TWIST_SHARE, TWIST_RAMP, SEEN_SCALE_SIGMAS = 0.085, 1.5, 2.0
MAX_CORRECTION_SIGMA_RAD_S = 0.018


class ConsistencyCheck(Record):
    feet: Annotated[Sequence[StanceFoot], 4]  # the last window's, judged once it is known that they stayed down
    spin: Vec3
    bias_rad_s: float  # that the filter took off the gyro's yaw rate in that window
    wobble_rad: float
    slow_yaw_rad_s: float  # without the gait's own wobble, which only bends the legs
    stepping_s: float
    velocity: Vec3  # of the trunk, over the last stride
    sway_m2_s2: float  # its horizontal change within a stride
    centre: Vec3  # of the feet
    innovation: Vec3  # the stillest foot's velocity, which the filter could not reconcile with the IMU
    innovation_m2_s2: float
    worst_innovation_m_s: float
    straight: Regression  # the gyro's yaw rate less the feet's, on 1 and the slow yaw rate
    lopsided_slip_m_s: float  # mean slip of the pairs behind that, counted only while one side or end stands alone
    turning: Regression  # the same, in turns
    rocking: Regression  # the feet's relative climb, on what the gyro implies and on that turned by a right angle
    slope: slope.Slope
    gyro_bias: Finding
    gyro_scale: Finding
    seen_scale: float  # by which the gyro turns more than the legs, healthy or not
    unseen_turn_rad: float  # what the gyro turned and the legs did not, over the evidence
    rock_along: Finding
    rock_across: Finding
    support: Finding
    mount: Finding
    slip: Finding


@kernel
def _track_motion(check: ConsistencyCheck, stance: Stance) -> None:
    dt, centre, innovation = stance.span_s, lie.ZERO, (math.inf, 0.0, 0.0)
    check.stepping_s = max(check.stepping_s - dt, 0.0)
    for leg in range(4):
        foot, now = check.feet[leg], stance.feet[leg]
        if now.share <= WHOLE_WINDOW:
            foot.stance_s = 0.0
        centre = lie.add_scaled(centre, vec(now.position), 0.25)
        if now.share == 0 or SWING_M_S * dt < lie.norm(sub(vec(now.position), vec(foot.position))) < LEAST_REACH_M:
            check.stepping_s = STEPPING_S
        if foot.stance_s > LANDED_S and lie.norm(vec(foot.velocity)) < lie.norm(innovation):
            innovation = vec(foot.velocity)
    if innovation[0] < math.inf:
        lie.low_pass_vec(check.innovation, innovation, dt, evidence.CORRELATED_S)
        check.innovation_m2_s2 = lie.low_pass(
            check.innovation_m2_s2, lie.norm(vec(check.innovation)) ** 2, dt, INNOVATION_MEMORY_S
        )
    if check.stepping_s:
        lie.low_pass_vec(check.centre, centre, dt, SUPPORT_MEMORY_S)
        check.worst_innovation_m_s = max(
            check.worst_innovation_m_s * (1 - dt / TURN_MEMORY_S), math.sqrt(check.innovation_m2_s2)
        )
    lie.low_pass_vec(check.velocity, vec(stance.velocity), dt, STRIDE_S)
    sway = sub(vec(stance.velocity), vec(check.velocity))
    check.sway_m2_s2 = lie.low_pass(check.sway_m2_s2, sway[0] ** 2 + sway[1] ** 2, dt, INNOVATION_MEMORY_S)
    turned_rad = check.wobble_rad + check.spin[2] * dt
    check.wobble_rad = lie.clamp(turned_rad, -WOBBLE_RAD, WOBBLE_RAD)
    check.slow_yaw_rad_s = lie.low_pass(check.slow_yaw_rad_s, (turned_rad - check.wobble_rad) / dt, dt, YAW_MEMORY_S)


@kernel
def _weigh_pair(check: ConsistencyCheck, yawing: Regression, leg: int, other_leg: int, dt: float) -> None:
    one, other = check.feet[leg], check.feet[other_leg]
    arm, apart = sub(vec(one.position), vec(other.position)), sub(vec(one.velocity), vec(other.velocity))
    together, spin = add(vec(one.velocity), vec(other.velocity)), vec(check.spin)
    length_m2 = arm[0] ** 2 + arm[1] ** 2 + 1e-4
    # Slip is judged by the motions that a wrong yaw rate cannot cause, or the test would favour agreement.
    slip_m2_s2 = dot(arm, apart) ** 2 / length_m2 + apart[2] ** 2 + dot(together, together) / 4
    excess_rad_s = cross(arm, apart)[2] / length_m2 + check.bias_rad_s
    weight = length_m2 / (1 + slip_m2_s2 / SLIP_M_S**2)
    evidence.add(yawing, 1.0, check.slow_yaw_rad_s, excess_rad_s, weight, dt)
    if abs(check.slow_yaw_rad_s) <= STRAIGHT_RAD_S:
        opposite_s = max(check.feet[3 - leg].stance_s, check.feet[3 - other_leg].stance_s)  # diagonally
        slip_m_s = math.sqrt(slip_m2_s2) if opposite_s <= LANDED_S else 0.0
        check.lopsided_slip_m_s += (slip_m_s - check.lopsided_slip_m_s) * weight * dt / yawing.weight_s
    if check.stepping_s:
        along, across = cross(spin, arm)[2], spin[0] * arm[0] + spin[1] * arm[1]
        evidence.add(check.rocking, along, across, (1 - LEAST_ROCK) * along - apart[2], 1.0, dt)


@kernel
def _gather(check: ConsistencyCheck, dt: float) -> None:
    in_turn = abs(check.slow_yaw_rad_s) > STRAIGHT_RAD_S
    if in_turn and not check.stepping_s:  # it is being dragged or carried
        return
    yawing = check.turning if in_turn else check.straight
    evidence.forget(yawing, dt / TURN_MEMORY_S)
    evidence.forget(check.rocking, dt / ROCK_MEMORY_S if check.stepping_s > 0 else 0.0)
    for leg in range(4):
        for other in range(leg):
            if min(check.feet[leg].stance_s, check.feet[other].stance_s) > LANDED_S:
                _weigh_pair(check, yawing, leg, other, dt)


@kernel
def _twist_rad_s(fit: Regression) -> float:
    return LEG_TWIST_RAD / (evidence.duration_s(fit) + evidence.MIN_EVIDENCE_S)


@kernel
def _judge_gyro(check: ConsistencyCheck) -> None:
    bias_rad_s, error_rad_s = evidence.solve_one(check.straight, 0, 0.0, check.bias_rad_s, BIAS_SPREAD_RAD_S)
    # The feet of a pace or a bound twist with every step, and err the same way however long they are watched.
    slip_rad_s = math.hypot(
        BIAS_PER_SLIP * check.worst_innovation_m_s, BIAS_PER_LOPSIDED_SLIP * check.lopsided_slip_m_s
    )
    tolerance_rad_s = math.hypot(BIAS_TOLERANCE_RAD_S, slip_rad_s)
    evidence.judge(check.gyro_bias, bias_rad_s, error_rad_s + _twist_rad_s(check.straight), tolerance_rad_s)

    likely_bias_rad_s = check.bias_rad_s + (bias_rad_s if check.gyro_bias.raised else 0.0)
    scale, error = evidence.solve_one(check.turning, 1, likely_bias_rad_s, 0.0, SCALE_SPREAD)
    check.seen_scale = scale
    deviation = scale - lie.clamp(scale, *USUAL_SCALE)
    rate_rad_s = max(evidence.root_mean_square(check.turning, 1), STRAIGHT_RAD_S)
    turned_rad = rate_rad_s * (evidence.duration_s(check.turning) + evidence.MIN_EVIDENCE_S)
    twist = (LEG_TWIST_RAD + (SKID_SIGMA_RAD if deviation > 0 else 0.0)) / turned_rad
    tolerance = math.hypot(SCALE_TOLERANCE, SCALE_PER_SLIP * check.worst_innovation_m_s)
    evidence.judge(check.gyro_scale, deviation, math.hypot(WOBBLE_DISCOUNT * error, twist), tolerance)
    check.unseen_turn_rad = deviation * turned_rad


@kernel
def _judge_mounting(check: ConsistencyCheck) -> None:
    found, errors, scatter_m_s = evidence.solve(check.rocking, (ROCK_SPREAD, ROCK_SPREAD))
    spurious_m_s = math.hypot(ROCK_PER_SCATTER * scatter_m_s, COMPLIANCE_M_S)
    # A turned IMU also misreads the trunk's sway. If the feet agree with that, it is the legs that rock oddly.
    borne_out = min(check.innovation_m2_s2 / (SWAY_MISSED**2 * check.sway_m2_s2 + 1e-9), 1.0)
    turned = check.rock_along.raised or check.rock_across.raised
    for k, finding in enumerate((check.rock_along, check.rock_across)):
        finding.raised = turned  # they are one fault, which stands until both are cleared
        tolerance = math.hypot(ROCK_TOLERANCE, spurious_m_s / evidence.root_mean_square(check.rocking, k))
        # Soft legs rock by more than the gyro implies, and no turn of the IMU explains more than a reversal.
        deviation = lie.clamp(found[k], -ROCK_SPREAD - LEAST_ROCK, ROCK_SPREAD if k else 0.0)
        evidence.judge(finding, borne_out * deviation, errors[k], tolerance)
    offset, variance = slope.offset_and_variance(check.slope)
    evidence.judge(check.mount, offset, math.sqrt(variance), MOUNT_TOLERANCE)


@kernel
def _judge_legs(check: ConsistencyCheck) -> None:
    x, y, z = vec(check.centre)
    aside_rad = math.atan2(math.hypot(x, y), -z) if lie.norm((x, y, z)) > LEAST_REACH_M else 0.0
    evidence.judge(check.support, aside_rad, 0.0, SUPPORT_TOLERANCE_RAD)
    tolerance_m_s = SLIP_TOLERANCE_M_S + SLIP_PER_SPEED * lie.norm(vec(check.velocity))
    evidence.judge(check.slip, math.sqrt(check.innovation_m2_s2), 0.0, tolerance_m_s)


@kernel
def observe(check: ConsistencyCheck, stance: Stance, bias_rad_s: float, at_rest: bool, moved: bool) -> None:
    """Take a window, in which the filter had this yaw bias. `moved`: the robot may have been put on other ground."""
    if check.slope.P[0, 0] == 0:
        slope.begin(check.slope, MOUNT_SPREAD, MOUNT_SPREAD, MOUNT_SPREAD)
    slope.update(check.slope, stance, MOUNT_SPREAD if moved or not check.stepping_s else 0.0)
    _track_motion(check, stance)
    if not at_rest:  # at rest the filter itself learns the bias, and there is nothing else to see
        _gather(check, stance.span_s)
    check.bias_rad_s = bias_rad_s
    put(check.spin, vec(stance.spin))
    for leg in range(4):
        kept, foot = check.feet[leg], stance.feet[leg]
        kept.stance_s = foot.stance_s if foot.share > WHOLE_WINDOW else 0.0
        put(kept.position, vec(foot.position))
        put(kept.velocity, vec(foot.velocity))
    _judge_gyro(check)
    _judge_mounting(check)
    _judge_legs(check)


@kernel
def better_bias(check: ConsistencyCheck, from_rest: bool) -> float:
    """The gyro's yaw bias as it should be taken. Legs slip, so they overrule the filter only on strong evidence."""
    found, taken_rad_s = check.gyro_bias, check.bias_rad_s
    if verdict(check) & ~(flags.GYRO_BIAS | flags.GYRO_SCALE):
        return taken_rad_s
    # A bias learnt at rest may have been a cart that turned. That needs less proof: the legs need only favour none.
    favours_none = (found.deviation**2 - (found.deviation + taken_rad_s) ** 2) / (2 * found.sigma**2)
    if from_rest and favours_none > TURNTABLE_LOG_ODDS and abs(found.deviation + taken_rad_s) < 2 * found.sigma:
        return 0.0
    return taken_rad_s + (found.deviation if found.raised and found.sigma < MAX_CORRECTION_SIGMA_RAD_S else 0.0)


@kernel
def suspected_bias_rad_s(check: ConsistencyCheck) -> float:
    """The RMS of a fault of the yaw bias that the legs suggest."""
    return evidence.suspected(check.gyro_bias, BIAS_EVEN_SIGMAS)


@kernel
def suspected_scale(check: ConsistencyCheck) -> float:
    """The RMS of a fault of the gyro's scale that the legs suggest beyond the prior, even if too small to name."""
    seen = check.seen_scale
    unnamed = (
        lie.clamp(TWIST_RAMP * (seen - TWIST_SHARE), 0.0, abs(seen) / SEEN_SCALE_SIGMAS)
        if seen > 0
        else -seen / SEEN_SCALE_SIGMAS
    )
    return math.hypot(
        math.sqrt(max(unnamed**2 - PRIOR_SIGMA[GYRO_SCALE] ** 2, 0.0)),
        evidence.suspected(check.gyro_scale, SCALE_EVEN_SIGMAS),
    )


@kernel
def bias_changed(check: ConsistencyCheck, bias_rad_s: float) -> None:
    check.bias_rad_s, check.gyro_bias.raised = bias_rad_s, False


@kernel
def verdict(check: ConsistencyCheck) -> int:
    """Flags for the likeliest cause. A gross fault explains the lesser findings that it brings with it."""
    if check.support.raised:
        return flags.LEGS_MISPLACED
    if check.rock_along.raised or check.rock_across.raised:
        return flags.IMU_TURNED
    if check.gyro_scale.raised and check.worst_innovation_m_s > HEAVY_SLIP_M_S:  # on ice the feet turn with the trunk
        return flags.LEGS_DISAGREE
    one_skid = 0 < check.unseen_turn_rad < SKID_RAD
    if check.gyro_scale.raised and abs(check.gyro_scale.deviation) > GROSS_SCALE and not one_skid:
        return flags.TURNS_CONTRADICT
    return (
        (flags.GYRO_SCALE if check.gyro_scale.raised else 0)
        | (flags.GYRO_BIAS if check.gyro_bias.raised else 0)
        | (flags.IMU_TILTED if check.mount.raised else 0)
        | (flags.LEGS_DISAGREE if check.slip.raised else 0)
    )
