"""The step's own code, looped over a whole log without Python: for training data, tuning and calibration.

Contact does not depend on the filter, so its network runs once per log, and its answers are passed in as `logits`.
"""

import math
from collections.abc import Sequence
from typing import Annotated

from attennkf_ros.core import output, sample, step
from attennkf_ros.core.arrays import Floats, Floats32, Ints
from attennkf_ros.core.compensator import features
from attennkf_ros.core.compiler.jit import entry, kernel
from attennkf_ros.core.compiler.records import Record
from attennkf_ros.core.filter import contact, contact_inputs
from attennkf_ros.core.intake import guard
from attennkf_ros.core.maths.lie import put, vec
from attennkf_ros.core.state import State, States

# The columns of an estimate that a trajectory needs: time, and the raw position, orientation and velocity.
MOTION = (
    output.T,
    *range(output.RAW + output.POSITION, output.RAW + output.POSE_COVARIANCE),
    *range(output.RAW + output.VELOCITY_WORLD, output.RAW + output.BLOCK),
)


class LegsSample(Record):
    foot_body: Annotated[Floats, 4, 3]
    calf_turn_body: Annotated[Floats, 4, 3]
    torque_force_n: Annotated[Floats, 4, 3]
    down: Annotated[Floats, 4]  # 1 or 0
    force_vote: Annotated[Floats, 4]
    joint_age_s: float  # NaN unless the joints are fresh


@kernel
def _sense(states: States, row: Floats) -> bool:
    for k in range(sample.WIDTH):
        states[0].row[k] = row[k]
    return step.sense(states) == step.RUN_NETWORK


@kernel
def sense(states: States, row: Floats, logits: Floats32, used: int) -> int:
    """Sense, taking the contact network's next answer if one is due. Returns how many have been used."""
    if not (_sense(states, row) and used < len(logits)):
        return used
    for leg in range(4):
        states[0].contact.logit[leg] = logits[used, 0, leg]
        for k in range(2):
            states[0].contact.slip[k, leg] = logits[used, 1 + k, leg]
    return used + 1


@kernel
def copy_motion(state: State, out: Floats) -> None:
    for k in range(len(MOTION)):
        out[k] = state.output.row[MOTION[k]]


@entry
def find_lags(states: States, rows: Floats, lags_s: Floats) -> None:
    for i in range(len(rows)):
        guard.check(states[0].guard, states[0].params.geometry, rows[i])
        lags_s[i] = states[0].guard.clock.lag_s


@entry
def find_windows(states: States, rows: Floats, windows: Floats32, closed_at: Ints) -> int:
    count = 0
    for i in range(len(rows)):
        if _sense(states, rows[i]) and count < len(windows):
            for leg in range(4):
                for row_index in range(contact.WINDOW):
                    for k in range(contact.WIDTH):
                        windows[count, leg, row_index, k] = states[0].contact.window[leg, row_index, k]
            closed_at[count] = i
            count += 1
    return count


@entry
def find_legs(states: States, rows: Floats, logits: Floats32, found: Sequence[LegsSample]) -> None:
    state, used = states[0], 0
    for i in range(len(rows)):
        used, out = sense(states, rows[i], logits, used), found[i]
        contact.decide(
            state.contact, state.body, state.params, state.row, state.rest.at_rest, state.rest.carried, state.dt
        )
        fresh = state.verdict == guard.ADVANCE and state.body.legs_fresh
        out.joint_age_s = state.body.joint_age_s if fresh else math.nan
        for leg in range(4):
            foot = state.contact.feet[leg]
            out.down[leg], out.force_vote[leg] = foot.down, foot.sources[contact_inputs.FORCE].vote
            put(out.foot_body[leg], vec(state.body.legs[leg].foot_body))
            put(out.calf_turn_body[leg], vec(state.body.legs[leg].calf_turn_body))
            put(out.torque_force_n[leg], vec(state.body.legs[leg].torque_force_n))


@entry
def run_filter(
    states: States, rows: Floats, logits: Floats32, motion: Floats, features_out: Floats32, closed_at: Ints
) -> tuple[int, int]:
    """Returns how many rows of `motion`, and of `features_out`, were filled."""
    state, used, count, closed = states[0], 0, 0, 0
    for i in range(len(rows)):
        used = sense(states, rows[i], logits, used)
        request = step.advance(states)
        if request == step.NO_ESTIMATE or not state.output.row[output.ACCEPTED]:
            continue
        copy_motion(state, motion[count])
        if request:
            for k in range(features.WIDTH):
                features_out[closed, k] = state.window.values[k]
            closed_at[closed] = count
            closed += 1
        count += 1
    return count, closed
