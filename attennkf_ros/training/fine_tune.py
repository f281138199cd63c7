"""Adapting a compensator to one robot's own logs."""

from dataclasses import replace
from pathlib import Path

import torch

from attennkf_ros.config import Config
from attennkf_ros.core.arrays import Array
from attennkf_ros.errors import LogError
from attennkf_ros.networks.models import as_trained, compensator_network
from attennkf_ros.offline.calibration.fit import calibrate
from attennkf_ros.offline.calibration.holdout import FIT_SHARE, Verdict, check_held_out, compare, split_time
from attennkf_ros.offline.replay.trace import retimed, trace
from attennkf_ros.offline.trajectory import Trajectory
from attennkf_ros.training.data import label
from attennkf_ros.training.export import export_compensator, load_compensator
from attennkf_ros.training.loop import Checkpoint
from attennkf_ros.training.stages import Stream, fit, uncalibrated

STEPS = 400
MIN_FRAMES = 480
LEARNING_RATE = 1.5e-3  # low, because minutes of data are soon learned by heart


def fine_tune(walks: list[tuple[Array, Trajectory]], config: Config, path: Path, steps: int = STEPS) -> Verdict:
    """Train on the first part of each walk, write the model to `path`, and judge it on the rest."""
    network = compensator_network(config)
    config, net = as_trained(config, network), load_compensator(network.path)
    walks = [
        (rows, calibrate(rows, reference, config, FIT_SHARE, f"log {number}").base)
        for number, (rows, reference) in enumerate(walks, 1)
    ]
    for rows, base in walks:
        check_held_out(rows, base)
    examples = [
        label(trace(retimed(rows[rows[:, 0] < split_time(rows, base)], config), config), base, config.size)
        for rows, base in walks
    ]
    if min(map(len, examples)) < MIN_FRAMES:
        raise LogError("each log must be at least 15 s long; three minutes in all is a good start")
    torch.manual_seed(0)
    with uncalibrated(net):
        fit(net, Stream(net, examples), steps, Checkpoint(name="fine-tuning"), rate=LEARNING_RATE)
    export_compensator(net, path, config, config.robot)
    return compare(walks, config, replace(config, compensator_model=str(path), compensate=True))
