"""Fusing an outside pose with /odom: checking each pose, and deciding when the source has moved to another map."""

import cmath
import math
from collections import Counter, deque
from collections.abc import Iterable
from typing import Any

import numpy as np

from attennkf_ros.config import Config
from attennkf_ros.core.arrays import Array
from attennkf_ros.core.compiler.records import blank
from attennkf_ros.core.map_pose import MapFrame
from attennkf_ros.core.maths import lie
from attennkf_ros.core.slow import history, kalman
from attennkf_ros.core.slow.errors import SlowErrors
from attennkf_ros.core.slow.history import APPLIED, NOISE_M2, NOISE_RAD2, POSITION, T
from attennkf_ros.errors import LogError
from attennkf_ros.map_fusion import track as tracks
from attennkf_ros.map_fusion.delay import DelaySearch
from attennkf_ros.map_fusion.learning import Lessons
from attennkf_ros.map_fusion.levelling import Levelling
from attennkf_ros.map_fusion.source_faults import ECHO, STALL_M, STALLED, WALKING_M_S, PathCheck
from attennkf_ros.map_fusion.track import IN_MAP, Pose, Track, Used, planar, wrapped

# In x, y, z and yaw, a metre counts as much as this many radians: an error of heading seen at a SLAM's usual range.
PER_METRE = np.array([1, 1, 1, 1 / 3])
LEAST_SIGMA_M = 0.03  # LiDAR odometry states millimetres, yet its map wanders by centimetres
LEAST_NOISE_M = 0.01
MAX_SCATTER_M = 3.0  # of a plain GPS
NO_YAW_RAD = 1.0  # a source that states more than this has no heading
MIN_INTERVAL_S = 0.04  # closer poses share their errors
RECORD_POSES = 31  # each outlier spoils two steps, so their median outlasts seven
MEDIAN_STEP_SIGMAS = 0.954  # the median difference of two draws of unit noise
PER_AXIS = 0.573  # the median of one axis of planar noise, over that of its length
RELOCALISE_POSES = 3  # these, and this long, outlast an outlier
RELOCALISE_S = 1.0
SILENT_VARIANCE = 1e4  # beyond this, a source says that it does not know its height
STUCK_SHARE = 0.2  # of the legs' travel: less than even ice explains
MAX_COORDINATE_M = 1e8  # beyond UTM and ECEF
UNIT_TOLERANCE = 0.05  # beyond any rounding of a quaternion
ANYWHERE = (1e3, math.pi)  # as a disagreement, in m and rad: the source says nothing of where the map lies


def is_default(xyzw: Iterable[float]) -> bool:
    """Whether a quaternion is as a message has it before anyone fills it in."""
    return tuple(xyzw) in ((0, 0, 0, 0), (0, 0, 0, 1))


def _is_stuck(last: Pose, pose: Pose) -> bool:
    """Whether the source has stayed put while the legs walked. Stepping on the spot, they drift more slowly."""
    legs_m = abs(planar(pose.odom - last.odom, POSITION))
    walked = legs_m > min(WALKING_M_S * (pose.odom[T] - last.odom[T]), STALL_M / 3)
    return walked and abs(planar(pose.values - last.values)) < STUCK_SHARE * legs_m


def _sway_on_the_spot(past: Array) -> Array:
    """The legs misread the trunk's sway. With no travel beside it, that would pass for an error of the stride."""
    places = past[past[:, T] >= past[-1, T] - RELOCALISE_S, POSITION : POSITION + 2]
    on_the_spot = math.dist(places[0], places[-1]) < WALKING_M_S * RELOCALISE_S
    return on_the_spot * 2 * np.ptp(places, axis=0).max() * np.array([1, 1, 0, 0])


def _misstep(last: Pose, pose: Pose, turn: complex | None) -> Array:
    """The source's step less /odom's, which `turn` brings into the map. Without that, their lengths are compared."""
    theirs, ours = pose.values - last.values, pose.odom - last.odom
    length_m = abs(planar(theirs)) - abs(planar(ours, POSITION))
    missed_m = PER_AXIS * abs(planar(theirs) - turn * planar(ours, POSITION)) if turn else length_m
    return np.nan_to_num(np.abs([missed_m, missed_m, theirs[2] - ours[POSITION + 2], wrapped(theirs[3])]))


def _agree(first: Pose, pose: Pose) -> bool:
    """Whether two poses may be in one map."""
    moved = pose.odom - first.odom
    walked_m2 = moved[NOISE_M2] + (kalman.STRIDE_SIGMA * abs(planar(moved, POSITION))) ** 2
    variances = 2 * pose.noise**2 + np.array([walked_m2] * 3 + [moved[NOISE_RAD2]])
    variances += 2 * pose.sigmas**2 * min(moved[T] / tracks.CORRELATION_S, 1)
    return bool((_misstep(first, pose, None) ** 2 < kalman.GATE_SIGMAS**2 * variances).all())


class Fusion:
    """Poses that fail the gate begin a new track if they keep agreeing with each other, and with the legs."""

    def __init__(self, errors: SlowErrors, frame: MapFrame, config: Config) -> None:
        self._errors, self._frame, self._config = errors, frame, config
        self.counts: Counter[str] = Counter()  # poses by what became of them
        self._track: Track | None = None
        self._rejected: list[Pose] = []  # the latest, as far as they agree
        self._last: Pose | None = None
        self._last_t = -math.inf
        self._last_position: Array = np.full(3, math.nan)  # as the source gave them
        self._defaults = 0  # poses in a row whose quaternion is a message's default
        self._off_clock: deque[float] = deque(maxlen=2 * RELOCALISE_POSES)  # the latest stamps, less the IMU's
        self._steps: deque[Array] = deque(maxlen=RECORD_POSES)  # the source's, less /odom's
        self._misses: deque[tuple[float, float]] = deque(maxlen=RECORD_POSES)  # m and rad; zero if used
        self._lessons, self._path = Lessons(errors, config), PathCheck()
        self._delay, self._levelling = DelaySearch(), Levelling()
        self._used: list[Used] | None = None

    def compile(self) -> None:
        """Now, and not in the first callback."""
        odom = np.zeros(history.WIDTH)
        tracks.update(blank(kalman.Belief), odom, odom, *np.ones((4, 4)))

    def keep_history(self) -> None:
        """From now on, keep what `smoothed` needs: about 1 kB a pose."""
        self._used = []

    def smoothed(self, rows: Array) -> Array:
        """The base's poses in the map with hindsight, `t x y z qx qy qz qw`, given all the estimates of a run."""
        from attennkf_ros.map_fusion.smoother import smoothed  # the node starts faster without SciPy

        if not self._used:
            raise LogError("there is nothing to smooth: no pose has been used since keep_history() was called")
        return smoothed(self._used, self._errors.own, self._errors.history.now, rows)

    def add(self, t: float, position: Array, xyzw: Array | None, variances: Array) -> bool:
        """`variances` are of x, y, z and yaw, and zero where unknown. True if the pose is used."""
        variances = np.minimum(variances, MAX_COORDINATE_M)
        verdict = self._take(t + self._config.pose_time_offset, position, self._filled_in(xyzw), variances)
        self.counts[verdict] += 1
        if self._config.apply_learned:
            self._errors.corrections = corrections = self._lessons.corrections(True, self._path.unmirrored)
            self._errors.is_taught |= bool(corrections.any())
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
        past = history.recent(self._errors.history)
        if not self._errors.history.count or history.at(past, t - self._delay.delay_s) is None:
            self._off_clock.extend([t - past[-1, T]] if self._errors.history.count else [])
            return "stamped outside the last 5 s of odometry"
        self._off_clock.clear()
        if self._last and self._last_t <= past[-1, T] + history.MAX_AHEAD_S:  # or the clock has stepped back
            if t < self._last_t + MIN_INTERVAL_S:
                return "out of order" if t < self._last_t else "skipped above 25 Hz"
            if np.array_equal(position, self._last_position):
                return "a repeat of the last position"
        pose, last = self._read(past, t, position, xyzw, variances), self._last
        if last and self._track and _is_stuck(last, pose):  # or the legs are slipping, so the covariance covers both
            self._dispute(self._apart(pose))
            return "still while the legs walk"
        self._last, self._last_t, self._last_position = pose, t, position
        if last:
            self._steps.append(_misstep(last, pose, self._odom_to_map if self._track else None))
        self._path.add(pose := pose._replace(noise=np.hypot(self._noise(pose.sigmas), _sway_on_the_spot(past))))
        if not self._path.fault:
            return self._weigh(pose)
        if self._path.fault == ECHO:  # it may be right after all, but it is no more certain than the legs alone
            verdict, sigmas = self._weigh(pose), self._errors.own.P.diagonal()[: kalman.MAP_X] ** 0.5
            self._lessons.clear()
            self._dispute((sigmas[:2].max(), sigmas[2]))
            return verdict
        if self._path.fault == STALLED:
            self._dispute((self._apart(pose)[0] + STALL_M, self._apart(pose)[1]))
        else:  # it always was, so the legs carry on alone and uncalibrated
            self._disown()
            self._dispute(ANYWHERE)
        return "from a faulty source"

    def _read(self, past: Array, t: float, position: Array, xyzw: Array | None, variances: Array) -> Pose:
        """The pose in the levelled map, at the instant that it was measured."""
        level, odom = xyzw is None or not xyzw[:2].any(), history.at(past, t - self._delay.delay_s)
        assert odom is not None
        flat = bool(level and position[2] == 0) or variances[2] >= SILENT_VARIANCE
        rotation, yaw, sigmas = None, math.nan, np.fmax(np.sqrt(np.maximum(variances, 0)), LEAST_SIGMA_M * PER_METRE)
        if flat:
            sigmas[2] = LEAST_SIGMA_M
        if xyzw is not None and variances[3] < NO_YAW_RAD**2:
            rotation = np.array(lie.from_quaternion(tuple(xyzw / np.linalg.norm(xyzw))))
        was_up = self._levelling.to_level[2]
        retilted = rotation is not None and not level and self._levelling.add(position, rotation, odom)
        if self._levelling.tilt_rad:
            position, sigmas[:3] = self._levelling.to_level @ position, sigmas[:3].max()
        if rotation is not None:
            yaw = lie.yaw((self._levelling.to_level @ rotation).tolist())
        if retimed := self._delay.add(past, t, position, yaw, self._noise(sigmas)):
            if (delayed := history.at(past, t - self._delay.delay_s)) is None:
                self._delay, retimed = DelaySearch(), False
            else:
                odom = delayed
        # The second pose may show that the first only seemed to be planar, or to have an orientation.
        misread = bool(self._track and self._track.poses == 1) and (flat != self._frame.planar or self._defaults == 2)
        if retilted or retimed or misread:
            self._start_again(
                misread or retimed or was_up @ self._levelling.to_level[2] < math.cos(tracks.ORIENTED_RAD)
            )
        if not self._track or not flat:
            self._frame.planar = flat
        before = past[max(past[:, T].searchsorted(odom[T] - MIN_INTERVAL_S) - 1, 0)]
        rates = (odom - before)[POSITION : history.UP] / max(odom[T] - before[T], MIN_INTERVAL_S)
        values = np.array([*position[:2], math.nan if flat else position[2], yaw - odom[history.YAW]])
        return Pose(odom, values, sigmas, np.zeros(4), rates)

    def _disown(self) -> None:
        tracks.disown(self._errors.aided, self._errors.own)
        self._lessons.clear()
        self._errors.is_taught = False
        if self._track:
            self._track.poses = 0

    def _start_again(self, mistaught: bool) -> None:
        """The delay or tilt changed. Keep publishing a settled track until three new poses agree."""
        self._track = self._track if self._track and self._track.poses != 1 else None
        if mistaught:
            self._disown()
        if self._track:
            self._track.poses = 0
        self._rejected, self._last, self._path = [], None, PathCheck()
        self._misses.clear()

    @property
    def _odom_to_map(self) -> complex:
        """What turns and scales a step of /odom into the levelled map."""
        x, applied = self._errors.aided.x, self._errors.history.now[APPLIED]
        turn_rad = x[kalman.MAP_YAW] + x[kalman.CRAB] + x[kalman.MOUNT_YAW]
        return cmath.rect(1 + x[kalman.STRIDE] + x[kalman.SOURCE_SCALE] - applied, turn_rad)

    def _apart(self, pose: Pose) -> tuple[float, float]:
        """How far a pose is from the filter, in m and rad."""
        ours, gap = pose.odom - self._errors.history.filtered, pose.values - self._errors.aided.x[IN_MAP]
        missed_m = abs(planar(gap) - self._odom_to_map * planar(ours, POSITION))
        height_m, turn_rad = np.nan_to_num([gap[2] - ours[POSITION + 2], wrapped(gap[3])])
        return math.hypot(missed_m, height_m), abs(turn_rad)

    @property
    def scatter(self) -> Array:
        """The source's white noise, as its steps show it."""
        if len(self._steps) < RELOCALISE_POSES:
            return np.zeros(4)
        median = np.sort(self._steps, axis=0)[len(self._steps) // 2]
        return np.minimum(median / MEDIAN_STEP_SIGMAS, MAX_SCATTER_M * PER_METRE)

    def _noise(self, sigmas: Array) -> Array:
        """Until enough steps have shown it, the noise may be all that the source states."""
        return np.maximum(np.maximum(self.scatter, LEAST_NOISE_M * PER_METRE), sigmas / math.sqrt(1 + len(self._steps)))

    def _weigh(self, pose: Pose) -> str:
        errors, track, at = self._errors, self._track, self._errors.history.filtered
        if track and track.poses:
            track.prepare(pose)
        continues = bool(track and track.poses and track.correct(pose, at))
        if track and not continues:
            self._rejected = [*(self._rejected if self._rejected and _agree(self._rejected[0], pose) else []), pose]
            lasted = pose.odom[T] - self._rejected[0].odom[T] >= RELOCALISE_S or len(self._rejected) > track.poses
            if not (lasted and len(self._rejected) >= RELOCALISE_POSES):
                self._dispute(self._apart(pose))
                return "too far from the odometry"
            if track.poses:
                self._lessons.retract()
        elif not errors.has_source:
            self._disown()
            errors.aided.x[kalman.MAP_Z], errors.has_source = at[POSITION + 2], True
        if not continues:
            self._track = Track(errors.aided, pose, at)
        self._rejected, self._frame.level_to_map = [], self._levelling.to_level.T.ravel()
        self._dispute((0.0, 0.0))
        self._lessons.remember(pose.odom[history.ELAPSED_S])
        if self._used is not None:
            self._used.append(Used(pose, not continues, self._levelling.to_level.T))
        return "relocalised" if track and not continues else "used"

    @property
    def _mostly_rejected(self) -> bool:
        return sum(map(any, self._misses)) > max(len(self._misses) / 2, 5 * RELOCALISE_POSES)

    def _dispute(self, apart: tuple[float, float]) -> None:
        """While the source and the legs disagree for more than an outlier, either may be the wrong one."""
        self._misses.append(apart)
        latest = list(self._misses)[-RELOCALISE_POSES:]
        lasting = self._path.fault or (len(latest) == RELOCALISE_POSES and all(map(any, latest)))
        misses = self._misses if self._mostly_rejected else latest if lasting else [(0.0, 0.0)]
        self._frame.disputed_m, self._frame.disputed_rad = np.max(misses, axis=0)
        if self._frame.disputed_m and self._track and self._track.poses:
            self._lessons.retract()

    def move_odom(self) -> None:
        """/odom has been set to another pose, so earlier poses cannot be compared with it."""
        self._rejected, self._last, self._used = [], None, None if self._used is None else []
        for part in (self._path, self._delay, self._levelling):
            part.interrupt()

    def learned(self, config: Config) -> dict[str, Any]:
        """The settings that would change, going by every pose so far."""
        found = self._lessons.settings(config, self._path.unmirrored) if self._errors.has_source else {}
        return found | ({"pose_time_offset": self._offset_for(self._delay.delay_s)} if self._delay.delay_s else {})

    def _offset_for(self, late_s: float) -> float:
        return round(self._config.pose_time_offset - late_s, 3)

    @property
    def fault(self) -> str:
        """What is wrong with the source as a whole, if anything."""
        if len(self._off_clock) == self._off_clock.maxlen:
            ahead_s = max(self._off_clock)  # the pose that took least time to come
            return (
                f"the source is not on the IMU's clock: its stamps are {abs(ahead_s):.1f} s "
                f"{'ahead' if ahead_s > 0 else 'behind'}; synchronise the two, or set pose_time_offset to about "
                f"{self._offset_for(ahead_s):.1f}"
            )
        if not self._path.fault and (self._mostly_rejected or self._errors.has_source and self._lessons.implausible):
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
        if self._frame.planar:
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
            parts.append(f"it moves {abs(self._odom_to_map):.3f} times as far as /odom")
        return "; ".join(parts + self.allowances)
