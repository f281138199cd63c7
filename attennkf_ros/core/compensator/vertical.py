"""The height of /odom: AttenNC's vertical drift predicts it, and ground/footprints.py corrects it.

The network sees drift at once, but with a bias for each robot that would add up. Footprints lag half a stride, and
have almost no bias. This module makes a footprint of each stance, and turns the correction into a smooth rate.
"""

import math
from collections.abc import Sequence
from typing import Annotated

from attennkf_ros.core.arrays import Floats
from attennkf_ros.core.compensator.residual import Correction
from attennkf_ros.core.compiler.jit import kernel
from attennkf_ros.core.compiler.records import Record, Vec3
from attennkf_ros.core.ground import footprints, slope
from attennkf_ros.core.ground.footprints import CORRECTION, RATE, TREADS, Footprints
from attennkf_ros.core.ground.slope import OFFSET, SLOPE, Slope
from attennkf_ros.core.ground.stance import Stance
from attennkf_ros.core.maths import lie
from attennkf_ros.core.maths.lie import Vec, vec

# Process noise while the robot steps, of the height and of its rate, per root second. Tuned with footprints.py's.
HEIGHT_WALK_M = 0.005
RATE_WALK_M_S = 0.015
HEIGHT_WALK_PER_SIGMA = 0.2  # and more where AttenNC is unsure of the drift
RATE_WALK_PER_SIGMA = 0.25
STANDING_WALK_M = 3e-4
HELD_NOISE = 4.0  # times as much while the filter recovers
STEPPING_S = 0.3  # after a foot has landed. Drift comes with steps, so its rate applies only then.
SHORTEST_STANCE_S = 0.05  # anything shorter is a scuff
LONGEST_STANCE_S = 0.6  # a foot that stays down makes a new print this often
PRINT_M = 0.001  # the error of a print whose foot is still
PRINT_SCATTER = 0.25  # and the share of a moving foot's variance in height that is added
MIDDLE = 0.6  # of a stance, weighted by t^2 (T - t): that leaves out the landing and the lift-off
CATCH_UP_S = 0.1  # over which a correction enters the pose
MAX_CATCH_UP_M_S = 0.3
TWIST_MEMORY_S = 2.0  # several strides, so that those corrections do not shake the velocity
LONGEST_HOLD_S = 1.5  # start-up takes 1 s. After longer trouble the prints mean nothing.
SETTLING_SIGMAS = 3.0  # of its tilt, by which a recovering filter may show level ground as a slope
SETTLING_S = 1.5  # over which that fades
# The height's errors that keep their sign, chosen to cover the errors of simulated validation walks.
DISTANCE_SHARE = 0.003
TILT_SHARE = 0.4  # of the climb that is taken for false
CLIMB_SHARE = 0.02
OFFSET_SHARE = 0.7  # of the climb that the offset's sigma would make
RATE_SHARE = 0.1  # of the drift that the footprints find and the network does not
WALK_MARGIN = 1.4  # on the sigma of the footprints, whose errors have heavy tails
RAW_SHARE = 0.8  # of the correction: the part of /odom_raw's sigma that /odom's lacks


class Footfall(Record):
    """One stance so far, at size 1."""

    stance_s: float
    first_z: float
    moments: Annotated[Floats, 2, 3]  # the sums of t^2 and t^3, times 1, z and z^2, with z counted from `first_z`
    position: Vec3  # integrals
    from_trunk: Vec3


class Vertical(Record):
    footprints: Footprints
    footfalls: Annotated[Sequence[Footfall], 4]
    stepping: bool
    held_s: float
    settling_rad2: float
    levelness: float
    network_m: float  # the sum of AttenNC's vertical drift
    added_m: float  # to /odom's height: that, and the part of the footprints' correction that has entered
    climb_m_s: float  # at which the latter enters
    twist_m_s: float  # added to the velocity alone, so that over seconds it integrates to the height
    lasting_m: float  # the sigma of the errors that keep their sign
    sigma_m: float  # of /odom's height, from drift
    raw_sigma_m: float  # the same for /odom_raw


@kernel
def _restart(vertical: Vertical) -> None:
    """Keep the height, and forget the ground."""
    vertical.network_m = vertical.added_m
    footprints.begin(vertical.footprints)
    for leg in range(4):
        vertical.footfalls[leg].stance_s = 0.0


@kernel
def predict(
    vertical: Vertical, stance: Stance, correction: Correction, applied: bool, held: bool, unfit: bool, size: float
) -> None:
    """Take one window. `applied` is whether the network's correction was, and `unfit` that the legs cannot be used."""
    dt, prints = stance.span_s, vertical.footprints
    vertical.held_s = vertical.held_s + dt if held else 0.0
    if unfit or vertical.held_s > LONGEST_HOLD_S or not prints.P[RATE, RATE] > 0:
        vertical.lasting_m = math.hypot(
            vertical.lasting_m, size * math.sqrt(max(0.0, prints.P[CORRECTION, CORRECTION]))
        )
        _restart(vertical)
    vertical.network_m += correction.drift_m_s[2] * dt if applied else 0.0
    vertical.stepping = False
    for leg in range(4):
        vertical.stepping |= stance.feet[leg].stance_s < STEPPING_S
    stepping_s = dt if vertical.stepping else 0.0
    noisy_s = HELD_NOISE**2 * dt if held else stepping_s
    sigma_m_s = correction.drift_sigma_m_s[2] / size
    walk_m = math.hypot(HEIGHT_WALK_M, HEIGHT_WALK_PER_SIGMA * sigma_m_s)
    rate_walk_m_s = math.hypot(RATE_WALK_M_S, RATE_WALK_PER_SIGMA * sigma_m_s)
    footprints.predict(prints, stepping_s, walk_m**2 * noisy_s + STANDING_WALK_M**2 * dt, rate_walk_m_s**2 * noisy_s)


@kernel
def false_tilt(vertical: Vertical, ground: Slope, tilt_rad2: float, held: bool, dt: float) -> Vec:
    """The part of the feet's slope that is the robot's own offset, or is small enough to be a sensor's error."""
    fading = lie.low_pass(vertical.settling_rad2, 0.0, dt, SETTLING_S)
    vertical.settling_rad2 = SETTLING_SIGMAS**2 * tilt_rad2 if held else fading
    level = vertical.levelness = slope.levelness(ground, max(tilt_rad2, vertical.settling_rad2))
    return ground.x[OFFSET] + level * ground.x[SLOPE], ground.x[OFFSET + 1] + level * ground.x[SLOPE + 1], 0.0


@kernel
def _add_print(vertical: Vertical, leg: int, tilt: Vec, dt: float) -> None:
    step = vertical.footfalls[leg]
    weight, z_m, square_m2 = lie.sub(lie.scale(vec(step.moments[0]), step.stance_s + dt / 4), vec(step.moments[1]))
    z_m, (x, y, _) = z_m / weight, lie.scale(vec(step.position), 1 / step.stance_s)
    variance_m2 = PRINT_M**2 + PRINT_SCATTER * max(square_m2 / weight - z_m**2, 0.0)
    age_s = (1 - MIDDLE) * step.stance_s + dt / 2 if vertical.stepping else 0.0
    from_trunk = lie.scale(vec(step.from_trunk), 1 / step.stance_s)
    footprints.add(vertical.footprints, leg, (x, y, step.first_z + z_m), from_trunk, variance_m2, age_s, tilt)


@kernel
def follow_foot(vertical: Vertical, stance: Stance, leg: int, foot_odom: Vec, tilt: Vec, size: float) -> None:
    """Take a foot's position at the end of the window, with the network's correction."""
    step, foot, dt = vertical.footfalls[leg], stance.feet[leg], stance.span_s
    if foot.stance_s <= step.stance_s - dt or not foot.stance_s or step.stance_s > LONGEST_STANCE_S:
        if step.stance_s > SHORTEST_STANCE_S:
            _add_print(vertical, leg, tilt, dt)
        step.stance_s = 0.0
    if not foot.stance_s:
        return
    if not step.stance_s:
        step.first_z = foot_odom[2] / size
        for k in range(3):
            step.moments[0, k] = step.moments[1, k] = step.position[k] = step.from_trunk[k] = 0.0
    step.stance_s, z_m = step.stance_s + dt, foot_odom[2] / size - step.first_z
    lie.accumulate(step.moments[0], (1.0, z_m, z_m**2), step.stance_s**2)
    lie.accumulate(step.moments[1], (1.0, z_m, z_m**2), step.stance_s**3)
    lie.accumulate(step.position, foot_odom, dt / size)
    lie.accumulate(step.from_trunk, vec(foot.position), dt / size)


@kernel
def _owed_m(vertical: Vertical, size: float) -> float:
    return vertical.network_m + size * vertical.footprints.x[CORRECTION] - vertical.added_m


@kernel
def set_rates(vertical: Vertical, stance: Stance, correction: Correction, held: bool, size: float) -> None:
    """Of the pose and of the velocity, for the next window."""
    rate_m_s = size * vertical.footprints.x[RATE] if vertical.stepping else 0.0
    catch_up_m_s = _owed_m(vertical, size) / max(CATCH_UP_S, stance.span_s)
    vertical.climb_m_s = rate_m_s + lie.clamp(catch_up_m_s, -MAX_CATCH_UP_M_S, MAX_CATCH_UP_M_S)
    unexplained_m_s = vertical.climb_m_s + stance.updates_m_s + correction.drift_m_s[2] - correction.velocity_m_s[2]
    vertical.twist_m_s = (
        0.0 if held else lie.low_pass(vertical.twist_m_s, unexplained_m_s, stance.span_s, TWIST_MEMORY_S)
    )


@kernel
def widen(
    vertical: Vertical, ground: Slope, stance: Stance, correction: Correction, tilt: Vec, compensate: bool, size: float
) -> None:
    (forward, left, _), prints = vec(stance.velocity), vertical.footprints
    squared = (DISTANCE_SHARE * math.hypot(forward, left)) ** 2 + (RATE_SHARE * size * prints.x[RATE]) ** 2
    squared += (TILT_SHARE * lie.dot(tilt, (forward, left, 0.0))) ** 2
    squared += (CLIMB_SHARE * (ground.x[SLOPE] * forward + ground.x[SLOPE + 1] * left)) ** 2
    slid_m_s = correction.drift_sigma_m_s[0] * math.hypot(ground.x[SLOPE], ground.x[SLOPE + 1])
    squared += (1 - prints.models[TREADS]) * slid_m_s**2  # sliding along a slope leaves no trace in the prints
    # Only level ground corrects an offset that no turn has shown.
    unseen = ground.P[OFFSET, OFFSET] * forward**2 + ground.P[OFFSET + 1, OFFSET + 1] * left**2
    squared += (1 - vertical.levelness) * OFFSET_SHARE**2 * unseen
    vertical.lasting_m += math.sqrt(squared) * stance.span_s if vertical.stepping else 0.0
    sigma_m = math.sqrt(vertical.lasting_m**2 + (WALK_MARGIN * size) ** 2 * prints.P[CORRECTION, CORRECTION])
    vertical.raw_sigma_m = math.hypot(sigma_m, RAW_SHARE * (vertical.added_m + _owed_m(vertical, size)))
    vertical.sigma_m = math.hypot(sigma_m, _owed_m(vertical, size)) if compensate else vertical.raw_sigma_m


def set_pose(vertical: Vertical) -> None:
    """The pose has been set, and is right by definition."""
    vertical.added_m = vertical.lasting_m = vertical.sigma_m = vertical.raw_sigma_m = 0.0
    _restart(vertical)
