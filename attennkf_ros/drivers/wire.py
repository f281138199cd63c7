"""ROS 2 messages as serialised bytes (little-endian CDR): with state_wire.py, the input's only layouts.

Building message objects costs rclpy several times what the estimator's maths does.
"""

import math
import struct
from collections.abc import Callable, Collection, Mapping, Sequence
from itertools import chain, pairwise
from operator import itemgetter
from typing import Any

from attennkf_ros.drivers.joints import joint_indices, wheel_indices
from attennkf_ros.errors import LogError

PREFIX = b"\x00\x01\x00\x00"  # the encapsulation header of little-endian CDR
STAMP = slice(4, 12)
MAX_JOINTS = 1000  # beyond any robot, so a larger count is damage

_HEADER, _COUNT = struct.Struct("<2s2xiII"), struct.Struct("<I")
_IMU_VALUES = struct.Struct("<104x3d72x3d")  # skips the orientation and the covariances
_STAMP = struct.Struct("<iI")
_POSE = struct.Struct("<7d")  # position, then an xyzw quaternion
_ABSENT = (math.nan,) * 12


def _aligned(offset: int, size: int) -> int:
    """Alignment counts from the end of the prefix."""
    return offset + (len(PREFIX) - offset) % size


def _string(data: bytes, offset: int) -> tuple[str, int]:
    offset = _aligned(offset, 4)
    end = offset + 4 + _COUNT.unpack_from(data, offset)[0]
    return data[offset + 4 : end - 1].decode(errors="replace"), end


def unreadable(kind: str) -> LogError:
    return LogError(f"a {kind} message is cut short or is not little-endian CDR")


def split_stamp(t: float) -> tuple[int, int]:
    """Seconds and nanoseconds. Multiplying the whole time by 1e9 would round it again."""
    return divmod(int(t) * 10**9 + round((t - int(t)) * 1e9), 10**9)


def stamp_bytes(t: float) -> bytes:
    sec, nanosec = split_stamp(t)
    return _STAMP.pack(sec % 2**31, nanosec)


def read_stamp(data: bytes) -> float:
    """Of a message that begins with a header; NaN if it is too short."""
    sec, nanosec = _STAMP.unpack_from(data, STAMP.start) if len(data) >= STAMP.stop else (math.nan, 0)
    return sec + nanosec * 1e-9


def read_imu(data: bytes) -> tuple[float, Sequence[float]]:
    """The stamp, then gyro and acceleration."""
    try:
        encoding, sec, nanosec, frame_size = _HEADER.unpack_from(data)
        values = _IMU_VALUES.unpack_from(data, _aligned(16 + frame_size, 8))
    except struct.error:
        raise unreadable("sensor_msgs/Imu") from None
    if encoding != PREFIX[:2]:
        raise unreadable("sensor_msgs/Imu")
    return sec + nanosec * 1e-9, values


def frame_field(data: bytes) -> bytes:
    """A readable message's frame_id with its length, as it stands after the stamp."""
    return bytes(data[STAMP.stop : _string(data, STAMP.stop)[1]])


def frame_name(field: bytes) -> str:
    return field[_COUNT.size : -1].decode(errors="replace")[:80]


class JointStateReader:
    """Reads the names once, and again only when they or the message's size change."""

    def __init__(self, joint_names: Sequence[str]) -> None:
        self._joint_names = joint_names
        self._known, self._size = b"", -1
        self._pick_wheels: Callable[[Any], Any] | None = None
        self.wheels: Sequence[float] = ()  # the angles, then the velocities, of the last message's four foot joints

    @property
    def has_found_legs(self) -> bool:
        return self._size >= 0

    def read(self, data: bytes) -> tuple[float, Sequence[float]]:
        """The stamp, then angle, velocity and torque of the twelve joints, with NaN for empty arrays."""
        try:
            if len(data) != self._size or not data.startswith(self._known, STAMP.stop):
                self._learn(data)
            values = self._struct.unpack_from(data)
            if self._pick_counts(values) != self._counts:
                self._learn(data)
                values = self._struct.unpack_from(data)
        except struct.error:
            raise unreadable("sensor_msgs/JointState") from None
        values += _ABSENT
        self.wheels = self._pick_wheels(values) if self._pick_wheels else ()
        return values[0] + values[1] * 1e-9, self._pick(values)

    def _learn(self, data: bytes) -> None:
        offset = _aligned(_string(data, STAMP.stop)[1], 4)
        (count,), offset, names = _COUNT.unpack_from(data, offset), offset + 4, []
        if count > MAX_JOINTS or data[:2] != PREFIX[:2]:
            raise LogError(f"a JointState message is damaged, big-endian, or has over {MAX_JOINTS} joints")
        for _ in range(count):
            name, offset = _string(data, offset)
            names.append(name)
        indices, offset = joint_indices(names, self._joint_names), _aligned(offset, 4)
        known, form, fields = data[STAMP.stop : offset], f"<4xiI{offset - STAMP.stop}x", 2
        picks: list[int] = []
        wheels, wheel_picks = wheel_indices(names), list[int]()
        counts: dict[int, int] = {}
        for array in ("position", "velocity", "effort"):
            (size,) = _COUNT.unpack_from(data, offset)
            if size <= max(indices) and array == "position":
                raise LogError(f"JointState has {count} names but {size} positions")
            start = _aligned(offset + 4, 8) if size else offset + 4
            form += f"I{start - offset - 4}x{min(size, len(data))}d"
            picks += [fields + 1 + i for i in indices] if size > max(indices) else [-1] * 12
            wheel_picks += [fields + 1 + i if i < size else -1 for i in wheels]
            counts[fields] = size
            fields, offset = fields + 1 + size, start + 8 * size
        self._known, self._size, self._struct = known, len(data), struct.Struct(form)
        self._pick_wheels = itemgetter(*wheel_picks[: 2 * len(wheels)]) if wheels else None
        self._pick, self._pick_counts, self._counts = itemgetter(*picks), itemgetter(*counts), (*counts.values(),)


def _text(text: str, offset: int, alignment: int) -> bytes:
    """A string that starts at `offset`, padded for what follows."""
    out = _COUNT.pack(len(text.encode()) + 1) + text.encode() + b"\0"
    return out.ljust(_aligned(offset + len(out), alignment) - offset, b"\0")


def frames_bytes(parent: str, child: str, offset: int) -> bytes:
    """Two frame names that start at `offset`, padded for the float64 that follows."""
    first = _text(parent, offset, 4)
    return first + _text(child, offset + len(first), 8)


class OdometryWriter:
    """nav_msgs/Odometry, and a tf2_msgs/TFMessage of one transform."""

    def __init__(self, parent: str, child: str) -> None:
        self._odometry_frames = frames_bytes(parent, child, STAMP.stop)
        self._transform_frames = frames_bytes(parent, child, STAMP.stop + 4)
        self._transform_start = PREFIX + _COUNT.pack(1)

    def odometry(self, stamp: bytes, pose_and_twist: memoryview) -> bytes:
        return b"".join((PREFIX, stamp, self._odometry_frames, pose_and_twist))

    def transform(self, stamp: bytes, pose: memoryview) -> bytes:
        return b"".join((self._transform_start, stamp, self._transform_frames, pose))


class Template:
    """A serialised message that begins with a header, with its stamp and one run of bytes left open."""

    def __init__(self, data: bytes, blank: bytes) -> None:
        self._before, self._after = data[STAMP.stop :].split(blank)

    def filled(self, stamp: bytes, values: memoryview) -> bytes:
        return b"".join((PREFIX, stamp, self._before, values, self._after))


class TransformWriter:
    """A tf2_msgs/TFMessage of a chain of frames, each the parent of the next."""

    def __init__(self, frames: Sequence[str]) -> None:
        self._start, self._names = PREFIX + _COUNT.pack(len(frames) - 1), list[bytes]()
        offset = len(self._start)
        for parent, child in pairwise(frames):
            self._names.append(frames_bytes(parent, child, offset + _STAMP.size))
            offset += _STAMP.size + len(self._names[-1]) + _POSE.size

    def write(self, stamp: bytes, poses: Sequence[Sequence[float]]) -> bytes:
        parts = (stamp + names + _POSE.pack(*pose) for names, pose in zip(self._names, poses, strict=True))
        return self._start + b"".join(parts)


class PathWriter:
    """A nav_msgs/Path of positions. Its poses have no stamp or rotation of their own."""

    def __init__(self, frame: str) -> None:
        self._frame = _text(frame, STAMP.stop, 4)
        first = STAMP.stop + len(self._frame) + _COUNT.size
        # A pose ends on a multiple of eight, so only the first one's padding differs.
        self._first, self._other = (
            bytes(_STAMP.size) + _text(frame, at + _STAMP.size, 8) for at in (first, len(PREFIX))
        )

    def write(self, stamp: bytes, positions: Collection[Sequence[float]]) -> bytes:
        poses = self._other.join([_POSE.pack(x, y, z, 0, 0, 0, 1) for x, y, z in positions])
        return b"".join((PREFIX, stamp, self._frame, _COUNT.pack(len(positions)), self._first if poses else b"", poses))


class ImuWriter:
    """A sensor_msgs/Imu that says that it has no orientation."""

    def __init__(self, frame: str) -> None:
        self._start, self._unknown = _text(frame, STAMP.stop, 8) + struct.pack("<5d64x", 0, 0, 0, 1, -1), bytes(72)

    def write(self, stamp: bytes, gyro: memoryview, accel: memoryview) -> bytes:
        return b"".join((PREFIX, stamp, self._start, gyro, self._unknown, accel, self._unknown))


class JointStateWriter:
    def __init__(self, names: Sequence[str]) -> None:
        self._start = _text("", STAMP.stop, 4) + _COUNT.pack(len(names))
        for name in names:
            self._start += _text(name, STAMP.stop + len(self._start), 4)

    def write(self, stamp: bytes, *arrays: Any) -> bytes:
        """Of float64 positions, velocities and efforts. One that begins with NaN is left empty."""
        out = PREFIX + stamp + self._start
        for values in arrays:
            count = 0 if math.isnan(values[0]) else len(values)
            out += _COUNT.pack(count)
            if count:
                out = out.ljust(_aligned(len(out), 8), b"\0") + values
        return out


def write_status(level: int, name: str, message: str, hardware_id: str, values: Mapping[str, str]) -> bytes:
    """A diagnostic_msgs/DiagnosticStatus."""
    head, tail = (
        [_text(text, len(PREFIX), 4) for text in texts]
        for texts in ((name, message, hardware_id), chain(*values.items()))
    )
    return b"".join((PREFIX, _COUNT.pack(level), *head, _COUNT.pack(len(values)), *tail))


def read_status_values(data: bytes) -> dict[str, str]:
    offset, values = len(PREFIX) + 1, {}
    try:
        for _ in range(3):
            offset = _aligned(_string(data, offset)[1], 4)
        (count,), offset = _COUNT.unpack_from(data, offset), offset + _COUNT.size
        for _ in range(count):
            key, offset = _string(data, offset)
            values[key], offset = _string(data, offset)
    except struct.error:
        raise unreadable("diagnostic_msgs/DiagnosticStatus") from None
    return values


def read_transforms(data: bytes) -> list[tuple[str, str, Sequence[float]]]:
    """Parent, child and pose of each transform in a TFMessage."""
    if data[:2] != PREFIX[:2]:
        raise unreadable("tf2_msgs/TFMessage")
    transforms: list[tuple[str, str, Sequence[float]]] = []
    offset = len(PREFIX) + 4
    try:
        for _ in range(_COUNT.unpack_from(data, len(PREFIX))[0]):
            parent, offset = _string(data, offset + _STAMP.size)
            child, offset = _string(data, offset)
            offset = _aligned(offset, 8)
            transforms.append((parent.lstrip("/"), child.lstrip("/"), _POSE.unpack_from(data, offset)))
            offset += _POSE.size
    except struct.error:
        raise unreadable("tf2_msgs/TFMessage") from None
    return transforms


def child_frames(data: bytes) -> list[str]:
    return [child for _, child, _ in read_transforms(data)]
