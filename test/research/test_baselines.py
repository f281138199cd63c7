"""The filters that ours is compared with must be fair to it and to them."""

import numpy as np
import pytest
from helpers import cli, run
from scipy.spatial.transform import Rotation

from attennkf_ros import Config
from attennkf_ros.core import sample
from attennkf_ros.offline.logs.csv_log import write_csv
from attennkf_ros.offline.logs.tum import tum_text
from attennkf_ros.offline.scoring.metrics import position_error, smoothed_velocity_error
from attennkf_ros.offline.trajectory import Trajectory
from attennkf_ros.research.baseline_names import BASELINES
from attennkf_ros.research.baselines import run_baseline
from attennkf_ros.sim.episode import Episode
from attennkf_ros.sim.logs import simulate


@pytest.fixture(scope="module")
def firm():
    rows, truth = simulate(Episode(2_000_400, duration_s=10, severity=0, straight=True), 250)
    return rows, Trajectory.from_truth(truth)


@pytest.mark.parametrize("name", BASELINES)
def test_each_follows_a_trot_whatever_the_imus_declared_mounting_and_through_bad_samples(firm, name):
    rows, true = firm
    estimate, mount = run_baseline(name, rows, Config()), (0.3, -0.2, 2.0)
    assert position_error(true, estimate, 2.0) < 0.25 and smoothed_velocity_error(true, estimate) < 0.12
    rows = rows.copy()
    for group in ("gyro", "accel"):
        rows[:, sample.SLICES[group]] = rows[:, sample.SLICES[group]] @ Rotation.from_euler("xyz", mount).as_matrix()
    rows[1000:1500:100, sample.ACCEL] = np.nan
    assert position_error(estimate, run_baseline(name, rows, Config(imu_rpy=mount)), 2.0) < 0.02


def test_rolling_feet_remove_most_of_srs_error(firm):
    point, rolling = (position_error(firm[1], run_baseline(n, firm[0], Config()), 2.0) for n in ("sr", "sr_rolling"))
    assert rolling < 0.6 * point


def test_score_runs_baselines_on_a_log_and_gives_velocity_errors(firm, tmp_path, capsys):
    rows, true = firm[0], firm[1].at(firm[1].t[::5])
    write_csv(tmp_path / "log.csv", rows)
    (tmp_path / "log.tum").write_text(tum_text(np.c_[true.t, true.position, true.xyzw]))
    assert cli("score", tmp_path / "log.csv", "--baseline", "sr_rolling", "linear_kf") is None
    cells = {line.split(" | ")[1]: line.strip("| ").split(" | ") for line in capsys.readouterr().out.splitlines()[2:6]}
    assert [*cells] == ["/odom", "/odom_raw", "SR with rolling feet", "Linear Kalman filter"]
    assert float(cells["/odom"][-1]) == pytest.approx(smoothed_velocity_error(true, run(rows)[0]), abs=0.002)
