"""The stance feet as a witness of turning, rocking, support and climb, independent of the IMU.

It runs on the 50 Hz frames. Vectors are in the heading frame. The tolerances are the spread of healthy recorded and
simulated robots.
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
from attennkf_ros.core.ground.stance import WHOLE_FRAME, Stance, StanceFoot
from attennkf_ros.core.maths import lie
from attennkf_ros.core.maths.lie import add, cross, dot, put, sub, vec
from attennkf_ros.core.trust import evidence
from attennkf_ros.core.trust.evidence import Finding, Regression

STRIDE_S = 0.3
LANDED_S = 0.05  # a landing foot is fast on any ground
STEPPING_S, SWING_M_S = 0.6, 0.6  # the robot is stepping for this long after a foot has swung
SLIP_M_S = 0.05  # a pair that slips this fast counts half
TURN_MEMORY_S, ROCK_MEMORY_S, SUPPORT_MEMORY_S, MISS_MEMORY_S, YAW_MEMORY_S = 15.0, 3.0, 0.7, 1.0, 0.12
STRAIGHT_RAD_S = 0.2  # slower turning shows the gyro's bias, and faster turning its scale
LEG_TWIST_RAD = 0.02  # how far the trunk can turn on its legs before the encoders show it
LEG_GIVE_M_S = 0.008  # what their give adds to the feet's relative climb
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
GROSS_SCALE = 0.3
SKID_SIGMA_RAD, SKID_RAD = 0.06, 0.6  # on ice the feet turn with the trunk: what a skid hides, usually and at most
WOBBLE_DISCOUNT = 0.6  # much of the scatter in a turn is the gait's wobble, which cancels within a stride
LEAST_ROCK = 0.5  # healthy feet rock by at least this share of what the gyro implies
SWAY_MISSED = 0.6
HEAVY_SLIP_M_S = 0.3
CART_LOG_ODDS = 1.5
BIAS_EVEN_SIGMAS, SCALE_EVEN_SIGMAS = 3.0, 1.8  # at which a fault is as likely as not; the latter beyond USUAL_SCALE
# A gyro that reads a little more than the legs is likelier sound. Beyond that, the sigma rises to half the difference.
TWIST_SHARE, TWIST_RAMP, SEEN_SCALE_SIGMAS = 0.085, 1.5, 2.0
MAX_CORRECTION_SIGMA_RAD_S = 0.018


class Witness(Record):
    feet: Annotated[Sequence[StanceFoot], 4]  # the last frame's, judged once it is known that they stayed down
    spin: Vec3
    bias_rad_s: float  # that the filter took off the gyro's yaw rate in that frame
    wobble_rad: float
    slow_yaw_rad_s: float  # without the gait's own wobble, which only bends the legs
    stepping_s: float
    velocity: Vec3  # of the trunk, over the last stride
    sway_m2_s2: float  # its horizontal change within a stride
    centre: Vec3  # of the feet
    miss: Vec3  # the stillest foot's velocity, which the filter could not reconcile with the IMU
    miss_m2_s2: float
    worst_miss_m_s: float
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
def _follow_motion(witness: Witness, stance: Stance) -> None:
    dt, centre, miss = stance.span_s, lie.ZERO, (math.inf, 0.0, 0.0)
    witness.stepping_s = max(witness.stepping_s - dt, 0.0)
    for leg in range(4):
        foot, now = witness.feet[leg], stance.feet[leg]
        foot.stance_s *= now.share > WHOLE_FRAME
        centre = lie.add_scaled(centre, vec(now.position), 0.25)
        if now.share == 0 or SWING_M_S * dt < lie.norm(sub(vec(now.position), vec(foot.position))) < LEAST_REACH_M:
            witness.stepping_s = STEPPING_S
        if foot.stance_s > LANDED_S and lie.norm(vec(foot.velocity)) < lie.norm(miss):
            miss = vec(foot.velocity)
    if miss[0] < math.inf:
        lie.follow_vec(witness.miss, miss, dt, evidence.CORRELATED_S)
        witness.miss_m2_s2 = lie.follow(witness.miss_m2_s2, lie.norm(vec(witness.miss)) ** 2, dt, MISS_MEMORY_S)
    if witness.stepping_s:
        lie.follow_vec(witness.centre, centre, dt, SUPPORT_MEMORY_S)
        witness.worst_miss_m_s = max(witness.worst_miss_m_s * (1 - dt / TURN_MEMORY_S), math.sqrt(witness.miss_m2_s2))
    lie.follow_vec(witness.velocity, vec(stance.velocity), dt, STRIDE_S)
    sway = sub(vec(stance.velocity), vec(witness.velocity))
    witness.sway_m2_s2 = lie.follow(witness.sway_m2_s2, sway[0] ** 2 + sway[1] ** 2, dt, MISS_MEMORY_S)
    turned_rad = witness.wobble_rad + witness.spin[2] * dt
    witness.wobble_rad = lie.clamp(turned_rad, -WOBBLE_RAD, WOBBLE_RAD)
    witness.slow_yaw_rad_s = lie.follow(
        witness.slow_yaw_rad_s, (turned_rad - witness.wobble_rad) / dt, dt, YAW_MEMORY_S
    )


@kernel
def _weigh_pair(witness: Witness, yawing: Regression, leg: int, other_leg: int, dt: float) -> None:
    one, other = witness.feet[leg], witness.feet[other_leg]
    arm, apart = sub(vec(one.position), vec(other.position)), sub(vec(one.velocity), vec(other.velocity))
    together, spin = add(vec(one.velocity), vec(other.velocity)), vec(witness.spin)
    length_m2 = arm[0] ** 2 + arm[1] ** 2 + 1e-4
    # Slip is judged by the motions that a wrong yaw rate cannot cause, or the test would favour agreement.
    slip_m2_s2 = dot(arm, apart) ** 2 / length_m2 + apart[2] ** 2 + dot(together, together) / 4
    excess_rad_s = cross(arm, apart)[2] / length_m2 + witness.bias_rad_s
    weight = length_m2 / (1 + slip_m2_s2 / SLIP_M_S**2)
    evidence.add(yawing, 1.0, witness.slow_yaw_rad_s, excess_rad_s, weight, dt)
    if abs(witness.slow_yaw_rad_s) <= STRAIGHT_RAD_S:
        opposite_s = max(witness.feet[3 - leg].stance_s, witness.feet[3 - other_leg].stance_s)  # diagonally
        slip_m_s = math.sqrt(slip_m2_s2) * (opposite_s <= LANDED_S)
        witness.lopsided_slip_m_s += (slip_m_s - witness.lopsided_slip_m_s) * weight * dt / yawing.weight_s
    if witness.stepping_s:
        along, across = cross(spin, arm)[2], spin[0] * arm[0] + spin[1] * arm[1]
        evidence.add(witness.rocking, along, across, (1 - LEAST_ROCK) * along - apart[2], 1.0, dt)


@kernel
def _gather(witness: Witness, dt: float) -> None:
    in_turn = abs(witness.slow_yaw_rad_s) > STRAIGHT_RAD_S
    if in_turn and not witness.stepping_s:  # it is being dragged or carried
        return
    yawing = witness.turning if in_turn else witness.straight
    evidence.forget(yawing, dt / TURN_MEMORY_S)
    evidence.forget(witness.rocking, dt / ROCK_MEMORY_S * (witness.stepping_s > 0))
    for leg in range(4):
        for other in range(leg):
            if min(witness.feet[leg].stance_s, witness.feet[other].stance_s) > LANDED_S:
                _weigh_pair(witness, yawing, leg, other, dt)


@kernel
def _twist_rad_s(fit: Regression) -> float:
    return LEG_TWIST_RAD / (evidence.duration_s(fit) + evidence.MIN_EVIDENCE_S)


@kernel
def _judge_gyro(witness: Witness) -> None:
    bias_rad_s, error_rad_s = evidence.solve_one(witness.straight, 0, 0.0, witness.bias_rad_s, BIAS_SPREAD_RAD_S)
    # The feet of a pace or a bound twist with every step, and err the same way however long they are watched.
    slip_rad_s = math.hypot(BIAS_PER_SLIP * witness.worst_miss_m_s, BIAS_PER_LOPSIDED_SLIP * witness.lopsided_slip_m_s)
    tolerance_rad_s = math.hypot(BIAS_TOLERANCE_RAD_S, slip_rad_s)
    evidence.judge(witness.gyro_bias, bias_rad_s, error_rad_s + _twist_rad_s(witness.straight), tolerance_rad_s)

    likely_bias_rad_s = witness.bias_rad_s + bias_rad_s * witness.gyro_bias.raised
    scale, error = evidence.solve_one(witness.turning, 1, likely_bias_rad_s, 0.0, SCALE_SPREAD)
    witness.seen_scale = scale
    deviation = scale - lie.clamp(scale, *USUAL_SCALE)
    rate_rad_s = max(evidence.root_mean_square(witness.turning, 1), STRAIGHT_RAD_S)
    turned_rad = rate_rad_s * (evidence.duration_s(witness.turning) + evidence.MIN_EVIDENCE_S)
    twist = (LEG_TWIST_RAD + SKID_SIGMA_RAD * (deviation > 0)) / turned_rad
    tolerance = math.hypot(SCALE_TOLERANCE, SCALE_PER_SLIP * witness.worst_miss_m_s)
    evidence.judge(witness.gyro_scale, deviation, math.hypot(WOBBLE_DISCOUNT * error, twist), tolerance)
    witness.unseen_turn_rad = deviation * turned_rad


@kernel
def _judge_mounting(witness: Witness) -> None:
    found, errors, scatter_m_s = evidence.solve(witness.rocking, (ROCK_SPREAD, ROCK_SPREAD))
    spurious_m_s = math.hypot(ROCK_PER_SCATTER * scatter_m_s, LEG_GIVE_M_S)
    # A turned IMU also misreads the trunk's sway. If the feet agree with that, it is the legs that rock oddly.
    borne_out = min(witness.miss_m2_s2 / (SWAY_MISSED**2 * witness.sway_m2_s2 + 1e-9), 1.0)
    turned = witness.rock_along.raised or witness.rock_across.raised
    for k, finding in enumerate((witness.rock_along, witness.rock_across)):
        finding.raised = turned  # they are one fault, which stands until both are cleared
        tolerance = math.hypot(ROCK_TOLERANCE, spurious_m_s / evidence.root_mean_square(witness.rocking, k))
        # Soft legs rock by more than the gyro implies, and no turn of the IMU explains more than a reversal.
        deviation = lie.clamp(found[k], -ROCK_SPREAD - LEAST_ROCK, ROCK_SPREAD * k)
        evidence.judge(finding, borne_out * deviation, errors[k], tolerance)
    offset, variance = slope.offset_and_variance(witness.slope)
    evidence.judge(witness.mount, offset, math.sqrt(variance), MOUNT_TOLERANCE)


@kernel
def _judge_legs(witness: Witness) -> None:
    x, y, z = vec(witness.centre)
    aside_rad = math.atan2(math.hypot(x, y), -z) * (lie.norm((x, y, z)) > LEAST_REACH_M)
    evidence.judge(witness.support, aside_rad, 0.0, SUPPORT_TOLERANCE_RAD)
    tolerance_m_s = SLIP_TOLERANCE_M_S + SLIP_PER_SPEED * lie.norm(vec(witness.velocity))
    evidence.judge(witness.slip, math.sqrt(witness.miss_m2_s2), 0.0, tolerance_m_s)


@kernel
def observe(witness: Witness, stance: Stance, bias_rad_s: float, at_rest: bool, moved: bool) -> None:
    """Take a frame, in which the filter had this yaw bias. `moved`: the robot may have been put on other ground."""
    if witness.slope.P[0, 0] == 0:
        slope.begin(witness.slope, MOUNT_SPREAD, MOUNT_SPREAD, MOUNT_SPREAD)
    slope.update(witness.slope, stance, MOUNT_SPREAD * (moved or not witness.stepping_s))
    _follow_motion(witness, stance)
    if not at_rest:  # at rest the filter itself learns the bias, and there is nothing else to see
        _gather(witness, stance.span_s)
    witness.bias_rad_s = bias_rad_s
    put(witness.spin, vec(stance.spin))
    for leg in range(4):
        kept, foot = witness.feet[leg], stance.feet[leg]
        kept.stance_s = foot.stance_s * (foot.share > WHOLE_FRAME)
        put(kept.position, vec(foot.position))
        put(kept.velocity, vec(foot.velocity))
    _judge_gyro(witness)
    _judge_mounting(witness)
    _judge_legs(witness)


@kernel
def better_bias(witness: Witness, from_rest: bool) -> float:
    """The gyro's yaw bias as it should be taken. Legs slip, so they overrule the filter only on strong evidence."""
    found, taken_rad_s = witness.gyro_bias, witness.bias_rad_s
    if verdict(witness) & ~(flags.GYRO_BIAS | flags.GYRO_SCALE):
        return taken_rad_s
    # A bias learnt at rest may have been a cart that turned. That needs less proof: the legs need only favour none.
    favours_none = (found.deviation**2 - (found.deviation + taken_rad_s) ** 2) / (2 * found.sigma**2)
    if from_rest and favours_none > CART_LOG_ODDS and abs(found.deviation + taken_rad_s) < 2 * found.sigma:
        return 0.0
    return taken_rad_s + found.deviation * (found.raised and found.sigma < MAX_CORRECTION_SIGMA_RAD_S)


@kernel
def suspected_bias_rad_s(witness: Witness) -> float:
    """The RMS of a fault of the yaw bias that the legs suggest."""
    return evidence.suspected(witness.gyro_bias, BIAS_EVEN_SIGMAS)


@kernel
def suspected_scale(witness: Witness) -> float:
    """The RMS of a fault of the gyro's scale that the legs suggest beyond the prior, even if too small to name."""
    seen = witness.seen_scale
    unnamed = (
        lie.clamp(TWIST_RAMP * (seen - TWIST_SHARE), 0.0, abs(seen) / SEEN_SCALE_SIGMAS)
        if seen > 0
        else -seen / SEEN_SCALE_SIGMAS
    )
    return math.hypot(
        math.sqrt(max(unnamed**2 - PRIOR_SIGMA[GYRO_SCALE] ** 2, 0.0)),
        evidence.suspected(witness.gyro_scale, SCALE_EVEN_SIGMAS),
    )


@kernel
def bias_changed(witness: Witness, bias_rad_s: float) -> None:
    witness.bias_rad_s, witness.gyro_bias.raised = bias_rad_s, False


@kernel
def verdict(witness: Witness) -> int:
    """Flags for the likeliest cause. A gross fault explains the lesser findings that it brings with it."""
    if witness.support.raised:
        return flags.LEGS_MISPLACED
    if witness.rock_along.raised or witness.rock_across.raised:
        return flags.IMU_TURNED
    if witness.gyro_scale.raised and witness.worst_miss_m_s > HEAVY_SLIP_M_S:  # on ice the feet turn with the trunk
        return flags.LEGS_DISAGREE
    one_skid = 0 < witness.unseen_turn_rad < SKID_RAD
    if witness.gyro_scale.raised and abs(witness.gyro_scale.deviation) > GROSS_SCALE and not one_skid:
        return flags.TURNS_CONTRADICT
    return (
        flags.GYRO_SCALE * witness.gyro_scale.raised
        | flags.GYRO_BIAS * witness.gyro_bias.raised
        | flags.IMU_TILTED * witness.mount.raised
        | flags.LEGS_DISAGREE * witness.slip.raised
    )
