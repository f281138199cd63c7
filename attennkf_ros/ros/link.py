"""The live estimator's topics on rclpy."""

from typing import Any

from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy

from attennkf_ros.errors import ConfigError
from attennkf_ros.live.link import ODOMETRY, OVERHEARD_DEPTH, STATUS
from attennkf_ros.ros.common import LATCHED_QOS, OUTPUT_QOS, overridable
from attennkf_ros.ros.sources import message_class, subscribe
from attennkf_ros.ros.waitset import sender, subscriber_counter, taker

OVERHEARD_QOS = QoSProfile(depth=OVERHEARD_DEPTH, reliability=ReliabilityPolicy.BEST_EFFORT)


class RosTopic:
    def __init__(self, node: Node, name: str, kind: str, publisher: Any = None) -> None:
        """With `publisher`, it is a second listener on that one's topic."""
        self._node, self._kind, self._given_name = node, message_class(kind), name
        self._options = {"qos_profile": LATCHED_QOS if kind == STATUS else OUTPUT_QOS}
        if kind == ODOMETRY:
            self._options = overridable(OUTPUT_QOS)
        try:
            self.name: str = node.resolve_topic_name(name)
        except Exception:  # rclpy's name errors share no base class
            raise ConfigError(f"{name!r} is not a topic's name") from None
        self.publisher, self._subscription = publisher, None
        self.offer(kind != STATUS)  # which is latched, so it waits until we know that it is ours to send

    def offer(self, offered: bool) -> None:
        if offered:
            self.publisher = self.publisher or self._node.create_publisher(
                self._kind, self._given_name, **self._options
            )
            self.send, self._count = sender(self.publisher), subscriber_counter(self.publisher)
        elif self.publisher:
            del self.send, self._count  # they would keep the publisher alive
            self._node.destroy_publisher(self.publisher)
            self.publisher = None

    def count_subscribers(self) -> int:
        return self._count()

    def count_other_publishers(self) -> int:
        return max(int(self._node.count_publishers(self.name)) - bool(self.publisher), 0)

    def overhear(self, listening: bool) -> list[bytes]:
        if not listening:
            if self._subscription:
                self._node.destroy_subscription(self._subscription)
                self._subscription = None
            return []
        self._subscription = self._subscription or subscribe(self._node, self._kind, self._given_name, OVERHEARD_QOS)
        take = taker(self._subscription)
        return [taken[0] for _ in range(OVERHEARD_DEPTH) if (taken := take())]


class RosLink:
    def __init__(self, node: Node) -> None:
        self._node = node

    def advertise(self, name: str, kind: str) -> RosTopic:
        return RosTopic(self._node, name, kind)
