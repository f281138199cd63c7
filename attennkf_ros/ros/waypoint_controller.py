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
from attennkf_ros.ros.common import LATCHED_QOS, Running, run_node

COURSE_XY_M = [8.5, 0.0, 8.5, 2.0, 3.5, 2.0]  # over the simulator's firm, slippery and soft strips
SPEED_M_S = 0.6  # a trot that every simulated gait can hold
STALE_S = 0.15  # about twice the estimator's sensor_timeout, so that the status speaks first
LOST_M = 100.0  # /odom_map has a larger sigma while its source is mirrored or not in metres


class WaypointController(Node):
    def __init__(self) -> None:
        super().__init__("waypoint_controller")
        flat = self.declare_parameter("waypoints", COURSE_XY_M).value
        self.waypoints = list(zip(flat[::2], flat[1::2], strict=False))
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
        dx, dy = self.waypoints[0][0] - pose.position.x, self.waypoints[0][1] - pose.position.y
        q, distance = pose.orientation, math.hypot(dx, dy)
        bearing = math.remainder(math.atan2(dy, dx) - yaw_of(q.x, q.y, q.z, q.w), math.tau)
        if distance < (0.25 if len(self.waypoints) > 1 else 0.04):
            self.get_logger().info(f"reached {self.waypoints.pop(0)}")
            return twist
        speed = min(SPEED_M_S, 0.3 + distance)  # learned policies stand still when asked to creep
        if distance > 0.4:  # face the waypoint; close up, step sideways instead of circling it
            speed *= max(math.cos(bearing), 0.0)
            twist.angular.z = min(max(2 * bearing, -0.8), 0.8)
        twist.linear.x = speed * math.cos(bearing)
        twist.linear.y = speed * math.sin(bearing) - 0.2 * self._odometry.twist.twist.linear.y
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
