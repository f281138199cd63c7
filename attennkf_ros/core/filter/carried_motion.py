"""Estimates the speed of a robot that stands on something that moves: in someone's arms, on a cart, or in a lift.

The speed is the integral, in the body frame, of the accelerometer's reading less its reading at a steady speed. That
shows a start and a stop but drifts in between, so it widens the covariance and does not move the pose.
"""

from attennkf_ros.core.compiler.jit import kernel
from attennkf_ros.core.compiler.records import Record, Vec3
from attennkf_ros.core.filter import inekf
from attennkf_ros.core.filter.feet import Feet
from attennkf_ros.core.maths import lie
from attennkf_ros.core.maths.lie import Vec, put, sub, vec

SMOOTH_S = 0.2  # brings a MEMS accelerometer's noise under QUIET_M_S2
STARTING_S = 0.4  # for which the smoothing and QUIET_M_S2 can hide a start
SETTLE_S = 0.6  # of still legs, over which the resting acceleration is found
QUIET_M_S2 = 0.08  # smaller accelerations are the sensor's drift
QUIET_MEMORY_S, PUSHED_MEMORY_S = 2.0, 20.0  # the latter outlasts a lift's acceleration
CARRIED_M_S = 0.1  # slower than any lift or cart, and faster than drift
STOPPED_SHARE = 0.35  # of the top speed: what the start and the stop may fail to cancel
MAX_SPEED_M_S = 3.0  # a fast lift
# A learned policy that is told to stand shuffles its feet. A walk has fewer down, or is faster.
STANDING_FEET, FEET_TIME_S, SHUFFLING_M_S = 3.1, 0.7, 0.25
CARRIED_FEET = 2.7  # once such motion is known, only a trot ends it


class CarriedMotion(Record):
    still_s: float
    accel_body: Vec3
    resting_body: Vec3  # what the accelerometer reads when the speed is steady
    velocity_body: Vec3
    top_speed_m_s: float
    speed_m_s: float  # that the pose does not show
    starting_m_s: float  # what a start that is not yet certain may have added
    moving: bool  # that is too fast to be the sensor's drift
    feet_down: float  # how many, lately
    last_velocity_body: Vec3  # the filter's


@kernel
def watch(
    motion: CarriedMotion, ekf: inekf.Filter, feet: Feet, accel: Vec, gyro: Vec, legs_still: bool, dt: float
) -> None:
    spin, velocity_body = inekf.unbiased(ekf, gyro), lie.unrotate(lie.mat(ekf.rotation), inekf.velocity(ekf))
    change = lie.add_scaled(sub(velocity_body, vec(motion.last_velocity_body)), lie.cross(spin, velocity_body), dt)
    put(motion.last_velocity_body, velocity_body)
    down = 0.0
    for leg in range(4):
        if feet[leg].planted:
            down += 1
    motion.feet_down = 4.0 if legs_still else lie.low_pass(motion.feet_down, down, dt, FEET_TIME_S)
    if not legs_still:
        least_feet, most_m_s = (CARRIED_FEET, 2 * SHUFFLING_M_S) if motion.moving else (STANDING_FEET, SHUFFLING_M_S)
        if motion.feet_down < least_feet or lie.norm(velocity_body) > most_m_s:
            motion.still_s = motion.top_speed_m_s = motion.speed_m_s = motion.starting_m_s = 0.0
            motion.moving = False
            put(motion.velocity_body, lie.ZERO)
            return
        accel = lie.add_scaled(accel, change, -1 / dt)  # what the legs themselves do to the trunk
    for gravity in (motion.accel_body, motion.resting_body):  # a tilt is not an acceleration
        lie.accumulate(gravity, lie.cross(spin, vec(gravity)), -dt)
    lie.low_pass_vec(motion.accel_body, accel, dt, min(motion.still_s, SMOOTH_S))
    push = sub(vec(motion.accel_body), vec(motion.resting_body))
    pushed = motion.still_s > SETTLE_S and lie.norm(push) > QUIET_M_S2
    lie.low_pass_vec(motion.resting_body, accel, dt, PUSHED_MEMORY_S if pushed else min(motion.still_s, QUIET_MEMORY_S))
    motion.still_s += dt
    lie.accumulate(motion.velocity_body, push, dt if pushed else 0.0)
    speed_m_s = lie.norm(vec(motion.velocity_body))
    motion.top_speed_m_s = max(motion.top_speed_m_s, speed_m_s)
    if not pushed and speed_m_s < max(STOPPED_SHARE * motion.top_speed_m_s, CARRIED_M_S):
        put(motion.velocity_body, lie.ZERO)
        motion.top_speed_m_s = 0.0
    motion.moving = motion.top_speed_m_s > (CARRIED_M_S if legs_still or motion.moving else SHUFFLING_M_S)
    if motion.moving:
        motion.speed_m_s = lie.clamp(speed_m_s, CARRIED_M_S, MAX_SPEED_M_S)
    else:
        motion.speed_m_s = speed_m_s + SMOOTH_S * lie.norm(push) if legs_still and pushed else 0.0
    motion.starting_m_s = STARTING_S * lie.norm(push) if legs_still else 0.0
