"""What a compensator is trained to minimise. Tensors are shaped (time, sequence, ...)."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from attennkf_ros.core.arrays import Array
from attennkf_ros.core.compensator import answer
from attennkf_ros.core.compensator.features import FEATURES, RATE_HZ, WIDTH
from attennkf_ros.core.maths.kinematics import LEGS
from attennkf_ros.training.data import SLIPS, SPAN

CHUNK = 192  # frames: about the time that a robot takes for the 2 m of RE_pos
DRIFT_WINDOWS = {12: 0.1, 48: 0.4, CHUNK: 1.0}  # frames, and weight
# The extra charge for making a sequence's velocity, horizontal drift and vertical drift worse than the filter's.
HARM = torch.tensor([1.0, 0.5, 2.0])
USUAL_M_S = torch.tensor([0.03, 0.015, 0.008])  # of those three errors
IMPORTANCE = torch.tensor([1 / 0.03, 1 / 0.015, 1 / 0.015])
VERTICAL_SHARE, SIGMA_WEIGHT, FOOT_ERROR_WEIGHT, SLIP_WEIGHT = 0.7, 0.3, 2.0, 0.5
SLIDING_M_S = 0.02  # the sole's speed at which the slip level is a half
FOOT_ERROR_M_S, LEAST_FOOT_ERROR_M_S = 0.05, 0.005
VELOCITY, DRIFT = slice(answer.VELOCITY, answer.DRIFT), slice(answer.DRIFT, answer.VELOCITY_SIGMA)
_SHARES = [FEATURES.index(f"{leg}_key_share") for leg in LEGS]
_HYPOTHESES = torch.tensor([[FEATURES.index(f"{leg}_hypothesis_{axis}") for axis in "xy"] for leg in LEGS])
_ORIGIN = [FEATURES.index(f"drift_origin_{axis}") for axis in "xy"]
_TO_HEADING = torch.tensor([[FEATURES.index(f"to_heading_{row}_{axis}") for axis in "xy"] for row in "xy"])


class Chunk(NamedTuple):
    rows: Tensor  # of examples
    importance: Tensor  # of each sequence's three errors

    @property
    def errors(self) -> Tensor:
        return self.rows[..., WIDTH:SLIPS].clamp(-answer.MAX_OUTPUT, answer.MAX_OUTPUT)

    @property
    def weight(self) -> Tensor:
        return self.rows[..., SPAN:] * RATE_HZ


def _length(vectors: Tensor) -> Tensor:
    return (vectors.square().sum(-1) + 2e-7).sqrt()


def _sizes(errors: Tensor, frames: int) -> Tensor:
    """Each sequence's mean velocity error, and its horizontal and vertical drift over windows of this many frames."""
    drift = errors[: len(errors) // frames * frames, :, DRIFT].unflatten(0, (-1, frames)).mean(1)
    lengths = _length(errors[..., VELOCITY]), _length(drift[..., :2]), _length(drift[..., 2:])
    return torch.stack([length.mean(0) for length in lengths], -1)


def importance_of(example: Array) -> Tensor:
    """Errors count by the root of a walk's own, so that a walk on ice does not drown the harm done to a good one."""
    chunk = Chunk(torch.tensor(example[:, None]), torch.empty(0))
    return IMPORTANCE / (_sizes(chunk.errors * chunk.weight, CHUNK)[0] / USUAL_M_S + 0.3).sqrt()


def state_loss(predicted: Tensor, chunk: Chunk) -> Tensor:
    """Lengths, not squares, as the metrics are. Drift is judged over windows: only its sum matters."""
    misses = (predicted[..., : answer.VELOCITY_SIGMA] - chunk.errors) * chunk.weight
    whole = _sizes(misses, CHUNK)
    windows = sum(weight * _sizes(misses, frames) for frames, weight in DRIFT_WINDOWS.items())
    shares = torch.tensor([1 / sum(DRIFT_WINDOWS.values()), 1.0, VERTICAL_SHARE])
    harm = HARM * (whole - _sizes(chunk.errors * chunk.weight, CHUNK)).relu()
    loss = (chunk.importance * (shares * windows + harm)).sum(-1).mean()

    drift = misses[..., DRIFT].mean(0, keepdim=True).expand(len(misses), -1, -1)
    sizes = torch.cat([misses[..., VELOCITY], drift], -1).detach().abs() + 3e-4
    log_sigma = predicted[..., answer.VELOCITY_SIGMA : answer.GAIN]
    # Laplace likelihood: slip is heavy-tailed. `calibrate_sigmas` turns its scales into sigmas.
    return loss + SIGMA_WEIGHT * ((log_sigma + sizes * (-log_sigma).exp()) * chunk.weight).mean()


def foot_loss(predicted: Tensor, log_foot_error: Tensor, chunk: Chunk) -> Tensor:
    """Each foot's slip level, and the error of its hypothesis. The latter teaches every key, not just those in use."""
    rows = chunk.rows
    weight, sliding_m_s = rows[..., _SHARES] * chunk.weight, rows[..., SLIPS:SPAN]
    true = rows[..., _ORIGIN] + (rows[..., _TO_HEADING] * chunk.errors[..., None, answer.DRIFT :][..., :2]).sum(-1)
    error = (_length(rows[..., _HYPOTHESES] - true[..., None, :]) + LEAST_FOOT_ERROR_M_S) / FOOT_ERROR_M_S
    loss = FOOT_ERROR_WEIGHT * ((log_foot_error + error * (-log_foot_error).exp()) * weight).mean()
    level = sliding_m_s**4 / (sliding_m_s**4 + SLIDING_M_S**4)
    known = weight * (sliding_m_s >= 0)
    return loss + SLIP_WEIGHT * nn.functional.binary_cross_entropy(predicted[..., answer.SLIP :], level, known)
