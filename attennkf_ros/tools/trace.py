"""The estimator's own compiled steps, looped without Python, for tuning and for training data.

Contact does not depend on the filter, so its network runs once per log however many filters follow.
"""

from dataclasses import dataclass

import numpy as np

from attennkf_ros import estimate
from attennkf_ros.config import Config
from attennkf_ros.core import sample
from attennkf_ros.core import step as tick
from attennkf_ros.core.compensator import features
from attennkf_ros.core.compiler.jit import Array, entry, kernel
from attennkf_ros.core.filter import contact
from attennkf_ros.core.intake import guard
from attennkf_ros.estimator import new_state
from attennkf_ros.networks.models import contact_network
from attennkf_ros.tools.trajectory import Trajectory

_MOTION = np.r_[estimate.T, estimate.RAW : estimate.RAW + 7, estimate.RAW + estimate.VELOCITY_WORLD : estimate.WIDTH]


@dataclass(frozen=True)
class Trace:
    raw: Trajectory
    frames: Array  # AttenNC's inputs
    frame_ticks: Array  # the index into `raw` at which each was closed


@kernel
def _sense(states: Array, row: Array) -> bool:
    for k in range(sample.WIDTH):
        states[0].sample[k] = row[k]
    return tick.sense(states) == tick.RUN_NETWORK


@kernel
def _sense_with(states: Array, row: Array, logits: Array, used: int) -> int:
    """Sense, taking the contact network's next answer from `logits` if one is due."""
    if not (_sense(states, row) and used < len(logits)):
        return used
    for leg in range(4):
        states[0].contact.logit[leg] = logits[used, leg]
    return used + 1


@entry
def _windows(states: Array, rows: Array, windows: Array, indices: Array) -> int:
    s, count = states[0], 0
    for i in range(len(rows)):
        if _sense(states, rows[i]) and count < len(windows):
            for leg in range(4):
                for frame in range(contact.WINDOW):
                    for k in range(contact.WIDTH):
                        windows[count, leg, frame, k] = s.contact.window[leg, frame, k]
            indices[count] = i
            count += 1
    return count


@entry
def _filter(states: Array, rows: Array, logits: Array, motion: Array, frames: Array, ticks: Array) -> tuple[int, int]:
    s = states[0]
    used = count = closed = 0
    for i in range(len(rows)):
        used = _sense_with(states, rows[i], logits, used)
        request = tick.advance(states)
        if request == tick.NO_ESTIMATE or not s.out[estimate.ACCEPTED]:
            continue
        for k in range(len(_MOTION)):
            motion[count, k] = s.out[_MOTION[k]]
        if request:
            for k in range(features.WIDTH):
                frames[closed, k] = s.frames.frame[k]
            ticks[closed] = count
            closed += 1
        count += 1
    return count, closed


@entry
def _lags(states: Array, rows: Array, lags_s: Array) -> None:
    s = states[0]
    for i in range(len(rows)):
        guard.check(s.guard, rows[i])
        lags_s[i] = s.guard.clock.lag_s


def retimed(rows: Array) -> Array:
    """The samples, stamped with when they were measured: for fits that compare them with a reference's instants."""
    rows, lags_s = rows.copy(), np.empty(len(rows))
    _lags(new_state(Config()), rows, lags_s)
    rows[:, [sample.T, sample.JOINT_T]] -= lags_s[:, None]
    return rows


def contact_windows(rows: Array, config: Config) -> tuple[Array, Array]:
    """The contact network's inputs, and the row at which each was closed."""
    windows, indices = np.empty((len(rows), 4, contact.WINDOW, contact.WIDTH), "f4"), np.empty(len(rows), int)
    count = _windows(new_state(config), rows, windows, indices)
    return windows[:count], indices[:count]


def contact_logits(rows: Array, config: Config) -> Array:
    windows, _ = contact_windows(rows, config)
    window, logit, logits = np.zeros(windows.shape[1:], "f4"), np.zeros(4, "f4"), np.empty((len(windows), 4), "f4")
    network = contact_network(config, window, logit)
    for i, each in enumerate(windows):
        window[:] = each
        network.run()
        logits[i] = logit
    return logits


def trace(rows: Array, config: Config, logits: Array | None = None, baseline: str = "") -> Trace:
    """`baseline` is "sr", which takes contact from a force threshold, or "lc"."""
    state = new_state(config)
    state["params"]["baseline"] = {"": contact.OURS, "lc": contact.LEARNED_BASELINE, "sr": contact.FORCE_BASELINE}[
        baseline
    ]
    motion, frames = np.empty((len(rows), len(_MOTION))), np.empty((len(rows), features.WIDTH), "f4")
    ticks = np.empty(len(rows), int)
    logits = contact_logits(rows, config) if logits is None else logits
    count, closed = _filter(state, rows, logits, motion, frames, ticks)
    t, position, xyzw, velocity = np.split(motion[:count], [1, 4, 8], axis=1)
    return Trace(Trajectory(t[:, 0], position, xyzw, velocity), frames[:closed].copy(), ticks[:closed].copy())


@entry
def _legs(states: Array, rows: Array, logits: Array, feet: Array, force: Array, down: Array, age_s: Array) -> None:
    s, used = states[0], 0
    for i in range(len(rows)):
        used = _sense_with(states, rows[i], logits, used)
        age_s[i] = s.body.joint_age_s if s.verdict == guard.ADVANCE and s.body.legs_fresh else np.nan
        contact.decide(s.contact, s.body, s.params, s.sample, s.dt, s.rest)
        for leg in range(4):
            down[i, leg] = s.contact.down[leg]
            for k in range(3):
                feet[i, leg, k] = s.body.foot[3 * leg + k]
                force[i, leg, k] = s.body.torque_force[3 * leg + k]


def legs_and_contact(rows: Array, config: Config, logits: Array) -> tuple[Array, Array, Array, Array]:
    """Each row's feet, their forces from torque, contacts by force threshold, and fresh joints' age."""
    state, feet, down = new_state(config), np.empty((len(rows), 4, 3)), np.empty((len(rows), 4), bool)
    state["params"]["baseline"] = contact.FORCE_BASELINE
    force, age_s = np.empty_like(feet), np.empty(len(rows))
    _legs(state, rows, logits, feet, force, down, age_s)
    return feet, force, down, age_s
