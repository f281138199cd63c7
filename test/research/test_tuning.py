import numpy as np
import pytest

from attennkf_ros import Config
from attennkf_ros.offline.scoring.scoreboard import Walk
from attennkf_ros.research import tuning
from attennkf_ros.research.baselines import SEARCHED
from attennkf_ros.research.tuning import search


def test_the_search_finds_a_minimum_within_its_bounds_and_repeats():
    def cost(point, generation):
        assert (np.abs(point) <= 2).all()
        return np.square(point - [1.0, -0.5, 5.0]).sum() + 100 * generation  # each generation has its own logs

    found, again = (search(cost, np.zeros(3), np.full(3, -2.0), np.full(3, 2.0), 20, "") for _ in range(2))
    np.testing.assert_allclose(found, [1.0, -0.5, 2.0], atol=0.1)
    np.testing.assert_array_equal(found, again)


def test_recorded_robots_weigh_as_much_as_all_simulation(walk, tmp_path, monkeypatch):
    costs = []
    monkeypatch.setattr(tuning, "EPISODES", 16)
    monkeypatch.setattr(tuning, "search", lambda cost, start, *_: costs.append(cost(start, 0)) or start)
    recorded = Walk("walk", *walk, Config(), fit_mount=False)
    for walks in ([], [recorded], [recorded] * 3):
        defaults = {name: getattr(Config(), name) for name in SEARCHED["raw"]}
        assert tuning.tune("raw", tmp_path, "", walks) == pytest.approx(defaults, abs=2e-5)
    own = tuning._Case.of(*walk, Config(), has_velocity=False).cost("raw", {})
    np.testing.assert_allclose(costs[1:], (costs[0] + own) / 2, atol=1e-3)
