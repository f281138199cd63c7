"""Whether recorded robots' feet, and the filter's errors on them, lie within those of the simulated robots."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
from scipy.interpolate import make_interp_spline

from attennkf_ros.config import Config
from attennkf_ros.core.arrays import Array
from attennkf_ros.core.compensator.features import FEATURES, WIDTH
from attennkf_ros.core.maths.kinematics import LEGS
from attennkf_ros.offline.markdown import markdown_table
from attennkf_ros.offline.replay.trace import contact_logits, retimed, sole_paths, trace, trace_legs
from attennkf_ros.offline.scoring.scoreboard import Walk, base_reference
from attennkf_ros.offline.trajectory import Trajectory, turned
from attennkf_ros.sim.episode import Episode
from attennkf_ros.sim.splits import EPISODES, training_split
from attennkf_ros.sim.store import load_truth
from attennkf_ros.system.parallel import parallel_map
from attennkf_ros.training.data import label, own_scale, view

MOVING_M_S = 0.3
STANCE_S = 0.08, 0.6
PHASES = 0.0, 0.2, 0.5, 0.8, 1.0
CENTILES = 1, 50, 99
SIMULATED_WALKS = 150
_PARTS = [f"{100 * start:.0f} to {100 * stop:.0f} %" for start, stop in zip(PHASES, PHASES[1:], strict=False)]
_SIZES = {
    **{f"{name.title()} update": [f"{name}_update_{axis}" for axis in "xyz"] for name in ("velocity", "position")},
    "Stance-foot velocity": [f"{leg}_velocity_{axis}" for leg in LEGS for axis in "xyz"],
}
QUANTITIES = (
    *(f"Foot moves {way}, {part} of stance, mm" for way in ("ahead", "up") for part in _PARTS),
    "The filter reads long by, %",
    *(f"{name}, RMS per axis and second, mm" for name in _SIZES),
)


def _stance_motion_m(rows: Array, reference: Trajectory, config: Config, logits: Array) -> Array:
    """How far the joints show a foot to move in each part of its stance, beyond its rolling: ahead, then up."""
    legs = trace_legs(rows, config, logits)
    t, paths = sole_paths(rows, legs, config, reference)
    down, moves = legs.stance[np.isfinite(legs.joint_age_s)], []
    for leg in range(4):
        edges = np.diff(np.r_[0, down[:, leg], 0])
        start, stop = t[edges[:-1] > 0], t[edges[1:] < 0]
        way = reference.at(stop).position - reference.at(start).position
        usual = (stop - start > STANCE_S[0]) & (stop - start < STANCE_S[1]) & reference.covers(start, stop)
        usual &= np.hypot(way[:, 0], way[:, 1]) > MOVING_M_S * (stop - start)
        places = make_interp_spline(t, paths[:, leg], k=1)(start[usual] + np.outer(PHASES, (stop - start)[usual]))
        moves.append([turned(part, -np.arctan2(way[usual, 1], way[usual, 0])) for part in np.diff(places, axis=0)])
    ahead, _, up = np.concatenate(moves, axis=1).T
    return np.hstack([ahead, up]).mean(0) if len(ahead) else np.full(2 * len(_PARTS), np.nan)


def measure(rows: Array, reference: Trajectory, config: Config) -> Array:
    """The QUANTITIES, at size 1."""
    logits = contact_logits(rows, config)
    example = label(trace(rows, config, logits), reference, config.size)
    moving = example[np.hypot(*(example[:, FEATURES.index(f"velocity_{axis}")] for axis in "xy")) > MOVING_M_S, :WIDTH]
    columns = ([FEATURES.index(name) for name in names] for names in _SIZES.values())
    sizes = [np.sqrt(np.square(moving[:, chosen]).mean()) if len(moving) else np.nan for chosen in columns]
    moves_m = _stance_motion_m(rows, reference, config, logits) / config.size
    return np.r_[1000 * moves_m, -100 * own_scale(example).real, 1000 * np.array(sizes)]


def _simulated(folder: Path, episode: Episode) -> Array:
    seen = view(load_truth(folder, episode), episode, 0, Config())
    return measure(seen.rows, seen.reference, seen.config)


def simulated_spread(folder: Path, episodes: Sequence[Episode]) -> Array:
    """The CENTILES of each quantity."""
    return np.nanpercentile(parallel_map(partial(_simulated, folder), episodes, "simulated feet"), CENTILES, axis=0)


def realism_table(walks: Sequence[Walk], folder: Path, policy: str) -> str:
    """Beside the training split's trots on flat ground."""
    trots = [e for e in training_split(EPISODES, policy) if e.terrain == "flat" and e.gait in ("trot", "policy")]
    recorded = [measure(retimed(walk.rows, walk.config), base_reference(walk), walk.config) for walk in walks]
    values = np.vstack([simulated_spread(folder, trots[:SIMULATED_WALKS]), *recorded]).T
    header = ["", *(f"Simulated, centile {centile}" for centile in CENTILES), *(walk.name for walk in walks)]
    return markdown_table(
        header, ([name, *(f"{x:.1f}" for x in row)] for name, row in zip(QUANTITIES, values, strict=True))
    )
