"""Errors caused by a user's input. Each message is one line that names the cause."""


class AttennkfError(ValueError):
    """Base class; the command line prints these without a traceback."""


class ConfigError(AttennkfError):
    """A setting is unknown or out of range."""


class LogError(AttennkfError):
    """A log, message or reference cannot be used."""


class ModelError(AttennkfError):
    """An ONNX file is not the model that was asked for."""
