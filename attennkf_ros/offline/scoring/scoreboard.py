"""Several logs with references, scored side by side."""

import re
from dataclasses import dataclass

import numpy as np

from attennkf_ros.config import Config
from attennkf_ros.core import output, sample
from attennkf_ros.core.arrays import Array
from attennkf_ros.offline.markdown import markdown_table
from attennkf_ros.offline.replay.recording import estimates_of
from attennkf_ros.offline.scoring.consistency import judge
from attennkf_ros.offline.scoring.metrics import SEGMENT_M, differentiated, fit_marker, segment_errors
from attennkf_ros.offline.trajectory import Trajectory

HEADER = (
    "Log",
    "/odom (horizontal, vertical)",
    "/odom_raw",
    "/odom from IMU and angles",
    "OK, %",
    "OK beyond 3 sigma, %",
    "Sigma over error: position, yaw, velocity",
)


@dataclass(frozen=True)
class Walk:
    name: str
    rows: Array
    reference: Trajectory
    config: Config
    fit_mount: bool


def _estimates(walk: Walk, rows: Array) -> Array:
    return estimates_of(rows, walk.config, walk.name)


def as_markdown(name: str) -> str:
    """So that a user's name for something shows as it is."""
    return re.sub(r"([\\<\[*`&~$]|\b_|_\b)", r"\\\1", " ".join(name.split()))


def _fitted(walk: Walk, estimate: Trajectory) -> Trajectory:
    return fit_marker(walk.reference, estimate, SEGMENT_M) if walk.fit_mount else walk.reference


def base_reference(walk: Walk) -> Trajectory:
    """The reference at the base, with a velocity smooth enough to judge by."""
    return differentiated(_fitted(walk, Trajectory.from_estimates(_estimates(walk, walk.rows))))


def _errors(walk: Walk, estimates: Array, block: int = output.CORRECTED) -> str:
    estimate = Trajectory.from_estimates(estimates, block)
    errors = segment_errors(_fitted(walk, estimate), estimate, SEGMENT_M)[0]
    total, horizontal, vertical = (
        np.linalg.norm(part, axis=1).mean() for part in (errors, errors[:, :2], errors[:, 2:])
    )
    return f"{total:.3f} ({horizontal:.3f}, {vertical:.3f})"


def score_table(walks: list[Walk]) -> str:
    """RE_pos in metres per SEGMENT_M, and how honest the status was."""
    rows = []
    for walk in walks:
        estimates = _estimates(walk, walk.rows)
        bare = _estimates(walk, sample.without(walk.rows, "dq", "tau", "force", "contact"))
        honesty = judge(estimates, differentiated(_fitted(walk, Trajectory.from_estimates(estimates))))
        errors = _errors(walk, estimates), _errors(walk, estimates, output.RAW), _errors(walk, bare)
        shares = (f"{100 * share:.1f}" for share in (honesty.ok_share, honesty.wrong_share))
        rows.append(
            [
                as_markdown(walk.name),
                *errors,
                *shares,
                ", ".join(f"{ratio:.1f}" for ratio in honesty.sigma / honesty.error),
            ]
        )
    return markdown_table(HEADER, rows)
