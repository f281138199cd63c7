"""The first finding names the fault that was put in, with its size and its time, and its consequences are left out."""

import json
import re
from functools import partial

import numpy as np
import pytest
from helpers import cli, run
from references import changed, with_hole

from attennkf_ros import Config
from attennkf_ros.core import sample
from attennkf_ros.offline.logs.csv_log import write_csv
from attennkf_ros.offline.logs.tum import tum_text
from attennkf_ros.offline.replay import recording
from attennkf_ros.offline.replay.run import Replay
from attennkf_ros.offline.report.assessment import Options, assess
from attennkf_ros.offline.report.diagnosis import verdict_of
from attennkf_ros.offline.scoring.metrics import summarise
from attennkf_ros.research.experiments import MID_LOG_FAULTS, from_instant
from attennkf_ros.sim import faults
from attennkf_ros.sim.faults import FAULTS


def findings(rows, reference=None, **settings):
    return assess(Replay(Config(**settings), "walk"), [rows], reference, Options()).findings


def causes(found):
    return [each.kind for each in found if each.severity and each.kind != "bound"]


def figures(finding):
    return [float(number) for number in re.findall(r"-?\d+\.?\d*", finding.text)]


def scaled(group, factor, rows):
    rows = rows.copy()
    rows[:, sample.SLICES[group]] *= factor
    return rows


def joints_held(samples, rows):
    rows = rows.copy()
    rows[:, faults.JOINTS] = rows[np.arange(len(rows)) // samples * samples, faults.JOINTS]
    return rows


@pytest.mark.parametrize(
    ("spoil", "kind", "words", "sizes"),
    [
        (partial(scaled, "gyro", 180 / np.pi), "units", "deg/s", []),
        (partial(joints_held, 40), "joint_rate", "refresh", [10]),
        (FAULTS["IMU pitched by 15 degrees"], "imu_rpy", "pitched", [15]),
        (FAULTS["IMU yawed by 90 degrees"], "imu_rpy", "yawed", [90]),
        (partial(faults.gyro_scaled, 0.95), "gyro_scale", "short", [5]),
        (partial(faults.gyro_biased, -1.5, from_s=11, until_s=11.3), "yaw_jump", "misread", [11, 11.3, 26]),
        (partial(faults.gyro_biased, 0.05, from_s=12), "gyro_bias", "yaw bias", [12, 0.05]),
        (FAULTS["thighs flipped"], "joint_signs", "thigh", []),
        (FAULTS["left and right legs swapped"], "leg_order", "left and right", []),
        (FAULTS["a knee off by a motor's turn"], "status", "RR leg", []),
        (FAULTS["one leg frozen"], "status", "(FR_hip, FR_thigh, FR_calf)", []),
        (partial(faults.old_joints, 12), "joint_delay", "lag", [30]),
        (lambda rows: np.delete(rows, slice(4000, 5200), axis=0), "gaps", "a gap", [3, 10]),
    ],
)
def test_the_cause_is_the_only_fault_and_its_figures_are_true(simulated_square, spoil, kind, words, sizes):
    rows, reference = simulated_square
    found = findings(spoil(rows), reference)
    assert causes(found) == [kind] and words in found[0].text and verdict_of(found) != "good", found
    assert figures(found[0])[: len(sizes)] == pytest.approx(sizes, rel=0.25)
    if settings := found[0].settings:
        before, after = (summarise(reference, run(spoil(rows), **each)[0], 2.0) for each in ({}, settings))
        assert after["re_pos_m"] < before["re_pos_m"] and after["re_rot_deg"] < 1.01 * before["re_rot_deg"]


@pytest.mark.parametrize("fault", MID_LOG_FAULTS)
def test_a_fault_that_begins_in_mid_log_has_its_time_and_no_setting(simulated_square, fault):
    (rows, reference), (spoil, kind) = simulated_square, MID_LOG_FAULTS[fault]
    found = findings(from_instant(spoil, rows, 10.4), reference)
    assert found[0].kind == kind and found[0].first_s == pytest.approx(10.4, abs=3), found
    assert found[0].severity and not any(each.settings for each in found)


def test_a_stride_that_changes_has_its_time(simulated_square):
    rows, truth = simulated_square
    steps_m = np.diff(truth.position, axis=0, prepend=truth.position[:1]) * np.where(truth.t > 12, 0.85, 1)[:, None]
    first = findings(rows, changed(truth, position=truth.position[0] + steps_m.cumsum(axis=0)))[0]
    assert first.kind == "stride_scale" and first.first_s == pytest.approx(12, abs=3) and not first.settings


def test_a_fault_late_in_a_long_log_is_named_with_no_reference(simulated_square, monkeypatch):
    monkeypatch.setattr(recording, "EXCERPT_SAMPLES", 5000)
    monkeypatch.setattr(recording, "BLOCK", 200)
    first = findings(from_instant(FAULTS["thighs flipped"], simulated_square[0], 17))[0]
    assert first.kind == "joint_signs" and first.first_s == pytest.approx(17, abs=3)


@pytest.mark.parametrize(
    ("gravity", "motion", "in_world", "words"),
    [
        (0, 1, False, "gravity removed"),
        (1, 4, False, "too large"),
        (4, 4, False, "times gravity"),
        (1, 1, True, "world"),
    ],
)
def test_a_wrong_accelerometer_is_named(simulated_square, gravity, motion, in_world, words):
    rows, truth = simulated_square[0].copy(), simulated_square[1]
    rotation = truth.at(rows[:, sample.T]).rotation
    still = rotation.apply([0, 0, 9.81], inverse=True)
    rows[:, faults.ACCEL] = gravity * still + motion * (rows[:, faults.ACCEL] - still)
    for group in (faults.GYRO, faults.ACCEL) if in_world else ():
        rows[:, group] = rotation.apply(rows[:, group])
    assert words in findings(rows)[0].text


def test_shares_are_of_time_and_gaps_are_counted_once(simulated_square, tmp_path):
    rows = simulated_square[0][:4000].copy()
    rows[2000:, sample.T] += 3600
    rows[3000:, sample.T] += 0.5
    write_csv(tmp_path / "log.csv", rows)
    assert cli("evaluate", tmp_path / "log.csv", "--out", tmp_path) is None
    results = json.loads((tmp_path / "metrics.json").read_text())
    assert results["ok_share"] < 0.01 and "2 gaps in the input" in results["health"]
    assert "has 2 gaps" in results["findings"][0]["text"]


@pytest.mark.parametrize("rpy_deg", [(180, 0, 90), (10, 0, 0)])
def test_with_no_reference_the_value_that_is_advised_is_the_mounting(simulated_square, rpy_deg):
    rows = faults.imu_mounted(rpy_deg, simulated_square[0])
    (found,) = findings(rows)
    mended = faults.imu_mounted(np.degrees(found.settings["imu_rpy"]), simulated_square[0])
    assert np.abs(mended - rows)[:, faults.ACCEL].mean() < 0.2 and str(found.settings["imu_rpy"]) in found.remedy


def test_several_wrong_units_are_all_named(simulated_square):
    rows = scaled("q", 180 / np.pi, scaled("accel", 1 / 9.81, scaled("gyro", 180 / np.pi, simulated_square[0])))
    assert {each.text.split(" in ")[1].split(",")[0] for each in findings(rows)} == {"g", "degrees", "deg/s"}


def test_a_slow_reference_accuses_nothing_that_it_cannot_see(simulated_square):
    rows, truth = simulated_square
    assert findings(rows, changed(truth.at(t := np.arange(3, 22, 1.0)), t=t)) == []


def test_a_healthy_walk_is_good(square):
    assert verdict_of(findings(*square)) == verdict_of(findings(square[0])) == "good"


@pytest.mark.parametrize("name", ["go2_trot_b", "go2_wifi", "go2_bunched", "go2_treadmill"])
def test_a_recorded_go2_is_good_and_its_timing_is_named(recorded, name):
    found = findings(*recorded(name), robot="go2")
    assert verdict_of(found) == "good"
    assert (bool(found) and found[0].kind in ("timing", "gaps")) == (name in ("go2_wifi", "go2_bunched"))


@pytest.mark.parametrize("fault", ["Wi-Fi", "bursts of 50 ms"])
def test_timing_that_does_no_harm_is_a_note(simulated_square, fault):
    found = findings(FAULTS[fault](simulated_square[0]), simulated_square[1])
    assert verdict_of(found) == "good" and found[0].kind in ("timing", "gaps")


@pytest.mark.parametrize(
    ("spoil", "kind", "words"),
    [
        (lambda r: changed(r, position=1.15 * r.position), "stride_scale", "% short"),
        (lambda r: changed(r, position=r.position + r.rotation.apply([0.3, 0, 0])), "marker", "from the base"),
        (with_hole, "reference", "for 3.0 s"),
    ],
)
def test_what_only_a_reference_shows_comes_first(simulated_square, spoil, kind, words):
    first = findings(simulated_square[0], spoil(simulated_square[1]))[0]
    assert first.kind == kind and words in first.text


def test_an_error_beyond_the_bound_is_a_finding_even_if_nothing_explains_it(simulated_square):
    rows, truth = simulated_square
    slid = changed(truth, position=truth.position + np.outer((truth.t - 12).clip(0, 2), [0, 0, 0.5]))
    found = findings(rows, slid)
    (bound,) = (each for each in found if each.kind == "bound")
    assert verdict_of(found) != "good" and 11.5 < bound.first_s < 13


@pytest.mark.parametrize(
    ("spoil", "stop_s", "verdict", "cause"),
    [
        (partial(scaled, "accel", 1 / 9.81), 99, "unusable", "in g"),
        (partial(scaled, "q", 180 / np.pi), 99, "unusable", "in degrees"),
        (partial(faults.imu_mounted, (180, 0, 0)), 99, "unusable", "upside down"),
        (lambda rows: rows[:100], 99, "unusable", "no estimate"),
        (np.copy, 5.2, "good", "less than one 2 m segment"),
    ],
)
def test_there_is_always_a_page(simulated_square, tmp_path, spoil, stop_s, verdict, cause):
    rows, truth = spoil(simulated_square[0][:3200]), simulated_square[1].between(0, stop_s)
    write_csv(tmp_path / "log.csv", rows)
    (tmp_path / "truth.tum").write_text(tum_text(np.c_[truth.t, truth.position, truth.xyzw]))
    assert cli("evaluate", tmp_path / "log.csv", "--reference", tmp_path / "truth.tum", "--out", tmp_path) is None
    results = json.loads((tmp_path / "metrics.json").read_text())
    assert results["verdict"] == verdict and cause in results["findings"][0]["text"]
    assert cause in (tmp_path / "report.html").read_text()


def test_a_reference_that_is_refused_is_an_error_but_leaves_a_page(simulated_square, tmp_path):
    rows, truth = simulated_square
    write_csv(tmp_path / "log.csv", rows)
    (tmp_path / "truth.tum").write_text(tum_text(np.c_[truth.t, truth.position * [1, -1, 1], truth.xyzw]))
    assert "mirrored" in cli("evaluate", tmp_path / "log.csv", "--reference", tmp_path / "truth.tum", "--out", tmp_path)
    assert "mirrored" in (tmp_path / "report.html").read_text()
