"""The published figures can be compared only while the test split, and the simulator under it, stay as they are."""

from dataclasses import replace
from pathlib import Path

import mujoco
import pytest
from golden import departures, summary

from attennkf_ros.core import sample
from attennkf_ros.sim import body, episode, sensors, splits
from attennkf_ros.sim.logs import sensed

DURATION_S = 4.0  # long enough to reach the first stair, and too short for rounding errors to grow
TOLERANCE = 1e-4
SENSED = ("gyro", "accel", "q", "dq", "tau", "force")
pytestmark = pytest.mark.skipif(
    f'"mujoco=={mujoco.__version__};' not in (Path(__file__).parents[2] / "setup.py").read_text(),
    reason="trajectories are recorded only for the MuJoCo versions that setup.py pins",
)


def summaries(scenarios):
    """Of the truth and the samples at the start of each scenario's first episode."""
    found = {}
    for scenario in scenarios:
        start = replace(splits.test_split("")[scenario][0], duration_s=DURATION_S)
        truth = episode.run_episode(start)
        rows = sensed(truth, start)
        found |= {f"{scenario}: true {name}": summary(truth[name]) for name in ("position", "accel", "force", "slip")}
        found |= {f"{scenario}: sensed {name}": summary(rows[:, sample.SLICES[name]]) for name in SENSED}
    return found


def changes(found, record=False):
    return [
        key for key in departures(f"simulator-mujoco-{mujoco.__version__}", found, TOLERANCE, record) if key in found
    ]


def test_the_simulator_under_the_test_split_is_frozen(pytestconfig):
    found = summaries(splits.test_split(""))
    assert not changes(found, pytestconfig.getoption("--record-golden")), "old figures are no longer comparable"


def test_a_change_of_physics_is_noticed(monkeypatch):
    draw = body.Body.draw

    def stiffer(*arguments):
        drawn = draw(*arguments)
        return replace(drawn, joint_friction=1.02 * drawn.joint_friction)

    monkeypatch.setattr(body.Body, "draw", stiffer)
    assert "flat: true force" in changes(summaries(["flat"]))


def test_a_change_of_sensors_is_noticed(monkeypatch):
    draw = sensors.draw_sensors

    def noisier(*arguments, **keywords):
        drawn = draw(*arguments, **keywords)
        drawn["imu_noise"] *= 1.1
        return drawn

    monkeypatch.setattr(sensors, "draw_sensors", noisier)
    assert changes(summaries(["flat"])) == ["flat: sensed gyro", "flat: sensed accel"]
