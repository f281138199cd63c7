"""Refuses, on import, a Python or a library that is absent or too old: colcon and rosdep check no versions.

Python 3.8 must be able to run this file, to be told so.
"""

from __future__ import annotations

import os
import re
import sys
from importlib import import_module, metadata, util
from typing import Any

OLDEST_PYTHON = (3, 10)
OLDEST = {"numba": "0.57", "numpy": "1.22", "onnxruntime": "1.16"}
# A distro's SciPy and ROS messages need a NumPy near its own: 1.21 on Ubuntu 22.04, 1.26 on 24.04.
_NUMPY = {(3, 10): ' "numpy<1.25"', (3, 11): ' "numpy<2"', (3, 12): ' "numpy<2"'}.get(sys.version_info[:2], "")


def _release(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)[:2]]


def _fault(name: str, oldest: str) -> str | None:
    try:
        found = metadata.version(name)
    except metadata.PackageNotFoundError:  # it may come under another name, as in onnxruntime-gpu
        return None if util.find_spec(name) else "none"
    return found if _release(found) < _release(oldest) else None


def _refuse(message: str) -> None:
    """Raise an ImportError that a program can catch, and that is otherwise printed as one line."""
    refusal, usual = ImportError(message), sys.excepthook

    def show(kind: Any, error: BaseException, traceback: Any) -> None:
        if error is refusal:
            print(f"error: {error}", file=sys.stderr)
        else:
            usual(kind, error, traceback)

    sys.excepthook = show
    raise refusal


def _import_numba() -> None:
    """numba fails to import beside coverage before 7.6.1, which colcon's Debian packages bring (numba issue 10239)."""
    if "coverage" in sys.modules or _fault("coverage", "7.7") in (None, "none"):
        return
    sys.modules["coverage"] = None  # type: ignore[assignment]
    try:
        import_module("numba")
    finally:
        del sys.modules["coverage"]


def _check() -> None:
    if sys.version_info[:2] < OLDEST_PYTHON:
        python = ".".join(map(str, sys.version_info[:2]))
        _refuse(
            f"attennkf_ros needs Python 3.10 or later, and this is {python}, as on ROS 2 Foxy; "
            "run it on a computer with Humble or later, connected to the robot by cable"
        )
    for name, oldest in OLDEST.items():
        if found := _fault(name, oldest):
            remedy = f'pip install "numba>={OLDEST["numba"]}" "onnxruntime>={OLDEST["onnxruntime"]}"{_NUMPY}'
            _refuse(f"attennkf_ros needs {name} {oldest} or later, and found {found}; run: {remedy}")


# From 1.32, onnxruntime stores a device ID and queues telemetry for upload, unless this is set before its import.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
_check()
_import_numba()
