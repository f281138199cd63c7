"""Which files a compiled function depends on. numba freezes the callees and constants of them all into its code."""

import ast
import hashlib
import importlib.util
import sys
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import Any

_first_read: dict[Path, bytes] = {}


def package_folder(function: Callable[..., Any]) -> Path:
    """The folder of the top-level package that defines a function."""
    return Path(sys.modules[function.__module__.partition(".")[0]].__path__[0])


def source_digest(function: Callable[..., Any]) -> str | None:
    """A hash of the function's module, of all that it imports from its package however indirectly, and of their data.

    None if the files cannot tell what this process runs: there are none, or one has changed since it was imported.
    """
    if "." not in function.__module__:
        return None
    root, digest = package_folder(function), hashlib.sha256()
    try:
        for path in sorted(_reachable(root, Path(function.__code__.co_filename))):
            content = path.read_bytes()
            if _first_read.setdefault(path, content) != content:
                return None
            digest.update(path.name.encode() + hashlib.sha256(content).digest())
    except (OSError, SyntaxError, ValueError):
        return None
    return digest.hexdigest()


def _reachable(root: Path, start: Path) -> set[Path]:
    found, pending = set(), [start]
    while pending:
        if (path := pending.pop()) not in found:
            found.add(path)
            pending += _needs(root, path)
    return found


@cache
def _needs(root: Path, path: Path) -> list[Path]:
    """The package's modules that a file imports, and the data files beside it that it names."""
    if path.suffix != ".py":
        return []
    source = path.read_bytes()
    package = ".".join(path.parent.relative_to(root.parent).parts)
    modules = [_module_file(root, name) for name in _imports(ast.parse(source), package)]
    data = [file for file in path.parent.iterdir() if file.suffix != ".py" and file.name in source.decode()]
    return [file for file in modules + data if file and file.is_file()]


def _imports(tree: ast.AST, package: str) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


def _module_file(root: Path, name: str) -> Path | None:
    """The file of the module with this dotted name, or else of the module that holds the name."""
    if name.partition(".")[0] != root.name:
        return None
    path = root.parent.joinpath(*name.split("."))
    files = [file for module in (path, path.parent) for file in (module / "__init__.py", Path(f"{module}.py"))]
    return next((file for file in files if file.is_file()), None)
