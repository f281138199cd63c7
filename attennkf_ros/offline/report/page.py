"""One self-contained page about a log, and its metrics as JSON."""

import json
from collections.abc import Callable
from html import escape
from pathlib import Path
from string import Template
from typing import Any

import numpy as np

from attennkf_ros.core.intake.guard import MAX_STEP_S
from attennkf_ros.offline.logs.log import Log
from attennkf_ros.offline.reference.loading import load_reference
from attennkf_ros.offline.replay.run import Replay
from attennkf_ros.offline.report import sections
from attennkf_ros.offline.report.assessment import Assessment, Options, assess
from attennkf_ros.offline.report.charts import charts
from attennkf_ros.offline.report.diagnosis import verdict_of
from attennkf_ros.offline.scoring.metrics import GRID_S, distance_along
from attennkf_ros.system.files import write_text
from attennkf_ros.system.version import version

PAGE, METRICS = "report.html", "metrics.json"


def _asset(name: str) -> str:
    return Path(__file__).with_name(name).read_text(encoding="utf-8")


def _results(log: Log, replay: Replay, assessment: Assessment, options: Options) -> dict[str, Any]:
    evidence, counts = assessment.evidence, replay.estimator.counts
    results: dict[str, Any] = {"log": log.path.name, "verdict": verdict_of(assessment.findings)}
    results |= {"duration_s": 0.0, "distance_m": 0.0, "ok_share": 0.0, "segment_m": options.segment_m}
    results |= {"health": replay.notes(), "version": version(), "settings": log.settings, "alignment": None}
    if len(evidence.run.rows):
        odom, stamps_s = evidence.odom, evidence.run.stamps_s
        rate_hz = len(stamps_s) / max(evidence.run.held_s.sum(), MAX_STEP_S)
        fresh_hz = rate_hz * counts.fresh / counts.accepted
        results["health"].insert(0, f"input at {rate_hz:.0f} Hz, of which {fresh_hz:.0f} Hz is fresh")
        results["duration_s"] = float(np.ptp(stamps_s))
        results["ok_share"] = float(evidence.run.held_s[evidence.run.flags == 0].sum() / np.ptp(stamps_s))
        results["distance_m"] = float(distance_along(odom.at(np.arange(odom.t[0], odom.t[-1], GRID_S)))[-1])
    if evidence.reading and evidence.scored:
        results["alignment"] = {"align": options.align, "fit_mount": options.fit_mount} | evidence.reading.as_json()
        results["alignment"]["left_out_s"] = evidence.scored.holes.tolist()
        if options.align:
            results["reference_delay_s"] = evidence.reading.delay_s
    if assessment.metrics:
        results["distance_m"] = assessment.metrics["odom"]["distance_m"]
    return results | assessment.metrics | {"findings": [each.as_json() for each in assessment.findings]}


def write_report(
    log: Log, source: str, folder: Path, options: Options, progress: Callable[[float], None] = lambda share: None
) -> tuple[dict[str, Any], str]:
    """Write PAGE and METRICS. Returns the latter's content, and why the reference was refused, if it was."""
    reference, replay = load_reference(source, log, options.reference_offset_s) if source else None, Replay.of(log)
    assessment = assess(replay, log.chunks(progress), reference, options)
    evidence, results, drawn = assessment.evidence, _results(log, replay, assessment, options), ""
    if len(evidence.run.rows):
        first = [key for finding in assessment.findings if finding.severity for key in finding.charts]
        slots = charts(evidence.run, evidence.scored, first)
        drawn = Template(_asset("charts.html")).substitute(
            slots, code=_asset("report.js"), start=f"{evidence.start_s:.3f}"
        )
    page = Template(_asset("report.html")).substitute(
        name=escape(log.path.name),
        style=_asset("report.css"),
        verdict=sections.verdict_html(results),
        findings=sections.findings_html(assessment.findings, evidence.duration_s if drawn else 0.0),
        metrics=sections.metrics_html(results),
        settings=sections.settings_html(log.settings, evidence.config, results["version"]),
        reference=sections.reference_html(source, evidence.reading, options),
        health=sections.bullets(results["health"]),
        charts=drawn,
    )
    write_text(folder / PAGE, page)
    write_text(folder / METRICS, json.dumps(results, indent=2, default=str) + "\n")
    return results, assessment.refusal
