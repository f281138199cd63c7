"""Which feet are down: a learned estimate, sharpened by force, torque and flags that prove healthy."""

import math
from collections.abc import Sequence
from typing import Annotated

from attennkf_ros.core import sample
from attennkf_ros.core.compiler.jit import kernel
from attennkf_ros.core.compiler.records import Floats, Floats32, Record
from attennkf_ros.core.filter.body import Body
from attennkf_ros.core.filter.rest import Rest
from attennkf_ros.core.maths.kinematics import LEFT
from attennkf_ros.core.maths.lie import GRAVITY_M_S2, clamp, follow
from attennkf_ros.core.params import Params

RATE_HZ = 100
WINDOW = 16  # frames that the network reads
FEATURES = [f"{name}_{axis}" for name in ("foot", "foot_velocity", "accel", "gyro") for axis in "xyz"]
WIDTH = len(FEATURES)
_FOOT, _FOOT_VELOCITY, _ACCEL, _GYRO = range(0, WIDTH, 3)
MAX_FOOT_SPEED_M_S = 8.0
BLIND_S = 0.06  # of fresh input that the network needs after a gap

SOURCES = ("force", "torque", "flags")
FORCE, TORQUE, FLAGS = range(3)
# Evidence in logits. A sure network outweighs any one sensor, so one that sticks does little harm.
NETWORK_LIMIT, NETWORK_SURE, NETWORK_FAILED = 7.0, 3.0, 1.0
FOR_CONTACT = (5.0, 1.5, 1.0)  # controllers' flags come early
AGAINST_CONTACT = (6.0, 1.5, 4.0)
AGREEMENT_TIME_S, AGREEMENT_TO_JOIN, AGREEMENT_TO_STAY = 0.3, 0.8, 0.65

MAX_COUNTS = 1e5
FORCE_THRESHOLD, FORCE_BAND = 0.18, 0.7  # of a foot's usual stance reading; and of that, for a full vote
UNLOADED_FALL_S, UNLOADED_RISE_S, LOADED_TIME_S = 0.02, 0.5, 0.4
TORQUE_THRESHOLD = 0.1  # of the robot's weight


class Source(Record):
    """What one sensor says of one foot."""

    vote: float  # from -1 for up to 1 for down, before clamping; NaN if there is no such sensor
    agreement: Annotated[Floats, 2]  # with the network, when that says up and when it says down
    healthy: bool


class FootContact(Record):
    sums: Annotated[Floats, WIDTH]  # of the window's next frame
    unloaded_counts: float  # force readings in swing and in stance
    loaded_counts: float
    sources: Annotated[Sequence[Source], len(SOURCES)]
    down: bool
    sliding_m_s: float  # what the network expects of the sole
    sinking_m_s: float


class Contact(Record):
    window: Annotated[Floats32, 4, WINDOW, WIDTH]  # the network's input, oldest first
    logit: Annotated[Floats32, 4]  # its outputs
    slip: Annotated[Floats32, 2, 4]  # the speed to expect of each sole along the ground, then across it; m/s at size 1
    feet: Annotated[Sequence[FootContact], 4]
    summed_s: float
    due_s: float
    frames: int
    blind_s: float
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
    count = min(count, WINDOW) if contact.frames else WINDOW
    contact.frames += 1
    for index in range(4):
        window, sums = contact.window, contact.feet[index].sums
        for frame in range(WINDOW - count):
            for k in range(WIDTH):
                window[index, frame, k] = window[index, frame + count, k]
        for k in range(WIDTH):
            for frame in range(WINDOW - count, WINDOW):
                window[index, frame, k] = sums[k] / contact.summed_s
            sums[k] = 0.0
    contact.summed_s = 0.0
    return True


@kernel
def forget(contact: Contact) -> None:
    """After a gap the window shows another part of the stride, and would plant swinging feet."""
    contact.frames, contact.summed_s, contact.blind_s = 0, 0.0, BLIND_S
    for index in range(4):
        for k in range(WIDTH):
            contact.feet[index].sums[k] = 0.0


@kernel
def _force_vote(foot: FootContact, counts: float, learned: float, dt: float) -> float:
    """Track this foot's own unloaded and loaded readings, so that no threshold needs setting."""
    if not abs(counts) < MAX_COUNTS:
        return math.nan
    if foot.unloaded_counts == 0 and foot.loaded_counts == 0:
        foot.unloaded_counts = foot.loaded_counts = counts
    if learned < -NETWORK_SURE:
        time_s = UNLOADED_FALL_S if counts < foot.unloaded_counts else UNLOADED_RISE_S
        foot.unloaded_counts = follow(foot.unloaded_counts, counts, dt, time_s)
    elif learned > NETWORK_SURE:
        foot.loaded_counts = follow(foot.loaded_counts, counts, dt, LOADED_TIME_S)
    span = foot.loaded_counts - foot.unloaded_counts
    if not span > 1e-6:
        return 0.0
    return ((counts - foot.unloaded_counts) / span - FORCE_THRESHOLD) / (FORCE_BAND * FORCE_THRESHOLD)


@kernel
def _evidence(source: Source, kind: int, learned: float, dt: float) -> float:
    """A sensor counts only while it has been seen to follow the steps."""
    if math.isnan(source.vote):
        source.healthy = False
        return 0.0
    vote, agreement, side = clamp(source.vote, -1.0, 1.0), source.agreement, int(learned > 0)
    if abs(learned) > NETWORK_SURE:
        agreement[side] = follow(agreement[side], 1.0 * (vote * learned > 0), dt, AGREEMENT_TIME_S)
    source.healthy = min(agreement[0], agreement[1]) > (AGREEMENT_TO_STAY if source.healthy else AGREEMENT_TO_JOIN)
    return vote * (FOR_CONTACT[kind] if vote > 0 else AGAINST_CONTACT[kind]) * source.healthy


@kernel
def decide(contact: Contact, body: Body, rest: Rest, params: Params, row: sample.Row, dt: float) -> None:
    """Set `down` for each foot."""
    contact.decided, contact.failed, contact.blind_s = True, False, max(contact.blind_s - dt, 0.0)
    threshold_n, root = TORQUE_THRESHOLD * params.geometry.mass * GRAVITY_M_S2, math.sqrt(params.geometry.relative_size)
    for index in range(4):
        foot, learned = contact.feet[index], clamp(contact.logit[index], -NETWORK_LIMIT, NETWORK_LIMIT)
        foot.sliding_m_s, foot.sinking_m_s = root * contact.slip[0, index], root * contact.slip[1, index]
        if not math.isfinite(contact.logit[index] + foot.sliding_m_s + foot.sinking_m_s):
            learned, contact.failed = NETWORK_FAILED, True  # slip rejection must then find the swinging feet
            foot.sliding_m_s = foot.sinking_m_s = 0.0
        foot.sources[FORCE].vote = _force_vote(foot, row[sample.FORCE + index], learned, dt)
        foot.sources[TORQUE].vote = body.legs[index].torque_force_n[2] / threshold_n - 1
        foot.sources[FLAGS].vote = 2 * row[sample.CONTACT + index] - 1
        evidence = learned
        for kind in range(len(SOURCES)):
            evidence += _evidence(foot.sources[kind], kind, learned, dt)
        foot.down = rest.at_rest or (evidence > params.contact_logit and not (rest.carried or contact.blind_s))
