"""/odom_status for controllers, and /diagnostics for people."""

import time
from collections.abc import Callable
from typing import Any

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rclpy.node import Node

from attennkf_ros.estimator import Estimator
from attennkf_ros.inputs.messages import MessageInput
from attennkf_ros.ros.common import LATCHED_QOS
from attennkf_ros.status import Status

USUAL_START_S = 10.0  # a driver that is launched with the node may need this long


class Health:
    def __init__(self, node: Node, estimator: Estimator, messages: MessageInput) -> None:
        self._node, self._estimator, self._messages = node, estimator, messages
        self._status_topic, self._other_publishers = node.resolve_topic_name("odom_status"), 0
        self._status_publisher: Any = None
        self._diagnostics_publisher = node.create_publisher(DiagnosticArray, "/diagnostics", 10)
        self.status, self.reason = Status.INVALID, ""
        self._name = f"{node.get_namespace()}/{node.get_name()}: odometry".lstrip("/")
        self._logged, self._starting_since = ("", False), time.monotonic()
        self._counts = time.monotonic(), 0, 0

    def _message(self, status: Status, reason: str) -> Any:
        return DiagnosticStatus(
            level=bytes([status]),
            name=self._name,
            message=f"{status.name}: {reason}" if reason else status.name,
            hardware_id=self._estimator.config.robot,
        )

    def set_status(self, status: Status, reason: str) -> None:
        if (status, reason) != (self.status, self.reason):
            self.status, self.reason = status, reason
            self._send_status()

    def _send_status(self) -> None:
        if self._status_publisher:
            self._status_publisher.publish(self._message(self.status, self.reason))

    def count_other_estimators(self) -> int:
        return max(int(self._node.count_publishers(self._status_topic)) - bool(self._status_publisher), 0)

    def share_status_topic(self, odom_is_anothers: bool) -> None:
        """Where two estimators run, the last word on the topic must be that of the one whose /odom is heard."""
        others = self.count_other_estimators()
        if others and odom_is_anothers:
            if self._status_publisher:  # merely falling silent would leave our status latched
                self._node.destroy_publisher(self._status_publisher)
                self._status_publisher = None
        elif not self._status_publisher:
            self._status_publisher = self._node.create_publisher(DiagnosticStatus, "odom_status", LATCHED_QOS)
            self._send_status()
        elif others != self._other_publishers:
            self._send_status()
        self._other_publishers = others

    def log_status(self, starting: bool) -> None:
        """A start is INVALID, but is logged as an error only once it has taken too long."""
        if not starting:
            self._starting_since = time.monotonic()
        usual = starting and time.monotonic() - self._starting_since < USUAL_START_S
        text, logger = self._message(self.status, self.reason).message, self._node.get_logger()
        if (text, usual) != self._logged:
            self._logged = text, usual
            # rclpy fixes each call site's severity, so they cannot share one.
            if self.status == Status.INVALID and not usual:
                logger.error(text)
            elif self.status == Status.DEGRADED:
                logger.warning(text)
            else:
                logger.info(text)

    def repeat_status(self) -> None:
        """Another estimator may have come, spoken and gone before discovery showed it."""
        self._send_status()

    def publish_diagnostics(
        self, awaited: Callable[[], list[str]], latency_s: float, others: Callable[[], dict[str, str]]
    ) -> None:
        estimator, counts = self._estimator, self._estimator.counts
        before, self._counts = (
            self._counts,
            (time.monotonic(), counts.accepted + counts.duplicates, counts.fresh),
        )
        if not self._diagnostics_publisher.get_subscription_count():
            return
        elapsed_s, arrived, fresh = (max(now - then, 0) for now, then in zip(self._counts, before, strict=True))
        dropped, latest = {**estimator.dropped, **self._messages.refused}, estimator.estimate
        values = {
            "input_rate_hz": f"{arrived / elapsed_s:.1f}",
            "fresh_rate_hz": f"{fresh / elapsed_s:.1f}",
            "latency_ms": f"{1000 * latency_s:.2f}",
            "accepted_samples": counts.accepted,
            "dropped_samples": sum(dropped.values()),
            **{f"dropped: {cause}": count for cause, count in dropped.items()},
            "clock": self._messages.clock,
            "timing": estimator.timing,
            "gaps": counts.gaps,
            "clock_steps": counts.clock_steps,
            "contact_source": estimator.contact_source,
            "slip": " ".join(f"{level:.2f}" for level in latest.slip),
            "compensator_confidence": f"{latest.confidence:.2f}" if estimator.compensator else "off",
            "imu_position": " ".join(f"{value:.4f}" for value in estimator.config.imu_position),
            "imu_rpy": " ".join(f"{value:.4f}" for value in estimator.config.imu_rpy),
            **others(),
            "waiting_for": "; ".join(awaited()) or "nothing",
        }
        status = self._message(self.status, self.reason)
        status.values = [KeyValue(key=key, value=str(value)) for key, value in values.items()]
        array = DiagnosticArray(status=[status])
        array.header.stamp = self._node.get_clock().now().to_msg()
        self._diagnostics_publisher.publish(array)
