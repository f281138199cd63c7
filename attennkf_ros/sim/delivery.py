"""The link between the sensors and a driver that stamps each sample when it arrives."""

from dataclasses import dataclass

import numpy as np

from attennkf_ros.core import sample
from attennkf_ros.core.arrays import Array

HANDLING_S = 3e-5  # the driver's time for one sample


@dataclass(frozen=True)
class Link:
    jitter_s: float = 0.0  # mean delay
    burst_s: float = 0.0  # samples are handed over once in this time
    stalls_per_s: float = 0.0
    stall_s: float = 0.0  # mean length
    queue_s: float = np.inf  # what waits longer is lost
    loss_share: float = 0.0


LINKS = {
    "exact": Link(),
    "jitter": Link(jitter_s=0.002),
    "bursts": Link(burst_s=0.016),
    "wifi": Link(jitter_s=0.001, stalls_per_s=1.0, stall_s=0.1, queue_s=0.3, loss_share=0.002),
}


def draw_link(rng: np.random.Generator) -> Link:
    burst_s, stalls_per_s = rng.uniform(0, (0.05, 1.5)) * (rng.random(2) < 0.5)
    return Link(rng.uniform(0, 0.003), burst_s, stalls_per_s, rng.uniform(0.02, 0.1), 0.3, rng.uniform(0, 0.02))


def deliver(rows: Array, link: Link, rng: np.random.Generator) -> Array:
    """The samples that arrive, each stamped with its arrival."""
    if link == Link():
        return rows
    measured = rows[:, sample.T]
    arrival = measured + rng.exponential(link.jitter_s, len(rows))
    for start in rng.uniform(measured[0], measured[-1], rng.poisson(link.stalls_per_s * np.ptp(measured))):
        end = start + rng.exponential(link.stall_s)
        arrival[(arrival > start) & (arrival < end)] = end
    if link.burst_s:
        arrival = np.ceil(arrival / link.burst_s) * link.burst_s
    kept = (arrival - measured < link.queue_s) & (rng.random(len(rows)) >= link.loss_share)
    rows, handling = rows[kept], HANDLING_S * np.arange(kept.sum())
    rows[:, sample.T] = np.maximum.accumulate(arrival[kept] - handling) + handling
    return rows
