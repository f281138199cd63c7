"""Robot profiles, read from robots.yaml."""

from pathlib import Path

import yaml

from attennkf_ros.core.compiler.jit import Record, layout, new_record

PROFILES: dict[str, dict[str, float]] = yaml.safe_load(Path(__file__).with_name("robots.yaml").read_bytes())
GEOMETRY = layout(**dict.fromkeys(PROFILES["go1"], float))


def geometry_record(values: dict[str, float]) -> Record:
    record = new_record(GEOMETRY)
    for name, value in values.items():
        record[name] = value
    return record
