"""The estimator: the one that the node, replay, evaluation and training all run."""

import logging
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from attennkf_ros import status
from attennkf_ros.config import Config, without_retired
from attennkf_ros.core import flags, map_pose, output, pose_changes, sample, step
from attennkf_ros.core.arrays import Array
from attennkf_ros.core.compensator.features import SIZE_POWERS
from attennkf_ros.core.compiler.jit import compiled
from attennkf_ros.core.compiler.records import first_of
from attennkf_ros.core.filter.contact_inputs import SOURCES
from attennkf_ros.core.maths.kinematics import LEGS, bend
from attennkf_ros.core.maths.lie import vec
from attennkf_ros.core.maths.rotations import matrix_from_rpy
from attennkf_ros.core.params import Params
from attennkf_ros.core.slow import errors
from attennkf_ros.core.state import State
from attennkf_ros.errors import LogError
from attennkf_ros.estimate import Estimate
from attennkf_ros.map_fusion.fusion import Fusion
from attennkf_ros.networks.models import CompensatorModel, as_trained, compensator_network, contact_network
from attennkf_ros.networks.runtime import Network
from attennkf_ros.robots.legs import geometry_record

log = logging.getLogger(__name__)
Values = Array | Sequence[float]
MAX_COORDINATE = 1e9
_ARGUMENTS = list(sample.GROUPS)[1:]
_SIZES = tuple(len(sample.GROUPS[name]) for name in _ARGUMENTS)
_NO_JOINTS, _NO_FEET = np.full(12, np.nan), np.full(4, np.nan)


class Counts(NamedTuple):
    accepted: int
    fresh: int  # of those, the ones that did not repeat the last one's values
    duplicates: int  # dropped for a stamp that was repeated or out of order
    gaps: int
    clock_steps: int


def new_states(config: Config) -> Any:
    """An array of one blank state, which is what compiled code takes as `States`."""
    states = np.zeros(1, State.dtype)
    state = first_of(states, State)
    for name in set(Params.dtype.names or ()) & vars(config).keys():
        setattr(state.params, name, getattr(config, name))
    state.params.geometry = geometry_record(vars(config), config.legs)
    state.window.scales[:] = state.params.geometry.relative_size**-SIZE_POWERS
    state.params.ball_radius = config.ball_radius
    state.params.imu_rotation = matrix_from_rpy(*config.imu_rpy).ravel()
    state.params.contact_logit = math.log(config.contact_threshold / (1 - config.contact_threshold))
    errors.begin(state.errors, config.gyro_yaw_bias)
    state.row[:] = np.nan
    return states


class Estimator:
    """Proprioceptive odometry. Legs are FR, FL, RR, RL; joints hip, thigh, calf; units SI."""

    def __init__(self, config: Config | None = None, **settings: Any) -> None:
        """Give a Config, or its fields as keywords."""
        if config and settings:
            raise TypeError("give a Config or keyword settings, not both")
        self.config = config = config or Config(**without_retired(settings))
        if config.level_floor and not config.compensate:
            log.warning("level_floor does nothing while compensate is false")
        network = compensator_network(config) if config.compensate else None
        if network:
            self.config = config = as_trained(config, network)
        self._states = new_states(config)
        self.state = state = first_of(self._states, State)
        self.row = state.row  # a source may fill this and call step_row()
        self.out = state.output.row  # the latest estimate, which each step overwrites
        self._slots = self.row, *(self.row[sample.SLICES[name]] for name in _ARGUMENTS)
        self._logit, self._answer = state.contact.logit, state.answer.values

        self._contact = contact_network(config, state.contact.window, self._logit, state.contact.slip)
        self.compensator = CompensatorModel(network, config, state.window, self._answer) if network else None
        state.answer.active = self.compensator is not None
        self._logit[:] = state.contact.slip[:] = 0  # the network has run once
        self._blank = self._states.copy()
        # Compile now, not in the first callback.
        self.compiled_sense, self.compiled_advance = compiled([step.sense, step.advance], self._states)
        self.reset()
        self.fusion.compile()

    def reset(self) -> None:
        """Forget everything: the same samples then give the same estimates as from a new Estimator."""
        self._states[:] = self._blank
        self.fusion = Fusion(self.state.errors, self.state.map_frame, self.config)
        if self.compensator:
            self.compensator.reset()

    def remount(self, config: Config) -> None:
        """Carry on with settings that differ only in the IMU's mounting.

        The pose, its covariance and what an outside pose has shown are kept. After a large turn of the mounting,
        `reset` is quicker to find gravity again.
        """
        self.config = as_trained(config, self.compensator.network) if self.compensator else config
        self._blank["params"] = new_states(self.config)["params"]
        pose_changes.remount(self.state, first_of(self._blank, State).params)

    def widen(self, position_m: float, yaw_rad: float) -> None:
        """Add these sigmas to the pose's, as for a pose that was set from an uncertain one."""
        if not (0 <= position_m < MAX_COORDINATE and 0 <= yaw_rad < MAX_COORDINATE):
            raise LogError(f"sigmas must be finite and not negative, not {position_m}, {yaw_rad}")
        errors.add_unseen(self.state.errors, position_m, yaw_rad)

    def step(
        self,
        t: float,
        gyro: Values,
        accel: Values,
        q: Values,
        dq: Values | None = None,
        tau: Values | None = None,
        force: Values | None = None,
        contact: Values | None = None,
    ) -> Estimate | None:
        """Take one sample. Returns None until initialised; `problem` says what is awaited.

        Bad values are dropped and counted. Only an argument of the wrong length raises.
        """
        dq = _NO_JOINTS if dq is None or not len(dq) else dq
        tau = _NO_JOINTS if tau is None or not len(tau) else tau
        force = _NO_FEET if force is None or not len(force) else force
        contact = _NO_FEET if contact is None or not len(contact) else contact
        # Spelt out, since a loop or np.concatenate would cost a tenth of the step.
        sizes = len(gyro), len(accel), len(q), len(dq), len(tau), len(force), len(contact)
        if sizes != _SIZES:
            name, size, given = next(x for x in zip(_ARGUMENTS, _SIZES, sizes, strict=True) if x[1] != x[2])
            raise LogError(f"{name} must have {size} values, not {given}")
        row, to_gyro, to_accel, to_q, to_dq, to_tau, to_force, to_contact = self._slots
        row[sample.T], row[sample.JOINT_T] = t, math.nan
        to_gyro[...], to_accel[...], to_q[...] = gyro, accel, q
        to_dq[...], to_tau[...], to_force[...], to_contact[...] = dq, tau, force, contact
        return Estimate(self.out.copy()) if self.step_row() else None

    @property
    def estimate(self) -> Estimate:
        """The latest estimate; meaningful once step_row has returned true."""
        return Estimate(self.out.copy())

    def step_row(self) -> bool:
        """Take the sample in `row`; true once `out` holds an estimate."""
        if self.compiled_sense(self._states):  # checks and kinematics
            self._run(self._contact, self._logit)
        request = self.compiled_advance(self._states)  # contact, filter, slip, compensation, output
        if request == step.NO_ESTIMATE:
            return False
        if request and self.compensator:
            self.run_compensator(forget=request == step.RESET_NETWORK)
        return True

    def run_compensator(self, forget: bool = False) -> None:
        assert self.compensator
        if forget:
            self.compensator.forget()
        self._run(self.compensator, self._answer[:1])

    @staticmethod
    def _run(network: Network | CompensatorModel, answer: Array) -> None:
        try:
            network.run()
        except Exception:  # the robot still needs its estimate; the next step sees the NaN and reports it
            answer[:] = np.nan

    def run(self, rows: Array) -> Array:
        """Step through rows of samples, and return one estimate row for each that was accepted."""
        estimates, count, out = np.empty((len(rows), output.WIDTH)), 0, self.out
        for row in rows:
            self.row[:] = row
            if self.step_row() and out[output.ACCEPTED]:
                estimates[count] = out
                count += 1
        return estimates[:count]

    def set_pose(self, position: Values, yaw: float) -> None:
        """Move both outputs to a position and heading. Roll and pitch stay as gravity has them."""
        if not self.state.startup.done:
            raise LogError(f"the pose cannot be set yet: {self.problem}")
        if len(position) != 3 or not np.all(np.abs([*position, yaw]) < MAX_COORDINATE):
            raise LogError(f"a pose needs three finite coordinates and a finite yaw, not {position}, {yaw}")
        pose_changes.set_pose(self.state, (float(position[0]), float(position[1]), float(position[2])), yaw)
        self.fusion.move_odom()

    def add_pose(self, t: float, position: Values, orientation: Values | None, covariance: Any = None) -> bool:
        """Take the base's pose in a map, as it was at `t` on the samples' clock. True if it is used.

        `orientation` is x, y, z, w, or None if unknown. `covariance` is 6 x 6, or 3 x 3 for the position. Bad values
        are dropped and counted in `fusion`. Only an argument of the wrong size raises.
        """
        place, matrix = np.array(position, float), np.zeros(36) if covariance is None else np.ravel(covariance)
        xyzw = None if orientation is None else np.array(orientation, float)
        if place.shape != (3,) or (xyzw is not None and xyzw.shape != (4,)) or matrix.size not in (9, 36):
            raise LogError(
                "a pose needs 3 coordinates, a quaternion of 4 values or None, and a 6 x 6 or 3 x 3 covariance"
            )
        variances = matrix[[0, 7, 14, 35]] if matrix.size == 36 else np.append(matrix[::4], 0.0)
        had_source, used = self.state.errors.has_source, self.fusion.add(t, place, xyzw, variances)
        if used and not had_source:
            map_pose.write(self.state.map_frame, self.state.errors, self.out)
        return used

    @property
    def stamp_s(self) -> float:
        """Of the last sample that was accepted, even before there is an estimate."""
        return float(self.state.guard.stamp_s)

    @property
    def skeleton(self) -> Array:
        """Each leg's hip, thigh joint, knee and foot in the base frame: 4 x 4 x 3."""
        chains, legs = self.state.params.geometry.legs, self.state.body.legs
        bent = (bend(chain, vec(leg.q)) for chain, leg in zip(chains, legs, strict=True))
        return np.array([(*joints, foot) for foot, joints, _ in bent])

    @property
    def counts(self) -> Counts:
        guard = self.state.guard
        return Counts(
            *map(int, (guard.accepted, guard.fresh, guard.dropped[flags.LATE], guard.gaps, guard.clock_steps))
        )

    @property
    def dropped(self) -> dict[str, int]:
        """How many samples, or their joints, were dropped for each cause."""
        counts = zip(status.DROP_CAUSES, self.state.guard.dropped, strict=True)
        return {cause: int(count) for cause, count in counts if count}

    @property
    def problem(self) -> str:
        """Why there is no estimate or its status is not OK; empty when all is well."""
        found = int(self.out[output.FLAGS]) if self.state.guard.accepted else flags.NO_SAMPLES
        reasons, dropped = status.reasons_of(found & ~flags.STARTING or found), self.dropped
        if dropped and found & (flags.NO_SAMPLES | flags.NO_JOINTS | flags.BAD_SAMPLES):
            reasons.append(f"mostly: {max(dropped, key=dropped.__getitem__)}")
        return "; ".join(reasons)

    @property
    def timing(self) -> str:
        """How far the stamps have been from the instants of measurement."""
        clock = self.state.guard.clock
        if not clock.samples:
            return "no samples yet"
        return (
            f"the sensor runs at {1 / clock.period_s:.0f} Hz; {100 * clock.retimed / clock.samples:.0f} % of samples "
            f"were retimed, {1000 * clock.total_lag_s / clock.samples:.1f} ms late on average and "
            f"{1000 * clock.worst_lag_s:.0f} ms at worst; about {clock.lost:.0f} were lost"
        )

    @property
    def contact_source(self) -> str:
        """Which evidence decides contact, and which is present but not believed."""
        parts = ["learned"]
        for kind, name in enumerate(SOURCES if self.state.contact.decided else ()):
            sources = [foot.sources[kind] for foot in self.state.contact.feet]
            ignored = " ".join(leg for leg, source in zip(LEGS, sources, strict=True) if not source.healthy)
            if not all(math.isnan(source.vote) for source in sources):
                parts.append(f"{name} (ignored on {ignored}: not seen to follow the steps)" if ignored else name)
        return ", ".join(parts)
