"""Dataclasses whose fields carry their own help and limits, checked the same way from any source."""

import difflib
import math
from collections.abc import Iterable, Mapping
from dataclasses import Field, field, fields
from typing import Any

from attennkf_ros.errors import ConfigError


def setting(
    default: Any, doc: str, low: float = 0.0, high: float = math.inf, choices: Iterable[str] = (), like: Any = None
) -> Any:
    """A default of None stands for what the robot's description supplies: a number, or else a value `like` this."""
    metadata = {"doc": doc, "low": low, "high": high, "choices": tuple(choices), "like": like or default}
    return field(default=default, metadata=metadata)


def _number(name: str, value: Any, low: float, high: float) -> float:
    try:
        number = math.nan if isinstance(value, bool) else float(value)
    except (OverflowError, TypeError, ValueError):
        number = math.nan
    if not (math.isfinite(number) and low <= number <= high):
        raise ConfigError(f"{name} must be a number from {low:g} to {high:g}, not {value!r:.80}")
    return number


def _checked(name: str, value: Any, default: Any, limits: Mapping[str, Any]) -> Any:
    if isinstance(default, bool):
        if not isinstance(value, bool):
            raise ConfigError(f"{name} must be true or false, not {value!r}")
        return value
    if isinstance(default, str):
        if not isinstance(value, str):
            raise ConfigError(f"{name} must be text, not {value!r}")
        if limits["choices"] and value.lower() not in limits["choices"]:
            raise ConfigError(f"{name} must be one of {', '.join(limits['choices'])}, not {value!r}")
        return value.lower() if limits["choices"] else value
    if isinstance(default, tuple):
        if isinstance(value, str) or not hasattr(value, "__len__") or len(value) != len(default):
            raise ConfigError(f"{name} must be a list of {len(default)} values, not {value!r}")
        return tuple(_checked(name, item, default[0], limits) for item in value)
    return _number(name, value, limits["low"], limits["high"])


def checked(item: Field[Any], value: Any, name: str) -> Any:
    """A value for a field, normalised. An error calls it `name`."""
    return _checked(name, value, item.metadata["like"], item.metadata)


def check_fields(settings: Any) -> None:
    """Validate and normalise a frozen dataclass in place."""
    for item in fields(settings):
        object.__setattr__(settings, item.name, checked(item, getattr(settings, item.name), item.name))


def check_names(names: Iterable[Any], known: Iterable[str]) -> None:
    known = list(known)
    for name in names:
        if name not in known:
            close = difflib.get_close_matches(str(name).lower(), known, n=1)
            hint = f"did you mean {close[0]}? " if close else ""
            raise ConfigError(f"unknown parameter {name}; {hint}allowed: {', '.join(known)}")
