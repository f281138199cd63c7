"""What every node here shares: QoS profiles, start-up and a clean exit."""

import os
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import copy
from typing import Any

import rclpy
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from rclpy.qos_overriding_options import QoSOverridingOptions
from rclpy.signals import SignalHandlerOptions

from attennkf_ros.errors import AttennkfError
from attennkf_ros.inputs.wire import split_stamp

# Best effort matches every driver. The depth holds half a second at 2000 Hz, so a stall loses nothing.
SENSOR_QOS = QoSProfile(depth=1000, reliability=ReliabilityPolicy.BEST_EFFORT)
OUTPUT_QOS = QoSProfile(depth=200)  # 0.4 s at 500 Hz, for a reliable reader that stalls
LATCHED_QOS = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)


class Running:
    """True until SIGINT or SIGTERM. The loop ends between samples, with the context still usable."""

    def __init__(self) -> None:
        self.yes, self._at_once = True, False
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, self._stop)

    def _stop(self, *_: Any) -> None:
        self.yes = False
        if self._at_once:  # an exception could be swallowed inside the compiler, and nothing has been published yet
            os._exit(0)

    @contextmanager
    def stoppable_at_once(self) -> Iterator[None]:
        """For long work before the loop, which would otherwise hold up a stop."""
        self._at_once = True
        try:
            yield
        finally:
            self._at_once = False


class Stopped(Exception):
    """A signal came while the node was still waiting to start."""


def run_node(body: Callable[[Running], None]) -> None:
    running = Running()
    rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    try:
        body(running)
    except Stopped:
        pass
    except AttennkfError as error:
        sys.exit(f"error: {error}")
    finally:
        rclpy.try_shutdown()
        for number in (signal.SIGINT, signal.SIGTERM):  # launch repeats the terminal's Ctrl-C
            signal.signal(number, signal.SIG_IGN)


def overridable(qos: QoSProfile) -> dict[str, Any]:
    """Arguments for a publisher or subscription whose QoS the `qos_overrides` parameters may change."""
    return {"qos_profile": copy(qos), "qos_overriding_options": QoSOverridingOptions.with_default_policies()}


def set_xyz(target: Any, values: Any) -> None:
    """Fill a Vector3, Point or Quaternion. An int or NumPy scalar in a float field is not safe."""
    for name, value in zip("xyzw", values, strict=False):
        setattr(target, name, float(value))


def set_stamp(header: Any, t: float) -> None:
    header.stamp.sec, header.stamp.nanosec = split_stamp(t)
