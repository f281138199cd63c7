"""The simulator, the estimator and the example controller as three processes, watched from a fourth."""

from collections.abc import Callable
from contextlib import ExitStack

import numpy as np
from geometry_msgs.msg import PoseStamped

from attennkf_ros.demo.harness import Inbox, NodeProcess, Probe
from attennkf_ros.offline.trajectory import Trajectory
from attennkf_ros.ros.common import set_xyz

SLAM_TOPIC, SLAM_NOISE_M = "/slam", 0.02  # typical of LiDAR SLAM, as are its rate and delay
TRUTH_HZ, SLAM_HZ, SLAM_LATE_S = 50, 10, 0.15


class SimulatedSlam:
    """The simulator's true pose, made slow, late and noisy. `outage_s` counts from the first of them."""

    def __init__(self, probe: Probe, truth: Inbox, outage_s: tuple[float, float]) -> None:
        self._publisher = probe.node.create_publisher(PoseStamped, SLAM_TOPIC, 10)
        self._truth, self._outage_s, self._next, self._rng = truth, outage_s, 0, np.random.default_rng(0)

    def publish(self) -> None:
        """Whatever has come due."""
        while self._next + SLAM_LATE_S * TRUTH_HZ < len(self._truth.data):
            true, t = self._truth.messages(self._next)[0], self._next / TRUTH_HZ
            self._next += TRUTH_HZ // SLAM_HZ
            if not self._outage_s[0] <= t < self._outage_s[1]:
                message, p = PoseStamped(header=true.header, pose=true.pose.pose), true.pose.pose.position
                message.header.frame_id = "map"
                set_xyz(p, self._rng.normal((p.x, p.y, p.z), SLAM_NOISE_M))
                self._publisher.publish(message)


def walk_course(
    seed: int = 1,
    steer_by: str = "odom",
    policy: str = "",
    waypoints: list[float] | None = None,
    say: Callable[[str], None] = lambda text: None,
    outage_s: tuple[float, float] = (0.0, 0.0),
) -> dict[str, Trajectory]:
    """Walk until the controller believes that it has arrived. To steer by odom_map, it gets a `SimulatedSlam`."""
    with ExitStack() as stack:
        probe = stack.enter_context(Probe())
        inboxes = {
            "reference": probe.listen("/ground_truth"),
            **{name: probe.listen(name) for name in ("/odom_raw", "/odom")},
        }
        slam = SimulatedSlam(probe, inboxes["reference"], outage_s) if steer_by == "odom_map" else None
        say("starting the simulator and the estimator; the first start compiles them")
        nodes = [
            stack.enter_context(NodeProcess("estimator_node", pose_topic=SLAM_TOPIC if slam else "")),
            stack.enter_context(NodeProcess("sim_node", seed=seed, policy=policy)),
        ]
        probe.wait_until(lambda: len(inboxes["/odom"].data) > 250, "the first /odom", *nodes, timeout_s=300)
        say("walking the course on /" + steer_by)
        course = {"waypoints": waypoints} if waypoints else {}
        controller = stack.enter_context(
            NodeProcess("waypoint_controller", "-r", f"odom:={steer_by}", environment=None, **course)
        )

        def ended() -> bool:
            if slam:
                slam.publish()
            return controller.process.poll() is not None or "has fallen" in nodes[1].output

        probe.wait_until(ended, "the end of the course", controller, *nodes, timeout_s=240)
        count = len(inboxes["reference"].data)
        probe.wait_until(lambda: len(inboxes["reference"].data) > count + 50, "the robot to stop", *nodes)
    return {name: inbox.trajectory() for name, inbox in inboxes.items()}
