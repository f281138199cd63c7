"""A simulated robot as a ROS node: cmd_vel and the estimate in; its sensors and its true pose out."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from geometry_msgs.msg import Twist
from nav_msgs.msg import Odometry
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from scipy.spatial.transform import Rotation
from visualization_msgs.msg import MarkerArray

from attennkf_ros.core import sample
from attennkf_ros.core.arrays import Array
from attennkf_ros.demo.ground_markers import ground_markers
from attennkf_ros.drivers.state_wire import write_go2_state
from attennkf_ros.drivers.unitree import DEFAULT_TOPICS, GO2_STATE
from attennkf_ros.errors import ConfigError
from attennkf_ros.fields import check_fields, setting
from attennkf_ros.ros import parameters
from attennkf_ros.ros.common import LATCHED_QOS, LATEST_QOS, OUTPUT_QOS, Running, run_node, set_stamp, set_xyz
from attennkf_ros.ros.driver import Driver
from attennkf_ros.ros.sources import message_class, subscribe
from attennkf_ros.ros.view.visuals import PathTopic
from attennkf_ros.ros.waitset import sender, taker
from attennkf_ros.sim.live import LIVE_ROBOTS, LiveRobot
from attennkf_ros.sim.terrain import LIVE_TERRAINS
from attennkf_ros.sim.trot import BaseState
from attennkf_ros.system.loopback import exports, is_on_loopback, loopback_environment

TIMEOUT_S = 0.3  # the robot stops if its controller or its estimator dies, as real drivers do
SLOW_PERIOD_S = 0.02  # the rate of the example controller


@dataclass(frozen=True)
class SimConfig:
    robot: str = setting("go1", "A Go1 sends Imu and JointState, and a Go2 LowState.", choices=LIVE_ROBOTS)
    terrain: str = setting("course", "course is firm ground, and then ice.", choices=LIVE_TERRAINS)
    seed: float = setting(1.0, "Draws the robot's sensors and the ground.", 0, 2**31)
    rate: float = setting(500.0, "Samples per second.", 50, 1000)
    policy: str = setting("", "A learned walking policy to run on the estimate; empty for the example trot.")
    odom_frame: str = setting("odom", "The frame of the true pose and of the ground's markers.")

    def __post_init__(self) -> None:
        check_fields(self)


def _low_state_driver(node: Node) -> Callable[[Array, float], None]:
    try:
        kind = message_class(GO2_STATE)
    except ImportError:
        raise ConfigError("a simulated Go2 needs unitree_go; build unitreerobotics/unitree_ros2") from None
    send = sender(node.create_publisher(kind, DEFAULT_TOPICS[GO2_STATE], OUTPUT_QOS))
    return lambda row, _: send(write_go2_state(round(1000 * row[sample.T]), row[sample.GYRO :].tolist()))


class SimNode:
    def __init__(self) -> None:
        self._node, given = parameters.open_node("go1_sim", SimConfig)
        if given.pop("use_sim_time"):
            raise ConfigError("the simulator runs in real time and publishes no /clock; leave use_sim_time false")
        config, node = SimConfig(**given), self._node
        parameters.declare(node, config)
        self._robot = LiveRobot(int(config.seed), config.terrain, config.rate, config.robot, config.policy)
        self._step_ms = 4 if config.rate <= 250 else 2 if config.rate <= 500 else 1
        self._robot.advance(self._step_ms)  # compiles before the clock starts
        self._publish_sample = _low_state_driver(node) if config.robot == "go2" else Driver(node).publish
        self._path = PathTopic(node, "~/path", config.odom_frame)
        self._frame, ground = config.odom_frame, self._robot.simulation.world["terrain"]
        node.create_publisher(MarkerArray, "~/ground", LATCHED_QOS).publish(ground_markers(ground, self._frame))
        self._truth_publisher = node.create_publisher(Odometry, "ground_truth", OUTPUT_QOS)
        self._take_command = taker(subscribe(node, Twist, "cmd_vel", LATEST_QOS, raw=False))
        self._take_estimate = taker(subscribe(node, Odometry, "odom_world_twist", LATEST_QOS, raw=False))
        self._commanded_t = self._estimated_t = -math.inf
        self._requests = SingleThreadedExecutor()  # of the parameter services
        self._requests.add_node(node)

    def _listen(self) -> None:
        robot = self._robot
        if taken := self._take_command():
            twist, self._commanded_t = taken[0], robot.t
            robot.command = np.array([twist.linear.x, twist.linear.y, twist.angular.z])
        elif robot.t - self._commanded_t > TIMEOUT_S:
            robot.command = np.zeros(3)
        if taken := self._take_estimate():
            pose, v, self._estimated_t = taken[0].pose.pose, taken[0].twist.twist.linear, robot.t
            q = pose.orientation
            robot.estimate = BaseState((q.x, q.y, q.z, q.w), (v.x, v.y, v.z), pose.position.z)
        elif robot.t - self._estimated_t > TIMEOUT_S:
            robot.estimate = None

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
            self._listen()
            for row in rows:
                self._publish_sample(row, start_t + row[sample.T])
            if robot.t >= slow_due:
                slow_due = robot.t + SLOW_PERIOD_S - 1e-6
                self._requests.spin_once(0)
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
