"""Noticing a rival: another node that publishes one of our topics, or our transform."""

import math
from collections import Counter, deque
from collections.abc import Callable

from attennkf_ros.live.link import Topic

FORGET_S = 3.0  # Fast DDS's announcement period, so that a slow publisher is not forgotten between messages


class RivalWatch:
    """An output that is withheld while another node sends it.

    It listens only while the graph shows a second publisher, and believes only messages.
    """

    def __init__(self, topic: Topic, clashes: Callable[[bytes], bool] = lambda _: True) -> None:
        self.topic, self._clashes = topic, clashes
        self._ours: deque[bytes] = deque(maxlen=256)
        self.seen = self.contested = False  # ours is withheld; or is still sent beside another's
        self.wanted = False  # it has a reader, and is not withheld
        self._seen_at, self._heard_since = -math.inf, math.inf

    def send(self, data: bytes) -> None:
        self._ours.append(data)
        self.topic.send(data)

    def count_subscribers(self, standing_by: bool = False) -> None:
        self.wanted = not (self.seen or standing_by) and self.topic.count_subscribers() > 0

    def poll(self, now: float, holding_out: bool = False) -> None:
        """`holding_out`: the rival may be a younger estimator, which needs time to discover this one and yield."""
        shared = self.topic.count_other_publishers() > 0
        # By count, because a second estimator with the same input sends the very same bytes.
        others = Counter(latest) - Counter(self._ours) if (latest := self.topic.overhear(shared)) else ()
        heard = any(map(self._clashes, others))
        self._heard_since = min(self._heard_since, now) if heard else math.inf
        if not shared:
            self._seen_at = -math.inf
        elif heard and (self.seen or not holding_out or now - self._heard_since >= FORGET_S):
            self._seen_at = now
        self.seen = now - self._seen_at < FORGET_S
        self.contested = heard and not self.seen
