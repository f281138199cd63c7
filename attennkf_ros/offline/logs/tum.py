"""TUM trajectory files: `t x y z qx qy qz qw` on each line. EuRoC's CSV is told from them by its header."""

from itertools import chain
from pathlib import Path

import numpy as np

from attennkf_ros.core.arrays import Array
from attennkf_ros.errors import LogError
from attennkf_ros.offline.logs.number_text import number_lines
from attennkf_ros.offline.logs.table import DELIMITERS, Table, lines_of, open_text, split

NAMES = ("t", "x", "y", "z", "qx", "qy", "qz", "qw")
_EUROC_NAMES = ("timestamp", "p_rs_r_x", "p_rs_r_y", "p_rs_r_z", "q_rs_x", "q_rs_y", "q_rs_z", "q_rs_w")
_SPELLINGS = (
    ("t", "timestamp", "time", "stamp"),
    *((axis, f"t{axis}", f"p{axis}") for axis in "xyz"),
    *((name,) for name in NAMES[4:]),
)


def tum_lines(poses: Array) -> bytes:
    return number_lines(np.c_[poses[:, :4].round(6), poses[:, 4:].round(7)], " ")


def tum_text(poses: Array) -> str:
    return tum_lines(poses).decode()


def _named_columns(words: list[str]) -> list[int]:
    """Where a header has each of NAMES; empty unless it has them all."""
    found = [next((words.index(name) for name in names if name in words), -1) for names in _SPELLINGS]
    return found if min(found) >= 0 else []


def read_tum(path: Path) -> Array:
    with open_text(path) as file:
        lines, order = lines_of(file), list(range(8))
        wide: dict[tuple[str, int], tuple[list[str], list[int]]] = {}  # headers with other columns, by their form
        for number, line in enumerate(lines, 1):
            for delimiter in reversed(DELIMITERS):
                header = split(line, delimiter)
                words = [cell.lstrip("# ").partition("[")[0].strip().lower() for cell in header]
                if delimiter != " " and set(_EUROC_NAMES) <= set(words):  # velocity and biases may follow the pose
                    table = Table(path, delimiter, header, [words.index(name) for name in _EUROC_NAMES])
                    return np.concatenate([np.empty((0, 8)), *table.chunks(lines, number + 1)]) / [1e9, *[1] * 7]
                if len(header) > len(NAMES) and (columns := _named_columns(words)):
                    mark = int(delimiter == " " and header[0] == "#")
                    wide[delimiter, len(header) - mark] = header[mark:], [column - mark for column in columns]
                elif (delimiter, len(header)) in wide and not line.startswith("#"):
                    table = Table(path, delimiter, *wide[delimiter, len(header)])
                    return np.concatenate(list(table.chunks(chain([line], lines), number)))
                cells = [cell.lower() for cell in split(line.lstrip("# "), delimiter) if cell]
                if len(cells) != len(NAMES) or any(cell.endswith((",", ";", "|")) for cell in cells):
                    continue
                if sorted(cells) == sorted(NAMES) or set(NAMES[4:]) <= set(cells[4:]):  # a header may put qw first
                    order = [cells.index(name) if name in cells else k for k, name in enumerate(NAMES)]
                elif not line.startswith("#") and all(cell[-1] in "0123456789." for cell in cells):
                    return np.concatenate(
                        list(Table(path, delimiter, NAMES, order).chunks(chain([line], lines), number))
                    )
    raise LogError(
        f"{path} holds no line of eight numbers, {' '.join(NAMES)}, nor the header of a EuRoC, Motive or Vicon file; "
        "it must be UTF-8 text"
    )
