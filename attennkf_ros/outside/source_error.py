"""How a source errs. Its error wanders, so many poses in a row say little more than one.

In x, y, z and yaw alike, a pose is the truth + sigma * n + white noise. `sigma` is what the source states, n is a
Gauss-Markov process of unit variance, and the white noise is what its steps show. The filters hold n as states.
"""

import math
from typing import NamedTuple

import numpy as np

from attennkf_ros.core.arrays import Array
from attennkf_ros.core.outside.history import OdomSample

# Sigmas of x, y, z in m and of yaw in rad. LiDAR odometry states millimetres, yet its map wanders by centimetres.
LEAST_SIGMA = np.array([0.03, 0.03, 0.03, 0.01])
LEAST_NOISE = np.array([0.01, 0.01, 0.01, 0.005])
CORRELATION_S = 30.0  # between a particle filter's seconds and a GPS's minutes
GATE = 25.0  # chi-squared


class Pose(NamedTuple):
    odom: OdomSample  # /odom at its instant
    values: Array  # x, y, z, and the yaw of the odom frame, in the levelled map. NaN where the source does not say.
    sigmas: Array  # of the wandering error
    noise: Array  # sigmas of the white error


def propagate_error(x: Array, P: Array, states: slice, dt: float, before: Array, after: Array) -> None:
    """Let n move on, from one pose's sigmas to another's. A source that changes its sigma has changed its error too."""
    kept = math.exp(-max(dt, 0.0) / CORRELATION_S) * np.minimum(before / after, after / before)
    x[states] *= kept
    P[states] *= kept[:, None]
    P[:, states] *= kept
    P[states, states] += np.diag(1 - kept**2)


def update(x: Array, P: Array, H: Array, innovation: Array, noise: Array) -> bool:
    """A Kalman update in place, by the rows that are not NaN. False, with nothing changed, if they are too far off."""
    known = ~np.isnan(innovation)
    H, innovation = H[known], innovation[known]
    HP = H @ P
    information = np.linalg.inv(HP @ H.T + np.diag(noise[known] ** 2))
    if innovation @ information @ innovation > GATE:
        return False
    x += HP.T @ information @ innovation
    P -= HP.T @ information @ HP
    P[:] = (P + P.T) / 2
    return True
