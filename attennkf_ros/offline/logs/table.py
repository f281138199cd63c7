"""Numbers from delimited text, as people and spreadsheets save it."""

import csv
import math
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from attennkf_ros.core.arrays import Array
from attennkf_ros.errors import LogError

DELIMITERS = ",;\t| "
CHUNK_LINES = 2048  # enough to spread the cost of a call to NumPy
MAX_LINE_CHARACTERS = 100_000  # so that a binary file is not read whole
WRONG_UNIT = re.compile(r"deg.*|°.*|dps|m?g|[mµun]s|[mc]m|rpm")
_NUMERIC = re.compile(r"'?[-+\u2212]?[.,]?\d[\d.,]*(e[-+]?\d+)?", re.IGNORECASE)
_SUMMARIES = ("total", "sum", "mean", "average")
_MISSING = dict.fromkeys(("", "na", "n/a", "#n/a", "null", "none", "-", "#num!", "#div/0!", "#value!"), math.nan)
_OTHER_FORMATS = {  # by their first bytes
    b"PK\x03\x04": "a ZIP archive, such as NumPy's npz or an Excel workbook",
    b"\x93NUMPY": "a NumPy array",
    **dict.fromkeys((b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05"), "a Python pickle"),
    b"\xed\xa1\xda\x01": "an LCM log",
    b"\x89HDF": "an HDF5 file",
    b"MATLAB ": "a MATLAB file",
    b"PAR1": "a Parquet file",
}
_WORDS = {**_MISSING, "true": 1.0, "false": 0.0, "yes": 1.0, "no": 0.0}


def open_text(path: Path) -> TextIO:
    file: Any = path.open(encoding="utf-8-sig", errors="replace")
    start = file.buffer.peek()
    if found := next((name for magic, name in _OTHER_FORMATS.items() if start.startswith(magic)), ""):
        file.close()
        raise LogError(f"{path} is {found}; export it as a CSV file")
    return file


def lines_of(file: TextIO) -> Iterator[str]:
    while line := file.readline(MAX_LINE_CHARACTERS):
        if len(line) == MAX_LINE_CHARACTERS:
            raise LogError(f"{file.name} has a line of over {MAX_LINE_CHARACTERS} characters; is it text?")
        yield line


def split(line: str, delimiter: str) -> list[str]:
    if delimiter == " ":
        return line.split()
    return [
        cell.strip()
        for cell in next(csv.reader([line.replace("\0", "\ufffd")], delimiter=delimiter, skipinitialspace=True), [])
    ]


class Table:
    """Reads chosen columns of the lines after a header, in chunks. Empty cells become NaN."""

    def __init__(self, path: Path, delimiter: str, names: Sequence[str], columns: Sequence[int]) -> None:
        self._path, self._delimiter, self._names, self._columns = path, delimiter, names, list(columns)
        self._decimal_mark = ""

    def chunks(self, lines: Iterator[str], line_number: int) -> Iterator[Array]:
        while chunk := list(islice(lines, CHUNK_LINES)):
            rows = self._clean(chunk)
            if rows is None:
                parsed = (self._row(line, line_number + i) for i, line in enumerate(chunk))
                rows = np.array([row for row in parsed if row]).reshape(-1, len(self._columns))
            line_number += len(chunk)
            yield rows

    def _clean(self, chunk: list[str]) -> Array | None:
        """The quick way, for lines that hold plain numbers in every column."""
        separators, delimiter = len(self._names) - 1, self._delimiter
        if self._decimal_mark == "," or any(line.count(delimiter) != separators for line in chunk):
            return None
        try:
            rows = np.loadtxt(chunk, delimiter=delimiter, usecols=self._columns, comments=None, ndmin=2)
        except ValueError:
            return None
        self._decimal_mark = "."
        return rows if chunk[-1].endswith("\n") else None

    def _row(self, line: str, number: int) -> list[float]:
        """Nothing for a line that is not data."""
        cells = split(line, self._delimiter)
        wanted = [cells[column] for column in self._columns if column < len(cells)]
        if line.lstrip().startswith("#") or not any(wanted) or cells[0].lower().rstrip(":") in _SUMMARIES:
            return []
        if not _NUMERIC.fullmatch(wanted[0]) and sum(bool(_NUMERIC.fullmatch(cell)) for cell in wanted) <= 1:
            if any(map(WRONG_UNIT.fullmatch, (cell.strip("[]() ").lower() for cell in wanted))):
                raise LogError(f"{self._path}, line {number}: the units must be s, m, rad, rad/s and m/s^2")
            return []  # units, a repeated header or a remark
        if len(cells) < len(self._names) and not line.endswith("\n"):
            return []  # the logger was stopped in mid-line
        shifted = self._delimiter == " " and len(cells) < len(self._names)  # spaces cannot show an empty cell
        if shifted or len(wanted) < len(self._columns) or any(cells[len(self._names) :]):
            raise LogError(f"{self._path}, line {number}: {len(cells)} values where {len(self._names)} are expected")
        return [self._number(cells[column], number, column) for column in self._columns]

    def _number(self, cell: str, line_number: int, column: int) -> float:
        text = cell.replace("\u2212", "-").lstrip("'")
        mark = "," if "," in text else "." if "." in text else ""
        self._decimal_mark = self._decimal_mark or mark
        problem = "is not a number"
        try:
            if mark in ("", self._decimal_mark):
                return float(text.replace(",", "."))
            problem = f"is ambiguous, since earlier numbers use '{self._decimal_mark}' as the decimal mark"
        except ValueError:
            if text.lower() in _WORDS:
                return _WORDS[text.lower()]
        raise LogError(f"{self._path}, line {line_number}, column {self._names[column]}: {cell[:40]!r} {problem}")
