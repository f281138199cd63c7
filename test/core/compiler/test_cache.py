"""The cache of compiled code, tried on a tiny package of its own."""

import importlib
import logging
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import pytest

from attennkf_ros.core import flags, sample, step
from attennkf_ros.core.compiler import cache, sources

FILES = {
    "__init__.py": "from tiny.report import TITLE",
    "report.py": "TITLE = 1",
    "flags.py": "FLAG = 1",
    "far.py": "FAR = 1",
    "dotted.py": "DOTTED = 1",
    "callee.py": "from attennkf_ros.core.compiler.jit import kernel\n@kernel\ndef callee():\n    return 1",
    "table.py": "from pathlib import Path\nSIZE = int(Path(__file__).with_name('table.yaml').read_text())",
    "table.yaml": "1",
    "core/__init__.py": "from .exported import EXPORTED",
    "core/exported.py": "EXPORTED = 1",
    "core/near.py": "from ..far import FAR\nNEAR = FAR",
    "core/step.py": """
import tiny.dotted
from attennkf_ros.core.compiler.jit import entry
from tiny import flags
from tiny.callee import callee
from tiny.core import EXPORTED
from tiny.table import SIZE
from .near import NEAR
@entry
def step(x):
    return x + flags.FLAG + tiny.dotted.DOTTED + callee() + EXPORTED + SIZE + NEAR
""",
}
COMPILED, LOADED = (6, "compiled"), (6, "loaded")
NOBODY = 65534


def forget():
    for name in [name for name in sys.modules if name.partition(".")[0] == "tiny"]:
        del sys.modules[name]
    importlib.invalidate_caches()


def start(x=0, new_process=True):
    """Import the package afresh and call its entry."""
    forget()
    if new_process:
        sources._first_read.clear()
        sources._needs.cache_clear()
        cache._warn_once.cache_clear()
    step = importlib.import_module("tiny.core.step").step
    return step(x), "loaded" if step.stats.cache_hits else "compiled"


def edit(path):
    path.write_text(path.read_text().replace("1", "2"))


def cached(folder):
    return sorted(folder.rglob("*.nbc"))


@pytest.fixture
def top(monkeypatch):
    """Holds the package `tiny` and a home. Other users cannot enter pytest's own folders."""
    with tempfile.TemporaryDirectory() as name:
        top = Path(name)
        for file, text in FILES.items():
            (top / "tiny" / file).parent.mkdir(parents=True, exist_ok=True)
            (top / "tiny" / file).write_text(text)
        (top / "home").mkdir()
        monkeypatch.syspath_prepend(top)
        monkeypatch.setattr(sys, "dont_write_bytecode", True)
        monkeypatch.setenv("HOME", str(top / "home"))
        for variable in ("NUMBA_CACHE_DIR", "XDG_CACHE_HOME"):
            monkeypatch.delenv(variable, raising=False)
        yield top
        forget()


@contextmanager
def read_only(top, but=None):
    """File modes do not bind root, so root becomes nobody for a while."""
    start(0.5)  # numba imports much on first use, from folders that nobody may be unable to read
    user = os.geteuid()
    for path in (top, *top.rglob("*")):
        path.chmod(0o755 if path == but else 0o555)
    if user == 0:
        if but:
            os.chown(but, NOBODY, -1)
        os.seteuid(NOBODY)
    try:
        with pytest.raises(PermissionError):
            (top / "tiny/probe").touch()
        yield
    finally:
        os.seteuid(user)


def test_each_signature_is_compiled_once_and_another_process_loads_it(top):
    assert [start(), start(0.5), start(), start(0.5)] == [COMPILED, (6.5, "compiled"), LOADED, (6.5, "loaded")]
    assert len(cached(top / "tiny")) == 2
    code = "from tiny.core.step import step; assert step(0) == 6 and step.stats.cache_hits"
    subprocess.run([sys.executable, "-c", code], env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}, check=True)


@pytest.mark.parametrize("name", ["flags.py", "far.py", "dotted.py", "callee.py", "table.yaml", "core/exported.py"])
def test_an_edit_to_anything_that_the_code_reads_takes_effect(top, name):
    assert start() == COMPILED
    edit(top / "tiny" / name)
    assert start() == (7, "compiled")


def test_an_unrelated_edit_costs_no_compilation(top):
    assert start() == COMPILED
    edit(top / "tiny/report.py")
    assert start() == LOADED


def test_an_edit_under_a_running_program_leaves_no_stale_code(top):
    step = importlib.import_module("tiny.core.step").step
    edit(top / "tiny/flags.py")
    assert step(0) == 6
    assert importlib.reload(sys.modules["tiny.core.step"]).step(0) == 6  # flags is still the old module
    assert start(new_process=False) == start() == (7, "compiled")


def test_the_estimator_depends_on_its_constants_and_not_on_its_users():
    root = sources.package_folder(step.advance.py_func)
    files = sources._reachable(root, Path(step.__file__))
    assert {Path(module.__file__) for module in (flags, sample)} <= files
    assert not {path.parent.name for path in files} & {"cli", "ros", "offline", "training", "sim"}


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[: len(data) // 2],
        lambda data: bytes(len(data)),
        lambda data: data[:1000] + bytes(255 - byte for byte in data[1000:1008]) + data[1008:],
    ],
    ids=["emptied", "cut short", "zeroed", "flipped"],
)
def test_a_damaged_file_is_replaced(top, damage):
    start()
    (file,) = cached(top)
    file.write_bytes(damage(file.read_bytes()))
    assert [start(), start()] == [COMPILED, LOADED]


def test_a_new_numba_compiles_afresh(top, monkeypatch):
    start()
    monkeypatch.setattr(cache, "_VERSIONS", "others")
    assert start() == COMPILED


def test_a_read_only_install_caches_at_home(top):
    with read_only(top, but=top / "home"):
        assert [start(), start()] == [COMPILED, LOADED]
    assert len(cached(top / "home/.cache/numba")) == 1


@pytest.mark.parametrize("home", ["home", "absent"])
def test_with_nowhere_to_write_it_compiles_and_says_so_once(top, monkeypatch, caplog, home):
    monkeypatch.setenv("HOME", str(top / home))
    monkeypatch.setattr(logging.getLogger(cache.__name__), "propagate", True)  # ROS's launch turns it off
    with read_only(top):
        assert start() == start(new_process=False) == COMPILED
    assert caplog.text.count("NUMBA_CACHE_DIR") == 1


def test_a_read_only_install_serves_what_was_compiled_into_it(top):
    start()
    with read_only(top):
        assert start() == LOADED


def test_numba_cache_dir_comes_first(top, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(top / "chosen"))
    assert [start(), start()] == [COMPILED, LOADED]
    assert cached(top) == cached(top / "chosen")


@pytest.mark.parametrize("part", ["file", "folder"])
@pytest.mark.parametrize("opening", ["group", "everyone", "owner"])
def test_nothing_that_others_can_write_is_unpickled(top, monkeypatch, part, opening):
    start()
    (file,) = cached(top)
    path = file if part == "file" else file.parent
    if opening != "owner":
        path.chmod(0o775 if opening == "group" else 0o757)
    elif os.geteuid() == 0:
        os.chown(path, NOBODY, -1)
    else:
        monkeypatch.setattr(os, "geteuid", lambda: NOBODY)
    with monkeypatch.context() as patch:
        patch.setattr(cache, "pickle", SimpleNamespace(loads=lambda _: pytest.fail("unpickled")))
        assert start() == COMPILED


def test_a_generous_umask_does_not_lose_the_cache(top):
    usual = os.umask(0)
    try:
        assert [start(), start()] == [COMPILED, LOADED]
    finally:
        os.umask(usual)


def test_the_least_recently_used_files_go(top):
    start()
    (used,) = cached(top)
    os.utime(used, (0, 0))
    for number in range(cache.MAX_FILES):
        os.utime(shutil.copy(used, used.with_name(f"renamed{number}.nbc")), (1, 1))
    assert [start(), start(0.5)[1], start()] == [LOADED, "compiled", LOADED]
    assert len(list(used.parent.iterdir())) == cache.MAX_FILES


def test_an_empty_chosen_folder_gives_a_true_first_start(top, monkeypatch):
    assert start() == COMPILED
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(top / "empty"))
    assert [start(), start()] == [COMPILED, LOADED]


@pytest.mark.parametrize(
    "name", ["compiler.CompileResult._rebuild", "compiler.CompileResult._reduce", "codegen.JITCPUCodegen.magic_tuple"]
)
def test_a_change_in_numbas_internals_costs_only_a_compilation(top, monkeypatch, name):
    monkeypatch.setattr(f"numba.core.{name}", None)
    assert [start(), start()] == [COMPILED, COMPILED]
