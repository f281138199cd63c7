"""The `attennkf` command."""

import argparse
import logging
import sys

from attennkf_ros.cli import logs, simulation
from attennkf_ros.errors import AttennkfError
from attennkf_ros.support.process import as_command
from attennkf_ros.support.version import version

EXTRAS = {
    "rosbags": "tools",
    "mcap": "tools",
    "lz4": "tools",
    "zstandard": "tools",
    "orjson": "tools",
    "bokeh": "tools",
    "matplotlib": "tools",
    "mujoco": "sim",
    "torch": "train",
    "onnx": "train",
    "cma": "tune",
    "gtsam": "peers",
}


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser("attennkf", description="Proprioceptive odometry for quadrupeds.")
    parser.add_argument("--version", action="version", version=f"attennkf_ros {version()}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    logs.add_commands(commands)
    simulation.add_commands(commands)
    args = parser.parse_args(arguments)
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
