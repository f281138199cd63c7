"""The only use of rclpy's private API: a wait set, and taking and publishing without the executor.

rclpy's executor rebuilds its wait set for every message, which costs several times the estimator's step.
These calls are the same in Humble, Jazzy, Kilted and Rolling.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from rclpy.impl.implementation_singleton import rclpy_implementation
from rclpy.node import Node


class Waiter:
    def __init__(self, node: Node, subscriptions: Sequence[Any] = (), services: Sequence[Any] = ()) -> None:
        self._subscriptions = [subscription.handle for subscription in subscriptions]
        self._services = [service.handle for service in services]
        self._set = rclpy_implementation.WaitSet(len(subscriptions), 0, 0, 0, len(services), 0, node.context.handle)

    def wait(self, timeout_ns: int) -> None:
        wait_set = self._set
        wait_set.clear_entities()
        for handle in self._subscriptions:
            wait_set.add_subscription(handle)
        for handle in self._services:
            wait_set.add_service(handle)
        wait_set.wait(timeout_ns)

    def count_ready(self) -> int:
        self.wait(0)
        return len(self._set.get_ready_entities("subscription")) + len(self._set.get_ready_entities("service"))


def taker(subscription: Any) -> Callable[[], tuple[Any, dict[str, int]] | None]:
    """A call that gives the next message and its DDS timestamps, or None at once."""
    return partial(subscription.handle.take_message, subscription.msg_type, subscription.raw)


def sender(publisher: Any) -> Callable[[bytes], None]:
    return publisher.handle.publish_raw


def subscriber_counter(publisher: Any) -> Callable[[], int]:
    """Without the context manager that the public method enters, which costs more than the count."""
    return publisher.handle.get_subscription_count
