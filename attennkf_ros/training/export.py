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

from attennkf_ros.compensator import features
from attennkf_ros.compensator.runtime import FORMAT_VERSION, Network
from attennkf_ros.estimator import COMPENSATOR_MODEL, CONTACT_MODEL
from attennkf_ros.files import replacing
from attennkf_ros.filter import contact
from attennkf_ros.training.contact_net import ContactNet
from attennkf_ros.training.gate import Gated
from attennkf_ros.training.networks import HEADS, HISTORY, make_network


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
    onnx.helper.set_model_props(model, {"attennkf": json.dumps({"format_version": FORMAT_VERSION, **metadata})})
    with replacing(path) as partial:
        partial.write_bytes(model.SerializeToString())


def export_contact(net: ContactNet, path: Path) -> None:
    _export(net, {"window": torch.zeros(4, contact.WINDOW, contact.WIDTH)}, ["logit"], CONTACT_MODEL, path)


def export_compensator(gated: Gated, path: Path, robot: str = "go1") -> None:
    # The graph's weights are folded and reordered, so fine-tuning needs its own copy.
    weights = io.BytesIO()
    arrays: dict[str, Any] = {name: value.numpy() for name, value in gated.state_dict().items()}
    np.savez(weights, **arrays)
    metadata = {
        **COMPENSATOR_MODEL,
        "robot": robot,
        "variant": gated.net.variant,
        "attention_shape": [HEADS, HISTORY],
        "weights": base64.b64encode(weights.getvalue()).decode(),
    }
    inputs = {"frame": torch.zeros(1, features.WIDTH), "memory": torch.zeros(1, sum(gated.memory_sizes))}
    _export(gated, inputs, ["residual", "next_memory", "attention"], metadata, path)


def load_compensator(path: Path) -> Gated:
    metadata = Network(path, COMPENSATOR_MODEL).metadata
    gated = Gated(make_network(metadata["variant"]))
    weights = np.load(io.BytesIO(base64.b64decode(metadata["weights"])), allow_pickle=False)
    gated.load_state_dict({name: torch.from_numpy(weights[name]) for name in weights})
    return gated
