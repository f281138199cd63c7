"""A map whose z does not point up, as a LiDAR odometry's does not if it starts from a tilted sensor.

The source's orientation and /odom's direction of gravity show which way is up in the map. A tilted marker on the robot
shows the same, so the tilt is believed only while the source's rise and fall do not contradict it.
"""

import math

import numpy as np

from attennkf_ros.core.arrays import Array
from attennkf_ros.core.maths import lie
from attennkf_ros.core.slow.history import POSITION, UP

LEAST_TILT_RAD = 0.06  # less is within the trunk's wobble and the IMU's mounting, and the filter follows it anyway
CHANGE_RAD = 0.03  # half of that, as hysteresis
MEMORY_POSES = 50
CHORD_M = 0.5  # long beside the noise of a SLAM
CONTRADICTION_M = 0.08  # of summed height error, by which the level map must fit better


class Levelling:
    def __init__(self) -> None:
        self.to_level, self.tilt_rad = np.eye(3), 0.0
        self._up_map, self._poses = np.array(lie.UP), 0
        self._start: tuple[Array, Array] | None = None  # of a chord: the source's position, and /odom's
        self._against_m = 0.0

    def interrupt(self) -> None:
        self._start = None

    def add(self, position: Array, rotation: Array, odom: Array) -> bool:
        """True if that changes `to_level`."""
        self._poses = min(self._poses + 1, MEMORY_POSES)
        self._up_map += (rotation @ odom[UP:][:3] - self._up_map) / self._poses
        up = self._up_map / (np.linalg.norm(self._up_map) + 1e-12)
        self._start = self._start or (position, odom[POSITION:][:3])
        theirs, ours = position - self._start[0], odom[POSITION:][:3] - self._start[1]
        if (length_m := np.linalg.norm(ours)) > CHORD_M:
            if abs(np.linalg.norm(theirs) / length_m - 1) < 0.3:  # or one end was an outlier
                against_m = abs(theirs @ up - ours[2]) - abs(theirs[2] - ours[2])
                if abs(against_m) > LEAST_TILT_RAD * length_m:  # less is noise, which would add up
                    self._against_m = lie.clamp(self._against_m + against_m, -CHORD_M, CHORD_M)
            self._start = None
        tilt_rad = math.acos(lie.clamp(up[2], -1.0, 1.0))
        if tilt_rad < LEAST_TILT_RAD - (CHANGE_RAD if self.tilt_rad else 0.0) or self._against_m > CONTRADICTION_M:
            up, tilt_rad = np.array(lie.UP), 0.0
        if up @ self.to_level[2] > math.cos(CHANGE_RAD):
            return False
        # By the least further turn, since the least turn from an upside-down map may be about any level axis.
        x, y, z = self.to_level @ up
        across = math.hypot(x, y)
        axis = (y / across, -x / across, 0.0) if across > 1e-9 else (1.0, 0.0, 0.0)
        turn = np.array(lie.exp(lie.scale(axis, math.atan2(across, z))))
        self.to_level, self.tilt_rad = turn @ self.to_level if tilt_rad else np.eye(3), tilt_rad
        return True
