"""What late samples, an outside pose, calibration and faults in mid-log do to walks that have a reference."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.spatial.transform import Rotation

from attennkf_ros.config import Config
from attennkf_ros.core import output, sample
from attennkf_ros.core.arrays import Array
from attennkf_ros.estimator import Estimator
from attennkf_ros.offline.calibration import fit, validation
from attennkf_ros.offline.calibration.holdout import estimate_of
from attennkf_ros.offline.markdown import markdown_table
from attennkf_ros.offline.replay.files import between_poses
from attennkf_ros.offline.replay.recording import estimates_of
from attennkf_ros.offline.replay.run import Replay
from attennkf_ros.offline.report.assessment import Options, assess
from attennkf_ros.offline.scoring.metrics import SEGMENT_M, fit_marker, position_error, summarise
from attennkf_ros.offline.scoring.scoreboard import Walk, base_reference
from attennkf_ros.offline.trajectory import Trajectory
from attennkf_ros.sim import faults
from attennkf_ros.sim.delivery import Link

Spoil = Callable[[Array], Array]
# An outside pose of about a LiDAR SLAM's quality.
POSE_PERIOD_S = 0.1
POSE_DELAY_S = 0.15
POSE_NOISE_M = 0.02
POSE_NOISE_RAD = np.radians(0.5)
OUTLIER_SHARE = 0.05
ONSETS = 0.35, 0.6  # the range of a fault's start, as shares of the log


def _lost(share: float, rows: Array) -> Array:
    return rows[np.random.default_rng(0).random(len(rows)) > share]


def timing_table(walk: Walk) -> str:
    cases: dict[str, Spoil] = {
        "Nothing": np.copy,
        "Stamped on arrival, with 2 ms of jitter": partial(faults.through, Link(jitter_s=0.002)),
        "In bursts of 50 ms": partial(faults.through, Link(burst_s=0.05)),
        "In bursts of 200 ms": partial(faults.through, Link(burst_s=0.2)),
        "10 % of the samples lost, with true stamps": partial(_lost, 0.1),
        **{
            f"{100 * share:g} % lost, and stamped on arrival": partial(
                faults.through, Link(jitter_s=0.002, loss_share=share)
            )
            for share in (0.01, 0.05, 0.1)
        },
        "Only every eighth sample": lambda rows: rows[::8],
    }
    estimates = {name: estimate_of(spoil(walk.rows), walk.config) for name, spoil in cases.items()}
    rows = (
        [name, f"{position_error(fit_marker(walk.reference, each, SEGMENT_M), each, SEGMENT_M):.3f}"]
        for name, each in estimates.items()
    )
    return markdown_table(["Done to the log", "RE_pos of `/odom`, m per 2 m"], rows)


def ground_table(walks: list[Walk]) -> str:
    rows = []
    for walk in walks:
        found = estimates_of(walk.rows, walk.config)
        found = found[walk.reference.covers(found[:, output.T], found[:, output.T]) & (found[:, output.FLAGS] == 0)]
        error_m = found[:, output.HEIGHT] - walk.reference.at(found[:, output.T]).position[:, 2]
        tilt_deg = np.degrees(np.arccos(found[:, output.GROUND_NORMAL + 2].clip(max=1)))
        rows.append([walk.name, f"{1000 * error_m.std():.0f}", f"{tilt_deg.mean():.1f}"])
    return markdown_table(["Log", "RMS error of `height`, mm", "`ground_normal` from vertical, deg"], rows)


def outside_pose_table(walks: list[Walk]) -> str:
    rows = []
    for walk in walks:
        truth, rng = base_reference(walk), np.random.default_rng(0)
        seen = truth.at(np.arange(truth.t[0], truth.t[-1], POSE_PERIOD_S))
        position = rng.normal(seen.position, POSE_NOISE_M) + np.outer(
            rng.random(len(seen.t)) < OUTLIER_SHARE, (1, 0, 0)
        )
        noisy = seen.rotation * Rotation.from_rotvec(rng.normal(0, POSE_NOISE_RAD, position.shape))
        errors_m = []
        for xyzw in (noisy.as_quat(), np.zeros((len(position), 4))):
            estimator, poses = Estimator(walk.config), Trajectory.from_poses(seen.t, position, xyzw)
            found = np.concatenate(
                [estimator.run(x) for x in between_poses([walk.rows], poses, POSE_DELAY_S, estimator)]
            )
            found = found[(found[:, output.MAP + output.POSE_COVARIANCE] > 0) & (found[:, output.T] < truth.t[-1])]
            apart_m = found[:, output.MAP :][:, :3] - truth.at(found[:, output.T]).position
            errors_m.append(f"{np.sqrt(np.square(apart_m).sum(axis=1).mean()):.3f}")
        rows.append([walk.name, *errors_m])
    return markdown_table(["Log", "RMS error of `/odom_map`, m", "From positions alone"], rows)


def calibrated(fitted: list[fit.Walk], scored: list[Walk]) -> list[str]:
    """The settings that `calibrate` writes, and the other walks' mean RE_pos and RE_rot before and after."""
    config = fitted[0].config
    settings = validation.advise(fitted).settings

    def errors(config: Config) -> Array:
        scores = [summarise(walk.reference, estimate_of(walk.rows, config), SEGMENT_M) for walk in scored]
        return np.mean([(each["re_pos_m"], each["re_rot_deg"]) for each in scores], axis=0)

    (before_m, before_deg), (after_m, after_deg) = errors(config), errors(replace(config, **settings))
    written = ", ".join(f"`{name}` {np.ravel(value)[-1]:g}" for name, value in settings.items()) or "None"
    return [written, f"{before_m:.3f} to {after_m:.3f}", f"{before_deg:.2f} to {after_deg:.2f}"]


def _in_g(rows: Array) -> Array:
    return rows / np.where(np.isin(np.arange(sample.WIDTH), np.r_[sample.SLICES["accel"]]), 9.81, 1)


def _joints_late(delay_s: float, rows: Array) -> Array:
    return faults.old_joints(round(delay_s * len(rows) / np.ptp(rows[:, sample.T])), rows)


MID_LOG_FAULTS: dict[str, tuple[Spoil, str]] = {  # and the kind of finding that names each
    "The IMU pitches by 12°": (partial(faults.imu_mounted, (0, 12, 0)), "imu_rpy"),
    "The IMU rolls by 7°": (partial(faults.imu_mounted, (-7, 0, 0)), "imu_rpy"),
    "The IMU yaws by 180°": (partial(faults.imu_mounted, (0, 0, 180)), "imu_rpy"),
    "The gyro reads 30 % low": (partial(faults.gyro_scaled, 0.7), "gyro_scale"),
    "The gyro reads 12 % high": (partial(faults.gyro_scaled, 1.12), "gyro_scale"),
    "The gyro gains a bias of 0.03 rad/s": (partial(faults.gyro_biased, -0.03), "gyro_bias"),
    "The acceleration is in g": (_in_g, "units"),
    "The joints are 40 ms late": (partial(_joints_late, 0.04), "joint_delay"),
    "The hips change sign": (partial(faults.joints_flipped, (-1, 1, 1)), "joint_signs"),
    "Left and right legs swap": (partial(sample.legs_reordered, (1, 0, 3, 2)), "leg_order"),
}


def from_instant(spoil: Spoil, rows: Array, start_s: float) -> Array:
    """Spoilt from this long into the log."""
    return np.where(rows[:, [sample.T]] >= rows[0, sample.T] + start_s, spoil(rows), rows)


def findings_table(walks: list[Walk]) -> str:
    rng, rows = np.random.default_rng(0), []
    for name, (spoil, kind) in MID_LOG_FAULTS.items():
        cells = []
        for walk in walks:
            start_s = rng.uniform(*ONSETS) * np.ptp(walk.rows[:, sample.T])
            spoilt = from_instant(spoil, walk.rows, start_s)
            found = assess(Replay(walk.config, walk.name), [spoilt], walk.reference, Options()).findings
            is_named = found and found[0].kind == kind and found[0].first_s
            cells.append(f"{round((found[0].first_s or 0) - start_s, 1) + 0:+.1f} s" if is_named else "Missed")
        rows.append([name, *cells])
    return markdown_table(["Fault", *(walk.name for walk in walks)], rows)
