"""Settings as YAML in the form of a ROS parameter file, which the node and the commands both read."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any

import yaml

from attennkf_ros.config import GROUPS, make_configs
from attennkf_ros.errors import ConfigError

MAX_BYTES = 1_000_000
NODE_NAME = "attennkf"
_PATHS = ("compensator_model", "contact_model")


class _Loader(yaml.SafeLoader):
    """YAML would let the second of two equal keys win in silence."""

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        keys = [key.value for key, _ in node.value if isinstance(key.value, str)]
        if len(set(keys)) < len(keys):
            raise yaml.YAMLError(f"{next(key for key in keys if keys.count(key) > 1)} is set twice")
        return super().construct_mapping(node, deep)


def _parse(text: str | bytes, origin: object) -> Any:
    try:
        return yaml.load(text, _Loader)
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        raise ConfigError(f"{origin} is not valid YAML: {' '.join(str(error).split())[:240]}") from None


def read_mapping(path: Path) -> dict[str, Any]:
    if path.stat().st_size > MAX_BYTES:
        raise ConfigError(f"{path} is over the limit of {MAX_BYTES} bytes")
    content = _parse(path.read_bytes(), path)
    if not isinstance(content, dict):
        raise ConfigError(f"{path} holds no lines of the form `name: value`")
    return content


def read_settings(path: Path) -> dict[str, Any]:
    """A flat file, or a ROS parameter file's sections for this node."""
    content = read_mapping(path)
    sections = {
        str(k): v["ros__parameters"] or {} for k, v in content.items() if isinstance(v, dict) and "ros__parameters" in v
    }
    if sections:
        ours = [values for name, values in sections.items() if name.split("/")[-1] in (NODE_NAME, "*", "**")]
        if not ours or len(sections) < len(content) or not all(isinstance(values, dict) for values in ours):
            raise ConfigError(f"{path}: settings must stand under `/**:` or `{NODE_NAME}:`, then `ros__parameters:`")
        content = {name: value for values in ours for name, value in values.items()}
    for name in _PATHS:
        if content.get(name) and isinstance(content[name], str):
            content[name] = str(path.resolve().parent / Path(content[name]).expanduser())
    # A file that spells out the default topic names has not chosen them over a bag's own.
    defaults = {item.name: item.default for item in fields(GROUPS[1])}
    return {name: value for name, value in content.items() if name not in defaults or value != defaults[name]}


def gather_settings(path: Path | None, assignments: Iterable[str]) -> dict[str, Any]:
    """A file's settings, overridden by KEY=VALUE texts, and checked."""
    settings = read_settings(path) if path else {}
    for assignment in assignments:
        name, equals, text = assignment.partition("=")
        if not equals:
            raise ConfigError(f"--set needs KEY=VALUE, not {assignment!r}")
        value = _parse(text, f"the value of {name}")
        settings[name.strip()] = "" if value is None else value
    make_configs(settings)
    return settings | {name: str(Path(settings[name]).expanduser().absolute()) for name in _PATHS if settings.get(name)}


def _text(value: Any) -> str:
    if isinstance(value, tuple | list):
        return f"[{', '.join(map(_text, value))}]"
    # ROS and YAML 1.1 agree on floats only when they are written with a point.
    return yaml.safe_dump(value).split()[0] if isinstance(value, float) else json.dumps(value)


def settings_text(settings: Mapping[str, Any]) -> str:
    """A commented parameter file. What is not in `settings` is commented out at its default."""
    lines = ["# Remove the # before a setting to change it.", "/**:", "  ros__parameters:"]
    for group in make_configs(settings):
        lines += ["", f"    # --- {group.__doc__}"]
        for item in fields(group):
            active = item.name in settings or item.name == "robot"  # ROS refuses a file with no parameter
            choices = f" One of: {', '.join(item.metadata['choices'])}." * bool(item.metadata["choices"])
            lines += ["", f"    # {item.metadata['doc']}{choices}"]
            lines += [f"    {'' if active else '# '}{item.name}: {_text(getattr(group, item.name))}"]
    return "\n".join(lines) + "\n"
