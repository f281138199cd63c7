"""The two networks, bound to the estimator's own memory."""

import logging
from dataclasses import replace
from pathlib import Path

import numpy as np

from attennkf_ros.config import Config
from attennkf_ros.core.arrays import Array
from attennkf_ros.core.compensator import answer, features
from attennkf_ros.core.filter import contact
from attennkf_ros.errors import ConfigError, ModelError
from attennkf_ros.networks.decoder_gate import DecoderGate
from attennkf_ros.networks.runtime import Network, Socket, shipped
from attennkf_ros.networks.trained_filter import filter_differences, trained_settings

ANY_ROBOT = "any"
log = logging.getLogger(__name__)
CONTACT_MODEL = Socket("contact", contact.RATE_HZ, contact.FEATURES, "window")
COMPENSATOR_MODEL = Socket("compensator", features.RATE_HZ, features.FEATURES, "frame")


def contact_network(config: Config, window: Array, logit: Array, slip: Array) -> Network:
    """A model with no `slip` output leaves that buffer as it is."""
    network = Network(Path(config.contact_model or shipped("models", "contact.onnx")), CONTACT_MODEL)
    network.bind(window=window, logit=logit, slip=slip)
    return network


def compensator_network(config: Config) -> Network:
    network = Network(Path(config.compensator_model or shipped("models", "attennc.onnx")), COMPENSATOR_MODEL)
    if (robot := network.metadata.get("robot")) not in (config.robot, ANY_ROBOT):
        raise ModelError(f"{network.path} was trained for {robot}, not {config.robot}")
    try:
        filter_differences(network.metadata["filter"], as_trained(config, network))
    except (AttributeError, ConfigError, KeyError, TypeError, ValueError):
        raise ModelError(f"{network.path} is damaged: its filter cannot be read") from None
    return network


def as_trained(config: Config, network: Network) -> Config:
    """A compensator has learnt one filter's errors, so its noise settings stand in for any left at their defaults."""
    changes = trained_settings(network.metadata["filter"], config)
    return replace(config, **changes) if changes else config


class CompensatorModel:
    """AttenNC with its memory. `run` reads `window.values`, and writes `errors` and `window.choice`."""

    def __init__(self, network: Network, config: Config, window: features.Window, errors: Array) -> None:
        self.network, self._frame, self.errors = network, window.values, errors
        self.notes = [
            f"{network.path} was trained {how}; compare /odom with /odom_raw, or fine-tune it"
            for how in filter_differences(network.metadata["filter"], config)
        ]
        for note in self.notes:
            log.warning(note)
        self._gate = DecoderGate(network) if "gate" in network.metadata else None
        self._choice = choice = window.choice
        choice.active, choice.settles = "change" in network.outputs, bool(network.metadata.get("hindsight", True))
        window.legacy.wanted = network.columns.max() >= features.FIRST_LEGACY
        # A memory's next value is the end of its output, so that the graph need not cut off the oldest part.
        sizes = {name: network.size_of(f"next_{name}") for name in network.inputs if name.startswith("memory")}
        self._memory, self._next_memory = np.zeros((2, sum(sizes.values())), "f4")
        buffers = (
            {"change": choice.change, "gain": choice.gain, "slip_logit": choice.slip_logit} if choice.active else {}
        )
        for name, end in zip(sizes, np.cumsum([*sizes.values()]), strict=True):
            buffers[name] = self._memory[end - network.size_of(name) : end]
            buffers[f"next_{name}"] = self._next_memory[end - sizes[name] : end]
        self._attention = np.zeros(network.size_of("attention"), "f4")
        answered = errors[: answer.GAIN if self._gate or choice.active else answer.CONFIDENCE]
        network.bind(frame=self._frame, errors=answered, attention=self._attention, **buffers)
        self.reset()

    @property
    def attention(self) -> Array:
        """The latest weights by lag, oldest first, and by foot and then the filter. An older model has no feet."""
        if self._gate:
            return np.outer(self._attention.reshape(self.network.shape_of("attention")).mean(axis=0), np.eye(5)[4])
        return self._attention.reshape(2, -1, 5)[0]

    def reset(self) -> None:
        self.errors[:], self.errors[answer.SLIP :], self.errors[answer.CONFIDENCE] = 0, answer.NO_SLIP_LEVEL, 1
        self.forget()
        if self._gate:
            self._gate.reset()

    def forget(self) -> None:
        self._next_memory[:] = self._choice.windows = 0

    def run(self) -> None:
        self._memory[...] = self._next_memory
        self.network.run()
        if self._gate:
            self._gate.apply(self._frame, self.errors)
