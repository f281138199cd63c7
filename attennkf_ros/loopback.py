"""Keeping DDS on this machine, so that a simulated /odom never reaches a real robot."""

import os
import socket
from contextlib import suppress
from functools import cache

from attennkf_ros.errors import AttennkfError

DOMAINS = range(80, 101)
LOCK_PORT = 6200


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
        "ROS_DOMAIN_ID": str(_own_domain()[0] if domain_id is None else domain_id),
    }


def is_on_loopback() -> bool:
    wanted = loopback_environment(0)
    return all(os.environ.get(name, "") == value for name, value in wanted.items() if name != "ROS_DOMAIN_ID")
