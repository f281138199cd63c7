"""Odd clocks, sensors, names and signals give a result or one line, and leave nothing behind."""

import os
import pickle
import signal

import numpy as np
import pytest
from helpers import cli

from attennkf_ros import Config
from attennkf_ros.core import sample
from attennkf_ros.errors import ConfigError, LogError
from attennkf_ros.offline.calibration.fit import calibrate
from attennkf_ros.offline.logs.csv_log import write_csv
from attennkf_ros.offline.logs.tum import tum_text
from attennkf_ros.offline.replay import files as replay_files
from attennkf_ros.offline.replay.trace import contact_logits, trace_legs
from attennkf_ros.settings.file import read_settings


def test_a_clock_set_from_1970_is_named(walk, rows, tmp_path, capsys):
    rows = rows[:1500]
    rows[700:, [sample.T, sample.JOINT_T]] += 1.7e9
    write_csv(tmp_path / "log.csv", rows)
    assert cli("evaluate", tmp_path / "log.csv", "--out", tmp_path / "out") is None
    assert "finding: Only the first 1.4 s are shown" in capsys.readouterr().out
    with pytest.raises(LogError, match="clock jumps"):
        calibrate(rows, walk[1], Config())


def broken(rows, rng):
    """With one to three steps of the clock, gaps or truncations, at random places."""
    rows = rows.copy()
    for kind in rng.integers(4, size=rng.integers(1, 4)):
        at = rng.choice([rng.integers(len(rows)), rng.integers(min(len(rows), 400))])
        if kind < 2:
            rows[at:, sample.T] += (2 * kind - 1) * rng.choice([0.05, 0.3, 2, 10, 3600, 1.7e9])
        else:
            rows = np.delete(rows, slice(at + 1, at + rng.integers(4000) if kind == 2 else None), axis=0)
    return rows


@pytest.mark.parametrize("seed", range(int(os.environ.get("FUZZ_SEEDS", 8))))
def test_no_step_gap_or_truncation_ends_in_a_traceback(simulated_square, tmp_path, seed):
    rows, truth = simulated_square
    write_csv(log := tmp_path / "log.csv", broken(rows[800:7000:2], np.random.default_rng(seed)))
    (poses := tmp_path / "log.tum").write_text(tum_text(np.c_[truth.t, truth.position, truth.xyzw]))
    cli("evaluate", log, *["--reference", poses] * (seed % 4 > 0), "--out", tmp_path)
    assert (tmp_path / "report.html").exists()
    others = ["score"], ["calibrate"], ["replay", "--poses", poses], ["calibrate", "--distance", 8]
    command, *options = others[seed // 2 % 4]
    outcome = cli(command, log, *options, "--out", tmp_path)
    assert outcome in (None, 3) or outcome.startswith("error: ")


@pytest.mark.parametrize("back_s", [2, 10])
def test_a_clock_that_steps_back_leaves_a_page_of_what_came_before(simulated_square, tmp_path, capsys, back_s):
    rows, truth = simulated_square[0].copy(), simulated_square[1]
    rows[6000:, sample.T] -= back_s
    write_csv(log := tmp_path / "log.csv", rows)
    (poses := tmp_path / "log.tum").write_text(tum_text(np.c_[truth.t, truth.position, truth.xyzw]))
    assert cli("evaluate", log, "--reference", poses, "--out", tmp_path) is None
    assert "finding: Only the first 15.0 s are shown" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("write", "named"),
    [
        (lambda file: np.savez(file, t=np.arange(9)), "npz"),
        (lambda file: pickle.dump({"t": [1.0]}, file), "pickle"),
        (lambda file: file.write(bytes.fromhex("eda1da01") + bytes(99)), "LCM"),
        (lambda file: file.write(bytes(range(14, 250))), "binary"),
    ],
)
def test_another_format_is_named(tmp_path, write, named):
    with (tmp_path / "log.dat").open("wb") as file:
        write(file)
    message = cli("replay", tmp_path / "log.dat", "--out", tmp_path)
    assert named in message and "\\x" not in message and message.isascii()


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
