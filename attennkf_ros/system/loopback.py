"""Keeping DDS on this machine, so that a simulated /odom never reaches a real robot."""

import os
import shlex
import socket
from collections.abc import Mapping
from contextlib import suppress
from functools import cache

from attennkf_ros.errors import AttennkfError

MAX_DOMAIN_ID = 232  # beyond it, DDS's port numbers pass 65535
DOMAINS = range(80, 101)
LOCK_PORT = 6200
FAST_DDS_FILES = ("FASTRTPS_DEFAULT_PROFILES_FILE", "FASTDDS_DEFAULT_PROFILES_FILE", "FASTDDS_ENVIRONMENT_FILE")
CYCLONE_ON_LOOPBACK = (
    '<CycloneDDS><Domain><General><Interfaces><NetworkInterface address="127.0.0.1"/></Interfaces></General></Domain>'
    "</CycloneDDS>"
)


@cache
def _own_domain() -> tuple[int, socket.socket]:
    """A domain that no other demo, test or benchmark is using. The bound port holds it until this process ends."""
    lock = socket.socket()
    for domain_id in DOMAINS:
        with suppress(OSError):
            lock.bind(("127.0.0.1", LOCK_PORT + domain_id))
            return domain_id, lock
    raise AttennkfError(f"all {len(DOMAINS)} DDS domains for tests and demos are in use")


def loopback_environment(domain_id: int | None = None) -> dict[str, str]:
    """Variables for every process of one run. By default the domain is one of this process's own."""
    return {
        "ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST",
        "ROS_LOCALHOST_ONLY": "1",  # Humble ignores the range
        "ROS_STATIC_PEERS": "",
        "ROS_DISCOVERY_SERVER": "",
        # A middleware's own configuration outranks the above, and Unitree's names the robot's interface.
        # Humble selects loopback itself, and Cyclone refuses an interface that is selected twice.
        "CYCLONEDDS_URI": "" if os.environ.get("ROS_DISTRO") == "humble" else CYCLONE_ON_LOOPBACK,
        **{name: "" for name in FAST_DDS_FILES if name in os.environ},  # it complains of an empty one
        "SKIP_DEFAULT_XML_FILE": "1",  # Fast DDS reads one from the working directory
        "ROS_DOMAIN_ID": str(_own_domain()[0] if domain_id is None else domain_id),
    }


def exports(environment: Mapping[str, str]) -> str:
    """A shell command that applies a loopback environment, whatever that shell has set."""
    unset = sorted({*FAST_DDS_FILES, *(name for name, value in environment.items() if not value)})
    assignments = [f"{name}={shlex.quote(value)}" for name, value in environment.items() if value]
    return f"unset {' '.join(unset)}; export {' '.join(assignments)}"


def is_on_loopback() -> bool:
    wanted = loopback_environment(0)
    return all(os.environ.get(name, "") == value for name, value in wanted.items() if name != "ROS_DOMAIN_ID")
