"""Applying AttenNC's output. It is kept beside the filter, which it never changes."""

from attennkf_ros.core.compiler.jit import Record, kernel, layout
from attennkf_ros.core.maths import lie
from attennkf_ros.core.maths.lie import accumulate, put, rotate, vec

# Offsets into the gate's output, which is in the heading frame and already faded by its confidence.
OUTPUTS = [
    *("tilt_x", "tilt_y"),
    *(f"{name}_{axis}" for name in ("velocity", "drift", "velocity_sigma", "drift_sigma") for axis in "xyz"),
    "confidence",
]
TILT, VELOCITY, DRIFT, VELOCITY_SIGMA, DRIFT_SIGMA, CONFIDENCE = 0, 2, 5, 8, 11, 14
WIDTH = len(OUTPUTS)
TILT_TIME_S = 1.0
FLOOR_TIME_S = 0.5

RESIDUAL = layout(
    output=WIDTH,  # written by the gate
    failed=bool,
    active=bool,
    confidence=float,
    tilt=3,  # heading frame
    velocity=3,  # world frame
    velocity_sigma=3,
    position=3,  # the running sum of the drift
    floor_z=float,
)


@kernel
def advance(r: Record, f: Record, dt: float, usable: bool, at_rest: bool) -> None:
    """Integrate the drift. Without a usable output the sum stays, so /odom carries on with the filter's motion."""
    r.confidence = r.output[CONFIDENCE] if usable else 0.0
    velocity = lie.ZERO
    put(r.velocity_sigma, 0, vec(r.output, VELOCITY_SIGMA) if usable else lie.ZERO)
    if usable and not at_rest:
        level = lie.heading(lie.mat(f.rotation))
        velocity = rotate(level, vec(r.output, VELOCITY))
        accumulate(r.position, 0, rotate(level, vec(r.output, DRIFT)), dt)
    if not at_rest:
        x, y, _ = vec(r.output, TILT) if usable else lie.ZERO
        lie.follow_vec(r.tilt, (x, y, 0.0), dt, TILT_TIME_S)
    put(r.velocity, 0, velocity)


@kernel
def hold_to_floor(r: Record, f: Record, feet: Record, foot_radius: float, dt: float) -> None:
    for leg in range(4):
        if feet.planted[leg]:
            sole_z = f.origin[2] + feet.last_world[3 * leg + 2] + r.position[2] - foot_radius
            r.position[2] += (r.floor_z - sole_z) * dt / (2 * FLOOR_TIME_S)
