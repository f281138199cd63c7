"""The `attennkf` command."""

import argparse
import logging
import sys
import textwrap

from attennkf_ros.cli import logs, serve, simulation
from attennkf_ros.errors import AttennkfError
from attennkf_ros.system.process import as_command
from attennkf_ros.system.version import version

FOR_OWNERS = ("demo", "serve", "evaluate", "replay", "calibrate", "score", "simulate", "benchmark")
EXTRAS = {
    "rosbags": "tools",
    "mcap": "tools",
    "lz4": "tools",
    "zstandard": "tools",
    "orjson": "tools",
    "bokeh": "tools",
    "matplotlib": "tools",
    "cyclonedds": "serve",
    "mujoco": "sim",
    "torch": "train",
    "onnx": "train",
    "cma": "tune",
    "gtsam": "peers",
}


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("attennkf", formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--version", action="version", version=f"attennkf_ros {version()}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND", help="COMMAND --help lists its options")
    serve.add_commands(commands)
    logs.add_commands(commands)
    simulation.add_commands(commands)
    lines = ["Proprioceptive odometry for quadrupeds."]
    for title, names in (
        ("For your robot", FOR_OWNERS),
        ("For research", sorted(commands.choices.keys() - FOR_OWNERS)),
    ):
        lines += ["", f"{title}:"]
        for name in names:
            lines += textwrap.wrap(f"  {name:<11}{commands.choices[name].description}", 79, subsequent_indent=" " * 13)
    parser.description = "\n".join(lines)
    return parser


def main(arguments: list[str] | None = None) -> None:
    args = make_parser().parse_args(arguments)
    logging.basicConfig(format="warning: %(message)s")
    try:
        with as_command():
            args.run(args)
    except AttennkfError as error:
        sys.exit(f"error: {error}")
    except OSError as error:
        sys.exit(f"error: {error.filename}: {error.strerror}" if error.filename else f"error: {error}")
    except ModuleNotFoundError as error:
        if error.name not in EXTRAS:
            raise
        sys.exit(
            f'error: this needs {error.name}; in the attennkf_ros checkout run: pip install ".[{EXTRAS[error.name]}]"'
        )
    except KeyboardInterrupt:
        sys.exit(130)
