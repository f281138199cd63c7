"""The test that raises a fault: |deviation| > RAISE_SIGMAS * hypot(error, tolerance)."""

import math

from attennkf_ros.core.compiler.jit import kernel
from attennkf_ros.core.compiler.records import Record

RAISE_SIGMAS = 3.5  # once in 2000 for Gaussian errors
CLEAR_SIGMAS = 1.5  # far enough below that for a verdict not to flap
EVEN_SIGMAS = 2.3  # at which a fault is as likely as not, if one robot in fifteen has it
CORRELATED_S = 0.04  # a leg's errors last about this long


class Finding(Record):
    deviation: float  # from the healthy value
    tolerance: float  # the spread between healthy robots
    sigma: float  # that and the measurement's own error
    raised: bool


@kernel
def judge(finding: Finding, deviation: float, error: float, tolerance: float) -> None:
    """A verdict stands until there is evidence of health; the mere fading of evidence does not clear it."""
    finding.deviation, finding.tolerance, finding.sigma = deviation, tolerance, math.hypot(error, tolerance)
    cleared = abs(deviation) + error < CLEAR_SIGMAS * tolerance
    finding.raised = abs(deviation) > RAISE_SIGMAS * finding.sigma or (finding.raised and not cleared)


@kernel
def suspected(finding: Finding) -> float:
    """As much of the deviation as a covariance should hold: all of it once a fault is as likely as not."""
    sigmas = finding.deviation / (finding.sigma + 1e-30)
    return finding.deviation * math.exp(0.5 * min(sigmas**2 - EVEN_SIGMAS**2, 0.0))
