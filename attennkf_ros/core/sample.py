"""The one form that every input takes: a row of float64, with NaN for what a source lacks."""

import numpy as np

from attennkf_ros.core.compiler.jit import Array
from attennkf_ros.core.maths.kinematics import JOINTS, LEGS

# Offsets into a row. JOINT_T is the joints' own stamp, where it differs from the IMU's.
T, GYRO, ACCEL, Q, DQ, TAU, FORCE, CONTACT, JOINT_T, WIDTH = 0, 1, 4, 7, 19, 31, 43, 47, 51, 52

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


def empty_rows(count: int) -> Array:
    return np.full((count, WIDTH), np.nan)


def without(rows: Array, *groups: str) -> Array:
    """A copy of the rows from a source that lacks these groups."""
    rows = rows.copy()
    for group in groups:
        rows[:, SLICES[group]] = np.nan
    return rows
