"""From nothing to trained models. Every step keeps its result in the data folder, so a rerun resumes."""

import hashlib
import math
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from attennkf_ros.config import Config
from attennkf_ros.core.compiler.jit import Array
from attennkf_ros.networks.runtime import shipped
from attennkf_ros.networks.trained_filter import FILTER_REVISION
from attennkf_ros.sim.episode import Episode
from attennkf_ros.sim.splits import EPISODES, training_split, validation_split
from attennkf_ros.support.files import replacing
from attennkf_ros.support.parallel import parallel_map
from attennkf_ros.tools.scoreboard import Walk
from attennkf_ros.training import data
from attennkf_ros.training.contact_net import agreement, train_contact
from attennkf_ros.training.export import export_compensator, export_contact
from attennkf_ros.training.gate import calibrate_gate
from attennkf_ros.training.loop import Checkpoint
from attennkf_ros.training.networks import Compensator
from attennkf_ros.training.recorded import recorded_examples
from attennkf_ros.training.stages import mix_in, train_in_stages

MIXING_SHARE = 0.025  # of the steps, added at the end
Trainer = Callable[[list[Array], int, Checkpoint], Compensator]  # from examples and a number of steps


@dataclass(frozen=True)
class Recipe:
    """The defaults made the shipped models."""

    data: Path
    contact_model: Path | None = None  # the shipped one if None
    policy: str = ""
    episodes: int = EPISODES
    views: int = 6
    contact_steps: int = 12_000
    steps: int = 14_000
    walks: Sequence[Walk] = ()  # recorded ones, to mix in

    def splits(self) -> tuple[list[Episode], list[Episode]]:
        return training_split(self.episodes, self.policy), validation_split(self.episodes, self.policy)

    @property
    def config(self) -> Config:
        return Config(contact_model=str(self.contact_model or shipped("models", "contact.onnx")))

    def cache(self, *depends_on: object) -> Path:
        """A folder for results that hold only for these inputs."""
        key = repr((self.episodes, self.views, Path(self.policy).name, depends_on))
        return self.data / "cache" / hashlib.sha256(key.encode()).hexdigest()[:10]

    @property
    def feature_cache(self) -> Path:
        return self.cache(FILTER_REVISION, Config(), Path(self.config.contact_model).read_bytes())


def make_contact(recipe: Recipe, path: Path) -> float:
    """Train and export the contact estimator; returns its agreement with the truth on validation data."""
    sets = []
    for episodes in recipe.splits():
        jobs = [data.Job(recipe.data, episode, min(recipe.views, 4), Config()) for episode in episodes]
        examples = parallel_map(data.contact_examples, jobs, "contact data")
        sets.append([np.concatenate(part) for part in zip(*examples, strict=True)])
    net = train_contact(sets[0][0], sets[0][1], recipe.contact_steps, Checkpoint(recipe.cache()))
    export_contact(net, path)
    return agreement(net, *sets[1])


def _stored_examples(cache: Path, job: data.Job) -> Path:
    path = cache / f"{job.episode.seed}.npz"
    if not path.exists():
        with replacing(path) as scratch, scratch.open("wb") as file:
            np.savez(file, *data.compensator_examples(job))
    return path


def example_files(recipe: Recipe, episodes: list[Episode]) -> list[Path]:
    jobs = [data.Job(recipe.data, episode, recipe.views, recipe.config) for episode in episodes]
    return parallel_map(partial(_stored_examples, recipe.feature_cache), jobs, "filter runs")


def examples_of(recipe: Recipe, episodes: list[Episode]) -> list[Array]:
    return [example for path in example_files(recipe, episodes) for example in np.load(path).values()]


def make_compensator(recipe: Recipe, path: Path, train: Trainer = train_in_stages) -> None:
    training, validation = recipe.splits()
    examples, held_out = examples_of(recipe, training), examples_of(recipe, validation)
    checkpoint = Checkpoint(recipe.feature_cache).named(f"{path.stem}-{recipe.steps}")
    net = train(examples, recipe.steps, checkpoint)
    if recorded := [example for walk in recipe.walks for example in recorded_examples(walk)]:
        mix_in(net, examples, recorded, math.ceil(MIXING_SHARE * recipe.steps))
    calibration = calibrate_gate(net, examples[:: len(examples) // 400 | 1], held_out[::5])
    export_compensator(net, calibration, path, recipe.config)


def make_models(recipe: Recipe, folder: Path) -> float:
    """Both models, which reach `folder` together at the end. Returns the contact estimator's agreement."""
    staged = recipe.cache() / "models"
    contact_agreement = make_contact(recipe, staged / "contact.onnx")
    make_compensator(replace(recipe, contact_model=staged / "contact.onnx"), staged / "attennc.onnx")
    shutil.copytree(staged, folder, dirs_exist_ok=True)
    return contact_agreement
