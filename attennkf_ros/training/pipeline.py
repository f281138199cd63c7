"""From nothing to trained models. Every step keeps its result in the data folder, so a rerun resumes."""

import hashlib
import math
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np

from attennkf_ros.config import Config
from attennkf_ros.core.arrays import Array
from attennkf_ros.networks.runtime import shipped
from attennkf_ros.offline.scoring.scoreboard import Walk
from attennkf_ros.sim.episode import Episode
from attennkf_ros.sim.splits import EPISODES, training_split, validation_split
from attennkf_ros.sim.store import code_digest
from attennkf_ros.system.files import replacing, write_text
from attennkf_ros.system.parallel import parallel_map
from attennkf_ros.training import data
from attennkf_ros.training.compensator import Compensator
from attennkf_ros.training.contact_net import agreement, train_contact
from attennkf_ros.training.export import export_compensator, export_contact
from attennkf_ros.training.loop import Checkpoint
from attennkf_ros.training.recorded import recorded_examples
from attennkf_ros.training.stages import calibrate_sigmas, lower_slip_levels, mix_in, train_in_stages

CONTACT_VIEWS = 2
MIXING_SHARE = 0.05  # of the steps, added at the end
Trainer = Callable[[list[Array], int, int, Checkpoint], Compensator]  # from examples, a number of steps and a seed


@dataclass(frozen=True)
class Recipe:
    """The defaults made the shipped models."""

    data: Path
    contact_model: Path | None = None  # the shipped one if None
    policy: str = ""
    episodes: int = EPISODES
    views: int = 4
    contact_steps: int = 25_000
    steps: int = 16_000
    seed: int = 0  # of the weights and of the order of the examples
    walks: Sequence[Walk] = ()  # recorded ones, to mix in
    go2_policies: Sequence[str] = ()

    def splits(self) -> tuple[list[Episode], list[Episode]]:
        recipe = self.episodes, self.policy, self.go2_policies
        return training_split(*recipe), validation_split(*recipe)

    @property
    def config(self) -> Config:
        return Config(contact_model=str(self.contact_model or shipped("models", "contact.onnx")))

    def cache(self, *depends_on: object) -> Path:
        """A folder for results that hold only for these inputs, and for the code that makes the examples."""
        key = repr(
            (
                self.episodes,
                self.views,
                [Path(path).name for path in (self.policy, *sorted(self.go2_policies))],
                code_digest(data.view),
                code_digest(training_split),
                depends_on,
            )
        )
        return self.data / "cache" / hashlib.sha256(key.encode()).hexdigest()[:10]

    @property
    def feature_cache(self) -> Path:
        return self.cache(Path(self.config.contact_model).read_bytes())

    def checkpoints(self, *depends_on: object) -> Path:
        """Of a compensator."""
        return self.cache(self.feature_cache.name, code_digest(train_in_stages), self.seed, self.steps, depends_on)


def _contact_examples(recipe: Recipe, episodes: list[Episode]) -> tuple[Array, Array]:
    jobs = [data.Job(recipe.data, episode, min(recipe.views, CONTACT_VIEWS), Config()) for episode in episodes]
    windows, labels = zip(*parallel_map(data.contact_examples, jobs, "contact data"), strict=True)
    return np.concatenate(windows), np.concatenate(labels)


def make_contact(recipe: Recipe) -> tuple[Path, float]:
    """The contact estimator's file, and its agreement with the truth on validation data."""
    folder = recipe.cache(code_digest(train_contact), recipe.seed, recipe.contact_steps)
    path, result = folder / "contact.onnx", folder / "agreement.txt"
    if not result.exists():
        training, validation = (_contact_examples(recipe, episodes) for episodes in recipe.splits())
        net = train_contact(*training, recipe.contact_steps, recipe.seed, Checkpoint(folder))
        export_contact(net, path)
        write_text(result, str(agreement(net, *validation)))
    return path, float(result.read_text())


def _stored_examples(cache: Path, job: data.Job) -> list[Path]:
    paths = [cache / f"{job.episode.seed}-{view}.npy" for view in range(job.views)]
    if not all(path.exists() for path in paths):
        for path, example in zip(paths, data.compensator_examples(job), strict=True):
            with replacing(path) as scratch, scratch.open("wb") as file:
                np.save(file, example)
    return paths


def example_files(recipe: Recipe, episodes: list[Episode]) -> list[Path]:
    jobs = [data.Job(recipe.data, episode, recipe.views, recipe.config) for episode in episodes]
    return [*chain(*parallel_map(partial(_stored_examples, recipe.feature_cache), jobs, "filter runs"))]


def examples_of(recipe: Recipe, episodes: list[Episode]) -> list[Array]:
    return [np.load(path) for path in example_files(recipe, episodes)]


def make_compensator(recipe: Recipe, path: Path, train: Trainer = train_in_stages, train_digest: str = "") -> None:
    """`train_digest` stands for any code of `train` that is outside this package."""
    training, validation = recipe.splits()
    examples, held_out = examples_of(recipe, training), examples_of(recipe, validation)
    net = train(examples, recipe.steps, recipe.seed, Checkpoint(recipe.checkpoints(train_digest)).named(path.stem))
    if recorded := [example for walk in recipe.walks for example in recorded_examples(walk)]:
        mix_in(net, examples, recorded, math.ceil(MIXING_SHARE * recipe.steps))
    calibrate_sigmas(net, held_out[::3])
    lower_slip_levels(net)
    export_compensator(net, path, recipe.config)


def make_models(recipe: Recipe, folder: Path) -> float:
    """Both models, which reach `folder` together at the end. Returns the contact estimator's agreement."""
    contact, contact_agreement = make_contact(recipe)
    compensator = contact.with_name("attennc.onnx")
    make_compensator(replace(recipe, contact_model=contact), compensator)
    for model in (contact, compensator):
        with replacing(folder / model.name) as path:
            shutil.copyfile(model, path)
    return contact_agreement
