"""Faults of real robots and their drivers, put into good samples. Each returns a spoilt copy."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.spatial.transform import Rotation

from attennkf_ros.core import sample
from attennkf_ros.core.arrays import Array
from attennkf_ros.sim.delivery import LINKS, Link, deliver

GYRO, ACCEL, JOINTS = sample.SLICES["gyro"], sample.SLICES["accel"], sample.JOINT_VALUES


def _replaced(rows: Array, columns: slice, values: Array) -> Array:
    rows = rows.copy()
    rows[:, columns] = values
    return rows


def through(link: Link, rows: Array) -> Array:
    return deliver(rows, link, np.random.default_rng(0))


def old_joints(samples: int, rows: Array) -> Array:
    return _replaced(rows, JOINTS, rows[np.maximum(np.arange(len(rows)) - samples, 0), JOINTS])


def imu_mounted(rpy_deg: tuple[float, float, float], rows: Array) -> Array:
    mount = Rotation.from_euler("xyz", rpy_deg, degrees=True).as_matrix()
    return _replaced(rows, slice(GYRO.start, ACCEL.stop), np.c_[rows[:, GYRO] @ mount, rows[:, ACCEL] @ mount])


def gyro_scaled(gain: float, rows: Array) -> Array:
    return _replaced(rows, GYRO, gain * rows[:, GYRO])


def gyro_biased(bias_rad_s: float, rows: Array, from_s: float = 0.0, until_s: float = np.inf) -> Array:
    t = rows[:, sample.T] - rows[0, sample.T]
    return _replaced(rows, GYRO, rows[:, GYRO] + np.outer((t >= from_s) & (t < until_s), (0, 0, bias_rad_s)))


def gyro_warming(bias_rad_s: float, over_s: float, rows: Array) -> Array:
    share = np.minimum((rows[:, sample.T] - rows[0, sample.T]) / over_s, 1.0)
    return _replaced(rows, GYRO, rows[:, GYRO] + np.outer(share, (0, 0, bias_rad_s)))


def joint_offset(joint: int, angle_rad: float, rows: Array) -> Array:
    column = slice(sample.Q + joint, sample.Q + joint + 1)
    return _replaced(rows, column, rows[:, column] + angle_rad)


def joints_flipped(signs: tuple[int, int, int], rows: Array) -> Array:
    return _replaced(rows, JOINTS, rows[:, JOINTS] * np.tile(signs, 12))


def legs_frozen(count: int, rows: Array) -> Array:
    frozen = slice(sample.Q, sample.Q + 3 * count)
    return _replaced(rows, frozen, rows[0, frozen])


FAULTS: dict[str, Callable[[Array], Array]] = {
    "none": np.copy,
    "jitter of 2 ms": partial(through, LINKS["jitter"]),
    "bursts of 50 ms": partial(through, Link(burst_s=0.05)),
    "Wi-Fi": partial(through, LINKS["wifi"]),
    "undeclared joint delay": partial(old_joints, 4),
    "IMU pitched by 15 degrees": partial(imu_mounted, (0, 15, 0)),
    "IMU rolled by 10 degrees": partial(imu_mounted, (10, 0, 0)),
    "IMU yawed by 90 degrees": partial(imu_mounted, (0, 0, 90)),
    "IMU yawed by 180 degrees": partial(imu_mounted, (0, 0, 180)),
    "gyro at half scale": partial(gyro_scaled, 0.5),
    "gyro at four fifths": partial(gyro_scaled, 0.8),
    "gyro 15 % high": partial(gyro_scaled, 1.15),
    "gyro warming by 0.003 rad/s in 3 minutes": partial(gyro_warming, 0.003, 180),
    "gyro biased by 0.07 rad/s": partial(gyro_biased, 0.07),
    "turned on a cart at the start": partial(gyro_biased, 0.03, until_s=2.0),
    "thighs flipped": partial(joints_flipped, (1, -1, 1)),
    "hips flipped": partial(joints_flipped, (-1, 1, 1)),
    "a thigh off by a motor's turn": partial(joint_offset, 4, 0.99),
    "a knee off by a motor's turn": partial(joint_offset, 8, -0.66),
    "left and right legs swapped": partial(sample.legs_reordered, (1, 0, 3, 2)),
    "one leg frozen": partial(legs_frozen, 1),
    "three legs frozen": partial(legs_frozen, 3),
}
