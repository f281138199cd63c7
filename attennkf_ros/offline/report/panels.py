"""The curves that a report draws over time, as plain arrays."""

from dataclasses import dataclass

import numpy as np

from attennkf_ros.core import flags, output
from attennkf_ros.core.arrays import Array
from attennkf_ros.core.maths.kinematics import LEGS
from attennkf_ros.offline.replay.recording import Recording
from attennkf_ros.offline.scoring.consistency import VARIANCES, errors_and_variances
from attennkf_ros.offline.trajectory import Trajectory, started_at

MAX_POINTS = 2**16  # ten minutes at 10 ms; it keeps any page under 15 MB
VELOCITY_SPAN_S = 0.05  # shows a noisy reference's velocity better than differences between its frames
BOUND = "3 sigma"


@dataclass(frozen=True)
class Panel:
    key: str  # by which a finding points to it
    title: str
    unit: str
    explanation: str
    curves: dict[str, Array]  # NaN where there is nothing to draw
    is_slow: bool = False  # it changes little within a step, so fewer points will do
    has_lanes: bool = False  # each curve runs from 0 to 1 in a lane of its own


def _shown_reference(reference: Trajectory, odom: Trajectory, known: Array) -> Trajectory:
    """At the estimate's stamps, and laid on it at the first that is known."""
    before, after = (reference.at(odom.t + side * VELOCITY_SPAN_S / 2).position for side in (-1, 1))
    poses = reference.at(odom.t)
    poses = Trajectory(odom.t, poses.position, poses.xyzw, (after - before) / VELOCITY_SPAN_S)
    return started_at(poses, odom.between(odom.t[known.argmax()], np.inf))


def _errors(rows: Array, shown: Trajectory | None, known: Array) -> list[Panel]:
    errors, bounds = np.full((len(rows), len(VARIANCES)), np.nan), 3 * rows[:, output.CORRECTED + VARIANCES] ** 0.5
    # A filter that is starting knows no velocity, and that bound would flatten the rest.
    bounds[rows[:, output.FLAGS].astype(int) & flags.SETTLING > 0, 4:] = np.nan
    if shown:
        errors[known] = errors_and_variances(rows[known], shown)[0]
    meaning = "The band is three published sigmas: while the status is OK, the error should stay inside it. "
    meaning += "A band far above the error is cut off." if shown else "With no reference, the error itself is unknown."

    def panel(name: str, unit: str, columns: slice, scale: float = 1.0) -> Panel:
        error, bound = (scale * np.linalg.norm(each[:, columns], axis=1) for each in (errors, bounds))
        curves = {BOUND: bound} | ({"error": error} if shown else {})
        title = f"{name.title()} {'error' if shown else 'uncertainty'}"
        return Panel(f"{name}_error", title, unit, meaning, curves, is_slow=name != "velocity")

    return [
        panel("horizontal", "m", slice(0, 2)),
        panel("vertical", "m", slice(2, 3)),
        panel("yaw", "deg", slice(3, 4), np.degrees(1)),
        panel("velocity", "m/s", slice(4, 7)),
    ]


def _intervals(stamps_s: Array, t: Array) -> Panel:
    """The extremes since the point before, so that thinning hides no pause."""
    steps_ms, ends = 1000 * np.diff(stamps_s), np.searchsorted(stamps_s, t)
    extremes = {"longest": np.maximum, "shortest": np.minimum}
    curves = {name: np.r_[np.nan, pick.reduceat(steps_ms[: ends[-1]], ends[:-1])] for name, pick in extremes.items()}
    return Panel("intervals", "Time between samples", "ms", "Stamps that are even give one flat line.", curves)


def _feet(run: Recording, rows: Array) -> list[Panel]:
    slip = np.where(rows[:, output.CONTACTS] > 0, rows[:, output.SLIPS], np.nan)
    meaning = (
        "A bar is a foot on the ground (front or rear, right or left). Its height is the slip level, from 0 to 1, "
        "which is averaged where the steps are too many to draw."
    )
    panels = [Panel("feet", "Contact and slip", "", meaning, dict(zip(LEGS, slip.T, strict=True)), has_lanes=True)]
    if len(run.attention) > 1:
        t, weights = run.attention[:, 0], run.attention[:, 1:].T
        curves = {leg: np.interp(rows[:, output.T], t, each) for leg, each in zip(LEGS, weights, strict=True)}
        meaning = (
            "The share of AttenNC's attention on each foot's recent steps. It corrects the filter towards the feet "
            "that it takes to be stuck. The rest of the attention is on leaving the filter as it is."
        )
        panels.append(Panel("attention", "Feet that the network believed", "", meaning, curves, has_lanes=True))
    return panels


def panels_of(run: Recording, reference: Trajectory | None) -> tuple[Array, dict[str, Array], list[Panel]]:
    """Seconds into the log, each trajectory's x and y at those, and the panels."""
    rows = run.rows[:: len(run.rows) // MAX_POINTS + 1]
    raw, odom = (Trajectory.from_estimates(rows, block) for block in (output.RAW, output.CORRECTED))
    known = reference.covers(odom.t, odom.t) if reference else np.zeros(len(rows), bool)
    shown = _shown_reference(reference, odom, known) if reference and known.any() else None
    motion = {}
    for name, each in {"reference": shown, "/odom_raw": raw, "/odom": odom}.items():
        if each:
            x, y, z = each.rotation.apply((0, 0, 1), inverse=True).T
            angles = np.degrees(np.c_[np.arctan2(y, z), np.arctan2(-x, np.hypot(y, z)), each.yaw])
            motion[name] = np.c_[each.position, each.velocity_body[:, :2], angles]
    if shown:
        first = known.argmax()
        motion["reference"][:, 7] -= 360 * np.round((motion["reference"][first, 7] - motion["/odom"][first, 7]) / 360)
        motion["reference"][~known] = np.nan

    def of_each(column: int) -> dict[str, Array]:
        return {name: values[:, column] for name, values in motion.items()}

    def of_axes(vectors: Array) -> dict[str, Array]:
        return dict(zip("xyz", vectors.T, strict=False))

    bias = "The filter's estimate, in the base frame."
    panels = [
        *_errors(rows, shown, known),
        *_feet(run, rows),
        Panel("height", "Height", "m", "Of the base, above the ground at the start.", of_each(2)),
        Panel("forward", "Forward velocity", "m/s", "", of_each(3)),
        Panel("leftward", "Leftward velocity", "m/s", "", of_each(4)),
        Panel("roll", "Roll", "deg", "", of_each(5)),
        Panel("pitch", "Pitch", "deg", "", of_each(6)),
        Panel("yaw", "Yaw", "deg", "", of_each(7), is_slow=True),
        Panel("gyro_bias", "Gyro bias", "rad/s", bias, of_axes(rows[:, output.GYRO_BIAS :]), is_slow=True),
        Panel("accel_bias", "Accelerometer bias", "m/s²", bias, of_axes(rows[:, output.ACCEL_BIAS :]), is_slow=True),
        _intervals(run.stamps_s, odom.t),
        Panel("correction", "Correction", "m", "/odom less /odom_raw.", of_axes(odom.position - raw.position), True),
    ]
    if (rows[rows[:, output.FLAGS] == 0, output.CONFIDENCE] < 1).any() and len(run.attention):
        meaning = "The share of AttenNC's correction that is applied."
        panels.append(Panel("confidence", "Confidence", "", meaning, {"/odom": rows[:, output.CONFIDENCE]}, True))
    return odom.t - run.start_s, {name: values[:, :2] for name, values in motion.items()}, panels
