"""Settings as YAML in the form of a ROS parameter file, which the node and the commands both read."""

import json
import logging
import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import fields
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any

import yaml

from attennkf_ros.config import GROUPS, RETIRED, make_configs
from attennkf_ros.errors import ConfigError
from attennkf_ros.fields import check_names
from attennkf_ros.robots.urdf import is_path
from attennkf_ros.settings.names import ROS_OWN, describe_foreign, foreign_names

log = logging.getLogger(__name__)
MAX_BYTES = 1_000_000  # about a hundred times config/go1.yaml
MAX_SECTIONS = 10_000  # YAML aliases can expand a small file without bound
NODE_NAME = "attennkf"
_PATHS = ("compensator_model", "contact_model", "urdf")
_KNOWN = [item.name for group in GROUPS for item in fields(group)] + ["use_sim_time", *RETIRED]
_WILDCARDS = {"*": "/[^/]+", "**": "(/[^/]+)*"}


class NoSectionError(ConfigError):
    """A sound parameter file that holds nothing for the estimator."""


class _Loader(yaml.SafeLoader):
    """YAML would let the second of two equal keys win in silence, and a few aliases fill the memory."""

    def construct_document(self, node: Any) -> Any:
        @cache
        def size(node: yaml.Node) -> int:
            if isinstance(node, yaml.ScalarNode):
                return 1 + len(node.value)
            return 1 + sum(map(size, chain(*node.value) if isinstance(node, yaml.MappingNode) else node.value))

        if size(node) > 2 * MAX_BYTES:
            raise yaml.YAMLError(f"its aliases expand to over {2 * MAX_BYTES} characters")
        return super().construct_document(node)

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        if isinstance(node, yaml.MappingNode):
            keys = Counter(key.value for key, _ in node.value if isinstance(key.value, str))
            if repeated := [key for key, count in keys.items() if count > 1]:
                raise yaml.YAMLError(f"{repeated[0]} is set twice")
        return super().construct_mapping(node, deep)


def _parse(text: str | bytes, origin: object) -> Any:
    try:
        return yaml.load(text, _Loader)
    except Exception as error:  # a tag such as !!bool on other text raises whatever its conversion does
        raise ConfigError(f"{origin} is not valid YAML: {' '.join(str(error).split())[:240]}") from None


def read_mapping(path: Path) -> dict[str, Any]:
    if path.stat().st_size > MAX_BYTES:
        raise ConfigError(f"{path} is over the limit of {MAX_BYTES} bytes")
    content = _parse(path.read_bytes(), path)
    if not isinstance(content, dict):
        raise ConfigError(f"{path} holds no lines of the form `name: value`")
    return content


def _misplaced(path: Path) -> str:
    return f"{path}: settings must stand under `/**:` or `{NODE_NAME}:`, then `ros__parameters:`"


def _sections(path: Path, content: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """Parameters by node name, which may be nested under its namespace. Empty for a flat file."""
    sections: dict[str, dict[str, Any]] = {}
    pending, stray = [(str(name), value) for name, value in content.items()], False
    for name, value in pending:
        if not isinstance(value, dict) or len(pending) > MAX_SECTIONS:
            stray = True
        elif "ros__parameters" not in value:
            pending += [(f"/{name.strip('/')}/{str(key).strip('/')}", inner) for key, inner in value.items()]
        elif isinstance(values := value["ros__parameters"] or {}, dict):
            sections.setdefault(name, {}).update({str(key): item for key, item in values.items()})
        else:
            raise ConfigError(_misplaced(path))
    if sections and stray:
        raise ConfigError(_misplaced(path))
    return sections


def _leaf(section: str) -> str:
    return section.rpartition("/")[2]


def _applies(section: str, namespace: str, node: str) -> bool:
    """By ROS's wildcards. Beyond them, a bare node name serves in any namespace."""
    pattern = "".join(_WILDCARDS.get(part, "/" + re.escape(part)) for part in section.strip("/").split("/"))
    return section == node or bool(re.fullmatch(pattern, "/".join(["", *filter(None, namespace.split("/")), node])))


def _only_namespace(path: Path, sections: Iterable[str]) -> str | None:
    """The namespace of the one robot that a file names, if it names any."""
    placed = [name for name in sections if "/" in name and "*" not in name.rpartition("/")[0]]
    named = [name for name in placed if _leaf(name) == NODE_NAME]
    named = named or [name for name in placed if _leaf(name) in _WILDCARDS and name.strip("/") != _leaf(name)]
    namespaces = {name.rpartition("/")[0].strip("/") for name in named}
    if len(namespaces) > 1:
        raise ConfigError(f"{path} is ambiguous: it has sections {', '.join(named)}; copy one to a file of its own")
    return namespaces.pop() if namespaces else None


def names_addressed_to(path: Path, namespace: str, node: str) -> set[str]:
    """The parameters that a file sets for this node by its name, rather than for every node."""
    sections = _sections(path, read_mapping(path))
    return {
        key for name in sections if _leaf(name) == node and _applies(name, namespace, node) for key in sections[name]
    }


def _merge(
    path: Path, sections: dict[str, dict[str, Any]], namespace: str | None, warn: Callable[[str], None]
) -> dict[str, Any]:
    namespace = _only_namespace(path, sections) if namespace is None else namespace
    possible = [name for name in sections if _leaf(name) in (NODE_NAME, *_WILDCARDS)]
    ours = [name for name in possible if namespace is None or _applies(name, namespace, NODE_NAME)]
    named = [name for name in possible if _leaf(name) == NODE_NAME]
    if named and not set(named) & set(ours):
        missing = f"{path} has sections {', '.join(named)}, but none for the namespace {namespace}"
        if not ours:
            raise ConfigError(missing)
        warn(missing)
    if not ours:
        raise NoSectionError(_misplaced(path))
    settings: dict[str, Any] = {}
    # The more exactly a section names the node, the later it is applied.
    for name in sorted(
        ours, key=lambda name: (_leaf(name) == NODE_NAME, len(re.findall(r"[^/*]+", name)), name[0] == "/")
    ):
        foreign = [] if _leaf(name) == NODE_NAME else foreign_names(sections[name], _KNOWN)
        if foreign:
            warn(f"{path}, under {name}: {describe_foreign(foreign, _KNOWN)}")
        settings |= {key: value for key, value in sections[name].items() if key not in foreign}
    return settings


def _with_paths_from(folder: Path, settings: Mapping[str, Any]) -> dict[str, Any]:
    files = {name: value for name in _PATHS if (value := settings.get(name)) and isinstance(value, str)}
    return {
        **settings,
        **{name: str(folder / os.path.expanduser(file)) for name, file in files.items() if is_path(file)},
    }


def read_settings(
    path: Path, namespace: str | None = None, warn: Callable[[str], None] = log.warning
) -> dict[str, Any]:
    """A flat file, or a ROS parameter file's sections for the estimator in `namespace`, which is None offline."""
    content = read_mapping(path)
    if sections := _sections(path, content):
        content = _merge(path, sections, namespace, warn)
    settings = {name: value for name, value in content.items() if not str(name).startswith(ROS_OWN)}
    check_names(settings, _KNOWN)
    if namespace is None:
        content = settings
    content = _with_paths_from(path.resolve().parent, content)
    if namespace is not None:  # a launch file may have defaults of its own
        return content
    # A file that spells out the default topic names has not chosen them over a bag's own.
    defaults = {item.name: item.default for item in fields(GROUPS[1])}
    return {name: value for name, value in content.items() if name not in defaults or value != defaults[name]}


def typed_setting(name: str, text: str) -> dict[str, Any]:
    """One setting as it is typed on a command line. A path is taken from the working folder."""
    value = _parse(text, f"the value of {name}")
    return _with_paths_from(Path.cwd(), {name: "" if value is None else value})


def gather_settings(path: Path | None, assignments: Iterable[str]) -> dict[str, Any]:
    """A file's settings, overridden by KEY=VALUE texts, and checked."""
    settings = read_settings(path) if path else {}
    for assignment in assignments:
        name, equals, text = assignment.partition("=")
        if not equals:
            raise ConfigError(f"--set needs KEY=VALUE, not {assignment!r}")
        settings |= typed_setting(name.strip(), text)
    make_configs(settings)
    return settings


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
            choices = f" One of: {', '.join(item.metadata['choices'])}." if item.metadata["choices"] else ""
            lines += ["", f"    # {item.metadata['doc']}{choices}"]
            lines += [f"    {'' if active else '# '}{item.name}: {_text(getattr(group, item.name))}"]
    return "\n".join(lines) + "\n"


def user_folder() -> Path:
    """Where learned settings and the RViz view are kept."""
    return Path(os.environ.get("ROS_HOME") or "~/.ros").expanduser() / "attennkf"
