"""TUM trajectory files: `t x y z qx qy qz qw` on each line. EuRoC's CSV is told from them by its header."""

from itertools import chain
from pathlib import Path

import numpy as np

from attennkf_ros.core.compiler.jit import Array
from attennkf_ros.errors import LogError
from attennkf_ros.logs.table import DELIMITERS, Table, lines_of, open_text, split

NAMES = ("t", "x", "y", "z", "qx", "qy", "qz", "qw")
_EUROC_NAMES = ("timestamp", "p_rs_r_x", "p_rs_r_y", "p_rs_r_z", "q_rs_x", "q_rs_y", "q_rs_z", "q_rs_w")
_LINE = "%.6f %.6f %.6f %.6f %.7f %.7f %.7f %.7f\n"


def tum_text(poses: Array) -> str:
    return _LINE * len(poses) % tuple(poses.ravel().tolist())


def read_tum(path: Path) -> Array:
    with open_text(path) as file:
        lines, order = lines_of(file), list(range(8))
        for number, line in enumerate(lines, 1):
            for delimiter in reversed(DELIMITERS):
                header = split(line, delimiter)
                words = [cell.lstrip("# ").partition("[")[0].strip().lower() for cell in header]
                if delimiter != " " and set(_EUROC_NAMES) <= set(words):  # velocity and biases may follow the pose
                    table = Table(path, delimiter, header, [words.index(name) for name in _EUROC_NAMES])
                    return np.concatenate([np.empty((0, 8)), *table.chunks(lines, number + 1)]) / [1e9, *[1] * 7]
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
        f"{path} holds no line of eight numbers, {' '.join(NAMES)}, nor EuRoC's header; it must be UTF-8 text"
    )
