"""Training examples, from simulated episodes seen through many different sensors."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.ndimage import uniform_filter1d

from attennkf_ros.config import Config
from attennkf_ros.core import sample
from attennkf_ros.core.arrays import Array
from attennkf_ros.core.compensator import answer, features
from attennkf_ros.offline.replay.trace import Trace, contact_windows, retimed, sole_paths, trace, trace_legs
from attennkf_ros.offline.trajectory import Trajectory, turned
from attennkf_ros.sim import delivery, sensors
from attennkf_ros.sim.episode import Episode
from attennkf_ros.sim.robots import ROBOTS
from attennkf_ros.sim.store import load_truth, mirrored
from attennkf_ros.sim.terrain import FIRM_TERRAINS

# Shares of the views; 500 Hz and 50 Hz are the commonest among Unitree's drivers.
RATES_HZ = {50: 0.16, 100: 0.07, 200: 0.09, 250: 0.05, 400: 0.2, 500: 0.36, 1000: 0.07}
IDEAL_SHARE = 0.2  # of views, whose sensors have noise and no other error
LATE_SHARE = 0.15  # of views, which are stamped on arrival
CONTACT_FORCE_N = 10.0  # under a tenth of a Go1's weight
CONTACT_WINDOWS = 600  # of each view
HANDLED_WEIGHT = 3  # times as many if the robot is lifted
STIFF_M = 0.005  # of a foot's motion within a window
MAX_OWN_SCALE = 0.1  # a larger share is slip
SLIP_SPAN_S = 0.025  # a little over one window
SLIP_INSTANTS = 15  # of the truth, over which a frame's slip is averaged
TARGETS = (
    answer.VELOCITY_SIGMA
)  # the errors, as in an answer. Tilt is not taught: a decoder gains nothing on other gaits.
SLIPS = features.WIDTH + TARGETS  # where the four soles' true speeds start, m/s at size 1; negative if unknown
SPAN = SLIPS + 4  # an example's last column: the frame's length in s, or 0 to ignore it
_VELOCITY = features.FEATURES.index("velocity_x")
_CONTACTS = [name.endswith("_contact") for name in features.FEATURES]


@dataclass(frozen=True)
class Job:
    folder: Path
    episode: Episode
    views: int
    config: Config


@dataclass(frozen=True)
class View:
    """An episode through sensors of its own."""

    rows: Array
    reference: Trajectory
    force_n: Array  # on each foot at each of the reference's instants, for a robot of the nominal mass
    slip_m_s: Array  # of each sole, likewise, at size 1
    config: Config


def draw_absent(rng: np.random.Generator) -> tuple[str, ...]:
    """The inputs that a driver does not give."""
    return [("dq", "tau", "force"), ("dq", "tau"), ("force",), ()][rng.choice(4, p=[0.35, 0.25, 0.2, 0.2])]


def view(truth: Array, episode: Episode, index: int, config: Config) -> View:
    """Odd views are mirrored."""
    rng, robot = np.random.default_rng([episode.seed, index, 7]), ROBOTS[episode.robot]
    truth = mirrored(truth) if index % 2 else truth
    rate_hz = int(rng.choice(list(RATES_HZ), p=list(RATES_HZ.values())))
    drawn = sensors.draw_sensors(rng, rate_hz, episode.severity, True, robot)
    if rng.random() < IDEAL_SHARE:
        drawn = sensors.ideal_sensors(rng, rate_hz, robot)
    elif rng.random() < 0.15:
        sensors.calibrate(drawn)
    absent = draw_absent(rng)
    rows = sample.without(robot.enlarged(sensors.measure(drawn, truth, rng)), *absent)
    if rng.random() < LATE_SHARE:
        rows = retimed(delivery.deliver(rows, delivery.draw_link(rng), rng))
    return View(rows, Trajectory.from_truth(truth, robot.size), truth["force"], truth["slip"], robot.config(config))


def views(job: Job) -> Iterator[View]:
    truth = load_truth(job.folder, job.episode)
    return (view(truth, job.episode, index, job.config) for index in range(job.views))


def _sole_speeds(seen: View, t: Array) -> Array:
    """How fast the joints show each sole to slide, and then to sink or rise, at these instants; m/s at size 1."""
    legs = trace_legs(seen.rows, seen.config, np.zeros((0, 3, 4), "f4"))
    known_t, paths = sole_paths(seen.rows, legs, seen.config, seen.reference)
    before, after = (
        np.column_stack([np.interp(t + side * SLIP_SPAN_S / 2, known_t, path) for path in paths.reshape(-1, 12).T])
        for side in (-1, 1)
    )
    x, y, z = (after - before).reshape(-1, 4, 3).T / (SLIP_SPAN_S * math.sqrt(seen.config.size))
    return np.minimum(np.vstack([np.hypot(x, y), np.abs(z)]).T, 1.0)


def contact_examples(job: Job) -> tuple[Array, Array]:
    """Windows; and each foot's contact and speeds midway through the interval that the answer will serve."""
    all_windows, all_labels = [], []
    for index, seen in enumerate(views(job)):
        windows, closed = contact_windows(seen.rows, seen.config)
        t = seen.rows[closed, sample.T] + max(0.005 - np.median(np.diff(seen.rows[:, sample.T])) / 2, 0)
        instants = np.minimum(np.searchsorted(seen.reference.t, t), len(seen.force_n) - 1)
        down = uniform_filter1d(seen.force_n, 9, axis=0)[instants] > CONTACT_FORCE_N
        # Stiff legs look the same in the air as on the ground, so those windows would only lower its confidence.
        known = np.flatnonzero(down.any(1) | (np.ptp(windows[..., :3], axis=2).max((1, 2)) > STIFF_M))
        count = CONTACT_WINDOWS * (HANDLED_WEIGHT if job.episode.scene else 1)
        keep = np.random.default_rng([job.episode.seed, index]).permutation(known)[:count]
        all_windows.append(windows[keep].astype("f2"))
        all_labels.append(np.hstack([down[keep], _sole_speeds(seen, t[keep])]).astype("f4"))
    return np.concatenate(all_windows), np.concatenate(all_labels)


def label(traced: Trace, reference: Trajectory, size: float, slip_m_s: Array | None = None) -> Array:
    """One row per frame: the features, the filter's true errors in the heading frame at size 1, slip, and the span."""
    raw, ticks = traced.raw, traced.frame_ticks
    true = reference.at(raw.t)
    raw_yaw, true_yaw = raw.yaw, true.yaw
    before, now = ticks[:-2], ticks[1:-1]
    velocity = turned(true.velocity_world[now], -true_yaw[now]) - turned(raw.velocity_world[now], -raw_yaw[now])
    span_s = raw.t[now] - raw.t[before]
    drift = turned(true.position[now] - true.position[before], -true_yaw[now])
    drift -= turned(raw.position[now] - raw.position[before], -raw_yaw[now])
    covered = reference.covers(raw.t[before], raw.t[now]) & (span_s < 0.15)
    covered &= ~reference.has_hole(raw.t[now], raw.t[ticks[2:]])
    covered &= uniform_filter1d(traced.frames[1:-1, _CONTACTS].sum(1), 25) > 0.01  # not while carried
    speeds = np.hstack([velocity, drift / span_s[:, None]]) / math.sqrt(size)
    slips = np.full((len(now), 4), -1.0)
    if slip_m_s is not None:
        instants = np.minimum(np.searchsorted(reference.t, raw.t[now] - span_s / 2), len(slip_m_s) - 1)
        slips = uniform_filter1d(slip_m_s, SLIP_INSTANTS, axis=0)[instants]
    columns = traced.frames[1:-1], np.zeros((len(now), answer.VELOCITY)), speeds, slips, span_s * covered
    return np.column_stack(columns).astype("f4")


def _planar(example: Array, column: int) -> Array:
    return example[:, column] + 1j * example[:, column + 1]


def own_scale(example: Array) -> complex:
    """The share of the velocity that best explains the horizontal drift: along it, and (imaginary) to its left."""
    velocity = _planar(example, _VELOCITY)
    weight = velocity.conj() * example[:, SPAN]
    return (weight * _planar(example, features.WIDTH + answer.DRIFT)).sum() / ((weight * velocity).sum().real + 1e-9)


def without_own_scale(example: Array) -> Array:
    """For a walk on firm ground: leave out of the labels the error that is a fixed share of the velocity.

    That comes from the robot's feet and mounting, and no sensor shows it. A network that is asked for it favours the
    phases of stance that happen to cancel it in the simulator, and changes the scale of real robots at random.
    """
    example, share = example.copy(), own_scale(example)
    own = _planar(example, _VELOCITY) * share / max(abs(share) / MAX_OWN_SCALE, 1.0)
    for column in features.WIDTH + np.array([answer.VELOCITY, answer.DRIFT]):
        example[:, column : column + 2] -= np.column_stack([own.real, own.imag])
    return example


def compensator_examples(job: Job) -> list[Array]:
    examples = [label(trace(v.rows, v.config), v.reference, v.config.size, v.slip_m_s) for v in views(job)]
    return list(map(without_own_scale, examples)) if job.episode.terrain in FIRM_TERRAINS else examples
