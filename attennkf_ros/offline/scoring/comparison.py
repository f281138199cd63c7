"""Settings and other estimators side by side on several logs, as Markdown and CSV."""

import csv
import io
import logging
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from attennkf_ros.config import Config
from attennkf_ros.core import output
from attennkf_ros.core.arrays import Array
from attennkf_ros.errors import LogError
from attennkf_ros.offline.markdown import markdown_table
from attennkf_ros.offline.reference.check import check_poses
from attennkf_ros.offline.reference.gaps import MAX_GAP_S
from attennkf_ros.offline.replay.recording import estimates_of
from attennkf_ros.offline.scoring.metrics import fit_marker, smoothed_velocity_error, summarise
from attennkf_ros.offline.scoring.scoreboard import Walk, as_markdown
from attennkf_ros.offline.trajectory import Trajectory
from attennkf_ros.system.version import version

log = logging.getLogger(__name__)
OWN = {"/odom": output.CORRECTED, "/odom_raw": output.RAW}
LEAST_COVER = 0.9  # of the distance; with less, the hard part may be what is missing
COLUMNS = {
    "Distance, m": "{distance_m:.1f}",
    "ATE RMSE, m": "{ate_rmse_m:.3f}",
    "ATE mean ± SD, m": "{ate_mean_m:.3f} ± {ate_std_m:.3f}",
    "Drift RMSE, %": "{drift_rmse_percent:.2f}",
    "Drift mean ± SD, %": "{drift_mean_percent:.2f} ± {drift_std_percent:.2f}",
    "RE_pos, m": "{re_pos_m:.3f}",
    "RE_rot, deg": "{re_rot_deg:.2f}",
    "Yaw drift, deg/min": "{yaw_drift_deg_min:.1f}",
    "Velocity error, m/s": "{re_vel_m_s:.3f}",
    "The same over 80 ms": "{smoothed_vel_m_s:.3f}",
}
Rival = Config | Trajectory | Callable[[Array, Config], Trajectory]  # other settings, poses, or a filter to run


class Score(NamedTuple):
    log: str
    estimator: str
    metrics: dict[str, float]
    path: Trajectory  # on the log's clock, in its own frame
    reference: Trajectory  # as it was scored


def _score(walk: Walk, name: str, estimate: Trajectory, segment_m: float) -> Score:
    try:
        reference = fit_marker(walk.reference, estimate, segment_m) if walk.fit_mount else walk.reference
        velocity = {"smoothed_vel_m_s": smoothed_velocity_error(reference, estimate)}
        return Score(walk.name, name, summarise(reference, estimate, segment_m) | velocity, estimate, reference)
    except LogError as error:
        raise LogError(f"{name} on {walk.name}: {error}") from None


def compare(walks: list[Walk], rivals: list[dict[str, Rival]], segment_m: float) -> list[Score]:
    """For each walk: our two outputs, and then its rivals."""
    scores = []
    for walk, others in zip(walks, rivals, strict=True):
        estimates = estimates_of(walk.rows, walk.config, walk.name)
        scores += [_score(walk, name, Trajectory.from_estimates(estimates, OWN[name]), segment_m) for name in OWN]
        whole_m = scores[-1].metrics["distance_m"]
        for name, rival in others.items():
            label = f"{name} on {walk.name}"
            if isinstance(rival, Config):
                estimate = Trajectory.from_estimates(estimates_of(walk.rows, rival, label))
            elif isinstance(rival, Trajectory):
                estimate = check_poses(rival, estimates, label)
            else:
                estimate = rival(walk.rows, walk.config)
            scores.append(_score(walk, name, estimate, segment_m))
            if (covered_m := scores[-1].metrics["distance_m"]) < LEAST_COVER * whole_m:
                log.warning("%s covers %.1f of %.1f m, so its scores are not comparable", label, covered_m, whole_m)
            if (gap_s := np.diff(estimate.t).max()) > MAX_GAP_S:
                log.warning("%s has no pose for %.1f s, which is bridged by a straight line", label, gap_s)
    return scores


def mean_metrics(scores: list[Score]) -> dict[str, dict[str, float]]:
    """Each estimator's, over the logs."""
    groups: dict[str, list[dict[str, float]]] = {}
    for score in scores:
        groups.setdefault(score.estimator, []).append(score.metrics)
    return {name: {key: float(np.mean([x[key] for x in group])) for key in group[0]} for name, group in groups.items()}


def markdown(scores: list[Score], segment_m: float, fit_mount: bool) -> str:
    lines, means = [score[:3] for score in scores], mean_metrics(scores)
    if len(scores) > len(means):
        lines += [(f"mean of {len(scores) // len(means)}", *each) for each in means.items()]
    rows = [
        [as_markdown(name), as_markdown(estimator), *(cell.format(**metrics) for cell in COLUMNS.values())]
        for name, estimator, metrics in lines
    ]
    caption = (
        f"ATE is after a rigid alignment. Drift and RE are over segments of {segment_m:g} m. "
        f"The marker's mount is {'fitted to each estimate' if fit_mount else 'not fitted'}. attennkf_ros {version()}."
    )
    return f"{markdown_table(['Log', 'Estimator', *COLUMNS], rows)}\n{caption}\n"


def _as_cell(name: str) -> str:
    """A spreadsheet would run a name that begins like a formula."""
    return f"'{name}" if name.lstrip().startswith(("=", "+", "-", "@")) else name


def csv_text(scores: list[Score], segment_m: float, fit_mount: bool) -> str:
    writer = csv.writer(text := io.StringIO())
    writer.writerow(["log", "estimator", *scores[0].metrics, "segment_m", "fit_mount", "version"])
    for name, estimator, metrics, *_ in scores:
        numbers = (round(value, 6) for value in metrics.values())
        writer.writerow([_as_cell(name), _as_cell(estimator), *numbers, segment_m, fit_mount, version()])
    return text.getvalue()
