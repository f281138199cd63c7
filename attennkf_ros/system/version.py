"""The package's version, which setup.py holds."""

from importlib import metadata


def version() -> str:
    try:
        return metadata.version("attennkf_ros")
    except metadata.PackageNotFoundError:
        return "(not installed)"
