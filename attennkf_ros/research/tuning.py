"""Tuning a filter's noise settings on the validation split, and on recorded logs."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

import cma
import numpy as np
from tqdm import trange

from attennkf_ros.config import Config
from attennkf_ros.core import sample
from attennkf_ros.core.arrays import Array
from attennkf_ros.offline.replay.trace import contact_logits, trace
from attennkf_ros.offline.scoring.metrics import GRID_S, distance_along, fit_marker, segment_errors
from attennkf_ros.offline.scoring.scoreboard import Walk
from attennkf_ros.offline.trajectory import Trajectory
from attennkf_ros.research.baselines import SEARCHED, BaselineConfig, config_for, run_filter
from attennkf_ros.sim.logs import sensed
from attennkf_ros.sim.robots import ROBOTS
from attennkf_ros.sim.splits import EPISODES, validation_split
from attennkf_ros.sim.store import load_truth
from attennkf_ros.sim.terrain import FIRM_TERRAINS
from attennkf_ros.training.data import view

POPULATION = 12
FIRST_STEP = 0.7  # in the logarithm of a setting
LEAST = 1e-5  # stands for zero, which has no logarithm
SEGMENT_M = 2.0  # as for the recorded logs, which are short
VERTICAL_SHARE = 0.4  # of our filter's vertical error, since /odom removes most of it
SIDE_WEIGHT = 0.3  # of velocity and tilt error, against position error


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


@dataclass(frozen=True)
class _Case:
    rows: Array
    logits: Array
    reference: Trajectory  # on the metrics' grid
    config: Config
    fit_mount: bool = False
    has_velocity: bool = True

    @staticmethod
    def of(rows: Array, reference: Trajectory, config: Config, **flags: bool) -> "_Case":
        grid = np.arange(max(reference.t[0], rows[0, sample.T] + 1), reference.t[-1] - GRID_S, GRID_S)
        return _Case(rows, contact_logits(rows, config), reference.at(grid), config, **flags)

    def cost(self, name: str, settings: dict[str, Any]) -> float:
        if name == "raw":
            estimate = trace(self.rows, replace(self.config, **settings), self.logits).raw.at(self.reference.t)
        else:
            estimate = run_filter(name, self.rows, config_for(name, settings), self.logits).at(self.reference.t)
        reference = fit_marker(self.reference, estimate, SEGMENT_M) if self.fit_mount else self.reference
        position = segment_errors(reference, estimate, SEGMENT_M * self.config.size)[0]
        position[:, 2] *= VERTICAL_SHARE if name == "raw" else 1
        velocity = np.linalg.norm(estimate.velocity_body - reference.velocity_body, axis=1).mean()
        up, true_up = (each.rotation.apply([0, 0, 1], inverse=True) for each in (estimate, reference))
        side = np.log(velocity * np.linalg.norm(up - true_up, axis=1).mean()) if self.has_velocity else 0.0
        return float(np.log(np.linalg.norm(position, axis=1).mean() + 0.01) + SIDE_WEIGHT * side)


def _simulated(name: str, folder: Path, policy: str) -> list[_Case]:
    cases, config = [], Config()
    for index, episode in enumerate(validation_split(EPISODES, policy)):
        if episode.antics or episode.scene or (name != "raw" and episode.robot != "go1"):
            continue
        truth = load_truth(folder, episode)
        robot = ROBOTS[episode.robot].config(config)
        found = [_Case.of(sensed(truth, episode), Trajectory.from_truth(truth, robot.size), robot)]
        if distance_along(found[0].reference)[-1] < 2 * SEGMENT_M * robot.size:
            continue
        if name == "raw":  # ours must serve every input, and real robots mostly walk on firm ground
            seen = view(truth, episode, index, config)
            found = [*found, _Case.of(seen.rows, seen.reference, robot)] * (1 + 2 * (episode.terrain in FIRM_TERRAINS))
        cases += found
    return cases


def tune(name: str, folder: Path, policy: str, walks: Sequence[Walk] = ()) -> dict[str, float]:
    """Minimise mean log RE_pos over the logarithms of the settings. Recorded robots share half of the weight."""
    simulated, recorded = _simulated(name, folder, policy), defaultdict(list)
    for walk in walks:
        case = _Case.of(walk.rows, walk.reference, walk.config, fit_mount=walk.fit_mount, has_velocity=False)
        recorded[walk.config.robot].append(case)

    names, rng = SEARCHED[name], np.random.default_rng(0)
    limits = {item.name: item.metadata for item in fields(BaselineConfig)}
    low, high = (
        np.log([max(limits[key][end], LEAST) for key in names]) + d for end, d in (("low", 1e-6), ("high", -1e-6))
    )

    def settings(point: np.ndarray) -> dict[str, float]:
        return {key: float(f"{value:.3g}") for key, value in zip(names, np.exp(np.clip(point, low, high)), strict=True)}

    generations, batch_size = (10, 4) if name == "gtsam" else (25, 20)  # GTSAM is thirty times slower
    batches = [rng.permutation(len(simulated))[:batch_size] for _ in range(generations)]

    def cost(point: np.ndarray, generation: int) -> float:
        groups = [[simulated[i] for i in batches[generation]], *recorded.values()]
        costs = [np.mean([case.cost(name, settings(point)) for case in group]) for group in groups]
        return float(np.average(costs, weights=[max(len(recorded), 1)] + [1] * len(recorded)))

    start = np.log([max(getattr(config_for(name), key), LEAST) for key in names])
    return settings(search(cost, start, low, high, generations, f"tuning {name}"))
