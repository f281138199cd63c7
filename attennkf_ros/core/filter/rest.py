"""What quiet joints mean: with a quiet IMU the robot is at rest, and with a moving one it is being carried.

A lean on planted feet moves the joints, so it is neither.
"""

from attennkf_ros.core.compiler.jit import Record, kernel, layout
from attennkf_ros.core.filter import inekf
from attennkf_ros.core.maths import lie
from attennkf_ros.core.maths.lie import sub, vec

QUIET_FOR_S = 0.2
JOINT_BAND_RAD = 0.004
STILL_BAND_RAD = 0.015  # a lift's start loads the legs by about this much
MAX_GYRO_BIAS_RAD_S = 0.06

REST = layout(
    q=12,
    reference_q=12,
    slow_q=12,
    legs_still=bool,
    gyro=3,
    accel=3,
    slow_accel=3,
    settled_accel=3,
    mean_gyro=3,
    quiet_s=float,
    at_rest=bool,
    has_rested=bool,
    trunk_motion=float,
    leg_motion=float,
    carried=bool,
    warm=bool,
)


@kernel
def watch(r: Record, b: Record, gyro_bias: lie.Vec, dt: float) -> None:
    warm, r.warm = r.warm, True  # the first sample fills the filters
    lie.follow_vec(r.gyro, vec(b.gyro, 0), dt, 0.03 * warm)
    lie.follow_vec(r.accel, vec(b.accel, 0), dt, 0.05 * warm)
    lie.follow_vec(r.slow_accel, vec(b.accel, 0), dt, min(r.quiet_s, 1.0))
    lie.follow_vec(r.mean_gyro, vec(b.gyro, 0), dt, min(r.quiet_s, 10.0))
    spin_rad_s = min(lie.norm(vec(r.gyro, 0)), lie.norm(sub(vec(r.gyro, 0), gyro_bias)))
    # Until the bias is known, a larger reading may be it, if it is steady.
    steady = not r.has_rested and lie.norm(sub(vec(r.gyro, 0), vec(r.mean_gyro, 0))) < 0.3 * MAX_GYRO_BIAS_RAD_S
    quiet = (
        spin_rad_s < MAX_GYRO_BIAS_RAD_S * (1 + steady)
        and lie.norm(sub(vec(r.accel, 0), vec(r.slow_accel, 0))) < 0.35
        and abs(lie.norm(vec(r.accel, 0)) - lie.GRAVITY_M_S2) < 0.8
    )
    fastest_rad_s, r.legs_still = 0.0, True
    for j in range(12):
        fastest_rad_s = max(fastest_rad_s, abs(b.q[j] - r.q[j]) / (0.02 + dt))
        r.q[j] = lie.follow(r.q[j], b.q[j], dt, 0.02 * warm)
        # The reference creeps, so that sagging over minutes is still rest.
        r.reference_q[j] = lie.follow(r.reference_q[j], r.q[j], dt, 2.0 * (r.quiet_s > 0))
        quiet = quiet and abs(r.q[j] - r.reference_q[j]) < JOINT_BAND_RAD
        r.slow_q[j] = lie.follow(r.slow_q[j], r.q[j], dt, 0.3 * warm)
        r.legs_still = r.legs_still and abs(r.q[j] - r.slow_q[j]) < STILL_BAND_RAD
    r.quiet_s = r.quiet_s + dt if quiet else 0.0
    r.at_rest = r.quiet_s >= QUIET_FOR_S
    r.has_rested |= r.at_rest and lie.norm(sub(vec(r.mean_gyro, 0), gyro_bias)) < 0.01

    # Both in rough m/s. The legs' fades more slowly, so that coming to a stop is not taken for being carried.
    lie.follow_vec(r.settled_accel, vec(b.accel, 0), dt, 0.25 * warm)
    swaying = lie.norm(sub(vec(r.accel, 0), vec(r.settled_accel, 0)))
    r.trunk_motion = lie.follow(r.trunk_motion, 0.25 * lie.norm(vec(r.gyro, 0)) + 0.2 * swaying, dt, 0.15)
    r.leg_motion = lie.follow(r.leg_motion, 0.2 * min(fastest_rad_s, 3.0) * warm, dt, 0.35)
    r.carried = r.trunk_motion > 0.07 and r.leg_motion < min(0.2 * r.trunk_motion, 0.1) and b.legs_dt < 0.1


@kernel
def admit_gyro_bias(r: Record, f: Record, gyro_noise: float) -> None:
    """While walking the bias is held tight, because slip would corrupt it. If rest shows it wrong, let go."""
    for k in range(3):
        index = inekf.GYRO_BIAS + k
        gap = r.mean_gyro[k] - f.x[index]
        if gap * gap > 9 * (f.P[index, index] + gyro_noise**2 / min(r.quiet_s, 10.0)) + 1e-6:
            f.P[index, index] = gap * gap
