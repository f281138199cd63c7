"""The demo's figure."""

import numpy as np
from matplotlib.figure import Figure

from attennkf_ros.offline.trajectory import COLOURS, Trajectory


def plan_figure(trajectories: dict[str, Trajectory], ice_x_m: tuple[float, float]) -> Figure:
    figure, truth = Figure((11, 3.8), layout="constrained"), trajectories["reference"]
    plan, errors = figure.subplots(1, 2, gridspec_kw={"width_ratios": (2, 1)})
    plan.axvspan(*ice_x_m, color="#e3f2fa", label="ice")
    plan.plot(*truth.position[:, :2].T, color=COLOURS["reference"], linewidth=4, alpha=0.4, label="truth")
    for name in ("/odom_raw", "/odom"):
        plan.plot(*trajectories[name].position[:, :2].T, color=COLOURS[name], label=name)
        off_m = (trajectories[name].at(truth.t).position - truth.position)[:, :2]
        errors.plot(truth.t - truth.t[0], np.linalg.norm(off_m, axis=1), color=COLOURS[name])
    plan.set(xlabel="x, m", ylabel="y, m")
    plan.set_aspect("equal", "datalim")
    plan.legend(loc="upper left")
    errors.set(xlabel="time, s", ylabel="horizontal error, m")
    return figure
