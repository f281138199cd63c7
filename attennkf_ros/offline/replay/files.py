"""Streaming a replay into files."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from attennkf_ros.core import output, sample
from attennkf_ros.core.arrays import Array
from attennkf_ros.errors import LogError
from attennkf_ros.estimator import Estimator
from attennkf_ros.offline.logs import estimate_table
from attennkf_ros.offline.logs.log import Log
from attennkf_ros.offline.logs.tum import tum_lines, tum_text
from attennkf_ros.offline.replay.run import Replay
from attennkf_ros.offline.trajectory import Trajectory
from attennkf_ros.settings.file import settings_text
from attennkf_ros.system.files import replacing, write_text
from attennkf_ros.system.version import version

_BLOCKS, _MAP_BLOCK = {"odom.tum": output.CORRECTED, "odom_raw.tum": output.RAW}, {"odom_map.tum": output.MAP}
TABLE, SETTINGS, LEARNED = "estimates.csv", "replay_settings.yaml", "learned.yaml"
SMOOTHED = "odom_map_smoothed.tum"
OUTPUTS, POSE_OUTPUTS = (*_BLOCKS, TABLE, SETTINGS), (*_MAP_BLOCK, SMOOTHED, LEARNED)


def between_poses(chunks: Iterable[Array], poses: Trajectory, delay_s: float, estimator: Estimator) -> Iterator[Array]:
    """The same samples. Each pose is added once the estimator has run to `delay_s` after it."""
    due_t, first = poses.t + estimator.config.pose_time_offset + delay_s, 0
    for rows in chunks:
        start, t = 0, rows[:, sample.T]
        while first < len(due_t) and len(due := np.flatnonzero(t[start:] >= due_t[first])):
            end = start + due[0] + 1
            yield rows[start:end]
            start, last = end, np.searchsorted(due_t, estimator.stamp_s, "right")  # a wild stamp brings none forward
            for k in range(first, last):
                estimator.add_pose(poses.t[k], poses.position[k], poses.xyzw[k])
            first = max(first, int(last))
        yield rows[start:]


def replay_to_files(
    log: Log,
    folder: Path,
    progress: Callable[[float], None] = lambda share: None,
    poses: Trajectory | None = None,
    delay_s: float = 0.0,
) -> list[str]:
    """Write OUTPUTS, and POSE_OUTPUTS if there are outside poses. Returns notes on the run."""
    replay, chunks, blocks = Replay.of(log), log.chunks(progress), _BLOCKS
    odom: list[Array] = []  # each estimate as far as /odom's pose, for the smoother
    if poses:
        replay.estimator.fusion.keep_history()
        chunks, blocks = between_poses(chunks, poses, delay_s, replay.estimator), _BLOCKS | _MAP_BLOCK
    with ExitStack() as stack:
        table, *files = (
            stack.enter_context(stack.enter_context(replacing(folder / name)).open("wb")) for name in (TABLE, *blocks)
        )
        table.write(estimate_table.HEADER)
        for estimates in replay.run(chunks):
            table.write(estimate_table.table_lines(estimates))
            if poses:
                odom.append(estimates[:, : output.CORRECTED + output.POSE_COVARIANCE].copy())
            for file, block in zip(files, blocks.values(), strict=True):
                known = estimates[:, block + output.POSE_COVARIANCE] > 0
                file.write(tum_lines(estimates[:, np.r_[output.T, block : block + 7]][known]))
        replay.refuse_unusable()
        if poses and not replay.estimator.fusion.counts["used"]:
            raise LogError(f"no pose could be used; are they on the log's clock, in seconds? {replay.estimator.fusion}")
    write_text(folder / SETTINGS, f"# Used by attennkf_ros {version()}.\n{settings_text(log.settings)}")
    if not poses:
        return replay.notes()
    fusion = replay.estimator.fusion
    write_text(folder / SMOOTHED, tum_text(fusion.smoothed(np.concatenate(odom))))
    learned = fusion.learned(replay.estimator.config)
    write_text(folder / LEARNED, settings_text(log.settings | learned))
    return [*replay.notes(), f"outside poses: {fusion}", f"learned: {learned or 'no change'}"]
