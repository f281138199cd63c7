"""The networks that AttenNC is compared with, built from its parts."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from attennkf_ros.core.compensator.features import FEATURES, FILTER_FEATURES
from attennkf_ros.training.architecture import POSTURE, Architecture
from attennkf_ros.training.fast_layers import Dense
from attennkf_ros.training.layers import extended, newest
from attennkf_ros.training.networks import HEAD, AttenNC, Compensator, Prediction

WEIGHTS_SHAPE = Architecture.heads, Architecture.history  # a network with no attention reports zeros


class Concatenation(AttenNC):
    """The two latents side by side, with no cross-attention."""

    def context_size(self) -> int:
        return self.architecture.filter_latent

    def context(self, query: Tensor, latent: Tensor, history: Tensor) -> tuple[list[Tensor], Tensor]:
        return [latent], torch.zeros(WEIGHTS_SHAPE)


class SelfAttention(AttenNC):
    """The filter's latent is the query, so slip is not seen."""

    def query_size(self) -> int:
        return self.architecture.filter_latent

    def query(self, latent: Tensor, slip_input: Tensor, slip_state: Tensor) -> tuple[Tensor, Tensor]:
        return latent, slip_state


class RawVelocity(AttenNC):
    """The feet's velocities are the query, with no slip encoder."""

    def __init__(self) -> None:
        velocities = tuple(name for name in Architecture.leg_inputs if name not in POSTURE)
        super().__init__(Architecture(leg_inputs=velocities, trunk_inputs=()))

    def query_size(self) -> int:
        return 4 * len(self.architecture.leg_inputs)

    def query(self, latent: Tensor, slip_input: Tensor, slip_state: Tensor) -> tuple[Tensor, Tensor]:
        return slip_input.reshape(*map(int, latent.shape[:-1]), -1), slip_state


def on_slip_level() -> AttenNC:
    """The slip encoder reads the hand-made slip level, and no foot velocity."""
    return AttenNC(Architecture(leg_inputs=("slip_level", *POSTURE)))


class InNKF(Compensator):
    """A temporal convolutional network over 1.3 s of the filter's history, with no slip context."""

    DILATIONS, CHANNELS = (1, 2, 4, 8, 16, 32), 96

    def __init__(self) -> None:
        super().__init__(FEATURES, [dilation * self.CHANNELS for dilation in self.DILATIONS])
        self._filter_columns = self.columns_of(FILTER_FEATURES)
        self.embed, self.head = (
            Dense(len(FILTER_FEATURES), self.CHANNELS),
            Dense(self.CHANNELS, HEAD),
        )
        self.layers = nn.ModuleList(Dense(2 * self.CHANNELS, self.CHANNELS) for _ in self.DILATIONS)

    def description(self) -> dict[str, Any]:
        return {"filter_inputs": FILTER_FEATURES, "dilations": self.DILATIONS, "channels": self.CHANNELS}

    def predict(self, x: Tensor, memory: Sequence[Tensor]) -> Prediction:
        x, next_memory = self.embed(x.index_select(-1, self._filter_columns)), []
        for layer, dilation, past in zip(self.layers, self.DILATIONS, memory, strict=True):
            history = extended(past, x)
            next_memory.append(newest(history, dilation))
            x = x + layer(torch.cat([history[:-dilation], x], -1)).relu()
        return self.head(x), next_memory, torch.zeros(WEIGHTS_SHAPE), x
