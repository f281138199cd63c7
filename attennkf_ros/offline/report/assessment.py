"""Everything that a report says of a log: its replay, its errors against a reference, and the findings."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from attennkf_ros.core import output
from attennkf_ros.core.arrays import Array
from attennkf_ros.errors import LogError
from attennkf_ros.offline.reference.check import at_base, check_reference
from attennkf_ros.offline.replay.recording import record
from attennkf_ros.offline.replay.run import Replay
from attennkf_ros.offline.report.diagnosis import diagnose
from attennkf_ros.offline.report.finding import Evidence, Finding, Severity
from attennkf_ros.offline.scoring import metrics
from attennkf_ros.offline.scoring.metrics import SEGMENT_M
from attennkf_ros.offline.trajectory import Trajectory


@dataclass(frozen=True)
class Options:
    segment_m: float = SEGMENT_M
    fit_mount: bool = False
    align: bool = False
    reference_offset_s: float | None = None


@dataclass(frozen=True)
class Assessment:
    evidence: Evidence
    findings: list[Finding]
    metrics: dict[str, dict[str, float]]  # for odom and odom_raw; empty if they could not be scored
    refusal: str  # why the reference could not be used at all


def _with_reference(evidence: Evidence, written: Trajectory, options: Options) -> Evidence:
    checked, reading = check_reference(written, evidence.run.rows)
    aligned = reading.remainder.applied_to(checked) if reading.remainder else checked
    if options.align and reading.remainder:
        turned = replace(reading.remainder, lever_arm_m=np.zeros(3))
        checked = turned.applied_to(checked)
        reading.delay_s, reading.mount = reading.delay_s + turned.delay_s, reading.mount * turned.mount
    return replace(evidence, reading=reading, scored=at_base(checked, reading, options.fit_mount), aligned=aligned)


def _scored(
    evidence: Evidence, reference: Trajectory, options: Options
) -> tuple[Evidence, dict[str, dict[str, float]]]:
    scores = {}
    for name, block in (("odom_raw", output.RAW), ("odom", output.CORRECTED)):
        estimate = Trajectory.from_estimates(evidence.run.rows, block)
        fitted = metrics.fit_marker(reference, estimate, options.segment_m) if options.fit_mount else reference
        scores[name] = metrics.summarise(fitted, estimate, options.segment_m)
    return replace(evidence, scored=fitted), scores


def assess(replay: Replay, chunks: Iterable[Array], written: Trajectory | None, options: Options) -> Assessment:
    """A reference that cannot be used becomes a finding, so that the rest is still reported."""
    evidence, trouble = Evidence(record(replay, chunks), replay.estimator, replay.given), ""
    scores: dict[str, dict[str, float]] = {}
    if written and len(evidence.run.rows):
        try:
            evidence = _with_reference(evidence, written, options)
            assert evidence.scored
            evidence, scores = _scored(evidence, evidence.scored, options)
        except LogError as error:
            trouble = str(error)
    findings = diagnose(evidence)
    faults = sum(bool(each.severity) for each in findings)
    # A log that is itself broken is no ground for refusing a reference.
    refusal = "" if evidence.scored or faults else trouble
    if trouble and faults and not evidence.scored:
        trouble = "the log has a fault, so the reference could not be matched with it"
    if trouble:
        remedy = "Correct the reference, or leave it out." if refusal else "Mend the log first."
        if evidence.scored:
            remedy = "Walk further, or pass a shorter `--segment`."
        findings.insert(faults, Finding("reference", Severity.NOTE, f"No error could be measured: {trouble}.", remedy))
    return Assessment(evidence, findings, scores, refusal)
