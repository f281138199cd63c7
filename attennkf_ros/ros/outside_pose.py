"""An outside pose in; /odom_map and the transform from the map out."""

import re
from collections import Counter
from collections.abc import Callable
from typing import Any

from geometry_msgs.msg import PointStamped, PoseStamped, PoseWithCovarianceStamped
from nav_msgs.msg import Odometry
from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy

from attennkf_ros.config import NodeConfig
from attennkf_ros.core import output
from attennkf_ros.core.maths import lie
from attennkf_ros.core.maths.rotations import yaw_of
from attennkf_ros.drivers import wire
from attennkf_ros.drivers.poses import base_pose, read_pose
from attennkf_ros.drivers.static_tree import StaticTree
from attennkf_ros.errors import ConfigError, LogError
from attennkf_ros.estimator import Estimator
from attennkf_ros.live.rivals import RivalWatch
from attennkf_ros.ros.common import OUTPUT_QOS, overridable
from attennkf_ros.ros.link import RosTopic
from attennkf_ros.ros.outputs import TRANSFORMS, placed_frames
from attennkf_ros.ros.sources import subscribe
from attennkf_ros.ros.waitset import sender, taker

KINDS = {
    "geometry_msgs/msg/PoseStamped": PoseStamped,
    "geometry_msgs/msg/PoseWithCovarianceStamped": PoseWithCovarianceStamped,
    "geometry_msgs/msg/PointStamped": PointStamped,
    "nav_msgs/msg/Odometry": Odometry,
}
LATEST_QOS = QoSProfile(depth=2, reliability=ReliabilityPolicy.BEST_EFFORT)  # the fusion would skip the rest
MAX_REFUSALS = 10  # different ones, each of which is logged once


class OutsidePose:
    def __init__(self, node: Node, config: NodeConfig, estimator: Estimator, tree: StaticTree, tf: Any) -> None:
        """`tf` is the node's one publisher on /tf."""
        self._node, self._config, self._estimator, self._tree = node, config, estimator, tree
        publisher = node.create_publisher(Odometry, "odom_map", **overridable(OUTPUT_QOS))
        try:
            self._topic = node.resolve_topic_name(config.pose_topic)
        except Exception:  # rclpy's name errors share no base class
            raise ConfigError(f"pose_topic {config.pose_topic!r} is not a topic's name") from None
        if self._topic in map(node.resolve_topic_name, (config.odom_topic, "odom_raw", "odom_world_twist", "odom_map")):
            raise ConfigError(f"pose_topic cannot be {self._topic}, which is the estimator's own")
        self._send, self._out = sender(publisher), estimator.out
        self._publisher, self._watched = publisher, False
        self._block = estimator.out[output.MAP : output.MAP + output.VELOCITY_WORLD].data
        self._writer = wire.OdometryWriter(config.map_frame, config.base_link_frame)
        self._tf_writer = wire.TransformWriter((config.map_frame, config.odom_frame))
        self._tf_rival = RivalWatch(
            RosTopic(node, "/tf", TRANSFORMS, tf), lambda data: config.odom_frame in placed_frames(data)
        )
        self._take: Callable[[], Any] | None = None
        self._subscription: Any = None
        self._kind, self._logged = "", set[str]()
        self._refused, self._awaited, self._stamp, self._may_send_tf = Counter[str](), "", b"", False

    def watch_graph(self, now: float) -> None:
        self._watched = self._publisher.get_subscription_count() > 0
        # A source that is restarted may come back with another type.
        types = {publisher.topic_type for publisher in self._node.get_publishers_info_by_topic(self._topic)}
        self._awaited = f"{self._topic} carries {min(types)}" if types else f"nothing publishes {self._topic}"
        if self._kind not in types and (known := types & KINDS.keys()):
            self._subscribe(min(known))
        fusion = self._estimator.fusion
        for note in filter(None, [fusion.fault, *fusion.allowances]):
            if (kind := re.sub(r"[-\d.]+", "", note)) not in self._logged:  # once, though its figures change
                self._logged.add(kind)
                self._node.get_logger().warning(f"on {self._topic}, {note}")
        if self._config.publish_map_tf:
            self._tf_rival.poll(now)
            odom = self._config.odom_frame
            self._may_send_tf = not self._tf_rival.seen and self._tree.root(odom) == odom

    def publish(self, stamp: bytes) -> None:
        if self._block[output.POSE_COVARIANCE]:
            self._stamp = stamp
            if self._watched:
                self._send(self._writer.odometry(stamp, self._block))

    def serve(self, offset_s: float) -> None:
        """Between samples: send the transform for the last estimate, and take the poses that have come.

        `offset_s` turns their stamps into the samples' time, which in a simulator is not the host's.
        """
        if self._stamp and self._may_send_tf and self._block[output.POSE_COVARIANCE]:
            self._tf_rival.send(self._tf_writer.write(self._stamp, [self._odom_in_map()]))
        self._stamp = b""
        while self._take and (taken := self._take()):
            self._add(taken[0], offset_s)

    def _subscribe(self, kind: str) -> None:
        if self._subscription:
            self._node.destroy_subscription(self._subscription)
        self._kind, self._subscription = kind, subscribe(self._node, KINDS[kind], self._topic, LATEST_QOS, raw=False)
        self._take = taker(self._subscription)

    def _odom_in_map(self) -> tuple[float, ...]:
        in_map, in_odom = (self._out[block : block + 7].tolist() for block in (output.MAP, output.CORRECTED))
        if self._config.footprint_frame:  # it stays at z = 0 in odom, and Nav2 needs the same in the map
            in_map[2] = in_odom[2] = 0.0
            turn = lie.exp((0.0, 0.0, yaw_of(*in_map[3:]) - yaw_of(*in_odom[3:])))
        else:
            turn = lie.compose(lie.from_quaternion(in_map[3:]), lie.transpose(lie.from_quaternion(in_odom[3:])))
        return (*lie.sub(in_map[:3], lie.rotate(turn, in_odom[:3])), *lie.quaternion_xyzw(turn))

    def _add(self, message: Any, offset_s: float) -> None:
        pose = read_pose(message)
        try:
            position, xyzw = base_pose(pose, self._config, self._tree)
        except LogError as error:
            if str(error) in self._refused or len(self._refused) < MAX_REFUSALS:
                self._refused[str(error)] += 1
            if self._refused[str(error)] == 2:  # one alone is no fault: KISS-ICP's first pose looks never filled in
                self._node.get_logger().warning(f"refused on {self._topic}: a pose {error}")
        else:
            self._estimator.add_pose(pose.t + offset_s, position, xyzw, pose.covariance)

    def __str__(self) -> str:
        if not self._take:
            return f"waiting for a pose: {self._awaited}"
        parts = [str(self._estimator.fusion), *(f"{count} refused: {why}" for why, count in self._refused.items())]
        if self._config.publish_map_tf and not self._may_send_tf:
            parts.append(f"another node gives {self._config.odom_frame} a parent, so our transform is withheld")
        parts.append(f"learned: {self._estimator.fusion.learned(self._estimator.config) or 'no change'}")
        return "; ".join(parts)
