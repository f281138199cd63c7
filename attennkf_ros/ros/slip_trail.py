"""How far each foot has slid since it landed, according to /odom.

The slip level alone would mark nearly every step, since a foot creeps at over 2 cm/s for part of most stances.
"""

import numpy as np

from attennkf_ros.core.arrays import Array
from attennkf_ros.core.maths import lie
from attennkf_ros.estimate import Estimate

SLID_M = 0.03  # on firm floors, no simulated step and under a tenth of the recorded ones slide this far
MAX_STEP_S = 0.08  # about the shortest swing, so that no step can pass unseen
UP = np.array([0.0, 0.0, 1.0])


class SlipTrail:
    def __init__(self, foot_radius_m: float) -> None:
        self._radius_m = foot_radius_m
        self.clear()

    def clear(self) -> None:
        self._t = -np.inf
        self.slid_m = np.zeros(4)  # horizontally, for FR, FL, RR, RL; zero in the air
        self.points: list[Array] = []  # where a foot was once it had slid SLID_M, in the odom frame
        self._down, self._landed_at, self._landed_calves = np.zeros(4, bool), np.zeros((4, 3)), np.zeros((4, 3))

    def add(self, estimate: Estimate, skeleton: Array) -> None:
        rotation = np.array(lie.from_quaternion(tuple(estimate.orientation)))
        feet, calves = estimate.position + skeleton[:, 3] @ rotation.T, (skeleton[:, 3] - skeleton[:, 2]) @ rotation.T
        calves /= np.linalg.norm(calves, axis=1, keepdims=True)
        stayed_down = self._down & (abs(estimate.t - self._t) < MAX_STEP_S)
        landing, self._down, self._t = estimate.contact & ~stayed_down, estimate.contact, estimate.t
        self._landed_at[landing], self._landed_calves[landing] = feet[landing], calves[landing]
        rolled = self._radius_m * np.cross(np.cross(self._landed_calves, calves), UP)  # a ball rolls as the calf turns
        self.slid_m = np.where(self._down, np.linalg.norm((feet - self._landed_at - rolled)[:, :2], axis=1), 0.0)
        self.points += list(feet[self.slid_m > SLID_M])
