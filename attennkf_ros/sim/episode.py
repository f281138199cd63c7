"""Seeded episodes: a robot, a terrain, a gait and what the operator asks of them."""

import math
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from attennkf_ros.core.compiler.jit import Array
from attennkf_ros.errors import AttennkfError
from attennkf_ros.sim.body import STEP_S, Body
from attennkf_ros.sim.gait import add_quirks, draw_gait
from attennkf_ros.sim.records import Record
from attennkf_ros.sim.robots import ROBOTS
from attennkf_ros.sim.simulation import Policy, Simulation
from attennkf_ros.sim.terrain import draw_terrain, smooth_height

COMMAND_STEPS = 100
ATTEMPTS = 100


@dataclass(frozen=True)
class Episode:
    """Everything not named here is drawn from the seed."""

    seed: int
    terrain: str = "flat"
    gait: str = "trot"  # one of GAITS, or "policy"
    duration_s: float = 30.0
    severity: float = 1.0  # scales how far the robot is from its drawing
    antics: bool = False  # also stand, lean, lie down, and be pushed and carried
    straight: bool = False  # hold top speed along +x
    slope_deg: float | None = None
    endless_stairs: bool = False
    unseen_soil: bool = False
    policy: str = ""
    quirks: bool = field(default=False, repr=False)  # an untidy gait and a changing posture; never in the test split
    robot: str = field(default="go1", repr=False)  # one of ROBOTS


def build(episode: Episode, rng: np.random.Generator) -> Simulation:
    terrain = draw_terrain(episode.terrain, rng, episode.unseen_soil)
    if episode.slope_deg is not None:
        terrain["slope"] = math.tan(math.radians(episode.slope_deg)), 0.0
    if episode.endless_stairs:
        terrain["rise_m"], terrain["flight_steps"] = abs(terrain["rise_m"]), 1000
    gait = draw_gait("trot" if episode.gait == "policy" else episode.gait, rng)
    if episode.quirks:
        add_quirks(gait, rng)
        if episode.gait == "policy":
            gait["top_speed_m_s"] = rng.uniform(0.8, 1.6)
    if terrain["run_m"]:
        gait["top_speed_m_s"] = min(gait["top_speed_m_s"], 0.28 / gait["period_s"], 0.6)
        gait["harness"], gait["height_m"] = max(gait["harness"], 80), np.clip(gait["height_m"], 0.28, 0.3)
    policy = Policy(Path(episode.policy)) if episode.gait == "policy" else None
    return Simulation(Body.draw(rng, episode.severity, ROBOTS[episode.robot]), terrain, gait, rng, policy)


class Operator:
    """Someone with a joystick, who changes their mind every few seconds."""

    def __init__(self, episode: Episode, rng: np.random.Generator) -> None:
        self._episode, self._rng = episode, rng
        self._until_s = rng.uniform(0.8, 1.5)
        self._heading_rad = 0.0
        self._action = "stand"

    def steer(self, w: Record, t: float) -> None:
        command, rng = w["command"], self._rng
        along_x = self._episode.straight or self._episode.terrain in ("stairs", "mixed", "slope")
        if not command["carried"]:
            command["push_n"] = rng.normal(0, (70, 70, 30)) if self._episode.antics and rng.random() < 0.015 else 0
        if t >= self._until_s:
            self._until_s = t + rng.uniform(1.2, 4.5)
            self._choose(w, along_x, ending=t > self._episode.duration_s - 5)
        if self._action == "lean" and rng.random() < 0.15:
            command["posture"] = rng.uniform(-1, 1, 4) * (0.04, 0.2, 0.2, 0.25)
        if self._action == "walk" and along_x:
            yaw = math.atan2(w["rotation"][3], w["rotation"][0])
            command["velocity"][2] = np.clip(2 * (self._heading_rad - yaw), -0.8, 0.8)

    def _choose(self, w: Record, along_x: bool, ending: bool) -> None:
        command, rng = w["command"], self._rng
        was_lying, self._action = self._action == "lie", "walk"
        if self._episode.antics and rng.random() < 0.35:
            self._action = rng.choice(["stand", "lean", "lean" if along_x else "lie"])
        if was_lying:
            self._action = "stand"
        if self._episode.antics and ending and (command["carried"] or rng.random() < 0.3):
            self._action = "carry"
        command["stepping"], command["carried"] = self._action == "walk", self._action == "carry"
        command["velocity"], command["posture"] = 0, 0
        if self._action == "lie":
            command["posture"][0] = 0.11 - w["gait"]["height_m"]
        elif self._action == "carry":
            command["push_n"] = rng.normal(0, 30, 3)
        elif self._action == "walk":
            top = w["gait"]["top_speed_m_s"]
            if self._episode.quirks and not w["terrain"]["run_m"] and rng.random() < 0.4:
                command["posture"] = rng.uniform(-1, 1, 4) * (0.0, 0.05, 0.08, 0.0)
                command["posture"][0] = rng.uniform(0.23, 0.33) - w["gait"]["height_m"]
            if self._episode.straight:
                command["velocity"][0] = top
            elif along_x:
                command["velocity"][0], self._heading_rad = top * rng.uniform(0.6, 1), rng.normal(0, 0.15)
            elif rng.random() < 0.55:
                command["velocity"] = top * rng.uniform(0.5, 1), 0, rng.normal(0, 0.5) * (rng.random() < 0.6)
                if self._episode.quirks and rng.random() < 0.3:  # a corner
                    command["velocity"] = top * rng.uniform(0, 0.5), 0, rng.choice([-1, 1]) * rng.uniform(0.6, 1.5)
            else:
                command["velocity"] = rng.uniform(-1, 1, 3) * (0.7 * top, min(top, 0.5), 1.0) * (rng.random(3) < 0.7)


def has_fallen(w: Record) -> bool:
    clearance_m = w["position"][2] - smooth_height(w["terrain"], w["position"][0], w["position"][1])
    collapsed = clearance_m < 0.13 and w["gait"]["posture"][0] > -0.05
    return bool(collapsed or not w["rotation"][8] > 0.6)


def run_episode(episode: Episode) -> Array:
    """The truth of the robot's model at 1 kHz. A robot that falls is replaced by another drawn from the same seed."""
    for attempt in range(ATTEMPTS):
        rng = np.random.default_rng([episode.seed, attempt])
        simulation, operator = build(episode, rng), Operator(episode, rng)
        parts = []
        for t in np.arange(0, episode.duration_s - 1e-9, COMMAND_STEPS * STEP_S):
            operator.steer(simulation.world, t)
            parts.append(simulation.advance(COMMAND_STEPS))
            if has_fallen(simulation.world):
                break
        else:
            return np.concatenate(parts)
    raise AttennkfError(f"the {episode.gait} gait fell on {episode.terrain} ground in all of {ATTEMPTS} attempts")
