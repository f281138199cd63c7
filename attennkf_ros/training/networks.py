"""AttenNC, and what it shares with any compensator.

It maps features and a memory to outputs and the next memory. The same code trains on chunks shaped
(time, batch, feature), and streams one frame shaped (1, feature), which exports with few operators.
"""

import math
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import torch
from torch import Tensor, nn

from attennkf_ros.core.compensator.features import FEATURES, RATE_HZ
from attennkf_ros.core.compensator.gate import CLIP
from attennkf_ros.core.maths.kinematics import LEFT, LEGS
from attennkf_ros.networks.models import COMPENSATOR_MODEL
from attennkf_ros.training.architecture import Architecture
from attennkf_ros.training.data import TARGETS
from attennkf_ros.training.fast_layers import Dense
from attennkf_ros.training.layers import Attention, Decoder, Gated, Recurrent, affine, extended, last, newest

SIGMAS = 6
HEAD = TARGETS + SIGMAS + 2
PLANE_TIME_S = 1.5
UNIT = 0.03  # m/s; errors are handled in this unit so that they are of order one
ERROR_UNITS = torch.tensor([0.01] * 2 + [UNIT] * 6)  # tilt is in rad
Prediction = tuple[Tensor, list[Tensor], Tensor, Tensor]


class Compensator(nn.Module):
    """Outputs, in ERROR_UNITS: the TARGETS errors, then the log Laplace scales of velocity and of drift."""

    def __init__(self, features: Sequence[str], memory_sizes: list[int]) -> None:
        """`features` are those that it asks the estimator for, in its own order."""
        super().__init__()
        self.features, self.memory_sizes = list(features), [*memory_sizes, 1]
        self.frame_columns = torch.from_numpy(COMPENSATOR_MODEL.columns(features))
        self._gap = self.features.index("climb_gap_fast")
        self.register_buffer("mean", torch.zeros(len(features)))
        self.register_buffer("spread", torch.ones(len(features)))

    def description(self) -> dict[str, Any]:
        """The architecture, for the model's file."""
        raise NotImplementedError

    def columns_of(self, names: Sequence[str]) -> Tensor:
        """Where these are among its own features."""
        return torch.tensor([self.features.index(name) for name in names])

    def normalised(self, frames: Tensor) -> Tensor:
        """Its input, from frames of all the estimator's features."""
        return self.scaled(frames.index_select(-1, self.frame_columns))

    def scaled(self, own_features: Tensor) -> Tensor:
        return ((own_features - self.get_buffer("mean")) / self.get_buffer("spread")).clamp(-CLIP, CLIP)

    def predict(self, x: Tensor, memory: Sequence[Tensor]) -> Prediction:
        """The outputs and two more for `forward`, the next memory, the attention weights and the error latent."""
        raise NotImplementedError

    def forward(self, x: Tensor, memory: Sequence[Tensor], si_units: bool = False) -> Prediction:
        """Pull the predicted vertical drift, over seconds, towards what the plane of the feet shows.

        Slip shows the drift at once, but with a bias for each robot that would add up. The plane is slow and has
        almost none. The network says how far to trust it, and by how much it errs.
        """
        outputs, next_memory, weights, latent = self.predict(x, memory[:-1])
        spread, mean = (float(self.get_buffer(name)[self._gap]) / UNIT for name in ("spread", "mean"))

        def missed(outputs: Tensor, gap: Tensor, state: Tensor) -> Tensor:
            return _low_pass(gap * spread + mean - outputs[..., TARGETS - 1 : TARGETS], state)

        def pulled(outputs: Tensor, pull: Tensor) -> Tensor:
            others, drift_z, log_scales, _, plane_error = outputs.split([TARGETS - 1, 1, SIGMAS, 1, 1], -1)
            errors = torch.cat([others, drift_z + pull + 0.1 * plane_error, log_scales], -1)
            return in_si_units(errors) if si_units else errors

        miss = affine(missed, outputs, x[..., self._gap : self._gap + 1], memory[-1])
        trust = affine(lambda outputs: outputs[..., -2:-1] + 3, outputs).sigmoid()
        return affine(pulled, outputs, trust * miss), [*next_memory, last(miss)], weights, latent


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


class AttenNC(Compensator):
    """Every leg runs the same slip encoder, so what one learns serves all, whatever the gait."""

    def __init__(self, architecture: Architecture | None = None, features: Sequence[str] = FEATURES) -> None:
        self.architecture = sizes = architecture or Architecture()
        past_size = (sizes.history - 1) * sizes.filter_latent
        super().__init__(features, [past_size, sizes.filter_latent, 4 * sizes.leg_latent, sizes.decoder])
        self._filter_columns = self.columns_of(sizes.filter_inputs)
        legs = [[*(f"{leg}_{name}" for name in sizes.leg_inputs), *sizes.trunk_inputs] for leg in LEGS]
        self._leg_columns = self.columns_of([name for names in legs for name in names])
        self._leg_signs = torch.tensor(  # these mirror the left legs
            [-side if name.endswith("_y") else 1.0 for names, side in zip(legs, LEFT, strict=True) for name in names]
        )
        self.filter_encoder = Recurrent(len(sizes.filter_inputs), sizes.filter_latent)
        self.slip_encoder = Recurrent(len(legs[0]), sizes.leg_latent)
        self.attention = Attention(self.query_size(), sizes.filter_latent, sizes.heads, sizes.history)
        fused_inputs = self.query_size() + self.context_size()
        self.fuse = nn.Sequential(Gated(fused_inputs, sizes.fused), Dense(sizes.fused, sizes.error_latent))
        self.decoder = Decoder(sizes.error_latent, sizes.decoder, HEAD)
        # Much of the velocity error is linear in the filter's recent updates, which gates would only distort.
        self.linear = Dense(len(sizes.filter_inputs), HEAD)
        nn.init.zeros_(self.linear.weight)

    def description(self) -> dict[str, Any]:
        return asdict(self.architecture)

    def streams(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The inputs of the two encoders. The slip encoder's has four rows for each of x's."""
        *steps, batch, _ = map(int, x.shape)
        legs = x.index_select(-1, self._leg_columns) * self._leg_signs
        return x.index_select(-1, self._filter_columns), legs.reshape(*steps, 4 * batch, -1)

    def query_size(self) -> int:
        return 4 * self.architecture.leg_latent

    def query(self, latent: Tensor, slip_input: Tensor, slip_state: Tensor) -> tuple[Tensor, Tensor]:
        """The four legs' slip latents side by side, and the slip encoder's next state."""
        legs = self.slip_encoder(slip_input, slip_state.reshape(-1, self.architecture.leg_latent))
        query = legs.reshape(*map(int, latent.shape[:-1]), -1)
        return query, last(query)

    def context_size(self) -> int:
        return (1 + self.architecture.heads) * self.architecture.filter_latent

    def context(self, query: Tensor, latent: Tensor, history: Tensor) -> tuple[list[Tensor], Tensor]:
        """The filter's latent and what the query attends to in its history; and the attention weights."""
        attended, weights = self.attention(query, history)
        return [latent, attended], weights

    def predict(self, x: Tensor, memory: Sequence[Tensor]) -> Prediction:
        past, filter_state, slip_state, decoder_state = memory
        filter_input, slip_input = self.streams(x)
        latent = self.filter_encoder(filter_input, filter_state)
        query, slip_state = self.query(latent, slip_input, slip_state)
        history = extended(past, latent)
        context, weights = self.context(query, latent, history)
        error_latent = self.fuse(torch.cat([query, *context], -1))
        outputs, hidden = self.decoder(error_latent, decoder_state)
        next_memory = [newest(history, self.architecture.history - 1), last(latent), slip_state, last(hidden)]
        return outputs + self.linear(filter_input), next_memory, weights, error_latent


def blank_memory(net: Compensator, batch: int) -> list[Tensor]:
    return [torch.zeros(batch, size) for size in net.memory_sizes]
