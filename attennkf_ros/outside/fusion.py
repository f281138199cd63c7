"""Fusing an outside pose with /odom: checking each pose, and choosing between the tracks that it may belong to."""

import math
from collections import Counter, deque
from collections.abc import Iterable
from typing import Any

import numpy as np

from attennkf_ros.config import Config
from attennkf_ros.core.arrays import Array
from attennkf_ros.core.calibration import GYRO_SCALE, YAW_BIAS, Calibration
from attennkf_ros.core.compiler.records import blank
from attennkf_ros.core.maths import lie
from attennkf_ros.core.outside import history
from attennkf_ros.core.outside.alignment import MapAlignment, Outside, predict, yaw_and_variance
from attennkf_ros.core.outside.history import OdomSample
from attennkf_ros.outside import track as tracks
from attennkf_ros.outside.delay import DelaySearch
from attennkf_ros.outside.learning import ConstantsFilter, corrected_settings
from attennkf_ros.outside.levelling import Levelling
from attennkf_ros.outside.source_error import LEAST_NOISE, LEAST_SIGMA, Pose
from attennkf_ros.outside.source_faults import MIRRORED, STALL_M, STALLED, WALKING_M_S, WRONG_UNIT, PathCheck
from attennkf_ros.outside.track import TURN, Track

MAX_SCATTER = np.array([3.0, 3.0, 6.0, 0.3])  # m and rad
NO_YAW_RAD = 1.0  # a source that states more than this has no heading
MIN_INTERVAL_S = 0.04  # closer poses share their errors
SCATTER_POSES = 31  # each outlier spoils two steps, so the median outlasts seven
MEDIAN_STEP_SIGMAS = 0.954  # the median difference of two draws of unit noise
# The first two outlast an outlier; the last is 15 s of a LiDAR.
RELOCALISE_POSES, RELOCALISE_S, RECORD_POSES = 3, 1.0, 150
SILENT_VARIANCE, MAX_VARIANCE = 1e4, 1e9  # beyond the former, a source says that it does not know its height
STUCK_SHARE, WALKED_M = 0.2, 0.5  # less travel than even ice explains, over a step or two
MAX_COORDINATE_M, UNIT_TOLERANCE = 1e8, 0.05  # beyond UTM and ECEF; and beyond any rounding of a quaternion
OFF_CLOCK_POSES = 5  # in a row, after which the clock is named
ANYWHERE = np.array([1e3, 0, 0, math.pi])  # as a disagreement: the source says nothing of where the map lies


def is_default(xyzw: Iterable[float]) -> bool:
    """Whether a quaternion is as a message has it before anyone fills it in."""
    return tuple(xyzw) in ((0, 0, 0, 0), (0, 0, 0, 1))


def _is_stuck(last: Pose, pose: Pose) -> bool:
    """Whether the source has stayed put while the legs walked. Stepping on the spot, they drift more slowly."""
    legs_m = math.dist(pose.odom.position_odom[:2], last.odom.position_odom[:2])
    walked = legs_m > min(WALKING_M_S * (pose.odom.t - last.odom.t), WALKED_M)
    return walked and math.dist(pose.values[:2], last.values[:2]) < STUCK_SHARE * legs_m


class Fusion:
    """Poses that the present track rejects start a candidate, which takes over if they keep agreeing with it."""

    def __init__(self, outside: Outside, constants: Calibration, time_offset_s: float = 0.0) -> None:
        self._outside, self._constants, self._time_offset_s = outside, constants, time_offset_s
        self.counts: Counter[str] = Counter()  # poses by what became of them
        self._track: Track | None = None
        self._candidate: Track | None = None
        self._last: Pose | None = None
        self._last_t, self._last_position = -math.inf, np.full(3, math.nan)  # as the source gave them
        self._defaults = 0  # poses in a row whose quaternion is a message's default
        self._off_clock: deque[float] = deque(maxlen=OFF_CLOCK_POSES)  # the latest stamps in a row, less the IMU's
        self._steps: deque[Array] = deque(maxlen=SCATTER_POSES)  # the source's, less /odom's
        self._misses: deque[tuple[float, float]] = deque(maxlen=RECORD_POSES)  # m and rad; zero if used
        self._sound = blank(MapAlignment)  # the last before the path showed a fault
        self._constants_filter, self._path, self._delay, self._levelling = (
            ConstantsFilter(),
            PathCheck(),
            DelaySearch(),
            Levelling(),
        )

    def add(self, t: float, position: Array, xyzw: Array | None, variances: Array) -> bool:
        """`variances` are of x, y, z and yaw, and zero where unknown. True if the pose is used."""
        variances = np.minimum(variances, MAX_VARIANCE)
        verdict = self._take(t + self._time_offset_s, position, self._filled_in(xyzw), variances)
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
        past, odom = self._outside.history, blank(OdomSample)
        if not history.look_up(past, t - self._delay.delay_s, odom):
            if past.count:
                self._off_clock.append(t - past.now.t)
            return "stamped outside the last 5 s of odometry"
        self._off_clock.clear()
        if self._last and self._last_t <= past.now.t + history.MAX_AHEAD_S:  # or the clock has stepped back
            if t < self._last_t + MIN_INTERVAL_S:
                return "out of order" if t < self._last_t else "skipped above 25 Hz"
            if np.array_equal(position, self._last_position):
                return "a repeat of the last position"
        pose, last = self._read(t, position, xyzw, variances, odom), self._last
        if last and self._track and _is_stuck(last, pose):  # or the legs are slipping, so the covariance covers both
            predict(self._track.alignment, pose.odom, now := blank(MapAlignment))
            self._dispute(pose, np.nan_to_num(tracks.distance_to(now, pose)))
            return "still while the legs walk"
        self._last, self._last_t, self._last_position = pose, t, position
        if last:
            self._compare_steps(last, pose)
        self._path.add(pose := pose._replace(noise=self._noise(pose.sigmas)))
        if self._path.fault in (WRONG_UNIT, MIRRORED):  # it always was, so the legs carry on alone and uncalibrated
            self._candidate, self._constants_filter = None, ConstantsFilter()
            self._dispute(pose, ANYWHERE)
            return "from a faulty source"
        return self._weigh(pose)

    def _read(self, t: float, position: Array, xyzw: Array | None, variances: Array, odom: OdomSample) -> Pose:
        """The pose in the levelled map, at the instant that it was measured."""
        level = xyzw is None or not xyzw[:2].any()
        planar = bool(level and position[2] == 0) or variances[2] >= SILENT_VARIANCE
        rotation, yaw, sigmas = None, math.nan, np.fmax(np.sqrt(np.maximum(variances, 0)), LEAST_SIGMA)
        if planar:
            sigmas[2] = LEAST_SIGMA[2]
        if xyzw is not None and variances[3] < NO_YAW_RAD**2:
            rotation = np.array(lie.from_quaternion(tuple(xyzw / np.linalg.norm(xyzw))))
        retilted = rotation is not None and not level and self._levelling.add(position, rotation, odom)
        if self._levelling.tilt_rad:
            position, sigmas[:3] = self._levelling.to_level @ position, sigmas[:3].max()
        if rotation is not None:
            yaw = lie.yaw((self._levelling.to_level @ rotation).tolist())
        past = self._outside.history
        retimed = self._delay.add(past, t, position, yaw, self._noise(sigmas))
        if retimed and not history.look_up(past, t - self._delay.delay_s, odom):
            self._delay, retimed = DelaySearch(), False
        if retilted or retimed or (self._track and self._track.poses == 1 and planar != self._outside.planar):
            self._start_again()
        if not self._track or not planar:
            self._outside.planar = planar
        values = np.array([*position[:2], math.nan if planar else position[2], yaw - odom.yaw])
        return Pose(odom, values, sigmas, self._noise(sigmas))

    def _start_again(self) -> None:
        """The earlier poses were misread. A settled track stays until a candidate replaces it, which no outlier can."""
        self._candidate = self._last = None
        if self._track and self._track.poses != 1:
            self._track.poses = 0
        else:
            self._track = None
        self._constants_filter, self._path = ConstantsFilter(), PathCheck()
        self._misses.clear()

    def _compare_steps(self, last: Pose, pose: Pose) -> None:
        step, ours = pose.values - last.values, pose.odom.position_odom - last.odom.position_odom
        turn = complex(*self._track.alignment.x[TURN]) if self._track else 0j
        missed = complex(*step[:2]) - turn * complex(*ours[:2])
        twist = (step[3] + math.pi) % math.tau - math.pi
        self._steps.append(np.nan_to_num(np.abs([missed.real, missed.imag, step[2] - ours[2], twist])))

    @property
    def scatter(self) -> Array:
        """The source's white noise, as its steps show it."""
        if len(self._steps) < RELOCALISE_POSES:
            return np.zeros(4)
        return np.minimum(np.sort(self._steps, axis=0)[len(self._steps) // 2] / MEDIAN_STEP_SIGMAS, MAX_SCATTER)

    def _noise(self, sigmas: Array) -> Array:
        """Until enough steps have shown it, the noise may be all that the source states."""
        return np.maximum(np.maximum(self.scatter, LEAST_NOISE), sigmas / math.sqrt(1 + len(self._steps)))

    def _weigh(self, pose: Pose) -> str:
        verdict, apart = "used", None
        if not self._track or (self._defaults > 1 and self._track.poses == 1 and self._track.oriented):
            self._track = tracks.start(pose)
        elif (apart := tracks.observe(self._track, pose)) is not None:
            if not self._candidate or tracks.observe(self._candidate, pose) is not None:
                self._candidate = self._candidate_at(pose, self._track)
            lasted = pose.odom.t - self._candidate.since_t >= RELOCALISE_S or self._candidate.poses > self._track.poses
            if lasted and self._candidate.poses >= RELOCALISE_POSES:
                verdict, apart, self._track = "relocalised", None, self._candidate
                self._constants_filter.retract()
        self._dispute(pose, apart)
        if apart is not None:
            return "too far from the odometry"
        if not self._path.fault:
            self._sound = self._track.alignment
        if verdict == "used" and self._track.oriented and not (self._path.fault or self._mostly_rejected):
            self._constants_filter.add(pose, yaw_and_variance(self._track.alignment)[0])
        else:
            self._constants_filter.interrupt()
        self._candidate, self._outside.active, self._outside.fused = None, True, self._track.alignment
        self._outside.level_to_map = self._levelling.to_level.T.ravel()
        return verdict

    @staticmethod
    def _candidate_at(pose: Pose, track: Track) -> Track:
        """A source with no height leaves the track's as it is."""
        candidate = tracks.start(pose)
        if math.isnan(pose.values[2]):
            predict(track.alignment, pose.odom, now := blank(MapAlignment))
            candidate.alignment.x[2] = now.x[2]
        return candidate

    @property
    def _mostly_rejected(self) -> bool:
        return sum(map(any, self._misses)) > max(len(self._misses) / 2, RELOCALISE_POSES)

    def _dispute(self, pose: Pose, apart: Array | None) -> None:
        """While the source and the legs disagree for more than an outlier, either may be the wrong one."""
        self._misses.append((0.0, 0.0) if apart is None else (math.hypot(*apart[:3]), abs(apart[3])))
        latest = list(self._misses)[-RELOCALISE_POSES:]
        misses = self._misses if self._mostly_rejected else latest if all(map(any, latest)) else [(0.0, 0.0)]
        disputed = np.max(misses, axis=0)
        if disputed.any() or self._path.fault == STALLED:
            self._constants_filter.retract()
        if self._path.fault:  # the source may be right after all, but the uncertainty is at least that of an outage
            predict(self._sound, pose.odom, alone := blank(MapAlignment))
            apart_m = math.sqrt(alone.P.diagonal()[:3].max())
            if self._path.fault == STALLED:
                apart_m += STALL_M + math.dist(pose.odom.position_odom, self._sound.odom.position_odom)
            disputed = np.maximum(disputed, (apart_m, math.sqrt(yaw_and_variance(alone)[1])))
        self._outside.disputed_m, self._outside.disputed_rad = disputed

    def move_odom(self, before: OdomSample, after: OdomSample) -> None:
        """/odom has been set to another pose, and the robot has not moved in the map."""
        self._candidate = self._last = None
        self._path.move_odom()
        for part in (self._constants_filter, self._delay, self._levelling):
            part.interrupt()
        if self._track:
            self._outside.fused = self._track.alignment = tracks.moved(self._track.alignment, before, after)
            self._sound = tracks.moved(self._sound, before, after)

    def measurement(self, proven: bool = True) -> tuple[Array, Array]:
        """The calibration constants and their sigmas. The running /odom gets only what is `proven`."""
        values, sigmas = self._constants_filter.measurement(self._outside.history.now, proven)
        if not self._path.unmirrored:  # in a mirror, a gentle curve passes for an error of the gyro
            sigmas[[GYRO_SCALE, YAW_BIAS]] = 0.0
        return values, sigmas

    def learned(self, config: Config) -> dict[str, Any]:
        """The settings that would change, going by every pose so far."""
        found = corrected_settings(config, self._constants, *self.measurement(proven=False))
        return found | ({"pose_time_offset": self._offset_for(self._delay.delay_s)} if self._delay.delay_s else {})

    def _offset_for(self, late_s: float) -> float:
        return round(self._time_offset_s - late_s, 3)

    @property
    def fault(self) -> str:
        """What is wrong with the source as a whole, if anything."""
        if len(self._off_clock) == OFF_CLOCK_POSES:
            ahead_s = max(self._off_clock)  # the pose that took least time to come
            return (
                f"the source is not on the IMU's clock: its stamps are {abs(ahead_s):.1f} s "
                f"{'ahead' if ahead_s > 0 else 'behind'}; synchronise the two, or set pose_time_offset to about "
                f"{self._offset_for(ahead_s):.1f}"
            )
        if not self._path.fault and (self._mostly_rejected or self._constants_filter.implausible):
            return (
                "the source and the legs disagree: the feet slip, or the source's scale, axes or child frame is wrong"
            )
        return self._path.fault

    @property
    def allowances(self) -> list[str]:
        """What is odd about the source, but has been allowed for."""
        delay_s, tilt_rad, notes = self._delay.delay_s, self._levelling.tilt_rad, []
        if delay_s:
            notes.append(f"its stamps are {delay_s:.2f} s late: set pose_time_offset to {self._offset_for(delay_s):g}")
        if tilt_rad:
            notes.append(f"its map is tilted by {math.degrees(tilt_rad):.0f} degrees")
        if self._outside.planar:
            notes.append("it gives no height, so that comes from the legs")
        return notes

    def __str__(self) -> str:
        parts = [", ".join(f"{count} {verdict}" for verdict, count in self.counts.most_common()) or "none yet"]
        if self.fault:
            parts.append(self.fault)
        elif self._track and not self._track.oriented:
            parts.append("the heading is unknown until the robot has walked")
        elif self._track:
            parts.append(f"the source scatters by {self.scatter[:2].max():.3f} m")
            parts.append(f"it moves {math.hypot(*self._track.alignment.x[TURN]):.3f} times as far as /odom")
        return "; ".join(parts + self.allowances)
