"""Running the estimator over a log."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import numpy as np

from attennkf_ros import status
from attennkf_ros.config import make_configs
from attennkf_ros.core import flags, output
from attennkf_ros.core.compiler.jit import Array
from attennkf_ros.errors import LogError
from attennkf_ros.estimator import Estimator
from attennkf_ros.logs.log import Log
from attennkf_ros.logs.tum import tum_text
from attennkf_ros.support.files import replacing

OUTPUTS = {"odom.tum": output.CORRECTED, "odom_raw.tum": output.RAW}


class Replay:
    def __init__(self, log: Log) -> None:
        self._log = log
        self.estimator = Estimator(make_configs(log.settings)[0])
        self.samples = self.estimates = 0
        self.flags: Counter[int] = Counter()

    def run(self, chunks: Iterable[Array]) -> Iterator[Array]:
        """Chunks of estimates. Ends with an error if the log as a whole could not be used."""
        for rows in chunks:
            estimates = self.estimator.run(rows)
            self.samples, self.estimates = self.samples + len(rows), self.estimates + len(estimates)
            self.flags.update(estimates[:, output.FLAGS].astype(int).tolist())
            yield estimates
        path, dropped = self._log.path, self.estimator.dropped
        if not self.samples:
            raise LogError(f"{path} holds no samples")
        if not self.estimates:
            raise LogError(f"{path} gave no estimate from {self.samples} samples: {self.estimator.problem}")
        if (
            self.count_with(
                flags.MISCONFIGURED
                | flags.JOINT_STUCK
                | flags.FALLEN
                | flags.FROZEN
                | flags.IMU_STUCK
                | flags.NO_JOINTS
            )
            > self.estimates / 2
        ):
            cause = next(reason for reason, count in self.reasons().items() if count > self.estimates / 6)
            raise LogError(f"{path} is unusable for most of its length: {'; '.join([cause, *dropped])}")

    def count_with(self, bits: int) -> int:
        return sum(count for found, count in self.flags.items() if found & bits)

    def reasons(self) -> dict[str, int]:
        """How many estimates were not OK for each reason, the gravest first."""
        return {text: count for bit, text in reversed(status.REASONS.items()) if (count := self.count_with(bit))}

    def notes(self) -> list[str]:
        estimator = self.estimator
        counts = {"gaps in the input": estimator.counts.gaps, "steps back of the clock": estimator.counts.clock_steps}
        unfit = estimator.config.compensate and not estimator.compensator
        return [
            f"{self.estimates} estimates from {self.samples} samples; contact: {estimator.contact_source}",
            f"timing: {estimator.timing}",
            *[f"the shipped model is not for {estimator.config.robot}, so odom corrects only height"] * unfit,
            *(estimator.compensator.notes if estimator.compensator else ()),
            *(f"{count} {what}" for what, count in counts.items() if count),
            *(f"dropped {count}: {cause}" for cause, count in estimator.dropped.items()),
            *(f"{count} estimates not OK: {reason}" for reason, count in self.reasons().items()),
        ]


def replay_to_files(log: Log, folder: Path, progress: Callable[[float], None] = lambda share: None) -> list[str]:
    """Stream a log into two TUM files, and return notes on the run."""
    replay, chunks = Replay(log), log.chunks(progress)
    with (
        replacing(folder / "odom.tum") as corrected,
        replacing(folder / "odom_raw.tum") as raw,
        corrected.open("w") as corrected_file,
        raw.open("w") as raw_file,
    ):
        for estimates in replay.run(chunks):
            for file, block in zip((corrected_file, raw_file), OUTPUTS.values(), strict=True):
                file.write(tum_text(estimates[:, np.r_[output.T, block : block + 7]]))
    return replay.notes()
