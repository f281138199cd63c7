"""The command that runs the estimator on a robot, with no ROS."""

import logging
from typing import Any

from attennkf_ros.cli.options import Args, add_settings, command, within
from attennkf_ros.settings.file import gather_settings
from attennkf_ros.system.loopback import MAX_DOMAIN_ID


def serve(args: Args) -> None:
    """Read a Go2's rt/lowstate and send SportModeState, odometry and status, with no ROS. It sends no command."""
    from attennkf_ros.serve import server

    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", datefmt="%X", force=True)
    server.log.setLevel(logging.INFO)
    server.serve(args.interface, args.domain, gather_settings(args.config, args.set))


def add_commands(commands: Any) -> None:
    parser = command(commands, serve)
    parser.add_argument(
        "--interface", required=True, metavar="NAME", help="the robot's network interface, such as eth0"
    )
    parser.add_argument(
        "--domain", type=within(int, 0, MAX_DOMAIN_ID), default=0, help="DDS domain: 0 (a robot) or 1 (unitree_mujoco)"
    )
    add_settings(parser)
