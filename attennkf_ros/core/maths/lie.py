"""3-vectors and rotations as tuples, which numba keeps in registers. A matrix is three rows."""

import math

from attennkf_ros.core.arrays import Floats
from attennkf_ros.core.compiler.jit import kernel

Vec = tuple[float, float, float]
Mat = tuple[Vec, Vec, Vec]

ZERO: Vec = (0.0, 0.0, 0.0)
UP: Vec = (0.0, 0.0, 1.0)
GRAVITY_M_S2 = 9.81  # the accelerometer's bias absorbs the 0.3 % by which this varies over the Earth


@kernel
def vec(array: Floats) -> Vec:
    return array[0], array[1], array[2]


@kernel
def put(array: Floats, v: Vec) -> None:
    array[0], array[1], array[2] = v


@kernel
def vec_at(array: Floats, start: int) -> Vec:
    return array[start], array[start + 1], array[start + 2]


@kernel
def put_at(array: Floats, start: int, v: Vec) -> None:
    array[start], array[start + 1], array[start + 2] = v


@kernel
def mat(array: Floats) -> Mat:
    return (array[0], array[1], array[2]), (array[3], array[4], array[5]), (array[6], array[7], array[8])


@kernel
def put_mat(array: Floats, m: Mat) -> None:
    (array[0], array[1], array[2]), (array[3], array[4], array[5]), (array[6], array[7], array[8]) = m


@kernel
def add(a: Vec, b: Vec) -> Vec:
    return a[0] + b[0], a[1] + b[1], a[2] + b[2]


@kernel
def sub(a: Vec, b: Vec) -> Vec:
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


@kernel
def scale(a: Vec, k: float) -> Vec:
    return a[0] * k, a[1] * k, a[2] * k


@kernel
def add_scaled(a: Vec, b: Vec, k: float) -> Vec:
    """a + k b."""
    return a[0] + k * b[0], a[1] + k * b[1], a[2] + k * b[2]


@kernel
def accumulate(array: Floats, v: Vec, k: float) -> None:
    array[0], array[1], array[2] = array[0] + k * v[0], array[1] + k * v[1], array[2] + k * v[2]


@kernel
def accumulate_at(array: Floats, start: int, v: Vec, k: float) -> None:
    for axis in range(3):
        array[start + axis] += k * v[axis]


@kernel
def dot(a: Vec, b: Vec) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@kernel
def norm(a: Vec) -> float:
    return math.sqrt(dot(a, a))


@kernel
def shortened(a: Vec, length: float) -> Vec:
    """To at most this length."""
    return scale(a, min(1.0, length / (norm(a) + 1e-12)))


@kernel
def cross(a: Vec, b: Vec) -> Vec:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@kernel
def transpose(m: Mat) -> Mat:
    return (m[0][0], m[1][0], m[2][0]), (m[0][1], m[1][1], m[2][1]), (m[0][2], m[1][2], m[2][2])


@kernel
def rotate(m: Mat, v: Vec) -> Vec:
    return dot(m[0], v), dot(m[1], v), dot(m[2], v)


@kernel
def unrotate(m: Mat, v: Vec) -> Vec:
    return rotate(transpose(m), v)


@kernel
def compose(a: Mat, b: Mat) -> Mat:
    return unrotate(b, a[0]), unrotate(b, a[1]), unrotate(b, a[2])


@kernel
def series(w: Vec, a: float, b: float) -> Mat:
    """I + a [w]x + b [w]x^2."""
    x, y, z = w
    return (
        (1 - b * (y * y + z * z), b * x * y - a * z, b * x * z + a * y),
        (b * x * y + a * z, 1 - b * (x * x + z * z), b * y * z - a * x),
        (b * x * z - a * y, b * y * z + a * x, 1 - b * (x * x + y * y)),
    )


@kernel
def _coefficients(w: Vec) -> Vec:
    """sin(a)/a, (1 - cos(a))/a^2 and (a - sin(a))/a^3 for the angle a = |w|."""
    a2 = dot(w, w)
    if a2 < 1e-4:
        return 1 - a2 / 6 * (1 - a2 / 20), 0.5 - a2 / 24 * (1 - a2 / 30), 1 / 6 - a2 / 120 * (1 - a2 / 42)
    a = math.sqrt(a2)
    return math.sin(a) / a, (1 - math.cos(a)) / a2, (a - math.sin(a)) / (a * a2)


@kernel
def exp(w: Vec) -> Mat:
    """The rotation by the rotation vector w."""
    a, b, _ = _coefficients(w)
    return series(w, a, b)


@kernel
def left_jacobian(w: Vec) -> Mat:
    _, a, b = _coefficients(w)
    return series(w, a, b)


@kernel
def yaw(m: Mat) -> float:
    return math.atan2(m[1][0], m[0][0])


@kernel
def heading(m: Mat) -> Mat:
    """The yaw part of a rotation: a level frame whose x axis lies under the body's."""
    length = math.sqrt(m[0][0] ** 2 + m[1][0] ** 2)
    c, s = (m[0][0] / length, m[1][0] / length) if length > 1e-9 else (1.0, 0.0)
    return (c, -s, 0.0), (s, c, 0.0), UP


@kernel
def quaternion_xyzw(m: Mat) -> tuple[float, float, float, float]:
    """Shepperd's method: divide by the largest component."""
    trace = m[0][0] + m[1][1] + m[2][2]
    wx, wy, wz = m[2][1] - m[1][2], m[0][2] - m[2][0], m[1][0] - m[0][1]
    xy, xz, yz = m[0][1] + m[1][0], m[0][2] + m[2][0], m[1][2] + m[2][1]
    if trace > 0:
        x, y, z, w = wx, wy, wz, 1 + trace
    elif m[0][0] >= max(m[1][1], m[2][2]):
        x, y, z, w = 1 + 2 * m[0][0] - trace, xy, xz, wx
    elif m[1][1] >= m[2][2]:
        x, y, z, w = xy, 1 + 2 * m[1][1] - trace, yz, wy
    else:
        x, y, z, w = xz, yz, 1 + 2 * m[2][2] - trace, wz
    k = 1 / math.sqrt(x * x + y * y + z * z + w * w)
    return x * k, y * k, z * k, w * k


@kernel
def from_quaternion(xyzw: tuple[float, float, float, float]) -> Mat:
    return series((xyzw[0], xyzw[1], xyzw[2]), 2 * xyzw[3], 2.0)


@kernel
def clamp(x: float, low: float, high: float) -> float:
    return min(max(x, low), high)


@kernel
def low_pass(mean: float, value: float, dt: float, time_constant: float) -> float:
    """One step of a first-order low-pass filter, stable for any dt."""
    return mean + (value - mean) * dt / (time_constant + dt)


@kernel
def low_pass_vec(mean: Floats, value: Vec, dt: float, time_constant: float) -> None:
    accumulate(mean, sub(value, vec(mean)), dt / (time_constant + dt))
