"""A command that is stopped leaves no scratch file."""

import os
import signal
from contextlib import suppress

import pytest

from attennkf_ros.system.files import replacing
from attennkf_ros.system.process import as_command


@pytest.mark.parametrize(
    ("number", "before", "left"),
    [
        (signal.SIGTERM, signal.SIG_DFL, []),
        (signal.SIGHUP, signal.SIG_DFL, []),
        (signal.SIGHUP, signal.SIG_IGN, ["result"]),
    ],
    ids=["terminated", "hung up", "under nohup"],
)
def test_a_signal_unwinds_a_command(tmp_path, number, before, left):
    usual = signal.signal(number, before)
    with suppress(SystemExit), as_command(), replacing(tmp_path / "result") as partial:
        partial.touch()
        os.kill(os.getpid(), number)
    signal.signal(number, usual)
    assert [path.name for path in tmp_path.iterdir()] == left
