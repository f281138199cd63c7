"""Timing the node over DDS, beside a bare loop and a conventional node, neither of which does any maths."""

import importlib.util
import signal
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from geometry_msgs.msg import PoseStamped, Vector3Stamped
from nav_msgs.msg import Odometry
from rclpy.serialization import serialize_message
from sensor_msgs.msg import PointCloud2
from tf2_msgs.msg import TFMessage

from attennkf_ros.benchmark.step_benchmark import Row, resampled, versus
from attennkf_ros.core import output, sample
from attennkf_ros.core.arrays import Array
from attennkf_ros.demo.harness import Burst, Inbox, NodeProcess, Probe, serialise
from attennkf_ros.drivers import wire
from attennkf_ros.errors import AttennkfError
from attennkf_ros.estimate import Estimate
from attennkf_ros.estimator import Estimator
from attennkf_ros.live.link import SPORT_STATE
from attennkf_ros.ros.common import set_stamp, set_xyz
from attennkf_ros.ros.sources import message_class
from attennkf_ros.ros.waitset import sender

WARM_UP_S = 2.0  # past the estimator's start-up
ROUNDS = 2  # the nodes that are compared take turns
STARTS = 5
POSE_TOPIC, POSE_EVERY = "/outside_pose", 50  # samples at 500 Hz
USUAL_TOPICS = ("/odom", Odometry), ("/odom_raw", Odometry), ("/tf", TFMessage)
CONTROLLER_TOPICS = (
    ("/attennkf/feet", PointCloud2),
    *((f"/attennkf/{name}", Vector3Stamped) for name in ("height", "ground_normal", "gyro_bias", "accel_bias")),
)


class _Looped(Sequence[Burst]):
    """Imu and JointState messages repeated with fresh stamps, so that ten minutes need not be stored."""

    def __init__(self, rows: Array, rate_hz: float, duration_s: float) -> None:
        self._bursts, self._rate_hz = serialise(resampled(rows, rate_hz, 19)), rate_hz
        self._length, self.first = round(rate_hz * duration_s), 0

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, index: Any) -> Any:
        stamp = wire.stamp_bytes(1 + (self.first + index) / self._rate_hz)
        burst = self._bursts[(self.first + index) % len(self._bursts)]
        return [data[: wire.STAMP.start] + stamp + data[wire.STAMP.stop :] for data in burst]


class Setup(NamedTuple):
    module: str = "estimator_node"
    source: str = "topics"
    poses: Sequence[bytes] = ()  # one for every POSE_EVERY samples
    read: Sequence[tuple[str, Any]] = USUAL_TOPICS  # topics and their types
    robot: str = "go1"


class Cost(NamedTuple):
    cpu_us: float  # per sample, over all threads
    latencies_us: Array


@contextmanager
def _running(setup: Setup) -> Iterator[tuple[Probe, NodeProcess, list[Inbox]]]:
    settings: dict[str, Any] = {"pose_topic": POSE_TOPIC} if setup.poses else {}
    with Probe() as probe, NodeProcess(setup.module, source=setup.source, robot=setup.robot, **settings) as node:
        inboxes = [probe.listen(topic, kind) for topic, kind in setup.read]
        probe.advertise(setup.source, setup.robot)
        probe.connect(node)
        yield probe, node, inboxes


def _settle(probe: Probe) -> None:
    time.sleep(0.3)
    probe.drain()


def _cost(setup: Setup, bursts: list[Burst]) -> Cost:
    warm = int(500 * WARM_UP_S)
    with _running(setup) as (probe, node, inboxes):
        before: list[float] = []
        send_pose = sender(probe.node.create_publisher(PoseStamped, POSE_TOPIC, 10))

        def each(index: int) -> None:
            if index == warm:
                before.extend(node.thread_cpu_s())
            if setup.poses and index % POSE_EVERY == 0:
                send_pose(setup.poses[index // POSE_EVERY])

        sent = probe.play(bursts, 500, each)[warm + 5 :]
        cpu_s = sum(node.thread_cpu_s()) - sum(before)
        _settle(probe)
        if short := [inbox.subscription.topic_name for inbox in inboxes if len(inbox.data) < len(sent)]:
            raise AttennkfError(f"{setup.module} did not answer every sample on {', '.join(short)}")
        # State messages carry no stamp, so answers are matched by counting back from the last.
        return Cost(1e6 * cpu_s / (len(bursts) - warm), 1e6 * (np.array(inboxes[0].arrivals[-len(sent) :]) - sent))


def _costs(setups: Sequence[Setup], samples: Array) -> list[Cost]:
    bursts = serialise(samples, setups[0].source, setups[0].robot)
    rounds = [[_cost(setup, bursts) for setup in setups] for _ in range(ROUNDS)]
    return [
        Cost(float(np.mean([run.cpu_us for run in runs])), np.concatenate([run.latencies_us for run in runs]))
        for runs in zip(*rounds, strict=True)
    ]


def _against_conventional(name: str, ours: Cost, peer: Cost) -> Iterator[Row]:
    yield versus(f"{name} CPU per sample, against the conventional node", ours.cpu_us, peer.cpu_us, "µs")
    for statistic, share in (("median", 0.5), ("99th percentile", 0.99)):
        ours_us, peer_us = (float(np.quantile(side.latencies_us, share)) for side in (ours, peer))
        yield versus(f"{name} latency, {statistic}, against the conventional node", ours_us, peer_us, "µs")


def _source_rows(samples: Array, source: str) -> Iterator[Row]:
    modules = "estimator_node", "bare_node", "conventional_node"
    ours, floor, peer = _costs([Setup(module, source) for module in modules], samples)
    yield versus(f"Node ({source}) CPU per sample, against the bare loop", ours.cpu_us, floor.cpu_us, "µs")
    yield from _against_conventional(f"Node ({source})", ours, peer)


def _serve_rows(samples: Array) -> Iterator[Row]:
    """`serve` has no TF, so it and the node send SportModeState as their third message."""
    read = *USUAL_TOPICS[:2], ("/attennkf/sportmodestate", message_class(SPORT_STATE))
    setups = [Setup(module, "low_state", read=read, robot="go2") for module in ("serve", "estimator_node")]
    ours, node, peer = _costs([*setups, Setup("conventional_node", "low_state", robot="go2")], samples)
    yield versus("`serve` CPU per sample, against the node", ours.cpu_us, node.cpu_us, "µs")
    yield from _against_conventional("`serve`", ours, peer)


def _poses(samples: Array) -> list[bytes]:
    """The estimator's own path with a centimetre of noise, as late as a source that takes one period to answer."""
    estimates, noise, poses = Estimator().run(samples), np.random.default_rng(0), []
    for index in np.searchsorted(estimates[:, output.T], samples[::POSE_EVERY, sample.T] - POSE_EVERY / 500):
        estimate, message = Estimate(estimates[index]), PoseStamped()
        set_stamp(message.header, estimate.t)
        set_xyz(message.pose.position, noise.normal(estimate.position, 0.01))
        set_xyz(message.pose.orientation, estimate.orientation)
        poses.append(serialize_message(message))
    return poses


def _option_rows(samples: Array) -> Iterator[Row]:
    poses = _poses(samples)
    options = {
        "poses at 10 Hz": Setup(poses=poses),
        "poses at 10 Hz and /odom_map read": Setup(poses=poses, read=[*USUAL_TOPICS, ("/odom_map", Odometry)]),
        "all five controller topics read": Setup(read=[*USUAL_TOPICS, *CONTROLLER_TOPICS]),
        "/odom_world_twist read": Setup(read=[*USUAL_TOPICS, ("/odom_world_twist", Odometry)]),
    }
    plain, *costs = _costs([Setup(), *options.values()], samples)
    for name, cost in zip(options, costs, strict=True):
        yield versus(f"Node CPU per sample with {name}, against the node without that", cost.cpu_us, plain.cpu_us, "µs")


def _sustained_rows(rows: Array, rate_hz: float, duration_s: float) -> Iterator[Row]:
    with _running(Setup()) as (probe, node, inboxes):
        probe.play(_Looped(rows, rate_hz, WARM_UP_S), rate_hz)
        _settle(probe)
        bursts, answered, start_mb, start_cpu = (
            _Looped(rows, rate_hz, duration_s),
            [0],
            node.resident_mb(),
            node.thread_cpu_s(),
        )
        bursts.first = round(rate_hz * WARM_UP_S)

        def tally(index: int) -> None:
            if index % 1000 == 0:
                answered[0] += len(inboxes[0].data) if index else 0
                for inbox in inboxes:
                    inbox.clear()

        probe.play(bursts, rate_hz, tally)
        _settle(probe)
        lost = len(bursts) - answered[0] - len(inboxes[0].data)
        yield f"{rate_hz:.0f} Hz for {duration_s:.0f} s", f"{lost} of {len(bursts)} lost", "", ""
        loads = sorted(100 * (np.array(node.thread_cpu_s()) - start_cpu) / duration_s)
        yield "Resident memory at the start of that run", f"{start_mb:.0f} MB", "", ""
        yield "Resident memory at its end", f"{node.resident_mb():.0f} MB", "", ""
        yield "The busiest thread in that run", f"{loads[-1]:.0f} % of a core", "", ""


def _stall_row(rows: Array) -> Row:
    stop, resume, count = 1500, 1600, 2500  # samples at 500 Hz
    with _running(Setup()) as (probe, node, inboxes):
        signals = {stop: signal.SIGSTOP, resume: signal.SIGCONT}
        bursts = _Looped(rows, 500, count / 500)
        sent = np.array(
            probe.play(bursts, 500, lambda i: node.process.send_signal(signals[i]) if i in signals else None)
        )
        _settle(probe)
        index = np.rint((inboxes[0].trajectory().t - 1) * 500).astype(int)
        current = (index >= resume) & (inboxes[0].arrivals - sent[index] < 0.002)
        lost, recovery_ms = count - index[0] - len(index), 1000 * (sent[index[current][0]] - sent[resume])
    return "After a 200 ms stall", f"{lost} lost; current after {recovery_ms:.0f} ms", "", ""


def _start_s(rows: Array, module: str = "estimator_node", compiling: bool = False) -> float:
    with Probe() as probe, tempfile.TemporaryDirectory() as cache:
        odom, bursts = probe.listen("/odom"), _Looped(rows[rows[:, sample.T] < rows[0, sample.T] + 0.7], 500, 0.1)
        probe.advertise()
        start = time.time()
        with NodeProcess(module, environment={"NUMBA_CACHE_DIR": cache} if compiling else {}) as node:
            while not odom.data:
                node.check()
                probe.play(bursts, 500)
                bursts.first += len(bursts)
    return odom.arrivals[0] - start


def _start_rows(rows: Array) -> Iterator[Row]:
    """Several, since Fast DDS at times finds a peer only by its next announcement, which comes every 3 s."""
    ours, floor = ([_start_s(rows, module) for _ in range(STARTS)] for module in ("estimator_node", "bare_node"))
    spans = (f"{min(times):.1f} to {max(times):.1f} s" for times in (ours, floor))
    yield f"Start to first /odom, {STARTS} times, against the bare loop", next(spans), next(spans), ""
    yield "Start to first /odom, compiling", f"{_start_s(rows, compiling=True):.1f} s", "", ""


def node_rows(rows: Array, full: bool) -> Iterator[Row]:
    samples = resampled(rows, 500, WARM_UP_S + (10 if full else 4))
    states = ["low_state", "high_state"] if importlib.util.find_spec("ros2_unitree_legged_msgs") else []
    for source in ["topics", *states]:
        yield from _source_rows(samples, source)
    if importlib.util.find_spec("cyclonedds") and importlib.util.find_spec("unitree_go"):
        yield from _serve_rows(samples)
    yield from _option_rows(samples)
    yield from _sustained_rows(rows, 1000, 600 if full else 10)
    yield next(_sustained_rows(rows, 2000, 60 if full else 5))
    yield _stall_row(rows)
    yield from _start_rows(rows)
