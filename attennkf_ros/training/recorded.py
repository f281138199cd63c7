"""Training examples from recorded walks, each varied so that seconds of data are not learnt by heart."""

from dataclasses import replace

import numpy as np

from attennkf_ros.config import Config
from attennkf_ros.core import sample
from attennkf_ros.core.arrays import Array
from attennkf_ros.offline.replay.trace import retimed, trace
from attennkf_ros.offline.scoring.metrics import fit_marker
from attennkf_ros.offline.scoring.scoreboard import SEGMENT_M, Walk
from attennkf_ros.training.data import draw_absent, label, without_own_scale

VIEWS = 24
VELOCITY_SPAN_S = 0.03  # motion capture is too noisy to differentiate over less


def _varied(rows: Array, config: Config, rng: np.random.Generator) -> tuple[Array, Config]:
    """As another robot of the same make might have recorded it."""
    rows = sample.without(rows[rng.integers(len(rows) // 20) :], *draw_absent(rng))
    rows[:, sample.SLICES["q"]] += rng.normal(0, 0.005, 12)
    rows[:, sample.SLICES["accel"]] += rng.normal(0, 0.05, 3)
    radius_m = max(config.foot_radius + rng.normal(0, 0.003 * config.size), 0.0)
    return rows, replace(config, foot_radius=radius_m)


def recorded_examples(walk: Walk) -> list[Array]:
    rows, reference, rng, examples = retimed(walk.rows, walk.config), walk.reference, np.random.default_rng(0), []
    if walk.fit_mount:
        reference = fit_marker(reference, trace(rows, walk.config).raw, SEGMENT_M)
    reference = reference.smoothed(VELOCITY_SPAN_S)
    for _ in range(VIEWS):
        example = label(trace(*_varied(rows, walk.config, rng)), reference, walk.config.size)
        examples.append(without_own_scale(example))
    return examples
