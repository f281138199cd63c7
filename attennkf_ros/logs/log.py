"""A log on disk, of whichever kind, with the settings for reading it."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from attennkf_ros.config import make_configs
from attennkf_ros.core import sample
from attennkf_ros.core.arrays import Array
from attennkf_ros.errors import LogError
from attennkf_ros.logs.csv_log import read_csv

if TYPE_CHECKING:
    from attennkf_ros.logs.bag_files import Bag

MAX_LOADED_SAMPLES = 8_000_000  # over four hours at 500 Hz; replay streams, and has no limit
BAG_SUFFIXES = (".mcap", ".db3", ".bag", ".active", ".zstd", ".yaml")


@dataclass(frozen=True)
class Log:
    path: Path
    settings: dict[str, Any] = field(default_factory=dict)
    column_map: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        """Whoever builds an estimator from `settings` must find there the robot that a bag shows."""
        if not (self.is_bag and self.path.exists()):
            return
        from attennkf_ros.logs.bag_log import settings_shown

        with suppress(LogError):  # reading the bag raises it again
            object.__setattr__(self, "settings", self.settings | settings_shown(self._bag, self.settings))

    @cached_property
    def _bag(self) -> "Bag":
        from attennkf_ros.logs.bag_files import Bag

        return Bag(self.path)

    @property
    def is_bag(self) -> bool:
        return self.path.is_dir() or self.path.suffix.lower() in BAG_SUFFIXES

    def chunks(self, progress: Callable[[float], None] = lambda share: None) -> Iterator[Array]:
        if not self.path.exists():
            raise LogError(f"{self.path} does not exist")
        if not self.is_bag:
            return read_csv(self.path, self.column_map, progress)
        from attennkf_ros.logs.bag_log import read_bag

        config, inputs, _ = make_configs(self.settings)
        return read_bag(self._bag, config.robot, inputs, set(self.settings), progress)

    def load(self) -> Array:
        chunks, count = [sample.empty_rows(0)], 0
        for chunk in self.chunks():
            chunks.append(chunk)
            count += len(chunk)
            if count > MAX_LOADED_SAMPLES:
                raise LogError(f"{self.path} has over {MAX_LOADED_SAMPLES} samples; only replay takes more")
        return np.concatenate(chunks)
