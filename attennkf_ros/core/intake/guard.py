"""Checks on each sample's values and stamp, made before anything reaches the filter."""

import math

import numpy as np

from attennkf_ros import status
from attennkf_ros.core import sample
from attennkf_ros.core.compiler.jit import Array, Record, kernel, layout
from attennkf_ros.core.intake import clock
from attennkf_ros.core.maths.lie import follow, norm, sub, vec

MAX_GYRO_RAD_S = 35.0  # 2000 deg/s and 16 g: the full scale of MEMS parts
MAX_ACCEL_M_S2 = 160.0
SPIKE_RAD_S = 8.0
MAX_STEP_S = 0.12  # poor loggers leave 90 ms holes; anything longer is not integrated
MAX_REPEAT_S = 0.06  # Unitree's slowest stream refreshes every 20 ms
MAX_LATE_S = 1.0  # Wi-Fi holds samples back for 0.6 s; a longer silence is a gap
MIN_PAUSE_S = 0.03
PAUSE_MEMORY_S = 3.0
SAME_STAMP_S = 1e-6
CONFIRMATIONS = 3  # samples that must agree on a new clock

# Verdicts. After RESUME, time has jumped and the interval is unknown.
DROP, ADVANCE, REPEAT, RESUME = range(4)

GUARD = layout(
    last=sample.WIDTH,  # the last sample that advanced the filter
    t=float,  # the last accepted stamp
    dt=float,  # since `last`
    clock=clock.Clock.dtype,
    pause_s=float,  # the longest recent step; a much longer one needs the next sample to bear it out
    skipped=int,
    stamp_is_new=bool,
    candidate_t=float,
    candidate_count=int,
    unchanged_s=float,
    has_varied=bool,
    joints_usable=bool,
    joints_changed=bool,
    accepted=int,
    fresh=int,
    gaps=int,
    clock_steps=int,
    dropped=np.dtype(("i8", len(status.DROP_CAUSES))),
    drop_share=float,
    drops_in_a_row=int,
)


@kernel
def _imu_fault(row: Array) -> int:
    if not math.isfinite(row[sample.T]):
        return status.NOT_FINITE
    total = 0.0
    for k in range(sample.GYRO, sample.Q):
        if not abs(row[k]) <= (MAX_GYRO_RAD_S if k < sample.ACCEL else MAX_ACCEL_M_S2):
            return status.IMU_RANGE if math.isfinite(row[k]) else status.NOT_FINITE
        total += abs(row[k])
    return status.ALL_ZERO if total == 0 else -1


@kernel
def _joint_fault(row: Array) -> int:
    for k in range(sample.Q, sample.DQ):
        if not abs(row[k]) <= 2 * math.pi:
            return status.JOINTS_IN_DEGREES if math.isfinite(row[k]) else status.JOINTS_NOT_FINITE
    for k in range(sample.Q, sample.DQ, 3):
        if abs(row[k]) > 1.7 or not -3.2 < row[k + 2] < -0.2:
            return status.JOINT_RANGE
    return -1


@kernel
def _differs(row: Array, other: Array, start: int, stop: int) -> bool:
    for k in range(start, stop):  # noqa: SIM110 (numba has no any() over a generator)
        if row[k] != other[k] and not (math.isnan(row[k]) and math.isnan(other[k])):
            return True
    return False


@kernel
def _drop(g: Record, cause: int) -> int:
    g.dropped[cause] += 1
    if cause != status.LATE:  # duplicates lose nothing
        g.drop_share = follow(g.drop_share, 1.0, 1.0, 50.0)
        g.skipped += 1
    g.drops_in_a_row += 1
    return DROP


@kernel
def _joint_travel(g: Record, row: Array) -> float:
    squares = 0.0
    for k in range(sample.Q, sample.DQ):
        squares += (row[k] - g.last[k]) ** 2
    return math.sqrt(squares)


@kernel
def check(g: Record, row: Array) -> int:
    """Judge one sample, and find the interval that it ends. Bad joints alone do not drop it: its IMU is still good."""
    fault = _imu_fault(row)
    if fault >= 0:
        return _drop(g, fault)
    if g.accepted and not g.drops_in_a_row and norm(sub(vec(row, sample.GYRO), vec(g.last, sample.GYRO))) > SPIKE_RAD_S:
        return _drop(g, status.IMU_RANGE)  # if the next sample agrees, it is taken
    t, verdict = row[sample.T], ADVANCE
    step_s = t - g.t
    g.joints_changed = _differs(row, g.last, sample.Q, sample.DQ)
    changed = g.joints_changed or _differs(row, g.last, sample.GYRO, sample.Q)
    if g.accepted == 0:
        verdict, g.pause_s = RESUME, MAX_STEP_S / 2
    elif step_s < -MAX_STEP_S or step_s > max(2 * g.pause_s, MIN_PAUSE_S):
        jumped = not -MAX_STEP_S <= step_s <= MAX_LATE_S
        follows = g.candidate_count > 0 and 0 <= t - g.candidate_t <= MAX_STEP_S
        g.candidate_t, g.candidate_count = t, g.candidate_count + 1 if follows else 1
        if g.candidate_count < (CONFIRMATIONS if jumped else 2):
            return _drop(g, status.WILD_STAMP)
        verdict = RESUME if jumped else ADVANCE
    elif step_s < 0 or (step_s <= SAME_STAMP_S and not changed):
        return _drop(g, status.LATE)
    # A whole burst may share one stamp. All of it is filtered, but no stamp is answered twice.
    g.stamp_is_new = verdict == RESUME or step_s > SAME_STAMP_S
    g.t, g.candidate_count, g.drops_in_a_row = t, 0, 0
    g.accepted += 1
    g.drop_share = follow(g.drop_share, 0.0, 1.0, 50.0)
    g.dt = t - g.last[sample.T]

    if verdict == ADVANCE:
        g.pause_s = min(max(step_s, follow(g.pause_s, 0.0, step_s, PAUSE_MEMORY_S)), MAX_LATE_S / 2)
        if changed:
            g.unchanged_s, g.has_varied = 0.0, True
        else:
            g.unchanged_s += step_s
            if g.unchanged_s < MAX_REPEAT_S:
                return REPEAT
    fault = _joint_fault(row)
    comparable, g.joints_usable = g.joints_usable and fault < 0, fault < 0
    if fault >= 0:
        g.dropped[fault] += 1
    if verdict == ADVANCE and changed:
        g.dt = clock.interval(g.clock, g.dt, 1 + g.skipped, _joint_travel(g, row) if comparable else 0.0)
        g.gaps += g.clock.unexplained_s > MAX_STEP_S
    else:
        clock.restart(g.clock)
    if g.accepted > 1 and not 0 < g.dt <= MAX_STEP_S:
        g.gaps += g.dt > 0
        g.clock_steps += g.dt < 0
        verdict = RESUME
    g.fresh, g.skipped = g.fresh + (g.unchanged_s == 0), 0
    for k in range(sample.WIDTH):
        g.last[k] = row[k]
    return verdict
