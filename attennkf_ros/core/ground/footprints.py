"""Estimates vertical drift from footprints, on any ground that stays put.

The rear feet walk the ground that the front feet have just measured, so a mismatch between them is drift. A Kalman
filter holds the correction to the height, its rate, and the true heights of the last footprints. Each new footprint
is compared with the earlier ones under several models of the ground, and the updates are merged by their likelihoods:

    smooth   it lies on a plane through its neighbours, within one of ROUGHNESS_M
    treads   it is as high as one of its neighbours, as on stairs
    neither  it is on a new level, which says nothing of drift

Lengths are those of a robot of size 1, in the odom frame.
"""

import math
from collections.abc import Sequence
from typing import Annotated

from attennkf_ros.core.arrays import Floats
from attennkf_ros.core.compiler.jit import kernel
from attennkf_ros.core.compiler.records import Record, Vec3
from attennkf_ros.core.maths import lie
from attennkf_ros.core.maths.kinematics import FRONT, LEFT
from attennkf_ros.core.maths.lie import Vec, add_scaled, dot, vec

PRINTS = 16  # four strides
# The state. WARP is how far wrong joint zeros lift one diagonal pair of feet against the other.
CORRECTION, RATE, WARP, FIRST_PRINT = range(4)
SIZE = FIRST_PRINT + PRINTS
SMOOTH_MODELS = 3
TREADS = SMOOTH_MODELS
# These were tuned together, on simulated validation walks and the recorded ones. Halving or doubling any one of them
# changes the error by under 5 %.
RATE_SIGMA_M_S = 0.02
WARP_SIGMA_M = 0.004
SLOPE_SIGMA = 0.3
ROUGHNESS_M = (0.004, 0.007, 0.01)
BEND_PER_M = 0.12  # times its squared distance: how far a neighbour may be off the local plane
TREAD_M = 0.0015
NEAR_M = 0.3  # over which a neighbour's chance of being on the same tread falls by e
NEW_LEVEL = 0.15  # the same chance for a level that no neighbour is on
OUTLIERS = 0.01  # on smooth ground
LEVELS_M = 0.4  # the span of a new level, or an outlier: one stair up or down
MODEL_PRINTS = 40.0  # after which the ground may be of another kind


class Print(Record):
    position: Vec3
    from_trunk: Vec3  # in the heading frame
    variance_m2: float  # zero for an empty place


class Footprints(Record):
    x: Annotated[Floats, SIZE]
    P: Annotated[Floats, SIZE, SIZE]
    prints: Annotated[Sequence[Print], PRINTS]
    count: int
    models: Annotated[Floats, SMOOTH_MODELS + 1]  # the probability of each
    # Scratch space. A comparison is the new print's height less a weighted sum of the others'.
    weights: Annotated[Floats, PRINTS]
    cross: Annotated[Floats, SIZE]  # the covariance of the state with a comparison
    change: Annotated[Floats, SIZE]  # of x, summed over the comparisons by their likelihoods
    spread: Annotated[Floats, SIZE, SIZE]  # likewise, of P


@kernel
def begin(f: Footprints) -> None:
    for i in range(SIZE):
        f.x[i] = 0.0
        for j in range(SIZE):
            f.P[i, j] = 0.0
    for index in range(PRINTS):
        f.prints[index].variance_m2 = 0.0
    for model in range(len(f.models)):
        f.models[model] = 1 / len(f.models)
    f.P[RATE, RATE], f.P[WARP, WARP] = RATE_SIGMA_M_S**2, WARP_SIGMA_M**2


@kernel
def predict(f: Footprints, stepping_s: float, variance_m2: float, rate_variance_m2_s2: float) -> None:
    f.x[CORRECTION] += f.x[RATE] * stepping_s
    for i in range(SIZE):
        f.P[CORRECTION, i] += f.P[RATE, i] * stepping_s
    for i in range(SIZE):
        f.P[i, CORRECTION] += f.P[i, RATE] * stepping_s
    f.P[CORRECTION, CORRECTION] += variance_m2
    f.P[RATE, RATE] += rate_variance_m2_s2


@kernel
def _append(f: Footprints, at: int, leg: int, z_m: float, age_s: float) -> None:
    """Put a print's true height into the state: the measured one, corrected as of its age."""
    warp = FRONT[leg] * LEFT[leg]
    f.x[at] = z_m + f.x[CORRECTION] - age_s * f.x[RATE] + warp * f.x[WARP]
    for i in range(SIZE):
        f.P[at, i] = f.P[i, at] = f.P[CORRECTION, i] - age_s * f.P[RATE, i] + warp * f.P[WARP, i]
    f.P[at, at] = f.P[CORRECTION, at] - age_s * f.P[RATE, at] + warp * f.P[WARP, at]


@kernel
def _apart(f: Footprints, new: int, other: int) -> Vec:
    """The row of a regression on the level, x and y."""
    x, y, _ = lie.sub(vec(f.prints[other].position), vec(f.prints[new].position))
    return 1.0, x, y


@kernel
def _fit_plane(f: Footprints, new: int, roughness_m: float) -> float:
    """Set the weights by which a plane through the other prints predicts this one, and return the variance of that."""
    level, along_x, along_y = (1e-6, 0.0, 0.0), (0.0, SLOPE_SIGMA**-2, 0.0), (0.0, 0.0, SLOPE_SIGMA**-2)
    for other in range(PRINTS):
        row, f.weights[other] = _apart(f, new, other), 0.0
        if other != new and f.prints[other].variance_m2:
            bend_m = BEND_PER_M * (row[1] ** 2 + row[2] ** 2)
            weight = f.weights[other] = 1 / (roughness_m**2 + bend_m**2 + f.prints[other].variance_m2)
            level = add_scaled(level, row, weight)
            along_x, along_y = add_scaled(along_x, row, weight * row[1]), add_scaled(along_y, row, weight * row[2])
    minors = lie.cross(along_x, along_y)
    inverse = lie.scale(minors, 1 / dot(level, minors))  # its first row
    for other in range(PRINTS):
        f.weights[other] *= dot(inverse, _apart(f, new, other))
    return inverse[0] + roughness_m**2


@kernel
def _compare(f: Footprints, new: int, tilt: Vec, variance_m2: float, prior: float) -> float:
    """Add the update that holds if the print's height is the weighted sum of the others'. Returns its weight."""
    f.weights[new], miss_m = -1.0, 0.0
    variance_m2 += f.prints[new].variance_m2
    for i in range(SIZE):
        f.cross[i] = 0.0
    for index in range(PRINTS):
        weight = f.weights[index]
        if weight != 0:
            miss_m += weight * (f.x[FIRST_PRINT + index] - dot(tilt, vec(f.prints[index].from_trunk)))
            for i in range(SIZE):
                f.cross[i] += weight * f.P[FIRST_PRINT + index, i]
    for index in range(PRINTS):
        variance_m2 += f.weights[index] * f.cross[FIRST_PRINT + index]
    step = miss_m / variance_m2
    likelihood = prior * math.exp(-0.5 * miss_m * step) / math.sqrt(2 * math.pi * variance_m2)
    for i in range(SIZE):
        f.change[i] -= likelihood * step * f.cross[i]
        for j in range(SIZE):
            f.spread[i, j] += likelihood * (step**2 - 1 / variance_m2) * (f.cross[i] * f.cross[j])
    return likelihood


@kernel
def _nearness(f: Footprints, new: int, other: int) -> float:
    _, x, y = _apart(f, new, other)
    return math.exp(-math.hypot(x, y) / NEAR_M) if other != new and f.prints[other].variance_m2 else 0.0


@kernel
def _compare_treads(f: Footprints, new: int, tilt: Vec, prior: float) -> float:
    likelihood = prior * NEW_LEVEL / LEVELS_M
    for other in range(PRINTS):
        for index in range(PRINTS):
            f.weights[index] = index == other
        chance = prior * _nearness(f, new, other)
        if chance > 0:
            likelihood += _compare(f, new, tilt, TREAD_M**2 + f.prints[other].variance_m2, chance)
    return likelihood


@kernel
def _merge(f: Footprints, total: float) -> None:
    """Take the mean and the covariance of the mixture of all the updates, whose weights add up to `total`."""
    for model in range(len(f.models)):
        f.models[model] /= total
    for i in range(SIZE):
        f.x[i] += f.change[i] / total
        for j in range(SIZE):
            f.P[i, j] += (f.spread[i, j] - f.change[i] * f.change[j] / total) / total
            f.spread[i, j] = 0.0
    for i in range(SIZE):
        f.change[i] = 0.0


@kernel
def add(f: Footprints, leg: int, position: Vec, from_trunk: Vec, variance_m2: float, age_s: float, tilt: Vec) -> None:
    """Take a footprint. `tilt` is the false rise of a foot per metre that it stands from the trunk."""
    new, f.count = f.count % PRINTS, f.count + 1
    lie.put(f.prints[new].position, position)
    lie.put(f.prints[new].from_trunk, from_trunk)
    f.prints[new].variance_m2 = variance_m2
    _append(f, FIRST_PRINT + new, leg, position[2], age_s)
    nearness = 0.0
    for other in range(PRINTS):
        nearness += _nearness(f, new, other)
    if not nearness > 1e-3:
        return
    total = 0.0
    for model in range(len(f.models)):
        prior = lie.low_pass(f.models[model], 1 / len(f.models), 1.0, MODEL_PRINTS)
        if model == TREADS:
            f.models[model] = _compare_treads(f, new, tilt, prior / (NEW_LEVEL + nearness))
        else:
            on_plane = _compare(f, new, tilt, _fit_plane(f, new, ROUGHNESS_M[model]), prior)
            f.models[model] = on_plane + prior * OUTLIERS / LEVELS_M
        total += f.models[model]
    _merge(f, total)
