"""What is kept of a replay for scoring and plotting, in bounded memory."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np

from attennkf_ros.config import Config
from attennkf_ros.core import output
from attennkf_ros.core.compiler.jit import Array
from attennkf_ros.errors import LogError
from attennkf_ros.tools.replay.run import Replay
from attennkf_ros.tools.trajectory import refuse_clock_leap

PERIOD_S = 0.005  # doubled whenever MAX_ROWS is reached
MAX_ROWS = 2**17  # 0.3 GB
OPENING_SAMPLES = 60_000
PIECE, PIECES = 40, 50  # samples between looks at the attention, and pieces that are thinned together


@dataclass(frozen=True)
class Recording:
    rows: Array  # estimates at even intervals
    stamps_s: Array  # of all estimates
    flags: Array  # likewise
    attention: Array  # rows of a stamp and a weight for each lag, oldest first; none without AttenNC
    opening: Array  # the first samples, on which other settings can be tried


def record(replay: Replay, chunks: Iterable[Array]) -> Recording:
    attention, opening = [], []

    def samples() -> Iterator[Array]:
        for piece in (rows[i : i + PIECE] for rows in chunks for i in range(0, len(rows), PIECE)):
            if replay.samples < OPENING_SAMPLES:
                opening.append(piece)
            yield piece

    def pieces() -> Iterator[Array]:
        for estimates in replay.run(samples()):
            if replay.estimator.compensator and len(estimates):
                attention.append((estimates[-1, output.T], replay.estimator.compensator.attention.sum(axis=1)))
            yield estimates

    kept, count, period_s = np.empty((MAX_ROWS + PIECE * PIECES, output.WIDTH)), 0, PERIOD_S
    stream, every, last_t = pieces(), [], np.empty(0)
    while batch := list(islice(stream, PIECES)):
        estimates = np.concatenate(batch)
        t = np.r_[last_t, estimates[:, output.T]]
        if (np.diff(t) <= 0).any():
            raise LogError(f"the clock of {replay.name} steps back after {t.max():.3f} s; only replay takes such a log")
        refuse_clock_leap(t)
        new = estimates[np.diff(t // period_s, prepend=-np.inf)[len(last_t) :] > 0]
        kept[count : count + len(new)] = new
        count, last_t = count + len(new), t[-1:]
        every.append(estimates[:, [output.T, output.FLAGS]])
        if count > MAX_ROWS:
            kept[: count // 2] = kept[: count - 1 : 2]
            count, period_s = count // 2, 2 * period_s
    if count < 10:
        raise LogError(f"{replay.name} is too short: it gives {replay.estimates} estimates")
    stamps_s, flags = np.concatenate(every).T
    weights = np.array([(t, *each / max(each.sum(), 1e-9)) for t, each in attention[:: len(attention) // 4000 + 1]])
    return Recording(kept[:count], stamps_s, flags.astype(int), weights, np.concatenate(opening))


def estimates_of(rows: Array, config: Config, name: str = "") -> Array:
    """At even intervals, from samples that are in memory."""
    return record(Replay(config, name or "the log"), [rows]).rows
