"""Calibration against references: align each, fit the IMU's mounting and the joints' delay, and then the scales."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from attennkf_ros.config import Config
from attennkf_ros.core import output
from attennkf_ros.core.arrays import Array
from attennkf_ros.errors import LogError
from attennkf_ros.offline.calibration.parameters import Correction, pooled
from attennkf_ros.offline.calibration.spans import SPAN_S, Spans, fit_gyro, fit_stride, spans_of
from attennkf_ros.offline.calibration.stances import StanceFit, fit_stances
from attennkf_ros.offline.reference.alignment import Alignment
from attennkf_ros.offline.reference.check import check_reference, unusable
from attennkf_ros.offline.replay.recording import estimates_of
from attennkf_ros.offline.replay.trace import retimed
from attennkf_ros.offline.trajectory import Trajectory

SETTINGS = ("stride_scale", "gyro_scale", "gyro_yaw_bias", "imu_rpy", "joint_delay")
Stretch = tuple[float, float]
NOTHING: Stretch = (-np.inf, -np.inf)


class Walk:
    """A log with its aligned reference. Replays and fits are kept, since cross-validation asks for each many times."""

    def __init__(self, rows: Array, written: Trajectory, config: Config, name: str = "") -> None:
        self.rows, self.config, self.name = retimed(rows, config), config, name
        estimates = estimates_of(self.rows, config, name)
        reference, reading = check_reference(written, estimates, name)
        if not reading.remainder:
            problem = (
                "the reference's turning does not match the log's gyro well enough to calibrate by; "
                "record a minute with turns and stops, and a reference of 10 Hz or more"
            )
            raise unusable(estimates, problem) if (estimates[:, output.FLAGS] > 0).mean() > 0.5 else LogError(problem)
        self.reference = reading.remainder.applied_to(reference)
        self.alignment = Alignment(reading.delay_s, reading.mount).then(reading.remainder)
        self._spans: dict[str, Spans] = {repr({}): spans_of(estimates, self.reference)}
        self._stances: dict[Stretch, StanceFit] = {}
        if not len(self.spans({}).t):
            raise LogError(
                f"in no second of {name or 'the log'} do both the estimate and the reference follow the robot"
            )

    def spans(self, settings: dict[str, Any]) -> Spans:
        """The same spans whatever the settings, so that their errors can be compared in pairs."""
        if repr(settings) not in self._spans:
            config = replace(self.config, **settings)
            # The reference was aligned with the IMU, so it turns with the IMU's mounting.
            old, new = (Rotation.from_euler("xyz", each.imu_rpy) for each in (self.config, config))
            reference = Alignment(mount=old * new.inv()).applied_to(self.reference)
            estimates = estimates_of(self.rows, config, self.name)
            self._spans[repr(settings)] = spans_of(estimates, reference, self.spans({}).t)
        return self._spans[repr(settings)]

    def stances(self, held_out: Stretch = NOTHING) -> StanceFit:
        if held_out not in self._stances:
            holes = self.reference.holes
            before, after = holes[holes[:, 0] < held_out[0]], holes[holes[:, 1] > held_out[1]]
            reference = replace(self.reference, holes=np.r_[before, [held_out], after])
            self._stances[held_out] = fit_stances(self.rows, self.config, reference)
        return self._stances[held_out]


def fit_settings(
    walks: dict[Walk, Stretch], names: Collection[str] = SETTINGS
) -> tuple[dict[str, Any], list[Correction]]:
    """Those of these settings that change, and the correction to each. Each walk has a stretch that is held out."""
    config, settings, corrections = next(iter(walks)).config, dict[str, Any](), list[Correction]()

    def take(*found: Correction) -> None:
        for correction in (each for each in found if each.setting in names):
            corrections.append(correction)
            settings.update(correction.applied_to(config))

    if "imu_rpy" in names or "joint_delay" in names:
        fits = [walk.stances(held_out) for walk, held_out in walks.items()]
        take(pooled([each.tilt for each in fits]), pooled([each.delay for each in fits]))
    # A tilt or a delay changes the distance that is read, so the scales are fitted once those are corrected.
    spans = [walk.spans(settings).where(~touches(walk.spans({}), held_out)) for walk, held_out in walks.items()]
    take(*fit_gyro(spans, config), fit_stride(spans))
    return settings, corrections


def touches(spans: Spans, stretch: Stretch) -> Array:
    return (spans.t + SPAN_S > stretch[0]) & (spans.t < stretch[1])


@dataclass(frozen=True)
class Calibration:
    settings: dict[str, Any]  # those that change
    corrections: list[Correction]
    alignment: Alignment
    base: Trajectory  # the reference, on the log's clock and at the base


def calibrate(
    rows: Array, reference: Trajectory, config: Config, fit_share: float = 1.0, name: str = ""
) -> Calibration:
    """Every setting, fitted to the first `fit_share` of one walk and not validated."""
    walk = Walk(rows, reference, config, name)
    start, stop = walk.spans({}).t[[0, -1]] + (0, SPAN_S)
    held_out = (start + fit_share * (stop - start), np.inf)
    to_base = walk.stances(held_out).to_base
    return Calibration(
        *fit_settings({walk: held_out}), walk.alignment.then(to_base), to_base.applied_to(walk.reference)
    )
