"""Telling a misspelt setting from another node's parameter, where the two may stand side by side."""

import difflib
from collections.abc import Collection, Iterable
from functools import cache

from attennkf_ros.errors import ConfigError

ROS_OWN = ("qos_overrides", "start_type_description_service")  # rclpy reads these itself
LETTERS_PER_EDIT = 12  # a name may be one edit away, and one more for each 12 letters
NOT_TYPOS = ("srdf", "xrdf")  # motion planners' files, one letter from urdf


def _edit_distance(a: str, b: str) -> int:
    """Letters dropped, added, changed or swapped between two names."""

    @cache
    def between(i: int, j: int) -> int:
        if not (i and j):
            return i + j
        ways = [between(i - 1, j) + 1, between(i, j - 1) + 1, between(i - 1, j - 1) + (a[i - 1] != b[j - 1])]
        if min(i, j) > 1 and a[i - 2 : i] == b[j - 2 : j][::-1]:
            ways.append(between(i - 2, j - 2) + 1)
        return min(ways)

    return between(len(a), len(b))


def meant_by(name: str, known: Iterable[str]) -> str | None:
    """The known name that this one is a misspelling of, if any."""
    if name in NOT_TYPOS:
        return None
    # A likeness ratio will not do: odom_frame_id and base_frame, which other nodes take, score as high as a typo.
    name, near = name.partition(".")[0].lower(), []
    for setting in known:
        allowed = 1 + len(setting) // LETTERS_PER_EDIT
        if abs(len(name) - len(setting)) <= allowed and (edits := _edit_distance(name, setting)) <= allowed:
            near.append((edits, setting))
    return min(near)[1] if near else None


def foreign_names(names: Iterable[str], known: Collection[str]) -> list[str]:
    """Of names offered to every node, those that are not ours. A likely misspelling is an error instead."""
    foreign = [name for name in names if name not in known and not name.startswith(ROS_OWN)]
    for name in foreign:
        if meant := meant_by(name, known):
            raise ConfigError(
                f"unknown parameter {name}; did you mean {meant}? If it is another node's, put it under that node"
            )
    return foreign


def describe_foreign(names: Iterable[str], known: Collection[str]) -> str:
    def hinted(name: str) -> str:
        close = difflib.get_close_matches(name.lower(), known, n=1, cutoff=0.75)
        return f"{name} (ours is {close[0]})" if close else name

    return f"ignored as other nodes' parameters: {', '.join(map(hinted, names))}"
