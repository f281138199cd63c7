"""Where a reference's marker sits on the trunk."""

import numpy as np

from attennkf_ros.core.compiler.jit import Array
from attennkf_ros.tools.trajectory import Trajectory

SPAN_S = 0.08
MAX_POINTS = 4000
NOISE_M = 0.001
PRIOR_M = 0.3
MIN_SIGMAS = 5.0
MAX_UNEXPLAINED = 0.85
ROUNDS = 15


def marker_offset(reference: Trajectory, estimate: Trajectory) -> Array:
    """In the base frame, m; zero along any axis that the walk does not show.

    A marker away from the base is shaken by the trunk's sway. Second differences over a fraction of a stride show
    that, but not the estimate's drift or scale, which the fit therefore leaves alone.
    """
    start, stop = max(reference.t[0], estimate.t[0]) + SPAN_S, min(reference.t[-1], estimate.t[-1]) - SPAN_S
    t = np.arange(start, stop, max(SPAN_S, (stop - start) / MAX_POINTS))
    t = t[reference.covers(t - SPAN_S, t + SPAN_S)]
    if len(t) < 10:
        return np.zeros(3)

    def shake(trajectory: Trajectory) -> tuple[Array, Array]:
        """Second differences of position and of rotation, in the body frame."""
        before, now, after = (trajectory.at(t + side * SPAN_S) for side in (-1, 0, 1))
        to_body = now.rotation.inv()
        turned = sum((to_body * each.rotation).as_matrix() for each in (before, after)) - 2 * np.eye(3)
        return to_body.apply(before.position + after.position - 2 * now.position), turned

    (seen, their_sway), (own, our_sway) = shake(reference), shake(estimate)
    excess, theirs, ours = (seen - own).ravel(), their_sway.reshape(-1, 3), our_sway.reshape(-1, 3)
    offset, prior = np.zeros(3), np.eye(3) * (NOISE_M / PRIOR_M) ** 2
    # Noise in one sway alone would pull the offset towards zero, so the gyro's is the instrument for the reference's.
    for _ in range(ROUNDS):
        misfit = excess - theirs @ offset
        weighted = ours.T / np.hypot(1, misfit / NOISE_M)  # soft L1
        solver = np.linalg.solve(weighted @ theirs + prior, weighted)
        offset = solver @ excess
    if np.abs(misfit).mean() > MAX_UNEXPLAINED * np.abs(excess).mean():
        return np.zeros(3)  # the shake is the estimate's own
    sigma = np.linalg.norm(solver * misfit, axis=1)
    return np.where(np.abs(offset) > MIN_SIGMAS * sigma, offset, 0.0)
