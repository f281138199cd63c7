"""Noticing a rival: another node that publishes our odometry topic or our transform."""

import math
from collections import deque
from collections.abc import Callable
from typing import Any

from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy

from attennkf_ros.errors import LogError
from attennkf_ros.inputs import wire
from attennkf_ros.ros.sources import subscribe
from attennkf_ros.ros.waitset import taker

FORGET_S = 3.0  # Fast DDS's announcement period, so that a slow publisher is not forgotten between messages
MAX_PATIENCE_S = 3.0  # as long as a second estimator may need to discover this one and yield
# Sampling the latest few messages finds a rival soon enough, without reading our own 500 a second.
_SAMPLE_QOS = QoSProfile(depth=24, reliability=ReliabilityPolicy.BEST_EFFORT)


def placed_frames(data: bytes) -> list[str]:
    """Those that a TFMessage gives a parent. One that cannot be read gives none."""
    try:
        return wire.child_frames(data)
    except LogError:
        return []


class RivalWatch:
    """Listens only while the graph shows a second publisher, and believes only messages."""

    def __init__(self, node: Node, publisher: Any, clashes: Callable[[bytes], bool]) -> None:
        self._node, self._kind, self._clashes = node, publisher.msg_type, clashes
        self.topic: str = publisher.topic_name
        self.ours: deque[bytes] = deque(maxlen=256)
        self.seen = self.contested = False  # ours is withheld; or is still sent beside another's
        self._subscription: Any = None
        self._seen_at, self._heard_since, self._sending_since = -math.inf, math.inf, math.inf
        self._last_sent, self._sent_at = b"", -math.inf

    @property
    def shared(self) -> bool:
        return bool(self._node.count_publishers(self.topic) > 1)

    def poll(self, now: float, may_yield: bool) -> None:
        """`may_yield`: the rival may be another estimator. Whichever has sent for longer then holds out for longer."""
        shared = self.shared
        if shared and not self._subscription:
            self._subscription = subscribe(self._node, self._kind, self.topic, _SAMPLE_QOS)
            self._seen_at = -math.inf
        elif self._subscription and not shared:
            self._node.destroy_subscription(self._subscription)
            self._subscription = None
        if self.ours and self.ours[-1] is not self._last_sent:
            if now - self._sent_at >= FORGET_S:  # a shorter pause does not make us the newcomer
                self._sending_since = now
            self._last_sent, self._sent_at = self.ours[-1], now
        heard = self._hears_another()
        self._heard_since = min(self._heard_since, now) if heard else math.inf
        sending = now - self._sent_at < FORGET_S and not self.seen
        patience_s = (
            min((self._heard_since - self._sending_since) / 2, MAX_PATIENCE_S) if may_yield and sending else 0.0
        )
        if heard and now - self._heard_since >= patience_s:
            self._seen_at = now
        self.seen = shared and now - self._seen_at < FORGET_S
        self.contested = heard and not self.seen

    def _hears_another(self) -> bool:
        if not self._subscription:
            return False
        take, ours = taker(self._subscription), set(self.ours)
        latest = [taken[0] for _ in range(_SAMPLE_QOS.depth) if (taken := take())]
        return any(data not in ours and self._clashes(data) for data in latest)
