"""Recursive least squares, and the test that raises a fault: |deviation| > RAISE_SIGMAS * hypot(error, tolerance)."""

import math
from typing import Annotated

from attennkf_ros.core.arrays import Floats
from attennkf_ros.core.compiler.jit import kernel
from attennkf_ros.core.compiler.records import Record

RAISE_SIGMAS = 3.5  # once in 2000 for Gaussian errors
CLEAR_SIGMAS = 1.5  # far enough below that for a verdict not to flap
CORRELATED_S = 0.04  # a leg's errors last about this long
MIN_EVIDENCE_S = 0.2  # one stance


class Regression(Record):
    """Weighted least squares of y on two regressors, forgetting only while new evidence comes."""

    moments: Annotated[Floats, 3, 3]  # of the two regressors and y
    weight_s: float
    square_weight_s: float


class Finding(Record):
    deviation: float  # from the healthy value
    sigma: float  # of that, on a healthy robot
    raised: bool


@kernel
def forget(fit: Regression, share: float) -> None:
    fit.weight_s *= 1 - share
    fit.square_weight_s *= (1 - share) ** 2
    for i in range(3):
        for j in range(3):
            fit.moments[i, j] *= 1 - share


@kernel
def add(fit: Regression, first: float, second: float, y: float, weight: float, dt: float) -> None:
    values = (first, second, y)
    fit.weight_s += weight * dt
    fit.square_weight_s += weight**2 * dt
    for i in range(3):
        for j in range(3):
            fit.moments[i, j] += weight * dt * values[i] * values[j]


@kernel
def duration_s(fit: Regression) -> float:
    """Of evenly weighted evidence that would be worth as much."""
    return fit.weight_s**2 / (fit.square_weight_s + 1e-30)


@kernel
def root_mean_square(fit: Regression, regressor: int) -> float:
    return math.sqrt(fit.moments[regressor, regressor] / (fit.weight_s + 1e-30)) + 1e-9


@kernel
def solve(fit: Regression, spread: tuple[float, float]) -> tuple[tuple[float, float], tuple[float, float], float]:
    """The coefficients, their standard errors, and y's scatter. `spread` is how large a fault might make them."""
    if duration_s(fit) <= MIN_EVIDENCE_S:
        return (0.0, 0.0), spread, 0.0
    moments, count = fit.moments, duration_s(fit) / CORRELATED_S
    scatter, first, second, errors = moments[2, 2], 0.0, 0.0, spread
    for _ in range(2):  # the scatter about the fit is needed for the fit
        noise = scatter / count + 1e-12
        a, b, d = moments[0, 0] + noise / spread[0] ** 2, moments[0, 1], moments[1, 1] + noise / spread[1] ** 2
        determinant = a * d - b * b
        first = (d * moments[0, 2] - b * moments[1, 2]) / determinant
        second = (a * moments[1, 2] - b * moments[0, 2]) / determinant
        errors = math.sqrt(noise * d / determinant), math.sqrt(noise * a / determinant)
        scatter = max(moments[2, 2] - first * moments[0, 2] - second * moments[1, 2], 0.0)
    return (first, second), errors, math.sqrt(scatter / fit.weight_s)


@kernel
def solve_one(fit: Regression, which: int, other: float, usual: float, spread: float) -> tuple[float, float]:
    """How far one coefficient is from `usual`, given the `other`, and its standard error."""
    if duration_s(fit) <= MIN_EVIDENCE_S:
        return 0.0, spread
    moments, power = fit.moments, fit.moments[which, which] + 1e-12
    left = moments[2, 2] - other * (2 * moments[1 - which, 2] - other * moments[1 - which, 1 - which])
    found = (moments[which, 2] - other * moments[0, 1]) / power
    variance = max(left / power - found**2, 0.0) * CORRELATED_S / duration_s(fit)
    believed = spread**2 / (spread**2 + variance)
    return believed * (found - usual), math.sqrt(believed * variance)


@kernel
def judge(finding: Finding, deviation: float, error: float, tolerance: float) -> None:
    """`error` is the fit's own, and `tolerance` the spread between healthy robots.

    A verdict stands until there is evidence of health; the mere fading of evidence does not clear it.
    """
    finding.deviation, finding.sigma = deviation, math.hypot(error, tolerance)
    sigmas = abs(deviation) / finding.sigma
    cleared = abs(deviation) + error < CLEAR_SIGMAS * tolerance
    finding.raised = sigmas > RAISE_SIGMAS or (finding.raised and not cleared)


@kernel
def suspected(finding: Finding, even_sigmas: float) -> float:
    """The root mean square of the fault, if at `even_sigmas` it is as likely as not that there is one."""
    if finding.raised:
        return math.hypot(finding.deviation, finding.sigma)
    sigmas = finding.deviation / (finding.sigma + 1e-30)
    return abs(finding.deviation) / math.sqrt(1 + math.exp(0.5 * (even_sigmas**2 - sigmas**2)))
