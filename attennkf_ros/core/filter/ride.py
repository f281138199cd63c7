"""Estimates the speed of ground that moves under the robot: a lift, a cart or a treadmill.

The speed is the integral of the acceleration that the IMU feels and the legs do not make. That shows a start and a stop
but drifts in between, so it widens the covariance and does not move the pose. A trot shakes a real IMU as hard as a
lift starts, so only a robot that is not stepping can see a start or a stop.
"""

from attennkf_ros.core.compiler.jit import kernel
from attennkf_ros.core.compiler.records import Record, Vec3
from attennkf_ros.core.filter import inekf
from attennkf_ros.core.filter.body import Body
from attennkf_ros.core.filter.rest import LEGS_MOVE_M_S, MEAN_S, QUIET_FOR_S
from attennkf_ros.core.maths import lie
from attennkf_ros.core.maths.lie import Vec, norm, put, sub, vec

SETTLE_S = 0.6  # without a step, over which the accelerometer's offset is found
QUIET_M_S2 = 0.08  # smaller accelerations are the sensor's drift. Legs that move add their motion to this.
LONGEST_PUSH_S = 8.0  # a fast lift reaches its speed sooner, so a longer one is a change of the offset
RIDE_M_S = 0.1  # slower than any lift or cart, and faster than drift
STOPPED_SHARE = 0.4  # of the top speed: what the start and the stop may fail to cancel
LONGEST_RIDE_S = 60.0  # after its first step; by then the robot may have walked off


class Ride(Record):
    still_s: float
    pushed_s: float
    filter_velocity_world: Vec3
    accel_body: Vec3  # gravity, and the acceleration that the legs do not make; smoothed
    offset_body: Vec3  # its value at a steady speed
    velocity_world: Vec3
    top_speed_m_s: float  # zero unless there is a ride
    walked_s: float  # since it first stepped on this ride
    speed_m_s: float  # that the pose does not show


@kernel
def _push_world(ride: Ride, ekf: inekf.Filter, body: Body, dt: float) -> Vec:
    """The ground's acceleration. Gravity is followed by the gyro alone, since the filter's tilt drifts as it stops."""
    rotation, spin = lie.mat(ekf.rotation), inekf.unbiased(ekf, vec(body.mean_gyro))
    made_world = lie.scale(sub(inekf.velocity(ekf), vec(ride.filter_velocity_world)), 1 / dt)
    # The filter is about to be given a jolt that was held back. The IMU felt that, so it is no correction by the legs.
    put(ride.filter_velocity_world, lie.add(inekf.velocity(ekf), lie.rotate(rotation, vec(body.released_m_s))))
    for gravity in (ride.accel_body, ride.offset_body):
        lie.accumulate(gravity, lie.cross(spin, vec(gravity)), -dt)
    unmade = sub(vec(body.mean_accel), lie.unrotate(rotation, made_world))
    lie.low_pass_vec(ride.accel_body, unmade, dt, QUIET_FOR_S if norm(vec(ride.accel_body)) else 0.0)
    if ride.pushed_s > LONGEST_PUSH_S:
        put(ride.velocity_world, lie.ZERO)
    if ride.pushed_s > LONGEST_PUSH_S or ride.still_s <= SETTLE_S:
        put(ride.offset_body, vec(ride.accel_body))
    elif not ride.pushed_s:
        lie.low_pass_vec(ride.offset_body, vec(ride.accel_body), dt, min(ride.still_s, MEAN_S))
    return lie.rotate(rotation, sub(vec(ride.accel_body), vec(ride.offset_body)))


@kernel
def watch(ride: Ride, ekf: inekf.Filter, body: Body, leg_motion_m_s: float, supported: bool, dt: float) -> None:
    ride.still_s = ride.still_s + dt if supported and leg_motion_m_s < 2 * LEGS_MOVE_M_S else 0.0
    push_world, still = _push_world(ride, ekf, body, dt), ride.still_s > SETTLE_S
    ride.pushed_s = ride.pushed_s + dt if still and norm(push_world) > QUIET_M_S2 + leg_motion_m_s else 0.0
    if ride.pushed_s and ride.still_s < 2 * SETTLE_S and not ride.top_speed_m_s:  # the offset was not yet steady
        ride.still_s = ride.pushed_s = 0.0
    lie.accumulate(ride.velocity_world, push_world, dt if ride.pushed_s else 0.0)
    speed_m_s = norm(vec(ride.velocity_world))
    if ride.top_speed_m_s or speed_m_s > RIDE_M_S + leg_motion_m_s:
        ride.top_speed_m_s = max(ride.top_speed_m_s, speed_m_s)
    if ride.walked_s or not still:
        ride.walked_s += dt
    stopped = speed_m_s < STOPPED_SHARE * ride.top_speed_m_s or not supported  # then hands carry it, not the ground
    if not ride.pushed_s and (stopped or ride.walked_s > LONGEST_RIDE_S or not ride.top_speed_m_s):
        put(ride.velocity_world, lie.ZERO)
        ride.top_speed_m_s = ride.walked_s = speed_m_s = 0.0
    hidden_m_s = 2 * QUIET_FOR_S * norm(push_world) if ride.pushed_s else 0.0  # by the smoothing
    ride.speed_m_s = max(speed_m_s, RIDE_M_S) if ride.top_speed_m_s else speed_m_s + hidden_m_s
