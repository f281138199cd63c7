"""Choosing one IMU where several publish on one topic, by frame_id.

The first to speak is kept, unless another proves to be the robot's by sharing its stamps with the joints. A frame that
appears only after ours has fallen silent is a driver that restarted. One that was heard beside ours is another sensor,
so silence never hands over to it.
"""

import math
from collections import deque
from dataclasses import dataclass, field

from attennkf_ros.drivers import wire

RESTART_S = 1.0  # longer than a pause of Wi-Fi
PROOF = 3  # joint stamps that only one of two IMUs shares
RECENT = 256  # stamps: half a second at 500 Hz
MAX_OTHER_IMUS = 8  # bounds the memory that garbage frame names can fill


@dataclass
class _OtherImu:
    first_t: float
    our_count: int  # when it was first heard
    stamps: deque[float] = field(default_factory=lambda: deque(maxlen=RECENT))
    joint_t: float = math.nan
    lead: int = 0


class ImuFrames:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._frame, self._count = b"", 0
        self._stamps: deque[float] = deque(maxlen=RECENT)
        self._others: dict[bytes, _OtherImu] = {}
        self.refusal, self.ambiguous = "", False

    @property
    def name(self) -> str:
        """The frame_id of the IMU in use; empty before it has spoken."""
        return wire.frame_name(self._frame).lstrip("/")

    def admits(self, data: bytes, t: float) -> bool:
        """True for a message of the IMU in use. Any other goes to `challenge`."""
        if not self._frame:
            self._frame = wire.frame_field(data)
        if not data.startswith(self._frame, wire.STAMP.stop):
            return False
        self._count += 1
        self._stamps.append(t)
        return True

    def challenge(self, data: bytes, t: float, joint_t: float) -> bool:
        """True if this message's IMU is used from now on; if not, `refusal` says why. `joint_t` is a recent stamp."""
        frame = wire.frame_field(data)
        if frame not in self._others:
            if len(self._others) == MAX_OTHER_IMUS:
                self._others.popitem()
            self._others[frame] = _OtherImu(t, self._count)
        other = self._others[frame]
        other.stamps.append(t)
        if joint_t != other.joint_t:
            other.joint_t = joint_t
            lead = other.lead + (joint_t in other.stamps) - (joint_t in self._stamps)
            other.lead = max(lead, -PROOF)
        restarted = other.our_count == self._count and abs(t - other.first_t) > RESTART_S
        if restarted or other.lead >= PROOF:
            del self._others[frame]
            if not restarted:
                self._others[self._frame] = _OtherImu(t, -1, lead=-PROOF)
            self._frame, self._stamps, self._count = frame, other.stamps, self._count + 1
            self.refusal, self.ambiguous = "", False
            return True
        self.ambiguous = other.lead > -PROOF
        theirs, ours = wire.frame_name(frame), wire.frame_name(self._frame)
        self.refusal = f"a second IMU, frame_id {theirs!r}, is ignored in favour of {ours!r}: use two topics"
        return False
