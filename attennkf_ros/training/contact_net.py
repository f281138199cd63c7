"""The contact estimator: a small CNN over each leg's last 160 ms, then a layer that sees all four legs.

It says which feet are down, and how fast each sole is about to slide and sink, by which the filter trusts it.
"""

import numpy as np
import torch
from torch import Tensor, nn

from attennkf_ros.core.arrays import Array
from attennkf_ros.core.filter.contact import WIDTH, WINDOW
from attennkf_ros.training.loop import Checkpoint, optimise

BATCH = 1024
LEARNING_RATE = 4e-3  # as for AttenNC
SLIP_WEIGHT, SWING_WEIGHT, LEAST_SLIP_M_S = 1.0, 0.1, 0.005


class ContactNet(nn.Module):
    """Both convolutions have stride equal to kernel, so each is a reshape and one matrix product."""

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(WIDTH))
        self.register_buffer("spread", torch.ones(WIDTH))
        self.short, self.long = nn.Linear(4 * WIDTH, 24), nn.Linear(WINDOW // 4 * 24, 32)
        self.legs, self.head = nn.Linear(4 * 32, 96), nn.Linear(96, 4)
        self.slip = nn.Linear(96, 8)

    def forward(self, window: Tensor) -> tuple[Tensor, Tensor]:
        """Each foot's logit; and the speeds of sliding, then of sinking."""
        # Normalising the weights, not the input, lets the export fold it away.
        weight = self.short.weight / self.get_buffer("spread").repeat(4)
        bias = self.short.bias - (weight * self.get_buffer("mean").repeat(4)).sum(1)
        x = nn.functional.linear(window.reshape(-1, 4 * WIDTH), weight, bias).relu()
        x = self.long(x.reshape(-1, self.long.in_features)).relu()
        x = self.legs(x.reshape(-1, self.legs.in_features)).relu()
        return self.head(x), self.slip(x).sigmoid()


def train_contact(windows: Array, labels: Array, steps: int, seed: int, checkpoint: Checkpoint) -> ContactNet:
    torch.manual_seed(seed)
    net, x, y = ContactNet(), torch.from_numpy(windows), torch.from_numpy(labels)
    some = x[:: max(len(x) // 20_000, 1)].float().reshape(-1, WIDTH)
    net.get_buffer("mean").copy_(some.mean(0))
    net.get_buffer("spread").copy_(some.std(0))

    def loss() -> Tensor:
        pick = torch.randint(len(x), (BATCH,))
        # Shift and stretch each window, so that no posture or gait of the simulator is learned by heart.
        window = x[pick].float() * (1 + 0.1 * torch.randn(BATCH, 1, 1, WIDTH))
        window = window + 0.15 * net.get_buffer("spread") * torch.randn(BATCH, 1, 1, WIDTH)
        (logit, expected), down, speeds = net(window), y[pick, :4], y[pick, 4:]
        expected = expected + LEAST_SLIP_M_S
        negative_log_likelihood = (
            expected.log() + (speeds + LEAST_SLIP_M_S) / expected
        )  # of an exponential distribution
        weight = down.repeat(1, 2).clamp(min=SWING_WEIGHT)
        return (
            nn.functional.binary_cross_entropy_with_logits(logit, down)
            + SLIP_WEIGHT * (weight * negative_log_likelihood).mean()
        )

    optimise(net, loss, steps, checkpoint.named("contact"), LEARNING_RATE)
    return net


def agreement(net: ContactNet, windows: Array, labels: Array) -> float:
    with torch.no_grad():
        return float(np.mean((net(torch.from_numpy(windows).float())[0] > 0).numpy() == labels[:, :4]))
