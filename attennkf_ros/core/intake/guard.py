"""Checks on each sample's values and stamp, made before anything reaches the filter."""

import math
from typing import Annotated

from attennkf_ros.core import flags, sample
from attennkf_ros.core.arrays import Ints
from attennkf_ros.core.compiler.jit import kernel
from attennkf_ros.core.compiler.records import Record, Vec3
from attennkf_ros.core.intake import clock
from attennkf_ros.core.maths.kinematics import Geometry
from attennkf_ros.core.maths.lie import Vec, low_pass, norm, put, sub, vec, vec_at
from attennkf_ros.core.sample import Row

MAX_GYRO_RAD_S = 35.0  # 2000 deg/s, the full scale of MEMS gyros
MAX_ACCEL_M_S2 = 160.0  # 16 g, likewise
SPIKE_RAD_S = 8.0  # between two samples; a trunk's inertia allows far less
DROP_MEMORY = 50.0  # samples
MAX_STEP_S = 0.12  # poor loggers leave 90 ms holes; anything longer is not integrated
MAX_REPEAT_S = 0.06  # Unitree's slowest stream refreshes every 20 ms
MAX_LATE_S = 1.0  # Wi-Fi holds samples back for 0.6 s; a longer silence is a gap
MIN_PAUSE_S = 0.03  # an interval and a half at 50 Hz
PAUSE_MEMORY_S = 3.0  # spans several stalls of a Wi-Fi link
SAME_STAMP_S = 1e-6  # a float64 resolves a Unix time to a quarter of this
SHORTEST_PERIOD_S = 5e-4  # 2000 Hz, the highest rate that is supported
CONFIRMATIONS = 3  # samples that must agree on a new clock

# Verdicts. After RESUME, time has jumped and the interval is unknown.
DROP, ADVANCE, REPEAT, RESUME = range(4)


class Guard(Record):
    last: Row  # the last sample that advanced the filter
    stamp_s: float  # the last that was accepted
    dt: float  # since `last` was measured
    clock: clock.Clock
    pause_s: float  # the longest recent step; a much longer one needs the next sample to bear it out
    candidate_stamp_s: float  # of a clock that is not yet confirmed
    candidate_count: int
    skipped: int  # samples dropped since `last`
    overtaken: int  # samples in a row that were dropped as late, though they were new
    overrun_s: float  # for how long samples have shared a stamp, beyond what a delay explains
    stamp_is_new: bool
    spike_gyro: Vec3  # the last reading that was dropped as a spike
    after_spike: bool
    unchanged_s: float
    has_varied: bool
    joints_usable: bool
    joints_changed: bool
    drop_share: float
    drops_in_a_row: int
    # Totals, for diagnostics.
    accepted: int
    fresh: int
    gaps: int
    clock_steps: int
    dropped: Annotated[Ints, flags.DROP_CAUSES]


@kernel
def _imu_fault(row: Row) -> int:
    if not math.isfinite(row[sample.T]):
        return flags.NOT_FINITE
    total = 0.0
    for k in range(sample.GYRO, sample.Q):
        if not abs(row[k]) <= (MAX_GYRO_RAD_S if k < sample.ACCEL else MAX_ACCEL_M_S2):
            return flags.IMU_RANGE if math.isfinite(row[k]) else flags.NOT_FINITE
        total += abs(row[k])
    return flags.ALL_ZERO if total == 0 else -1


@kernel
def _joint_fault(geometry: Geometry, row: Row) -> int:
    fault = -1
    for leg in range(4):
        for joint in range(3):
            angle_rad, ranges_rad = row[sample.Q + 3 * leg + joint], geometry.legs[leg].ranges_rad
            if not ranges_rad[joint, 0] <= angle_rad <= ranges_rad[joint, 1]:
                if not abs(angle_rad) <= 2 * math.pi:
                    return flags.JOINTS_IN_DEGREES if math.isfinite(angle_rad) else flags.JOINTS_NOT_FINITE
                fault = flags.JOINT_RANGE
    return fault


@kernel
def _differs(row: Row, other: Row, start: int, stop: int) -> bool:
    for k in range(start, stop):  # noqa: SIM110 (numba has no any() over a generator)
        if row[k] != other[k] and not (math.isnan(row[k]) and math.isnan(other[k])):
            return True
    return False


@kernel
def _drop(guard: Guard, cause: int) -> int:
    guard.dropped[cause] += 1
    if cause != flags.LATE:  # duplicates lose nothing
        guard.drop_share = low_pass(guard.drop_share, 1.0, 1.0, DROP_MEMORY)
        guard.skipped += 1
    guard.drops_in_a_row += 1
    return DROP


@kernel
def _joint_travel(guard: Guard, row: Row) -> float:
    squares = 0.0
    for k in range(sample.Q, sample.DQ):
        squares += (row[k] - guard.last[k]) ** 2
    return math.sqrt(squares)


@kernel
def _judge_stamp(guard: Guard, stamp_s: float, changed: bool) -> int:
    step_s = stamp_s - guard.stamp_s
    if guard.accepted == 0:
        guard.pause_s = MAX_STEP_S / 2
        return RESUME
    if step_s < -MAX_STEP_S or step_s > max(2 * guard.pause_s, MIN_PAUSE_S):
        jumped = not -MAX_STEP_S <= step_s <= MAX_LATE_S
        follows = guard.candidate_count > 0 and 0 <= stamp_s - guard.candidate_stamp_s <= MAX_STEP_S
        guard.candidate_stamp_s, guard.candidate_count = stamp_s, guard.candidate_count + 1 if follows else 1
        if guard.candidate_count < (CONFIRMATIONS if jumped else 2):
            return _drop(guard, flags.WILD_STAMP)
        return RESUME if jumped else ADVANCE
    if step_s > SAME_STAMP_S:
        guard.overrun_s = 0.0
        return ADVANCE
    if step_s >= 0 and changed and not guard.clock.lag_s:
        guard.overrun_s += max(guard.clock.period_s, SHORTEST_PERIOD_S)
    if step_s >= 0 and changed and guard.overrun_s < MAX_STEP_S:
        return ADVANCE
    guard.overtaken += changed
    return _drop(guard, flags.LATE)


@kernel
def _is_spike(guard: Guard, gyro: Vec) -> bool:
    """A leap of the gyro is believed only once a second sample agrees with it."""
    agrees = guard.after_spike and norm(sub(gyro, vec(guard.spike_gyro))) <= SPIKE_RAD_S
    guard.after_spike = guard.accepted > 0 and norm(sub(gyro, vec_at(guard.last, sample.GYRO))) > SPIKE_RAD_S
    put(guard.spike_gyro, gyro)
    return guard.after_spike and not agrees


@kernel
def _find_interval(guard: Guard, geometry: Geometry, row: Row, timed: bool) -> bool:
    """Check the joints, and set `dt` by the sensor's clock if the sample is `timed` by it. False after a gap."""
    fault = _joint_fault(geometry, row)
    comparable, guard.joints_usable = guard.joints_usable and fault < 0, fault < 0
    if fault >= 0:
        guard.dropped[fault] += 1
    if timed:
        travel_rad = _joint_travel(guard, row) if comparable else 0.0
        guard.dt = clock.interval(guard.clock, guard.dt, 1 + guard.skipped, travel_rad)
        guard.gaps += guard.clock.unexplained_s > MAX_STEP_S
    else:
        clock.restart(guard.clock)
    if guard.accepted == 1 or 0 < guard.dt <= MAX_STEP_S:
        return True
    guard.gaps += guard.dt > 0
    guard.clock_steps += guard.dt < 0
    return False


@kernel
def check(guard: Guard, geometry: Geometry, row: Row) -> int:
    """Judge one sample, and find the interval that it ends. Bad joints alone do not drop it: its IMU is still good."""
    fault = _imu_fault(row)
    if fault >= 0:
        return _drop(guard, fault)
    if _is_spike(guard, vec_at(row, sample.GYRO)):
        return _drop(guard, flags.IMU_RANGE)
    stamp_s, step_s = row[sample.T], row[sample.T] - guard.stamp_s
    guard.joints_changed = _differs(row, guard.last, sample.Q, sample.DQ)
    changed = guard.joints_changed or _differs(row, guard.last, sample.GYRO, sample.Q)
    verdict = _judge_stamp(guard, stamp_s, changed)
    if verdict == DROP:
        return DROP
    # A whole burst may share one stamp. All of it is filtered, but no stamp is answered twice.
    guard.stamp_is_new = verdict == RESUME or step_s > SAME_STAMP_S
    guard.stamp_s, guard.dt = stamp_s, stamp_s - guard.last[sample.T]
    if verdict == ADVANCE and guard.overtaken > CONFIRMATIONS:  # the stamps may have stepped back, or stuck
        guard.dt += max(guard.overtaken * guard.clock.period_s - max(step_s - guard.clock.period_s, 0.0), 0.0)
    guard.candidate_count = guard.drops_in_a_row = guard.overtaken = 0
    guard.accepted += 1
    guard.drop_share = low_pass(guard.drop_share, 0.0, 1.0, DROP_MEMORY)
    if verdict == ADVANCE:
        guard.pause_s = min(max(step_s, low_pass(guard.pause_s, 0.0, step_s, PAUSE_MEMORY_S)), MAX_LATE_S / 2)
        guard.unchanged_s, guard.has_varied = (
            0.0 if changed else guard.unchanged_s + step_s,
            guard.has_varied or changed,
        )
        if not changed and guard.unchanged_s < MAX_REPEAT_S:
            return REPEAT
    if not _find_interval(guard, geometry, row, verdict == ADVANCE and changed):
        verdict = RESUME
    guard.fresh, guard.skipped = guard.fresh + (guard.unchanged_s == 0), 0
    for k in range(sample.WIDTH):
        guard.last[k] = row[k]
    return verdict
