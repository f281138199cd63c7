"""Robot profiles, read from robots.yaml."""

from pathlib import Path
from typing import Any

import yaml

PROFILES: dict[str, dict[str, Any]] = yaml.safe_load(Path(__file__).with_name("robots.yaml").read_bytes())
