"""The scores on controllers that were never trained on, and the ablations there, as Markdown tables."""

import numpy as np

from attennkf_ros.core.arrays import Array
from attennkf_ros.offline.markdown import markdown_table
from attennkf_ros.research.ablation_names import ABLATIONS
from attennkf_ros.research.baseline_names import BASELINES
from attennkf_ros.research.scores import Scores

HORIZONTAL, VELOCITY, TOTAL = "re_horizontal_m", "re_vel_m_s", "re_pos_m"


def harmed(scores: Scores, suffix: str = "") -> bool:
    """Whether /odom is worse than /odom_raw or than no network: by 10 % and 3 mm, or by 10 % and 2 mm/s."""
    return any(
        scores["odom" + suffix][metric] > 1.1 * scores[other + suffix][metric] + allowance
        for metric, allowance in ((TOTAL, 0.003), (VELOCITY, 0.002))
        for other in ("raw", "plane")
    )


def _values(walks: list[Scores], method: str, metric: str) -> Array:
    return np.array([scores[method][metric] for scores in walks])


def _ablation_row(name: str, seeds: list[str], ice: list[Scores], firm: list[Scores]) -> list[str]:
    def by_seed(model: str, walks: list[Scores], metric: str) -> Array:
        return 1000 * np.array([_values(walks, f"{model}-{seed}", metric).mean() for seed in seeds])

    def cell(values: Array, sign: str = "") -> str:
        return f"{values.mean():{sign}.1f}" + (f" ± {values.std(ddof=1):.1f}" if len(values) > 1 else "")

    row = [ABLATIONS[name], str(len(seeds))]
    for walks, metric in ((ice, HORIZONTAL), (ice, VELOCITY), (firm, TOTAL)):
        paired = name != "attennc" and all(f"attennc-{seed}" in ice[0] for seed in seeds)
        values = by_seed(name, walks, metric)
        row += [cell(values), cell(values - by_seed("attennc", walks, metric), "+") if paired else ""]
    return row


def sections(results: dict[str, list[Scores]]) -> dict[str, str]:
    """`results` has the scenarios of `splits.controller_split`."""
    ice, firm = ([s for name in results for s in results[name] if ("ice" in name) == icy] for icy in (True, False))
    groups = {"all on ice": ice, "all on firm ground": firm}

    def table(shown: dict[str, list[Scores]], metric: str) -> str:
        rows = ([name, *(f"{_values(walks, m, metric).mean():.3f}" for m in columns)] for name, walks in shown.items())
        return markdown_table(["Scenario", *columns.values()], rows)

    ours = {"raw": "/odom_raw", "odom": "/odom"}
    others = {"raw_bare": "/odom_raw, IMU and angles", "odom_bare": "/odom, IMU and angles"}
    others |= {"raw_ideal": "/odom_raw, ideal sensors", "odom_ideal": "/odom, ideal sensors"}
    columns = {name: BASELINES[name] for name in ("sr_rolling", "linear_kf")} | ours | others
    found = {
        "Held-out controllers: horizontal error, m per 2 m": table(results | groups, HORIZONTAL),
        "Held-out controllers: RE_vel, m/s": table(groups, VELOCITY),
        "Held-out controllers: walks that the network harms": markdown_table(
            ["Ground", "Walks", "Harmed", "Harmed, IMU and angles", "Harmed, ideal sensors"],
            (
                [name, str(len(walks)), *(str(sum(harmed(s, end) for s in walks)) for end in ("", "_bare", "_ideal"))]
                for name, walks in (("Ice", ice), ("Firm", firm))
            ),
        ),
    }
    seeds = {name: [key.removeprefix(f"{name}-") for key in ice[0] if key.startswith(f"{name}-")] for name in ABLATIONS}
    if any(seeds.values()):
        metrics = "Horizontal error on ice, mm per 2 m", "RE_vel on ice, mm/s", "RE_pos on firm ground, mm per 2 m"
        found["Ablations"] = (
            "These are on the held-out controllers. Each figure is the mean ± standard deviation over training seeds. "
            "A difference\nis from the AttenNC of the same seed, on the same walks. "
            "Each network had a tenth of the shipped one's training,\n"
            "so the seeds differ widely, and only large differences count.\n\n"
        ) + markdown_table(
            ["Network", "Seeds", *(title for metric in metrics for title in (metric, "The same, less AttenNC's"))],
            (_ablation_row(name, seeds[name], ice, firm) for name in ABLATIONS if seeds[name]),
        )
    return found
