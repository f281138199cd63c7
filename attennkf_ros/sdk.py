"""For a controller that already owns the link to the robot through one of Unitree's SDKs. Nothing here sends."""

import logging
import math
import time
from typing import Any

from attennkf_ros.config import InputConfig
from attennkf_ros.core import output, sample
from attennkf_ros.core.maths.kinematics import LEGS
from attennkf_ros.drivers import unitree
from attennkf_ros.drivers.messages import MessageInput
from attennkf_ros.drivers.state_clock import UNKNOWN_TIME
from attennkf_ros.errors import LogError
from attennkf_ros.estimate import Estimate
from attennkf_ros.estimator import Estimator, Values
from attennkf_ros.status import Status

log = logging.getLogger(__name__)


def roll_on_simulated_feet(estimator: Estimator) -> str:
    """Start afresh with the foot radius of a simulator, and say so."""
    if (config := estimator.config.simulated).foot_radius != estimator.config.foot_radius:
        estimator.remount(config)
        estimator.reset()
    return unitree.TAKEN_FOR_SIMULATOR % config.foot_radius


class _Untimed(Estimate):
    """An estimate from samples whose time is unknown."""

    @property
    def status(self) -> Status:
        return max(super().status, Status.DEGRADED)

    @property
    def reasons(self) -> list[str]:
        return [*super().reasons, UNKNOWN_TIME]


class SdkAdapter:
    """Call `step` with the LowState or HighState that `GetRecv` has just filled, or with unitree_sdk2py's LowState_."""

    def __init__(self, estimator: Estimator | None = None) -> None:
        self._robot_chosen, self._robot_checked = estimator is not None, False
        self.estimator, self._row = estimator or Estimator(), sample.empty_rows(1)[0]
        self._messages = MessageInput(InputConfig(source="low_state"), self._row, self._on_sample)
        self._is_new = self._ready = False
        self._messages.on_simulator = lambda: log.warning(roll_on_simulated_feet(self.estimator))

    def step(self, state: Any, t: float | None = None, contact: Values | None = None) -> Estimate | None:
        """`t` is when the state was received, in seconds; by default time.monotonic().

        `contact` has your controller's own flags for FR, FL, RR and RL, if it has any.
        """
        if contact is not None and len(contact) != len(LEGS):
            raise LogError(f"contact must have {len(LEGS)} values, not {len(contact)}")
        if not self._robot_checked:
            self._check_robot(state)
        messages, was_wheeled = self._messages, self._messages.wheels.proved
        self._is_new = False
        messages.on_state_object(state, time.monotonic() if t is None else t)
        if messages.wheels.proved:
            if not was_wheeled:
                log.error(unitree.WHEELED)  # an exception would stop the controller of a moving robot
            return None
        if self._is_new:
            self._row[sample.SLICES["contact"]] = math.nan if contact is None else contact
            self.estimator.row[:] = self._row
            self._ready = self.estimator.step_row()
        if not self._ready:
            return None
        out = self.estimator.out.copy()
        out[output.ACCEPTED] *= self._is_new
        return _Untimed(out) if messages.clock.doubt else Estimate(out)

    def _on_sample(self, _: bytes) -> None:
        self._is_new = True

    def _check_robot(self, state: Any) -> None:
        unitree.state_values(state)  # an object of another kind says nothing of the robot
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
        if self._messages.wheels.proved:
            return unitree.WHEELED
        return "; ".join(filter(None, (self.estimator.problem, self._messages.clock.doubt)))

    @property
    def clock(self) -> str:
        """What times the samples, and why."""
        return self._messages.timed_by

    def reset(self) -> None:
        self.estimator.reset()
        self._messages.reset()
        self._ready = False
