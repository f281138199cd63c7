"""The frames that /tf_static joins rigidly."""

import math

import numpy as np

from attennkf_ros.core.arrays import Floats
from attennkf_ros.core.maths.lie import from_quaternion
from attennkf_ros.drivers import wire
from attennkf_ros.errors import LogError

MAX_OFFSET_M = 1e9  # beyond any frame on Earth, and far from overflow
UNIT_TOLERANCE = 0.01  # of a quaternion's length, which people type with few digits


class StaticTree:
    def __init__(self) -> None:
        self._parents: dict[str, tuple[str, Floats]] = {}  # by child, with its pose in the parent

    def __contains__(self, frame: str) -> bool:
        return frame in self._parents or any(parent == frame for parent, _ in self._parents.values())

    def add(self, data: bytes) -> list[str]:
        """Take a serialised TFMessage, and say what in it was refused. As in tf2, the latest parent counts."""
        try:
            transforms = wire.read_transforms(data)
        except LogError as error:
            return [str(error)]
        refused = []
        for parent, child, (*position, x, y, z, w) in transforms:
            length = math.hypot(x, y, z, w)
            if not (abs(length - 1) < UNIT_TOLERANCE and all(abs(value) < MAX_OFFSET_M for value in position)):
                refused.append(f"{parent} -> {child} needs a finite position and a unit quaternion")
            elif not (parent and child) or child in self.lineage(parent):
                refused.append(f"{parent} -> {child} lacks a name or closes a loop")
            else:
                pose = np.eye(4)
                pose[:3, :3], pose[:3, 3] = from_quaternion((x / length, y / length, z / length, w / length)), position
                self._parents[child] = parent, pose
        return refused

    def lineage(self, frame: str) -> list[str]:
        """The frame, its parent, and so on to its root."""
        frames = [frame]
        while frames[-1] in self._parents:
            frames.append(self._parents[frames[-1]][0])
        return frames

    def root(self, frame: str) -> str:
        return self.lineage(frame)[-1]

    def _to_root(self, frame: str) -> Floats:
        pose = np.eye(4)
        for child in self.lineage(frame)[:-1]:
            pose = self._parents[child][1] @ pose
        return pose

    def pose(self, frame: str, seen_from: str) -> Floats:
        """4 x 4. The two frames must have one root."""
        return np.linalg.inv(self._to_root(seen_from)) @ self._to_root(frame)
