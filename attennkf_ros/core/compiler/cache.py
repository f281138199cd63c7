"""Compiled code on disk. Whatever is wrong with the cache, the function is compiled afresh.

numba's own cache checks only the caller's file, unpickles whatever it finds, and raises if it has nowhere to write.
numba has no public way to replace it. So each use of its internals is confined to this file and is allowed to fail,
which costs a compilation.
"""

import hashlib
import logging
import os
import pickle
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np

from attennkf_ros.core.compiler.sources import package_folder, source_digest

MAX_FILES = 64  # in a folder; the least recently used go
SUFFIX = ".nbc"
_VERSIONS = sys.implementation.cache_tag, numba.__version__, llvmlite.__version__, np.__version__


class DiskCache:
    """One file for each signature: a checksum, then the pickled machine code."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._name = f"{function.__module__}.{function.__qualname__}"
        self._source = source_digest(function)  # now, while the files still hold what was imported
        self._folders = _folders(package_folder(function)) if self._source else []

    def _file_name(self, signature: Any, context: Any) -> str:
        key = self._source, _VERSIONS, context.codegen().magic_tuple(), str(signature)
        return f"{self._name}-{hashlib.sha256(repr(key).encode()).hexdigest()[:24]}{SUFFIX}"

    def load_overload(self, signature: Any, context: Any) -> Any:
        for folder in self._folders:
            with suppress(Exception):
                from numba.core.compiler import CompileResult

                context.refresh()
                stored = pickle.loads(_read(folder / self._file_name(signature, context)))
                return CompileResult._rebuild(context, *stored)
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        for folder in self._folders:
            with suppress(Exception):
                from numba.core.serialize import dumps

                if not result.library.has_dynamic_globals:  # their addresses hold only in this process
                    _write(folder / self._file_name(signature, result.target_context), dumps(result._reduce()))
                    _prune(folder)
                return
        if self._folders:
            _warn_once()

    def __getattr__(self, name: str) -> Any:
        """Whatever else numba may ask of a cache does nothing."""
        if name.startswith("_"):
            raise AttributeError(name)
        return lambda *arguments, **keywords: None


def _folders(package: Path) -> list[Path]:
    """The one that was chosen, or else the places that numba itself would try, in its order."""
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        return [Path(chosen).absolute() / package.name]
    user = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))
    return [
        package / "__pycache__" / "numba",
        *([user / "numba" / package.name] if user.is_absolute() else []),  # with no home, ~ stays as it is
    ]


def _check_private(status: os.stat_result) -> None:
    """Whoever can write a pickle can run code as its reader."""
    if status.st_uid not in (0, os.geteuid()) or status.st_mode & 0o022:
        raise PermissionError("other users can write here")


def _checksum(path: Path, payload: bytes) -> bytes:
    return hashlib.sha256(path.name.encode() + payload).hexdigest().encode()


def _read(path: Path) -> bytes:
    _check_private(path.parent.stat())
    with path.open("rb") as file:
        _check_private(os.fstat(file.fileno()))
        checksum, _, payload = file.read().partition(b"\n")
    if checksum != _checksum(path, payload):  # damaged machine code could unpickle, and then crash
        raise OSError(f"{path} is damaged")
    with suppress(OSError):
        os.utime(path)
    return payload


def _write(path: Path, payload: bytes) -> None:
    path.parent.mkdir(0o755, parents=True, exist_ok=True)
    _check_private(path.parent.stat())
    descriptor, partial = tempfile.mkstemp(SUFFIX, dir=path.parent)
    try:
        with open(descriptor, "wb") as file:
            os.fchmod(descriptor, 0o644)  # so that what root compiles into an image serves every user
            file.write(_checksum(path, payload) + b"\n" + payload)
        os.replace(partial, path)
    finally:
        Path(partial).unlink(missing_ok=True)


def _prune(folder: Path) -> None:
    with suppress(OSError):  # another process may be pruning too
        for path in sorted(folder.glob(f"*{SUFFIX}"), key=os.path.getmtime)[:-MAX_FILES]:
            path.unlink()


@cache
def _warn_once() -> None:
    logging.getLogger(__name__).warning(
        "compiled code cannot be cached, so every start compiles; set NUMBA_CACHE_DIR to a folder that you can write"
    )
