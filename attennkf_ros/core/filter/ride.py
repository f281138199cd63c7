"""A robot whose legs are still, on something that moves: in someone's arms, on a cart, or in a lift.

The feet then say that it stands. Only the accelerometer sees the start and the stop, and between them it sees nothing,
so the speed that it saw goes into the bound on the error and not into the pose.
"""

from attennkf_ros.core.compiler.jit import kernel
from attennkf_ros.core.compiler.records import Record, Vec3
from attennkf_ros.core.maths import lie
from attennkf_ros.core.maths.lie import Vec, put, sub, vec

SMOOTH_S = 0.2
SETTLE_S = 0.6  # of still legs, over which the resting acceleration is found
QUIET_M_S2 = 0.08  # smaller accelerations are the sensor's drift
QUIET_MEMORY_S, PUSHED_MEMORY_S = 2.0, 20.0
RIDING_M_S = 0.1
STOPPED_SHARE = 0.35  # of the top speed: what the start and the stop may fail to cancel
MAX_SPEED_M_S = 3.0


class Ride(Record):
    still_s: float
    accel_body: Vec3
    resting_body: Vec3  # what the accelerometer reads when the speed is steady
    velocity_body: Vec3
    top_speed_m_s: float
    speed_m_s: float  # zero unless riding


@kernel
def watch(ride: Ride, accel: Vec, spin: Vec, legs_still: bool, dt: float) -> None:
    if not legs_still:
        ride.still_s = ride.top_speed_m_s = ride.speed_m_s = 0.0
        put(ride.velocity_body, lie.ZERO)
        return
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
    ride.speed_m_s = min(max(speed_m_s, RIDING_M_S), MAX_SPEED_M_S) * (ride.top_speed_m_s > RIDING_M_S)
