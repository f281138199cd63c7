"""Height from footprints: the filter alone on made-up ground, and then the whole estimator."""

from functools import cache

import numba
import numpy as np
import pytest
from helpers import run

from attennkf_ros.core import output, sample
from attennkf_ros.core.compiler.records import blank
from attennkf_ros.core.ground import footprints
from attennkf_ros.core.maths.kinematics import FRONT, LEFT
from attennkf_ros.offline.scoring.consistency import errors_and_variances
from attennkf_ros.offline.trajectory import Trajectory
from attennkf_ros.sim.episode import Episode, run_episode
from attennkf_ros.sim.logs import sensed

STEP_S, SPEED_M_S, STEPS = 0.22, 0.6, 90
GROUNDS = {
    "level": lambda x: 0.0,
    "slope": lambda x: 0.27 * x,
    "hills": lambda x: 0.15 * np.sin(x),
    "stairs": lambda x: 0.16 * np.floor(np.clip(min(x - 2, 10 - x), 0, 3) / 0.3),
}
ABSENT = pytest.mark.parametrize("absent", [(), ("dq", "tau", "force")], ids=["every input", "IMU and angles"])


@numba.njit
def take_step(prints, leg, position, from_trunk, tilt):
    footprints.predict(prints, STEP_S / 2, 0.007**2 * STEP_S / 2, 0.02**2 * STEP_S / 2)
    footprints.add(prints, leg, position, from_trunk, 1e-6, 0.0, (tilt, 0.0, 0.0))


@pytest.mark.parametrize("drift_m_s", [0.0, -0.02, 0.06])
@pytest.mark.parametrize("tilt", [0.0, 0.02])
@pytest.mark.parametrize("ground", GROUNDS)
def test_drift_is_found_and_the_grounds_own_rise_is_kept(ground, tilt, drift_m_s):
    rng, prints = np.random.default_rng(0), blank(footprints.Footprints)
    footprints.begin(prints)
    for index, leg in enumerate([0, 3, 1, 2] * (STEPS // 2)):
        t, (ahead, left) = (index + 1) * STEP_S / 2, (0.19 * FRONT[leg], 0.13 * LEFT[leg])
        x = SPEED_M_S * t + ahead
        z = GROUNDS[ground](x) + drift_m_s * t + tilt * ahead + rng.normal(0, 0.001)
        take_step(prints, leg, (x, left, z), (ahead, left, 0.0), tilt)
    assert prints.x[footprints.CORRECTION] == pytest.approx(-drift_m_s * t, abs=0.05)
    assert np.linalg.eigvalsh(prints.P).min() > -1e-12


@cache
def climb(terrain, seed):
    """Up and down stairs of 16 cm, or several times over a ramp of 15 degrees, on springy feet."""
    rise_m = {"stairs": 0.16, "ramp": 0.04}[terrain]
    episode = Episode(seed, terrain, duration_s=24, severity=0.3, straight=True, rise_m=rise_m, springy=True)
    truth = run_episode(episode)
    return sensed(truth, episode, 250), Trajectory.from_truth(truth)


def height_errors(rows, truth, block=output.CORRECTED):
    """And their sigmas."""
    errors, variances = errors_and_variances(run(rows)[2], truth, block)
    return errors[:, 2], np.sqrt(variances[:, 2])


@ABSENT
@pytest.mark.parametrize(("terrain", "limit_m"), [("stairs", 0.05), ("ramp", 0.1)])
def test_climbs_and_descents_end_at_the_true_height_inside_a_useful_bound(terrain, limit_m, absent):
    ends_m = []
    for rows, truth in (climb(terrain, 2_000_700 + k) for k in range(3)):
        assert np.ptp(truth.position[:, 2]) > 0.3
        for block in (output.RAW, output.CORRECTED):
            error_m, sigma_m = height_errors(sample.without(rows, *absent), truth, block)
            assert (np.abs(error_m) > 3 * sigma_m + 0.005).mean() < 0.05
        assert sigma_m[-1] < 0.3
        ends_m.append(abs(error_m[-1]))
    assert np.mean(ends_m) < limit_m


@pytest.mark.parametrize("leg", [0, 3])
def test_a_thigh_that_is_off_by_a_motors_turn_leaves_the_height_no_worse_than_raws(walk, rows, leg):
    rows[:, sample.Q + 3 * leg + 1] += 2 * np.pi / 6.33
    ours_m, raw_m = (abs(height_errors(rows, walk[1], block)[0][-1]) for block in (output.CORRECTED, output.RAW))
    assert ours_m < raw_m + 0.05


def test_a_start_in_mid_run_keeps_its_height():
    episode = Episode(2_000_710, gait="run", duration_s=9, severity=0.3, straight=True, top_speed_m_s=1.5)
    truth = run_episode(episode)
    rows, true = sensed(truth, episode, 50), Trajectory.from_truth(truth)
    assert np.mean([abs(height_errors(rows[start:][:100], true)[0][-1]) for start in range(200, 330, 13)]) < 0.05
