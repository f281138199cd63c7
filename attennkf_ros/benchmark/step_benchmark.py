"""Timing the estimator and replay. Each row is (what, ours, peer)."""

import importlib.util
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from attennkf_ros.config import Config
from attennkf_ros.core import sample
from attennkf_ros.core.arrays import Array
from attennkf_ros.estimator import Estimator
from attennkf_ros.offline.logs.csv_log import write_csv
from attennkf_ros.offline.replay.trace import contact_logits
from attennkf_ros.research.baselines import GtsamFilter, config_for

Row = tuple[str, str, str, str]
BLOCK = 2500  # the sides take turns, to meet the same machine, but seldom, since each empties the other's caches


def simulated_samples(seed: int) -> Array:
    from attennkf_ros.sim.episode import Episode
    from attennkf_ros.sim.logs import simulate

    return simulate(Episode(seed, "soft", duration_s=20), 500)[0]


def resampled(rows: Array, rate_hz: float, duration_s: float, start_t: float = 1.0) -> Array:
    """The samples at another rate, repeated for as long as is asked."""
    rows = rows[np.isfinite(rows[:, : sample.DQ]).all(axis=1)]
    t, source_t = np.arange(round(rate_hz * duration_s)) / rate_hz, rows[:, sample.T] - rows[0, sample.T]
    out = np.column_stack([np.interp(t % source_t[-1], source_t, column) for column in rows.T])
    out[:, sample.T], out[:, sample.JOINT_T] = start_t + t, np.nan
    return out


def versus(what: str, ours: float, peer: float | None, unit: str) -> Row:
    if peer is None:
        return what, f"{ours:.1f} {unit}", "gtsam is not installed", ""
    return what, f"{ours:.1f} {unit}", f"{peer:.1f} {unit}", f"{ours / peer:.2f}"


def step_rows(rows: Array) -> Iterator[Row]:
    rows, clock = resampled(rows, 500, 60), time.perf_counter
    groups = [sample.SLICES[name] for name in ("gyro", "accel", "q", "dq", "tau", "force")]
    arguments: list[Any] = [
        (row[sample.T], *(None if np.isnan(row[g]).all() else row[g] for g in groups)) for row in rows
    ]
    estimator, bare, peer, peer_inputs = Estimator(), Estimator(compensate=False), None, []
    if importlib.util.find_spec("gtsam"):
        peer = GtsamFilter(rows, config_for("gtsam"), contact_logits(rows, Config()))
        peer_inputs = list(peer.inputs())
    whole, filter_only, gtsam, advance = [], [], [], bare.compiled_advance

    def timed_advance(state: Array) -> int:
        start = clock()
        request = advance(state)
        filter_only.append(clock() - start)
        return request

    bare.compiled_advance = timed_advance
    for first in range(0, len(rows), BLOCK):
        for values in arguments[first : first + BLOCK]:
            start = clock()
            estimator.step(*values)
            whole.append(clock() - start)
        bare.run(rows[first : first + BLOCK])
        for inputs in peer_inputs[first : first + BLOCK]:
            start = clock()
            peer.step(*inputs)  # type: ignore[union-attr]
            gtsam.append(clock() - start)
    peer_us = 1e6 * float(np.mean(gtsam)) if peer else None
    yield versus(
        "Filter step, with contact logic and covariance", 1e6 * float(np.mean(filter_only[250:])), peer_us, "µs"
    )
    yield versus("`Estimator.step`, mean", 1e6 * float(np.mean(whole[250:])), peer_us, "µs")
    yield versus("`Estimator.step`, 99.9th percentile", 1e6 * float(np.quantile(whole[250:], 0.999)), peer_us, "µs")


_PEAK = """
from attennkf_ros.cli.main import main
main()
print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])
"""


def _replay(log: Path) -> tuple[float, float]:
    """Seconds and peak MB of the whole command."""
    command = [sys.executable, "-c", _PEAK, "replay", str(log), "--out", f"{log}.out", "--overwrite"]
    start = time.perf_counter()
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return time.perf_counter() - start, int(output.split()[-1]) / 1000


def _run_us(samples: Array) -> float:
    estimator = Estimator()
    start = time.perf_counter()
    for first in range(0, len(samples), BLOCK):
        estimator.run(samples[first : first + BLOCK])
    return 1e6 * (time.perf_counter() - start) / len(samples)


def replay_rows(rows: Array, duration_s: float) -> Iterator[Row]:
    from attennkf_ros.offline.logs.bag_writer import write_bag

    for name in ("log.csv", "bag"):
        results: list[tuple[float, float]] = []
        for length_s in (duration_s / 10, duration_s):
            with tempfile.TemporaryDirectory() as folder:
                path, samples = Path(folder) / name, resampled(rows, 500, length_s)
                write_csv(path, samples) if name == "log.csv" else write_bag(path, samples)
                if not results:  # so that the first timing does not include compiling
                    _replay(path)
                results.append(_replay(path))
        for length_s, (wall_s, peak_mb) in zip((duration_s / 10, duration_s), results, strict=True):
            what = f"Replay of {length_s:.0f} s from {'CSV' if name == 'log.csv' else 'an MCAP bag'}"
            yield f"{what}, whole command", f"{wall_s:.1f} s", "", ""
            yield f"{what}, peak memory", f"{peak_mb:.0f} MB", "", ""
        (short_s, _), (long_s, _) = results
        each_us = 1e6 * (long_s - short_s) / (0.9 * len(samples))
        yield versus("Replay of each further sample, against `Estimator.run`", each_us, _run_us(samples), "µs")
