"""A slow reference against the log, at its own stamps."""

import numpy as np

from attennkf_ros.core.arrays import Array
from attennkf_ros.offline.trajectory import Trajectory, composed

CLOSE_RESIDUAL = 0.003  # of the turning's power, which a delay of a twentieth of the period would leave
SIGNIFICANT_SIGMAS = 2.0  # of the mean gain, by which a slow reference must fit better to be moved


def _misfits(reference: Trajectory, estimate: Trajectory) -> tuple[Array, Array]:
    """From each pose to the next: the squared difference of the two's rotations, and the squares of both.

    Nothing of the reference is interpolated, so this is fair to one with a pose every few seconds.
    """
    t = reference.t
    known = reference.covers(t[:-1], t[1:]) & estimate.covers(t[:-1], t[1:])
    if not known.any():
        return np.empty(0), np.empty(0)
    theirs, ours = (
        composed(each.at(t[:-1][known]).rotation.inv(), each.at(t[1:][known]).rotation)
        for each in (reference, estimate)
    )
    return composed(theirs.inv(), ours).magnitude() ** 2, theirs.magnitude() ** 2 + ours.magnitude() ** 2


def fits_closely(reference: Trajectory, estimate: Trajectory) -> bool:
    squares, power = _misfits(reference, estimate)
    return bool(squares.sum() < CLOSE_RESIDUAL * power.sum())


def delay_of_keyframes(reference: Trajectory, estimate: Trajectory, guess_s: float) -> float:
    """The match cuts a slow reference's corners, so its delay is only a guess. Zero unless it is significant."""
    reach_s = reference.period_s
    inner = reference.between(estimate.t[0] + guess_s + reach_s, estimate.t[-1] + guess_s - reach_s)
    if len(inner.t) < 3:
        return 0.0
    delays_s = guess_s + np.linspace(-reach_s, reach_s, 201)
    best_s = min(delays_s, key=lambda delay_s: np.sqrt(_misfits(inner.earlier(delay_s), estimate)[0]).sum())
    both = inner.between(estimate.t[0], estimate.t[-1])
    if len(both.t) < max(len(inner.t) / 2, 3):  # as written, it is on another clock
        return float(best_s)
    as_written, moved = (np.sqrt(_misfits(both.earlier(delay_s), estimate)[0]) for delay_s in (0.0, best_s))
    gain = as_written - moved
    return float(best_s) if len(gain) and gain.sum() > SIGNIFICANT_SIGMAS * gain.std() * len(gain) ** 0.5 else 0.0
