"""Reading a URDF, and the settings that come from it."""

import pickle
import re
from dataclasses import replace

import mujoco
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from urdfs import Robot, adding, fixed, joint, link

from attennkf_ros import Config
from attennkf_ros.config import make_configs
from attennkf_ros.core.maths import kinematics
from attennkf_ros.core.maths.rotations import matrix_from_rpy
from attennkf_ros.errors import ConfigError
from attennkf_ros.estimator import Estimator
from attennkf_ros.robots.legs import geometry_record
from attennkf_ros.robots.mounting import GO1_IMU_M
from attennkf_ros.robots.urdf import MAX_BYTES
from attennkf_ros.settings.file import gather_settings, read_settings
from attennkf_ros.settings.names import foreign_names

GO1 = Robot().urdf
BALL = '<collision><geometry><sphere radius="0.02"/></geometry></collision>'


def limb(name, parent, count, kind="revolute"):
    names = [parent, *(f"{name}{k}" for k in range(count))]
    return "".join(link(names[k + 1]) + joint(f"{name}_joint{k}", kind, *names[k : k + 2]) for k in range(count))


def feet(config):
    return np.array([leg.links for leg in config.legs]).sum(1)


@given(st.integers(0, 2**32))
def test_kinematics_of_any_urdf_match_mujoco(seed):
    rng = np.random.default_rng(seed)
    robot = Robot.scrambled(rng)
    robot.links += rng.uniform(-0.02, 0.02, robot.links.shape)
    robot.axes += rng.uniform(-0.7, 0.7, robot.axes.shape)  # never so far that a calf lies along its own axis
    robot.axes /= np.linalg.norm(robot.axes, axis=2, keepdims=True)
    config, inputs, _ = make_configs({"urdf": robot.urdf})
    assert inputs.joint_names == robot.names

    model = mujoco.MjModel.from_xml_string(adding(robot.urdf, '<mujoco><compiler fusestatic="false"/></mujoco>'))
    data, q = mujoco.MjData(model), rng.uniform(-3, 3, (4, 3))
    joints = np.reshape([model.joint(name).id for name in robot.names], (4, 3))
    data.qpos[joints] = q
    mujoco.mj_forward(model, data)
    geometry = geometry_record(vars(config), config.legs)
    for leg in range(4):
        body, (linear, angular) = model.body(f"foot{leg}").id, np.zeros((2, 3, model.nv))
        mujoco.mj_jacBody(model, data, linear, angular, body)
        foot, jacobian, axes = kinematics.foot_and_jacobian(geometry, leg, tuple(q[leg]))
        np.testing.assert_allclose(foot, data.xpos[body], atol=1e-9)
        np.testing.assert_allclose(jacobian, linear.T[joints[leg]], atol=1e-9)
        np.testing.assert_allclose(axes, angular.T[joints[leg]], atol=1e-9)
        np.testing.assert_allclose(kinematics.bend(geometry.legs[leg], q[leg])[1], data.xanchor[joints[leg]], atol=1e-9)


@pytest.mark.parametrize("rpy", [(0.3, -0.2, 2.0), (np.pi, 0, 0), (0.4, np.pi / 2, 1.0), (0, -np.pi / 2, 0)])
def test_a_urdf_supplies_the_settings(rpy):
    robot = Robot.scrambled(np.random.default_rng(0), imu=((0.1, 0.02, 0.03), rpy), foot_radius=0.03, mass=20)
    config, _, node = make_configs({"urdf": robot.urdf})
    assert (config.foot_radius, config.mass, config.imu_position) == (0.03, 20, (0.1, 0.02, 0.03))
    assert (config.hip_x, config.thigh_offset, config.calf_length, node.base_link_frame) == (
        0.1881,
        0.08,
        0.213,
        "body",
    )
    np.testing.assert_allclose(matrix_from_rpy(*config.imu_rpy), matrix_from_rpy(*rpy), atol=1e-12)


def test_explicit_settings_win_even_at_their_usual_defaults():
    urdf = Robot(imu=((0.1, 0, 0), (0, 0, 1)), foot_radius=0.5, mass=2000).urdf
    usual = make_configs({})
    names = "imu_position", "imu_rpy", "foot_radius", "mass", "joint_names", "base_link_frame"
    explicit = {name: getattr(group, name) for group in usual for name in names if hasattr(group, name)}
    config, *others = make_configs({"urdf": urdf, **explicit})
    assert (replace(config, urdf=""), *others) == usual


def test_replacing_the_urdf_brings_its_geometry():
    urdf = Robot(foot_radius=0.03).urdf
    config = pickle.loads(pickle.dumps(replace(Config(mass=20), urdf=urdf)))
    assert config == Config(urdf=urdf, mass=20) and config.foot_radius == 0.03
    assert replace(config, urdf="") == Config(mass=20)
    with pytest.raises(ConfigError, match="calf_length cannot be set, because the URDF gives the legs"):
        replace(config, calf_length=0.3)


def test_the_go1s_misplaced_imu_is_set_aside_and_named(caplog):
    assert Config(urdf=Robot(imu=(GO1_IMU_M, (0, 0, 0))).urdf).imu_position == (0, 0, 0)
    assert "7 cm to the right" in caplog.text


def test_the_imu_is_told_from_others_or_else_asked_for():
    assert Config(urdf=adding(GO1, fixed("imu2", "body", (0.2, 0, 0)))).imu_position == (0, 0, 0)
    urdf = adding(Robot(imu=((0.1, 0, 0), (0, 0, 0))).urdf.replace("imu_link", "trunk_imu"), fixed("cam_imu", "body"))
    assert Config(urdf=urdf).imu_position == (0.1, 0, 0)
    urdf = adding(urdf, fixed("spare_imu", "body"))
    with pytest.raises(ConfigError, match=r"several IMUs \(trunk_imu, spare_imu\), so set imu_position and imu_rpy"):
        Config(urdf=urdf)
    Config(urdf=urdf, imu_position=(0, 0, 0), imu_rpy=(0, 0, 0))


@pytest.mark.parametrize(
    "extra",
    [
        link("world") + joint("free", "floating", "world", "body", (1, 2, 3)),
        link("base_footprint") + joint("up", "fixed", "base_footprint", "body", (0, 0, 0.3), (0, 0, 1)),
        limb("arm", "body", 6) + limb("lidar", "body", 1, "continuous"),
        fixed("foot0_sole", "foot0", (0, 0, -0.02)) + fixed("guard", "motor_d2_link", (0, 0, -0.3)),
    ],
    ids=["world", "footprint", "arm", "sole"],
)
def test_what_else_a_urdf_holds_changes_nothing(extra):
    config = Config(urdf=adding(GO1, extra))
    np.testing.assert_allclose(feet(config), feet(Config()), atol=1e-12)
    assert (config.description.base_link, config.foot_radius) == ("body", 0.02)


def test_feet_need_neither_a_name_nor_a_shape(caplog):
    for urdf, radius in ((GO1.replace("foot", "end"), 0.02), (GO1.replace(BALL, ""), 0)):
        config = Config(urdf=urdf)
        np.testing.assert_allclose(feet(config), feet(Config()), atol=1e-12)
        assert config.foot_radius == radius
    assert "set foot_radius" in caplog.text


def test_joints_without_limits_take_any_angle():
    for urdf in (GO1.replace("revolute", "continuous"), re.sub(r'(lower|upper)="[^"]*"', r'\1="0"', GO1)):
        assert np.all(np.abs(Config(urdf=urdf).legs[0].ranges_rad) == 2 * np.pi)


REFUSED = {
    "wheel_joint0 turns a wheel": adding(GO1, limb("wheel", "foot0", 1)),
    "tyre_joint0 turns a wheel": adding(GO1, limb("tyre", "foot0", 1, "continuous")),
    "3 legs of three revolute joints, not 4: the limb from motor_d0 has 5": adding(GO1, limb("ankle", "foot0", 2)),
    "6 legs": adding(GO1, limb("left", "body", 3) + limb("right", "body", 3)),
    "branches after motor_d1": adding(GO1, limb("rod", "motor_d1_link", 1)),
    "motor_d0 is prismatic": GO1.replace("revolute", "prismatic", 1),
    "motor_d0 mimics": GO1.replace("<axis", '<mimic joint="motor_b0"/><axis', 1),
    "0 legs": f"<robot>{link('box')}</robot>",
    "has no foot": Robot(links=Robot().links * [[1], [1], [1], [0]]).urdf,
    "x must point forward": Robot(links=Robot().links[..., [0, 2, 1]]).urdf,
    "its hip_x must be a number from": Robot(links=Robot().links * 1000).urdf,
    "so set mass": re.sub("<inertial>.*?</inertial>", "", GO1),
    "axis of zero length": GO1.replace('<axis xyz="1.0', '<axis xyz="0'),
    "origin xyz must be 3 numbers": GO1.replace("0.1881", "0,1881"),
    "origin rpy must be 3 numbers": GO1.replace('rpy="0.0', 'rpy="nan'),
    "two parents": adding(GO1, joint("rod", "fixed", "body", "foot0")),
    "one root link, but has body, spare": adding(GO1, link("spare")),
    "loop of joints": adding(GO1, fixed("a", "b") + fixed("b", "a")),
    "'nowhere', which is not one of the links": adding(GO1, fixed("a", "nowhere")),
    "two links are named body": adding(GO1, link("body")),
    "xacro file": adding(GO1, '<xacro:leg name="FR"/>'),
    "expand it first": GO1.replace("0.1881", "${hip_x}"),
    "not valid XML: no element found": GO1[:-9],
    "not valid XML": "<robot>\ud800",
    "<mujoco>, not <robot>": "<mujoco/>",
    "DOCTYPE": '<!DOCTYPE robot [<!ENTITY a "aaaa"><!ENTITY b "&a;&a;">]><robot name="&b;"/>',
    "over the limit": GO1 + " " * MAX_BYTES,
    "urdf absent.urdf: it cannot be read: No such file": "absent.urdf",
    "not a URL": "package://dog/dog.urdf",
    "only the node": "robot_description",
    "urdf must be text": 3,
}


@pytest.mark.parametrize("cause", REFUSED)
def test_what_is_not_a_quadrupeds_urdf_is_refused_in_one_line(cause):
    with pytest.raises(ConfigError, match=re.escape(cause)) as error:
        Estimator(urdf=REFUSED[cause])
    assert "\n" not in str(error.value) and len(str(error.value)) < 200


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_files_path_is_relative_to_the_settings(tmp_path, encoding):
    (tmp_path / "dog.urdf").write_text(GO1, encoding, newline="\r\n")
    (tmp_path / "dog.yaml").write_text("urdf: dog.urdf")
    assert make_configs(gather_settings(tmp_path / "dog.yaml", []))[1].joint_names == Robot.names


def test_the_nodes_keyword_is_not_a_path_and_srdf_is_not_a_typo(tmp_path):
    (tmp_path / "dog.yaml").write_text("urdf: robot_description")
    assert read_settings(tmp_path / "dog.yaml", "/") == {"urdf": "robot_description"}
    assert foreign_names(["srdf"], ["urdf"]) == ["srdf"]
