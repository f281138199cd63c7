"""An example controller: walks round waypoints knowing only /odom, and stops when it cannot be trusted."""

import math
import time
from typing import Any

import rclpy
from diagnostic_msgs.msg import DiagnosticStatus
from geometry_msgs.msg import Twist
from nav_msgs.msg import Odometry
from rclpy.node import Node

from attennkf_ros.core.maths.rotations import yaw_of
from attennkf_ros.live.steering import COURSE_XY_M, steer
from attennkf_ros.ros.common import LATCHED_QOS, Running, run_node

STALE_S = 0.15  # about twice the estimator's sensor_timeout, so that the status speaks first
LOST_M = 100.0  # /odom_map has a larger sigma while its source is mirrored or not in metres


class WaypointController(Node):
    def __init__(self) -> None:
        super().__init__("waypoint_controller")
        flat = self.declare_parameter("waypoints", COURSE_XY_M).value
        self.waypoints: list[Any] = list(zip(flat[::2], flat[1::2], strict=False))
        self._trusted, self._odometry, self._received = False, Odometry(), -math.inf
        self._commands = self.create_publisher(Twist, "cmd_vel", 1)
        self.create_subscription(Odometry, "odom", self._on_odometry, 1)
        self.create_subscription(DiagnosticStatus, "odom_status", self._on_status, LATCHED_QOS)

    def _on_status(self, status: Any) -> None:
        self._trusted = status.level in (DiagnosticStatus.OK, DiagnosticStatus.WARN)

    def _on_odometry(self, odometry: Any) -> None:
        self._odometry, self._received = odometry, time.monotonic()

    def command(self, stop: bool = False) -> None:
        # A crashed estimator cannot report anything, so age is checked here as well.
        usable = self._trusted and time.monotonic() - self._received < STALE_S
        usable &= self._odometry.pose.covariance[0] < LOST_M**2
        self._commands.publish(self._steer() if usable and self.waypoints and not stop else Twist())

    def _steer(self) -> Any:
        pose, twist = self._odometry.pose.pose, Twist()
        p, q = pose.position, pose.orientation
        twist.linear.x, twist.linear.y, twist.angular.z = steer(self.waypoints, p.x, p.y, yaw_of(q.x, q.y, q.z, q.w))
        return twist


def _run(running: Running) -> None:
    controller, executor = WaypointController(), rclpy.get_global_executor()
    executor.add_node(controller)
    while running.yes and controller.waypoints:
        time.sleep(0.02)  # 50 Hz is enough; queues of depth one keep only the newest estimate
        for _ in range(3):
            executor.spin_once(0)
        controller.command()
    controller.command(stop=True)


def main() -> None:
    run_node(_run)


if __name__ == "__main__":
    main()
