"""Findings that need a reference: wrong constants, by calibration's own fits, and errors that nothing explains."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.ndimage import uniform_filter1d
from scipy.spatial.transform import Rotation

from attennkf_ros.core import flags, output
from attennkf_ros.core.arrays import Array
from attennkf_ros.errors import LogError
from attennkf_ros.offline.calibration.parameters import LIMITS, MAX_STRIDE_ERROR, Correction, robot_in_doubt
from attennkf_ros.offline.calibration.spans import SPAN_S, Spans, fit_gyro, fit_stride, spans_of
from attennkf_ros.offline.calibration.stances import fit_stances
from attennkf_ros.offline.replay.trace import retimed
from attennkf_ros.offline.report.finding import (
    HARMFUL_DRIFT,
    SYMPTOMS,
    TYPICAL_DRIFT,
    Evidence,
    Finding,
    Severity,
    drift_of,
    fault_if,
    spans,
    to_set,
)
from attennkf_ros.offline.report.mistakes import mounting_text
from attennkf_ros.offline.report.status_checks import FAULT_SHARE, FINE_TUNE
from attennkf_ros.offline.report.timed_checks import LEAST_YAW_LOST_RAD, OF_GYRO, OF_MOUNTING
from attennkf_ros.offline.scoring.consistency import GRID_S, compared
from attennkf_ros.offline.scoring.metrics import SEGMENT_M, differentiated, fit_marker, segment_errors, segments
from attennkf_ros.offline.trajectory import Trajectory, as_seen_by

# A correction is worth a note from the first size. From the second it is a fault: about twice the most
# that the recorded robots show.
SIZES = {
    "gyro_scale": (0.01, 0.03),
    "gyro_yaw_bias": (0.002, 0.015),
    "stride_scale": (0.015, 0.056),
    "imu_rpy": (0.025, 0.08),
    "joint_delay": (0.003, 0.01),
}
LEAST_GAIN = 0.1  # of the drift, in a trial. Legs that flex mimic a delay, and declaring that does harm.
FAULT_GAIN = 0.02  # of the distance: as much as the whole error of a healthy robot
TOLERANCE = 1.002  # an error that a trial changes by less is unchanged
EXCURSION_S = 1.0  # the error must be beyond its bound for most of this, since a reference has noise of its own
_CALIBRATE = "run `attennkf calibrate`, which fits all the constants together"


def _size(correction: Correction) -> float:
    return float(np.linalg.norm(np.where(correction.observed, correction.value, 0)))


def _is_worth_a_note(correction: Correction) -> bool:
    return _size(correction) > SIZES[correction.setting][0]


def _severity(correction: Correction) -> Severity:
    """A fault is beyond the spread of healthy robots even if the fit errs by a standard error."""
    least = np.where(correction.observed, np.abs(correction.value) - correction.sigma, 0).clip(min=0)
    return fault_if(np.linalg.norm(least) > SIZES[correction.setting][1])


def _of_stances(evidence: Evidence, reference: Trajectory) -> Iterator[Finding]:
    """Each counts only if it explains some of the drift."""
    config, rows = evidence.config, evidence.run.excerpt
    try:
        tilt, delay, to_base = fit_stances(retimed(rows, config), config, reference, vary_stances=False)
    except LogError:  # too few steps
        return
    if not (corrections := list(filter(_is_worth_a_note, (tilt, delay)))):
        return
    base = to_base.applied_to(reference)

    def drift_with(settings: dict[str, Any]) -> float:
        estimate = evidence.tried(settings)
        if np.isnan(drift := drift_of(evidence.scored, estimate)):
            return drift
        return min(drift, drift_of(fit_marker(base, estimate, SEGMENT_M), estimate))

    before = drift_with({})
    for correction in corrections:
        settings, severity = correction.applied_to(config), _severity(correction)
        after = drift_with(settings)
        helps = after < (1 - LEAST_GAIN) * before
        # No trial can show a roll, which hardly changes RE_pos, or a delay that is too long to declare.
        is_too_long = correction is delay and abs(config.joint_delay + delay.value) > LIMITS["joint_delay"][1]
        if not (helps or is_too_long or severity and correction is tilt and evidence.share(flags.IMU_TILTED)):
            continue
        remedy = ""
        if correction is tilt:
            text, charts = mounting_text(Rotation.from_rotvec(tilt.value)), ("pitch", "roll", "height")
            explains = SYMPTOMS | OF_MOUNTING
        else:
            text = (
                f"The joint angles {'lag' if delay.value > 0 else 'lead'} the IMU by {1000 * abs(delay.value):.0f} ms."
            )
            charts, explains = ("velocity_error", "horizontal_error", "height"), SYMPTOMS
            # A delay beyond any healthy robot's needs less harm, or only to be most of the error.
            severity = fault_if(
                is_too_long or before - after > (min(FAULT_GAIN, before) / 2 if severity else FAULT_GAIN)
            )
            if is_too_long:
                remedy = "That is more than can be declared, so correct the joints' stamps."
            elif delay.value < -SIZES["joint_delay"][1]:
                remedy = "Commanded angles lead like this, and measured ones are needed."
        yield Finding(correction.setting, severity, text, remedy, before - after, 0.0, None, charts, settings, explains)


def suspected_delay(evidence: Evidence) -> Iterator[Finding]:
    """With no reference the filter's own trajectory stands in. It partly follows the legs, so it hides about half."""
    config, raw = evidence.config, Trajectory.from_estimates(evidence.run.rows, output.RAW)
    with suppress(LogError):  # too few steps
        delay_s = fit_stances(retimed(evidence.run.excerpt, config), config, raw, vary_stances=False).delay.value
        if delay_s > SIZES["joint_delay"][1]:
            text = f"The joint angles lag the IMU by {1000 * delay_s:.0f} ms or more, or else the legs flex."
            remedy = "Run `attennkf calibrate` with a reference, which can measure `joint_delay`."
            yield Finding("joint_delay", Severity.NOTE, text, remedy, delay_s)


def _reads(correction: Correction) -> tuple[float, str]:
    error = 1 / (1 + correction.value) - 1
    return abs(error), f"{100 * abs(error):.1f} % {'long' if error > 0 else 'short'}"


def _of_gyro(evidence: Evidence, walked: Spans) -> Iterator[Finding]:
    """Both settings go with either finding, since the two errors may have cancelled each other."""
    config, charts = evidence.config, ("yaw_error", "yaw", "gyro_bias")
    scale, bias = fit_gyro([walked], config)
    settings, explains = scale.applied_to(config) | bias.applied_to(config), SYMPTOMS | OF_GYRO
    if _is_worth_a_note(scale):
        harm, reads = _reads(scale)
        text = f"The gyro reads turns {reads}."
        yield Finding("gyro_scale", _severity(scale), text, "", harm, 0.0, None, charts, settings, explains)
    if not bias.observed.any() or _severity(scale):  # a wrong scale upsets the filter's bias
        return
    true_rad_s, believed_rad_s = config.gyro_yaw_bias + bias.value, walked.removed_rad.mean() / SPAN_S
    missed = replace(bias, value=true_rad_s - believed_rad_s)
    if _is_worth_a_note(missed):
        lost_rad = abs(missed.value) * np.ptp(walked.t)
        text = (
            f"The gyro has a yaw bias of {round(true_rad_s, 3) + 0:.3f} rad/s, where the filter had "
            f"{round(believed_rad_s, 3) + 0:.3f} on average. That cost {np.degrees(lost_rad):.0f}° of yaw."
        )
        remedy = "Let the robot stand for a few seconds at the start, on ground that does not move."
        severity = min(_severity(missed), fault_if(lost_rad > LEAST_YAW_LOST_RAD))
        advised = settings if abs(true_rad_s) > abs(believed_rad_s) else None  # or else a turn was taken for bias
        # An error of yaw turns all later travel, so its harm is the angle itself.
        yield Finding("gyro_bias", severity, text, remedy, lost_rad / 2, 0.0, None, charts, advised, explains)


def _of_stride(evidence: Evidence, correction: Correction) -> Finding:
    (harm, reads), settings = _reads(correction), correction.applied_to(evidence.config)
    remedy = robot_in_doubt(evidence.given, evidence.config.stride_scale * (1 + correction.value))
    if harm > MAX_STRIDE_ERROR and not remedy:
        remedy = "That is too much for calibration: check `robot`, which gives the legs' geometry."
    advised, charts = None if remedy else settings, ("horizontal_error", "forward")
    remedy = f"{remedy or 'A setting suits firm ground only.'} {FINE_TUNE}"
    return Finding(
        "stride_scale", _severity(correction), f"Distance reads {reads}.", remedy, harm, 0.0, None, charts, advised
    )


def constant_findings(evidence: Evidence, reference: Trajectory) -> list[Finding]:
    """A wrong tilt or delay changes the stride, and a wrong gyro everything, so those are then left out."""
    walked = spans_of(evidence.run.rows, reference)
    found = list(_of_gyro(evidence, walked))
    if found and found[0].kind == "gyro_scale" and found[0].severity and found[0].harm > 2 * HARMFUL_DRIFT:
        return found
    if evidence.is_aligned and (evidence.drift > TYPICAL_DRIFT[0] / 2 or evidence.share(OF_MOUNTING)):
        found += _of_stances(evidence, reference)
    stride = fit_stride([walked])
    if _is_worth_a_note(stride) and not any(each.severity or each.kind == "joint_delay" for each in found):
        found.append(_of_stride(evidence, stride))
    return found


def with_tried_settings(evidence: Evidence, found: list[Finding]) -> Iterator[Finding]:
    """A fitted setting is advised only if, alone and with those before it, it raises neither error that is shown."""

    def errors(settings: dict[str, Any]) -> Array:
        assert evidence.scored
        try:
            estimate = as_seen_by(evidence.tried(settings), evidence.scored)
            position_m, angle_rad = segment_errors(evidence.scored, estimate, SEGMENT_M)
        except LogError:
            return np.full(2, np.nan)
        return np.array([np.linalg.norm(position_m, axis=1).mean(), np.degrees(angle_rad.mean())])

    advised, before = dict[str, Any](), errors({}) if any(each.settings for each in found) else np.empty(0)
    for finding in found:
        if settings := finding.settings:
            after = errors(settings)
            together = errors(advised | settings) if advised.keys() - settings.keys() else after
            if (np.maximum(after, together) <= TOLERANCE * before).all():
                advised |= settings
                advice = (
                    f"{to_set(settings)}, or {_CALIBRATE}. In a trial that took RE_pos from {before[0]:.3f} to "
                    f"{after[0]:.3f} m, and RE_rot from {before[1]:.1f} to {after[1]:.1f}°."
                )
            else:
                settings, advice = None, f"Correcting only this did not help in a trial, so {_CALIBRATE}."
            finding = replace(finding, remedy=f"{advice} {finding.remedy}".strip(), settings=settings)
        yield finding


def unexplained_drift(evidence: Evidence, reference: Trajectory) -> Finding:
    starts_s, stops_s, errors_m, _ = segments(reference, evidence.odom, SEGMENT_M)
    worst = np.linalg.norm(errors_m, axis=1).argmax()
    first_s, last_s = float(starts_s[worst] - evidence.start_s), float(stops_s[worst] - evidence.start_s)
    text = f"The position drifts by {100 * evidence.drift:.1f} % of the distance, most at {first_s:.1f} s. "
    if np.abs(errors_m[:, 2]).mean() > np.linalg.norm(errors_m[:, :2], axis=1).mean():
        text += f"Height {'rises' if errors_m[:, 2].mean() > 0 else 'sinks'} falsely, as when the feet sink or creep."
        kind, remedy, charts = "climb", "If the floor is level, set `level_floor: true`.", ("vertical_error", "height")
    else:
        text += "No setting explains that, so the feet probably slip."
        kind, remedy, charts = "slip", "Check `robot`, which gives the legs' geometry.", ("horizontal_error", "feet")
    return Finding(kind, Severity.FAULT, text, f"{remedy} {FINE_TUNE}", evidence.drift, first_s, last_s, charts)


def _excursions(evidence: Evidence, reference: Trajectory) -> tuple[float, int, float, float]:
    """The share of the time that is OK beyond three sigmas; and the axis, start and stop of the first such stretch."""
    t, ok, errors, variances = compared(evidence.run.rows, differentiated(reference))
    if len(t) < 2:
        return 0.0, 0, 0.0, 0.0
    beyond = ok[:, None] & (errors**2 > 9 * variances)
    size = max(round(EXCURSION_S / max(GRID_S, np.median(np.diff(t)))), 3)
    lasting = uniform_filter1d(beyond.astype(float), size, axis=0, mode="constant") > 0.5
    if not lasting.any():
        return 0.0, 0, 0.0, 0.0
    axis = int(lasting[lasting.any(axis=1).argmax()].argmax())
    first_s, last_s = spans(t - evidence.start_s, lasting[:, axis])[0]
    return float(lasting.any(axis=1).mean()), axis, float(first_s), float(last_s)


def bound_findings(evidence: Evidence, scored: Trajectory, fitted: Trajectory) -> Iterator[Finding]:
    """The status's promise, checked on the errors that the charts show."""
    share, axis, first_s, last_s = _excursions(evidence, scored)
    if share:
        what = ("horizontal", "horizontal", "vertical", "yaw", "velocity", "velocity", "velocity")[axis]
        yield Finding(
            "bound",
            fault_if(min(share, _excursions(evidence, fitted)[0]) > 2 * FAULT_SHARE),
            f"The error is beyond its three-sigma bound for {100 * share:.1f} % of the time while the status is OK. "
            f"The {what} error is the first, at {first_s:.1f} s.",
            "Do not rely on the covariance there. If nothing above explains it, look for slip or moving ground.",
            0.0,
            first_s,
            last_s,
            (f"{what}_error",),
        )


def reference_findings(evidence: Evidence, scored: Trajectory) -> Iterator[Finding]:
    """These change the errors that are shown, but not the odometry."""
    assert evidence.reading
    reading, shown = evidence.reading, drift_of(scored, evidence.odom)
    if reading.remainder and shown > (1 + 2 * LEAST_GAIN) * evidence.drift and shown - evidence.drift > 0.005:
        place = f"{reading.far_marker_m} m from the base" if reading.far_marker_m else "not aligned with the IMU"
        text = (
            f"The reference's marker is {place}, which inflates RE_pos from about "
            f"{SEGMENT_M * evidence.drift:.3f} to {SEGMENT_M * shown:.3f} m per {SEGMENT_M:g} m."
        )
        yield Finding("marker", Severity.NOTE, text, "Pass `--align --fit-mount`.", shown - evidence.drift)
    if not reading.confirmed:
        text = "The log's turning does not confirm the reference's clock and axes, so the errors may not be true."
        yield Finding("reference", Severity.NOTE, text, "Check both. A longer walk with turns may settle it.")
    holes = scored.holes.clip(*evidence.run.stamps_s[[0, -1]]) - evidence.start_s
    if len(holes := holes[holes[:, 1] > holes[:, 0]]):
        text = f"The reference is missing or holds its pose for {np.diff(holes).sum():.1f} s, which is not scored."
        first_s, last_s = holes[0].tolist()
        yield Finding("reference", Severity.NOTE, text, "Keep the marker in view.", 0, first_s, last_s, ("height",))
