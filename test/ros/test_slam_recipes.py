"""The arguments in docs/slam.md, given poses in the form that each package's source code gives them."""

import re
from typing import NamedTuple

import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from test_launch import ROOT, plan
from test_tf import joint, serialised

from attennkf_ros import Estimator
from attennkf_ros.config import NodeConfig, make_configs
from attennkf_ros.core import sample
from attennkf_ros.drivers.poses import PoseMessage, base_pose
from attennkf_ros.drivers.static_tree import StaticTree
from attennkf_ros.errors import LogError

pytestmark = pytest.mark.ros
RECIPES = dict(re.findall(r"^\| ([\w-]+) \| `(\w+:=.*?)` \|", (ROOT / "docs/slam.md").read_text(), re.MULTILINE))
MOUNT_M, MOUNT = (0.2, 0.0, 0.1), Rotation.from_rotvec([0, 0.227, 0])


class Form(NamedTuple):
    frame: str
    child: str
    kind: str  # the pose of the base or of the sensor, a planar pose, or a position alone
    variance: float
    period_s: float = 0.1


FORMS = {
    "slam_toolbox": Form("map", "", "planar", 2e-3, 1.0),
    "AMCL": Form("map", "", "planar", 1e-2, 0.5),
    "FAST-LIO2": Form("camera_init", "body", "sensor", 1e-6),
    "Point-LIO": Form("camera_init", "aft_mapped", "sensor", 0.0),
    "KISS-ICP": Form("odom_lidar", "lidar_link", "sensor", 2.5e-3),
    "LIO-SAM": Form("odom", "odom_mapping", "sensor", 0.0, 0.2),
    "RTAB-Map": Form("map", "", "base", 1e-3, 1.0),
    "navsat_transform": Form("odom", "", "position", 1e-2, 0.2),
}


@pytest.mark.parametrize("name", FORMS)
def test_each_recipe_places_the_base_in_its_sources_map(walk, name):
    (rows, true), form, tree = walk, FORMS[name], StaticTree()
    (process,) = plan(dict(text.split(":=") for text in RECIPES[name].split())).processes
    config, _, node = make_configs(process.parameters)
    tree.add(serialised(*(joint("base_link", f, MOUNT_M, MOUNT.as_euler("xyz")) for f in ("lidar_imu", "lidar_link"))))
    # LiDAR odometry starts its map at the sensor, tilt included.
    to_map = MOUNT.inv() if form.kind == "sensor" else Rotation.from_rotvec([0, 0, 1.0])
    estimator, noise = Estimator(config), np.random.default_rng(0)
    for chunk in np.array_split(rows, round(16 / form.period_s))[:-1]:
        estimator.run(chunk)
        seen = true.at(chunk[-1:, sample.T])
        position, rotation = seen.position + noise.normal(0, 0.005, 3), seen.rotation
        if form.kind == "sensor":
            position, rotation = position + rotation.apply(MOUNT_M), rotation * MOUNT
        position, rotation = to_map.apply(position)[0], (to_map * rotation)[0]
        if form.kind == "planar":
            position[2], rotation = 0, Rotation.from_euler("z", rotation.as_euler("xyz")[2])
        xyzw = (0, 0, 0, 1) if form.kind == "position" else tuple(rotation.as_quat())
        pose = PoseMessage(seen.t[0], form.frame, form.child, position, xyzw, form.variance * np.eye(6).ravel())
        estimator.add_pose(pose.t, *base_pose(pose, node, tree), pose.covariance)
    estimator.run(rows[rows[:, sample.T] > pose.t][:10])
    fused = estimator.estimate.map
    error = fused.position - to_map.apply(true.at(np.array([fused.t])).position)[0]
    assert np.linalg.norm(error[: 2 if form.kind == "planar" else 3]) < 0.06 and not estimator.fusion.fault
    assert estimator.fusion.counts["used"] > 0.7 * estimator.fusion.counts.total()


def test_every_recipe_is_tested():
    assert RECIPES.keys() == FORMS.keys()


def test_a_pose_of_the_footprint_is_planar_and_a_lost_sources_is_refused():
    config, tilted = NodeConfig(footprint_frame="base_footprint"), Rotation.from_euler("xyz", [0.1, 0.2, 2.0])
    pose = PoseMessage(1.0, "map", "base_footprint", np.array([1.0, 2.0, 0.03]), tuple(tilted.as_quat()), np.zeros(36))
    position, xyzw = base_pose(pose, config, StaticTree())
    np.testing.assert_allclose([*position, *Rotation.from_quat(xyzw).as_rotvec()], [1, 2, 0, 0, 0, 2], atol=1e-9)
    with pytest.raises(LogError, match="its source is lost"):
        base_pose(pose._replace(covariance=9999 * np.eye(6).ravel()), config, StaticTree())
    with pytest.raises(LogError, match="in the frame camera_init, but map_frame is map"):
        base_pose(pose._replace(frame="camera_init"), config, StaticTree())
