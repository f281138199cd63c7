"""Checking a reference against the log: its clock, units, quaternion order, axes and gaps.

It is taken as written unless another reading fits clearly better. Clock and axes are judged by the gyro and by
gravity. The legs' distance, which a poor estimate gets wrong, only tells apart units that differ tenfold.
"""

import logging
from dataclasses import replace

import numpy as np
from scipy.signal import argrelmin
from scipy.spatial.transform import Rotation

from attennkf_ros.config import Config
from attennkf_ros.core import output
from attennkf_ros.core.arrays import Array
from attennkf_ros.errors import LogError
from attennkf_ros.offline.reference.alignment import MAX_PERIOD_S, align
from attennkf_ros.offline.reference.conventions import (
    ANGLE_FORMS,
    PER_METRE,
    PER_SECOND,
    QUATERNION_ORDERS,
    TO_Z_UP,
    Reading,
    Written,
    in_order,
)
from attennkf_ros.offline.reference.gaps import without_gaps
from attennkf_ros.offline.reference.keyframes import delay_of_keyframes, fits_closely
from attennkf_ros.offline.reference.rate_matching import Match, match_rates
from attennkf_ros.offline.replay.recording import estimates_of
from attennkf_ros.offline.trajectory import Trajectory, as_seen_by, increments, remounted
from attennkf_ros.status import reasons_of

log = logging.getLogger(__name__)
PERIODS_S = 4e-4, 8.0  # of any tracker
TOP_SPEED_M_S = 6.0  # of any quadruped
CLOCK_SLACK_S, AXIS_SLACK_RAD = 0.04, np.radians(15)  # less is left for --align and calibration
MAX_RESIDUAL = 0.35  # on the recorded walks, their own references give up to 0.16 and others' at least 0.38
CLEARLY = 1.5  # one reading beats another when its residual is this many times smaller
CORNER_RAD_S = 0.3  # over a second; a straight walk stays well below it
FAR_MARKER_M = 0.12  # slip can mimic a nearer one, which is left to metrics.fit_marker
QUARTER_TURNS = Rotation.create_group("O")


class NoFit(LogError):
    """No reading fits. Wild or very noisy poses would do the same, so it does not show that a convention is wrong."""


def _warn(name: str, note: str) -> None:
    log.warning("%s%s", f"{name}: " if name else "", note)


def _stated_offset_s(written: Trajectory) -> float | None:
    return written.offset_s if isinstance(written, Written) else None


def _time_unit(reference: Trajectory, estimate: Trajectory) -> str:
    period = reference.period_s
    units = [unit for unit, count in PER_SECOND.items() if PERIODS_S[0] < period / count < PERIODS_S[1]] or ["s"]
    return min(units, key=lambda unit: abs(np.log(period * len(reference.t) / PER_SECOND[unit] / np.ptp(estimate.t))))


def _mount(match: Match, index: int) -> Rotation:
    """The trunk's own axes if they fit, or else those under other names, which is then exact, or else the best."""
    best = match.mount(index)
    for simpler in (Rotation.identity(), QUARTER_TURNS[int((QUARTER_TURNS * best.inv()).magnitude().argmin())]):
        is_near = (simpler * best.inv()).magnitude() < AXIS_SLACK_RAD
        if is_near or match.residual_under(simpler, index) < CLEARLY * match.residual[index]:
            return simpler
    return best


def _dips(residual: Array) -> list[int]:
    """The local minima, lowest first."""
    return sorted({*argrelmin(residual, order=5)[0], int(residual.argmin())}, key=residual.__getitem__)


def _best_match(matches: dict[str, Match]) -> tuple[str, int] | None:
    """The quaternion order and the index of the delay, or None if nothing fits."""
    best = min(float(match.residual.min()) for match in matches.values())
    if best > MAX_RESIDUAL:
        return None
    fits = [
        (order, int(i))
        for order, match in matches.items()
        for i in _dips(match.residual)
        if match.residual[i] < CLEARLY * best
    ]
    # Of readings that fit alike, those that change the least win.
    on_time = {order: i for order, i in fits[::-1] if abs(matches[order].delay_s[i]) <= CLOCK_SLACK_S}
    fits = list(on_time.items()) or fits
    fits = [(order, i) for order, i in fits if not _mount(matches[order], i).magnitude()] or fits
    if len(fits) > 1:
        first, second = (f"{matches[order].delay_s[i]:.2f} s late with {order} quaternions" for order, i in fits[:2])
        raise LogError(
            f"the reference could be {first}, or {second}; put it on the log's clock with the trunk's axes, "
            "state its offset, or record turns and stops"
        )
    return fits[0]


def _keeps_course(reference: Trajectory, estimate: Trajectory) -> bool:
    """Whether nothing in its corners speaks against a reference that is too smooth or noisy to show the sway."""
    t = _shared_seconds(reference, estimate)
    if not (_has_corners(estimate, t) or _has_corners(reference, t)):
        return True
    match = match_rates(reference, estimate, CLOCK_SLACK_S, with_sway=False)
    as_written = match.residual[np.abs(match.delay_s).argmin()]
    return bool(np.isinf(as_written) or as_written < min(MAX_RESIDUAL, CLEARLY * match.residual.min()))


def _has_corners(trajectory: Trajectory, t: Array) -> bool:
    return bool(np.mean(np.linalg.norm(increments(trajectory, t, 1.0)[0], axis=1) > CORNER_RAD_S) > 0.1)


def _shared_seconds(reference: Trajectory, estimate: Trajectory) -> Array:
    """Starts of one-second stretches that both cover."""
    t = estimate.t[:: len(estimate.t) // 2000 + 1]
    t = t[reference.covers(t, t + 1) & estimate.covers(t, t + 1)]
    if not len(t):
        raise LogError(
            f"the reference ({reference.t[0]:.1f} to {reference.t[-1]:.1f} s) and the log ({estimate.t[0]:.1f} to "
            f"{estimate.t[-1]:.1f} s) do not overlap for a second without a hole; they need one clock"
        )
    return t


def _read_turning(written: Trajectory, estimate: Trajectory, is_sound: bool, reading: Reading) -> bool:
    """Find the quaternion order, the clock's offset and the body axes. False if the angular rates do not match."""
    reference = without_gaps(replace(written, t=written.t / PER_SECOND[reading.time_unit] - reading.delay_s))
    orders = ANGLE_FORMS if isinstance(written, Written) and written.from_angles else QUATERNION_ORDERS
    reading.quaternion_order, is_slow = orders[0], reference.period_s > MAX_PERIOD_S
    if is_slow and fits_closely(reference, estimate):
        reading.confirmed = True
        return True
    seen, is_stated = as_seen_by(estimate, reference), _stated_offset_s(written) is not None
    matches = {
        order: match_rates(replace(reference, xyzw=in_order(reference.xyzw, order)), estimate, CLOCK_SLACK_S)
        for order in orders
    }
    for match in matches.values() if is_stated else ():
        match.residual[np.abs(match.delay_s) > CLOCK_SLACK_S] = np.inf
    if orders == ANGLE_FORMS:  # where these fit alike they mean nearly the same, so that is no ambiguity
        matches = dict([min(matches.items(), key=lambda item: item[1].residual.min())])
    found = _best_match(matches)
    if not found:
        if is_sound and not _keeps_course(reference, seen):
            raise NoFit(
                "the reference's turning does not match the log's gyro at any delay, with w first or last; "
                "is it of this walk, and does it have the trunk's orientation?"
            )
        reading.notes.append("could not be confirmed by the log's turning, so its clock and axes are taken as written")
        return False
    reading.confirmed, (reading.quaternion_order, index) = True, found
    match = matches[reading.quaternion_order]
    if reading.quaternion_order != orders[0]:
        form = "Euler XYZ angles" if orders == ANGLE_FORMS else "w first in its quaternions"
        reading.notes.append(f"has {form}, and is read so")
    mount, delay_s = _mount(match, index), match.refined_delay_s(index)
    if is_slow and not is_stated:
        turned = Rotation.from_quat(in_order(reference.xyzw, reading.quaternion_order)) * mount
        delay_s = delay_of_keyframes(replace(reference, xyzw=turned.as_quat()), estimate, delay_s)
    if abs(delay_s) > CLOCK_SLACK_S and not is_stated:
        reading.delay_s = delay_s
        side = "late" if reading.delay_s > 0 else "early"
        reading.notes.append(f"is {abs(reading.delay_s):.3f} s {side}, and is moved onto the log's clock")
    if not (angle_deg := np.degrees(mount.magnitude())):
        return True
    if is_sound:
        reading.mount = mount
        reading.notes.append(f"has body axes {angle_deg:.0f} deg from the trunk's, and is turned")
    else:
        reading.confirmed = False
        reading.notes.append(
            f"has body axes {angle_deg:.0f} deg from the IMU's, but is not turned, since most estimates are not OK; "
            "check imu_rpy"
        )
    return True


def _up_axis(reference: Trajectory, estimate: Trajectory, is_sound: bool, reading: Reading) -> str:
    t = _shared_seconds(reference, estimate)
    up = (reference.at(t).rotation * estimate.at(t).rotation.inv()).apply([0, 0, 1]).mean(axis=0)
    axis = max(TO_Z_UP, key=lambda name: TO_Z_UP[name].apply(up)[2])
    is_level = TO_Z_UP[axis].apply(up)[2] > np.cos(AXIS_SLACK_RAD)
    if is_level and axis == "z":
        return "z"
    if not (is_level and reading.confirmed):
        problem = f"has up along {np.round(up, 2).tolist()} by the log's gravity, where z is expected"
        if is_sound:
            raise LogError(f"the reference {problem}; export it with z up and quaternions as qx qy qz qw")
        reading.notes.append(problem)
        return "z"
    reading.notes.append(f"has {axis} up, and is turned to z up")
    return axis


def _length_unit(reference: Trajectory, estimate: Trajectory, reading: Reading) -> str:
    t = _shared_seconds(reference, estimate)
    theirs, ours = (float(np.percentile(increments(each, t, 1.0)[1], 90)) for each in (reference, estimate))
    ratio = theirs / max(ours, 1e-6)
    for unit, count in PER_METRE.items():
        if 0.5 < ratio / count < 2 and (unit == "m" or theirs > TOP_SPEED_M_S):
            if unit != "m":
                reading.notes.append(f"is in {unit}, and is read so")
            return unit
    problem = f"moves {ratio:.3g} times as fast as the estimate"
    if theirs > TOP_SPEED_M_S:
        raise NoFit(f"the reference {problem}, which fits none of m, cm and mm; give its positions in metres")
    reading.notes.append(f"{problem}; it is taken to be in metres")
    return "m"


def _check_travel(reference: Trajectory, estimate: Trajectory) -> None:
    """Refuse positions whose axes were swapped or mirrored while the quaternions' were not."""
    t = _shared_seconds(reference, estimate)
    theirs, ours = (each.at(t + 1).position - each.at(t).position for each in (reference, estimate))
    ours = (reference.at(t).rotation * estimate.at(t).rotation.inv()).apply(ours)
    swaps = QUARTER_TURNS.as_matrix()
    residual = min(np.square(theirs @ swap - ours).sum() for swap in (*swaps, *-swaps))
    # Slip leaves an error that no swap of axes explains.
    if residual < 0.1 * np.square(theirs - ours).sum():
        raise LogError("the reference's positions and quaternions are in different axes, or one of them is mirrored")


def _read(written: Trajectory, estimates: Array, is_oriented: bool = True) -> tuple[Trajectory, Reading]:
    """A log whose estimates are mostly not OK is no ground for refusing a reference."""
    is_sound = bool((estimates[:, output.FLAGS] == 0).mean() > 0.5)
    try:
        return _read_against(written, Trajectory.from_estimates(estimates, output.RAW), is_sound, is_oriented)
    except LogError as error:
        if is_sound:
            raise
        raise unusable(estimates, str(error)) from None


def unusable(estimates: Array, consequence: str) -> LogError:
    found = estimates[:, output.FLAGS].astype(int)
    causes, counts = np.unique(found[found > 0], return_counts=True)
    return LogError(
        f"the log is not OK for {(found > 0).mean():.0%} of its estimates ({reasons_of(causes[counts.argmax()])[0]}), "
        f"so run `attennkf evaluate` and mend it first; as it is, {consequence}"
    )


def _read_against(
    written: Trajectory, estimate: Trajectory, is_sound: bool, is_oriented: bool
) -> tuple[Trajectory, Reading]:
    reading = Reading(time_unit=_time_unit(written, estimate), delay_s=0.0 - (_stated_offset_s(written) or 0.0))
    if reading.time_unit != "s":
        reading.notes.append(f"is stamped in {reading.time_unit}, and is read so")
    is_matched = is_oriented and _read_turning(written, estimate, is_sound, reading)
    reference = without_gaps(reading.applied_to(written), estimate)
    seen = as_seen_by(estimate, reference)
    if is_oriented:
        reading.up_axis = _up_axis(reference, seen, is_sound, reading)
    reading.length_unit = _length_unit(reference, seen, reading)
    reference = without_gaps(reading.applied_to(written), estimate)
    if is_sound and is_oriented:
        _check_travel(reference, seen)
    if is_matched and reference.period_s < MAX_PERIOD_S:
        reading.remainder = align(reference, estimate)
        if is_sound and np.linalg.norm(reading.remainder.lever_arm_m) > FAR_MARKER_M:
            reading.far_marker_m = reading.remainder.lever_arm_m.round(3).tolist()
    return reference, reading


def check_poses(written: Trajectory, estimates: Array, name: str) -> Trajectory:
    """Poses that are to be fused or judged, read in a reference's conventions. None is dropped or improved."""
    is_oriented = bool(written.xyzw[:, :3].any())
    try:
        reading = _read(written, estimates, is_oriented)[1]
    except NoFit as error:
        log.warning("%s is taken as written, though it would be refused as a reference: %s", name, error)
        return written.earlier(0.0 - (_stated_offset_s(written) or 0.0))
    except LogError as error:
        raise LogError(f"{name}, checked as a reference is: {error}") from None
    if not is_oriented:
        reading.notes.append("has no orientation, so its clock and axes are taken as written")
    if reading.far_marker_m:
        reading.notes.append(f"follows a point at {reading.far_marker_m} m, not the base")
    for note in reading.notes:
        log.warning("%s %s", name, note)
    return reading.applied_to(written)


def check_reference(written: Trajectory, estimates: Array, name: str = "") -> tuple[Trajectory, Reading]:
    """The reference in seconds and metres, on the log's clock, with z up and its holes marked.

    Whatever was not as written is logged as a warning, which starts with `name`.
    """
    (reference, reading), t = _read(written, estimates), estimates[:, output.T]
    holes = reference.holes.clip(t[0], t[-1])
    if len(holes := holes[holes[:, 1] > holes[:, 0]]):
        spans = ", ".join(f"{start:.1f} to {stop:.1f} s" for start, stop in holes[:3] - t[0])
        more = f" and {len(holes) - 3} more" if len(holes) > 3 else ""
        reading.notes.append(
            f"is missing or holds its pose for {np.diff(holes).sum():.1f} s, which is left out: "
            f"{spans}{more} into the log"
        )
    reading.notes = [f"the reference {note}" for note in reading.notes]
    for note in reading.notes:
        _warn(name, note)
    return reference, reading


def at_base(reference: Trajectory, reading: Reading, fit_mount: bool, name: str = "") -> Trajectory:
    """For scoring: moved from a far marker to the base if `fit_mount` allows, and with a warning either way."""
    if reading.far_marker_m is None:
        return reference
    outcome = "and is moved to the base" if fit_mount else "so the errors are too large; pass --fit-mount"
    reading.notes.append(f"the reference follows a marker at {reading.far_marker_m} m, {outcome}")
    _warn(name, reading.notes[-1])
    return remounted(reference, Rotation.identity(), np.array(reading.far_marker_m)) if fit_mount else reference


def check_against_samples(
    reference: Trajectory, rows: Array, config: Config, name: str = ""
) -> tuple[Trajectory, Reading]:
    """`check_reference`, for a caller that has no estimates yet."""
    return check_reference(reference, estimates_of(rows, config, name), name)
