"""A finding, and the evidence from which findings are drawn."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from enum import IntEnum
from functools import cached_property
from typing import Any

import numpy as np

from attennkf_ros.config import Config
from attennkf_ros.core import flags, sample
from attennkf_ros.core.arrays import Array
from attennkf_ros.errors import LogError
from attennkf_ros.estimator import Estimator
from attennkf_ros.offline.calibration.holdout import estimate_of
from attennkf_ros.offline.reference.conventions import Reading
from attennkf_ros.offline.replay.recording import Recording
from attennkf_ros.offline.report.quantities import by_the_legs
from attennkf_ros.offline.scoring.metrics import SEGMENT_M, fit_marker, position_error
from attennkf_ros.offline.trajectory import Trajectory, as_seen_by

# Drift is RE_pos as a share of the segment's length.
TYPICAL_DRIFT = 0.02, 0.04  # of the recorded Go1 and Go2 trots, uncalibrated
HARMFUL_DRIFT, UNUSABLE_DRIFT = 0.05, 0.25  # beyond any healthy recording; ten times their usual
# Nearly any fault raises these too.
SYMPTOMS = flags.LEGS_DISAGREE | flags.UNCERTAIN | flags.REPEATING


class Severity(IntEnum):
    """The gravest finding gives the verdict."""

    NOTE = 0  # healthy robots show as much
    FAULT = 1
    FATAL = 2


@dataclass(frozen=True)
class Finding:
    kind: str
    severity: Severity
    text: str
    remedy: str
    harm: float = 0.0  # roughly, the error that it causes as a share of the distance; zero if that is not known
    first_s: float | None = None  # from the start of the log
    last_s: float | None = None
    charts: tuple[str, ...] = ()  # the keys of those that show it
    settings: dict[str, Any] | None = None  # that cure it
    explains: int = 0  # the status flags that follow from it

    def as_json(self) -> dict[str, Any]:
        values = {name: value for name, value in asdict(self).items() if name not in ("charts", "explains")}
        return values | {"severity": self.severity.name.lower(), "harm": float(np.nan_to_num(self.harm))}


def fault_if(is_fault: Any) -> Severity:
    return Severity.FAULT if is_fault else Severity.NOTE


def to_set(settings: dict[str, Any]) -> str:
    return "Set " + " and ".join(f"`{name}: {value}`" for name, value in settings.items())


def when(first_s: float, last_s: float | None) -> str:
    return f"Between {first_s:.1f} and {last_s:.1f} s" if last_s else f"From {first_s:.1f} s"


def drift_of(reference: Trajectory | None, estimate: Trajectory) -> float:
    """NaN if there is no reference, or it has no whole segment."""
    try:
        return (
            position_error(reference, as_seen_by(estimate, reference), SEGMENT_M) / SEGMENT_M if reference else np.nan
        )
    except LogError:
        return np.nan


def spans(t: Array, raised: Array) -> Array:
    """The start and the stop of each stretch in which `raised` is true."""
    edges = np.flatnonzero(np.diff(np.r_[False, raised, False])).clip(max=len(t) - 1)
    return t[edges].reshape(-1, 2)


@dataclass(frozen=True)
class Evidence:
    run: Recording
    estimator: Estimator  # as the run left it
    given: Mapping[str, Any]  # the settings that the user or the bag gave
    reading: Reading | None = None
    scored: Trajectory | None = None  # the reference, as the options ask for it in the metrics and the charts
    aligned: Trajectory | None = None  # with its delay, mount and lever arm removed, whatever the options
    _trials: dict[str, Trajectory] = field(default_factory=dict)

    @property
    def config(self) -> Config:
        return self.estimator.config

    @property
    def is_aligned(self) -> bool:
        """Whether the reference was fast and clean enough for its mount to be found."""
        return bool(self.reading and self.reading.remainder)

    @property
    def start_s(self) -> float:
        return self.run.start_s

    @property
    def duration_s(self) -> float:
        return float(self.run.stamps_s[-1] - self.start_s)

    @cached_property
    def odom(self) -> Trajectory:
        return Trajectory.from_estimates(self.run.rows)

    @cached_property
    def legs(self) -> Trajectory:
        return by_the_legs(self.run.rows)

    @cached_property
    def fitted(self) -> Trajectory | None:
        """The reference as `--align --fit-mount` would have it, if the errors are large enough for that to matter."""
        if self.aligned and drift_of(self.scored, self.odom) > TYPICAL_DRIFT[0]:
            return fit_marker(self.aligned, as_seen_by(self.odom, self.aligned), SEGMENT_M)
        return self.aligned

    @cached_property
    def drift(self) -> float:
        """The odometry's own: a marker's mount is not held against it."""
        return float(np.fmin(drift_of(self.scored, self.odom), drift_of(self.fitted, self.odom)))

    def tried(self, settings: dict[str, Any]) -> Trajectory:
        """/odom on the excerpt, with these settings."""
        if (key := repr(settings)) not in self._trials:
            rows = self.run.excerpt
            is_replayed = not settings and rows[0, sample.T] == self.start_s
            self._trials[key] = (
                self.odom.between(*rows[[0, -1], sample.T])
                if is_replayed
                else estimate_of(rows, replace(self.config, **settings))
            )
        return self._trials[key]

    def seconds(self, bits: int) -> float:
        """For how long the estimate had any of these flags."""
        return float(self.run.held_s[self.run.flags & bits > 0].sum())

    def share(self, bits: int) -> float:
        """Of the time for which there was an estimate."""
        return self.seconds(bits) / max(float(self.run.held_s.sum()), 1e-9)

    @property
    def invalid_share(self) -> float:
        return self.share(-flags.FIRST_INVALID)
