"""What is kept of a replay for scoring and plotting, in bounded memory."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

import numpy as np

from attennkf_ros.config import Config
from attennkf_ros.core import output, sample
from attennkf_ros.core.arrays import Array
from attennkf_ros.errors import LogError
from attennkf_ros.tools.replay.run import NoEstimateError, Replay

PERIOD_S = 0.005  # between the estimates that are kept; doubled whenever MAX_ROWS is reached
MAX_ROWS = 2**17  # 0.3 GB
MIN_ROWS = 10  # fewer cannot be interpolated or drawn
MAX_LEAP_S = 86_400.0  # logs are resampled evenly, which a clock set from 1970 to today would make endless
MAX_START_S = 60.0  # a first stamp that is earlier than the first estimate by more than this is a wild one
EXCERPT_SAMPLES = 60_000  # two minutes at 500 Hz, which replay in under a second
BLOCK, LEAD_IN_BLOCKS = 2048, 2  # samples; the excerpt begins this many blocks before the legs move
MOVING_RAD = 0.1  # of a joint within one block
ROWS_PER_LOOK, MAX_PIECE, PIECES = 8, 100, 50  # the attention is read between pieces, which are thinned in batches


@dataclass(frozen=True)
class Recording:
    rows: Array  # estimates at even intervals
    start_s: float  # the stamp of the first sample
    stamps_s: Array  # of all estimates
    flags: Array  # likewise
    attention: Array  # rows of a stamp and the weight on each foot; none without AttenNC
    excerpt: Array  # samples from the start of the walk, on which remedies can be tried
    problem: str  # why the estimates are too few, or stop before the log does; otherwise empty

    def complete_rows(self) -> Array:
        if self.problem:
            raise LogError(self.problem)
        return self.rows


class _Recorder:
    def __init__(self, replay: Replay) -> None:
        self.replay, self.period_s, self.has_moved, self.first_s = replay, PERIOD_S, False, np.nan
        self.excerpt, self.attention = [sample.empty_rows(0)], list[Array]()

    def _keep(self, block: Array) -> None:
        q = block[:, sample.SLICES["q"]]
        self.has_moved |= bool((np.fmax.reduce(q) - np.fmin.reduce(q) > MOVING_RAD).any())
        if sum(map(len, self.excerpt)) < EXCERPT_SAMPLES:
            self.excerpt = [*(self.excerpt if self.has_moved else self.excerpt[-LEAD_IN_BLOCKS:]), block]

    def _pieces(self, chunks: Iterable[Array]) -> Iterator[Array]:
        for block in (rows[i : i + BLOCK] for rows in chunks for i in range(0, len(rows), BLOCK)):
            self._keep(block)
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


def record(replay: Replay, chunks: Iterable[Array]) -> Recording:
    """Stops where the log's clock steps back or leaps."""
    recorder, kept, count = _Recorder(replay), np.empty((MAX_ROWS + MAX_PIECE * PIECES, output.WIDTH)), 0
    stream, every, last_t, problem = recorder.estimates(chunks), [np.empty((0, 2))], np.empty(0), ""
    while not problem and (batch := list(islice(stream, PIECES))):
        estimates = np.concatenate(batch)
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
    stamps_s, flags = np.concatenate(every).T
    attention = np.reshape(recorder.attention, (-1, 5))
    start_s = stamps_s[0] if count and not 0 <= stamps_s[0] - recorder.first_s < MAX_START_S else recorder.first_s
    return Recording(
        kept[:count], float(start_s), stamps_s, flags.astype(int), attention, np.concatenate(recorder.excerpt), problem
    )


def estimates_of(rows: Array, config: Config, name: str = "") -> Array:
    """At even intervals, from samples that are in memory."""
    return record(Replay(config, name or "the log"), [rows]).complete_rows()
