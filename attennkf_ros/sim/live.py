"""A simulated robot that walks where it is told, for the live node."""

from dataclasses import replace

import numpy as np

from attennkf_ros.core.arrays import Array
from attennkf_ros.sim import sensors
from attennkf_ros.sim.episode import Episode, build, has_fallen

SEVERITY = 0.5  # a robot in good repair
COMMAND_LIMITS = np.array([1.0, 0.4, 1.0])  # forward and left (m/s), yaw rate (rad/s)


class LiveRobot:
    def __init__(self, episode: Episode, rate_hz: float) -> None:
        episode = replace(episode, severity=SEVERITY * episode.severity)
        self._rng = np.random.default_rng([episode.seed, 0])
        self.simulation = build(episode, self._rng)
        # A drawn trot can trip on Teflon by itself, which would say nothing about the estimate.
        gait = self.simulation.world["gait"]
        gait["harness"], gait["period_s"], gait["duty"] = 200, min(gait["period_s"], 0.42), max(gait["duty"], 0.55)
        self._sensors = sensors.draw_sensors(self._rng, rate_hz, episode.severity)
        sensors.calibrate(self._sensors, gyro_scale=True)
        self.t = 0.0

    def command(self, velocity: Array) -> None:
        """Body velocity. The robot stands when it is zero and has come to rest."""
        command, gait = self.simulation.command, self.simulation.world["gait"]
        limits = np.minimum(COMMAND_LIMITS, (gait["top_speed_m_s"], gait["top_speed_m_s"], np.inf))
        command["velocity"] = np.clip(np.nan_to_num(velocity), -limits, limits)
        command["stepping"] = command["velocity"].any() or np.abs(gait["velocity"]).max() > 0.01

    def advance(self, milliseconds: int) -> tuple[Array, Array]:
        """The samples that fall in this time, and the truth at its end."""
        truth = self.simulation.advance(milliseconds)
        self.t += milliseconds / 1000
        return sensors.measure(self._sensors, truth, self._rng), truth[-1]

    @property
    def fallen(self) -> bool:
        return has_fallen(self.simulation.world)
