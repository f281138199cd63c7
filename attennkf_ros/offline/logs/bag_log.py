"""Samples and reference poses from a bag's topics."""

import logging
import math
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from attennkf_ros.config import InputConfig, make_configs
from attennkf_ros.core import sample
from attennkf_ros.core.arrays import Array
from attennkf_ros.drivers import unitree, wire
from attennkf_ros.drivers.messages import MessageInput
from attennkf_ros.errors import LogError
from attennkf_ros.offline.logs.bag_files import Bag, Topic
from attennkf_ros.offline.logs.merging import Recorded, in_stamp_order

log = logging.getLogger(__name__)
CHUNK_ROWS = 2048  # enough to spread the cost of a call to NumPy
BLANK_STATES = 300  # a simulator may send a few empty states before its first step
_STATES = {"low_state": "LowState", "high_state": "HighState"}
_POSES = ("Odometry", "PoseStamped", "PoseWithCovarianceStamped", "TransformStamped", "TFMessage")


def _is_go2s(topic: Topic) -> bool:
    """Community drivers copy the message into packages of their own."""
    has_fields = all(name in topic.definition for name in ("imu_state", "foot_force"))
    return topic.type == unitree.GO2_STATE or topic.type.endswith("/LowState") and has_fields


def _has_known_layout(topic: Topic) -> bool:
    """Such a state needs no stored definition. One to which a driver has added a stamp does."""
    if topic.type == unitree.GO2_STATE:
        return not re.search(r"^[\w/]+ +(header|stamp)\b", topic.definition, re.MULTILINE)
    return topic.type.startswith(f"{unitree.GO1_PACKAGE}/")


class _Decoder:
    def __init__(self, bag: Bag, topics: list[Topic]) -> None:
        self._bag = bag
        self._ros2 = get_typestore(Stores.ROS2_HUMBLE)
        self._store = get_typestore(Stores.ROS1_NOETIC) if bag.is_ros1 else self._ros2
        for topic in topics:
            if topic.type not in self._store.types and not _has_known_layout(topic):
                try:
                    self._store.register(get_types_from_msg(topic.definition, topic.type))
                except Exception:  # the parser and the registry raise unrelated types
                    raise LogError(f"{bag.path} holds no usable definition of {topic.type}") from None

    def message(self, topic: Topic, data: bytes) -> Any:
        try:
            return (self._store.deserialize_ros1 if self._bag.is_ros1 else self._store.deserialize_cdr)(
                data, topic.type
            )
        except Exception:
            raise LogError(f"{self._bag.path}: a message on {topic.name} is not a valid {topic.type}") from None

    def cdr(self, topic: Topic, data: bytes) -> bytes:
        try:
            return bytes(self._ros2.ros1_to_cdr(data, topic.type)) if self._bag.is_ros1 else data
        except Exception:
            return b""  # counted as unreadable by whoever reads it


def _of_kind(bag: Bag, *kinds: str) -> list[Topic]:
    return list({t.name: t for t, count in bag.counts.items() if count and t.type.endswith(kinds)}.values())


def _go2_states(bag: Bag) -> list[Topic]:
    return [topic for topic in _of_kind(bag, "/LowState") if _is_go2s(topic)]


def _choose(bag: Bag, kinds: tuple[str, ...], name: str, setting: str) -> Topic:
    """The topic of that name, or with no name given, the only one of these kinds."""
    candidates = [t for t in _of_kind(bag, *kinds) if not name or t.name.strip("/") == name.strip("/")]
    slow_copies = {"{0}/lf/{2}".format(*t.name.rpartition("/")) for t in candidates if _is_go2s(t)}
    candidates = [t for t in candidates if t.name not in slow_copies]
    if len(candidates) == 1:
        return candidates[0]
    listing = ", ".join(sorted({f"{topic.name} ({topic.type})" for topic in candidates or bag.counts}))
    wanted = " or ".join(kind.strip("/") for kind in kinds)
    if candidates:
        raise LogError(f"{bag.path} has several {wanted} topics: {listing}; choose with {setting}")
    raise LogError(f"{bag.path} has no {wanted} topic{f' named {name}' * bool(name)}; it has {listing or 'none'}")


def _find_topics(bag: Bag, config: InputConfig, given: set[str]) -> tuple[str, dict[str, Topic]]:
    """The source, and the topic for each role. Only settings in `given` were chosen by the user."""
    source = config.source
    has_pair = _of_kind(bag, "/Imu") and _of_kind(bag, "/JointState")
    prefers_state = config.state_topic or not has_pair or _go2_states(bag)  # the Imu that a Go2 sends is its LiDAR's
    undecided = not given & {"source", "imu_topic", "joint_states_topic"}
    if undecided and prefers_state and _of_kind(bag, "/LowState", "/HighState"):
        topic = _choose(bag, ("/LowState", "/HighState"), config.state_topic, "--set state_topic=NAME")
        source = "low_state" if topic.type.endswith("LowState") else "high_state"
    roles = {"imu": "/Imu", "joint_states": "/JointState"} if source == "topics" else {"state": "/" + _STATES[source]}
    roles |= {group: "MultiArray" for group in ("force", "contact") if getattr(config, f"{group}_topic")}
    names = {role: getattr(config, f"{role}_topic") if f"{role}_topic" in given else "" for role in roles}
    return source, {
        role: _choose(bag, (kind,), names[role], f"--set {role}_topic=NAME") for role, kind in roles.items()
    }


def settings_shown(bag: Bag, settings: dict[str, Any]) -> dict[str, Any]:
    """What a bag says of the robot, beyond `settings`: that it is a Go2, and that it is a simulated one."""
    if not _go2_states(bag):
        return {}
    state = _find_topics(bag, make_configs(settings)[1], set(settings))[1].get("state")
    if state and not _is_go2s(state):
        return {}
    shown: dict[str, Any] = {}
    if "robot" not in settings:
        log.warning(unitree.TAKEN_FOR_GO2, f"{bag.path} holds a Go2's or a B2's LowState")
        shown["robot"] = "go2"
    config, inputs, _ = make_configs(settings | shown)
    if state and config.simulated.foot_radius != config.foot_radius:
        messages = MessageInput(replace(inputs, source="low_state"), sample.empty_rows(1)[0], lambda _: None, "go2")
        messages.on_simulator = lambda: shown.update(foot_radius=config.simulated.foot_radius)
        for recorded in islice(_decoded(bag, {state.name: "state"}, _Decoder(bag, [state])), BLANK_STATES):
            _take_state(messages, recorded)
        if "foot_radius" in shown:
            log.warning(f"%s: {unitree.TAKEN_FOR_SIMULATOR}", bag.path, shown["foot_radius"])
    return shown


def _take_state(messages: MessageInput, recorded: Recorded) -> None:
    _, recorded_s, stamp_s, content = recorded
    if isinstance(content, bytes):
        messages.on_state(content, recorded_s)
    else:
        messages.on_state_object(content, stamp_s if stamp_s > 0 else recorded_s)


def _seconds(stamp: Any) -> float:
    return stamp.sec + stamp.nanosec * 1e-9


def _decoded(bag: Bag, roles: dict[str, str], decoder: _Decoder) -> Iterator[Recorded]:
    """Bytes where the live node would get bytes, and message objects otherwise."""
    known = {topic.name for topic in bag.counts if _has_known_layout(topic)}
    for topic, time_ns, data in bag.messages(roles):
        role, recorded_s = roles[topic.name], time_ns * 1e-9
        if role in ("imu", "joint_states"):
            data = decoder.cdr(topic, data)
            yield Recorded(role, recorded_s, wire.read_stamp(data), data)
        elif topic.name in known:
            yield Recorded(role, recorded_s, math.nan, data)
        else:
            message = decoder.message(topic, data)
            stamp = getattr(getattr(message, "header", message), "stamp", None)  # some drivers add one to a state
            yield Recorded(role, recorded_s, _seconds(stamp) if hasattr(stamp, "sec") else math.nan, message)


def read_bag(
    bag: Bag, robot: str, config: InputConfig, given: set[str], progress: Callable[[float], None]
) -> Iterator[Array]:
    """Chunks of samples."""
    path, (source, topics) = bag.path, _find_topics(bag, config, given)
    sender = "go2" if "state" in topics and _is_go2s(topics["state"]) else "go1"
    if sender == "go2":
        unitree.refuse_go1_geometry(robot, f"{path} holds a Go2's or a B2's {topics['state'].type}")
    roles, decoder = {topic.name: role for role, topic in topics.items()}, _Decoder(bag, list(topics.values()))
    total = sum(count for topic, count in bag.counts.items() if topic.name in roles)
    row, rows = sample.empty_rows(1)[0], []
    messages = MessageInput(replace(config, source=source), row, lambda _: rows.append(row.copy()), sender)
    has_joints, chunks, skewed = False, 0, 0
    recorded = _decoded(bag, roles, decoder)
    for count, each in enumerate(in_stamp_order(recorded) if source == "topics" else recorded, 1):
        role, _, _, content = each
        if role == "imu":
            messages.on_imu(content)
        elif role == "joint_states":
            messages.on_joints(content)
        elif role != "state":
            messages.on_auxiliary(role, content.data)
        else:
            _take_state(messages, each)
        if messages.wheels.proved:
            raise LogError(f"{path}: {messages.problem}")
        if len(rows) >= CHUNK_ROWS:
            progress(count / total)
            chunks, skewed = chunks + 1, skewed + bool(messages.pairer.problem)
            has_joints = has_joints or _has_joints(rows)
            yield np.array(rows)
            rows.clear()
    messages.pairer.flush()
    if not (has_joints or _has_joints(rows)) and messages.problem:
        raise LogError(f"{path}: {messages.problem}")
    if skewed > max(1, chunks // 2):
        log.warning("%s: timing: JointState stamps are far from the IMU's; is there one clock?", path)
    if messages.clock.doubt:  # the samples have no way to carry it into the status
        raise LogError(f"{path}: {messages.clock.doubt}")
    if source == "low_state" and messages.timed_by.startswith("arrival"):
        log.warning("%s: timing: samples are timed by %s", path, messages.timed_by)
    for cause, count in messages.refused.items():
        log.warning("%d messages refused: %s", count, cause)
    yield np.array(rows).reshape(-1, sample.WIDTH)


def _has_joints(rows: list[Array]) -> bool:
    return any(np.isfinite(row[sample.Q]) and not abs(row[sample.T] - row[sample.JOINT_T]) > 0.06 for row in rows)


def _pose_row(message: Any) -> tuple[float, ...]:
    pose = message
    while hasattr(pose, "pose"):
        pose = pose.pose
    p, q = (
        (pose.transform.translation, pose.transform.rotation)
        if hasattr(pose, "transform")
        else (pose.position, pose.orientation)
    )
    return _seconds(message.header.stamp), p.x, p.y, p.z, q.x, q.y, q.z, q.w


def read_poses(path: Path, source: str) -> Array:
    """Rows of t, position and xyzw from a pose, transform or odometry topic, or from one link, `/tf:CHILD`."""
    bag, (name, _, child) = Bag(path), source.partition(":")
    chosen = _choose(bag, tuple(f"/{kind}" for kind in _POSES), name, "--reference TOPIC")
    decoder = _Decoder(bag, [chosen])
    messages = (decoder.message(topic, data) for topic, _, data in bag.messages([chosen.name]))
    if not chosen.type.endswith("/TFMessage"):
        return np.array([_pose_row(message) for message in messages]).reshape(-1, 8)
    links: dict[tuple[str, str], list[tuple[float, ...]]] = {}
    for transform in (each for message in messages for each in message.transforms):
        link = transform.header.frame_id.strip("/"), transform.child_frame_id.strip("/")
        links.setdefault(link, []).append(_pose_row(transform))
    wanted = [link for link in links if child.strip("/") in ("", link[1])]
    if len(wanted) != 1:
        listing = ", ".join(f"{parent} -> {frame}" for parent, frame in sorted(links)) or "nothing"
        raise LogError(f"{path}: {chosen.name} holds {listing}; choose one link with --reference {chosen.name}:CHILD")
    log.warning("the reference is the link %s -> %s alone, with no other link composed", *wanted[0])
    return np.array(links[wanted[0]])
