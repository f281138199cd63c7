"""CSV logs."""

import re
from collections.abc import Callable, Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from attennkf_ros.core import sample
from attennkf_ros.core.arrays import Array
from attennkf_ros.errors import ConfigError, LogError
from attennkf_ros.offline.logs.csv_time import PER_SECOND, in_seconds
from attennkf_ros.offline.logs.csv_topics import whole_samples
from attennkf_ros.offline.logs.table import DELIMITERS, WRONG_UNIT, Table, lines_of, open_text, split

MAX_TITLE_LINES = 100  # above the header, so that a wrong file is refused quickly
_TIME_KEYS = ("t", "time", "timestamp")  # PlotJuggler writes __time
_UNIT = re.compile(r"\s*[(\[]([^)\]]*)[)\]]\s*$")


def _key(name: str) -> str:
    """A column's name without case, punctuation or unit."""
    return re.sub(r"[\s_./#%'\"-]+", "", _UNIT.sub("", name).lower())


def _unit(name: str) -> str:
    return unit[1].strip().lower() if (unit := _UNIT.search(name)) else ""


def _headers(column_map: Mapping[str, Any]) -> dict[str, str]:
    """Our column to the file's. A group's entry, such as `gyro: BaseW{}`, stands for all its columns."""
    headers = {name: name for name in sample.COLUMNS}
    for ours, theirs in column_map.items():
        if not isinstance(theirs, str) or (ours not in headers and ours not in sample.GROUPS):
            raise ConfigError(
                f"the column map's {ours!r} must be a column or one of {', '.join(sample.GROUPS)}, with text"
            )
        for name in sample.GROUPS.get(ours, [ours]):
            headers[name] = theirs.replace("{}", name.partition("_")[2])
    if len({_key(header) for header in headers.values()}) < len(headers):
        raise ConfigError("the column map gives two columns one header; put {} where the axis, joint or leg stands")
    return headers


def _find_header(path: Path, lines: Iterator[str], keys: set[str]) -> tuple[int, str, list[str]]:
    first = ""
    for number, line in enumerate(islice(lines, MAX_TITLE_LINES), 1):
        first = first or line.strip()
        found = {delimiter: split(line.lstrip("#% "), delimiter) for delimiter in DELIMITERS}
        known = {delimiter: len(keys.intersection(map(_key, names))) for delimiter, names in found.items()}
        delimiter = max(known, key=known.__getitem__)
        if known[delimiter] >= 3:
            return number, delimiter, found[delimiter]
    if not first:
        raise LogError(f"{path} is empty")
    start = (
        f"it begins {first[:60]!r}" if "\ufffd" not in first and first.expandtabs().isprintable() else "it is binary"
    )
    raise LogError(
        f"{path} has no header with columns such as t, gyro_x, accel_x and q_FR_hip; {start}. "
        "It must be UTF-8 text; for other column names give --column-map"
    )


def _match_columns(path: Path, names: list[str], headers: dict[str, str]) -> dict[int, int]:
    """Index in a sample to index in the file."""
    keys, columns = [_key(name) for name in names], {}
    if headers["t"] == "t":
        headers = headers | {"t": next((key for key in _TIME_KEYS if key in keys), "t")}
    for group, members in sample.GROUPS.items():
        missing = [headers[name] for name in members if _key(headers[name]) not in keys]
        if missing and (group in sample.REQUIRED or len(missing) < len(members)):
            raise LogError(f"{path} lacks the column{'s' if len(missing) > 1 else ''} {', '.join(missing)}")
        for name in () if missing else members:
            if keys.count(_key(headers[name])) > 1:
                raise LogError(f"{path} has the column {headers[name]} more than once")
            columns[sample.COLUMNS.index(name)] = index = keys.index(_key(headers[name]))
            unit = _unit(names[index])
            if group != "force" and WRONG_UNIT.fullmatch(unit) and not (group == "t" and unit in PER_SECOND):
                raise LogError(f"{path}: column {names[index]} is not in s, rad, rad/s or m/s^2; convert it")
    return columns


def _rows(values: Array, columns: list[int]) -> Array:
    rows = sample.empty_rows(len(values))
    rows[:, columns] = values
    return rows


def read_csv(path: Path, column_map: Mapping[str, Any], progress: Callable[[float], None]) -> Iterator[Array]:
    """Chunks of samples."""
    headers = _headers(column_map)
    with open_text(path) as file:
        lines, size = lines_of(file), max(path.stat().st_size, 1)
        number, delimiter, names = _find_header(path, lines, set(map(_key, headers.values())))
        columns = _match_columns(path, names, headers)
        table, unit = Table(path, delimiter, names, list(columns.values())), _unit(names[columns[sample.T]])
        chunks = (_rows(values, list(columns)) for values in table.chunks(lines, number + 1))
        for rows in whole_samples(in_seconds(path, chunks, unit if unit in PER_SECOND else "")):
            progress(file.buffer.tell() / size if file.seekable() else 0.0)
            yield rows


def write_csv(path: Path, rows: Array) -> None:
    present = np.flatnonzero(~np.isnan(rows[:, : len(sample.COLUMNS)]).all(axis=0))
    header = ",".join(sample.COLUMNS[i] for i in present)
    np.savetxt(path, rows[:, present], ["%.6f"] + ["%.7g"] * (len(present) - 1), ",", header=header, comments="")
