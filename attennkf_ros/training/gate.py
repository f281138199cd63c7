"""The streaming model that ships: a compensator, and the gate that fades it where it cannot be trusted."""

import numpy as np
import torch
from torch import Tensor, nn

from attennkf_ros.compensator.features import RATE_HZ, WIDTH
from attennkf_ros.evaluation.metrics import CHI2_95_3D
from attennkf_ros.jit import Array
from attennkf_ros.training.data import SPAN, TARGETS
from attennkf_ros.training.networks import SIGMAS, UNIT, Compensator, blank_memory
from attennkf_ros.training.stages import ERROR_UNITS

MEMORY_S = 1.0  # over which the input's character is judged
FAMILIAR_QUANTILE = 0.99
HALF_FADE = 1.5  # times the familiar limit
STEEPNESS = 8.0
# Horizontal drift is the part that carries over worst to other robots. It is half applied when its recent mean is
# this many predicted standard deviations; then under 1 % of validation runs end up worse in the horizontal.
SIGNIFICANCE = 3.0
POWER_OFFSET = 1.2  # restores the 1, and keeps the logarithm of a silent feature finite


class Gated(nn.Module):
    """Two doubts fade the correction: input unlike the training data, and a large predicted sigma.

    Unlikeness is the Mahalanobis distance of each feature's recent log power. Horizontal drift is also held
    back while it is small beside its sigma.
    """

    def __init__(self, net: Compensator) -> None:
        super().__init__()
        self.net = net
        self.whiten = nn.Linear(WIDTH, WIDTH).requires_grad_(False)
        self.register_buffer("log_limits", torch.zeros(2))
        self.register_buffer("sigma_scale", torch.full((SIGMAS,), UNIT))
        self.memory_sizes = [*net.memory_sizes, WIDTH, 2]

    @staticmethod
    def follow_power(power: Tensor, x: Tensor) -> Tensor:
        """Kept as the difference from 1, so that zero memory means typical input."""
        share = 1 / (MEMORY_S * RATE_HZ)
        return power * (1 - share) + (x * x - 1) * share

    def doubts(self, power: Tensor, log_sigma: Tensor) -> Tensor:
        whitened = self.whiten((power + POWER_OFFSET).log())
        unlikeness = (whitened * whitened).mean(-1, keepdim=True).log()
        return torch.cat([unlikeness, log_sigma[..., 3:].mean(-1, keepdim=True)], -1)

    def confidence(self, doubts: Tensor) -> Tensor:
        return (STEEPNESS * (self.get_buffer("log_limits") - doubts)).sigmoid().prod(-1, keepdim=True)

    def forward(self, frame: Tensor, memory: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """One frame in; the residual in SI units, the next memory and the attention out."""
        *parts, power, mean_drift = memory.split(self.memory_sizes, -1)
        x = self.net.normalised(frame)
        outputs, parts, attention, _ = self.net(x, parts)
        tilt, velocity, velocity_z, drift, drift_z, log_sigma = outputs.split([2, 2, 1, 2, 1, SIGMAS], -1)
        mean_drift = mean_drift + (drift - mean_drift) / (MEMORY_S * RATE_HZ)
        scale = log_sigma.exp()
        variance = scale[:, 3:4] * scale[:, 4:5] * (2 * SIGNIFICANCE**2)  # a Laplace variance is 2 scale^2
        significance = (mean_drift * mean_drift).sum(-1, keepdim=True) / variance
        withheld = 1 / (1 + significance * significance)
        # The velocity loses the same mean as the drift, so that the twist still integrates to the pose.
        errors = torch.cat([tilt, velocity - withheld * mean_drift, velocity_z, drift - withheld * drift, drift_z], -1)
        power = self.follow_power(power, x)
        confidence = self.confidence(self.doubts(power, log_sigma))
        sigma = (scale * self.get_buffer("sigma_scale")).clamp(max=2.0)
        residual = torch.cat([(errors * ERROR_UNITS * confidence).clamp(-2.0, 2.0), sigma, confidence], -1)
        return residual, torch.cat([*parts, power, mean_drift], -1), attention

    @torch.no_grad()
    def observe(self, example: Array) -> tuple[Tensor, Tensor]:
        """The outputs and the running power over a whole sequence."""
        x = self.net.normalised(torch.from_numpy(example[:, :WIDTH]))
        memory, outputs = blank_memory(self.net, 1), []
        for chunk in x[None].split(250, 1):
            output, memory, _, _ = self.net(chunk, memory)
            outputs.append(output[0])
        powers, power = [], np.zeros(WIDTH, "f4")
        for frame in x.numpy():
            power = self.follow_power(power, frame)  # type: ignore[arg-type, assignment]
            powers.append(power)
        return torch.cat(outputs), torch.from_numpy(np.array(powers))

    @torch.no_grad()
    def learn_familiar(self, familiar: list[Array]) -> None:
        outputs, powers = (torch.cat(part) for part in zip(*map(self.observe, familiar), strict=True))
        log_power = (powers + POWER_OFFSET).log()
        variances, axes = torch.linalg.eigh(torch.cov(log_power.T.double()))
        self.whiten.weight.copy_((axes / (variances + 0.01).sqrt()).T)
        self.whiten.bias.copy_(-self.whiten.weight @ log_power.mean(0))
        self.get_buffer("log_limits").copy_(self._limits(powers, outputs))

    @torch.no_grad()
    def shift_familiar(self, familiar: list[Array]) -> None:
        """Centre on new data. Minutes of it cannot tell how far input may vary, so that is kept."""
        outputs, powers = (torch.cat(part) for part in zip(*map(self.observe, familiar), strict=True))
        self.whiten.bias.copy_(-self.whiten.weight @ (powers + POWER_OFFSET).log().mean(0))
        self.get_buffer("log_limits").clamp_(min=self._limits(powers, outputs))

    def _limits(self, powers: Tensor, outputs: Tensor) -> Tensor:
        return self.doubts(powers, outputs[:, TARGETS:]).quantile(FAMILIAR_QUANTILE, dim=0) + np.log(HALF_FADE)

    @torch.no_grad()
    def scale_sigmas(self, held_out: list[Array]) -> None:
        """Make the 95 % bound true on data not trained on."""
        outputs = torch.cat([self.observe(example)[0] for example in held_out])
        errors = torch.from_numpy(np.concatenate(held_out)[:, WIDTH:SPAN]) / ERROR_UNITS
        misses = (outputs[:, 2:5] - errors[:, 2:5]) / outputs[:, TARGETS : TARGETS + 3].exp()
        # The margin covers the error's variation within a frame, which the targets average away.
        scale = 1.15 * (misses.square().sum(-1).quantile(0.95) / CHI2_95_3D).sqrt()
        self.get_buffer("sigma_scale").fill_(float(scale) * UNIT)
