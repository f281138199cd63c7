"""What other nodes can ask of the estimator: reset, set_pose and the parameter services."""

from collections.abc import Callable
from typing import Any

from geometry_msgs.msg import PoseWithCovarianceStamped
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from std_srvs.srv import Empty

from attennkf_ros.core.maths.rotations import yaw_of
from attennkf_ros.errors import LogError
from attennkf_ros.estimator import Estimator
from attennkf_ros.ros.waitset import Waiter


class Requests:
    """Serves every subscription and service that the node has so far. The executor wakes only when one is ready."""

    def __init__(
        self, node: Node, estimator: Estimator, odom_frame: str, reset: Callable[[], None], moved: Callable[[], None]
    ) -> None:
        self._node, self._estimator, self._odom_frame, self._reset, self._moved = (
            node,
            estimator,
            odom_frame,
            reset,
            moved,
        )
        node.create_service(Empty, "reset", self._on_reset)
        self._pose_topics = [
            node.create_subscription(PoseWithCovarianceStamped, topic, callback, 1).topic_name
            for topic, callback in (("set_pose", self._on_set_pose), ("~/set_pose_2d", self._on_set_pose_2d))
        ]
        self._waiter = Waiter(node, list(node.subscriptions), list(node.services))
        self._executor = SingleThreadedExecutor()
        self._executor.add_node(node)
        self.urgent = False  # a pose may come, which goes out of date as the robot walks

    def count_publishers(self) -> None:
        self.urgent = any(map(self._node.count_publishers, self._pose_topics))

    def serve(self) -> None:
        for _ in range(self._waiter.count_ready()):
            self._executor.spin_once(0)

    def _on_reset(self, _: Any, response: Any) -> Any:
        self._node.get_logger().info("reset: starting again from the origin")
        self._reset()
        return response

    def _on_set_pose(self, message: Any) -> None:
        p, q, frame = message.pose.pose.position, message.pose.pose.orientation, message.header.frame_id
        try:
            if frame not in ("", self._odom_frame):
                raise LogError(f"its frame is {frame}, not {self._odom_frame}")
            self._estimator.set_pose((p.x, p.y, p.z), yaw := yaw_of(q.x, q.y, q.z, q.w))
            self._node.get_logger().info(f"set_pose: now at {p.x:.3f} {p.y:.3f} {p.z:.3f} m, yaw {yaw:.3f} rad")
            self._moved()
        except LogError as error:
            self._node.get_logger().error(f"set_pose refused: {error}")

    def _on_set_pose_2d(self, message: Any) -> None:
        """From RViz's 2D Pose Estimate, whose z is always zero."""
        message.pose.pose.position.z = float(self._estimator.estimate.position[2])
        self._on_set_pose(message)
