"""Figures for the report and the demo."""

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from scipy.spatial.transform import Rotation

from attennkf_ros.core.compensator.features import RATE_HZ
from attennkf_ros.core.compiler.jit import Array
from attennkf_ros.core.maths.kinematics import LEGS
from attennkf_ros.tools.trajectory import Trajectory

COLOURS = {"reference": "#1d232a", "/odom_raw": "#e08214", "/odom": "#1a73c9"}


def started_at(trajectory: Trajectory, other: Trajectory) -> Trajectory:
    """Moved to share position and yaw with `other` at their first common instant."""
    t = np.array([max(trajectory.t[0], other.t[0])])
    mine, theirs = trajectory.at(t), other.at(t)
    turn = Rotation.from_rotvec([0, 0, theirs.yaw[0] - mine.yaw[0]])
    position = turn.apply(trajectory.position - mine.position) + theirs.position
    return Trajectory(
        trajectory.t, position, (turn * trajectory.rotation).as_quat(), turn.apply(trajectory.velocity_world)
    )


def plan_figure(trajectories: dict[str, Trajectory], with_height: bool = False) -> Figure:
    figure = Figure((11 if with_height else 5.4, 4.2), layout="constrained")
    axes = figure.subplots(1, 1 + with_height, squeeze=False)[0]
    for name, trajectory in trajectories.items():
        axes[0].plot(*trajectory.position[:, :2].T, color=COLOURS[name], label=name)
        if with_height:
            axes[1].plot(trajectory.t - trajectories["/odom"].t[0], trajectory.position[:, 2], color=COLOURS[name])
            axes[1].set(xlabel="time, s", ylabel="height, m")
    axes[0].set(xlabel="x, m", ylabel="y, m")
    axes[0].set_aspect("equal", "datalim")
    axes[0].legend()
    return figure


def history_figure(trajectories: dict[str, Trajectory], slip: Array, confidence: Array, attention: Array) -> Figure:
    """`slip` is NaN where a foot is up; `attention` has no rows when there is no compensator."""
    figure = Figure((11, 11), layout="constrained")
    axes = figure.subplots(7 if len(attention) else 6, sharex=True)
    odom, raw = trajectories["/odom"], trajectories["/odom_raw"]
    t = odom.t - odom.t[0]
    for name, trajectory in trajectories.items():
        for axis, values in zip(axes, [trajectory.position[:, 2], *trajectory.velocity_body.T[:2]], strict=False):
            axis.plot(trajectory.t - odom.t[0], values, color=COLOURS[name], label=name, lw=0.9)
    axes[0].legend(ncol=3)
    axes[3].plot(t, odom.position - raw.position, label=list("xyz"))
    axes[3].legend(ncol=3)
    axes[4].plot(t, confidence, color=COLOURS["/odom"])
    axes[4].set_ylim(-0.05, 1.05)
    colours = colormaps["RdYlGn_r"].with_extremes(bad="white")
    image = axes[5].imshow(
        slip.T, colours, aspect="auto", interpolation="nearest", vmin=0, vmax=1, extent=(0, t[-1], 3.5, -0.5)
    )
    axes[5].set_yticks(range(4), LEGS)
    figure.colorbar(image, ax=axes[5], pad=0.01, label="slip level")
    if len(attention):
        extent = (0, t[-1], 0, attention.shape[1] / RATE_HZ)
        figure.colorbar(axes[6].imshow(attention.T, aspect="auto", extent=extent), ax=axes[6], pad=0.01, label="weight")
    labels = (
        "height, m",
        "forward, m/s",
        "left, m/s",
        "correction, m",
        "confidence",
        "contact",
        "attention, s ago",
    )
    for axis, label in zip(axes, labels, strict=False):
        axis.set_ylabel(label)
    axes[-1].set(xlabel="time, s", xlim=(0, t[-1]))
    return figure
