"""The manual's measured figures, from recordings and other simulators' logs that are kept outside the repository."""

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from attennkf_ros.config import Config
from attennkf_ros.core import sample
from attennkf_ros.offline.calibration import fit
from attennkf_ros.offline.calibration.holdout import estimate_of
from attennkf_ros.offline.logs.log import Log
from attennkf_ros.offline.markdown import markdown_table
from attennkf_ros.offline.reference.check import check_against_samples
from attennkf_ros.offline.reference.loading import load_reference
from attennkf_ros.offline.scoring.comparison import Rival, Score, compare, mean_metrics
from attennkf_ros.offline.scoring.metrics import SEGMENT_M, position_error
from attennkf_ros.offline.scoring.scoreboard import Walk
from attennkf_ros.offline.trajectory import Trajectory
from attennkf_ros.research import experiments
from attennkf_ros.research.baseline_names import BASELINES
from attennkf_ros.research.baselines import run_baseline
from attennkf_ros.research.fault_matrix import fault_table
from attennkf_ros.system.files import write_text

PAGES = "README.md", "docs/results.md"
RECORDED = {
    "test/go2_trot_c_500hz": "Go2 trot C, 500 Hz",
    "test/go2_trot_d_500hz": "Go2 trot D, 500 Hz",
    "test/go2_trot_c": "Go2 trot C, 50 Hz",
    "test/go2_trot_d": "Go2 trot D, 50 Hz",
    "go2_wifi": "Go2 over Wi-Fi, 170 Hz",
    "go1_square": "Go1, 400 Hz",
    "go2_trot_a_500hz": "Go2 trot A, 500 Hz",
    "go2_trot_b_500hz": "Go2 trot B, 500 Hz",
    "go2_trot_a": "Go2 trot A, 50 Hz",
    "go2_trot_b": "Go2 trot B, 50 Hz",
}
SIMULATED = {
    "published/robotlab_firm": "Go2, firm floor",
    "published/himloco_run": "Go2, running at 2.3 m/s",
    "published/robotlab_ice15": "Go2, friction 0.15",
    "published/himloco_patches": "Go2, tiles of friction 0.12",
    "published/robotlab_slope": "Go2, 15° slope",
    "published/cts_stairs": "Go2, stairs",
    "published/cts_stairs_hard": "Go2, stairs, hard feet",
    "published/robotlab_blocked": "Go2, scrabbling at a step",
    "sim/firm_trot": "Go1, firm floor",
    "sim/ice_trot": "Go1, friction 0.12",
    "sim/ice_slope": "Go1, 7° slope of friction 0.25",
    "sim/ice_crawl": "Go1, crawl on friction 0.12",
    "sim/ramp": "Go1, 10° ramp",
    "sim/low_steps": "Go1, steps of 3 cm",
}
HEADLINE = {  # each row's logs, by a pattern, and what they were used for
    "Recorded Go2, two trots at 500 Hz": ("test/.*500hz", "Testing"),
    "The same at 50 Hz": ("test/.*_[cd]", "Testing"),
    "Recorded Go2 over lossy Wi-Fi": ("go2_wifi", "Tuning"),
    "Recorded Go1": ("go1_square", "Tuning"),
    "Recorded Go2, two other trots at both rates": ("go2_trot.*", "Training"),
    "Other simulators, five walks on ice": (".*(ice|patches).*", "Tuning"),
    "Other simulators, four on slopes and stairs": (".*(ramp|lab_slope|stairs).*", "Tuning"),
}
HEADLINE_CAPTION = """
Each figure is a mean over the row's logs. The baseline is an invariant EKF of ours that rejects slipping feet and
models how they roll. The velocity error is of each sample, with no smoothing, so on recordings it
includes the motion capture's noise. No robot was calibrated, and a motion-capture marker's mount was fitted to each
estimate. The test trots are of the robot and gait that were trained on. The [results](docs/results.md) give each log.
"""
FAIREST = BASELINES["sr_rolling"]
BARE = "IMU and angles alone"
SIMULATED_FOOT_RADIUS_M = 0.022  # the ball of Unitree's MuJoCo Go2
Scores = dict[str, dict[str, Score]]  # by log and estimator


def _walk(data: Path, file: str) -> Walk:
    config = Config(robot="go2" if "go2" in file else "go1")
    if file.startswith("published/"):
        config = Config(robot="go2", foot_radius=SIMULATED_FOOT_RADIUS_M)
    rows = (log := Log(data / f"{file}.csv")).load()
    written = load_reference(str(data / f"{file.removesuffix('_500hz')}.tum"), log, 0.0)
    reference = check_against_samples(written, rows, config, file)[0] if file in RECORDED else written
    return Walk((RECORDED | SIMULATED)[file], rows, reference, config, file in RECORDED)


def _bare(rows: np.ndarray, config: Config) -> Trajectory:
    return estimate_of(sample.without(rows, "dq", "tau", "force", "contact"), config)


def _scores(file: str, walk: Walk) -> dict[str, Score]:
    names = BASELINES if file in RECORDED else ("sr_rolling", "linear_kf")
    rivals: dict[str, Rival] = {BASELINES[name]: partial(run_baseline, name) for name in names}
    return {score.estimator: score for score in compare([walk], [rivals | {BARE: _bare}], SEGMENT_M)}


def _headline(scores: Scores) -> str:
    rows = []
    for title, (pattern, use) in HEADLINE.items():
        means = mean_metrics([x for file in scores if re.fullmatch(pattern, file) for x in scores[file].values()])
        errors = (f"{means[name]['re_pos_m']:.3f}" for name in ("/odom", "/odom_raw", FAIREST))
        ours = means["/odom"]
        rows.append([title, use, *errors, f"{ours['yaw_drift_deg_min']:.0f}", f"{ours['re_vel_m_s']:.3f}"])
    header = ["Logs", "Used for", "Error of `/odom` per 2 m walked, m", "Of `/odom_raw`", "Of the baseline"]
    header += ["Yaw drift of `/odom`, deg/min", "Velocity error of `/odom`, m/s"]
    return markdown_table(header, rows) + HEADLINE_CAPTION


def _by_estimator(scores: Scores, names: dict[str, str], key: str, title: str) -> str:
    estimators = [name for name in scores[next(iter(names))] if name != BARE]
    rows = ([name, *(f"{scores[file][x].metrics[key]:.3f}" for x in estimators)] for file, name in names.items())
    return markdown_table([title, *(f"`{x}`" if x.startswith("/") else x for x in estimators)], rows)


def _in_detail(scores: Scores, walks: dict[str, Walk], names: dict[str, str]) -> str:
    columns: dict[str, Callable[[str, dict[str, float]], str]] = {
        "Vertical part of RE_pos, m": lambda _, ours: f"{ours['re_vertical_m']:.3f}",
        "RE_pos from IMU and angles alone": lambda file, _: f"{scores[file][BARE].metrics['re_pos_m']:.3f}",
        "RE_rot, deg": lambda _, ours: f"{ours['re_rot_deg']:.1f}",
        "Yaw drift, deg/min": lambda _, ours: f"{ours['yaw_drift_deg_min']:.1f}",
        "Velocity error, m/s": lambda _, ours: f"{ours['re_vel_m_s']:.3f}",
    }
    if names is RECORDED:
        columns["RE_pos with the mount not fitted"] = lambda file, _: (
            f"{position_error(walks[file].reference, scores[file]['/odom'].path, SEGMENT_M):.3f}"
        )
    rows = ([name, *(x(file, scores[file]["/odom"].metrics) for x in columns.values())] for file, name in names.items())
    return markdown_table(["`/odom`", *columns], rows)


def measure(data: Path, say: Callable[[str], None]) -> dict[str, str]:
    """The text of each block."""
    walks = {file: _walk(data, file) for file in RECORDED | SIMULATED}
    scores = {file: _scores(file, walk) for file, walk in walks.items()}
    recorded = [walks[file] for file in RECORDED]
    position, velocity = "RE_pos, m per 2 m", "Velocity error over 80 ms, m/s"
    makers: dict[str, Callable[[], str]] = {
        "headline": partial(_headline, scores),
        "recorded-position": partial(_by_estimator, scores, RECORDED, "re_pos_m", position),
        "recorded-velocity": partial(_by_estimator, scores, RECORDED, "smoothed_vel_m_s", velocity),
        "recorded-detail": partial(_in_detail, scores, walks, RECORDED),
        "simulated-position": partial(_by_estimator, scores, SIMULATED, "re_pos_m", position),
        "simulated-detail": partial(_in_detail, scores, walks, SIMULATED),
        "timing": partial(experiments.timing_table, walks["go1_square"]),
        "status": partial(fault_table, [recorded[0], recorded[3], walks["go1_square"]]),
        "ground": partial(experiments.ground_table, recorded[:6]),
        "outside-pose": partial(experiments.outside_pose_table, recorded[:6]),
        "calibration": partial(_calibration, walks),
        "findings": partial(experiments.findings_table, [recorded[0], recorded[3]]),
    }
    blocks = {}
    for name, make in makers.items():
        say(f"measuring {name}")
        blocks[name] = make()
    return blocks


def _calibration(walks: dict[str, Walk]) -> str:
    rows = []
    for rate, suffix in (("500 Hz", "_500hz"), ("50 Hz", "")):
        unused = [walks[f"test/go2_trot_{run}{suffix}"] for run in "cd"]
        used = {run: walks[f"go2_trot_{run}{suffix}"] for run in "ab"}
        aligned = {run: fit.Walk(walk.rows, walk.reference, walk.config) for run, walk in used.items()}
        for runs in ("a", "b", "ab"):
            cells = experiments.calibrated([aligned[run] for run in runs], unused)
            rows.append([f"{' and '.join(runs.upper())}, {rate}", *cells])
    return markdown_table(["Calibrated on", "Settings written", "RE_pos on C and D, m", "RE_rot, deg"], rows)


def write_blocks(page: Path, blocks: dict[str, str]) -> None:
    """Each goes between its `<!-- results:NAME -->` and `<!-- /results:NAME -->`, where the page has them."""
    text = page.read_text(encoding="utf-8")
    for name, block in blocks.items():
        before, start, rest = text.partition(f"<!-- results:{name} -->")
        _, stop, after = rest.partition(f"<!-- /results:{name} -->")
        if start and stop:
            text = f"{before}{start}\n{block.strip()}\n{stop}{after}"
    write_text(page, text)
