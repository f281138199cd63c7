"""A JointState topic that other publishers share."""

import numpy as np
import pytest

from attennkf_ros.config import InputConfig
from attennkf_ros.core import sample
from attennkf_ros.inputs.messages import MessageInput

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
