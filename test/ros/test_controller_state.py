"""The topics for controllers, from the real node."""

import numpy as np
import pytest
from helpers import run

from attennkf_ros import Estimate
from attennkf_ros.core import output, sample

pytestmark = pytest.mark.ros


def test_each_estimate_comes_with_its_feet_ground_and_biases(rows):
    from geometry_msgs.msg import Vector3Stamped
    from sensor_msgs.msg import PointCloud2

    from attennkf_ros.demo.harness import NodeProcess, Probe, serialise

    rows = sample.without(rows[:1500], "force", "contact")
    frames = {"height": "odom", "ground_normal": "odom", "gyro_bias": "trunk", "accel_bias": "trunk"}
    with Probe() as probe, NodeProcess("estimator_node", base_link_frame="trunk") as node:
        odom, feet = probe.listen("/odom"), probe.listen("/attennkf/feet", PointCloud2)
        vectors = {name: probe.listen(f"/attennkf/{name}", Vector3Stamped) for name in frames}
        probe.advertise()
        probe.connect(node)
        probe.play(serialise(rows), 500)
        heard, expected = [odom, feet, *vectors.values()], run(rows)[2]
        probe.wait_until(
            lambda: len(odom.data) == len(expected) and len({each.data[-1][4:12] for each in heard if each.data}) == 1,
            "estimates",
            node,
        )
    stamps = [message.header.stamp for message in odom.messages()[-300:]]
    for each in heard:
        assert [message.header.stamp for message in each.messages()[-300:]] == stamps

    last, cloud = Estimate(expected[-1]), feet.messages()[-1]
    assert expected[-1, output.FLAGS] == 0 and cloud.header.frame_id == "trunk"
    assert [field.name for field in cloud.fields] == ["x", "y", "z", "vx", "vy", "vz", "contact", "slip"]
    points = np.frombuffer(cloud.data, "<f4").reshape(cloud.width, cloud.point_step // 4)
    np.testing.assert_allclose(
        points, np.c_[last.foot_position, last.foot_velocity, last.contact, last.slip], atol=1e-3
    )
    for name, frame in frames.items():
        message = vectors[name].messages()[-1]
        values = (0, 0, last.height) if name == "height" else getattr(last, name)
        assert message.header.frame_id == frame
        np.testing.assert_allclose([getattr(message.vector, axis) for axis in "xyz"], values, atol=1e-4)
