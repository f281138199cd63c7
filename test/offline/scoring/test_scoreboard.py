import csv
import json

import numpy as np
import pytest
from helpers import cli

from attennkf_ros.offline.logs.csv_log import write_csv
from attennkf_ros.offline.logs.tum import tum_text
from attennkf_ros.sim.faults import FAULTS


@pytest.fixture(scope="module")
def log(simulated_square, tmp_path_factory):
    (rows, reference), path = simulated_square, tmp_path_factory.mktemp("walks") / "a|b.csv"
    write_csv(path, rows)
    path.with_suffix(".tum").write_text(tum_text(np.c_[reference.t, reference.position, reference.xyzw]))
    return path


def cells(text):
    return [line[2:-2].split(" | ") for line in text.splitlines()[2:] if line.startswith("|")]


def test_each_log_is_scored_as_evaluate_scores_it_with_its_own_robot(log, tmp_path, capsys):
    assert cli("score", log, log, "--robot", "go1", "aliengo") is None
    right, wrong = cells(capsys.readouterr().out)
    assert cli("evaluate", log, "--reference", log.with_suffix(".tum"), "--out", tmp_path) is None
    expected = json.loads((tmp_path / "metrics.json").read_text())["odom"]["re_pos_m"]
    assert right[0] == "a\\|b" and float(right[1].split()[0]) == pytest.approx(expected, abs=0.002)
    assert float(wrong[1].split()[0]) > 2 * expected


def test_settings_and_other_estimators_stand_side_by_side(log, tmp_path, capsys, caplog):
    poses, (peer, half) = np.loadtxt(log.with_suffix(".tum")), (tmp_path / "peer.tum", tmp_path / "half.tum")
    peer.write_text(tum_text(poses * [1, 1.1, 1.1, 1.1, 1, 1, 1, 1]))
    half.write_text(tum_text(poses[:1000, [0, 1, 2, 3, 7, 4, 5, 6]]))
    (tmp_path / "plain.yaml").write_text("compensate: false")
    rivals = "--variant", "<b>plain", tmp_path / "plain.yaml", "mass=13", "--trajectory", "=peer", peer, half
    assert cli("score", log, log, *rivals, "--out", tmp_path) is None
    printed = capsys.readouterr().out
    assert printed == (tmp_path / "scores.md").read_text()
    assert [row[1] for row in cells(printed)] == ["/odom", "/odom_raw", "\\<b>plain", "=peer"] * 3
    table = list(csv.DictReader((tmp_path / "scores.csv").read_text().splitlines()))
    assert [(row["log"], row["estimator"]) for row in table[2:4]] == [("a|b", "<b>plain"), ("a|b", "'=peer")]
    drift = [float(row["drift_mean_percent"]) for row in table]
    assert drift[2] == pytest.approx(drift[1], rel=0.1) and 7 < drift[3] < 10.5 and drift[7] < 0.01
    assert float(cells(printed)[-1][6].split()[0]) == pytest.approx(drift[3] / 2, abs=0.02)
    assert "w first" in caplog.text and "not comparable" in caplog.text
    assert (tmp_path / "scores.pdf").read_bytes().startswith(b"%PDF") and len(list(tmp_path.glob("paths/*"))) == 8
    np.testing.assert_allclose(np.loadtxt(tmp_path / "paths/a_b.peer.tum"), np.loadtxt(peer), atol=1e-5)
    assert "--overwrite" in cli("score", log, "--out", tmp_path)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--robot", "go1", "go2"], "one --robot"),
        (["--reference", "absent.tum"], "absent.tum"),
        (["--trajectory", "peer"], "one file for each log"),
        (["--variant", "a"], "settings files or KEY=VALUE"),
        (["--variant", "a", "mass=13", "--variant", "a", "mass=14"], "name of its own"),
        (["--variant", "a", "imu_topic=/other"], "how the log is read"),
    ],
)
def test_a_mismatch_is_named(log, arguments, cause):
    assert cause in cli("score", log, *arguments)


def test_the_fault_table_has_a_row_for_each_fault(log, capsys):
    assert cli("faults", log) is None
    ok = {row[0]: float(row[1]) for row in cells(capsys.readouterr().out)}
    assert list(ok) == [*FAULTS, "all"] and ok["none"] > 95 and ok["thighs flipped"] < 20
