"""Loading ONNX models, checking that they fit, and running them on bound buffers."""

import base64
import io
import json
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from attennkf_ros.core.compiler.jit import Array, Record
from attennkf_ros.errors import ModelError

FORMAT_VERSION = 1
MAX_MODEL_BYTES = 200e6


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


class Network:
    """A model whose inputs and outputs are views of the estimator's own memory."""

    def __init__(self, path: Path, expected: dict[str, Any]) -> None:
        """`expected` is the metadata that the file must carry."""
        self.path = path
        self._session = open_session(path)
        try:
            self.metadata = dict(json.loads(self._session.get_modelmeta().custom_metadata_map["attennkf"]))
        except (KeyError, TypeError, ValueError):
            raise ModelError(f"{path} is not an attennkf model: it has no attennkf metadata") from None
        for key, value in {"format_version": FORMAT_VERSION, **expected}.items():
            if self.metadata.get(key) != value:
                found = "other ones" if isinstance(value, list) else f"{self.metadata.get(key)!r}, not {value!r}"
                raise ModelError(f"{path} does not fit: for {key} it has {found}")
        self._binding = self._session.io_binding()
        self._buffers: dict[str, Array] = {}

    def arrays(self, key: str) -> dict[str, Array]:
        """The named arrays that the metadata holds under this key."""
        try:
            return dict(np.load(io.BytesIO(base64.b64decode(self.metadata[key])), allow_pickle=False))
        except (KeyError, TypeError, ValueError, EOFError, zipfile.BadZipFile):
            raise ModelError(f"{self.path} is damaged: its {key} cannot be read") from None

    def read_record(self, key: str, record: Record) -> None:
        arrays = self.arrays(key)
        for name in record.dtype.names:
            if name not in arrays or arrays[name].shape != record[name].shape or not np.isfinite(arrays[name]).all():
                raise ModelError(f"{self.path} is damaged: its {key} has no usable {name}")
            record[name] = arrays[name]

    def size_of(self, name: str) -> int:
        return next((int(port.shape[-1]) for port in self._session.get_inputs() if port.name == name), 0)

    def bind(self, **buffers: Array) -> None:
        """Attach a float32 buffer to each input and output, and run once so that nothing is slow later."""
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
        self._session.run_with_iobinding(self._binding)
