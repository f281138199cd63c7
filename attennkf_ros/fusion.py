"""Fusing an outside pose with /odom, which it never changes. This part runs once per pose, as plain Python."""

import math
from collections import Counter, deque
from dataclasses import dataclass, field
from statistics import median
from typing import Any

import numpy as np

from attennkf_ros.config import Config
from attennkf_ros.core.compiler.jit import Array
from attennkf_ros.core.compiler.records import blank
from attennkf_ros.core.maths.rotations import yaw_of
from attennkf_ros.core.outside import history
from attennkf_ros.core.outside.history import Mark
from attennkf_ros.core.outside.placement import COS, SIN, SIZE, Outside, Placement, carry, yaw_and_variance
from attennkf_ros.learning import Learner, Pose

# Sigmas of x, y, z in m and of yaw in rad.
USUAL_SIGMA, LEAST_SIGMA = np.array([0.03, 0.03, 0.03, 0.02]), np.array([0.01, 0.01, 0.01, 0.005])
MAX_SCATTER = np.array([3.0, 3.0, 6.0, 0.3])
SCALE_SIGMA, ORIENTED_RAD, NO_YAW_RAD = 0.04, 0.15, 1.0
GATE = 25.0  # chi-squared
MIN_INTERVAL_S = 0.04  # closer poses share their errors
SCATTER_POSES, MEDIAN_STEP_SIGMAS = 21, 0.954  # the median difference of two draws of unit noise
RELOCALISE_POSES, RELOCALISE_S, RECORD_POSES = 3, 1.0, 150
MEMORY_POSES = 20  # a source's errors wander, so it is never averaged over many more, even at rest
SILENT_VARIANCE, MAX_VARIANCE = 100.0, 1e9  # beyond the former, a source says that it does not know
STUCK_SHARE, WALKING_M_S, WALKED_M = 0.2, 0.08, 0.5
LEVEL = (0, 0, 0, 1)
MAX_COORDINATE_M, UNIT_TOLERANCE, WRONG_UNIT_RATIO = 1e8, 0.05, 30.0


@dataclass
class Track:
    """One account of where the robot is."""

    since_t: float
    poses: int = 1
    oriented: bool = False
    placement: Placement = field(default_factory=lambda: blank(Placement))


def _update(placement: Placement, H: Array, surprise: Array, variances: Array) -> bool:
    """False, with nothing changed, if the surprise is too large."""
    HP = H @ placement.P
    information = np.linalg.inv(HP @ H.T + np.diag(variances))
    if surprise @ information @ surprise > GATE:
        return False
    placement.x[:] += HP.T @ information @ surprise
    P = placement.P - HP.T @ information @ HP
    placement.P[:] = (P + P.T) / 2
    return True


def _orient(track: Track, yaw: float, variance: float) -> None:
    along, across = np.array([math.cos(yaw), math.sin(yaw)]), np.array([-math.sin(yaw), math.cos(yaw)])
    track.oriented, P = True, track.placement.P
    P[COS:] = P[:, COS:] = 0
    P[COS:, COS:] = SCALE_SIGMA**2 * np.outer(along, along) + variance * np.outer(across, across)
    track.placement.x[COS:] = along


def _start(pose: Pose) -> Track:
    track = Track(pose.mark.t)
    history.copy(pose.mark, track.placement.mark)
    track.placement.x[:3], track.placement.P[:] = pose.values[:3], np.diag([*pose.variances[:3], 0.5, 0.5])
    if not math.isnan(pose.values[3]):
        _orient(track, pose.values[3], pose.variances[3])
    return track


def _surprise(placement: Placement, pose: Pose) -> Array:
    turn = math.remainder(pose.values[3] - yaw_and_variance(placement)[0], math.tau)
    return np.append(pose.values[:3] - placement.x[:3], turn)


def _follow(track: Track, pose: Pose, scatter: Array) -> Array | None:
    """None if the track takes the pose, or else how far the pose is from it."""
    trial, H, has_yaw = blank(Placement), np.eye(4, SIZE), not math.isnan(pose.values[3])
    carry(track.placement, pose.mark, trial)
    surprise, rows, (cos, sin) = _surprise(trial, pose), 3 + (has_yaw and track.oriented), trial.x[COS:]
    wander = pose.variances * (pose.variances < SILENT_VARIANCE) / MEMORY_POSES**2
    for k in range(3):  # the earlier poses may have been taken before their scatter was known
        trial.P[k, k] = max(trial.P[k, k] + wander[k], scatter[k] ** 2 / track.poses)
    trial.P[COS:, COS:] += has_yaw * wander[3] * np.outer((-sin, cos), (-sin, cos))
    H[3, COS:] = np.array([-sin, cos]) / (cos**2 + sin**2 + 1e-9)
    if not _update(trial, H[:rows], surprise[:rows], pose.variances[:rows]):
        return np.nan_to_num(surprise)
    track.placement, track.poses = trial, track.poses + 1
    yaw, variance = (pose.values[3], pose.variances[3]) if has_yaw else yaw_and_variance(trial)
    if not track.oriented and (has_yaw or variance < ORIENTED_RAD**2):
        _orient(track, yaw, variance)
    return None


def _is_stuck(last: Pose, pose: Pose) -> bool:
    """Whether the source has stayed put while the legs walked. Stepping on the spot, they drift more slowly."""
    legs_m = math.dist(pose.mark.position_odom[:2], last.mark.position_odom[:2])
    walked = legs_m > min(WALKING_M_S * (pose.mark.t - last.mark.t), WALKED_M)
    return walked and math.dist(pose.values[:2], last.values[:2]) < STUCK_SHARE * legs_m


class Fusion:
    """Poses that the present track rejects start a rival, which takes over if they agree with it for long enough."""

    def __init__(self, outside: Outside) -> None:
        self._outside = outside
        self.counts: Counter[str] = Counter()  # poses by what became of them
        self._track: Track | None = None
        self._rival: Track | None = None
        self._last: Pose | None = None
        self._levels = 0  # poses in a row whose quaternion is a message's default
        self._steps: deque[Array] = deque(maxlen=SCATTER_POSES)  # the source's, less /odom's
        self._ratios: deque[float] = deque(maxlen=SCATTER_POSES)  # the source's over /odom's
        self._misses: deque[tuple[float, float]] = deque(maxlen=RECORD_POSES)  # m and rad; zero if used
        self._learner = Learner()

    def add(self, t: float, position: Array, xyzw: Array | None, variances: Array) -> bool:
        """`variances` are of x, y, z and yaw, and zero where unknown. True if the pose is used."""
        verdict = self._take(t, position, self._filled_in(xyzw), np.minimum(variances, MAX_VARIANCE))
        self.counts[verdict] += 1
        return verdict in ("used", "relocalised")

    def _filled_in(self, xyzw: Array | None) -> Array | None:
        """A SLAM's first pose may be exactly level and unturned. If the second is too, neither has an orientation."""
        self._levels = self._levels + 1 if xyzw is not None and tuple(xyzw) == LEVEL else 0
        return None if xyzw is None or not xyzw.any() or self._levels > 1 else xyzw

    def _take(self, t: float, position: Array, xyzw: Array | None, variances: Array) -> str:
        if not (math.isfinite(t) and (np.abs(position) < MAX_COORDINATE_M).all() and (variances[:3] < math.inf).all()):
            return "not finite"
        if xyzw is not None and not abs(np.linalg.norm(xyzw) - 1) < UNIT_TOLERANCE:
            return "not a unit quaternion"
        mark, last = blank(Mark), self._last
        if not history.look_up(self._outside.history, t, mark):
            return "stamped outside the last 5 s of odometry"
        if last and last.mark.t <= self._outside.history.now.t + history.MAX_AHEAD_S:  # or the clock has stepped back
            if t < last.mark.t + MIN_INTERVAL_S:
                return "out of order" if t < last.mark.t else "skipped above 25 Hz"
            if np.array_equal(position, last.values[:3]):
                return "a repeat of the last position"
        yaw = yaw_of(*xyzw) - mark.yaw if xyzw is not None and variances[3] < NO_YAW_RAD**2 else math.nan
        stated = np.where(variances > 0, np.maximum(variances, LEAST_SIGMA**2), USUAL_SIGMA**2)
        pose = Pose(mark, np.append(position, yaw), stated)
        if last and self._track and _is_stuck(last, pose):  # or the legs are slipping, so the covariance covers both
            carry(self._track.placement, mark, now := blank(Placement))
            self._dispute(np.nan_to_num(_surprise(now, pose)))
            return "still while the legs walk"
        self._last = pose
        if last:
            self._compare_steps(last, pose)
        scatter = self.scatter
        return self._weigh(pose._replace(variances=np.maximum(stated, scatter**2)), scatter)

    def _compare_steps(self, last: Pose, pose: Pose) -> None:
        step, ours = pose.values - last.values, pose.mark.position_odom - last.mark.position_odom
        turn = complex(*self._track.placement.x[COS:]) if self._track else 0j
        missed = complex(*step[:2]) - turn * complex(*ours[:2])
        twist = 0.0 if math.isnan(step[3]) else math.remainder(step[3], math.tau)
        self._steps.append(np.abs([missed.real, missed.imag, step[2] - ours[2], twist]))
        self._ratios.append(math.hypot(*step[:2]) / max(math.hypot(*ours[:2]), MAX_SCATTER[0] / WRONG_UNIT_RATIO))

    @property
    def scatter(self) -> Array:
        """The source's noise as its steps show it, since many state none, or too little."""
        if len(self._steps) < RELOCALISE_POSES:
            return np.zeros(4)
        return np.minimum(np.sort(self._steps, axis=0)[len(self._steps) // 2] / MEDIAN_STEP_SIGMAS, MAX_SCATTER)

    def _weigh(self, pose: Pose, scatter: Array) -> str:
        verdict, surprise = "used", None
        if not self._track or (self._levels > 1 and self._track.poses == 1 and self._track.oriented):
            self._track = _start(pose)
        elif (surprise := _follow(self._track, pose, scatter)) is not None:
            if not self._rival or _follow(self._rival, pose, scatter) is not None:
                self._rival = _start(pose)
            lasted = pose.mark.t - self._rival.since_t >= RELOCALISE_S or self._rival.poses > self._track.poses
            if lasted and self._rival.poses >= RELOCALISE_POSES:
                verdict, surprise, self._track = "relocalised", None, self._rival
        self._dispute(surprise)
        if surprise is not None:
            return "too far from the odometry"
        if verdict == "relocalised" or self._mostly_rejected or not self._track.oriented:
            self._learner.interrupt()
        else:
            self._learner.add(pose, yaw_and_variance(self._track.placement)[0])
        self._rival, self._outside.active, self._outside.fused = None, True, self._track.placement
        return verdict

    @property
    def _mostly_rejected(self) -> bool:
        return sum(map(any, self._misses)) > max(len(self._misses) / 2, RELOCALISE_POSES)

    def _dispute(self, surprise: Array | None) -> None:
        """While the source and the legs disagree for more than an outlier, either may be the wrong one."""
        self._misses.append((0.0, 0.0) if surprise is None else (math.hypot(*surprise[:3]), abs(surprise[3])))
        latest = list(self._misses)[-RELOCALISE_POSES:]
        misses = self._misses if self._mostly_rejected else latest if all(map(any, latest)) else [(0.0, 0.0)]
        self._outside.disputed_m, self._outside.disputed_rad = map(max, zip(*misses, strict=True))

    def move_odom(self, before: Mark, after: Mark) -> None:
        """/odom has been set to another pose, and the robot has not moved in the map."""
        self._rival = self._last = None
        self._learner.interrupt()
        if self._track:
            placement, F, turn = self._track.placement, np.eye(SIZE), before.yaw - after.yaw
            carry(placement, before, placement)
            F[COS:, COS:] = [[math.cos(turn), -math.sin(turn)], [math.sin(turn), math.cos(turn)]]
            placement.x[:], placement.P[:] = F @ placement.x, F @ placement.P @ F.T
            history.copy(after, placement.mark)
            self._outside.fused = placement

    def learned(self, config: Config) -> dict[str, Any]:
        """Settings that would bring /odom, now run with `config`, closer to the source."""
        return {} if self._mostly_rejected else self._learner.settings(config)

    def __str__(self) -> str:
        parts = [", ".join(f"{count} {verdict}" for verdict, count in self.counts.most_common()) or "none yet"]
        if self._ratios and median(self._ratios) > WRONG_UNIT_RATIO:
            parts.append("the source moves far more than the legs: is it in metres?")
        elif self._mostly_rejected:
            parts.append("the source contradicts the legs: check its axes, its clock and which frame it is the pose of")
        elif self._track and not self._track.oriented:
            parts.append("the heading is unknown until the robot has walked")
        elif self._track:
            x = self._track.placement.x
            parts.append(f"the source scatters by {self.scatter[:2].max():.3f} m")
            parts.append(f"it moves {math.hypot(x[COS], x[SIN]):.3f} times as far as /odom")
        return "; ".join(parts)
