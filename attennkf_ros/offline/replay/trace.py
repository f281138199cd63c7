"""Whole logs through the core's offline loops, for calibration, tuning and training data."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from attennkf_ros.config import Config
from attennkf_ros.core import sample, whole_log
from attennkf_ros.core.arrays import Array
from attennkf_ros.core.compensator import features
from attennkf_ros.core.filter import contact
from attennkf_ros.estimator import new_states
from attennkf_ros.networks.models import contact_network
from attennkf_ros.offline.trajectory import Trajectory

VOTES_PER_LOGIT = 0.25  # so that contact_threshold also moves the threshold on force, whose vote is about 1
LEAST_AGREEMENT = 0.65  # of a working force sensor with the estimator, in stance and in swing


@dataclass(frozen=True)
class Trace:
    raw: Trajectory
    frames: Array  # AttenNC's inputs
    frame_ticks: Array  # the index into `raw` at which each was closed


@dataclass(frozen=True)
class Legs:
    """For each sample."""

    foot_body: Array
    calf_turn_body: Array  # since the joints were last fresh
    torque_force_n: Array
    down: Array  # by a threshold on force where there is force
    stance: Array  # the same, but as the estimator decides for a foot whose force does not follow the steps
    joint_age_s: Array  # NaN unless the joints are fresh


def retimed(rows: Array, config: Config | None = None) -> Array:
    """The samples, stamped with when they were measured: for fits that compare them with a reference's instants."""
    rows, lags_s = rows.copy(), np.empty(len(rows))
    whole_log.find_lags(new_states(config or Config()), rows, lags_s)
    rows[:, [sample.T, sample.JOINT_T]] -= lags_s[:, None]
    return rows


def contact_windows(rows: Array, config: Config) -> tuple[Array, Array]:
    """The contact network's inputs, and the row at which each was closed."""
    windows, closed_at = np.empty((len(rows), 4, contact.WINDOW, contact.WIDTH), "f4"), np.empty(len(rows), "i8")
    count = whole_log.find_windows(new_states(config), rows, windows, closed_at)
    return windows[:count], closed_at[:count]


def contact_logits(rows: Array, config: Config) -> Array:
    """The contact network's answers, window by 3 by leg: the logit, then the sliding and sinking that it expects."""
    windows, _ = contact_windows(rows, config)
    window, answer = np.zeros(windows.shape[1:], "f4"), np.zeros((3, 4), "f4")
    logits = np.empty((len(windows), *answer.shape), "f4")
    network = contact_network(config, window, answer[0], answer[1:])
    for i, each in enumerate(windows):
        window[:] = each
        network.run()
        logits[i] = answer
    return logits


def motion_trajectory(motion: Array) -> Trajectory:
    t, position, xyzw, velocity = np.split(motion, [1, 4, 8], axis=1)
    return Trajectory(t[:, 0], position, xyzw, velocity)


def trace(rows: Array, config: Config, logits: Array | None = None) -> Trace:
    motion, frames = np.empty((len(rows), len(whole_log.MOTION))), np.empty((len(rows), features.WIDTH), "f4")
    logits, ticks = contact_logits(rows, config) if logits is None else logits, np.empty(len(rows), "i8")
    states = new_states(config)
    states["window"]["legacy"]["wanted"] = True
    count, closed = whole_log.run_filter(states, rows, logits, motion, frames, ticks)
    return Trace(motion_trajectory(motion[:count]), frames[:closed].copy(), ticks[:closed].copy())


def trace_legs(rows: Array, config: Config, logits: Array) -> Legs:
    found: Any = np.zeros(len(rows), whole_log.LegsSample.dtype)
    whole_log.find_legs(new_states(config), rows, logits, found)
    votes, threshold = found["force_vote"], np.log(config.contact_threshold / (1 - config.contact_threshold))
    decided, by_force = found["down"] > 0, votes > VOTES_PER_LOGIT * threshold
    # A dead, stuck or swapped sensor disagrees with the estimator in stance, in swing or in both.
    sides = np.array([~decided, decided]) & ~np.isnan(votes)
    follows = ((sides & (by_force == decided)).sum(1) >= LEAST_AGREEMENT * sides.sum(1)).all(0)
    down = np.where(np.isnan(votes), decided, by_force)
    kinematics = found["foot_body"], found["calf_turn_body"], found["torque_force_n"]
    return Legs(*kinematics, down, np.where(follows, down, decided), found["joint_age_s"])


def sole_paths(rows: Array, legs: Legs, config: Config, reference: Trajectory) -> tuple[Array, Array]:
    """The instants of fresh joints, and where they and the reference put each foot, less its rolling, in the world.

    A foot that neither slips nor gives stands still in this.
    """
    fresh = np.isfinite(legs.joint_age_s)
    true = reference.at(rows[fresh, sample.T] - legs.joint_age_s[fresh])
    rotation = true.rotation
    to_world = rotation.as_matrix().transpose(0, 2, 1)
    turns = legs.calf_turn_body[fresh] @ to_world
    turns[1:] += (rotation[1:] * rotation[:-1].inv()).as_rotvec()[:, None]
    centres = true.position[:, None] + (legs.foot_body[fresh] + config.imu_position) @ to_world
    return true.t, centres - config.foot_radius * np.cross(turns.cumsum(axis=0), (0, 0, 1))
