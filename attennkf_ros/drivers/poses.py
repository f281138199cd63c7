"""An outside source's message, as the pose of the base."""

import math
from typing import Any, NamedTuple

import numpy as np

from attennkf_ros.config import NodeConfig
from attennkf_ros.core.arrays import Array
from attennkf_ros.core.maths import lie
from attennkf_ros.core.maths.rotations import yaw_of
from attennkf_ros.drivers.static_tree import StaticTree
from attennkf_ros.errors import LogError
from attennkf_ros.map_fusion.fusion import UNIT_TOLERANCE, is_default

Xyzw = tuple[float, float, float, float]
LOST_VARIANCE = 9999.0  # m², which RTAB-Map sends with a meaningless pose while it is lost


class PoseMessage(NamedTuple):
    t: float
    frame: str
    child_frame: str  # empty if the message does not say
    position: Array
    xyzw: Xyzw | None
    covariance: Any


def read_pose(message: Any) -> PoseMessage:
    """Of a PointStamped, PoseStamped, PoseWithCovarianceStamped or Odometry."""
    header, outer = message.header, getattr(message, "pose", None)
    pose = getattr(outer, "pose", outer)
    point, xyzw = (
        (pose.position, tuple(getattr(pose.orientation, k) for k in "xyzw")) if pose else (message.point, None)
    )
    return PoseMessage(
        header.stamp.sec + 1e-9 * header.stamp.nanosec,
        header.frame_id.lstrip("/"),
        getattr(message, "child_frame_id", "").lstrip("/"),
        np.array([point.x, point.y, point.z]),
        xyzw,
        getattr(outer, "covariance", None),
    )


def base_pose(pose: PoseMessage, config: NodeConfig, tree: StaticTree) -> tuple[Array, Xyzw | None]:
    """The base's position and orientation in the map. A LogError says why the pose cannot be used."""
    # LIO-SAM, RTAB-Map and navsat_transform call their own fixed frame odom.
    if pose.frame not in ("", config.map_frame, config.odom_frame, "odom"):
        raise LogError(f"in the frame {pose.frame}, but map_frame is {config.map_frame}")
    if pose.covariance is not None and pose.covariance[0] >= LOST_VARIANCE:
        raise LogError("whose variance says that its source is lost")
    base_frame = config.base_link_frame
    child = config.pose_child_frame or pose.child_frame or base_frame
    if child == base_frame:
        return pose.position, pose.xyzw
    if child == config.footprint_frame:  # it shares x, y and yaw with the base, and says nothing of the rest
        half = yaw_of(*pose.xyzw) / 2 if pose.xyzw else 0.0
        return pose.position * (1, 1, 0), pose.xyzw and (0.0, 0.0, math.sin(half), math.cos(half))
    if tree.root(child) != tree.root(base_frame):
        raise LogError(f"of {child}, which /tf_static does not join to {base_frame}: see pose_child_frame")
    length = float(np.linalg.norm(pose.xyzw or 0))
    if pose.xyzw is None or is_default(pose.xyzw) or not abs(length - 1) < UNIT_TOLERANCE:
        raise LogError(f"of {child} with no orientation, so the base cannot be placed: see pose_child_frame")
    x, y, z, w = (value / length for value in pose.xyzw)
    rotation, base = np.array(lie.from_quaternion((x, y, z, w))), tree.pose(base_frame, child)
    return pose.position + rotation @ base[:3, 3], lie.quaternion_xyzw((rotation @ base[:3, :3]).tolist())
