"""Subscriptions to a driver's topics, drained into a MessageInput."""

import importlib
import time
from collections.abc import Callable, Collection
from dataclasses import replace
from typing import Any

from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.node import Node
from sensor_msgs.msg import Imu, JointState

from attennkf_ros.config import InputConfig
from attennkf_ros.drivers.messages import MessageInput
from attennkf_ros.drivers.unitree import DEFAULT_TOPICS, GO1_PACKAGE, GO2_STATE
from attennkf_ros.errors import ConfigError
from attennkf_ros.live.freshness import Backlog
from attennkf_ros.live.link import WAIT_NS
from attennkf_ros.ros.common import SENSOR_QOS, overridable
from attennkf_ros.ros.waitset import Waiter, taker

_SETTINGS_FOR = {
    f"{GO1_PACKAGE}/msg/LowState": "a Go1's: use go1_estimator.launch.py, with robot go1 and source low_state",
    f"{GO1_PACKAGE}/msg/HighState": "a Go1's: use go1_estimator.launch.py, with source high_state",
    GO2_STATE: "a Go2's or a B2's: use go2_estimator.launch.py, or set robot to go2 or b2 and source to low_state",
}


def subscribe(node: Node, kind: Any, topic: str, qos: Any = None, raw: bool = True) -> Any:
    """A subscription that its owner drains; the executor is told to leave it alone."""
    options = {"qos_profile": qos} if qos else overridable(SENSOR_QOS)
    try:
        return node.create_subscription(kind, topic, lambda _: None, callback_group=_BY_HAND, raw=raw, **options)
    except Exception as error:  # rclpy's name errors share no base class
        raise ConfigError(f"cannot subscribe to {topic!r}: {str(error).splitlines()[0]}") from None


def in_namespace(config: InputConfig, given: Collection[str]) -> InputConfig:
    """With the default topics made relative, so that each robot's node hears its own driver."""
    topics: dict[str, Any] = {
        name: getattr(config, name).lstrip("/") for name in ("imu_topic", "joint_states_topic") if name not in given
    }
    return replace(config, **topics)


def _other_type(node: Node, subscription: Any, wanted: str) -> list[str]:
    """DDS passes over a publisher of another type in silence."""
    topic = subscription.topic_name
    types = {publisher.topic_type for publisher in node.get_publishers_info_by_topic(topic)}
    return [f"{wanted}, but {topic} carries {min(types)}"] if types and wanted not in types else []


def _arrival(taken: tuple[Any, dict[str, int]]) -> float:
    """Fast DDS gives the time of arrival. Cyclone DDS gives that of the take, or none."""
    return taken[1]["received_timestamp"] * 1e-9 or time.time()


class _ByHand(ReentrantCallbackGroup):
    def can_execute(self, entity: Any) -> bool:
        return False


_BY_HAND = _ByHand()


class TopicSource:
    """Imu and JointState, with optional force and contact arrays."""

    fault = ""

    def __init__(self, node: Node, config: InputConfig, messages: MessageInput) -> None:
        self._node, self._messages = node, messages
        imu, joints = subscribe(node, Imu, config.imu_topic), subscribe(node, JointState, config.joint_states_topic)
        self.subscriptions, self.topic = [imu, joints], imu.topic_name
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
                    kind = message_class(publisher.topic_type)
                    self._auxiliary.append((group, taker(subscribe(self._node, kind, topic, raw=False))))
                    del self._undiscovered[group]

    def awaited(self) -> list[str]:
        awaited = [] if self._joints_seen else [f"JointState on {self.subscriptions[1].topic_name}"]
        for subscription, name in zip(self.subscriptions, ("Imu", "JointState"), strict=True):
            awaited += _other_type(self._node, subscription, f"sensor_msgs/msg/{name}")
        return awaited + [f"a std_msgs array on {topic}" for topic in self._undiscovered.values()]


def message_class(type_name: str) -> Any:
    package, _, name = type_name.split("/")
    return getattr(importlib.import_module(f"{package}.msg"), name)


class StateSource:
    """Unitree's LowState or HighState."""

    fault = ""

    def __init__(self, node: Node, config: InputConfig, messages: MessageInput) -> None:
        try:
            kind = message_class(messages.state_type)
        except ImportError:
            remedy = (
                "unitree_go; build unitreerobotics/unitree_ros2 and source its setup.sh"
                if messages.state_type == GO2_STATE
                else f"{GO1_PACKAGE}; source your driver's workspace, or for a Go2 or B2 set robot"
            )
            raise ConfigError(f"source {config.source} needs {remedy}") from None
        if config.force_topic or config.contact_topic:
            raise ConfigError(f"source {config.source} carries its own foot force; unset force_topic and contact_topic")
        default = DEFAULT_TOPICS[messages.state_type]
        if messages.state_type != GO2_STATE:  # that comes from the robot itself, which knows no namespace
            default = default.lstrip("/")
        self.subscriptions = [subscribe(node, kind, config.state_topic or default)]
        self.topic: str = self.subscriptions[0].topic_name
        self._watched = [self.topic, *([] if config.state_topic else DEFAULT_TOPICS.values())]
        self._heard, self._mismatch = False, list[str]()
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
            self._heard = True
            self._messages.on_state(taken[0], self._sim_t if self._take_clock else _arrival(taken))
        else:
            self.backlog.found_empty()

    def discover(self) -> None:
        """DDS passes over a publisher of another type in silence, so while nothing comes, look for one."""
        wanted, heard, self._heard = self._messages.state_type, self._heard, False
        self._mismatch = []
        for topic in [] if heard else self._watched:
            types = {publisher.topic_type for publisher in self._node.get_publishers_info_by_topic(topic)}
            if wanted in types and topic == self._watched[0]:
                return
            for other in sorted(types - {wanted})[:1]:
                advice = f", which is {_SETTINGS_FOR[other]}" if other in _SETTINGS_FOR else ""
                self._mismatch = [f"{wanted}, but {topic} carries {other}{advice}"]
                return

    def awaited(self) -> list[str]:
        return self._mismatch + (["/clock"] if self._take_clock and not self._sim_t else [])
