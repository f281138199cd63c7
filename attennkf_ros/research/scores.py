"""Every estimator on every episode of the test split."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np

from attennkf_ros.config import Config
from attennkf_ros.core import output, sample
from attennkf_ros.core.arrays import Array
from attennkf_ros.core.compensator import answer
from attennkf_ros.estimator import Estimator
from attennkf_ros.offline.replay.trace import contact_logits, trace
from attennkf_ros.offline.scoring.metrics import (
    distance_along,
    segment_errors,
    share_within_95,
    summarise,
    velocity_errors,
)
from attennkf_ros.offline.trajectory import Trajectory, turned
from attennkf_ros.research.baseline_names import BASELINES
from attennkf_ros.research.baselines import config_for, run_filter
from attennkf_ros.sim import sensors
from attennkf_ros.sim.episode import Episode
from attennkf_ros.sim.logs import sensed
from attennkf_ros.sim.robots import ROBOTS
from attennkf_ros.sim.splits import controller_split, robot_split, test_split
from attennkf_ros.sim.store import load_truth
from attennkf_ros.sim.terrain import TERRAINS
from attennkf_ros.system.parallel import parallel_map

SEGMENT_M, SHORT_SEGMENT_M = 5.0, 2.0  # the latter for the blind controllers, which are slow
Scores = dict[str, dict[str, float]]  # method to metric to value


@dataclass(frozen=True)
class Job:
    folder: Path
    scenario: str
    episode: Episode
    config: Config


def _slip_correlation(rows: Array, raw: Trajectory, reference: Trajectory) -> float:
    """Between slip level and the filter's velocity error, each averaged over 0.2 s."""
    slip, error = (
        rows[:, output.SLIPS].sum(1),
        np.linalg.norm(velocity_errors(reference, raw), axis=1),
    )
    slip, error = (values[: len(values) // 100 * 100].reshape(-1, 100).mean(1) for values in (slip, error))
    return float(np.corrcoef(slip, error)[0, 1])


def _yaw_drift_alone(raw: Trajectory, reference: Trajectory) -> Trajectory:
    """The true motion along the filter's heading: the best that any correction of slip could give."""
    true = reference.at(raw.t)
    steps = turned(np.diff(true.position, axis=0, prepend=true.position[:1]), raw.yaw - true.yaw)
    return Trajectory.from_poses(raw.t, steps.cumsum(axis=0), raw.rotation.as_quat())


class FootprintsAlone(Estimator):
    """The network's corrections are dropped, which leaves the height from footprints."""

    def run_compensator(self, forget: bool = False) -> None:
        super().run_compensator(forget)
        assert self.compensator
        self.compensator.errors[: answer.VELOCITY_SIGMA] = self.compensator.errors[answer.GAIN] = 0
        self.state.window.choice.gain[:] = 0


def _summary(reference: Trajectory, estimate: Trajectory, segment_m: float) -> dict[str, float]:
    horizontal_m = np.linalg.norm(segment_errors(reference, estimate, segment_m)[0][:, :2], axis=1).mean()
    return summarise(reference, estimate, segment_m) | {"re_horizontal_m": float(horizontal_m)}


def _corrected(estimator: Estimator, rows: Array, reference: Trajectory, segment_m: float) -> dict[str, float]:
    return _summary(reference, Trajectory.from_estimates(estimator.run(rows)), segment_m)


def _ours(rows: Array, reference: Trajectory, config: Config, suffix: str = "", segment_m: float = SEGMENT_M) -> Scores:
    estimates = Estimator(config).run(rows)
    scores = {"plane" + suffix: _corrected(FootprintsAlone(config), rows, reference, segment_m)}
    for name, block in (("raw", output.RAW), ("odom", output.CORRECTED)):
        trajectory = Trajectory.from_estimates(estimates, block)
        covariance = estimates[:, block + output.TWIST_COVARIANCE :][:, :36].reshape(-1, 6, 6)[:, :3, :3]
        scores[name + suffix] = {
            **_summary(reference, trajectory, segment_m),
            "within_95": share_within_95(velocity_errors(reference, trajectory), covariance),
            "slip_correlation": _slip_correlation(estimates, trajectory, reference),
        }
    return scores


def score_episode(job: Job) -> Scores:
    episode, config = job.episode, ROBOTS[job.episode.robot].config(job.config)
    truth = load_truth(job.folder, episode)
    reference = Trajectory.from_truth(truth, config.size)
    if job.scenario == "soft_100m":
        truth = truth[: 100 * int(np.searchsorted(distance_along(reference.at(reference.t[::100])), 100.0))]
    elif job.scenario.startswith("climb") and truth["position"][:, 2].max() > 2.3:
        truth = truth[: int(np.argmax(truth["position"][:, 2] > 2.3))]  # the base starts 0.3 m up
    rows = sensed(truth, episode)
    scores = _ours(rows, reference, config)
    if episode.robot != "go1":
        return scores
    if episode.straight:
        return scores | _ours(sensed(truth, episode, calibrated=True), reference, config, "_calibrated")

    scores |= _ours(sample.without(rows, "dq", "tau", "force"), reference, config, "_bare")
    scores |= _ours(sensed(truth, episode, 50), reference, config, "_50hz")
    scores |= _ours(sensed(truth, episode, calibrated=True, true_gyro=True), reference, config, "_calibrated")
    if job.scenario in TERRAINS:
        logits = contact_logits(rows, config)
        for name in BASELINES:
            trajectory = run_filter(name, rows, config_for(name), logits)
            scores[name] = summarise(reference, trajectory, SEGMENT_M)
        scores["yaw_alone"] = summarise(
            reference, _yaw_drift_alone(trace(rows, config, logits).raw, reference), SEGMENT_M
        )
    return scores


def score_controller(job: Job) -> Scores:
    """Empty if the robot did not get far enough to be scored, as on a slope that it keeps sliding down."""
    truth = load_truth(job.folder, job.episode)
    reference, rng = Trajectory.from_truth(truth), np.random.default_rng(job.episode.seed)
    if distance_along(reference.at(reference.t[1000:-200:100]))[-1] < 1.2 * SHORT_SEGMENT_M:
        return {}
    rows, ideal = sensed(truth, job.episode), sensors.measure(sensors.ideal_sensors(rng, 500), truth, rng)
    scores: Scores = {}
    for suffix, samples in {"": rows, "_bare": sample.without(rows, "dq", "tau", "force"), "_ideal": ideal}.items():
        scores |= _ours(samples, reference, job.config, suffix, SHORT_SEGMENT_M)
    for name in ("sr_rolling", "linear_kf"):
        scores[name] = _summary(reference, run_filter(name, rows, config_for(name)), SHORT_SEGMENT_M)
    for path in sorted((job.folder / "study").glob("*.onnx")):
        scores[path.stem] = _corrected(Estimator(compensator_model=str(path)), rows, reference, SHORT_SEGMENT_M)
    return scores


def _run(
    score: Callable[[Job], Scores], split: dict[str, list[Episode]], folder: Path, config: Config
) -> dict[str, list[Scores]]:
    jobs = [Job(folder, scenario, episode, config) for scenario, episodes in split.items() for episode in episodes]
    scores = iter(parallel_map(score, jobs, "evaluating"))
    found = {scenario: [each for each in islice(scores, len(episodes)) if each] for scenario, episodes in split.items()}
    return {scenario: walks for scenario, walks in found.items() if walks}


def run_study(folder: Path, policy: str, seeds: int, config: Config) -> dict[str, list[Scores]]:
    """Scenario of the frozen test split, or robot and terrain, to the scores of each seed."""
    split = test_split(policy, seeds) | {" ".join(key): episodes for key, episodes in robot_split(seeds).items()}
    return _run(score_episode, split, folder, config)


def run_controllers(folder: Path, seeds: int, config: Config) -> dict[str, list[Scores]]:
    """The same for the held-out controllers, with the study's models."""
    return _run(score_controller, controller_split(True, seeds), folder, config)
