"""The node in a TF tree: the IMU's mounting, static parents and the footprint."""

import time

import numpy as np
import pytest
from helpers import run
from scipy.spatial.transform import Rotation
from test_node import rig
from urdfs import Robot

from attennkf_ros import Estimator
from attennkf_ros.config import Config, NodeConfig
from attennkf_ros.core import sample
from attennkf_ros.drivers.static_tree import StaticTree
from attennkf_ros.errors import ConfigError
from attennkf_ros.robots.mounting import GO1_IMU_M
from attennkf_ros.ros.tf_layout import TfLayout

pytestmark = pytest.mark.ros
PITCH_RAD = np.radians(15)
BASE_POSE = np.array([3.0, -2.0, 1.7, *Rotation.from_euler("xyz", [0.2, -0.3, 2.5]).as_quat()])


def joint(parent, child, xyz=(0, 0, 0), rpy=(0, 0, 0)):
    from geometry_msgs.msg import TransformStamped

    from attennkf_ros.ros.common import set_xyz

    message = TransformStamped(child_frame_id=child)
    message.header.frame_id = parent
    set_xyz(message.transform.translation, xyz)
    set_xyz(message.transform.rotation, Rotation.from_euler("xyz", rpy).as_quat())
    return message


def serialised(*joints):
    from rclpy.serialization import serialize_message
    from tf2_msgs.msg import TFMessage

    return serialize_message(TFMessage(transforms=joints))


def latch(node, *joints):
    from tf2_msgs.msg import TFMessage

    from attennkf_ros.ros.common import LATCHED_QOS

    node.create_publisher(TFMessage, "/tf_static", LATCHED_QOS).publish(TFMessage(transforms=joints))


def layout_of(joints, **settings):
    """The layout, and the tree that a listener holds after one broadcast."""
    from rclpy.serialization import deserialize_message
    from tf2_msgs.msg import TFMessage

    tree = StaticTree()
    assert not tree.add(serialised(*joints))
    layout = TfLayout(NodeConfig(**settings), tree, lambda: 0.3)
    if not layout.error:
        sent = deserialize_message(layout.write(bytes(8), BASE_POSE.data), TFMessage).transforms
        children = [each.child_frame_id for each in (*joints, *sent)]
        assert len(set(children)) == len(children) and not tree.add(serialised(*sent))
    return layout, tree


ABOVE = {"none": [], "parent": [("base", "base_link")], "chain": [("root", "base"), ("base", "base_link")]}


@pytest.mark.parametrize("footprint", ["", "foot", "a_longer_name"])
@pytest.mark.parametrize("above", ABOVE)
def test_the_base_is_placed_with_one_parent_for_each_frame(above, footprint):
    joints = [joint(*names, (0.1, 0.2, 0.3), (0.3, 0.1, -1)) for names in ABOVE[above]]
    _, tree = layout_of(joints, footprint_frame=footprint)
    base = tree.pose("base_link", "odom")
    np.testing.assert_allclose(base[:3, 3], [3, -2, 0.3 if footprint else 1.7], atol=1e-9)
    np.testing.assert_allclose(base[:3, :3], Rotation.from_quat(BASE_POSE[3:]).as_matrix(), atol=1e-9)
    if footprint:
        planar = tree.pose(footprint, "odom")
        np.testing.assert_allclose(planar[:3, 3], [3, -2, 0], atol=1e-9)
        np.testing.assert_allclose(Rotation.from_matrix(planar[:3, :3]).as_rotvec(), [0, 0, 2.5], atol=1e-9)


def test_a_footprint_that_is_already_in_the_static_tree_is_named():
    layout, tree = layout_of([joint("foot", "base_link", (0, 0, 0.25))], footprint_frame="foot")
    np.testing.assert_allclose(tree.pose("base_link", "odom")[2], [0, 0, 1, 0.25], atol=1e-9)
    assert "lacks its height" in layout.note
    layout, _ = layout_of([joint("base_link", "foot")], footprint_frame="foot")
    assert "not planar" in layout.note and layout.frames == ["odom", "base_link"]


@pytest.mark.parametrize("parent", ["odom", "world"])
def test_a_base_that_is_fixed_to_the_world_is_an_error(parent):
    assert "withheld" in layout_of([joint(parent, "base_link")])[0].error
    assert not layout_of([joint("map", "odom")])[0].error


@pytest.mark.parametrize("name", ["odom", "base_link", "/foot"])
def test_the_footprint_needs_a_name_of_its_own(name):
    with pytest.raises(ConfigError, match="footprint_frame"):
        NodeConfig(footprint_frame=name)


def test_bad_static_transforms_are_refused_one_by_one():
    tree, unset = StaticTree(), joint("a", "unset")
    unset.transform.rotation.w = 0.0
    data = serialised(joint("/a", "/b"), joint("b", "a"), joint("c", "c"), joint("a", "d", (np.nan, 0, 0)), unset)
    assert len(tree.add(data)) == 4 and tree.lineage("b") == ["b", "a"] and "d" not in tree
    assert "cut short" in tree.add(data[:50])[0]


def test_which_mounting_wins():
    from attennkf_ros.demo.harness import Probe
    from attennkf_ros.ros.static_frames import StaticFrames

    tilt = (0, 0.2, 0)
    joints = [joint("base_link", "imu", (0.1, 0, 0), tilt), joint("base_link", "go1", GO1_IMU_M, tilt)]
    joints += [joint("base_link", "in_mm", (100, 0, 0), tilt), joint("mast", "elsewhere", rpy=tilt)]
    with Probe() as probe:

        def mounting(frame, **given):
            frames = StaticFrames(probe.node, config := Config(**given), "base_link", given)
            frames.tree.add(serialised(*joints))
            config = frames.remounted(frame, config) or config
            return pytest.approx((*config.imu_position, *config.imu_rpy))

        assert mounting("imu", robot="go2") == (0.1, 0, 0, *tilt)
        assert mounting("imu", imu_rpy=(0, 0, 0)) == (0.1, 0, 0, 0, 0, 0)
        assert mounting("imu", imu_position=(0, 0, 0)) == (0, 0, 0, *tilt)
        assert mounting("go1") == (0, 0, 0, *tilt)
        assert mounting("imu", urdf=Robot(imu=((0, 0, 0.05), (0, 0, 0))).urdf) == (0, 0, 0.05, 0, 0, 0)
        for frame in ("in_mm", "elsewhere", "unknown", "base_link"):
            assert mounting(frame, robot="go2") == (*Config(robot="go2").imu_position, 0, 0, 0)


def pitched(rows):
    for group in ("gyro", "accel"):
        rows[:, sample.SLICES[group]] = Rotation.from_euler("y", -PITCH_RAD).apply(rows[:, sample.SLICES[group]])
    return sample.without(rows, "force", "contact")


def test_a_remounted_estimator_equals_a_new_one_after_a_reset(rows):
    rows, mounting = pitched(rows[:1000]), {"imu_rpy": (0, PITCH_RAD, 0), "imu_position": (0.02, 0, 0.03)}
    estimator = Estimator(Config())
    estimator.run(rows[:500])
    estimator.remount(Config(**mounting))
    estimator.reset()
    np.testing.assert_array_equal(estimator.run(rows), run(rows, **mounting)[2])


def test_the_node_takes_its_mounting_through_a_chain_and_sends_a_footprint(rows):
    rows = pitched(rows[:2500])
    expected = run(rows, imu_rpy=(0, PITCH_RAD, 0))[0]
    with rig(footprint_frame="base_footprint", sensor_timeout=0.5) as r:
        latch(r.probe.node, joint("base_link", "trunk", rpy=(0, 0.1, 0)), joint("base_footprint", "marker"))
        latch(r.probe.node, joint("trunk", "imu_link", rpy=(0, PITCH_RAD - 0.1, 0)), joint("base", "base_link"))
        r.until(lambda: r.diagnostics.data and "-> base;" in r.values()["tf"])
        time.sleep(0.3)
        r.play(rows)
        heard, (planar, tilted) = r.odom.trajectory(), r.tf.messages(-1)[0].transforms
        np.testing.assert_allclose(heard.position[-1], expected.position[-1], atol=0.02)
        assert (planar.child_frame_id, tilted.child_frame_id) == ("base_footprint", "base")
        assert (planar.transform.translation.x, planar.transform.translation.z) == (heard.position[-1, 0], 0)
        assert 0.2 < tilted.transform.translation.z < 0.4 and r.values()["imu_rpy"].split()[1] == "0.2618"
        assert "robot go1, model attennc.onnx, frames odom -> base_footprint -> base_link" in r.node.output


def test_static_transforms_that_come_late_keep_the_pose(rows):
    with rig() as r:
        r.play(rows[:1800])
        before = r.odom.trajectory().position[-1]
        latch(r.probe.node, joint("base_link", "imu_link", (0.01, 0, 0)), joint("base_footprint", "base_link"))
        r.until(lambda: "mounting of imu_link" in r.node.output)
        r.play(rows[1800:2400])
        assert np.linalg.norm(before[:2]) > 0.2
        np.testing.assert_allclose(r.odom.trajectory().position[0], before, atol=0.02)
        assert {each.child_frame_id for message in r.tf.messages() for each in message.transforms} == {"base_footprint"}

        latch(r.probe.node, joint("odom", "base_footprint"))
        r.until(lambda: r.status_has("fixes base_link to odom") and r.values()["tf"] == "not sent")
