"""Subscriptions to a driver's topics, drained into a MessageInput."""

import importlib
import time
from collections.abc import Callable
from typing import Any

from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.node import Node
from sensor_msgs.msg import Imu, JointState

from attennkf_ros.config import InputConfig
from attennkf_ros.errors import ConfigError
from attennkf_ros.inputs.messages import MessageInput
from attennkf_ros.ros.common import SENSOR_QOS, overridable
from attennkf_ros.ros.freshness import Backlog
from attennkf_ros.ros.waitset import Waiter, taker

WAIT_NS = 10_000_000


def subscribe(node: Node, kind: Any, topic: str, qos: Any = None, raw: bool = True) -> Any:
    """A subscription that its owner drains; the executor is told to leave it alone."""
    options = {"qos_profile": qos} if qos else overridable(SENSOR_QOS)
    try:
        return node.create_subscription(kind, topic, lambda _: None, callback_group=_BY_HAND, raw=raw, **options)
    except Exception as error:  # rclpy's name errors share no base class
        raise ConfigError(f"cannot subscribe to {topic!r}: {str(error).splitlines()[0]}") from None


def _arrival(taken: tuple[Any, dict[str, int]]) -> float:
    """Fast DDS gives the time of arrival. Cyclone DDS gives that of the take, or none."""
    return taken[1]["received_timestamp"] * 1e-9 or time.time()


class _ByHand(ReentrantCallbackGroup):
    def can_execute(self, entity: Any) -> bool:
        return False


_BY_HAND = _ByHand()


class TopicSource:
    """Imu and JointState, with optional force and contact arrays."""

    def __init__(self, node: Node, config: InputConfig, messages: MessageInput) -> None:
        self._node, self._messages = node, messages
        imu, joints = subscribe(node, Imu, config.imu_topic), subscribe(node, JointState, config.joint_states_topic)
        self.subscriptions = [imu, joints]
        self._take_imu, self._take_joints = taker(imu), taker(joints)
        self._imu_waiter, self._either_waiter = Waiter(node, [imu]), Waiter(node, [imu, joints])
        topics = {"force": config.force_topic, "contact": config.contact_topic}
        self._undiscovered = {group: node.resolve_topic_name(topic) for group, topic in topics.items() if topic}
        self._auxiliary: list[tuple[str, Callable[[], Any]]] = []
        self._joints_seen, self.backlog = False, Backlog(self._imu_waiter.count_ready)

    def pump(self) -> None:
        """Wait for an IMU sample and handle it. Joints wake the node only when one is waiting for them."""
        messages, pairer = self._messages, self._messages.pairer
        (self._either_waiter if pairer.waiting else self._imu_waiter).wait(WAIT_NS)
        for group, take in self._auxiliary:
            while taken := take():
                messages.on_auxiliary(group, taken[0].data)
        if not (imu := self._take_imu()):
            self.backlog.found_empty()
        # Even an empty take is costly. In lockstep, the pairer shows when the right joints have come.
        lazily = pairer.in_lockstep and imu is not None
        if imu and lazily:
            messages.on_imu(imu[0])
        while (pairer.waiting or not lazily) and (joints := self._take_joints()):
            self._joints_seen = True
            messages.on_joints(joints[0])
        if imu and not lazily:
            messages.on_imu(imu[0])

    def discover(self) -> None:
        """Force and contact may be any std_msgs array, so their types come from the graph."""
        for group, topic in list(self._undiscovered.items()):
            for publisher in self._node.get_publishers_info_by_topic(topic)[:1]:
                package, _, name = publisher.topic_type.split("/")
                if package == "std_msgs" and name.endswith("MultiArray") and name != "ByteMultiArray":
                    kind = getattr(importlib.import_module("std_msgs.msg"), name)
                    self._auxiliary.append((group, taker(subscribe(self._node, kind, topic, raw=False))))
                    del self._undiscovered[group]

    def awaited(self) -> list[str]:
        joints = [] if self._joints_seen else [f"JointState on {self.subscriptions[1].topic_name}"]
        return joints + [f"a std_msgs array on {topic}" for topic in self._undiscovered.values()]


class StateSource:
    """Unitree's LowState or HighState, stamped on arrival."""

    def __init__(self, node: Node, config: InputConfig, messages: MessageInput) -> None:
        try:
            module = importlib.import_module("ros2_unitree_legged_msgs.msg")
        except ImportError:
            raise ConfigError(
                f"source {config.source} needs ros2_unitree_legged_msgs; source your driver's workspace"
            ) from None
        if config.force_topic or config.contact_topic:
            raise ConfigError(f"source {config.source} carries its own foot force; unset force_topic and contact_topic")
        kind = module.LowState if config.source == "low_state" else module.HighState
        self.subscriptions = [subscribe(node, kind, config.state_topic or f"/{config.source}")]
        self._node, self._messages = node, messages
        self._take, self._waiter = taker(self.subscriptions[0]), Waiter(node, self.subscriptions)
        self._take_clock: Callable[[], Any] | None = None
        self._sim_t, self.backlog = 0.0, Backlog(self._waiter.count_ready)
        if node.get_parameter("use_sim_time").value:
            from rosgraph_msgs.msg import Clock

            self._take_clock = taker(subscribe(node, Clock, "/clock", SENSOR_QOS, raw=False))

    def pump(self) -> None:
        self._waiter.wait(WAIT_NS)
        while self._take_clock and (clock := self._take_clock()):
            self._sim_t = clock[0].clock.sec + clock[0].clock.nanosec * 1e-9
        if taken := self._take():
            self._messages.on_state(taken[0], self._sim_t if self._take_clock else _arrival(taken))
        else:
            self.backlog.found_empty()

    def discover(self) -> None:
        """A state message needs no other topic."""

    def awaited(self) -> list[str]:
        return ["/clock"] if self._take_clock and not self._sim_t else []
