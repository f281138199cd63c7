"""The two networks, bound to the estimator's own memory."""

from pathlib import Path

import numpy as np

from attennkf_ros.config import Config
from attennkf_ros.core.compensator import features
from attennkf_ros.core.compiler.jit import Array, Record
from attennkf_ros.core.filter import contact
from attennkf_ros.errors import ModelError
from attennkf_ros.networks.runtime import Network, shipped

CONTACT_MODEL = {"kind": "contact", "rate_hz": contact.RATE_HZ, "features": contact.FEATURES}
COMPENSATOR_MODEL = {"kind": "compensator", "rate_hz": features.RATE_HZ, "features": features.FEATURES}


def contact_network(config: Config, window: Array, logit: Array) -> Network:
    network = Network(Path(config.contact_model or shipped("models", "contact.onnx")), CONTACT_MODEL)
    network.bind(window=window, logit=logit)
    return network


class CompensatorModel:
    """AttenNC with its memory. `run` reads `frame` and writes `errors`."""

    def __init__(self, network: Network, frame: Array, errors: Array, calibration: Record) -> None:
        """Fills in the gate's `calibration`."""
        self.network = network
        network.read_record("gate", calibration)
        self._memory, self._next_memory = np.zeros((2, network.size_of("memory")), "f4")
        self.attention = np.zeros(network.metadata.get("attention_shape", 1), "f4")  # head by lag, oldest first
        network.bind(
            frame=frame, memory=self._memory, errors=errors, next_memory=self._next_memory, attention=self.attention
        )

    def forget(self) -> None:
        self._next_memory[:] = 0

    def run(self) -> None:
        self._memory[...] = self._next_memory
        self.network.run()


def compensator_model(config: Config, frame: Array, errors: Array, calibration: Record) -> CompensatorModel | None:
    """None if no model was chosen and the shipped one is for another robot."""
    network = Network(Path(config.compensator_model or shipped("models", "attennc.onnx")), COMPENSATOR_MODEL)
    if network.metadata.get("robot") == config.robot:
        return CompensatorModel(network, frame, errors, calibration)
    if config.compensator_model:
        raise ModelError(f"{network.path} was trained for {network.metadata.get('robot')}, not {config.robot}")
    return None
