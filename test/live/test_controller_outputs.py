"""SportModeState and the world-frame twist, from the node and from `serve`, as real processes over real DDS."""

import os
import time
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
import pytest
from helpers import cli, run
from scipy.spatial.transform import Rotation

from attennkf_ros import Estimate
from attennkf_ros.config import NodeConfig
from attennkf_ros.errors import ConfigError

GO2 = {"robot": "go2", "source": "low_state"}
SDK_HASHES = {  # the same in unitree_sdk2's headers and in unitree_sdk2py
    "unitree_go/msg/LowState": "853a99e23d0daa1610b65c526b40",
    "unitree_go/msg/SportModeState": "9fa6ccdc5cafdeaab8a762e31044",
    "nav_msgs/msg/Odometry": "090585ef1f33dc4345afc87d2b18",
}
pytestmark = pytest.mark.ros


@pytest.fixture(params=["estimator_node", "serve"])
def module(request):
    if request.param == "serve":
        pytest.importorskip("cyclonedds")
    return request.param


@contextmanager
def running(module, sport_topic="/attennkf/sportmodestate", **settings):
    from diagnostic_msgs.msg import DiagnosticStatus
    from unitree_go.msg import SportModeState

    from attennkf_ros.demo.harness import NodeProcess, Probe
    from attennkf_ros.ros.common import LATCHED_QOS

    with Probe() as probe, NodeProcess(module, **GO2, **settings) as process:
        r = SimpleNamespace(probe=probe, process=process, twist=probe.listen("/odom_world_twist"))
        r.sport = sport_topic and probe.listen(sport_topic, SportModeState)
        r.odom = probe.listen(settings.get("odom_topic", "/odom"))
        status = probe.listen("/odom_status", DiagnosticStatus, LATCHED_QOS)
        r.until = lambda condition: probe.wait_until(condition, "the estimator", process, timeout_s=40)
        r.says = lambda words: any(words in message.message for message in status.messages(-1))
        yield r
        assert process.stop() == 0 and "Traceback" not in process.output


def play(r, rows, each=None):
    from attennkf_ros.demo.harness import serialise

    r.probe.advertise(**GO2)
    r.probe.connect(r.process)
    r.probe.play(serialise(rows, **GO2), 500, each)


def xyz(vector):
    return vector.x, vector.y, vector.z


def test_every_sample_is_answered_beside_anothers_odom_and_silence_is_reported(module, rows):
    from nav_msgs.msg import Odometry

    rows, theirs = rows[:1800], Odometry()
    theirs.pose.pose.position.x = 42.0
    with running(module, odom_topic="/legs/odom", sensor_timeout=1.0) as r:
        r.until(lambda: r.says("waiting for a robot on lo" if module == "serve" else "samples on /lowstate"))
        other = r.probe.node.create_publisher(Odometry, "/odom", 1)
        play(r, rows, lambda _: other.publish(theirs))
        r.until(lambda: r.says("stale") and r.sport.messages(-1)[0].error_code == 2)
        sent = {name for name, _ in r.probe.node.get_topic_names_and_types() if r.probe.node.count_publishers(name)}
    assert not any("cmd" in name or "api" in name for name in sent)
    expected = run(rows, robot="go2")[2]
    assert len(r.odom.data) == len(r.twist.data) == pytest.approx(len(expected), abs=2)
    last, odom, twist = Estimate(expected[-1]), r.odom.messages(-1)[0], r.twist.messages(-1)[0]
    sport = r.sport.messages(len(r.odom.data) - 1)[0]
    assert sport.error_code == 0 and odom.header.stamp == twist.header.stamp and twist.child_frame_id == "odom"
    assert (sport.stamp.sec, sport.stamp.nanosec) == (odom.header.stamp.sec, odom.header.stamp.nanosec)
    turn = Rotation.from_quat(np.roll(sport.imu_state.quaternion, -1))
    blocks = np.kron(np.eye(2), turn.as_matrix())
    place, velocity = [*xyz(odom.pose.pose.position)[:2], sport.body_height], turn.apply(xyz(odom.twist.twist.linear))
    for found, wanted, tolerance in [
        ([sport.position, xyz(twist.pose.pose.position)], [place] * 2, 1e-5),
        ([sport.velocity, xyz(twist.twist.twist.linear)], [velocity] * 2, 1e-5),
        (xyz(twist.twist.twist.angular), turn.apply(sport.imu_state.gyroscope), 1e-5),
        (twist.twist.covariance, (blocks @ odom.twist.covariance.reshape(6, 6) @ blocks.T).ravel(), 1e-7),
        (sport.imu_state.rpy, turn.as_euler("xyz"), 1e-5),
        ([*sport.imu_state.accelerometer, *sport.foot_force], [*rows[-1, 4:7], *rows[-1, 43:47]], 1e-5),
        ([*sport.position, *sport.velocity], [*last.position[:2], last.height, *last.velocity_world], 0.03),
        (
            [sport.foot_position_body, sport.foot_speed_body],
            [last.foot_position.ravel(), last.foot_velocity.ravel()],
            0.01,
        ),
    ]:
        np.testing.assert_allclose(found, wanted, atol=tolerance)


def test_the_standard_name_is_used_only_while_nobody_else_sends_there(module, rows):
    from unitree_go.msg import SportModeState

    with running(module, "/sportmodestate", sport_state_topic="/sportmodestate", sport_state_velocity="body") as r:
        robots = r.probe.node.create_publisher(SportModeState, "/sportmodestate", 1)

        def send(*_):
            robots.publish(SportModeState(mode=1))

        r.until(lambda: send() or r.says("sportmodestate, so ours is withheld"))
        play(r, rows[:900], send)
        assert {message.mode for message in r.sport.messages()} == {1} and r.twist.data
        r.probe.node.destroy_publisher(robots)
        r.until(lambda: not r.says("withheld"))
        play(r, rows[900:1300])
        time.sleep(0.3)
        r.probe.drain()
        np.testing.assert_allclose(
            r.sport.messages(-1)[0].velocity, xyz(r.odom.messages(-1)[0].twist.twist.linear), atol=1e-5
        )


def test_serves_types_hash_as_the_sdks_do_and_a_reader_of_theirs_decodes_its_state(rows):
    """With any other hash, an SDK's process asks for our type, and can crash on it."""
    pytest.importorskip("cyclonedds")
    from cyclonedds.idl import IdlStruct

    from attennkf_ros.serve.link import DdsLink
    from attennkf_ros.serve.messages import TYPES

    for kind, minimal_hash in SDK_HASHES.items():
        assert bytes(TYPES[kind].__idl__.get_type_info().minimal.typeid_with_size.type_id.value).hex() == minimal_hash
    link, topic = DdsLink("lo", int(os.environ["ROS_DOMAIN_ID"])), "rt/attennkf/sportmodestate"
    reader = link.reader(link.topic(topic, TYPES["unitree_go/msg/SportModeState"]), 1)
    with running("serve", None) as r:
        r.until(lambda: link.writers.on(topic))
        play(r, rows[:500])
        (heard,) = reader.take()
    state = IdlStruct.deserialize.__func__(type(heard), heard.data)
    assert len(state.path_point) == 10 and 0.2 < state.position[2] == state.body_height < 0.4


def test_serve_names_a_second_robot():
    pytest.importorskip("cyclonedds")
    from unitree_go.msg import LowState

    with running("serve") as r:
        robots = [r.probe.node.create_publisher(LowState, "/lowstate", 1) for _ in range(2)]
        r.until(lambda: any(robot.publish(LowState()) for robot in robots) or r.says("two robots or simulators"))
        r.until(lambda: robots[0].publish(LowState()) or not r.says("two robots"))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--interface", "absent0"], "no interface 'absent0'; this machine has lo"),
        (["--interface", "lo", "--set", "robot=go1"], "only a Go2's or a B2's"),
        (["--interface", "lo", "--set", "pose_topic=/slam"], "pose_topic needs the ROS node"),
    ],
)
def test_serve_names_what_it_cannot_do(arguments, cause):
    pytest.importorskip("cyclonedds")
    assert cause in cli("serve", *arguments)


def test_two_outputs_cannot_share_a_name():
    with pytest.raises(ConfigError, match="names of their own"):
        NodeConfig(odom_topic="/odom_raw")
