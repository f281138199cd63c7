"""The robot's built-in odometry, from a bag's SportModeState (Go2) or HighState (Go1)."""

import struct
from collections.abc import Iterator
from typing import Any

import numpy as np
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from attennkf_ros.core.arrays import Array
from attennkf_ros.errors import LogError
from attennkf_ros.offline.logs.bag_files import Bag, Topic

# For bags that store no definition: where the quaternion and the position lie in Unitree's own messages, in bytes.
_OFFSETS = {"SportModeState": (16, 84), "HighState": (28, 1024)}


def holds_own_odometry(topic: Topic) -> bool:
    return topic.type.rpartition("/")[2] in _OFFSETS


def _states(bag: Bag, topic: Topic) -> Iterator[tuple[int, Any, Any]]:
    """The time of recording in ns, the quaternion with w first, and the position."""
    store = get_typestore(Stores.EMPTY)
    if topic.definition:
        store.register(get_types_from_msg(topic.definition, topic.type))
    at_wxyz, at_position = _OFFSETS[topic.type.rpartition("/")[2]]
    for _, time_ns, data in bag.messages([topic.name]):
        if topic.definition:
            state: Any = (store.deserialize_ros1 if bag.is_ros1 else store.deserialize_cdr)(data, topic.type)
            yield time_ns, (state.imu_state if hasattr(state, "imu_state") else state.imu).quaternion, state.position
        else:
            yield time_ns, struct.unpack_from("<4f", data, at_wxyz), struct.unpack_from("<3f", data, at_position)


def read_own_odometry(bag: Bag, topic: Topic) -> Array:
    """Rows of t, position and xyzw. The time is the recorder's, as a LowState's is: the robot has its own clock."""
    try:
        rows = [(time_ns * 1e-9, *position, *wxyz[1:], wxyz[0]) for time_ns, wxyz, position in _states(bag, topic)]
    except Exception:  # the parser, the registry and the decoder raise unrelated types
        raise LogError(f"{bag.path}: the messages on {topic.name} are not a valid {topic.type}") from None
    poses = np.reshape(rows, (-1, 8))
    if not poses[:, 1:3].any():
        raise LogError(f"{bag.path}: the position on {topic.name} stays at zero, as while the sport service is off")
    return poses
