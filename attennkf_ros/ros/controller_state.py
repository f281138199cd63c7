"""Feet, ground and biases for a controller, with each estimate. A topic costs nothing until it has a subscriber."""

from collections.abc import Callable
from typing import Any

import numpy as np
from geometry_msgs.msg import Vector3, Vector3Stamped
from rclpy.node import Node
from rclpy.serialization import serialize_message
from sensor_msgs.msg import PointCloud2, PointField

from attennkf_ros.config import NodeConfig
from attennkf_ros.core import output
from attennkf_ros.core.arrays import Array
from attennkf_ros.drivers import wire
from attennkf_ros.ros.common import OUTPUT_QOS
from attennkf_ros.ros.waitset import sender

FOOT_FIELDS = ("x", "y", "z", "vx", "vy", "vz", "contact", "slip")
_XYZ = np.arange(3)


class _Topic:
    """A message whose only changes are its stamp and one run of numbers, which are columns of the estimate."""

    def __init__(self, node: Node, name: str, message: Any, blank: Array, columns: Array, out: Array) -> None:
        """`blank` is that run as it stands in `message`."""
        self.publisher = node.create_publisher(type(message), f"~/{name}", OUTPUT_QOS)
        self._send, self._writer = sender(self.publisher), wire.Template(serialize_message(message), blank.tobytes())
        self._values: Callable[[], memoryview] = lambda: out.take(columns).astype(blank.dtype).data
        if blank.dtype == out.dtype and (np.diff(columns) == 1).all():  # the estimate's own bytes serve
            run = out[columns[0] : columns[-1] + 1].data
            self._values = lambda: run

    def publish(self, stamp: bytes) -> None:
        self._send(self._writer.filled(stamp, self._values()))


def _feet(node: Node, frame: str, out: Array) -> _Topic:
    legs = np.arange(4)[:, None]
    columns = np.hstack(
        [
            *(start + 3 * legs + _XYZ for start in (output.FOOT_POSITION, output.FOOT_VELOCITY)),
            *(start + legs for start in (output.CONTACT, output.SLIP)),
        ]
    )
    blank = np.full(columns.shape, np.pi, "<f4")
    cloud = PointCloud2(height=1, width=4, point_step=blank[0].nbytes, row_step=blank.nbytes, is_dense=True)
    cloud.header.frame_id, cloud.data = frame, blank.tobytes()
    cloud.fields = [
        PointField(name=name, offset=4 * k, datatype=PointField.FLOAT32, count=1) for k, name in enumerate(FOOT_FIELDS)
    ]
    return _Topic(node, "feet", cloud, blank, columns.ravel(), out)


def _vector(node: Node, name: str, frame: str, columns: Array, out: Array) -> _Topic:
    """Fewer than three columns fill the last of x, y and z."""
    blank = np.full(len(columns), np.pi, "<f8")
    message = Vector3Stamped(vector=Vector3(**dict.fromkeys("xyz"[-len(columns) :], np.pi)))
    message.header.frame_id = frame
    return _Topic(node, name, message, blank, columns, out)


class ControllerState:
    def __init__(self, node: Node, config: NodeConfig, out: Array) -> None:
        odom, base = config.odom_frame, config.base_link_frame
        self._topics = [
            _feet(node, base, out),
            _vector(node, "height", odom, np.array([output.HEIGHT]), out),
            _vector(node, "ground_normal", odom, output.GROUND_NORMAL + _XYZ, out),
            _vector(node, "gyro_bias", base, output.GYRO_BIAS + _XYZ, out),
            _vector(node, "accel_bias", base, output.ACCEL_BIAS + _XYZ, out),
        ]
        self.watched: list[_Topic] = []

    def count_subscribers(self) -> None:
        self.watched = [topic for topic in self._topics if topic.publisher.get_subscription_count()]
