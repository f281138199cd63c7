"""How the robot moves."""

from attennkf_ros.core.compiler.records import Record

RESTING, STANDING, WALKING, AIRBORNE, CARRIED, FALLEN = range(1, 7)


class Motion(Record):
    mode: int
