"""Refuses, on import, a library that is absent or too old: colcon and rosdep check no versions."""

import re
import sys
from importlib import metadata, util
from typing import Any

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


def _check() -> None:
    for name, oldest in OLDEST.items():
        if found := _fault(name, oldest):
            remedy = f'pip install "numba>={OLDEST["numba"]}" "onnxruntime>={OLDEST["onnxruntime"]}"{_NUMPY}'
            _refuse(f"attennkf_ros needs {name} {oldest} or later, and found {found}; run: {remedy}")


_check()
