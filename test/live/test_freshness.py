"""Backlog and pace, on a scripted clock."""

from bisect import bisect_right

import numpy as np
import pytest

from attennkf_ros.live.freshness import Backlog, Pace

LIMIT_S = 0.08
EVEN = np.arange(2000) / 500


def serve(arrivals, step_s):
    """Each sample's true wait and the verdict on it, in a loop like the node's; and the looks at the queue."""
    now, taken, looks, waits, verdicts = 0.0, 0, 0, [], []

    def count_ready():
        nonlocal looks
        looks += 1
        return bisect_right(arrivals, now) - taken

    backlog = Backlog(count_ready, lambda: now)
    while taken < len(arrivals):
        now = max(now, min(arrivals[taken], now + 0.01))
        if arrivals[taken] > now:
            backlog.found_empty()
            continue
        now, taken = now + step_s(taken), taken + 1
        waits.append(now - arrivals[taken - 1])
        verdicts.append(backlog.exceeds(LIMIT_S))
    return np.array(waits), np.array(verdicts), looks


@pytest.mark.parametrize(
    "arrivals", [EVEN, EVEN * 25, np.ceil(EVEN / 0.05) * 0.05, np.where((EVEN > 1) & (EVEN < 1.6), 1.6, EVEN)]
)
def test_bursts_that_are_drained_at_once_are_no_backlog(arrivals):
    assert not serve(arrivals, lambda _: 150e-6)[1].any()


def test_the_queue_is_seldom_looked_at():
    assert serve(EVEN, lambda _: 150e-6)[2] <= len(EVEN) / 10


@pytest.mark.parametrize(
    "step_s", [lambda i: 0.003 if 500 < i < 800 else 150e-6, lambda i: 0.5 if i == 500 else 150e-6]
)
def test_every_late_sample_is_reported_in_one_spell(step_s):
    waits, verdicts, _ = serve(EVEN, step_s)
    assert verdicts[waits > LIMIT_S].all() and np.count_nonzero(np.diff(verdicts)) == 2


@pytest.mark.parametrize(("speed", "slowdown"), [(0.05, 20), (1, 1), (10, 1), (1e-4, 100)])
def test_the_pace_ignores_a_pause_and_a_loop(speed, slowdown):
    pace = Pace()
    for t in EVEN:
        pace.add(t % 3, t / speed + 60 * (t > 2))
        assert t < 0.2 or pace.slowdown == pytest.approx(slowdown)
