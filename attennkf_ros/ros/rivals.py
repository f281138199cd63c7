"""Noticing another publisher of our odometry topic or our transform."""

import math
from collections import deque
from collections.abc import Callable
from typing import Any

from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy

from attennkf_ros.ros.sources import subscribe
from attennkf_ros.ros.waitset import taker

FORGET_S = 3.0
# Sampling the latest few messages finds a rival soon enough, without reading our own 500 a second.
_SAMPLE_QOS = QoSProfile(depth=24, reliability=ReliabilityPolicy.BEST_EFFORT)


class RivalWatch:
    """Listens only while the graph shows a second publisher, and believes only messages."""

    def __init__(self, node: Node, publisher: Any, clashes: Callable[[bytes], bool], presume: bool) -> None:
        """With `presume`, a new publisher counts as a rival until it has been silent for a while."""
        self._node, self._kind, self._clashes, self._presume = node, publisher.msg_type, clashes, presume
        self.topic: str = publisher.topic_name
        self.ours: deque[bytes] = deque(maxlen=256)
        self.seen = False
        self._subscription: Any = None
        self._seen_at = -math.inf

    def poll(self, now: float) -> None:
        shared = self._node.count_publishers(self.topic) > 1
        if shared and not self._subscription:
            self._subscription = subscribe(self._node, self._kind, self.topic, _SAMPLE_QOS)
            self._seen_at = now if self._presume else -math.inf
        elif self._subscription and not shared:
            self._node.destroy_subscription(self._subscription)
            self._subscription = None
        if self._subscription:
            take, ours = taker(self._subscription), set(self.ours)
            for _ in range(_SAMPLE_QOS.depth):
                if (taken := take()) and taken[0] not in ours and self._clashes(taken[0]):
                    self._seen_at = now
        self.seen = shared and now - self._seen_at < FORGET_S
