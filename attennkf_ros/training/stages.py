"""Training a compensator: three autoencoders, then teacher and student, then everything together."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor, nn

from attennkf_ros.core.arrays import Array
from attennkf_ros.core.compensator import answer
from attennkf_ros.core.compensator.features import WIDTH
from attennkf_ros.offline.scoring.metrics import CHI2_95_3D
from attennkf_ros.training.compensator import UNIT_M_S, Compensator, gathered
from attennkf_ros.training.data import SPAN, TARGETS
from attennkf_ros.training.loop import Checkpoint, optimise
from attennkf_ros.training.losses import CHUNK, VELOCITY, Chunk, foot_loss, importance_of, state_loss
from attennkf_ros.training.networks import TAPS, AttenNC

BATCH = 16
LEARNING_RATE, GENTLE_RATE = 4e-3, 1e-3
RECORDED_SHARE = 0.4  # of the simulated frames
STAGE_SHARES = 0.04, 0.1  # of the steps; the rest go to stage 3
HELD_GAIN_SHARE = 0.08  # of the steps after stage 2, for which the gain is still held
SLIP_LOGIT_MARGIN = 0.7  # most stance feet in training creep, and without this half of the stuck ones are flagged
SIGMA_MARGIN = 1.1  # for the error's variation within a frame


class Stream:
    """Successive chunks of many sequences, with the network's memory carried from chunk to chunk."""

    def __init__(self, net: Compensator, examples: list[Array], seed: int = 0) -> None:
        self._net, self._rng = net, np.random.default_rng(seed)
        self._examples = [example for example in examples if len(example) >= CHUNK]
        self._rest, self._importance = [self._examples[0][:0]] * BATCH, torch.zeros(BATCH, 3)
        self.memory = net.blank_memory(BATCH)

    def next(self) -> tuple[Tensor, Chunk]:
        """The network's input, and the examples that it is from."""
        keep = torch.ones(BATCH)
        for row, rest in enumerate(self._rest):
            if len(rest) < CHUNK:
                example = self._examples[self._rng.integers(len(self._examples))]
                # Begin anywhere now and then, so that rows do not all start together.
                latest = len(example) - CHUNK if self._rng.random() < 0.3 else len(example) % CHUNK
                self._rest[row], keep[row] = example[self._rng.integers(latest + 1) :], 0
                self._importance[row] = importance_of(example)
        rows = torch.from_numpy(np.stack([rest[:CHUNK] for rest in self._rest], 1))
        self._rest = [rest[CHUNK:] for rest in self._rest]
        self.memory = self._net.forgotten(self.memory, keep)
        return self._net.own(rows.flatten(0, 1)), Chunk(rows, self._importance.clone())


class Teacher(nn.Module):
    """The encoder of the true error."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.lstm, self.out = nn.LSTM(TARGETS, size), nn.Linear(size, size)

    def forward(self, chunk: Chunk) -> Tensor:
        return self.out(self.lstm((chunk.errors / UNIT_M_S).asinh())[0]).relu().flatten(0, 1)


def _autoencode(net: AttenNC, stream: Stream, steps: int, checkpoint: Checkpoint) -> Teacher:
    """Stage 1. Trains both encoders and the error decoder, and returns the error encoder."""
    sizes, inputs, recall = net.architecture, net.embed.in_features, 4 * BATCH * (TAPS - 1)
    teacher = Teacher(sizes.error_latent)
    decoders = nn.Linear(sizes.foot_latent, 2 * inputs), nn.Linear(sizes.slip_latent, 2 * inputs)

    def loss() -> Tensor:
        frames, chunk = stream.next()
        errors = net.decode(teacher(chunk), (1.0, 1.0, 1.0))
        encoded = net.encode(frames, stream.memory, BATCH)
        # Each must give back the present input and an earlier one; the slip encoder, their mean over the feet.
        read = gathered(net.normalised(frames), net.leg_columns)
        wanted = torch.cat([read[recall:], read[:-recall]], 1)
        history = nn.functional.smooth_l1_loss(decoders[0](encoded.feet[recall:]), wanted)
        slip = nn.functional.smooth_l1_loss(
            decoders[1](encoded.slip[recall // 4 :]), wanted.unflatten(0, (-1, 4)).mean(1)
        )
        return state_loss(errors.unflatten(0, (CHUNK, BATCH)), chunk) + history + slip

    optimise(nn.ModuleList([teacher, net.decoder, net.encoders(), *decoders]), loss, steps, checkpoint, LEARNING_RATE)
    return teacher


def fit(
    net: Compensator,
    stream: Stream,
    steps: int,
    checkpoint: Checkpoint,
    teacher: Teacher | None = None,
    rate: float = LEARNING_RATE,
) -> None:
    """Match the true error and, in stage 2, the teacher's latent."""

    def loss() -> Tensor:
        frames, chunk = stream.next()
        predicted = net(frames, stream.memory, BATCH)
        stream.memory, errors = predicted.memory, predicted.errors.unflatten(0, (CHUNK, BATCH))
        total = state_loss(errors, chunk)
        if predicted.log_foot_error is not None:
            total = total + foot_loss(errors, predicted.log_foot_error.unflatten(0, (CHUNK, BATCH)), chunk)
        return total + nn.functional.mse_loss(predicted.latent, teacher(chunk).detach()) if teacher else total

    optimise(net, loss, steps, checkpoint, rate)


def mix_in(net: Compensator, simulated: list[Array], recorded: list[Array], steps: int) -> None:
    """Carry on with a share of recorded walks, briefly and gently, because seconds of them are soon learnt by heart."""
    copies = math.ceil(RECORDED_SHARE * sum(map(len, simulated)) / sum(map(len, recorded)))
    stream = Stream(net, simulated + recorded * copies)
    fit(net, stream, steps, Checkpoint(name="with recorded walks"), rate=GENTLE_RATE)


def normalise_for(net: Compensator, examples: list[Array]) -> None:
    """Give a new network the centre and spread of each of its features."""
    frames = net.own(torch.from_numpy(np.concatenate([example[::97, :WIDTH] for example in examples])))
    centre = frames.mean(0)
    net.get_buffer("mean").copy_(centre)
    net.get_buffer("spread").copy_(1.5 * (frames - centre).abs().mean(0) + 1e-4)  # robust to slip's long tails


@torch.no_grad()
def answers(net: Compensator, frames: Array) -> Array:
    """To each frame of one sequence."""
    memory, parts = net.blank_memory(1), []
    for part in net.own(torch.tensor(frames)).split(CHUNK):
        errors, memory, *_ = net(part, memory, 1)
        parts.append(errors)
    return torch.cat(parts).numpy()


def calibrate_sigmas(net: Compensator, held_out: list[Array]) -> None:
    """Make the velocity's 95 % bound true on data not trained on."""
    rows, found = np.concatenate(held_out), np.concatenate([answers(net, example) for example in held_out])
    misses = (found[:, VELOCITY] - rows[:, WIDTH:][:, VELOCITY]) / np.exp(found[:, answer.VELOCITY_SIGMA :][:, :3])
    squared = np.square(misses[rows[:, SPAN] > 0]).sum(1)
    net.get_buffer("log_sigma_scale").add_(math.log(SIGMA_MARGIN * math.sqrt(np.quantile(squared, 0.95) / CHI2_95_3D)))


@torch.no_grad()
def lower_slip_levels(net: Compensator) -> None:
    if isinstance(net, AttenNC):
        net.slip_of_foot.bias.sub_(SLIP_LOGIT_MARGIN)


@contextmanager
def uncalibrated(net: Compensator) -> Iterator[None]:
    """While it is trained further, its sigmas are again the likelihood's own scales."""
    scale = net.get_buffer("log_sigma_scale")
    calibrated = scale.clone()
    scale.zero_()
    yield
    scale.copy_(calibrated)


def started(make: Callable[[], Compensator], examples: list[Array], seed: int) -> tuple[Compensator, Stream]:
    torch.manual_seed(seed)
    normalise_for(net := make(), examples)
    return net, Stream(net, examples, seed)


def fit_whole(net: Compensator, stream: Stream, held_steps: int, steps: int, checkpoint: Checkpoint) -> None:
    """Stage 3."""
    if isinstance(net, AttenNC):
        net.hold_gain = True
        fit(net, stream, held_steps, checkpoint.named("stage3-held"))
        net.hold_gain, steps = False, max(steps - held_steps, 1)
    fit(net, stream, steps, checkpoint.named("stage3"))


def train_in_stages(
    examples: list[Array], steps: int, seed: int, checkpoint: Checkpoint, make: Callable[[], AttenNC] = AttenNC
) -> Compensator:
    net, stream = started(make, examples, seed)
    assert isinstance(net, AttenNC)
    first, second, held = (max(round(share * steps), 1) for share in (*STAGE_SHARES, HELD_GAIN_SHARE))
    teacher = _autoencode(net, stream, first, checkpoint.named("stage1"))
    net.encoders().requires_grad_(False)
    net.hold_gain = True
    fit(net, stream, second, checkpoint.named("stage2"), teacher)
    net.requires_grad_(True)
    fit_whole(net, stream, held, steps - first - second, checkpoint)
    return net
