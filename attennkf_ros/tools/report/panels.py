"""The curves that a report draws over time, as plain arrays."""

from dataclasses import dataclass

import numpy as np

from attennkf_ros.core import output
from attennkf_ros.core.compiler.jit import Array
from attennkf_ros.core.maths.kinematics import LEGS
from attennkf_ros.tools.replay.recording import Recording
from attennkf_ros.tools.scoring.consistency import VARIANCES, errors_and_variances
from attennkf_ros.tools.trajectory import Trajectory, started_at

MAX_POINTS = 2**16  # ten minutes at 10 ms
VELOCITY_SPAN_S = 0.05  # shows a noisy reference's velocity better than differences between its frames
VELOCITY = slice(4, 7)  # among the errors
BOUND = "3 sigma"
CONTACT = "Contact, and slip level from 0 to 1"
SLIP_HEIGHT = 0.8  # of a foot's lane


@dataclass(frozen=True)
class Panel:
    title: str
    curves: dict[str, Array]  # NaN where there is nothing to draw
    is_slow: bool = False  # it changes little within a step, so fewer points will do
    limits: tuple[float, float] | None = None  # of its axis, which otherwise follows what is in view


def _shown_reference(reference: Trajectory, odom: Trajectory, known: Array) -> Trajectory:
    """At the estimate's stamps, and laid on it at the first that is known."""
    before, after = (reference.at(odom.t + side * VELOCITY_SPAN_S / 2).position for side in (-1, 1))
    poses = reference.at(odom.t)
    poses = Trajectory(odom.t, poses.position, poses.xyzw, (after - before) / VELOCITY_SPAN_S)
    return started_at(poses, odom.between(odom.t[known.argmax()], np.inf))


def _errors(rows: Array, shown: Trajectory | None, known: Array) -> list[Panel]:
    errors, bounds = np.full((len(rows), len(VARIANCES)), np.nan), 3 * rows[:, output.CORRECTED + VARIANCES] ** 0.5
    if shown:
        errors[known] = errors_and_variances(rows[known], shown)[0]

    def panel(title: str, columns: slice, scale: float = 1.0) -> Panel:
        error, bound = (scale * np.linalg.norm(each[:, columns], axis=1) for each in (errors, bounds))
        curves = {BOUND: bound} | ({"/odom": error} if shown else {})
        if columns != VELOCITY:
            return Panel(title, curves, is_slow=True)
        # A filter that starts knows no velocity, and that bound would flatten the rest.
        return Panel(title, curves, limits=(0, 1.2 * max(np.quantile(bound, 0.95), np.nan_to_num(error).max())))

    return [
        panel("Horizontal error, m", slice(0, 2)),
        panel("Vertical error, m", slice(2, 3)),
        panel("Yaw error, deg", slice(3, 4), np.degrees(1)),
        panel("Velocity error, m/s", VELOCITY),
    ]


def _intervals(stamps_s: Array, t: Array) -> Panel:
    """The extremes since the point before, so that thinning hides no pause."""
    steps_ms, ends = 1000 * np.diff(stamps_s), np.searchsorted(stamps_s, t)
    extremes = {"longest": np.maximum, "shortest": np.minimum}
    curves = {name: np.r_[np.nan, pick.reduceat(steps_ms[: ends[-1]], ends[:-1])] for name, pick in extremes.items()}
    return Panel("Time between samples, ms", curves)


def panels_of(run: Recording, reference: Trajectory | None) -> tuple[Array, dict[str, Array], list[Panel]]:
    """Seconds into the log, each trajectory's positions at those, and the panels."""
    rows = run.rows[:: len(run.rows) // MAX_POINTS + 1]
    raw, odom = (Trajectory.from_estimates(rows, block) for block in (output.RAW, output.CORRECTED))
    known = reference.covers(odom.t, odom.t) if reference else np.zeros(len(rows), bool)
    shown = _shown_reference(reference, odom, known) if reference else None
    motion = {}
    for name, each in {"reference": shown, "/odom_raw": raw, "/odom": odom}.items():
        if each:
            angles = np.degrees(np.c_[each.rotation.as_euler("xyz")[:, :2], each.yaw])
            motion[name] = np.c_[each.position, each.velocity_body[:, :2], angles]
    if shown:
        first = known.argmax()
        motion["reference"][:, 7] -= 360 * np.round((motion["reference"][first, 7] - motion["/odom"][first, 7]) / 360)
        motion["reference"][~known] = np.nan

    def of_each(title: str, column: int, is_slow: bool = False) -> Panel:
        return Panel(title, {name: values[:, column] for name, values in motion.items()}, is_slow)

    def of_axes(title: str, vectors: Array) -> Panel:
        return Panel(title, dict(zip("xyz", vectors.T, strict=False)), is_slow=True)

    lanes = np.where(rows[:, output.CONTACTS] > 0, np.arange(4)[::-1] + SLIP_HEIGHT * rows[:, output.SLIPS], np.nan)
    panels = [
        *_errors(rows, shown, known),
        of_each("Height, m", 2),
        of_each("Forward velocity, m/s", 3),
        of_each("Leftward velocity, m/s", 4),
        Panel(CONTACT, dict(zip(LEGS, lanes.T, strict=True)), limits=(-0.2, 4)),
        of_each("Roll, deg", 5),
        of_each("Pitch, deg", 6),
        of_each("Yaw, deg", 7, is_slow=True),
        of_axes("Gyro bias, rad/s", rows[:, output.GYRO_BIAS : output.GYRO_BIAS + 3]),
        of_axes("Accelerometer bias, m/s²", rows[:, output.ACCEL_BIAS : output.ACCEL_BIAS + 3]),
        _intervals(run.stamps_s, odom.t),
        of_axes("Correction of /odom_raw, m", odom.position - raw.position),
        Panel("Confidence in AttenNC", {"/odom": rows[:, output.CONFIDENCE]}, is_slow=True),
    ]
    return odom.t - run.stamps_s[0], {name: values[:, :2] for name, values in motion.items()}, panels
