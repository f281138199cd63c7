"""The IMU's mounting and the joints' delay, from the feet that stand.

The fit asks that each stance foot, placed in the world by the reference and the kinematics, stay still but for its
rolling. It does not pass through the filter, so the filter's errors cannot bias it.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.optimize import OptimizeResult, least_squares
from scipy.spatial.transform import Rotation

from attennkf_ros.config import Config
from attennkf_ros.core import sample
from attennkf_ros.core.arrays import Array
from attennkf_ros.core.maths.rotations import matrix_from_rpy
from attennkf_ros.errors import LogError
from attennkf_ros.offline.calibration.parameters import Correction, standard_errors
from attennkf_ros.offline.reference.alignment import Alignment
from attennkf_ros.offline.replay.trace import Legs, contact_logits, trace_legs
from attennkf_ros.offline.trajectory import Trajectory, composed

MIN_STANCES, MAX_STANCES = 40, 1500  # five for each block of the jackknife; more than this only costs time
MIN_STANCE_S, MAX_STANCE_S = 0.1, 1.0  # a shorter one is a bounce, and a longer one is standing
FRACTIONS = np.linspace(0.2, 0.8, 5)  # of each stance: the instants used, clear of landing and lift-off
STANCE_SHIFT = 0.1  # of its length: by this much, force and learned contact can differ on where a stance lies
SMOOTHING_S = 0.004  # two samples at 500 Hz
MAX_LOAD_WEIGHTS = 2.33  # more is an impact
NOISE_M = 0.002  # of a foot's position
# The unknowns. All after DELAY are nuisance parameters: left out, each would pass for tilt or delay.
# They are what is left of the lever arm, the foot's rolling radius, leg compliance, and steady slip.
TILT, DELAY, LEVER_ARM, RADIUS, COMPLIANCE, CREEP = slice(0, 3), 3, slice(4, 7), 7, slice(8, 14), slice(14, 17)
PRIOR_SIGMA = np.r_[[0.1] * 3, 0.03, [0.3] * 3, 0.02, [0.01] * 6, [0.03] * 3]  # rad, s, m, m, m per weight, m/s


class StanceFit(NamedTuple):
    tilt: Correction
    delay: Correction
    to_base: Alignment  # from the aligned reference, which has the IMU's axes, to the legs' own frame


class _Stances:
    """Instants within each stance, and the kinematics around them."""

    def __init__(self, rows: Array, config: Config, traced: Legs, reference: Trajectory, shift: float) -> None:
        feet, force, down, age_s = traced.foot_body, traced.torque_force_n, traced.stance, traced.joint_age_s
        used = np.isfinite(age_s)
        rows, feet, down = rows[used], feet[used] + config.imu_position, down[used]
        t = rows[:, sample.T]
        width = SMOOTHING_S / np.median(np.diff(t))  # or interpolation would favour delays that average the noise
        q = rows[:, sample.SLICES["q"]].reshape(-1, 4, 3)
        self._t = t - age_s[used]
        # By leg, column and time: np.interp would copy a column that is not contiguous on every call.
        self._legs = gaussian_filter1d(np.dstack([feet, q]).transpose(1, 2, 0).copy(), width)

        stances = []
        for leg in range(4):
            edges = np.diff(np.r_[0, down[:, leg], 0].astype(int))
            for start, end in zip(t[edges[:-1] > 0], t[edges[1:] < 0], strict=True):
                if MIN_STANCE_S < end - start < MAX_STANCE_S and reference.covers(start, end):
                    stances.append((start, end, leg))
        if len(stances) < MIN_STANCES:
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
        index = np.searchsorted(t, self.times).clip(max=len(t) - 1)
        self._loads = np.stack([load[index], own[index, self._leg]], 1)
        self._legs_at = lru_cache(maxsize=2)(self._interpolated)  # a Jacobian varies the delay only once

    def _interpolated(self, delay_s: float) -> tuple[Array, Rotation]:
        """Each foot's position and its calf's rotation, in the base frame."""
        legs = np.empty((len(self.times), 6))
        for leg in range(4):
            mine = self._leg == leg
            legs[mine] = np.column_stack([np.interp(self.times[mine] + delay_s, self._t, c) for c in self._legs[leg]])
        return legs[:, :3], composed(*(Rotation.from_rotvec(self._axes[:, k] * legs[:, [3 + k]]) for k in range(3)))

    def residuals(self, x: Array) -> Array:
        """How far each foot seems to move between instants half a stance apart."""
        foot_body, calf_body = self._legs_at(x[DELAY])
        base = composed(self._pose.rotation, Rotation.from_rotvec(-x[TILT]))
        flexed = (x[COMPLIANCE].reshape(2, 3) * self._loads).sum(1)
        foot = self._pose.position + base.apply(foot_body + flexed - x[LEVER_ARM])
        calf = composed(base, calf_body)
        first = np.flatnonzero(np.arange(len(foot)) % len(FRACTIONS) < len(FRACTIONS) - 2)
        second = first + 2
        rolled = x[RADIUS] * np.cross(composed(calf[second], calf[first].inv()).as_rotvec(), [0, 0, 1])
        crept = base[first].apply(x[CREEP]) * (self.times[second] - self.times[first])[:, None]
        return (foot[second] - foot[first] - rolled - crept).ravel() / NOISE_M


def fit_stances(rows: Array, config: Config, reference: Trajectory, vary_stances: bool = True) -> StanceFit:
    """The rows must be retimed, and the reference aligned. `vary_stances` adds to the delay's standard error."""
    legs, guess = trace_legs(rows, config, contact_logits(rows, config)), np.zeros(len(PRIOR_SIGMA))
    guess[RADIUS] = config.foot_radius

    def fitted(shift: float, start: Array, ftol: float) -> OptimizeResult:
        stances = _Stances(rows, config, legs, reference, shift)
        return least_squares(
            lambda x: np.r_[stances.residuals(x), (x - guess) / PRIOR_SIGMA],
            start,
            ftol=ftol,
            loss="soft_l1",
            x_scale=PRIOR_SIGMA,
        )

    fit = fitted(0.0, guess, 1e-5)
    data = slice(0, -len(guess))
    sigma = standard_errors(fit.jac[data], np.clip(fit.fun[data], -3, 3), PRIOR_SIGMA**-2)
    if vary_stances:
        # A foot that lands late or drags mimics a delay alike in every step, so leaving out steps cannot show that.
        others_s = [fitted(shift, fit.x, 1e-3).x[DELAY] for shift in (-STANCE_SHIFT, STANCE_SHIFT)]
        sigma[DELAY] = max(sigma[DELAY], np.std([fit.x[DELAY], *others_s], ddof=1))
    return StanceFit(
        Correction("imu_rpy", fit.x[TILT], sigma[TILT]),
        Correction("joint_delay", fit.x[DELAY], sigma[DELAY]),
        Alignment(0.0, Rotation.from_rotvec(-fit.x[TILT]), fit.x[LEVER_ARM]),
    )
