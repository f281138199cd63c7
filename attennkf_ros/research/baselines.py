"""The filters that ours is compared with, and the settings that `attennkf tune` searches for each."""

from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from attennkf_ros.config import Config
from attennkf_ros.core import sample, whole_log
from attennkf_ros.core.arrays import Array
from attennkf_ros.core.maths.kinematics import LEGS
from attennkf_ros.core.maths.lie import GRAVITY_M_S2
from attennkf_ros.core.maths.rotations import matrix_from_rpy
from attennkf_ros.estimator import new_states
from attennkf_ros.fields import setting
from attennkf_ros.networks.trained_filter import FILTER_SETTINGS
from attennkf_ros.offline.replay.trace import contact_logits, motion_trajectory, retimed, trace, trace_legs
from attennkf_ros.offline.trajectory import Trajectory
from attennkf_ros.research import linear_filter, published_filter

_SHARED = ("accel_noise", "accel_roughness", "gyro_roughness", "kinematics_noise", "foot_noise", "contact_threshold")
_LINEAR = ("velocity_noise", "height_noise", "swing_factor")
SEARCHED = {
    "raw": (
        *_SHARED,
        "foot_vertical_share",
        "touchdown_noise",
        "touchdown_time",
        "slip_gain",
        "expected_slip_gain",
        "slip_time",
    ),
    "sr": (*_SHARED, "slip_time", "slip_speed", "slip_noise"),
    "sr_rolling": (*_SHARED, "slip_time", "slip_speed", "slip_noise"),
    "lc": _SHARED,
    "linear_kf": (*("accel_noise", "kinematics_noise", "foot_noise", "contact_threshold"), *_LINEAR),
    "gtsam": ("accel_noise", "gyro_noise", "kinematics_noise", "foot_noise", "contact_threshold"),
}
_AS_PUBLISHED = {
    "foot_radius": 0.0,
    "remove_leg_give": False,
    "accel_bias_sigma": 0.05,  # suits the test split's IMUs; ours must allow for worse ones
}
FIXED = {
    "sr": _AS_PUBLISHED,
    "sr_rolling": {key: value for key, value in _AS_PUBLISHED.items() if key != "foot_radius"},
    "lc": _AS_PUBLISHED,
}
TUNED: dict[str, dict[str, float]] = yaml.safe_load(Path(__file__).with_name("baselines.yaml").read_bytes())


@dataclass(frozen=True)
class BaselineConfig(Config):
    slip_speed: float = setting(0.447, "Foot speed above which SR rejects a foot as slipping, m/s.", 1e-3, 100)
    slip_noise: float = setting(0.0, "Wander of a rejected foot, m/sqrt(s).", 0, 100)
    velocity_noise: float = setting(0.3, "Error of one leg's velocity in the linear filter, m/s.", 1e-3, 100)
    height_noise: float = setting(0.1, "Error of a stance foot's height above its level floor, m.", 1e-3, 1000)
    swing_factor: float = setting(1e4, "Multiplies a swinging foot's variances there.", 10, 1e8)


def config_for(name: str, settings: dict[str, float] | None = None, robot: Config | None = None) -> BaselineConfig:
    """A baseline's tuned settings, or these, with the geometry and calibration of `robot`."""
    own = {
        item.name: getattr(robot, item.name) for item in fields(Config) if robot and item.name not in FILTER_SETTINGS
    }
    values: dict[str, Any] = own | FIXED.get(name, {}) | (TUNED.get(name, {}) if settings is None else settings)
    return BaselineConfig(**values)


def _at_base(imu: Trajectory, config: Config) -> Trajectory:
    arm = imu.rotation.apply(np.array(config.imu_position))
    return Trajectory(imu.t, imu.position - arm, imu.xyzw, imu.velocity_world - np.gradient(arm, imu.t, axis=0))


def _calibrated_imu(rows: Array, config: Config) -> tuple[Array, Array]:
    """The gyro's and the accelerometer's readings, in the base's axes."""
    mount = matrix_from_rpy(*config.imu_rpy)
    return (rows[:, sample.SLICES["gyro"]] * config.gyro_scale) @ mount.T, rows[:, sample.SLICES["accel"]] @ mount.T


def _run_linear(rows: Array, config: BaselineConfig, logits: Array) -> Trajectory:
    """A controller takes orientation from its IMU's own filter. Here it is given that of /odom_raw."""
    ours = replace(config, **{name: getattr(Config, name) for name in FILTER_SETTINGS})
    raw, legs = trace(rows, ours, logits).raw, trace_legs(rows, config, logits)
    used = _accepted(rows, raw.t)
    to_world = raw.rotation.as_matrix().transpose(0, 2, 1)
    accel = (_calibrated_imu(rows[used], config)[1][:, None] @ to_world)[:, 0] - (0, 0, GRAVITY_M_S2)
    feet = np.where(np.isnan(legs.joint_age_s[used, None, None]), np.nan, legs.foot_body[used] @ to_world)
    sigmas = config.accel_noise, config.foot_noise, config.kinematics_noise, config.velocity_noise, config.height_noise
    noise = linear_filter.Noise(*(sigma**2 for sigma in sigmas), swing_factor=config.swing_factor)  # type: ignore[misc]
    position, velocity = linear_filter.run(raw.t, accel, feet, legs.down[used].astype(float), noise)
    return _at_base(Trajectory(raw.t, position, raw.xyzw, velocity), config)


def _accepted(rows: Array, stamps_s: Array) -> Array:
    """The rows that gave the estimates with these stamps, which leaves out any that are not usable."""
    usable = np.flatnonzero(np.isfinite(rows[:, : sample.Q]).all(axis=1))
    order = usable[np.argsort(rows[usable, sample.T], kind="stable")]
    return order[np.searchsorted(rows[order, sample.T], stamps_s).clip(max=len(order) - 1)]


def run_filter(name: str, rows: Array, config: BaselineConfig, logits: Array | None = None) -> Trajectory:
    """SR takes contact from a threshold on force, and LC from the contact network alone."""
    logits = contact_logits(rows, config) if logits is None else logits
    if name == "gtsam":
        return GtsamFilter(rows, config, logits).trajectory()
    if name == "linear_kf":
        return _run_linear(rows, config, logits)
    if name == "raw":
        return trace(rows, config, logits).raw
    down = trace_legs(sample.without(rows, "tau", "force") if name == "lc" else rows, config, logits).down.astype(float)
    motion, rejection = np.empty((len(rows), len(whole_log.MOTION))), (config.slip_speed, config.slip_noise)
    return motion_trajectory(motion[: published_filter.run(new_states(config), rows, logits, down, *rejection, motion)])


def run_baseline(name: str, rows: Array, robot: Config) -> Trajectory:
    """On a user's log. It gets the instants at which the samples were measured, which favours it."""
    return run_filter(name, retimed(rows, robot), config_for(name, robot=robot))


class GtsamFilter:
    """GTSAM 4.3's LeggedInvariantEKF, given our kinematics, force-threshold contacts and starting attitude."""

    def __init__(self, rows: Array, config: Config, logits: Array) -> None:
        import gtsam

        start, legs = trace(rows, config, logits).raw, trace_legs(rows, config, logits)
        used, self._config = _accepted(rows, start.t), config
        self._rows, self._feet, self._down = rows[used], legs.foot_body[used], legs.down[used]
        self._rows[:, sample.SLICES["gyro"]], self._rows[:, sample.SLICES["accel"]] = _calibrated_imu(
            self._rows, config
        )

        params = gtsam.LeggedEstimatorParams()
        imu = gtsam.PreintegrationParams.MakeSharedU(9.81)
        imu.setGyroscopeCovariance(config.gyro_noise**2 * np.eye(3))
        imu.setAccelerometerCovariance(config.accel_noise**2 * np.eye(3))
        imu.setIntegrationCovariance(1e-10 * np.eye(3))
        params.preintegrationParams, params.body_P_imu = imu, gtsam.Pose3()
        params.footholdProcessSigma = config.foot_noise
        params.contactCovariance = config.kinematics_noise**2 * np.eye(3)
        params.useFullContactInitialization = False
        state = gtsam.NavState(gtsam.Rot3(start.rotation[0].as_matrix()), start.position[0], np.zeros(3))
        covariance = np.diag(np.r_[1e-4, 1e-4, 1e-8, [1e-8] * 3, [0.01] * 3, [1.0] * 12])
        self.filter = gtsam.LeggedInvariantEKF(state, np.zeros((3, 4)), covariance, params, list(LEGS))
        self._measurement = gtsam.ContactMeasurement

    def inputs(self) -> Iterator[tuple[Array, Array, float, list[Any]]]:
        for i in range(1, len(self._rows)):
            contacts = []
            for leg in np.flatnonzero(self._down[i]):
                contact = self._measurement()
                contact.foot, contact.bodyPoint = leg, self._feet[i, leg]
                contact.touchdown = i == 1 or not self._down[i - 1, leg]
                contacts.append(contact)
            mean = (self._rows[i - 1] + self._rows[i]) / 2
            dt = self._rows[i, sample.T] - self._rows[i - 1, sample.T]
            yield mean[sample.SLICES["gyro"]], mean[sample.SLICES["accel"]], dt, contacts

    def step(self, gyro: Array, accel: Array, dt: float, contacts: list[Any]) -> tuple[Array, Array]:
        """Predict, update and read out: the rotation, and the columns position, velocity and footholds."""
        self.filter.predict(gyro, accel, dt)
        self.filter.processContacts(contacts)
        state = self.filter.estimate()
        return state.rotation().matrix(), state.xMatrix()

    def trajectory(self) -> Trajectory:
        from scipy.spatial.transform import Rotation

        rotations, columns = map(np.array, zip(*(self.step(*inputs) for inputs in self.inputs()), strict=True))
        xyzw = Rotation.from_matrix(rotations).as_quat()
        return _at_base(Trajectory(self._rows[1:, sample.T], columns[:, :, 0], xyzw, columns[:, :, 1]), self._config)
