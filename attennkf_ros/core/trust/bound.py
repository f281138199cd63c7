"""The errors that the filter's own covariance cannot know, because they keep their sign instead of averaging out."""

import math

from attennkf_ros.core.compiler.jit import kernel
from attennkf_ros.core.compiler.records import Record, Vec3
from attennkf_ros.core.filter.inekf import PoseCovariance
from attennkf_ros.core.ground import slope
from attennkf_ros.core.ground.stance import Stance
from attennkf_ros.core.maths import lie
from attennkf_ros.core.maths.lie import Mat, Vec, vec
from attennkf_ros.core.trust import evidence
from attennkf_ros.core.trust.witness import TURN_MEMORY_S, Witness

GYRO_SCALE_SIGMA = 0.018  # the legs cannot show a scale that is 5 % off, so three sigmas must cover it
# Likewise for a difference that they do show. Feet that twist on the ground read a turn up to a tenth short, so a gyro
# that reads a little more is likelier sound; from there the sigma soon rises to half of the difference.
TWIST_SHARE, TWIST_RAMP, SEEN_SCALE_SIGMAS = 0.085, 1.5, 2.0
WARMING_RAD_S2, WARM_RAD_S = 2.2e-5, 0.004  # three sigmas cover a bias that grows to 0.01 rad/s in three minutes
UNSEEN_BIAS_RAD_S = 0.0055  # before the robot has been at rest; three sigmas reach what the legs can show
LEAST_BIAS_RAD_S = 3e-4  # what walking and warming up add
CART_SHARE = 0.4  # of a bias learnt at rest, which may have been a slow turn of the whole robot
BIAS_EVEN_SIGMAS, SCALE_EVEN_SIGMAS = 3.0, 1.8  # the latter counts from the edge of what is healthy
STRIDE_SIGMA, CRAB_SIGMA = 0.028, 0.012  # of the displacement: each robot's own scale, and an error in any direction
FILTER_DRIFT_SHARE = 0.025  # of the speed, where no network says better
DRIFT_PER_MISS = 0.2  # of the feet's unreconciled speed
SLIP_MEMORY_S = 2.5  # for how long horizontal drift keeps its direction
PLANE_SHARE = 0.6  # of the vertical drift that the plane of the feet shows and nothing removes
OFFSET_SHARE = 0.8  # an offset that no turn has shown is half the plane's tilt, and three sigmas must cover all of it
USUAL_OFFSET = 0.015
YAW_WOBBLE_RAD, STRIDE_WOBBLE_M = 0.003, 0.005  # errors within a stride


class HeadingError(Record):
    """What one fault of the gyro does to x, y (m) and yaw (rad) in the odom frame.

    The witness speaks of the last seconds, so their part stays open to its verdict.
    """

    settled: Vec3  # one sigma
    recent: Vec3  # per unit of the fault
    sigma: float


class Drift(Record):
    """Of one output, from slip and sinking."""

    horizontal_m2: float
    carried_over_m: float  # the part of the horizontal drift that the next will add to
    vertical_m: float


class Bound(Record):
    by_bias: HeadingError
    by_scale: HeadingError
    since_rest: Vec3  # what a unit of bias has done to x, y and yaw since the last rest
    walking_bias_rad_s: float  # what the filter took for the bias meanwhile
    raw: Drift
    corrected: Drift
    displacement_world: Vec3
    unseen_m: float  # motion that the pose does not show
    miss_m_s: float
    bias_is_from_rest: bool
    bias_information: float  # 1 / variance, from rest
    unconfirmed_bias_rad_s: float


@kernel
def _settle(error: HeadingError, share: float) -> None:
    lie.accumulate(error.settled, vec(error.recent), share * error.sigma)
    lie.accumulate(error.recent, vec(error.recent), -share)


@kernel
def _carry(error: Vec3, moved_world: Vec) -> None:
    """An error of yaw becomes one of position as the robot moves."""
    error[0], error[1] = error[0] - error[2] * moved_world[1], error[1] + error[2] * moved_world[0]


@kernel
def _grow(error: HeadingError, turn_rad: float, moved_world: Vec, dt: float) -> None:
    for part in (error.settled, error.recent):
        _carry(part, moved_world)
    error.recent[2] += turn_rad
    _settle(error, dt / TURN_MEMORY_S)


@kernel
def _drift(drift: Drift, horizontal_m_s: float, vertical_m_s: float, dt: float) -> None:
    drift.carried_over_m += (horizontal_m_s - drift.carried_over_m / SLIP_MEMORY_S) * dt
    drift.horizontal_m2 += 2 * drift.carried_over_m * horizontal_m_s * dt
    drift.vertical_m += vertical_m_s * dt


@kernel
def turn(bound: Bound, witness: Witness, stance: Stance, heading: Mat) -> None:
    """Take one frame's turning and travel."""
    dt = stance.span_s
    moved_world = lie.scale(lie.rotate(heading, vec(stance.velocity)), dt)
    lie.accumulate(bound.displacement_world, moved_world, 1.0)
    known_variance = 1 / (bound.bias_information + UNSEEN_BIAS_RAD_S**-2) + LEAST_BIAS_RAD_S**2
    _carry(bound.since_rest, moved_world)
    bound.since_rest[2], bound.walking_bias_rad_s = bound.since_rest[2] + dt, witness.bias_rad_s
    known_variance += min(WARMING_RAD_S2 * bound.since_rest[2], WARM_RAD_S) ** 2
    suspected_rad_s = max(
        evidence.suspected(witness.gyro_bias, BIAS_EVEN_SIGMAS), CART_SHARE * bound.unconfirmed_bias_rad_s
    )
    bound.by_bias.sigma = math.sqrt(known_variance + suspected_rad_s**2)
    seen = witness.seen_scale
    unnamed = min(abs(seen) / SEEN_SCALE_SIGMAS, TWIST_RAMP * (seen - TWIST_SHARE) if seen > 0 else 1.0)
    suspected = evidence.suspected(witness.gyro_scale, SCALE_EVEN_SIGMAS)
    bound.by_scale.sigma = math.hypot(max(GYRO_SCALE_SIGMA, unnamed), suspected)
    _grow(bound.by_bias, dt, moved_world, dt)
    _grow(bound.by_scale, stance.turn_rad, moved_world, dt)


@kernel
def slip(bound: Bound, witness: Witness, stance: Stance, plane_m_s: float, learned_m_s: Vec, confidence: float) -> None:
    """Take one frame's drift. `plane_m_s` is what the feet's plane shows, and `learned_m_s` AttenNC's sigmas."""
    dt, state, (forward, left, _) = stance.span_s, witness.slope.x, vec(stance.velocity)
    bound.miss_m_s = math.sqrt(witness.miss_m2_s2)
    offset_m_s = abs(state[slope.OFFSET] * forward + state[slope.OFFSET + 1] * left)
    tilted_m_s = OFFSET_SHARE * max(offset_m_s - USUAL_OFFSET * math.hypot(forward, left), 0.0)
    own_m_s, missed_m_s = FILTER_DRIFT_SHARE * lie.norm(vec(stance.velocity)), DRIFT_PER_MISS * bound.miss_m_s
    own_vertical_m_s = math.hypot(own_m_s, PLANE_SHARE * plane_m_s)
    _drift(bound.raw, math.hypot(own_m_s, missed_m_s), math.hypot(own_vertical_m_s, tilted_m_s), dt)
    horizontal_m_s = own_m_s + confidence * (max(learned_m_s[0], learned_m_s[1]) - own_m_s)
    vertical_m_s = own_vertical_m_s + confidence * (learned_m_s[2] - own_vertical_m_s)
    _drift(bound.corrected, math.hypot(horizontal_m_s, missed_m_s), math.hypot(vertical_m_s, tilted_m_s), dt)


@kernel
def bias_changed(bound: Bound, witness: Witness, by_rad_s: float) -> None:
    """The legs have overruled the bias. The old one has already turned the pose, and the new one is only theirs."""
    bound.by_bias.sigma = abs(by_rad_s)
    _settle(bound.by_bias, 1.0)
    lie.put(bound.since_rest, lie.ZERO)
    bound.bias_is_from_rest = False
    bound.bias_information, bound.unconfirmed_bias_rad_s = 0.0, witness.gyro_bias.sigma / CART_SHARE


@kernel
def rest(bound: Bound, gyro_noise: float, bias_rad_s: float, dt: float) -> None:
    """Take one frame at rest, in which the gyro's yaw reads `bias_rad_s`."""
    _settle(bound.by_bias, 1.0)
    # The bias has been measured, so the error that it caused is known. The pose keeps it, and two sigmas cover it.
    missed_rad_s = 0.5 * abs(bias_rad_s - bound.walking_bias_rad_s)
    if missed_rad_s * bound.since_rest[2] > bound.by_bias.settled[2]:
        lie.put(bound.by_bias.settled, lie.scale(vec(bound.since_rest), missed_rad_s))
    lie.put(bound.since_rest, lie.ZERO)
    bound.bias_is_from_rest = True
    bound.bias_information += dt / gyro_noise**2
    bound.unconfirmed_bias_rad_s, bound.miss_m_s = abs(bias_rad_s), 0.0


@kernel
def add_unseen(bound: Bound, distance_m: float, yaw_rad: float) -> None:
    """Allow for motion that the pose does not show."""
    bound.unseen_m += distance_m
    bound.by_bias.settled[2] += yaw_rad


def set_pose(bound: Bound) -> None:
    """The pose has been set, and is right by definition."""
    for error in (bound.by_bias, bound.by_scale):
        lie.put(error.settled, lie.ZERO)
        lie.put(error.recent, lie.ZERO)
    for drift in (bound.raw, bound.corrected):
        drift.horizontal_m2 = drift.carried_over_m = drift.vertical_m = 0.0
    lie.put(bound.displacement_world, lie.ZERO)
    lie.put(bound.since_rest, lie.ZERO)
    bound.unseen_m = 0.0


@kernel
def add_shared(bound: Bound, pose_covariance: PoseCovariance) -> None:
    """What holds for both outputs."""
    places = (0, 1, 5)
    for error in (bound.by_bias, bound.by_scale):
        whole = lie.add_scaled(vec(error.settled), vec(error.recent), error.sigma)
        for i in range(3):
            for j in range(3):
                pose_covariance[6 * places[i] + places[j]] += whole[i] * whole[j]
    for i in range(2):
        for j in range(2):
            pose_covariance[6 * i + j] += STRIDE_SIGMA**2 * bound.displacement_world[i] * bound.displacement_world[j]
    crab_m2 = CRAB_SIGMA**2 * (bound.displacement_world[0] ** 2 + bound.displacement_world[1] ** 2)
    for k in range(3):
        pose_covariance[7 * k] += STRIDE_WOBBLE_M**2 + bound.unseen_m**2 + crab_m2 * (k < 2)
    pose_covariance[35] += YAW_WOBBLE_RAD**2


@kernel
def drift_variance(drift: Drift, axis: int) -> float:
    return drift.horizontal_m2 if axis < 2 else drift.vertical_m**2
