"""Topics for RViz and plotting. Each costs nothing until it has a subscriber."""

from collections import deque
from typing import Any

import numpy as np
from geometry_msgs.msg import Point, PoseStamped, PoseWithCovarianceStamped
from nav_msgs.msg import Path
from rclpy.node import Node
from std_msgs.msg import ColorRGBA, Float32MultiArray
from visualization_msgs.msg import Marker, MarkerArray

from attennkf_ros.config import NodeConfig
from attennkf_ros.core.compiler.jit import Array
from attennkf_ros.estimate import Estimate
from attennkf_ros.estimator import Estimator
from attennkf_ros.ros.common import set_stamp, set_xyz

PATH_POINTS = 1000
PATH_SPACING_M = 0.1
PATH_PERIOD_S = 1.0
MARKER_PERIOD_S = 0.09
NORMAL_LENGTH_M = 0.2


def _point(xyz: Array) -> Any:
    point = Point()
    set_xyz(point, xyz)
    return point


class Trail:
    """The last 100 m of a trajectory, gathered only while someone looks."""

    def __init__(self, node: Node, topic: str, frame: str) -> None:
        self.publisher = node.create_publisher(Path, topic, 1)
        self._frame, self._last, self._sent_t = frame, np.full(3, np.inf), -np.inf
        self.poses: deque[Any] = deque(maxlen=PATH_POINTS)

    def add(self, t: float, position: Array) -> None:
        if not self.poses or np.linalg.norm(position - self._last) >= PATH_SPACING_M:
            self._last, pose = position, PoseStamped()
            pose.header.frame_id, pose.pose.position = self._frame, _point(position)
            self.poses.append(pose)
        if abs(t - self._sent_t) >= PATH_PERIOD_S:
            self._sent_t, path = t, Path(poses=list(self.poses))
            path.header.frame_id = self._frame
            set_stamp(path.header, t)
            self.publisher.publish(path)


class Visuals:
    def __init__(self, node: Node, estimator: Estimator, config: NodeConfig) -> None:
        self._estimator, self._frame, self._marker_t = estimator, config.odom_frame, 0.0
        frames = {"~/path": config.odom_frame, "~/path_raw": config.odom_frame, "~/path_map": config.map_frame}
        self._trails = [Trail(node, topic, frame) for topic, frame in frames.items()]
        self._contact, self._slip = (
            node.create_publisher(Float32MultiArray, f"~/{name}", 10) for name in ("contact", "slip")
        )
        self._robot = node.create_publisher(MarkerArray, "~/robot", 1)
        self._pose = node.create_publisher(PoseWithCovarianceStamped, "~/pose", 1)
        self.watched: list[Any] = []

    def count_subscribers(self) -> None:
        publishers = *(trail.publisher for trail in self._trails), self._contact, self._slip, self._robot, self._pose
        self.watched = [publisher for publisher in publishers if publisher.get_subscription_count()]

    def clear(self) -> None:
        for trail in self._trails:
            trail.poses.clear()

    def publish(self) -> None:
        estimate = self._estimator.estimate
        for trail, pose in zip(self._trails, (estimate, estimate.raw, estimate.map), strict=True):
            if pose and trail.publisher in self.watched:
                trail.add(estimate.t, pose.position)
        for publisher, values in ((self._contact, estimate.contact), (self._slip, estimate.slip)):
            if publisher in self.watched:
                publisher.publish(Float32MultiArray(data=values.astype(float).tolist()))
        if abs(estimate.t - self._marker_t) < MARKER_PERIOD_S:
            return
        self._marker_t = estimate.t
        if self._robot in self.watched:
            self._robot.publish(MarkerArray(markers=self._stick_figure(estimate)))
        if self._pose in self.watched:
            message = PoseWithCovarianceStamped()
            self._place(message.header, message.pose.pose, estimate)
            message.pose.covariance = estimate.pose_covariance.ravel()
            self._pose.publish(message)

    def _place(self, header: Any, pose: Any, estimate: Estimate) -> None:
        header.frame_id = self._frame
        set_stamp(header, estimate.t)
        set_xyz(pose.position, estimate.position)
        set_xyz(pose.orientation, estimate.orientation)

    def _stick_figure(self, estimate: Estimate) -> list[Any]:
        skeleton = self._estimator.skeleton
        bones, feet = Marker(ns="bones", type=Marker.LINE_LIST), Marker(ns="feet", type=Marker.SPHERE_LIST)
        lines = [skeleton[leg, 0] for leg in (0, 1, 1, 3, 3, 2, 2, 0)]
        for leg, (hip, thigh, knee, foot) in enumerate(skeleton):
            lines += [hip, thigh, thigh, knee, knee, foot]
            slip = float(estimate.slip[leg])  # grey in the air; green when planted, turning red with slip
            red, green, blue = (slip, 0.8 * (1 - slip), 0.1) if estimate.contact[leg] else (0.6, 0.6, 0.6)
            feet.points.append(_point(foot))
            feet.colors.append(ColorRGBA(r=red, g=green, b=blue, a=1.0))
        bones.points, bones.scale.x = [_point(xyz) for xyz in lines], 0.015
        set_xyz(feet.scale, [0.06] * 3)
        for marker in (bones, feet):
            marker.color = ColorRGBA(r=0.9, g=0.9, b=0.9, a=1.0)
            self._place(marker.header, marker.pose, estimate)
        return [bones, feet, self._ground_arrow(estimate)]

    def _ground_arrow(self, estimate: Estimate) -> Any:
        arrow = Marker(ns="ground", type=Marker.ARROW, color=ColorRGBA(r=0.2, g=0.5, b=1.0, a=1.0))
        arrow.header.frame_id, ground = self._frame, estimate.position - (0, 0, estimate.height)
        set_stamp(arrow.header, estimate.t)
        arrow.points = [_point(ground), _point(ground + NORMAL_LENGTH_M * estimate.ground_normal)]
        set_xyz(arrow.scale, (0.01, 0.03, 0.04))
        return arrow
