"""Odd clocks, sensors, names and signals give a result or one line, and leave nothing behind."""

import os
import signal

import numpy as np
import pytest
from helpers import cli

from attennkf_ros import Config
from attennkf_ros.core import sample
from attennkf_ros.errors import ConfigError, LogError
from attennkf_ros.logs.csv_log import write_csv
from attennkf_ros.settings.file import read_settings
from attennkf_ros.tools.calibration.fit import calibrate
from attennkf_ros.tools.replay import files as replay_files
from attennkf_ros.tools.replay.trace import contact_logits, trace_legs


def test_a_clock_set_from_1970_is_named(walk, rows, tmp_path, capsys):
    rows = rows[:1500]
    rows[700:, [sample.T, sample.JOINT_T]] += 1.7e9
    write_csv(tmp_path / "log.csv", rows)
    assert cli("evaluate", tmp_path / "log.csv", "--out", tmp_path / "out") is None
    assert "finding: Only the first 1.4 s are shown" in capsys.readouterr().out
    with pytest.raises(LogError, match="clock jumps"):
        calibrate(rows, walk[1], Config())


@pytest.mark.parametrize("form", ["[{}]", "{{<<: [{}]}}"])
def test_an_alias_bomb_is_refused(tmp_path, form):
    lines = [f"a{k + 1}: &a{k + 1} " + form.format(", ".join([f"*a{k}"] * 9)) for k in range(12)]
    (tmp_path / "bomb.yaml").write_text("\n".join(["a0: &a0 {x: 1}", *lines]))
    with pytest.raises(ConfigError, match="aliases expand"):
        read_settings(tmp_path / "bomb.yaml")


def test_latin_1_names_are_taken(rows, tmp_path, capsys):
    path = tmp_path / os.fsdecode(b"caf\xe9.csv")
    write_csv(path, rows[:800])
    assert cli("evaluate", path, "--out", path.with_suffix("")) is None
    assert "report.html" in capsys.readouterr().out


def test_sigterm_leaves_no_partial_file(rows, tmp_path, monkeypatch):
    write_csv(tmp_path / "log.csv", rows[:500])
    monkeypatch.setattr(replay_files, "tum_lines", lambda _: signal.raise_signal(signal.SIGTERM))
    assert cli("replay", tmp_path / "log.csv", "--out", tmp_path / "out") == 128 + signal.SIGTERM
    assert not list((tmp_path / "out").iterdir())


@pytest.mark.parametrize("fault", [np.zeros_like, lambda force: force[:, [1, 0, 3, 2]]], ids=["dead", "swapped"])
def test_stances_for_calibration_do_not_follow_faulty_force(rows, fault):
    logits = contact_logits(rows, Config())
    expected = trace_legs(sample.without(rows, "force"), Config(), logits).stance
    rows[:, sample.SLICES["force"]] = fault(rows[:, sample.SLICES["force"]])
    assert (trace_legs(rows, Config(), logits).stance == expected).mean() > 0.98
