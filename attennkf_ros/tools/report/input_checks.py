"""Faults that spoil a whole log: units, rates, the IMU's mounting, and the joints' signs and order.

The estimator's own checks, which are the live node's, say that something is wrong. To say what, each usual mistake is
undone in turn on a short stretch of the log. The cause is the one whose undoing makes the status OK and the stance feet
still.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from attennkf_ros import status
from attennkf_ros.config import Config
from attennkf_ros.core import flags, output, sample
from attennkf_ros.core.arrays import Array
from attennkf_ros.core.maths.rotations import matrix_from_rpy, rpy_from_matrix
from attennkf_ros.estimator import Estimator
from attennkf_ros.tools.report.finding import Evidence, Finding, Severity, to_set

TRIAL_S, MAX_TRIAL_SAMPLES = 15, 8000  # the estimator names a wrong mounting or sign within seconds
LEAST_JOINT_RATE_HZ = 35.0  # the estimator is made for 50 Hz and more, and a lossy link delivers less than is sent
LEAST_TILT_RAD = np.radians(4)  # a walking trunk is level to within this, on average
MAX_SPEED_M_S = 1.0  # of a stance foot; an estimate that is not OK counts as this
CURED_OK_SHARE, SOUND_OK_SHARE = 0.8, 0.9  # of a trial's samples, of which 3 % go to starting
CLEARLY = 0.8  # of the cost: healthy logs gave at least 0.92, and swapped legs on a Go2 at most 0.68
SAME_SPEED = 1.1  # an undoing that moves the stance feet more than this only hides the fault from the status
MAX_WALKING_RAD_S = 5.0  # no trunk turns this fast for half of a walk
MAX_FAULTS = 4  # three units and one more


@dataclass(frozen=True)
class Mistake:
    kind: str
    text: str
    remedy: str
    undo: Callable[[Array], Array] = np.asarray
    settings: dict[str, Any] = field(default_factory=dict)


def _scaled(columns: slice, factor: Any, rows: Array) -> Array:
    rows = rows.copy()
    rows[:, columns] *= factor
    return rows


def _wrong_unit(what: str, unit: str, needed: str, columns: slice, factor: float) -> Mistake:
    remedy = f"Multiply by {factor:.5g}, in the driver or in the log."
    return Mistake("units", f"{what} in {unit}, where {needed} is needed.", remedy, partial(_scaled, columns, factor))


ACCEL_IN_G = _wrong_unit("The acceleration is", "g", "m/s²", sample.SLICES["accel"], 9.81)
JOINTS_IN_DEGREES = _wrong_unit("The joint angles are", "degrees", "rad", slice(sample.Q, sample.TAU), np.pi / 180)
GYRO_IN_DEGREES = _wrong_unit("The gyro is", "deg/s", "rad/s", sample.SLICES["gyro"], np.pi / 180)
_SIGNS = {
    "hip": [-1, 1, 1] * 4,
    "thigh": [1, -1, 1] * 4,
    "calf": [1, 1, -1] * 4,
    "thigh and calf": [1, -1, -1] * 4,
    "right hip": [-1, 1, 1, 1, 1, 1] * 2,
    "left hip": [1, 1, 1, -1, 1, 1] * 2,
}
_ORDERS = {
    "The left and right legs are swapped.": (1, 0, 3, 2),
    "The front and rear legs are swapped.": (2, 3, 0, 1),
    "The legs come in the order FL, RL, FR, RR.": (2, 0, 3, 1),
}
_TO_SIGNS = "Give the joint angles the signs and zeros of the robot's URDF."
_TO_ORDER = "The leg order must be FR, FL, RR, RL: correct `joint_names`, or the log's columns."
OF_JOINTS = (
    *(
        Mistake(
            "joint_signs",
            f"The {name} angles have the wrong sign.",
            _TO_SIGNS,
            partial(_scaled, sample.JOINT_VALUES, 3 * signs),
        )
        for name, signs in _SIGNS.items()
    ),
    *(Mistake("leg_order", text, _TO_ORDER, partial(sample.legs_reordered, order)) for text, order in _ORDERS.items()),
)


def _mountings(rows: Array, config: Config, with_tilt: bool) -> Iterator[Mistake]:
    """Each quarter turn that puts gravity downwards. A smaller tilt is left to a reference, if there is one."""
    accel = rows[:, sample.SLICES["accel"]]
    accel = accel[np.isfinite(accel).all(axis=1)].sum(axis=0) @ matrix_from_rpy(*config.imu_rpy).T
    quarters = Rotation.create_group("O")
    ups = quarters.apply(accel / max(np.linalg.norm(accel), 1e-9))
    for index in np.argsort(-ups[:, 2])[:4]:
        turn, axis = quarters[int(index)], np.cross(ups[index], (0, 0, 1))
        if np.linalg.norm(axis) > LEAST_TILT_RAD and (with_tilt or turn.magnitude() > 0):
            turn = Rotation.from_rotvec(axis * np.arcsin(np.linalg.norm(axis)) / np.linalg.norm(axis)) * turn
        if turn.magnitude() > 0:
            yield Mistake("imu_rpy", mounting_text(turn), "", settings={"imu_rpy": _rpy(turn, config)})


def _rpy(turn: Rotation, config: Config) -> list[float]:
    """Not as_euler, which warns at a pitch of 90 degrees."""
    rpy = rpy_from_matrix((turn.as_matrix() @ matrix_from_rpy(*config.imu_rpy)).round(9) + 0.0)
    return (np.round(rpy, 4) + 0.0).tolist()


def mounting_text(turn: Rotation) -> str:
    if turn.apply([0, 0, 1])[2] < -0.5:
        return "The IMU is mounted upside down, and `imu_rpy` does not say so."
    angles_deg = np.degrees(np.abs(turn.as_rotvec()))
    how = (
        ("rolled", "pitched", "yawed")[angles_deg.argmax()]
        if np.sort(angles_deg)[1] < angles_deg.max() / 2
        else "turned"
    )
    return f"The IMU is {how} by {np.linalg.norm(angles_deg):.0f}° from what `imu_rpy` says."


def _gyro_ranges(config: Config) -> Iterator[Mistake]:
    for factor, how in ((2.0, "half"), (0.5, "twice")):
        scale = np.clip(np.multiply(factor, config.gyro_scale), 0.5, 2).tolist()
        text = f"The gyro reads about {how} the true rate, as when its range is set wrongly, unless the feet skid."
        yield Mistake("gyro_scale", text, "", settings={"gyro_scale": scale})


class _Trial(NamedTuple):
    ok_share: float
    speed_m_s: float  # of the stance feet, as the estimate has them: zero for a perfect robot
    cost: float


def _try(rows: Array, estimator: Estimator) -> _Trial:
    estimator.reset()
    estimates = estimator.run(rows)
    ok = estimates[:, output.FLAGS].astype(int) & ~flags.SETTLING == 0
    velocity, spin = (estimates[:, None, output.RAW + at :][..., :3] for at in (output.VELOCITY_BODY, output.ANGULAR))
    feet, rates = (estimates[:, at : at + 12].reshape(-1, 4, 3) for at in (output.FOOT_POSITION, output.FOOT_VELOCITY))
    speeds = np.linalg.norm(velocity + np.cross(spin, feet) + rates, axis=2)[estimates[:, output.CONTACTS] > 0]
    speed_m_s = min(float(np.median(speeds)), MAX_SPEED_M_S) if len(speeds) else MAX_SPEED_M_S
    ok_share = ok.sum() / max(len(rows) - estimator.counts.duplicates, 1)
    return _Trial(ok_share, speed_m_s, ok_share * speed_m_s + (1 - ok_share) * MAX_SPEED_M_S)


def _joint_changes(rows: Array) -> tuple[Array, Array]:
    """The whole second in which each sample falls, and how far the joints moved to it."""
    t = rows[:, sample.T]
    seconds = np.cumsum(np.nan_to_num(np.diff(t, prepend=t[0])).clip(0, 1)).astype(int)
    q = rows[:, sample.SLICES["q"]]
    known = np.isfinite(q).all(axis=1)
    moved = np.zeros(len(rows))
    moved[known] = np.abs(np.diff(q[known], axis=0, prepend=q[known][:1])).sum(axis=1)
    return seconds, moved


def _busiest(rows: Array) -> Array:
    seconds, moved = _joint_changes(rows)
    totals = np.bincount(seconds, moved)
    start = np.convolve(totals, np.ones(min(TRIAL_S, len(totals))), "valid").argmax()
    return rows[(seconds >= start) & (seconds < start + TRIAL_S)][:MAX_TRIAL_SAMPLES]


def _slow_joints(rows: Array) -> Finding | None:
    seconds, moved = _joint_changes(rows)
    totals, counts = np.bincount(seconds, moved), np.bincount(seconds, moved > 0)
    walking = totals > max(totals.max() / 2, 1.0)  # rad in a second, over all joints
    if walking.sum() < 3 or (rate_hz := np.median(counts[walking])) >= LEAST_JOINT_RATE_HZ:
        return None
    text = f"The joint angles refresh at only {rate_hz:.0f} Hz, which is too slow to follow a step."
    return Finding("joint_rate", Severity.FATAL, text, "Publish and record them at 50 Hz or more.", 0, 0.0)


def _named_by_the_estimator(estimator: Estimator, samples: int) -> Mistake | None:
    if estimator.dropped.get(status.DROP_CAUSES[flags.JOINTS_IN_DEGREES], 0) > samples / 4:
        return JOINTS_IN_DEGREES
    return ACCEL_IN_G if status.REASONS[flags.ACCEL_IN_G] in estimator.problem else None


def _cause(rows: Array, config: Config, has_reference: bool) -> tuple[Mistake, bool] | None:
    """The next mistake, and whether the trial showed that it is the last."""
    estimator = Estimator(config)
    before = _try(rows, estimator)
    if named := _named_by_the_estimator(estimator, len(rows)):
        return named, False
    mistakes = [GYRO_IN_DEGREES, *OF_JOINTS]
    if before.ok_share < SOUND_OK_SHARE:  # these can slow sliding feet by chance, so the status must suspect something
        mistakes += [*_mountings(rows, config, not has_reference), *_gyro_ranges(config)]
    trials = [
        _try(each.undo(rows), Estimator(replace(config, **each.settings)) if each.settings else estimator)
        for each in mistakes
    ]
    after, mistake = min(zip(trials, mistakes, strict=True), key=lambda pair: pair[0].cost)
    is_better = after.cost < CLEARLY * before.cost and after.speed_m_s < SAME_SPEED * before.speed_m_s
    if is_better and after.ok_share > CURED_OK_SHARE:
        return None if has_reference and mistake.kind == "gyro_scale" else (mistake, True)  # a reference measures it
    if (
        before.ok_share < CURED_OK_SHARE
        and np.nanmedian(np.abs(rows[:, sample.SLICES["gyro"]]).max(axis=1)) > MAX_WALKING_RAD_S
    ):
        return GYRO_IN_DEGREES, False
    return None


def input_findings(evidence: Evidence) -> list[Finding]:
    """All of them, since mending one often uncovers the next."""
    if len(evidence.run.excerpt) < 2:
        return []
    # The network is left out: it costs time, and these faults are the filter's.
    rows, config = _busiest(evidence.run.excerpt), replace(evidence.config, compensate=False, level_floor=False)
    if slow := _slow_joints(rows):
        return [slow]
    found: list[Finding] = []
    while len(found) < MAX_FAULTS and (cause := _cause(rows, config, evidence.is_aligned)):
        mistake, is_cured = cause
        remedy = f"{to_set(mistake.settings)}. {mistake.remedy}".strip() if mistake.settings else mistake.remedy
        charts = {"imu_rpy": ("pitch", "roll"), "gyro_scale": ("yaw",)}.get(mistake.kind, ("feet",))
        found.append(
            Finding(mistake.kind, Severity.FAULT, mistake.text, remedy, 0, 0.0, None, charts, mistake.settings)
        )
        if is_cured:
            break
        rows, config = mistake.undo(rows), replace(config, **mistake.settings)
    return found
