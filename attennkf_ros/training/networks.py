"""AttenNC: attention chooses which foot, at which instant, to believe. core/compensator/hypotheses.py has the physics.

1. The history encoder, which all legs share, reads each foot's last 60 ms of the filter's history, and gives its key.
2. The slip encoder, an LSTM over all four feet, gives two queries: one for now, and one for half a second ago.
3. Each query takes a weighted mean of the hypotheses. A gain from 0 to 1 weighs that against no correction.
4. The first corrects the velocity. The second settles the drift that was added to the position back then.
5. A decoder adds to the vertical part, where all feet sink alike. It also gives the sigmas.
"""

import math
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from attennkf_ros.core.compensator import answer
from attennkf_ros.core.compensator.features import FEATURES
from attennkf_ros.core.compensator.hypotheses import TOKEN_VALUES
from attennkf_ros.core.maths.kinematics import LEGS
from attennkf_ros.training.architecture import Architecture
from attennkf_ros.training.attention import TOKENS, attend
from attennkf_ros.training.compensator import UNIT_M_S, Compensator, Prediction, gathered, linear, repeated

TAPS = (0, 1, 3)  # the lags, in frames, of the history encoder's convolution
HELD_GAIN = 0.7  # early in training; a gain that is free from the start falls to zero before attention has learnt
LEAST_M2_S2 = 1e-5  # keeps the logarithm of a squared speed finite
# A query starts out trusting the first learned key, and distrusting the second, which is taught the token's error.
FIRST_QUERY = (4.0, -2.4)
LOG_ERROR = 1
LOG_SCALE, LOG_OFFSET, SLIP_LOG_OFFSET = 0.4, 2.0, 7.0  # bring the logarithm of a usual squared speed near zero
# The decoder's outputs: the velocity and the drift, four sigmas, and the weight of the plane of the feet.
DECODED, SIGMAS, PLANE = 0, 6, 10
# Which of them each value of an answer takes, from its velocity to its last sigma. Horizontal sigmas are alike.
DECODER_ROWS = torch.tensor([0, 1, 2, 3, 4, 5, 6, 6, 7, 8, 8, 9])


class Encoded(NamedTuple):
    inputs: Tensor  # four rows for each frame
    feet: Tensor  # likewise
    slip: Tensor
    memory: list[Tensor]


def _xyz(name: str) -> list[str]:
    return [f"{name}_{axis}" for axis in "xyz"]


def _small(layer: nn.Linear, share: float) -> nn.Linear:
    layer.weight.data *= share
    return layer


class AttenNC(Compensator):
    free_axes = (0.0, 0.0, 1.0)  # along which the decoder may add to the correction

    def __init__(self, architecture: Architecture | None = None, features: Sequence[str] = FEATURES) -> None:
        self.architecture = sizes = architecture or Architecture()
        foot, slip, latent = sizes.foot_latent, sizes.slip_latent, sizes.error_latent
        self.token_size = sizes.key_size + len(TOKEN_VALUES)
        encoders = [(max(TAPS), 4, foot), (1, 1, slip), (1, 1, slip)]
        delays = [(sizes.hindsight, 1, 3)] * 2
        super().__init__(features, [*encoders, (sizes.history - 1, TOKENS, self.token_size), *delays])
        legs = [[*(f"{leg}_{name}" for name in sizes.leg_inputs), *sizes.trunk_inputs] for leg in LEGS]
        values = [[f"{owner}_hypothesis_{name}" for name in TOKEN_VALUES] for owner in (*LEGS, "filter")]
        self._leg_columns, self._value_columns, self._foot_columns, self._rotation_columns = (
            torch.stack([self.columns_of(row) for row in rows])
            for rows in (legs, values, [row[:3] for row in values[:4]], [_xyz(f"to_heading_{row}") for row in "xyz"])
        )
        self._decoder_columns, self._plane_column = map(self.columns_of, (sizes.decoder_inputs, ["climb_gap_fast"]))
        self._origin_columns, self._sum_columns = (self.columns_of(_xyz(n)) for n in ("drift_origin", "update_sum"))
        self.hold_gain = False

        self.embed, self.convolve = nn.Linear(len(legs[0]), foot), nn.Linear(len(TAPS) * foot, foot)
        self.pool, self.slip_encoder = nn.Linear(foot, slip), nn.LSTM(slip, slip)
        self.key_of_foot, self.key_of_slip = nn.Linear(foot, foot), nn.Linear(slip, foot)
        self.foot_key, self.filter_key = nn.Linear(foot, sizes.key_size), nn.Linear(slip, sizes.key_size)
        self.query = _small(nn.Linear(slip, 2 * sizes.key_size), 0.3)
        self.judge_attended, self.judge_slip = nn.Linear(sizes.key_size + 3, latent), nn.Linear(slip, 2 * latent)
        self.gain = nn.Linear(latent, 2)
        self.fuse = nn.Linear(len(sizes.decoder_inputs) + slip + latent, latent)
        self.decoder = _small(nn.Linear(latent, PLANE + 1), 0.1)
        self.slip_of_foot, self.slip_of_spread = nn.Linear(foot, 1), nn.Linear(latent, 1)
        self.slip_of_speed = nn.Parameter(torch.tensor(0.5))

    def description(self) -> dict[str, Any]:
        return asdict(self.architecture)

    def blank_memory(self, batch: int) -> list[Tensor]:
        history, hidden, cell, *others = super().blank_memory(batch)
        return [history, hidden[None], cell[None], *others]

    def encoders(self) -> nn.ModuleList:
        return nn.ModuleList([self.embed, self.convolve, self.pool, self.slip_encoder])

    def encode(self, scaled: Tensor, memory: Sequence[Tensor], batch: int) -> Encoded:
        inputs, rows, size = gathered(scaled, self._leg_columns), 4 * batch, self.architecture.slip_latent
        now = self.embed(inputs).relu()
        history, first = torch.cat([memory[0], now]), int(memory[0].shape[0])
        taps = [history[first - lag * rows : -lag * rows] if lag else now for lag in TAPS]
        feet = now + self.convolve(torch.cat(taps, 1)).relu()
        pooled = self.pool(feet).relu().view(-1, batch, 4, size).mean(2)
        slip, state = self.slip_encoder(pooled, (memory[1], memory[2]))
        return Encoded(inputs, feet, (state[0] if len(now) == 4 else slip).view(-1, size), [history[-first:], *state])

    def queries(self, encoded: Encoded) -> Tensor:
        """Two rows for each frame. They weigh a token's log share by one, and its other physical values by nothing."""
        keys, width = self.architecture.key_size, self.token_size
        learned, fixed = torch.arange(width) < keys, torch.zeros(width)
        fixed[: len(FIRST_QUERY)], fixed[keys + TOKEN_VALUES.index("presence")] = torch.tensor(FIRST_QUERY), 1.0
        rows = torch.arange(width).clamp(max=keys - 1)
        both = linear(
            encoded.slip, self.query, 1.0 * learned.repeat(2), fixed.repeat(2), torch.cat([rows, keys + rows])
        )
        return both.view(-1, width)

    def foot_in_context(self, encoded: Encoded) -> Tensor:
        """Each foot's encoding, given that of the slip."""
        context = linear(encoded.slip, self.key_of_slip, torch.ones(1), self.key_of_foot.bias)
        return torch.addmm(repeated(context, 4), encoded.feet, self.key_of_foot.weight.T).relu()

    def judge(self, attended_keys: Tensor, sizes_m2_s2: Tensor, slip: Tensor) -> Tensor:
        """The encoding from which each query's gain is decoded. It reads LOG_SCALE * log(sizes) + LOG_OFFSET."""
        layer, is_size = self.judge_attended, torch.tensor([0.0] * self.architecture.key_size + [1.0] * 3)
        bias = layer.bias + LOG_OFFSET * (layer.weight * is_size).sum(1)
        context = linear(slip, self.judge_slip, torch.ones(1), bias.repeat(2)).view(-1, layer.out_features)
        weight = layer.weight * (1 + (LOG_SCALE - 1) * is_size)
        return torch.addmm(context, torch.cat([attended_keys, sizes_m2_s2.log()], 1), weight.T).relu()

    def slip_levels(self, feet: Tensor, sliding_m_s: Tensor, judged: Tensor) -> Tensor:
        """From each foot's encoding, and its velocity over the ground once the correction is applied."""
        squared = torch.addmm(torch.tensor(LEAST_M2_S2), sliding_m_s * sliding_m_s, _HORIZONTAL)
        bias = self.slip_of_foot.bias + SLIP_LOG_OFFSET * self.slip_of_speed
        logit = repeated(linear(judged, self.slip_of_spread, torch.ones(1), bias), 4)
        logit = torch.addmm(logit, squared.log(), self.slip_of_speed.view(1, 1))
        return torch.addmm(logit, feet, self.slip_of_foot.weight.T).sigmoid().view(-1, 4)

    def gains(self, judged: Tensor) -> Tensor:
        """For x, y and z. The first two are one number."""
        gains = linear(judged, self.gain, torch.ones(3), torch.tensor([0.0, 0.0, -1.0]), torch.tensor([0, 0, 1]))
        return (
            torch.cat([torch.full_like(gains[:, :2], HELD_GAIN), gains[:, 2:].sigmoid()], 1)
            if self.hold_gain
            else gains.sigmoid()
        )

    def settled(self, drift: Tensor, in_hindsight: Tensor, drift_then: Tensor) -> Tensor:
        """The drift to add now: the present guess, and what hindsight changes in an earlier one."""
        return drift + in_hindsight - drift_then

    def decode(self, latent: Tensor, free_axes: tuple[float, ...]) -> Tensor:
        """The decoder's part of an answer, from its velocity to its last sigma."""
        scale = torch.cat([UNIT_M_S * torch.tensor(free_axes).repeat(2), torch.ones(6)])
        offset = torch.cat([torch.zeros(6), (math.log(UNIT_M_S) + self.get_buffer("log_sigma_scale")).repeat(6)])
        return linear(latent, self.decoder, scale, offset, DECODER_ROWS)

    def forward(self, frames: Tensor, memory: Sequence[Tensor], batch: int) -> Prediction:
        sizes, count, scaled = self.architecture, int(frames.shape[0]), self.normalised(frames)
        encoded = self.encode(scaled, memory, batch)

        feet = self.foot_in_context(encoded)
        foot_keys, values = self.foot_key(feet), gathered(frames, self._value_columns)
        keys = _interleaved(foot_keys, self.filter_key(encoded.slip))
        tokens = torch.cat([memory[3], torch.cat([keys, values], 1)])
        attended, weights = attend(self.queries(encoded), tokens, batch, sizes.history, sizes.hindsight)
        attended_keys, mean, mean_square, _ = attended.split([sizes.key_size, 3, 1, 1], 1)

        origin = frames.index_select(1, self._origin_columns)
        origin_then, next_origins = _delayed(memory[4], origin)
        change = mean - _interleaved(origin, origin_then)
        # The variance of the attended values, and the squared size of the change: horizontal, then vertical.
        squares = torch.cat([mean * mean, change * change, mean_square], 1)
        sizes_m2_s2 = torch.addmm(torch.tensor(LEAST_M2_S2), squares, _SQUARES).clamp(min=LEAST_M2_S2)
        judged = self.judge(attended_keys, sizes_m2_s2, encoded.slip)
        gains = self.gains(judged)

        drift, in_hindsight = _pair(gains * change)
        gain, now, judged_now = _pair(gains)[0], _pair(mean)[0], _pair(judged)[0]
        drift_then, next_drifts = _delayed(memory[5], drift)
        velocity = gain * (now - frames.index_select(1, self._sum_columns))
        level = _interleaved(velocity, self.settled(drift, in_hindsight, drift_then))
        rotation = gathered(frames, self._rotation_columns)
        heading = (level @ rotation if count == 1 else level.view(-1, 2, 3) @ rotation.view(-1, 3, 3)).view(count, 6)

        latent = self.fuse(
            torch.cat([scaled.index_select(1, self._decoder_columns), encoded.slip, judged_now], 1)
        ).relu()
        plane = linear(latent, self.decoder, torch.ones(1), -torch.ones(1), torch.tensor([PLANE])).sigmoid()
        towards_plane = plane * (frames.index_select(1, self._plane_column) - heading[:, 5:])

        slip_level = self.slip_levels(feet, gathered(frames, self._foot_columns) - repeated(now, 4), judged_now)

        parts = torch.cat([heading, towards_plane, self.decode(latent, self.free_axes), gain, slip_level], 1)
        next_memory = [*encoded.memory, tokens[TOKENS * count :], next_origins, next_drifts]
        return Prediction(parts @ _ANSWER, next_memory, weights, latent, foot_keys[:, LOG_ERROR].view(count, 4))


def _interleaved(first: Tensor, second: Tensor) -> Tensor:
    """For each frame, its rows of `first` and then its one row of `second`."""
    count, width = map(int, second.shape)
    if count == 1:
        return torch.cat([first, second])
    return torch.cat([first.view(count, -1, width), second[:, None]], 1).view(-1, width)


def _delayed(past: Tensor, rows: Tensor) -> tuple[Tensor, Tensor]:
    """The rows as many windows ago as `past` holds, and the next `past`."""
    oldest, rest = torch.cat([past, rows]).split([len(rows), len(past)])
    return oldest, rest


def _pair(rows: Tensor) -> tuple[Tensor, ...]:
    """Each frame's row for the present, and its row in hindsight."""
    return (rows[:1], rows[1:]) if len(rows) == 2 else rows.view(-1, 2, rows.shape[1]).unbind(1)


def _sums(shape: tuple[int, int], ones: Sequence[tuple[int, int]]) -> Tensor:
    """A matrix that adds each of these columns into its place: one operator, where slices and sums would be many."""
    matrix = torch.zeros(shape)
    matrix[tuple(zip(*ones, strict=True))] = 1.0
    return matrix


_HORIZONTAL = torch.tensor([[1.0], [1.0], [0.0]])
_SQUARES = _sums((7, 3), [(6, 0), (3, 1), (4, 1), (5, 2)]) - _sums((7, 3), [(0, 0), (1, 0)])
_ANSWER = _sums(
    (6 + 1 + 12 + 3 + 4, answer.CONFIDENCE),
    [
        *((k, answer.VELOCITY + k) for k in range(6)),
        (6, answer.DRIFT + 2),
        *((7 + k, answer.VELOCITY + k) for k in range(12)),
        (19, answer.GAIN),
        *((22 + leg, answer.SLIP + leg) for leg in range(4)),
    ],
)
