"""One self-contained page about a log, and its metrics as JSON."""

import json
import re
from collections.abc import Callable, Iterable
from dataclasses import asdict
from html import escape
from pathlib import Path
from string import Template
from typing import Any

import numpy as np

from attennkf_ros.core import output
from attennkf_ros.core.compiler.jit import Array
from attennkf_ros.logs.log import Log
from attennkf_ros.support.files import write_text
from attennkf_ros.support.version import version
from attennkf_ros.tools.reference.check import at_base, check_reference
from attennkf_ros.tools.reference.conventions import Reading
from attennkf_ros.tools.reference.loading import align
from attennkf_ros.tools.replay.recording import record
from attennkf_ros.tools.replay.run import Replay
from attennkf_ros.tools.report.charts import charts
from attennkf_ros.tools.report.findings import Finding, find
from attennkf_ros.tools.scoring import metrics
from attennkf_ros.tools.trajectory import Trajectory

LABELS = {
    "re_pos_m": "RE_pos, m",
    "re_vertical_m": "its vertical part, m",
    "re_vel_m_s": "RE_vel, m/s",
    "re_rot_deg": "RE_rot, degrees",
    "drift_mean_percent": "Drift, % of distance",
    "drift_rmse_percent": "its RMSE, %",
    "ate_rmse_m": "ATE RMSE, m",
    "yaw_drift_deg_min": "Yaw drift, degrees/min",
    "height_error_m": "Final height error, m",
}


def _findings_html(findings: list[Finding], has_reference: bool) -> str:
    if not findings:
        limit = "" if has_reference else ", but scale and drift show only against a reference"
        return f"<p>No fault was found{limit}.</p>"
    items = []
    for finding in findings:
        text = re.sub(
            "`(.*?)`", r"<code>\1</code>", f"<strong>{escape(finding.text)}</strong> {escape(finding.remedy)}"
        )
        at = finding.first_s
        items.append(text if at is None else f'{text} <button data-at="{at:.3f}">See it at {at:.1f} s</button>')
    return f"<ol>{_items(items)}</ol>"


def _items(lines: Iterable[str]) -> str:
    return "".join(f"<li>{line}</li>" for line in lines)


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


def _checked(written: Trajectory, rows: Array, fit_mount: bool, find_delay: bool) -> tuple[Trajectory, Reading]:
    reference, reading = check_reference(written, rows)
    reference = at_base(reference, reading, fit_mount)
    if find_delay:
        alignment = align(reference, Trajectory.from_estimates(rows, output.RAW))
        reference = metrics.remounted(alignment.on_log_clock(reference), alignment.mount, np.zeros(3))
        reading.delay_s += alignment.delay_s
        reading.mount *= alignment.mount
    return reference, reading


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
    run, counts = record(replay, log.chunks(progress)), replay.estimator.counts
    raw, odom = (Trajectory.from_estimates(run.rows, block) for block in (output.RAW, output.CORRECTED))
    duration_s = float(np.ptp(run.stamps_s))
    distance_m = metrics.distance_along(odom.at(np.arange(odom.t[0], odom.t[-1], metrics.GRID_S)))[-1]
    rate_hz = replay.estimates / duration_s
    health = [
        f"input at {rate_hz:.0f} Hz, of which {rate_hz * counts.fresh / counts.accepted:.0f} Hz is fresh",
        *replay.notes(),
    ]
    results: dict[str, Any] = {"log": log.path.name, "duration_s": duration_s, "segment_m": segment_m, "health": health}
    results |= {"version": version(), "settings": log.settings, "alignment": None}
    fitted = reading = None
    if reference:
        reference, reading = _checked(reference, run.rows, fit_mount, find_delay)
        if find_delay:
            results["reference_delay_s"] = reading.delay_s
        flags = {"align": find_delay, "fit_mount": fit_mount}
        results["alignment"] = flags | reading.as_json() | {"left_out_s": reference.holes.tolist()}
        for name, trajectory in (("odom_raw", raw), ("odom", odom)):
            fitted = metrics.fit_marker(reference, trajectory, segment_m) if fit_mount else reference
            results[name] = metrics.summarise(fitted, trajectory, segment_m)
    findings = find(run, replay.estimator, fitted, reading, fit_mount)
    results["findings"] = list(map(asdict, findings))

    page = Template(Path(__file__).with_name("report.html").read_text(encoding="utf-8")).substitute(
        name=escape(log.path.name),
        summary=f"{duration_s:.1f} s and {distance_m:.1f} m"
        + "; the reference's mount is fitted" * (fit_mount and bool(reference)),
        start=f"{run.stamps_s[0]:.3f}",
        findings=_findings_html(findings, bool(reference)),
        metrics=_metrics_html(results),
        health=_items(map(escape, (reading.notes if reading else []) + health)),
        **charts(run, fitted),
    )
    write_text(folder / "report.html", page)
    write_text(folder / "metrics.json", json.dumps(results, indent=2, default=str) + "\n")
    return results
