"""The simulated ground as RViz markers: tiles coloured by material, with each stretch named."""

from typing import Any

import numpy as np
from visualization_msgs.msg import Marker, MarkerArray

from attennkf_ros.ros.view import markers
from attennkf_ros.sim import terrain
from attennkf_ros.sim.records import Record

# Dull colours, so that feet, paths and text stand out on each.
MATERIALS = {
    terrain.FIRM: ("firm", (0.2, 0.21, 0.24)),
    terrain.GRAVEL: ("gravel", (0.36, 0.35, 0.3)),
    terrain.TEFLON: ("ice", (0.25, 0.42, 0.5)),
    terrain.SOIL: ("soft soil", (0.35, 0.25, 0.16)),
}
TILE_M, THICKNESS_M = 0.25, 0.01  # smaller than a stair tread
X_RANGE_M, Y_RANGE_M = (-3.0, 24.0), (-3.0, 5.0)  # two rounds of the materials, and room for the example course
LABEL_Y_M = -0.7  # between the camera and the robot's way, clear of the status text


def ground_markers(ground: Record, frame: str) -> Any:
    ground = ground.view((np.record, ground.dtype))  # its fields as attributes, as compiled code has them
    xs, ys = (np.arange(*ends, TILE_M) + TILE_M / 2 for ends in (X_RANGE_M, Y_RANGE_M))
    tiles: dict[int, list[tuple[float, float, float]]] = {}
    for x in xs:
        for y in ys:
            centre = x, y, terrain.height(ground, x, y) - THICKNESS_M / 2 - 0.005  # just under RViz's grid
            tiles.setdefault(terrain.material_at(ground, x, y), []).append(centre)
    place, size = markers.Place(frame), (TILE_M, TILE_M, THICKNESS_M)
    drawn = [markers.marker("ground", Marker.CUBE_LIST, place, MATERIALS[k][1], size, tiles[k]) for k in tiles]
    for made in drawn:
        made.color.a = 0.7  # so that a foot that sinks stays in view
    for x in np.arange(*X_RANGE_M, terrain.ZONE_M) + terrain.ZONE_M / 2:
        name, _ = MATERIALS[terrain.material_at(ground, x, LABEL_Y_M)]
        above = x, LABEL_Y_M, terrain.height(ground, x, LABEL_Y_M) + 0.08
        drawn.append(markers.text("materials", name, place._replace(position=above), (0.7, 0.75, 0.8)))
    return MarkerArray(markers=[markers.lasting(made, number) for number, made in enumerate(drawn)])
