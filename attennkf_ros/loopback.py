"""Keeping DDS on this machine, so that a simulated /odom never reaches a real robot."""

import os


def loopback_environment(domain_id: int | None = None) -> dict[str, str]:
    """Variables for every process of one run. By default the domain is one of this process's own."""
    return {
        "ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST",
        "ROS_LOCALHOST_ONLY": "1",  # Humble ignores the range
        "ROS_STATIC_PEERS": "",
        "ROS_DISCOVERY_SERVER": "",
        "ROS_DOMAIN_ID": str(60 + os.getpid() % 40 if domain_id is None else domain_id),
    }


def is_on_loopback() -> bool:
    wanted = loopback_environment()
    return all(os.environ.get(name, "") == value for name, value in wanted.items() if name != "ROS_DOMAIN_ID")
