"""What the node says as it starts, and where it looks for its input."""

from types import SimpleNamespace

import numba
import pytest

from attennkf_ros.live.start import saying_if_it_compiles

pytestmark = pytest.mark.ros


def test_compiling_is_announced_once_and_only_if_it_happens():
    from attennkf_ros import Estimator

    said = []
    Estimator()
    with saying_if_it_compiles(SimpleNamespace(info=said.append)):
        Estimator()
        assert not said
        numba.njit(lambda: 1)(), numba.njit(lambda: 2)()
    assert len(said) == 1


def test_a_namespaced_node_names_the_wrong_type_on_its_own_topic_without_red():
    from diagnostic_msgs.msg import DiagnosticArray
    from std_msgs.msg import String

    from attennkf_ros.demo.harness import NodeProcess, Probe

    with Probe() as probe, NodeProcess("estimator_node", "-r", "__ns:=/dog1", joint_states_topic="/joints") as node:
        probe.node.create_publisher(String, "/dog1/imu", 1)
        inbox = probe.listen("/diagnostics", DiagnosticArray)
        said = "sensor_msgs/msg/Imu, but /dog1/imu carries std_msgs/msg/String"
        probe.wait_until(lambda: said in node.output and inbox.data, "the type's name", node, timeout_s=60)
        (status,) = inbox.messages(-1)[0].status
        assert status.name == "dog1/attennkf: odometry" and "JointState on /joints" in status.message
        assert next(line for line in node.output.splitlines() if "INVALID" in line).startswith("[INFO]")


def test_rviz_hears_that_the_node_compiles_and_a_signal_stops_it(tmp_path):
    from visualization_msgs.msg import MarkerArray

    from attennkf_ros.demo.harness import NodeProcess, Probe

    with Probe() as probe, NodeProcess("estimator_node", environment={"NUMBA_CACHE_DIR": str(tmp_path)}) as node:
        drawn = probe.listen("/attennkf/robot", MarkerArray)
        probe.wait_until(lambda: "ompiling" in node.output and drawn.data, "the compilation to begin", node)
        assert "compiling" in drawn.messages()[0].markers[0].text
        assert node.stop() == 0 and "attennkf_ros 0." not in node.output and "Traceback" not in node.output
