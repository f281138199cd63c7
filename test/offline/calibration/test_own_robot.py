"""Calibration and fine-tuning, against errors planted in simulation."""

from dataclasses import astuple

import numpy as np
import pytest
from helpers import cli, run
from scipy.spatial.transform import Rotation

from attennkf_ros import Config
from attennkf_ros.config import make_configs
from attennkf_ros.core import sample
from attennkf_ros.errors import LogError
from attennkf_ros.offline.calibration.fit import Walk, calibrate
from attennkf_ros.offline.calibration.validation import advise
from attennkf_ros.offline.logs.csv_log import write_csv
from attennkf_ros.offline.logs.tum import tum_text
from attennkf_ros.offline.scoring.metrics import summarise
from attennkf_ros.offline.trajectory import Trajectory
from attennkf_ros.settings.file import read_settings
from attennkf_ros.sim import sensors
from attennkf_ros.sim.body import Body
from attennkf_ros.sim.episode import Episode, Operator
from attennkf_ros.sim.faults import gyro_biased, gyro_scaled
from attennkf_ros.sim.gait import draw_gait
from attennkf_ros.sim.simulation import Simulation
from attennkf_ros.sim.terrain import draw_terrain

PLANTED = {
    "foot_radius": 0.026,
    "joint_delay": 0.008,
    "imu_rpy": (0.02, -0.03, 0.0),
    "gyro_scale": (1 / 1.02,) * 3,
}
REFERENCE_DELAY_S = 0.63


def walk_with_mocap(seed, duration_s, planted=True, soil_sink_m=0.0, severity=0.3):
    rng = np.random.default_rng(seed)
    body, terrain = Body.draw(rng, severity), draw_terrain("soft" if soil_sink_m else "flat", rng)
    body.geometry["foot_radius"], terrain["soil_sink_m"] = PLANTED["foot_radius"] if planted else 0.02, soil_sink_m
    simulation = Simulation(body, terrain, draw_gait("trot", rng), rng)
    operator = Operator(Episode(seed), rng)
    truth = np.concatenate(
        [operator.steer(simulation.world, t) or simulation.advance(100) for t in np.arange(0, duration_s, 0.1)]
    )
    drawn = sensors.draw_sensors(rng, 500, severity)
    sensors.calibrate(drawn, gyro_scale=True)
    if planted:
        drawn["joint_delay_s"], drawn["imu_tilt"], drawn["imu_scale"][:3] = (
            PLANTED["joint_delay"],
            PLANTED["imu_rpy"],
            1.02,
        )
    true = Trajectory.from_truth(truth).at(np.arange(0, duration_s - 0.1, 1 / 120))
    position = true.position + true.rotation.apply([0.05, -0.02, 0.08]) + rng.normal(0, 2e-4, true.position.shape)
    rotation = (
        true.rotation
        * Rotation.from_rotvec([0.3, -0.2, 1.9])
        * Rotation.from_rotvec(rng.normal(0, 1e-3, position.shape))
    )
    return sensors.measure(drawn, truth, rng), Trajectory.from_poses(
        true.t + REFERENCE_DELAY_S, position, rotation.as_quat()
    )


def saved(folder, rows, reference):
    write_csv(folder / "log.csv", rows)
    (folder / "mocap.tum").write_text(tum_text(np.c_[reference.t, reference.position, reference.xyzw]))
    return folder / "log.csv", "--reference", folder / "mocap.tum"


def test_calibration_recovers_planted_errors_and_then_declines(tmp_path, capsys):
    files = saved(tmp_path, *walk_with_mocap(1, 60))
    assert cli("calibrate", *files, "--robot", "go1", "--out", tmp_path) is None
    found = make_configs(read_settings(tmp_path / "calibrated.yaml"))[0]
    words = capsys.readouterr().out.split()
    assert float(words[1]) == pytest.approx(1000 * REFERENCE_DELAY_S, abs=2)
    assert float(words[words.index("after") - 2]) < 0.5 * float(words[words.index("before,") - 2])
    for name, tolerance in {
        "joint_delay": 0.002,
        "imu_rpy": np.radians(0.3),
        "gyro_scale": 0.003,
    }.items():
        np.testing.assert_allclose(getattr(found, name), PLANTED[name], atol=tolerance, err_msg=name)
    # The larger feet roll further, which is read as stride. The height stays geometric.
    assert 1.01 < found.stride_scale < 1.04 and found.ball_radius == Config().ball_radius

    assert cli("calibrate", *files, "--config", tmp_path / "calibrated.yaml", "--out", tmp_path / "again") == 3
    assert "not recommended" in capsys.readouterr().out and not (tmp_path / "again").exists()


def test_motion_capture_is_found_when_late_by_half_a_stride(square):
    rows, reference = square
    late = Trajectory.from_poses(reference.t + 0.25, reference.position, reference.xyzw)
    assert calibrate(rows, late, Config()).alignment.delay_s == pytest.approx(0.25, abs=0.005)


def calibrated(folder, *arguments):
    outcome = cli("calibrate", *arguments, "--out", folder, "--overwrite")
    return read_settings(folder / "calibrated.yaml") if outcome is None else outcome


@pytest.fixture(scope="module")
def halves(simulated_square, tmp_path_factory):
    """Two runs that begin in mid-walk, of a robot whose gyro reads 3 % high and has a bias of -0.01 rad/s."""
    rows, truth = simulated_square
    rows = gyro_biased(-0.01, gyro_scaled(1.03, rows))
    runs = (rows[(rows[:, 0] > start) & (rows[:, 0] < start + 10)] for start in (3.2, 12.2))
    return [saved(tmp_path_factory.mktemp("run"), each, truth) for each in runs]


def test_several_runs_give_one_gyro_calibration_and_only_what_changed(halves, simulated_square, tmp_path):
    logs, _, references = zip(*halves, strict=True)
    found = calibrated(tmp_path, *logs, "--reference", *references)
    own = {each.setting: each.value for each in calibrate(*simulated_square, Config()).corrections}
    assert found["gyro_scale"] == pytest.approx([(1 + own["gyro_scale"]) / 1.03] * 3, abs=0.003)
    assert found["gyro_yaw_bias"] == pytest.approx(own["gyro_yaw_bias"] - 0.01 / 1.03, abs=0.001)
    assert not found.keys() & {"imu_position", "foot_radius", "mass"}
    assert "given twice" in calibrated(tmp_path, logs[0], logs[0], "--reference", *references)


def test_a_gyro_fault_of_one_run_is_not_recommended_for_another(halves, simulated_square, tmp_path):
    rows, truth = simulated_square
    healthy = saved(tmp_path, rows[rows[:, 0] > 12.2], truth)
    found = calibrated(tmp_path, halves[0][0], healthy[0], "--reference", halves[0][2], healthy[2])
    assert found == 3 or "gyro_scale" not in found


def test_a_stride_that_no_go1_has_raises_the_question_of_the_robot(simulated_square, tmp_path):
    rows, truth = simulated_square
    files = saved(tmp_path, rows, Trajectory.from_poses(truth.t, 1.09 * truth.position, truth.xyzw))
    assert "--robot go2" in calibrated(tmp_path, *files)
    assert calibrated(tmp_path, *files, "--robot", "go1")["stride_scale"] > 1.05


def test_a_recorded_go2s_calibration_holds_on_another_run(recorded):
    config, (rows, reference) = Config(robot="go2"), recorded("go2_trot_a_500hz")
    settings = advise([Walk(*recorded("go2_trot_b"), config)]).settings
    before, after = (summarise(reference, run(rows, robot="go2", **each)[0], 2.0) for each in ({}, settings))
    assert after["re_rot_deg"] < 0.8 * before["re_rot_deg"] and after["re_pos_m"] < before["re_pos_m"]


def delay_and_error_s(rows, reference):
    delay = Walk(rows, reference, Config()).stances().delay
    return delay.value, delay.sigma


def test_the_delays_found_with_live_and_dead_force_sensors_agree_within_their_errors(square):
    rows, reference = square
    dead = rows.copy()
    dead[:, sample.SLICES["force"]] = 0
    (first, error), (second, other) = (delay_and_error_s(each, reference) for each in (rows, dead))
    assert abs(first - second) < error + other


def test_fine_tuning_refuses_a_short_held_out_part_before_it_trains(simulated_square, tmp_path):
    from attennkf_ros.training.fine_tune import fine_tune

    rows, reference = simulated_square
    lost = Trajectory.from_poses(*(part[(reference.t < 17) | (reference.t > 21.5)] for part in astuple(reference)[:3]))
    with pytest.raises(LogError, match="held out"):
        fine_tune([(rows, lost)], Config(), tmp_path / "tuned.onnx")
    assert not list(tmp_path.iterdir())


def test_a_reference_of_another_walk_is_refused(rows):
    with pytest.raises(LogError, match="does not match|could be"):
        calibrate(rows, walk_with_mocap(2, 16)[1], Config())


def test_fine_tuning_helps_an_unfamiliar_gait_on_ice(tmp_path, capsys):
    walk = "--terrain", "ice", "--friction", 0.15, "--gait", "cpg_trot", "--duration", 70
    assert cli("simulate", *walk, "--out", tmp_path) is None
    files = tmp_path / "log.csv", "--reference", tmp_path / "truth.tum"
    assert cli("train", "--fine-tune", *files, "--steps", 80, "--out", tmp_path) is None
    words = capsys.readouterr().out.split()
    assert float(words[words.index("after") - 2]) < 0.7 * float(words[words.index("before,") - 2])
    assert cli("replay", files[0], "--config", tmp_path / "fine_tuned.yaml", "--out", tmp_path) is None


def test_fine_tuning_writes_nothing_where_footprints_already_remove_the_error(tmp_path):
    files = saved(tmp_path, *walk_with_mocap(3, 70, soil_sink_m=0.04))
    assert cli("train", "--fine-tune", *files, "--steps", 80, "--out", tmp_path) == 3
    assert not list(tmp_path.glob("fine_tuned.*"))
