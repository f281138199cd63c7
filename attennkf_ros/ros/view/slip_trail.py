"""How far each foot has slid since it landed, according to /odom.

The slip level alone would mark nearly every step, since a foot creeps at over 2 cm/s for part of most stances.
"""

import numpy as np

from attennkf_ros.core.arrays import Array
from attennkf_ros.core.maths import lie
from attennkf_ros.estimate import Estimate

SLID_M = 0.03  # on firm floors, no simulated step and under a tenth of the recorded ones slide this far
MAX_STEP_S = 0.08  # about the shortest swing, so that no step can pass unseen
MAX_STANCE_S = 1.0  # longer than a crawl's; a foot that has stood so long is measured afresh, so that it clears
DOT_SPACING_M = 0.02  # half a dot's width
UP = np.array([0.0, 0.0, 1.0])


class SlipTrail:
    def __init__(self) -> None:
        self.clear()

    def clear(self) -> None:
        self._t = -np.inf
        self.slid_m: Array = np.zeros(4)  # horizontally, for FR, FL, RR, RL; zero in the air
        self.points: list[Array] = []  # where a foot was once it had slid SLID_M, in the odom frame
        self._down: Array = np.zeros(4, bool)
        self._landed_t, self._dotted_at = np.zeros(4), np.zeros((4, 3))
        self._landed_at, self._landed_calves = np.zeros((4, 3)), np.zeros((4, 3))

    def add(self, estimate: Estimate, skeleton: Array, foot_radius_m: float) -> None:
        rotation = np.array(lie.from_quaternion(tuple(estimate.orientation)))
        feet, calves = estimate.position + skeleton[:, 3] @ rotation.T, (skeleton[:, 3] - skeleton[:, 2]) @ rotation.T
        calves /= np.linalg.norm(calves, axis=1, keepdims=True)
        t = estimate.t
        stayed_down = self._down & (abs(t - self._t) < MAX_STEP_S) & (t - self._landed_t < MAX_STANCE_S)
        landing, self._down, self._t = estimate.contact & ~stayed_down, estimate.contact, t
        self._landed_at[landing], self._landed_calves[landing], self._landed_t[landing] = (
            feet[landing],
            calves[landing],
            t,
        )
        rolled = foot_radius_m * np.cross(np.cross(self._landed_calves, calves), UP)  # a ball rolls as the calf turns
        self.slid_m = np.where(self._down, np.linalg.norm((feet - self._landed_at - rolled)[:, :2], axis=1), 0.0)
        dotted = (self.slid_m > SLID_M) & (np.linalg.norm(feet - self._dotted_at, axis=1) > DOT_SPACING_M)
        self._dotted_at[dotted] = feet[dotted]
        self.points += list(feet[dotted])
