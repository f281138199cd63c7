"""The unit of a CSV log's time column."""

import logging
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from attennkf_ros.core import sample
from attennkf_ros.core.arrays import Array
from attennkf_ros.errors import LogError

log = logging.getLogger(__name__)
PER_SECOND = {"s": 1.0, "ms": 1e3, "us": 1e6, "µs": 1e6, "μs": 1e6, "ns": 1e9}
SLOWEST_PERIOD_S = 0.2  # so that each unit has its own thousandfold range of periods
EPOCH_MS = 1e11  # no counter is this large


def _unit_of(path: Path, t: Array) -> str:
    """Empty while the stamps do not advance."""
    steps = np.diff(t[np.isfinite(t)])
    if not (steps > 0).any():
        return ""
    period = float(np.median(steps[steps > 0]))
    unit = next((unit for unit, count in PER_SECOND.items() if period / count <= SLOWEST_PERIOD_S), "s")
    if unit == "ms" and period <= 1 and np.nanmedian(t) < EPOCH_MS:
        raise LogError(
            f"{path}: time advances by {period:g} for each sample, which could be seconds, milliseconds or a count; "
            "give its unit in the header, as in `t [ms]`"
        )
    if unit != "s":
        log.warning("%s: time advances by %g for each sample, so it is taken to be in %s", path, period, unit)
    return unit


def in_seconds(path: Path, chunks: Iterator[Array], unit: str) -> Iterator[Array]:
    """With no `unit` from the header, it is the one that gives the gyro a plausible rate."""
    for rows in chunks:
        unit = unit or _unit_of(path, rows[np.isfinite(rows[:, sample.GYRO]), sample.T])
        rows[:, sample.T] /= PER_SECOND[unit or "s"]
        yield rows
