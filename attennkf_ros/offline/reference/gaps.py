"""Where a reference says nothing: holes, and poses held while the tracker was lost."""

from dataclasses import replace

import numpy as np

from attennkf_ros.core.arrays import Array
from attennkf_ros.errors import LogError
from attennkf_ros.offline.trajectory import Trajectory

MAX_GAP_S, MAX_GAP_PERIODS = 0.5, 2.5  # a gap within either is interpolated
STANDING_M = 0.05  # more than a standing trunk sways
FASTEST_TURN_RAD_S, LONGEST_FLIP_S = 10.0, 1.0  # the first is several times what a walking robot does
LEAP_SPEEDS = 10  # of the reference's own brisk speed, since its unit may be unknown


def _longest_gap_s(t: Array) -> float:
    return max(MAX_GAP_S, MAX_GAP_PERIODS * float(np.median(np.diff(t))))


def _leaps(reference: Trajectory, firsts: Array, lasts: Array) -> Array:
    """Which runs of one position lie a leap away and a leap back, as when a lost marker is written at the origin."""
    if len(firsts) < 3:
        return np.zeros(len(firsts), bool)
    steps = np.diff(reference.position[firsts], axis=0)
    speeds = np.linalg.norm(steps, axis=1) / (reference.t[firsts[1:]] - reference.t[lasts[:-1]])
    fast = np.r_[True, speeds > LEAP_SPEEDS * np.quantile(speeds, 0.9), True]
    return fast[:-1] & fast[1:] & np.r_[True, (steps[:-1] * steps[1:]).sum(axis=1) < 0, True]


def _flips(reference: Trajectory) -> Array:
    """Which poses lie in a brief spell between jumps of orientation, as when symmetric markers are confused."""
    t, xyzw = reference.t, reference.xyzw
    turn_rad = 2 * np.arccos(np.abs((xyzw[1:] * xyzw[:-1]).sum(axis=1)).clip(max=1))
    jumps = np.flatnonzero(turn_rad > np.maximum(np.pi / 2, FASTEST_TURN_RAD_S * np.diff(t))) + 1
    firsts, stops = np.r_[0, jumps], np.r_[jumps, len(t)]
    brief = t[stops - 1] - t[firsts] < LONGEST_FLIP_S
    return np.repeat(brief & ~brief.all(), stops - firsts)


def without_gaps(reference: Trajectory, estimate: Trajectory | None = None) -> Trajectory:
    """With no leaps, flips or repeats, and holes marked. A repeat stays if `estimate` shows a standing robot."""
    t, longest_s = reference.t, _longest_gap_s(reference.t)
    keep = np.r_[True, np.diff(reference.position, axis=0).any(axis=1)]
    firsts = np.flatnonzero(keep)
    lasts = np.r_[firsts[1:], len(t)] - 1
    if estimate:
        held = t[np.minimum(lasts + 1, len(t) - 1)] - t[firsts] > longest_s
        for first, last in zip(firsts[held], lasts[held], strict=True):
            keep[first + 1 : last + 1] = np.ptp(estimate.at(t[first : last + 1]).position, axis=0).max() < STANDING_M
    keep &= ~np.repeat(_leaps(reference, firsts, lasts), lasts - firsts + 1) & ~_flips(reference)
    # A lone pose between gaps, such as one stamped zero, has no velocity and must not stretch the reference.
    near = np.diff(t[keep]) <= longest_s
    keep[keep] = np.r_[False, near] | np.r_[near, False]
    if keep.sum() < 2:
        raise LogError("the reference holds one position throughout, or nearly; was the marker tracked?")
    kept = Trajectory.from_poses(t[keep], reference.position[keep], reference.xyzw[keep])
    edges = np.r_[t[0], kept.t, t[-1]]
    return replace(kept, holes=np.c_[edges[:-1], edges[1:]][np.diff(edges) > longest_s])
