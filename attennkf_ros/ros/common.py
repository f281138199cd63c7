"""What every node here shares: QoS profiles, start-up and a clean exit."""

import sys
from collections.abc import Callable
from copy import copy
from typing import Any

import rclpy
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from rclpy.qos_overriding_options import QoSOverridingOptions
from rclpy.signals import SignalHandlerOptions

from attennkf_ros.drivers.wire import split_stamp
from attennkf_ros.errors import AttennkfError
from attennkf_ros.live.link import INPUT_DEPTH, OUTPUT_DEPTH
from attennkf_ros.system.process import Running

SENSOR_QOS = QoSProfile(depth=INPUT_DEPTH, reliability=ReliabilityPolicy.BEST_EFFORT)  # which matches every driver
OUTPUT_QOS = QoSProfile(depth=OUTPUT_DEPTH)
LATEST_QOS = QoSProfile(depth=1, reliability=ReliabilityPolicy.BEST_EFFORT)
LATCHED_QOS = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)


class Stopped(Exception):
    """A signal came while the node was still waiting to start."""


def run_node(body: Callable[[Running], None]) -> None:
    with Running() as running:
        rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
        try:
            body(running)
        except Stopped:
            pass
        except AttennkfError as error:
            sys.exit(f"error: {error}")
        finally:
            rclpy.try_shutdown()


def overridable(qos: QoSProfile) -> dict[str, Any]:
    """Arguments for a publisher or subscription whose QoS the `qos_overrides` parameters may change."""
    return {"qos_profile": copy(qos), "qos_overriding_options": QoSOverridingOptions.with_default_policies()}


def set_xyz(target: Any, values: Any) -> None:
    """Fill a Vector3, Point or Quaternion. An int or NumPy scalar in a float field is not safe."""
    for name, value in zip("xyzw", values, strict=False):
        setattr(target, name, float(value))


def set_stamp(header: Any, t: float) -> None:
    header.stamp.sec, header.stamp.nanosec = split_stamp(t)
