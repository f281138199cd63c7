"""AttenNC, its ablations, and InNKF's compensator.

Each maps features and a memory to outputs and the next memory. The same code trains on chunks shaped
(time, batch, feature), and streams one frame shaped (1, feature), which exports with few operators.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from attennkf_ros.core.compensator.features import FEATURES, FILTER_FEATURES, RATE_HZ, SLIP_NAMES, WIDTH
from attennkf_ros.core.compensator.gate import CLIP
from attennkf_ros.core.maths.kinematics import LEFT, LEGS
from attennkf_ros.training.data import TARGETS
from attennkf_ros.training.fast_layers import Dense, run_gru

VARIANTS = {
    "attennc": "AttenNC",
    "concat": "concatenation instead of cross-attention",
    "no_slip": "self-attention without slip",
    "end_to_end": "end to end instead of in stages",
    "raw_velocity": "raw foot velocity instead of a slip encoder",
    "slip_level": "slip level instead of foot velocity",
    "innkf": "InNKF",
}
FILTER_LATENT, LEG_LATENT, FUSED, ERROR_LATENT, DECODER = 64, 24, 64, 32, 48
HISTORY, HEADS = 16, 2
SIGMAS = 6
HEAD = TARGETS + SIGMAS + 2
PLANE_TIME_S = 1.5
UNIT = 0.03  # m/s; errors are handled in this unit so that they are of order one
ERROR_UNITS = torch.tensor([0.01] * 2 + [UNIT] * 6)  # tilt is in rad
_GAP = FEATURES.index("climb_gap_fast")
Prediction = tuple[Tensor, list[Tensor], Tensor, Tensor]


class Gated(nn.Module):
    """A gated linear unit. The filter's errors are products, such as trust times velocity, which a ReLU fits badly."""

    def __init__(self, inputs: int, size: int) -> None:
        super().__init__()
        self.inputs, self.value, self.gate = inputs, Dense(inputs, size), Dense(inputs, size)

    def forward(self, x: Tensor) -> Tensor:
        return self.value(x) * self.gate(x).sigmoid()


class Recurrent(nn.Module):
    """A gated dense layer, then a GRU."""

    def __init__(self, inputs: int, size: int) -> None:
        super().__init__()
        self.dense, self.gru = Gated(inputs, size), nn.GRU(size, size)

    def forward(self, x: Tensor, state: Tensor | None = None) -> Tensor:
        return run_gru(self.gru, self.dense(x), state)


class Decoder(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.gru, self.head = nn.GRU(inputs, DECODER), Dense(DECODER + inputs, outputs)

    def forward(self, latent: Tensor, state: Tensor | None = None) -> tuple[Tensor, Tensor]:
        hidden = run_gru(self.gru, latent, state)
        return self.head(torch.cat([hidden, latent], -1)), hidden


class Attention(nn.Module):
    """Each query attends to the last HISTORY filter latents, with a learned preference for each lag."""

    def __init__(self, query_size: int) -> None:
        super().__init__()
        self.query = Dense(query_size, HEADS * FILTER_LATENT)  # the key projection is folded into this
        self.lag_bias = nn.Parameter(torch.linspace(-1, 0, HISTORY).repeat(HEADS, 1))

    def forward(self, query: Tensor, history: Tensor) -> tuple[Tensor, Tensor]:
        """What was attended to, and each head's weights."""
        if query.ndim == 2:
            weights = (self.query(query).reshape(HEADS, -1) @ history.T + self.lag_bias).softmax(-1)
            return (weights @ history).reshape(1, -1), weights
        # In blocks of HISTORY queries, each of which needs only the keys near it.
        (steps, batch, _), reach = query.shape, 2 * HISTORY - 1
        query, history = (nn.functional.pad(x, (0, 0, 0, 0, 0, -steps % HISTORY)) for x in (query, history))
        keys = history.unfold(0, reach, HISTORY).transpose(2, 3).contiguous()
        queries = self.query(query.unflatten(0, (-1, HISTORY)).transpose(1, 2)).view(
            len(keys), batch, HISTORY * HEADS, -1
        )
        lag = torch.arange(reach) - torch.arange(HISTORY)[:, None]
        bias = self.lag_bias[:, lag.clamp(0, HISTORY - 1)].masked_fill((lag < 0) | (lag >= HISTORY), -30)
        weights = (queries @ keys.transpose(2, 3) + bias.transpose(0, 1).reshape(-1, reach)).softmax(-1)
        attended = (weights @ keys).view(len(keys), batch, HISTORY, -1).transpose(1, 2)
        return attended.flatten(0, 1)[:steps], weights


class Compensator(nn.Module):
    """Outputs, in ERROR_UNITS: the TARGETS errors, then the log Laplace scales of velocity and of drift."""

    def __init__(self, variant: str, memory_sizes: list[int]) -> None:
        super().__init__()
        self.variant, self.memory_sizes = variant, [*memory_sizes, 1]
        self.register_buffer("mean", torch.zeros(WIDTH))
        self.register_buffer("spread", torch.ones(WIDTH))

    def normalised(self, frames: Tensor) -> Tensor:
        return ((frames - self.get_buffer("mean")) / self.get_buffer("spread")).clamp(-CLIP, CLIP)

    def predict(self, x: Tensor, memory: Sequence[Tensor]) -> Prediction:
        """The outputs and two more for `forward`, the next memory, the attention weights and the error latent."""
        raise NotImplementedError

    def forward(self, x: Tensor, memory: Sequence[Tensor]) -> Prediction:
        """Pull the predicted vertical drift, over seconds, towards what the plane of the feet shows.

        Slip shows the drift at once, but with a bias for each robot that would add up. The plane is slow and has
        almost none. The network says how far to trust it, and by how much it errs.
        """
        outputs, next_memory, weights, latent = self.predict(x, memory[:-1])
        others, drift_z, log_scales, trust, plane_error = outputs.split([TARGETS - 1, 1, SIGMAS, 1, 1], -1)
        spread, mean = (float(self.get_buffer(name)[_GAP]) / UNIT for name in ("spread", "mean"))
        miss = _low_pass(x[..., _GAP : _GAP + 1] * spread + mean - drift_z, memory[-1])
        drift_z = drift_z + (trust + 3).sigmoid() * miss + 0.1 * plane_error
        return torch.cat([others, drift_z, log_scales], -1), [*next_memory, _last(miss)], weights, latent


def _low_pass(x: Tensor, state: Tensor) -> Tensor:
    share = 1 / (PLANE_TIME_S * RATE_HZ)
    if x.ndim == 2:
        return state + share * (x - state)
    decay, parts = (1 - share) ** torch.arange(1, 257)[:, None, None], [state[None]]
    for part in x.split(len(decay)):  # longer, and dividing by the decay would lose precision
        parts.append(decay[: len(part)] * (parts[-1][-1] + share * (part / decay[: len(part)]).cumsum(0)))
    return torch.cat(parts[1:])


def in_si_units(outputs: Tensor) -> Tensor:
    scale = torch.cat([ERROR_UNITS, torch.ones(SIGMAS)])
    return outputs * scale + torch.tensor([0.0] * TARGETS + [math.log(UNIT)] * SIGMAS)


def _leg_columns(variant: str) -> tuple[Tensor, Tensor]:
    """The features that the slip encoder reads for each leg in turn, and the signs that mirror the left ones."""
    own = [name for name in SLIP_NAMES if (name == "slip_level") == (variant == "slip_level")]
    trunk = []
    if variant != "raw_velocity":
        own += ["contact", "position_x", "position_y", "position_z"]
        trunk = [f"{name}_{axis}" for name in ("velocity", "acceleration", "velocity_update") for axis in "xyz"]
    chosen = [
        (name, side) for leg, side in zip(LEGS, LEFT, strict=True) for name in (*(f"{leg}_{n}" for n in own), *trunk)
    ]
    signs = [-side if name.endswith("_y") else 1.0 for name, side in chosen]
    return torch.tensor([FEATURES.index(name) for name, _ in chosen]), torch.tensor(signs)


class AttenNC(Compensator):
    """Every leg runs the same slip encoder, so what one learns serves all, whatever the gait."""

    def __init__(self, variant: str = "attennc") -> None:
        super().__init__(variant, [(HISTORY - 1) * FILTER_LATENT, FILTER_LATENT, 4 * LEG_LATENT, DECODER])
        self._leg_columns, self._leg_signs = _leg_columns(variant)
        self.filter_encoder = Recurrent(len(FILTER_FEATURES), FILTER_LATENT)
        self.slip_encoder = Recurrent(len(self._leg_columns) // 4, LEG_LATENT)
        query_size = {"no_slip": FILTER_LATENT, "raw_velocity": len(self._leg_columns)}.get(variant, 4 * LEG_LATENT)
        self.attention = Attention(query_size)
        fused = query_size + FILTER_LATENT + (variant != "concat") * HEADS * FILTER_LATENT
        self.fuse = nn.Sequential(Gated(fused, FUSED), Dense(FUSED, ERROR_LATENT))
        self.decoder = Decoder(ERROR_LATENT, HEAD)
        # Much of the velocity error is linear in the filter's recent updates, which gates would only distort.
        self.linear = Dense(len(FILTER_FEATURES), HEAD)
        nn.init.zeros_(self.linear.weight)

    def streams(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The inputs of the two encoders. The slip encoder's has four rows for each of x's."""
        *steps, batch, _ = map(int, x.shape)
        legs = x.index_select(-1, self._leg_columns) * self._leg_signs
        return x[..., : len(FILTER_FEATURES)], legs.reshape(*steps, 4 * batch, -1)

    def predict(self, x: Tensor, memory: Sequence[Tensor]) -> Prediction:
        past, filter_state, slip_state, decoder_state = memory
        (filter_input, slip_input), rows = self.streams(x), list(map(int, x.shape[:-1]))
        query = latent = self.filter_encoder(filter_input, filter_state)
        if self.variant == "raw_velocity":
            query = slip_input.reshape(*rows, -1)
        elif self.variant != "no_slip":
            query = self.slip_encoder(slip_input, slip_state.reshape(-1, LEG_LATENT)).reshape(*rows, -1)
            slip_state = _last(query)
        history = _extended(past, latent)
        parts, weights = [query, latent], torch.zeros(HEADS, HISTORY)
        if self.variant != "concat":
            attended, weights = self.attention(query, history)
            parts.append(attended)
        error_latent = self.fuse(torch.cat(parts, -1))
        outputs, hidden = self.decoder(error_latent, decoder_state)
        next_memory = [_newest(history, HISTORY - 1), _last(latent), slip_state, _last(hidden)]
        return outputs + self.linear(filter_input), next_memory, weights, error_latent


class InNKF(Compensator):
    """A temporal convolutional network over 1.3 s of the filter's history, with no slip context."""

    DILATIONS, CHANNELS = (1, 2, 4, 8, 16, 32), 96

    def __init__(self) -> None:
        super().__init__("innkf", [dilation * self.CHANNELS for dilation in self.DILATIONS])
        self.embed, self.head = (
            Dense(len(FILTER_FEATURES), self.CHANNELS),
            Dense(self.CHANNELS, HEAD),
        )
        self.layers = nn.ModuleList(Dense(2 * self.CHANNELS, self.CHANNELS) for _ in self.DILATIONS)

    def predict(self, x: Tensor, memory: Sequence[Tensor]) -> Prediction:
        x, next_memory = self.embed(x[..., : len(FILTER_FEATURES)]), []
        for layer, dilation, past in zip(self.layers, self.DILATIONS, memory, strict=True):
            history = _extended(past, x)
            next_memory.append(_newest(history, dilation))
            x = x + layer(torch.cat([history[:-dilation], x], -1)).relu()
        return self.head(x), next_memory, torch.zeros(HEADS, HISTORY), x


def _last(sequence: Tensor) -> Tensor:
    return sequence[-1] if sequence.ndim == 3 else sequence


def _extended(past: Tensor, sequence: Tensor) -> Tensor:
    """The frames kept in a flat memory, followed by the new ones."""
    size = int(sequence.shape[-1])
    past = past.reshape(len(past), -1, size).transpose(0, 1) if sequence.ndim == 3 else past.reshape(-1, size)
    return torch.cat([past, sequence])


def _newest(history: Tensor, count: int) -> Tensor:
    return history[-count:].transpose(0, 1).flatten(1) if history.ndim == 3 else history[-count:].reshape(1, -1)


def make_network(variant: str) -> Compensator:
    return InNKF() if variant == "innkf" else AttenNC(variant)


def blank_memory(net: Compensator, batch: int) -> list[Tensor]:
    return [torch.zeros(batch, size) for size in net.memory_sizes]
