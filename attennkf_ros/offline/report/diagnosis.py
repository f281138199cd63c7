"""From the evidence to a verdict and a list of causes.

The checks run from causes to consequences: the input, then the sensors, the timing and the constants. A fault that
spoils the whole log ends the search, since anything else that was measured would only follow from it.
"""

from dataclasses import replace
from functools import reduce
from operator import or_

from attennkf_ros.core import flags
from attennkf_ros.offline.report import reference_checks, status_checks, timed_checks
from attennkf_ros.offline.report.finding import HARMFUL_DRIFT, UNUSABLE_DRIFT, Evidence, Finding, Severity
from attennkf_ros.offline.report.input_checks import input_findings

UNUSABLE_SHARE = 1 / 3  # of the time INVALID, when a controller would have to stop
FITTED = flags.GYRO_SCALE | flags.GYRO_BIAS | flags.IMU_TILTED  # a reference measures what these suspect
NOT_BORNE_OUT = f"The reference does not bear that out, so the feet probably slipped. {status_checks.FINE_TUNE}"
VERDICTS = {Severity.NOTE: "good", Severity.FAULT: "usable with a remedy", Severity.FATAL: "unusable"}


def _causes(evidence: Evidence) -> list[Finding]:
    if found := timed_checks.accelerometer_findings(evidence):
        return found
    if not len(evidence.run.rows):
        return input_findings(evidence) or [status_checks.no_estimate(evidence)]
    statuses = status_checks.status_findings(evidence)
    broken = [each for bit, each in statuses.items() if bit & status_checks.BROKEN_SENSORS and each.severity]
    was_moved = evidence.share(flags.DISPLACED | flags.FALLEN) > status_checks.BROKEN_SHARE
    timed = None if broken or was_moved else timed_checks.timed_finding(evidence)
    # A trial tells a mounting or a gyro's range only roughly, but a wrong joint upsets every fit.
    found = input_findings(evidence)
    if found and not (timed and found[0].kind == timed.kind):
        return found
    if broken and broken[0].harm > status_checks.BROKEN_SHARE:
        return broken[:1]

    found = list(status_checks.timing_findings(evidence))
    if timed or broken:  # no constant holds for the whole log
        found = sorted([timed or broken[0], *found], key=lambda each: (-each.severity, each.first_s or 0.0))
    else:
        if not was_moved and evidence.aligned:
            found += reference_checks.constant_findings(evidence, evidence.aligned)
        elif not was_moved:
            found += reference_checks.suspected_delay(evidence)
        found.sort(key=lambda each: (-each.severity, -each.harm))
        found = list(reference_checks.with_tried_settings(evidence, found))
    for bit, finding in statuses.items():
        explained = reduce(or_, (each.explains for each in found if each.severity >= finding.severity), 0)
        if not bit & explained and finding not in found:
            found.append(replace(finding, remedy=NOT_BORNE_OUT) if evidence.is_aligned and bit & FITTED else finding)
    if evidence.fitted and evidence.drift > HARMFUL_DRIFT and not any(each.severity for each in found):
        found.append(reference_checks.unexplained_drift(evidence, evidence.fitted))
    return found


def diagnose(evidence: Evidence) -> list[Finding]:
    """Faults before notes, and among them the root cause first."""
    found = _causes(evidence)
    if evidence.run.problem and len(evidence.run.rows):
        found.insert(0, status_checks.no_estimate(evidence))
    is_sound = not any(each.severity for each in found)
    if evidence.scored and evidence.fitted:
        if is_sound:
            found += reference_checks.reference_findings(evidence, evidence.scored)
            # Timing comes first, since it can mimic a marker's offset.
            found.sort(key=lambda each: (each.kind not in ("timing", "gaps", "joint_delay"), -each.harm))
        found += reference_checks.bound_findings(evidence, evidence.scored, evidence.fitted)
    found.sort(key=lambda each: -each.severity)
    if found and (
        not len(evidence.run.rows) or evidence.invalid_share > UNUSABLE_SHARE or evidence.drift > UNUSABLE_DRIFT
    ):
        found[0] = replace(found[0], severity=Severity.FATAL)
    return found


def verdict_of(findings: list[Finding]) -> str:
    return VERDICTS[max((each.severity for each in findings), default=Severity.NOTE)]
