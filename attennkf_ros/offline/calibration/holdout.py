"""A fine-tuned model against the old one, on the part of a log that it has not seen."""

from dataclasses import dataclass

import numpy as np

from attennkf_ros.config import Config
from attennkf_ros.core.arrays import Array
from attennkf_ros.errors import LogError
from attennkf_ros.offline.replay.recording import estimates_of
from attennkf_ros.offline.scoring.metrics import SEGMENT_M, segment_errors
from attennkf_ros.offline.trajectory import Trajectory

FIT_SHARE = 0.7  # of a minute's walk, this leaves several segments to score
MIN_GAIN = 0.05  # a smaller improvement is within the scatter between walks


def split_time(rows: Array, reference: Trajectory) -> float:
    start, stop = np.clip(np.nanpercentile(rows[:, 0], [0.1, 99.9]), reference.t[0], reference.t[-1])
    return float(start + FIT_SHARE * (stop - start))


def check_held_out(rows: Array, base: Trajectory) -> None:
    """Refuse, before any long fit, a walk whose last part could not be scored."""
    held_out = base.between(split_time(rows, base), np.inf)
    try:
        segment_errors(held_out, held_out, SEGMENT_M)
    except LogError as error:
        raise LogError(f"in the last {1 - FIT_SHARE:.0%} of a walk, which is held out, {error}; walk further") from None


@dataclass(frozen=True)
class Verdict:
    before_m: float
    after_m: float

    @property
    def is_better(self) -> bool:
        return self.after_m < (1 - MIN_GAIN) * self.before_m

    def __str__(self) -> str:
        return f"held-out RE_pos of /odom per {SEGMENT_M:g} m: {self.before_m:.3f} m before, {self.after_m:.3f} m after"


def compare(walks: list[tuple[Array, Trajectory]], before: Config, after: Config) -> Verdict:
    def error(config: Config) -> float:
        errors = [
            segment_errors(base.between(split_time(rows, base), np.inf), estimate_of(rows, config), SEGMENT_M)[0]
            for rows, base in walks
        ]
        return float(np.linalg.norm(np.concatenate(errors), axis=1).mean())

    return Verdict(error(before), error(after))


def estimate_of(rows: Array, config: Config) -> Trajectory:
    return Trajectory.from_estimates(estimates_of(rows, config))
