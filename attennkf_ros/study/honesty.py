"""Whether the error stays inside the published bound while the status is OK: faults by gait by speed."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from attennkf_ros.core import output
from attennkf_ros.core.compiler.jit import Array
from attennkf_ros.errors import AttennkfError
from attennkf_ros.estimator import Estimator
from attennkf_ros.sim.episode import ATTEMPTS, Episode, build, has_fallen
from attennkf_ros.sim.faults import FAULTS
from attennkf_ros.sim.logs import sensed
from attennkf_ros.support.parallel import parallel_map
from attennkf_ros.tools.trajectory import Trajectory, turned

GAITS, SPEEDS_M_S, SEEDS = ("trot", "walk", "pace", "bound"), (0.3, 0.6, 1.0), 3
FIRST_SEED = 800_000  # in no other split
STAND_S, SETTLED_S, GRID_S = 2.0, 1.0, 0.0213  # the grid keeps time with no gait and no burst


@dataclass(frozen=True)
class Honesty:
    ok_share: float  # of the time, once settled
    wrong_share: float  # of the time: OK, with an axis of position or velocity, or yaw, beyond three sigmas
    sigma: Array  # medians for position, yaw and velocity
    error: Array  # and their root mean square errors


def judge(estimates: Array, truth: Trajectory, block: int = output.CORRECTED) -> Honesty:
    """The two are aligned in position and yaw at their first common instant."""
    t = estimates[:, output.T]
    rows = estimates[np.searchsorted(t, np.arange(max(t[0], truth.t[0]), min(t[-1], truth.t[-1]), GRID_S))]
    ours = Trajectory.from_estimates(rows, block)
    true = truth.at(ours.t)
    yaw_gap = ours.yaw - true.yaw
    moved = turned(true.position - true.position[0], np.full(len(rows), yaw_gap[0]))
    errors = np.c_[ours.position - ours.position[0] - moved, yaw_gap - yaw_gap[0]]
    errors = np.c_[errors, ours.velocity_body - true.velocity_body]
    diagonal = np.r_[output.POSE_COVARIANCE + 7 * np.r_[0, 1, 2, 5], output.TWIST_COVARIANCE + 7 * np.arange(3)]
    variances, ok = rows[:, block + diagonal], rows[:, output.FLAGS] == 0
    groups = [0, 3, 4]
    return Honesty(
        ok_share=float(ok[ours.t > t[0] + SETTLED_S].mean()),
        wrong_share=float((ok & (errors**2 > 9 * variances).any(axis=1)).mean()),
        sigma=np.median(np.add.reduceat(variances, groups, axis=1), axis=0) ** 0.5,
        error=np.add.reduceat(errors**2, groups, axis=1).mean(axis=0) ** 0.5,
    )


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


def _faults_of(cell: tuple[int, tuple[str, float, int]]) -> dict[str, Honesty]:
    seed, (gait, speed_m_s, _) = cell
    rows, truth = tour(gait, speed_m_s, seed)
    return {name: judge(Estimator().run(spoil(rows)), truth) for name, spoil in FAULTS.items()}


def run_matrix() -> dict[str, list[Honesty]]:
    """Fault to the result of each walk."""
    cells = parallel_map(_faults_of, list(enumerate(product(GAITS, SPEEDS_M_S, range(SEEDS)))), "faults")
    return {name: [cell[name] for cell in cells] for name in FAULTS}
