"""Writing samples as a bag of Imu and JointState."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_typestore

from attennkf_ros.config import InputConfig
from attennkf_ros.core import sample
from attennkf_ros.core.arrays import Array
from attennkf_ros.drivers.wire import split_stamp

STORAGES = ("mcap", "sqlite3", "ros1")


def _messages(types: Any, row: Array, ros1: bool) -> Iterator[tuple[str, Any]]:
    stamp = types["builtin_interfaces/msg/Time"](*split_stamp(row[sample.T]))
    header = types["std_msgs/msg/Header"](*[0] * ros1, stamp, "imu_link")
    part = {name: row[where] if np.isfinite(row[where]).any() else row[:0] for name, where in sample.SLICES.items()}
    if len(part["force"]):
        layout = types["std_msgs/msg/MultiArrayLayout"]([], 0)
        yield "/foot_force", types["std_msgs/msg/Float32MultiArray"](layout, part["force"].astype("f4"))
    names = list(InputConfig.joint_names)
    yield (
        "/joint_states",
        types["sensor_msgs/msg/JointState"](header, names, row[sample.SLICES["q"]], part["dq"], part["tau"]),
    )
    gyro, accel = (types["geometry_msgs/msg/Vector3"](*row[sample.SLICES[name]]) for name in ("gyro", "accel"))
    no_orientation, unknown = np.r_[-1.0, np.zeros(8)], np.zeros(9)
    identity = types["geometry_msgs/msg/Quaternion"](0.0, 0.0, 0.0, 1.0)
    yield "/imu", types["sensor_msgs/msg/Imu"](header, identity, no_orientation, gyro, unknown, accel, unknown)


def write_bag(path: Path, rows: Array, storage: str = "mcap") -> None:
    ros1 = storage == "ros1"
    store = get_typestore(Stores.ROS1_NOETIC if ros1 else Stores.ROS2_HUMBLE)
    serialise = store.serialize_ros1 if ros1 else store.serialize_cdr
    writer: Any = (
        rosbag1.Writer(path)
        if ros1
        else rosbag2.Writer(path, version=8, storage_plugin=rosbag2.StoragePlugin[storage.upper()])
    )
    with writer:
        connections = {}
        for row in rows:
            for order, (topic, message) in enumerate(_messages(store.types, row, ros1)):
                if topic not in connections:
                    connections[topic] = writer.add_connection(topic, message.__msgtype__, typestore=store)
                writer.write(
                    connections[topic], round(row[sample.T] * 1e9) + order, serialise(message, message.__msgtype__)
                )
