"""Stamps for Unitree's states, which carry none: from the robot's tick while it keeps the host's pace."""

import math
from collections import deque
from statistics import median

BLOCK_S = 0.1  # long enough to hold a sample that was not delayed
MIN_BLOCKS = 4  # 0.4 s, so that the first verdict precedes the first estimate
MAX_BLOCKS = 80  # 8 s
SCATTER_S = 0.004  # of the least delay, from one block to another
MAX_SLEW = 0.004  # how fast the stamps are pulled towards the host's clock
MAX_DRIFT = 0.002  # some twenty times the tolerance of a quartz clock
PULL_S = 4.0  # time constant of that pull: half the record
STRAY_S = 0.015  # several times the scatter of arrival over a cable
MAX_LATE_S = 1.0  # the longest pause that the estimator bridges
REORDERED_MS = 100  # a tick further back than this is a reboot
STUCK_S = 0.05  # longer than a 50 Hz state is repeated


def ticks_between(last: int, tick: int) -> int:
    """The counter has 32 bits, and wraps."""
    return (tick - last + 2**31) % 2**32 - 2**31


class RobotClock:
    """Stamps on the host's clock, spaced by the tick if that counts milliseconds, and by arrival if not.

    Transport only ever delays, so a true tick keeps a constant offset from the promptest arrivals. Until that has
    been seen, the tick is followed only while it stays within STRAY_S of them.
    """

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._tick: int | None = None
        self._ticked_ms = 0
        self._t = self._repeated_at = math.nan
        self.following, self._agrees, self._late_limit_s = False, False, STRAY_S
        self._tick_s, self._drift = 0.001, math.nan
        # An offset is the time of arrival less the ticks so far.
        self._block_start, self._least_offset_s = math.nan, math.inf
        self._blocks: deque[tuple[float, float]] = deque(maxlen=MAX_BLOCKS)  # each one's start and least offset

    def stamp(self, host_t: float, tick: int | None) -> float:
        last = self._tick
        if tick is None or not (tick or last):  # HighState has none, and simulators leave it at zero
            return host_t
        if last is None:
            self._tick, self._t, self._block_start, self.following = tick, host_t, host_t, True
            return host_t
        step_ms = ticks_between(last, tick)
        if self.following and -REORDERED_MS < step_ms <= 0:  # repeated or late, so the estimator will drop it
            if math.isnan(self._repeated_at):
                self._repeated_at = host_t
            if abs(host_t - self._repeated_at) < STUCK_S:
                return self._t + step_ms * self._tick_s
            self.following = self._agrees = False
        if not 0 <= host_t - self._block_start < BLOCK_S:
            self._close_block(host_t)
        self._tick, self._repeated_at = tick, math.nan
        self._ticked_ms += step_ms
        offset_s = host_t - 0.001 * self._ticked_ms
        if offset_s < self._least_offset_s:
            self._least_offset_s = offset_s
        if self.following:
            self._t += step_ms * self._tick_s
            if step_ms > 0 and -STRAY_S < host_t - self._t < self._late_limit_s:
                return self._t
            self.following = self._agrees = False  # a reboot, another unit, or a step in the host's clock
        elif self._agrees and step_ms > 0 and abs(offset_s - self._blocks[-1][1]) < SCATTER_S:
            self.following, self._t = True, host_t  # at a prompt sample, so that no delay is carried on
        return host_t

    def _close_block(self, host_t: float) -> None:
        blocks = self._blocks
        blocks.append((self._block_start, self._least_offset_s))
        self._block_start, self._least_offset_s = host_t, math.inf
        if len(blocks) < MIN_BLOCKS:
            return
        # Pairs a quarter of the record apart: one jump of either clock spoils too few of them to move the median.
        record, apart = list(blocks), len(blocks) // 4
        stride = 1 + apart // 4
        pairs = zip(record[::stride], record[apart::stride], strict=False)
        drifts = [(new[1] - old[1]) / (new[0] - old[0]) for old, new in pairs if new[0] > old[0]]
        self._drift = median(drifts) if drifts else math.nan
        limit = MAX_DRIFT + SCATTER_S / (apart * BLOCK_S)
        if self.following and abs(self._drift) < limit:
            lag_s = min(offset_s for _, offset_s in record[-MIN_BLOCKS:]) + 0.001 * self._ticked_ms - self._t
            self._tick_s = 0.001 * (1 + min(max(lag_s / PULL_S, -MAX_SLEW), MAX_SLEW))
            self._agrees = True
        else:  # half the limit, so that a tick near it is not taken up and dropped in turn
            self.following = False
            self._agrees = abs(self._drift) < limit / 2 and abs(record[-1][1] - record[-2][1]) < SCATTER_S
        self._late_limit_s = MAX_LATE_S

    @property
    def description(self) -> str:
        """Which clock spaces the stamps, and why."""
        if self.following:
            return "the robot's tick" if self._agrees else "the robot's tick, not yet checked"
        if not self._tick:
            return "arrival: there is no tick"
        rate_hz = 1000 * (1 - self._drift)
        if abs(rate_hz) < 0.5:
            return "arrival: the tick is stuck"
        if abs(self._drift) > MAX_DRIFT:
            return f"arrival: the tick counts {rate_hz:.0f} a second, not 1000"
        return "arrival: the tick is being checked"
