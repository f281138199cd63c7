"""Estimates which feet are on the ground, from the last 160 ms of the IMU and the joints.

A foot's log odds are the contact network's, plus a vote from each of foot force, joint torque and contact flags.
contact_inputs.py decides how much each vote counts. The foot is down if the sum exceeds `contact_threshold`.
"""

import math
from collections.abc import Sequence
from typing import Annotated

from attennkf_ros.core import sample
from attennkf_ros.core.arrays import Floats, Floats32
from attennkf_ros.core.compiler.jit import kernel
from attennkf_ros.core.compiler.records import Record
from attennkf_ros.core.filter import contact_inputs as inputs
from attennkf_ros.core.filter.body import Body
from attennkf_ros.core.filter.contact_inputs import FLAGS, FORCE, SOURCES, TORQUE, ForceRange, Source
from attennkf_ros.core.maths.kinematics import LEFT
from attennkf_ros.core.maths.lie import GRAVITY_M_S2, clamp
from attennkf_ros.core.params import Params

RATE_HZ = 100
WINDOW = 16  # rows that the network reads, each the mean over 10 ms
FEATURES = [f"{name}_{axis}" for name in ("foot", "foot_velocity", "accel", "gyro") for axis in "xyz"]
WIDTH = len(FEATURES)
_FOOT, _FOOT_VELOCITY, _ACCEL, _GYRO = range(0, WIDTH, 3)
MAX_FOOT_SPEED_M_S = 8.0  # about what a Go1's motors can reach, so only a glitch is clipped
BLIND_S = 0.06  # of fresh input that the network needs after a gap

NETWORK_LIMIT, NETWORK_SURE, NETWORK_FAILED = 7.0, 3.0, 1.0  # logits
STEPPING_S = 1.0  # for how long after a swing the robot is stepping: the stance of a slow crawl
FOLDED_M = 0.16  # at size 1. With its feet nearer than this, a robot may be lying on its belly.


class FootContact(Record):
    sums: Annotated[Floats, WIDTH]  # of the window's next row
    force_range: ForceRange
    sources: Annotated[Sequence[Source], len(SOURCES)]
    down: bool
    logit: float  # of its being on the ground, from all the evidence
    sliding_m_s: float  # what the network expects of the sole
    sinking_m_s: float


class Contact(Record):
    window: Annotated[Floats32, 4, WINDOW, WIDTH]  # the network's input, oldest first
    logit: Annotated[Floats32, 4]  # its outputs
    slip: Annotated[Floats32, 2, 4]  # the speed to expect of each sole along the ground, then across it; m/s at size 1
    feet: Annotated[Sequence[FootContact], 4]
    summed_s: float
    due_s: float
    rows: int
    blind_s: float
    stepping_s: float
    unloaded: bool  # force or torque shows that the legs hang free
    corroborated: bool  # both do, so a network that disagrees is the one that is wrong
    force_cut: bool  # the sensors fell silent under load
    decided: bool
    failed: bool  # the network's last output was unusable


@kernel
def add_to_window(contact: Contact, body: Body, params: Params, dt: float) -> bool:
    """Average a sample into the network's own clock; true when the window has moved on.

    Left legs are mirrored and the robot is scaled to size 1, so that one set of weights serves every leg.
    """
    size = params.geometry.relative_size
    root = math.sqrt(size)
    for index in range(4):
        leg, sums, mirror = body.legs[index], contact.feet[index].sums, -LEFT[index]
        for k in range(3):
            polar = mirror if k == 1 else 1.0
            centre = params.geometry.legs[index].shoulder[k] - params.imu_position[k]
            speed_m_s = clamp(leg.foot_velocity_body[k], -MAX_FOOT_SPEED_M_S, MAX_FOOT_SPEED_M_S)
            sums[_FOOT + k] += dt * polar * (leg.foot_body[k] - centre) / size
            sums[_FOOT_VELOCITY + k] += dt * polar * speed_m_s / root
            sums[_ACCEL + k] += dt * polar * body.accel[k]
            sums[_GYRO + k] += dt * polar * mirror * body.gyro[k] * root
    contact.summed_s += dt
    contact.due_s += dt
    if contact.due_s < 1 / RATE_HZ - min(dt, 1 / RATE_HZ) / 2 or dt == 0:
        return False
    count = max(int(contact.due_s * RATE_HZ + 0.5), 1)
    contact.due_s -= count / RATE_HZ
    count = min(count, WINDOW) if contact.rows else WINDOW
    contact.rows += 1
    for index in range(4):
        window, sums = contact.window, contact.feet[index].sums
        for row_index in range(WINDOW - count):
            for k in range(WIDTH):
                window[index, row_index, k] = window[index, row_index + count, k]
        for k in range(WIDTH):
            for row_index in range(WINDOW - count, WINDOW):
                window[index, row_index, k] = sums[k] / contact.summed_s
            sums[k] = 0.0
    contact.summed_s = 0.0
    return True


@kernel
def forget(contact: Contact) -> None:
    """After a gap the window shows another part of the stride, and would plant swinging feet."""
    contact.rows, contact.summed_s, contact.blind_s = 0, 0.0, BLIND_S
    for index in range(4):
        for k in range(WIDTH):
            contact.feet[index].sums[k] = 0.0


@kernel
def _watch_for_cut(contact: Contact, row: sample.Row) -> None:
    """Force that vanishes from all feet at once counts as absent until any reading changes again."""
    changed, before, most = False, 0.0, -math.inf
    for index in range(4):
        seen, counts = contact.feet[index].force_range, row[sample.FORCE + index]
        changed |= counts != seen.last_counts
        before, most = before + inputs.load(seen, seen.last_counts), max(most, inputs.load(seen, counts))
        seen.last_counts = counts
    if changed:
        contact.force_cut = before > inputs.CUT_LOAD and most < inputs.FORCE_THRESHOLD


@kernel
def _watch_load(contact: Contact, body: Body, at_rest: bool, size: float) -> None:
    """The legs hang free if one input finds all four unloaded, and none finds a load."""
    all_up, any_down, drop_m = 0, False, 0.0
    for kind in (FORCE, TORQUE):
        ups = 0
        for index in range(4):
            source = contact.feet[index].sources[kind]
            ups += source.may_lift and source.vote < 0
            any_down |= source.may_lift and source.vote > 0
        all_up += ups == 4
    for index in range(4):
        drop_m -= 0.25 * body.legs[index].foot_body[2]
    # Nothing lifts a robot without moving it, so a load that vanishes at rest is a sensor that has died.
    may_begin = contact.unloaded or not at_rest
    contact.unloaded = all_up > 0 and not any_down and may_begin and drop_m > FOLDED_M * size
    contact.corroborated = contact.unloaded and all_up > 1


@kernel
def decide(
    contact: Contact, body: Body, params: Params, row: sample.Row, at_rest: bool, carried: bool, dt: float
) -> None:
    """Set `down` for each foot. At rest all are down, even hanging ones, since they hold the filter still."""
    contact.decided, contact.failed, contact.blind_s = True, False, max(contact.blind_s - dt, 0.0)
    size, stepping = params.geometry.relative_size, contact.stepping_s > 0
    threshold_n, root = inputs.TORQUE_THRESHOLD * params.geometry.mass * GRAVITY_M_S2, math.sqrt(size)
    contact.stepping_s = max(contact.stepping_s - dt, 0.0)
    _watch_for_cut(contact, row)
    for index in range(4):
        foot, learned = contact.feet[index], clamp(contact.logit[index], -NETWORK_LIMIT, NETWORK_LIMIT)
        foot.sliding_m_s, foot.sinking_m_s = root * contact.slip[0, index], root * contact.slip[1, index]
        if not math.isfinite(contact.logit[index] + foot.sliding_m_s + foot.sinking_m_s):
            learned, contact.failed = NETWORK_FAILED, True  # slip rejection must then find the swinging feet
            foot.sliding_m_s = foot.sinking_m_s = 0.0
        phase = inputs.UNSURE
        if at_rest or learned > NETWORK_SURE:
            phase = inputs.UNSURE if contact.corroborated or (contact.unloaded and at_rest) else inputs.STANCE
        elif learned < -NETWORK_SURE:
            phase, contact.stepping_s = inputs.SWING, STEPPING_S
        counts = math.nan if contact.force_cut else row[sample.FORCE + index]
        foot.sources[FORCE].vote = inputs.force_vote(foot.force_range, counts, phase, stepping, dt)
        foot.sources[TORQUE].vote = body.legs[index].torque_force_n[2] / threshold_n - 1
        foot.sources[FLAGS].vote = 2 * row[sample.CONTACT + index] - 1
        foot.logit = learned
        for kind in range(len(SOURCES)):
            foot.logit += inputs.evidence(foot.sources[kind], kind, phase, stepping, dt)
    _watch_load(contact, body, at_rest, size)
    for index in range(4):
        foot = contact.feet[index]
        if contact.unloaded or carried or contact.blind_s:
            foot.logit = -NETWORK_LIMIT
        if at_rest and not contact.unloaded:
            foot.logit = NETWORK_LIMIT
        foot.down = at_rest or foot.logit > params.contact_logit
