"""Our bytes against rclpy's own serialisation."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from attennkf_ros.config import InputConfig
from attennkf_ros.core import sample
from attennkf_ros.drivers import state_wire, wire
from attennkf_ros.errors import LogError

pytestmark = pytest.mark.ros
frames = st.text("abcé_/", min_size=1, max_size=17)
NAMES = InputConfig().joint_names
READER = wire.JointStateReader(NAMES)  # shared, so that its cache meets changing layouts


@given(frames, st.permutations([*NAMES, "lidar"]), st.booleans(), st.booleans())
def test_imu_and_joint_states_are_read(walk, frame, names, has_velocity, has_effort):
    from rclpy.serialization import serialize_message

    from attennkf_ros.ros.driver import blank_messages, fill_messages

    row = sample.without(walk[0][700:701], *["dq"] * (not has_velocity), *["tau"] * (not has_effort))[0]
    imu, joints = blank_messages()
    fill_messages(imu, joints, row, 1.7e9 + 0.25)
    imu.header.frame_id = joints.header.frame_id = frame
    joints.name = names
    for field in ("position", "velocity", "effort"):
        if values := dict(zip(NAMES, getattr(joints, field), strict=False)):
            setattr(joints, field, [values.get(name, 9.0) for name in names])
    for (t, values), columns in (
        (wire.read_imu(serialize_message(imu)), slice(sample.GYRO, sample.Q)),
        (READER.read(serialize_message(joints)), slice(sample.Q, sample.FORCE)),
    ):
        assert t == 1.7e9 + 0.25
        np.testing.assert_array_equal(values, row[columns])


@pytest.mark.parametrize("source", ["low_state", "high_state"])
def test_unitree_states_are_read(walk, source):
    from attennkf_ros.demo.harness import serialise

    row = walk[0][700]
    tick, values = state_wire.read_unitree_state(serialise(row[None], source)[0][0], source)
    assert tick == (round(1000 * row[0]) if source == "low_state" else None)
    np.testing.assert_allclose(values, row[sample.GYRO : sample.CONTACT], rtol=1e-6)


@given(frames, frames)
def test_odometry_and_transforms_are_written(parent, child):
    from nav_msgs.msg import Odometry
    from rclpy.serialization import deserialize_message, serialize_message
    from tf2_msgs.msg import TFMessage

    writer, values, stamp = wire.OdometryWriter(parent, child), np.arange(85.0), wire.stamp_bytes(12.5)
    m = deserialize_message(writer.odometry(stamp, values.data), Odometry)
    assert (m.header.stamp.sec, m.header.stamp.nanosec, m.header.frame_id, m.child_frame_id) == (12, 5e8, parent, child)
    assert (m.pose.pose.position.x, m.pose.pose.orientation.w, m.twist.twist.linear.x, m.twist.twist.angular.z) == (
        0,
        6,
        43,
        48,
    )
    np.testing.assert_array_equal([m.pose.covariance, m.twist.covariance], [values[7:43], values[49:]])
    (tf,) = deserialize_message(writer.transform(stamp, values[:7].data), TFMessage).transforms
    assert (tf.header, tf.child_frame_id, tf.transform.translation.z, tf.transform.rotation) == (
        m.header,
        child,
        2,
        m.pose.pose.orientation,
    )
    assert wire.child_frames(serialize_message(TFMessage(transforms=[tf] * 3))) == [child.lstrip("/")] * 3


@given(st.integers(0, 700), st.binary(max_size=8), st.integers(0, 700))
def test_damaged_messages_are_read_or_refused(walk, at, junk, length):
    from attennkf_ros.demo.harness import serialise

    for data, read, size in zip(serialise(walk[0][:1])[0], (READER.read, wire.read_imu), (36, 6), strict=True):
        for damaged in (data[:at] + junk + data[at + len(junk) :], data[:length]):
            try:
                assert len(read(damaged)[1]) == size
            except LogError as error:
                assert "JointState" in str(error) or "Imu" in str(error)


@given(frames, st.lists(frames, min_size=12, max_size=12), st.integers(0, 3), st.booleans(), st.booleans())
def test_paths_imus_and_joint_states_are_written(frame, names, poses, has_velocity, has_effort):
    from nav_msgs.msg import Path
    from rclpy.serialization import deserialize_message
    from sensor_msgs.msg import Imu, JointState

    stamp, values = wire.stamp_bytes(12.5), np.arange(36.0).reshape(3, 12)
    path = deserialize_message(wire.PathWriter(frame).write(stamp, values[:poses, :3].tolist()), Path)
    assert [(p.header.frame_id, p.pose.position.z, p.pose.orientation.w) for p in path.poses] == [
        (frame, z, 1) for z in values[:poses, 2]
    ]
    imu = deserialize_message(wire.ImuWriter(frame).write(stamp, values[0, :3].data, values[1, :3].data), Imu)
    assert imu.header == path.header and (imu.header.frame_id, imu.header.stamp.sec) == (frame, 12)
    assert (imu.orientation_covariance[0], imu.angular_velocity.z, imu.linear_acceleration.x) == (-1, 2, 12)
    given = [True, has_velocity, has_effort]
    arrays = [(row if is_given else row * np.nan).data for row, is_given in zip(values, given, strict=True)]
    joints = deserialize_message(wire.JointStateWriter(names).write(stamp, *arrays), JointState)
    assert joints.name == names
    for field, row, is_given in zip((joints.position, joints.velocity, joints.effort), values, given, strict=True):
        assert list(field) == list(row[: 12 * is_given])
