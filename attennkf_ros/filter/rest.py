"""What quiet joints mean: with a quiet IMU the robot is at rest, and with a moving one it is being carried.

A lean on planted feet moves the joints, so it is neither.
"""

from attennkf_ros.filter import inekf, lie
from attennkf_ros.filter.lie import sub, vec
from attennkf_ros.jit import Record, kernel, layout

QUIET_FOR_S = 0.2
JOINT_BAND_RAD = 0.004
MAX_GYRO_BIAS_RAD_S = 0.06

REST = layout(
    q=12,
    reference_q=12,
    gyro=3,
    accel=3,
    slow_accel=3,
    settled_accel=3,
    mean_gyro=3,
    quiet_s=float,
    at_rest=bool,
    trunk_motion=float,
    leg_motion=float,
    carried=bool,
    warm=bool,
)


@kernel
def watch(r: Record, b: Record, dt: float) -> None:
    warm, r.warm = r.warm, True  # the first sample fills the filters
    lie.follow_vec(r.gyro, vec(b.gyro, 0), dt, 0.03 * warm)
    lie.follow_vec(r.accel, vec(b.accel, 0), dt, 0.05 * warm)
    lie.follow_vec(r.slow_accel, vec(b.accel, 0), dt, min(r.quiet_s, 1.0))
    lie.follow_vec(r.mean_gyro, vec(b.gyro, 0), dt, min(r.quiet_s, 10.0))
    quiet = (
        lie.norm(vec(r.gyro, 0)) < MAX_GYRO_BIAS_RAD_S
        and lie.norm(sub(vec(r.accel, 0), vec(r.slow_accel, 0))) < 0.35
        and abs(lie.norm(vec(r.accel, 0)) - lie.GRAVITY_M_S2) < 0.8
    )
    fastest_rad_s = 0.0
    for j in range(12):
        fastest_rad_s = max(fastest_rad_s, abs(b.q[j] - r.q[j]) / (0.02 + dt))
        r.q[j] = lie.follow(r.q[j], b.q[j], dt, 0.02 * warm)
        # The reference creeps, so that sagging over minutes is still rest.
        r.reference_q[j] = lie.follow(r.reference_q[j], r.q[j], dt, 2.0 * (r.quiet_s > 0))
        quiet = quiet and abs(r.q[j] - r.reference_q[j]) < JOINT_BAND_RAD
    r.quiet_s = r.quiet_s + dt if quiet else 0.0
    r.at_rest = r.quiet_s >= QUIET_FOR_S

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
