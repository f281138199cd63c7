"""Calibration against a reference: align it, fit the IMU's mounting and the joints' delay, and then the scales."""

from dataclasses import dataclass, replace
from typing import Any

from attennkf_ros.config import Config
from attennkf_ros.core import output
from attennkf_ros.core.arrays import Array
from attennkf_ros.errors import LogError
from attennkf_ros.tools.calibration.scales import fit_scales
from attennkf_ros.tools.calibration.stances import fit_stances
from attennkf_ros.tools.reference.alignment import Alignment
from attennkf_ros.tools.reference.check import check_reference
from attennkf_ros.tools.replay.recording import estimates_of
from attennkf_ros.tools.replay.trace import retimed
from attennkf_ros.tools.trajectory import Trajectory


@dataclass(frozen=True)
class Calibration:
    settings: dict[str, Any]  # those that were observed
    notes: list[str]
    alignment: Alignment
    base: Trajectory  # the reference, on the log's clock and at the base


def calibrate(
    rows: Array, reference: Trajectory, config: Config, fit_share: float = 1.0, name: str = ""
) -> Calibration:
    """Fit on the first `fit_share` of the time that the log and the reference share."""
    rows = retimed(rows, config)
    estimates = estimates_of(rows, config, name)
    reference, reading = check_reference(reference, estimates, name)
    if not reading.remainder:
        raise LogError(
            "the reference's turning does not match the log's gyro well enough to calibrate by; "
            "record a minute with turns and stops, and a reference of 10 Hz or more"
        )
    reference, t = reading.remainder.applied_to(reference), estimates[:, output.T]
    start, stop = max(reference.t[0], t[0]), min(reference.t[-1], t[-1])
    until_t = start + fit_share * (stop - start)

    tilt, delay, to_base = fit_stances(rows, config, reference, until_t)
    settings = tilt.applied_to(config) | delay.applied_to(config)
    base = to_base.applied_to(reference)
    # A tilt or a delay changes the distance that is read, so the scales are fitted once those are corrected.
    estimates = estimates_of(rows, replace(config, **settings), name) if settings else estimates
    gyro, stride = fit_scales(estimates[estimates[:, output.T] < until_t], base)
    settings |= gyro.applied_to(config) | stride.applied_to(config)

    alignment = Alignment(reading.delay_s, reading.mount).then(reading.remainder).then(to_base)
    notes = [f"reference: {alignment}", *(each.note(config) for each in (stride, gyro, tilt, delay))]
    return Calibration(settings, [*notes, "imu_position and foot_radius: not fitted; measure them"], alignment, base)
