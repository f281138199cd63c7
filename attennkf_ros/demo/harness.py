"""Running nodes as real processes and talking to them over DDS, for the demo, the benchmark and the tests."""

import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import rclpy
import yaml
from nav_msgs.msg import Odometry
from rclpy.context import Context
from rclpy.node import Node
from rclpy.qos import QoSProfile
from rclpy.serialization import deserialize_message, serialize_message
from sensor_msgs.msg import Imu, JointState

from attennkf_ros.core import sample
from attennkf_ros.core.arrays import Array
from attennkf_ros.drivers.unitree import DEFAULT_TOPICS, is_go2_state, state_type
from attennkf_ros.errors import AttennkfError
from attennkf_ros.offline.trajectory import Trajectory
from attennkf_ros.ros.driver import blank_messages, fill_messages
from attennkf_ros.ros.sources import message_class
from attennkf_ros.ros.waitset import sender, taker
from attennkf_ros.system.loopback import is_on_loopback

DEEP_QOS = QoSProfile(depth=4000)  # 2 s at 2000 Hz, so that the probe never loses an answer
Burst = Sequence[bytes]  # the serialised messages of one sample


def _cpu_s(task: Path) -> float:
    """From the scheduler's nanoseconds where the kernel keeps them, since a tick is a twentieth of a short run."""
    with suppress(FileNotFoundError):
        if nanoseconds := int((task / "schedstat").read_text().split()[0]):
            return nanoseconds * 1e-9
    return sum(map(int, (task / "stat").read_text().rpartition(")")[2].split()[11:13])) / os.sysconf("SC_CLK_TCK")


class NodeProcess:
    """`module` names one of this package's nodes, or is "serve". Leaving the block stops it with Ctrl-C."""

    def __init__(
        self, module: str, *ros_arguments: str, environment: dict[str, str] | None = None, **parameters: Any
    ) -> None:
        self._output = tempfile.TemporaryFile("a+")  # noqa: SIM115 (closed with the process)
        assignments = [
            f"{name}:={yaml.safe_dump([value], default_flow_style=True, width=1e6).strip()[1:-1]}"
            for name, value in parameters.items()
        ]
        if module == "serve":
            options = [part for assignment in assignments for part in ("--set", assignment.replace(":=", "=", 1))]
            command = ["attennkf_ros", "serve", "--interface", "lo", "--domain", os.environ["ROS_DOMAIN_ID"], *options]
        else:
            options = [part for assignment in assignments for part in ("-p", assignment)]
            package = next(Path(__file__).parents[1].glob(f"*/{module}.py")).parent.name
            command = [f"attennkf_ros.{package}.{module}", "--ros-args", *options]
        self.process = subprocess.Popen(
            [sys.executable, "-m", *command, *ros_arguments],
            stdout=self._output,
            stderr=subprocess.STDOUT,
            env={**os.environ, **(environment or {})},
        )

    @property
    def output(self) -> str:
        self._output.seek(0)
        return self._output.read()

    def check(self) -> None:
        if self.process.poll():
            raise AttennkfError(f"a node stopped: {' '.join(self.output.splitlines()[-3:])}")

    def thread_cpu_s(self) -> list[float]:
        return [_cpu_s(task) for task in sorted(Path(f"/proc/{self.process.pid}/task").iterdir())]

    def resident_mb(self) -> float:
        return int(Path(f"/proc/{self.process.pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6

    def stop(self) -> int:
        self.process.send_signal(signal.SIGCONT)
        self.process.send_signal(signal.SIGINT)
        try:
            return self.process.wait(40)
        finally:
            self.process.kill()

    def __enter__(self) -> "NodeProcess":
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
        self._output.close()


class Inbox:
    """One topic's messages, still serialised, with their times of arrival."""

    def __init__(self, subscription: Any) -> None:
        self.subscription, self._take = subscription, taker(subscription)
        self.data: list[bytes] = []
        self.arrivals: list[float] = []

    def drain(self) -> None:
        while taken := self._take():
            self.data.append(taken[0])
            self.arrivals.append(taken[1]["received_timestamp"] * 1e-9 or time.time())

    def clear(self) -> None:
        self.data.clear()
        self.arrivals.clear()

    def messages(self, start: int = 0) -> list[Any]:
        return [deserialize_message(data, self.subscription.msg_type) for data in self.data[start:]]

    def trajectory(self) -> Trajectory:
        """Of an Odometry topic."""
        rows = []
        for m in self.messages():
            p, q, v = m.pose.pose.position, m.pose.pose.orientation, m.twist.twist.linear
            rows.append(
                (m.header.stamp.sec + m.header.stamp.nanosec * 1e-9, p.x, p.y, p.z, q.x, q.y, q.z, q.w, v.x, v.y, v.z)
            )
        t, position, xyzw, velocity_body = np.split(np.array(rows), [1, 4, 8], axis=1)
        body = Trajectory(t[:, 0], position, xyzw, velocity_body)
        return Trajectory(body.t, position, xyzw, body.rotation.apply(velocity_body))


class Probe:
    """A node in this process that plays samples and collects answers."""

    def __init__(self) -> None:
        if not is_on_loopback():
            raise AttennkfError("DDS is not confined to this machine; apply loopback_environment() first")
        self._context = Context()
        rclpy.init(args=[], context=self._context)
        self.node = Node("probe", context=self._context)
        self._inboxes: list[Inbox] = []
        self._publishers: list[Any] = []

    def listen(self, topic: str, kind: Any = Odometry, qos: Any = DEEP_QOS) -> Inbox:
        self._inboxes.append(Inbox(self.node.create_subscription(kind, topic, lambda _: None, qos, raw=True)))
        return self._inboxes[-1]

    def advertise(self, source: str = "topics", robot: str = "go1") -> None:
        kinds = {"/joint_states": JointState, "/imu": Imu}
        if source != "topics":
            name = state_type(source, robot)
            kinds = {DEFAULT_TOPICS[name]: message_class(name)}
        self._publishers = [self.node.create_publisher(kind, topic, 200) for topic, kind in kinds.items()]

    def wait_until(self, condition: Callable[[], Any], what: str, *nodes: NodeProcess, timeout_s: float = 120) -> None:
        deadline = time.monotonic() + timeout_s
        self.drain()
        while not condition():
            for node in nodes:
                node.check()
            if time.monotonic() > deadline:
                raise AttennkfError(f"waited {timeout_s:g} s for {what}")
            time.sleep(0.01)
            self.drain()

    def connect(self, *nodes: NodeProcess) -> None:
        def matched() -> bool:
            heard = all(self.node.count_publishers(inbox.subscription.topic_name) for inbox in self._inboxes)
            return heard and all(publisher.get_subscription_count() for publisher in self._publishers)

        self.wait_until(matched, "the node's topics", *nodes)
        time.sleep(0.5)  # the other side's discovery can trail ours

    def drain(self) -> None:
        for inbox in self._inboxes:
            inbox.drain()

    def play(self, bursts: Sequence[Burst], rate_hz: float, each: Callable[[int], None] | None = None) -> list[float]:
        """Publish on schedule, and return the time at which each sample's last message went."""
        senders, sent, start = [sender(publisher) for publisher in self._publishers], [], time.monotonic()
        for index in range(len(bursts)):
            burst = bursts[index]
            if index % 16 == 0:
                self.drain()
            if each:
                each(index)
            time.sleep(max(start + index / rate_hz - time.monotonic(), 0))
            for send, data in zip(senders, burst, strict=True):
                sending_at = time.time()
                send(data)
            sent.append(sending_at)
        return sent

    def __enter__(self) -> "Probe":
        return self

    def __exit__(self, *_: object) -> None:
        self.node.destroy_node()
        self._context.shutdown()


def serialise(rows: Array, source: str = "topics", robot: str = "go1") -> list[Burst]:
    """Samples as a driver would send them, by rclpy's own serialisation."""
    bursts: list[Burst] = []
    if source == "topics":
        imu, joints = blank_messages()
        for row in rows:
            fill_messages(imu, joints, row, row[sample.T])
            bursts.append((serialize_message(joints), serialize_message(imu)))
        return bursts
    state = message_class(state_type(source, robot))()
    imu = state.imu_state if is_go2_state(state) else state.imu
    for row in np.nan_to_num(rows):
        imu.gyroscope, imu.accelerometer = (row[sample.SLICES[g]].astype("f4") for g in ("gyro", "accel"))
        state.foot_force = row[sample.SLICES["force"]].astype("i2")
        for motor, values in zip(
            state.motor_state, row[sample.Q : sample.FORCE].reshape(3, 12).T.tolist(), strict=False
        ):
            motor.q, motor.dq, motor.tau_est = values
        if source == "low_state":
            state.tick = round(1000 * row[sample.T]) % 2**32
        bursts.append((serialize_message(state),))
    return bursts
