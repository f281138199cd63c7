"""The CSV exports of OptiTrack's Motive, and of Vicon's Tracker and Nexus. Each has several rows of header."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice, takewhile
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from attennkf_ros.core.arrays import Array
from attennkf_ros.errors import LogError
from attennkf_ros.offline.logs.table import DELIMITERS, Table, lines_of, open_text, split

HEADER_LINES = 100  # the exports have under ten, and users add titles
_METRES = {"meters": 1.0, "m": 1.0, "centimeters": 0.01, "cm": 0.01, "millimeters": 0.001, "mm": 0.001}
_RADIANS = {"rad": 1.0, "deg": np.pi / 180}
_MOTIVE_TYPES = {"rigid body", "rigid body marker", "marker", "bone", "bone marker"}
_POSITION, _ANGLES, _QUATERNION = ("tx", "ty", "tz"), ("rx", "ry", "rz"), ("rx", "ry", "rz", "rw")
Bodies = dict[str, dict[str, int]]  # by name, the column of each of tx, ty, tz, rx, ry, rz and perhaps rw


@dataclass(frozen=True)
class Export:
    poses: Array  # t x y z qx qy qz qw in s and m, with NaN where the body was lost
    from_angles: bool  # the file had three, which were taken for a rotation vector


class _Text:
    """A file's lines, remembering the last few that were read as header."""

    def __init__(self, path: Path, lines: Iterator[str]) -> None:
        self.path, self._lines = path, lines
        self._number, self._delimiter, self._above = 0, ",", list[str]()

    def next_header(self, limit: int | None) -> list[str]:
        """The lower-case cells of the next row that begins with Frame and a time; empty if there is none."""
        for line in islice(self._lines, limit):
            self._number += 1
            for delimiter in DELIMITERS[:-1] if "frame" in line[:10].lower() else ():
                cells = [cell.lower() for cell in split(line, delimiter)]
                if cells[0] == "frame" and "".join(cells[1:2]).startswith(("time", "sub")):
                    self._delimiter = delimiter
                    return cells
            if line.strip(DELIMITERS + '"\r\n'):
                self._above = [*self._above[-12:], line]
        return []

    def above(self, width: int) -> list[list[str]]:
        return [[*split(line, self._delimiter), *[""] * width] for line in self._above]

    def next_row(self, width: int) -> list[str]:
        for line in self._lines:
            self._number += 1
            if any(cells := split(line, self._delimiter)):
                return [*cells, *[""] * width]
        return [""] * width

    def numbers(self, header: list[str], columns: list[int]) -> Array:
        """Up to the next section, which states its rate alone on a line. Rows may stop short at their last value."""
        mark = self._delimiter
        section = takewhile(lambda line: not line.strip(mark + ' "\r\n').isdigit(), self._lines)
        padded = (line.replace("\n", mark * (len(header) - 1 - line.count(mark)) + "\n") for line in section)
        table = Table(self.path, mark, header, columns)
        return np.concatenate([np.empty((0, len(columns))), *table.chunks(padded, self._number + 1)])


def _choose(path: Path, bodies: Bodies, wanted: str) -> dict[str, int]:
    """Vicon calls an object `Global Angle dog:dog`, so any of those words will do."""
    named = [name for name in bodies if name.lower() == wanted.lower()] or [
        name for name in bodies if not wanted or wanted.lower() in name.lower().replace(":", " ").split()
    ]
    if len(named) != 1:
        raise LogError(f"{path} holds {', '.join(bodies)}; choose one as {path}:NAME")
    return bodies[named[0]]


def _whole(bodies: Bodies) -> Bodies:
    return {name: columns for name, columns in bodies.items() if columns.keys() >= {*_POSITION, *_ANGLES}}


def _scale(path: Path, unit: str, known: dict[str, float]) -> float:
    if unit.lower() not in known:
        raise LogError(f"{path} gives the unit {unit!r}, which is none of {', '.join(known)}")
    return known[unit.lower()]


def _read_motive(text: _Text, header: list[str], body: str) -> Export | None:
    above = text.above(len(header))
    # Format 1.21 does not label its rows, so the types are known by their words, and the names stand below them.
    at = next((k for k, row in enumerate(above[:-2]) if _MOTIVE_TYPES & {cell.lower() for cell in row[2:]}), None)
    if at is None:
        if any(row[0].lower() == "format version" for row in above):
            raise LogError(f"{text.path} lacks the rows of Motive's header that give types and names; export it again")
        return None
    bodies: Bodies = {}
    for column, (kind, name, part, axis) in enumerate(zip(above[at], above[at + 1], above[-1], header, strict=False)):
        if kind.lower() == "rigid body" and part.lower() in ("position", "rotation"):
            bodies.setdefault(name, {})[("t" if part.lower() == "position" else "r") + axis] = column
    if not _whole(bodies):
        raise LogError(f"{text.path} holds no rigid body; export it from Motive with Rigid Bodies on")
    columns = _choose(text.path, _whole(bodies), body)
    if "rw" not in columns:
        raise LogError(f"{text.path} has Euler angles; export it from Motive with Rotation Type set to Quaternion")
    stated = {key.lower(): value for row in above for key, value in zip(row, row[1:], strict=False)}
    poses = text.numbers(header, [1, *(columns[name] for name in _POSITION + _QUATERNION)])
    poses[:, 1:4] *= _scale(text.path, stated.get("length units", "m"), _METRES)
    return Export(poses, False)


def _vicon_bodies(text: _Text, header: list[str]) -> Bodies:
    """A name stands over the first of its columns only."""
    bodies: Bodies = {}
    name = ""
    for row in text.above(len(header))[-1:]:
        for column, axis in enumerate(header):
            name = row[column] or name
            bodies.setdefault(name, {})[axis] = column
    return _whole(bodies)


def _read_vicon(text: _Text, header: list[str], body: str) -> Export:
    while not (bodies := _vicon_bodies(text, header)):  # Nexus writes devices and joints before segments
        if not (header := text.next_header(None)):
            raise LogError(f"{text.path} has no object or segment with RX, RY, RZ, TX, TY and TZ; export those")
    columns = _choose(text.path, bodies, body)
    try:
        period_s = 1 / float(text.above(1)[-2][0].replace(",", "."))
    except (IndexError, ValueError, ZeroDivisionError):
        raise LogError(f"{text.path} lacks the frame rate, which Vicon writes above the objects' names") from None
    units, turn = text.next_row(len(header)), _QUATERNION if "rw" in columns else _ANGLES
    metres = _scale(text.path, units[columns["tx"]], _METRES)
    values = text.numbers(header, [0, *(columns[name] for name in _POSITION + turn)])
    xyzw = values[:, 4:]
    if turn == _ANGLES:
        xyzw, seen = np.full((len(values), 4), np.nan), (np.abs(values) < 1e19).all(axis=1)
        if seen.any():
            xyzw[seen] = Rotation.from_rotvec(
                values[seen, 4:] * _scale(text.path, units[columns["rx"]], _RADIANS)
            ).as_quat()
    return Export(np.c_[(values[:, 0] - 1) * period_s, values[:, 1:4] * metres, xyzw], turn == _ANGLES)


def read_mocap(path: Path, body: str = "") -> Export | None:
    """None if the file is no such export. `body` chooses among several."""
    with open_text(path) as file:
        text = _Text(path, lines_of(file))
        if not (header := text.next_header(HEADER_LINES)):
            return None
        return (_read_vicon if header[1].startswith("sub") else _read_motive)(text, header, body)
