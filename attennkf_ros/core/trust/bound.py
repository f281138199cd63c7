"""The pose errors that the InEKF's covariance cannot know, because they keep their sign instead of averaging out.

The published covariance is the InEKF's, plus e e^T for the effect e of one sigma of each calibration constant, plus
the drift from slip and sinking, plus any motion that the pose does not show. docs/trust.md states what it promises.
"""

import math
from collections.abc import Sequence
from typing import Annotated

from attennkf_ros.core import calibration
from attennkf_ros.core.arrays import Floats
from attennkf_ros.core.calibration import CONSTANTS, YAW_BIAS, Calibration
from attennkf_ros.core.compiler.jit import kernel
from attennkf_ros.core.compiler.records import Record, Vec3
from attennkf_ros.core.filter.inekf import PoseCovariance
from attennkf_ros.core.ground.stance import Stance
from attennkf_ros.core.maths import lie
from attennkf_ros.core.maths.lie import Mat, Vec, vec
from attennkf_ros.core.trust.consistency import TURN_MEMORY_S, ConsistencyCheck

# These were sized so that healthy simulated and recorded walks stay inside three sigmas (`attennkf faults`).
CRAB_SIGMA = 0.012  # of the displacement, in any direction
FILTER_DRIFT_SHARE = 0.025  # of the speed, where no network says better
DRIFT_PER_INNOVATION = 0.2  # of the feet's unreconciled speed
SLIP_MEMORY_S = 2.5  # for how long horizontal drift keeps its direction
YAW_WOBBLE_RAD, STRIDE_WOBBLE_M = 0.003, 0.005  # errors within a stride

KNOWN_ERROR_SIGMAS = 2.0  # once a constant is revised, its past error is known, and is published as two sigmas


class Effect(Record):
    """What an error of one calibration constant has done to x, y (m) and yaw (rad) in the odom frame.

    The measurements of the constant speak of the last seconds, so those are weighed by its present sigma. The
    covariance gains the squares of `settled` + sigma * `recent`, and of `known` / KNOWN_ERROR_SIGMAS.
    """

    recent: Vec3  # per unit of the constant
    settled: Vec3  # before that: one sigma, as it was then
    known: Vec3  # by the values that have since been revised
    applied: float  # in the last window


class Drift(Record):
    """From slip and sinking. The horizontal rate is a Gauss-Markov process; the vertical keeps its sign."""

    horizontal_m2: float
    correlated_m: float  # the part of the horizontal drift that the next will add to


class Bound(Record):
    effects: Annotated[Sequence[Effect], CONSTANTS]
    since_rest: Vec3  # the effect of a unit of yaw bias since the feet last stayed planted
    rested: bool  # in the last window
    covariance: Annotated[Floats, 3, 3]  # of x, y and yaw, from the effects
    raw: Drift
    corrected: Drift
    displacement_world: Vec3
    unseen_m: float  # motion that the pose does not show
    unseen_rad: float  # likewise turning
    unseen_turns: Annotated[Floats, 3, 3]  # the covariance of x, y and yaw that those turns have caused
    innovation_m_s: float


@kernel
def _propagate(error: Vec3, moved_world: Vec) -> None:
    """An error of yaw becomes one of position as the robot moves."""
    error[0], error[1] = error[0] - error[2] * moved_world[1], error[1] + error[2] * moved_world[0]


@kernel
def _settle(effect: Effect, sigma: float, share: float) -> None:
    lie.accumulate(effect.settled, vec(effect.recent), share * sigma)
    lie.accumulate(effect.recent, vec(effect.recent), -share)


@kernel
def _add_square(bound: Bound, error: Vec) -> None:
    for i in range(3):
        lie.accumulate(bound.covariance[i], error, error[i])


@kernel
def _sum_effects(bound: Bound, constants: Calibration) -> None:
    for i in range(3):
        lie.put(bound.covariance[i], lie.ZERO)
    for which in range(CONSTANTS):
        effect = bound.effects[which]
        _add_square(bound, lie.add_scaled(vec(effect.settled), vec(effect.recent), constants.constants[which].sigma))
        _add_square(bound, lie.scale(vec(effect.known), 1 / KNOWN_ERROR_SIGMAS))


@kernel
def add_walking(bound: Bound, constants: Calibration, stance: Stance, heading: Mat) -> None:
    """Take one window's turning and travel."""
    dt = stance.span_s
    moved_world = lie.scale(lie.rotate(heading, vec(stance.velocity)), dt)
    lie.accumulate(bound.displacement_world, moved_world, 1.0)
    if bound.rested:
        lie.put(bound.since_rest, lie.ZERO)
    bound.rested = False
    _propagate(bound.since_rest, moved_world)
    for k in range(3):  # F C, and then that times F^T
        _propagate(bound.unseen_turns[:, k], moved_world)
    for k in range(3):
        _propagate(bound.unseen_turns[k], moved_world)
    bound.since_rest[2] += dt
    per_unit = ((moved_world[0], moved_world[1], 0.0), (0.0, 0.0, stance.turn_rad), (0.0, 0.0, dt))
    for which in range(CONSTANTS):
        effect, applied = bound.effects[which], calibration.applied(constants, which)
        lie.accumulate(effect.known, vec(effect.recent), applied - effect.applied)
        for part in (effect.recent, effect.settled, effect.known):
            _propagate(part, moved_world)
        lie.accumulate(effect.recent, per_unit[which], 1.0)
        _settle(effect, constants.constants[which].sigma, dt / TURN_MEMORY_S)
        effect.applied = applied
    _sum_effects(bound, constants)


@kernel
def add_rest(bound: Bound, constants: Calibration) -> None:
    """Take one window on planted feet. They measure the yaw bias, and so show what it did since they last could."""
    effect, applied = bound.effects[YAW_BIAS], calibration.applied(constants, YAW_BIAS)
    _settle(effect, constants.constants[YAW_BIAS].sigma, 1.0)
    lie.accumulate(effect.known, vec(bound.since_rest), applied - effect.applied)
    effect.applied, bound.innovation_m_s, bound.rested = applied, 0.0, True
    _sum_effects(bound, constants)


@kernel
def _drift(drift: Drift, horizontal_m_s: float, dt: float) -> None:
    drift.correlated_m += (horizontal_m_s - drift.correlated_m / SLIP_MEMORY_S) * dt
    drift.horizontal_m2 += 2 * drift.correlated_m * horizontal_m_s * dt


@kernel
def add_slip(bound: Bound, check: ConsistencyCheck, stance: Stance, learned_m_s: Vec, confidence: float) -> None:
    """Take one window's drift. `learned_m_s` are AttenNC's sigmas."""
    dt = stance.span_s
    bound.innovation_m_s = math.sqrt(check.innovation_m2_s2)
    own_m_s, missed_m_s = (
        FILTER_DRIFT_SHARE * lie.norm(vec(stance.velocity)),
        DRIFT_PER_INNOVATION * bound.innovation_m_s,
    )
    _drift(bound.raw, math.hypot(own_m_s, missed_m_s), dt)
    horizontal_m_s = own_m_s + confidence * (max(learned_m_s[0], learned_m_s[1]) - own_m_s)
    _drift(bound.corrected, math.hypot(horizontal_m_s, missed_m_s), dt)


@kernel
def add_unseen(bound: Bound, distance_m: float, yaw_rad: float) -> None:
    """Allow for motion that the pose does not show."""
    bound.unseen_m += distance_m
    bound.unseen_turns[2, 2] += (bound.unseen_rad + yaw_rad) ** 2 - bound.unseen_rad**2
    bound.unseen_rad += yaw_rad


def set_pose(bound: Bound) -> None:
    """The pose has been set, and is right by definition."""
    for effect in bound.effects:
        effect.recent[:] = effect.settled[:] = effect.known[:] = 0.0
    for drift in (bound.raw, bound.corrected):
        drift.horizontal_m2 = drift.correlated_m = 0.0
    bound.covariance[:] = bound.displacement_world[:] = bound.since_rest[:] = bound.unseen_turns[:] = 0.0
    bound.unseen_m = bound.unseen_rad = 0.0


@kernel
def add_shared(bound: Bound, pose_covariance: PoseCovariance) -> None:
    """Add what holds for both outputs."""
    places = (0, 1, 5)
    for i in range(3):
        for j in range(3):
            pose_covariance[6 * places[i] + places[j]] += bound.covariance[i, j] + bound.unseen_turns[i, j]
    for k in range(3):
        pose_covariance[7 * k] += STRIDE_WOBBLE_M**2 + bound.unseen_m**2
    for k in range(2):
        pose_covariance[7 * k] += CRAB_SIGMA**2 * (bound.displacement_world[0] ** 2 + bound.displacement_world[1] ** 2)
    pose_covariance[35] += YAW_WOBBLE_RAD**2


@kernel
def drift_variance(drift: Drift, height_sigma_m: float, axis: int) -> float:
    return drift.horizontal_m2 if axis < 2 else height_sigma_m**2
