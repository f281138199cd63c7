"""The slow-error filter's state, prediction and update. docs/derivation.md has the equations.

An error is the truth less /odom. Horizontal vectors are complex numbers, x + iy, so that a turn is a product.
"""

import cmath
from typing import Annotated

from attennkf_ros.core.arrays import Floats
from attennkf_ros.core.compiler.jit import kernel
from attennkf_ros.core.compiler.records import Record
from attennkf_ros.core.slow import history
from attennkf_ros.core.slow.history import Odom

# /odom's own error, in m and rad; and with an outside source, its point on the robot and the odom frame's yaw, in its
# map. These are the states that motion changes.
X, Y, YAW, MAP_X, MAP_Y, MAP_Z, MAP_YAW, MOVING = range(8)
# The calibration constants. The two scales are relative to their settings: 0.01 is 1 % more. The bias is in rad/s.
STRIDE, GYRO_SCALE, YAW_BIAS = range(MOVING, MOVING + 3)
# /odom's sideways error per metre; and by how much the legs read less yaw than is true, per second and per radian.
CRAB, LEG_BIAS, LEG_SCALE = range(YAW_BIAS + 1, YAW_BIAS + 4)
# The source's errors: its scale, its yaw's drift in rad/s, its yaw and place on the trunk, how late its stamps are, and
# the part that wanders, in x, y, z and yaw.
SOURCE_SCALE, SOURCE_DRIFT, MOUNT_YAW, MOUNT_X, MOUNT_Y, LATE, WANDER = range(LEG_SCALE + 1, LEG_SCALE + 8)
SIZE = WANDER + 4

STRIDE_SIGMA = 0.028  # two recorded Go1s read 2 % short and 3 to 4 % long
GYRO_SCALE_SIGMA = 0.008  # recorded gyros read from 1.1 % low to 1.7 % high
YAW_BIAS_SIGMA_RAD_S = 0.0055  # a recorded Go2 has -0.008, and two Go1s have almost none
CRAB_SIGMA = 0.012  # an IMU that is mounted 0.7 degrees off
STRIDE_PER_ROOT_M = 3e-4  # the stride changes with the ground, by about 1 % in a kilometre
BIAS_RAD_S_PER_ROOT_S = 6e-5  # three sigmas cover a gyro that warms by 0.003 rad/s in three minutes
GATE_SIGMAS = 4.0  # a sound measurement fails once in 16,000

Vector = Annotated[Floats, SIZE]
Rows = Annotated[Floats, MOVING, SIZE]


class Belief(Record):
    x: Vector
    P: Annotated[Floats, SIZE, SIZE]
    change: Annotated[Floats, MOVING]  # of the moving states, over the last interval that was linearised
    jacobian: Rows  # of that change
    work: Rows


def begin(belief: Belief, yaw_bias_rad_s: float) -> None:
    sigmas = {STRIDE: STRIDE_SIGMA, GYRO_SCALE: GYRO_SCALE_SIGMA, YAW_BIAS: YAW_BIAS_SIGMA_RAD_S, CRAB: CRAB_SIGMA}
    for index, sigma in sigmas.items():
        belief.P[index, index] = sigma**2
    belief.x[YAW_BIAS] = yaw_bias_rad_s


@kernel
def forget(belief: Belief, index: int, value: float, variance: float) -> None:
    """Start one state afresh, independent of the others."""
    for j in range(SIZE):
        belief.P[index, j] = belief.P[j, index] = 0.0
    belief.x[index], belief.P[index, index] = value, variance


@kernel
def _put(belief: Belief, first_row: int, column: int, value: complex) -> None:
    belief.jacobian[first_row, column], belief.jacobian[first_row + 1, column] = value.real, value.imag


@kernel
def linearise(belief: Belief, before: Odom, after: Odom) -> None:
    """Write `change` and `jacobian` for /odom's motion between two instants, which may come in either order."""
    x, first, applied = belief.x, history.POSITION, history.APPLIED
    step = complex(after[first] - before[first], after[first + 1] - before[first + 1])
    turn_rad, gyro_s = after[history.YAW] - before[history.YAW], after[history.GYRO_S] - before[history.GYRO_S]
    span_s = after[history.ELAPSED_S] - before[history.ELAPSED_S]
    missed_rad = (x[GYRO_SCALE] - after[applied + 1]) * turn_rad - (x[YAW_BIAS] - after[applied + 2]) * gyro_s
    for row in (YAW, MAP_YAW):
        belief.jacobian[row, GYRO_SCALE], belief.jacobian[row, YAW_BIAS] = turn_rad, -gyro_s
    belief.change[YAW], belief.change[MAP_YAW] = missed_rad, missed_rad + x[SOURCE_DRIFT] * span_s
    belief.jacobian[MAP_YAW, SOURCE_DRIFT], belief.change[MAP_Z] = span_s, after[first + 2] - before[first + 2]

    gain = complex(1 + x[STRIDE] - after[applied], x[CRAB])
    for row, yaw in ((X, YAW), (MAP_X, MAP_YAW)):
        _put(belief, row, STRIDE, cmath.rect(1.0, x[yaw]) * step)
        _put(belief, row, CRAB, cmath.rect(1.0, x[yaw]) * step * 1j)
    true_step = cmath.rect(1.0, x[YAW]) * step * gain
    _put(belief, X, YAW, 1j * true_step)
    belief.change[X], belief.change[Y] = (true_step - step).real, (true_step - step).imag

    to_map = cmath.rect(1.0, x[MAP_YAW])
    swung = to_map * (cmath.rect(1.0, after[history.YAW]) - cmath.rect(1.0, before[history.YAW]))
    map_step = to_map * step * (gain + complex(x[SOURCE_SCALE], x[MOUNT_YAW])) + swung * complex(x[MOUNT_X], x[MOUNT_Y])
    _put(belief, MAP_X, MAP_YAW, 1j * map_step)
    _put(belief, MAP_X, SOURCE_SCALE, to_map * step)
    _put(belief, MAP_X, MOUNT_YAW, to_map * step * 1j)
    _put(belief, MAP_X, MOUNT_X, swung)
    _put(belief, MAP_X, MOUNT_Y, swung * 1j)
    belief.change[MAP_X], belief.change[MAP_Y] = map_step.real, map_step.imag


@kernel
def _add_shared_noise(belief: Belief, own: int, in_map: int, turn: complex, variance: float) -> None:
    """One white error of /odom's step moves its own error and, turned, the place in the map."""
    P = belief.P
    for i, j, share in ((0, 0, turn.real), (0, 1, turn.imag), (1, 0, -turn.imag), (1, 1, turn.real)):
        P[own + i, in_map + j] += share * variance
        P[in_map + j, own + i] += share * variance
    for k in (own, own + 1, in_map, in_map + 1, in_map + 2):
        P[k, k] += variance


@kernel
def predict(belief: Belief, before: Odom, after: Odom) -> None:
    """With A the Jacobian and M = A P: P <- P + M + M^T + M A^T + Q."""
    linearise(belief, before, after)
    P, A, M = belief.P, belief.jacobian, belief.work
    for i in range(MOVING):
        for j in range(SIZE):
            M[i, j] = 0.0
        for k in range(SIZE):
            if A[i, k]:
                for j in range(SIZE):
                    M[i, j] += A[i, k] * P[k, j]
    for i in range(MOVING):
        belief.x[i] += belief.change[i]
        for j in range(SIZE):
            P[i, j] += M[i, j]
            P[j, i] += M[i, j]
            for k in range(MOVING):
                P[i, k] += M[i, j] * A[k, j]
    turn = cmath.rect(1.0, belief.x[MAP_YAW] - belief.x[YAW])
    _add_shared_noise(belief, X, MAP_X, turn, after[history.NOISE_M2] - before[history.NOISE_M2])
    for i in (YAW, MAP_YAW):
        for j in (YAW, MAP_YAW):
            P[i, j] += after[history.NOISE_RAD2] - before[history.NOISE_RAD2]
    P[STRIDE, STRIDE] += STRIDE_PER_ROOT_M**2 * abs(complex(A[X, STRIDE], A[Y, STRIDE]))
    P[YAW_BIAS, YAW_BIAS] += BIAS_RAD_S_PER_ROOT_S**2 * A[MAP_YAW, SOURCE_DRIFT]


@kernel
def passes_gate(belief: Belief, H: Vector, innovation: float, variance: float) -> bool:
    """For a measurement H x with this variance. It leaves P H^T in `work[0]`, and the innovation's variance next."""
    for i in range(SIZE):
        belief.work[0, i] = 0.0
        for j in range(SIZE):
            belief.work[0, i] += belief.P[i, j] * H[j]
        variance += H[i] * belief.work[0, i]
    belief.work[1, 0] = variance
    return innovation**2 <= GATE_SIGMAS**2 * variance


@kernel
def observe(belief: Belief, H: Vector, innovation: float, variance: float) -> bool:
    """A scalar Kalman update. False, with nothing changed, if the measurement fails the gate."""
    if not passes_gate(belief, H, innovation, variance):
        return False
    spread, information = belief.work[0], 1 / belief.work[1, 0]
    for i in range(SIZE):
        belief.x[i] += spread[i] * information * innovation
        for j in range(SIZE):
            belief.P[i, j] -= spread[i] * spread[j] * information
    return True
