"""LowState from a simulator that runs at any pace, as unitree_mujoco's two bridges send it."""

import numpy as np
import pytest
from helpers import run
from hypothesis import given
from hypothesis import strategies as st
from rosbags import rosbag2
from test_go2 import STORE, states
from test_robot_clock import delivered, stamps

from attennkf_ros import Estimator, Status
from attennkf_ros.core import sample
from attennkf_ros.drivers import state_wire, unitree
from attennkf_ros.drivers.state_clock import StateClock, joint_interval
from attennkf_ros.errors import LogError
from attennkf_ros.offline.logs.log import Log
from attennkf_ros.sdk import SdkAdapter
from attennkf_ros.sim.delivery import LINKS
from attennkf_ros.sim.live import LiveRobot
from attennkf_ros.sim.trot import BaseState

STEP_S = 0.004
SIMULATED = {"robot": "go2", "foot_radius": 0.022}


@pytest.fixture(scope="module")
def steps():
    """MuJoCo's own readings, with no noise and no force, of a Go2 that stands and then trots round a curve."""
    robot, rows = LiveRobot(3, "flat", 250, "go2"), sample.empty_rows(1500)
    for row in rows:
        truth = robot.advance(4)[1]
        robot.estimate = BaseState(truth["xyzw"], tuple(truth["velocity"]), truth["position"][2])
        robot.command = np.array([0.5, 0, 0.5]) * (robot.t > 1)
        readings = [truth[name] for name in ("gyro", "accel", "q", "dq", "tau")]
        row[: sample.CONTACT] = np.r_[robot.t, np.concatenate(readings).astype("f4"), np.zeros(4)]
    return rows


def bridge(rows, pace):
    """A publisher that keeps the host's time, beside uneven steps with a stall. It repeats some, and skips others."""
    rng = np.random.default_rng(0)
    stepped_t = np.cumsum(STEP_S / pace * rng.gamma(8, 1 / 8, len(rows)) + 0.1 * (np.arange(len(rows)) == 700))
    sent_t = np.arange(0, stepped_t[-1], STEP_S)
    return rows[np.searchsorted(stepped_t, sent_t)], 1000 + sent_t + rng.uniform(0, 0.001, len(sent_t))


def through_adapter(rows, arrivals, ticking):
    adapter, estimates = SdkAdapter(), []
    for state, t in zip(states(rows), arrivals, strict=True):
        state.tick *= ticking
        estimates += filter(None, [adapter.step(state, t)])
    return adapter, estimates


def bag(path, rows, arrivals, ticking):
    with rosbag2.Writer(path, version=8) as writer:
        connection = writer.add_connection("/lowstate", unitree.GO2_STATE, typestore=STORE)
        for row, t in zip(rows.tolist(), arrivals, strict=True):
            writer.write(
                connection, round(1e9 * t), state_wire.write_go2_state(ticking * round(1000 * row[0]), row[1:])
            )
    return path


def assert_as_at_real_time(position, xyzw, steps, **settings):
    clean = run(steps[np.diff(steps[:, sample.T], prepend=0) > 0], **settings)[0]
    assert np.linalg.norm(position - clean.position[-1]) < 0.05
    assert abs(xyzw @ clean.xyzw[-1]) > np.cos(0.05 / 2)


@pytest.mark.parametrize(
    ("pace", "ticking"), [(0.4, True), (0.9, True), (1.5, True), (0.4, False), (0.95, False), (1.5, False)]
)
def test_a_simulator_is_right_at_any_pace_with_a_tick_or_without(steps, tmp_path, pace, ticking):
    steps, arrivals = bridge(steps, pace)
    adapter, estimates = through_adapter(steps, arrivals, ticking)
    assert_as_at_real_time(estimates[-1].position, estimates[-1].orientation, steps, **SIMULATED)
    assert all(estimate.status == Status.OK for estimate in estimates[len(estimates) // 4 :])
    assert adapter.clock.startswith("the simulator's tick" if ticking else "the simulator's joints")
    log = Log(bag(tmp_path / "bag", steps, arrivals, ticking))
    replayed = run(log.load(), **log.settings)[0]
    assert_as_at_real_time(replayed.position[-1], replayed.xyzw[-1], steps, **SIMULATED)
    assert log.settings == SIMULATED


@pytest.mark.parametrize("ticking", [True, False])
def test_the_joints_show_a_slow_simulator_that_has_foot_force(steps, ticking):
    steps = steps.copy()
    steps[:, sample.SLICES["force"]] = 20
    adapter, estimates = through_adapter(*bridge(steps, 0.8), ticking)
    assert_as_at_real_time(estimates[-1].position, estimates[-1].orientation, steps, robot="go2")
    assert "simulator" in adapter.clock and adapter.estimator.config.foot_radius == 0.035


def test_a_tick_that_counts_steps_is_overruled_by_the_joints(steps):
    clock, (rows, arrivals) = StateClock(), bridge(steps, 0.7)
    clock.from_simulator = True
    t = [clock.stamp(t, round(row[0] / STEP_S), row[1:47]) for row, t in zip(rows.tolist(), arrivals, strict=True)]
    np.testing.assert_allclose(t[-1] - t[-1000], rows[-1, 0] - rows[-1000, 0], rtol=0.01)


def test_where_nothing_tells_the_time_the_clock_is_named(steps, tmp_path):
    rows, arrivals = bridge(np.nan_to_num(sample.without(steps, "dq")), 0.8)
    adapter, estimates = through_adapter(rows, arrivals, ticking=False)
    assert all(estimate.status != Status.OK for estimate in estimates[len(estimates) // 4 :])
    assert "the clock is unknown" in estimates[-1].reasons[-1] and "the clock is unknown" in adapter.problem
    with pytest.raises(LogError, match="the clock is unknown"):
        Log(bag(tmp_path / "bag", rows, arrivals, ticking=False)).load()


def test_a_spell_of_unknown_time_is_not_forgotten(steps):
    steps = steps.copy()
    steps[:500, sample.SLICES["dq"]] = 0
    estimates = through_adapter(*bridge(steps, 0.5), ticking=False)[1]
    assert all(estimate.status != Status.OK for estimate in estimates[len(estimates) // 4 :])


@pytest.mark.parametrize("field", ["power_v", "temperature", "foot_force", None])
def test_any_sign_of_hardware_or_a_radius_that_was_set_keeps_the_radius(steps, field):
    state, adapter = next(states(steps)), SdkAdapter(Estimator(robot="go2", foot_radius=None if field else 0.03))
    if field:
        value = np.array([0, 0, 18, 0], "i2") if field == "foot_force" else 28
        setattr(state.imu_state if field == "temperature" else state, field, value)
    adapter.step(state)
    assert adapter.estimator.config.foot_radius == (0.035 if field else 0.03)
    assert state_wire.shows_simulator(bytes(STORE.serialize_cdr(state, unitree.GO2_STATE))) == (field is None)


@pytest.mark.parametrize("name", ["go2_bunched", "go2_treadmill", "go2_trot_b", "go2_wifi"])
def test_a_real_go2_with_no_tick_is_never_taken_for_a_simulator(recorded, name):
    clock = StateClock()
    for row in recorded(name)[0].tolist():
        assert clock.stamp(row[0], 0, row[1:47]) == row[0]
    assert not clock.doubt


@pytest.mark.parametrize("link", LINKS)
def test_a_robot_behind_a_bad_link_is_timed_as_by_its_tick_alone(rows, link):
    (rows, measured), clock = delivered(rows, link), StateClock()
    ticks = np.rint(1000 * measured).astype(int)
    found = [clock.stamp(row[0], tick, row[1:47]) for row, tick in zip(rows.tolist(), ticks.tolist(), strict=True)]
    np.testing.assert_array_equal(found, stamps(rows[:, sample.T], ticks)[0])


@given(st.integers(0, 2**32 - 1), st.floats(0.001, 0.02), st.sampled_from([0.0, 0.5]))
def test_the_joints_time_an_euler_step_and_a_steady_acceleration(seed, dt, earlier_share):
    q, dq_before, dq = np.random.default_rng(seed).normal(size=(3, 12))
    travel = dt * (earlier_share * dq_before + (1 - earlier_share) * dq)
    interval_s, misfit = joint_interval(np.r_[q, dq_before], np.r_[q + travel, dq])
    assert interval_s == pytest.approx(dt, rel=0.01) and misfit < 0.02
