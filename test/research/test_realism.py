import numpy as np
import pytest

from attennkf_ros import Config
from attennkf_ros.offline.replay.trace import retimed
from attennkf_ros.offline.scoring.scoreboard import Walk, base_reference
from attennkf_ros.offline.trajectory import Trajectory
from attennkf_ros.research import realism
from attennkf_ros.sim import sensors
from attennkf_ros.sim.episode import Episode, run_episode

SCALE = realism.QUANTITIES.index("The filter reads long by, %")


@pytest.fixture(scope="module")
def spread(tmp_path_factory):
    episodes = [Episode(2_000_100 + k, duration_s=6, severity=1.6, straight=True, quirks=True) for k in range(40)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ATTENNKF_JOBS", "1")
        return realism.simulated_spread(tmp_path_factory.mktemp("episodes"), episodes)


def test_a_planted_drag_is_found_in_its_part_of_the_stance():
    truth, found = run_episode(Episode(2_000_100, duration_s=6, straight=True)), []
    for share in (0.0, 0.3):
        drawn = sensors.draw_sensors(rng := np.random.default_rng(0), 500, severity=0)
        drawn["drag"] = share, 0.8
        found.append(realism.measure(sensors.measure(drawn, truth, rng), Trajectory.from_truth(truth), Config()))
    change = found[1] - found[0]
    assert change[3] > 4 > 2 > np.abs(change[[0, 1, 4, 5, 6, 7]]).max() and change[SCALE] < 0


def test_the_simulated_filter_reads_both_long_and_short_on_firm_ground(spread):
    assert spread[0, SCALE] < -2 and spread[2, SCALE] > 2


@pytest.mark.parametrize("name", ["go1_square", "go2_trot_a", "go2_trot_b_500hz"])
def test_recorded_robots_lie_within_the_simulated_ones(recorded, spread, name):
    walk = Walk(name, *recorded(name), Config(robot=name[:3]), fit_mount=True)
    found = realism.measure(retimed(walk.rows, walk.config), base_reference(walk), walk.config)
    margin = 0.3 * (spread[2] - spread[0])  # forty short walks do not span all the training split
    for quantity, value, low, high in zip(
        realism.QUANTITIES, found, spread[0] - margin, spread[2] + margin, strict=True
    ):
        assert low < value < high, quantity
