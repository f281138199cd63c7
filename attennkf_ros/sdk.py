"""For a controller that already owns the link to the robot through one of Unitree's SDKs. Nothing here sends."""

import logging
import math
import time
from typing import Any

from attennkf_ros.core import sample
from attennkf_ros.core.maths.kinematics import LEGS
from attennkf_ros.errors import LogError
from attennkf_ros.estimate import Estimate
from attennkf_ros.estimator import Estimator, Values
from attennkf_ros.inputs import unitree
from attennkf_ros.inputs.robot_clock import RobotClock

log = logging.getLogger(__name__)


class SdkAdapter:
    """Call `step` with the LowState or HighState that `GetRecv` has just filled, or with unitree_sdk2py's LowState_."""

    def __init__(self, estimator: Estimator | None = None) -> None:
        self.estimator = estimator or Estimator()
        self._robot_chosen, self._robot_checked = estimator is not None, False
        self._clock, self._wheels = RobotClock(), unitree.WheelWatch()

    def step(self, state: Any, t: float | None = None, contact: Values | None = None) -> Estimate | None:
        """`t` is when the state was received, in seconds; by default time.monotonic().

        `contact` has your controller's own flags for FR, FL, RR and RL, if it has any.
        """
        if contact is not None and len(contact) != len(LEGS):
            raise LogError(f"contact must have {len(LEGS)} values, not {len(contact)}")
        tick, values = unitree.state_values(state)
        if not self._robot_checked:
            self._check_robot(state)
        if self._wheels.proved:
            return None
        if self._wheels.refuses(unitree.wheel_speeds(state)):
            log.error(unitree.WHEELED)  # an exception would stop the controller of a moving robot
            return None
        row = self.estimator.row
        row[sample.T] = self._clock.stamp(time.monotonic() if t is None else t, tick)
        row[sample.GYRO : sample.CONTACT] = values
        row[sample.SLICES["contact"]] = math.nan if contact is None else contact
        return self.estimator.estimate if self.estimator.step_row() else None

    def _check_robot(self, state: Any) -> None:
        if unitree.is_go2_state(state):
            evidence = "this LowState is a Go2's or a B2's"
            if not self._robot_chosen and self.estimator.config.robot == "go1":
                log.warning(unitree.TAKEN_FOR_GO2, evidence)
                self.estimator = Estimator(robot="go2")
            unitree.refuse_go1_geometry(self.estimator.config.robot, evidence)
        self._robot_checked = True

    @property
    def problem(self) -> str:
        """Why there is no estimate or its status is not OK; empty when all is well."""
        return unitree.WHEELED if self._wheels.proved else self.estimator.problem

    @property
    def clock(self) -> str:
        """Whether the tick or the time of arrival is in use, and why."""
        return self._clock.description

    def reset(self) -> None:
        self.estimator.reset()
        self._clock.reset()
        self._wheels.reset()
