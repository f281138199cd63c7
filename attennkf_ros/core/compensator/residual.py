"""Applies AttenNC's output, which makes /odom from /odom_raw. The InEKF itself is never changed.

With H the rotation from the heading frame to the odom frame, the velocity gains H velocity_m_s, and the position gains
the integral of H drift_m_s.
"""

from typing import Annotated

from attennkf_ros.core.arrays import Floats
from attennkf_ros.core.compiler.jit import kernel
from attennkf_ros.core.compiler.records import Record, Vec3
from attennkf_ros.core.filter.feet import Feet
from attennkf_ros.core.maths import lie
from attennkf_ros.core.maths.lie import put, rotate, vec

TILT_TIME_S = 1.0  # two strides, so that tilt does not jump; only models of formats 1 and 2 correct it
FLOOR_TIME_S = 1.0  # for one planted foot


class Correction(Record):
    """The network's answer for this robot: in the heading frame, and already faded by its confidence."""

    tilt_rad: Vec3  # with no yaw
    velocity_m_s: Vec3
    drift_m_s: Vec3
    velocity_sigma_m_s: Vec3
    drift_sigma_m_s: Vec3
    confidence: float
    gain: float  # the weight of the attended feet, against the filter's own velocity
    slip_level: Annotated[Floats, 4]


class Residual(Record):
    """What /odom adds to /odom_raw."""

    confidence: float
    tilt_heading: Vec3
    velocity_world: Vec3
    velocity_sigma_heading: Vec3
    position_world: Vec3  # the running sum of the drift
    hold_s: float  # while the filter recovers from trouble, its motion is not corrected
    floor_z: float  # in the odom frame, for `level_floor`


@kernel
def advance(
    residual: Residual,
    correction: Correction,
    climb_m_s: float,
    twist_climb_m_s: float,
    updated_m_s: lie.Vec,
    heading: lie.Mat,
    usable: bool,
    at_rest: bool,
    dt: float,
) -> None:
    """Integrate the drift and a further climb. If they are not usable, /odom carries on with the filter's motion.

    `updated_m_s` is how far the legs have moved the filter's velocity since the window that was answered. The network
    has not judged those feet yet, so its share of the horizontal velocity follows the IMU alone.
    """
    applied, velocity = usable and not at_rest, lie.add_scaled(vec(correction.velocity_m_s), lie.UP, twist_climb_m_s)
    velocity = lie.add_scaled(velocity, (updated_m_s[0], updated_m_s[1], 0.0), -correction.gain)
    residual.confidence = correction.confidence if usable else 0.0
    put(residual.velocity_sigma_heading, vec(correction.velocity_sigma_m_s) if usable else lie.ZERO)
    put(residual.velocity_world, rotate(heading, velocity) if applied else lie.ZERO)
    if applied:
        lie.accumulate(
            residual.position_world, rotate(heading, lie.add_scaled(vec(correction.drift_m_s), lie.UP, climb_m_s)), dt
        )
    if not at_rest:
        lie.low_pass_vec(residual.tilt_heading, vec(correction.tilt_rad) if usable else lie.ZERO, dt, TILT_TIME_S)


@kernel
def hold_place(residual: Residual, before_world: lie.Vec) -> None:
    residual.position_world[0], residual.position_world[1] = before_world[0], before_world[1]


@kernel
def hold_to_floor(residual: Residual, feet: Feet, origin_z: float, foot_radius: float, dt: float) -> None:
    for index in range(4):
        if feet[index].planted:
            sole_z = origin_z + feet[index].last_world[2] + residual.position_world[2] - foot_radius
            residual.position_world[2] += (residual.floor_z - sole_z) * dt / FLOOR_TIME_S


def set_pose(residual: Residual, turn_world: lie.Mat, raw_rise_m: float) -> None:
    """Make /odom's position that of /odom_raw, which has just been moved up by this much. The floor moves with it."""
    residual.floor_z += raw_rise_m - residual.position_world[2]
    put(residual.position_world, lie.ZERO)
    put(residual.velocity_world, rotate(turn_world, vec(residual.velocity_world)))
