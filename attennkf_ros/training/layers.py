"""The parts of a compensator. Each takes a sequence shaped (time, batch, feature), or one frame."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from attennkf_ros.training.fast_layers import Dense, run_gru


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
    def __init__(self, inputs: int, size: int, outputs: int) -> None:
        super().__init__()
        self.gru, self.head = nn.GRU(inputs, size), Dense(size + inputs, outputs)

    def forward(self, latent: Tensor, state: Tensor | None = None) -> tuple[Tensor, Tensor]:
        hidden = run_gru(self.gru, latent, state)
        return self.head(torch.cat([hidden, latent], -1)), hidden


class Attention(nn.Module):
    """Each query attends to the last `lags` keys, with a learned preference for each lag."""

    def __init__(self, query_size: int, key_size: int, heads: int, lags: int) -> None:
        super().__init__()
        self.heads, self.lags = heads, lags
        self.query = Dense(query_size, heads * key_size)  # the key projection is folded into this
        self.lag_bias = nn.Parameter(torch.linspace(-1, 0, lags).repeat(heads, 1))

    def forward(self, query: Tensor, history: Tensor) -> tuple[Tensor, Tensor]:
        """What was attended to, and each head's weights."""
        heads, lags = self.heads, self.lags
        if query.ndim == 2:
            weights = (self.query(query).reshape(heads, -1) @ history.T + self.lag_bias).softmax(-1)
            return (weights @ history).reshape(1, -1), weights
        # In blocks of `lags` queries, each of which needs only the keys near it.
        (steps, batch, _), reach = query.shape, 2 * lags - 1
        query, history = (nn.functional.pad(x, (0, 0, 0, 0, 0, -steps % lags)) for x in (query, history))
        keys = history.unfold(0, reach, lags).transpose(2, 3).contiguous()
        queries = self.query(query.unflatten(0, (-1, lags)).transpose(1, 2)).view(len(keys), batch, lags * heads, -1)
        lag = torch.arange(reach) - torch.arange(lags)[:, None]
        bias = self.lag_bias[:, lag.clamp(0, lags - 1)].masked_fill((lag < 0) | (lag >= lags), -30)
        weights = (queries @ keys.transpose(2, 3) + bias.transpose(0, 1).reshape(-1, reach)).softmax(-1)
        attended = (weights @ keys).view(len(keys), batch, lags, -1).transpose(1, 2)
        return attended.flatten(0, 1)[:steps], weights


def affine(function: Callable[..., Tensor], *inputs: Tensor) -> Tensor:
    """The result of a function that is linear but for a constant. For one frame, it exports as a single product."""
    if inputs[0].ndim > 2:
        return function(*inputs)
    sizes = [int(part.shape[-1]) for part in inputs]
    at_zero, at_units = (function(*x.split(sizes, -1)) for x in (torch.zeros(1, sum(sizes)), torch.eye(sum(sizes))))
    return torch.addmm(at_zero[0], torch.cat(inputs, -1) if len(inputs) > 1 else inputs[0], at_units - at_zero)


def last(sequence: Tensor) -> Tensor:
    return sequence[-1] if sequence.ndim == 3 else sequence


def extended(past: Tensor, sequence: Tensor) -> Tensor:
    """The frames kept in a flat memory, followed by the new ones."""
    size = int(sequence.shape[-1])
    past = past.reshape(len(past), -1, size).transpose(0, 1) if sequence.ndim == 3 else past.reshape(-1, size)
    return torch.cat([past, sequence])


def newest(history: Tensor, count: int) -> Tensor:
    """The last frames, as a flat memory."""
    return history[-count:].transpose(0, 1).flatten(1) if history.ndim == 3 else history[-count:].reshape(1, -1)
