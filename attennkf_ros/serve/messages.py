"""The DDS types that `serve` uses, as Unitree's SDKs and ROS 2 declare them, so that discovery matches ours to theirs.

They must hash as the SDKs' do. Their Cyclone DDS 0.10.2 asks for any type that differs, and crashes on one that has
the uint8 of later releases. What it calls uint8, they call byte.

Samples stay serialised: the cyclonedds package takes longer to decode one LowState than the estimator takes for a step.
"""

# mypy: disable-error-code="misc"

from typing import Any

from cyclonedds.idl import make_idl_struct, types
from cyclonedds.idl.types import array, float32, float64, int16, int32, sequence, uint16, uint32

from attennkf_ros.drivers.unitree import GO2_STATE
from attennkf_ros.live.link import ODOMETRY, SPORT_STATE, STATUS

byte = getattr(types, "byte", types.uint8)


def dds_type_name(kind: str) -> str:
    package, _, name = kind.split("/")
    return f"{package}::msg::dds_::{name}_"


def _struct(kind: str, /, **fields: Any) -> Any:
    return make_idl_struct(kind.rpartition("/")[2], dds_type_name(kind), fields)


def _each(kind: Any, names: str) -> dict[str, Any]:
    return dict.fromkeys(names.split(), kind)


def _wrap(cls: Any, data: bytes, **_: Any) -> Any:
    sample = cls.__new__(cls)
    sample.data = data
    return sample


def _serialised(struct: Any) -> Any:
    """The type, with samples that only hold their bytes, as `data`."""
    struct.deserialize, struct.serialize = classmethod(_wrap), lambda sample, **_: sample.data
    return struct


_IMU = _struct(
    "unitree_go/msg/IMUState",
    quaternion=array[float32, 4],
    **_each(array[float32, 3], "gyroscope accelerometer rpy"),
    temperature=byte,
)
_MOTOR = _struct(
    "unitree_go/msg/MotorState",
    mode=byte,
    **_each(float32, "q dq ddq tau_est q_raw dq_raw ddq_raw"),
    temperature=byte,
    lost=uint32,
    reserve=array[uint32, 2],
)
_BATTERY = _struct(
    "unitree_go/msg/BmsState",
    **_each(byte, "version_high version_low status soc"),
    current=int32,
    cycle=uint16,
    **_each(array[byte, 2], "bq_ntc mcu_ntc"),
    cell_vol=array[uint16, 15],
)
_LOW_STATE = _struct(
    GO2_STATE,
    head=array[byte, 2],
    **_each(byte, "level_flag frame_reserve"),
    **_each(array[uint32, 2], "sn version"),
    bandwidth=uint16,
    imu_state=_IMU,
    motor_state=array[_MOTOR, 20],
    bms_state=_BATTERY,
    **_each(array[int16, 4], "foot_force foot_force_est"),
    tick=uint32,
    wireless_remote=array[byte, 40],
    bit_flag=byte,
    adc_reel=float32,
    **_each(byte, "temperature_ntc1 temperature_ntc2"),
    **_each(float32, "power_v power_a"),
    fan_frequency=array[uint16, 4],
    **_each(uint32, "reserve crc"),
)
_SPORT_FIELDS = dict(
    stamp=_struct("unitree_go/msg/TimeSpec", sec=int32, nanosec=uint32),
    error_code=uint32,
    imu_state=_IMU,
    mode=byte,
    progress=float32,
    gait_type=byte,
    foot_raise_height=float32,
    position=array[float32, 3],
    body_height=float32,
    velocity=array[float32, 3],
    yaw_speed=float32,
    range_obstacle=array[float32, 4],
    foot_force=array[int16, 4],
    **_each(array[float32, 12], "foot_position_body foot_speed_body"),
)
_PATH: Any = array[_struct("unitree_go/msg/PathPoint", **_each(float32, "t_from_start x y yaw vx vy vyaw")), 10]

_VECTOR = _struct("geometry_msgs/msg/Vector3", **_each(float64, "x y z"))
_POSE = _struct(
    "geometry_msgs/msg/Pose",
    position=_struct("geometry_msgs/msg/Point", **_each(float64, "x y z")),
    orientation=_struct("geometry_msgs/msg/Quaternion", **_each(float64, "x y z w")),
)
_TWIST = _struct("geometry_msgs/msg/Twist", linear=_VECTOR, angular=_VECTOR)
_TIME = _struct("builtin_interfaces/msg/Time", sec=int32, nanosec=uint32)
_ODOMETRY = _struct(
    ODOMETRY,
    header=_struct("std_msgs/msg/Header", stamp=_TIME, frame_id=str),
    child_frame_id=str,
    pose=_struct("geometry_msgs/msg/PoseWithCovariance", pose=_POSE, covariance=array[float64, 36]),
    twist=_struct("geometry_msgs/msg/TwistWithCovariance", twist=_TWIST, covariance=array[float64, 36]),
)
_STATUS = _struct(
    STATUS,
    level=byte,
    **_each(str, "name message hardware_id"),
    values=sequence[_struct("diagnostic_msgs/msg/KeyValue", key=str, value=str)],
)

TYPES = {
    GO2_STATE: _serialised(_LOW_STATE),
    SPORT_STATE: _serialised(_struct(SPORT_STATE, **_SPORT_FIELDS, path_point=_PATH)),
    ODOMETRY: _serialised(_ODOMETRY),
    STATUS: _serialised(_STATUS),
}
ROS_SPORT_STATE = _serialised(_struct(SPORT_STATE, **_SPORT_FIELDS))  # Unitree's ROS message lacks the last field
NO_PATH = bytes(10 * 7 * 4)
