"""The filters that ours is compared with, and the settings that `attennkf tune` searches for each."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from attennkf_ros.config import Config
from attennkf_ros.core import offline, sample
from attennkf_ros.core.compiler.jit import Array
from attennkf_ros.core.maths.kinematics import LEGS
from attennkf_ros.estimator import new_states
from attennkf_ros.study import published_filter
from attennkf_ros.support.fields import setting
from attennkf_ros.tools.trace import contact_logits, motion_trajectory, trace, trace_legs
from attennkf_ros.tools.trajectory import Trajectory

_SHARED = ("accel_noise", "accel_roughness", "gyro_roughness", "kinematics_noise", "foot_noise", "contact_threshold")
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
    "lc": _SHARED,
    "gtsam": ("accel_noise", "gyro_noise", "kinematics_noise", "foot_noise", "contact_threshold"),
}
_AS_PUBLISHED = {
    "foot_radius": 0.0,
    "remove_leg_give": False,
    "accel_bias_sigma": 0.05,  # suits the test split's IMUs; ours must allow for worse ones
}
FIXED = {"raw": {}, "sr": _AS_PUBLISHED, "lc": _AS_PUBLISHED, "gtsam": {}}
TUNED: dict[str, dict[str, float]] = yaml.safe_load(Path(__file__).with_name("baselines.yaml").read_bytes())


@dataclass(frozen=True)
class BaselineConfig(Config):
    slip_speed: float = setting(0.447, "Foot speed above which SR rejects a foot as slipping, m/s.", 1e-3, 100)
    slip_noise: float = setting(0.0, "Wander of a rejected foot, m/sqrt(s).", 0, 100)


def config_for(name: str, settings: dict[str, float] | None = None) -> BaselineConfig:
    values: dict[str, Any] = {**FIXED[name], **(TUNED.get(name, {}) if settings is None else settings)}
    return BaselineConfig(**values)


def run_filter(name: str, rows: Array, config: BaselineConfig, logits: Array | None = None) -> Trajectory:
    """SR takes contact from a threshold on force, and LC from the contact network alone."""
    logits = contact_logits(rows, config) if logits is None else logits
    if name == "gtsam":
        return GtsamFilter(rows, config, logits).trajectory()
    if name == "raw":
        return trace(rows, config, logits).raw
    down = trace_legs(sample.without(rows, "tau", "force") if name == "lc" else rows, config, logits).down.astype(float)
    motion, rejection = np.empty((len(rows), len(offline.MOTION))), (config.slip_speed, config.slip_noise)
    return motion_trajectory(motion[: published_filter.run(new_states(config), rows, logits, down, *rejection, motion)])


class GtsamFilter:
    """GTSAM 4.3's LeggedInvariantEKF, given our kinematics, force-threshold contacts and starting attitude."""

    def __init__(self, rows: Array, config: Config, logits: Array) -> None:
        import gtsam

        start = trace(rows[:2000], config, logits).raw
        legs = trace_legs(rows, config, logits)
        first = int(np.searchsorted(rows[:, sample.T], start.t[0]))
        self._rows, self._feet, self._down = rows[first:], legs.foot_body[first:], legs.down[first:]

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
        return Trajectory(self._rows[1:, sample.T], columns[:, :, 0], xyzw, columns[:, :, 1])
