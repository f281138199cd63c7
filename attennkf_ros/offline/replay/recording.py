"""What is kept of a replay for scoring and plotting, in bounded memory."""

from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

import numpy as np
from scipy.ndimage import median_filter

from attennkf_ros.config import Config
from attennkf_ros.core import flags, output, sample
from attennkf_ros.core.arrays import Array
from attennkf_ros.core.intake.guard import MAX_STEP_S
from attennkf_ros.errors import LogError
from attennkf_ros.offline.replay.run import NoEstimateError, Replay

PERIOD_S = 0.005  # between the estimates that are kept; doubled whenever MAX_ROWS is reached
MAX_ROWS = 2**17  # 0.3 GB
MIN_ROWS = 10  # fewer cannot be interpolated or drawn
MAX_LEAP_S = 86_400.0  # logs are resampled evenly, which a clock set from 1970 to today would make endless
MAX_START_S = 60.0  # a first stamp that is earlier than the first estimate by more than this is a wild one
EXCERPT_SAMPLES = 60_000  # two minutes at 500 Hz, which replay in under a second
BLOCK, LEAD_IN_BLOCKS = 2048, 2  # samples; the excerpt begins this many blocks before the legs move
TROUBLE_SHARES = 0.05, 1 / 3  # not OK: more than a healthy walk has; enough to show a fault, and what came before
MOVING_RAD = 0.1  # of a joint within one block
ROWS_PER_LOOK, MAX_PIECE, PIECES = 8, 100, 50  # the attention is read between pieces, which are thinned in batches


@dataclass(frozen=True)
class Recording:
    rows: Array  # estimates at even intervals
    start_s: float  # the stamp of the first sample
    stamps_s: Array  # of all estimates
    flags: Array  # likewise
    attention: Array  # rows of a stamp and the weight on each foot; none without AttenNC
    excerpt: Array  # samples from the start of the walk or of its trouble, on which remedies can be tried
    accel: Array  # rows of a stamp and the accelerometer's reading, averaged over a few milliseconds
    problem: str  # why the estimates are too few, or stop before the log does; otherwise empty

    @property
    def gaps(self) -> Array:
        """The start and the stop of each stretch with no estimate."""
        return np.c_[self.stamps_s[:-1], self.stamps_s[1:]][np.diff(self.stamps_s) > MAX_STEP_S]

    @cached_property
    def held_s(self) -> Array:
        """For how long each estimate was the current one, short of a gap."""
        steps_s = np.diff(self.stamps_s, append=self.stamps_s[-1:])
        return np.where(steps_s > MAX_STEP_S, 0.0, steps_s)

    def complete_rows(self) -> Array:
        if self.problem:
            raise LogError(self.problem)
        return self.rows


class _Recorder:
    def __init__(self, replay: Replay) -> None:
        self.replay, self.period_s, self.has_moved, self.first_s = replay, PERIOD_S, False, np.nan
        self.attention, self.accel = list[Array](), [np.empty((0, 4))]
        self.excerpt, self._excerpt_trouble = [sample.empty_rows(0)], 0.0
        self._recent: deque[tuple[Array, int]] = deque()  # blocks, and how many samples had not been OK before each

    def _keep(self, block: Array) -> None:
        replay, recent, q = self.replay, self._recent, block[:, sample.SLICES["q"]]
        self.has_moved |= bool((np.fmax.reduce(q) - np.fmin.reduce(q) > MOVING_RAD).any())
        recent.append((block, replay.count_with(~flags.SETTLING)))
        is_full = sum(len(rows) for rows, _ in recent) > EXCERPT_SAMPLES
        trouble = (recent[-1][1] - recent[0][1]) / EXCERPT_SAMPLES
        is_worse = self._excerpt_trouble < TROUBLE_SHARES[1] and trouble > max(self._excerpt_trouble, TROUBLE_SHARES[0])
        if sum(map(len, self.excerpt)) <= EXCERPT_SAMPLES or is_worse:
            self.excerpt, self._excerpt_trouble = [rows for rows, _ in recent], trouble
        if is_full or not self.has_moved and len(recent) > LEAD_IN_BLOCKS:
            recent.popleft()

    def _keep_accel(self, block: Array) -> None:
        values = block[:, np.r_[sample.T, sample.SLICES["accel"]]]
        values = values[(np.abs(values) < 1e19).all(axis=1)]
        if len(values):
            starts = np.flatnonzero(np.diff(values[:, 0] // (2 * self.period_s), prepend=-np.inf))
            self.accel.append(np.add.reduceat(values, starts) / np.diff(starts, append=len(values))[:, None])

    def _pieces(self, chunks: Iterable[Array]) -> Iterator[Array]:
        for block in (rows[i : i + BLOCK] for rows in chunks for i in range(0, len(rows), BLOCK)):
            self._keep(block)
            self._keep_accel(block)
            if not self.replay.samples:
                self.first_s = block[0, sample.T]
            span_s = float(block[-1, sample.T] - block[0, sample.T])
            size = len(block) * ROWS_PER_LOOK * self.period_s / span_s if span_s > 0 else MAX_PIECE
            step = int(np.clip(size, 1, MAX_PIECE))
            yield from (block[i : i + step] for i in range(0, len(block), step))

    def estimates(self, chunks: Iterable[Array]) -> Iterator[Array]:
        compensator = self.replay.estimator.compensator
        with suppress(NoEstimateError):
            for estimates in self.replay.run(self._pieces(chunks)):
                if compensator and len(estimates):
                    self.attention.append(np.append(estimates[-1, output.T], compensator.attention.sum(axis=0)[:4]))
                yield estimates


def _in_order(rows: Array, start_s: float, stop_s: float) -> Array:
    """Without the rows whose stamps are wild, or follow a step back of the clock."""
    rows = rows[(rows[:, 0] >= start_s) & (rows[:, 0] <= stop_s)]
    return rows[np.logical_and.accumulate(np.diff(median_filter(rows[:, 0], 5), prepend=start_s) > -MAX_STEP_S)]


def record(replay: Replay, chunks: Iterable[Array]) -> Recording:
    """Stops where the log's clock steps back or leaps."""
    recorder, kept, count = _Recorder(replay), np.empty((MAX_ROWS + MAX_PIECE * PIECES, output.WIDTH)), 0
    every: list[Array] = [np.empty((0, 2))]
    stream, last_t, problem = recorder.estimates(chunks), np.empty(0), ""
    while not problem and (batch := list(islice(stream, PIECES))):
        if not len(estimates := np.concatenate(batch)):
            continue
        t = np.r_[last_t, estimates[:, output.T]]
        if len(breaks := np.flatnonzero((np.diff(t) <= 0) | (np.diff(t) > MAX_LEAP_S))):
            before, after = t[breaks[0] : breaks[0] + 2]
            how = "jumps" if after > before else "steps back"
            problem = f"in {replay.name}, the clock {how} from {before:.3f} to {after:.3f} s; cut the log there"
            t, estimates = t[: breaks[0] + 1], estimates[: breaks[0] + 1 - len(last_t)]
        new = estimates[np.diff(t // recorder.period_s, prepend=-np.inf)[len(last_t) :] > 0]
        kept[count : count + len(new)] = new
        count, last_t = count + len(new), t[-1:]
        every.append(estimates[:, [output.T, output.FLAGS]])
        if count > MAX_ROWS:
            kept[: count // 2] = kept[: count - 1 : 2]
            count, recorder.period_s = count // 2, 2 * recorder.period_s
    if count < MIN_ROWS:
        too_few = f"{replay.name} is too short: it gives {replay.estimates} estimates"
        count, problem = 0, problem or (too_few if replay.estimates else replay.why_no_estimate())
    stamps_s, found = np.concatenate(every).T
    attention = np.reshape(recorder.attention, (-1, 5))
    start_s = stamps_s[0] if count and not 0 <= stamps_s[0] - recorder.first_s < MAX_START_S else recorder.first_s
    excerpt, accel = np.concatenate(recorder.excerpt), np.concatenate(recorder.accel)
    if count:
        excerpt, accel = (_in_order(rows, start_s, stamps_s[-1]) for rows in (excerpt, accel))
    return Recording(kept[:count], float(start_s), stamps_s, found.astype(int), attention, excerpt, accel, problem)


def estimates_of(rows: Array, config: Config, name: str = "") -> Array:
    """At even intervals, from samples that are in memory."""
    return record(Replay(config, name or "the log"), [rows]).complete_rows()
