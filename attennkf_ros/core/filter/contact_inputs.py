"""Turns foot force, joint torque and contact flags into votes on contact, and estimates how reliable each input is.

An input is compared with the contact network whenever that is sure. Its skill is Youden's index: how much more often it
says "down" in stance than in swing. A dead, stuck or swapped sensor has no skill, and so gets no vote.
"""

import math
from typing import Annotated

from attennkf_ros.core.arrays import Floats
from attennkf_ros.core.compiler.jit import kernel
from attennkf_ros.core.compiler.records import Record
from attennkf_ros.core.maths.lie import clamp, low_pass

SOURCES = ("force", "torque", "flags")
FORCE, TORQUE, FLAGS = range(3)
SWING, UNSURE, STANCE = -1, 0, 1  # what the network says
# Evidence in logits, beside the network's 7 at most. Flags come early, so their "down" is weak, but their "up"
# outweighs all else. Force outweighs the network unless torque backs that. A leg's own inertia makes torque noisy.
FOR_CONTACT = (5.0, 1.5, 1.0)
AGAINST_CONTACT = (8.0, 1.5, 15.0)
SKILL_TIME_S = 0.3  # about one stance
# The skill at which an input gains, and loses, its say. Lifting a foot needs less: it costs only a measurement.
TO_LIFT, TO_PLANT = (0.35, 0.15), (0.65, 0.5)
SWING_TO_PLANT_S = 0.3  # of swing that must have been seen

MAX_COUNTS = 1e5  # beyond any sensor's 16 bits
LEAST_COUNTS = 1e-6
FORCE_THRESHOLD, FORCE_BAND = 0.18, 0.7  # of a foot's usual stance reading; and of that, for a full vote
# The least reading of a swing, and the mean of a stance.
UNLOADED_FALL_S, UNLOADED_RISE_S, LOADED_TIME_S = 0.02, 0.5, 0.4
UNLOADED_SHARE = 0.4  # of the standing reading, until a swing shows it: the largest offset in recorded Go1s
CUT_LOAD = 0.75  # of one foot's stance reading; no lift takes that off the feet between two samples
TORQUE_THRESHOLD = 0.1  # of the robot's weight


class Source(Record):
    """What one input says of one foot."""

    vote: float  # from -1 for up to 1 for down, before clamping; NaN if there is no such input
    says_down: Annotated[Floats, 2]  # how often, in swing and in stance
    swing_s: float  # that it has been judged on
    may_lift: bool
    healthy: bool  # it may plant the foot too


class ForceRange(Record):
    """One foot's own readings in swing and in stance, so that no threshold needs setting."""

    unloaded_counts: float
    loaded_counts: float
    has_swung: bool
    last_counts: float


@kernel
def load(seen: ForceRange, counts: float) -> float:
    """As a share of the foot's usual stance reading."""
    return (counts - seen.unloaded_counts) / max(seen.loaded_counts - seen.unloaded_counts, LEAST_COUNTS)


@kernel
def force_vote(seen: ForceRange, counts: float, phase: int, stepping: bool, dt: float) -> float:
    if not abs(counts) < MAX_COUNTS:
        return math.nan
    if seen.unloaded_counts == 0 and seen.loaded_counts == 0:
        seen.loaded_counts = counts
    if phase == SWING:
        time_s = UNLOADED_FALL_S if counts < seen.unloaded_counts else UNLOADED_RISE_S
        seen.unloaded_counts = low_pass(seen.unloaded_counts, counts, dt, time_s) if seen.has_swung else counts
        seen.has_swung = True
    elif phase == STANCE and (stepping or counts > seen.loaded_counts):  # a hoist must not pass for a lighter stance
        seen.loaded_counts = low_pass(seen.loaded_counts, counts, dt, LOADED_TIME_S)
    if not seen.has_swung:
        seen.unloaded_counts = UNLOADED_SHARE * seen.loaded_counts
    if not seen.loaded_counts - seen.unloaded_counts > LEAST_COUNTS:
        return 0.0
    return (load(seen, counts) - FORCE_THRESHOLD) / (FORCE_BAND * FORCE_THRESHOLD)


@kernel
def evidence(source: Source, kind: int, phase: int, stepping: bool, dt: float) -> float:
    """Judge the input, and return its vote as a logit.

    Stiff legs look the same on the ground and in the air, so only a robot that steps can prove an "up" wrong.
    """
    if math.isnan(source.vote):
        source.may_lift = source.healthy = False
        return 0.0
    vote, says_down = clamp(source.vote, -1.0, 1.0), source.says_down
    if phase == SWING:
        says_down[0], source.swing_s = (
            low_pass(says_down[0], 1.0 if vote > 0 else 0.0, dt, SKILL_TIME_S),
            source.swing_s + dt,
        )
    elif phase == STANCE and (stepping or vote > 0):
        says_down[1] = low_pass(says_down[1], 1.0 if vote > 0 else 0.0, dt, SKILL_TIME_S)
    skill = says_down[1] - says_down[0]
    source.may_lift = skill > TO_LIFT[int(source.may_lift)]
    source.healthy = skill > TO_PLANT[int(source.healthy)] and source.swing_s > SWING_TO_PLANT_S
    if vote > 0:
        return vote * FOR_CONTACT[kind] if source.healthy else 0.0
    return vote * AGAINST_CONTACT[kind] if source.may_lift else 0.0
