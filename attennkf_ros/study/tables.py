"""The study's scores as a Markdown page."""

import numpy as np

from attennkf_ros.core.arrays import Array
from attennkf_ros.sim.splits import ROBOT_TERRAINS, TEST_ROBOTS
from attennkf_ros.sim.terrain import TERRAINS
from attennkf_ros.study import controller_tables
from attennkf_ros.study.baseline_names import BASELINES
from attennkf_ros.study.scores import Scores
from attennkf_ros.support.markdown import markdown_table

METHODS = BASELINES | {"raw": "/odom_raw", "plane": "/odom with no network", "odom": "/odom"}
METRICS = {
    "re_pos_m": "RE_pos, m per 5 m",
    "re_vertical_m": "Vertical drift, m per 5 m",
    "re_vel_m_s": "RE_vel, m/s",
    "re_rot_deg": "RE_rot, degrees per 5 m",
}
INTRODUCTION = """# Simulation tables

`make table` writes this page. Every figure is from simulation, on test episodes, as the mean over {seeds} seeds and
sometimes ± their standard deviation. Input is 500 Hz with force, torque and joint velocity, from an uncalibrated Go1,
unless a table says otherwise. [Results](results.md) defines the metrics, the baselines, and a harmed walk.
"""


def page(results: dict[str, list[Scores]], controllers: dict[str, list[Scores]]) -> str:
    def values(scenario: str, method: str, metric: str = "re_pos_m") -> Array:
        scenarios = TERRAINS if scenario == "all" else [scenario]
        return np.array([scores[method][metric] for name in scenarios for scores in results[name]])

    def spread(*key: str, digits: int = 3) -> str:
        return f"{values(*key).mean():.{digits}f} ± {values(*key).std(ddof=1):.{digits}f}"

    def ratio(scenario: str, method: str, *others: str, metric: str = "re_pos_m") -> str:
        return (
            f"{values(scenario, method, metric).mean() / min(values(scenario, o, metric).mean() for o in others):.2f}"
        )

    def both(scenario: str, suffix: str = "") -> str:
        return ", ".join(f"{values(scenario, method + suffix).mean():.3f}" for method in ("raw", "odom"))

    def harmed(scenario: str) -> int:
        scenarios = TERRAINS if scenario == "all" else [scenario]
        return sum(controller_tables.harmed(scores) for name in scenarios for scores in results[name])

    def height(scenario: str, method: str) -> str:
        error, climb = (np.abs(values(scenario, method, metric)) for metric in ("height_error_m", "climb_m"))
        share = f" ({100 * (error / climb).mean():.1f} %)" if scenario.startswith("climb") else ""
        return f"{error.mean():.2f} ± {error.std(ddof=1):.2f}{share}"

    terrains = [*TERRAINS, "all"]
    walks = [name for name, seeds in results.items() if "odom_50hz" in seeds[0]]
    sections = {
        title: markdown_table(
            ["Terrain", *METHODS.values()], ([t, *(spread(t, m, metric) for m in METHODS)] for t in terrains)
        )
        for metric, title in METRICS.items()
    }
    sections["/odom as a share of other estimators"] = markdown_table(
        [
            "Terrain",
            "RE_pos, of the better of SR and LC",
            "The same for a perfect correction, which leaves only yaw drift",
            "RE_pos, of /odom_raw",
            "RE_vel, of /odom_raw",
            "RE_rot, of /odom_raw",
        ],
        (
            [
                t,
                *(ratio(t, method, "sr", "lc") for method in ("odom", "yaw_alone")),
                *(ratio(t, "odom", "raw", metric=m) for m in ("re_pos_m", "re_vel_m_s", "re_rot_deg")),
            ]
            for t in terrains
        ),
    )
    inputs = {"": "500 Hz", "_bare": "IMU and angles only", "_50hz": "50 Hz", "_calibrated": "Calibrated"}
    sections["RE_pos by input and gait: /odom_raw, then /odom"] = markdown_table(
        ["Scenario", *inputs.values(), "Seeds harmed at 500 Hz"],
        (
            [
                name,
                *(both(name, i) for i in inputs),
                str(harmed(name)),
            ]
            for name in [*walks, "all"]
        ),
    )
    sections["RE_pos of other robots: /odom_raw, then /odom"] = markdown_table(
        ["Robot", *ROBOT_TERRAINS, "Seeds harmed"],
        (
            [
                robot,
                *(both(f"{robot} {t}") for t in ROBOT_TERRAINS),
                str(sum(harmed(f"{robot} {t}") for t in ROBOT_TERRAINS)),
            ]
            for robot in TEST_ROBOTS
        ),
    )
    sections["Height error at the end, m"] = markdown_table(
        ["Scenario", "Climb, m", "Distance, m", "/odom_raw, calibrated", "/odom, calibrated", "/odom_raw", "/odom"],
        (
            [
                name,
                *(f"{values(name, 'odom', metric).mean():.1f}" for metric in ("climb_m", "distance_m")),
                *(height(name, method) for method in ("raw_calibrated", "odom_calibrated", "raw", "odom")),
            ]
            for name in results
            if "odom_calibrated" in results[name][0] and name not in walks
        ),
    )
    sections["Yaw, covariance and slip"] = markdown_table(
        [
            "Terrain",
            "Yaw drift, calibrated, °/min",
            "/odom velocity inside its 95 % bound",
            "/odom_raw the same",
            "Correlation of slip level with /odom_raw's velocity error",
        ],
        (
            [
                t,
                spread(t, "odom_calibrated", "yaw_drift_deg_min", digits=2),
                *(f"{100 * values(t, method, 'within_95').mean():.1f} %" for method in ("odom", "raw")),
                spread(t, "raw", "slip_correlation", digits=2),
            ]
            for t in terrains
        ),
    )
    sections = controller_tables.sections(controllers) | sections
    return INTRODUCTION.format(seeds=len(results["flat"])) + "".join(
        f"\n## {t}\n\n{text}" for t, text in sections.items()
    )
