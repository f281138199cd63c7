"""Pairing each IMU sample with the joints of its moment, whatever the two rates and arrival order."""

import math
from collections import deque
from collections.abc import Callable, Sequence

from attennkf_ros.core import sample
from attennkf_ros.core.arrays import Array
from attennkf_ros.drivers.rows import filler
from attennkf_ros.errors import LogError

Values = Array | Sequence[float]
MAX_QUEUED_JOINTS = 4096  # 2 s at the highest rate, 2000 Hz
MAX_WAIT_S = 0.05  # of sensor time, for joints that are due
MAX_WAITING = 128  # just over MAX_WAIT_S at 2000 Hz, in case the stamps stand still
AUXILIARY_TIMEOUT_S = 0.1  # about half a stance of a trot
SAME_STAMP_S = 2e-4  # under half the shortest sample period


class Pairer:
    """Fills `row` and calls `emit` with the stamp, once per IMU sample and in order.

    An IMU sample waits only if joints with its own stamp are due, so the result does not depend on
    which of two such messages arrives first, and a driver with unrelated stamps adds no delay.
    """

    def __init__(self, row: Array, emit: Callable[[bytes], None]) -> None:
        self._row, self._emit = row, emit
        self._fill_imu, self._fill_joints = filler(row, sample.T, sample.Q), filler(row, sample.Q, sample.FORCE)
        self._fill_joint_t = filler(row, sample.JOINT_T, sample.JOINT_T + 1)
        self.waiting: deque[tuple[float, Values, bytes]] = deque()
        self._joints: deque[tuple[float, Values]] = deque(maxlen=MAX_QUEUED_JOINTS)
        self._auxiliary: dict[str, float] = {}  # group to the time at which its values expire
        self.reset()

    def reset(self) -> None:
        self._row[:] = math.nan
        self.waiting.clear()
        self._joints.clear()
        self._auxiliary.clear()
        self._imu_t = self._joint_t = self._newest_joint_t = math.nan
        self._joint_period_s = 0.0
        self._shared_stamps = True  # until the streams show otherwise
        self._matches = 2  # IMU samples in a row that had joints of their own stamp
        self.in_lockstep, self._unused = True, False
        self._newest_joints: Values = ()

    def add_imu(self, t: float, gyro_accel: Values, stamp: bytes = b"") -> None:
        self.waiting.append((t, gyro_accel, stamp))
        self._release()

    def add_joints(self, t: float, q_dq_tau: Values) -> None:
        if t == 0 and abs(self._imu_t) > 1:  # never stamped: they are of the present
            t = self._imu_t + 2 * SAME_STAMP_S
        period_s = t - self._newest_joint_t
        if period_s > 0:  # follow the shortest recent interval, which lost messages do not lengthen
            self._joint_period_s = min(period_s, 1.1 * self._joint_period_s or period_s)
        elif period_s < -MAX_WAIT_S:  # the clock stepped back, or the last stamp was wild
            self._joints.clear()
        elif period_s < 0 or (period_s == 0 and tuple(q_dq_tau[:12]) == tuple(self._newest_joints[:12])):
            return
        self._newest_joint_t, self._newest_joints = t, q_dq_tau
        self._joints.append((t, q_dq_tau))
        if self.waiting:
            self._release()

    def add_auxiliary(self, group: str, values: Sequence[float]) -> None:
        """Force or contact values, which have no stamp and serve until they are replaced or old."""
        if len(values) != 4:
            raise LogError(f"the {group} topic must carry 4 values (FR FL RR RL), not {len(values)}")
        self._row[sample.SLICES[group]] = values
        self._auxiliary[group] = self._imu_t

    def flush(self) -> None:
        self._release(patient=False)

    @property
    def problem(self) -> str:
        gap_s = self._newest_joint_t - self._imu_t
        return (
            f"timing: the newest JointState is stamped {gap_s:+.2f} s from the IMU" if abs(gap_s) > MAX_WAIT_S else ""
        )

    def _release(self, patient: bool = True) -> None:
        waiting, joints, row = self.waiting, self._joints, self._row
        while waiting:
            t = waiting[0][0]
            while joints and joints[0][0] <= t + SAME_STAMP_S:
                # In a burst, later samples' joints are within the tolerance too.
                if self._unused and abs(t - self._joint_t) <= min(abs(joints[0][0] - t), SAME_STAMP_S):
                    break
                (self._joint_t, q_dq_tau), self._unused = joints.popleft(), True
                self._fill_joints(*q_dq_tau)
                self._shared_stamps = t - self._joint_t < SAME_STAMP_S or self._joint_t == self._imu_t
            age_s = t - self._joint_t
            matched = self._unused and abs(age_s) < SAME_STAMP_S
            if not (matched or joints) and (self._shared_stamps or self._matches > 2):
                due = self.in_lockstep or not age_s < 0.9 * self._joint_period_s
                if due and patient and abs(waiting[-1][0] - t) < MAX_WAIT_S and len(waiting) < MAX_WAITING:
                    return
                self._shared_stamps = not due  # if they never came, do not hold up the next sample too
            self._matches = self._matches + 1 if matched else 0
            self.in_lockstep, self._unused = self._matches >= 2, False
            self._imu_t, gyro_accel, stamp = waiting.popleft()
            self._fill_imu(t, *gyro_accel)
            self._fill_joint_t(self._joint_t)
            for group, received_t in self._auxiliary.items():
                if not abs(t - received_t) < AUXILIARY_TIMEOUT_S:
                    row[sample.SLICES[group]] = math.nan
            self._emit(stamp)
