"""Loading ONNX models, checking that they fit, and running them on bound buffers."""

import base64
import io
import json
import math
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from attennkf_ros.core.arrays import Array
from attennkf_ros.errors import ModelError
from attennkf_ros.networks.formats import FORMAT_VERSION, Metadata, up_to_date

MAX_MODEL_BYTES = 200e6  # hundreds of times the shipped models


def shipped(folder: str, name: str) -> Path:
    """A file that ships with the package: beside it in a checkout, under share/ once installed."""
    package = Path(__file__).resolve().parents[1]
    places = [parent / "share" / "attennkf_ros" for parent in package.parents]
    if (package.parent / "package.xml").is_file():
        places.insert(0, package.parent)
    for place in places:
        if (place / folder / name).is_file():
            return place / folder / name
    raise ModelError(f"{folder}/{name} is missing from this installation; reinstall attennkf_ros")


def open_session(path: Path) -> Any:
    if not path.is_file():
        raise ModelError(f"model file {path} does not exist")
    if path.stat().st_size > MAX_MODEL_BYTES:
        raise ModelError(f"model file {path} is over the limit of {MAX_MODEL_BYTES / 1e6:.0f} MB")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.enable_mem_reuse = False  # the tensors are tiny, and planning their reuse costs time
    options.log_severity_level = 4
    try:
        return onnxruntime.InferenceSession(path.read_bytes(), options, providers=["CPUExecutionProvider"])
    except Exception as error:  # onnxruntime's errors share no base class
        raise ModelError(f"{path} is not an ONNX model that onnxruntime can load") from error


@dataclass(frozen=True)
class Socket:
    """What the estimator offers to one kind of model."""

    kind: str
    rate_hz: int
    features: Sequence[str]  # of which a model asks for any, in any order
    port: str  # the input whose last axis holds them

    def metadata(self, features: Sequence[str]) -> Metadata:
        """What a model of these features must carry."""
        return {"format_version": FORMAT_VERSION, "kind": self.kind, "rate_hz": self.rate_hz, "features": [*features]}

    def columns(self, features: Sequence[str]) -> Array:
        """Where these features are among those on offer."""
        return np.array([self.features.index(name) for name in features])


class Network:
    """A model whose inputs and outputs are views of the estimator's own memory."""

    def __init__(self, path: Path, socket: Socket) -> None:
        self.path, self._socket = path, socket
        self._session = open_session(path)
        try:
            stored = dict(json.loads(self._session.get_modelmeta().custom_metadata_map["attennkf"]))
        except (KeyError, TypeError, ValueError):
            raise ModelError(f"{path} is not an attennkf model: it has no attennkf metadata") from None
        self.metadata = up_to_date(stored, path)
        for key, value in (("kind", socket.kind), ("rate_hz", socket.rate_hz)):
            if self.metadata.get(key) != value:
                raise ModelError(f"{path} does not fit: for {key} it has {self.metadata.get(key)!r}, not {value!r}")
        self.features = self._checked_features()
        self.columns = socket.columns(self.features)
        self._offered: Array | None = None  # the estimator's features, if the model's must be gathered from them
        self._binding = self._session.io_binding()
        self._buffers: dict[str, Array] = {}

    def _checked_features(self) -> list[str]:
        names = self.metadata.get("features")
        if not (isinstance(names, list) and names and len(set(map(str, names))) == len(names)):
            raise ModelError(f"{self.path} is damaged: its features are not a list of different names")
        if absent := [name for name in names if name not in self._socket.features]:
            raise ModelError(
                f"{self.path} needs features that this release does not offer: {', '.join(map(repr, absent))}"
            )
        return names

    def arrays(self, key: str) -> dict[str, Array]:
        """The named arrays that the metadata holds under this key."""
        try:
            return dict(np.load(io.BytesIO(base64.b64decode(self.metadata[key])), allow_pickle=False))
        except (KeyError, TypeError, ValueError, EOFError, zipfile.BadZipFile):
            raise ModelError(f"{self.path} is damaged: its {key} cannot be read") from None

    @property
    def inputs(self) -> list[str]:
        return [port.name for port in self._session.get_inputs()]

    @property
    def outputs(self) -> list[str]:
        return [port.name for port in self._session.get_outputs()]

    def size_of(self, name: str) -> int:
        return math.prod(self.shape_of(name))

    def shape_of(self, name: str) -> list[int]:
        """Of an input or output. One that is absent or of no fixed shape is left for `bind` to refuse."""
        ports = self._session.get_inputs() + self._session.get_outputs()
        return next(([n if isinstance(n, int) else 0 for n in port.shape] for port in ports if port.name == name), [0])

    def bind(self, **buffers: Array) -> None:
        """Attach a float32 buffer to each input and output, and run once so that nothing is slow later."""
        offered = buffers[self._socket.port]
        buffers[self._socket.port] = first = offered[..., : len(self.features)]
        if self.features != list(self._socket.features[: len(self.features)]) or not first.flags.c_contiguous:
            self._offered, buffers[self._socket.port] = offered, offered.take(self.columns, -1)
        self._buffers = buffers  # onnxruntime holds only their addresses
        inputs, outputs = self._session.get_inputs(), self._session.get_outputs()
        try:
            for ports, attach in ((inputs, self._binding.bind_input), (outputs, self._binding.bind_output)):
                for port in ports:
                    buffer = buffers[port.name].reshape(port.shape)
                    attach(port.name, "cpu", 0, buffer.dtype, buffer.shape, buffer.ctypes.data)
            self.run()
        except Exception as error:
            raise ModelError(f"{self.path} does not have the inputs and outputs {', '.join(buffers)}") from error

    def run(self) -> None:
        if self._offered is not None:
            self._offered.take(self.columns, -1, self._buffers[self._socket.port])
        self._session.run_with_iobinding(self._binding)
