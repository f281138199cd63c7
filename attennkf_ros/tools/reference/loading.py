"""A reference trajectory: reading it, and bringing it onto the log's clock and the IMU's axes."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.signal import argrelmin
from scipy.spatial.transform import Rotation

from attennkf_ros.core.compiler.jit import Array
from attennkf_ros.errors import LogError
from attennkf_ros.logs.log import Log
from attennkf_ros.logs.mocap_csv import Export, read_mocap
from attennkf_ros.logs.tum import read_tum
from attennkf_ros.tools.reference.conventions import FromAngles
from attennkf_ros.tools.trajectory import Trajectory, composed

MAX_POSES = 750_000  # an hour at 200 Hz; more are thinned, so that memory stays bounded
MAX_DELAY_S = 1.0
SEARCH_STEP_S = 0.01
MIN_SEARCH_POINTS, MAX_SEARCH_POINTS = 80, 3000


def _read(source: str, log: Log) -> Export:
    name, _, body = source.rpartition(":")
    path, body = (Path(name), body) if Path(name).is_file() and not Path(source).exists() else (Path(source), "")
    if log.is_bag and not (path.exists() or path.suffix):
        from attennkf_ros.logs.bag_log import read_poses

        return Export(read_poses(log.path, source), False)
    if export := read_mocap(path, body):
        return export
    if body:
        raise LogError(f"{path} has no header of a Motive or Vicon export, so :{body} chooses nothing")
    return Export(read_tum(path), False)


def load_reference(source: str, log: Log) -> Trajectory:
    """As written in a file, a motion capture export's `FILE:BODY`, or a topic of the bag. See `check_reference`."""
    export = _read(source, log)
    poses = export.poses
    # Motion capture writes NaN or zeros while it has lost the marker.
    poses = poses[(np.abs(poses) < 1e19).all(axis=1) & poses[:, 4:].any(axis=1)]
    poses = poses[np.unique(poses[:, 0], return_index=True)[1][:: len(poses) // MAX_POSES + 1]]
    if len(poses) < 2:
        raise LogError(f"the reference {source} holds fewer than two valid poses")
    if np.abs(np.linalg.norm(poses[:, 4:], axis=1) - 1).max() > 0.05:
        raise LogError(
            f"the reference {source} has quaternions that are not of unit length; columns are t x y z qx qy qz qw"
        )
    written = Trajectory.from_poses(poses[:, 0], poses[:, 1:4], poses[:, 4:])
    return FromAngles(**vars(written)) if export.from_angles else written


@dataclass(frozen=True)
class Alignment:
    delay_s: float  # how late the reference's stamps are
    mount: Rotation  # takes the estimate's body axes to the marker's

    def on_log_clock(self, reference: Trajectory) -> Trajectory:
        return reference.earlier(self.delay_s)


def increments(trajectory: Trajectory, t: Array, span_s: float) -> tuple[Array, Array]:
    """Body-frame angular velocity and speed, each averaged over `span_s` from t."""
    start, end = trajectory.at(t), trajectory.at(t + span_s)
    turn = composed(start.rotation.inv(), end.rotation).as_rotvec()
    return turn / span_s, np.linalg.norm(end.position - start.position, axis=1) / span_s


def align(reference: Trajectory, estimate: Trajectory) -> Alignment:
    """Match rotation rates, under any mount, and slow changes of speed and turning.

    A gait looks the same one period later, and half a period later in a mirror, so rates alone have false peaks.
    """
    start, stop = (
        max(reference.t[0], estimate.t[0]) + MAX_DELAY_S,
        min(reference.t[-1], estimate.t[-1]) - MAX_DELAY_S - 1,
    )
    if stop - start < 5:
        raise LogError("the reference and the log overlap by less than 8 s; their clocks must agree within a second")
    t = np.linspace(start, stop, min(int((stop - start) / 0.023), MAX_SEARCH_POINTS))
    t = t[reference.covers(t - MAX_DELAY_S, t + MAX_DELAY_S + 1)]
    if len(t) < MIN_SEARCH_POINTS:
        raise LogError("the reference has too many holes to find its delay; it needs stretches of 5 s without one")
    span_s = max(0.05, 2 * float(np.median(np.diff(reference.t))))
    (rates, _), (slow_rates, speed) = increments(estimate, t, span_s), increments(estimate, t, 1.0)
    if rates.std(axis=0).max() < 0.03:
        raise LogError("the robot hardly moves in this log; walk it, with turns and changes of speed")

    def fit(delay_s: float) -> tuple[float, Rotation]:
        seen = increments(reference, t + delay_s, span_s)[0]
        mount = Rotation.align_vectors(seen, rates)[0]
        return float(np.minimum(np.square(seen - mount.apply(rates)).sum(1), 1.0).mean() / rates.var(0).sum()), mount

    def cost(delay_s: float) -> float:
        misfit, mount = fit(delay_s)
        seen, seen_speed = increments(reference, t + delay_s, 1.0)
        slow = np.square(seen - mount.apply(slow_rates)).sum(1).mean() / (slow_rates.var(0).sum() + 0.01)
        return misfit + float(slow + (seen_speed - speed).var() / (speed.var() + 0.01))

    delays = np.arange(-MAX_DELAY_S - SEARCH_STEP_S, MAX_DELAY_S + 2 * SEARCH_STEP_S, SEARCH_STEP_S)
    costs = np.array([cost(delay) for delay in delays])
    dips = sorted(argrelmin(costs)[0], key=costs.__getitem__)
    if not dips or fit(delays[dips[0]])[0] > 0.6:
        raise LogError("the reference's motion does not match the log's at any delay up to a second")
    best = delays[dips[0]]
    rivals = [delays[i] for i in dips[1:] if costs[i] < 1.2 * costs[dips[0]] and abs(delays[i] - best) > 0.05]
    if rivals:
        raise LogError(f"the delay could be {best:.2f} or {rivals[0]:.2f} s; record turns, stops and changes of speed")
    bounds = best - 1.5 * SEARCH_STEP_S, best + 1.5 * SEARCH_STEP_S
    delay_s = float(minimize_scalar(lambda delay: fit(delay)[0], bounds=bounds, method="bounded").x)
    return Alignment(delay_s, fit(delay_s)[1])
