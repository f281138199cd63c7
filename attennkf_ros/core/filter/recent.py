"""Moves foot positions from the instant of the joint angles to the instant of the IMU's sample, in the body frame.

A planted foot stands still, so if the trunk has since turned by R and moved by d, the foot is at R^T (f - d).
Extrapolating the joint angles instead would amplify their noise.
"""

import math
from collections.abc import Sequence
from typing import Annotated

from attennkf_ros.core.compiler.jit import kernel
from attennkf_ros.core.compiler.records import Record, Vec3
from attennkf_ros.core.maths import lie
from attennkf_ros.core.maths.lie import Vec, add, add_scaled, put, scale, sub, vec

LENGTH = 256  # over 0.11 s at 2000 Hz: the oldest joints that are used, with the longest joint_delay


class Moment(Record):
    stamp_s: float
    measured_s: float  # the sum of the clock's intervals
    turned_body: Vec3  # sums of increments, each in the body frame of its time
    moved_body: Vec3


class Recent(Record):
    moments: Annotated[Sequence[Moment], LENGTH]  # a ring
    newest: int
    count: int


@kernel
def _back(recent: Recent, steps: int) -> Moment:
    return recent.moments[(recent.newest - steps) % LENGTH]


@kernel
def add_sample(recent: Recent, stamp_s: float, dt: float) -> None:
    """A `dt` of zero begins afresh."""
    last = _back(recent, 0)
    recent.newest, recent.count = (recent.newest + 1) % LENGTH, min(recent.count + 1, LENGTH) if dt > 0 else 1
    now = _back(recent, 0)
    now.stamp_s, now.measured_s = stamp_s, last.measured_s + dt
    put(now.turned_body, vec(last.turned_body))
    put(now.moved_body, vec(last.moved_body))


@kernel
def add_motion(recent: Recent, turned_body: Vec, moved_body: Vec) -> None:
    now = _back(recent, 0)
    lie.accumulate(now.turned_body, turned_body, 1.0)
    lie.accumulate(now.moved_body, moved_body, 1.0)


@kernel
def age_of(recent: Recent, stamp_s: float) -> float:
    """How long before the newest sample something with this stamp was measured, if it was as late as its neighbours."""
    now = later = _back(recent, 0)
    if stamp_s < now.stamp_s:
        for steps in range(1, recent.count):
            earlier = _back(recent, steps)
            if earlier.stamp_s <= stamp_s:
                share = (later.stamp_s - stamp_s) / (later.stamp_s - earlier.stamp_s)
                return now.measured_s - later.measured_s + share * (later.measured_s - earlier.measured_s)
            later = earlier
    return now.measured_s - later.measured_s + later.stamp_s - stamp_s


@kernel
def motion_since(recent: Recent, age_s: float) -> tuple[Vec, Vec]:
    """The trunk's turn and travel. For an instant yet to come, the latest motion is taken to go on."""
    now = later = _back(recent, 0)
    then_s, turned, moved = now.measured_s - abs(age_s), lie.ZERO, lie.ZERO
    for steps in range(1, recent.count):
        earlier = _back(recent, steps)
        share = min((later.measured_s - then_s) / (later.measured_s - earlier.measured_s), 1.0)
        turned = add_scaled(turned, sub(vec(later.turned_body), vec(earlier.turned_body)), share)
        moved = add_scaled(moved, sub(vec(later.moved_body), vec(earlier.moved_body)), share)
        if share < 1:
            break
        later = earlier
    return scale(turned, math.copysign(1.0, age_s)), scale(moved, math.copysign(1.0, age_s))


@kernel
def after_motion(foot_body: Vec, turned_body: Vec, moved_body: Vec) -> Vec:
    """Where a still point is in the body frame after this motion."""
    half_back = lie.exp(scale(turned_body, -0.5))
    return lie.rotate(half_back, add(lie.rotate(half_back, foot_body), scale(moved_body, -1.0)))
