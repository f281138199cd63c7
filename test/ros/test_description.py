"""robot_description into the real node."""

import numpy as np
import pytest
import yaml
from helpers import run
from urdfs import Robot, reversed_front_to_back

from attennkf_ros.core import sample

pytestmark = pytest.mark.ros


def bursts_of(robot, rows):
    from rclpy.serialization import serialize_message

    from attennkf_ros.ros.driver import blank_messages, fill_messages

    imu, joints = blank_messages()
    joints.name = list(robot.names)
    for row in rows:
        fill_messages(imu, joints, row, row[sample.T])
        yield serialize_message(joints), serialize_message(imu)


def parameter_file(folder, **parameters):
    (folder / "p.yaml").write_text(yaml.safe_dump({"/**": {"ros__parameters": parameters}}))
    return "--params-file", str(folder / "p.yaml")


def test_the_node_takes_legs_names_and_frame_from_the_latched_topic(rows):
    from std_msgs.msg import String
    from visualization_msgs.msg import MarkerArray

    from attennkf_ros.demo.harness import NodeProcess, Probe
    from attennkf_ros.ros.common import LATCHED_QOS

    robot, rows = reversed_front_to_back(sample.without(rows[:1000], "force", "contact"))
    expected = run(rows, urdf=robot.urdf)[0]
    with Probe() as probe:
        probe.node.create_publisher(String, "/robot_description", LATCHED_QOS).publish(String(data=robot.urdf))
        with NodeProcess("estimator_node", urdf="robot_description") as node:
            odom, figure = probe.listen("/odom"), probe.listen("/attennkf/robot", MarkerArray)
            probe.advertise()
            probe.connect(node)
            probe.play(list(bursts_of(robot, rows)), 500)
            probe.wait_until(lambda: figure.data and len(odom.data) > 0.9 * len(expected.t), "estimates", node)
    heard = odom.trajectory()
    assert np.linalg.norm(heard.position[-1] - expected.at(heard.t[-1:]).position) < 0.01
    assert odom.messages()[0].child_frame_id == "body"
    thigh, knee = next(m for array in figure.messages() for m in array.markers if m.ns == "bones").points[10:12]
    assert knee.x > thigh.x + 0.05


def test_the_parameter_is_read_only_when_asked_for(tmp_path):
    from attennkf_ros.demo.harness import NodeProcess, Probe

    offered = parameter_file(tmp_path, robot_description=Robot().urdf.replace("revolute", "prismatic"))
    with NodeProcess("estimator_node", *offered, urdf="robot_description") as node:
        assert node.process.wait(60) == 1 and "motor_d0 is prismatic" in node.output and "Traceback" not in node.output
    with Probe() as probe, NodeProcess("estimator_node", *offered) as node:
        probe.wait_until(lambda: probe.node.count_publishers("/odom"), "the node", node)
        assert "robot_description is ignored" in node.output


def test_a_node_that_waits_for_the_topic_says_so_and_stops_cleanly():
    from attennkf_ros.demo.harness import NodeProcess, Probe

    with Probe() as probe, NodeProcess("estimator_node", "-r", "__ns:=/dog", urdf="robot_description") as node:
        probe.wait_until(lambda: "waiting for a URDF on /dog/robot_description" in node.output, "the reminder", node)
        assert node.stop() == 0 and "Traceback" not in node.output
