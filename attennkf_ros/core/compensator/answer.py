"""AttenNC's answer to one window: its layout, and the correction that it means for a robot of a given size."""

import math
from typing import Annotated

from attennkf_ros.core.arrays import Floats32
from attennkf_ros.core.compensator.residual import Correction
from attennkf_ros.core.compiler.jit import kernel
from attennkf_ros.core.compiler.records import Record
from attennkf_ros.core.maths.lie import clamp

# Offsets. First come the errors in the heading frame at size 1, then the logarithms of their sigmas, then the weight
# that was not given to "no correction", and each foot's slip level. The last value is not the network's.
TILT, VELOCITY, DRIFT, VELOCITY_SIGMA, DRIFT_SIGMA, GAIN, SLIP, CONFIDENCE, WIDTH = 0, 2, 5, 8, 11, 14, 15, 19, 20
NO_SLIP_LEVEL = -1.0  # from a model that gives none
MAX_OUTPUT = 2.0  # in rad or m/s: faster than a robot slides
MAX_PLAUSIBLE = 30.0  # a larger output means a broken model


class Answer(Record):
    values: Annotated[Floats32, WIDTH]
    correction: Correction
    active: bool  # there is a network
    failed: bool


@kernel
def read(answer: Answer, size: float, upright: bool) -> None:
    """Turn `values` into `correction`. A broken model leaves none, and no model has seen a robot on two legs."""
    values, out, root = answer.values, answer.correction, math.sqrt(size)
    answer.failed = False
    for k in range(WIDTH):
        answer.failed |= not abs(values[k]) < MAX_PLAUSIBLE
    if answer.failed:
        return
    out.confidence = 0.0 if upright else values[CONFIDENCE]
    out.gain = out.confidence * values[GAIN]
    for k in range(2):
        out.tilt_rad[k] = clamp(out.confidence * values[TILT + k], -MAX_OUTPUT, MAX_OUTPUT)
    for k in range(3):
        out.velocity_m_s[k] = clamp(root * out.confidence * values[VELOCITY + k], -MAX_OUTPUT, MAX_OUTPUT)
        out.drift_m_s[k] = clamp(root * out.confidence * values[DRIFT + k], -MAX_OUTPUT, MAX_OUTPUT)
        out.velocity_sigma_m_s[k] = min(root * math.exp(values[VELOCITY_SIGMA + k]), MAX_OUTPUT)
        out.drift_sigma_m_s[k] = min(root * math.exp(values[DRIFT_SIGMA + k]), MAX_OUTPUT)
    for leg in range(4):
        out.slip_level[leg] = values[SLIP + leg]
