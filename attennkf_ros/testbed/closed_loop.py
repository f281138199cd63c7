"""The simulator, the estimator and the example controller as three processes, watched from a fourth."""

from collections.abc import Callable
from contextlib import ExitStack

from attennkf_ros.testbed.harness import NodeProcess, Probe
from attennkf_ros.tools.trajectory import Trajectory


def walk_course(
    seed: int = 1,
    steer_by: str = "odom",
    policy: str = "",
    waypoints: list[float] | None = None,
    say: Callable[[str], None] = lambda text: None,
) -> dict[str, Trajectory]:
    """Walk until the controller believes that it has arrived."""
    with ExitStack() as stack:
        probe = stack.enter_context(Probe())
        inboxes = {
            "reference": probe.listen("/ground_truth"),
            **{name: probe.listen(name) for name in ("/odom_raw", "/odom")},
        }
        say("starting the simulator and the estimator; the first start compiles them")
        nodes = [
            stack.enter_context(NodeProcess("estimator_node")),
            stack.enter_context(NodeProcess("sim_node", seed=seed, policy=policy)),
        ]
        probe.wait_until(lambda: len(inboxes["/odom"].data) > 250, "the first /odom", *nodes, timeout_s=300)
        say("walking the course on /" + steer_by)
        course = {"waypoints": waypoints} if waypoints else {}
        controller = stack.enter_context(
            NodeProcess("waypoint_controller", "-r", f"odom:={steer_by}", environment=None, **course)
        )

        def ended() -> bool:
            return controller.process.poll() is not None or "has fallen" in nodes[1].output

        probe.wait_until(ended, "the end of the course", controller, *nodes, timeout_s=240)
        count = len(inboxes["reference"].data)
        probe.wait_until(lambda: len(inboxes["reference"].data) > count + 50, "the robot to stop", *nodes)
    return {name: inbox.trajectory() for name, inbox in inboxes.items()}
