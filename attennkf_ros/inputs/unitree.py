"""Unitree's LowState and HighState, which carry no stamp."""

import math
from collections.abc import Sequence
from typing import Any

from attennkf_ros.errors import LogError

MAX_SLEW = 0.002  # how fast the robot's clock is pulled towards the host's
RESYNC_S = 1.0
STUCK_S = 0.1


class RobotClock:
    """Stamps on the host's clock, with the spacing of the robot's millisecond tick where there is one."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._tick: int | None = None
        self._t = self._host_t = math.nan

    def stamp(self, host_t: float, tick: int | None) -> float:
        if not tick:  # HighState has none, and simulators leave it at zero
            return host_t
        step_s = math.nan if self._tick is None else ((tick - self._tick + 2**31) % 2**32 - 2**31) / 1000
        if -0.1 < step_s <= 0:  # repeated or late, so the estimator will drop it; unless the tick has stuck
            return self._t + step_s if abs(host_t - self._host_t) < STUCK_S else host_t
        lag_s = host_t - self._t - step_s
        if 0 < step_s < abs(host_t - self._host_t) + RESYNC_S / 2 and lag_s < RESYNC_S and host_t > self._host_t - 0.1:
            # Transport only ever delays, so an early arrival is better evidence than a late one.
            self._t += step_s + min(max(lag_s, -MAX_SLEW * step_s), 0.1 * MAX_SLEW * step_s)
        else:  # the first sample, a reboot, a tick in another unit, or a step in the host's clock
            self._t = host_t
        self._tick, self._host_t = tick, host_t
        return self._t


def state_values(state: Any) -> tuple[int | None, Sequence[float]]:
    """From an SDK object or a message in either spelling: the tick, then a sample's columns from gyro to force."""
    try:
        camel_case = hasattr(state, "footForce")
        imu, motors = state.imu, (state.motorState if camel_case else state.motor_state)[:12]
        values = (
            *imu.gyroscope,
            *imu.accelerometer,
            *[motor.q for motor in motors],
            *[motor.dq for motor in motors],
            *[motor.tauEst if camel_case else motor.tau_est for motor in motors],
            *(state.footForce if camel_case else state.foot_force),
        )
    except AttributeError as error:
        raise LogError(f"expected a Unitree LowState or HighState: {error}") from None
    return getattr(state, "tick", None), values
