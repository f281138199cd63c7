"""The demo's controller: a trot that knows only the estimate, and sets only joint targets.

It works in the heading frame: level, with x ahead, and its origin at the base. Stance feet sweep back at the wanted
speed. A swing foot lands by Raibert's rule, on the ground that the estimate shows.
"""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from attennkf_ros.core.arrays import Array
from attennkf_ros.core.maths import lie
from attennkf_ros.core.maths.kinematics import FRONT, LEFT

# All of these were set by hand, for a robot of a Go1's size.
KP_NM_RAD = 70.0
KD_NM_S_RAD = 2.0
PERIOD_S = 0.36
DUTY = 0.6
HEIGHT_M = 0.29
LIFT_M = 0.07
STANCE_X_M = -0.015  # of the feet, ahead of the hips: under the centre of mass
STANCE_Y_M = 0.14
CATCH_S = 0.04  # how far a foot lands towards an error in velocity, per m/s
VELOCITY_MEMORY_S = 0.08
ACCELERATION = np.array([1.5, 1.0, 3.0])  # limits on the command: m/s^2, m/s^2 and rad/s^2
PHASES = (0.0, 0.5, 0.5, 0.0)


class BaseState(NamedTuple):
    """What /odom_world_twist and SportModeState both carry."""

    xyzw: Sequence[float]
    velocity_world: lie.Vec
    height_m: float

    @property
    def rotation(self) -> lie.Mat:
        x, y, z, w = self.xyzw
        return lie.from_quaternion((x, y, z, w))


def joint_angles(geometry: Mapping[str, float], leg: int, foot_base: lie.Vec) -> lie.Vec:
    """For a leg whose thigh and calf are equally long."""
    offset_m, length_m = LEFT[leg] * geometry["thigh_offset"], geometry["thigh_length"]
    x, y, z = lie.sub(foot_base, (FRONT[leg] * geometry["hip_x"], LEFT[leg] * geometry["hip_y"], 0.0))
    drop_m = math.sqrt(max(y * y + z * z - offset_m**2, 0.0))
    knee = -2 * math.acos(min(math.hypot(x, drop_m) / (2 * length_m), 0.9))
    return math.atan2(y, -z) - math.atan2(offset_m, drop_m), math.atan2(-x, drop_m) - knee / 2, knee


class Trot:
    def __init__(self, geometry: Mapping[str, float]) -> None:
        self._geometry, self._drop_m = geometry, HEIGHT_M - geometry["foot_radius"]
        self._homes = np.array(
            [(x * geometry["hip_x"] + STANCE_X_M, y * STANCE_Y_M) for x, y in zip(FRONT, LEFT, strict=True)]
        )
        self._feet, self._lifted_at = self._homes.copy(), self._homes.copy()
        self._swinging, self._phase = [False] * 4, 0.0
        self._command, self._velocity = np.zeros(3), np.zeros(2)
        self._angles: Array | None = None

    def joint_targets(self, state: BaseState | None, command: Array, dt: float) -> Array:
        """`command` is forward, left and yaw rate. With no estimate, the feet come down and the robot stands."""
        self._command += np.clip((command if state else 0) - self._command, -ACCELERATION * dt, ACCELERATION * dt)
        state = state or BaseState((0.0, 0.0, 0.0, 1.0), lie.ZERO, HEIGHT_M)
        rotation = state.rotation
        heading = lie.heading(rotation)
        up_base = rotation[2]
        measured = lie.unrotate(heading, state.velocity_world)[:2]
        self._velocity += (measured - self._velocity) * min(dt / VELOCITY_MEMORY_S, 1.0)
        stepping = bool(self._command.any())
        self._phase += dt / PERIOD_S
        wanted = self._command[:2] + self._command[2] * self._feet[:, ::-1] * (-1, 1)  # each foot's, over the ground
        error = self._velocity - self._command[:2]
        feet = []
        for leg in range(4):
            progress = ((self._phase + PHASES[leg]) % 1 - DUTY) / (1 - DUTY)
            if stepping and 0 <= progress < 0.1 and not self._swinging[leg]:
                self._swinging[leg], self._lifted_at[leg] = True, self._feet[leg]
            self._swinging[leg] &= progress >= 0
            if self._swinging[leg]:
                goal = self._homes[leg] + wanted[leg] * DUTY * PERIOD_S / 2 + CATCH_S * error
                along = 0.5 - 0.5 * math.cos(math.pi * progress)
                self._feet[leg] = self._lifted_at[leg] + along * (goal - self._lifted_at[leg])
            elif stepping:
                self._feet[leg] -= wanted[leg] * dt
            x, y = self._feet[leg].tolist()
            # `raised` is 1 in mid-swing, where the foot is placed against the ground and not against the trunk.
            raised = math.sin(math.pi * progress) if self._swinging[leg] else 0.0
            tilt_m = up_base[0] * x + up_base[1] * y
            z = raised * (LIFT_M + HEIGHT_M - state.height_m - tilt_m) - self._drop_m
            feet.append(joint_angles(self._geometry, leg, (x, y, z)))
        angles: Array = np.ravel(feet)
        before, self._angles = angles if self._angles is None else self._angles, angles
        return angles + KD_NM_S_RAD / KP_NM_RAD * (angles - before) / dt  # so that the damping does not resist the step
