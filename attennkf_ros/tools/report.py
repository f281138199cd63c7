"""One self-contained page about a log, and its metrics as JSON."""

import base64
import io
import json
from collections.abc import Callable
from html import escape
from pathlib import Path
from string import Template
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from attennkf_ros.core import output
from attennkf_ros.errors import LogError
from attennkf_ros.logs.log import Log
from attennkf_ros.support.files import write_text
from attennkf_ros.support.version import version
from attennkf_ros.tools import metrics, plots
from attennkf_ros.tools.reference import align
from attennkf_ros.tools.reference_check import at_base, check_reference
from attennkf_ros.tools.replay import Replay
from attennkf_ros.tools.trajectory import Trajectory, refuse_clock_leap

KEEP_PERIOD_S = 0.005
MAX_KEPT = 100_000  # beyond this the record is thinned, so that memory stays bounded
ATTENTION_EVERY = 40  # samples
LABELS = {
    "re_pos_m": "RE_pos, m",
    "re_vertical_m": "its vertical part, m",
    "re_vel_m_s": "RE_vel, m/s",
    "re_rot_deg": "RE_rot, degrees",
    "yaw_drift_deg_min": "Yaw drift, degrees/min",
    "height_error_m": "Final height error, m",
}


def _record(replay: Replay, log: Log, progress: Callable[[float], None]) -> tuple[np.ndarray, np.ndarray]:
    """Estimates at even intervals, and the attention along the way."""
    pieces = (
        rows[i : i + ATTENTION_EVERY] for rows in log.chunks(progress) for i in range(0, len(rows), ATTENTION_EVERY)
    )
    kept, attention, period_s, count, last_t = [], [], KEEP_PERIOD_S, 0, -np.inf
    for estimates in replay.run(pieces):
        t = np.r_[last_t, estimates[:, output.T]]
        if (np.diff(t) <= 0).any():
            raise LogError(f"the clock of {log.path} steps back after {t.max():.3f} s; only replay takes such a log")
        refuse_clock_leap(t[np.isfinite(t)])
        kept.append(estimates[np.diff(np.floor(t / period_s)) > 0])
        last_t, count = t[-1], count + len(kept[-1])
        if replay.estimator.compensator and len(kept[-1]):
            attention.append(replay.estimator.compensator.attention.mean(axis=0))
        if count > MAX_KEPT:
            kept, period_s, count = [np.concatenate(kept)[::2]], 2 * period_s, count // 2
    if count < 10:
        raise LogError(f"{log.path} is too short for a report")
    return np.concatenate(kept), np.array(attention[:: len(attention) // 2000 + 1])


def _data_url(figure: Figure) -> str:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=130)
    return "data:image/png;base64," + base64.b64encode(buffer.getvalue()).decode()


def _metrics_html(results: dict[str, Any]) -> str:
    if "odom" not in results:
        return "<p>With no reference there are no errors to report; give one with --reference.</p>"
    rows = "".join(
        f"<tr><td>{label}</td><td>{results['odom'][key]:.3f}</td><td>{results['odom_raw'][key]:.3f}</td></tr>"
        for key, label in LABELS.items()
    )
    return (
        f"<table><tr><th>Segments of {results['segment_m']:g} m</th><th>/odom</th><th>/odom_raw</th></tr>{rows}</table>"
    )


def write_report(
    log: Log,
    reference: Trajectory | None,
    folder: Path,
    segment_m: float = 2.0,
    fit_mount: bool = False,
    find_delay: bool = False,
    progress: Callable[[float], None] = lambda share: None,
) -> dict[str, Any]:
    """Write report.html and metrics.json, and return the latter's content."""
    replay = Replay.of(log)
    rows, attention = _record(replay, log, progress)
    raw, odom = (Trajectory.from_estimates(rows, block) for block in (output.RAW, output.CORRECTED))
    trajectories, counts = {"/odom_raw": raw, "/odom": odom}, replay.estimator.counts
    duration_s, distance_m = (
        float(np.ptp(odom.t)),
        metrics.distance_along(odom.at(np.arange(odom.t[0], odom.t[-1], 0.1)))[-1],
    )
    rate_hz = replay.estimates / duration_s
    health = [
        f"input at {rate_hz:.0f} Hz, of which {rate_hz * counts.fresh / counts.accepted:.0f} Hz is fresh",
        *replay.notes(),
    ]
    results: dict[str, Any] = {"log": log.path.name, "duration_s": duration_s, "segment_m": segment_m, "health": health}
    results |= {"version": version(), "settings": log.settings, "alignment": None}
    notes = []
    if reference:
        reference, reading = check_reference(reference, rows)
        reference, notes = at_base(reference, reading, fit_mount), reading.notes
        if find_delay:
            alignment = align(reference, raw)
            reference = metrics.remounted(alignment.on_log_clock(reference), alignment.mount, np.zeros(3))
            reading.delay_s += alignment.delay_s
            reading.mount *= alignment.mount
            results["reference_delay_s"] = reading.delay_s
        flags = {"align": find_delay, "fit_mount": fit_mount}
        results["alignment"] = flags | reading.as_json() | {"left_out_s": reference.holes.tolist()}
        for name, trajectory in (("odom_raw", raw), ("odom", odom)):
            fitted = metrics.fit_marker(reference, trajectory, segment_m) if fit_mount else reference
            results[name] = metrics.summarise(fitted, trajectory, segment_m)
        # Differences over 50 ms show a noisy reference's velocity better than those between its frames.
        shown = fitted.at(np.arange(max(fitted.t[0], odom.t[0]), min(fitted.t[-1], odom.t[-1]), 0.025))
        unknown = shown.has_hole(shown.t, shown.t)
        shown = Trajectory.from_poses(shown.t, shown.position, shown.xyzw).between(shown.t[~unknown][0], np.inf)
        shown, unknown = plots.started_at(shown, odom), unknown[-len(shown.t) :]
        shown.position[unknown] = shown.velocity_world[unknown] = np.nan
        trajectories = {"reference": shown, **trajectories}

    even = rows[np.searchsorted(odom.t, np.linspace(odom.t[0], odom.t[-1], 4000)).clip(max=len(rows) - 1)]
    slip = np.where(even[:, output.CONTACTS] > 0, even[:, output.SLIPS], np.nan)
    page = Template(Path(__file__).with_name("report.html").read_text(encoding="utf-8")).substitute(
        name=escape(log.path.name),
        summary=f"{duration_s:.1f} s and {distance_m:.1f} m"
        + "; the reference's mount is fitted" * (fit_mount and bool(reference)),
        plan=_data_url(plots.plan_figure(trajectories)),
        history=_data_url(plots.history_figure(trajectories, slip, rows[:, output.CONFIDENCE], attention)),
        metrics=_metrics_html(results),
        health="".join(f"<li>{escape(line)}</li>" for line in notes + health),
    )
    write_text(folder / "report.html", page)
    write_text(folder / "metrics.json", json.dumps(results, indent=2, default=str) + "\n")
    return results
