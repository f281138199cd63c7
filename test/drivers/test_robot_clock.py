"""The tick is used only while it keeps the host's pace."""

import numpy as np
import pytest
from helpers import run

from attennkf_ros.core import sample
from attennkf_ros.drivers.robot_clock import RobotClock
from attennkf_ros.offline.scoring.metrics import position_error
from attennkf_ros.sim.delivery import LINKS, deliver

# From the time of measurement in ms, at 500 Hz; and what the diagnostics then say.
BAD_TICKS = {
    "zero": (lambda ms: 0 * ms, "there is no tick"),
    "stuck": (lambda ms: 0 * ms + 77, "stuck"),
    "sticks": (lambda ms: np.minimum(ms, 5000), "stuck"),
    "counts samples": (lambda ms: ms / 2, "arrival: the tick counts"),
    "twice the rate": (lambda ms: ms * 2, "arrival: the tick counts"),
    "microseconds": (lambda ms: ms * 1000, "arrival: the tick counts"),
    "centiseconds": (lambda ms: ms / 10 + 5, "arrival: the tick counts"),
    "seconds": (lambda ms: ms / 1000 + 5, "arrival"),
    "slow": (lambda ms: ms / 1.024, "arrival: the tick counts"),
    "fast": (lambda ms: ms * 1.024, "arrival: the tick counts"),
    "reboots": (lambda ms: np.where(ms < 6000, ms + 90_000, ms - 6000), "the robot's tick"),
    "jumps": (lambda ms: ms + 300 * (ms > 6000), "the robot's tick"),
}


def delivered(rows, link, seed=0):
    """Samples stamped on arrival, and when each was measured."""
    rows = rows.copy()
    rows[:, sample.JOINT_T] = rows[:, sample.T]
    rows = deliver(rows, LINKS[link], np.random.default_rng(seed))
    measured, rows[:, sample.JOINT_T] = rows[:, sample.JOINT_T].copy(), np.nan
    return rows, measured


def stamps(arrivals, ticks):
    clock = RobotClock()
    ticks = (np.rint(ticks).astype(int) % 2**32).tolist()
    return np.array([clock.stamp(t, tick) for t, tick in zip(arrivals.tolist(), ticks, strict=True)]), clock


def minute(link, seed=0):
    rows = sample.empty_rows(30_000)
    rows[:, sample.T] = 100 + np.arange(len(rows)) / 500
    rows, measured = delivered(rows, link, seed)
    return rows[:, sample.T], measured


@pytest.mark.parametrize("link", LINKS)
@pytest.mark.parametrize("rate", [1, 1.001, 0.999])
def test_a_true_tick_gives_the_true_intervals_through_any_link(link, rate):
    for seed in range(3):
        arrivals, measured = minute(link, seed)
        t, clock = stamps(arrivals * rate, 1000 * measured + 2**32 - 130_000)  # it wraps through zero
        np.testing.assert_allclose(np.diff(t)[1000:], np.diff(measured)[1000:], rtol=0.005)
        assert abs(t - measured * rate)[1000:].max() < 0.01 and clock.description == "the robot's tick"


@pytest.mark.parametrize("link", LINKS)
@pytest.mark.parametrize("rate", [0.001, 0.1, 0.5, 0.9, 0.99, 1.01, 1.1, 2, 10, 1000])
def test_a_tick_at_another_rate_is_soon_dropped_for_good(link, rate):
    arrivals, measured = minute(link)
    t, clock = stamps(arrivals, 1000 * rate * measured)
    settled = 2500 if abs(rate - 1) < 0.05 else 200  # the latter is before the first estimate
    np.testing.assert_array_equal(t[settled:], arrivals[settled:])
    assert clock.description.startswith("arrival")


@pytest.mark.parametrize("step_s", [-30, -0.3, 30])
def test_a_step_of_the_hosts_clock_is_followed(step_s):
    arrivals, measured = minute("jitter")
    shift = step_s * (measured > 130)
    t, clock = stamps(arrivals + shift, 1000 * measured)
    assert abs(t - measured - shift).max() < 0.03 and clock.description == "the robot's tick"


@pytest.mark.parametrize("link", ["exact", "bursts"])
@pytest.mark.parametrize("case", BAD_TICKS)
def test_a_bad_tick_costs_no_accuracy_against_arrival_stamps(walk, link, case):
    (rows, measured), truth, (tick, words) = delivered(walk[0], link), walk[1], BAD_TICKS[case]
    by_arrival = run(rows)[0]
    rows[:, sample.T], clock = stamps(rows[:, sample.T], tick(1000 * measured))
    by_clock = run(rows)[0]

    def worst_speed_error(trajectory):
        speeds = (np.linalg.norm(x.velocity_world, axis=1) for x in (trajectory, truth.at(trajectory.t)))
        return np.nanmax(np.abs(np.subtract(*speeds)))

    assert position_error(truth, by_clock, 2) < 1.1 * position_error(truth, by_arrival, 2) + 0.003
    assert worst_speed_error(by_clock) < worst_speed_error(by_arrival) + 0.05
    assert words in clock.description
