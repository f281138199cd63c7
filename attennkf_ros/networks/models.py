"""The two networks, bound to the estimator's own memory."""

import logging
import math
from pathlib import Path

import numpy as np

from attennkf_ros.config import Config
from attennkf_ros.core.compensator import features
from attennkf_ros.core.compensator.gate import Calibration
from attennkf_ros.core.compiler.jit import Array
from attennkf_ros.core.filter import contact
from attennkf_ros.errors import ModelError
from attennkf_ros.networks.gate_calibration import read_calibration
from attennkf_ros.networks.runtime import Network, Socket, shipped
from attennkf_ros.networks.trained_filter import filter_differences

SHIPPED_FOR = ("go1", "go2")  # the robots on whose recordings the shipped model has been seen to help
log = logging.getLogger(__name__)
CONTACT_MODEL = Socket("contact", contact.RATE_HZ, contact.FEATURES, "window")
COMPENSATOR_MODEL = Socket("compensator", features.RATE_HZ, features.FEATURES, "frame")


def contact_network(config: Config, window: Array, logit: Array) -> Network:
    network = Network(Path(config.contact_model or shipped("models", "contact.onnx")), CONTACT_MODEL)
    network.bind(window=window, logit=logit)
    return network


def _filter_notes(network: Network, config: Config) -> list[str]:
    try:
        differences = filter_differences(network.metadata["filter"], config)
    except (AttributeError, KeyError, TypeError, ValueError):
        raise ModelError(f"{network.path} is damaged: its filter cannot be read") from None
    return [f"{network.path} was trained {how}; compare /odom with /odom_raw, or fine-tune it" for how in differences]


class CompensatorModel:
    """AttenNC with its memory. `run` reads `frame` and writes `errors`."""

    def __init__(self, network: Network, config: Config, frame: Array, errors: Array, calibration: Calibration) -> None:
        """Fills in the gate's `calibration`."""
        self.network, self.errors = network, errors
        self.notes = _filter_notes(network, config)  # how the filter in use differs from the one that it knows
        read_calibration(network, calibration)
        self._memory, self._next_memory = np.zeros((2, *network.shape_of("memory")), "f4")
        self.attention = np.zeros(network.shape_of("attention"), "f4")  # head by lag, oldest first
        network.bind(
            frame=frame, memory=self._memory, errors=errors, next_memory=self._next_memory, attention=self.attention
        )

    def forget(self) -> None:
        self._next_memory[:] = 0

    def run(self) -> None:
        self._memory[...] = self._next_memory
        self.network.run()


def compensator_model(config: Config, frame: Array, errors: Array, calibration: Calibration) -> CompensatorModel | None:
    """None if no model was chosen and the shipped one is not for this robot."""
    network = Network(Path(config.compensator_model or shipped("models", "attennc.onnx")), COMPENSATOR_MODEL)
    if config.robot in ([network.metadata.get("robot")] if config.compensator_model else SHIPPED_FOR):
        model = CompensatorModel(network, config, frame, errors, calibration)
        if network.metadata.get("robot") != config.robot or (config.urdf and not config.compensator_model):
            calibration.significance = math.inf  # horizontal drift does not carry over to another robot
        for note in model.notes:
            log.warning(note)
        return model
    if config.compensator_model:
        raise ModelError(f"{network.path} was trained for {network.metadata.get('robot')}, not {config.robot}")
    return None
