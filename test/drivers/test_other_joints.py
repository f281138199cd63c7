"""A JointState topic that other publishers share."""

import numpy as np
import pytest

from attennkf_ros.config import InputConfig
from attennkf_ros.core import sample
from attennkf_ros.core.maths.kinematics import LEGS
from attennkf_ros.drivers import wire
from attennkf_ros.drivers.messages import MessageInput

pytestmark = pytest.mark.ros


def test_an_arms_joints_are_a_problem_only_until_the_legs_are_heard():
    from rclpy.serialization import serialize_message
    from sensor_msgs.msg import JointState

    arm, legs = (
        serialize_message(JointState(name=names, position=[0.0] * len(names)))
        for names in (["shoulder", "wrist"], InputConfig.joint_names)
    )
    messages = MessageInput(InputConfig(), np.zeros(sample.WIDTH), lambda _: None)
    messages.on_joints(arm)
    assert "Set joint_names" in messages.problem
    for data in (legs, arm, legs, arm):
        messages.on_joints(data)
        assert not messages.problem and not messages.refused


@pytest.mark.parametrize(("wheel_rad_s", "has_velocity"), [(5.0, True), (5.0, False), (0.0, True)])
def test_feet_that_turn_are_refused_as_wheels(rows, wheel_rad_s, has_velocity):
    emitted = []
    messages = MessageInput(InputConfig(), sample.empty_rows(1)[0], emitted.append)
    joints = wire.JointStateWriter([*InputConfig().joint_names, *(f"{leg}_foot_joint" for leg in LEGS)])
    for row in rows[:100]:
        stamp, q = wire.stamp_bytes(row[0]), np.r_[row[sample.SLICES["q"]], [wheel_rad_s * row[0]] * 4]
        dq = np.r_[row[sample.SLICES["dq"]], [wheel_rad_s] * 4] if has_velocity else np.full(16, np.nan)
        messages.on_joints(joints.write(stamp, q.data, dq.data, np.full(16, np.nan).data))
        messages.on_imu(wire.ImuWriter("imu").write(stamp, row[1:4].data, row[4:7].data))
    assert ("Go2W" in messages.problem and len(emitted) < 25) if wheel_rad_s else len(emitted) == 100
