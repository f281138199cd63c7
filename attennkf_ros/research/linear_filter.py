"""The linear Kalman filter of common MPC controllers, such as MIT's Cheetah software and legged_control.

Its state is the IMU's position and velocity and four footholds, in the world frame. Orientation is given, so the three
axes are independent. Each leg measures its foot's place and the trunk's velocity, and a stance foot is held at the
height of a level floor. A foot in swing has all its variances raised a hundredfold or more.
"""

from typing import NamedTuple

import numpy as np

from attennkf_ros.core.arrays import Floats
from attennkf_ros.core.compiler.jit import entry, kernel

POSITION, VELOCITY, FEET, SIZE = 0, 1, 2, 6
NONE = -1


class Noise(NamedTuple):
    """Variances: the first two per second, and the rest per measurement."""

    accel: float
    foothold: float
    kinematics: float
    velocity: float
    height: float  # infinite for the horizontal axes
    swing_factor: float


@kernel
def _observe(x: Floats, P: Floats, gain: Floats, plus: int, minus: int, measured: float, variance: float) -> None:
    """Of x[plus] - x[minus]."""
    for i in range(SIZE):
        gain[i] = P[i, plus] - (P[i, minus] if minus != NONE else 0.0)
    innovation = measured - x[plus] + (x[minus] if minus != NONE else 0.0)
    variance += gain[plus] - (gain[minus] if minus != NONE else 0.0)
    for i in range(SIZE):
        x[i] += gain[i] * innovation / variance
        for j in range(SIZE):
            P[i, j] -= gain[i] * gain[j] / variance


@entry
def _run_axis(t: Floats, accel: Floats, feet: Floats, down: Floats, noise: Noise, work: Floats, out: Floats) -> None:
    x, gain, P, last = work[0], work[1], work[2:], 0
    for i in range(1, len(t)):
        dt = t[i] - t[i - 1]
        x[POSITION] += dt * x[VELOCITY]
        x[VELOCITY] += dt * accel[i]
        for j in range(SIZE):
            P[POSITION, j] += dt * P[VELOCITY, j]
        for j in range(SIZE):
            P[j, POSITION] += dt * P[j, VELOCITY]
        P[VELOCITY, VELOCITY] += dt * noise.accel
        for leg in range(4):
            factor = 1.0 if down[i, leg] else noise.swing_factor
            P[FEET + leg, FEET + leg] += dt * factor * noise.foothold
            if not np.isnan(feet[i, leg]):
                _observe(x, P, gain, FEET + leg, POSITION, feet[i, leg], factor * noise.kinematics)
                _observe(x, P, gain, FEET + leg, NONE, 0.0, factor * noise.height)
                if not np.isnan(feet[last, leg]):
                    velocity = (feet[last, leg] - feet[i, leg]) / (t[i] - t[last])
                    _observe(x, P, gain, VELOCITY, NONE, velocity, factor * noise.velocity)
        last = last if np.isnan(feet[i, 0]) else i
        out[i, POSITION], out[i, VELOCITY] = x[POSITION], x[VELOCITY]


def run(t: Floats, accel_world: Floats, feet_world: Floats, down: Floats, noise: Noise) -> tuple[Floats, Floats]:
    """The IMU's position and velocity. `feet_world` are from the IMU, and NaN unless the joints are fresh."""
    out = np.zeros((3, len(t), 2))
    for axis in range(3):
        work = np.vstack([np.zeros((2, SIZE)), np.eye(SIZE)])
        own = noise if axis == 2 else noise._replace(height=np.inf)
        _run_axis(t, accel_world[:, axis].copy(), feet_world[..., axis].copy(), down, own, work, out[axis])
    out[:, 0] = out[:, 1]
    return out[..., POSITION].T, out[..., VELOCITY].T
