"""/odom_status, on which estimators also settle which of them publishes: the one that has had input for longest."""

import math
import secrets
import time

from attennkf_ros.drivers import wire
from attennkf_ros.errors import LogError
from attennkf_ros.live.link import Log, Topic
from attennkf_ros.live.rivals import FORGET_S
from attennkf_ros.status import Status

USUAL_START_S = 10.0  # a driver that is launched with the node may need this long


class StatusTopic:
    """Each message has a value whose key is the odometry's topic, and whose text sorts by when the input began."""

    def __init__(self, topic: Topic, log: Log, name: str, robot: str, odom_topic: str) -> None:
        self._topic, self._log, self.name, self._robot = topic, log, name, robot
        self._odom_topic = "/" + odom_topic.removeprefix("rt/").lstrip("/")  # as ROS names it, also for `serve`
        self.status, self.reason = Status.INVALID, ""
        self._offered, self._claim = False, ""
        self._elder_heard_at = self._other_seen_at = -math.inf
        self.outranked = False  # an elder estimator publishes our odometry's topic
        self.beside_estimator = False  # another estimator has lately been in the graph
        self._logged, self._starting_since = ("", False), time.monotonic()

    @property
    def text(self) -> str:
        return f"{self.status.name}: {self.reason}" if self.reason else self.status.name

    def set(self, status: Status, reason: str) -> None:
        if (status, reason) != (self.status, self.reason):
            self.status, self.reason = status, reason
            self.send()

    def send(self) -> None:
        if self._offered:
            claims = {self._odom_topic: self._claim} if self._claim else {}
            self._topic.send(wire.write_status(self.status, self.name, self.text, self._robot, claims))

    def poll(self, now: float, has_input: bool) -> None:
        if not (has_input and self._claim):  # the random part decides between two that start at the same instant
            self._claim = f"{time.time():017.6f} {secrets.token_hex(4)}" if has_input else ""
        others = self._topic.count_other_publishers() > 0
        if any(map(self._is_elders, self._topic.overhear(others))):
            self._elder_heard_at = now
        self._other_seen_at = now if others else self._other_seen_at
        self.outranked = others and now - self._elder_heard_at < FORGET_S
        self.beside_estimator = now - self._other_seen_at < FORGET_S

    def _is_elders(self, data: bytes) -> bool:
        try:
            claim = wire.read_status_values(data).get(self._odom_topic, "")
        except LogError:
            return False
        return bool(claim) and (not self._claim or claim < self._claim)

    def share(self, standing_by: bool) -> None:
        """The last word on the topic must be that of the estimator whose odometry is heard."""
        was_offered, self._offered = self._offered, not standing_by
        self._topic.offer(self._offered)  # merely falling silent would leave our status latched
        if self.beside_estimator or not was_offered:
            self.send()

    def log(self, starting: bool) -> None:
        """A start is INVALID, but is logged as an error only once it has taken too long."""
        if not starting:
            self._starting_since = time.monotonic()
        usual = starting and time.monotonic() - self._starting_since < USUAL_START_S
        if (self.text, usual) != self._logged:
            self._logged = self.text, usual
            # rclpy fixes each call site's severity, so they cannot share one.
            if self.status == Status.INVALID and not usual:
                self._log.error(self.text)
            elif self.status == Status.DEGRADED:
                self._log.warning(self.text)
            else:
                self._log.info(self.text)
