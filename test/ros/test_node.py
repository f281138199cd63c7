"""The node as a real process, over real DDS."""

import signal
import time
from contextlib import contextmanager

import numpy as np
import pytest
from helpers import run

from attennkf_ros.core import output, sample
from attennkf_ros.offline.scoring.metrics import position_error
from attennkf_ros.sim import faults
from attennkf_ros.sim.delivery import Link

pytestmark = pytest.mark.ros


class Rig:
    def __init__(self, probe, node, source):
        from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
        from rclpy.qos import DurabilityPolicy, QoSProfile
        from tf2_msgs.msg import TFMessage

        self.probe, self.node, self.source = probe, node, source
        self.odom, self.raw, self.tf = probe.listen("/odom"), probe.listen("/odom_raw"), probe.listen("/tf", TFMessage)
        self.status = probe.listen(
            "/odom_status", DiagnosticStatus, QoSProfile(depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        )
        self.diagnostics = probe.listen("/diagnostics", DiagnosticArray)
        probe.advertise(source)
        probe.connect(node)

    def play(self, rows, rate_hz=500, each=None):
        from attennkf_ros.demo.harness import serialise

        for inbox in (self.odom, self.raw, self.tf):
            inbox.clear()
        self.status_start = len(self.status.data)
        self.probe.play(serialise(rows, self.source), rate_hz, each)
        count = len(self.diagnostics.data)
        self.until(lambda: len(self.diagnostics.data) > count and self.status_has("stale|another"))

    def until(self, condition):
        self.probe.wait_until(condition, "the node", self.node, timeout_s=20)

    def status_has(self, words):
        return any(word in message.message for message in self.status.messages(-1) for word in words.split("|"))

    def values(self):
        return {item.key: item.value for item in self.diagnostics.messages(-1)[0].status[0].values}

    def call(self, kind, name, request):
        from rclpy.executors import SingleThreadedExecutor
        from rclpy.node import Node

        node = Node("caller", context=self.probe.node.context)
        client = node.create_client(kind, name)
        assert client.wait_for_service(20)
        time.sleep(0.3)
        future, executor = client.call_async(request), SingleThreadedExecutor(context=node.context)
        executor.add_node(node)
        executor.spin_until_future_complete(future, 20)
        node.destroy_node()
        assert future.done()
        return future.result()


@contextmanager
def rig(source="topics", **parameters):
    from attennkf_ros.demo.harness import NodeProcess, Probe

    with Probe() as probe, NodeProcess("estimator_node", source=source, **parameters) as node:
        yield Rig(probe, node, source)
        assert node.stop() == 0 and "Traceback" not in node.output


def assert_equals_replay(inbox, expected, atol=1e-6):
    heard = inbox.trajectory()
    assert len(heard.t) >= 0.995 * len(expected.t)
    for field in ("position", "xyzw", "velocity_world"):
        np.testing.assert_allclose(getattr(heard, field), getattr(expected.at(heard.t), field), atol=atol)


def test_the_node_equals_replay_through_a_stall_and_again_after_a_reset(rows):
    from std_srvs.srv import Empty

    rows = sample.without(rows[:2000], "dq", "tau", "force")
    rows[900, sample.GYRO] = np.nan
    odom, raw, out = run(rows)
    with rig(base_link_frame="base", **{"qos_overrides./imu.subscription.reliability": "reliable"}) as r:
        r.until(lambda: r.status_has("waiting for samples on /imu"))
        assert r.probe.node.get_subscriptions_info_by_topic("/imu")[0].qos_profile.reliability.name == "RELIABLE"
        signals = {1000: signal.SIGSTOP, 1100: signal.SIGCONT}
        r.play(rows, each=lambda i: i in signals and r.node.process.send_signal(signals[i]))
        assert_equals_replay(r.odom, odom)
        assert_equals_replay(r.raw, raw)
        last, (transform,) = r.odom.messages(-1)[0], r.tf.messages(-1)[0].transforms
        assert (
            (last.header.frame_id, last.child_frame_id)
            == ("odom", "base")
            == (transform.header.frame_id, transform.child_frame_id)
        )
        assert transform.transform.translation.x == last.pose.pose.position.x
        np.testing.assert_allclose(
            last.twist.covariance, out[-1, output.CORRECTED + output.TWIST_COVARIANCE :][:36], rtol=1e-4
        )
        assert "OK" in [message.message for message in r.status.messages()] and r.status.messages(-1)[0].level == b"\2"
        assert r.values()["dropped_samples"] == "1" and r.values()["contact_source"] == "learned"

        r.call(Empty, "/reset", Empty.Request())
        r.play(rows)
        assert r.node.output.count("reset: starting again from the origin") == 1
        assert_equals_replay(r.odom, odom)


@pytest.mark.parametrize("case", ["bursts", "late joints"])
def test_timing_faults_cost_the_live_node_no_accuracy(walk, case):
    from attennkf_ros.demo.harness import serialise

    rows, truth = sample.without(walk[0][:4000], "force"), walk[1]
    if case == "bursts":
        late = faults.through(Link(burst_s=0.05), rows)
        bursts, due_s = serialise(late), late[:, sample.T] - late[0, sample.T]
    else:  # stamped 0.2 ms after the IMU, and sent 6 ms after it
        joints, imu = serialise(rows + 2e-4 * (np.arange(sample.WIDTH) == sample.T)), serialise(rows)
        bursts, due_s = [(j[0], i[1]) for j, i in zip(joints, imu[3:], strict=False)], np.arange(4000) / 500
    with rig() as r:
        start = time.monotonic()
        r.probe.play(bursts, 1e6, lambda i: time.sleep(max(start + due_s[i] - time.monotonic(), 0)))
        count = len(r.diagnostics.data)
        r.until(lambda: len(r.diagnostics.data) > count)
        assert position_error(truth, r.odom.trajectory(), 2) < 1.1 * position_error(truth, run(rows)[0], 2) + 0.005
        assert "the sensor runs at 500 Hz" in r.values()["timing"]


def test_set_pose_parameters_and_force_topic(rows):
    from geometry_msgs.msg import PoseWithCovarianceStamped
    from rcl_interfaces.srv import SetParameters
    from rclpy.parameter import Parameter
    from std_msgs.msg import Int16MultiArray

    with rig(force_topic="/contact") as r:
        force = r.probe.node.create_publisher(Int16MultiArray, "/contact", 10)
        poses = r.probe.node.create_publisher(PoseWithCovarianceStamped, "/set_pose", 1)
        r.until(lambda: force.get_subscription_count() and poses.get_subscription_count())
        r.play(
            rows[:2000],
            each=lambda i: force.publish(Int16MultiArray(data=rows[i, sample.SLICES["force"]].astype(int).tolist())),
        )
        assert r.values()["contact_source"].startswith("learned, force, torque")

        pose = PoseWithCovarianceStamped()
        pose.pose.pose.position.x = 100.0
        pose.header.frame_id = "map"
        poses.publish(pose)
        r.until(lambda: "set_pose refused: its frame is map, not odom" in r.node.output)
        pose.header.frame_id = "odom"
        poses.publish(pose)
        changes = [Parameter("publish_tf", value=False), Parameter("foot_radius", value=0.03)]
        reply = r.call(
            SetParameters,
            "/attennkf/set_parameters",
            SetParameters.Request(parameters=[p.to_parameter_msg() for p in changes]),
        )
        assert [result.successful for result in reply.results] == [True, False]
        r.play(rows[2000:2100])
        np.testing.assert_allclose(r.odom.trajectory().position[0], [100, 0, 0], atol=0.01)
        assert not r.tf.data
        assert r.node.output.count("set_pose: now at 100.000 0.000 0.000 m, yaw 0.000 rad") == 1


@pytest.mark.parametrize("use_sim_time", [True, False])
def test_a_looping_bag_restarts_only_under_simulated_time(rows, use_sim_time):
    with rig(use_sim_time=use_sim_time) as r:
        r.play(rows[:1500])
        end = r.odom.trajectory().position[-1]
        r.play(rows[:400])
        assert np.linalg.norm(end[:2]) > 0.2
        np.testing.assert_allclose(r.odom.trajectory().position[0, :2], (0, 0) if use_sim_time else end[:2], atol=0.01)


def test_a_log_through_low_state(square):
    rows = square[0][600:4000]
    with rig("low_state") as r:
        r.play(np.repeat(rows, 1 + (np.arange(len(rows)) % 4 == 0), axis=0))  # polled at 500 Hz, so with stale repeats
        heard, expected = r.odom.trajectory(), run(rows)[0]
    assert abs(len(heard.t) - len(expected.t)) <= 0.005 * len(expected.t)
    assert np.linalg.norm(heard.position[-1] - expected.position[-1]) < 0.04


def test_high_state_at_50_hz_inside_a_500_hz_topic(rows):
    with rig("high_state") as r:
        r.play(rows[np.arange(2000) // 10 * 10])
        heard, expected = r.odom.trajectory(), run(rows[:2000:10])[0]
        rates = [{item.key: item.value for item in d.status[0].values} for d in r.diagnostics.messages()]
    assert np.linalg.norm(heard.position[-1] - expected.position[-1]) < 0.15
    busiest = max(rates, key=lambda values: float(values["input_rate_hz"]))
    assert float(busiest["fresh_rate_hz"]) == pytest.approx(float(busiest["input_rate_hz"]) / 10, rel=0.2)


def test_a_rival_publisher_silences_ours_until_it_goes(rows):
    from geometry_msgs.msg import TransformStamped
    from nav_msgs.msg import Odometry
    from tf2_msgs.msg import TFMessage

    with rig() as r:
        odom, tf = (
            r.probe.node.create_publisher(Odometry, "/odom", 1),
            r.probe.node.create_publisher(TFMessage, "/tf", 1),
        )

        def rival(child, with_odom):
            def publish(index=0):
                if index % 10 == 0:
                    tf.publish(TFMessage(transforms=[TransformStamped(child_frame_id=child)]))
                    if with_odom:
                        odom.publish(Odometry())

            return publish

        def ours(inbox):
            return [m for m in inbox.messages() if (m.transforms[0] if inbox is r.tf else m).header.frame_id == "odom"]

        r.until(
            lambda: rival("base_link", True)() or r.status_has("pose of base_link") and r.status_has("publishes /odom")
        )
        r.play(rows[:600], each=rival("base_link", True))
        assert r.raw.data and not ours(r.odom) and not ours(r.tf) and r.status_has("remap")

        r.probe.node.destroy_publisher(odom)
        r.until(lambda: rival("FR_hip", False)() or not r.status_has("another"))  # as robot_state_publisher does
        r.play(rows[600:1200], each=rival("FR_hip", False))
        assert len(ours(r.odom)) == len(ours(r.tf)) == len(r.raw.data)


@pytest.mark.parametrize(
    ("parameters", "cause"),
    [({"publish_tff": False}, "did you mean publish_tf"), ({"foot_radius": 2}, "from 0 to 0.1")],
)
def test_a_bad_parameter_stops_start_up(parameters, cause):
    from attennkf_ros.demo.harness import NodeProcess

    with NodeProcess("estimator_node", **parameters) as node:
        assert node.process.wait(60) == 1 and cause in node.output and "Traceback" not in node.output
