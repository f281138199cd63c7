"""Stamps that say when a sample arrived, and joints of another instant than the IMU's."""

from functools import partial

import numpy as np
import pytest
from helpers import cli, real_error, run, statuses
from hypothesis import given, settings
from hypothesis import strategies as st

from attennkf_ros import Estimator, Status, estimate
from attennkf_ros.core import output, sample
from attennkf_ros.offline.replay.trace import retimed
from attennkf_ros.offline.scoring.metrics import position_error
from attennkf_ros.sdk import SdkAdapter
from attennkf_ros.sim import faults
from attennkf_ros.sim.delivery import LINKS, Link, deliver


def own_stamps(samples, rows):
    spoilt = faults.old_joints(samples, rows)
    spoilt[:, sample.JOINT_T] = rows[np.maximum(np.arange(len(rows)) - samples, 0), sample.T]
    return spoilt


def one_stamp_per_burst(rows):
    return np.c_[np.ceil(rows[:, 0] / 0.016) * 0.016, rows[:, 1:]]


CASES = {
    **{f"bursts of {ms} ms": partial(faults.through, Link(burst_s=ms / 1000)) for ms in (5, 16, 50)},
    "jitter": partial(faults.through, LINKS["jitter"]),
    "jitter with a little loss": partial(faults.through, Link(jitter_s=0.002, loss_share=0.01)),
    "one stamp per burst": one_stamp_per_burst,
    "bursts since 1970": lambda rows: faults.through(Link(burst_s=0.016), rows),
    "honest loss": lambda rows: rows[np.random.default_rng(0).random(len(rows)) > 0.3],
    "joints with older stamps": partial(own_stamps, 4),
}


@pytest.fixture(params=["simulated", "recorded"])
def scored(request):
    """Samples, and a function that scores an estimate of them."""
    if request.param == "recorded":
        rows, reference = request.getfixturevalue("real")
        return rows, partial(real_error, reference)
    rows, truth = request.getfixturevalue("walk")
    return rows, lambda odom: position_error(truth, odom, 2)


@pytest.mark.parametrize("case", CASES)
def test_timing_costs_no_accuracy_and_odom_keeps_the_stamps(scored, case):
    rows, error = scored
    spoilt, offset_s = CASES[case](rows), 1.8e9 * ("1970" in case)
    spoilt[:, sample.T] += offset_s
    odom, _, out = run(spoilt)
    assert np.isin(odom.t, spoilt[:, sample.T]).all() and (np.diff(odom.t) > 0).all()
    odom.t[:] -= offset_s
    assert error(odom) <= 1.1 * error(run(rows)[0]) + 0.005
    assert (statuses(out) == Status.OK).mean() > 0.95


@pytest.mark.parametrize("samples", [4, 10])
def test_a_declared_joint_delay_costs_no_accuracy(scored, samples):
    rows, error = scored
    delay_s = samples * np.median(np.diff(rows[:, sample.T]))
    assert error(run(faults.old_joints(samples, rows), joint_delay=delay_s)[0]) <= 1.1 * error(run(rows)[0]) + 0.008


def test_pauses_of_wifi_are_bridged_and_reported(walk):
    rows, truth = walk
    estimator = Estimator()
    estimator.run(rows)
    assert "500 Hz; 0 % of samples were retimed" in estimator.timing
    late = rows.copy()
    late[3000:3300, sample.T] = rows[3300, sample.T] - 3e-5 * np.arange(300, 0, -1)
    estimator.reset()
    out = estimator.run(late)
    assert not any(estimate.Estimate(row).reasons for row in out[1000:2500])
    assert np.linalg.norm((out - run(rows)[2][-1])[-1, output.CORRECTED :][:3]) < 0.03
    assert 550 < float(estimator.timing.split(" ms at worst")[0].split()[-1]) < 620
    reasons = {reason for row in out for reason in estimate.Estimate(row).reasons}
    assert {reason.split(":")[0] for reason in reasons if "settling" not in reason} == {"timing"}
    assert position_error(truth, run(faults.through(LINKS["wifi"], rows))[0], 2) < 0.08


def test_a_stamp_that_sticks_is_invalid_and_named(rows):
    rows[4000:, sample.T] = rows[4000, sample.T]
    estimator = Estimator()
    estimator.run(rows[:4200])
    assert estimator.estimate.status == Status.INVALID and "timing" in estimator.problem


@pytest.mark.parametrize("step_s", [0.02, 0.1])
def test_a_small_step_back_of_the_stamps_is_taken_for_lost_samples(rows, step_s):
    lost = run(np.delete(rows, slice(4000, 4000 + round(500 * step_s)), 0))[0]
    rows[4000:, sample.T] -= step_s + 1e-4
    odom = run(rows)[0]
    assert (np.diff(odom.t) > 0).all() and np.linalg.norm(odom.position[-1] - lost.position[-1]) < 0.03


def test_a_change_of_rate_is_followed(walk):
    rows, truth = walk
    for uneven in (np.r_[rows[:4000], rows[4000::5]], np.r_[rows[:4000:5], rows[4000:]]):
        assert position_error(truth, run(uneven)[0], 2) < 1.1 * position_error(truth, run(rows[::5])[0], 2) + 0.005


@settings(max_examples=15)
@given(st.integers(0, 2**32), st.floats(0, 0.004), st.floats(0, 0.06), st.floats(-0.002, 0.002))
def test_the_recovered_instants_are_the_true_ones(walk, seed, jitter_s, burst_s, drift):
    rows = walk[0].copy()
    rows[:, sample.T] *= 1 + drift
    late = deliver(rows, Link(jitter_s, burst_s * (burst_s > 0.001)), np.random.default_rng(seed))
    found = retimed(late)[:, sample.T]
    assert (found <= late[:, sample.T]).all()
    assert np.median(np.abs(found - rows[:, sample.T])) < 0.003 + 2 * jitter_s
    assert np.mean(np.abs(np.diff(found) - 0.002) < 0.0002) > 0.93


def test_the_sdk_adapter_retimes_a_high_state(rows):
    from types import SimpleNamespace as Fields

    adapter = SdkAdapter()
    for row in faults.through(Link(burst_s=0.016), rows):
        motors = [Fields(q=q, dq=dq, tauEst=tau) for q, dq, tau in row[sample.Q : sample.FORCE].reshape(3, 12).T]
        imu = Fields(gyroscope=row[1:4], accelerometer=row[4:7])
        last = adapter.step(Fields(imu=imu, motorState=motors, footForce=row[sample.SLICES["force"]]), row[0])
    assert np.linalg.norm(last.position - run(rows)[0].position[-1]) < 0.03


def test_simulate_writes_late_stamps_and_replay_says_so(tmp_path, capsys):
    assert cli("simulate", "--duration", 4, "--timing", "bursts", "--out", tmp_path) is None
    assert cli("replay", tmp_path / "log.csv", "--out", tmp_path) is None
    assert "timing: the sensor runs at 500 Hz; 100 % of samples were retimed" in capsys.readouterr().out


@pytest.mark.parametrize(("name", "distance_m"), [("go2_bunched", 6.2), ("go2_snagged", 3.8)])
def test_the_bunched_go2_logs_give_their_distance(recorded, name, distance_m):
    odom = run(recorded(name)[0], robot="go2")[0]
    assert np.linalg.norm(odom.position[-1] - odom.position[0]) == pytest.approx(distance_m, rel=0.1)


def test_the_go2_over_wifi(recorded):
    rows, reference = recorded("go2_wifi")
    assert real_error(reference, run(rows, robot="go2")[0]) < 0.12


def test_samples_that_are_lost_in_the_midst_of_a_burst_are_found_from_the_joints(walk):
    found = []
    for start in range(3000, 3200, 40):
        rows, estimator = walk[0][: start + 400].copy(), Estimator()
        rows[start : start + 150, sample.T] = rows[start + 150, sample.T] - 1e-5 * np.arange(150, 0, -1)
        estimator.run(np.delete(rows, slice(start + 70, start + 85), 0))
        found.append(estimator.state.guard.clock.lost)
    assert 15 / 2 < np.median(found) < 2 * 15


def test_a_queue_that_overflows_counts_as_a_gap_and_widens_the_covariance(walk):
    rows, estimator = walk[0].copy(), Estimator()
    rows[4200:4400, sample.T] = rows[4400, sample.T] - 1e-5 * np.arange(200, 0, -1)
    variances = [
        estimate.Estimate(each[-1]).pose_covariance[5, 5]
        for each in (estimator.run(np.delete(rows, slice(4000, 4200), 0)), run(rows)[2])
    ]
    assert estimator.counts.gaps == 1 and variances[0] > variances[1] + 0.05**2
