"""Why yaw is wrong: the gyro's bias, or a turn that it misread."""

from collections.abc import Iterator

import numpy as np
from scipy.ndimage import median_filter

from attennkf_ros.core import flags, output
from attennkf_ros.core.arrays import Array
from attennkf_ros.tools.calibration.scales import removed_bias_rad, tracked
from attennkf_ros.tools.report.finding import Evidence, Finding, fault_if, to_set
from attennkf_ros.tools.scoring.metrics import GRID_S
from attennkf_ros.tools.trajectory import Trajectory, as_seen_by

LEAST_RAD, FAULT_RAD = np.radians(3), np.radians(8)  # of yaw that was lost
LEAST_RAD_S, FAULT_RAD_S = 0.002, 0.015  # the recorded robots drift by up to 0.01 rad/s until they first stand
MAX_JUMP_S = 1.5  # yaw that is lost faster than this is no bias
MAX_PAUSE_S = 0.3  # a link that stalls for longer usually loses samples
MAX_BIAS_SETTING_RAD_S = 0.05  # the limit of gyro_yaw_bias
_STAND = "Let the robot stand for a few seconds at the start, on ground that does not move."
_STOP = "Stop the robot for a few seconds now and then, so that the bias is measured again."
_CHARTS = "yaw_error", "gyro_bias"
_FOLLOWS = flags.GYRO_BIAS | flags.GYRO_SCALE


def _steepest_stretch(steps: Array) -> slice:
    """The stretch whose mean is least likely to be zero: the maximum-likelihood fit of one pulse."""
    sums = np.r_[0, steps.cumsum()]
    scores = {
        int(length): np.abs(sums[length:] - sums[:-length]) / np.sqrt(length)
        for length in np.unique(np.geomspace(1, len(steps), 80).round().astype(int))
    }
    length = max(scores, key=lambda length: scores[length].max())
    start = int(scores[length].argmax())
    return slice(start, start + length)


def against_reference(evidence: Evidence, reference: Trajectory, scale_correction: float) -> Iterator[Finding]:
    """What is left of the error in yaw, once the gyro's scale is allowed for."""
    rows, t = evidence.run.rows, np.arange(evidence.odom.t[0], evidence.odom.t[-1], GRID_S)
    known = tracked(rows, reference, t[:-1], t[1:])
    stamps_s = evidence.run.stamps_s
    for pause in np.flatnonzero(np.diff(stamps_s) > MAX_PAUSE_S):  # what is lost in one is the timing's doing
        known[slice(*np.searchsorted(t, stamps_s[pause : pause + 2] + (-GRID_S, 2 * GRID_S)))] = False
    if known.sum() < 10:
        return
    ours_rad, theirs_rad = (np.diff(each.at(t).yaw) for each in (as_seen_by(evidence.odom, reference), reference))
    summed_rad = np.r_[0, np.cumsum(known * (ours_rad - theirs_rad / (1 + scale_correction)))]
    # A median keeps what lasts, and removes an error that comes and goes, as while samples are late.
    errors_rad = np.diff(median_filter(summed_rad, round(MAX_JUMP_S / GRID_S), mode="nearest"))
    stretch = _steepest_stretch(errors_rad)
    lost_rad, span_s = errors_rad[stretch].sum(), max(known[stretch].sum(), 1) * GRID_S
    if abs(lost_rad) < max(FAULT_RAD if span_s < MAX_JUMP_S else LEAST_RAD, LEAST_RAD_S * span_s):
        return
    first_s, last_s = (t[[stretch.start, stretch.stop]] - evidence.start_s).tolist()
    severity = fault_if(abs(lost_rad) > max(FAULT_RAD, FAULT_RAD_S * span_s))
    cost = f"{np.degrees(abs(lost_rad)):.0f}° of yaw between {first_s:.1f} and {last_s:.1f} s"
    believed_rad_s = (known * np.diff(removed_bias_rad(rows, t)))[stretch].sum() / span_s
    bias_rad_s, kind, settings = lost_rad / span_s + believed_rad_s, "gyro_bias", None
    if span_s < MAX_JUMP_S:
        kind, text = (
            "yaw_jump",
            f"The gyro and the reference differ by {cost}: the gyro misread a turn, or dropped out.",
        )
        remedy = "Check the gyro's range and its driver, and that the reference did not jump."
    elif abs(bias_rad_s) < abs(believed_rad_s) / 2:
        learnt_rad_s = max(rows[rows[:, output.T] < t[stretch.stop], output.GYRO_BIAS + 2], key=abs)
        text = (
            f"A gyro bias of {learnt_rad_s:.3f} rad/s was learnt that the gyro does not have, as when the robot is "
            f"turned while it stands. That cost {cost}."
        )
        remedy = _STAND
    else:
        text = (
            f"The gyro has a yaw bias of {bias_rad_s:.3f} rad/s, where the filter had "
            f"{round(believed_rad_s, 3) + 0:.3f}. That cost {cost}."
        )
        remedy = _STOP
        if not known[: max(stretch.start - int(MAX_JUMP_S / GRID_S), 0)].any():
            remedy = _STAND
            if abs(bias_rad_s) < MAX_BIAS_SETTING_RAD_S:
                settings = {"gyro_yaw_bias": round(float(bias_rad_s), 4)}
                remedy += f" If it cannot: {to_set(settings).lower()}."
    # An error of yaw turns all later travel, so its harm is the angle itself.
    yield Finding(kind, severity, text, remedy, abs(lost_rad) / 2, first_s, last_s, _CHARTS, settings, _FOLLOWS)


def from_the_filter(evidence: Evidence) -> Iterator[Finding]:
    """With no reference, a large change in the filter's estimate shows that its earlier one was wrong."""
    t, bias = evidence.odom.t - evidence.start_s, evidence.run.rows[:, output.GYRO_BIAS + 2]
    settled = bias[np.searchsorted(t, min(MAX_JUMP_S, t[-1])) :]
    before = float(settled[np.abs(settled - bias[-1]).argmax()])
    if abs(before - bias[-1]) < FAULT_RAD_S:
        return
    changed_s = float(t[np.flatnonzero(np.abs(bias - before) < abs(before - bias[-1]) / 2)[-1]])
    text = f"A yaw bias of {bias[-1]:.3f} rad/s in the gyro was learnt only at {changed_s:.1f} s, so yaw drifted."
    remedy = _STOP
    if abs(bias[-1]) < abs(before) / 2:
        text = (
            f"A gyro bias of {before:.3f} rad/s was learnt, and dropped at {changed_s:.1f} s, so yaw drifted until "
            "then. That happens when the robot is turned while it stands."
        )
        remedy = _STAND
    harm = abs(before - bias[-1]) * changed_s / 2  # at the most, since it is not known when the bias began
    yield Finding(
        "gyro_bias", fault_if(2 * harm > FAULT_RAD), text, remedy, harm, changed_s, None, _CHARTS[::-1], None, _FOLLOWS
    )
