"""Faults of the sensors' constants that begin in mid-log. Each has a time, and none a setting for the whole log."""

from collections.abc import Iterator

import numpy as np

from attennkf_ros.core import flags
from attennkf_ros.core.arrays import Array
from attennkf_ros.offline.report import quantities
from attennkf_ros.offline.report.changes import Change, coefficients, find_changes
from attennkf_ros.offline.report.finding import SYMPTOMS, Evidence, Finding, Severity, when
from attennkf_ros.offline.report.quantities import GRAVITY_M_S2, Fit
from attennkf_ros.offline.report.status_checks import BROKEN_SHARE, FINE_TUNE

# The least change that is a fault: about twice the most that healthy walks show.
LEAST_TILT_RAD = np.radians(4)
LEAST_IMU_YAW_RAD = np.radians(10)
LEAST_GYRO_SCALE = 0.03
LEAST_BIAS_RAD_S = 0.015
LEAST_YAW_LOST_RAD = np.radians(8)
LEAST_DELAY_S = 0.006  # the fit shows about half of a long delay
LEAST_STRIDE = 0.08
LEAST_DISTANCE_LOST_M = 0.25
LEAST_LENGTH_S = 2.0  # of each side; yaw that is lost faster than this is no bias
GRAVITY_RATIO = 1.25  # further from gravity than any accelerometer's own error
DYNAMIC_RATIO = 2.0  # legs that flex hide up to a third of the trunk's motion
OF_GYRO = flags.GYRO_SCALE | flags.TURNS_CONTRADICT | flags.GYRO_BIAS
OF_MOUNTING = flags.IMU_TILTED | flags.IMU_TURNED
_CHECK_GYRO = "Check the gyro's range and its driver."


def _timed(evidence: Evidence, change: Change, kind: str, what: str, remedy: str, *charts: str) -> Finding:
    first_s, last_s = change.start_s - evidence.start_s, change.stop_s and change.stop_s - evidence.start_s
    text, explains = f"{when(first_s, last_s)}, {what}.", SYMPTOMS | OF_GYRO | OF_MOUNTING
    return Finding(kind, Severity.FAULT, text, remedy, 0.0, first_s, last_s, charts, None, explains)


def _misreading(accel: Array) -> str:
    """What is wrong with these readings, whose mean should be gravity."""
    mean = float(np.linalg.norm(accel.mean(axis=0)))
    if 1 / GRAVITY_RATIO < mean / GRAVITY_M_S2 < GRAVITY_RATIO:
        return ""
    if 1 / GRAVITY_RATIO < mean < GRAVITY_RATIO and accel.std(axis=0).max() < 2 * mean:
        return "is in g, where m/s² is needed"
    return (
        "has gravity removed"
        if mean < GRAVITY_M_S2 / 5
        else f"reads {mean / GRAVITY_M_S2:.2g} times gravity on average"
    )


def accelerometer_findings(evidence: Evidence) -> list[Finding]:
    """These spoil everything else. A whole log in g is left to the input checks, which go on to other units."""
    accel, remedy = evidence.run.accel, "The driver must give m/s², with gravity included, throughout."
    if len(accel) < 2 or np.ptp(accel[:, 0]) < LEAST_LENGTH_S or (np.diff(accel[:, 0]) <= 0).any():
        return []
    for change in find_changes(*quantities.gravity_fit(accel), 1):
        inside = (accel[:, 0] >= change.start_s) & (accel[:, 0] < (change.stop_s or np.inf))
        before, after = _misreading(accel[~inside, 1:]), _misreading(accel[inside, 1:])
        if bool(before) != bool(after) and change.length_s >= LEAST_LENGTH_S / 2:
            what = f"the acceleration {after}" if after else f"the acceleration is right, but before that it {before}"
            return [_timed(evidence, change, "units", what, remedy, "velocity_error", "height")]
    wrong = _misreading(accel[:, 1:])
    if not wrong and len(evidence.run.rows) and evidence.share(flags.FALLEN | flags.DISPLACED) < BROKEN_SHARE:
        truth = evidence.aligned if evidence.is_aligned and evidence.aligned else evidence.legs
        fit = quantities.accelerometer_fit(evidence.run.rows, accel, truth, evidence.config, is_level=False)
        for change, _ in _best(fit, 3):
            motion = np.square(fit.design[..., 2]).sum(axis=1)
            had_moved = motion[fit.t < change.start_s].mean() > np.median(motion) / 2
            if change.column == 2 and had_moved and 1 + change.inside > DYNAMIC_RATIO * max(1 + change.outside, 1):
                what = f"the acceleration, apart from gravity, reads {1 + change.inside:.1f} times too large"
                return [_timed(evidence, change, "units", what, remedy, "velocity_error", "forward")]
        if len(fit.t) and (ratio := 1 + coefficients(*fit)[2]) > DYNAMIC_RATIO:
            wrong = f"reads {ratio:.1f} times too large, apart from gravity, as when a simulator differentiates wrongly"
    elif "in g" in wrong or evidence.share(flags.FALLEN) and "removed" not in wrong:
        return []
    charts = ("velocity_error", "forward")
    return (
        [Finding("units", Severity.FAULT, f"The acceleration {wrong}.", remedy, 0, 0.0, None, charts)] if wrong else []
    )


def _best(fit: Fit, columns: int) -> Iterator[tuple[Change, float]]:
    """The change that explains most, if it lasts, and its size."""
    for change in find_changes(*fit, columns)[:1]:
        if change.length_s >= LEAST_LENGTH_S:
            yield change, change.inside - change.outside


def _of_tilt(evidence: Evidence) -> Iterator[Finding]:
    truth = evidence.aligned if evidence.is_aligned and evidence.aligned else evidence.legs
    rows, accel = evidence.run.rows, evidence.run.accel
    for change, size in _best(
        quantities.accelerometer_fit(rows, accel, truth, evidence.config, truth is evidence.legs), 2
    ):
        if abs(size) > LEAST_TILT_RAD:
            what = f"the IMU is {('rolled', 'pitched')[change.column]} by {np.degrees(abs(size)):.0f}° from before"
            remedy = "Check that it is firmly mounted" + (", and the marker too." if truth is evidence.aligned else ".")
            yield _timed(evidence, change, "imu_rpy", what, remedy, ("roll", "pitch")[change.column], "height")


def _of_yaw_jump(evidence: Evidence) -> Iterator[Finding]:
    """What counts is the yaw that stays lost, since an error may come and go, as while a marker is misread."""
    t, _, errors_rad_s = quantities.gyro_fit(evidence.run.rows, evidence.aligned or evidence.legs)
    for change in find_changes(t, np.ones((len(t), 1, 1)), errors_rad_s[:, 2:], 1, brief=True):
        if change.stop_s and change.stop_s - change.start_s < LEAST_LENGTH_S / 2:
            around = np.abs(t - (change.start_s + change.stop_s) / 2) < LEAST_LENGTH_S
            sums_rad = (
                (errors_rad_s[chosen, 2] - change.outside).sum() * np.median(np.diff(t))
                for chosen in (around, (t >= change.start_s) & (t < change.stop_s))
            )
            if (lost_rad := min(map(abs, sums_rad))) > LEAST_YAW_LOST_RAD:
                what = f"{np.degrees(lost_rad):.0f}° of yaw is lost: the gyro misread a turn, or dropped out"
                remedy = f"{_CHECK_GYRO} Or did the reference jump?"
                yield _timed(evidence, change, "yaw_jump", what, remedy, "yaw_error", "yaw")


def _of_gyro(evidence: Evidence) -> Iterator[Finding]:
    fit, charts = quantities.gyro_fit(evidence.run.rows, evidence.aligned or evidence.legs), ("yaw_error", "yaw")
    for change, size in _best(fit, 3):
        lost_rad = abs(size) * ((change.stop_s or fit.t[-1]) - change.start_s)
        if change.column == 0 and abs(size) > LEAST_GYRO_SCALE:
            gain = (2 + change.inside) / (2 - change.inside) * (2 - change.outside) / (2 + change.outside)
            what = f"the gyro reads turns {100 * abs(gain - 1):.0f} % {'longer' if gain > 1 else 'shorter'} than before"
            yield _timed(evidence, change, "gyro_scale", what, _CHECK_GYRO, *charts)
        elif change.column == 1 and abs(size) > LEAST_BIAS_RAD_S and lost_rad > LEAST_YAW_LOST_RAD:
            what = f"the gyro's yaw bias is {change.inside:.3f} rad/s, where it was {round(change.outside, 3) + 0:.3f}"
            remedy = "Stop the robot for a few seconds now and then, so that the bias is measured again."
            yield _timed(evidence, change, "gyro_bias", what, remedy, "yaw_error", "gyro_bias")
        elif change.column == 2 and abs(size) > LEAST_IMU_YAW_RAD and evidence.is_aligned:
            what = f"the IMU is yawed by {np.degrees(2 * np.arctan(abs(size) / 2)):.0f}° from before"
            yield _timed(evidence, change, "imu_rpy", what, "Check that it is firmly mounted.", "leftward", "roll")


def _of_joints(evidence: Evidence) -> Iterator[Finding]:
    assert evidence.aligned
    for change, size in _best(quantities.delay_fit(evidence.run.rows, evidence.aligned), 1):
        if abs(size) > LEAST_DELAY_S:
            what = (
                f"the joint angles {'lag' if size > 0 else 'lead'} the IMU by at least {1000 * abs(size):.0f} ms more"
            )
            remedy = "Stamp the joints when they are measured, and check the driver's load."
            yield _timed(evidence, change, "joint_delay", what, remedy, "velocity_error", "height")


def _of_stride(evidence: Evidence) -> Iterator[Finding]:
    assert evidence.aligned
    fit = quantities.stride_fit(evidence.run.rows, evidence.aligned)
    for change, size in _best(fit, 1):
        inside = (fit.t >= change.start_s) & (fit.t < (change.stop_s or np.inf))
        steps_m = np.linalg.norm(fit.design[..., 0], axis=1)
        lost_m = max(abs(change.inside) * steps_m[inside].sum(), abs(change.outside) * steps_m[~inside].sum())
        if abs(size) > LEAST_STRIDE and lost_m > LEAST_DISTANCE_LOST_M:
            what = f"distance reads {100 * abs(size):.0f} % {'longer' if size > 0 else 'shorter'} than before"
            remedy = f"The ground or the gait probably changed. {FINE_TUNE}"
            yield _timed(evidence, change, "stride_scale", what, remedy, "horizontal_error", "forward")


def timed_finding(evidence: Evidence) -> Finding | None:
    """The first in the order of cause and effect. The legs are a poor witness, so the status must bear them out."""
    checks = (
        (_of_tilt, evidence.is_aligned or evidence.share(flags.IMU_TILTED)),
        (_of_gyro, evidence.aligned or evidence.share(OF_GYRO)),
        (_of_yaw_jump, evidence.aligned or evidence.share(OF_GYRO)),
        (_of_joints, evidence.is_aligned),
        (_of_stride, evidence.aligned),
    )
    return next((finding for check, applies in checks if applies for finding in check(evidence)), None)
