"""Topics for RViz and plotting. Each costs nothing until it has a subscriber."""

import math
from collections import deque
from typing import Any

from builtin_interfaces.msg import Duration
from geometry_msgs.msg import PoseWithCovarianceStamped
from nav_msgs.msg import Path
from rclpy.node import Node
from std_msgs.msg import Float32MultiArray
from visualization_msgs.msg import Marker, MarkerArray

from attennkf_ros.config import NodeConfig
from attennkf_ros.drivers import wire
from attennkf_ros.estimate import Estimate
from attennkf_ros.estimator import Estimator
from attennkf_ros.live.start import COMPILING
from attennkf_ros.robots.urdf import ROBOT_DESCRIPTION
from attennkf_ros.ros.common import set_stamp, set_xyz
from attennkf_ros.ros.view import markers
from attennkf_ros.ros.view.markers import Place
from attennkf_ros.ros.view.slip_trail import SlipTrail
from attennkf_ros.ros.waitset import sender
from attennkf_ros.status import Status

PATH_POINTS, PATH_SPACING_M = 1000, 0.1  # 100 m in 72 kB, which suits Wi-Fi
PATH_PERIOD_S = 0.25  # the path then ends within a body length of a trotting robot
MARKER_PERIOD_S = 0.09  # 10 Hz, since the node comes here every 20 ms
SLIP_MARKERS = 600  # a minute of sliding; then the oldest are replaced
COMPILING_S = 30  # longer than the compiler goes without a word
IN_VIEW_M = 3.0  # of the camera's target


class PathTopic:
    """The last 100 m of a trajectory."""

    def __init__(self, node: Node, topic: str, frame: str) -> None:
        self.publisher = node.create_publisher(Path, topic, 1)
        self._send, self._writer, self._sent_t = sender(self.publisher), wire.PathWriter(frame), -math.inf
        self.positions: deque[list[float]] = deque(maxlen=PATH_POINTS)

    def add(self, position: Any) -> None:
        if not self.positions or math.dist(position, self.positions[-1]) >= PATH_SPACING_M:
            self.positions.append(position.tolist())

    def publish_if_due(self, t: float) -> None:
        if abs(t - self._sent_t) >= PATH_PERIOD_S:
            self._sent_t = t
            self._send(self._writer.write(wire.stamp_bytes(t), self.positions))


class RobotTopic:
    """The topic of the markers, which exists before the estimator does."""

    def __init__(self, node: Node, frame: str) -> None:
        self.publisher, self._frame = node.create_publisher(MarkerArray, "~/robot", 10), frame

    def say_compiling(self) -> None:
        text = markers.status_text(Status.INVALID, COMPILING, None, (), Place(self._frame))
        text.lifetime = Duration(sec=COMPILING_S)
        self.publisher.publish(MarkerArray(markers=[text]))


class Visuals:
    def __init__(self, node: Node, estimator: Estimator, config: NodeConfig, robot: RobotTopic) -> None:
        self._estimator, self._odom, self._base = estimator, config.odom_frame, config.base_link_frame
        frames = {"~/path": config.odom_frame, "~/path_raw": config.odom_frame, "~/path_map": config.map_frame}
        self._paths = [PathTopic(node, topic, frame) for topic, frame in frames.items()]
        self._contact, self._slip = (
            node.create_publisher(Float32MultiArray, f"~/{name}", 10) for name in ("contact", "slip")
        )
        self._node, self._robot, self._has_model = node, robot.publisher, False
        self._pose = node.create_publisher(PoseWithCovarianceStamped, "~/pose", 1)
        self.watched: list[Any] = []
        self._drawn_at, self._slip_count = -math.inf, 0
        self._trail = SlipTrail()

    def count_subscribers(self) -> None:
        publishers = *(path.publisher for path in self._paths), self._contact, self._slip, self._robot, self._pose
        self.watched = [publisher for publisher in publishers if publisher.get_subscription_count()]
        if self.watched:
            model = self._node.resolve_topic_name(ROBOT_DESCRIPTION)
            self._has_model = bool(self._node.count_publishers(model) and self._node.count_subscribers(model))

    def clear(self) -> None:
        for path in self._paths:
            path.positions.clear()
        self._trail.clear()
        if self._robot in self.watched:
            self._robot.publish(MarkerArray(markers=[Marker(action=Marker.DELETEALL)]))

    def publish(self, now: float, status: Status, reason: str, started: bool, fresh: bool, base_in_tf: bool) -> None:
        """`started`: there is an estimate. `fresh`: samples are coming. `base_in_tf`: TF now places the base."""
        estimate = self._estimator.estimate if started else None
        if estimate and fresh:
            self._follow(estimate, status)
        if now - self._drawn_at < MARKER_PERIOD_S:
            return
        self._drawn_at = now
        if self._robot in self.watched:
            self._robot.publish(MarkerArray(markers=self._draw(estimate, status, reason, base_in_tf)))
        if estimate and fresh and self._pose in self.watched:
            message = PoseWithCovarianceStamped()
            message.header.frame_id, message.pose.covariance = self._odom, estimate.pose_covariance.ravel()
            set_stamp(message.header, estimate.t)
            set_xyz(message.pose.pose.position, estimate.position)
            set_xyz(message.pose.pose.orientation, estimate.orientation)
            self._pose.publish(message)

    def _follow(self, estimate: Estimate, status: Status) -> None:
        for path, pose in zip(self._paths, (estimate, estimate.raw, estimate.map), strict=True):
            if pose and path.publisher in self.watched:
                path.add(pose.position)
                path.publish_if_due(estimate.t)
        for publisher, values in ((self._contact, estimate.contact), (self._slip, estimate.slip)):
            if publisher in self.watched:
                publisher.publish(Float32MultiArray(data=values.astype(float).tolist()))
        if self._robot in self.watched and status != Status.INVALID:
            self._trail.add(estimate, self._estimator.skeleton, self._estimator.config.foot_radius)

    def _draw(self, estimate: Estimate | None, status: Status, reason: str, base_in_tf: bool) -> list[Any]:
        # RViz's camera follows the base in TF, so what is drawn in that frame stays in view, and moves smoothly.
        base = origin = Place(self._odom)
        if base_in_tf:
            base = Place(self._base)
        elif estimate:
            base = Place(self._odom, estimate.position, estimate.orientation)
        slid_m = self._trail.slid_m
        drawn = [markers.status_text(status, reason, estimate, slid_m, base)]
        if not base_in_tf and math.hypot(*base.position) > IN_VIEW_M:  # an RViz that has had no transform looks there
            drawn.append(markers.status_text(status, reason, estimate, slid_m, origin))
            drawn[-1].id = 1
        if not estimate:
            return drawn
        skeleton, down = self._estimator.skeleton, estimate.contact & (status != Status.INVALID)
        if self._has_model:  # which moves more often than markers do, so only what stands still can go with it
            planted = Place(self._odom, estimate.position, estimate.orientation)
            drawn.append(markers.feet(skeleton[down, 3], down[down], slid_m[down], planted))
        else:
            drawn += [markers.bones(skeleton, status, base), markers.feet(skeleton[:, 3], down, slid_m, base)]
        if status != Status.INVALID:
            drawn += markers.ground_marks(estimate, base)
        if self._trail.points:  # only the new ones are sent, and RViz keeps the rest
            marks = markers.marker("slip", Marker.SPHERE_LIST, origin, markers.RED, [0.04] * 3, self._trail.points)
            drawn.append(markers.lasting(marks, self._slip_count % SLIP_MARKERS))
            self._slip_count, self._trail.points = self._slip_count + 1, []
        return drawn
