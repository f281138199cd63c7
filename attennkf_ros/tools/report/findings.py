"""A run's likely faults in plain words, each with its remedy, the most harmful first."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from attennkf_ros.core import flags, output
from attennkf_ros.errors import LogError
from attennkf_ros.estimator import Estimator
from attennkf_ros.status import REASONS, status_of
from attennkf_ros.tools.calibration.holdout import SEGMENT_M, Verdict
from attennkf_ros.tools.reference.conventions import Reading
from attennkf_ros.tools.replay.recording import Recording, estimates_of
from attennkf_ros.tools.report.fault_fits import joint_lag_s, misfit_of
from attennkf_ros.tools.scoring.metrics import position_error
from attennkf_ros.tools.trajectory import Trajectory

LEAST_HARM = 0.015  # about what is left on a calibrated robot
# What turns other measures into a share of the distance.
INVALID_HARM, SYMPTOM_HARM = 10.0, 0.1  # for each share of the time
BURST_HARM_PER_S, HEADING_HORIZON_S = 2.0, 30.0
LAG_HARM = 0.075  # so that it comes before the errors of stride and climb that it causes
LEAST_LAG_S = 0.004
LEAST_BIAS_RAD_S = 0.01

_CALIBRATE = "`attennkf calibrate`"
_FINE_TUNE = "If the ground was slippery or soft, `attennkf train --fine-tune` on it."
_STAND = "Let the robot stand for a few seconds at the start, on ground that does not move."
_SENSOR = "Check that sensor and its driver."
_LINK = "Record on the robot or by cable, and stamp each sample when it is measured."
_SYMPTOMS = flags.LEGS_DISAGREE | flags.NO_CONTACT | flags.REPEATING | flags.UNCERTAIN  # other faults cause these too
_REMEDIES = {
    flags.LEGS_DISAGREE: f"Check `robot`, the joints' order and the gyro's unit. {_FINE_TUNE}",
    flags.NO_CONTACT | flags.CARRIED | flags.UNCERTAIN: "If the robot was lifted or moved, set its pose afterwards.",
    flags.NETWORK_FAILED: "Check `compensator_model` and `contact_model`.",
    flags.REPEATING | flags.FROZEN: "Check the driver's link to the robot.",
    flags.LATE_SAMPLES: _LINK,
    flags.GYRO_BIAS: _STAND,
    flags.GYRO_SCALE: f"Run {_CALIBRATE} with `--turns` or a reference.",
    flags.TURNS_CONTRADICT: "If the legs are in order, set `gyro_scale` or convert the gyro to rad/s.",
    flags.IMU_TILTED: f"Set `imu_rpy`, or run {_CALIBRATE}.",
    flags.ODD_LEGS: "Switch the robot on again in its start posture, or calibrate that leg's joints.",
    flags.IMU_TURNED | flags.FALLEN | flags.UPSIDE_DOWN: "Set `imu_rpy` to the IMU's mounting.",
    flags.LEGS_MISPLACED: "Give the joint angles the signs and zeros of the robot's URDF.",
    flags.JOINT_STUCK | flags.IMU_STUCK | flags.NO_JOINTS | flags.NO_SAMPLES | flags.BAD_SAMPLES: _SENSOR,
}


@dataclass(frozen=True)
class Finding:
    kind: str
    text: str
    remedy: str
    harm: float  # roughly, the error that it causes as a share of the distance
    first_s: float | None = None  # into the log


def _of_status(run: Recording) -> Iterator[Finding]:
    for bit, reason in REASONS.items():
        if bit == flags.SETTLING or not (raised := run.flags & bit > 0).any():
            continue
        share, is_invalid = float(raised.mean()), bit >= flags.FIRST_INVALID
        harm = share * (SYMPTOM_HARM if bit & _SYMPTOMS else INVALID_HARM if is_invalid else 1.0)
        yield Finding(
            "status",
            f"{status_of(bit).name} for {100 * share:.1f} % of the time: {reason}.",
            next((remedy for bits, remedy in _REMEDIES.items() if bits & bit), _SENSOR),
            max(harm, LEAST_HARM * is_invalid),
            float(run.stamps_s[raised.argmax()] - run.stamps_s[0]),
        )


def _period_and_pause_s(run: Recording, estimator: Estimator) -> tuple[float, float]:
    """The mean step between stamps, and the length of those that take up a tenth of the time. Gaps do not count."""
    rising_s = np.sort(np.diff(run.stamps_s))[: -estimator.counts.gaps or None]
    return float(rising_s.mean()), float(rising_s[np.searchsorted(rising_s.cumsum(), 0.9 * rising_s.sum())])


def _of_timing(run: Recording, estimator: Estimator) -> Iterator[Finding]:
    steps_s, duration_s = np.diff(run.stamps_s), float(np.ptp(run.stamps_s))
    if gaps := estimator.counts.gaps:
        text = f"The input has {gaps} gap{'s' * (gaps > 1)}, in which the pose does not follow the robot."
        longest = int(steps_s.argmax())
        harm = max(gaps * float(np.sort(steps_s)[-gaps:].mean()) / duration_s, LEAST_HARM)
        yield Finding("gaps", text, _LINK, harm, float(run.stamps_s[longest] - run.stamps_s[0]))
    period_s, pause_s = _period_and_pause_s(run, estimator)
    text = f"The stamps are bunched or jitter, with pauses of {1000 * pause_s:.0f} ms, which makes the velocity rough."
    yield Finding("timing", text, _LINK, BURST_HARM_PER_S * (pause_s - 2 * period_s))


def _of_joints(run: Recording, estimator: Estimator, reference: Trajectory | None) -> Iterator[Finding]:
    """Legs that flex rock like late joints, and declaring that does harm. So the remedy is tried before it is given."""
    config, (period_s, pause_s) = estimator.config, _period_and_pause_s(run, estimator)
    if pause_s > 1.5 * period_s:  # the pose is carried forward to a late stamp and the feet are not: a lag of its own
        return
    with suppress(LogError):  # the opening may hold no estimate, or no segment of the reference
        rows = estimates_of(run.opening, config)
        lag_s = joint_lag_s(rows)
        clear_s, side = abs(lag_s) - period_s / 2, "lag" if lag_s > 0 else "lead"
        if not reference and clear_s > 2 * LEAST_LAG_S:
            text = f"The joint angles seem to {side} the IMU by {1000 * abs(lag_s):.0f} ms, or else the legs flex."
            yield Finding("joint_delay", text, f"Run {_CALIBRATE} with a reference for `joint_delay`.", LEAST_HARM)
        if not reference or clear_s <= 0:
            return
        delay_s = float(np.clip(config.joint_delay + lag_s, -0.05, 0.05))
        tried = estimates_of(run.opening, replace(config, joint_delay=delay_s))
        verdict = Verdict(*(position_error(reference, Trajectory.from_estimates(x), SEGMENT_M) for x in (rows, tried)))
        if verdict.is_better:
            yield Finding(
                "joint_delay",
                f"The joint angles {side} the IMU by about {1000 * abs(lag_s):.0f} ms.",
                f"Set `joint_delay` to {delay_s:.3f}, which took RE_pos from {verdict.before_m:.3f} to "
                f"{verdict.after_m:.3f} m in a trial on this log, or run {_CALIBRATE}.",
                max((verdict.before_m - verdict.after_m) / SEGMENT_M, LAG_HARM * (clear_s > LEAST_LAG_S)),
            )


def _of_bias(run: Recording) -> Iterator[Finding]:
    """The filter's last word on the bias shows how much yaw it lost while it believed otherwise."""
    t, bias = run.rows[:, output.T], run.rows[:, output.GYRO_BIAS + 2]
    peak = bias[np.abs(bias).argmax()]
    if abs(peak) < LEAST_BIAS_RAD_S:
        return
    lost_rad = abs(float((bias - bias[-1])[1:] @ np.diff(t)))
    text = f"The gyro has a yaw bias of {bias[-1]:.3f} rad/s, which was learnt late."
    if abs(bias[-1]) < abs(peak) / 2:
        text = f"A gyro bias of {peak:.3f} rad/s was learnt, then dropped: the robot was turned while it stood."
    yield Finding("gyro_bias", f"{text} That cost about {np.degrees(lost_rad):.0f}° of yaw.", _STAND, lost_rad)


def _of_errors(run: Recording, reference: Trajectory) -> Iterator[Finding]:
    misfit = misfit_of(run.rows, reference)

    def reads(share: float) -> str:
        return f"{100 * abs(share):.0f} % {'long' if share > 0 else 'short'}"

    text, remedy = f"The gyro reads turns {reads(misfit.gyro_scale)}.", f"Set `gyro_scale`, or run {_CALIBRATE}."
    yield Finding("gyro_scale", text, remedy, abs(misfit.gyro_scale))
    yield Finding(
        "gyro_bias",
        f"Yaw drifts by {60 * np.degrees(abs(misfit.yaw_rad_s)):.0f}° a minute: the gyro's bias was not learnt, or was "
        "learnt while the robot was being turned.",
        _STAND,
        abs(misfit.yaw_rad_s) * min(float(np.ptp(run.stamps_s)), HEADING_HORIZON_S) / 2,
    )
    remedy = f"On firm ground, run {_CALIBRATE} for the stride. {_FINE_TUNE}"
    yield Finding("stride", f"Distance reads {reads(misfit.stride)}.", remedy, abs(misfit.stride))
    yield Finding(
        "sideways",
        f"The estimate travels {np.degrees(abs(misfit.sideways_rad)):.1f}° to the "
        f"{'left' if misfit.sideways_rad > 0 else 'right'} of the reference: the marker or the IMU is turned.",
        "For the marker, pass `--fit-mount` or `--align`. For the IMU, set `imu_rpy`.",
        abs(misfit.sideways_rad),
    )
    yield Finding(
        "climb",
        f"Height {'rises' if misfit.climb > 0 else 'sinks'} falsely by {100 * abs(misfit.climb):.1f} % of the "
        "distance: the IMU is pitched, or the feet sink.",
        f"On firm ground, run {_CALIBRATE} for `imu_rpy`, or set `level_floor` if it is level. {_FINE_TUNE}",
        abs(misfit.climb),
    )


def _of_reference(run: Recording, reference: Trajectory, reading: Reading, fit_mount: bool) -> Iterator[Finding]:
    if reading.far_marker_m and not fit_mount:
        text = f"The reference follows a marker at {reading.far_marker_m} m from the base, which inflates the errors."
        yield Finding("marker", text, "Pass `--fit-mount`.", float(np.linalg.norm(reading.far_marker_m)))
    if not reading.confirmed:
        text = "The log's turning does not confirm the reference's clock and axes, so the errors may not be true."
        yield Finding("reference", text, "Check both; a longer walk with turns may settle it.", LEAST_HARM)
    holes = reference.holes.clip(run.stamps_s[0], run.stamps_s[-1])
    if len(holes := holes[holes[:, 1] > holes[:, 0]]):
        text = f"The reference is missing or holds its pose for {np.diff(holes).sum():.1f} s, which is not scored."
        yield Finding("reference", text, "Keep the marker in view.", LEAST_HARM, float(holes[0, 0] - run.stamps_s[0]))


def find(
    run: Recording,
    estimator: Estimator,
    reference: Trajectory | None = None,
    reading: Reading | None = None,
    fit_mount: bool = False,
) -> list[Finding]:
    found = [*_of_status(run), *_of_timing(run, estimator)]
    if (run.flags >= flags.FIRST_INVALID).mean() < 0.5:  # or the filter's state is no evidence
        found += [*_of_joints(run, estimator, reference), *_of_bias(run)]
    if reference and reading:
        found += [*_of_errors(run, reference), *_of_reference(run, reference, reading, fit_mount)]
    return sorted((each for each in found if each.harm >= LEAST_HARM), key=lambda each: -each.harm)
