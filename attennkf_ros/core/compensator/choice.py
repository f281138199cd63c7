"""Turns AttenNC's choice among the hypotheses into a correction. training/networks.py does the same with gradients.

Each of two queries, for now and for HINDSIGHT windows ago, gives a weighted mean of hypotheses and a gain from 0 to 1.
The first corrects the velocity and the position at once. The second revises what was added to the position back then.
"""

import math
from typing import Annotated

from attennkf_ros.core.arrays import Floats, Floats32
from attennkf_ros.core.compensator import answer, hypotheses
from attennkf_ros.core.compensator.hypotheses import HINDSIGHT, TOKEN_VALUES
from attennkf_ros.core.compiler.jit import kernel
from attennkf_ros.core.compiler.records import Record

# A foot's slip logit gains this times the logarithm of its squared speed over the corrected ground. Trained networks
# put it at 0.13 when it was theirs to choose.
SLIP_PER_LOG_SPEED = 0.2
LEAST_M2_S2 = 1e-5  # keeps the logarithm of a squared speed finite
_UPDATE_SUM = hypotheses.FEATURES.index("update_sum_x")
_ORIGIN = hypotheses.FEATURES.index("drift_origin_x")
_TO_HEADING = hypotheses.FEATURES.index("to_heading_x_x")
_TOKEN = len(TOKEN_VALUES)


class Choice(Record):
    change: Annotated[Floats32, 2, 3]  # each query's mean hypothesis, less its window's `drift_origin`
    gain: Annotated[Floats32, 2, 2]  # each query's, horizontal and vertical
    slip_logit: Annotated[Floats32, 4]
    drifts: Annotated[Floats, HINDSIGHT, 3]  # a ring of those that were added
    windows: int  # since the network's memory was cleared
    active: bool  # older models give a finished correction instead
    settles: bool  # false only in an ablation


@kernel
def add_to_answer(choice: Choice, frame: Floats32, values: Floats32) -> None:
    then, settles = choice.drifts[choice.windows % HINDSIGHT], choice.settles and choice.windows >= HINDSIGHT
    for k in range(3):
        gain = choice.gain[0, k // 2]
        drift = gain * choice.change[0, k]
        velocity = drift + gain * (frame[_ORIGIN + k] - frame[_UPDATE_SUM + k])
        revision = choice.gain[1, k // 2] * choice.change[1, k] - then[k] if settles else 0.0
        then[k] = drift
        for axis in range(3):
            values[answer.VELOCITY + axis] += velocity * frame[_TO_HEADING + 3 * k + axis]
            values[answer.DRIFT + axis] += (drift + revision) * frame[_TO_HEADING + 3 * k + axis]
    values[answer.GAIN] = choice.gain[0, 0]
    for leg in range(4):
        squared = LEAST_M2_S2
        for k in range(2):
            squared += (frame[_TOKEN * leg + k] - frame[_ORIGIN + k] - choice.change[0, k]) ** 2
        logit = choice.slip_logit[leg] + SLIP_PER_LOG_SPEED * math.log(squared)
        values[answer.SLIP + leg] = 0.5 + 0.5 * math.tanh(0.5 * logit)
    choice.windows += 1
