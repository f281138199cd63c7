"""Where a reference says nothing: holes, and poses held while the tracker was lost."""

from dataclasses import replace

import numpy as np

from attennkf_ros.core.compiler.jit import Array
from attennkf_ros.errors import LogError
from attennkf_ros.tools.trajectory import Trajectory

MAX_GAP_S, MAX_GAP_PERIODS = 0.5, 2.5  # a gap within either is interpolated
STANDING_M = 0.05


def _longest_gap_s(t: Array) -> float:
    return max(MAX_GAP_S, MAX_GAP_PERIODS * float(np.median(np.diff(t))))


def without_gaps(reference: Trajectory, estimate: Trajectory | None = None) -> Trajectory:
    """With repeated positions dropped and holes marked. A repeat stays if `estimate` shows that the robot stood."""
    t, longest_s = reference.t, _longest_gap_s(reference.t)
    keep = np.r_[True, np.diff(reference.position, axis=0).any(axis=1)]
    firsts = np.flatnonzero(keep)
    lasts = np.r_[firsts[1:], len(t)] - 1
    if estimate:
        held = t[np.minimum(lasts + 1, len(t) - 1)] - t[firsts] > longest_s
        for first, last in zip(firsts[held], lasts[held], strict=True):
            keep[first + 1 : last + 1] = np.ptp(estimate.at(t[first : last + 1]).position, axis=0).max() < STANDING_M
    # A lone pose between gaps, such as one stamped zero, has no velocity and must not stretch the reference.
    near = np.diff(t[keep]) <= longest_s
    keep[keep] = np.r_[False, near] | np.r_[near, False]
    if keep.sum() < 2:
        raise LogError("the reference holds one position throughout, or nearly; was the marker tracked?")
    kept = Trajectory.from_poses(t[keep], reference.position[keep], reference.xyzw[keep])
    edges = np.r_[t[0], kept.t, t[-1]]
    return replace(kept, holes=np.c_[edges[:-1], edges[1:]][np.diff(edges) > longest_s])
