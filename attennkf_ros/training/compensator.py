"""What every compensator shares: its inputs' scaling, its memory, and the form of its answer.

Tensors have one row for each frame of each sequence, by time and then by sequence. So the same code trains on chunks,
and streams single frames as matrices of one row, which export with few operators.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from attennkf_ros.networks.models import COMPENSATOR_MODEL

CLIP = 8.0  # of a normalised feature
UNIT_M_S = 0.03  # a usual error, in which outputs are of order one


class Prediction(NamedTuple):
    errors: Tensor  # as core/compensator/answer.py lays them out
    memory: list[Tensor]
    attention: Tensor
    latent: Tensor  # of the error, which stage 2 teaches
    log_foot_error: Tensor | None = None  # how far off each foot's hypothesis is expected to be


class Compensator(nn.Module):
    settles = True  # whether the position is revised in hindsight

    def __init__(self, features: Sequence[str], memory_shapes: Sequence[tuple[int, int, int]]) -> None:
        """`features` are those that it asks the estimator for. Each memory has frames, rows in a frame, and a width."""
        super().__init__()
        self.features, self.memory_shapes = list(features), list(memory_shapes)
        self.frame_columns = torch.from_numpy(COMPENSATOR_MODEL.columns(features))
        self.register_buffer("mean", torch.zeros(len(features)))
        self.register_buffer("spread", torch.ones(len(features)))
        self.register_buffer("log_sigma_scale", torch.zeros(1))  # makes the sigmas true on data not trained on

    def description(self) -> dict[str, Any]:
        """The architecture, for the model's file."""
        raise NotImplementedError

    def columns_of(self, names: Sequence[str]) -> Tensor:
        """Where these are among its own features."""
        return torch.tensor([self.features.index(name) for name in names])

    def own(self, frames: Tensor) -> Tensor:
        """Its features, from frames that begin with all the estimator's."""
        return frames.index_select(-1, self.frame_columns)

    def normalised(self, frames: Tensor) -> Tensor:
        return ((frames - self.get_buffer("mean")) / self.get_buffer("spread")).clamp(-CLIP, CLIP)

    def blank_memory(self, batch: int) -> list[Tensor]:
        return [torch.zeros(frames * batch * rows, width) for frames, rows, width in self.memory_shapes]

    def forgotten(self, memory: Sequence[Tensor], keep: Tensor) -> list[Tensor]:
        """The memory with no gradient, and cleared for each sequence whose `keep` is zero."""
        return [
            (part.detach().reshape(frames, len(keep), -1) * keep[:, None]).view_as(part)
            for part, (frames, _, _) in zip(memory, self.memory_shapes, strict=True)
        ]

    def forward(self, frames: Tensor, memory: Sequence[Tensor], batch: int) -> Prediction:
        raise NotImplementedError

    def exported_memory(self) -> list[Tensor]:
        return self.blank_memory(1)

    def exported(self, frame: Tensor, memory: Sequence[Tensor]) -> tuple[dict[str, Tensor], list[Tensor]]:
        """The outputs of its ONNX graph, by name, and the next memory."""
        predicted = self(frame[None], memory, 1)
        return {"errors": predicted.errors, "attention": predicted.attention}, predicted.memory


def gathered(frames: Tensor, columns: Tensor) -> Tensor:
    """For each frame, or for a single one that is a vector, one row for each row of `columns`."""
    if frames.ndim == 1:
        return frames[columns]
    return frames.index_select(1, columns.flatten()).view(-1, columns.shape[1])


def repeated(rows: Tensor, times: int) -> Tensor:
    """Each row several times over. A single row is left to broadcasting."""
    return rows if len(rows) == 1 else rows.repeat_interleave(times, 0)


def linear(x: Tensor, layer: nn.Linear, scale: Tensor, offset: Tensor, rows: Tensor | None = None) -> Tensor:
    """offset + scale * layer(x)[:, rows]. It is done to the weights, so the export folds it away."""
    weight, bias = (layer.weight, layer.bias) if rows is None else (layer.weight[rows], layer.bias[rows])
    return nn.functional.linear(x, weight * scale[:, None], bias * scale + offset)
