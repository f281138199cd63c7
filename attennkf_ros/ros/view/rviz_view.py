"""The file that RViz opens: the user's own copy of config/go1.rviz, set to this robot's frames."""

from pathlib import Path

import yaml

from attennkf_ros.errors import ConfigError
from attennkf_ros.system.files import write_text
from attennkf_ros.system.version import version


def prepare_view(shipped: Path, folder: Path, namespace: str, odom_frame: str, base_frame: str) -> Path:
    """RViz's Save writes to this copy, so a later launch opens what was saved. A new release starts a new copy.

    RViz has no option for the frame that its camera follows. Topics need no change, since their names are relative.
    """
    copy = folder / f"view_{version()}{namespace.rstrip('/').replace('/', '_')}.rviz"
    source = copy if copy.exists() else shipped
    try:
        view = yaml.safe_load(source.read_bytes())
        manager = view["Visualization Manager"]
        manager["Global Options"]["Fixed Frame"] = odom_frame
        manager["Views"]["Current"]["Target Frame"] = base_frame
    except (yaml.YAMLError, LookupError, TypeError):
        raise ConfigError(f"{source} is not an RViz file; delete it to get the usual view back") from None
    write_text(copy, yaml.safe_dump(view, sort_keys=False, width=float("inf")))
    return copy
