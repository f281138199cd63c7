"""Checks the IMU's mounting and the joints' signs against the stance feet, on each window, in the heading frame.

Regressing two feet's relative climb on the roll and pitch rates shows an IMU that is turned about z. The feet's mean
position shows wrong joint signs, and their tilt a tilted IMU. The tolerances are the spread of healthy recorded and
simulated robots.
"""

import math
from typing import Annotated

from attennkf_ros.core import flags
from attennkf_ros.core.arrays import Floats
from attennkf_ros.core.compiler.jit import kernel
from attennkf_ros.core.compiler.records import Record, Vec3
from attennkf_ros.core.ground import slope
from attennkf_ros.core.ground.stance import Stance
from attennkf_ros.core.maths import lie
from attennkf_ros.core.maths.lie import cross, sub, vec
from attennkf_ros.core.trust import evidence
from attennkf_ros.core.trust.evidence import Finding
from attennkf_ros.core.trust.stance_feet import STRIDES_S, StanceFeet

STRIDE_S = 0.3  # of a fast trot
ROCK_MEMORY_S = 3.0  # ten of those
ROCK_TOLERANCE = 0.15  # of the rocking, and of the scatter about its fit
LEAST_ROCK = 0.5  # healthy feet rock by at least this share of what the gyro implies
SWAY_MISSED = 0.6  # share of the sway that the feet must contradict, to bear out a turned IMU
COMPLIANCE_M_S = 0.008  # what the legs' compliance adds to the feet's relative climb
MOUNT_SPREAD = 0.15  # a slope: how large a fault might be
MOUNT_TOLERANCE = 0.035  # wrong joint zeros alone tilt the feet by this much
SUPPORT_TOLERANCE_RAD = 0.2
LEAST_REACH_M = 0.12  # folded legs say nothing of support
SLIP_TOLERANCE_M_S = 0.1  # and as much again for each m/s of speed


class ConsistencyCheck(Record):
    velocity: Vec3  # of the trunk, over the last stride
    sway_m2_s2: float  # its horizontal change within a stride
    centre: Vec3  # of the feet
    # Of two feet's relative climb as the gyro implies it, of that turned by a right angle, and of its shortfall.
    moments: Annotated[Floats, 3, 3]
    rocked_s: float
    slope: slope.Slope
    false_climb_m: float  # the sigma of the height that a tilted IMU may have added
    rock: Finding
    support: Finding
    mount: Finding
    slip: Finding


@kernel
def _add_rocking(check: ConsistencyCheck, stood: StanceFeet, dt: float) -> None:
    spin, check.rocked_s = vec(stood.spin), check.rocked_s * (1 - dt / ROCK_MEMORY_S)
    for i in range(3):
        lie.accumulate(check.moments[i], vec(check.moments[i]), -dt / ROCK_MEMORY_S)
    for leg in range(4):
        for other in range(leg):
            if stood.feet[leg].share and stood.feet[other].share:
                arm = sub(vec(stood.feet[leg].position), vec(stood.feet[other].position))
                along, climb_m_s = cross(spin, arm)[2], stood.feet[leg].velocity[2] - stood.feet[other].velocity[2]
                values = along, spin[0] * arm[0] + spin[1] * arm[1], (1 - LEAST_ROCK) * along - climb_m_s
                check.rocked_s += dt
                for i in range(3):
                    lie.accumulate(check.moments[i], values, dt * values[i])


@kernel
def _judge_rocking(check: ConsistencyCheck, innovation_m_s: float) -> None:
    """By least squares, and by whichever of the two coefficients is further off."""
    m, ridge = check.moments, COMPLIANCE_M_S**2 * evidence.CORRELATED_S
    along_power, across_power = m[0, 0] + ridge, m[1, 1] + ridge
    determinant = along_power * across_power - m[0, 1] ** 2
    along = (across_power * m[0, 2] - m[0, 1] * m[1, 2]) / determinant
    across = (along_power * m[1, 2] - m[0, 1] * m[0, 2]) / determinant
    scatter = max(m[2, 2] - along * m[0, 2] - across * m[1, 2], 0.0)
    spurious = ROCK_TOLERANCE**2 * scatter + COMPLIANCE_M_S**2 * check.rocked_s
    # Soft legs rock by more than the gyro implies, and no turn of the IMU explains more than a reversal.
    along, across = lie.clamp(-along, 0.0, 1 + 2 * LEAST_ROCK), min(abs(across), 1 + LEAST_ROCK)
    along_spread, across_spread = (
        ROCK_TOLERANCE**2 + spurious / along_power,
        ROCK_TOLERANCE**2 + spurious / across_power,
    )
    found, power = (
        (along, along_power) if along**2 / along_spread > across**2 / across_spread else (across, across_power)
    )
    # A turned IMU also misreads the trunk's sway. If the feet agree with that, it is the legs that rock oddly.
    borne_out = min(innovation_m_s**2 / (SWAY_MISSED**2 * check.sway_m2_s2 + 1e-9), 1.0)
    error = math.sqrt(scatter * evidence.CORRELATED_S / (check.rocked_s * power))
    evidence.judge(check.rock, borne_out * found, error, math.sqrt(ROCK_TOLERANCE**2 + spurious / power))


@kernel
def observe(check: ConsistencyCheck, stood: StanceFeet, stance: Stance, moved: bool, upright: bool) -> None:
    """Take one window. `moved`: the robot may have been put on other ground. `upright`: it is on two legs."""
    dt = stance.span_s
    if check.slope.P[0, 0] == 0:
        slope.begin(check.slope, MOUNT_SPREAD, MOUNT_SPREAD, MOUNT_SPREAD)
    slope.update(check.slope, stance, MOUNT_SPREAD if moved or not stood.stepping else 0.0)
    offset, variance = slope.offset_and_variance(check.slope)
    evidence.judge(check.mount, offset, math.sqrt(variance), MOUNT_TOLERANCE)
    # An offset that no turn has shown is half the feet's tilt, and three sigmas must cover all of that.
    forward, left, _ = vec(stance.velocity)
    climb_m_s = abs(check.slope.x[slope.OFFSET] * forward + check.slope.x[slope.OFFSET + 1] * left)
    check.false_climb_m += max(climb_m_s - MOUNT_TOLERANCE / 2 * math.hypot(forward, left), 0.0) * dt

    lie.low_pass_vec(check.velocity, vec(stance.velocity), dt, STRIDE_S)
    sway = sub(vec(stance.velocity), vec(check.velocity))
    check.sway_m2_s2 = lie.low_pass(check.sway_m2_s2, sway[0] ** 2 + sway[1] ** 2, dt, STRIDES_S)
    evidence.judge(check.slip, stood.innovation_m_s, 0.0, SLIP_TOLERANCE_M_S * (1 + lie.norm(vec(check.velocity))))
    if not stood.stepping:
        return
    _add_rocking(check, stood, dt)
    if check.rocked_s > STRIDE_S:
        _judge_rocking(check, stood.innovation_m_s)
    for leg in range(4):
        lie.low_pass_vec(check.centre, vec(stance.feet[leg].position), dt, 3 * STRIDES_S)
    x, y, z = vec(check.centre)
    aside_rad = math.atan2(math.hypot(x, y), -z) if lie.norm((x, y, z)) > LEAST_REACH_M and not upright else 0.0
    evidence.judge(check.support, aside_rad, 0.0, SUPPORT_TOLERANCE_RAD)


@kernel
def verdict(check: ConsistencyCheck) -> int:
    """Flags for the likeliest cause. A gross fault explains the lesser findings that it brings with it."""
    if check.support.raised:
        return flags.LEGS_MISPLACED
    if check.rock.raised:
        return flags.IMU_TURNED
    return (flags.IMU_TILTED if check.mount.raised else 0) | (flags.LEGS_DISAGREE if check.slip.raised else 0)
