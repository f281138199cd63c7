"""Samples from a CSV log in which each row holds one topic, as PlotJuggler exports."""

from collections.abc import Iterator
from itertools import chain

import numpy as np

from attennkf_ros.core import sample
from attennkf_ros.core.arrays import Array

MAX_HOLD_S = 0.1  # for what has no stamp of its own in a sample; the estimator judges the joints' age
MAX_SAME_STAMP = 16  # rows; one for each topic, with room to spare
_JOINT_GROUPS = ("q", "dq", "tau")


def _has(rows: Array, group: str) -> Array:
    return np.count_nonzero(~np.isnan(rows[:, sample.SLICES[group]]), axis=1) > 0


def _samples(rows: Array) -> Array:
    """One for each gyro row, with the latest of every other group up to the last row of the same stamp."""
    t, index = rows[:, sample.T], np.arange(len(rows))
    gyro = np.flatnonzero(_has(rows, "gyro"))
    ends = np.flatnonzero(np.r_[t[1:] != t[:-1], True])
    until, samples = ends[np.searchsorted(ends, gyro)], rows[gyro]
    for group in sample.GROUPS.keys() - {"t", "gyro"}:
        has = _has(rows, group)
        latest = np.where(has[gyro], gyro, np.maximum.accumulate(np.where(has, index, -1))[until])
        known = (latest >= 0) & ((group in _JOINT_GROUPS) | (np.abs(t[gyro] - t[latest]) <= MAX_HOLD_S))
        samples[known, sample.SLICES[group]] = rows[latest[known], sample.SLICES[group]]
        if group == "q":
            samples[known, sample.JOINT_T] = t[latest[known]]
    return samples


def _merged(chunks: Iterator[Array]) -> Iterator[Array]:
    held = sample.empty_rows(0)
    for chunk in chunks:
        rows = np.concatenate([held, chunk])
        # The last stamp's other topics may be in the next chunk.
        tail = rows[-MAX_SAME_STAMP:, sample.T]
        cut = len(rows) - int(np.cumprod(tail[::-1] == tail[-1:]).sum())
        done = rows[:cut]
        yield _samples(done)
        latest = done[sorted({i for group in sample.GROUPS for i in np.flatnonzero(_has(done, group))[-1:]})]
        latest[:, sample.SLICES["gyro"]] = np.nan  # or they would give their samples again
        held = np.concatenate([latest, rows[cut:]])
    yield _samples(held)


def whole_samples(chunks: Iterator[Array]) -> Iterator[Array]:
    """Rows pass unchanged unless most of the first joint readings stand in rows without the gyro."""
    for rows in chunks:
        gyro, joints = _has(rows, "gyro"), _has(rows, "q")
        if gyro.any() and joints.any():
            rest = chain([rows], chunks)
            between = joints & np.maximum.accumulate(gyro)  # the IMU may have started late
            yield from _merged(rest) if (between & ~gyro).sum() > between.sum() / 2 else rest
            return
        yield rows
