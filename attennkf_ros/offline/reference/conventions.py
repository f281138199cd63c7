"""The conventions in which poses were written, and converting from them."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from attennkf_ros.core.arrays import Array
from attennkf_ros.offline.reference.alignment import Alignment
from attennkf_ros.offline.trajectory import Trajectory

PER_SECOND = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}
PER_METRE = {"m": 1.0, "cm": 1e2, "mm": 1e3}
_ROLL_PITCH_DEG = {"z": (0, 0), "y": (90, 0), "-y": (-90, 0), "-z": (180, 0), "x": (0, -90), "-x": (0, 90)}
TO_Z_UP = {axis: Rotation.from_euler("xy", angles, degrees=True) for axis, angles in _ROLL_PITCH_DEG.items()}
QUATERNION_ORDERS, ANGLE_FORMS = ("xyzw", "wxyz"), ("helical", "euler")


@dataclass(frozen=True)
class Written(Trajectory):
    """Poses as a file has them, with what is known of how to read them."""

    from_angles: bool = False  # three angles were taken for a helical vector, but may be Euler's
    offset_s: float | None = None  # to add to the stamps, if the user has stated it


def in_order(xyzw: Array, order: str) -> Array:
    """The quaternions that were meant, if the file had this one of QUATERNION_ORDERS or ANGLE_FORMS."""
    if order == "euler":
        sine = np.linalg.norm(xyzw[:, :3], axis=1, keepdims=True)
        # Not as_rotvec, which would wrap three angles that are together longer than pi.
        angles = xyzw[:, :3] * 2 * np.arctan2(sine, xyzw[:, 3:]) / np.maximum(sine, 1e-300)
        return Rotation.from_euler("XYZ", angles).as_quat()
    return np.roll(xyzw, -1, axis=1) if order == "wxyz" else xyzw


@dataclass
class Reading:
    """How a reference was read, and `notes` on whatever was not as written."""

    time_unit: str = "s"
    length_unit: str = "m"
    quaternion_order: str = "xyzw"
    up_axis: str = "z"
    delay_s: float = 0.0
    mount: Rotation = field(default_factory=Rotation.identity)
    far_marker_m: list[float] | None = None  # in the base frame
    remainder: Alignment | None = None  # what is left after this reading; None if the log's turning cannot show it
    confirmed: bool = False  # by the log's turning
    notes: list[str] = field(default_factory=list)

    def applied_to(self, written: Trajectory) -> Trajectory:
        """In seconds and metres, on the log's clock, with z up. Each pose is converted without regard to the others."""
        turn, rotation = TO_Z_UP[self.up_axis], Rotation.from_quat(in_order(written.xyzw, self.quaternion_order))
        return Trajectory.from_poses(
            written.t / PER_SECOND[self.time_unit] - self.delay_s,
            turn.apply(written.position) / PER_METRE[self.length_unit],
            (turn * rotation * self.mount).as_quat(),
        )

    def as_json(self) -> dict[str, Any]:
        values = {name: value for name, value in vars(self).items() if name not in ("mount", "remainder")}
        return values | {"mount_xyzw": self.mount.as_quat().tolist()}
