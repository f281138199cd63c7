"""Noticing that the robot is at rest. It takes quiet joints and a quiet IMU, so that a lean is not rest."""

from attennkf_ros.filter import inekf, lie
from attennkf_ros.filter.lie import sub, vec
from attennkf_ros.jit import Record, kernel, layout

QUIET_FOR_S = 0.2
JOINT_BAND_RAD = 0.004
MAX_GYRO_BIAS_RAD_S = 0.06

REST = layout(q=12, reference_q=12, gyro=3, accel=3, slow_accel=3, mean_gyro=3, quiet_s=float, at_rest=bool)


@kernel
def watch(r: Record, b: Record, dt: float) -> None:
    lie.follow_vec(r.gyro, vec(b.gyro, 0), dt, 0.03 * (r.quiet_s > 0))
    lie.follow_vec(r.accel, vec(b.accel, 0), dt, 0.05 * (r.quiet_s > 0))
    lie.follow_vec(r.slow_accel, vec(b.accel, 0), dt, min(r.quiet_s, 1.0))
    lie.follow_vec(r.mean_gyro, vec(b.gyro, 0), dt, min(r.quiet_s, 10.0))
    quiet = (
        lie.norm(vec(r.gyro, 0)) < MAX_GYRO_BIAS_RAD_S
        and lie.norm(sub(vec(r.accel, 0), vec(r.slow_accel, 0))) < 0.35
        and abs(lie.norm(vec(r.accel, 0)) - lie.GRAVITY_M_S2) < 0.8
    )
    for j in range(12):
        r.q[j] = lie.follow(r.q[j], b.q[j], dt, 0.02 * (r.quiet_s > 0))
        # The reference creeps, so that sagging over minutes is still rest.
        r.reference_q[j] = lie.follow(r.reference_q[j], r.q[j], dt, 2.0 * (r.quiet_s > 0))
        quiet = quiet and abs(r.q[j] - r.reference_q[j]) < JOINT_BAND_RAD
    r.quiet_s = r.quiet_s + dt if quiet else 0.0
    r.at_rest = r.quiet_s >= QUIET_FOR_S


@kernel
def admit_gyro_bias(r: Record, f: Record, gyro_noise: float) -> None:
    """While walking the bias is held tight, because slip would corrupt it. If rest shows it wrong, let go."""
    for k in range(3):
        index = inekf.GYRO_BIAS + k
        gap = r.mean_gyro[k] - f.x[index]
        if gap * gap > 9 * (f.P[index, index] + gyro_noise**2 / min(r.quiet_s, 10.0)) + 1e-6:
            f.P[index, index] = gap * gap
