"""Each estimator's path as a file, and one vector figure of the paths and their errors."""

import re
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from attennkf_ros.offline.logs.tum import tum_text
from attennkf_ros.offline.scoring.comparison import Score
from attennkf_ros.offline.trajectory import COLOURS, started_at
from attennkf_ros.system.files import replacing, write_text

FIGURE = "scores.pdf"
MAX_POINTS = 2000  # of a curve: finer than print shows
MAX_NAME_CHARACTERS = 28  # so that two names in any script fit a file name's 255 bytes
_OTHER_COLOURS = "#1e8449", "#c0392b", "#7d3c98", "#8c564b", "#17becf", "#e377c2", "#7f7f7f"


def path_files(logs: list[str], estimators: list[str]) -> list[str]:
    """In the order of the scores. Names that come out alike are numbered."""
    files: list[str] = []
    for pair in ((log, estimator) for log in logs for estimator in estimators):
        stem = ".".join(re.sub(r"[^\w-]+", "_", name).strip("_")[-MAX_NAME_CHARACTERS:] or "_" for name in pair)
        is_taken = f"paths/{stem}.tum".lower() in map(str.lower, files)
        files.append(f"paths/{stem}.{len(files)}.tum" if is_taken else f"paths/{stem}.tum")
    return files


def _label(name: str) -> str:
    """Matplotlib would read $ as mathematics, and hide a name that begins with _."""
    return " " + name.encode(errors="replace").decode().replace("$", r"\$")


def _figure(by_log: list[list[Score]]) -> Figure:
    """A row for each log. Every path starts at the reference's position and heading."""
    figure = Figure((13, 3.3 * len(by_log) + 0.4), layout="constrained")
    for scores, (plan, *charts) in zip(by_log, figure.subplots(len(by_log), 4, squeeze=False), strict=True):
        truth = scores[0].reference
        plan.plot(*truth.position[:: len(truth.t) // MAX_POINTS + 1, :2].T, COLOURS["reference"], label=" reference")
        for k, (_, name, _, path, reference) in enumerate(scores):
            t = np.linspace(max(path.t[0], reference.t[0]), min(path.t[-1], reference.t[-1]), MAX_POINTS)
            true, colour = reference.at(t), COLOURS.get(name, _OTHER_COLOURS[(k - 2) % len(_OTHER_COLOURS)])
            ours = started_at(path.at(t), true)
            plan.plot(*ours.position[:, :2].T, colour, linewidth=1, label=_label(name))
            error_m, yaw_rad = ours.position - true.position, ours.yaw - true.yaw
            errors = np.array([np.hypot(*error_m.T[:2]), error_m[:, 2], np.degrees(yaw_rad - yaw_rad[0])])
            for chart, error in zip(charts, np.where(reference.has_hole(t, t), np.nan, errors), strict=True):
                chart.plot(t - truth.t[0], error, colour, linewidth=1)
        plan.set(title=_label(scores[0].log), xlabel="x, m", ylabel="y, m")
        plan.set_aspect("equal", "datalim")
        for chart, label in zip(charts, ("horizontal error, m", "vertical error, m", "yaw error, deg"), strict=True):
            chart.set(xlabel="time, s", ylabel=label)
            chart.grid(alpha=0.3)
    figure.axes[1].legend(*figure.axes[0].get_legend_handles_labels(), fontsize="small")
    return figure


def write_paths(folder: Path, scores: list[Score], files: list[str]) -> None:
    for score, name in zip(scores, files, strict=True):
        write_text(folder / name, tum_text(np.c_[score.path.t, score.path.position, score.path.xyzw]))
    count = len({score.estimator for score in scores})
    with replacing(folder / FIGURE) as partial:
        _figure([scores[k : k + count] for k in range(0, len(scores), count)]).savefig(partial, format="pdf")
