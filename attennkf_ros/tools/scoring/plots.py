"""The demo's figure."""

from matplotlib.figure import Figure

from attennkf_ros.tools.trajectory import COLOURS, Trajectory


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
