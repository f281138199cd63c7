"""An episode as a log with its ground truth."""

from pathlib import Path

import numpy as np

from attennkf_ros.core import sample
from attennkf_ros.core.arrays import Array
from attennkf_ros.offline.logs.csv_log import write_csv
from attennkf_ros.offline.logs.tum import tum_text
from attennkf_ros.sim import sensors
from attennkf_ros.sim.body import STEP_S
from attennkf_ros.sim.delivery import LINKS, deliver
from attennkf_ros.sim.episode import Episode, run_episode
from attennkf_ros.sim.robots import ROBOTS
from attennkf_ros.system.files import replacing, write_text


def sensed(
    truth: Array, episode: Episode, rate_hz: float = 500, calibrated: bool = False, true_gyro: bool = False
) -> Array:
    """The episode through its robot's own sensors."""
    rng, robot = np.random.default_rng([episode.seed, 1]), ROBOTS[episode.robot]
    drawn = sensors.draw_sensors(rng, rate_hz, episode.severity, robot=robot)
    if calibrated:
        sensors.calibrate(drawn, gyro_scale=true_gyro)
    return robot.enlarged(sensors.measure(drawn, truth, rng))


def simulate(episode: Episode, rate_hz: float, calibrated: bool = False, timing: str = "exact") -> tuple[Array, Array]:
    """The samples and the truth."""
    truth = run_episode(episode)
    rows, rng = sensed(truth, episode, rate_hz, calibrated), np.random.default_rng([episode.seed, 2])
    return deliver(rows, LINKS[timing], rng), truth


def write_logs(folder: Path, rows: Array, truth: Array, without: list[str]) -> None:
    with replacing(folder / "log.csv") as path:
        write_csv(path, sample.without(rows, *without))
    poses = np.column_stack([np.arange(len(truth)) * STEP_S, truth["position"], truth["xyzw"]])
    write_text(folder / "truth.tum", tum_text(poses[::5]))
