"""The study's scores as a Markdown page."""

from collections.abc import Iterable

import numpy as np

from attennkf_ros.core.arrays import Array
from attennkf_ros.offline.markdown import markdown_table
from attennkf_ros.research import controller_tables
from attennkf_ros.research.baseline_names import BASELINES
from attennkf_ros.research.scores import Scores
from attennkf_ros.sim.splits import ROBOT_TERRAINS, TEST_ROBOTS
from attennkf_ros.sim.terrain import TERRAINS

METHODS = BASELINES | {"raw": "/odom_raw", "plane": "/odom with no network", "odom": "/odom"}
METRICS = {
    "re_pos_m": "RE_pos, m per 5 m",
    "re_vertical_m": "Vertical drift, m per 5 m",
    "re_vel_m_s": "RE_vel, m/s",
}
ALL, OUTPUTS = "all seven terrains", ("raw", "odom")
INTRODUCTION = """# Simulation tables

`make table` writes this page. Every figure is from simulation, on test episodes, as the mean over {seeds} seeds and
sometimes ± their standard deviation. Input is 500 Hz with force, torque and joint velocity, from an uncalibrated Go1,
unless a table says otherwise. [Scores](scores.md#metrics) defines the metrics, and [results](results.md) the baselines.
A walk is harmed if `/odom` is worse than `/odom_raw`, or than with no network, by 10 % plus 3 mm or 2 mm/s.

The held-out controllers, `cpg_trot` and `cpg_crawl`, are blind gaits from a central pattern generator. No network was
trained on them. `ice` has a friction of 0.12, `ice_patches` is Teflon on a firm floor, `ice_slope` rises by 6°, and in
`ice_pull` the robot is pulled sideways.
"""


def _spread(values: Array, digits: int) -> str:
    return f"{values.mean():.{digits}f} ± {values.std(ddof=1):.{digits}f}"


def page(results: dict[str, list[Scores]], controllers: dict[str, list[Scores]]) -> str:
    def values(scenario: str, method: str, metric: str = "re_pos_m") -> Array:
        scenarios = TERRAINS if scenario == ALL else [scenario]
        return np.array([scores[method][metric] for name in scenarios for scores in results[name]])

    def spread(*key: str, digits: int = 3) -> str:
        return _spread(values(*key), digits)

    def cell(scenario: str, method: str, metric: str) -> str:
        found = values(scenario, method, metric)
        return _spread(found, 3) if metric == "re_pos_m" else f"{found.mean():.3f}"

    def ratio(scenario: str, method: str) -> str:
        return f"{values(scenario, method).mean() / min(values(scenario, other).mean() for other in ('sr', 'lc')):.2f}"

    def means(scenario: str, method: str, suffixes: Iterable[str]) -> list[str]:
        return [f"{values(scenario, method + suffix).mean():.3f}" for suffix in suffixes]

    def harmed(scenario: str) -> int:
        scenarios = TERRAINS if scenario == ALL else [scenario]
        return sum(controller_tables.harmed(scores) for name in scenarios for scores in results[name])

    terrains = [*TERRAINS, ALL]
    walks = [name for name, seeds in results.items() if "odom_50hz" in seeds[0]]
    sections = {
        title: markdown_table(
            ["Terrain", *METHODS.values()], ([t, *(cell(t, m, metric) for m in METHODS)] for t in terrains)
        )
        for metric, title in METRICS.items()
    }
    sections["/odom as a share of other estimators"] = markdown_table(
        ["Terrain", "RE_pos, of the better of SR and LC", "The same for a correction that leaves only yaw drift"],
        ([t, *(ratio(t, method) for method in ("odom", "yaw_alone"))] for t in terrains),
    )
    inputs = {"": "500 Hz", "_bare": "IMU and angles only", "_50hz": "50 Hz", "_calibrated": "Calibrated"}
    sections["RE_pos by input and gait, m per 5 m"] = markdown_table(
        ["Scenario", "Output", *inputs.values(), "Seeds harmed at 500 Hz"],
        (
            [name, METHODS[method], *means(name, method, inputs), str(harmed(name)) if method == "odom" else ""]
            for name in [*walks, ALL]
            for method in OUTPUTS
        ),
    )
    sections["RE_pos of other robots, m per 5 m"] = markdown_table(
        ["Robot", "Output", *ROBOT_TERRAINS, "Seeds harmed"],
        (
            [
                robot,
                METHODS[method],
                *(f"{values(f'{robot} {t}', method).mean():.3f}" for t in ROBOT_TERRAINS),
                str(sum(harmed(f"{robot} {t}") for t in ROBOT_TERRAINS)) if method == "odom" else "",
            ]
            for robot in TEST_ROBOTS
            for method in OUTPUTS
        ),
    )
    sections["Height error at the end, m"] = markdown_table(
        ["Scenario", "Climb, m", "Distance, m", "/odom_raw, calibrated", "/odom, calibrated", "/odom_raw", "/odom"],
        (
            [
                name,
                *(f"{values(name, 'odom', metric).mean():.1f}" for metric in ("climb_m", "distance_m")),
                *(
                    _spread(np.abs(values(name, method, "height_error_m")), 2)
                    for method in ("raw_calibrated", "odom_calibrated", *OUTPUTS)
                ),
            ]
            for name in results
            if "odom_calibrated" in results[name][0] and name not in walks
        ),
    )
    sections["Yaw, covariance and slip"] = markdown_table(
        [
            "Terrain",
            "RE_rot, degrees per 5 m",
            "Yaw drift, calibrated, °/min",
            "/odom velocity inside its 95 % bound",
            "/odom_raw velocity inside its 95 % bound",
            "Correlation of slip level with /odom_raw's velocity error",
        ],
        (
            [
                t,
                spread(t, "odom", "re_rot_deg", digits=2),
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
