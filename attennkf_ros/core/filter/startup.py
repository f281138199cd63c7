"""Starting the filter from the real posture: tilt from gravity, zero yaw, height from the legs."""

import math

from attennkf_ros import status
from attennkf_ros.core.compiler.jit import Record, kernel, layout
from attennkf_ros.core.filter import inekf
from attennkf_ros.core.maths import lie
from attennkf_ros.core.maths.lie import put, rotate, scale, vec

WINDOW_S = 0.45  # about one stride, over which a trot's acceleration averages out
MAX_TILT_COSINE = 0.5

STARTUP = layout(elapsed_s=float, accel_sum=3, refusal=int, done=bool)


@kernel
def _refusal(mean_accel: lie.Vec) -> int:
    size = lie.norm(mean_accel)
    if 0.7 < size < 1.4:
        return status.ACCEL_IN_G
    if not 6 < size < 14:
        return status.NO_GRAVITY
    if mean_accel[2] < -MAX_TILT_COSINE * size:
        return status.UPSIDE_DOWN
    return status.FALLEN if mean_accel[2] < MAX_TILT_COSINE * size else 0


@kernel
def loosen(f: Record, tilt_rad: float, speed_m_s: float) -> None:
    inekf.add_noise(f, inekf.ROTATION, tilt_rad**2, 0.0)
    inekf.add_noise(f, inekf.VELOCITY, speed_m_s**2, speed_m_s**2)


@kernel
def try_start(s: Record, f: Record, b: Record, rest: Record, params: Record, dt: float) -> None:
    if not rest.at_rest:  # keep the sum in the present body frame
        put(s.accel_sum, 0, lie.unrotate(lie.exp(scale(vec(b.mean_gyro, 0), dt)), vec(s.accel_sum, 0)))
    lie.accumulate(s.accel_sum, 0, vec(b.mean_accel, 0), dt)
    s.elapsed_s += dt
    if not (b.legs_fresh and b.legs_known and s.elapsed_s >= WINDOW_S):
        return
    x, y, z = scale(vec(s.accel_sum, 0), 1 / s.elapsed_s)
    s.refusal = _refusal((x, y, z))
    s.elapsed_s = 0.0
    put(s.accel_sum, 0, lie.ZERO)
    if s.refusal:
        return
    pitch, roll = math.atan2(-x, math.hypot(y, z)), math.atan2(y, z)
    rotation = lie.compose(lie.exp((0.0, pitch, 0.0)), lie.exp((roll, 0.0, 0.0)))
    lie.put_mat(f.rotation, rotation)
    lowest = 0.0
    for leg in range(4):
        lowest = min(lowest, rotate(rotation, vec(b.foot, 3 * leg))[2])
    imu = rotate(rotation, vec(params.imu_position, 0))
    put(f.origin, 0, (imu[0], imu[1], params.geometry.foot_radius - lowest))
    bias_variance = params.accel_bias_sigma**2
    loosen(f, 0.003 if rest.at_rest else 0.08, 0.01 if rest.at_rest else 1.0)
    inekf.add_noise(f, inekf.GYRO_BIAS, 3e-3**2, 4e-4**2)
    inekf.add_noise(f, inekf.ACCEL_BIAS, bias_variance, max(bias_variance, 0.1**2))
    if rest.at_rest:
        # Gravity cannot tell tilt from accelerometer bias, so their errors start out tied.
        for k in range(2):
            tied = (1 - 2 * k) * bias_variance / lie.GRAVITY_M_S2
            f.P[1 - k, inekf.ACCEL_BIAS + k] = f.P[inekf.ACCEL_BIAS + k, 1 - k] = tied
            f.P[k, k] += bias_variance / lie.GRAVITY_M_S2**2
    s.done = True
