"""The live estimator's outputs, with the transform."""

from functools import partial

from rclpy.node import Node

from attennkf_ros.config import NodeConfig
from attennkf_ros.core import output
from attennkf_ros.drivers import wire
from attennkf_ros.drivers.static_tree import StaticTree
from attennkf_ros.errors import LogError
from attennkf_ros.estimator import Estimator
from attennkf_ros.live.outputs import Outputs
from attennkf_ros.live.rivals import RivalWatch
from attennkf_ros.ros.link import RosLink, RosTopic
from attennkf_ros.ros.tf_layout import TfLayout
from attennkf_ros.status import Status

TRANSFORMS = "tf2_msgs/msg/TFMessage"
DRIVER_HINT = " (for the snt-arg driver, use snt_arg.launch.py; for go2_robot and go2_ros2_sdk, see docs/slam.md)"


def placed_frames(data: bytes) -> list[str]:
    """Those that a TFMessage gives a parent. One that cannot be read gives none."""
    try:
        return wire.child_frames(data)
    except LogError:
        return []


class OutputsWithTf(Outputs):
    def __init__(self, node: Node, config: NodeConfig, estimator: Estimator) -> None:
        super().__init__(RosLink(node), node.get_logger(), config, estimator)
        self.publish_tf, self._height_m = config.publish_tf, partial(estimator.out.item, output.HEIGHT)
        self.layout = TfLayout(config, StaticTree(), self._height_m)
        self._pose = self._corrected[: output.POSE_COVARIANCE]
        self.tf_topic = RosTopic(node, "/tf", TRANSFORMS)
        self._tf, self._disputed = RivalWatch(self.tf_topic, self._moves_our_frame), config.base_link_frame

    @property
    def _tf_is_off(self) -> bool:
        return not self.publish_tf or bool(self.layout.error) or self.standing_by

    def count_subscribers(self) -> None:
        super().count_subscribers()
        self._tf.count_subscribers(self._tf_is_off)

    def fit_into(self, tree: StaticTree) -> None:
        self.layout = TfLayout(self._config, tree, self._height_m)
        self.count_subscribers()

    def base_in_tf(self, estimating: bool) -> bool:
        """Whether this node or another now places the base in TF."""
        return self._tf.seen or bool(self.layout.error) or (estimating and not self._tf_is_off)

    def describe_tf(self) -> str:
        if self._tf_is_off or self._tf.seen:
            return "not sent"
        return "; ".join(filter(None, (" -> ".join(self.layout.frames), self.layout.note)))

    def _moves_our_frame(self, data: bytes) -> bool:
        clashes = self.layout.placed.intersection(placed_frames(data))
        self._disputed = min(clashes, default=self._disputed)
        return bool(clashes)

    def publish(self, stamp: bytes, status: Status) -> None:
        Outputs.publish(self, stamp, status)
        if self._tf.wanted:
            self._tf.send(self.layout.write(stamp, self._pose))

    def look_for_rivals(self, now: float, outranked: bool, holding_out: bool) -> str:
        if self.publish_tf:
            self._tf.poll(now, holding_out)
        return super().look_for_rivals(now, outranked, holding_out)

    def _errors(self) -> list[str]:
        errors, tf_taken = super()._errors(), self.publish_tf and self._tf.seen
        if tf_taken:
            errors.append(
                f"another node broadcasts the pose of {self._disputed}, so ours is withheld: "
                "remap that node's /tf, or set publish_tf to false"
            )
        if tf_taken or self.odom.seen:
            errors[-1] += DRIVER_HINT
        return errors or [self.layout.error] * bool(self.publish_tf and self.layout.error)
