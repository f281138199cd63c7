"""The estimator: the one that the node, replay, evaluation and training all run."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from attennkf_ros import status
from attennkf_ros.config import Config
from attennkf_ros.core import sample
from attennkf_ros.core import step as tick
from attennkf_ros.core.compiler.jit import Array, compiled
from attennkf_ros.core.compiler.records import first_of
from attennkf_ros.core.filter import contact, inekf
from attennkf_ros.core.intake.clock import Clock
from attennkf_ros.core.maths.rotations import matrix_from_rpy
from attennkf_ros.core.trust import bound
from attennkf_ros.errors import LogError
from attennkf_ros.estimate import ACCEPTED, FLAGS, WIDTH, Estimate
from attennkf_ros.networks.models import CompensatorModel, compensator_model, contact_network
from attennkf_ros.networks.runtime import Network
from attennkf_ros.robots.profiles import PROFILES, geometry_record

Values = Array | Sequence[float]
_ARGUMENTS = list(sample.GROUPS)[1:]
_SIZES = tuple(len(sample.GROUPS[name]) for name in _ARGUMENTS)
_NO_JOINTS, _NO_FEET = np.full(12, np.nan), np.full(4, np.nan)


def new_state(config: Config) -> Array:
    """An array of one blank state."""
    state = np.zeros(1, tick.STATE)
    params = state[0]["params"]
    for name in (*tick.NUMBERS, "imu_position", "gyro_scale", "remove_leg_give", "level_floor"):
        params[name] = getattr(config, name)
    params["geometry"] = geometry_record({name: getattr(config, name) for name in PROFILES["go1"]})
    params["imu_rotation"] = matrix_from_rpy(*config.imu_rpy).ravel()
    params["contact_logit"] = math.log(config.contact_threshold / (1 - config.contact_threshold))
    state["sample"] = np.nan
    return state


class Estimator:
    """Proprioceptive odometry. Legs are FR, FL, RR, RL; joints hip, thigh, calf; units SI."""

    def __init__(self, config: Config | None = None, **settings: Any) -> None:
        """Give a Config, or its fields as keywords."""
        if config and settings:
            raise TypeError("give a Config or keyword settings, not both")
        self.config = config = config or Config(**settings)
        self._blank = new_state(config)
        self._storage = self._blank.copy()
        self.state = s = self._storage[0]
        self.row = s["sample"]  # a source may fill this and call step_row()
        self._out = s["out"]
        self._values = self.row[sample.GYRO : sample.JOINT_T]
        self._logit, self._errors = s["contact"]["logit"], s["gate"]["network"]

        self._contact = contact_network(config, s["contact"]["window"], self._logit)
        buffers = s["frames"]["frame"], self._errors, self._blank[0]["gate"]["calibration"]
        self.compensator = compensator_model(config, *buffers) if config.compensate else None
        self._blank["residual"]["active"] = self.compensator is not None
        # Compile now, not in the first callback.
        self.compiled_sense = compiled(tick.sense, tick.STATES_TYPE)
        self.compiled_advance = compiled(tick.advance, tick.STATES_TYPE)
        compiled(tick.reanchor, tick.STATES_TYPE.dtype)
        self.reset()

    def reset(self) -> None:
        """Forget everything: the same samples then give the same estimates as from a new Estimator."""
        self._storage[:] = self._blank
        if self.compensator:
            self.compensator.forget()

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
        parts = (
            gyro,
            accel,
            q,
            _NO_JOINTS if dq is None or not len(dq) else dq,
            _NO_JOINTS if tau is None or not len(tau) else tau,
            _NO_FEET if force is None or not len(force) else force,
            _NO_FEET if contact is None or not len(contact) else contact,
        )
        if tuple(map(len, parts)) != _SIZES:
            name, size, part = next(x for x in zip(_ARGUMENTS, _SIZES, parts, strict=True) if len(x[2]) != x[1])
            raise LogError(f"{name} must have {size} values, not {len(part)}")
        self.row[sample.T], self.row[sample.JOINT_T] = t, math.nan
        np.concatenate(parts, out=self._values)
        return self.estimate if self.step_row() else None

    @property
    def estimate(self) -> Estimate:
        """The latest estimate; meaningful once step_row has returned true."""
        return Estimate(self._out.copy())

    def step_row(self) -> bool:
        """Take the sample in `row`; true once state["out"] holds an estimate."""
        if self.compiled_sense(self._storage):  # checks and kinematics
            self._run(self._contact, self._logit)
        request = self.compiled_advance(self._storage)  # contact, filter, slip, compensation, covariance
        if request == tick.NO_ESTIMATE:
            return False
        if request and self.compensator:
            self.run_compensator(forget=request == tick.RESET_NETWORKS)
        return True

    def run_compensator(self, forget: bool = False) -> None:
        assert self.compensator
        if forget:
            self.compensator.forget()
        self._run(self.compensator, self._errors)

    @staticmethod
    def _run(network: Network | CompensatorModel, output: Array) -> None:
        try:
            network.run()
        except Exception:  # the robot still needs its estimate; the next step sees the NaN and reports it
            output[:] = np.nan

    def run(self, rows: Array) -> Array:
        """Step through rows of samples, and return one estimate row for each that was accepted."""
        estimates, count, out = np.empty((len(rows), WIDTH)), 0, self._out
        for row in rows:
            self.row[:] = row
            if self.step_row() and out[ACCEPTED]:
                estimates[count] = out
                count += 1
        return estimates[:count]

    def set_pose(self, position: Values, yaw: float) -> None:
        """Move both outputs to a position and heading. Roll and pitch stay as gravity has them."""
        s, f = self.state, self.state["filter"]
        if not s["startup"]["done"]:
            raise LogError(f"the pose cannot be set yet: {self.problem}")
        if len(position) != 3 or not np.all(np.abs([*position, yaw]) < 1e9):
            raise LogError(f"a pose needs three finite coordinates and a finite yaw, not {position}, {yaw}")
        tick.reanchor(s)
        rotation = f["rotation"].reshape(3, 3)
        turn = matrix_from_rpy(0, 0, yaw - math.atan2(rotation[1, 0], rotation[0, 0]))
        rotation[:] = turn @ rotation
        whole = np.eye(inekf.PADDED)
        whole[: inekf.GYRO_BIAS, : inekf.GYRO_BIAS] = np.kron(np.eye(inekf.GYRO_BIAS // 3), turn)
        f["x"], f["P"], f["anchor_covariance"] = whole @ f["x"], whole @ f["P"] @ whole.T, 0
        for name in ("last_world", "velocity", "smooth_velocity"):
            vectors = s["feet"][name].reshape(4, 3)
            vectors[:] = vectors @ turn.T
        s["feet"]["give"]["imu_velocity"] = turn @ s["feet"]["give"]["imu_velocity"]
        r, origin = s["residual"], position + rotation @ self.config.imu_position
        r["floor_z"] += origin[2] - f["origin"][2] - r["position"][2]
        f["origin"], r["position"] = origin, 0
        bound.forget_pose(first_of(self._storage["bound"], bound.Bound))

    @property
    def dropped(self) -> dict[str, int]:
        """How many samples, or their joints, were dropped for each cause."""
        counts = zip(status.DROP_CAUSES, self.state["guard"]["dropped"], strict=True)
        return {cause: int(count) for cause, count in counts if count}

    @property
    def problem(self) -> str:
        """Why there is no estimate or its status is not OK; empty when all is well."""
        flags, dropped = int(self._out[FLAGS]), self.dropped
        if not self.state["guard"]["accepted"]:
            flags = status.NO_SAMPLES
        reasons = status.reasons_of(flags & ~status.STARTING or flags)
        if dropped and flags & (status.NO_SAMPLES | status.NO_JOINTS | status.BAD_SAMPLES):
            reasons.append(f"mostly: {max(dropped, key=dropped.__getitem__)}")
        return "; ".join(reasons)

    @property
    def timing(self) -> str:
        """How far the stamps have been from the instants of measurement."""
        clock = first_of(self._storage["guard"]["clock"], Clock)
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
        c, parts = self.state["contact"], ["learned"]
        for name, present, healthy in zip(contact.SOURCES, c["present"], c["healthy"], strict=True):
            doubted = " ".join(leg for leg, sound in zip(sample.LEGS, healthy, strict=True) if not sound)
            if present:
                parts.append(f"{name} (ignored on {doubted}: not seen to follow the steps)" if doubted else name)
        return ", ".join(parts)
