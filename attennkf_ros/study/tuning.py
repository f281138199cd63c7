"""Tuning a filter's noise settings on the validation split."""

from collections.abc import Callable
from dataclasses import fields
from pathlib import Path

import cma
import numpy as np
from tqdm import trange

from attennkf_ros.config import Config
from attennkf_ros.core.compiler.jit import Array
from attennkf_ros.sim import sensors
from attennkf_ros.sim.splits import EPISODES, validation_split
from attennkf_ros.sim.store import load_truth
from attennkf_ros.study.baselines import SEARCHED, BaselineConfig, config_for, run_filter
from attennkf_ros.tools.metrics import distance_along, segment_errors
from attennkf_ros.tools.trace import contact_logits
from attennkf_ros.tools.trajectory import Trajectory
from attennkf_ros.training.data import view

POPULATION = 12
FIRST_STEP = 0.7  # in the logarithm of a setting
FIRM_WEIGHT = 3
SIDE_WEIGHT = 0.3  # of velocity and rotation error, against position error


def search(
    cost: Callable[[Array, int], float], start: Array, low: Array, high: Array, generations: int, label: str
) -> Array:
    """Minimise cost(point, generation) within bounds by CMA-ES. Only costs of one generation are compared."""
    rng = np.random.default_rng(0)
    options = {"bounds": [low, high], "popsize": POPULATION, "verbose": -9}
    own_random_numbers = {"seed": np.nan, "randn": lambda *shape: rng.standard_normal(shape)}  # not NumPy's global ones
    strategy = cma.CMAEvolutionStrategy(np.clip(start, low, high), FIRST_STEP, options | own_random_numbers)
    for generation in trange(generations, desc=label, disable=None):
        points = strategy.ask()
        strategy.tell(points, [cost(point, generation) for point in points])
    return strategy.result.xfavorite  # the mean: the best single point may only have had an easy generation


def tune(name: str, folder: Path, policy: str) -> dict[str, float]:
    """Minimise mean log RE_pos over the logarithms of the settings."""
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
    limits = {item.name: item.metadata for item in fields(BaselineConfig)}
    low, high = (
        np.log([max(limits[key][end], 1e-5) for key in names]) + d for end, d in (("low", 1e-6), ("high", -1e-6))
    )

    def settings(point: np.ndarray) -> dict[str, float]:
        return {key: float(f"{value:.3g}") for key, value in zip(names, np.exp(np.clip(point, low, high)), strict=True)}

    generations, batch_size = (10, 4) if name == "gtsam" else (20, 24)  # GTSAM is thirty times slower
    batches = [rng.permutation(len(logs))[:batch_size] for _ in range(generations)]

    def cost(point: np.ndarray, generation: int) -> float:
        total, config = 0.0, config_for(name, settings(point))
        for rows, logits, reference in (logs[i] for i in batches[generation]):
            estimate = run_filter(name, rows, config, logits).at(reference.t)
            velocity = np.linalg.norm(estimate.velocity_body - reference.velocity_body, axis=1).mean()
            position, angle = segment_errors(reference, estimate, 2.0)
            total += np.log(np.linalg.norm(position, axis=1).mean() + 0.01) + SIDE_WEIGHT * np.log(
                velocity * angle.mean()
            )
        return total

    start = np.log([getattr(config_for(name), key) for key in names])
    return settings(search(cost, start, low, high, generations, f"tuning {name}"))
