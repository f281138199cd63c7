"""The real unitree_legged_sdk binding, against a mock robot on loopback."""

import select
import socket
import struct
import time
import zlib

import numpy as np
import pytest
from helpers import run

from attennkf_ros.core import sample
from attennkf_ros.sdk import SdkAdapter

sdk = pytest.importorskip("unitree_legged_sdk.robot_interface", reason="the binding has no wheel for this Python")
REVERSED_BITS = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))


def crc(packet):
    """CRC-32/MPEG-2 over little-endian words."""
    words = np.frombuffer(packet, "<u4", len(packet) // 4 - 1).astype(">u4").tobytes()
    return int(f"{zlib.crc32(words.translate(REVERSED_BITS)) ^ 0xFFFFFFFF:032b}"[::-1], 2)


def state_packet(row, low):
    row, packet = np.nan_to_num(row), bytearray(807 if low else 1087)
    packet[:3] = b"\xfe\xef" + (b"\xff" if low else b"\xee")
    struct.pack_into("<10f", packet, 22, 1, 0, 0, 0, *row[1:7])
    for motor, (q, dq, tau) in enumerate(row[sample.Q : sample.FORCE].reshape(3, 12).T):
        form, stride = ("<xff2xh", 32) if low else ("<xff4xf", 38)
        struct.pack_into(form, packet, 75 + stride * motor, q, dq, round(256 * tau) if low else tau)
    struct.pack_into("<4h", packet, 739 if low else 869, *row[sample.SLICES["force"]].astype(int))
    if low:
        struct.pack_into("<I", packet, 755, round(1000 * row[0]))
    scrambled = crc(packet) ^ 0xEDCAB9DE
    return bytes(packet[:-4]) + struct.pack(
        "<I", crc(packet) if low else (scrambled >> 8 | scrambled << 24) & 0xFFFFFFFF
    )


@pytest.fixture
def robot():
    with socket.socket(type=socket.SOCK_DGRAM) as mock:
        mock.bind(("127.0.0.1", 0))
        yield mock


def free_port():
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def has_mail(robot, timeout_s=0.0):
    return bool(select.select([robot], [], [], timeout_s)[0])


@pytest.mark.parametrize("low", [True, False], ids=["LowState", "HighState"])
def test_the_adapter_follows_a_log_and_sends_nothing(square, robot, low):
    port, adapter = free_port(), SdkAdapter()
    link, state = sdk.UDP(0xFF if low else 0xEE, port, *robot.getsockname()), sdk.LowState() if low else sdk.HighState()
    for row in square[0]:
        robot.sendto(state_packet(row, low), ("127.0.0.1", port))
        assert any(link.Recv() == 0 or time.sleep(0.001) for _ in range(1000))
        link.GetRecv(state)
        last = adapter.step(state, t=row[0])
    assert np.linalg.norm(last.position - run(square[0])[0].position[-1]) < (
        0.08 if low else 0.02
    )  # the tick is whole ms
    assert not has_mail(robot)


@pytest.mark.ros
@pytest.mark.parametrize("given", [{}, {"address": "127.0.0.1"}, {"allow_commands": True}])
def test_the_bridge_needs_an_address_and_permission(robot, given):
    from attennkf_ros.demo.harness import NodeProcess

    with NodeProcess("sdk_bridge_node", port=robot.getsockname()[1], **given) as bridge:
        assert bridge.process.wait(60) == 1 and "STAND" in bridge.output and "only SDK client" in bridge.output
    assert not has_mail(robot)


@pytest.mark.ros
def test_the_bridge_sends_only_the_idle_command_and_publishes_each_fresh_state(rows, robot):
    from sensor_msgs.msg import JointState

    from attennkf_ros.demo.harness import NodeProcess, Probe

    idle = b"\xfe\xef\xee" + bytes(122)
    idle += struct.pack("<I", crc(idle + bytes(4)))
    link = {"address": "127.0.0.1", "port": robot.getsockname()[1], "local_port": free_port(), "allow_commands": True}
    with Probe() as probe, NodeProcess("sdk_bridge_node", **link) as bridge:
        joints = probe.listen("/joint_states", JointState)
        probe.connect(bridge)
        for count, row in enumerate(rows[:400:10], 1):
            deadline, answers = time.monotonic() + 20, 0
            while probe.drain() or len(joints.data) < count or answers < 3:
                assert has_mail(robot, 20) and time.monotonic() < deadline
                while has_mail(robot):
                    command, client = robot.recvfrom(2048)
                    assert command == idle
                robot.sendto(state_packet(row, low=False), client)
                answers += 1
        assert bridge.stop() == 0 and "STAND" in bridge.output
        np.testing.assert_allclose(
            [m.position for m in joints.messages()], rows[:400:10, sample.SLICES["q"]], rtol=1e-6
        )
    while has_mail(robot):
        assert robot.recv(2048) == idle
