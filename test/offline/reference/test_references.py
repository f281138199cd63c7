"""References as people export them: each is read right or refused by cause, and a right one is left alone."""

import json
from dataclasses import replace

import numpy as np
import pytest
from helpers import cli, run
from references import Z_TO_Y, all_wrong, changed, held, turned_world, w_first, with_hole
from rosbags import rosbag2
from rosbags.typesys import Stores, get_typestore
from scipy.spatial.transform import Rotation

from attennkf_ros import Config
from attennkf_ros.core import output
from attennkf_ros.errors import LogError
from attennkf_ros.offline.calibration.fit import calibrate
from attennkf_ros.offline.calibration.holdout import check_held_out
from attennkf_ros.offline.calibration.spans import fit_gyro, spans_of
from attennkf_ros.offline.logs.csv_log import write_csv
from attennkf_ros.offline.logs.log import Log
from attennkf_ros.offline.logs.tum import read_tum, tum_text
from attennkf_ros.offline.reference import rate_matching
from attennkf_ros.offline.reference.check import at_base, check_reference
from attennkf_ros.offline.reference.conventions import Written
from attennkf_ros.offline.reference.loading import load_reference
from attennkf_ros.offline.reference.rate_matching import match_rates
from attennkf_ros.offline.replay.trace import trace
from attennkf_ros.offline.scoring.consistency import judge
from attennkf_ros.offline.scoring.metrics import summarise
from attennkf_ros.offline.trajectory import Trajectory
from attennkf_ros.sim.faults import FAULTS, gyro_scaled


@pytest.fixture(scope="module")
def truth(simulated_square):
    return simulated_square[1]


@pytest.fixture(scope="module")
def estimates(simulated_square):
    return run(simulated_square[0])[2]


@pytest.mark.parametrize(
    ("spoil", "said"),
    [
        (lambda r: changed(r, t=r.t + 3.3), "s late"),
        (lambda r: changed(r, t=r.t - 0.1), "s early"),
        (lambda r: changed(r, t=r.t * 1e9), "in ns"),
        (lambda r: changed(r, t=r.t * 1e3), "in ms"),
        (lambda r: changed(r, position=r.position * 1000), "in mm"),
        (lambda r: changed(r, position=r.position * 100), "in cm"),
        (w_first, "w first"),
        (lambda r: turned_world(r, Z_TO_Y), "y up"),
        (lambda r: turned_world(r, Z_TO_Y * Z_TO_Y, Z_TO_Y * Z_TO_Y), "-z up"),
        (all_wrong, "body axes 90 deg"),
    ],
)
def test_the_one_reading_that_fits_is_used_and_named(truth, estimates, spoil, said, caplog):
    read, _ = check_reference(spoil(truth), estimates)
    assert said in caplog.text
    np.testing.assert_allclose(read.t, truth.t, atol=0.003)
    np.testing.assert_allclose(read.position, truth.position, atol=1e-9)
    assert (read.rotation * truth.rotation.inv()).magnitude().max() < 1e-6


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda r: changed(r, position=r.position * 39.37), "none of m, cm and mm"),
        (lambda r: changed(r, position=Z_TO_Y.apply(r.position)), "different axes"),
        (lambda r: changed(r, position=r.position * [1, -1, 1]), "mirrored"),
        (lambda r: changed(r, xyzw=np.tile([0.0, 0, 0, 1], (len(r.t), 1))), "does not match"),
        (lambda r: turned_world(r, Rotation.from_euler("x", 40, degrees=True)), "has up along"),
        (lambda r: r.between(5, 6.5).earlier(-1000), r"reference \(1005.*one clock"),
        (lambda r: held(r, 0, 99), "one position throughout"),
    ],
)
def test_what_no_reading_fits_is_refused_by_cause(truth, estimates, spoil, cause):
    with pytest.raises(LogError, match=cause):
        check_reference(spoil(truth), estimates)


def test_a_walk_that_repeats_itself_is_taken_on_time_but_not_on_another_clock():
    t = np.arange(0, 20, 0.01)
    sway = Rotation.from_rotvec(0.03 * np.sin(4 * np.pi * np.outer(t, [1, 2, 3]) + [0, 1, 2]))
    reference = Trajectory.from_poses(t, np.outer(t, [0.5, 0, 0]), sway.as_quat())
    estimates = np.zeros((len(t), output.WIDTH))
    estimates[:, np.r_[output.T, output.RAW : output.RAW + 7]] = np.c_[t, reference.position, reference.xyzw]
    assert not check_reference(reference, estimates)[1].notes
    with pytest.raises(LogError, match="could be"):
        check_reference(changed(reference, t=t + 100), estimates)


@pytest.mark.parametrize("stretch", [(0, 99), (3.5, 6.5), (4, 5.5)])
@pytest.mark.parametrize("legs_read", [0.02, 0.4, 1, 3])
@pytest.mark.parametrize("noise_rad", [0, 0.03])
def test_a_right_reference_is_left_alone_however_poor_the_estimate(truth, estimates, stretch, legs_read, noise_rad):
    reference, poor = truth.between(*stretch), estimates.copy()
    noise = Rotation.from_rotvec(np.random.default_rng(0).normal(0, noise_rad, reference.position.shape))
    reference = changed(reference, xyzw=(reference.rotation * noise).as_quat())
    poor[:, output.RAW : output.RAW + 3] *= legs_read
    read, reading = check_reference(reference, poor)
    assert reading.far_marker_m is None
    np.testing.assert_allclose(np.c_[read.t, read.position], np.c_[reference.t, reference.position], atol=1e-12)
    assert (read.rotation * reference.rotation.inv()).magnitude().max() < 1e-6


@pytest.mark.parametrize("spoil", [with_hole, held, lambda r: held(r, r.t[-1] - 3, 99)])
def test_a_hole_or_a_held_pose_is_left_out_of_scores_and_reported(truth, estimates, spoil):
    read, reading = check_reference(spoil(truth), estimates)
    assert "for 3.0 s, which is left out" in reading.notes[0]
    scores = summarise(read, truth, 2.0)
    assert scores["re_pos_m"] < 1e-6 and scores["re_vel_m_s"] < 0.05
    assert judge(estimates, read).error[2] < 1.2 * judge(estimates, truth).error[2]


@pytest.mark.parametrize("offset_m", [(0.25, 0, 0), (0.3, -0.2, 0.3)])
def test_a_far_marker_is_found_whatever_the_estimates_drift(truth, estimates, offset_m):
    marker, drifting = changed(truth, position=truth.position + truth.rotation.apply(offset_m)), estimates.copy()
    drifting[:, output.RAW : output.RAW + 3] += np.outer(estimates[:, output.T], [0.1, -0.05, 0.02])
    read, reading = check_reference(marker, drifting)
    np.testing.assert_allclose(at_base(read, reading, True).position, truth.position, atol=0.04)
    assert at_base(read, reading, False) is read and "pass --fit-mount" in reading.notes[-1]


@pytest.mark.parametrize(("start", "stop"), [(10, 12), (10, 10.3), (10, 10.02), (20, 99)])
@pytest.mark.parametrize("place", [0, 9999])
def test_a_lost_marker_written_elsewhere_is_left_out(truth, estimates, start, stop, place):
    lost = ((truth.t > start) & (truth.t < stop))[:, None]
    position, xyzw = np.where(lost, place, truth.position), np.where(lost, (0, 0, 0, 1), truth.xyzw)
    read = check_reference(changed(truth, position=position, xyzw=xyzw), estimates)[0]
    assert summarise(read, truth, 2.0)["re_pos_m"] < 0.002


@pytest.mark.parametrize("rotvec", [(0, 0, np.pi), (np.pi, 0, 0), (0, 0, 2.1)])
@pytest.mark.parametrize("spell_s", [0.02, 0.3, 0.8])
def test_poses_that_flip_round_are_left_out(truth, estimates, rotvec, spell_s):
    flipped = (truth.t % 6 > 4) & (truth.t % 6 < 4 + spell_s)
    xyzw = (truth.rotation * Rotation.from_rotvec(np.outer(flipped, rotvec))).as_quat()
    read = check_reference(changed(truth, xyzw=xyzw), estimates)[0]
    assert summarise(read, truth, 2.0)["re_pos_m"] < 0.005


def test_one_alignment_gives_the_delay_the_mount_and_the_lever_arm(truth, estimates):
    mount, lever_arm_m = Rotation.from_rotvec([0.05, -0.1, 0.08]), np.array([0.2, -0.1, 0.15])
    position, xyzw = truth.position + truth.rotation.apply(lever_arm_m), (truth.rotation * mount.inv()).as_quat()
    read, reading = check_reference(changed(truth, t=truth.t + 0.023, position=position, xyzw=xyzw), estimates)
    assert reading.remainder.delay_s == pytest.approx(0.023, abs=0.002)
    assert np.degrees((reading.remainder.mount * mount.inv()).magnitude()) < 1.5
    aligned = reading.remainder.applied_to(read)
    np.testing.assert_allclose(aligned.position, truth.position, atol=0.04)
    twice = reading.remainder.then(reading.remainder).applied_to(read)
    np.testing.assert_allclose(twice.position, reading.remainder.applied_to(aligned).position, atol=1e-9)


def test_a_spin_of_over_half_a_turn_a_second_is_matched_and_gives_the_gyros_scale():
    t = np.arange(0, 20, 0.01)

    def spinning(gain):
        yaw = gain * np.cumsum(3 * np.sin(0.05 * t**2).round()) * 0.01
        sway = 0.03 * np.sin(np.outer(t, [11, 17]))
        rotation = Rotation.from_euler("xyz", np.c_[sway, yaw])
        return Trajectory.from_poses(t, np.outer(t, [0.5, 0, 0]), rotation.as_quat())

    estimates, read = np.zeros((len(t), output.WIDTH)), spinning(1.15)
    for block in (output.RAW, output.CORRECTED):
        estimates[:, np.r_[output.T, block : block + 7]] = np.c_[t, read.position, read.xyzw]
    reference = Trajectory.from_poses(t, read.position, spinning(1).xyzw)
    assert match_rates(reference, read, 0.04).residual.min() < 0.05
    assert fit_gyro([spans_of(estimates, reference)], Config())[0].value == pytest.approx(1 / 1.15 - 1, abs=0.005)


def test_a_long_walk_that_repeats_itself_is_taken_on_time(monkeypatch):
    monkeypatch.setattr(rate_matching, "MAX_STEPS", 1000)  # as coarse as for two hours
    t = np.arange(0, 40, 0.01)
    sway = Rotation.from_rotvec(0.03 * np.sin(4 * np.pi * np.outer(t, [1, 2, 3]) + [0, 1, 2]))
    walk, estimates = (
        Trajectory.from_poses(t, np.outer(t, [0.5, 0, 0]), sway.as_quat()),
        np.zeros((len(t), output.WIDTH)),
    )
    estimates[:, np.r_[output.T, output.RAW : output.RAW + 7]] = np.c_[t, walk.position, walk.xyzw]
    assert not check_reference(walk.between(0.035, 99), estimates)[1].notes


@pytest.mark.parametrize("period_s", [0.5, 1, 2, 3])
def test_keyframes_are_moved_only_if_they_are_late(square, period_s):
    truth, estimates = square[1], run(square[0])[2]
    for phase_s in (0.1, 0.45, 0.8):
        keyframes = changed(truth.at(t := np.arange(truth.t[0] + phase_s * period_s, truth.t[-1], period_s)), t=t)
        np.testing.assert_array_equal(check_reference(keyframes, estimates)[0].t, t)
    if period_s <= 1:
        np.testing.assert_allclose(check_reference(changed(keyframes, t=t + 0.6), estimates)[0].t, t, atol=0.04)


@pytest.mark.parametrize(("late_s", "stated_s"), [(100.0, -100.0), (0.1, 0.0), (100.0, -99.9)])
def test_an_offset_that_is_stated_is_not_searched_for(truth, estimates, late_s, stated_s):
    written = Written(**vars(changed(truth, t=truth.t + late_s)), offset_s=stated_s)
    np.testing.assert_allclose(check_reference(written, estimates)[0].t, written.t + stated_s, atol=1e-9)


def test_a_log_that_is_not_ok_is_blamed_before_its_reference(simulated_square, tmp_path):
    rows, truth = simulated_square
    write_csv(tmp_path / "walk.csv", FAULTS["IMU yawed by 90 degrees"](gyro_scaled(0.3, rows)))
    (tmp_path / "walk.tum").write_text(tum_text(np.c_[truth.t, truth.position, truth.xyzw]))
    assert cli("calibrate", tmp_path / "walk.csv", "--out", tmp_path).startswith("error: the log is not OK")


def test_a_slow_reference_does_not_judge_velocity(truth, estimates):
    judged = judge(estimates, changed(truth.at(t := np.arange(truth.t[0], 22, 0.2)), t=t))
    assert np.isnan(judged.error[2]) and judged.wrong_share < 0.05


def test_a_pose_that_repeats_while_the_robot_stands_is_no_hole(truth, estimates):
    assert not check_reference(changed(truth.at(t := np.arange(0.5, 22, 0.01)), t=t), estimates)[1].notes


def test_calibration_and_fine_tuning_learn_nothing_from_a_held_pose(simulated_square):
    from attennkf_ros.training.data import SPAN, label

    rows, truth = simulated_square
    whole, holed = (calibrate(rows, reference, Config()) for reference in (truth, held(truth)))
    found, expected = ({each.setting: each.value for each in fit.corrections} for fit in (holed, whole))
    assert found["stride_scale"] == pytest.approx(expected["stride_scale"], abs=0.004)
    assert found["gyro_scale"] == pytest.approx(expected["gyro_scale"], abs=0.002)
    traced = trace(rows, Config())
    t, spans_s = traced.raw.t[traced.frame_ticks[1:-1]], label(traced, holed.base, 1.0)[:, SPAN]
    assert not spans_s[(t > 10) & (t < 13)].any() and spans_s[(t > 14) & (t < 20)].all()
    with pytest.raises(LogError, match="held out"):
        check_held_out(rows, replace(truth, holes=np.array([[17.0, 21.0]])))


def test_commands_read_alike_and_metrics_say_how(simulated_square, estimates, tmp_path, capsys):
    (rows, truth), log = simulated_square, tmp_path / "walk.csv"
    write_csv(log, rows)
    wrong = all_wrong(with_hole(truth))
    log.with_suffix(".tum").write_text(tum_text(np.c_[wrong.t, wrong.position, wrong.xyzw]))
    assert cli("score", log) is None
    scored = float(capsys.readouterr().out.splitlines()[2].split()[3])
    assert cli("evaluate", log, "--reference", log.with_suffix(".tum"), "--set", "mass=13", "--out", tmp_path) is None
    results = json.loads((tmp_path / "metrics.json").read_text())
    expected = summarise(replace(truth, holes=np.array([[10.0, 13.0]])), Trajectory.from_estimates(estimates), 2.0)
    assert [scored, results["odom"]["re_pos_m"]] == pytest.approx([expected["re_pos_m"]] * 2, abs=0.003)
    assert results["settings"] == {"mass": 13} and results["version"]
    read = [results["alignment"][key] for key in ("time_unit", "length_unit", "quaternion_order", "up_axis")]
    assert read == ["ns", "mm", "wxyz", "y"] and "left out" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize("delimiter", ",;\t")
def test_euroc_has_nanoseconds_w_first_and_more_columns(tmp_path, delimiter):
    names = [f"p_RS_R_{a} [m]" for a in "xyz"] + [f"q_RS_{a} []" for a in "wxyz"] + ["v_RS_R_x [m s^-1]"]
    text = f"#timestamp, {', '.join(names)}\n1500000000,1,2,3,0.8,0.6,0,0,9\n"
    (tmp_path / "data.csv").write_text(text.replace(",", delimiter))
    np.testing.assert_array_equal(read_tum(tmp_path / "data.csv"), [[1.5, 1, 2, 3, 0.6, 0, 0, 0.8]])


def test_a_link_of_tf_is_chosen_by_its_child(tmp_path):
    store = get_typestore(Stores.ROS2_HUMBLE)

    def make(kind, *fields):
        return store.types[kind.replace("/", "/msg/")](*fields)

    def link(second, child, x):
        header = make("std_msgs/Header", make("builtin_interfaces/Time", second, 0), "world")
        parts = make("geometry_msgs/Vector3", x, 0, 0), make("geometry_msgs/Quaternion", 0, 0, 0, 1)
        return make("geometry_msgs/TransformStamped", header, child, make("geometry_msgs/Transform", *parts))

    with rosbag2.Writer(tmp_path / "bag", version=8) as writer:
        topic = writer.add_connection("/tf", "tf2_msgs/msg/TFMessage", typestore=store)
        for second in (1, 2):
            message = make("tf2_msgs/TFMessage", [link(second, "wand", 9), link(second, "dog", second)])
            writer.write(topic, second, store.serialize_cdr(message, topic.msgtype))
    log = Log(tmp_path / "bag", {"robot": "go1"})
    assert load_reference("/tf:dog", log).position[:, 0].tolist() == [1, 2]
    with pytest.raises(LogError, match="world -> dog, world -> wand"):
        load_reference("/tf", log)
