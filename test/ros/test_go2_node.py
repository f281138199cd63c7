"""A Go2's /lowstate into the real node, and the launch file that starts it."""

import os
import struct

import numpy as np
import pytest
from helpers import run
from test_launch import NAV2_PARAMS, ROOT, launch  # noqa: F401 (a fixture)

from attennkf_ros.errors import ConfigError
from attennkf_ros.ros.launch_plan import make_plan
from attennkf_ros.settings.file import settings_text

GO2 = {"robot": "go2", "source": "low_state"}
OURS = ("/odom", "/tf", "/diagnostics", "/attennkf/", "/rosout", "/parameter_events")


def parameters(passed, command_line=None):
    (estimator,) = make_plan(passed, command_line or {}, "/", ROOT / "config", "go2").processes
    return estimator.parameters


def test_a_users_file_applies_over_the_go2s_defaults(tmp_path):
    argument = {"params_file": str(tmp_path / "p.yaml")}
    for text, expected in {
        "odom_frame: o": GO2 | {"odom_frame": "o"},
        "robot: b2": GO2 | {"robot": "b2"},
        "source: topics": GO2 | {"source": "topics"},
        NAV2_PARAMS: GO2,
    }.items():
        (tmp_path / "p.yaml").write_text(text)
        assert parameters({}, argument) == expected


def test_the_go2s_launch_simulates_a_go2_and_refuses_a_go1s_file():
    simulator, _, estimator = make_plan({"sim": "true"}, {}, "/", ROOT / "config", "go2").processes
    assert simulator.parameters["robot"] == "go2" and estimator.parameters.items() >= GO2.items()
    with pytest.raises(ConfigError, match="but robot is go1"):
        parameters({"params_file": str(ROOT / "config/go1.yaml")})


def test_the_launch_file_starts_the_estimator_alone_and_leaks_nothing(launch):  # noqa: F811
    launch.start_robot("ours('go2_estimator.launch.py', params_file='ours.yaml', use_sim_time='true'), nav2()")
    assert launch["estimator_node"]["parameters"] == GO2 | {"odom_frame": "ours", "use_sim_time": True}
    assert launch["amcl"]["arguments"][:2] == ["nav2.yaml", "False"] and launch.output.count("process started") == 2


def listen_to_diagnostics(probe):
    from diagnostic_msgs.msg import DiagnosticArray

    inbox = probe.listen("/diagnostics", DiagnosticArray)

    def said(key, words):
        reports = [message.status[0] for message in inbox.messages()]
        values = [{"message": report.message} | {item.key: item.value for item in report.values} for report in reports]
        return any(words in report[key] for report in values)

    return said


@pytest.mark.ros
def test_the_node_reads_a_go2_sends_it_nothing_and_refuses_wheels(rows):
    from diagnostic_msgs.msg import DiagnosticArray
    from sensor_msgs.msg import Imu, JointState

    from attennkf_ros.demo.harness import NodeProcess, Probe, serialise

    rows, bursts = rows[:1500], serialise(rows[:1600], **GO2)
    with Probe() as probe, NodeProcess("estimator_node", **parameters({})) as node:
        odom, said = probe.listen("/odom"), listen_to_diagnostics(probe)
        joints, imu = probe.listen("/attennkf/joint_states", JointState), probe.listen("/attennkf/imu", Imu)
        probe.advertise(**GO2)
        probe.connect(node)
        probe.play(bursts[:1500], 500)
        node_reports = probe.listen("/diagnostics", DiagnosticArray)
        probe.wait_until(lambda: len(node_reports.data) > 1, "the last estimates", node)
        heard, expected = odom.trajectory(), run(rows, robot="go2")[0]
        assert len(heard.t) > 0.9 * len(expected.t)
        assert np.linalg.norm(heard.position[-1] - expected.position[-1]) < 0.03
        assert said("clock", "tick")
        last = [inbox.messages(-1)[0] for inbox in (odom, joints, imu)]
        assert (
            last[0].header.stamp == last[1].header.stamp == last[2].header.stamp and last[1].name[0] == "FR_hip_joint"
        )
        np.testing.assert_allclose(
            [*last[1].position, last[2].linear_acceleration.z], rows[-1, [*range(7, 19), 6]], atol=1e-4
        )

        published = [name for name, _ in probe.node.get_publisher_names_and_types_by_node("attennkf", "/")]
        assert "/odom" in published and all(name.startswith(OURS) for name in published)
        assert not probe.node.get_client_names_and_types_by_node("attennkf", "/")

        rolling = [bytearray(data) for (data,) in bursts[1500:]]
        for data in rolling[:50]:  # and then it halts
            for motor in range(12, 16):
                struct.pack_into("<f", data, 88 + 48 * motor, 3.0)
        probe.play([(bytes(data),) for data in rolling], 500)
        probe.wait_until(lambda: said("message", "Go2W"), "the refusal", node, timeout_s=20)
        assert len(odom.data) < len(heard.t) + 25
        assert node.stop() == 0 and "Traceback" not in node.output


@pytest.mark.ros
@pytest.mark.parametrize(
    ("robot", "sender", "topic", "words"),
    [
        ("go1", "go2", "", "/lowstate carries unitree_go/msg/LowState, which is a Go2's"),
        ("go2", "go1", "/low_state", "/low_state carries ros2_unitree_legged_msgs/msg/LowState, which is a Go1's"),
    ],
)
def test_the_other_robots_low_state_is_named(robot, sender, topic, words):
    from attennkf_ros.demo.harness import NodeProcess, Probe

    with Probe() as probe, NodeProcess("estimator_node", robot=robot, source="low_state", state_topic=topic) as node:
        probe.advertise("low_state", sender)
        probe.wait_until(lambda: words in node.output, "the mismatch to be named", node)


@pytest.mark.ros
def test_a_missing_message_package_is_named(tmp_path):
    from attennkf_ros.demo.harness import NodeProcess

    (tmp_path / "unitree_go.py").write_text("raise ImportError")
    hidden = {"PYTHONPATH": os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("PYTHONPATH")]))}
    with NodeProcess("estimator_node", environment=hidden, **GO2) as node:
        assert node.process.wait(120) == 1 and "needs unitree_go; build" in node.output
        assert "Traceback" not in node.output


def test_the_go2s_own_file_lists_every_setting_and_suits_its_launch():
    assert (ROOT / "config/go2.yaml").read_text() == settings_text(GO2)
    assert parameters({"params_file": str(ROOT / "config/go2.yaml")}) == GO2
