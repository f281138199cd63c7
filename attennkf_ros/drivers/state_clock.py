"""The time of each Unitree state, whether a robot sends it or a simulator that runs at any pace.

There are three witnesses: the time of arrival, the tick, and the joints, whose travel over their velocity is a time.
A robot keeps the host's pace, so `RobotClock` needs only the first two. A simulator keeps its own.
"""

import math
from collections.abc import Sequence

import numpy as np

from attennkf_ros.core import sample
from attennkf_ros.core.arrays import Array
from attennkf_ros.drivers.robot_clock import MAX_LATE_S, RobotClock, ticks_between

JOINTS = slice(sample.Q - sample.GYRO, sample.TAU - sample.GYRO)  # angles, then velocities, in a state's values
MOVING_RAD_S = 1.0  # of all joints together; a trot has about 15
EXACT_MISFIT = 0.05  # the share of the travel that is unexplained: under 0.02 in MuJoCo, 0.1 to 0.25 on real Go2s
USABLE_MISFIT = 0.3  # such an interval is still nearer the truth than the arrival of a simulator's samples
MOSTLY = 0.7  # of the moving samples
ENOUGH_TRAVEL_RAD = 0.5  # the start of one step
MAX_TRAVEL_RAD = 2.0  # between two samples; more is a reset of the simulator
STRIDE_RAD = 5.0  # over which the errors of inexact joints average out
MEMORY_RAD = 100.0  # several seconds of walking
JOINTS_TOLERANCE = 0.12  # real Go2s' joints time a walk up to 7 % short
SAME_PACE = 0.03  # a tick this near the host's pace is one that drifts, and not a slow simulator's
STILL_S = 0.05  # longer than a step of a usable simulator
MAX_UNKNOWN_S = 0.2  # of motion that was timed by arrival; the error that it leaves in the pose is lasting
UNKNOWN_TIME = (
    "timing: the clock is unknown, because this LowState has no usable tick and its joint velocities do not bear out "
    "the times of arrival; make the simulator put its time in tick, in ms"
)


def joint_interval(before: Array, now: Array) -> tuple[float, float]:
    """The time between two readings of angles and velocities, and the share of the travel that it leaves unexplained.

    The travel is fitted as a dq + b (dq - dq_before), which is exact for an Euler step and for steady acceleration.
    """
    columns = (now - before).reshape(2, -1)
    (travel2, travel_change), (_, change2) = (columns @ columns.T).tolist()
    velocity = now[len(now) // 2 :]
    (travel_speed, change_speed), speed2 = (columns @ velocity).tolist(), float(velocity @ velocity)
    change2 += 1e-4 * speed2  # where the two are parallel, it is the velocity that explains the travel
    determinant = speed2 * change2 - change_speed**2
    if not (determinant > 0 and travel2 > 0):
        return 0.0, 1.0
    a = (travel_speed * change2 - travel_change * change_speed) / determinant
    b = (travel_change * speed2 - travel_speed * change_speed) / determinant
    return a, math.sqrt(max(1 - (a * travel_speed + b * travel_change) / travel2, 0.0))


def _apart(a_s: float, b_s: float) -> float:
    return abs(math.log(a_s / b_s)) if a_s > 0 and b_s > 0 else math.inf


class _Evidence:
    """How long the recent motion took, by each witness."""

    def __init__(self) -> None:
        self.host_s = self.tick_s = self.joints_s = self._travel_rad = self._exact_rad = 0.0

    def add(self, host_s: float, tick_s: float, joints_s: float, travel_rad: float, exact: bool) -> None:
        kept = math.exp(-travel_rad / MEMORY_RAD)
        self.host_s, self.tick_s = kept * self.host_s + host_s, kept * self.tick_s + tick_s
        self.joints_s = kept * self.joints_s + joints_s
        self._travel_rad = kept * self._travel_rad + travel_rad
        self._exact_rad = kept * self._exact_rad + exact * travel_rad

    @property
    def enough(self) -> bool:
        return self._travel_rad > ENOUGH_TRAVEL_RAD

    @property
    def exact(self) -> bool:
        """Only a simulator's velocities explain its angles so well."""
        return self.enough and self._exact_rad > MOSTLY * self._travel_rad

    def contradicts(self, elapsed_s: float) -> bool:
        return (
            self._travel_rad > STRIDE_RAD and self.joints_s > 0 and _apart(self.joints_s, elapsed_s) > JOINTS_TOLERANCE
        )

    @property
    def favours_tick(self) -> bool:
        off_tick, off_host = _apart(self.joints_s, self.tick_s), _apart(self.joints_s, self.host_s)
        return (
            self._travel_rad > STRIDE_RAD
            and off_tick < min(off_host, JOINTS_TOLERANCE)
            and _apart(self.tick_s, self.host_s) > SAME_PACE
        )


class StateClock:
    """Stamps that start on the host's clock. A simulator's then advance by its own time."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.from_simulator = False  # set by whoever sees that in the state itself
        self.simulated = False  # for that reason, or because the joints show that time does not keep the host's pace
        self._robot, self._evidence = RobotClock(), _Evidence()
        self._t = self._host_t = math.nan
        self._tick, self._has_ticked, self._unknown_s = 0, False, 0.0
        self._joints: Array | None = None

    def stamp(self, host_t: float, tick: int | None, values: Sequence[float]) -> float:
        """`values` are a sample's columns from gyro to force."""
        if not self.from_simulator:
            robots_t = self._robot.stamp(host_t, tick)
            if self._robot.following or tick is None:
                self._t, self._joints, self.simulated = robots_t, None, False
                return robots_t
        step_s, evidence = self._simulated_step_s(host_t, tick or 0, values), self._evidence
        self.simulated = self.simulated or self.from_simulator or evidence.exact or evidence.favours_tick
        if self.simulated and not math.isnan(self._t):
            self._t += step_s
        else:
            self._t = host_t if self.from_simulator else robots_t
        return self._t

    @property
    def _by_tick(self) -> bool:
        return self._has_ticked and not self._evidence.contradicts(self._evidence.tick_s)

    def _simulated_step_s(self, host_t: float, tick: int, values: Sequence[float]) -> float:
        """How far a simulator would have advanced since the last state. The evidence is gathered on the way."""
        before, now, evidence = self._joints, np.array(values[JOINTS]), self._evidence
        if before is None:
            self._joints, self._host_t, self._tick = now, host_t, tick
            return 0.0
        host_s, tick_s = max(host_t - self._host_t, 0.0), 0.001 * ticks_between(self._tick, tick)
        self._has_ticked = self._has_ticked or tick_s != 0
        travel_rad, speed_rad_s = math.dist(before[:12].tolist(), values[JOINTS][:12]), math.hypot(*values[JOINTS][12:])
        if not (tick_s if self._by_tick else travel_rad or speed_rad_s < MOVING_RAD_S and host_s > STILL_S):
            return 0.0  # the same step again; but a robot may lie so still that all its steps are alike
        self._joints, self._host_t, self._tick = now, host_t, tick
        joints_s, misfit = joint_interval(before, now) if math.isfinite(travel_rad + speed_rad_s) else (0.0, 1.0)
        moving = max(speed_rad_s, travel_rad / max(host_s, 0.001)) > MOVING_RAD_S
        if moving and travel_rad < MAX_TRAVEL_RAD and host_s < MAX_LATE_S and tick_s >= 0:
            evidence.add(host_s, tick_s, joints_s, travel_rad, misfit < EXACT_MISFIT)
        if self._by_tick:
            return tick_s
        if moving and self.simulated and evidence.enough and not evidence.exact:
            self._unknown_s += host_s
        if misfit < USABLE_MISFIT and joints_s > 0 and (evidence.exact or not evidence.enough):
            return joints_s
        return host_s * (evidence.joints_s / evidence.host_s if evidence.exact and evidence.host_s else 1.0)

    @property
    def doubt(self) -> str:
        """Why the stamps cannot be trusted; empty if they can."""
        evidence = self._evidence
        if self.simulated:
            unknown = evidence.enough and not (self._by_tick or evidence.exact)
            return UNKNOWN_TIME if unknown or self._unknown_s > MAX_UNKNOWN_S else ""
        return UNKNOWN_TIME if not self._has_ticked and evidence.contradicts(evidence.host_s) else ""

    @property
    def description(self) -> str:
        """Which clock spaces the stamps, and why."""
        if not self.simulated:
            return self._robot.description
        if self._by_tick:
            return "the simulator's tick"
        return "arrival: there is no usable tick" if self.doubt else "the simulator's joints: there is no usable tick"
