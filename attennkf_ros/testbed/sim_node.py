"""A simulated Go1 as a ROS node: cmd_vel in; IMU, joint states and the true pose out."""

import math
import time
from dataclasses import dataclass
from typing import Any

import numpy as np
from geometry_msgs.msg import Twist
from nav_msgs.msg import Odometry
from rclpy.executors import SingleThreadedExecutor
from scipy.spatial.transform import Rotation
from visualization_msgs.msg import MarkerArray

from attennkf_ros.core import sample
from attennkf_ros.errors import ConfigError
from attennkf_ros.ros import parameters
from attennkf_ros.ros.common import LATCHED_QOS, OUTPUT_QOS, Running, run_node, set_stamp, set_xyz
from attennkf_ros.ros.driver import Driver
from attennkf_ros.ros.visuals import PathTopic
from attennkf_ros.sim.episode import Episode
from attennkf_ros.sim.live import LiveRobot
from attennkf_ros.sim.terrain import LIVE_TERRAINS
from attennkf_ros.support.fields import check_fields, setting
from attennkf_ros.support.loopback import exports, is_on_loopback, loopback_environment
from attennkf_ros.testbed.ground_markers import ground_markers

COMMAND_TIMEOUT_S = 0.3  # the robot stops if its controller dies, as real drivers do
SLOW_PERIOD_S = 0.02  # the rate of the example controller and of a learned policy


@dataclass(frozen=True)
class SimConfig:
    terrain: str = setting("course", "course is strips of firm, Teflon and soft ground.", choices=LIVE_TERRAINS)
    seed: float = setting(1.0, "Draws the robot, its sensors and the ground.", 0, 2**31)
    rate: float = setting(500.0, "Samples per second.", 50, 1000)
    policy: str = setting("", "An ONNX walking policy, which then takes its velocity from odom; empty for a trot.")
    odom_frame: str = setting("odom", "The frame of the true pose and of the ground's markers.")

    def __post_init__(self) -> None:
        check_fields(self)


class SimNode:
    def __init__(self) -> None:
        self._node, given = parameters.open_node("go1_sim", SimConfig)
        if given.pop("use_sim_time"):
            raise ConfigError("the simulator runs in real time and publishes no /clock; leave use_sim_time false")
        config, node = SimConfig(**given), self._node
        parameters.declare(node, config)
        episode = Episode(int(config.seed), config.terrain, "policy" if config.policy else "trot", policy=config.policy)
        self._robot, self._step_ms = LiveRobot(episode, config.rate), min(max(int(1000 / config.rate), 1), 4)
        self._robot.advance(1)  # compiles before the clock starts
        self._driver, self._path = Driver(node), PathTopic(node, "~/path", config.odom_frame)
        self._frame, ground = config.odom_frame, self._robot.simulation.world["terrain"]
        node.create_publisher(MarkerArray, "~/ground", LATCHED_QOS).publish(ground_markers(ground, self._frame))
        self._truth_publisher = node.create_publisher(Odometry, "ground_truth", OUTPUT_QOS)
        self._velocity, self._commanded_t = np.zeros(3), -math.inf
        node.create_subscription(Twist, "cmd_vel", self._on_command, 1)
        if config.policy:
            self._robot.simulation.velocity_feedback = np.zeros(3)
            node.create_subscription(Odometry, "odom", self._on_odometry, 1)
        self._executor = SingleThreadedExecutor()
        self._executor.add_node(node)

    def _on_command(self, twist: Any) -> None:
        self._velocity, self._commanded_t = np.array([twist.linear.x, twist.linear.y, twist.angular.z]), self._robot.t

    def _on_odometry(self, odometry: Any) -> None:
        v = odometry.twist.twist.linear
        self._robot.simulation.velocity_feedback = np.array([v.x, v.y, v.z])

    def _publish_truth(self, truth: Any, t: float) -> None:
        message = Odometry(child_frame_id="base_link_true")
        message.header.frame_id = self._frame
        set_stamp(message.header, t)
        set_xyz(message.pose.pose.position, truth["position"])
        set_xyz(message.pose.pose.orientation, truth["xyzw"])
        set_xyz(message.twist.twist.linear, Rotation.from_quat(truth["xyzw"]).apply(truth["velocity"], inverse=True))
        set_xyz(message.twist.twist.angular, truth["gyro"])
        self._truth_publisher.publish(message)
        if self._path.publisher.get_subscription_count():
            self._path.add(truth["position"])
            self._path.publish_if_due(t)

    def spin(self, running: Running) -> None:
        robot, slow_due = self._robot, 0.0
        start_t, start_monotonic = time.time() - robot.t, time.monotonic() - robot.t
        while running.yes:
            rows, truth = robot.advance(self._step_ms)
            time.sleep(max(start_monotonic + robot.t - time.monotonic(), 0))
            for row in rows:
                self._driver.publish(row, start_t + row[sample.T])
            if robot.t >= slow_due:
                slow_due = robot.t + SLOW_PERIOD_S - 1e-6
                for _ in list(self._node.subscriptions):
                    self._executor.spin_once(0)
                robot.command(self._velocity if robot.t - self._commanded_t < COMMAND_TIMEOUT_S else np.zeros(3))
                self._publish_truth(truth, start_t + robot.t - 0.001)
                if robot.fallen:
                    self._node.get_logger().error("the robot has fallen", once=True)


def main() -> None:
    if not is_on_loopback():
        command = exports(loopback_environment())
        raise SystemExit(f"error: simulated sensors must not reach a real robot; use sim:=true, or run: {command}")
    run_node(lambda running: SimNode().spin(running))


if __name__ == "__main__":
    main()
