"""AttenNC, its ablations, and InNKF's compensator.

Each maps features and a memory to outputs and the next memory. The same code trains on chunks shaped
(batch, time, feature), and streams one frame shaped (1, feature), which exports with few operators.
"""

import torch
from torch import Tensor, nn

from attennkf_ros.compensator.features import FEATURES, FILTER_FEATURES, WIDTH
from attennkf_ros.training.data import TARGETS

VARIANTS = {
    "attennc": "AttenNC",
    "concat": "concatenation instead of cross-attention",
    "no_slip": "self-attention without slip",
    "end_to_end": "end to end instead of in stages",
    "raw_velocity": "raw foot velocity instead of a slip encoder",
    "slip_level": "slip level instead of foot velocity",
    "innkf": "InNKF",
}
FILTER_LATENT, SLIP_LATENT, ERROR_LATENT, DECODER = 64, 48, 48, 64
HISTORY, HEADS = 16, 2
SIGMAS = 6
UNIT = 0.03  # m/s; errors are handled in this unit so that they are of order one
TILT_UNIT = 0.01  # rad


def _run_gru(gru: nn.GRU, x: Tensor, state: Tensor | None) -> Tensor:
    if x.ndim == 3 or state is None:
        return gru(x, None if state is None else state[None].contiguous())[0]
    # One frame: a single matrix product, with none of the reshaping that ONNX's GRU operator needs.
    size = gru.hidden_size
    (w_x, n_x), (w_h, n_h), (b_x, nb_x), (b_h, nb_h) = (p.split([2 * size, size]) for p in gru.parameters())
    rows = (w_x, w_h), (n_x, torch.zeros_like(n_h)), (torch.zeros_like(n_x), n_h)
    weight, bias = torch.cat([torch.cat(row, 1) for row in rows]), torch.cat([b_x + b_h, nb_x, nb_h])
    gates, from_x, from_state = nn.functional.linear(torch.cat([x, state], 1), weight, bias).split(
        [2 * size, size, size], 1
    )
    reset, keep = gates.sigmoid().split([size, size], 1)
    new = (from_x + reset * from_state).tanh()
    return new + keep * (state - new)


class Recurrent(nn.Module):
    """A dense layer, then a GRU."""

    def __init__(self, inputs: int, size: int) -> None:
        super().__init__()
        self.dense, self.gru = nn.Linear(inputs, size), nn.GRU(size, size, batch_first=True)

    def forward(self, x: Tensor, state: Tensor | None = None) -> Tensor:
        return _run_gru(self.gru, self.dense(x).relu(), state)


class Decoder(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.gru, self.head = nn.GRU(inputs, DECODER, batch_first=True), nn.Linear(DECODER + inputs, outputs)

    def forward(self, latent: Tensor, state: Tensor | None = None) -> tuple[Tensor, Tensor]:
        hidden = _run_gru(self.gru, latent, state)
        return self.head(torch.cat([hidden, latent], -1)), hidden


class Attention(nn.Module):
    """Each query attends to the last HISTORY filter latents, with a learned preference for each lag."""

    def __init__(self, query_size: int) -> None:
        super().__init__()
        self.query = nn.Linear(query_size, HEADS * FILTER_LATENT)  # the key projection is folded into this
        self.lag_bias = nn.Parameter(torch.linspace(-1, 0, HISTORY).repeat(HEADS, 1))

    def forward(self, query: Tensor, history: Tensor) -> tuple[Tensor, Tensor]:
        """What was attended to, and each head's weights."""
        *batch, steps, _ = map(int, query.shape)
        scores = self.query(query).reshape(*batch, steps * HEADS, -1) @ history.transpose(-1, -2)
        bias: Tensor = self.lag_bias
        if steps > 1:
            lag = torch.arange(steps + HISTORY - 1) - torch.arange(steps)[:, None]
            bias = bias[:, lag.clamp(0, HISTORY - 1)].masked_fill((lag < 0) | (lag >= HISTORY), -1e4)
            bias = bias.transpose(0, 1).reshape(steps * HEADS, -1)
        weights = (scores + bias).softmax(-1)
        return (weights @ history).reshape(*batch, steps, -1), weights


class Compensator(nn.Module):
    """Outputs, in UNIT and TILT_UNIT: the TARGETS errors, then log sigma of velocity and of drift."""

    memory_sizes: list[int]

    def __init__(self, variant: str) -> None:
        super().__init__()
        self.variant = variant
        self.register_buffer("mean", torch.zeros(WIDTH))
        self.register_buffer("spread", torch.ones(WIDTH))

    def normalised(self, frames: Tensor) -> Tensor:
        return ((frames - self.get_buffer("mean")) / self.get_buffer("spread")).clamp(-8, 8)


class AttenNC(Compensator):
    def __init__(self, variant: str = "attennc") -> None:
        super().__init__(variant)
        slip = range(len(FILTER_FEATURES), WIDTH)
        columns = [i for i in slip if FEATURES[i].endswith("slip_level") == (variant == "slip_level")]
        self.register_buffer("slip_columns", torch.tensor(columns))
        self.filter_encoder = Recurrent(len(FILTER_FEATURES), FILTER_LATENT)
        self.slip_encoder = Recurrent(len(columns), SLIP_LATENT)
        query_size = {"no_slip": FILTER_LATENT, "raw_velocity": len(columns)}.get(variant, SLIP_LATENT)
        self.attention = Attention(query_size)
        fused = query_size + FILTER_LATENT + (variant != "concat") * HEADS * FILTER_LATENT
        self.fuse = nn.Sequential(nn.Linear(fused, 96), nn.ReLU(), nn.Linear(96, ERROR_LATENT))
        self.decoder = Decoder(ERROR_LATENT, TARGETS + SIGMAS)
        # Much of the velocity error is linear in the filter's recent updates, which gates would only distort.
        self.linear = nn.Linear(len(FILTER_FEATURES), TARGETS + SIGMAS, bias=False)
        nn.init.zeros_(self.linear.weight)
        self.memory_sizes = [(HISTORY - 1) * FILTER_LATENT, FILTER_LATENT, SLIP_LATENT, DECODER]

    def streams(self, x: Tensor) -> tuple[Tensor, Tensor]:
        return x[..., : len(FILTER_FEATURES)], x.index_select(-1, self.get_buffer("slip_columns"))

    def forward(self, x: Tensor, memory: list[Tensor]) -> tuple[Tensor, list[Tensor], Tensor, Tensor]:
        """Returns the outputs, the next memory, the attention weights and the error latent."""
        past, filter_state, slip_state, decoder_state = memory
        filter_input, slip_input = self.streams(x)
        latent = self.filter_encoder(filter_input, filter_state)
        if self.variant in ("no_slip", "raw_velocity"):
            query = latent if self.variant == "no_slip" else slip_input
        else:
            query = self.slip_encoder(slip_input, slip_state)
            slip_state = _last(query)
        history = _extended(past, latent)
        parts, weights = [query, latent], torch.zeros(HEADS, HISTORY)
        if self.variant != "concat":
            attended, weights = self.attention(query, history)
            parts.append(attended)
        error_latent = self.fuse(torch.cat(parts, -1))
        outputs, hidden = self.decoder(error_latent, decoder_state)
        memory = [_newest(history, HISTORY - 1), _last(latent), slip_state, _last(hidden)]
        return outputs + self.linear(filter_input), memory, weights, error_latent


class InNKF(Compensator):
    """A temporal convolutional network over 1.3 s of the filter's history, with no slip context."""

    DILATIONS, CHANNELS = (1, 2, 4, 8, 16, 32), 96

    def __init__(self) -> None:
        super().__init__("innkf")
        self.embed, self.head = (
            nn.Linear(len(FILTER_FEATURES), self.CHANNELS),
            nn.Linear(self.CHANNELS, TARGETS + SIGMAS),
        )
        self.layers = nn.ModuleList(nn.Linear(2 * self.CHANNELS, self.CHANNELS) for _ in self.DILATIONS)
        self.memory_sizes = [dilation * self.CHANNELS for dilation in self.DILATIONS]

    def forward(self, x: Tensor, memory: list[Tensor]) -> tuple[Tensor, list[Tensor], Tensor, Tensor]:
        x, next_memory = self.embed(x[..., : len(FILTER_FEATURES)]), []
        for layer, dilation, past in zip(self.layers, self.DILATIONS, memory, strict=True):
            history = _extended(past, x)
            next_memory.append(_newest(history, dilation))
            x = x + layer(torch.cat([history[..., :-dilation, :], x], -1)).relu()
        return self.head(x), next_memory, torch.zeros(HEADS, HISTORY), x


def _last(sequence: Tensor) -> Tensor:
    return sequence[:, -1] if sequence.ndim == 3 else sequence


def _extended(past: Tensor, sequence: Tensor) -> Tensor:
    """The frames kept in a flat memory, followed by the new ones."""
    *batch, _, size = map(int, sequence.shape)
    return torch.cat([past.reshape(*batch, -1, size), sequence], -2)


def _newest(history: Tensor, count: int) -> Tensor:
    return history[..., -count:, :].reshape(len(history) if history.ndim == 3 else 1, -1)


def make_network(variant: str) -> Compensator:
    return InNKF() if variant == "innkf" else AttenNC(variant)


def blank_memory(net: Compensator, batch: int) -> list[Tensor]:
    return [torch.zeros(batch, size) for size in net.memory_sizes]
