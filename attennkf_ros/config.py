"""Every setting, with its default, help and limits: the one source for ROS parameters, YAML and the CLI."""

import logging
from collections.abc import Mapping
from dataclasses import InitVar, dataclass, fields, replace
from functools import cache
from typing import Any

from attennkf_ros.core.maths.kinematics import JOINTS
from attennkf_ros.errors import ConfigError
from attennkf_ros.fields import check_fields, check_names, checked, setting
from attennkf_ros.robots.legs import DIMENSIONS, Leg, size_of, unitree_legs
from attennkf_ros.robots.profiles import PROFILES
from attennkf_ros.robots.urdf import Urdf, name_of, read_urdf

Triple = tuple[float, float, float]
ZEROS = (0.0, 0.0, 0.0)
RETIRED = ("slip_speed", "slip_noise")  # stored files may still set them
SOURCES = ("topics", "low_state", "high_state")


@dataclass(frozen=True)
class Config:
    """Settings of the estimator. SI units."""

    robot: str = setting("go1", "Geometry profile. A fine-tuned model fits only its own robot.", choices=PROFILES)
    urdf: str = setting("", "A URDF file to use in the profile's place. For the node, robot_description takes that.")
    hip_x: float = setting(None, "Hip joint ahead of the base, m.", 0.02, 1)
    hip_y: float = setting(None, "Hip joint beside the base, m.", 0, 0.5)
    thigh_offset: float = setting(None, "Thigh outboard of the hip joint, m.", 0, 0.5)
    thigh_length: float = setting(None, "Thigh length, m.", 0.02, 1)
    calf_length: float = setting(None, "Knee to the foot's centre, m.", 0.02, 1)
    foot_radius: float = setting(None, "Radius on which the foot rolls, m.", 0, 0.1)
    mass: float = setting(None, "Total mass, kg; scales contact evidence from torque.", 1, 200)

    imu_position: Triple = setting(None, "The IMU in the base frame, m.", -1, 1, like=ZEROS)
    imu_rpy: Triple = setting(None, "The IMU's roll, pitch and yaw in the base frame, rad.", -6.3, 6.3, like=ZEROS)
    gyro_scale: Triple = setting((1.0, 1.0, 1.0), "Multiplies the gyro's readings.", 0.5, 2)
    gyro_yaw_bias: float = setting(0.0, "The gyro's bias about the base's z until rest shows it, rad/s.", -0.05, 0.05)
    joint_delay: float = setting(
        0.0, "How much older joint angles are than IMU data of the same stamp, s.", -0.05, 0.05
    )
    stride_scale: float = setting(1.0, "Multiplies the horizontal distance walked, and the velocity.", 0.5, 2)

    compensate: bool = setting(True, "Apply AttenNC. When false, /odom equals /odom_raw.")
    compensator_model: str = setting(
        "", "AttenNC's ONNX file; empty for the shipped one. It brings its noise settings."
    )
    contact_model: str = setting("", "The contact estimator's ONNX file; empty for the shipped one.")
    remove_leg_give: bool = setting(True, "Estimate leg compliance from force or torque, and remove its effect.")
    level_floor: bool = setting(False, "Hold the feet of /odom at one height. Wrong on stairs. Needs compensate.")
    apply_learned: bool = setting(True, "Calibrate /odom online from an outside pose. If false, it can only be saved.")
    pose_time_offset: float = setting(0.0, "Added to an outside pose's stamp, s.", -4e9, 4e9)

    gyro_noise: float = setting(4e-4, "Gyro noise, rad/s/sqrt(Hz).", 1e-6, 1)
    accel_noise: float = setting(0.07, "Accelerometer noise, m/s^2/sqrt(Hz).", 1e-5, 10)
    gyro_roughness: float = setting(0.2, "Share of the gyro's change between samples that is noise.", 0, 100)
    accel_roughness: float = setting(0.45, "Share of the accelerometer's change between samples that is noise.", 0, 100)
    gyro_bias_walk: float = setting(1e-5, "Gyro bias random walk, rad/s/sqrt(s).", 0, 1)
    accel_bias_walk: float = setting(1e-3, "Accelerometer bias random walk, m/s^2/sqrt(s).", 0, 1)
    accel_bias_sigma: float = setting(0.1, "Likely size of the accelerometer's bias at start-up, m/s^2.", 1e-3, 2)
    kinematics_noise: float = setting(0.0025, "Error of a foot position from the joint angles, m.", 1e-5, 1)
    foot_noise: float = setting(0.0018, "Wander of a planted foot, m/sqrt(s).", 1e-5, 10)
    foot_vertical_share: float = setting(0.19, "A foot's vertical wander over its horizontal wander.", 0.01, 100)
    touchdown_noise: float = setting(0.029, "Extra wander of a foot that has just landed, m/sqrt(s).", 0, 10)
    touchdown_time: float = setting(0.095, "Time constant with which that fades, s.", 1e-3, 1)
    slip_gain: float = setting(0.25, "Extra wander per unit of foot speed, sqrt(s).", 0, 100)
    expected_slip_gain: float = setting(0.15, "Vertical wander per unit of expected sinking, sqrt(s).", 0, 100)
    slip_time: float = setting(0.0038, "Time constant of the foot speed that judges slip, s.", 0, 1)
    contact_threshold: float = setting(0.53, "Contact probability above which a foot is down.", 0.01, 0.99)

    # Not a setting. dataclasses.replace hands every field back as if the user had given it, and this with them.
    _supplied: InitVar[Mapping[str, Any] | None] = None

    def __post_init__(self, _supplied: Mapping[str, Any] | None) -> None:
        values, before = vars(self), _supplied or {}
        # By identity, because a value that the user gives counts even if it equals the last robot's.
        blanks = [item.name for item in fields(self) if item.default is None]
        unset = [name for name in blanks if values[name] is None or values[name] is before.get(name)]
        urdf = read_urdf(self.urdf) if self.urdf and isinstance(self.urdf, str) else None
        profile = {"imu_position": ZEROS, "imu_rpy": ZEROS} | PROFILES.get(str(self.robot).lower(), {})
        described = self._from_urdf(urdf, unset) if urdf else profile
        values.update({name: described.get(name) for name in unset})
        check_fields(self)
        values.update(_supplied={name: values[name] for name in unset}, _description=urdf)

    def _from_urdf(self, urdf: Urdf, unset: list[str]) -> Mapping[str, Any]:
        source = name_of(self.urdf)
        for name in DIMENSIONS:
            if name not in unset and getattr(self, name) != urdf.settings[name]:
                raise ConfigError(f"{name} cannot be set, because {source} gives the legs; change it there")
        for item in (item for item in fields(self) if item.name in unset):
            if item.name not in urdf.settings:
                raise ConfigError(f"{source}: {urdf.notes[item.name]}")
            checked(item, urdf.settings[item.name], f"{source}: its {item.name}")
            if item.name in urdf.notes:
                _warn_once(f"{source}: {urdf.notes[item.name]}")
        return urdf.settings

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state | state["_supplied"])  # pickle does not keep a float's identity

    @property
    def description(self) -> Urdf | None:
        """What `urdf` held when these settings were made."""
        return vars(self)["_description"]

    @property
    def ball_radius(self) -> float:
        """From the foot's centre to the ground, m. It is `foot_radius`, unless that is a profile's effective one."""
        from_profile = "foot_radius" in vars(self)["_supplied"] and not self.description
        return PROFILES[self.robot].get("ball_radius", self.foot_radius) if from_profile else self.foot_radius

    @property
    def simulated(self) -> "Config":
        """For a simulator, whose rigid feet roll on their ball. A `foot_radius` that was set stays."""
        return replace(self, foot_radius=self.ball_radius)

    @property
    def size(self) -> float:
        return size_of(vars(self))

    @property
    def legs(self) -> tuple[Leg, ...]:
        return self.description.legs if self.description else unitree_legs(vars(self))


@dataclass(frozen=True)
class InputConfig:
    """How a driver's messages are read, live or from a bag."""

    source: str = setting("topics", "topics (Imu and JointState), or Unitree's LowState or HighState.", choices=SOURCES)
    imu_topic: str = setting("/imu", "sensor_msgs/Imu. Unless set, this and the next are in the node's namespace.")
    joint_states_topic: str = setting("/joint_states", "sensor_msgs/JointState; velocity and effort may be empty.")
    state_topic: str = setting("", "LowState or HighState topic; empty for /low_state or /high_state.")
    force_topic: str = setting("", "Optional std_msgs array of four foot forces in any unit, FR FL RR RL.")
    contact_topic: str = setting("", "Optional std_msgs array of four contact flags, FR FL RR RL.")
    joint_names: tuple[str, ...] = setting(
        tuple(f"{joint}_joint" for joint in JOINTS),
        "Your names for these joints. The snt-arg and legged_control names are known too.",
    )

    def __post_init__(self) -> None:
        check_fields(self)
        if len({name.lower() for name in self.joint_names}) < len(JOINTS):
            raise ConfigError("joint_names must be 12 different names")


@dataclass(frozen=True)
class NodeConfig:
    """What the node publishes."""

    odom_topic: str = setting("odom", "The odometry's topic; change it to run beside a controller that has its own.")
    sport_state_topic: str = setting("~/sportmodestate", "unitree_go/SportModeState; empty for none.")
    sport_state_velocity: str = setting("world", "The frame of its velocity.", choices=("world", "body"))
    odom_frame: str = setting("odom", "The world-fixed frame.")
    base_link_frame: str = setting("base_link", "The trunk's frame; the official URDF calls it base.")
    footprint_frame: str = setting("", "If set, a planar frame between those two, such as base_footprint for Nav2.")
    publish_tf: bool = setting(True, "Broadcast odom_frame -> base_link_frame. Can be changed while running.")
    pose_topic: str = setting("", "An outside pose, from SLAM, motion capture or GPS, to fuse into /odom_map.")
    pose_child_frame: str = setting("", "What that is the pose of; empty for the message's child frame, or the base.")
    map_frame: str = setting("map", "The frame of that pose, with z up.")
    publish_map_tf: bool = setting(False, "Broadcast map_frame -> odom_frame, unless another node does.")
    sensor_timeout: float = setting(0.08, "Silence after which /odom_status turns to error, s.", 0.01, 10)

    def __post_init__(self) -> None:
        check_fields(self)
        topics = [self.odom_topic, self.sport_state_topic, "odom_raw", "odom_world_twist", "odom_map", "odom_status"]
        if not self.odom_topic or len({topic.lstrip("/") for topic in topics}) < len(topics):
            raise ConfigError(f"odom_topic and sport_state_topic must be names of their own, not {topics[:2]}")
        frames = self.odom_frame, self.base_link_frame
        if frames[0] == frames[1] or any(frame[:1] in ("", "/") for frame in frames):
            raise ConfigError(f"odom_frame and base_link_frame must be two names with no leading slash, not {frames}")
        if self.footprint_frame in frames or self.footprint_frame.startswith("/"):
            raise ConfigError(f"footprint_frame must be a third name with no leading slash, not {self.footprint_frame}")
        if self.pose_topic and (self.map_frame[:1] in ("", "/") or self.map_frame in frames):
            raise ConfigError(f"map_frame must be a name of its own with no leading slash, not {self.map_frame!r}")


GROUPS = (Config, InputConfig, NodeConfig)


def without_retired(values: Mapping[str, Any]) -> dict[str, Any]:
    for name in values.keys() & RETIRED:
        _warn_once(f"{name} is ignored: slip_gain alone now distrusts a slipping foot")
    return {name: value for name, value in values.items() if name not in RETIRED}


@cache
def _warn_once(text: str) -> None:
    logging.getLogger(__name__).warning(text)


def make_configs(values: Mapping[str, Any]) -> tuple[Config, InputConfig, NodeConfig]:
    """Sort flat settings into their groups. A name that belongs to none is an error."""
    check_names(without_retired(values), [item.name for group in GROUPS for item in fields(group)] + ["use_sim_time"])
    estimator, inputs, node = ({f.name: values[f.name] for f in fields(g) if f.name in values} for g in GROUPS)
    config = Config(**estimator)
    if config.description:
        inputs.setdefault("joint_names", config.description.joint_names)
        node.setdefault("base_link_frame", config.description.base_link)
    return config, InputConfig(**inputs), NodeConfig(**node)
