"""A robot that stands on something that moves: in someone's arms, on a cart, or in a lift.

The feet then say that it stands. Only the accelerometer sees the start and the stop, and between them it sees nothing,
so the speed that it saw goes into the bound on the error and not into the pose.
"""

from attennkf_ros.core.compiler.jit import kernel
from attennkf_ros.core.compiler.records import Record, Vec3
from attennkf_ros.core.filter import inekf
from attennkf_ros.core.filter.feet import Feet
from attennkf_ros.core.maths import lie
from attennkf_ros.core.maths.lie import Vec, put, sub, vec

SMOOTH_S = 0.2
STARTING_S = 0.4  # for which the smoothing and QUIET_M_S2 can hide a start
SETTLE_S = 0.6  # of still legs, over which the resting acceleration is found
QUIET_M_S2 = 0.08  # smaller accelerations are the sensor's drift
QUIET_MEMORY_S, PUSHED_MEMORY_S = 2.0, 20.0
RIDING_M_S = 0.1
STOPPED_SHARE = 0.35  # of the top speed: what the start and the stop may fail to cancel
MAX_SPEED_M_S = 3.0
# A learned policy that is told to stand shuffles its feet. A walk has fewer down, or is faster.
STANDING_FEET, FEET_TIME_S, SHUFFLING_M_S = 3.1, 0.7, 0.25
RIDING_FEET = 2.7  # once a ride is known, only a trot ends it


class Ride(Record):
    still_s: float
    accel_body: Vec3
    resting_body: Vec3  # what the accelerometer reads when the speed is steady
    velocity_body: Vec3
    top_speed_m_s: float
    speed_m_s: float  # that the pose does not show
    starting_m_s: float  # what a start that is not yet certain may have added
    riding: bool  # that is too fast to be the sensor's drift
    feet_down: float  # how many, lately
    last_velocity_body: Vec3  # the filter's


@kernel
def watch(ride: Ride, ekf: inekf.Filter, feet: Feet, accel: Vec, gyro: Vec, legs_still: bool, dt: float) -> None:
    spin, velocity_body = inekf.unbiased(ekf, gyro), lie.unrotate(lie.mat(ekf.rotation), inekf.velocity(ekf))
    change = lie.add_scaled(sub(velocity_body, vec(ride.last_velocity_body)), lie.cross(spin, velocity_body), dt)
    put(ride.last_velocity_body, velocity_body)
    down = 1.0 * feet[0].planted + 1.0 * feet[1].planted + 1.0 * feet[2].planted + 1.0 * feet[3].planted
    ride.feet_down = 4.0 if legs_still else lie.follow(ride.feet_down, down, dt, FEET_TIME_S)
    if not legs_still:
        least_feet, most_m_s = (RIDING_FEET, 2 * SHUFFLING_M_S) if ride.riding else (STANDING_FEET, SHUFFLING_M_S)
        if ride.feet_down < least_feet or lie.norm(velocity_body) > most_m_s:
            ride.still_s = ride.top_speed_m_s = ride.speed_m_s = ride.starting_m_s = 0.0
            ride.riding = False
            put(ride.velocity_body, lie.ZERO)
            return
        accel = lie.add_scaled(accel, change, -1 / dt)  # what the legs themselves do to the trunk
    for gravity in (ride.accel_body, ride.resting_body):  # a tilt is not an acceleration
        lie.accumulate(gravity, lie.cross(spin, vec(gravity)), -dt)
    lie.follow_vec(ride.accel_body, accel, dt, min(ride.still_s, SMOOTH_S))
    push = sub(vec(ride.accel_body), vec(ride.resting_body))
    pushed = ride.still_s > SETTLE_S and lie.norm(push) > QUIET_M_S2
    lie.follow_vec(ride.resting_body, accel, dt, PUSHED_MEMORY_S if pushed else min(ride.still_s, QUIET_MEMORY_S))
    ride.still_s += dt
    lie.accumulate(ride.velocity_body, push, dt * pushed)
    speed_m_s = lie.norm(vec(ride.velocity_body))
    ride.top_speed_m_s = max(ride.top_speed_m_s, speed_m_s)
    if not pushed and speed_m_s < max(STOPPED_SHARE * ride.top_speed_m_s, RIDING_M_S):
        put(ride.velocity_body, lie.ZERO)
        ride.top_speed_m_s = 0.0
    ride.riding = ride.top_speed_m_s > (RIDING_M_S if legs_still or ride.riding else SHUFFLING_M_S)
    if ride.riding:
        ride.speed_m_s = lie.clamp(speed_m_s, RIDING_M_S, MAX_SPEED_M_S)
    else:
        ride.speed_m_s = speed_m_s + SMOOTH_S * lie.norm(push) if legs_still and pushed else 0.0
    ride.starting_m_s = STARTING_S * lie.norm(push) if legs_still else 0.0
