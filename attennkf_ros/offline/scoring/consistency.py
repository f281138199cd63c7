"""Whether the error stays inside the published bound while the status is OK."""

from dataclasses import dataclass

import numpy as np

from attennkf_ros.core import output
from attennkf_ros.core.arrays import Array
from attennkf_ros.offline.trajectory import Trajectory, turned

SETTLED_S = 1.0  # twice as long as the estimator settles
HOLE_MARGIN_S = 0.05  # a smoothed velocity reaches this far into a hole
MAX_REFERENCE_PERIOD_S = 0.035  # a slower one misses the sway within a stride, so it is not interpolated
GRID_S = 0.0213  # keeps time with no gait and no burst
VARIANCES = np.r_[output.POSE_COVARIANCE + 7 * np.r_[0, 1, 2, 5], output.TWIST_COVARIANCE + 7 * np.arange(3)]


@dataclass(frozen=True)
class Honesty:
    ok_share: float  # of the time, once settled
    wrong_share: float  # of the time: OK, with an axis of position or velocity, or yaw, beyond three sigmas
    sigma: Array  # medians for position, yaw and velocity
    error: Array  # and their root mean square errors


def errors_and_variances(rows: Array, truth: Trajectory, block: int = output.CORRECTED) -> tuple[Array, Array]:
    """Of x, y, z, yaw and the body's velocity. The two are aligned in position and yaw at the first row."""
    ours = Trajectory.from_estimates(rows, block)
    true = truth.at(ours.t)
    yaw_gap = np.unwrap(ours.yaw - true.yaw)
    moved = turned(true.position - true.position[0], np.full(len(rows), yaw_gap[0]))
    errors = np.c_[ours.position - ours.position[0] - moved, yaw_gap - yaw_gap[0]]
    return np.c_[errors, ours.velocity_body - true.velocity_body], rows[:, block + VARIANCES]


def compared(estimates: Array, truth: Trajectory, block: int = output.CORRECTED) -> tuple[Array, Array, Array, Array]:
    """Instants, whether the status is OK at each, and the errors and variances. A slow reference judges no velocity."""
    t, is_slow = estimates[:, output.T], np.median(np.diff(truth.t)) > MAX_REFERENCE_PERIOD_S
    start, stop = max(t[0], truth.t[0]), min(t[-1], truth.t[-1])
    instants = truth.t[(truth.t >= start) & (truth.t < stop)] if is_slow else np.arange(start, stop, GRID_S)
    picked = np.searchsorted(t, instants)
    picked = picked[~truth.has_hole(t[picked] - HOLE_MARGIN_S, t[picked] + HOLE_MARGIN_S)]
    rows = estimates[picked, : block + output.BLOCK]
    if not len(rows):
        return np.empty(0), np.empty(0, bool), np.empty((0, len(VARIANCES))), np.empty((0, len(VARIANCES)))
    errors, variances = errors_and_variances(rows, truth, block)
    if is_slow:
        errors[:, 4:] = np.nan
    return rows[:, output.T], rows[:, output.FLAGS] == 0, errors, variances


def judge(estimates: Array, truth: Trajectory, block: int = output.CORRECTED) -> Honesty:
    """The two are aligned in position and yaw at their first common instant."""
    t, ok, errors, variances = compared(estimates, truth, block)
    groups = [0, 3, 4]
    return Honesty(
        ok_share=float(ok[t > estimates[0, output.T] + SETTLED_S].mean()),
        wrong_share=float((ok & (errors**2 > 9 * variances).any(axis=1)).mean()),
        sigma=np.median(np.add.reduceat(variances, groups, axis=1), axis=0) ** 0.5,
        error=np.add.reduceat(errors**2, groups, axis=1).mean(axis=0) ** 0.5,
    )
