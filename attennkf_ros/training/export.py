"""Writing networks as ONNX files that describe themselves, and reading AttenNC's weights back."""

import base64
import io
import json
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from attennkf_ros.config import Config
from attennkf_ros.core.filter import contact
from attennkf_ros.errors import ModelError
from attennkf_ros.networks.models import ANY_ROBOT, COMPENSATOR_MODEL, CONTACT_MODEL
from attennkf_ros.networks.runtime import Network
from attennkf_ros.networks.trained_filter import describe_filter
from attennkf_ros.system.files import replacing
from attennkf_ros.training.architecture import Architecture
from attennkf_ros.training.compensator import Compensator
from attennkf_ros.training.contact_net import ContactNet
from attennkf_ros.training.networks import AttenNC


def _export(
    module: nn.Module, inputs: dict[str, Tensor], outputs: list[str], metadata: dict[str, Any], path: Path
) -> None:
    buffer = io.BytesIO()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about dynamic shapes, which these fixed-size models do not have
        torch.onnx.export(
            module.eval(),
            tuple(inputs.values()),
            buffer,  # type: ignore[arg-type]
            input_names=list(inputs),
            output_names=outputs,
            opset_version=15,
            dynamo=False,
        )
    model = onnx.load_from_string(buffer.getvalue())
    with torch.no_grad():
        results = module(*inputs.values())
    for port, result in zip(model.graph.output, results if isinstance(results, tuple) else [results], strict=True):
        for dimension, size in zip(port.type.tensor_type.shape.dim, result.shape, strict=True):
            dimension.dim_value = size
    for node in model.graph.node:
        node.doc_string = ""  # it would hold paths of the machine that trained the model
    onnx.helper.set_model_props(model, {"attennkf": json.dumps(metadata)})
    with replacing(path) as partial:
        partial.write_bytes(model.SerializeToString())


def export_contact(net: ContactNet, path: Path) -> None:
    metadata = CONTACT_MODEL.metadata(contact.FEATURES)
    _export(net, {"window": torch.zeros(4, contact.WINDOW, contact.WIDTH)}, ["logit", "slip"], metadata, path)


class _Streaming(nn.Module):
    """One frame and the memory in; the answer, the attention and the next memory out."""

    def __init__(self, net: Compensator) -> None:
        super().__init__()
        self.net = net

    def forward(self, frame: Tensor, *memory: Tensor) -> tuple[Tensor, ...]:
        outputs, next_memory = self.net.exported(frame, memory)
        return *outputs.values(), *next_memory


def _packed(arrays: dict[str, Any]) -> str:
    buffer = io.BytesIO()
    np.savez(buffer, **arrays)
    return base64.b64encode(buffer.getvalue()).decode()


def export_compensator(net: Compensator, path: Path, config: Config, robot: str = ANY_ROBOT) -> None:
    """`config` gives the filter that it was trained on."""
    metadata = {
        **COMPENSATOR_MODEL.metadata(net.features),
        "robot": robot,
        "filter": describe_filter(config),
        "network": type(net).__name__,
        "hindsight": net.settles,
        "architecture": net.description(),
        # The graph's weights are folded and reordered, so fine-tuning needs its own copy.
        "weights": _packed({name: value.numpy() for name, value in net.state_dict().items()}),
    }
    frame, memory = torch.zeros(len(net.features)), {f"memory_{k}": x for k, x in enumerate(net.exported_memory())}
    outputs = [*net.exported(frame, [*memory.values()])[0], *(f"next_{name}" for name in memory)]
    _export(_Streaming(net), {"frame": frame, **memory}, outputs, metadata, path)


def load_compensator(path: Path) -> AttenNC:
    file = Network(path, COMPENSATOR_MODEL)
    if "gate" in file.metadata or "weights" not in file.metadata:
        raise ModelError(
            f"{path} is of model format 1 to 3, which runs but cannot be fine-tuned; start from the shipped one"
        )
    if file.metadata.get("network") != AttenNC.__name__:
        raise ModelError(f"{path} holds the network {file.metadata.get('network')!r}; only AttenNC can be fine-tuned")
    try:
        net = AttenNC(Architecture(**file.metadata["architecture"]), file.features)
        net.load_state_dict({name: torch.from_numpy(value) for name, value in file.arrays("weights").items()})
    except (KeyError, TypeError, ValueError, RuntimeError):
        raise ModelError(f"{path} is damaged: its architecture does not fit its features and weights") from None
    return net
