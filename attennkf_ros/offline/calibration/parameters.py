"""The constants that are calibrated, and how a fitted correction to each becomes a setting.

The tape measure, `calibrate` and the report's findings all go through here.
"""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from attennkf_ros.config import Config
from attennkf_ros.core.arrays import Array

BLOCKS = 8  # of the jackknife: errors are correlated within seconds, so whole stretches are left out
# A correction counts as observed when its standard error is below this. Each costs about 0.5 % of the distance.
USEFUL_SIGMA = {
    "gyro_scale": 0.003,
    "gyro_yaw_bias": 0.001,
    "stride_scale": 0.015,
    "imu_rpy": np.radians(0.25),
    "joint_delay": 0.0015,
}
SIGNIFICANT_SIGMAS = 2.0  # a smaller correction may be the fit's own error
CLEAR_SIGMAS = 3.0  # a correction this large is observed whatever its error
LIMITS = {item.name: (item.metadata["low"], item.metadata["high"]) for item in fields(Config)}
MAX_STRIDE_ERROR = 0.2  # more is a wrong measurement or a wrong profile
GO1_STRIDE_ERROR = 0.045  # two recorded Go1s are off by 2 to 4 %, and a Go2 that is taken for one by 6 to 9 %


@dataclass(frozen=True)
class Correction:
    """To one setting: a scale's factor less one, a rotation vector in the base frame (rad), or what to add."""

    setting: str
    value: Any
    sigma: Any  # its standard error; zero for a single measurement, whose error is not known

    @property
    def observed(self) -> Array:
        """For each component."""
        return np.atleast_1d(self.sigma < np.maximum(USEFUL_SIGMA[self.setting], np.abs(self.value) / CLEAR_SIGMAS))

    @property
    def significant(self) -> Array:
        """For each component."""
        return self.observed & (np.abs(self.value) >= SIGNIFICANT_SIGMAS * self.sigma)

    def applied_to(self, config: Config) -> dict[str, Any]:
        """The new setting, if there is one. Components that are not significant keep their values."""
        if not self.significant.any():
            return {}
        old = np.array(getattr(config, self.setting))
        if self.setting == "imu_rpy":
            turn = Rotation.from_rotvec(np.where(self.significant, self.value, 0))
            new = (turn * Rotation.from_euler("xyz", old)).as_euler("xyz")
        elif self.setting == "stride_scale":  # shrunk, since it varies from run to run: the non-negative garrote
            new = old * (1 + self.value - (SIGNIFICANT_SIGMAS * self.sigma) ** 2 / (self.value or 1.0))
        else:
            new = old * (1 + self.value) if self.setting == "gyro_scale" else old + self.value
        return {self.setting: (np.round(np.clip(new, *LIMITS[self.setting]), 4) + 0.0).tolist()}

    def note(self, config: Config, is_kept: bool) -> str:
        if not np.isfinite(self.sigma).all():
            return f"{self.setting}: left as it was, since the walking does not show it"
        error = f"(standard error {np.max(self.sigma):.2g})"
        if is_kept:
            return f"{self.setting}: {self.applied_to(config)[self.setting]} {error}"
        why = "gains too little on held-out walking" if self.significant.any() else "is not significant"
        return f"{self.setting}: left as it was, since a correction of {np.round(self.value, 4).tolist()} {error} {why}"


def pooled(corrections: list[Correction]) -> Correction:
    """The weighted mean over several walks. Its standard error grows if they disagree."""
    values, weights = np.array([each.value for each in corrections]), np.array([each.sigma**-2 for each in corrections])
    mean = (weights * values).sum(axis=0) / weights.sum(axis=0)
    scatter = (weights * (values - mean) ** 2).sum(axis=0) / max(len(values) - 1, 1)
    return Correction(corrections[0].setting, mean, np.sqrt(np.maximum(scatter, 1) / weights.sum(axis=0)))


def robot_in_doubt(given: Mapping[str, Any], stride_scale: float) -> str:
    """A question, if the default geometry needs a stride that no Go1 has. A log does not say which robot made it."""
    if given.keys() & {"robot", "urdf"} or abs(stride_scale - 1) < GO1_STRIDE_ERROR:
        return ""
    return "Is this robot a Go1? It was taken for one. Name it with `--robot`, such as `--robot go2` or `--robot go1`."


def standard_errors(jacobian: Array, residual: Array, prior_information: Array) -> Array:
    """The larger of the block jackknife's and that of least squares. Residuals are in units of their noise."""
    information = jacobian.T @ jacobian + np.diag(prior_information)
    shifts = [
        np.linalg.solve(information - j.T @ j, j.T @ r)
        for j, r in zip(np.array_split(jacobian, BLOCKS), np.array_split(residual, BLOCKS), strict=True)
    ]
    least_squares = np.diag(np.linalg.inv(information)) * max(residual.var(), 0.1)
    return np.sqrt(np.maximum((BLOCKS - 1) * np.var(shifts, axis=0), least_squares))
