"""Training AttenNC, InNKF and the ablations, on the same data for the same number of steps."""

from collections.abc import Callable
from functools import partial

import torch

from attennkf_ros.core.compiler.jit import Array
from attennkf_ros.sim.episode import Episode
from attennkf_ros.study import networks
from attennkf_ros.support.parallel import parallel_map
from attennkf_ros.training.loop import Checkpoint
from attennkf_ros.training.networks import AttenNC, Compensator
from attennkf_ros.training.pipeline import Recipe, Trainer, example_files, make_compensator
from attennkf_ros.training.stages import Stream, fit, normalise_for, train_in_stages


def train_end_to_end(
    examples: list[Array], steps: int, checkpoint: Checkpoint, make: Callable[[], Compensator] = AttenNC
) -> Compensator:
    """The last stage alone."""
    torch.manual_seed(0)
    net = make()
    normalise_for(net, examples)
    fit(net, Stream(net, examples), steps, checkpoint.named("stage3"))
    return net


class WithoutSoftGround(Recipe):
    def splits(self) -> tuple[list[Episode], list[Episode]]:
        training, validation = ([e for e in split if e.terrain not in ("soft", "mixed")] for split in super().splits())
        return training, validation


STUDY: dict[str, tuple[Trainer, type[Recipe]]] = {
    "attennc": (train_in_stages, Recipe),
    "concat": (partial(train_in_stages, make=networks.Concatenation), Recipe),
    "no_slip": (partial(train_in_stages, make=networks.SelfAttention), Recipe),
    "end_to_end": (train_end_to_end, Recipe),
    "raw_velocity": (partial(train_in_stages, make=networks.RawVelocity), Recipe),
    "slip_level": (partial(train_in_stages, make=networks.on_slip_level), Recipe),
    "innkf": (partial(train_end_to_end, make=networks.InNKF), Recipe),
    "no_soft": (train_in_stages, WithoutSoftGround),
}


def make_study(recipe: Recipe) -> None:
    """Write each model of STUDY to the data folder's study/, where `attennkf table` finds it."""
    for episodes in recipe.splits():  # once, before the workers need them
        example_files(recipe, episodes)
    parallel_map(partial(_make_model, recipe), list(STUDY), "study")


def _make_model(recipe: Recipe, name: str) -> None:
    train, kind_of_recipe = STUDY[name]
    make_compensator(kind_of_recipe(**vars(recipe)), recipe.data / "study" / f"{name}.onnx", train)
