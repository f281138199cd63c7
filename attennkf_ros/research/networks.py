"""The networks that AttenNC is compared with, built from its parts."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from attennkf_ros.core.compensator import answer, legacy_features
from attennkf_ros.core.compensator.features import FEATURES, TRUNK_MEANS
from attennkf_ros.core.compensator.hypotheses import TOKEN_VALUES
from attennkf_ros.core.maths.kinematics import LEGS
from attennkf_ros.training.architecture import Architecture
from attennkf_ros.training.attention import TOKENS
from attennkf_ros.training.compensator import UNIT_M_S, Compensator, Prediction, linear
from attennkf_ros.training.networks import AttenNC, Encoded

POSTURE = ("contact", "position_x", "position_y", "position_z")
FILTER_FEATURES = [
    *legacy_features.TRUNK_FEATURES,
    *TRUNK_MEANS,
    *(f"{leg}_{name}" for leg in LEGS for name in POSTURE),
]


def _xy(*names: str) -> tuple[str, ...]:
    return tuple(f"{name}_{axis}" for name in names for axis in "xy")


class Uniform(AttenNC):
    """Every stance foot weighs the same, but for its lag. The gain and the decoder are still learnt."""

    def queries(self, encoded: Encoded) -> Tensor:
        presence = self.architecture.key_size + TOKEN_VALUES.index("presence")
        return torch.eye(self.token_size)[presence].repeat(2 * len(encoded.slip), 1)


class FixedQuery(AttenNC):
    """The slip encoding is not the query, which is learnt but never changes."""

    def queries(self, encoded: Encoded) -> Tensor:
        return super().queries(encoded._replace(slip=0 * encoded.slip))


class NoHindsight(AttenNC):
    settles = False


class LiteralDecoder(AttenNC):
    """As in the paper: the encoders read vectors, and a decoder turns what was attended to into any correction."""

    free_axes = (1.0, 1.0, 1.0)

    def __init__(self) -> None:
        usual, motion = Architecture(), _xy("velocity", "acceleration", "velocity_update")
        legs = usual.leg_inputs + _xy("velocity", "trusted_velocity", "position")
        trunk = usual.trunk_inputs + motion + _xy("position_update", "recent_update", "older_update")
        super().__init__(Architecture(legs, trunk), FEATURES)

    def gains(self, judged: Tensor) -> Tensor:
        return 0 * super().gains(judged)


def on_slip_level() -> AttenNC:
    """The encoders read the hand-made slip level, and no other measure of a foot's motion."""
    return AttenNC(Architecture(leg_inputs=("slip_level", "key_share", "key_log_stance", "key_load")), FEATURES)


class InNKF(Compensator):
    """A temporal convolutional network over 1.3 s of the filter's history, with no slip context."""

    DILATIONS, CHANNELS = (1, 2, 4, 8, 16, 32), 96

    def __init__(self) -> None:
        super().__init__(FEATURES, [(dilation, 1, self.CHANNELS) for dilation in self.DILATIONS])
        self._filter_columns = self.columns_of(FILTER_FEATURES)
        self.embed = nn.Linear(len(FILTER_FEATURES), self.CHANNELS)
        self.layers = nn.ModuleList(nn.Linear(2 * self.CHANNELS, self.CHANNELS) for _ in self.DILATIONS)
        self.head = nn.Linear(self.CHANNELS, answer.CONFIDENCE)
        self.head.weight.data *= 0.1

    def description(self) -> dict[str, Any]:
        return {"filter_inputs": FILTER_FEATURES, "dilations": self.DILATIONS, "channels": self.CHANNELS}

    def forward(self, frames: Tensor, memory: Sequence[Tensor], batch: int) -> Prediction:
        x, next_memory = self.embed(self.normalised(frames).index_select(1, self._filter_columns)), []
        for layer, dilation, past in zip(self.layers, self.DILATIONS, memory, strict=True):
            history = torch.cat([past, x])
            next_memory.append(history[-dilation * batch :])
            x = x + layer(torch.cat([history[: -dilation * batch], x], 1)).relu()
        scale, offset = torch.zeros(2, answer.CONFIDENCE)
        scale[answer.VELOCITY : answer.VELOCITY_SIGMA], scale[answer.VELOCITY_SIGMA : answer.GAIN] = UNIT_M_S, 1.0
        offset[answer.VELOCITY_SIGMA : answer.GAIN] = math.log(UNIT_M_S) + self.get_buffer("log_sigma_scale")
        offset[answer.SLIP :] = answer.NO_SLIP_LEVEL
        return Prediction(linear(x, self.head, scale, offset), next_memory, 0 * x[:, : 2 * TOKENS], x)
