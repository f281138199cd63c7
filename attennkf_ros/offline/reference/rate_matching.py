"""Cross-correlation of a reference's angular rates with the log's, at every delay and under any mount.

The log's rates come from the gyro, so the match holds however badly the feet slip.
"""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import uniform_filter1d
from scipy.signal import correlate, correlation_lags
from scipy.spatial.transform import Rotation

from attennkf_ros.core.arrays import Array
from attennkf_ros.offline.trajectory import Trajectory, increments

STEP_S, MAX_STEPS = 0.01, 200_000  # a tenth of the shorter span; a longer step keeps long logs within seconds
STRIDE_SPAN_S, COURSE_SPAN_S = 0.1, 1.0  # the first shows the gait's sway, the second the corners
MAX_RATE_RAD_S = 3.0  # so that a marker's flip does not outweigh the walk
MIN_OVERLAP_S = 2.0  # a few strides
RESIDUAL_FLOOR = 0.01  # fits closer than this differ only by the grid's rounding


@dataclass(frozen=True)
class Match:
    """One entry for each delay. A residual is near 0 for the same turning, and near 1 for unrelated turning."""

    delay_s: Array
    residual: Array  # under the best mount; infinite where the two overlap too little
    products: Array  # of the reference's rates with the log's, scaled so that residual = 1 - trace(mount.T @ products)

    def residual_under(self, mount: Rotation, index: int) -> float:
        return float(1 + RESIDUAL_FLOOR - (mount.as_matrix() * self.products[index]).sum())

    def mount(self, index: int) -> Rotation:
        """Kabsch's solution. SciPy's warns if the robot turns about one axis only."""
        left, _, right = np.linalg.svd(self.products[index])
        left[:, 2] *= np.linalg.det(left @ right)
        return Rotation.from_matrix(left @ right)

    def refined_delay_s(self, index: int) -> float:
        """The lowest point of a parabola through a dip."""
        near = self.residual[max(index - 1, 0) : index + 2]
        if len(near) < 3 or not np.isfinite(near).all() or near[1] >= min(near[0], near[2]):
            return float(self.delay_s[index])
        steps = (near[0] - near[2]) / (2 * np.diff(near, 2)[0])
        return float(self.delay_s[index] + steps * (self.delay_s[1] - self.delay_s[0]))


def _rates(trajectory: Trajectory, first_s: float, step_s: float, spans_s: tuple[float, float]) -> tuple[Array, Array]:
    """Body rates by instant, band (sway, course) and axis, and whether each instant is known."""
    t = first_s + step_s * np.arange(np.ptp(trajectory.t) // step_s + 1)
    known = trajectory.covers(t - max(spans_s) / 2, t + max(spans_s) / 2)
    fast = increments(trajectory, t - spans_s[0] / 2, spans_s[0])[0]
    # An average, since a rotation vector over the longer span would wrap in a fast turn.
    rates = np.stack([fast, uniform_filter1d(fast, round(spans_s[1] / step_s) // 2 * 2 + 1, axis=0)], axis=1)
    rates /= np.maximum(np.linalg.norm(rates, axis=2, keepdims=True) / MAX_RATE_RAD_S, 1)
    rates[:, 0] -= rates[:, 1]
    return rates * known[:, None, None], known.astype(float)


def match_rates(reference: Trajectory, estimate: Trajectory, clock_slack_s: float, with_sway: bool = True) -> Match:
    """Delays beyond `clock_slack_s` count only if they overlap half of the shorter of the two."""
    step_s = max(STEP_S, float(np.ptp(reference.t) + np.ptp(estimate.t)) / MAX_STEPS)
    period_s = max(reference.period_s, 2 * step_s)
    spans_s = max(STRIDE_SPAN_S, 2 * period_s), max(COURSE_SPAN_S, 2 * period_s)
    # One grid for both, so that a reference on the log's clock is tried at exactly no delay.
    offset_s = step_s * round((reference.t[0] - estimate.t[0]) / step_s)
    theirs, they_know = _rates(reference, estimate.t[0] + offset_s, step_s, spans_s)
    ours, we_know = _rates(estimate, estimate.t[0], step_s, spans_s)

    # Sway tells the instant and the handedness, so corners must not drown it.
    sway, course = np.square(ours).sum((0, 2)) + 1e-9
    weights = np.array([[1.0], [min((sway / course) ** 0.5, 1.0)]] if with_sway else [[0.0], [1.0]])
    theirs, ours = theirs * weights, ours * weights

    def summed(first: Array, second: Array) -> Array:
        return correlate(first, second, method="fft")

    delay_s = offset_s + step_s * correlation_lags(len(theirs), len(ours))
    overlap_s = step_s * summed(they_know, we_know)
    needed_s = (np.abs(delay_s) > clock_slack_s) * step_s * min(they_know.sum(), we_know.sum()) / 2
    power = summed(np.square(theirs).sum((1, 2)), we_know) + summed(they_know, np.square(ours).sum((1, 2)))
    products = np.zeros((len(delay_s), 3, 3))
    for band, i, j in np.ndindex(2, 3, 3):
        products[:, i, j] += 2 * summed(theirs[:, band, i], ours[:, band, j]) / np.maximum(power, 1e-6)
    # Kabsch's solution: the best rotation gathers the singular values, less the smallest if it would have to mirror.
    singular = np.linalg.svd(products, compute_uv=False)
    singular[:, 2] *= np.sign(np.linalg.det(products))
    residual = 1 + RESIDUAL_FLOOR - singular.sum(1)
    return Match(delay_s, np.where(overlap_s >= np.maximum(needed_s, MIN_OVERLAP_S), residual, np.inf), products)
