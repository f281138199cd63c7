import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from attennkf_ros.config import InputConfig
from attennkf_ros.core import sample
from attennkf_ros.drivers.joints import joint_indices
from attennkf_ros.drivers.pairing import Pairer
from attennkf_ros.drivers.robot_clock import RobotClock
from attennkf_ros.errors import LogError

OURS = InputConfig().joint_names


def test_joints_are_matched_by_name_in_each_drivers_scheme():
    urdf_order = [3, 4, 5, 0, 1, 2, 9, 10, 11, 6, 7, 8]
    assert joint_indices([OURS[i] for i in urdf_order] + ["lidar"], OURS) == urdf_order
    legged_control = [f"{leg}_{joint}" for leg in ("LF", "LH", "RF", "RH") for joint in ("HAA", "HFE", "KFE")]
    assert joint_indices(legged_control, OURS) == [6, 7, 8, 0, 1, 2, 9, 10, 11, 3, 4, 5]
    snt_arg = [
        f"{end}_{side}_{j}" for end in ("front", "back") for side in ("right", "left") for j in ("hip", "tight", "calf")
    ]
    assert joint_indices(snt_arg, OURS) == list(range(12))
    assert joint_indices(list("ABCDEFGHIJKL"), list("lkjihgfedcba")) == list(range(11, -1, -1))
    with pytest.raises(LogError, match="lacks RL_calf_joint"):
        joint_indices(OURS[:11], OURS)


def paired(events):
    """(IMU stamp, joint stamp, index of the event that released it) for each sample."""
    row, out = sample.empty_rows(1)[0], []
    pairer = Pairer(row, lambda _: out.append((row[sample.T], row[sample.Q], index)))
    for index, (kind, t) in enumerate(events):  # noqa: B007 (read by the callback)
        pairer.add_imu(t, [0.0] * 6) if kind == "imu" else pairer.add_joints(t, [t] * 36)
    pairer.flush()
    return np.array(out)


@given(st.integers(0, 2**32))
def test_messages_of_one_stamp_are_paired_whichever_comes_first(seed):
    rng = np.random.default_rng(seed)
    stamps = 10 + np.cumsum(rng.uniform(0.001, 0.004, 50))
    arrivals = {kind: np.maximum.accumulate(stamps + rng.uniform(0, 0.02, 50)) for kind in ("imu", "joints")}
    events = sorted((at, t, kind) for kind in arrivals for at, t in zip(arrivals[kind], stamps, strict=True))
    np.testing.assert_array_equal(paired([(kind, t) for _, t, kind in events])[:, :2].T, [stamps, stamps])


@pytest.mark.parametrize("order", [("imu", "joints"), ("joints", "imu"), "all joints first", "all IMU first"])
@pytest.mark.parametrize("spacing_s", [3e-5, 0.0])
def test_each_sample_of_a_burst_gets_its_own_joints(order, spacing_s):
    stamps = 10 + 0.016 * (np.arange(64) // 8) + spacing_s * (np.arange(64) % 8)
    row, got = sample.empty_rows(1)[0], []
    pairer = Pairer(row, lambda _: got.append(row[[sample.GYRO, sample.Q]]))
    kinds = order if len(order) == 2 else ("joints", "imu")[:: 1 if "joints" in order else -1]
    events = [(k if len(order) == 2 else k // 8, place, k, kind) for k in range(64) for place, kind in enumerate(kinds)]
    for *_, k, kind in sorted(events):
        pairer.add_imu(stamps[k], [k] * 6) if kind == "imu" else pairer.add_joints(stamps[k], [k] * 36)
    np.testing.assert_array_equal(np.transpose(got), [range(64)] * 2)


@pytest.mark.parametrize("joint_period_s", [0.001, 0.01])
def test_unrelated_stamps_take_the_newest_joints_without_waiting(joint_period_s):
    imu, joints = 10.0004 + 0.0025 * np.arange(200), 10 + np.arange(0, 0.5, joint_period_s)
    events = sorted([("imu", t) for t in imu] + [("joints", t) for t in joints], key=lambda event: event[1])
    out = paired(events)
    np.testing.assert_array_equal(out[:, 1], joints[np.searchsorted(joints, imu) - 1])
    assert all(events[int(index)] == ("imu", t) for t, _, index in out)


@pytest.mark.parametrize("kinds", [("imu",), ("joints",), ("imu", "joints")])
@pytest.mark.parametrize("wild_t", [1e9, 3.0])
def test_one_wild_stamp_holds_nothing_up(kinds, wild_t):
    stamps = 10 + 0.002 * np.arange(100)
    out = paired(
        [(kind, wild_t if i == 50 and kind in kinds else t) for i, t in enumerate(stamps) for kind in ("imu", "joints")]
    )
    np.testing.assert_array_equal(out[53:].T, [stamps[53:], stamps[53:], 2 * np.arange(53, 100) + 1])


def test_the_imu_goes_on_when_joints_stop():
    stamps = 10 + 0.002 * np.arange(100)
    events = [(kind, t) for t in stamps[:10] for kind in ("imu", "joints")] + [("imu", t) for t in stamps[10:]]
    assert all(events[int(index)] == ("imu", t) for t, _, index in paired(events)[40:])


@pytest.mark.parametrize("first_tick", [5000, 2**32 - 501])
def test_the_tick_smooths_arrival_jitter_even_as_it_wraps(first_tick):
    clock, delays = RobotClock(), np.random.default_rng(0).exponential(0.001, 1000)
    t = np.array([clock.stamp(100 + 0.002 * k + delays[k], (first_tick + 2 * k) % 2**32) for k in range(1000)])
    np.testing.assert_allclose(np.diff(t), 0.002, atol=1e-5)
    assert abs(t[-1] - 101.998) < 0.002


@pytest.mark.parametrize(
    "tick",
    [lambda k: 0, lambda k: 7 + 2000 * k, lambda k: 9000 + 2 * k if k < 50 else 2 * k],
    ids=["absent", "microseconds", "reboot"],
)
def test_an_unusable_tick_falls_back_to_the_time_of_arrival(tick):
    clock = RobotClock()
    np.testing.assert_allclose(
        [clock.stamp(100 + 0.002 * k, tick(k)) for k in range(100)], 100 + 0.002 * np.arange(100)
    )
