"""When each sample was measured, from stamps that may only say when it arrived.

An interval has two explanations: the stamps are right, or the sensor kept its period and the sample was late. The
joints tell them apart, since they move in proportion to the true interval. Only intervals reach the filter, so a
mistake about one is never repaid by distorting the next.
"""

import math
from collections.abc import Sequence
from typing import Annotated

import numpy as np

from attennkf_ros.core.compiler.jit import kernel
from attennkf_ros.core.compiler.records import Record
from attennkf_ros.core.maths.lie import clamp, low_pass

BLOCK_S = 0.25  # long enough to hold a sample that was not delayed
BLOCKS = 12
BLOCK_AGREEMENT = 0.1  # a block further than this share from the typical one held a backlog or a loss
MAX_LOSS_SHARE = 0.3  # more loss than this in every block means that the period has changed
MOVING_RAD_S = 0.7  # of all joints together; slower motion is lost in the encoders' noise
SPEED_MEMORY = 2.0  # intervals
MEMORY = 100.0  # intervals, over which each explanation is scored
MIN_SCATTER = 0.1  # of the logarithm of the joints' speed, from one interval to the next
FIRST_SCATTER = 0.3  # the same before any has been measured: three times as much
MAX_LOG_ODDS = 8.0  # so that the joints can still overrule an explanation's record
MAX_INNOVATION = 1.0  # a factor of e in speed; a touchdown can give more
TAIL_DEGREES = 4.0  # of Student's t: the usual choice for a robust fit
RARE_LOSS = 0.001  # the chance of a loss in a stream that has shown none
FULL_QUEUE_S = 1.5  # a long queue is likelier to have overflowed
MIN_INTERVAL_S = 1e-5  # keeps a division finite
MAX_LOST_IN_A_ROW = 8  # at 30 % loss, once in 15,000 samples; a longer pause is likelier a queue's first
MAX_START_RAD_S = 10.0  # mean speed of joints that have just begun to move
# Between the intervals of a burst (0), a steady stream (1) and a loss (2).
EARLY_PERIODS, LONG_PERIODS, LOSS_PERIODS = 0.5, 1.25, 1.5
SPIKE_GAIN, SPIKE_RETURN = (
    1.5,
    0.25,
)  # a log likelihood and a log speed that a doubled interval exceeds, and comes back within


class Explanation(Record):
    """How fast the joints move if one account of the intervals is true."""

    elapsed_s: float  # since the joints last changed
    log_speed: float
    scatter: float  # mean square of the innovation in log_speed


class Totals(Record):
    """The stream's totals at one sample."""

    stamp_s: float
    periods: float
    lost_s: float


class Clock(Record):
    period_s: float
    lag_s: float  # of the latest stamp, beyond the promptest recent one
    unexplained_s: float  # lag that no burst made up for: the samples were lost after all
    by_stamps: Explanation
    by_period: Explanation
    scatter: float  # under the explanations that were chosen
    loss_share: float  # of intervals in which only the joints showed a loss
    since_early: int  # samples since one came early
    spiked: bool
    log_speed_before_spike: float
    moving: bool
    now: Totals
    block_start_s: float
    least_lag_s: float  # in this block, and not held at zero
    excess_s: float  # stamps less intervals, since the block began
    promptest: Totals  # in this block
    history: Annotated[Sequence[Totals], BLOCKS + 1]  # the promptest of earlier blocks, newest first
    blocks: int
    # For diagnostics.
    samples: int
    retimed: int
    lost: float
    total_lag_s: float
    worst_lag_s: float


@kernel
def _copy(source: Totals, target: Totals) -> None:
    target.stamp_s, target.periods, target.lost_s = source.stamp_s, source.periods, source.lost_s


@kernel
def _span(clock: Clock, block: int) -> tuple[float, float]:
    """The time and the periods between two blocks' promptest samples."""
    newer, older = clock.history[block], clock.history[block + 1]
    span_s = newer.stamp_s - older.stamp_s
    return span_s - min(newer.lost_s - older.lost_s, MAX_LOSS_SHARE * span_s), newer.periods - older.periods


@kernel
def _fit_period(clock: Clock) -> None:
    """The mean period of the blocks that agree with the median one."""
    blocks, least_misfit_s, median_s = min(clock.blocks - 1, BLOCKS), math.inf, 0.0
    for candidate in range(blocks):
        span_s, periods = _span(clock, candidate)
        period_s, misfit_s = span_s / periods, 0.0
        for block in range(blocks):
            span_s, periods = _span(clock, block)
            misfit_s += abs(span_s - periods * period_s)
        if misfit_s < least_misfit_s:
            least_misfit_s, median_s = misfit_s, period_s
    total_s = total_periods = 0.0
    for block in range(blocks):
        span_s, periods = _span(clock, block)
        if abs(span_s - periods * median_s) < BLOCK_AGREEMENT * BLOCK_S + median_s:
            total_s, total_periods = total_s + span_s, total_periods + periods
    clock.period_s = total_s / total_periods


@kernel
def _close_block(clock: Clock) -> None:
    for block in range(BLOCKS, 0, -1):
        _copy(clock.history[block - 1], clock.history[block])
    _copy(clock.promptest, clock.history[0])
    clock.blocks += 1
    if clock.blocks > 2:
        _fit_period(clock)
    clock.unexplained_s = max(clock.least_lag_s, 0.0)
    clock.lag_s = max(clock.lag_s - clock.unexplained_s, 0.0)
    clock.block_start_s, clock.least_lag_s, clock.excess_s = clock.now.stamp_s, math.inf, clock.lag_s


@kernel
def _bounded(innovation: float) -> float:
    return clamp(innovation, -MAX_INNOVATION, MAX_INNOVATION)


@kernel
def _misfit(innovation: float, variance: float) -> float:
    """Negative log likelihood under Student's t, since a foot that lands fits neither explanation."""
    return 0.5 * (TAIL_DEGREES + 1) * math.log1p(innovation**2 / (TAIL_DEGREES * variance))


@kernel
def _prior_for_stamps(clock: Clock, step_s: float, due_s: float, variance: float) -> float:
    """Log odds, from how well each explanation has done and from how queues behave."""
    record = 0.5 * MEMORY * (clock.by_period.scatter - clock.by_stamps.scatter) / variance
    log_odds = clamp(record, -MAX_LOG_ODDS, MAX_LOG_ODDS)
    if step_s < EARLY_PERIODS * due_s < clock.lag_s:  # a queue is draining
        return log_odds - MAX_LOG_ODDS
    if step_s > LONG_PERIODS * due_s and clock.since_early >= min(clock.samples, MEMORY):  # and this stream has none
        return log_odds + 0.75 * MAX_LOG_ODDS
    return log_odds


@kernel
def _hidden_loss(clock: Clock, lost: float, gain: float, log_speed: float) -> bool:
    """Whether to believe in a loss that only the joints show. `gain` is how much better it would explain them.

    A loss is a spike of one interval, and a blow to the leg lasts longer. Hindsight tells the two apart, and so how
    often this stream loses samples.
    """
    after_spike = clock.spiked
    confirmed = after_spike and abs(log_speed - clock.log_speed_before_spike) < SPIKE_RETURN
    clock.loss_share = low_pass(clock.loss_share, 1.0 if confirmed else 0.0, 1.0, 3 * MEMORY)
    clock.spiked = lost >= 1 and gain > SPIKE_GAIN
    if not after_spike:
        clock.log_speed_before_spike = clock.by_period.log_speed
    chance = clock.loss_share + RARE_LOSS + (clock.lag_s / FULL_QUEUE_S) ** 2
    return clock.spiked and not after_spike and gain > -math.log(chance)


@kernel
def _choose(clock: Clock, step_s: float, due_s: float, travel_rad: float) -> float:
    """The likelier of `step_s` and `due_s`, or a longer interval if the joints show a loss in the midst of a burst."""
    stamps, period = clock.by_stamps, clock.by_period
    stamps.elapsed_s += step_s
    period.elapsed_s += due_s
    # Still joints cannot tell. But a queue sends some samples early, so a stream with none has only lost some.
    unqueued = clock.since_early >= min(clock.samples, MEMORY) and step_s < MAX_LOST_IN_A_ROW * due_s
    if not travel_rad > 0:  # held or unusable joints
        return step_s if (stamps.scatter <= period.scatter if clock.moving else unqueued) else due_s
    stamped_s, expected_s = max(stamps.elapsed_s, MIN_INTERVAL_S), period.elapsed_s
    stamps.elapsed_s = period.elapsed_s = 0.0
    log_speed = math.log(travel_rad / expected_s)
    was_moving, clock.moving = clock.moving, travel_rad > MOVING_RAD_S * expected_s
    if not was_moving:
        clock.scatter = clock.scatter or FIRST_SCATTER**2
        stamps.log_speed = period.log_speed = log_speed
        # Joints that were still and are now elsewhere: the fastest that they can have started tells the time.
        return step_s if unqueued else clamp(travel_rad / MAX_START_RAD_S, due_s, max(step_s, due_s))

    by_stamps, by_period = math.log(travel_rad / stamped_s) - stamps.log_speed, log_speed - period.log_speed
    variance = clock.scatter + MIN_SCATTER**2
    evidence = _misfit(by_period, variance) - _misfit(by_stamps, variance)
    trusted = _prior_for_stamps(clock, step_s, due_s, variance) + evidence >= 0
    interval_s, innovation = (step_s, by_stamps) if trusted else (due_s, by_period)
    stamps.scatter = low_pass(stamps.scatter, _bounded(by_stamps) ** 2, 1.0, MEMORY)
    period.scatter = low_pass(period.scatter, _bounded(by_period) ** 2, 1.0, MEMORY)

    # No sample is measured after it arrives, which bounds the loss.
    lost = np.rint(min(expected_s * math.expm1(by_period), clock.lag_s + step_s - due_s) / clock.period_s)
    lost = max(lost, 0.0) if interval_s < due_s + (lost - 0.5) * clock.period_s else 0.0
    with_loss = by_period - math.log1p(lost * clock.period_s / expected_s)
    if _hidden_loss(clock, lost, _misfit(innovation, variance) - _misfit(with_loss, variance), log_speed):
        interval_s, by_period, innovation = due_s + lost * clock.period_s, with_loss, with_loss
    clock.scatter = low_pass(clock.scatter, _bounded(innovation) ** 2, 1.0, MEMORY)
    stamps.log_speed += _bounded(by_stamps) / (1 + SPEED_MEMORY)
    period.log_speed += _bounded(by_period) / (1 + SPEED_MEMORY)
    return interval_s


@kernel
def interval(clock: Clock, step_s: float, periods: int, travel_rad: float) -> float:
    """The time since the last sample was measured.

    `step_s` is the difference of their stamps, `periods` one more than the samples dropped between them, and
    `travel_rad` how far the joints have moved: zero if they are held or unusable.
    """
    now, clock.unexplained_s = clock.now, 0.0
    now.stamp_s += step_s
    now.periods += periods
    if now.stamp_s - clock.block_start_s > BLOCK_S:
        _close_block(clock)
    if clock.blocks <= 2:
        clock.moving = clock.moving and clock.blocks > 0  # speeds mean nothing before the period is known
        clock.period_s = max(now.stamp_s / now.periods, MIN_INTERVAL_S)
    due_s = periods * clock.period_s
    clock.since_early = 0 if step_s < EARLY_PERIODS * clock.period_s else clock.since_early + 1
    interval_s = max(_choose(clock, step_s, due_s, travel_rad), MIN_INTERVAL_S)
    if interval_s > LOSS_PERIODS * due_s:
        now.lost_s += interval_s - due_s
        clock.lost += (interval_s - due_s) / clock.period_s
    clock.lag_s = max(clock.lag_s + step_s - interval_s, 0.0)
    clock.excess_s += step_s - interval_s
    if clock.excess_s <= clock.least_lag_s + 1e-9:
        clock.least_lag_s = clock.excess_s
        _copy(now, clock.promptest)
    clock.samples += 1
    clock.retimed += abs(interval_s - step_s) > 0.25 * due_s
    clock.total_lag_s += clock.lag_s
    clock.worst_lag_s = max(clock.worst_lag_s, clock.lag_s)
    return interval_s


@kernel
def restart(clock: Clock) -> None:
    """After a gap or a step of the stamps. The period still holds."""
    clock.lag_s = clock.excess_s = clock.unexplained_s = 0.0
    clock.by_stamps.elapsed_s = clock.by_period.elapsed_s = 0.0
