"""Training AttenNC, InNKF and the ablations, on the same data for the same number of steps."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from attennkf_ros.core.arrays import Array
from attennkf_ros.research import networks
from attennkf_ros.research.ablation_names import ABLATIONS, model_path
from attennkf_ros.sim.store import code_digest
from attennkf_ros.system.parallel import parallel_map
from attennkf_ros.training.compensator import Compensator
from attennkf_ros.training.loop import Checkpoint
from attennkf_ros.training.networks import AttenNC
from attennkf_ros.training.pipeline import Recipe, Trainer, example_files, make_compensator
from attennkf_ros.training.stages import HELD_GAIN_SHARE, STAGE_SHARES, fit_whole, started, train_in_stages


def train_end_to_end(
    examples: list[Array], steps: int, seed: int, checkpoint: Checkpoint, make: Callable[[], Compensator] = AttenNC
) -> Compensator:
    """The last stage alone."""
    net, stream = started(make, examples, seed)
    fit_whole(net, stream, max(round((STAGE_SHARES[1] + HELD_GAIN_SHARE) * steps), 1), steps, checkpoint)
    return net


TRAINERS: dict[str, Trainer] = {
    "attennc": train_in_stages,
    "uniform": partial(train_in_stages, make=networks.Uniform),
    "literal": partial(train_in_stages, make=networks.LiteralDecoder),
    "fixed_query": partial(train_in_stages, make=networks.FixedQuery),
    "no_hindsight": partial(train_in_stages, make=networks.NoHindsight),
    "slip_level": partial(train_in_stages, make=networks.on_slip_level),
    "end_to_end": train_end_to_end,
    "innkf": partial(train_end_to_end, make=networks.InNKF),
}


def make_study(recipe: Recipe, names: Sequence[str], seeds: Sequence[int]) -> None:
    """Write each model to the data folder's study/, where `attennkf table` finds it."""
    for episodes in recipe.splits():  # once, before the workers need them
        example_files(recipe, episodes)
    jobs = [(replace(recipe, seed=seed), name) for seed in seeds for name in names or ABLATIONS]
    parallel_map(_make_model, jobs, "study")


def _make_model(job: tuple[Recipe, str]) -> None:
    recipe, name = job
    make_compensator(recipe, model_path(recipe.data, name, recipe.seed), TRAINERS[name], code_digest(_make_model))
