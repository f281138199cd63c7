"""What goes wrong in the field, put into synthetic, simulated and recorded input."""

import numpy as np
import pytest
from helpers import STAND_HEIGHT_M, planted, real_error, run, statuses
from hypothesis import given
from hypothesis import strategies as st

from attennkf_ros import Estimator, Status
from attennkf_ros.core import output, sample
from attennkf_ros.offline.scoring.metrics import position_error, velocity_errors
from attennkf_ros.offline.trajectory import Trajectory
from attennkf_ros.sim.episode import Episode, build
from attennkf_ros.sim.logs import sensed

GYRO, ACCEL, Q, FORCE, CONTACT = (sample.SLICES[name] for name in ("gyro", "accel", "q", "force", "contact"))


def changed(rows, where, columns, value):
    rows = rows.copy()
    rows[where, columns] = value(rows[where, columns]) if callable(value) else value
    return rows


def scattered(rows, value):
    rng = np.random.default_rng(0)
    return changed(rows, rng.integers(len(rows), size=200), rng.integers(sample.CONTACT, size=200), value)


def swapped(rows):
    order = np.arange(len(rows))
    order[100:-1:50], order[101::50] = order[101::50].copy(), order[100:-1:50].copy()
    return rows[order]


def repeated(rows):
    return changed(rows[np.arange(len(rows)) // 8 * 8], slice(None), sample.T, rows[:, sample.T])


EVERY, LATER = slice(None), slice(4000, None)
HARMLESS = {
    "nan": lambda r: scattered(r, np.nan),
    "spikes": lambda r: scattered(r, 1e24),
    "wild stamp ahead": lambda r: changed(r, 4000, 0, 1e9),
    "wild stamp behind": lambda r: changed(r, 4000, 0, 0.0),
    "stamp a little ahead": lambda r: changed(r, 4000, 0, lambda t: t + 0.1),
    "gyro spike after a NaN": lambda r: changed(r, slice(4000, 4002), 3, [np.nan, 30.0]),
    "two gyro spikes": lambda r: changed(r, slice(4000, 4002), 3, [30.0, -30.0]),
    "swapped order": swapped,
    "force offset": lambda r: changed(r, EVERY, FORCE, lambda f: f * [1, 0.3, 2, 1] + [300, 0, -80, 125]),
    "force creeps": lambda r: changed(r, EVERY, FORCE, lambda f: f + np.linspace(0, 400, len(f))[:, None]),
    "force sticks high": lambda r: changed(r, LATER, sample.FORCE, 600),
    "force dies": lambda r: changed(r, LATER, FORCE, 0),
    "force swapped": lambda r: changed(r, EVERY, FORCE, lambda f: f[:, [1, 0, 3, 2]]),
    "flags early": lambda r: changed(r, EVERY, CONTACT, (r[:, FORCE] > 40) | (np.roll(r[:, FORCE], -16, 0) > 40)),
    "flags swapped": lambda r: changed(r, EVERY, CONTACT, r[:, FORCE][:, [1, 0, 3, 2]] > 40),
}
# These lose information, so each has the error per 2 m that it may add.
COSTLY = {
    "gap": (lambda r: np.delete(r, slice(4000, 4120), 0), 0.06),
    "start mid-trot": (lambda r: r[2000:], 0.03),
    "50 Hz repeated": (repeated, 0.06),
}


@pytest.fixture(scope="module")
def clean_m(square):
    """The error with no fault, with or without foot force, whichever is more. It is well below /odom_raw's."""
    (odom, raw, _), without_force = run(square[0]), run(sample.without(square[0], "force"))[0]
    assert real_error(square[1], odom) < 0.9 * real_error(square[1], raw)
    return max(real_error(square[1], each) for each in (odom, without_force))


@pytest.mark.parametrize("fault", [*HARMLESS, *COSTLY])
def test_a_fault_leaves_the_error_near_that_of_the_clean_log(square, clean_m, fault):
    damage, allowance_m = COSTLY.get(fault) or (HARMLESS[fault], 0.008)
    odom, _, out = run(damage(square[0]))
    assert np.isfinite(out).all() and odom.t[0] - damage(square[0])[0, 0] < 1
    assert real_error(square[1], odom) <= clean_m + allowance_m
    assert np.linalg.norm(np.diff(odom.position, axis=0), axis=1).max() < 0.15


def test_ten_minutes_standing_with_a_biased_gyro():
    for trajectory in run(planted(600, gyro_bias=(0.004, -0.003, 0.01)))[:2]:
        assert np.degrees(np.abs(trajectory.yaw).max()) < 0.1
        assert np.linalg.norm(trajectory.position - trajectory.position[0], axis=1).max() < 0.005


@pytest.mark.parametrize("rate_deg_s", [0.05, 0.5, 4])
def test_a_slow_lean_and_twist_is_tracked(rate_deg_s):
    def lean(t):
        return np.outer(np.radians(np.clip((t - 3) * rate_deg_s, 0, 5)), [1, -1, 1])

    odom = run(planted(8 + 5 / rate_deg_s, lean), foot_radius=0)[0]
    np.testing.assert_allclose(odom.rotation[-1].as_euler("xyz", degrees=True), [5, -5, 5], atol=0.5)


def test_a_tilted_start_takes_its_attitude_from_gravity():
    odom = run(planted(2, lambda t: np.tile([0.2, -0.15, 0], (len(t), 1))))[0]
    np.testing.assert_allclose(odom.rotation[0].as_euler("xyz"), [0.2, -0.15, 0], atol=0.005)
    np.testing.assert_allclose(odom.position[0], [0, 0, STAND_HEIGHT_M], atol=0.003)


@pytest.mark.parametrize(("q", "height_m"), [([0, 1.3, -2.8], 0.09), ([0, 0.45, -0.9], 0.4)], ids=["lying", "hanging"])
def test_starting_with_folded_or_stretched_legs(q, height_m):
    rows = planted(3)
    rows[:, Q] += np.tile(np.subtract(q, [0, 0.8, -1.6]), 4)
    odom = run(rows)[0]
    assert odom.t[0] < 1
    np.testing.assert_allclose(odom.position[[0, -1]], [[0, 0, height_m]] * 2, atol=0.01)


@pytest.mark.parametrize(
    ("columns", "factor", "cause"),
    [
        (ACCEL, 1 / 9.81, "in g"),
        (Q, 57.3, "degrees"),
        (Q, -1, "calf angles"),
        (slice(1, 19), 0, "all zero"),
        (0, 1000, "seconds"),
    ],
)
def test_unusable_input_is_refused_by_name(rows, columns, factor, cause):
    estimator = Estimator()
    rows[:, columns] *= factor
    assert len(estimator.run(rows)) == 0
    assert cause in estimator.problem


@pytest.mark.parametrize("order", [[1, 0, 3, 2], [2, 3, 0, 1], [1, 3, 0, 2]])
def test_legs_in_the_wrong_order_are_reported(square, order):
    rows = changed(square[0], EVERY, Q, lambda q: q.reshape(-1, 4, 3)[:, order].reshape(-1, 12))
    assert (statuses(run(rows)[2]) != Status.OK).mean() > 0.3 > 0.05 > (statuses(run(square[0])[2]) != Status.OK).mean()


def test_an_imu_that_is_upside_down_is_never_valid_and_is_named(rows):
    estimator = Estimator()
    rows[:, sample.GYRO : sample.Q] *= [1, -1, -1] * 2
    assert (statuses(estimator.run(rows)) == Status.INVALID).all() and "upside down" in estimator.problem


def test_a_gyro_in_degrees_is_invalid(rows):
    rows[:, GYRO] *= 57.3
    odom, _, out = run(rows)
    assert (statuses(out)[odom.t > 10] == Status.INVALID).mean() > 0.8 and Status.OK not in statuses(out)[odom.t > 3]


@pytest.mark.parametrize("absent", [(), ("dq", "tau")])
def test_force_that_falls_to_zero_in_mid_walk_acts_as_no_force(rows, absent):
    rows = sample.without(rows, *absent)
    dead, without = (run(changed(rows, LATER, FORCE, value))[2] for value in (0, np.nan))
    np.testing.assert_array_equal(dead, without)


def test_dead_force_sensors_are_named_and_ignored(rows):
    estimator = Estimator()
    out = estimator.run(changed(rows, EVERY, FORCE, 0))
    assert "force (ignored on FR FL RR RL" in estimator.contact_source
    np.testing.assert_array_equal(out, run(sample.without(rows, "force"))[2])
    estimator.reset()
    estimator.run(rows)
    assert estimator.contact_source.startswith("learned, force, torque")


@pytest.mark.parametrize("jump_s", [5.0, -100.0])
def test_a_pause_or_clock_step_keeps_the_pose(rows, jump_s):
    estimator = Estimator()
    out = estimator.run(changed(rows, LATER, 0, lambda t: t + jump_s))
    odom = Trajectory.from_estimates(out)
    assert np.linalg.norm(np.diff(odom.position, axis=0), axis=1).max() < 0.02
    assert np.linalg.norm(odom.position[-1] - run(rows)[0].position[-1]) < 0.1
    assert (estimator.counts.gaps, estimator.counts.clock_steps) == (jump_s > 0, jump_s < 0)
    assert statuses(out)[np.argmax(np.abs(np.diff(odom.t))) + 1] == Status.DEGRADED and statuses(out)[-1] == Status.OK


def test_repeats_are_not_counted_as_measurements(rows):
    estimator = Estimator()
    out, slow = estimator.run(repeated(rows)), run(rows[::8])[2]
    np.testing.assert_array_equal(out[::8], slow)
    assert estimator.counts.fresh == len(rows[::8])


def test_a_frozen_driver_does_not_run_away(rows):
    odom, _, out = run(changed(rows, LATER, slice(1, None), rows[4000, 1:]))
    assert np.ptp(odom.position[-3000:], axis=0).max() == 0 and (statuses(out)[-3000:] == Status.INVALID).all()


@pytest.mark.parametrize("first", [0, 10000], ids=["from the start", "at rest"])
def test_a_dead_link_is_invalid(square, first):
    rows = np.r_[square[0], changed(square[0], EVERY, 0, lambda t: t + np.ptp(t) + 0.0025)]
    odom, _, out = run(changed(rows, slice(first, None), slice(1, None), rows[first, 1:]))
    assert (statuses(out)[-9000:] == Status.INVALID).all() and np.ptp(odom.yaw[-9000:]) < 1e-9


@pytest.mark.parametrize("columns", [slice(3, 4), slice(1, 7)], ids=["gyro z", "whole IMU"])
def test_a_stuck_imu_is_invalid_and_the_position_is_held(square, columns):
    odom, _, out = run(changed(square[0], LATER, columns, square[0][4000, columns]))
    assert (statuses(out)[4200:] == Status.INVALID).all() and np.ptp(odom.position[4200:], axis=0).max() < 1e-6


def test_a_gyro_that_never_worked_is_reported_once_the_robot_turns(square):
    assert (statuses(run(changed(square[0], EVERY, GYRO, 0))[2])[5000:8000] != Status.OK).mean() > 0.9


@pytest.mark.parametrize("value", [np.nan, "frozen"])
def test_the_pose_does_not_jump_when_the_joints_come_back(square, value):
    odom, _, out = run(changed(square[0], slice(3000, 5000), Q, square[0][3000, Q] if value == "frozen" else value))
    assert np.linalg.norm(np.diff(odom.position, axis=0), axis=1).max() < 0.025
    assert statuses(out)[4700] == Status.INVALID


def test_a_gap_anywhere_in_the_stride_plants_no_swinging_foot(walk):
    rows, truth = walk
    for start in range(2000, 2300, 25):
        odom = run(np.delete(rows[: start + 500], slice(start, start + 150), 0), compensate=False)[0]
        assert np.linalg.norm(velocity_errors(truth, odom), axis=1)[-350:].max() < 0.8


@pytest.mark.parametrize("lost", [130, 200])
def test_velocity_and_tilt_are_found_again_after_a_gap_from_imu_and_angles(walk, lost):
    rows = sample.without(walk[0], "force", "dq", "tau")
    clean = run(rows)[0]
    for start in range(3000, 4000, 90):
        odom = run(np.delete(rows[: start + lost + 500], slice(start, start + lost), 0))[0]
        after, expected = (each.at(odom.t[-490:]) for each in (odom, clean))
        assert np.sqrt(np.mean(np.sum((after.velocity_world - expected.velocity_world) ** 2, axis=1))) < 0.22
        up_body = [each.rotation[-1].apply([0, 0, 1], inverse=True) for each in (after, expected)]
        assert np.linalg.norm(up_body[0] - up_body[1]) < np.radians(2)


def test_height_does_not_run_on_after_a_long_loss_of_joints(walk):
    rows, truth = walk[0].copy(), walk[1]
    rows[2000:5000, sample.Q : sample.FORCE] = np.nan
    rows[2000:5000, sample.ACCEL + 2] += 0.15
    odom = run(rows)[0]
    t = rows[5000, sample.T] + np.array([0.5, 5])
    assert abs(np.diff((odom.at(t).position - truth.at(t).position)[:, 2])[0]) < 0.06


def test_a_gap_widens_the_pose_covariance(square):
    out = run(np.delete(square[0], slice(3000, 5000), 0))[2]
    variances = out[-1, output.CORRECTED + output.POSE_COVARIANCE :][:36:7]
    assert variances[0] > 2**2 and variances[5] > 1


def test_lost_joints_or_imu_make_the_status_invalid(rows):
    assert statuses(run(changed(rows, LATER, Q, np.nan))[2])[-1] == Status.INVALID
    estimator = Estimator()
    estimator.run(changed(rows, LATER, GYRO, np.nan))
    assert estimator.estimate.status == Status.INVALID and not estimator.estimate.accepted
    assert estimator.dropped == {"stamp or IMU value not finite": len(rows) - 4000}


def test_being_carried_degrades_the_status_until_the_feet_land():
    episode, rng = Episode(2_000_003), np.random.default_rng(3)
    simulation, parts = build(episode, rng), []
    for tenth in range(110):
        simulation.command["carried"] = carried = 20 <= tenth < 50
        simulation.command["push_n"] = np.array([40 * np.sin(tenth / 2), 30 * np.cos(tenth / 3), 0]) * carried
        simulation.command["stepping"] = tenth > 65
        parts.append(simulation.advance(100))
    odom, _, out = run(sample.without(sensed(np.concatenate(parts), episode), "force", "tau"))
    aloft, variance = (odom.t > 3) & (odom.t < 5), out[:, output.CORRECTED + output.TWIST_COVARIANCE]
    assert np.isfinite(out).all() and (statuses(out)[aloft] != Status.OK).mean() > 0.8
    assert variance[aloft][-1] > 10 * variance[odom.t < 2][-1]
    assert statuses(out)[-1] == Status.OK and np.linalg.norm(odom.velocity_world[-1] - parts[-1]["velocity"][-1]) < 0.15


def test_a_fall_is_invalid():
    rows, estimator = planted(5), Estimator()
    roll = np.clip(rows[:, 0] - 2, 0, 0.5) * np.pi
    rows[1:, sample.GYRO] += np.diff(roll) * 200
    rows[:, ACCEL] += 9.81 * np.c_[0 * roll, np.sin(roll), np.cos(roll) - 1]
    assert np.isfinite(estimator.run(rows)).all()
    assert estimator.estimate.status == Status.INVALID and "fallen" in estimator.problem


@pytest.mark.parametrize("failure", ["raises", "nan", "huge"])
def test_when_the_network_fails_odom_carries_on_with_the_filter(rows, failure):
    estimator = Estimator()
    before = estimator.run(rows[:4000])

    def broken():
        if failure == "raises":
            raise RuntimeError("onnxruntime failed")
        estimator.compensator.errors[:] = {"nan": np.nan, "huge": 1e9}[failure]

    estimator.compensator.run = broken
    after = estimator.run(rows[4000:])
    offsets = [out[:, output.CORRECTED :][:, :3] - out[:, output.RAW :][:, :3] for out in (before, after)]
    assert np.isfinite(after).all() and np.linalg.norm(offsets[0][-1]) > 0.02
    assert np.abs(offsets[1] - offsets[0][-1]).max() < 0.005
    assert estimator.estimate.status == Status.DEGRADED and "network failed" in estimator.problem


def test_slow_joints_beside_a_fast_imu(walk):
    rows, truth = walk
    held = changed(rows, EVERY, slice(sample.Q, sample.CONTACT), lambda j: j[np.arange(len(j)) // 5 * 5])
    assert position_error(truth, run(held)[0], 2) < position_error(truth, run(rows)[1], 2)


@pytest.fixture(scope="module")
def shared_estimator():
    return Estimator()


@given(
    st.integers(0, 2**32),
    st.lists(st.floats(), min_size=1, max_size=5),
    st.sampled_from([0.001, 0.03, 0.5]),
    st.booleans(),
)
def test_fuzzed_samples_give_finite_estimates(walk, shared_estimator, seed, values, share, plausible):
    rng, rows = np.random.default_rng(seed), walk[0][:3000].copy()
    hit = (rng.random(rows.shape) < share) & (np.arange(len(rows)) > 300)[:, None]
    limits = np.r_[0.1, [34] * 3, [159] * 3, [1] * 12, [1e3] * 33]
    noise = rng.uniform(-limits, limits, rows.shape) if plausible else rng.choice(values, rows.shape)
    rows[hit] = (noise + plausible * np.nan_to_num(rows))[hit]
    shared_estimator.reset()
    out = shared_estimator.run(rows)
    assert len(out) and np.isfinite(out).all()
