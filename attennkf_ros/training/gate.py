"""Calibrating the gate that fades a trained compensator, by running the estimator's own gate over examples."""

import math
from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np
import torch

from attennkf_ros.core.compensator import gate
from attennkf_ros.core.compensator.features import WIDTH
from attennkf_ros.core.compensator.gate import Calibration
from attennkf_ros.core.compensator.residual import Correction
from attennkf_ros.core.compiler.jit import Array, entry
from attennkf_ros.core.compiler.records import Floats, Floats32, Record, blank
from attennkf_ros.core.maths.lie import put, vec
from attennkf_ros.tools.metrics import CHI2_95_3D
from attennkf_ros.training.networks import Compensator, blank_memory, in_si_units

FAMILIAR_QUANTILE = 0.99
HALF_FADE = 1.5  # times the familiar limit
SIGMA_MARGIN = 1.1  # for the error's variation within a frame, which the targets average away


class Gated(Record):
    correction: Correction
    log_power: Annotated[Floats, WIDTH]
    doubts: Annotated[Floats, 2]


@entry
def _run(state: gate.Gate, frames: Floats32, answers: Floats32, out: Sequence[Gated]) -> None:
    for i in range(len(frames)):
        for k in range(gate.ANSWERS):
            state.answer[k] = answers[i, k]
        gate.apply(state, frames[i], 1.0)
        found, kept = state.correction, out[i].correction
        kept.confidence = found.confidence
        put(kept.tilt_rad, vec(found.tilt_rad))
        put(kept.velocity_m_s, vec(found.velocity_m_s))
        put(kept.drift_m_s, vec(found.drift_m_s))
        put(kept.velocity_sigma_m_s, vec(found.velocity_sigma_m_s))
        put(kept.drift_sigma_m_s, vec(found.drift_sigma_m_s))
        for k in range(WIDTH):
            out[i].log_power[k] = math.log(state.power[k] + gate.POWER_OFFSET)
        for k in range(2):
            out[i].doubts[k] = state.doubts[k]


@torch.no_grad()
def gated(net: Compensator, calibration: Calibration, examples: list[Array]) -> Array:
    """What the gate makes of every frame, as Gated records."""
    results: list[Any] = []
    for example in examples:
        frames, state = example[:, :WIDTH].copy(), blank(gate.Gate)
        outputs = net(net.normalised(torch.from_numpy(frames))[:, None], blank_memory(net, 1))[0]
        state.calibration = calibration
        results.append(np.zeros(len(frames), Gated.dtype))
        answers = in_si_units(outputs[:, 0]).numpy()
        _run(state, frames, answers, results[-1])
    return np.concatenate(results)


def _limits(net: Compensator, calibration: Calibration, familiar: list[Array]) -> Array:
    return np.quantile(gated(net, calibration, familiar)["doubts"], FAMILIAR_QUANTILE, axis=0) + math.log(HALF_FADE)


def calibrate_gate(net: Compensator, familiar: list[Array], held_out: list[Array]) -> Calibration:
    """Learn what familiar input looks like, and make the 95 % bound true on data not trained on."""
    calibration = blank(Calibration)
    calibration.centre, calibration.spread = net.get_buffer("mean").numpy(), net.get_buffer("spread").numpy()
    calibration.sigma_scale = 1.0
    log_power = gated(net, calibration, familiar)["log_power"]
    variances, axes = np.linalg.eigh(np.cov(log_power.T))
    calibration.whiten = axes / np.sqrt(variances + 0.01)
    calibration.whiten_bias = -log_power.mean(0) @ calibration.whiten
    calibration.log_limits = _limits(net, calibration, familiar)

    correction, errors = gated(net, calibration, held_out)["correction"], np.concatenate(held_out)[:, WIDTH:]
    correction, errors = correction[errors[:, -1] > 0], errors[errors[:, -1] > 0]
    misses = correction["velocity_m_s"] - errors[:, gate.VELOCITY : gate.DRIFT]
    squared = np.square(misses / correction["velocity_sigma_m_s"]).sum(1)
    calibration.sigma_scale = SIGMA_MARGIN * math.sqrt(np.quantile(squared, 0.95) / CHI2_95_3D)
    return calibration


def shift_familiar(net: Compensator, calibration: Calibration, familiar: list[Array]) -> None:
    """Centre on new data. Minutes of it cannot tell how far input may vary, so that is kept."""
    calibration.whiten_bias = -gated(net, calibration, familiar)["log_power"].mean(0) @ calibration.whiten
    calibration.log_limits = np.maximum(calibration.log_limits, _limits(net, calibration, familiar))
