"""A simulated robot whose legs are driven from the estimate alone. No torque helps it."""

from pathlib import Path

import numpy as np

from attennkf_ros.config import Config
from attennkf_ros.core import sample
from attennkf_ros.core.arrays import Array
from attennkf_ros.core.maths import lie
from attennkf_ros.sim import sensors, terrain, trot
from attennkf_ros.sim.body import Body
from attennkf_ros.sim.episode import has_fallen
from attennkf_ros.sim.gait import draw_gait
from attennkf_ros.sim.policies import load_policy
from attennkf_ros.sim.records import Record
from attennkf_ros.sim.robots import ROBOTS
from attennkf_ros.sim.simulation import POLICY_STEPS, Simulation

LIVE_ROBOTS = ("go1", "go2")  # those of the simulator's own size
ICE_FRICTION = 0.13
ICE_X_M = terrain.ZONE_M, 3 * terrain.ZONE_M  # where the course has it
WIND_N = (0.0, 8.0, 0.0)  # across the course, and under half of what the ice can hold: the feet slip one way
PAYLOAD_KG = 2.0  # a computer and a LiDAR; with a drawn one, the wind would blow some robots off the course
CONTACT_S = 0.008  # the time constant of a hard rubber foot
COMMAND_LIMITS = np.array([1.0, 0.4, 1.0])  # forward and left (m/s), yaw rate (rad/s)
CONTROL_MS = 4


class _Servos:
    """Stands in the simulator's place for a policy, and leaves the targets as LiveRobot has set them."""

    kp_nm_rad = trot.KP_NM_RAD
    kd_nm_s_rad = trot.KD_NM_S_RAD

    def joint_targets(self, w: Record, _: Array) -> Array:
        return w["q_target"]


class LiveRobot:
    """Set `command` and `estimate`, then call `advance`. The robot stands while `estimate` is None."""

    def __init__(self, seed: int, ground: str, rate_hz: float, robot: str = "go1", policy: str = "") -> None:
        self._rng = rng = np.random.default_rng([seed, 0])
        config, floor = Config(robot=robot).simulated, terrain.draw_terrain(ground, rng)
        if ground == "course":
            floor["zones"] = terrain.FIRM, terrain.TEFLON, terrain.TEFLON, terrain.FIRM
            floor["teflon_friction"], floor["teflon_share"] = ICE_FRICTION, 1.0
        geometry = ROBOTS[robot].model | {"foot_radius": config.foot_radius}
        body = Body(ROBOTS[robot], geometry, PAYLOAD_KG, solref_s=CONTACT_S)
        self._trot, self._policy = trot.Trot(vars(config)), load_policy(Path(policy)) if policy else None
        servos = _Servos()
        if self._policy:
            servos.kp_nm_rad, servos.kd_nm_s_rad = self._policy.kp_nm_rad, self._policy.kd_nm_s_rad
        self.simulation = Simulation(body, floor, draw_gait("trot", rng), rng, servos)  # type: ignore[arg-type]
        self.simulation.command["pull_n"] = WIND_N if ground == "course" else lie.ZERO
        self._sensors = sensors.ideal_sensors(rng, rate_hz, ROBOTS[robot])
        self._sensors["imu_position"] = config.imu_position
        self.command: Array = np.zeros(3)  # forward, left and yaw rate
        self._ms = 0
        self.estimate: trot.BaseState | None = None
        self._sample = sample.empty_rows(1)[0]

    @property
    def t(self) -> float:
        return self._ms / 1000

    def advance(self, milliseconds: int) -> tuple[Array, Array]:
        """The samples that fall in this time, and the truth at its end. The time should divide CONTROL_MS."""
        if self._ms % (POLICY_STEPS if self._policy else CONTROL_MS) < milliseconds:
            self._control(np.clip(np.nan_to_num(self.command), -COMMAND_LIMITS, COMMAND_LIMITS))
        truth = self.simulation.advance(milliseconds)
        self._ms += milliseconds
        rows = sensors.measure(self._sensors, truth, self._rng)
        self._sample = rows[-1] if len(rows) else self._sample
        return rows, truth[-1]

    def _control(self, command: Array) -> None:
        world = self.simulation.world
        if not self._policy:
            world["q_target"] = self._trot.joint_targets(self.estimate, command, CONTROL_MS / 1000)
        elif self.estimate:
            rotation = np.array(self.estimate.rotation)
            known = {name: self._sample[sample.SLICES[name]] for name in ("gyro", "q", "dq")}
            view = known | {"rotation": rotation.ravel(), "command": {"velocity": command}}
            world["q_target"] = self._policy.joint_targets(view, self.estimate.velocity_world @ rotation)

    @property
    def fallen(self) -> bool:
        return has_fallen(self.simulation.world)
