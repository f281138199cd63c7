"""/diagnostics, for people."""

import time
from collections.abc import Callable

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rclpy.node import Node

from attennkf_ros.drivers.messages import MessageInput
from attennkf_ros.estimator import Estimator
from attennkf_ros.live.status_topic import StatusTopic


class Diagnostics:
    def __init__(self, node: Node, estimator: Estimator, messages: MessageInput, status: StatusTopic) -> None:
        self._node, self._estimator, self._messages, self._status = node, estimator, messages, status
        self._publisher = node.create_publisher(DiagnosticArray, "/diagnostics", 10)
        self._counts = time.monotonic(), 0, 0

    def publish(self, awaited: Callable[[], list[str]], latency_s: float, others: Callable[[], dict[str, str]]) -> None:
        estimator, counts = self._estimator, self._estimator.counts
        before, self._counts = (
            self._counts,
            (time.monotonic(), counts.accepted + counts.duplicates, counts.fresh),
        )
        if not self._publisher.get_subscription_count():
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
            "clock": self._messages.timed_by,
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
        ours = self._status
        status = DiagnosticStatus(
            level=bytes([ours.status]), name=ours.name, message=ours.text, hardware_id=estimator.config.robot
        )
        status.values = [KeyValue(key=key, value=str(value)) for key, value in values.items()]
        array = DiagnosticArray(status=[status])
        array.header.stamp = self._node.get_clock().now().to_msg()
        self._publisher.publish(array)
