"""Publishing each estimate: /odom, /odom_raw and the transform."""

from functools import partial

from nav_msgs.msg import Odometry
from rclpy.node import Node
from tf2_msgs.msg import TFMessage

from attennkf_ros.config import NodeConfig
from attennkf_ros.core import output
from attennkf_ros.core.arrays import Array
from attennkf_ros.inputs import wire
from attennkf_ros.inputs.static_tree import StaticTree
from attennkf_ros.ros.common import OUTPUT_QOS, overridable
from attennkf_ros.ros.rivals import RivalWatch, placed_frames
from attennkf_ros.ros.tf_layout import TfLayout
from attennkf_ros.ros.waitset import sender, subscriber_count

DRIVER_HINT = " (for the snt-arg driver, use snt_arg.launch.py; for go2_robot and go2_ros2_sdk, see docs/slam.md)"


class Outputs:
    def __init__(self, node: Node, config: NodeConfig, out: Array) -> None:
        """`out` is the estimator's own output row, which the messages are cut from."""
        self.publish_tf, self._config = config.publish_tf, config
        self._standing_by, self._height_m = False, partial(out.item, output.HEIGHT)
        self.layout = TfLayout(config, StaticTree(), self._height_m)
        self._writer = wire.OdometryWriter(config.odom_frame, config.base_link_frame)
        self._corrected, self._raw = (out[b : b + output.VELOCITY_WORLD].data for b in (output.CORRECTED, output.RAW))
        self._pose = self._corrected[: output.POSE_COVARIANCE]
        odom, raw = (node.create_publisher(Odometry, name, **overridable(OUTPUT_QOS)) for name in ("odom", "odom_raw"))
        self.tf = tf = node.create_publisher(TFMessage, "/tf", OUTPUT_QOS)
        self._publishers = odom, raw, tf
        self._send_odom, self._send_raw, self._send_tf = map(sender, self._publishers)
        self._odom_watched = self._raw_watched = self._tf_watched = 1
        self.odom_rival = RivalWatch(node, odom, lambda _: True)
        self._tf_rival, self._disputed = RivalWatch(node, tf, self._moves_our_frame), config.base_link_frame

    def count_subscribers(self) -> None:
        self._odom_watched, self._raw_watched, self._tf_watched = map(subscriber_count, self._publishers)

    def fit_into(self, tree: StaticTree) -> None:
        self.layout = TfLayout(self._config, tree, self._height_m)

    def base_in_tf(self, estimating: bool) -> bool:
        """Whether this node or another now places the base in TF."""
        return (
            self._tf_rival.seen or bool(self.layout.error) or (self.publish_tf and estimating and not self._standing_by)
        )

    def describe_tf(self) -> str:
        if not self.publish_tf or self.layout.error or self._tf_rival.seen or self._standing_by:
            return "not sent"
        return "; ".join(filter(None, (" -> ".join(self.layout.frames), self.layout.note)))

    def _moves_our_frame(self, data: bytes) -> bool:
        clashes = self.layout.placed.intersection(placed_frames(data))
        self._disputed = min(clashes, default=self._disputed)
        return bool(clashes)

    def publish(self, stamp: bytes) -> None:
        writer = self._writer
        if not self.odom_rival.seen:
            self.odom_rival.ours.append(data := writer.odometry(stamp, self._corrected))
            if self._odom_watched:
                self._send_odom(data)
        if self._raw_watched:
            self._send_raw(writer.odometry(stamp, self._raw))
        if self.publish_tf and not (self._tf_rival.seen or self._standing_by or self.layout.error):
            self._tf_rival.ours.append(data := self.layout.write(stamp, self._pose))
            if self._tf_watched:
                self._send_tf(data)

    def look_for_rivals(self, now: float, beside_estimator: bool) -> str:
        """The error to report, if any."""
        self.odom_rival.poll(now, beside_estimator)
        # Otherwise two estimators could each win one of the topics, and both stay INVALID.
        self._standing_by = beside_estimator and self.odom_rival.seen
        errors = []
        if self.odom_rival.seen:
            errors.append(f"another node publishes {self.odom_rival.topic}, so ours is withheld: remap one of the two")
        if self.publish_tf:
            self._tf_rival.poll(now, beside_estimator)
            if self._tf_rival.seen:
                errors.append(
                    f"another node broadcasts the pose of {self._disputed}, so ours is withheld: "
                    "remap that node's /tf, or set publish_tf to false"
                )
        if not errors and self.publish_tf and self.layout.error:
            return self.layout.error
        if not errors and (self.odom_rival.contested or self.publish_tf and self._tf_rival.contested):
            return "a second estimator publishes beside this one: stop it, or remap it"
        return "; ".join(errors) + DRIVER_HINT if errors else ""
