"""A driver's mistakes: units, rates, the IMU's axes, and the joints' signs and order.

The estimator's own checks, which are the live node's, say that something is wrong. To say what, each usual mistake is
undone in turn on a short stretch of the log. The cause is the one whose undoing makes the status OK and the stance feet
still. If the log is sound without it on one side of a change, the mistake began in mid-log.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from attennkf_ros import status
from attennkf_ros.config import Config
from attennkf_ros.core import flags, output, sample
from attennkf_ros.core.arrays import Array
from attennkf_ros.core.intake.guard import MAX_STEP_S
from attennkf_ros.estimator import Estimator
from attennkf_ros.offline.report.changes import find_changes
from attennkf_ros.offline.report.finding import Evidence, Finding, Severity, to_set, when
from attennkf_ros.offline.report.mistakes import (
    ACCEL_IN_G,
    GYRO_IN_DEGREES,
    IN_WORLD_AXES,
    JOINTS_IN_DEGREES,
    OF_JOINTS,
    SAME_SPEED,
    Mistake,
    gyro_ranges,
    mountings,
)
from attennkf_ros.offline.report.quantities import STANCE_S, feet_odom
from attennkf_ros.offline.trajectory import Trajectory

TRIAL_S = 15  # the estimator names a wrong mounting or sign within seconds
BRIEF_TRIAL_S = 5  # for a fault that fills only a part of that
MAX_TRIAL_SAMPLES = 4000  # in case the clock stands still
LEAST_JOINT_RATE_HZ = 35.0  # the estimator is made for 50 Hz and more, and a lossy link delivers less than is sent
MAX_SPEED_M_S = 1.0  # of a stance foot; an estimate that is not OK counts as this
CURED_OK_SHARE, SOUND_OK_SHARE = 0.8, 0.9  # of a trial's samples, of which 3 % go to starting
CLEARLY = 0.8  # of the cost: healthy logs gave at least 0.92, and swapped legs on a Go2 at most 0.68
MOSTLY = 0.7  # of a whole log is OK once it is mended; the status takes seconds to recover from a fault
SUSPECT_SIGMAS = 2.0  # a change need only be suspected, since trials on each side then decide
TRIAL_RATE_HZ = 125  # faster logs are thinned to about this
STILL_M_S = 0.02  # less motion of a foot is noise
MARGIN_S = 1.0  # of doubt about the time of a change
LEAST_SIDE_S = 2.0  # a trial needs a few strides
MAX_WALKING_RAD_S = 5.0  # no trunk turns this fast for half of a walk
MAX_FAULTS = 4  # three units and one more


class _Trial(NamedTuple):
    """For each sample."""

    ok: Array
    speed_m_s: Array  # of the stance feet, as the estimate has them: zero for a perfect robot
    strain_m_s: Array  # their speed against each other, in which the filter's past errors play no part

    @property
    def costs(self) -> Array:
        return np.where(self.ok, self.speed_m_s, MAX_SPEED_M_S)

    @property
    def cost(self) -> float:
        return float(self.costs[len(self.ok) // 8 :].mean())  # once the filter has started


def _foot_speeds(estimates: Array) -> Array:
    """Rows of a stamp, and the speed and strain of the feet that then stay down. Joint velocities are noisier."""
    raw = Trajectory.from_estimates(estimates, output.RAW)
    later = np.searchsorted(raw.t, raw.t + STANCE_S).clip(max=len(raw.t) - 1)
    places, lifts = (
        raw.position[:, None] + feet_odom(estimates, raw.rotation),
        (estimates[:, output.CONTACTS] <= 0).cumsum(0),
    )
    stays = (lifts[later] == lifts) & (estimates[:, output.CONTACTS] > 0)
    moved_m, count = (places[later] - places) * stays[..., None], stays.sum(axis=1, keepdims=True)
    apart_m = (moved_m - moved_m.sum(axis=1, keepdims=True) / count[..., None].clip(min=1)) * stays[..., None]
    speeds = np.linalg.norm([moved_m, apart_m], axis=3).sum(axis=2).T / count.clip(min=1) / STANCE_S
    return np.c_[raw.t, speeds][count[:, 0] > 0]


def _try(rows: Array, estimator: Estimator) -> _Trial:
    estimator.reset()
    estimates = estimator.run(rows)
    t, speeds = estimates[:, output.T], _foot_speeds(estimates) if len(estimates) > 1 else np.empty((0, 2))
    if not len(speeds):
        return _Trial(np.zeros(len(rows), bool), *np.full((2, len(rows)), MAX_SPEED_M_S))
    own = np.searchsorted(t, rows[:, sample.T]).clip(max=len(t) - 1)
    ok = (np.abs(t[own] - rows[:, sample.T]) < MAX_STEP_S) & (
        estimates[own, output.FLAGS].astype(int) & ~flags.SETTLING == 0
    )
    return _Trial(ok, *(np.interp(t[own], speeds[:, 0], each).clip(max=MAX_SPEED_M_S) for each in speeds.T[1:]))


def _joint_changes(rows: Array) -> tuple[Array, Array]:
    """The whole second in which each sample falls, and how far the joints moved to it."""
    t = rows[:, sample.T]
    seconds = np.cumsum(np.nan_to_num(np.diff(t, prepend=t[0])).clip(0, 1)).astype(int)
    q = rows[:, sample.SLICES["q"]]
    known = np.isfinite(q).all(axis=1)
    moved = np.zeros(len(rows))
    moved[known] = np.abs(np.diff(q[known], axis=0, prepend=q[known][:1])).sum(axis=1)
    return seconds, moved


def _busiest(rows: Array, length_s: int, weights: Array | float = 1.0) -> Array:
    """The indices of the stretch in which the joints move most."""
    seconds, moved = _joint_changes(rows)
    totals = np.bincount(seconds, moved * weights)
    start = np.convolve(totals, np.ones(min(length_s, len(totals))), "valid").argmax()
    return np.flatnonzero((seconds >= start) & (seconds < start + length_s))[:MAX_TRIAL_SAMPLES]


def _slow_joints(rows: Array) -> Finding | None:
    seconds, moved = _joint_changes(rows)
    totals, counts = np.bincount(seconds, moved), np.bincount(seconds, moved > 0)
    walking = totals > max(totals.max() / 2, 1.0)  # rad in a second, over all joints
    if walking.sum() < 3 or (rate_hz := np.median(counts[walking])) >= LEAST_JOINT_RATE_HZ:
        return None
    text = f"The joint angles refresh at only {rate_hz:.0f} Hz, which is too slow to follow a step."
    return Finding("joint_rate", Severity.FATAL, text, "Publish and record them at 50 Hz or more.", 0, 0.0)


def _named_by_the_estimator(estimator: Estimator, samples: int) -> Mistake | None:
    if estimator.dropped.get(status.DROP_CAUSES[flags.JOINTS_IN_DEGREES], 0) > samples / 4:
        return JOINTS_IN_DEGREES
    return ACCEL_IN_G if status.REASONS[flags.ACCEL_IN_G] in estimator.problem else None


class _Cause(NamedTuple):
    mistake: Mistake
    cost: float = np.inf  # that is left once it is undone; infinite if other mistakes may remain
    start_s: float | None = None  # None if it fills the log
    stop_s: float | None = None


def _best_undoing(rows: Array, stretch: Array, estimator: Estimator, has_reference: bool) -> Mistake | None:
    config, before, mistakes = estimator.config, _try(rows[stretch], estimator), [GYRO_IN_DEGREES, *OF_JOINTS]
    if before.ok.mean() < SOUND_OK_SHARE:  # these can slow sliding feet by chance, so the status must suspect something
        mistakes += [*mountings(rows[stretch], config, not has_reference), *gyro_ranges(config), *IN_WORLD_AXES]
    trials = [
        _try(each.undo(rows)[stretch], Estimator(replace(config, **each.settings)) if each.settings else estimator)
        for each in mistakes
    ]
    after, mistake = min(zip(trials, mistakes, strict=True), key=lambda pair: pair[0].cost)
    is_slower = after.speed_m_s.mean() < mistake.speed_ratio * before.speed_m_s.mean()
    return mistake if is_slower and after.cost < CLEARLY * before.cost and after.ok.mean() > CURED_OK_SHARE else None


def _is_cured(before: _Trial, after: _Trial) -> bool:
    return after.cost < CLEARLY * before.cost and float(after.ok.mean()) > MOSTLY


def _gain(before_m_s: Array, after_m_s: Array) -> Array:
    """From -1 to 1, so that a sharp turn weighs no more than a straight."""
    return (before_m_s - after_m_s) / (before_m_s + after_m_s + STILL_M_S)


def _confirmed(rows: Array, config: Config, mistake: Mistake, before: _Trial) -> _Cause | None:
    """Undoing it must cure all the rows, or else cure one side of a change while the other is better as it is."""
    undone, as_is, mended = mistake.undo(rows), Estimator(config), Estimator(replace(config, **mistake.settings))
    after, t = _try(undone, mended), np.fmax.accumulate(np.nan_to_num(rows[:, sample.T]))
    # The status takes seconds to notice a fault, so it is the second choice of clock.
    for costs in (_gain(before.strain_m_s, after.strain_m_s), before.costs, _gain(before.speed_m_s, after.speed_m_s)):
        for change in find_changes(t, np.ones((len(t), 1, 1)), costs[:, None], 1, sigmas=SUSPECT_SIGMAS):
            sides = [t < change.start_s - MARGIN_S, (t > change.start_s + MARGIN_S) & (t < (change.stop_s or np.inf))]
            if min(np.ptp(t[side]) if side.any() else 0.0 for side in sides) < LEAST_SIDE_S:
                continue
            (first, first_undone), (second, second_undone) = (
                (_try(rows[side], as_is), _try(undone[side], mended)) for side in sides
            )
            if (
                _is_cured(second, second_undone)
                and first.cost < first_undone.cost / SAME_SPEED
                and first.ok.mean() > MOSTLY
            ):
                return _Cause(mistake, (first.cost + second_undone.cost) / 2, change.start_s, change.stop_s)
            if _is_cured(first, first_undone) and _is_cured(second_undone, second):
                return _Cause(mistake, (first_undone.cost + second.cost) / 2, t[0], change.start_s)
    return _Cause(mistake, after.cost) if _is_cured(before, after) else None


def _cause(rows: Array, config: Config, has_reference: bool) -> _Cause | None:
    estimator = Estimator(config)
    before = _try(rows, estimator)
    if named := _named_by_the_estimator(estimator, len(rows)):
        return (_confirmed(rows, config, named, before) if before.ok.any() else None) or _Cause(named)
    # The last two are where it is worst, and where the walk ends.
    stretches = [_busiest(rows, TRIAL_S)]
    stretches += [
        _busiest(rows, BRIEF_TRIAL_S, weights) for weights in (before.costs, np.linspace(0, 1, len(rows)) ** 2)
    ]
    suspects: list[Mistake] = []
    for stretch in stretches:
        if (mistake := _best_undoing(rows, stretch, estimator, has_reference)) and mistake not in suspects:
            suspects.append(mistake)
    if causes := [cause for mistake in suspects if (cause := _confirmed(rows, config, mistake, before))]:
        cause = min(causes, key=lambda each: each.cost)
        return None if has_reference and cause.mistake.kind == "gyro_scale" else cause  # a reference measures it
    is_fast = np.nanmedian(np.abs(rows[stretches[0], sample.SLICES["gyro"]]).max(axis=1)) > MAX_WALKING_RAD_S
    return _Cause(GYRO_IN_DEGREES) if is_fast and before.ok.mean() < CURED_OK_SHARE else None


def _finding(cause: _Cause, start_s: float) -> Finding:
    mistake = cause.mistake
    charts = {"imu_rpy": ("pitch", "roll"), "gyro_scale": ("yaw",)}.get(mistake.kind, ("feet",))
    if cause.start_s is None:
        remedy = f"{to_set(mistake.settings)}." if mistake.settings else mistake.remedy
        return Finding(mistake.kind, Severity.FAULT, mistake.text, remedy, 0, 0.0, None, charts, mistake.settings)
    first_s, last_s = float(cause.start_s - start_s), cause.stop_s and cause.stop_s - start_s
    text = f"{when(first_s, last_s)}, {mistake.text[0].lower()}{mistake.text[1:]}"
    remedy = "No setting fits the whole log. Find what changed in the driver or on the robot."
    return Finding(mistake.kind, Severity.FAULT, text, remedy, 0, first_s, last_s, charts)


def input_findings(evidence: Evidence) -> list[Finding]:
    """All of them, since mending one often uncovers the next."""
    if len(rows := evidence.run.excerpt) < 2:
        return []
    if slow := _slow_joints(rows[_busiest(rows, TRIAL_S)]):
        return [slow]
    rows = rows[:: max(int(len(rows) / (_joint_changes(rows)[0][-1] + 1) / TRIAL_RATE_HZ), 1)]
    # The network is left out: it costs time, and these faults are the filter's.
    config, found = replace(evidence.config, compensate=False, level_floor=False), list[Finding]()
    while len(found) < MAX_FAULTS and (cause := _cause(rows, config, evidence.is_aligned)):
        later = evidence.run.flags[evidence.run.stamps_s > rows[-1, sample.T] + TRIAL_S]
        if cause.start_s is None and cause.mistake.settings and len(later) and (later == 0).mean() > SOUND_OK_SHARE:
            return found  # it ended after the excerpt, and the status's own findings say when
        found.append(_finding(cause, evidence.start_s))
        if np.isfinite(cause.cost):
            break
        rows, config = cause.mistake.undo(rows), replace(config, **cause.mistake.settings)
    return found
