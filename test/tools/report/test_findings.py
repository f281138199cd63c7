"""The first finding names the fault that was put in."""

from functools import partial

import numpy as np
import pytest
from helpers import run
from references import changed, with_hole

from attennkf_ros import Config
from attennkf_ros.sim import faults
from attennkf_ros.sim.faults import FAULTS
from attennkf_ros.tools.reference.check import check_reference
from attennkf_ros.tools.replay.recording import record
from attennkf_ros.tools.replay.run import Replay
from attennkf_ros.tools.report.findings import find


def findings(rows, reference=None, **settings):
    replay = Replay(Config(**settings), "walk")
    kept = record(replay, [rows])
    return find(kept, replay.estimator, *(check_reference(reference, kept.rows) if reference else ()))


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (FAULTS["bursts of 50 ms"], "bunched"),
        (FAULTS["undeclared joint delay"], "joint_delay"),
        (FAULTS["IMU pitched by 15 degrees"], "IMU is tilted|IMU is pitched"),
        (FAULTS["IMU yawed by 180 degrees"], "yaw in imu_rpy"),
        (FAULTS["gyro at half scale"], "gyro_scale"),
        (FAULTS["gyro at four fifths"], "gyro_scale"),
        (partial(faults.gyro_biased, 0.07, from_s=3.0), "bias"),
        (FAULTS["turned on a cart at the start"], "turned while|being turned"),
        (FAULTS["thighs flipped"], "signs and zeros"),
        (FAULTS["three legs frozen"], "joint is stuck"),
        (lambda rows: np.delete(rows, slice(4000, 4800), axis=0), "1 gap"),
    ],
)
def test_the_first_finding_names_the_cause(simulated_square, spoil, cause):
    rows, reference = simulated_square
    first = findings(spoil(rows), reference)[0]
    assert any(words in first.text + first.remedy for words in cause.split("|")), first


def test_a_healthy_robot_has_no_grave_finding(simulated_square):
    assert max((each.harm for each in findings(*simulated_square)), default=0) < 0.04


def test_a_joint_delay_is_advised_only_if_it_helps(simulated_square):
    rows, truth = faults.old_joints(4, simulated_square[0]), simulated_square[1]
    advised_s = float(findings(rows, truth)[0].remedy.split()[3].rstrip(","))
    assert advised_s == pytest.approx(0.01, abs=0.005)
    assert "joint_delay" not in [each.kind for each in findings(rows, truth, joint_delay=advised_s)]
    assert "joint_delay" not in [each.kind for each in findings(rows, run(rows)[0].at(truth.t))]
    assert "or else the legs flex" in findings(faults.old_joints(6, simulated_square[0]))[0].text


@pytest.mark.parametrize(
    ("spoil", "kind", "words"),
    [
        (lambda r: changed(r, position=1.15 * r.position), "stride", "% short"),
        (lambda r: changed(r, position=r.position - np.outer(r.t, [0, 0, 0.06])), "climb", "rises"),
        (lambda r: changed(r, position=r.position + r.rotation.apply([0.3, 0, 0])), "marker", "marker at"),
    ],
)
def test_what_only_a_reference_shows_comes_first(simulated_square, spoil, kind, words):
    first = findings(simulated_square[0], spoil(simulated_square[1]))[0]
    assert first.kind == kind and words in first.text


def test_a_hole_in_the_reference_is_placed_in_time(simulated_square):
    found = findings(simulated_square[0], with_hole(simulated_square[1]))
    assert [each.first_s for each in found if each.kind == "reference"] == [pytest.approx(9.6, abs=0.3)]
