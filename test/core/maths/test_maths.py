import mujoco
import numba
import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import expm
from scipy.spatial.transform import Rotation

from attennkf_ros.core.maths import kinematics, lie
from attennkf_ros.core.maths.rotations import matrix_from_rpy, yaw_of
from attennkf_ros.robots.legs import geometry_record
from attennkf_ros.robots.profiles import PROFILES
from attennkf_ros.sim.body import Body, model_xml
from attennkf_ros.sim.robots import ROBOTS

vectors = st.tuples(*[st.floats(-3, 3)] * 3)
foot_and_jacobian = numba.njit(lambda g, leg, q: kinematics.foot_and_jacobian(g, leg, q))


@given(vectors, st.sampled_from([1, 1e-2, 1e-6]))
def test_exp_and_its_jacobian_match_the_matrix_exponential(w, size):
    w = tuple(size * x for x in w)
    twist = np.zeros((6, 6))
    twist[:3, :3], twist[:3, 3:] = np.cross(np.eye(3), w), np.eye(3)
    np.testing.assert_allclose(np.c_[lie.exp(w), lie.left_jacobian(w)], expm(twist)[:3], atol=1e-11)


@given(vectors)
def test_quaternion_gives_back_its_rotation(w):
    np.testing.assert_allclose(Rotation.from_quat(lie.quaternion_xyzw(lie.exp(w))).as_matrix(), lie.exp(w), atol=1e-12)


@given(vectors)
def test_roll_pitch_yaw_follow_the_urdf_convention(rpy):
    rotation = Rotation.from_euler("xyz", [rpy[0], rpy[1] / 2, rpy[2]])
    np.testing.assert_allclose(matrix_from_rpy(rpy[0], rpy[1] / 2, rpy[2]), rotation.as_matrix(), atol=1e-12)
    assert abs(yaw_of(*rotation.as_quat()) - rpy[2]) < 1e-9


@given(
    st.sampled_from(list(PROFILES)),
    st.integers(0, 3),
    st.tuples(st.floats(-0.8, 0.8), st.floats(-0.6, 3), st.floats(-2.7, -0.9)),
)
def test_kinematics_match_mujoco(robot, leg, q):
    model = mujoco.MjModel.from_xml_string(model_xml(Body(ROBOTS[robot], PROFILES[robot])))
    data, joints, site = mujoco.MjData(model), slice(6 + 3 * leg, 9 + 3 * leg), model.site(kinematics.LEGS[leg]).id
    data.qpos[1:][joints] = q
    mujoco.mj_forward(model, data)
    linear, angular = np.zeros((2, 3, model.nv))
    mujoco.mj_jacSite(model, data, linear, angular, site)

    foot, jacobian, axes = foot_and_jacobian(geometry_record(PROFILES[robot]), leg, q)
    np.testing.assert_allclose(foot, data.site_xpos[site], atol=1e-9)
    np.testing.assert_allclose(np.transpose(jacobian), linear[:, joints], atol=1e-9)
    np.testing.assert_allclose(kinematics.calf_rotation(axes, q), angular[:, joints] @ q, atol=1e-9)
    if abs(np.linalg.det(jacobian)) > 1e-4:
        np.testing.assert_allclose(
            kinematics.foot_force(jacobian, -linear[:, joints].T @ [3, -5, 40]), [3, -5, 40], atol=1e-6
        )
