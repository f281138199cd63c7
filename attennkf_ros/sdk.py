"""For a controller that already owns the link to the robot through unitree_legged_sdk. Nothing here sends."""

import time
from typing import Any

from attennkf_ros.core import sample
from attennkf_ros.estimate import Estimate
from attennkf_ros.estimator import Estimator
from attennkf_ros.inputs.unitree import RobotClock, state_values


class SdkAdapter:
    """Call `step` with the LowState or HighState that `GetRecv` has just filled."""

    def __init__(self, estimator: Estimator | None = None) -> None:
        self.estimator = estimator or Estimator()
        self._clock = RobotClock()

    def step(self, state: Any, t: float | None = None) -> Estimate | None:
        """`t` is when the state was received, in seconds; by default time.monotonic()."""
        tick, values = state_values(state)
        row = self.estimator.row
        row[sample.T] = self._clock.stamp(time.monotonic() if t is None else t, tick)
        row[sample.GYRO : sample.CONTACT] = values
        return self.estimator.estimate if self.estimator.step_row() else None

    def reset(self) -> None:
        self.estimator.reset()
        self._clock.reset()
