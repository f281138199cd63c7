"""The constants that are calibrated, and how a fitted correction to each becomes a setting.

The tape measure, `calibrate` and the report's findings all go through here.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from attennkf_ros.config import Config
from attennkf_ros.core.arrays import Array
from attennkf_ros.core.maths.rotations import matrix_from_rpy

BLOCKS = 8  # of the jackknife: errors are correlated within seconds, so whole stretches are left out
# A correction counts as observed when its standard error is below this. Each costs about 0.5 % of the distance.
USEFUL_SIGMA = {"gyro_scale": 0.003, "stride_scale": 0.005, "imu_rpy": np.radians(0.25), "joint_delay": 0.0015}
CLEAR_SIGMAS = 3.0  # a correction this large is observed whatever its error
MAX_JOINT_DELAY_S = 0.05  # the setting's limit
MAX_SENSOR_SCALE_ERROR = 0.08  # MEMS data sheets allow about 3 %. Much more is the driver's, and affects every axis.


@dataclass(frozen=True)
class Correction:
    """To one setting: a scale's factor less one, a rotation vector in the base frame (rad), or a delay (s)."""

    setting: str
    value: Any
    sigma: Any  # its standard error; zero for a single measurement, whose error is not known

    @property
    def observed(self) -> Array:
        """For each component."""
        return np.atleast_1d(self.sigma < np.maximum(USEFUL_SIGMA[self.setting], np.abs(self.value) / CLEAR_SIGMAS))

    def applied_to(self, config: Config) -> dict[str, Any]:
        """The new setting. Components that were not observed keep their values."""
        if not self.observed.any():
            return {}
        if self.setting == "imu_rpy":
            turn = Rotation.from_rotvec(np.where(self.observed, self.value, 0))
            new = (turn * Rotation.from_euler("xyz", config.imu_rpy)).as_euler("xyz")
        elif self.setting == "joint_delay":
            new = np.clip(config.joint_delay + self.value, -MAX_JOINT_DELAY_S, MAX_JOINT_DELAY_S)
        elif self.setting == "gyro_scale":
            upward = np.abs(matrix_from_rpy(*config.imu_rpy)[2])
            axes = (upward == upward.max()) | (abs(self.value) > MAX_SENSOR_SCALE_ERROR)
            new = np.clip(np.where(axes, 1 + self.value, 1) * config.gyro_scale, 0.5, 2)
        else:
            new = np.clip(config.stride_scale * (1 + self.value), 0.5, 2)
        return {self.setting: (np.round(new, 4) + 0.0).tolist()}

    def note(self, config: Config) -> str:
        if not self.observed.any():
            note = f"{self.setting}: not observable from this walk, so left as it was"
            if np.ndim(self.value) or not np.isfinite(self.sigma):
                return note
            return f"{note}; the fit's correction was {self.value:.4f} (standard error {self.sigma:.2g})"
        sigma = np.atleast_1d(self.sigma)[self.observed].max()
        note = f"{self.setting}: {self.applied_to(config)[self.setting]} (standard error {sigma:.2g})"
        unseen = ", ".join(axis for axis, seen in zip("xyz", self.observed, strict=False) if not seen)
        return f"{note}; not observable about {unseen}, which is left as it was" if unseen else note


def standard_errors(jacobian: Array, residual: Array, prior_information: Array) -> Array:
    """The larger of the block jackknife's and that of least squares. Residuals are in units of their noise."""
    information = jacobian.T @ jacobian + np.diag(prior_information)
    shifts = [
        np.linalg.solve(information - j.T @ j, j.T @ r)
        for j, r in zip(np.array_split(jacobian, BLOCKS), np.array_split(residual, BLOCKS), strict=True)
    ]
    least_squares = np.diag(np.linalg.inv(information)) * max(residual.var(), 0.1)
    return np.sqrt(np.maximum((BLOCKS - 1) * np.var(shifts, axis=0), least_squares))
