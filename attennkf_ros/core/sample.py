"""The one form that every input takes: a row of float64, with NaN for what a source lacks."""

from typing import Annotated

import numpy as np

from attennkf_ros.core.arrays import Floats
from attennkf_ros.core.compiler.jit import kernel
from attennkf_ros.core.maths.kinematics import JOINTS, LEGS
from attennkf_ros.core.maths.lie import Vec, vec_at

# Offsets into a row. JOINT_T is the joints' own stamp, where it differs from the IMU's.
T, GYRO, ACCEL, Q, DQ, TAU, FORCE, CONTACT, JOINT_T, WIDTH = 0, 1, 4, 7, 19, 31, 43, 47, 51, 52
Row = Annotated[Floats, WIDTH]
JOINT_VALUES = slice(Q, FORCE)  # angles, velocities and torques

GROUPS = {
    "t": ("t",),
    "gyro": tuple(f"gyro_{axis}" for axis in "xyz"),
    "accel": tuple(f"accel_{axis}" for axis in "xyz"),
    **{group: tuple(f"{group}_{joint}" for joint in JOINTS) for group in ("q", "dq", "tau")},
    **{group: tuple(f"{group}_{leg}" for leg in LEGS) for group in ("force", "contact")},
}
REQUIRED = ("t", "gyro", "accel", "q")
COLUMNS = tuple(name for names in GROUPS.values() for name in names)
SLICES = {group: slice(COLUMNS.index(names[0]), COLUMNS.index(names[-1]) + 1) for group, names in GROUPS.items()}


@kernel
def of_leg(row: Row, group: int, leg: int) -> Vec:
    """One leg's hip, thigh and calf values in Q, DQ or TAU."""
    return vec_at(row, group + 3 * leg)


def empty_rows(count: int) -> Floats:
    return np.full((count, WIDTH), np.nan)


def legs_reordered(order: tuple[int, ...], rows: Floats) -> Floats:
    """A copy of the rows in which each leg has the joint values of the one that `order` names."""
    rows = rows.copy()
    rows[:, JOINT_VALUES] = rows[:, JOINT_VALUES].reshape(-1, 3, 4, 3)[:, :, order].reshape(-1, FORCE - Q)
    return rows


def without(rows: Floats, *groups: str) -> Floats:
    """A copy of the rows from a source that lacks these groups."""
    rows = rows.copy()
    for group in groups:
        rows[:, SLICES[group]] = np.nan
    return rows
