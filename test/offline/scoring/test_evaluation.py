import json
import subprocess
import sys

import numpy as np
import pytest
from conftest import shared_file
from helpers import cli, run
from scipy.spatial.transform import Rotation

from attennkf_ros import Config
from attennkf_ros.offline.logs.csv_log import write_csv
from attennkf_ros.offline.scoring import metrics
from attennkf_ros.offline.trajectory import Trajectory
from attennkf_ros.research import baselines, tables
from attennkf_ros.research import scores as scoring
from attennkf_ros.sim.episode import Episode
from attennkf_ros.sim.splits import robot_split
from attennkf_ros.sim.terrain import TERRAINS


@pytest.fixture(scope="module")
def simulated(tmp_path_factory):
    folder = tmp_path_factory.mktemp("simulated")
    assert cli("simulate", "--terrain", "soft", "--duration", 12, "--seed", 2_000_001, "--out", folder) is None
    return folder


def test_replay_writes_what_the_estimator_gives_and_overwrites_only_when_told(rows, tmp_path):
    write_csv(tmp_path / "log.csv", rows)
    command = "replay", tmp_path / "log.csv", "--out", tmp_path / "out", "--set", "imu_position=[0.01,0,0]"
    assert cli(*command) is None
    for name, expected in zip(("odom.tum", "odom_raw.tum"), run(rows, imu_position=(0.01, 0, 0)), strict=False):
        np.testing.assert_allclose(
            np.loadtxt(tmp_path / "out" / name), np.c_[expected.t, expected.position, expected.xyzw], atol=1e-3
        )
    assert "--overwrite" in cli(*command)

    before = {path: path.read_bytes() for path in (tmp_path / "out").iterdir()}
    with (tmp_path / "log.csv").open("a") as file:
        file.write("1,2,3\n")
    assert f"line {len(rows) + 2}" in cli(*command, "--overwrite")
    assert {path: path.read_bytes() for path in (tmp_path / "out").iterdir()} == before


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["absent.csv"], "does not exist"),
        (["empty.csv"], "is empty"),
        (["header.csv"], "no samples"),
        (["empty.mcap"], "not a bag"),
        (["log.csv", "--set", "compensator_model=log.csv"], "not an ONNX model"),
        (["log.csv", "--set", "compensator_model=MODELS/contact.onnx"], "'contact', not 'compensator'"),
        (["log.csv", "--set", "imu_rpy=[3.14,0,0]"], "upside down"),
        (["log.csv", "--config", "absent.yaml"], "No such file"),
    ],
)
def test_replay_refuses_in_one_line(rows, tmp_path, monkeypatch, request, arguments, cause):
    monkeypatch.chdir(tmp_path)
    write_csv(tmp_path / "log.csv", rows[:500])
    for name, text in {
        "empty.csv": "",
        "empty.mcap": "",
        "header.csv": (tmp_path / "log.csv").read_text().split()[0],
    }.items():
        (tmp_path / name).write_text(text)
    message = cli(
        "replay", *(a.replace("MODELS", str(request.config.rootpath / "models")) for a in arguments), "--out", "out"
    )
    assert cause in message and "\n" not in message and not list(tmp_path.glob("out/*"))


def test_evaluate_writes_a_page_in_which_names_stay_text(simulated, tmp_path):
    log = tmp_path / "<b>walk.csv"
    log.symlink_to(simulated / "log.csv")
    assert cli("evaluate", log, "--reference", simulated / "truth.tum", "--out", tmp_path / "with") is None
    assert cli("evaluate", log, "--out", tmp_path / "without") is None
    results = json.loads((tmp_path / "with/metrics.json").read_text())
    assert results["odom"]["re_pos_m"] < results["odom_raw"]["re_pos_m"]
    for name in ("with", "without"):
        page = (tmp_path / name / "report.html").read_text()
        assert "&lt;b&gt;walk" in page and "<b>walk" not in page and "500 Hz" in page
        assert ("RE_pos, m" in page) == (name == "with")


def test_our_position_error_equals_the_reference_script(real, tmp_path):
    log, reference = shared_file("go1_square.csv"), shared_file("go1_square.tum")
    assert cli("replay", log, "--out", tmp_path) is None
    assert cli("evaluate", log, "--reference", reference, "--fit-mount", "--out", tmp_path) is None
    command = [sys.executable, shared_file("../score.py"), reference, tmp_path / "odom.tum", "--fit-mount"]
    theirs = float(subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()[1])
    assert json.loads((tmp_path / "metrics.json").read_text())["odom"]["re_pos_m"] == pytest.approx(theirs, abs=0.001)


def test_our_position_error_equals_evos_where_tilt_is_right(walk, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))  # evo writes its settings there
    from evo.core import metrics as evo
    from evo.core.trajectory import PoseTrajectory3D

    raw = run(walk[0])[1]
    t = np.arange(raw.t[0], raw.t[-1] - 1e-6, 0.1)
    truth = walk[1].at(t)
    drifting = Trajectory.from_poses(t, raw.at(t).position, truth.xyzw)  # evo aligns tilt as well as yaw
    rpe = evo.RPE(
        evo.PoseRelation.translation_part, 2.0, evo.Unit.meters, 0.02, all_pairs=True, pairs_from_reference=True
    )
    rpe.process_data([PoseTrajectory3D(x.position, np.roll(x.xyzw, 1, axis=1), t) for x in (truth, drifting)])
    assert metrics.position_error(truth, drifting, 2.0) == pytest.approx(
        rpe.get_statistic(evo.StatisticsType.mean), rel=0.04
    )


def test_our_ate_and_drift_equal_evos(walk, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    from evo.core import metrics as evo
    from evo.core.trajectory import PoseTrajectory3D

    truth = walk[1].at(np.arange(0, 15, 0.1))
    noise = np.random.default_rng(0).normal(0, 0.02, truth.position.shape)
    turn = Rotation.from_euler("z", 2.0)
    drifting = Trajectory.from_poses(
        truth.t, turn.apply(1.05 * truth.position + noise), (turn * truth.rotation).as_quat()
    )
    ours = metrics.summarise(truth, drifting, 2.0)
    pair = [PoseTrajectory3D(x.position[:-1], np.roll(x.xyzw[:-1], 1, axis=1), x.t[:-1]) for x in (truth, drifting)]
    part = evo.PoseRelation.translation_part
    rpe, ape = evo.RPE(part, 2.0, evo.Unit.meters, 0.02, all_pairs=True, pairs_from_reference=True), evo.APE(part)
    rpe.process_data(pair)
    pair[1].align(pair[0])
    ape.process_data(pair)
    for name in ("rmse", "mean", "std", "max"):
        assert ours[f"ate_{name}_m"] == pytest.approx(ape.get_all_statistics()[name], rel=1e-9)
    # evo ends a segment at the pose nearest to its length, and we at the first beyond it.
    for name, tolerance in {"rmse": 0.05, "mean": 0.05, "std": 0.15}.items():
        assert ours[f"drift_{name}_percent"] == pytest.approx(50 * rpe.get_all_statistics()[name], rel=tolerance)


@pytest.mark.parametrize("name", ["sr", "lc", "gtsam"])
def test_baselines_track_a_log_but_read_short_on_point_feet(square, name):
    if name == "gtsam":
        pytest.importorskip("gtsam", reason="GTSAM 4.3 has no wheel for Python 3.10")
    rows, reference = square
    trajectory = baselines.run_filter(name, rows, baselines.config_for(name))
    assert 0.07 < metrics.position_error(reference, trajectory, 2.0) < 0.3


def test_the_tables_set_odom_between_the_filter_and_a_perfect_correction(tmp_path):
    pytest.importorskip("gtsam", reason="GTSAM 4.3 has no wheel for Python 3.10")
    scores = scoring.score_episode(scoring.Job(tmp_path, "soft", Episode(2_000_001, "soft", duration_s=20), Config()))
    error = {method: values["re_pos_m"] for method, values in scores.items()}
    assert error["yaw_alone"] < error["odom"] < error["raw"] < error["lc"]
    assert error["odom"] != error["plane"] < error["raw"]
    others = {" ".join(key): [{name: scores[name] for name in ("raw", "plane", "odom")}] for key in robot_split()}
    held_out = scoring.score_controller(
        scoring.Job(tmp_path, "", Episode(2_000_002, gait="cpg_trot", duration_s=12), Config())
    )
    page = tables.page(
        {terrain: [scores, scores] for terrain in TERRAINS} | others, {"ice": [held_out], "flat": [held_out]}
    )
    cells = " | ".join(f"{error[method]:.3f} ± 0.000" for method in tables.METHODS)
    assert f"| {tables.ALL} | {cells} |" in page and "nan" not in page
