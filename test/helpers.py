"""Synthetic input with known answers, and short ways to score a run."""

import numpy as np
from scipy.spatial.transform import Rotation

from attennkf_ros import Config, Estimator
from attennkf_ros.cli.main import main
from attennkf_ros.core import output, sample
from attennkf_ros.core.maths.kinematics import FRONT, LEFT
from attennkf_ros.offline.scoring.metrics import fit_marker, position_error
from attennkf_ros.offline.trajectory import Trajectory
from attennkf_ros.status import status_of

STAND_Q = np.tile([0.0, 0.8, -1.6], 4)
STAND_HEIGHT_M = 2 * 0.213 * np.cos(0.8) + 0.02
GRAVITY = np.array([0, 0, 9.81])


def run(rows, **settings):
    """The corrected trajectory, the raw one, and the estimate rows."""
    out = Estimator(**settings).run(rows)
    return Trajectory.from_estimates(out), Trajectory.from_estimates(out, output.RAW), out


def statuses(out):
    return np.array([status_of(int(flags)) for flags in out[:, output.FLAGS]])


def real_error(reference, trajectory):
    return position_error(fit_marker(reference, trajectory, 2.0), trajectory, 2.0)


def cli(*arguments):
    """None on success, or what the command exits with."""
    try:
        main([str(argument) for argument in arguments])
    except SystemExit as stop:
        return stop.code
    return None


def inverse_kinematics(leg, foot):
    c = Config()
    x, y, z = (foot - [FRONT[leg] * c.hip_x, LEFT[leg] * c.hip_y, 0]).T
    drop = np.sqrt(y**2 + z**2 - c.thigh_offset**2)
    knee = -2 * np.arccos(np.hypot(x, drop) / (2 * c.thigh_length))
    hip = np.arctan2(z, y) - np.arctan2(-drop, LEFT[leg] * c.thigh_offset)
    return np.column_stack([(hip + np.pi) % (2 * np.pi) - np.pi, np.arctan2(-x, drop) - knee / 2, knee])


def _still(t):
    return np.zeros((len(t), 3))


def planted(
    duration_s, rpy=_still, rate_hz=200, gyro_bias=(0, 0, 0), imu_position=(0, 0, 0), noise=1.0, position=_still
):
    """A trunk that turns and moves on four fixed point feet."""
    rng, t = np.random.default_rng(0), np.arange(0, duration_s, 1 / rate_hz)
    rotation, rows = Rotation.from_euler("xyz", rpy(t)), sample.empty_rows(len(t))
    before, after = (Rotation.from_euler("xyz", rpy(t + h)) for h in (-1e-3, 1e-3))
    imu = [
        r.apply(np.array(imu_position, float)) + position(t + h)
        for r, h in ((before, -1e-3), (rotation, 0), (after, 1e-3))
    ]
    accel = rotation.apply(GRAVITY + (imu[0] - 2 * imu[1] + imu[2]) / 1e-6, inverse=True)
    rows[:, sample.T] = t
    rows[:, sample.SLICES["gyro"]] = (
        (before.inv() * after).as_rotvec() / 2e-3 + gyro_bias + rng.normal(0, 0.005 * noise, (len(t), 3))
    )
    rows[:, sample.SLICES["accel"]] = accel + rng.normal(0, 0.05 * noise, (len(t), 3))
    for leg in range(4):
        foothold = np.array([FRONT[leg] * 0.1881, LEFT[leg] * 0.12675, 0.02 - STAND_HEIGHT_M])
        foot = rotation.apply(foothold - position(t), inverse=True)
        rows[:, sample.Q + 3 * leg :][:, :3] = inverse_kinematics(leg, foot) + rng.normal(0, 4e-5 * noise, (len(t), 3))
    return rows
