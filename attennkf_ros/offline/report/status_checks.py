"""Findings from the status that the estimator published, and from the stamps."""

from collections.abc import Iterator

import numpy as np

from attennkf_ros.core import flags, sample
from attennkf_ros.core.maths.kinematics import JOINTS
from attennkf_ros.offline.report.finding import HARMFUL_DRIFT, SYMPTOMS, Evidence, Finding, Severity, fault_if, spans
from attennkf_ros.status import REASONS, status_of

FAULT_SHARE = 0.05  # of the time: healthy walks are OK for 95 %
BROKEN_SHARE = 0.25  # a sensor that is wrong for this long spoils whatever else could be measured
LONG_GAP_S = 1.0  # the estimator bridges a shorter pause, if no sample was lost
UNEVEN = 0.5  # the spread of the steps between stamps, over their mean

LINK = "Record on the robot or by cable, and stamp each sample when it is measured."
FINE_TUNE = "If the ground was slippery or soft, `attennkf train --fine-tune` can learn it."
_SENSOR = "Check that sensor and its driver."
BROKEN_SENSORS = flags.JOINT_STUCK | flags.IMU_STUCK | flags.FROZEN | flags.NO_JOINTS | flags.NO_SAMPLES
BROKEN_SENSORS |= flags.BAD_SAMPLES | flags.LEGS_MISPLACED | flags.ODD_LEGS
_REMEDIES = {
    flags.LEGS_DISAGREE: f"Check `robot`, which gives the legs' geometry. {FINE_TUNE}",
    flags.DISPLACED | flags.UNCERTAIN: "If the robot was lifted or moved, set its pose afterwards.",
    flags.NETWORK_FAILED: "Check `compensator_model` and `contact_model`.",
    flags.REPEATING | flags.FROZEN: "Check the driver's link to the robot.",
    flags.LATE_SAMPLES: LINK,
    flags.GYRO_BIAS: "Stop the robot for a few seconds now and then, so that the bias is measured.",
    flags.GYRO_SCALE | flags.TURNS_CONTRADICT: "Measure `gyro_scale` with `attennkf calibrate --turns`.",
    flags.IMU_TILTED | flags.IMU_TURNED: "Measure `imu_rpy` with `attennkf calibrate --reference`.",
    flags.ODD_LEGS: "Switch the robot on again in its start posture, or calibrate that leg's joints.",
    flags.FALLEN | flags.UPSIDE_DOWN: "If the robot fell, set its pose afterwards.",
    flags.LEGS_MISPLACED: "Give the joint angles the signs and zeros of the robot's URDF.",
}
_OF_GYRO = flags.GYRO_BIAS | flags.GYRO_SCALE | flags.TURNS_CONTRADICT
_FALL = flags.FALLEN | flags.UPSIDE_DOWN
_EXPLAINS = {_OF_GYRO: _OF_GYRO, _FALL: _FALL | flags.NO_CONTACT, BROKEN_SENSORS: flags.IMU_TILTED | flags.NO_CONTACT}
_CHARTS = {
    _OF_GYRO: ("yaw", "gyro_bias"),
    flags.IMU_TILTED | flags.IMU_TURNED | flags.FALLEN | flags.UPSIDE_DOWN: ("pitch", "roll"),
    flags.LATE_SAMPLES | flags.BAD_SAMPLES | flags.NO_SAMPLES: ("intervals",),
}


def _detail(bit: int, evidence: Evidence) -> str:
    if bit == flags.JOINT_STUCK:
        q = evidence.run.excerpt[:, sample.SLICES["q"]]
        changes = (np.abs(np.diff(q, axis=0)) > 0).sum(axis=0)
        stuck = [name for name, count in zip(JOINTS, changes, strict=True) if count < changes.max() / 4]
        return f" ({', '.join(stuck)})" if stuck else ""
    dropped = evidence.estimator.dropped
    if dropped and bit & (flags.BAD_SAMPLES | flags.NO_SAMPLES | flags.NO_JOINTS):
        return f"; mostly: {max(dropped, key=dropped.__getitem__)}"
    return ""


def status_findings(evidence: Evidence) -> dict[int, Finding]:
    """By flag, those of a broken sensor first, and the symptoms last."""
    run, found = evidence.run, {}
    for bit, reason in reversed(REASONS.items()):
        if bit == flags.SETTLING or not (share := evidence.share(bit)):
            continue
        stretches = spans(run.stamps_s - evidence.start_s, run.flags & bit > 0)
        lengths_s = np.diff(stretches)[:, 0]
        first_s, last_s = stretches[np.argmax(lengths_s >= lengths_s.max() / 4)].tolist()
        is_lost = bit >= flags.FIRST_INVALID and lengths_s.max() > LONG_GAP_S
        found[bit] = Finding(
            "status",
            fault_if(share > FAULT_SHARE or is_lost),
            f"{status_of(bit).name} for {evidence.seconds(bit):.1f} s in all, from {first_s:.1f} s: "
            f"{reason}{_detail(bit, evidence)}.",
            next((remedy for bits, remedy in _REMEDIES.items() if bits & bit), _SENSOR),
            share,
            first_s,
            last_s,
            next((charts for bits, charts in _CHARTS.items() if bits & bit), ("feet",)),
            explains=0 if bit & SYMPTOMS else SYMPTOMS | next((x for bits, x in _EXPLAINS.items() if bits & bit), 0),
        )
    return dict(
        sorted(found.items(), key=lambda item: (bool(item[0] & SYMPTOMS), not item[0] & BROKEN_SENSORS, -item[1].harm))
    )


def _gaps(evidence: Evidence) -> Iterator[Finding]:
    if len(gaps := evidence.run.gaps - evidence.start_s):
        lengths_s = np.diff(gaps)[:, 0]
        first_s, last_s = gaps[lengths_s.argmax()].tolist()
        share, has_lost = float(lengths_s.sum() / evidence.duration_s), evidence.estimator.counts.gaps
        is_harmful = evidence.drift > HARMFUL_DRIFT or share > FAULT_SHARE and has_lost > len(gaps) / 2
        which = "a gap of" if len(gaps) == 1 else f"{len(gaps)} gaps, the longest of"
        yield Finding(
            "gaps",
            fault_if(has_lost and (last_s - first_s > LONG_GAP_S or is_harmful)),
            f"The input has {which} {last_s - first_s:.1f} s at {first_s:.1f} s. "
            + ("Motion in a gap is lost." if has_lost else "The samples came late, but few were lost."),
            LINK,
            share if has_lost else 0.0,
            first_s,
            last_s,
            ("intervals", "horizontal_error"),
            explains=SYMPTOMS,
        )


def timing_findings(evidence: Evidence) -> Iterator[Finding]:
    yield from _gaps(evidence)
    steps_s = np.diff(evidence.run.stamps_s)
    rising_s = np.sort(steps_s[steps_s <= LONG_GAP_S])[: -evidence.estimator.counts.gaps or None]
    if len(rising_s) and rising_s.std() > UNEVEN * rising_s.mean():
        pause_s = rising_s[np.searchsorted(rising_s.cumsum(), 0.9 * rising_s.sum())]
        yield Finding(
            "timing",
            fault_if(evidence.share(flags.LATE_SAMPLES) > FAULT_SHARE),
            f"The timing is uneven: the stamps are bunched, with pauses of {1000 * pause_s:.0f} ms or more for a "
            f"tenth of the time. The estimator retimes the samples, but its velocity is rougher.",
            LINK,
            float(pause_s),
            charts=("intervals", "velocity_error"),
            explains=flags.LATE_SAMPLES,
        )


def no_estimate(evidence: Evidence) -> Finding:
    text = evidence.run.problem
    if len(evidence.run.rows):
        text = f"Only the first {evidence.duration_s:.1f} s are shown: {text}."
        remedy = "Set the robot's clock before recording. `attennkf replay` takes the whole log."
        return Finding("clock", Severity.FAULT, text, remedy, first_s=evidence.duration_s)
    return Finding("no_estimate", Severity.FATAL, f"{text}.", "Check the log's columns, units and length.")
