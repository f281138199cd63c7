"""The stance feet as a witness of turning, rocking, support and climb, independent of the IMU.

It runs on the 50 Hz frames. Vectors are in the heading frame. The tolerances are the spread of healthy recorded and
simulated robots.
"""

import math
from collections.abc import Sequence
from typing import Annotated

from attennkf_ros import status
from attennkf_ros.compensator import slope
from attennkf_ros.compensator.stance import Stance, StanceFoot
from attennkf_ros.filter import lie
from attennkf_ros.filter.inekf import WOBBLE_RAD
from attennkf_ros.filter.lie import add, cross, dot, put, sub, vec
from attennkf_ros.jit import kernel
from attennkf_ros.records import Record, Vec3
from attennkf_ros.trust import evidence
from attennkf_ros.trust.evidence import Finding, Regression

LANDED_S = 0.05  # a landing foot is fast on any ground
STEPPING_S = 0.6  # since a foot last swung
SLIP_M_S = 0.05  # a pair that slips this fast counts half
TURN_MEMORY_S, ROCK_MEMORY_S, SUPPORT_MEMORY_S, MISS_MEMORY_S = 15.0, 3.0, 0.7, 1.0

BIAS_SPREAD_RAD_S, BIAS_TOLERANCE_RAD_S = 0.1, 0.007
SCALE_SPREAD, SCALE_TOLERANCE = 0.6, 0.02
WOBBLE_S = 0.12
USUAL_SCALE = (-0.01, 0.1)  # real feet twist on the ground, so legs read a turn up to a tenth short
BIAS_PER_SLIP, SCALE_PER_SLIP = 0.1, 0.12  # part of any slip is systematic
LEG_TWIST_RAD = 0.02  # how far the trunk can turn on its legs before the encoders show it
ROCK_PER_SCATTER = 0.15
CART_LOG_ODDS, MAX_CORRECTION_SIGMA_RAD_S = 1.5, 0.015
MAX_BIAS_RAD_S = 0.15
GROSS_SCALE = 0.3
ROCK_SPREAD, ROCK_TOLERANCE, LEAST_ROCK = (
    1.5,
    0.15,
    0.5,
)  # healthy feet rock at least this share of what the gyro implies
SUPPORT_TOLERANCE_RAD = 0.2
MOUNT_SPREAD, MOUNT_TOLERANCE = 0.15, 0.035  # slopes; wrong joint zeros alone tilt the feet by the latter
SLIP_TOLERANCE_M_S, SLIP_PER_SPEED = 0.1, 0.1


class Witness(Record):
    feet: Annotated[Sequence[StanceFoot], 4]  # the last frame's, judged once it is known that they stayed down
    spin: Vec3
    wobble_rad: float
    slow_yaw_rad_s: float  # without the gait's own wobble, which only bends the legs
    bias_rad_s: float  # that the filter has taken off the gyro's yaw rate
    stepping_s: float
    speed_m_s: float
    turning: Regression  # the feet's apparent yaw rate, on 1 and the gyro's
    rocking: Regression  # the feet's relative climb, on what the gyro implies and on that turned by a right angle
    slope: slope.Slope
    centre: Vec3  # of the feet that bear the robot
    miss: Vec3  # their mean velocity, which the filter could not reconcile with the IMU
    miss_m2_s2: float
    worst_slip_m_s: float
    gyro_bias: Finding
    gyro_scale: Finding
    rock_along: Finding
    rock_across: Finding
    support: Finding
    mount: Finding
    slip: Finding


@kernel
def _weigh_pair(witness: Witness, one: StanceFoot, other: StanceFoot, dt: float) -> None:
    arm, apart = sub(vec(one.position, 0), vec(other.position, 0)), sub(vec(one.velocity, 0), vec(other.velocity, 0))
    together, spin = add(vec(one.velocity, 0), vec(other.velocity, 0)), vec(witness.spin, 0)
    length_m2 = arm[0] ** 2 + arm[1] ** 2 + 1e-4
    # Slip is judged by the motions that a wrong yaw rate cannot cause, or the test would favour agreement.
    slip_m2_s2 = dot(arm, apart) ** 2 / length_m2 + apart[2] ** 2 + dot(together, together) / 4
    weight = length_m2 / (1 + slip_m2_s2 / SLIP_M_S**2)
    excess_rad_s = cross(arm, apart)[2] / length_m2 + witness.bias_rad_s  # of the gyro's own reading
    evidence.add(witness.turning, 1.0, witness.slow_yaw_rad_s, excess_rad_s, weight, dt)
    along, across = cross(spin, arm)[2], spin[0] * arm[0] + spin[1] * arm[1]
    evidence.add(
        witness.rocking, along, across, (1 - LEAST_ROCK) * along - apart[2], 1.0 * (witness.stepping_s > 0), dt
    )


@kernel
def _gather(witness: Witness, stance: Stance, at_rest: bool, dt: float) -> None:
    count, centre, miss, swinging = 0, lie.ZERO, (math.inf, 0.0, 0.0), False
    for leg in range(4):
        foot = witness.feet[leg]
        foot.stance_s *= stance.feet[leg].share > 0.99
        swinging |= stance.feet[leg].share == 0
        if foot.stance_s > 0:
            count, centre = count + 1, add(centre, vec(foot.position, 0))
        if foot.stance_s > LANDED_S and lie.norm(vec(foot.velocity, 0)) < lie.norm(miss):
            miss = vec(foot.velocity, 0)
    witness.stepping_s = STEPPING_S if swinging else max(witness.stepping_s - dt, 0.0)
    witness.speed_m_s = lie.follow(witness.speed_m_s, lie.norm(vec(stance.velocity, 0)), dt, MISS_MEMORY_S)
    turned_rad = witness.wobble_rad + witness.spin[2] * dt
    witness.wobble_rad = lie.clamp(turned_rad, -WOBBLE_RAD, WOBBLE_RAD)
    witness.slow_yaw_rad_s = lie.follow(witness.slow_yaw_rad_s, (turned_rad - witness.wobble_rad) / dt, dt, WOBBLE_S)
    if miss[0] < math.inf:
        lie.follow_vec(witness.miss, miss, dt, evidence.CORRELATED_S)
        witness.miss_m2_s2 = lie.follow(witness.miss_m2_s2, lie.norm(vec(witness.miss, 0)) ** 2, dt, MISS_MEMORY_S)
    # At rest the filter itself learns the bias. A robot that turns without stepping is being dragged or carried.
    if at_rest or not count or (not witness.stepping_s and abs(witness.slow_yaw_rad_s) > MAX_BIAS_RAD_S):
        return
    if witness.stepping_s:
        lie.follow_vec(witness.centre, lie.scale(centre, 1 / count), dt, SUPPORT_MEMORY_S)
    witness.worst_slip_m_s *= 1 - dt / TURN_MEMORY_S
    evidence.forget(witness.turning, dt / TURN_MEMORY_S)
    evidence.forget(witness.rocking, dt / ROCK_MEMORY_S * (witness.stepping_s > 0))
    for leg in range(4):
        for other in range(leg):
            if min(witness.feet[leg].stance_s, witness.feet[other].stance_s) > LANDED_S:
                _weigh_pair(witness, witness.feet[leg], witness.feet[other], dt)


@kernel
def _judge(witness: Witness) -> None:
    found, errors, _ = evidence.solve(witness.turning, (BIAS_SPREAD_RAD_S, SCALE_SPREAD))
    slip_m_s = math.sqrt(witness.miss_m2_s2)
    witness.worst_slip_m_s = max(slip_m_s, witness.worst_slip_m_s)
    twist_rad_s = LEG_TWIST_RAD / (evidence.duration_s(witness.turning) + evidence.MIN_EVIDENCE_S)
    tolerance_rad_s = math.hypot(BIAS_TOLERANCE_RAD_S, BIAS_PER_SLIP * witness.worst_slip_m_s)
    evidence.judge(witness.gyro_bias, found[0] - witness.bias_rad_s, errors[0] + twist_rad_s, tolerance_rad_s)
    twist_share = twist_rad_s / (evidence.root_mean_square(witness.turning, 1) + 0.01)
    unusual = found[1] - lie.clamp(found[1], *USUAL_SCALE)
    evidence.judge(
        witness.gyro_scale,
        unusual,
        math.hypot(errors[1], twist_share),
        math.hypot(SCALE_TOLERANCE, SCALE_PER_SLIP * witness.worst_slip_m_s),
    )
    found, errors, scatter = evidence.solve(witness.rocking, (ROCK_SPREAD, ROCK_SPREAD))
    along, across = evidence.root_mean_square(witness.rocking, 0), evidence.root_mean_square(witness.rocking, 1)
    evidence.judge(
        witness.rock_along,
        min(found[0], 0.0),
        errors[0],
        math.hypot(ROCK_TOLERANCE, ROCK_PER_SCATTER * scatter / along),
    )  # soft legs rock more
    evidence.judge(
        witness.rock_across, found[1], errors[1], math.hypot(ROCK_TOLERANCE, ROCK_PER_SCATTER * scatter / across)
    )
    x, y, z = vec(witness.centre, 0)
    aside_rad = math.atan2(math.hypot(x, y), -z) * (lie.norm((x, y, z)) > 0.12)  # not before the mean has formed
    evidence.judge(witness.support, aside_rad, 0.0, SUPPORT_TOLERANCE_RAD)
    offset, variance = slope.offset_and_variance(witness.slope)
    evidence.judge(witness.mount, offset, math.sqrt(variance), MOUNT_TOLERANCE)
    evidence.judge(
        witness.slip, math.sqrt(witness.miss_m2_s2), 0.0, SLIP_TOLERANCE_M_S + SLIP_PER_SPEED * witness.speed_m_s
    )


@kernel
def observe(witness: Witness, stance: Stance, bias_rad_s: float, at_rest: bool, moved: bool) -> None:
    """Take a frame. `moved` says that the robot may have been put on other ground."""
    if witness.slope.P[0, 0] == 0:
        slope.begin(witness.slope, MOUNT_SPREAD, MOUNT_SPREAD, MOUNT_SPREAD)
    slope.update(witness.slope, stance, MOUNT_SPREAD * (moved or not witness.stepping_s))
    _gather(witness, stance, at_rest, stance.span_s)
    witness.bias_rad_s = bias_rad_s
    _judge(witness)
    for leg in range(4):
        kept, foot = witness.feet[leg], stance.feet[leg]
        kept.stance_s = foot.stance_s * (foot.share > 0.99)
        put(kept.position, 0, vec(foot.position, 0))
        put(kept.velocity, 0, vec(foot.velocity, 0))
    put(witness.spin, 0, vec(stance.spin, 0))


@kernel
def better_bias(witness: Witness, unconfirmed: bool) -> float:
    """The gyro's yaw bias as it should be taken. Legs slip, so they overrule the filter only on strong evidence."""
    found, taken_rad_s = witness.gyro_bias, witness.bias_rad_s
    if verdict(witness) & ~status.GYRO_BIAS:
        return taken_rad_s
    # A bias learnt at rest may have been a cart that turned. That needs less proof: the legs need only favour none.
    favours_none = (found.deviation**2 - (found.deviation + taken_rad_s) ** 2) / (2 * found.sigma**2)
    if unconfirmed and favours_none > CART_LOG_ODDS and abs(found.deviation + taken_rad_s) < 2 * found.sigma:
        return 0.0
    return taken_rad_s + found.deviation * (found.raised and found.sigma < MAX_CORRECTION_SIGMA_RAD_S)


@kernel
def verdict(witness: Witness) -> int:
    """Status bits for the likeliest cause. A gross fault explains the lesser findings that it brings with it."""
    if witness.support.raised:
        return status.LEGS_MISPLACED
    if witness.rock_along.raised or witness.rock_across.raised:
        return status.IMU_TURNED
    if witness.gyro_scale.raised and abs(witness.gyro_scale.deviation) > GROSS_SCALE:
        return status.TURNS_CONTRADICT
    return (
        status.GYRO_SCALE * witness.gyro_scale.raised
        | status.GYRO_BIAS * witness.gyro_bias.raised
        | status.IMU_TILTED * witness.mount.raised
        | status.LEGS_DISAGREE * witness.slip.raised
    )
