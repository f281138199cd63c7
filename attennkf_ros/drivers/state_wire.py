"""Unitree's LowState and HighState as serialised bytes."""

import re
import struct
from collections.abc import Collection, Sequence
from operator import itemgetter

from attennkf_ros.drivers.wire import PREFIX, unreadable
from attennkf_ros.errors import LogError


def _keeping(form: str, wanted: Collection[int]) -> struct.Struct:
    """A native layout of plain numbers in which all but these, by index, are padding. Each costs time to unpack."""
    codes = "".join(code * int(count or 1) for count, code in re.findall(r"(\d*)(\w)", form))
    narrow = "".join(code if k in wanted else f"0{code}{struct.calcsize(code)}x" for k, code in enumerate(codes))
    return struct.Struct(narrow)


# ros2_unitree_legged_msgs, after the prefix. Its fields are at most four bytes wide, so native alignment is CDR's.
_UNITREE_START = "4B4IH 4f6f3fb" + " B7fb2I" * 20 + " 4BiH4b10H 4h4h"
_IMU, _MOTORS, _MOTOR_FIELDS = 13, 23, 11
_FORCE = _MOTORS + 20 * _MOTOR_FIELDS + 20
_TICK = _FORCE + 8
_UNITREE_COLUMNS = (
    *range(_IMU, _IMU + 6),
    *(_MOTORS + motor * _MOTOR_FIELDS + field for field in (1, 2, 4) for motor in range(12)),
    *range(_FORCE, _FORCE + 4),
)
_UNITREE = {
    "low_state": _keeping(_UNITREE_START + " I40B2I", {*_UNITREE_COLUMNS, _TICK}),
    "high_state": _keeping(_UNITREE_START + " BfBf 3ff3ff 4f 24f 40B2I", {*_UNITREE_COLUMNS}),
}
_pick_unitree = itemgetter(*map(sorted(_UNITREE_COLUMNS).index, _UNITREE_COLUMNS))


def read_unitree_state(data: bytes, source: str) -> tuple[int | None, Sequence[float]]:
    """The tick, if the message has one, then a sample's columns from gyro to force."""
    layout = _UNITREE[source]
    size = len(PREFIX) + layout.size
    if not size <= len(data) < size + 8 or data[:2] != PREFIX[:2]:
        raise LogError(f"a {source} message has {len(data)} bytes, not the {size} of ros2_unitree_legged_msgs")
    values = layout.unpack_from(data, len(PREFIX))
    return values[-1] if source == "low_state" else None, _pick_unitree(values)


# unitree_go/LowState, skipping what is not used: the IMU, 12 joints, four wheels' speeds, foot force and the tick.
_GO2 = struct.Struct("<2s42x 6f16x" + " 2f4xf32x" * 12 + " 4xf40x" * 4 + " 192x 40x 4h8x I76x")
_pick_go2 = itemgetter(*range(1, 7), *range(7, 43, 3), *range(8, 43, 3), *range(9, 43, 3), *range(47, 51))


def read_go2_state(data: bytes) -> tuple[int, Sequence[float], Sequence[float]]:
    """The tick, a sample's columns from gyro to force, and the speeds of motors 12 to 15."""
    if not _GO2.size <= len(data) < _GO2.size + 8:
        raise LogError(f"a low_state message has {len(data)} bytes, not the {_GO2.size} of unitree_go/LowState")
    values = _GO2.unpack_from(data)
    if values[0] != PREFIX[:2]:
        raise unreadable("unitree_go/LowState")
    return values[51], _pick_go2(values), values[43:47]


_GO2_HARDWARE = struct.Struct("<80xb 31xb 971x4h 64xf")  # two temperatures, foot force and the battery's voltage


def shows_simulator(go2_state: bytes) -> bool:
    """As unitree.shows_simulator, of a message that read_go2_state has accepted."""
    return not any(_GO2_HARDWARE.unpack_from(go2_state))


def write_go2_state(tick: int, values: Sequence[float]) -> bytes:
    """As Unitree's simulator sends it, from a sample's columns from gyro to torque."""
    motors = (value for joint in range(6, 18) for value in values[joint:42:12])
    return _GO2.pack(PREFIX[:2], *values[:6], *motors, *[0] * 8, tick % 2**32)
