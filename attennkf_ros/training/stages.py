"""Training a compensator: three autoencoders, then teacher and student, then everything together."""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from attennkf_ros.core.compensator.features import FEATURES, RATE_HZ, WIDTH
from attennkf_ros.core.compiler.jit import Array
from attennkf_ros.training import networks
from attennkf_ros.training.data import SPAN, TARGETS
from attennkf_ros.training.layers import Decoder, Recurrent
from attennkf_ros.training.loop import Checkpoint, optimise
from attennkf_ros.training.networks import ERROR_UNITS, AttenNC, Compensator

BATCH, CHUNK = 32, 192
LEARNING_RATE, GENTLE_RATE = 2e-3, 5e-4
RECORDED_SHARE = 0.15  # of the simulated frames
RECALL = 4  # frames; an autoencoder must also give back the input from this long ago
HORIZONTAL_HARM, VERTICAL_HARM = 3.0, 1.5
STAGE_SHARES = 0.05, 0.1  # of the steps; the rest go to stage 3
# Each sequence gets a constant offset on these features, in units of their spread. In simulation their small
# means betray the drift; on another robot they would mislead.
OFFSETS = torch.tensor(
    [0.1 * any(w in name for w in ("update", "accel", "_change", "_velocity_")) for name in FEATURES]
)


class Stream:
    """Successive chunks of many sequences, with the network's memory carried from chunk to chunk."""

    def __init__(self, net: Compensator, examples: list[Array]) -> None:
        self._net, self._rng = net, np.random.default_rng(0)
        self._examples = [example for example in examples if len(example) >= CHUNK]
        self._rest = [self._examples[0][:0]] * BATCH
        self._offsets = torch.zeros(BATCH, len(net.features))
        self.memory = networks.blank_memory(net, BATCH)

    def next(self) -> tuple[Tensor, Tensor, Tensor]:
        """Normalised features, errors in the network's units, and each frame's weight."""
        keep = torch.ones(len(self._rest), 1)
        for row, rest in enumerate(self._rest):
            if len(rest) < CHUNK:
                example = self._examples[self._rng.integers(len(self._examples))]
                # Begin anywhere now and then, so that rows do not all start together.
                latest = len(example) - CHUNK if self._rng.random() < 0.3 else len(example) % CHUNK
                self._rest[row], keep[row] = example[self._rng.integers(latest + 1) :], 0
        chunk = torch.from_numpy(np.stack([rest[:CHUNK] for rest in self._rest], 1))
        self._rest = [rest[CHUNK:] for rest in self._rest]
        self.memory = [part.detach() * keep for part in self.memory]
        fresh = OFFSETS[self._net.frame_columns] * torch.randn(self._offsets.shape)
        self._offsets = torch.where(keep > 0, self._offsets, fresh)
        errors = (chunk[..., WIDTH:SPAN] / ERROR_UNITS).clamp(-60, 60)
        return self._net.normalised(chunk[..., :WIDTH]) + self._offsets, errors, chunk[..., SPAN:] * RATE_HZ


def _length(vectors: Tensor) -> Tensor:
    return (vectors.square().sum(-1) + 1e-3).sqrt()


def state_loss(outputs: Tensor, errors: Tensor, weight: Tensor) -> Tensor:
    """Lengths, not squares, as the metrics are. Drift is judged over windows: only its sum matters."""
    tilt, velocity, drift = ((outputs[..., :TARGETS] - errors) * weight).split([2, 3, 3], -1)
    loss = 0.3 * _length(tilt).mean() + _length(velocity).mean() + 0.1 * _length(drift).mean()
    for frames, importance in ((24, 0.7), (CHUNK, 2.0)):
        mean_drift = drift.unflatten(0, (-1, frames)).mean(1)
        loss = loss + importance * (_length(mean_drift).mean() + 0.5 * _length(mean_drift[..., 2:]).mean())
    # Making things worse costs extra, so the network holds back where it is unsure of the sign.
    uncorrected = (errors[..., 5:] * weight).mean(0)
    for axes, cost in ((slice(0, 2), HORIZONTAL_HARM), (slice(2, 3), VERTICAL_HARM)):
        loss = loss + cost * (_length(mean_drift[0, :, axes]) - _length(uncorrected[:, axes])).relu().mean()
    misses = torch.cat([velocity, drift.mean(0, keepdim=True).expand_as(drift)], -1).detach()
    log_sigma = outputs[..., TARGETS : TARGETS + networks.SIGMAS]
    # Laplace likelihood: slip is heavy-tailed. The gate rescales these to calibrated sigmas.
    return loss + 0.15 * ((log_sigma + (misses.abs() + 0.01) * (-log_sigma).exp()) * weight).mean()


def _autoencode(net: AttenNC, stream: Stream, steps: int, checkpoint: Checkpoint) -> Recurrent:
    """Stage 1. Trains both encoders and the error decoder, and returns the error encoder."""
    teacher = Recurrent(TARGETS, net.architecture.error_latent)
    encoders = [net.filter_encoder, net.slip_encoder]
    decoders = [Decoder(e.gru.hidden_size, net.architecture.decoder, 2 * e.dense.inputs) for e in encoders]

    def loss() -> Tensor:
        x, errors, weight = stream.next()
        total = state_loss(net.decoder(teacher(errors))[0], errors, weight)
        for encoder, decoder, inputs in zip(encoders, decoders, net.streams(x), strict=True):
            wanted = torch.cat([inputs[RECALL:], inputs[:-RECALL]], -1)
            total = total + nn.functional.smooth_l1_loss(decoder(encoder(inputs))[0][RECALL:], wanted)
        return total

    optimise(nn.ModuleList([teacher, net.decoder, *encoders, *decoders]), loss, steps, checkpoint, LEARNING_RATE)
    return teacher


def fit(
    net: Compensator,
    stream: Stream,
    steps: int,
    checkpoint: Checkpoint,
    teacher: Recurrent | None = None,
    rate: float = LEARNING_RATE,
) -> None:
    """Match the true error and, in stage 2, the teacher's latent."""

    def loss() -> Tensor:
        x, errors, weight = stream.next()
        outputs, stream.memory, _, latent = net(x, stream.memory)
        total = state_loss(outputs, errors, weight)
        return total + nn.functional.mse_loss(latent, teacher(errors).detach()) if teacher else total

    optimise(net, loss, steps, checkpoint, rate)


def mix_in(net: Compensator, simulated: list[Array], recorded: list[Array], steps: int) -> None:
    """Carry on with a share of recorded walks, briefly and gently, because seconds of them are soon learnt by heart."""
    copies = math.ceil(RECORDED_SHARE * sum(map(len, simulated)) / sum(map(len, recorded)))
    fit(
        net, Stream(net, simulated + recorded * copies), steps, Checkpoint(name="with recorded walks"), rate=GENTLE_RATE
    )


def normalise_for(net: Compensator, examples: list[Array]) -> None:
    """Give a new network the centre and spread of each of its features."""
    frames = torch.from_numpy(np.concatenate([example[::23, :WIDTH] for example in examples]))[:, net.frame_columns]
    centre = frames.mean(0)
    net.get_buffer("mean").copy_(centre)
    net.get_buffer("spread").copy_(1.5 * (frames - centre).abs().mean(0) + 1e-4)  # robust to slip's long tails


def train_in_stages(
    examples: list[Array], steps: int, checkpoint: Checkpoint, make: Callable[[], AttenNC] = AttenNC
) -> Compensator:
    torch.manual_seed(0)
    net = make()
    normalise_for(net, examples)
    stream = Stream(net, examples)
    first, second = (max(round(share * steps), 1) for share in STAGE_SHARES)
    teacher = _autoencode(net, stream, first, checkpoint.named("stage1"))
    for encoder in (net.filter_encoder, net.slip_encoder):
        encoder.requires_grad_(False)
    fit(net, stream, second, checkpoint.named("stage2"), teacher)
    net.requires_grad_(True)
    fit(net, stream, steps - first - second, checkpoint.named("stage3"))
    return net
