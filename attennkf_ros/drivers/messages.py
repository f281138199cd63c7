"""From a driver's messages to samples: the one path for the live node and for bags."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from attennkf_ros.config import InputConfig
from attennkf_ros.core import sample
from attennkf_ros.core.arrays import Array
from attennkf_ros.drivers import state_wire, unitree, wire
from attennkf_ros.drivers.imu_frames import ImuFrames
from attennkf_ros.drivers.joints import NoLegsError
from attennkf_ros.drivers.pairing import Pairer
from attennkf_ros.drivers.rows import filler
from attennkf_ros.drivers.state_clock import StateClock
from attennkf_ros.errors import LogError

MAX_CAUSES = 16  # bounds the memory and the diagnostics that garbage input can fill
STAMP_STEP_S = 1e-6  # keeps the stamps of a burst in order


class MessageInput:
    """Fills `row`, then calls `emit` with the sample's serialised stamp. A bad message is counted, not raised."""

    def __init__(self, config: InputConfig, row: Array, emit: Callable[[bytes], None], robot: str = "go1") -> None:
        self.pairer = Pairer(row, emit)
        self.refused: Counter[str] = Counter()
        self.imu_frames = ImuFrames()
        self.state_type, self.wheels = unitree.state_type(config.source, robot), unitree.WheelWatch()
        self._source, self._row, self._emit = config.source, row, emit
        self._fill_state = filler(row, sample.T, sample.CONTACT)
        self._joint_reader, self.clock = wire.JointStateReader(config.joint_names), StateClock()
        self.on_simulator: Callable[[], None] = lambda: None  # called before the first sample of a simulator's LowState
        self.offset_s = 0.0  # the last sample's time, less the stamp that was emitted for it
        self._no_legs, self._sender_known = "", False
        self._t = self._host_t = -math.inf
        self._last_wheels: tuple[float, Sequence[float]] = math.nan, ()

    def reset(self) -> None:
        self.pairer.reset()
        self.imu_frames.reset()
        self.refused.clear()
        self.clock.reset()
        self._sender_known, self.offset_s = False, 0.0
        self.wheels.reset()

    def _refuse(self, error: LogError) -> None:
        cause = str(error)
        self.refused[cause if cause in self.refused or len(self.refused) < MAX_CAUSES else "other causes"] += 1

    def on_imu(self, data: bytes) -> None:
        try:
            t, values = wire.read_imu(data)
        except LogError as error:
            return self._refuse(error)
        frames = self.imu_frames
        if not (frames.admits(data, t) or frames.challenge(data, t, float(self._row[sample.JOINT_T]))):
            return self._refuse(LogError(frames.refusal))
        if not self.wheels.proved:
            self.pairer.add_imu(t, values, data[wire.STAMP])

    def on_joints(self, data: bytes) -> None:
        try:
            t, values = self._joint_reader.read(data)
        except NoLegsError as error:  # a fault only if no other message has the legs
            self._no_legs = str(error)
            return None
        except LogError as error:
            return self._refuse(error)
        if (wheels := self._joint_reader.wheels) and self.wheels.refuses(self._wheel_speeds(t, wheels)):
            return self._refuse(LogError(unitree.WHEELED))
        self.pairer.add_joints(t, values)

    def _wheel_speeds(self, t: float, wheels: Sequence[float]) -> Sequence[float]:
        """From their angles, for a driver that gives no velocity."""
        (last_t, last), self._last_wheels = self._last_wheels, (t, wheels)
        if any(abs(speed) > 0 for speed in wheels[4:]) or not t > last_t:
            return wheels[4:]
        return [(angle - before) / (t - last_t) for angle, before in zip(wheels[:4], last, strict=False)]

    def on_auxiliary(self, group: str, values: Sequence[float]) -> None:
        try:
            self.pairer.add_auxiliary(group, values)
        except LogError as error:
            self._refuse(error)

    def on_state(self, data: bytes, host_t: float) -> None:
        tick: int | None
        try:
            if self.state_type == unitree.GO2_STATE:
                tick, values, wheel_speeds = state_wire.read_go2_state(data)
            else:
                (tick, values), wheel_speeds = state_wire.read_unitree_state(data, self._source), ()
        except LogError as error:
            return self._refuse(error)
        if not self._sender_known and any(values):
            self._meet(self.state_type == unitree.GO2_STATE and state_wire.shows_simulator(data))
        self._on_state_values(tick, values, host_t, wheel_speeds)

    def on_state_object(self, state: Any, host_t: float) -> None:
        """A state as an SDK or a bag's own definition decodes it. An object of another kind raises LogError."""
        tick, values = unitree.state_values(state)
        if not self._sender_known and any(values):
            self._meet(unitree.shows_simulator(state))
        self._on_state_values(tick, values, host_t, unitree.wheel_speeds(state))

    def _meet(self, simulator: bool) -> None:
        self._sender_known, self.clock.from_simulator = True, simulator
        if simulator:
            self.on_simulator()

    def _on_state_values(
        self, tick: int | None, values: Sequence[float], host_t: float, wheel_speeds: Sequence[float]
    ) -> None:
        if wheel_speeds and self.wheels.refuses(wheel_speeds):
            return self._refuse(LogError(unitree.WHEELED))
        last_t, self._t = self._t, (t := self.clock.stamp(host_t, tick, values))
        if self.clock.simulated and t == last_t:  # a slow simulator sends each step many times
            return None
        self._fill_state(t, *values)
        if self.clock.simulated:  # the filter needs the simulator's time, but readers have only the host's
            self._host_t = self._host_t + STAMP_STEP_S if -1 < host_t - self._host_t < STAMP_STEP_S else host_t
            t = self._host_t
        self.offset_s = self._t - t
        self._emit(wire.stamp_bytes(t) if math.isfinite(t) else b"")

    @property
    def timed_by(self) -> str:
        return "the messages' stamps" if self._source == "topics" else self.clock.description

    @property
    def problem(self) -> str:
        if self.wheels.proved:
            return unitree.WHEELED
        if self._no_legs and not (self.refused or self._joint_reader.has_found_legs):
            return self._no_legs
        return self.refused.most_common(1)[0][0] if self.refused else self.pairer.problem
