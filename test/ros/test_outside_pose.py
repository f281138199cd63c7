"""An outside pose into the real node."""

from pathlib import Path

import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from test_tf import joint, latch

from attennkf_ros.config import NodeConfig
from attennkf_ros.core import sample
from attennkf_ros.drivers import wire
from attennkf_ros.drivers.poses import base_pose, read_pose
from attennkf_ros.drivers.static_tree import StaticTree
from attennkf_ros.errors import LogError
from attennkf_ros.research.fault_matrix import tour
from attennkf_ros.settings.file import read_settings

pytestmark = pytest.mark.ros
TURN, SHIFT = Rotation.from_rotvec([0, 0, -2.0]), np.array([10, 20, 1])
LIDAR_M, LIDAR_RPY = (0.3, 0.05, 0.1), (np.pi, 0.2, 1.0)


def lidar_odometry(true, t):
    from nav_msgs.msg import Odometry

    from attennkf_ros.ros.common import set_stamp, set_xyz

    message, seen = Odometry(child_frame_id="lidar"), true.at(np.array([t]))
    message.header.frame_id = "map"
    set_stamp(message.header, t)
    set_xyz(message.pose.pose.position, TURN.apply(seen.position + seen.rotation.apply(LIDAR_M))[0] + SHIFT)
    set_xyz(message.pose.pose.orientation, (TURN * seen.rotation * Rotation.from_euler("xyz", LIDAR_RPY)).as_quat()[0])
    return message


@pytest.mark.parametrize("odom_has_parent", [False, True])
def test_a_lidars_late_pose_gives_odom_map_and_the_transform(walk, odom_has_parent):
    from diagnostic_msgs.msg import DiagnosticArray
    from nav_msgs.msg import Odometry
    from tf2_msgs.msg import TFMessage

    from attennkf_ros.demo.harness import NodeProcess, Probe, serialise

    def send(index):
        if index > 100 and index % 50 == 0:
            publisher.publish(lidar_odometry(true, rows[index - 75, sample.T]))

    def said():
        return " ".join(value.value for array in diagnostics.messages() for value in array.status[0].values)

    rows, true = walk[0][: 1200 if odom_has_parent else 2500], walk[1]
    with Probe() as probe, NodeProcess("estimator_node", pose_topic="/slam", publish_map_tf=True) as node:
        latch(probe.node, joint("base_link", "lidar", LIDAR_M, LIDAR_RPY), *[joint("world", "odom")] * odom_has_parent)
        publisher = probe.node.create_publisher(Odometry, "/slam", 10)
        odom, fused, tf = probe.listen("/odom"), probe.listen("/odom_map"), probe.listen("/tf", TFMessage)
        diagnostics = probe.listen("/diagnostics", DiagnosticArray)
        probe.advertise()
        probe.connect(node)
        probe.wait_until(publisher.get_subscription_count, "the pose's subscriber", node)
        probe.play(serialise(rows), 500, send)
        probe.wait_until(lambda: fused.data and " used" in said(), "the fused pose", node)
    heard = fused.trajectory()
    assert fused.messages(-1)[0].header.frame_id == "map"
    assert np.linalg.norm(heard.position - TURN.apply(true.at(heard.t).position) - SHIFT, axis=1).max() < 0.08
    sent = [data for data in tf.data if wire.child_frames(data) == ["odom"]]
    if odom_has_parent:
        assert not sent and "gives odom a parent" in said()
        return
    middle = sent[len(sent) // 2]
    ((parent, _, pose),), stamp = wire.read_transforms(middle), middle[8:16]
    in_odom, in_map = (
        inbox.trajectory().position[[data[wire.STAMP] for data in inbox.data].index(stamp)] for inbox in (odom, fused)
    )
    assert parent == "map"
    np.testing.assert_allclose(Rotation.from_quat(pose[3:]).apply(in_odom) + pose[:3], in_map, atol=1e-6)


def test_what_is_learnt_is_saved_to_a_new_file_each_time(tmp_path):
    from nav_msgs.msg import Odometry
    from rclpy.executors import SingleThreadedExecutor
    from std_srvs.srv import Trigger

    from attennkf_ros.demo.harness import NodeProcess, Probe, serialise

    def send(index):
        if index > 100 and index % 50 == 0:
            publisher.publish(lidar_odometry(true, rows[index - 75, sample.T]))

    def save():
        future = client.call_async(Trigger.Request())
        probe.wait_until(lambda: executor.spin_once(0) or future.done(), "the service", node)
        return future.result()

    rows, true = tour("trot", 0.6, seed=600, duration_s=11)
    settings = {"pose_topic": "/slam", "stride_scale": 1.1, "environment": {"ROS_HOME": str(tmp_path)}}
    with Probe() as probe, NodeProcess("estimator_node", **settings) as node:
        latch(probe.node, joint("base_link", "lidar", LIDAR_M, LIDAR_RPY))
        publisher = probe.node.create_publisher(Odometry, "/slam", 10)
        client = probe.node.create_client(Trigger, "/attennkf/save_learned")
        executor = SingleThreadedExecutor(context=probe.node.context)
        executor.add_node(probe.node)
        probe.advertise()
        probe.connect(node)
        probe.wait_until(lambda: publisher.get_subscription_count() and client.service_is_ready(), "the node", node)
        assert not save().success
        probe.play(serialise(rows), 1000, send)
        first, second = save(), save()
    assert first.success and second.success and len(list(tmp_path.glob("attennkf/*.yaml"))) == 2
    saved = read_settings(Path(second.message))
    assert saved["stride_scale"] < 1.07 and saved["pose_topic"] == "/slam"


def test_each_kind_of_message_is_read_and_an_unplaced_sensor_is_refused(walk):
    from geometry_msgs.msg import PointStamped, PoseStamped, PoseWithCovarianceStamped

    full = lidar_odometry(walk[1], walk[0][500, sample.T])
    header, pose = full.header, full.pose.pose
    for message in (PoseStamped(header=header, pose=pose), PoseWithCovarianceStamped(header=header, pose=full.pose)):
        assert read_pose(message).xyzw == read_pose(full).xyzw is not None
        np.testing.assert_array_equal(
            base_pose(read_pose(message), NodeConfig(base_link_frame="base"), StaticTree())[0], read_pose(full).position
        )
    point = read_pose(PointStamped(header=header, point=pose.position))
    assert point.xyzw is None and point.position[0] == pose.position.x
    with pytest.raises(LogError, match="lidar, which /tf_static does not join to base"):
        base_pose(read_pose(full), NodeConfig(base_link_frame="base"), StaticTree())


def test_a_sensors_pose_is_refused_if_its_quaternion_was_never_filled_in():
    from geometry_msgs.msg import PoseStamped
    from rclpy.serialization import serialize_message
    from tf2_msgs.msg import TFMessage

    tree = StaticTree()
    tree.add(serialize_message(TFMessage(transforms=[joint("base", "antenna", LIDAR_M)])))
    with pytest.raises(LogError, match="antenna with no orientation"):
        base_pose(read_pose(PoseStamped()), NodeConfig(base_link_frame="base", pose_child_frame="antenna"), tree)
