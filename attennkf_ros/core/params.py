"""The settings that compiled code reads. Those with a name of config.py are copied from there, which describes them."""

from attennkf_ros.core.compiler.records import Mat3, Record, Vec3
from attennkf_ros.core.maths.kinematics import Geometry


class Params(Record):
    geometry: Geometry
    imu_rotation: Mat3  # IMU to base, from imu_rpy
    contact_logit: float  # of contact_threshold
    ball_radius: float  # from the foot's centre to the ground, m

    imu_position: Vec3
    gyro_scale: Vec3
    joint_delay: float
    stride_scale: float
    compensate: bool
    remove_leg_give: bool
    level_floor: bool

    gyro_noise: float
    accel_noise: float
    gyro_roughness: float
    accel_roughness: float
    gyro_bias_walk: float
    accel_bias_walk: float
    accel_bias_sigma: float
    kinematics_noise: float
    foot_noise: float
    foot_vertical_share: float
    touchdown_noise: float
    touchdown_time: float
    slip_gain: float
    expected_slip_gain: float
    slip_time: float
