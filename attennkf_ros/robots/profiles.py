"""Robot profiles, read from robots.yaml."""

from pathlib import Path

import yaml

from attennkf_ros.core.compiler.records import blank
from attennkf_ros.core.maths.kinematics import Geometry

PROFILES: dict[str, dict[str, float]] = yaml.safe_load(Path(__file__).with_name("robots.yaml").read_bytes())


def geometry_record(values: dict[str, float]) -> Geometry:
    geometry = blank(Geometry)
    for name in Geometry.dtype.names or ():
        setattr(geometry, name, values[name])
    return geometry
