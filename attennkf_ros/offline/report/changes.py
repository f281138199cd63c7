"""The one search for a fault that begins in mid-log: the stretch in which a coefficient of a linear fit differs."""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import median_filter

from attennkf_ros.core.arrays import Array

EDGES = 100  # instants that are tried as a stretch's ends; the best pair is then refined
NOISE_S = 1.0  # errors within this are not independent
MIN_BLOCKS = 6  # of that length, to know the noise by
SIGNIFICANT_SIGMAS = 6.0  # thousands of stretches are tried, and real noise has heavy tails
ONE_END = 0.9  # of the gain: a stretch with two ends must explain more than this leaves to one that lasts
SPIKE_S = 2.0  # the neighbourhood in which a spike stands out
SPIKE_RATIO = 2.5  # over the median residual: beyond nearly all Gaussian noise
TINY = 1e-9  # keeps a fit solvable where a regressor is zero throughout


class Change(NamedTuple):
    column: int  # of the design
    start_s: float
    stop_s: float | None  # None if it lasts to the end
    length_s: float  # of the shorter of its two sides
    outside: float  # the coefficient before it, and after
    inside: float
    gain: float  # the fall in the sum of squares


def _best_stretch(totals: Array, cross: Array, inverse: Array, starts: Array, stops: Array) -> tuple[float, int, int]:
    """The gain of one more regressor, with the others refitted, follows from running sums."""
    score, weight = np.moveaxis(totals[stops] - totals[starts, None], -1, 0)
    shared = cross[stops] - cross[starts, None]
    free = weight - np.einsum("abi,ij,abj->ab", shared, inverse, shared)
    gains = np.where((stops > starts[:, None]) & (free > TINY * totals[-1, 1]), score**2 / np.maximum(free, TINY), 0)
    first, last = np.unravel_index(gains.argmax(), gains.shape)
    return float(gains[first, last]), int(starts[first]), int(stops[last])


def _stretch(design: Array, residual: Array, column: int) -> tuple[float, int, int]:
    def running(values: Array) -> Array:
        return np.insert(values.sum(axis=1).cumsum(axis=0), 0, 0, axis=0)

    regressor, count = design[..., [column]], len(design)
    sums = running(regressor * np.dstack([residual, regressor])), running(regressor * design)
    inverse = np.linalg.pinv(np.einsum("nai,naj->ij", design, design))
    step = count // EDGES + 1
    edges, everywhere = np.r_[0:count:step, count], np.arange(count + 1)
    _, start, stop = _best_stretch(*sums, inverse, edges, edges)
    near = (np.unique(np.linspace(at - step, at + step, EDGES).round().clip(0, count)) for at in (start, stop))
    passing = _best_stretch(*sums, inverse, *(each.astype(int) for each in near))
    lasting = _best_stretch(*sums, inverse, everywhere, everywhere[-1:])
    return lasting if lasting[0] >= ONE_END * passing[0] else passing


def _solved(design: Array, observed: Array) -> tuple[Array, Array]:
    """The coefficients and the residuals."""
    x = np.linalg.lstsq(design.reshape(-1, design.shape[-1]), observed.ravel(), rcond=None)[0]
    return x, observed - design @ x


def _without_spikes(t: Array, design: Array, observed: Array) -> tuple[Array, Array]:
    """Weighted down where the residual is far above its neighbours', as when a marker is misread for a moment."""
    size = np.linalg.norm(_solved(design, observed)[1], axis=1) + TINY
    usual = median_filter(size, max(int(SPIKE_S * len(t) / max(np.ptp(t), SPIKE_S)), 3), mode="mirror")
    weights = np.minimum(SPIKE_RATIO * np.maximum(usual, np.median(size)) / size, 1)[:, None]
    return design * weights[..., None], observed * weights


def coefficients(t: Array, design: Array, observed: Array) -> Array:
    return _solved(*_without_spikes(t, design, observed))[0]


def find_changes(
    t: Array, design: Array, observed: Array, columns: int, brief: bool = False, sigmas: float = SIGNIFICANT_SIGMAS
) -> list[Change]:
    """The significant change, if any, in each of the first `columns` coefficients. The best explanation is first.

    A change of under a second or so is found only with `brief`.
    `observed` is instants by axes, and `design` instants by axes by coefficients.
    """
    if not len(t) or len(blocks := np.flatnonzero(np.diff(t // NOISE_S, prepend=-np.inf))) < MIN_BLOCKS:
        return []
    if not brief:
        design, observed = _without_spikes(t, design, observed)
    found, residual = [], _solved(design, observed)[1]
    for column in range(columns):
        gain, start, stop = _stretch(design, residual, column)
        extra = np.zeros(observed.shape)
        extra[start:stop] = design[start:stop, :, column]
        x, left = _solved(np.dstack([design, extra]), observed)
        # The noise as it bears on this coefficient, from whole blocks.
        scores = np.add.reduceat((design[..., column] * left).sum(axis=1), blocks)
        variance = np.square(scores).sum() / max(np.square(design[..., column]).sum(), TINY)
        if gain > sigmas**2 * variance and start:
            stop_s, inside_s = float(t[stop]) if stop < len(t) else None, float(t[stop - 1] - t[start])
            length_s, outside = min(inside_s, float(np.ptp(t)) - inside_s), float(x[column])
            found.append(Change(column, float(t[start]), stop_s, length_s, outside, outside + float(x[-1]), gain))
    return sorted(found, key=lambda change: -change.gain)
