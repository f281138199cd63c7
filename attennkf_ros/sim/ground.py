"""Contact between a ball foot and ground that may give way.

Two contact models, so that the networks cannot learn one model's quirks: MuJoCo's own solver on a pad
under each foot, and an elastic rubber foot with stick-slip friction, applied as an external force.
"""

import math

import numpy as np

from attennkf_ros.core.compiler.jit import kernel
from attennkf_ros.core.maths.lie import ZERO, Vec, add_scaled, clamp, dot, norm, put, scale, sub, vec
from attennkf_ros.sim.body import STEP_S
from attennkf_ros.sim.records import Record, layout
from attennkf_ros.sim.terrain import GRAVEL, SOIL, TEFLON, height, incline, material_at, surface_normal

FOOTHOLD = layout(
    touching=bool,
    material=int,
    level_m=float,  # of the surface where the foot landed, less the slope
    sink_m=float,
    drop_m=float,  # how far this stone will settle
    slide_m=float,  # how far the foot can still slide before the stones jam
    friction=float,
    stretch=3,
    force_n=float,
)
RUBBER = layout(stiffness=float, damping=float, shear_stiffness=float, creep_per_s=float)


@kernel
def _land(f: Record, t: Record, x: float, y: float) -> None:
    f.material = material_at(t, x, y)
    f.slide_m = f.drop_m = 0.0
    if f.material == GRAVEL:
        f.slide_m = t.gravel_slide_m * np.random.uniform(0.2, 1.8)
        f.drop_m = t.gravel_drop_m * np.random.uniform(0.2, 1.8)
    elif f.material == SOIL:
        f.slide_m = t.soil_shear_m * np.random.uniform(0.5, 1.5)
        f.drop_m = t.soil_sink_m * np.random.uniform(0.8, 1.2)


@kernel
def yield_ground(f: Record, t: Record, centre: Vec, radius_m: float, slip_m_s: float) -> float:
    """Let the ground under one foot give way for a step, and return its height there."""
    x, y, z = centre
    incline_m = incline(t, x, y)
    sole = z - radius_m / surface_normal(t, x)[2] - incline_m
    if f.touching and sole > f.level_m + 0.002:
        f.touching = False
    if not f.touching:
        f.level_m, f.sink_m = height(t, x, y) - incline_m, 0.0
        if sole < f.level_m - 0.004:  # beside a step's riser, not on its tread
            f.level_m = max(sole - 0.05, min(height(t, x - 0.1, y), height(t, x + 0.1, y)) - incline_m - t.bump_m)
            f.level_m = min(f.level_m, sole)
        if sole <= f.level_m:
            f.touching = True
            _land(f, t, x, y)
    load = f.force_n / 60
    if f.material == SOIL:
        f.sink_m += max(f.drop_m * load ** (1 / t.soil_exponent) - f.sink_m, 0.0) * STEP_S / t.soil_time_s
    elif f.material == GRAVEL:
        f.sink_m += max(f.drop_m * min(load, 1.0) - f.sink_m, 0.0) * STEP_S / 0.04
    if load > 0.15:
        f.slide_m -= slip_m_s * STEP_S
    f.friction = t.gravel_friction if f.slide_m > 0 else t.friction
    if f.material == TEFLON:
        f.friction = t.teflon_friction
    return f.level_m - f.sink_m + incline_m


@kernel
def rubber_force(f: Record, rubber: Record, normal: Vec, depth_m: float, sole_velocity: Vec) -> Vec:
    """Hertz-like spring with damping, and a shear spring that slides at the friction limit."""
    f.force_n = 0.0
    if depth_m <= 0:
        put(f.stretch, ZERO)
        return ZERO
    rising = dot(sole_velocity, normal)
    engaged = clamp(depth_m / 0.001, 0.0, 1.0)
    spring_n = rubber.stiffness * depth_m * math.sqrt(min(depth_m / 0.004, 2.0))
    f.force_n = max(spring_n - engaged * rubber.damping * rising, 0.0)
    sliding = sub(sole_velocity, scale(normal, rising))
    stretch = add_scaled(scale(vec(f.stretch), 1 - rubber.creep_per_s * STEP_S), sliding, STEP_S)
    shear = add_scaled(scale(stretch, -rubber.shear_stiffness), sliding, -0.7 * rubber.damping)
    limit_n = f.friction * f.force_n
    put(f.stretch, scale(stretch, min(1.0, limit_n / (rubber.shear_stiffness * norm(stretch) + 1e-9))))
    return add_scaled(scale(shear, min(1.0, limit_n / (norm(shear) + 1e-9))), normal, f.force_n)
