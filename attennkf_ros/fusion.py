"""Fusing an outside pose with /odom. This part runs once per pose, as plain Python."""

import math
from collections import Counter, deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from attennkf_ros.config import Config
from attennkf_ros.core.compiler.jit import Array
from attennkf_ros.core.compiler.records import blank
from attennkf_ros.core.maths.rotations import yaw_of
from attennkf_ros.core.outside import history
from attennkf_ros.core.outside.history import Mark
from attennkf_ros.core.outside.placement import COS, SIN, SIZE, Outside, Placement, carry, update, yaw_and_variance
from attennkf_ros.core.outside.teaching import BIAS, GAIN
from attennkf_ros.learning import Learner, Pose, corrected_settings
from attennkf_ros.source_faults import MIRRORED, STALL_M, STALLED, WRONG_UNIT, PathCheck

# Sigmas of x, y, z in m and of yaw in rad.
USUAL_SIGMA, LEAST_SIGMA = np.array([0.03, 0.03, 0.03, 0.02]), np.array([0.01, 0.01, 0.01, 0.005])
MAX_SCATTER = np.array([3.0, 3.0, 6.0, 0.3])
SCALE_SIGMA, ORIENTED_RAD, NO_YAW_RAD = 0.04, 0.15, 1.0
MIN_INTERVAL_S = 0.04  # closer poses share their errors
SCATTER_POSES, MEDIAN_STEP_SIGMAS = 21, 0.954  # the median difference of two draws of unit noise
RELOCALISE_POSES, RELOCALISE_S, RECORD_POSES = 3, 1.0, 150
MEMORY_POSES = 20  # a source's errors wander, so it is never averaged over many more, even at rest
SILENT_VARIANCE, MAX_VARIANCE = 100.0, 1e9  # beyond the former, a source says that it does not know
STUCK_SHARE, WALKING_M_S, WALKED_M = 0.2, 0.08, 0.5
MAX_COORDINATE_M, UNIT_TOLERANCE = 1e8, 0.05
ANYWHERE = np.array([1e3, 0, 0, math.pi])  # as a surprise: the source says nothing of where the map lies


@dataclass
class Track:
    """One account of where the robot is."""

    since_t: float
    poses: int = 1
    oriented: bool = False
    placement: Placement = field(default_factory=lambda: blank(Placement))


def is_default(xyzw: Iterable[float]) -> bool:
    """Whether a quaternion is as a message has it before anyone fills it in."""
    return tuple(xyzw) in ((0, 0, 0, 0), (0, 0, 0, 1))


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
    if not update(trial.x, trial.P, H[:rows], surprise[:rows], pose.variances[:rows]):
        return np.nan_to_num(surprise)
    track.placement, track.poses = trial, track.poses + 1
    yaw, variance = (pose.values[3], pose.variances[3]) if has_yaw else yaw_and_variance(trial)
    if not track.oriented and (has_yaw or variance < ORIENTED_RAD**2):
        _orient(track, yaw, variance)
    return None


def _moved(placement: Placement, before: Mark, after: Mark) -> Placement:
    """The same place in the map, once /odom has been set from one pose to another."""
    moved, F, turn = blank(Placement), np.eye(SIZE), before.yaw - after.yaw
    carry(placement, before, moved)
    F[COS:, COS:] = [[math.cos(turn), -math.sin(turn)], [math.sin(turn), math.cos(turn)]]
    moved.x[:], moved.P[:] = F @ moved.x, F @ moved.P @ F.T
    history.copy(after, moved.mark)
    return moved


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
        self._defaults = 0  # poses in a row whose quaternion is a message's default
        self._steps: deque[Array] = deque(maxlen=SCATTER_POSES)  # the source's, less /odom's
        self._misses: deque[tuple[float, float]] = deque(maxlen=RECORD_POSES)  # m and rad; zero if used
        self._sound = blank(Placement)  # the last before the path showed a fault
        self._learner, self._path = Learner(), PathCheck()

    def add(self, t: float, position: Array, xyzw: Array | None, variances: Array) -> bool:
        """`variances` are of x, y, z and yaw, and zero where unknown. True if the pose is used."""
        verdict = self._take(t, position, self._filled_in(xyzw), np.minimum(variances, MAX_VARIANCE))
        self.counts[verdict] += 1
        return verdict in ("used", "relocalised")

    def _filled_in(self, xyzw: Array | None) -> Array | None:
        """A SLAM's first pose may be exactly level and unturned. If the second is too, neither has an orientation."""
        self._defaults = self._defaults + 1 if xyzw is not None and is_default(xyzw) else 0
        return None if xyzw is None or not xyzw.any() or self._defaults > 1 else xyzw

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
            self._dispute(pose, np.nan_to_num(_surprise(now, pose)))
            return "still while the legs walk"
        self._last = pose
        if last:
            self._compare_steps(last, pose)
        scatter = self.scatter
        self._path.add(pose := pose._replace(variances=np.maximum(stated, scatter**2)))
        if self._path.fault in (WRONG_UNIT, MIRRORED):  # it always was, so the legs carry on alone and untaught
            self._rival, self._learner = None, Learner()
            self._dispute(pose, ANYWHERE)
            return "from a faulty source"
        return self._weigh(pose, scatter)

    def _compare_steps(self, last: Pose, pose: Pose) -> None:
        step, ours = pose.values - last.values, pose.mark.position_odom - last.mark.position_odom
        turn = complex(*self._track.placement.x[COS:]) if self._track else 0j
        missed = complex(*step[:2]) - turn * complex(*ours[:2])
        twist = 0.0 if math.isnan(step[3]) else math.remainder(step[3], math.tau)
        self._steps.append(np.abs([missed.real, missed.imag, step[2] - ours[2], twist]))

    @property
    def scatter(self) -> Array:
        """The source's noise as its steps show it, since many state none, or too little."""
        if len(self._steps) < RELOCALISE_POSES:
            return np.zeros(4)
        return np.minimum(np.sort(self._steps, axis=0)[len(self._steps) // 2] / MEDIAN_STEP_SIGMAS, MAX_SCATTER)

    def _weigh(self, pose: Pose, scatter: Array) -> str:
        verdict, surprise = "used", None
        if not self._track or (self._defaults > 1 and self._track.poses == 1 and self._track.oriented):
            self._track = _start(pose)
        elif (surprise := _follow(self._track, pose, scatter)) is not None:
            if not self._rival or _follow(self._rival, pose, scatter) is not None:
                self._rival = _start(pose)
            lasted = pose.mark.t - self._rival.since_t >= RELOCALISE_S or self._rival.poses > self._track.poses
            if lasted and self._rival.poses >= RELOCALISE_POSES:
                verdict, surprise, self._track = "relocalised", None, self._rival
                self._learner.retract()
        self._dispute(pose, surprise)
        if surprise is not None:
            return "too far from the odometry"
        if not self._path.fault:
            self._sound = self._track.placement
        if verdict == "used" and self._track.oriented and not (self._path.fault or self._mostly_rejected):
            self._learner.add(pose, yaw_and_variance(self._track.placement)[0])
        else:
            self._learner.interrupt()
        self._rival, self._outside.active, self._outside.fused = None, True, self._track.placement
        return verdict

    @property
    def _mostly_rejected(self) -> bool:
        return sum(map(any, self._misses)) > max(len(self._misses) / 2, RELOCALISE_POSES)

    def _dispute(self, pose: Pose, surprise: Array | None) -> None:
        """While the source and the legs disagree for more than an outlier, either may be the wrong one."""
        self._misses.append((0.0, 0.0) if surprise is None else (math.hypot(*surprise[:3]), abs(surprise[3])))
        latest = list(self._misses)[-RELOCALISE_POSES:]
        misses = self._misses if self._mostly_rejected else latest if all(map(any, latest)) else [(0.0, 0.0)]
        disputed = np.max(misses, axis=0)
        if disputed.any() or self._path.fault == STALLED:
            self._learner.retract()
        if self._path.fault:  # the source may be right after all, but the doubt is at least that of an outage
            carry(self._sound, pose.mark, alone := blank(Placement))
            apart_m = math.sqrt(alone.P.diagonal()[:3].max())
            if self._path.fault == STALLED:
                apart_m += STALL_M + math.dist(pose.mark.position_odom, self._sound.mark.position_odom)
            disputed = np.maximum(disputed, (apart_m, math.sqrt(yaw_and_variance(alone)[1])))
        self._outside.disputed_m, self._outside.disputed_rad = disputed

    def move_odom(self, before: Mark, after: Mark) -> None:
        """/odom has been set to another pose, and the robot has not moved in the map."""
        self._rival = self._last = None
        self._path.move_odom()
        self._learner.interrupt()
        if self._track:
            self._outside.fused = self._track.placement = _moved(self._track.placement, before, after)
            self._sound = _moved(self._sound, before, after)

    def corrections(self, config: Config, proven: bool = True) -> Array:
        """In the order of core/outside/teaching.py. The running /odom gets only what is `proven`."""
        found = self._learner.corrections(config, self._outside.history.now, proven)
        found[[GAIN, BIAS]] *= self._path.unmirrored  # in a mirror, a gentle curve passes for either
        return found

    def learned(self, config: Config) -> dict[str, Any]:
        """The settings that would change, going by every pose so far."""
        return corrected_settings(config, self.corrections(config, proven=False), self._outside.history.now)

    @property
    def fault(self) -> str:
        """What is wrong with the source as a whole, if anything."""
        if not self._path.fault and (self._mostly_rejected or self._learner.implausible):
            return "the source contradicts the legs: check its axes, its clock and which frame it is the pose of"
        return self._path.fault

    def __str__(self) -> str:
        parts = [", ".join(f"{count} {verdict}" for verdict, count in self.counts.most_common()) or "none yet"]
        if self.fault:
            parts.append(self.fault)
        elif self._track and not self._track.oriented:
            parts.append("the heading is unknown until the robot has walked")
        elif self._track:
            x = self._track.placement.x
            parts.append(f"the source scatters by {self.scatter[:2].max():.3f} m")
            parts.append(f"it moves {math.hypot(x[COS], x[SIN]):.3f} times as far as /odom")
        return "; ".join(parts)
