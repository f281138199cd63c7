"""Arguments that several commands share."""

import argparse
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tqdm import tqdm

from attennkf_ros.errors import AttennkfError, ConfigError
from attennkf_ros.offline.logs.log import Log, lack_a_sensor
from attennkf_ros.settings.file import gather_settings, read_mapping

Args = argparse.Namespace


def command(commands: Any, run: Callable[[Args], None]) -> argparse.ArgumentParser:
    """A subcommand named and described by its function."""
    parser = commands.add_parser(run.__name__, description=run.__doc__)
    parser.set_defaults(run=run)
    return parser


def within(kind: type, low: float, high: float) -> Callable[[str], Any]:
    def number(text: str) -> Any:
        if not low <= kind(text) <= high:
            raise argparse.ArgumentTypeError(f"must be from {low:g} to {high:g}, not {text}")
        return kind(text)

    return number


def add_out(parser: argparse.ArgumentParser, required: bool = True) -> None:
    parser.add_argument("--out", type=Path, required=required, metavar="DIR", help="folder for the results")
    parser.add_argument("--overwrite", action="store_true", help="replace results that are already there")


def _paths_in(value: Any) -> list[str]:
    """The files that an argument names: as they are, as FILE:BODY, or as KEY=FILE."""
    if isinstance(value, list):
        return [path for item in value for path in _paths_in(item)]
    text = str(value) if isinstance(value, str | Path) else ""
    return list(filter(os.path.isfile, {text, text.rpartition(":")[0], text.partition("=")[2]}))


def check_out(args: Args, *names: str) -> None:
    """Refuse to replace an earlier result unasked, or an input at all."""
    inputs = [path for key, value in vars(args).items() if key != "out" for path in _paths_in(value)]
    for name in names:
        if (args.out / name).exists() and any((args.out / name).samefile(path) for path in inputs):
            raise AttennkfError(f"{args.out / name} is an input of this command; choose another --out")
        if (args.out / name).exists() and not args.overwrite:
            raise AttennkfError(f"{args.out / name} exists; choose another --out, or pass --overwrite")


def add_settings(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--config", type=Path, metavar="FILE", help="settings, as in config/go1.yaml")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="override one setting")
    parser.add_argument(
        "--column-map", type=Path, metavar="FILE", help="a CSV's own headers; see config/serow_columns.yaml"
    )


def log_of(args: Args, path: Path, *beside: Path, robot: str = "") -> Log:
    settings = gather_settings(args.config, [*args.set, f"robot={robot}"] if robot else args.set)
    return Log(path, settings, read_mapping(args.column_map) if args.column_map else {}, beside)


def logs_of(args: Args) -> list[Log]:
    """One for each walk. A bag that lacks the IMU or the joints is read together with the next."""
    walks: list[list[Path]] = []
    for path in args.logs:
        if walks and lack_a_sensor(walks[-1]):
            walks[-1].append(path)
        else:
            walks.append([path])
    robots = args.robot * len(walks) if len(args.robot) == 1 else args.robot or [""] * len(walks)
    if not len(args.reference or walks) == len(robots) == len(walks):
        raise ConfigError("give one --reference for each log, and one --robot for each or for all, in the same order")
    return [log_of(args, *paths, robot=robot) for paths, robot in zip(walks, robots, strict=True)]


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[[float], Any]]:
    """Yields a function that takes the share done. Silent unless there is a terminal."""
    with tqdm(
        desc=label, total=1.0, disable=None, leave=False, bar_format="{l_bar}{bar}| {elapsed}<{remaining}"
    ) as bar:
        yield lambda share: bar.update(min(share, 0.999) - bar.n)
