"""Unitree's LowState and HighState: which robot sends which, and what they hold."""

from collections.abc import Sequence
from typing import Any

from attennkf_ros.errors import ConfigError, LogError

GO1_PACKAGE = "ros2_unitree_legged_msgs"
GO2_STATE = "unitree_go/msg/LowState"
GO2_ROBOTS = ("go2", "b2")  # those that send it
DEFAULT_TOPICS = {
    f"{GO1_PACKAGE}/msg/LowState": "/low_state",
    f"{GO1_PACKAGE}/msg/HighState": "/high_state",
    GO2_STATE: "/lowstate",
}
TAKEN_FOR_GO2 = "%s, so the go2 profile is used; for a B2 set robot to b2"
TAKEN_FOR_SIMULATOR = (
    "this LowState has no foot force, battery or temperature, so it is taken for a simulator's: "
    "its time is followed at any pace, and foot_radius is %g"
)
WHEELED = "the feet turn like wheels, so this is a Go2W or another robot on wheels, which is not supported"
TURNING_RAD_S = 0.2  # 2 cm/s on a Go2W's wheel; a motor that is absent reads zero
WHEEL_PROOF = 20  # samples in a row


def state_type(source: str, robot: str) -> str:
    """The message that this robot sends for a `source` other than topics."""
    if source != "low_state":
        return f"{GO1_PACKAGE}/msg/HighState"
    return GO2_STATE if robot in GO2_ROBOTS else f"{GO1_PACKAGE}/msg/LowState"


def refuse_go1_geometry(robot: object, evidence: str) -> None:
    """For input from a Go2 or B2. config/go1.yaml spells out go1, so a copy of it has not really chosen that."""
    if str(robot).lower() == "go1":
        raise ConfigError(f"{evidence}, but robot is go1; set robot to go2 or b2")


class WheelWatch:
    """Rolling breaks the planted-foot model. Once wheels are proved, a halt does not make the pose right again."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._turning, self.proved = 0, False

    def refuses(self, speeds: Sequence[float]) -> bool:
        if any(speeds) and sum(abs(speed) > TURNING_RAD_S for speed in speeds) > 1:
            self._turning += 1
            self.proved = self.proved or self._turning >= WHEEL_PROOF
        else:
            self._turning = 0
        return self.proved


def is_go2_state(state: Any) -> bool:
    return hasattr(state, "imu_state")


def shows_simulator(state: Any) -> bool:
    """Unitree's simulator leaves these at zero. A robot has a battery, even if it has no force sensors."""
    if not is_go2_state(state):
        return False
    temperatures = (getattr(part, "temperature", None) for part in (state.imu_state, state.motor_state[0]))
    return all(value == 0 for value in (*temperatures, *state.foot_force, getattr(state, "power_v", None)))


def wheel_speeds(state: Any) -> Sequence[float]:
    return [motor.dq for motor in state.motor_state[12:16]] if is_go2_state(state) else ()


def state_values(state: Any) -> tuple[int | None, Sequence[float]]:
    """From an SDK object or a message in any spelling: the tick, then a sample's columns from gyro to force."""
    try:
        camel_case = hasattr(state, "footForce")
        imu = state.imu_state if is_go2_state(state) else state.imu
        motors = (state.motorState if camel_case else state.motor_state)[:12]
        values = (
            *imu.gyroscope,
            *imu.accelerometer,
            *[motor.q for motor in motors],
            *[motor.dq for motor in motors],
            *[motor.tauEst if camel_case else motor.tau_est for motor in motors],
            *(state.footForce if camel_case else state.foot_force),
        )
    except AttributeError as error:
        raise LogError(f"expected a Unitree quadruped's LowState or HighState: {error}") from None
    return getattr(state, "tick", None), values
