"""The usual mistakes of a driver or a mounting, each with how to undo it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from attennkf_ros.config import Config
from attennkf_ros.core import sample
from attennkf_ros.core.arrays import Array
from attennkf_ros.core.maths.rotations import matrix_from_rpy, rpy_from_matrix
from attennkf_ros.offline.trajectory import turned

LEAST_TILT_RAD = np.radians(4)  # a walking trunk is level to within this, on average
SLOWER = 0.9  # an undoing that does not slow the stance feet by this much only hides the fault from the status
SAME_SPEED = 1.1  # likewise for a tilt or a gyro's range, which hardly move the feet


@dataclass(frozen=True)
class Mistake:
    kind: str
    text: str
    remedy: str
    undo: Callable[[Array], Array] = np.asarray
    settings: dict[str, Any] = field(default_factory=dict)
    speed_ratio: float = SLOWER  # the most that undoing it may leave of the stance feet's speed


def _scaled(columns: slice, factor: Any, rows: Array) -> Array:
    rows = rows.copy()
    rows[:, columns] *= factor
    return rows


def _wrong_unit(what: str, unit: str, needed: str, columns: slice, factor: float) -> Mistake:
    remedy = f"Multiply by {factor:.5g}, in the driver or in the log."
    return Mistake("units", f"{what} in {unit}, where {needed} is needed.", remedy, partial(_scaled, columns, factor))


ACCEL_IN_G = _wrong_unit("The acceleration is", "g", "m/s²", sample.SLICES["accel"], 9.81)
JOINTS_IN_DEGREES = _wrong_unit("The joint angles are", "degrees", "rad", slice(sample.Q, sample.TAU), np.pi / 180)
GYRO_IN_DEGREES = _wrong_unit("The gyro is", "deg/s", "rad/s", sample.SLICES["gyro"], np.pi / 180)
_SIGNS = {
    "hip": [-1, 1, 1] * 4,
    "thigh": [1, -1, 1] * 4,
    "calf": [1, 1, -1] * 4,
    "thigh and calf": [1, -1, -1] * 4,
    "right hip": [-1, 1, 1, 1, 1, 1] * 2,
    "left hip": [1, 1, 1, -1, 1, 1] * 2,
}
_ORDERS = {
    "The left and right legs are swapped.": (1, 0, 3, 2),
    "The front and rear legs are swapped.": (2, 3, 0, 1),
    "The legs come in the order FL, RL, FR, RR.": (2, 0, 3, 1),
}
_TO_SIGNS = "Give the joint angles the signs and zeros of the robot's URDF."
_TO_ORDER = "The leg order must be FR, FL, RR, RL: correct `joint_names`, or the log's columns."
OF_JOINTS = (
    *(
        Mistake(
            "joint_signs",
            f"The {name} angles have the wrong sign.",
            _TO_SIGNS,
            partial(_scaled, sample.JOINT_VALUES, 3 * signs),
        )
        for name, signs in _SIGNS.items()
    ),
    *(Mistake("leg_order", text, _TO_ORDER, partial(sample.legs_reordered, order)) for text, order in _ORDERS.items()),
)


def _from_world_axes(first_yaw_rad: float, rows: Array) -> Array:
    """Only the yaw is undone, which is most of the difference."""
    steps_s = np.nan_to_num(np.diff(rows[:, sample.T], prepend=rows[0, sample.T])).clip(0, 1)
    rows, yaw_rad = rows.copy(), first_yaw_rad + np.nancumsum(rows[:, sample.GYRO + 2] * steps_s)
    for group in ("gyro", "accel"):
        rows[:, sample.SLICES[group]] = turned(rows[:, sample.SLICES[group]], -yaw_rad)
    return rows


IN_WORLD_AXES = [
    Mistake(
        "imu_axes",
        "The IMU's readings are in the world's axes, which do not turn with the robot.",
        "Publish them in the sensor's own axes.",
        partial(_from_world_axes, yaw_rad),
    )
    for yaw_rad in np.arange(0, 2 * np.pi, np.pi / 3)
]


def mountings(rows: Array, config: Config, with_tilt: bool) -> Iterator[Mistake]:
    """Each quarter turn that puts gravity downwards. A smaller tilt is left to a reference, if there is one."""
    accel = rows[:, sample.SLICES["accel"]]
    accel = accel[np.isfinite(accel).all(axis=1)].sum(axis=0) @ matrix_from_rpy(*config.imu_rpy).T
    quarters = Rotation.create_group("O")
    ups = quarters.apply(accel / max(np.linalg.norm(accel), 1e-9))
    for index in np.argsort(-ups[:, 2])[:4]:
        turn, axis = quarters[int(index)], np.cross(ups[index], (0, 0, 1))
        speed_ratio = SLOWER if turn.magnitude() else SAME_SPEED
        if np.linalg.norm(axis) > LEAST_TILT_RAD and (with_tilt or turn.magnitude() > 0):
            turn = Rotation.from_rotvec(axis * np.arcsin(np.linalg.norm(axis)) / np.linalg.norm(axis)) * turn
        if turn.magnitude() > 0:
            yield Mistake(
                "imu_rpy", mounting_text(turn), "", settings={"imu_rpy": _rpy(turn, config)}, speed_ratio=speed_ratio
            )


def _rpy(turn: Rotation, config: Config) -> list[float]:
    """Not as_euler, which warns at a pitch of 90 degrees."""
    rpy = rpy_from_matrix((turn.as_matrix() @ matrix_from_rpy(*config.imu_rpy)).round(9) + 0.0)
    return (np.round(rpy, 4) + 0.0).tolist()


def mounting_text(turn: Rotation) -> str:
    if turn.apply([0, 0, 1])[2] < -0.5:
        return "The IMU is mounted upside down, and `imu_rpy` does not say so."
    angles_deg = np.degrees(np.abs(turn.as_rotvec()))
    how = (
        ("rolled", "pitched", "yawed")[angles_deg.argmax()]
        if np.sort(angles_deg)[1] < angles_deg.max() / 2
        else "turned"
    )
    return f"The IMU is {how} by {np.linalg.norm(angles_deg):.0f}° from what `imu_rpy` says."


def gyro_ranges(config: Config) -> Iterator[Mistake]:
    for factor, how in ((2.0, "half"), (0.5, "twice")):
        scale = np.clip(np.multiply(factor, config.gyro_scale), 0.5, 2).tolist()
        text = f"The gyro reads about {how} the true rate, as when its range is set wrongly, unless the feet skid."
        yield Mistake("gyro_scale", text, "", settings={"gyro_scale": scale}, speed_ratio=SAME_SPEED)
