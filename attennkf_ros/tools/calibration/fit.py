"""Fitting a robot's own constants to a walk with a reference.

The fit asks that each stance foot, placed in the world by the reference and the kinematics, stay still
but for its rolling. It does not pass through the filter, so the filter's habits cannot bias it.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.optimize import OptimizeResult, least_squares
from scipy.spatial.transform import Rotation

from attennkf_ros.config import Config
from attennkf_ros.core import sample
from attennkf_ros.core.compiler.jit import Array
from attennkf_ros.core.maths.rotations import matrix_from_rpy
from attennkf_ros.errors import LogError
from attennkf_ros.tools.reference.check import check_against_samples
from attennkf_ros.tools.reference.loading import Alignment, align, increments
from attennkf_ros.tools.replay.trace import Legs, contact_logits, retimed, trace, trace_legs
from attennkf_ros.tools.trajectory import Trajectory, composed, refuse_clock_leap, remounted

BLOCKS = 8  # errors are judged by leaving out one stretch of the walk at a time
MAX_STANCES = 1500
MAX_LOAD_WEIGHTS = 2.33  # more is an impact
FRACTIONS = np.linspace(0.2, 0.8, 5)  # of each stance
STANCE_DOUBT = 0.1  # of its length: by this much, force and learned contact can differ on where a stance lies
# The unknowns. GIVE and CREEP soak up leg flex and steady slip, which would otherwise pass for tilt or delay.
TILT, MARKER, RADIUS, DELAY, GIVE, CREEP = slice(0, 3), slice(3, 6), 6, 7, slice(8, 14), slice(14, 17)
PRIOR_SIGMA = np.r_[[0.1] * 3, [0.3] * 3, 0.02, 0.03, [0.01] * 6, [0.03] * 3]
NOISE_M, NOISE_RAD_S = 0.002, 0.02
# A value counts as observed when its standard error is below this.
ENOUGH = {"foot_radius": 0.0015, "joint_delay": 0.0015, "imu_rpy": np.radians(0.25), "gyro_scale": 0.003}


@dataclass(frozen=True)
class Calibration:
    settings: dict[str, Any]  # what was observed
    notes: list[str]
    alignment: Alignment
    base: Trajectory  # the reference, on the log's clock and at the base


class _Stances:
    """Instants within each stance, and the kinematics around them."""

    def __init__(
        self, rows: Array, config: Config, traced: Legs, reference: Trajectory, until_t: float, shift: float
    ) -> None:
        feet, force, down, age_s = traced.foot_body, traced.torque_force_n, traced.stance, traced.joint_age_s
        used = np.isfinite(age_s)
        rows, feet, down = rows[used], feet[used] + config.imu_position, down[used]
        t = rows[:, sample.T]
        width = 0.004 / np.median(np.diff(t))  # or interpolation would favour delays that average the noise
        q = rows[:, sample.SLICES["q"]].reshape(-1, 4, 3)
        self._t = t - age_s[used]
        # By leg, column and time: np.interp would copy a column that is not contiguous on every call.
        self._legs = gaussian_filter1d(np.dstack([feet, q]).transpose(1, 2, 0).copy(), width)

        stances = []
        for leg in range(4):
            edges = np.diff(np.r_[0, down[:, leg], 0].astype(int))
            for start, end in zip(t[edges[:-1] > 0], t[edges[1:] < 0], strict=True):
                if 0.1 < end - start < 1.0 and end < until_t and reference.covers(start, end):
                    stances.append((start, end, leg))
        if len(stances) < 40:
            raise LogError(f"only {len(stances)} steps overlap the reference; walk for at least 30 s")
        starts, ends, legs = np.array(sorted(stances)[:: len(stances) // MAX_STANCES + 1]).T
        self.times = (starts[:, None] + np.outer(ends - starts, FRACTIONS + shift)).ravel()
        self._leg = np.repeat(legs.astype(int), len(FRACTIONS))
        self._axes = np.array([leg.axes for leg in config.legs])[self._leg]
        self._pose = reference.at(self.times)
        accel = gaussian_filter1d(
            rows[:, sample.SLICES["accel"]] @ matrix_from_rpy(*config.imu_rpy).T, 2 * width, axis=0
        )
        load = accel / 9.81 / np.maximum(gaussian_filter1d(down.sum(1).astype(float), 2 * width), 1)[:, None]
        # Two guesses at each foot's load, in robot weights: its share of the trunk's, and its own from torque.
        own = np.nan_to_num(force[used]) / (9.81 * config.mass)
        own = gaussian_filter1d(own.clip(-MAX_LOAD_WEIGHTS, MAX_LOAD_WEIGHTS), 2 * width, axis=0)
        index = np.searchsorted(t, self.times)
        self._loads = np.stack([load[index], own[index, self._leg]], 1)

    def misfit(self, x: Array) -> Array:
        """How far each foot seems to move between instants half a stance apart."""
        legs = np.empty((len(self.times), 6))
        for leg in range(4):
            mine = self._leg == leg
            legs[mine] = np.column_stack([np.interp(self.times[mine] + x[DELAY], self._t, c) for c in self._legs[leg]])
        base = composed(self._pose.rotation, Rotation.from_rotvec(-x[TILT]))
        foot = self._pose.position + base.apply(legs[:, :3] - x[MARKER] + (x[GIVE].reshape(2, 3) * self._loads).sum(1))
        hip, thigh, knee = (Rotation.from_rotvec(self._axes[:, k] * legs[:, [3 + k]]) for k in range(3))
        calf = composed(base, hip, thigh, knee)
        first = np.flatnonzero(np.arange(len(foot)) % len(FRACTIONS) < len(FRACTIONS) - 2)
        second = first + 2
        rolled = x[RADIUS] * np.cross(composed(calf[second], calf[first].inv()).as_rotvec(), [0, 0, 1])
        crept = base[first].apply(x[CREEP]) * (self.times[second] - self.times[first])[:, None]
        return (foot[second] - foot[first] - rolled - crept).ravel() / NOISE_M


def _standard_errors(jacobian: Array, residual: Array, prior: Array) -> Array:
    """The larger of the jackknife's and the textbook's."""
    information = jacobian.T @ jacobian + np.diag(prior)
    shifts = [
        np.linalg.solve(information - j.T @ j, j.T @ r)
        for j, r in zip(np.array_split(jacobian, BLOCKS), np.array_split(residual, BLOCKS), strict=True)
    ]
    textbook = np.diag(np.linalg.inv(information)) * max(residual.var(), 0.1)
    return np.sqrt(np.maximum((BLOCKS - 1) * np.var(shifts, axis=0), textbook))


def _gyro_scale(reference: Trajectory, raw: Trajectory, config: Config, until_t: float) -> tuple[Array, Array]:
    t = np.arange(max(reference.t[0], raw.t[0]) + 1, until_t - 0.3, 0.13)
    t = t[reference.covers(t, t + 0.3)]
    to_imu = matrix_from_rpy(*config.imu_rpy)
    seen, measured = (increments(trajectory, t, 0.3)[0] @ to_imu / NOISE_RAD_S for trajectory in (reference, raw))
    scale = (seen * measured).sum(0) / np.square(measured).sum(0)
    errors = [
        _standard_errors(measured[:, [k]], (seen - scale * measured)[:, k], np.full(1, 1e-9))[0] for k in range(3)
    ]
    # Gravity corrects roll and pitch, so only the axis nearest the vertical shows the gyro's own scale.
    return scale, np.where(np.abs(to_imu[2]) > 0.9, errors, np.inf)


def calibrate(
    rows: Array, reference: Trajectory, config: Config, fit_share: float = 1.0, name: str = ""
) -> Calibration:
    """Fit on the first `fit_share` of the time that the log and the reference share."""
    as_logged, rows = rows, retimed(rows, config)
    logits = contact_logits(rows, config)
    raw = trace(rows, config, logits).raw
    refuse_clock_leap(raw.t)
    reference, reading = check_against_samples(reference, as_logged, config, name)
    if len(raw.t) < 2:
        raise LogError("the log gives no estimate; `attennkf replay` will say why")
    if (np.diff(raw.t) <= 0).any():
        raise LogError("the log's clock steps back, so it cannot be matched to a reference")
    alignment = align(reference, raw)
    reference = remounted(alignment.on_log_clock(reference), alignment.mount, np.zeros(3))
    start, stop = max(reference.t[0], raw.t[0]), min(reference.t[-1], raw.t[-1])
    until_t = start + fit_share * (stop - start)
    traced, guess = trace_legs(rows, config, logits), np.zeros(len(PRIOR_SIGMA))
    guess[RADIUS] = config.foot_radius

    def fitted(shift: float, start: Array, ftol: float) -> OptimizeResult:
        stances = _Stances(rows, config, traced, reference, until_t, shift)
        return least_squares(
            lambda x: np.r_[stances.misfit(x), (x - guess) / PRIOR_SIGMA],
            start,
            ftol=ftol,
            loss="soft_l1",
            x_scale=PRIOR_SIGMA,
        )

    fit = fitted(0.0, guess, 1e-6)
    shifted = [fitted(shift, fit.x, 1e-4) for shift in (-STANCE_DOUBT, STANCE_DOUBT)]
    x, data = fit.x, slice(0, -len(guess))
    error = _standard_errors(fit.jac[data], np.clip(fit.fun[data], -3, 3), PRIOR_SIGMA**-2)
    # A foot that lands late or drags mimics a delay alike in every step, so leaving out steps cannot show that.
    error[DELAY] = max(error[DELAY], np.std([each.x[DELAY] for each in (fit, *shifted)], ddof=1))
    scale, scale_error = _gyro_scale(reference, raw, config, until_t)

    tilt = Rotation.from_rotvec(np.where(error[TILT] < ENOUGH["imu_rpy"], x[TILT], 0))
    found = {
        "foot_radius": (max(x[RADIUS], 0.0), error[RADIUS]),
        "joint_delay": (np.clip(config.joint_delay + x[DELAY], -0.05, 0.05), error[DELAY]),
        "imu_rpy": ((tilt * Rotation.from_euler("xyz", config.imu_rpy)).as_euler("xyz"), error[TILT]),
        "gyro_scale": (np.where(scale_error < ENOUGH["gyro_scale"], scale, 1) * config.gyro_scale, scale_error),
    }
    settings, notes = {}, []
    enough = ENOUGH | {"joint_delay": max(ENOUGH["joint_delay"], abs(x[DELAY]) / 2)}  # a large one is plain even so
    for setting, (value, sigma) in found.items():
        observed = np.atleast_1d(sigma < enough[setting])
        unseen = ", ".join(axis for axis, seen in zip("xyz", observed, strict=False) if not seen)
        if observed.any():
            settings[setting] = np.round(value, 5).tolist()
            left = f"; not observable about {unseen}, which is left as it was" * bool(unseen)
            notes.append(
                f"{setting}: {settings[setting]} (standard error {np.max(np.atleast_1d(sigma)[observed]):.2g}){left}"
            )
        else:
            rough = "" if np.ndim(value) else f"; the fit gave {value:.4f} (standard error {sigma:.2g})"
            notes.append(f"{setting}: not observable from this walk, so left as it was{rough}")
    notes.append("imu_position: not fitted; measure it")
    base = remounted(reference, Rotation.from_rotvec(-x[TILT]), x[MARKER])
    delay_s = reading.delay_s + alignment.delay_s
    mount = reading.mount * alignment.mount * Rotation.from_rotvec(-x[TILT])
    where = f"at {x[MARKER].round(3)} m, roll, pitch and yaw {mount.inv().as_euler('xyz', degrees=True).round(2)} deg"
    notes.insert(0, f"reference: {1000 * delay_s:.1f} ms late, mounted {where}")
    return Calibration(settings, notes, Alignment(delay_s, mount), base)
