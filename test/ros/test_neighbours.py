"""The node as a real process, beside other software and on other clocks."""

import os
import time
from itertools import groupby

import pytest
from test_node import rig

from attennkf_ros.core import sample

pytestmark = pytest.mark.ros

# A step that is slow for a while, on a middleware that gives no time of arrival, as Cyclone DDS on Humble does.
LAGGING = """
import itertools, time
from attennkf_ros.estimator import Estimator
from attennkf_ros.ros import waitset
step, taker, count = Estimator.step_row, waitset.taker, itertools.count()
Estimator.step_row = lambda self: time.sleep(0.006 * (400 < next(count) < 600)) or step(self)
def untimed(subscription):
    take = taker(subscription)
    return lambda: (taken := take()) and (taken[0], {"received_timestamp": 0})
waitset.taker = untimed
"""


def patched(folder, code):
    """The environment of a process that runs `code` first."""
    (folder / "sitecustomize.py").write_text(code)
    return {"PYTHONPATH": f"{folder}:{os.environ.get('PYTHONPATH', '')}"}


def statuses(r):
    """Each change since the last play began."""
    return [text for text, _ in groupby(message.message for message in r.status.messages(r.status_start))]


@pytest.mark.parametrize("source", ["topics", "low_state"])
def test_a_lagging_node_is_invalid_without_times_of_arrival(rows, tmp_path, source):
    with rig(source, environment=patched(tmp_path, LAGGING)) as r:
        r.play(rows[:1400])  # stamped from zero, so not on our clock
        said = statuses(r)
        behind = said.index("INVALID: the estimator is behind its input")
        assert any(not text.startswith("INVALID") for text in said[behind:])


def test_a_slow_simulator_is_usable_until_it_stops(rows):
    with rig(use_sim_time=True, sensor_timeout=0.05) as r:
        r.play(rows[:1000:5], 200)
        r.play(rows[1000:1200:5], 5)  # 0.05 x real time, so each sample comes after four timeouts
        said = statuses(r)
        assert "OK" in said and "stale" in said[-1]
        assert sum("stale" in text for text in said) < 30  # only until the new pace is known


def test_a_second_imu_changes_nothing_and_is_named(rows):
    from helpers import run
    from sensor_msgs.msg import Imu
    from test_node import assert_equals_replay

    from attennkf_ros.ros.common import set_stamp

    with rig() as r:
        publisher, message = r.probe.node.create_publisher(Imu, "/imu", 10), Imu()
        message.header.frame_id, message.linear_acceleration.y = "camera", 9.8

        def camera(index):
            if index > 200 and index % 3 == 0:
                set_stamp(message.header, rows[index, sample.T] + 0.0007)
                publisher.publish(message)

        r.play(rows[:1000], each=camera)
        assert_equals_replay(r.odom, run(sample.without(rows[:1000], "force", "contact"))[0], atol=1e-5)
        assert "OK" in statuses(r) and r.node.output.count("[attennkf]: a second IMU, frame_id 'camera'") == 1
        assert any("'camera'" in key for key in r.values())


def test_a_publisher_that_never_sends_is_no_rival(rows):
    from nav_msgs.msg import Odometry

    with rig() as r:
        r.play(rows[:800], each=lambda i: i == 300 and r.probe.node.create_publisher(Odometry, "/odom", 1))
        assert len(r.odom.data) == len(r.raw.data) > 0 and not any("another" in text for text in statuses(r))


LATE_DISCOVERY = """
from attennkf_ros.live.outputs import Outputs
from attennkf_ros.ros.link import RosTopic
count, publish, sent = RosTopic.count_other_publishers, Outputs.publish, []
Outputs.publish = lambda *arguments: sent.append(publish(*arguments))
RosTopic.count_other_publishers = lambda self: count(self) if len(sent) > 20 else 0
"""


@pytest.mark.parametrize("patch", ["", LATE_DISCOVERY], ids=["prompt", "late"])
def test_a_second_estimator_stands_by_until_the_first_stops(rows, tmp_path, patch):
    from attennkf_ros.demo.harness import NodeProcess, serialise

    with rig(sensor_timeout=2.0) as r:
        standing, nodes = rows[:100].copy(), [r.node]

        def feed_until(condition):
            deadline = time.monotonic() + 40
            while not condition():
                assert time.monotonic() < deadline, "\n".join(node.output for node in nodes)
                standing[:, sample.T] += 0.2
                r.probe.play(serialise(standing), 500)

        def usable():
            return any(message.level < b"\2" for message in r.status.messages(-1))

        def odom_frame():
            return r.odom.messages(-1)[0].header.frame_id

        feed_until(usable)
        feed_until(lambda: len(r.odom.data) > 1500)
        with NodeProcess("estimator_node", environment=patched(tmp_path, patch), odom_frame="second") as second:
            nodes.append(second)
            feed_until(lambda: "another node publishes /odom" in second.output and usable())
            r.odom.clear()
            feed_until(lambda: len(r.odom.data) > 500 and usable())
            assert {message.header.frame_id for message in r.odom.messages()} == {"odom"}
            r.node.process.terminate()
            feed_until(lambda: odom_frame() == "second" and usable() and r.node.process.poll() is not None)


def test_of_two_estimators_that_start_together_only_one_publishes(rows):
    from attennkf_ros.demo.harness import NodeProcess

    with NodeProcess("estimator_node") as twin, rig() as r:
        r.until(lambda: r.probe.node.count_subscribers("/imu") == 2)
        time.sleep(0.5)
        r.play(rows[:1500])
        stamps = r.odom.trajectory().t
        assert len(set(stamps[-500:])) == 500 and sum("stands by" in node.output for node in (twin, r.node)) == 1


def test_the_survivor_of_two_estimators_has_the_last_word():
    from attennkf_ros.demo.harness import NodeProcess

    with rig() as r:
        with NodeProcess("estimator_node", imu_topic="/other"):
            r.until(lambda: any("/other" in message.message for message in r.status.messages()))
            time.sleep(0.5)
        r.until(lambda: any("stopped" in message.message for message in r.status.messages()))
        r.until(lambda: r.status_has("samples on /imu"))


def test_ros2_run_with_a_file_shared_by_robots_and_nodes(tmp_path):
    from attennkf_ros.demo.harness import NodeProcess, Probe

    path = tmp_path / "fleet.yaml"
    path.write_text(
        "/**: {ros__parameters: {robot_ip: x, odom_frame_id: y, costmap: {size: 1}}}\n"
        "/dog1/attennkf: {ros__parameters: {imu_topic: /one}}\n"
        "/dog2/attennkf: {ros__parameters: {imu_topic: /two, nonsense: 1}}\n"
    )
    with NodeProcess("estimator_node", "--params-file", str(path), "-r", "__ns:=/dog2") as node:
        assert node.process.wait(60) == 1 and "unknown parameter nonsense" in node.output
    with Probe() as probe, NodeProcess("estimator_node", "--params-file", str(path), "-r", "__ns:=/dog1") as node:
        probe.wait_until(lambda: probe.node.count_subscribers("/one"), "the node", node)
        assert "odom_frame_id (ours is odom_frame)" in node.output
