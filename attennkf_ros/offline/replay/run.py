"""Running the estimator over a log."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from attennkf_ros import status
from attennkf_ros.config import Config, make_configs
from attennkf_ros.core import flags, output
from attennkf_ros.core.arrays import Array
from attennkf_ros.core.intake.guard import MAX_STEP_S
from attennkf_ros.errors import LogError
from attennkf_ros.estimator import Estimator
from attennkf_ros.offline.logs.log import Log

UNUSABLE = flags.MISCONFIGURED | flags.JOINT_STUCK | flags.FALLEN | flags.FROZEN | flags.IMU_STUCK | flags.NO_JOINTS


class NoEstimateError(LogError):
    """The log has samples, but the estimator could not start on them."""


class Replay:
    def __init__(self, config: Config, name: str, given: Mapping[str, Any] | None = None) -> None:
        self.name, self.estimator, self.given = name, Estimator(config), given or {}
        self.samples = self.estimates = self.gaps = 0
        self._last_t = np.empty(0)
        self.flags: Counter[int] = Counter()

    @staticmethod
    def of(log: Log) -> "Replay":
        return Replay(make_configs(log.settings)[0], str(log.path), log.settings)

    def run(self, chunks: Iterable[Array]) -> Iterator[Array]:
        """Chunks of estimates. Ends with an error if there were none."""
        for rows in chunks:
            estimates = self.estimator.run(rows)
            self.samples, self.estimates = self.samples + len(rows), self.estimates + len(estimates)
            self.flags.update(estimates[:, output.FLAGS].astype(int).tolist())
            t = np.r_[self._last_t, estimates[:, output.T]]
            self.gaps, self._last_t = self.gaps + int((np.diff(t) > MAX_STEP_S).sum()), t[-1:]
            yield estimates
        if not self.samples:
            raise LogError(f"{self.name} holds no samples")
        if not self.estimates:
            raise NoEstimateError(self.why_no_estimate())

    def why_no_estimate(self) -> str:
        return f"{self.name} gave no estimate from {self.samples} samples: {self.estimator.problem}"

    def refuse_unusable(self) -> None:
        if self.count_with(UNUSABLE) > self.estimates / 2:
            cause = next(reason for reason, count in self.reasons().items() if count > self.estimates / 6)
            causes = "; ".join([cause, *self.estimator.dropped])
            raise LogError(f"{self.name} is unusable for most of its length: {causes}")

    def count_with(self, bits: int) -> int:
        return sum(count for found, count in self.flags.items() if found & bits)

    def reasons(self) -> dict[str, int]:
        """How many estimates were not OK for each reason, the gravest first."""
        return {text: count for bit, text in reversed(status.REASONS.items()) if (count := self.count_with(bit))}

    def notes(self) -> list[str]:
        estimator = self.estimator
        counts = {"gaps in the input": self.gaps, "steps back of the clock": estimator.counts.clock_steps}
        return [
            f"{self.estimates} estimates from {self.samples} samples; contact: {estimator.contact_source}",
            f"timing: {estimator.timing}",
            *(estimator.compensator.notes if estimator.compensator else ()),
            *(f"{count} {what}" for what, count in counts.items() if count),
            *(f"dropped {count}: {cause}" for cause, count in estimator.dropped.items()),
            *(f"{count} estimates not OK: {reason}" for reason, count in self.reasons().items()),
        ]
