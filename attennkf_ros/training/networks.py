"""AttenNC: attention chooses which foot, at which instant, to believe. core/compensator/hypotheses.py has the physics.

1. The history encoder, which all legs share, reads each foot's last 80 ms of the filter's history, and gives its key.
2. The slip encoder averages all four feet over several time constants, and gives two queries: for now and the past.
3. Each query takes a weighted mean of the hypotheses. A gain from 0 to 1 weighs that against no correction.
4. A decoder adds to the vertical part, where all feet sink alike. It also gives the sigmas.

onnxruntime's cost is per operator. So whatever can be is done to the weights, and the graph ends at step 4:
core/compensator/choice.py turns the choice into a correction.
"""

import math
from collections.abc import Sequence
from dataclasses import asdict
from functools import cache
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from attennkf_ros.core.compensator import answer
from attennkf_ros.core.compensator.choice import LEAST_M2_S2, SLIP_PER_LOG_SPEED
from attennkf_ros.core.compensator.features import USUAL_FEATURES
from attennkf_ros.core.compensator.hypotheses import HINDSIGHT, TOKEN_VALUES
from attennkf_ros.core.maths.kinematics import LEGS
from attennkf_ros.training.architecture import Architecture
from attennkf_ros.training.attention import TOKENS, attend
from attennkf_ros.training.compensator import UNIT_M_S, Compensator, Prediction, gathered, linear, repeated

TAPS = 4  # frames that the history encoder's convolution spans
DECAYS = torch.tensor([0.0, 0.75, 0.94, 0.985])  # per frame: the instant, a landing, a stance and a few strides
HELD_GAIN = 0.7  # early in training; a gain that is free from the start falls to zero before attention has learnt
# A query starts out trusting the first learned key, and distrusting the second, which is taught the token's error.
FIRST_QUERY = (4.0, -2.4)
LOG_ERROR = 1
# These bring the logarithm of a usual squared speed near zero.
LOG_SCALE = 0.4
USUAL_LOG = -6.0
# The decoder's output for each value of an answer up to its last sigma. Tilt has none, and horizontal sigmas are alike.
DECODER_ROWS = torch.tensor([0, 0, 0, 1, 2, 3, 4, 5, 6, 6, 7, 8, 8, 9])


class Encoded(NamedTuple):
    feet: Tensor  # four rows for each frame
    slip: Tensor
    memory: list[Tensor]


class Chosen(NamedTuple):
    outputs: dict[str, Tensor]  # of the graph
    memory: list[Tensor]
    latent: Tensor
    foot_keys: Tensor


def _xyz(name: str) -> list[str]:
    return [f"{name}_{axis}" for axis in "xyz"]


def _small(layer: nn.Linear, share: float) -> nn.Linear:
    layer.weight.data *= share
    return layer


def _plus(offset: Tensor, x: Tensor, weight: Tensor) -> Tensor:
    return torch.addmm(offset, x, weight.T)


class AttenNC(Compensator):
    free_axes = (0.0, 0.0, 1.0)  # along which the decoder may add to the correction

    def __init__(self, architecture: Architecture | None = None, features: Sequence[str] = USUAL_FEATURES) -> None:
        self.architecture = sizes = architecture or Architecture()
        foot, slip, latent, keys = sizes.foot_latent, sizes.slip_latent, sizes.error_latent, sizes.key_size
        self.token_size, averages = keys + len(TOKEN_VALUES), len(DECAYS) * sizes.slip_channels
        tokens, drifts = (sizes.history - 1, TOKENS, self.token_size), (HINDSIGHT, 1, 4)
        super().__init__(features, [(1, 4, (TAPS - 1) * foot), (1, 1, averages), tokens, drifts])
        legs = [[*(f"{leg}_{name}" for name in sizes.leg_inputs), *sizes.trunk_inputs] for leg in LEGS]
        values = [[f"{owner}_hypothesis_{name}" for name in TOKEN_VALUES] for owner in (*LEGS, "filter")]
        origins, rotation = map(_xyz, ("drift_origin", "drift_origin_then")), (_xyz(f"to_heading_{k}") for k in "xyz")
        self.leg_columns, self._value_columns, self._origin_columns, self._rotation_columns, self._sum_columns = (
            torch.stack([self.columns_of(row) for row in rows])
            for rows in (legs, values, origins, rotation, [_xyz("update_sum")])
        )
        self.hold_gain = False

        self.embed, self.convolve = nn.Linear(len(legs[0]), foot), nn.Linear(TAPS * foot, foot)
        self.pool, self.slip_encoder = nn.Linear(foot, averages), nn.Linear(averages, slip)
        self.key_of_foot, self.key_of_slip = nn.Linear(foot, foot, bias=False), nn.Linear(slip, foot)
        self.foot_key, self.filter_key = nn.Linear(foot, keys), nn.Linear(slip, keys)
        self.query = _small(nn.Linear(slip, 2 * keys), 0.3)
        self.judge_attended, self.judge_slip = nn.Linear(keys + 3, latent, bias=False), nn.Linear(slip, 2 * latent)
        self.gain, self.slip_of_foot = nn.Linear(latent, 2), nn.Linear(foot, 1)
        self.fuse_slip, self.fuse_judged = nn.Linear(slip, latent), nn.Linear(2 * latent, latent, bias=False)
        self.decoder = _small(nn.Linear(latent, int(DECODER_ROWS.max()) + 1), 0.1)

    def description(self) -> dict[str, Any]:
        return asdict(self.architecture)

    def encoders(self) -> nn.ModuleList:
        return nn.ModuleList([self.embed, self.convolve, self.pool, self.slip_encoder])

    def encode(self, frames: Tensor, memory: Sequence[Tensor], batch: int) -> Encoded:
        mean, spread = (self.get_buffer(name)[self.leg_columns].mean(0) for name in ("mean", "spread"))
        weight, inputs = self.embed.weight / spread, gathered(frames, self.leg_columns)
        now = _plus(self.embed.bias - (weight * mean).sum(1), inputs, weight).clamp(0, 6)  # so a glitch soon fades
        taps, width = _with_past(memory[0], now), self.embed.out_features
        feet = self.convolve(taps).relu()
        decay = DECAYS.repeat_interleave(self.architecture.slip_channels)
        averages = _averaged(memory[1], linear(feet, self.pool, (1 - decay) / 4, 0 * decay).relu(), decay)
        if frames.ndim == 1:
            return Encoded(feet, self.slip_encoder(averages).relu(), [taps[:, width:], averages])
        return Encoded(feet, self.slip_encoder(averages).relu(), [taps[-4 * batch :, width:], averages[-batch:]])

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

    def judge(self, attended: Tensor, change: Tensor, slip: Tensor) -> Tensor:
        """The encoding from which each query's gain is decoded.

        It reads the attended keys, the variance of the attended values, and the change's horizontal and vertical size.
        """
        keys, layer, both = self.architecture.key_size, self.judge_attended, torch.cat([attended, change], 1)
        column = torch.eye(self.token_size + 3)
        (x, y, _, square), (change_x, change_y, change_z) = column[keys : keys + 4], column[-3:]
        mean_square = _plus(torch.full((3,), LEAST_M2_S2), both, torch.stack([square, 0 * x, 0 * x]))
        sizes_m2_s2 = _plus(mean_square, both * both, torch.stack([-x - y, change_x + change_y, change_z]))
        of_sizes = LOG_SCALE * layer.weight[:, keys:]
        context = linear(slip, self.judge_slip, torch.ones(1), -USUAL_LOG * of_sizes.sum(1).repeat(2))
        context = _plus(context.view(-1, layer.out_features), both, layer.weight[:, :keys] @ column[:keys])
        return _plus(context, sizes_m2_s2.clamp(min=LEAST_M2_S2).log(), of_sizes).relu()

    def gains(self, judged: Tensor) -> Tensor:
        """Horizontal, then vertical."""
        gains = linear(judged, self.gain, torch.ones(2), torch.tensor([0.0, -1.0])).sigmoid()
        return gains * torch.tensor([0, 1]) + torch.tensor([HELD_GAIN, 0]) if self.hold_gain else gains

    def decode(self, latent: Tensor, free_axes: tuple[float, ...]) -> Tensor:
        """The decoder's part of an answer, up to its last sigma."""
        scale = torch.tensor([0.0] * answer.VELOCITY + [UNIT_M_S * free for free in 2 * free_axes] + [1.0] * 6)
        is_sigma = 1.0 * (torch.arange(answer.GAIN) >= answer.VELOCITY_SIGMA)
        offset = is_sigma * (math.log(UNIT_M_S) + self.get_buffer("log_sigma_scale"))
        return linear(latent, self.decoder, scale, offset, DECODER_ROWS)

    def choose(self, frames: Tensor, memory: Sequence[Tensor], batch: int) -> Chosen:
        sizes, encoded = self.architecture, self.encode(frames, memory, batch)
        feet = _plus(repeated(self.key_of_slip(encoded.slip), 4), encoded.feet, self.key_of_foot.weight).relu()
        foot_keys = self.foot_key(feet)
        keys = _interleaved(foot_keys, self.filter_key(encoded.slip))
        tokens = torch.cat([memory[2], torch.cat([keys, gathered(frames, self._value_columns)], 1)])
        attended, weights = attend(self.queries(encoded), tokens, batch, sizes.history, HINDSIGHT)
        xyz = torch.eye(self.token_size)[:, sizes.key_size : sizes.key_size + 3]
        change = torch.addmm(gathered(frames, self._origin_columns), attended, xyz, beta=-1)
        judged = self.judge(attended, change, encoded.slip)
        both = judged.view(-1, self.fuse_judged.in_features)
        latent = _plus(self.fuse_slip(encoded.slip), both, self.fuse_judged.weight).relu()
        outputs = {
            "errors": self.decode(latent, self.free_axes),
            "attention": weights,
            "change": change,
            "gain": self.gains(judged),
            "slip_logit": linear(feet, self.slip_of_foot, torch.ones(1), torch.tensor(-SLIP_PER_LOG_SPEED * USUAL_LOG)),
        }
        return Chosen(outputs, [*encoded.memory, tokens], latent, foot_keys)

    def exported_memory(self) -> list[Tensor]:
        return self.blank_memory(1)[:-1]

    def exported(self, frame: Tensor, memory: Sequence[Tensor]) -> tuple[dict[str, Tensor], list[Tensor]]:
        return self.choose(frame, memory, 1)[:2]

    def forward(self, frames: Tensor, memory: Sequence[Tensor], batch: int) -> Prediction:
        """The graph, and then what core/compensator/choice.py does."""
        out, (*next_memory, tokens), latent, foot_keys = self.choose(frames, memory, batch)
        count, change = len(frames), out["change"].view(-1, 2, 3)
        gains = out["gain"][:, [0, 0, 1]].view(-1, 2, 3)
        drift, in_hindsight = (gains * change).unbind(1)
        drifts = torch.cat([memory[3], nn.functional.pad(drift, (0, 1), value=1.0)])  # 1 marks those that were added
        revision = (drifts[:count, 3:] * in_hindsight - drifts[:count, :3]) * self.settles
        mean = change[:, 0] + gathered(frames, self._origin_columns[:1])
        level = torch.stack([gains[:, 0] * (mean - gathered(frames, self._sum_columns)), drift + revision], 1)
        heading = (level @ gathered(frames, self._rotation_columns).view(-1, 3, 3)).view(count, 6)
        errors = out["errors"] + nn.functional.pad(heading, (answer.VELOCITY, answer.GAIN - answer.VELOCITY_SIGMA))
        sliding = gathered(frames, self._value_columns[:4, :2]).view(-1, 4, 2) - mean[:, None, :2]
        slip_logit = out["slip_logit"].view(-1, 4) + SLIP_PER_LOG_SPEED * (sliding.square().sum(2) + LEAST_M2_S2).log()
        errors = torch.cat([errors, gains[:, 0, :1], slip_logit.sigmoid()], 1)
        next_memory += [tokens[TOKENS * count :], drifts[count:]]
        return Prediction(errors, next_memory, out["attention"], latent, foot_keys[:, LOG_ERROR].view(count, 4))


def _with_past(past: Tensor, now: Tensor) -> Tensor:
    """Each row of `now` after those of the same foot in the frames before, oldest first. `past` is for the first."""
    rows = int(past.shape[0])
    if int(now.shape[0]) == rows:
        return torch.cat([past, now], 1)
    history = torch.cat([*past.chunk(TAPS - 1, 1), now])
    return torch.cat([history[tap * rows : tap * rows + len(now)] for tap in range(TAPS)], 1)


def _averaged(last: Tensor, feet: Tensor, decay: Tensor) -> Tensor:
    """For each frame, the sum of its four rows of `feet`, plus `decay` times the last such result."""
    if int(feet.shape[0]) == 4:
        return torch.addmm(decay * last, torch.ones(1, 4), feet)
    sums = torch.cat([last[None], feet.view(-1, len(last), 4, len(decay)).sum(2)]).unflatten(2, (len(DECAYS), -1))
    return torch.einsum("gts,sbgc->tbgc", _fading(len(sums)), sums).reshape(-1, len(decay))


@cache
def _fading(frames: int) -> Tensor:
    """For each decay and each frame but the first, the weight of every frame."""
    lags = torch.arange(1, frames)[:, None] - torch.arange(frames)
    return DECAYS[:, None, None] ** lags.clamp(min=0) * (lags >= 0)


def _interleaved(first: Tensor, second: Tensor) -> Tensor:
    """For each frame, its rows of `first` and then its one row of `second`."""
    count, width = map(int, second.shape)
    if count == 1:
        return torch.cat([first, second])
    return torch.cat([first.view(count, -1, width), second[:, None]], 1).view(-1, width)
