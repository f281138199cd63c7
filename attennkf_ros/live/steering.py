"""How the example controller steers round waypoints, with or without ROS."""

import math
from collections.abc import Sequence

COURSE_XY_M = [8.5, 0.0, 8.5, 2.0, 2.0, 2.0]  # along the simulator's ice and back, to stop on firm ground
SPEED_M_S = 0.6
LEAST_SPEED_M_S = 0.3  # learned policies stand still when asked to creep
MAX_TURN_RAD_S = 0.8
PASSED_M = 0.25  # from a waypoint on the way
ARRIVED_M = 0.04  # from the last one
SIDESTEP_M = 0.4  # nearer than this, turning would circle the waypoint


def steer(waypoints: list[Sequence[float]], x: float, y: float, yaw: float) -> tuple[float, float, float]:
    """Forward and left speed and yaw rate. A waypoint that has been reached is taken off the list."""
    dx, dy = waypoints[0][0] - x, waypoints[0][1] - y
    distance, bearing = math.hypot(dx, dy), math.remainder(math.atan2(dy, dx) - yaw, math.tau)
    if distance < (PASSED_M if len(waypoints) > 1 else ARRIVED_M):
        del waypoints[0]
        return 0.0, 0.0, 0.0
    speed, turn = min(SPEED_M_S, LEAST_SPEED_M_S + distance), 0.0
    if distance > SIDESTEP_M:
        speed *= max(math.cos(bearing), 0.0)
        turn = min(max(2 * bearing, -MAX_TURN_RAD_S), MAX_TURN_RAD_S)
    return speed * math.cos(bearing), speed * math.sin(bearing), turn
