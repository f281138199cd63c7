"""The demonstration: a simulated Go1 walks on its own estimate, over ice and in a crosswind."""

import importlib.util
import os
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from attennkf_ros.core import output
from attennkf_ros.core.arrays import Array
from attennkf_ros.core.maths.lie import vec
from attennkf_ros.core.maths.rotations import yaw_of
from attennkf_ros.estimator import Estimator
from attennkf_ros.live.steering import COURSE_XY_M, steer
from attennkf_ros.offline.scoring.metrics import distance_along
from attennkf_ros.offline.scoring.plots import plan_figure
from attennkf_ros.offline.trajectory import Trajectory, started_at
from attennkf_ros.sim.live import CONTROL_MS, ICE_X_M, LiveRobot
from attennkf_ros.sim.trot import BaseState
from attennkf_ros.system.files import replacing
from attennkf_ros.system.loopback import loopback_environment

MAX_WALK_S = 60.0  # twice what the course takes


def walk_offline(seed: int) -> dict[str, Trajectory]:
    """The same robot, controller and estimator, in one process."""
    robot, estimator, estimates, truths = LiveRobot(seed, "course", 500), Estimator(), [], []
    ahead: list[Sequence[float]] = list(zip(COURSE_XY_M[::2], COURSE_XY_M[1::2], strict=True))
    while ahead and robot.t < MAX_WALK_S and not robot.fallen:
        rows, truth = robot.advance(CONTROL_MS)
        truths.append(truth)
        estimates.append(estimator.run(rows))
        if len(estimates[-1]):
            latest = estimator.estimate
            xyzw, (x, y, _) = latest.orientation.tolist(), latest.position
            robot.estimate = BaseState(xyzw, vec(latest.velocity_world), latest.height)
            robot.command = np.array(steer(ahead, x, y, yaw_of(*xyzw)))
    rows, truth = np.concatenate(estimates), np.array(truths)
    t = (CONTROL_MS * np.arange(1, len(truth) + 1) - 1) / 1000
    return {
        "reference": Trajectory(t, truth["position"], truth["xyzw"], truth["velocity"]),
        "/odom_raw": Trajectory.from_estimates(rows, output.RAW),
        "/odom": Trajectory.from_estimates(rows),
    }


def horizontal_errors(reference: Trajectory, estimate: Trajectory) -> Array:
    """At each true pose, for an estimate that is started at the first."""
    reference = reference.between(estimate.t[0], estimate.t[-1])
    return np.linalg.norm(
        (started_at(estimate, reference).at(reference.t).position - reference.position)[:, :2], axis=1
    )


def run_demo(folder: Path, seed: int, say: Callable[[str], None]) -> None:
    if importlib.util.find_spec("rclpy"):
        os.environ.update(loopback_environment())
        from attennkf_ros.demo.closed_loop import walk_course

        trajectories, route = walk_course(seed, say=say), "over DDS"
    else:
        say("rclpy is not installed (its wheels are for x86_64 Linux only), so the demo runs offline")
        trajectories, route = walk_offline(seed), "offline"
    odom = trajectories["/odom"]
    reference = trajectories["reference"] = trajectories["reference"].between(odom.t[0], odom.t[-1])
    rate_hz = (len(odom.t) - 1) / np.ptp(odom.t)
    say(f"simulated walk of {distance_along(reference)[-1]:.1f} m; /odom came at {rate_hz:.1f} Hz {route}")
    for name in ("/odom_raw", "/odom"):
        errors_m = horizontal_errors(reference, trajectories[name])
        say(f"{name:10} horizontal error: {errors_m.mean():.3f} m on average, {errors_m[-1]:.3f} m at the end")
        trajectories[name] = started_at(trajectories[name], reference)
    with replacing(folder / "demo.png") as path:
        plan_figure(trajectories, ICE_X_M).savefig(path, format="png", dpi=120)
    say(f"plot: {folder / 'demo.png'}")
