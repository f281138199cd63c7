"""Tuning a filter's noise settings on the validation split."""

from dataclasses import fields
from pathlib import Path

import numpy as np
from tqdm import trange

from attennkf_ros.config import Config
from attennkf_ros.sim import sensors
from attennkf_ros.sim.splits import EPISODES, validation_split
from attennkf_ros.sim.store import load_truth
from attennkf_ros.study.baselines import SEARCHED, config_for, run_filter
from attennkf_ros.tools.metrics import distance_along, segment_errors
from attennkf_ros.tools.trace import contact_logits
from attennkf_ros.tools.trajectory import Trajectory
from attennkf_ros.training.data import view

POPULATION = 12
FIRM_WEIGHT = 3
SIDE_WEIGHT = 0.3  # of velocity and rotation error, against position error


def tune(name: str, folder: Path, policy: str) -> dict[str, float]:
    """Minimise mean log RE_pos by an evolution strategy on log settings."""
    logs = []
    for index, episode in enumerate(validation_split(EPISODES, policy)):
        truth = load_truth(folder, episode)
        if name == "raw":  # ours must serve every input; the baselines are only ever run on complete ones
            rows, truth = view(truth, episode, index)
        else:
            rng = np.random.default_rng(episode.seed)
            rows = sensors.measure(sensors.draw_sensors(rng, 500, episode.severity), truth, rng)
        reference = Trajectory.from_truth(truth).at(np.arange(1, episode.duration_s - 0.1, 0.1))
        if distance_along(reference)[-1] > 4 and not episode.antics:
            # Ours serves real robots, which mostly walk on firm ground. The baselines are tuned for the test.
            copies = FIRM_WEIGHT if name == "raw" and episode.terrain in ("flat", "slope", "stairs") else 1
            logs += [(rows, contact_logits(rows, Config()), reference)] * copies

    names, rng = SEARCHED[name], np.random.default_rng(0)
    limits = {item.name: item.metadata for item in fields(Config)}
    low, high = (
        np.log([max(limits[key][end], 1e-5) for key in names]) + d for end, d in (("low", 1e-6), ("high", -1e-6))
    )

    def settings(point: np.ndarray) -> dict[str, float]:
        return {key: float(f"{value:.3g}") for key, value in zip(names, np.exp(np.clip(point, low, high)), strict=True)}

    def cost(point: np.ndarray, batch: np.ndarray) -> float:
        total, config = 0.0, config_for(name, settings(point))
        for rows, logits, reference in (logs[i] for i in batch):
            estimate = run_filter(name, rows, config, logits).at(reference.t)
            velocity = np.linalg.norm(estimate.velocity_body - reference.velocity_body, axis=1).mean()
            position, angle = segment_errors(reference, estimate, 2.0)
            total += np.log(np.linalg.norm(position, axis=1).mean() + 0.01) + SIDE_WEIGHT * np.log(
                velocity * angle.mean()
            )
        return total

    mean = np.log([getattr(config_for(name), key) for key in names])
    generations, batch_size = (10, 4) if name == "gtsam" else (20, 24)  # GTSAM is thirty times slower
    weights = np.log(POPULATION / 2 + 0.5) - np.log(np.arange(1, POPULATION // 2 + 1))
    for generation in trange(generations, desc=f"tuning {name}", disable=None):
        step = 0.7 * (0.15 / 0.7) ** (generation / generations) * rng.normal(size=(POPULATION // 2, len(names)))
        points = np.clip(mean + np.r_[step, -step], low, high)
        batch = rng.permutation(len(logs))[:batch_size]
        mean = np.average(points[np.argsort([cost(p, batch) for p in points])[: len(weights)]], 0, weights)
    return settings(mean)
