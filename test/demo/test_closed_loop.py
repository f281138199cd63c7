"""The simulator, the controller and what RViz shows, as processes over DDS."""

import numpy as np
import pytest
import yaml
from helpers import cli

from attennkf_ros.core import sample
from attennkf_ros.demo.demo import horizontal_errors, walk_offline
from attennkf_ros.drivers.state_wire import write_go2_state
from attennkf_ros.live.steering import steer
from attennkf_ros.networks.runtime import shipped
from attennkf_ros.sim.live import LiveRobot
from attennkf_ros.sim.trot import BaseState


@pytest.mark.ros
def test_the_controller_walks_over_ice_to_its_goal():
    from attennkf_ros.demo.closed_loop import walk_course

    truth = walk_course(seed=2, waypoints=[4.0, 0.0, 2.5, 1.0])["reference"]
    assert truth.position[:, 2].min() > 0.18
    assert np.linalg.norm(truth.position[-1, :2] - [2.5, 1.0]) < 0.25


@pytest.mark.ros
def test_the_controller_walks_on_odom_map_through_an_outage():
    from attennkf_ros.demo.closed_loop import walk_course

    truth = walk_course(steer_by="odom_map", waypoints=[2.0, 0.3], outage_s=(3.0, 5.0))["reference"]
    assert np.linalg.norm(truth.position[-1, :2] - [2.0, 0.3]) < 0.1


def test_on_the_demos_course_the_raw_error_is_three_times_the_corrected_one():
    walk = walk_offline(101)
    odom_m, raw_m = (horizontal_errors(walk["reference"], walk[name]).mean() for name in ("/odom", "/odom_raw"))
    assert raw_m > 3 * odom_m and np.linalg.norm(walk["reference"].position[-1, :2] - [2, 2]) < 0.4


@pytest.mark.ros
@pytest.mark.parametrize("module", ["estimator_node", "serve"])
def test_a_controller_walks_the_go2_for_a_minute_on_sport_mode_state_alone(module):
    """In lockstep, so at whatever pace this machine allows: the estimator must follow the tick."""
    from unitree_go.msg import LowState, SportModeState

    from attennkf_ros.demo.harness import NodeProcess, Probe
    from attennkf_ros.ros.waitset import Waiter

    if module == "serve":
        pytest.importorskip("cyclonedds")
    robot, laps, codes = LiveRobot(7, "flat", 250, "go2"), [(2, 0), (2, 2), (0, 2), (0, 0)] * 9, []
    with Probe() as probe, NodeProcess(module, robot="go2", source="low_state", sensor_timeout=10) as estimator:
        states = probe.listen("/attennkf/sportmodestate", SportModeState)
        sender, waiter = (
            probe.node.create_publisher(LowState, "/lowstate", 200),
            Waiter(probe.node, [states.subscription]),
        )
        probe.wait_until(sender.get_subscription_count, "the estimator", estimator)
        probe.connect(estimator)
        while robot.t < 61:
            rows, truth = robot.advance(4)
            for row in rows:
                sender.publish(write_go2_state(round(1000 * row[sample.T]), row[sample.GYRO :].tolist()))
                waiter.wait(10**10 if codes else 4 * 10**6)
                states.drain()
            for state in states.messages():
                (w, *xyz), (x, y, z) = state.imu_state.quaternion.tolist(), state.position.tolist()
                robot.estimate = BaseState((*xyz, w), tuple(state.velocity.tolist()), z)
                robot.command = np.array(steer(laps, x, y, float(state.imu_state.rpy[2])))
                codes.append(state.error_code)
            states.clear()
            assert not robot.fallen and estimator.process.poll() is None, estimator.output
        assert "taken for a simulator's" in estimator.output and "foot_radius is 0.022" in estimator.output
    assert len(laps) < 26 and np.mean(np.equal(codes, 0)) > 0.95
    assert np.linalg.norm(state.position[:2] - truth["position"][:2]) < 0.3
    assert abs(state.position[2] - truth["position"][2]) < 0.02


@pytest.mark.ros
def test_the_controller_stops_when_the_estimate_is_untrusted_or_stale():
    from diagnostic_msgs.msg import DiagnosticStatus
    from geometry_msgs.msg import Twist
    from nav_msgs.msg import Odometry

    from attennkf_ros.demo.harness import NodeProcess, Probe
    from attennkf_ros.ros.common import LATCHED_QOS

    with Probe() as probe, NodeProcess("waypoint_controller") as controller:
        commands, odom = probe.listen("/cmd_vel", Twist), probe.node.create_publisher(Odometry, "/odom", 1)
        status = probe.node.create_publisher(DiagnosticStatus, "/odom_status", LATCHED_QOS)

        def settles_on(moving, level, fresh, variance=0.0):
            def settled():
                if fresh:
                    odom.publish(estimate)
                return [m.linear.x > 0 for m in commands.messages(-10)] == [moving] * 10

            estimate = Odometry()
            estimate.pose.covariance[0] = variance
            commands.clear()
            status.publish(DiagnosticStatus(level=level))
            probe.wait_until(settled, f"moving == {moving}", controller, timeout_s=20)
            return commands.messages(-1)[0]

        assert settles_on(True, DiagnosticStatus.OK, fresh=True).linear.x == pytest.approx(0.6)
        assert settles_on(False, DiagnosticStatus.ERROR, fresh=True) == Twist()
        assert settles_on(True, DiagnosticStatus.WARN, fresh=True) != Twist()
        assert settles_on(False, DiagnosticStatus.OK, fresh=False) == Twist()
        assert settles_on(True, DiagnosticStatus.OK, fresh=True, variance=1.0) != Twist()
        assert settles_on(False, DiagnosticStatus.OK, fresh=True, variance=1e6) == Twist()


@pytest.mark.ros
def test_every_rviz_display_and_plot_topic_is_published_as_configured():
    from geometry_msgs.msg import PoseWithCovarianceStamped
    from nav_msgs.msg import Path
    from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
    from std_msgs.msg import Float32MultiArray
    from visualization_msgs.msg import MarkerArray

    from attennkf_ros.demo.harness import NodeProcess, Probe

    kinds = {"Path": Path, "MarkerArray": MarkerArray}
    view = yaml.safe_load(shipped("config", "go1.rviz").read_bytes())["Visualization Manager"]
    with Probe() as probe, NodeProcess("estimator_node") as node, NodeProcess("sim_node") as sim:
        displays = {}
        for display in (d for group in view["Displays"] for d in group.get("Displays", [group]) if "Topic" in d):
            topic = display["Topic"]
            qos = QoSProfile(
                depth=topic["Depth"],
                reliability=ReliabilityPolicy[topic["Reliability Policy"].upper()],
                durability=DurabilityPolicy[topic["Durability Policy"].upper().replace(" ", "_")],
            )
            displays[topic["Value"]] = probe.listen(topic["Value"], kinds[display["Class"].split("/")[1]], qos)
        del displays["attennkf/path_map"]  # it needs an outside pose
        displays["attennkf/pose"] = probe.listen("attennkf/pose", PoseWithCovarianceStamped)
        plots = [probe.listen(f"/attennkf/{name}", Float32MultiArray) for name in ("contact", "slip")]
        probe.wait_until(lambda: all(inbox.data for inbox in [*displays.values(), *plots]), "every topic", node, sim)
        displays["attennkf/robot"].clear()
        probe.wait_until(lambda: len(displays["attennkf/robot"].data) > 2, "the robot", node, sim)
    latest = {name: inbox.messages(-1)[0] for name, inbox in displays.items()}
    robot, ground = ({m.ns: m for m in latest.pop(name).markers} for name in ("attennkf/robot", "go1_sim/ground"))
    assert abs(robot["ground"].points[1].z - 0.2) < 0.01 and len(robot["bones"].points) == 32
    assert len(latest) == 4 and {m.header.frame_id for m in (*latest.values(), *ground.values())} == {"odom"}
    assert all(colour.g > 0.5 > colour.r for colour in robot["feet"].colors)
    names = [m.text for m in displays["go1_sim/ground"].messages()[0].markers if m.text]
    assert names[1:4] == ["firm", "ice", "ice"]
    assert list(plots[0].messages(-1)[0].data) == [1, 1, 1, 1] and max(plots[1].messages(-1)[0].data) < 0.5


def test_the_command_gives_its_version(capsys):
    assert cli("--version") == 0 and capsys.readouterr().out.startswith("attennkf_ros 0.")


def test_the_step_benchmark_reports_its_rows(rows, tmp_path, capsys):
    from attennkf_ros.offline.logs.csv_log import write_csv

    write_csv(tmp_path / "log.csv", rows)
    assert cli("benchmark", "--only", "step", "--log", tmp_path / "log.csv") is None
    assert capsys.readouterr().out.count(" µs") >= 3
