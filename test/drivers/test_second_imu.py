"""Two IMUs on one topic, through the path that the node and bags share."""

import struct

import numpy as np
import pytest

from attennkf_ros.config import InputConfig
from attennkf_ros.core import sample
from attennkf_ros.drivers import wire
from attennkf_ros.drivers.messages import MessageInput

pytestmark = pytest.mark.ros


def imu(frame, rate_hz, start_s, end_s, offset_s=0.0):
    """Events of arrival time, frame and stamp. A frame of None is the joints."""
    return [(t, frame, 100 + t + offset_s) for t in np.arange(start_s * rate_hz, end_s * rate_hz) / rate_hz]


def driver(frame, start_s, end_s, joint_offset_s=0.0):
    return imu(None, 500, start_s, end_s, joint_offset_s) + imu(frame, 500, start_s, end_s)


def camera(start_s, end_s, offset_s=0.0007):
    return imu("camera", 200, start_s, end_s, offset_s)


def heard(events):
    """The input, and the times at which each frame's samples came out of it."""
    from rclpy.serialization import serialize_message

    from attennkf_ros.ros.driver import blank_messages

    frames, (message, joints) = sorted({frame for _, frame, _ in events if frame is not None}), blank_messages()
    joints.position = [0.0] * 12
    data, times = {None: serialize_message(joints)}, {frame: [] for frame in frames}
    for index, frame in enumerate(frames):
        message.header.frame_id, message.angular_velocity.x = frame, float(index)
        data[frame] = serialize_message(message)

    def emit(stamp):
        sec, nanosec = struct.unpack("<iI", stamp)
        times[frames[int(row[sample.GYRO])]].append(sec - 100 + nanosec * 1e-9)

    row = sample.empty_rows(1)[0]
    messages = MessageInput(InputConfig(), row, emit)
    for _, frame, t in sorted(events, key=lambda event: event[0]):
        receive = messages.on_joints if frame is None else messages.on_imu
        receive(wire.PREFIX + wire.stamp_bytes(t) + data[frame][wire.STAMP.stop :])
    return messages, times


@pytest.mark.parametrize("frame", ["imu", "", "camera_2"])
@pytest.mark.parametrize("offset_s", [0.0, 0.0007, -90.0, 1e6])
def test_a_second_imu_is_ignored_and_named(frame, offset_s):
    messages, times = heard(driver(frame, 0, 2) + camera(0.5, 2, offset_s))
    assert len(times[frame]) == 1000 and not times["camera"]
    assert f"'camera', is ignored in favour of '{frame}'" in messages.problem and not messages.imu_frames.ambiguous


def test_the_imu_that_shares_the_joints_stamps_wins_though_it_speaks_second():
    messages, times = heard(camera(0, 3) + driver("imu", 1, 3))
    assert max(times["camera"]) < 1.1 and len(times["imu"]) > 950
    assert "'camera', is ignored" in messages.problem and not messages.imu_frames.ambiguous


def test_with_no_evidence_the_first_is_kept_as_ambiguous():
    messages, times = heard(driver("imu", 0, 2, joint_offset_s=-0.0011) + camera(0.5, 2))
    assert not times["camera"] and messages.imu_frames.ambiguous


def test_a_silent_driver_is_not_replaced_by_the_other_imu():
    _, times = heard(driver("imu", 0, 1) + camera(0.5, 5) + driver("imu", 4, 5))
    assert not times["camera"] and len(times["imu"]) == 1000


@pytest.mark.parametrize("others", [[], camera(0.5, 5)])
def test_a_driver_may_restart_with_a_new_frame(others):
    _, times = heard(driver("imu", 0, 1) + driver("imu_link", 3, 5) + others)
    assert min(times["imu_link"]) < 4.1 and max(times["imu_link"]) > 4.99 and not times.get("camera")
