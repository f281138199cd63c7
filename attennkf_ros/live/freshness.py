"""Whether input is fresh, judged without comparing anyone's stamps with our clock."""

import math
import time
from collections import deque
from collections.abc import Callable
from statistics import median_low

UNCHECKED_SHARE = 0.25  # of the limit; a look at the queue for every sample would cost too much
PACE_SPAN_S = 0.1  # of the input's time
MAX_SLOWDOWN = 100.0  # so that a stopped simulator is reported within 8 s at the default sensor_timeout


class Backlog:
    """Nothing in a queue has waited for longer than since the queue was last found empty.

    That holds on every middleware. Cyclone DDS gives no time of arrival, and a driver's stamps may be on any clock.
    """

    def __init__(self, count_ready: Callable[[], int], clock: Callable[[], float] = time.monotonic) -> None:
        self._count_ready, self._clock = count_ready, clock
        self._empty_at = clock()

    def found_empty(self) -> None:
        self._empty_at = self._clock()

    def exceeds(self, limit_s: float) -> bool:
        now = self._clock()
        if now - self._empty_at < UNCHECKED_SHARE * limit_s:
            return False
        if not self._count_ready():
            self._empty_at = now
        return now - self._empty_at > limit_s


class Pace:
    """How many seconds of wall time a second of simulated input takes, and at least one.

    /clock cannot time a silence, because it stops when the simulator does.
    """

    def __init__(self) -> None:
        self.slowdown = 1.0
        self._t = self._wall_t = math.nan
        self._recent: deque[float] = deque(maxlen=3)  # their median ignores a pause

    def add(self, t: float, wall_t: float) -> None:
        span_s = t - self._t
        if 0 <= span_s < PACE_SPAN_S:
            return
        if span_s > 0:
            self._recent.append((wall_t - self._wall_t) / span_s)
            self.slowdown = min(max(median_low(self._recent), 1.0), MAX_SLOWDOWN)
        self._t, self._wall_t = t, wall_t
