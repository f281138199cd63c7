"""Terrains: the shape of the ground, and what it is made of at each point."""

import math

import numpy as np

from attennkf_ros.core.compiler.jit import entry, kernel
from attennkf_ros.core.maths.lie import Vec, norm, scale
from attennkf_ros.sim.records import Record, layout, new_record

TERRAINS = ("flat", "gravel", "teflon", "stairs", "slope", "soft", "mixed")  # those of the frozen test split
FIRM_TERRAINS = ("flat", "stairs", "slope", "ramp", "low_steps")
LIVE_TERRAINS = (*TERRAINS, "course", "ice", "ramp", "low_steps")
ICE_FRICTION = 0.06, 0.4  # from wet ice to a wet, polished floor
FIRM, GRAVEL, TEFLON, SOIL = 0, 1, 2, 3
ZONE_M = 3.0  # length of each part of the mixed course
START_M = 1.0  # every course starts level
SOLID_TREADS = 80  # over 20 m

TERRAIN = layout(
    zones=4,  # material of successive zones along x, repeating
    slope=2,
    rise_m=float,
    run_m=float,
    flight_steps=float,  # stairs turn round after this many
    is_ramp=bool,  # the stairs' rise, without their steps
    solid=bool,  # the steps are rigid boxes, whose risers and edges stop a foot
    bump_m=float,
    friction=float,
    teflon_friction=float,
    teflon_share=float,
    gravel_slide_m=float,
    gravel_drop_m=float,
    gravel_friction=float,
    soil_sink_m=float,  # under 60 N
    soil_exponent=float,  # Bekker's n: force grows as depth^n
    soil_time_s=float,
    soil_shear_m=float,
    salt=float,
)


def draw_terrain(name: str, rng: np.random.Generator, unseen_soil: bool = False) -> Record:
    """`unseen_soil` takes the soil's exponent from a band that is otherwise left out."""
    t = new_record(TERRAIN)
    material = {"gravel": GRAVEL, "teflon": TEFLON, "ice": TEFLON, "soft": SOIL}.get(name, FIRM)
    t["zones"] = rng.permutation(4) if name == "mixed" else material
    if name == "course":
        t["zones"] = FIRM, TEFLON, SOIL, FIRM
    t["friction"], t["salt"] = rng.uniform(0.6, 1.1), rng.uniform(0, 100)
    t["teflon_friction"], t["teflon_share"] = rng.uniform(0.12, 0.18), rng.uniform(0.6, 1.0)
    t["gravel_slide_m"], t["gravel_drop_m"] = rng.uniform(0.01, 0.035), rng.uniform(0.004, 0.016)
    t["gravel_friction"] = rng.uniform(0.15, 0.35)
    t["soil_sink_m"], t["soil_time_s"] = rng.uniform(0.004, 0.028), rng.uniform(0.008, 0.05)
    seen_exponent = rng.uniform(0.5, 1.05) if rng.random() < 0.6 else rng.uniform(1.45, 2.0)
    t["soil_exponent"] = rng.uniform(1.15, 1.35) if unseen_soil else seen_exponent
    t["soil_shear_m"] = rng.uniform(0, 0.01)
    t["bump_m"] = {"gravel": 0.012, "soft": rng.uniform(0, 0.008)}.get(name, 0.0)
    if name in ("stairs", "mixed"):
        t["rise_m"], t["run_m"] = rng.choice([-1, 1]) * rng.uniform(0.10, 0.14), rng.uniform(0.28, 0.38)
        t["flight_steps"] = rng.integers(5, 14) if name == "stairs" else 3
    if name == "slope":
        t["slope"] = rng.choice([-1, 1]) * math.tan(math.radians(rng.uniform(2, 14))), 0.0
    if name == "course":  # the demo's must show drift whatever the seed
        t["soil_sink_m"], t["teflon_share"] = 0.025, 1.0
    if name == "ice":
        t["teflon_friction"] = math.exp(rng.uniform(*np.log(ICE_FRICTION)))
        t["teflon_share"] = min(rng.uniform(0.4, 2.0), 1.0)
    if name == "ramp":
        t["is_ramp"], t["run_m"], t["flight_steps"] = True, 0.15, rng.integers(8, 30)
        t["rise_m"] = rng.choice([-1, 1]) * t["run_m"] * math.tan(math.radians(rng.uniform(3, 13)))
    if name == "low_steps":
        t["rise_m"], t["run_m"] = rng.choice([-1, 1]) * rng.uniform(0.015, 0.05), rng.uniform(0.3, 0.9)
        t["flight_steps"] = rng.integers(3, 10)
    return t


@kernel
def _cell_noise(t: Record, x: float, y: float, cell_m: float) -> float:
    """A repeatable number in [0, 1) for each square of the floor."""
    return (math.sin(12.9898 * math.floor(x / cell_m) + 78.233 * math.floor(y / cell_m) + t.salt) * 43758.5) % 1.0


@kernel
def _stair_position(t: Record, x: float) -> float:
    """Height in steps, as a ramp: a flight, a landing, a flight back and a longer landing."""
    along = (max(x - START_M, 0.0) / t.run_m) % (2 * t.flight_steps + 20)
    return max(min(along, t.flight_steps, 2 * t.flight_steps + 4 - along), 0.0)


@entry
def smooth_height(t: Record, x: float, y: float) -> float:
    """The height that the trunk follows."""
    stairs = t.rise_m * _stair_position(t, x) if t.run_m else 0.0
    return stairs + t.slope[0] * x + t.slope[1] * y


def treads(t: Record) -> list[tuple[float, float, float]]:
    """Where each level stretch starts and ends along x, and its height."""
    edges = START_M + (np.arange(SOLID_TREADS) + 0.5) * t["run_m"]
    tops = np.round([0.0, *(smooth_height(t, x + t["run_m"] / 2, 0.0) for x in edges)], 6)
    steps = np.flatnonzero(np.diff(tops))
    return list(zip([-100.0, *edges[steps]], [*edges[steps], 100.0], [0.0, *tops[steps + 1]], strict=True))


@kernel
def incline(t: Record, x: float, y: float) -> float:
    """The part of the height that has no steps."""
    return t.slope[0] * x + t.slope[1] * y + (t.rise_m * _stair_position(t, x) if t.is_ramp else 0.0)


@kernel
def surface_normal(t: Record, x: float) -> Vec:
    ramp = t.rise_m * (_stair_position(t, x + 0.01) - _stair_position(t, x - 0.01)) / 0.02 if t.is_ramp else 0.0
    normal = (-t.slope[0] - ramp, -t.slope[1], 1.0)
    return scale(normal, 1 / norm(normal))


@kernel
def height(t: Record, x: float, y: float) -> float:
    stairs = t.rise_m * math.floor(_stair_position(t, x) + 0.5) if t.run_m and not t.is_ramp else 0.0
    return stairs + incline(t, x, y) + t.bump_m * (2 * _cell_noise(t, x, y, 0.2) - 1)


@kernel
def material_at(t: Record, x: float, y: float) -> int:
    material = int(t.zones[int(math.floor(x / ZONE_M)) % 4])
    return FIRM if material == TEFLON and _cell_noise(t, x, y, 0.7) > t.teflon_share else material
