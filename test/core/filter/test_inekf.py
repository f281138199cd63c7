"""The structured filter against a plain dense one, written from the equations."""

import numba
import numpy as np
import pytest
from scipy.linalg import block_diag, expm

from attennkf_ros.core.compiler.records import blank
from attennkf_ros.core.filter import inekf

G = np.array([0, 0, -9.81])
DENSITY = inekf.Noise(1e-4, 1e-2, 1e-8, 1e-6)


def hat(v):
    return np.cross(np.eye(3), v)


def algebra(xi):
    matrix = np.zeros((9, 9))
    matrix[:3, :3], matrix[:3, 3:] = hat(xi[:3]), xi[3:21].reshape(6, 3).T
    return matrix


class Dense:
    def __init__(self, rng):
        self.X, self.bias = expm(algebra(rng.normal(0, 0.7, 21))), rng.normal(0, 0.02, 6)
        root = rng.normal(0, 0.01, (27, 27))
        self.P, self.wobble = root @ root.T, np.zeros(3)

    def record(self):
        f = blank(inekf.Filter)
        f["rotation"], f["x"][3:27], f["P"][:27, :27] = (
            self.X[:3, :3].ravel(),
            np.r_[self.X[:3, 3:].T.ravel(), self.bias],
            self.P,
        )
        f["wobble_body"] = self.wobble
        return f

    def predict(self, gyro, accel, dt):
        X, turn = self.X, (gyro - self.bias[:3]) * dt
        midway = X[:3, :3] @ expm(hat(turn / 2))
        self.wobble = self.wobble + turn
        self.wobble *= min(1, inekf.WOBBLE_RAD / np.linalg.norm(self.wobble))
        steady = X[:3, :3] @ expm(hat(turn)) @ expm(-hat(self.wobble))
        adjoint = np.vstack([midway, *(hat(column) @ midway for column in X[:3, 3:].T), np.zeros((6, 3))])
        motion, bias_effect = np.zeros((27, 27)), np.eye(27)
        motion[3:6, :3], motion[6:9, 3:6], motion[3:6, 24:] = hat(G), np.eye(3), -steady
        bias_effect[:, 21:24] -= adjoint * dt
        transition = expm(motion * dt)
        self.P = (
            transition @ (bias_effect @ self.P @ bias_effect.T + DENSITY[0] * dt * adjoint @ adjoint.T) @ transition.T
        )
        densities = np.repeat([0, DENSITY[1], 0, 0, 0, 0, 0, *DENSITY[2:]], 3)
        densities[inekf.YAW_BIAS] = 0  # the calibration owns it
        self.P += dt * np.diag(densities)
        a = midway @ (accel - self.bias[3:]) + G
        X[:3, 4] += X[:3, 3] * dt + a * dt**2 / 2
        X[:3, 3] += a * dt
        X[:3, :3] = X[:3, :3] @ expm(hat(turn))

    def update(self, feet, legs, variance):
        X, H = self.X, np.zeros((len(legs), 3, 27))
        for row, leg in zip(H, legs, strict=True):
            row[:, 6:9], row[:, 9 + 3 * leg : 12 + 3 * leg] = -np.eye(3), np.eye(3)
        H = H.reshape(-1, 27)
        innovation = np.ravel([X[:3, :3] @ feet[leg] + X[:3, 4] - X[:3, 5 + leg] for leg in legs])
        K = self.P @ H.T @ np.linalg.inv(H @ self.P @ H.T + variance * np.eye(len(H)))
        self.X, self.bias = expm(algebra(K @ innovation)) @ X, self.bias + (K @ innovation)[21:]
        self.P = (np.eye(27) - K @ H) @ self.P

    def plant(self, leg, foot, variance):
        rows, copy = slice(9 + 3 * leg, 12 + 3 * leg), np.eye(27)
        copy[rows] = copy[6:9]
        self.X[:3, 5 + leg] = self.X[:3, 4] + self.X[:3, :3] @ foot
        self.P = copy @ self.P @ copy.T
        self.P[rows, rows] += variance * np.eye(3)


@numba.njit
def structured_step(f, gyro, accel, dt, feet, legs, landing):
    turn = inekf.turn_over(f, gyro, dt)
    inekf.predict(f, turn, inekf.without_wobble(f, turn), accel, DENSITY, dt)
    for leg in legs:
        inekf.observe(f, leg, feet[leg], 1e-4)
    inekf.retract(f)
    inekf.plant(f, landing, feet[landing], 1e-4)


@pytest.mark.parametrize("seed", range(3))
def test_structured_filter_equals_the_dense_one(seed):
    rng = np.random.default_rng(seed)
    dense = Dense(rng)
    f = dense.record()
    for _ in range(40):
        gyro, accel, dt = rng.normal(0.5, 1, 3), rng.normal(0, 5, 3), rng.uniform(0.001, 0.02)
        feet = (dense.X[:3, 5:].T - dense.X[:3, 4]) @ dense.X[:3, :3] + rng.normal(0, 0.005, (4, 3))
        legs, landing = rng.permutation(4)[: rng.integers(1, 5)], rng.integers(4)
        dense.predict(gyro, accel, dt)
        dense.update(feet, legs, 1e-4)
        dense.plant(landing, feet[landing], 1e-4)
        structured_step(f, tuple(gyro), tuple(accel), dt, tuple(map(tuple, feet)), legs, landing)
    assert np.linalg.norm(dense.wobble) > 0.9 * inekf.WOBBLE_RAD  # the limit has come into play
    for field in ("rotation", "x", "P", "wobble_body"):
        np.testing.assert_allclose(f[field], dense.record()[field], atol=1e-9)


def test_the_heights_variance_is_that_of_sampled_poses_and_survives_reanchoring():
    rng = np.random.default_rng(0)
    dense = Dense(rng)
    dense.X[:3, 4], dense.P = (30, -20, 2), 1e-2 * dense.P
    heights = [(expm(algebra(xi)) @ dense.X)[2, 4] for xi in rng.multivariate_normal(np.zeros(27), dense.P, 3000)]
    variance = inekf.height_variance(f := dense.record())
    np.testing.assert_allclose(variance, np.var(heights), rtol=0.08)

    inekf.reanchor(f)
    np.testing.assert_allclose(inekf.height_variance(f), variance)
    np.testing.assert_allclose(f.origin_odom, (30, -20, 2))
    # What the legs measure is as certain as before.
    foot = block_diag(np.zeros((0, 6)), np.c_[-np.eye(3), np.eye(3)], np.zeros((0, 15)))
    np.testing.assert_allclose(foot @ f["P"][:27, :27] @ foot.T, foot @ dense.P @ foot.T, atol=1e-12)
