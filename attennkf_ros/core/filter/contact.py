"""Which feet are down: a learned estimate, sharpened by force, torque and flags that prove healthy."""

import math

import numpy as np

from attennkf_ros.core import sample
from attennkf_ros.core.compiler.jit import Array, Record, kernel, layout
from attennkf_ros.core.maths.kinematics import FRONT, LEFT
from attennkf_ros.core.maths.lie import GRAVITY_M_S2, clamp, follow

RATE_HZ = 100
WINDOW = 16  # frames that the network reads
FEATURES = [f"{name}_{axis}" for name in ("foot", "foot_velocity", "accel", "gyro") for axis in "xyz"]
WIDTH = len(FEATURES)
BLIND_S = 0.06  # of fresh input that the network needs after a gap

SOURCES = ("force", "torque", "flags")
FORCE, TORQUE, FLAGS = range(3)
# Evidence in logits. A sure network outweighs any one sensor, so one that sticks does little harm.
NETWORK_LIMIT = 7.0
FOR_CONTACT = (5.0, 1.5, 1.0)  # controllers' flags come early
AGAINST_CONTACT = (6.0, 1.5, 4.0)
OURS, LEARNED_BASELINE, FORCE_BASELINE = range(3)  # which filter runs; the last takes contact from force alone
FORCE_THRESHOLD = 0.18  # of a foot's usual stance reading

CONTACT = layout(
    window=np.dtype(("f4", (4, WINDOW, WIDTH))),  # the network's input, oldest first
    logit=np.dtype(("f4", 4)),  # its output
    sums=(4, WIDTH),
    summed_s=float,
    due_s=float,
    frames=int,
    blind_s=float,
    unloaded=4,  # force readings in swing and in stance
    loaded=4,
    agreement=(len(SOURCES), 4, 2),  # with the network, when it says up and when it says down
    present=np.dtype(("u1", len(SOURCES))),
    healthy=np.dtype(("u1", (len(SOURCES), 4))),
    down=np.dtype(("u1", 4)),
)


@kernel
def add_to_window(c: Record, b: Record, params: Record, dt: float) -> bool:
    """Average a sample into the network's own clock; true when the window has moved on.

    Left legs are mirrored, so that one set of weights serves all four.
    """
    for leg in range(4):
        mirror = -LEFT[leg]
        for k in range(3):
            polar = mirror if k == 1 else 1.0
            centre = (FRONT[leg] * params.geometry.hip_x if k == 0 else 0.0) - params.imu_position[k]
            c.sums[leg, k] += dt * polar * (b.foot[3 * leg + k] - centre)
            c.sums[leg, 3 + k] += dt * polar * clamp(b.foot_velocity[3 * leg + k], -8.0, 8.0)
            c.sums[leg, 6 + k] += dt * polar * b.accel[k]
            c.sums[leg, 9 + k] += dt * polar * mirror * b.gyro[k]
    c.summed_s += dt
    c.due_s += dt
    if c.due_s < 1 / RATE_HZ - min(dt, 1 / RATE_HZ) / 2 or dt == 0:
        return False
    count = max(int(c.due_s * RATE_HZ + 0.5), 1)
    c.due_s -= count / RATE_HZ
    count = min(count, WINDOW) if c.frames else WINDOW
    c.frames += 1
    for leg in range(4):
        for frame in range(WINDOW - count):
            for k in range(WIDTH):
                c.window[leg, frame, k] = c.window[leg, frame + count, k]
        for k in range(WIDTH):
            for frame in range(WINDOW - count, WINDOW):
                c.window[leg, frame, k] = c.sums[leg, k] / c.summed_s
            c.sums[leg, k] = 0.0
    c.summed_s = 0.0
    return True


@kernel
def forget(c: Record) -> None:
    """After a gap the window shows another part of the stride, and would plant swinging feet."""
    c.frames, c.summed_s, c.blind_s = 0, 0.0, BLIND_S
    for leg in range(4):
        for k in range(WIDTH):
            c.sums[leg, k] = 0.0


@kernel
def _force_vote(c: Record, leg: int, force: float, learned: float, dt: float) -> float:
    """Track this foot's own unloaded and loaded readings, so that no threshold needs setting."""
    if not abs(force) < 1e5:
        return math.nan
    if c.unloaded[leg] == 0 and c.loaded[leg] == 0:
        c.unloaded[leg] = c.loaded[leg] = force
    if learned < -3:
        c.unloaded[leg] = follow(c.unloaded[leg], force, dt, 0.02 if force < c.unloaded[leg] else 0.5)
    elif learned > 3:
        c.loaded[leg] = follow(c.loaded[leg], force, dt, 0.4)
    span = c.loaded[leg] - c.unloaded[leg]
    return ((force - c.unloaded[leg]) / span - FORCE_THRESHOLD) / (0.7 * FORCE_THRESHOLD) if span > 1e-6 else 0.0


@kernel
def decide(c: Record, b: Record, params: Record, row: Array, dt: float, rest: Record) -> bool:
    """Set `down` for each foot; false if the network's output was unusable."""
    sound, c.blind_s = True, max(c.blind_s - dt, 0.0)
    for leg in range(4):
        learned = clamp(c.logit[leg], -NETWORK_LIMIT, NETWORK_LIMIT)
        if not math.isfinite(c.logit[leg]):
            learned, sound = 1.0, False  # slip rejection must then find the swinging feet
        flag = row[sample.CONTACT + leg]
        votes = (
            _force_vote(c, leg, row[sample.FORCE + leg], learned, dt),
            b.torque_force[3 * leg + 2] / (0.1 * params.geometry.mass * GRAVITY_M_S2) - 1,
            2 * flag - 1,
        )
        evidence = learned
        for source in range(3):
            c.present[source] = not math.isnan(votes[source])
            if not c.present[source]:
                c.healthy[source, leg] = False
                continue
            vote, agreement = clamp(votes[source], -1.0, 1.0), c.agreement[source, leg]
            if abs(learned) > 3:
                agreement[int(learned > 0)] = follow(agreement[int(learned > 0)], 1.0 * (vote * learned > 0), dt, 0.3)
            c.healthy[source, leg] = min(agreement[0], agreement[1]) > (0.65 if c.healthy[source, leg] else 0.8)
            if c.healthy[source, leg]:
                evidence += vote * (FOR_CONTACT[source] if vote > 0 else AGAINST_CONTACT[source])
        c.down[leg] = rest.at_rest or (evidence > params.contact_logit and not (rest.carried or c.blind_s))
        if params.baseline == FORCE_BASELINE:
            c.down[leg] = votes[FORCE] > params.contact_logit / 4 if c.present[FORCE] else c.down[leg]
    return sound
