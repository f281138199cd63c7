"""The parts of the page that are text. Whatever may hold the user's words is escaped here."""

import re
from collections.abc import Iterable
from html import escape
from typing import Any

from attennkf_ros.config import Config
from attennkf_ros.offline.reference.conventions import Reading
from attennkf_ros.offline.report.assessment import Options
from attennkf_ros.offline.report.finding import TYPICAL_DRIFT, Finding
from attennkf_ros.offline.scoring.metrics import SEGMENT_M

MAX_VALUE_CHARACTERS = 200  # a setting may hold a whole URDF
METRICS = {
    "re_pos_m": ("RE_pos, m", "The mean position error that builds up over one segment"),
    "re_vertical_m": ("Its vertical part, m", ""),
    "drift_mean_percent": ("Drift, %", "RE_pos as a share of the segment's length"),
    "drift_rmse_percent": ("Its RMSE, %", "The root mean square, in which bad segments count for more"),
    "re_rot_deg": ("RE_rot, deg", "The mean rotation error over one segment"),
    "re_vel_m_s": ("RE_vel, m/s", "The mean velocity error, with the reference's own noise"),
    "ate_rmse_m": (
        "ATE RMSE, m",
        "Absolute trajectory error: what is left when the whole route is laid on the reference",
    ),
    "yaw_drift_deg_min": ("Yaw drift, deg/min", "The final error in heading, for each minute"),
    "height_error_m": ("Final height error, m", ""),
}
SETTINGS = "robot imu_rpy imu_position gyro_scale joint_delay stride_scale foot_radius compensate level_floor"
MEANINGS = {
    "good": "No fault was found.",
    "usable with a remedy": "The odometry follows the robot, but the first finding harms it.",
    "unusable": "Do not use this odometry until the first finding is mended.",
}


def _items(lines: Iterable[str]) -> str:
    return "".join(f"<li>{line}</li>" for line in lines)


def bullets(lines: Iterable[str]) -> str:
    return f"<ul>{_items(map(escape, lines))}</ul>"


def summary(results: dict[str, Any]) -> list[str]:
    """The sentences that stand beside the verdict."""
    lines = []
    if "odom" in results:
        scores, (low, high) = results["odom"], TYPICAL_DRIFT
        lines.append(
            f"The position error is {scores['re_pos_m']:.3f} m per {results['segment_m']:g} m walked, or "
            f"{scores['drift_mean_percent']:.1f} %. On recorded Go1 and Go2 walks, "
            f"{100 * low:.0f} to {100 * high:.0f} % per {SEGMENT_M:g} m is typical."
        )
    elif results["duration_s"]:
        lines.append(
            "No error was measured, so this verdict rests on the log alone. A wrong stride, and most errors of "
            "the gyro, show only against a reference."
        )
    if results["duration_s"]:
        lines.append(
            f"The robot walked {results['distance_m']:.1f} m in {results['duration_s']:.1f} s, by "
            f"{'the reference' if 'odom' in results else '/odom'}. "
            f"The status was OK for {100 * results['ok_share']:.0f} % of the time."
        )
    return lines or ["The estimator gave no estimate."]


def verdict_html(results: dict[str, Any]) -> str:
    verdict = results["verdict"]
    text = "".join(f"<p>{escape(line)}</p>" for line in (MEANINGS[verdict], *summary(results)))
    return f'<section id="verdict" class="{verdict.split()[0]}"><h2>{verdict.capitalize()}</h2>{text}</section>'


def _finding_html(finding: Finding, end_s: float) -> str:
    text = f"<strong>{escape(finding.text)}</strong>" if finding.severity else escape(finding.text)
    text = re.sub("`(.*?)`", r"<code>\1</code>", f"{text} {escape(finding.remedy)}")
    if not (end_s and finding.charts):
        return text
    start_s, stop_s = finding.first_s or 0.0, finding.last_s or (finding.first_s or end_s)
    label = f"See it at {start_s:.1f} s" if start_s else "See it"
    return (
        f'{text} <button data-start="{start_s}" data-stop="{stop_s}" data-chart="{finding.charts[0]}">{label}</button>'
    )


def findings_html(findings: list[Finding], end_s: float) -> str:
    faults, notes = (
        [_finding_html(x, end_s) for x in findings if bool(x.severity) == wanted] for wanted in (True, False)
    )
    parts = [f"<h2>Findings, the cause first</h2><ol>{_items(faults)}</ol>"] if faults else []
    return "".join(parts + ([f"<h2>Notes</h2><ul>{_items(notes)}</ul>"] if notes else []))


def metrics_html(results: dict[str, Any]) -> str:
    if "odom" not in results:
        return "<p>None could be measured. They need a reference, which <code>--reference</code> gives.</p>"
    rows = "".join(
        f"<tr><td>{label}<br><small>{meaning}</small></td>"
        f"<td>{results['odom'][key]:.3f}</td><td>{results['odom_raw'][key]:.3f}</td></tr>"
        for key, (label, meaning) in METRICS.items()
    )
    header = f"<tr><th>A segment is {results['segment_m']:g} m of the route</th><th>/odom</th><th>/odom_raw</th></tr>"
    return f"<table>{header}{rows}</table>"


def settings_html(given: dict[str, Any], config: Config, version: str) -> str:
    rows = []
    for name, value in ({name: getattr(config, name) for name in SETTINGS.split()} | given).items():
        text = str(list(value) if isinstance(value, tuple) else value)[:MAX_VALUE_CHARACTERS]
        origin = "given" if name in given else "default"
        rows.append(f"<tr><td><code>{escape(name)}</code></td><td>{escape(text)} <small>{origin}</small></td></tr>")
    return f"<table>{''.join(rows)}</table><p><small>The rest are the defaults of attennkf_ros {version}.</small></p>"


def reference_html(source: str, reading: Reading | None, options: Options) -> str:
    if not reading:
        return bullets([f"{source} could not be used" if source else "none was given"])
    lines = [source, *(reading.notes or ["its clock, units and axes are taken as written"])]
    if reading.remainder:
        removed = "--align removed the delay and the rotation" if options.align else "this is left in; see --align"
        lines.append(f"against the IMU it is then {reading.remainder}; {removed}")
    if options.fit_mount:
        lines.append("--fit-mount fitted the marker's yaw and offset to each estimate, which flatters it a little")
    return bullets(lines)
