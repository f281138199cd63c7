"""A bag's IMU and joint messages in the order of their stamps, however late or batched each was recorded."""

from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

HOLD_S = 3.0  # for how long one topic waits for the other; stamps further apart than this are not of one clock
MAX_HELD = 50_000  # messages; it bounds the memory if the recorder's clock stands still


class Recorded(NamedTuple):
    role: str
    recorded_s: float
    stamp_s: float  # NaN for a message with no stamp, which keeps its place among the IMU's
    content: Any


def in_stamp_order(messages: Iterable[Recorded]) -> Iterator[Recorded]:
    imu: deque[Recorded] = deque()
    joints: deque[Recorded] = deque()

    def earlier() -> deque[Recorded]:
        if not (imu and joints):
            return imu or joints
        if imu[0].role != "imu":
            return imu
        if abs(joints[0].stamp_s - imu[0].stamp_s) < HOLD_S:
            return joints if joints[0].stamp_s <= imu[0].stamp_s else imu
        return joints if joints[0].recorded_s <= imu[0].recorded_s else imu

    for message in messages:
        (joints if message.role == "joint_states" else imu).append(message)
        while (imu and joints) or (
            (held := imu or joints) and (message.recorded_s - held[0].recorded_s > HOLD_S or len(held) > MAX_HELD)
        ):
            yield earlier().popleft()
    while imu or joints:
        yield earlier().popleft()
