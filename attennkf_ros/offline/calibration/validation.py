"""Which fitted settings to recommend: those that significantly improve walking that their fit has not seen."""

from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from scipy import stats

from attennkf_ros.core.arrays import Array
from attennkf_ros.errors import LogError
from attennkf_ros.offline.calibration.fit import NOTHING, SETTINGS, Stretch, Walk, fit_settings
from attennkf_ros.offline.calibration.spans import SPAN_S, span_errors

FOLDS = 3  # of a single walk; each fit then still has the steps that it needs from a walk of 20 s
BLOCK_S = 2 * SPAN_S  # spans overlap, so the test takes each block's mean as one sample
SIGNIFICANCE = 0.05  # one-sided
LEAST_GAIN = 0.05  # of the error: less is within the scatter between walks
MAX_LOSS = 0.01  # of the other error: as much as rounding the settings may cost
POSITION, YAW = range(2)
# Each group is tried on top of those that were kept, and must gain in its own error. Alone, a gyro's scale may
# only have cancelled its bias, and a tilt or a delay a wrong stride.
GROUPS = (
    (("gyro_scale", "gyro_yaw_bias"), YAW),
    (("stride_scale",), POSITION),
    (("imu_rpy", "joint_delay", "stride_scale"), POSITION),
)


class Advice(NamedTuple):
    settings: dict[str, Any]  # empty if nothing is recommended
    notes: list[str]
    stride_scale: float  # as fitted, whether or not it is recommended


def _folds(walks: list[Walk]) -> list[tuple[Walk, Stretch]]:
    """Each of several walks is held out whole, which also tests what differs from run to run."""
    if len(walks) > 1:
        return [(walk, (-np.inf, np.inf)) for walk in walks]
    edges = np.quantile(walks[0].spans({}).t, np.linspace(0, 1, FOLDS + 1)) + np.r_[np.zeros(FOLDS), SPAN_S]
    return [(walks[0], stretch) for stretch in zip(edges, edges[1:], strict=False)]


def _held_out_errors(walks: list[Walk], names: set[str]) -> Array:
    """The mean errors in each block of all the walking, under settings that were fitted without it."""
    blocks = []
    for walk, (start, stop) in _folds(walks):
        others = {each: NOTHING for each in walks if each is not walk}
        spans = walk.spans(fit_settings(others or {walk: (start, stop)}, names)[0])
        inside = (spans.t >= start) & (spans.t + SPAN_S <= stop)
        errors, block = span_errors(spans)[inside], (spans.t[inside] - spans.t[0]) // BLOCK_S
        blocks += [errors[block == each].mean(axis=0) for each in np.unique(block)]
    return np.reshape(blocks, (-1, 2))


def _gains(before: Array, after: Array, judged: int) -> bool:
    if len(before) < FOLDS:
        return False
    gain, ratios = (before - after)[:, judged], after.mean(axis=0) / before.mean(axis=0)
    is_significant = gain.mean() > stats.t.isf(SIGNIFICANCE, len(gain) - 1) * stats.sem(gain)
    return bool(is_significant and ratios[judged] < 1 - LEAST_GAIN and ratios.max() < 1 + MAX_LOSS)


def advise(walks: list[Walk]) -> Advice:
    whole, config, kept = dict.fromkeys(walks, NOTHING), walks[0].config, set[str]()
    fitted = {each.setting: each for each in fit_settings(whole)[1]}
    before = best = _held_out_errors(walks, kept)
    for number, (names, judged) in enumerate(GROUPS):
        tried = {name for earlier, _ in GROUPS[:number] for name in earlier}
        if not any(fitted[name].significant.any() for name in set(names) - tried):
            continue
        with suppress(LogError):  # a fold has too few steps
            if _gains(best, errors := _held_out_errors(walks, kept | set(names)), judged):
                kept, best = kept | set(names), errors
    settings, corrections = fit_settings(whole, kept)
    stride_scale = config.stride_scale * (1 + fitted["stride_scale"].value)
    fitted |= {each.setting: each for each in corrections}
    notes = [f"reference: {walk.alignment.then(walk.stances().to_base)}" for walk in walks]
    notes += [fitted[name].note(config, name in settings) for name in SETTINGS]
    if len(before):
        (before_m, before_deg), (after_m, after_deg) = (
            each.mean(axis=0) * (1, np.degrees(1)) for each in (before, best)
        )
        notes.append(f"held-out position error in {SPAN_S:g} s: {before_m:.4f} m before, {after_m:.4f} m after")
        notes.append(f"held-out yaw error in {SPAN_S:g} s: {before_deg:.3f} deg before, {after_deg:.3f} deg after")
    return Advice(settings, notes, stride_scale)
