"""Calibrating the gate that fades a trained compensator, by running the estimator's own gate over examples."""

import math

import numpy as np
import torch

from attennkf_ros.core.compensator import gate, residual
from attennkf_ros.core.compensator.features import WIDTH
from attennkf_ros.core.compiler.jit import Array, Record, entry, layout, new_record
from attennkf_ros.core.ground import plane as ground
from attennkf_ros.tools.metrics import CHI2_95_3D
from attennkf_ros.training.networks import Compensator, blank_memory, in_si_units

FAMILIAR_QUANTILE = 0.99
HALF_FADE = 1.5  # times the familiar limit
SIGNIFICANCE = 3.0
SIGMA_MARGIN = 1.1  # for the error's variation within a frame, which the targets average away

GATED = layout(output=residual.WIDTH, log_power=WIDTH, doubts=2)


@entry
def _run(g: Record, plane: Record, r: Record, frames: Array, answers: Array, out: Array) -> None:
    for i in range(len(frames)):
        for k in range(answers.shape[1]):
            g.network[k] = answers[i, k]
        gate.apply(g, frames[i], plane, r)
        for k in range(residual.WIDTH):
            out[i].output[k] = r.output[k]
        for k in range(WIDTH):
            out[i].log_power[k] = math.log(g.power[k] + gate.POWER_OFFSET)
        for k in range(2):
            out[i].doubts[k] = g.doubts[k]


@torch.no_grad()
def gated(net: Compensator, calibration: Record, examples: list[Array]) -> Array:
    """What the gate makes of every frame, as GATED records, with no help from the plane of the feet."""
    results, plane, r = [], new_record(ground.GROUND), new_record(residual.RESIDUAL)
    for example in examples:
        frames, g = example[:, :WIDTH].copy(), new_record(gate.GATE)
        outputs = net(net.normalised(torch.from_numpy(frames))[:, None], blank_memory(net, 1))[0]
        g["calibration"] = calibration
        results.append(np.zeros(len(frames), GATED))
        _run(g, plane, r, frames, in_si_units(outputs[:, 0]).numpy(), results[-1])
    return np.concatenate(results)


def _limits(net: Compensator, calibration: Record, familiar: list[Array]) -> Array:
    return np.quantile(gated(net, calibration, familiar)["doubts"], FAMILIAR_QUANTILE, axis=0) + math.log(HALF_FADE)


def calibrate_gate(net: Compensator, familiar: list[Array], held_out: list[Array]) -> Record:
    """Learn what familiar input looks like, and make the 95 % bound true on data not trained on."""
    c = new_record(gate.CALIBRATION)
    c["mean"], c["spread"] = net.get_buffer("mean").numpy(), net.get_buffer("spread").numpy()
    c["significance"], c["sigma_scale"] = SIGNIFICANCE, 1.0
    log_power = gated(net, c, familiar)["log_power"]
    variances, axes = np.linalg.eigh(np.cov(log_power.T))
    c["whiten"] = axes / np.sqrt(variances + 0.01)
    c["whiten_bias"] = -log_power.mean(0) @ c["whiten"]
    c["log_limits"] = _limits(net, c, familiar)

    output, errors = gated(net, c, held_out)["output"], np.concatenate(held_out)[:, WIDTH:]
    output, errors = output[errors[:, -1] > 0], errors[errors[:, -1] > 0]
    misses = (output[:, :5] - errors[:, :5])[:, residual.VELOCITY :]
    squared = np.square(misses / output[:, residual.VELOCITY_SIGMA : residual.DRIFT_SIGMA]).sum(1)
    c["sigma_scale"] = SIGMA_MARGIN * math.sqrt(np.quantile(squared, 0.95) / CHI2_95_3D)
    return c


def shift_familiar(net: Compensator, c: Record, familiar: list[Array]) -> None:
    """Centre on new data. Minutes of it cannot tell how far input may vary, so that is kept."""
    c["whiten_bias"] = -gated(net, c, familiar)["log_power"].mean(0) @ c["whiten"]
    c["log_limits"] = np.maximum(c["log_limits"], _limits(net, c, familiar))
