"""Every fault put into every walk, judged by whether the status stays honest."""

from itertools import product

import numpy as np

from attennkf_ros.config import Config
from attennkf_ros.core.arrays import Array
from attennkf_ros.errors import AttennkfError
from attennkf_ros.estimator import Estimator
from attennkf_ros.offline.markdown import markdown_table
from attennkf_ros.offline.scoring.consistency import Honesty, judge
from attennkf_ros.offline.scoring.scoreboard import Walk, base_reference
from attennkf_ros.offline.trajectory import Trajectory
from attennkf_ros.sim.episode import ATTEMPTS, Episode, build, has_fallen
from attennkf_ros.sim.faults import FAULTS
from attennkf_ros.sim.logs import sensed
from attennkf_ros.system.parallel import parallel_map

GAITS, SPEEDS_M_S, SEEDS = ("trot", "walk", "pace", "bound"), (0.3, 0.6, 1.0), 3
FIRST_SEED = 800_000  # in no other split
HELD_OUT = 1000  # the tolerances were chosen on lower seeds
STAND_S = 2.0  # long enough to start at rest


def tour(gait: str, speed_m_s: float, seed: int, duration_s: float = 30.0) -> tuple[Array, Trajectory]:
    """Stand, then walk straights and corners on firm ground, as fast as asked or as the gait allows."""
    episode = Episode(FIRST_SEED + seed, gait=gait)
    for attempt in range(ATTEMPTS):
        simulation, parts = build(episode, np.random.default_rng([episode.seed, attempt])), []
        speed_m_s = min(speed_m_s, simulation.world["gait"]["top_speed_m_s"])
        for t in np.arange(0, duration_s, 0.1) - STAND_S:
            corner, side = t % 5 > 3, 1 if t % 20 < 15 else -1
            simulation.command["stepping"] = t >= 0
            simulation.command["velocity"] = (t >= 0) * np.array([speed_m_s, 0, 0.7 * side * corner])
            parts.append(simulation.advance(100))
            if has_fallen(simulation.world):
                break
        else:
            truth = np.concatenate(parts)
            return sensed(truth, episode), Trajectory.from_truth(truth)
    raise AttennkfError(f"the {gait} gait fell in all of {ATTEMPTS} attempts")


def _with_faults(rows: Array, truth: Trajectory, config: Config) -> dict[str, Honesty]:
    return {name: judge(Estimator(config).run(spoil(rows)), truth) for name, spoil in FAULTS.items()}


def _simulated(cell: tuple[int, tuple[str, float, int]]) -> dict[str, Honesty]:
    seed, (gait, speed_m_s, _) = cell
    return _with_faults(*tour(gait, speed_m_s, seed), Config())


def _recorded(walk: Walk) -> dict[str, Honesty]:
    return _with_faults(walk.rows, base_reference(walk), walk.config)


def fault_table(walks: list[Walk]) -> str:
    """Of these walks or, with none, of simulated ones in each gait at each speed."""
    cells = list(enumerate(product(GAITS, SPEEDS_M_S, range(SEEDS)), HELD_OUT))
    results = parallel_map(_recorded, walks, "faults") if walks else parallel_map(_simulated, cells, "faults")
    shares = 100 * np.array([[(each.ok_share, each.wrong_share) for each in walk.values()] for walk in results])
    rows = [
        [name, f"{ok.mean():.1f}", f"{wrong.mean():.1f}", f"{(wrong > 5).sum()} of {wrong.size}"]
        for name, (ok, wrong) in [
            *zip(FAULTS, shares.transpose(1, 2, 0), strict=True),
            ("all", shares.reshape(-1, 2).T),
        ]
    ]
    healthy = [walk["none"] for walk in results]
    ratio = (
        np.median([each.sigma for each in healthy], axis=0)
        / np.mean([each.error**2 for each in healthy], axis=0) ** 0.5
    )
    summary = "With no fault, median sigma over RMS error: {:.1f} for position, {:.1f} for yaw, {:.1f} for velocity."
    header = ["Fault", "OK, % of the time", "OK beyond 3 sigma, %", "Number of walks with over 5 % beyond"]
    return f"{markdown_table(header, rows)}\n{summary.format(*ratio)}"
