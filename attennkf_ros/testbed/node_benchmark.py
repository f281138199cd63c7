"""Timing the node over DDS, beside a conventional node that does no maths."""

import importlib.util
import signal
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from tf2_msgs.msg import TFMessage

from attennkf_ros.core import sample
from attennkf_ros.core.compiler.jit import Array
from attennkf_ros.inputs import wire
from attennkf_ros.testbed.harness import Burst, Inbox, NodeProcess, Probe, serialise
from attennkf_ros.testbed.step_benchmark import Row, resampled, versus

WARM_UP_S = 2.0
ROUNDS = 2  # the two nodes alternate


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


@contextmanager
def _running(module: str, source: str = "topics") -> Iterator[tuple[Probe, NodeProcess, list[Inbox]]]:
    with Probe() as probe, NodeProcess(module, source=source) as node:
        inboxes = [probe.listen("/odom"), probe.listen("/odom_raw"), probe.listen("/tf", TFMessage)]
        probe.advertise(source)
        probe.connect(node)
        yield probe, node, inboxes


def _settle(probe: Probe) -> None:
    time.sleep(0.3)
    probe.drain()


def _cost(module: str, source: str, bursts: list[Burst]) -> tuple[float, Array]:
    """CPU µs per sample, over all threads, and each sample's latency in µs."""
    warm = int(500 * WARM_UP_S)
    with _running(module, source) as (probe, node, inboxes):
        before: list[float] = []
        sent = probe.play(bursts, 500, lambda index: before.extend(node.thread_cpu_s()) if index == warm else None)[
            warm + 5 :
        ]
        cpu_s = sum(node.thread_cpu_s()) - sum(before)
        _settle(probe)
        # State messages carry no stamp, so answers are matched by counting back from the last.
        return 1e6 * cpu_s / (len(bursts) - warm), 1e6 * (np.array(inboxes[0].arrivals[-len(sent) :]) - sent)


def _cost_rows(rows: Array, duration_s: float) -> Iterator[Row]:
    states = ["low_state", "high_state"] if importlib.util.find_spec("ros2_unitree_legged_msgs") else []
    for source in ["topics", *states]:
        bursts = serialise(resampled(rows, 500, WARM_UP_S + duration_s), source)
        runs = [
            [_cost(module, source, bursts) for module in ("estimator_node", "conventional_node")] for _ in range(ROUNDS)
        ]
        sides = list(zip(*runs, strict=True))
        ours, peer = (float(np.mean([cpu for cpu, _ in side])) for side in sides)
        yield versus(f"Node CPU per sample, {source}", ours, peer, "µs")
        for name, share in (("median", 0.5), ("99th percentile", 0.99)):
            ours, peer = (float(np.quantile(np.concatenate([latency for _, latency in side]), share)) for side in sides)
            yield versus(f"Latency, {source}, {name}", ours, peer, "µs")


def _sustained_rows(rows: Array, rate_hz: float, duration_s: float) -> Iterator[Row]:
    with _running("estimator_node") as (probe, node, inboxes):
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
                answered[0] += len(inboxes[0].data) * (index > 0)
                for inbox in inboxes:
                    inbox.clear()

        probe.play(bursts, rate_hz, tally)
        _settle(probe)
        lost = len(bursts) - answered[0] - len(inboxes[0].data)
        yield f"{rate_hz:.0f} Hz for {duration_s:.0f} s", f"{lost} of {len(bursts)} lost", ""
        loads = sorted(100 * (np.array(node.thread_cpu_s()) - start_cpu) / duration_s)
        figure = f"{node.resident_mb():.0f} MB ({start_mb:.0f} at first)"
        figure += f"; busiest threads {loads[-1]:.0f} % and {loads[-2]:.0f} % of a core"
        yield "Resident memory and threads in that run", figure, ""


def _stall_row(rows: Array) -> Row:
    stop, resume, count = 1500, 1600, 2500  # samples at 500 Hz
    with _running("estimator_node") as (probe, node, inboxes):
        signals = {stop: signal.SIGSTOP, resume: signal.SIGCONT}
        bursts = _Looped(rows, 500, count / 500)
        sent = np.array(
            probe.play(bursts, 500, lambda i: node.process.send_signal(signals[i]) if i in signals else None)
        )
        _settle(probe)
        index = np.rint((inboxes[0].trajectory().t - 1) * 500).astype(int)
        current = (index >= resume) & (inboxes[0].arrivals - sent[index] < 0.002)
        lost, recovery_ms = count - index[0] - len(index), 1000 * (sent[index[current][0]] - sent[resume])
    return "After a 200 ms stall", f"{lost} lost; current after {recovery_ms:.0f} ms", ""


def _start_row(rows: Array, first_time: bool) -> Row:
    with Probe() as probe, tempfile.TemporaryDirectory() as cache:
        odom, bursts = probe.listen("/odom"), _Looped(rows[rows[:, sample.T] < rows[0, sample.T] + 0.7], 500, 0.1)
        probe.advertise()
        start = time.time()
        with NodeProcess("estimator_node", environment={"NUMBA_CACHE_DIR": cache} if first_time else {}) as node:
            while not odom.data:
                node.check()
                probe.play(bursts, 500)
                bursts.first += len(bursts)
    what = "Start to first /odom" + ", compiling" * first_time
    return what, f"{odom.arrivals[0] - start:.1f} s", ""


def node_rows(rows: Array, full: bool) -> Iterator[Row]:
    yield from _cost_rows(rows, 10 if full else 4)
    yield from _sustained_rows(rows, 1000, 600 if full else 10)
    yield next(_sustained_rows(rows, 2000, 60 if full else 5))
    yield _stall_row(rows)
    yield _start_row(rows, first_time=False)
    yield _start_row(rows, first_time=True)
