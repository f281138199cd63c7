"""Reading a reference trajectory from a file or a topic, as it was written."""

from pathlib import Path

import numpy as np

from attennkf_ros.core.arrays import Array
from attennkf_ros.errors import LogError
from attennkf_ros.offline.logs.log import Log
from attennkf_ros.offline.logs.mocap_csv import Export, read_mocap
from attennkf_ros.offline.logs.tum import read_tum
from attennkf_ros.offline.reference.conventions import Written
from attennkf_ros.offline.trajectory import Trajectory

MAX_POSES = 750_000  # an hour at 200 Hz; more are thinned, so that memory stays bounded


def _from_topic(source: str, log: Log) -> Array:
    from attennkf_ros.offline.logs.bag_log import read_poses
    from attennkf_ros.offline.logs.own_odometry import holds_own_odometry, read_own_odometry

    name = source.partition(":")[0].strip("/")
    for bag in log.bags:
        if topic := next((topic for topic in bag.counts if topic.name.strip("/") == name), None):
            return read_own_odometry(bag, topic) if holds_own_odometry(topic) else read_poses(bag.path, source)
    return read_poses(log.path, source)  # which lists the topics that there are


def _read(source: str, log: Log) -> Export:
    name, _, body = source.rpartition(":")
    path, body = (Path(name), body) if Path(name).is_file() and not Path(source).exists() else (Path(source), "")
    if log.is_bag and not (path.exists() or path.suffix):
        return Export(_from_topic(source, log), False)
    if export := read_mocap(path, body):
        return export
    if body:
        raise LogError(f"{path} has no header of a Motive or Vicon export, so :{body} chooses nothing")
    return Export(read_tum(path), False)


def load_reference(source: str, log: Log, offset_s: float | None = None) -> Trajectory:
    """As written in a file, a motion capture export's `FILE:BODY`, or a topic of the bag. See `check_reference`."""
    export = _read(source, log)
    poses = export.poses
    # Motion capture writes NaN or zeros while it has lost the marker.
    poses = poses[(np.abs(poses) < 1e19).all(axis=1) & poses[:, 4:].any(axis=1)]
    poses = poses[np.unique(poses[:, 0], return_index=True)[1][:: len(poses) // MAX_POSES + 1]]
    if len(poses) < 2:
        raise LogError(f"the reference {source} holds fewer than two valid poses")
    if np.abs(np.linalg.norm(poses[:, 4:], axis=1) - 1).max() > 0.05:
        raise LogError(
            f"the reference {source} has quaternions that are not of unit length; columns are t x y z qx qy qz qw"
        )
    written = Trajectory.from_poses(poses[:, 0], poses[:, 1:4], poses[:, 4:])
    return Written(**vars(written), from_angles=export.from_angles, offset_s=offset_s)
