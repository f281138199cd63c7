"""Findings that need a reference: wrong constants, by calibration's own fits, and errors that nothing explains."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.ndimage import uniform_filter1d
from scipy.spatial.transform import Rotation

from attennkf_ros.core import flags, output
from attennkf_ros.errors import LogError
from attennkf_ros.tools.calibration.holdout import estimate_of
from attennkf_ros.tools.calibration.parameters import MAX_JOINT_DELAY_S, Correction
from attennkf_ros.tools.calibration.scales import fit_scales
from attennkf_ros.tools.calibration.stances import fit_stances
from attennkf_ros.tools.calibration.tape import MAX_STRIDE_ERROR
from attennkf_ros.tools.replay.trace import retimed
from attennkf_ros.tools.report import yaw_checks
from attennkf_ros.tools.report.finding import (
    HARMFUL_DRIFT,
    TYPICAL_DRIFT,
    Evidence,
    Finding,
    Severity,
    drift_of,
    fault_if,
    spans,
    to_set,
)
from attennkf_ros.tools.report.input_checks import mounting_text
from attennkf_ros.tools.report.status_checks import FAULT_SHARE, FINE_TUNE, SYMPTOMS
from attennkf_ros.tools.scoring.consistency import GRID_S, compared
from attennkf_ros.tools.scoring.metrics import SEGMENT_M, differentiated, fit_marker, segments
from attennkf_ros.tools.trajectory import Trajectory

# A correction is worth a note from the first size. From the second it is a fault: about twice the most
# that the recorded robots show.
SIZES = {
    "gyro_scale": (0.01, 0.03),
    "stride_scale": (0.015, 0.056),
    "imu_rpy": (0.025, 0.08),
    "joint_delay": (0.003, 0.01),
}
LEAST_GAIN = 0.1  # of the drift, in a trial. Legs that flex mimic a delay, and declaring that does harm.
FAULT_GAIN = 0.02  # of the distance: as much as the whole error of a healthy robot
EXCURSION_S = 1.0  # the error must be beyond its bound for most of this, since a reference has noise of its own
_CALIBRATE = "or run `attennkf calibrate`"


def _size(correction: Correction) -> float:
    return float(np.linalg.norm(np.where(correction.observed, correction.value, 0)))


def _is_worth_a_note(correction: Correction) -> bool:
    return _size(correction) > SIZES[correction.setting][0]


def _severity(correction: Correction) -> Severity:
    """A fault is beyond the spread of healthy robots even if the fit errs by a standard error."""
    least = np.where(correction.observed, np.abs(correction.value) - correction.sigma, 0).clip(min=0)
    return fault_if(np.linalg.norm(least) > SIZES[correction.setting][1])


def _of_stances(evidence: Evidence, reference: Trajectory) -> Iterator[Finding]:
    """Each remedy is tried before it is given."""
    config, rows = evidence.config, evidence.run.excerpt
    try:
        tilt, delay, to_base = fit_stances(retimed(rows, config), config, reference, vary_stances=False)
    except LogError:  # too few steps
        return
    if not (corrections := list(filter(_is_worth_a_note, (tilt, delay)))):
        return
    base = to_base.applied_to(reference)

    def drift_with(settings: dict[str, Any]) -> float:
        estimate = estimate_of(rows, replace(config, **settings))
        if np.isnan(drift := drift_of(evidence.scored, estimate)):
            return drift
        return min(drift, drift_of(fit_marker(base, estimate, SEGMENT_M), estimate))

    before = drift_with({})
    for correction in corrections:
        settings, severity = correction.applied_to(config), _severity(correction)
        after = drift_with(settings)
        helps = after < (1 - LEAST_GAIN) * before
        # No trial can show a roll, which hardly changes RE_pos, or a delay that is too long to declare.
        is_too_long = correction is delay and abs(config.joint_delay + delay.value) > MAX_JOINT_DELAY_S
        if not (helps or is_too_long or severity and correction is tilt and evidence.share(flags.IMU_TILTED)):
            continue
        remedy = f"{to_set(settings)}, {_CALIBRATE}."
        if helps:
            remedy += f" In a trial it took RE_pos from {SEGMENT_M * before:.3f} to {SEGMENT_M * after:.3f} m."
        if correction is tilt:
            text, charts = mounting_text(Rotation.from_rotvec(tilt.value)), ("pitch", "roll", "height")
            explains = SYMPTOMS | flags.IMU_TILTED | flags.IMU_TURNED
        else:
            text = (
                f"The joint angles {'lag' if delay.value > 0 else 'lead'} the IMU by {1000 * abs(delay.value):.0f} ms."
            )
            charts, explains = ("velocity_error", "horizontal_error", "height"), SYMPTOMS
            severity = fault_if(is_too_long or before - after > (FAULT_GAIN / 2 if severity else FAULT_GAIN))
            if is_too_long:
                remedy += " That is the most that can be declared, so also correct the joints' stamps."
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


def _of_scale(correction: Correction, evidence: Evidence) -> Finding:
    error, settings = 1 / (1 + correction.value) - 1, correction.applied_to(evidence.config)
    reads = f"{100 * abs(error):.1f} % {'long' if error > 0 else 'short'}"
    finding = Finding(correction.setting, _severity(correction), "", "", abs(error), 0.0, settings=settings)
    if correction.setting == "gyro_scale":
        text, remedy = f"The gyro reads turns {reads}.", f"{to_set(settings)}, {_CALIBRATE}."
        explains = SYMPTOMS | flags.GYRO_SCALE | flags.TURNS_CONTRADICT | flags.GYRO_BIAS
        return replace(finding, text=text, remedy=remedy, charts=("yaw_error", "yaw"), explains=explains)
    remedy = f"If the ground was firm: {to_set(settings).lower()}, {_CALIBRATE}. {FINE_TUNE}"
    if abs(error) > MAX_STRIDE_ERROR:
        remedy = f"That is too much for calibration: check `robot`, which gives the legs' geometry. {FINE_TUNE}"
        finding = replace(finding, settings=None)
    return replace(finding, text=f"Distance reads {reads}.", remedy=remedy, charts=("horizontal_error", "forward"))


def constant_findings(evidence: Evidence, reference: Trajectory) -> list[Finding]:
    """A wrong tilt or delay changes the stride, and a wrong gyro scale upsets the bias, so those are left out."""
    gyro, stride = fit_scales(evidence.run.rows, reference)
    found = [_of_scale(gyro, evidence)] if _is_worth_a_note(gyro) else []
    if found and found[0].severity:
        if abs(gyro.value) > HARMFUL_DRIFT * 2:
            return found
    else:
        found += yaw_checks.against_reference(evidence, reference, gyro.value if found else 0.0)
    is_suspect = evidence.drift > TYPICAL_DRIFT[0] / 2 or evidence.share(flags.IMU_TILTED | flags.IMU_TURNED)
    if is_suspect and evidence.is_aligned:
        found += _of_stances(evidence, reference)
    if _is_worth_a_note(stride) and not any(each.severity or each.kind == "joint_delay" for each in found):
        found.append(_of_scale(stride, evidence))
    return found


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
            f"The error is beyond its three-sigma bound for {100 * share:.0f} % of the time while the status is OK. "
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
