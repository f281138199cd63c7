"""From a driver's messages to samples: the one path for the live node and for bags."""

from collections import Counter
from collections.abc import Callable, Sequence

from attennkf_ros.config import InputConfig
from attennkf_ros.core import sample
from attennkf_ros.core.arrays import Array
from attennkf_ros.errors import LogError
from attennkf_ros.inputs import unitree, wire
from attennkf_ros.inputs.imu_frames import ImuFrames
from attennkf_ros.inputs.joints import NoLegsError
from attennkf_ros.inputs.pairing import Pairer
from attennkf_ros.inputs.robot_clock import RobotClock
from attennkf_ros.inputs.rows import filler

MAX_CAUSES = 16  # bounds the memory and the diagnostics that garbage input can fill


class MessageInput:
    """Fills `row`, then calls `emit` with the sample's serialised stamp. A bad message is counted, not raised."""

    def __init__(self, config: InputConfig, row: Array, emit: Callable[[bytes], None], robot: str = "go1") -> None:
        self.pairer = Pairer(row, emit)
        self.refused: Counter[str] = Counter()
        self.imu_frames = ImuFrames()
        self.state_type, self.wheels = unitree.state_type(config.source, robot), unitree.WheelWatch()
        self._source, self._row, self._emit = config.source, row, emit
        self._fill_state = filler(row, sample.T, sample.CONTACT)
        self._joint_reader, self._clock = wire.JointStateReader(config.joint_names), RobotClock()
        self._no_legs = ""

    def reset(self) -> None:
        self.pairer.reset()
        self.imu_frames.reset()
        self.refused.clear()
        self._clock.reset()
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
        self.pairer.add_imu(t, values, data[wire.STAMP])

    def on_joints(self, data: bytes) -> None:
        try:
            t, values = self._joint_reader.read(data)
        except NoLegsError as error:  # a fault only if no other message has the legs
            self._no_legs = str(error)
            return None
        except LogError as error:
            return self._refuse(error)
        self.pairer.add_joints(t, values)

    def on_auxiliary(self, group: str, values: Sequence[float]) -> None:
        try:
            self.pairer.add_auxiliary(group, values)
        except LogError as error:
            self._refuse(error)

    def on_state(self, data: bytes, host_t: float) -> None:
        tick: int | None
        try:
            if self.state_type == unitree.GO2_STATE:
                tick, values, wheel_speeds = wire.read_go2_state(data)
            else:
                (tick, values), wheel_speeds = wire.read_unitree_state(data, self._source), ()
        except LogError as error:
            return self._refuse(error)
        self.on_state_values(tick, values, host_t, wheel_speeds)

    def on_state_values(
        self, tick: int | None, values: Sequence[float], host_t: float, wheel_speeds: Sequence[float] = ()
    ) -> None:
        if wheel_speeds and self.wheels.refuses(wheel_speeds):
            return self._refuse(LogError(unitree.WHEELED))
        self._fill_state(t := self._clock.stamp(host_t, tick), *values)
        self._emit(wire.stamp_bytes(t))

    @property
    def clock(self) -> str:
        """What times the samples."""
        return "the messages' stamps" if self._source == "topics" else self._clock.description

    @property
    def problem(self) -> str:
        if self.wheels.proved:
            return unitree.WHEELED
        if self._no_legs and not (self.refused or self._joint_reader.has_found_legs):
            return self._no_legs
        return self.refused.most_common(1)[0][0] if self.refused else self.pairer.problem
