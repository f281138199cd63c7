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
from attennkf_ros.offline.logs.csv_log import read_csv

if TYPE_CHECKING:
    from attennkf_ros.offline.logs.bag_files import Bag

MAX_LOADED_SAMPLES = 8_000_000  # over four hours at 500 Hz; replay streams, and has no limit
BAG_SUFFIXES = (".mcap", ".db3", ".bag", ".active", ".zstd", ".yaml")


def is_bag(path: Path) -> bool:
    return path.is_dir() or path.suffix.lower() in BAG_SUFFIXES


def lack_a_sensor(paths: list[Path]) -> bool:
    """Whether these are bags with an IMU but no joints, or with joints but no IMU."""
    if not all(path.exists() and is_bag(path) for path in paths):
        return False
    from attennkf_ros.offline.logs.bag_files import Bag

    kinds = {topic.type.rpartition("/")[2] for path in paths for topic in Bag(path).counts}
    return len(kinds & {"Imu", "JointState"}) == 1 and not kinds & {"LowState", "HighState"}


@dataclass(frozen=True)
class Log:
    path: Path
    settings: dict[str, Any] = field(default_factory=dict)
    column_map: dict[str, Any] = field(default_factory=dict)
    beside: tuple[Path, ...] = ()  # more bags of the same walk

    def __post_init__(self) -> None:
        """Whoever builds an estimator from `settings` must find there the robot that a bag shows."""
        if not (self.is_bag and self.path.exists()):
            return
        from attennkf_ros.offline.logs.bag_log import settings_shown

        with suppress(LogError):  # reading the bag raises it again
            object.__setattr__(self, "settings", self.settings | settings_shown(self._bag, self.settings))

    @cached_property
    def bags(self) -> list["Bag"]:
        from attennkf_ros.offline.logs.bag_files import Bag

        return [Bag(path) for path in (self.path, *self.beside) if path.exists() and is_bag(path)]

    @property
    def _bag(self) -> "Bag":
        from attennkf_ros.offline.logs.bag_files import Bags

        return Bags(self.bags)

    @property
    def is_bag(self) -> bool:
        return is_bag(self.path)

    def chunks(self, progress: Callable[[float], None] = lambda share: None) -> Iterator[Array]:
        for path in (self.path, *self.beside):
            if not path.exists():
                raise LogError(f"{path} does not exist")
            if self.beside and not is_bag(path):
                raise LogError(f"{path} is not a bag, and only bags can be read together")
        if not self.is_bag:
            return read_csv(self.path, self.column_map, progress)
        from attennkf_ros.offline.logs.bag_log import read_bag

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
