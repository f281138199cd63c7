import numpy as np
import pytest
from helpers import run

from attennkf_ros import Estimator
from attennkf_ros.core import sample
from attennkf_ros.offline.scoring.metrics import position_error, velocity_errors
from attennkf_ros.offline.trajectory import Trajectory
from attennkf_ros.sim import sensors
from attennkf_ros.sim.episode import Episode, run_episode

GIVE_M_PER_N = 1.5e-4


@pytest.fixture(scope="module")
def springy():
    truth, rng = run_episode(Episode(2_000_020, duration_s=14, severity=0, straight=True)), np.random.default_rng(0)
    drawn = sensors.draw_sensors(rng, 500, severity=0)
    drawn["compliance_m_per_n"] = GIVE_M_PER_N * np.eye(3).ravel()
    return sensors.measure(drawn, truth, rng), Trajectory.from_truth(truth)


def errors(rows, truth, **settings):
    raw = run(rows, compensate=False, **settings)[1]
    return np.array([position_error(truth, raw, 2), np.linalg.norm(velocity_errors(truth, raw), axis=1).mean()])


@pytest.mark.parametrize("absent", [(), ("force",), ("tau",)])
def test_either_load_signal_removes_much_of_the_error_of_springy_legs(springy, absent):
    rows = sample.without(springy[0], *absent)
    assert (errors(rows, springy[1]) < 0.8 * errors(rows, springy[1], remove_leg_give=False)).all()


def test_the_measured_give_is_the_planted_one_whatever_the_force_unit(springy):
    found = []
    for unit in (1, 0.013):
        rows, estimator = sample.without(springy[0], "tau"), Estimator(compensate=False)
        rows[:, sample.SLICES["force"]] *= unit
        estimator.run(rows)
        found.append(estimator.state.compliance.m_per_n.copy())
    np.testing.assert_allclose(*found, atol=1e-8)
    assert found[0][4] + 0.5 * found[0][5] == pytest.approx(GIVE_M_PER_N, rel=0.5)


DAMAGE = {
    "noise": lambda tau, rng: rng.normal(0, 5, tau.shape),
    "wrong_sign": lambda tau, rng: -tau,
    "swapped_legs": lambda tau, rng: np.roll(tau, 3, axis=1),
    "late": lambda tau, rng: np.roll(tau, 50, axis=0),
    "spikes": lambda tau, rng: np.where(rng.random(tau.shape) < 0.01, 1e24, tau),
    "holes": lambda tau, rng: np.where(rng.random(tau.shape) < 0.05, np.nan, tau),
    "noise_from_halfway": lambda tau, rng: np.r_[tau[:3500], rng.normal(0, 5, tau[3500:].shape)],
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_bad_torque_signal_is_little_worse_than_none(springy, damage):
    rows, columns = sample.without(springy[0], "force"), sample.SLICES["tau"]
    rows[:, columns] = DAMAGE[damage](rows[:, columns], np.random.default_rng(0))
    assert (errors(rows, springy[1]) < 1.15 * errors(sample.without(rows, "tau"), springy[1])).all()
