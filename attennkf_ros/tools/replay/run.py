"""Running the estimator over a log."""

from collections import Counter
from collections.abc import Iterable, Iterator

from attennkf_ros import status
from attennkf_ros.config import Config, make_configs
from attennkf_ros.core import flags, output
from attennkf_ros.core.arrays import Array
from attennkf_ros.errors import LogError
from attennkf_ros.estimator import Estimator
from attennkf_ros.logs.log import Log

UNUSABLE = flags.MISCONFIGURED | flags.JOINT_STUCK | flags.FALLEN | flags.FROZEN | flags.IMU_STUCK | flags.NO_JOINTS


class NoEstimateError(LogError):
    """The log has samples, but the estimator could not start on them."""


class Replay:
    def __init__(self, config: Config, name: str) -> None:
        self.name, self.estimator = name, Estimator(config)
        self.samples = self.estimates = 0
        self.flags: Counter[int] = Counter()

    @staticmethod
    def of(log: Log) -> "Replay":
        return Replay(make_configs(log.settings)[0], str(log.path))

    def run(self, chunks: Iterable[Array]) -> Iterator[Array]:
        """Chunks of estimates. Ends with an error if there were none."""
        for rows in chunks:
            estimates = self.estimator.run(rows)
            self.samples, self.estimates = self.samples + len(rows), self.estimates + len(estimates)
            self.flags.update(estimates[:, output.FLAGS].astype(int).tolist())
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
        counts = {"gaps in the input": estimator.counts.gaps, "steps back of the clock": estimator.counts.clock_steps}
        return [
            f"{self.estimates} estimates from {self.samples} samples; contact: {estimator.contact_source}",
            f"timing: {estimator.timing}",
            *(estimator.compensator.notes if estimator.compensator else ()),
            *(f"{count} {what}" for what, count in counts.items() if count),
            *(f"dropped {count}: {cause}" for cause, count in estimator.dropped.items()),
            *(f"{count} estimates not OK: {reason}" for reason, count in self.reasons().items()),
        ]
