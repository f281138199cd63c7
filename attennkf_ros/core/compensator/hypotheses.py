"""The values that AttenNC attends over: what each stance foot says of the filter's velocity error.

A foot that is stuck has no velocity, so its apparent velocity a[s] in window s is the filter's velocity error then.
The IMU carries that measurement to any nearby window t, because the error changes only by the filter's updates:

    correction[t] = h[s] - U[t],    h[s] = U[s] - a[s]

U is the running sum of the velocity updates, less their slow mean, which undoes the IMU's own error. Stuck feet agree
on h, at any instant, and sliding feet do not. Vectors are in a level frame that does not turn with the robot. The keys
are scalars that no rotation about gravity changes.
"""

import math
from collections.abc import Sequence
from typing import Annotated

from attennkf_ros.core.arrays import Floats32
from attennkf_ros.core.compiler.jit import kernel
from attennkf_ros.core.compiler.records import Record, Vec3
from attennkf_ros.core.maths import lie
from attennkf_ros.core.maths.kinematics import LEGS
from attennkf_ros.core.maths.lie import Vec, add, add_scaled, put, rotate, scale, sub, vec

FOOT_KEYS = (
    *("share", "log_stance", "log_speed", "rise", "log_change", "change_up", "log_wander", "log_nearest"),
    *("speed_along_thrust", "change_along_acceleration", "nearest_along_thrust", "wander_along_thrust"),
    *("load", "shear", "speed_along_shear", "nearest_along_shear", "log_expected_sliding", "log_expected_sinking"),
    *("sunk", "log_slid"),  # since it landed
)
TRUNK_KEYS = ("thrust", "log_acceleration", "log_speed", "log_velocity_update", "log_spin", "torque_in_use")
# `square` is that of x and y, from which attention finds their spread. `presence` is the logarithm of the share.
TOKEN_VALUES = ("x", "y", "z", "square", "presence")
PRESENT = 30.0  # added to that, so that a foot in swing, and a blank memory, have zero and get no weight
FEATURES = [
    *(f"{owner}_hypothesis_{name}" for owner in (*LEGS, "filter") for name in TOKEN_VALUES),
    *(f"{name}_{axis}" for name in ("update_sum", "drift_origin", "drift_origin_then") for axis in "xyz"),
    *(f"to_heading_{row}_{column}" for row in "xyz" for column in "xyz"),
    *(f"key_{name}" for name in TRUNK_KEYS),
    *(f"{leg}_key_{name}" for leg in LEGS for name in FOOT_KEYS),
]
HINDSIGHT = 24  # windows after which the position is settled: about a stride
BIAS_TIME_S = 2.0  # of each of two low-pass stages: several strides, yet faster than the filter's tilt drifts
WANDER_TIME_S = 0.05  # a few windows, which averages the encoders' jitter
# Below these, a quantity is lost in the best sensors' noise. They keep logarithms and cosines smooth.
LEAST_M_S, LEAST_M_S2, LEAST_RAD_S, LEAST_STANCE_S, LEAST_LOAD = 0.003, 0.1, 0.05, 0.02, 0.02
LEAST_M = 0.002
FAR_M_S = 1.0  # the distance to another foot, when there is none


class FootSums(Record):
    """Over the window, in the heading frame."""

    stance_s: float
    offset_m: Vec3  # the integral of the window's velocity updates so far, less the apparent velocity
    force: Vec3  # the integral of the ground's force according to the torques, in weights of the robot
    load: float  # its vertical part, or else the foot sensor's


class FootHypothesis(Record):
    sums: FootSums
    share: float  # of the window for which the foot was tracked
    value_m_s: Vec3  # h
    change_m_s: Vec3  # of h since the last window
    mean_m_s: Vec3  # of h over the last windows of this stance
    travel_m: Vec3  # the integral of its apparent velocity over this stance
    stance_s: float
    sliding_m_s: float  # what the contact network expects
    sinking_m_s: float


class Hypotheses(Record):
    feet: Annotated[Sequence[FootHypothesis], 4]
    yaw_rad: float  # of the heading frame. It is summed here, so that setting the pose does not change it.
    update_sum_m_s: Vec3  # U at the end of the last window
    update_integral_m: Vec3  # over this window, of its velocity updates so far
    mean_update_m_s2: Annotated[Sequence[Vec3], 2]  # after each low-pass stage
    origins_m_s: Annotated[Sequence[Vec3], HINDSIGHT]  # a ring of `drift_origin`
    oldest: int
    torque_in_use: bool


@kernel
def _planar(a: Vec) -> float:
    return math.sqrt(a[0] ** 2 + a[1] ** 2)


@kernel
def _cosine(a: Vec, least_a: float, b: Vec, least_b: float) -> float:
    """Of the angle between the horizontal parts. It fades to zero for a vector that is mostly noise."""
    return (a[0] * b[0] + a[1] * b[1]) / ((_planar(a) + least_a) * (_planar(b) + least_b))


@kernel
def _write(values: Floats32, at: int, value: Vec) -> int:
    values[at], values[at + 1], values[at + 2] = value
    return at + 3


@kernel
def _write_token(values: Floats32, at: int, value: Vec, share: float) -> int:
    at = _write(values, at, value)
    values[at], values[at + 1] = value[0] ** 2 + value[1] ** 2, PRESENT + math.log(share) if share > 0 else 0.0
    return at + 2


@kernel
def _close_foot(foot: FootHypothesis, origin_m_s: Vec, own_m_s: Vec, to_level: lie.Mat, span_s: float) -> None:
    sums, was_down = foot.sums, foot.share > 0
    foot.share = min(sums.stance_s / span_s, 1.0)
    value = add_scaled(origin_m_s, rotate(to_level, vec(sums.offset_m)), 1 / (sums.stance_s + 1e-12))
    put(foot.change_m_s, sub(value, vec(foot.value_m_s)) if was_down else lie.ZERO)
    put(foot.value_m_s, value)
    put(foot.travel_m, add_scaled(vec(foot.travel_m) if was_down else lie.ZERO, sub(own_m_s, value), sums.stance_s))
    lie.low_pass_vec(foot.mean_m_s, value, span_s, WANDER_TIME_S if was_down else 0.0)


@kernel
def _from_nearest(state: Hypotheses, index: int) -> Vec:
    """A foot's h, less that of the stance foot which agrees with it best."""
    nearest = (0.0, 0.0, math.inf)
    for other in range(4):
        apart = sub(vec(state.feet[index].value_m_s), vec(state.feet[other].value_m_s))
        if other != index and state.feet[other].share > 0 and lie.dot(apart, apart) < lie.dot(nearest, nearest):
            nearest = apart
    return nearest


@kernel
def write(
    state: Hypotheses,
    values: Floats32,
    velocity_update: Vec,
    position_update: Vec,
    acceleration: Vec,
    velocity: Vec,
    spin: Vec,
    span_s: float,
    root_size: float,
    recovering: bool,
) -> None:
    """Write FEATURES for a robot of size 1, and begin the next window.

    The updates are the window's sums, and the other vectors its means, in the heading frame. While the filter is
    `recovering` from trouble, its updates say nothing of the IMU's error.
    """
    to_level = lie.exp((0.0, 0.0, state.yaw_rad + 0.5 * spin[2] * span_s))
    state.yaw_rad = (state.yaw_rad + spin[2] * span_s) % (2 * math.pi)
    update, bias_m_s2, unit = rotate(to_level, velocity_update), vec(state.mean_update_m_s2[1]), 1 / root_size
    origin = add_scaled(vec(state.update_sum_m_s), bias_m_s2, -0.5 * span_s)
    own = add_scaled(origin, rotate(to_level, vec(state.update_integral_m)), 1 / span_s)  # the window's mean of U
    put(state.update_sum_m_s, lie.ZERO if recovering else add(add_scaled(origin, bias_m_s2, -0.5 * span_s), update))
    put(state.update_integral_m, lie.ZERO)
    lie.low_pass_vec(
        state.mean_update_m_s2[0], lie.ZERO if recovering else scale(update, 1 / span_s), span_s, BIAS_TIME_S
    )
    lie.low_pass_vec(state.mean_update_m_s2[1], vec(state.mean_update_m_s2[0]), span_s, BIAS_TIME_S)

    at = 0
    for index in range(4):
        _close_foot(state.feet[index], origin, own, to_level, span_s)
        at = _write_token(values, at, scale(vec(state.feet[index].value_m_s), unit), state.feet[index].share)
    at = _write_token(values, at, scale(own, unit), 1.0)
    at = _write(values, at, scale(vec(state.update_sum_m_s), unit))
    drift_origin = scale(add_scaled(own, rotate(to_level, position_update), 1 / span_s), unit)
    at = _write(values, _write(values, at, drift_origin), vec(state.origins_m_s[state.oldest]))
    put(state.origins_m_s[state.oldest], drift_origin)
    state.oldest = (state.oldest + 1) % HINDSIGHT
    for row in to_level:  # a row vector times this is in the heading frame
        at = _write(values, at, row)
    acceleration, support_m_s2 = rotate(to_level, acceleration), max(acceleration[2] + lie.GRAVITY_M_S2, 2.0)
    for value in (
        min(_planar(acceleration) / support_m_s2, 1.0),  # the friction that the feet use between them
        math.log(_planar(acceleration) + LEAST_M_S2),
        math.log(unit * _planar(velocity) + 10 * LEAST_M_S),
        math.log(unit * _planar(update) + 0.1 * LEAST_M_S),
        math.log(root_size * lie.norm(spin) + LEAST_RAD_S),
        1.0 if state.torque_in_use else 0.0,
    ):
        values[at], at = value, at + 1
    for index in range(4):
        foot, sums = state.feet[index], state.feet[index].sums
        apparent, change = scale(sub(own, vec(foot.value_m_s)), unit), scale(vec(foot.change_m_s), unit)
        wander = scale(sub(vec(foot.value_m_s), vec(foot.mean_m_s)), unit)
        nearest = scale(_from_nearest(state, index), unit)
        force = scale(rotate(to_level, vec(sums.force)), 1 / (sums.stance_s + 1e-12))
        for value in (
            foot.share,
            math.log(unit * min(foot.stance_s, 1.0) + LEAST_STANCE_S),
            math.log(_planar(apparent) + LEAST_M_S),
            math.asinh(apparent[2] / (10 * LEAST_M_S)),
            math.log(_planar(change) + LEAST_M_S),
            math.asinh(change[2] / (10 * LEAST_M_S)),
            math.log(_planar(wander) + LEAST_M_S),
            math.log(min(lie.norm(nearest), FAR_M_S) + LEAST_M_S),
            _cosine(apparent, LEAST_M_S, acceleration, LEAST_M_S2),
            _cosine(change, LEAST_M_S, acceleration, LEAST_M_S2),
            _cosine(nearest, LEAST_M_S, acceleration, LEAST_M_S2),
            _cosine(wander, LEAST_M_S, acceleration, LEAST_M_S2),
            sums.load / (sums.stance_s + 1e-12),
            min(_planar(force) / (max(force[2], 0.0) + LEAST_LOAD), 1.0),
            _cosine(apparent, LEAST_M_S, force, 0.1 * LEAST_LOAD),
            _cosine(nearest, LEAST_M_S, force, 0.1 * LEAST_LOAD),
            math.log(unit * foot.sliding_m_s + LEAST_M_S),
            math.log(unit * foot.sinking_m_s + LEAST_M_S),
            math.asinh(unit**2 * foot.travel_m[2] / LEAST_M),
            math.log(unit**2 * _planar(vec(foot.travel_m)) + LEAST_M),
        ):
            values[at], at = value if foot.share > 0 else 0.0, at + 1
        sums.stance_s = sums.load = 0.0
        put(sums.offset_m, lie.ZERO)
        put(sums.force, lie.ZERO)
