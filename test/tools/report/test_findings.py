"""The first finding names the fault that was put in, with its size and its time, and its consequences are left out."""

import json
import re
from functools import partial

import numpy as np
import pytest
from helpers import cli
from references import changed, with_hole

from attennkf_ros import Config
from attennkf_ros.core import sample
from attennkf_ros.logs.csv_log import write_csv
from attennkf_ros.logs.tum import tum_text
from attennkf_ros.sim import faults
from attennkf_ros.sim.faults import FAULTS
from attennkf_ros.tools.calibration.scales import fit_scale
from attennkf_ros.tools.replay.run import Replay
from attennkf_ros.tools.report.assessment import Options, assess
from attennkf_ros.tools.report.diagnosis import verdict_of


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
        (FAULTS["gyro at half scale"], "gyro_scale", "short", [50]),
        (FAULTS["gyro 5 % low"], "gyro_scale", "short", [5]),
        (partial(faults.gyro_biased, -1.5, from_s=11, until_s=11.3), "yaw_jump", "misread", [26, 11, 11.3]),
        (partial(faults.gyro_biased, 0.05, from_s=12), "gyro_bias", "yaw bias", [0.05]),
        (FAULTS["thighs flipped"], "joint_signs", "thigh", []),
        (FAULTS["left and right legs swapped"], "leg_order", "left and right", []),
        (FAULTS["a knee off by a motor's turn"], "status", "RR leg", []),
        (FAULTS["one leg frozen"], "status", "(FR_hip, FR_thigh, FR_calf)", []),
        (partial(faults.old_joints, 12), "joint_delay", "lag", [30]),
        (partial(faults.old_joints, 32), "joint_delay", "lag", [80]),
        (lambda rows: np.delete(rows, slice(4000, 5200), axis=0), "gaps", "a gap", [3, 10]),
    ],
)
def test_the_cause_is_the_only_fault_and_its_figures_are_true(simulated_square, spoil, kind, words, sizes):
    rows, reference = simulated_square
    found = findings(spoil(rows), reference)
    assert causes(found) == [kind] and words in found[0].text and verdict_of(found) != "good", found
    assert figures(found[0])[: len(sizes)] == pytest.approx(sizes, rel=0.25)


@pytest.mark.parametrize("rpy_deg", [(0, 90, 0), (180, 0, 90), (10, 0, 0)])
def test_with_no_reference_the_value_that_is_advised_is_the_mounting(simulated_square, rpy_deg):
    rows = faults.imu_mounted(rpy_deg, simulated_square[0])
    (found,) = findings(rows)
    mended = faults.imu_mounted(np.degrees(found.settings["imu_rpy"]), simulated_square[0])
    assert np.abs(mended - rows)[:, faults.ACCEL].mean() < 0.2 and str(found.settings["imu_rpy"]) in found.remedy


def test_a_bias_that_begins_with_the_turns_is_not_taken_for_a_scale():
    t = np.arange(0, 30, 0.25)
    turns = np.where(t > 14, 0.5 + 0.03 * np.sin(t), 0.0)
    read = turns + 0.05 * (t > 12) + np.random.default_rng(0).normal(0, 0.003, len(t))
    assert abs(fit_scale("gyro_scale", read, turns).value) < 0.02
    assert fit_scale("gyro_scale", 1.1 * turns + 0.02, turns).value == pytest.approx(1 / 1.1 - 1, abs=0.002)


def test_several_wrong_units_are_all_named(simulated_square):
    rows = scaled("q", 180 / np.pi, scaled("accel", 1 / 9.81, scaled("gyro", 180 / np.pi, simulated_square[0])))
    assert {each.text.split(" in ")[1].split(",")[0] for each in findings(rows)} == {"g", "degrees", "deg/s"}


def test_a_slow_reference_accuses_nothing_that_it_cannot_see(simulated_square):
    rows, truth = simulated_square
    assert findings(rows, changed(truth.at(t := np.arange(3, 22, 1.0)), t=t)) == []


def test_a_healthy_walk_is_good(square):
    assert verdict_of(findings(*square)) == verdict_of(findings(square[0])) == "good"


@pytest.mark.parametrize("name", ["go2_trot_a", "go2_trot_b_500hz", "go2_wifi", "go2_bunched", "go2_treadmill"])
def test_a_recorded_go2_is_good_and_its_timing_is_named(recorded, name):
    found = findings(*recorded(name), robot="go2")
    assert verdict_of(found) == "good"
    assert (bool(found) and found[0].kind == "timing") == (name in ("go2_wifi", "go2_bunched"))


@pytest.mark.parametrize("fault", ["Wi-Fi", "bursts of 50 ms"])
def test_timing_that_does_no_harm_is_a_note(simulated_square, fault):
    found = findings(FAULTS[fault](simulated_square[0]), simulated_square[1])
    assert verdict_of(found) == "good" and found[0].kind == "timing"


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
