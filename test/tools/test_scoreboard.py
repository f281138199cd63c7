import json

import numpy as np
import pytest
from helpers import cli

from attennkf_ros.logs.csv_log import write_csv
from attennkf_ros.logs.tum import tum_text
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


@pytest.mark.parametrize(
    ("arguments", "cause"), [(["--robot", "go1", "go2"], "one --robot"), (["--reference", "absent.tum"], "absent.tum")]
)
def test_a_mismatch_is_named(log, arguments, cause):
    assert cause in cli("score", log, *arguments)


def test_the_fault_table_has_a_row_for_each_fault(log, capsys):
    assert cli("faults", log) is None
    ok = {row[0]: float(row[1]) for row in cells(capsys.readouterr().out)}
    assert list(ok) == [*FAULTS, "all"] and ok["none"] > 95 and ok["thighs flipped"] < 20
