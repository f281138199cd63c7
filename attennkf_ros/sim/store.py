"""Simulated episodes on disk, so that generation can stop and resume."""

import hashlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import mujoco
import numpy as np

from attennkf_ros.core.arrays import Array
from attennkf_ros.core.compiler.sources import source_digest
from attennkf_ros.errors import AttennkfError
from attennkf_ros.sim.episode import Episode, run_episode
from attennkf_ros.sim.physics import TRUTH
from attennkf_ros.system.files import replacing


@cache
def code_digest(function: Callable[..., Any]) -> str:
    """Of a function's module and all that it imports from this package. Stored results are kept under it."""
    if not (digest := source_digest(function)):
        raise AttennkfError(f"the code of {function.__module__} changed while it ran; start again")
    return digest[:10]


def truth_path(folder: Path, episode: Episode) -> Path:
    """Simulate the episode unless it is there already."""
    recipe = {**vars(episode), "policy": Path(episode.policy).name, "mujoco": mujoco.__version__}
    digest = hashlib.sha256(repr(recipe).encode()).hexdigest()[:8]
    path = (
        folder / "episodes" / code_digest(run_episode) / f"{episode.seed}-{episode.terrain}-{episode.gait}-{digest}.npy"
    )
    if not path.exists():
        truth = run_episode(episode)
        with replacing(path) as partial, partial.open("wb") as file:
            np.save(file, truth.view("f8").astype("f4"))
    return path


def load_truth(folder: Path, episode: Episode) -> Array:
    return np.load(truth_path(folder, episode)).astype("f8").view(TRUTH)


def mirrored(truth: Array) -> Array:
    """The same motion by a robot reflected left to right."""
    out = truth.copy()
    other_side = [1, 0, 3, 2]
    for name in ("position", "velocity", "accel"):
        out[name] *= (1, -1, 1)
    out["gyro"] *= (-1, 1, -1)
    out["xyzw"] *= (-1, 1, -1, 1)
    for name in ("q", "dq", "tau"):
        out[name] = (truth[name].reshape(-1, 4, 3)[:, other_side] * (-1, 1, 1)).reshape(-1, 12)
    for name in ("force", "slip"):
        out[name] = truth[name][:, other_side]
    return out
