"""What RViz is given: its file, the robot's model and the markers."""

import resource
from copy import deepcopy
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
import yaml
from test_launch import ROOT, plan
from test_node import rig
from urdfs import Robot, adding, fixed, joint, link

from attennkf_ros import Estimator
from attennkf_ros.config import InputConfig
from attennkf_ros.core import output
from attennkf_ros.errors import ConfigError
from attennkf_ros.robots.urdf import read_urdf
from attennkf_ros.robots.urdf_tree import read_tree
from attennkf_ros.ros.view.slip_trail import SLID_M, SlipTrail
from attennkf_ros.sim.episode import Episode
from attennkf_ros.sim.logs import simulate


@pytest.fixture(autouse=True)
def own_ros_home(monkeypatch, tmp_path):
    monkeypatch.setenv("ROS_HOME", str(tmp_path))


def opened(**arguments):
    return Path(plan({"rviz": "true", **arguments}).processes[-2].arguments[1])


def test_the_view_takes_the_robots_frames_and_keeps_what_rviz_saved():
    path = opened(namespace="dog1")
    assert "Value: /" not in path.read_text()  # an absolute topic would not follow the namespace
    path.write_text(path.read_text().replace("Distance: 3", "Distance: 7"))
    assert opened(namespace="dog1", odom_frame="o", base_link_frame="b") == path != opened()
    view = yaml.safe_load(path.read_text())["Visualization Manager"]
    camera = view["Views"]["Current"]
    assert (view["Global Options"]["Fixed Frame"], camera["Target Frame"], camera["Distance"]) == ("o", "b", 7)
    path.write_text("")
    assert opened(namespace="dog1") == ROOT / "config/go1.rviz"


def test_a_full_disk_keeps_the_view_and_blocks_no_start():
    path, limits = opened(), resource.getrlimit(resource.RLIMIT_FSIZE)
    saved = path.read_bytes()
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, limits[1]))
    try:
        started = plan({"rviz": "true"})
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [process.executable for process in started.processes] == ["rviz2", "estimator_node"]
    assert path.read_bytes() == saved and "usual view" in started.notes[0] and len([*path.parent.iterdir()]) == 1


def test_the_simulator_draws_in_the_estimators_frame():
    assert plan({"sim": "true", "odom_frame": "o"}).processes[0].parameters["odom_frame"] == "o"


@pytest.mark.parametrize(("base", "prefix"), [("base_link", ""), ("body", ""), ("dog1/base_link", "dog1/")])
def test_the_model_hangs_from_our_base_and_moves_by_our_joints(tmp_path, base, prefix):
    meshes = "package://dog/a.dae", "file://$(find dog)/a.dae", "../a.dae", "package://other/a.dae"
    visuals = "".join(f'<visual><geometry><mesh filename="{name}"/></geometry></visual>' for name in meshes)
    others = link("odom") + joint("world", "fixed", "odom", "body") + fixed("base_footprint", "body")
    (folder := tmp_path / "dog/urdf").mkdir(parents=True)
    (folder / "dog.urdf").write_text(adding(Robot().urdf, others + fixed("lidar", "body", inner=visuals)))
    settings = {"base_link_frame": base, "footprint_frame": "base_footprint"}
    publisher, estimator = plan({"robot_model": str(folder / "dog.urdf"), **settings}).processes
    assert estimator == plan(settings).processes[0]
    model = publisher.parameters["robot_description"]
    frames = [link.name for link in read_tree(model)]
    assert frames[0] == base and f"{prefix}lidar" in frames and not {"odom", "base_footprint"} & {*frames}
    assert read_urdf(model).joint_names == InputConfig().joint_names
    found = [mesh.get("filename") for mesh in ElementTree.fromstring(model).iter("mesh")]
    assert found == [*[f"file://{tmp_path}/dog/a.dae"] * 2, f"file://{folder}/../a.dae", meshes[3]]


def test_a_missing_model_is_named():
    with pytest.raises(ConfigError, match="absent.urdf"):
        plan({"robot_model": "absent.urdf"})


def test_only_sliding_feet_leave_a_trail_even_across_a_pause_and_it_clears_at_rest():
    marks = {}
    for ground in ("flat", "teflon"):
        rows, estimator, trail = simulate(Episode(2_000_001, ground, duration_s=7), 250)[0], Estimator(), SlipTrail()
        for k, chunk in enumerate(np.array_split(rows, 350)):
            if len(estimator.run(chunk)) and k % 70 < 50:
                trail.add(estimate := estimator.estimate, skeleton := estimator.skeleton, 0.02)
                if trail.slid_m.max() > SLID_M:
                    slipping = deepcopy(trail), estimate, skeleton
        marks[ground] = len(trail.points)
    assert marks["flat"] == 0 and marks["teflon"] > 10
    trail, estimate, skeleton = slipping  # and there it stops
    trail.points.clear()
    for _ in range(60):
        estimate.row[output.T] += 0.02
        trail.add(estimate, skeleton, 0.02)
    assert not trail.points and not trail.slid_m.any()


@pytest.mark.ros
def test_the_markers_show_the_status_before_and_after_a_slippery_walk_and_a_click_keeps_the_height():
    from geometry_msgs.msg import PoseWithCovarianceStamped
    from std_msgs.msg import String
    from visualization_msgs.msg import Marker, MarkerArray

    def latest():
        return {m.ns: m for array in drawn.messages(-1) for m in array.markers if not m.id}

    def says(words):
        return "status" in latest() and words in " ".join(latest()["status"].text.split())

    rows, _ = simulate(Episode(2_000_001, "teflon", duration_s=7), 250)
    with rig() as r:
        drawn = r.probe.listen("/attennkf/robot", MarkerArray)
        clicks = r.probe.node.create_publisher(PoseWithCovarianceStamped, "/attennkf/set_pose_2d", 1)
        r.until(lambda: says("INVALID: stale input; waiting for samples on /imu") and clicks.get_subscription_count())
        assert latest().keys() == {"status"} and latest()["status"].header.frame_id == "odom"  # TF has no base yet
        r.play(rows[:-50])
        r.until(lambda: says("INVALID: stale input"))
        assert all(colour.r == colour.g for colour in latest()["feet"].colors)
        every = [m for array in drawn.messages() for m in array.markers]
        assert any("slipping: " in m.text and m.header.frame_id == "base_link" for m in every)
        assert all(m.lifetime.sec for m in every if m.ns != "slip")
        marks = np.array([(p.x, p.y, p.z) for m in every if m.ns == "slip" for p in m.points])
        path = r.odom.trajectory().position
        assert np.abs(marks[:, 2]).max() < 0.1
        assert np.linalg.norm(marks[:, None, :2] - path[:, :2], axis=2).min(1).max() < 0.45

        r.probe.node.create_publisher(String, "/robot_description", 1)
        r.probe.listen("/robot_description", String)
        r.until(lambda: "feet" in latest() and "bones" not in latest())  # RViz now shows that model

        click = PoseWithCovarianceStamped()
        click.pose.pose.position.x = 5.0
        clicks.publish(click)
        r.until(lambda: any(m.action == Marker.DELETEALL for a in drawn.messages(-5) for m in a.markers))
        r.play(rows[-50:])
        np.testing.assert_allclose(r.odom.trajectory().position[0], [5, 0, path[-1, 2]], atol=0.02)
