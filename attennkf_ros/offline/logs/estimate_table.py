"""Estimates as a CSV table."""

import numpy as np

from attennkf_ros.core import output
from attennkf_ros.core.arrays import Array
from attennkf_ros.core.maths.kinematics import LEGS
from attennkf_ros.offline.logs.number_text import number_lines
from attennkf_ros.status import reasons_of, status_of

_ODOM, _ANGLES = output.CORRECTED, ("roll", "pitch", "yaw")
# Each group's name, parts, first column in an estimate, and stride.
_GROUPS = (
    ("t", [""], output.T, 1),
    ("{}_m", "xyz", _ODOM + output.POSITION, 1),
    ("q{}", "xyzw", _ODOM + output.XYZW, 1),
    ("velocity_body_{}_m_s", "xyz", _ODOM + output.VELOCITY_BODY, 1),
    ("angular_velocity_{}_rad_s", "xyz", _ODOM + output.ANGULAR, 1),
    ("sigma_{}_m", "xyz", _ODOM + output.POSE_COVARIANCE, output.DIAGONAL),
    ("sigma_{}_rad", _ANGLES, _ODOM + output.POSE_COVARIANCE + 3 * output.DIAGONAL, output.DIAGONAL),
    ("sigma_velocity_body_{}_m_s", "xyz", _ODOM + output.TWIST_COVARIANCE, output.DIAGONAL),
    ("contact_{}", LEGS, output.CONTACT, 1),
    ("slip_{}", LEGS, output.SLIP, 1),
    ("height_m", [""], output.HEIGHT, 1),
    ("gyro_bias_{}_rad_s", "xyz", output.GYRO_BIAS, 1),
    ("accel_bias_{}_m_s2", "xyz", output.ACCEL_BIAS, 1),
    ("confidence", [""], output.CONFIDENCE, 1),
)
_COLUMNS = {name.format(p): first + k * stride for name, parts, first, stride in _GROUPS for k, p in enumerate(parts)}
_SIGMAS = [name.startswith("sigma") for name in _COLUMNS]
HEADER = (",".join([*_COLUMNS, "status", "reasons"]) + "\n").encode()


def table_lines(estimates: Array) -> bytes:
    values, flags = estimates[:, list(_COLUMNS.values())], estimates[:, output.FLAGS].astype(int)
    values[:, _SIGMAS] **= 0.5
    starts = np.flatnonzero(np.diff(flags, prepend=-1))
    return b"".join(
        number_lines(run, ",", f',{status_of(found).name},"{"; ".join(reasons_of(found))}"\n')
        for found, run in zip(flags[starts], np.split(values.round(6), starts[1:]), strict=False)
    )
