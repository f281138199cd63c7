"""Running the estimator over a log."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from attennkf_ros import status
from attennkf_ros.config import make_configs
from attennkf_ros.core import flags, output, sample
from attennkf_ros.core.compiler.jit import Array
from attennkf_ros.errors import LogError
from attennkf_ros.estimator import Estimator
from attennkf_ros.logs.log import Log
from attennkf_ros.logs.tum import tum_text
from attennkf_ros.settings.file import settings_text
from attennkf_ros.support.files import replacing, write_text

OUTPUTS = {"odom.tum": output.CORRECTED, "odom_raw.tum": output.RAW}
MAP_OUTPUT = {"odom_map.tum": output.MAP}
LEARNED = "learned.yaml"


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


def _between_poses(chunks: Iterable[Array], poses: Array, delay_s: float, estimator: Estimator) -> Iterator[Array]:
    """The same samples. Each pose is added once the estimator has run to `delay_s` after it."""
    due_t, first = poses[:, 0] + delay_s, 0
    for rows in chunks:
        start, t = 0, rows[:, sample.T]
        while first < len(poses) and len(due := np.flatnonzero(t[start:] >= due_t[first])):
            end = start + due[0] + 1
            yield rows[start:end]
            start, last = end, np.searchsorted(due_t, estimator.stamp_s, "right")  # a wild stamp brings none forward
            for pose in poses[first:last]:
                estimator.add_pose(pose[0], pose[1:4], pose[4:])
            first = max(first, int(last))
        yield rows[start:]


def replay_to_files(
    log: Log,
    folder: Path,
    progress: Callable[[float], None] = lambda share: None,
    poses: Array | None = None,
    delay_s: float = 0.0,
) -> list[str]:
    """Stream a log into TUM files, and return notes on the run. `poses` are the rows of another TUM file."""
    replay, chunks, blocks = Replay(log), log.chunks(progress), OUTPUTS
    if poses is not None:
        chunks, blocks = _between_poses(chunks, poses, delay_s, replay.estimator), OUTPUTS | MAP_OUTPUT
    with ExitStack() as stack:
        files = [stack.enter_context(stack.enter_context(replacing(folder / name)).open("w")) for name in blocks]
        for estimates in replay.run(chunks):
            for file, block in zip(files, blocks.values(), strict=True):
                known = estimates[:, block + output.POSE_COVARIANCE] > 0
                file.write(tum_text(estimates[:, np.r_[output.T, block : block + 7]][known]))
        if poses is not None and not replay.estimator.fusion.counts["used"]:
            raise LogError(f"no pose could be used; are they on the log's clock, in seconds? {replay.estimator.fusion}")
    if poses is None:
        return replay.notes()
    fusion = replay.estimator.fusion
    learned = fusion.learned(replay.estimator.config)
    write_text(folder / LEARNED, settings_text(log.settings | learned))
    return [*replay.notes(), f"outside poses: {fusion}", f"learned: {learned or 'no change'}"]
