"""The demonstration: a simulated Go1 over firm, slippery and soft ground."""

import importlib.util
import os
from collections.abc import Callable
from pathlib import Path

import numpy as np

from attennkf_ros.core import output
from attennkf_ros.estimator import Estimator
from attennkf_ros.sim.episode import Episode
from attennkf_ros.sim.live import LiveRobot
from attennkf_ros.support.files import replacing
from attennkf_ros.support.loopback import loopback_environment
from attennkf_ros.tools.scoring.metrics import distance_along, summarise
from attennkf_ros.tools.scoring.plots import plan_figure
from attennkf_ros.tools.trajectory import Trajectory, started_at


def walk_offline(seed: int) -> dict[str, Trajectory]:
    robot, estimator, estimates, truths = LiveRobot(Episode(seed, "course"), 500), Estimator(), [], []
    for tenth in range(250):
        robot.command(np.array([0.6 if tenth > 10 else 0.0, 0, 0]))
        rows, truth = robot.advance(100)
        estimates.append(estimator.run(rows))
        truths.append(truth)
    rows, truth = np.concatenate(estimates), np.array(truths)
    return {
        "reference": Trajectory(
            0.099 + 0.1 * np.arange(len(truth)), truth["position"], truth["xyzw"], truth["velocity"]
        ),
        "/odom_raw": Trajectory.from_estimates(rows, output.RAW),
        "/odom": Trajectory.from_estimates(rows),
    }


def run_demo(folder: Path, seed: int, say: Callable[[str], None]) -> None:
    if importlib.util.find_spec("rclpy"):
        os.environ.update(loopback_environment())
        from attennkf_ros.testbed.closed_loop import walk_course

        trajectories, route = walk_course(seed, say=say), "over DDS"
    else:
        say("rclpy is not installed (its wheels are for x86_64 Linux only), so the demo runs offline")
        trajectories, route = walk_offline(seed), "offline"
    odom = trajectories["/odom"]
    reference = trajectories["reference"] = trajectories["reference"].between(odom.t[0], odom.t[-1])
    rate_hz = (len(odom.t) - 1) / np.ptp(odom.t)
    say(f"simulated walk of {distance_along(reference)[-1]:.1f} m; /odom came at {rate_hz:.1f} Hz {route}")
    for name in ("/odom_raw", "/odom"):
        # Velocity is compared where the truth was sampled, not between its samples.
        scores = summarise(reference, trajectories[name].at(reference.t), 5.0)
        trajectories[name] = started_at(trajectories[name], reference)
        final_m = np.linalg.norm(trajectories[name].position[-1] - reference.position[-1])
        position_m, velocity_m_s = scores["re_pos_m"], scores["re_vel_m_s"]
        say(f"{name:10} error: {position_m:.3f} m per 5 m, {final_m:.3f} m at the end, {velocity_m_s:.3f} m/s")
    with replacing(folder / "demo.png") as path:
        plan_figure(trajectories, with_height=True).savefig(path, format="png", dpi=120)
    say(f"plot: {folder / 'demo.png'}")
