"""Measures how still the IMU and the joints are, by comparing each with its own low-passed value."""

from typing import Annotated

from attennkf_ros.core.arrays import Floats
from attennkf_ros.core.compiler.jit import kernel
from attennkf_ros.core.compiler.records import Record, Vec3
from attennkf_ros.core.filter.body import LOST_JOINTS_S, Body
from attennkf_ros.core.maths import lie
from attennkf_ros.core.maths.lie import low_pass, low_pass_vec, norm, sub, vec

QUIET_FOR_S = 0.2  # longer than any pause within a stride
SMOOTH_S = 0.03  # removes the sensors' noise
MEAN_S = 1.5  # short enough that sagging over minutes is still rest
JOINT_BAND_RAD = 0.004  # under a millimetre at the foot
QUIET_RAD_S = 0.06  # above a standing robot's sway. Twice that covers an uncalibrated gyro's bias.
QUIET_M_S2 = 0.35  # above the noise of a standing robot's accelerometer. Twice that covers its bias.
# The trunk's and the legs' motion are in rough m/s. The legs' fades more slowly, or a stop would look like a carry.
LINK_M = 0.2  # of a leg, and from the trunk's middle to a hip
MAX_JOINT_RAD_S = 3.0  # any walk reaches this
LEG_TIME_S = 0.35
TRUNK_MOVES_M_S = 0.06
LIMP_SHARE = 0.2  # of the trunk's motion; legs that bear it move by more
LEGS_MOVE_M_S = 0.15  # a policy that is told to stand shuffles its feet by less


class Rest(Record):
    smooth_rad: Annotated[Floats, 12]
    mean_rad: Annotated[Floats, 12]  # like the other means, since the quiet began
    gyro: Vec3
    accel: Vec3
    mean_gyro: Vec3
    mean_accel: Vec3
    settled_accel: Vec3
    quiet_s: float
    trunk_motion_m_s: float
    leg_motion_m_s: float
    at_rest: bool
    carried: bool  # the trunk moves and the legs hang limp
    warm: bool  # the first sample fills the filters


@kernel
def watch(rest: Rest, body: Body, dt: float) -> None:
    smooth_s, mean_s = SMOOTH_S if rest.warm else 0.0, min(rest.quiet_s, MEAN_S)
    low_pass_vec(rest.gyro, vec(body.gyro), dt, smooth_s)
    low_pass_vec(rest.accel, vec(body.accel), dt, smooth_s)
    low_pass_vec(rest.mean_gyro, vec(body.gyro) if rest.quiet_s else vec(rest.gyro), dt, mean_s)
    low_pass_vec(rest.mean_accel, vec(body.accel) if rest.quiet_s else vec(rest.accel), dt, mean_s)
    gyro, accel, fastest_rad_s = vec(rest.gyro), vec(rest.accel), 0.0
    quiet = norm(sub(gyro, vec(rest.mean_gyro))) < QUIET_RAD_S and norm(gyro) < 2 * QUIET_RAD_S
    quiet &= (
        norm(sub(accel, vec(rest.mean_accel))) < QUIET_M_S2 and abs(norm(accel) - lie.GRAVITY_M_S2) < 2 * QUIET_M_S2
    )
    for j in range(12):
        angle_rad = body.legs[j // 3].q[j % 3]
        fastest_rad_s = max(fastest_rad_s, abs(angle_rad - rest.smooth_rad[j]) / (SMOOTH_S + dt))
        rest.smooth_rad[j] = low_pass(rest.smooth_rad[j], angle_rad, dt, smooth_s)
        rest.mean_rad[j] = low_pass(rest.mean_rad[j], rest.smooth_rad[j], dt, MEAN_S if rest.quiet_s else 0.0)
        quiet &= abs(rest.smooth_rad[j] - rest.mean_rad[j]) < JOINT_BAND_RAD
    rest.quiet_s = rest.quiet_s + dt if quiet else 0.0
    rest.at_rest = rest.quiet_s >= QUIET_FOR_S

    low_pass_vec(rest.settled_accel, vec(body.accel), dt, QUIET_FOR_S if rest.warm else 0.0)
    trunk_m_s = LINK_M * norm(gyro) + QUIET_FOR_S * norm(sub(accel, vec(rest.settled_accel)))
    rest.trunk_motion_m_s = low_pass(rest.trunk_motion_m_s, trunk_m_s, dt, LEG_TIME_S / 2)
    legs_m_s = LINK_M * min(fastest_rad_s, MAX_JOINT_RAD_S) if rest.warm else 0.0
    rest.leg_motion_m_s = low_pass(rest.leg_motion_m_s, legs_m_s, dt, LEG_TIME_S)
    limp = rest.leg_motion_m_s < min(LIMP_SHARE * rest.trunk_motion_m_s, LEGS_MOVE_M_S / 2)
    rest.carried, rest.warm = limp and rest.trunk_motion_m_s > TRUNK_MOVES_M_S and body.legs_dt < LOST_JOINTS_S, True


@kernel
def interrupt(rest: Rest) -> None:
    rest.quiet_s, rest.at_rest = 0.0, False
