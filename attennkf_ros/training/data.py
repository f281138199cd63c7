"""Training examples, from simulated episodes seen through many different sensors."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.ndimage import uniform_filter1d

from attennkf_ros.config import Config
from attennkf_ros.core import sample
from attennkf_ros.core.compensator import features
from attennkf_ros.core.compiler.jit import Array
from attennkf_ros.sim import delivery, sensors
from attennkf_ros.sim.episode import Episode
from attennkf_ros.sim.store import load_truth, mirrored
from attennkf_ros.tools.trace import Trace, contact_windows, retimed, trace
from attennkf_ros.tools.trajectory import Trajectory, turned

RATES_HZ = {50: 0.16, 100: 0.07, 200: 0.09, 250: 0.05, 400: 0.2, 500: 0.36, 1000: 0.07}
LATE_SHARE = 0.15  # of views, which are stamped on arrival
CONTACT_FORCE_N = 10.0
TARGETS = 8  # tilt (2), velocity (3) and drift (3), as in the network's output
SPAN = features.WIDTH + TARGETS  # an example's last column: the frame's length in s, or 0 to ignore it
_CONTACTS = [name.endswith("_contact") for name in features.FEATURES]


@dataclass(frozen=True)
class Job:
    folder: Path
    episode: Episode
    views: int
    config: Config


def view(truth: Array, episode: Episode, index: int) -> tuple[Array, Array]:
    """The episode through sensors of its own; odd views are mirrored. Returns the samples and the truth."""
    rng = np.random.default_rng([episode.seed, index, 7])
    truth = mirrored(truth) if index % 2 else truth
    rate_hz = rng.choice(list(RATES_HZ), p=list(RATES_HZ.values()))
    drawn = sensors.draw_sensors(rng, rate_hz, episode.severity, rough=True)
    if rng.random() < 0.15:
        sensors.calibrate(drawn)
    absent = [("dq", "tau", "force"), ("dq", "tau"), ("force",), ()][rng.choice(4, p=[0.35, 0.25, 0.2, 0.2])]
    rows = sample.without(sensors.measure(drawn, truth, rng), *absent)
    if rng.random() < LATE_SHARE:
        rows = retimed(delivery.deliver(rows, delivery.draw_link(rng), rng))
    return rows, truth


def contact_examples(job: Job) -> tuple[Array, Array]:
    """Windows, and whether each foot bears load midway through the interval that the answer will serve."""
    all_windows, all_labels, original = [], [], load_truth(job.folder, job.episode)
    for index in range(job.views):
        rows, truth = view(original, job.episode, index)
        windows, closed = contact_windows(rows, job.config)
        keep = np.random.default_rng([job.episode.seed, index]).permutation(len(windows))[:300]
        ahead_s = max(0.005 - np.median(np.diff(rows[:, sample.T])) / 2, 0)
        instants = np.minimum((rows[closed[keep], sample.T] + ahead_s) * 1000, len(truth) - 1).astype(int)
        all_windows.append(windows[keep].astype("f2"))
        all_labels.append(uniform_filter1d(truth["force"], 9, axis=0)[instants] > CONTACT_FORCE_N)
    return np.concatenate(all_windows), np.concatenate(all_labels)


def label(traced: Trace, reference: Trajectory) -> Array:
    """One row per frame: the features, the filter's true errors in the heading frame, and the span."""
    raw, ticks = traced.raw, traced.frame_ticks
    true = reference.at(raw.t)
    raw_yaw, true_yaw = raw.yaw, true.yaw
    # A frame's velocity correction serves the ticks that follow it.
    velocity = turned(true.velocity_world, -true_yaw) - turned(raw.velocity_world, -raw_yaw)
    velocity = np.diff(velocity.cumsum(axis=0)[ticks], axis=0)[1:] / np.diff(ticks)[1:, None]
    before, now = ticks[:-2], ticks[1:-1]
    span_s = raw.t[now] - raw.t[before]
    drift = turned(true.position[now] - true.position[before], -true_yaw[now])
    drift -= turned(raw.position[now] - raw.position[before], -raw_yaw[now])
    true_up = true.at(raw.t[now]).rotation.apply([0, 0, 1], inverse=True)
    tilt = np.cross(turned(raw.at(raw.t[now]).rotation.apply(true_up), -raw_yaw[now]), [0, 0, 1])
    covered = reference.covers(raw.t[before], raw.t[now]) & (span_s < 0.15)
    covered &= ~reference.has_hole(raw.t[now], raw.t[ticks[2:]])  # the velocity's ticks
    covered &= uniform_filter1d(traced.frames[1:-1, _CONTACTS].sum(1), 25) > 0.01  # not while carried
    columns = traced.frames[1:-1], tilt[:, :2], velocity, drift / span_s[:, None], span_s * covered
    return np.column_stack(columns).astype("f4")


def compensator_examples(job: Job) -> list[Array]:
    original = load_truth(job.folder, job.episode)
    views = (view(original, job.episode, index) for index in range(job.views))
    return [label(trace(rows, job.config), Trajectory.from_truth(truth)) for rows, truth in views]
