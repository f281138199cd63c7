"""Seeded episodes: a robot, a terrain, a gait and what the operator asks of them."""

import copy
import math
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from attennkf_ros.core.arrays import Array
from attennkf_ros.core.maths.lie import GRAVITY_M_S2
from attennkf_ros.errors import AttennkfError
from attennkf_ros.sim.blind import BLIND_GAITS, draw_blind
from attennkf_ros.sim.body import STEP_S, Body
from attennkf_ros.sim.gait import add_quirks, draw_gait
from attennkf_ros.sim.handling import Handler
from attennkf_ros.sim.policies import load_policy
from attennkf_ros.sim.records import Record
from attennkf_ros.sim.robots import ROBOTS
from attennkf_ros.sim.simulation import Simulation
from attennkf_ros.sim.terrain import ICE_FRICTION, draw_terrain, smooth_height

COMMAND_STEPS = 100
ALONG_X = ("stairs", "mixed", "slope", "ramp", "low_steps")  # terrains that change along x
ATTEMPTS = 100
REWIND_COMMANDS, REWINDS = 20, 6  # how far back each further try after a fall starts, and the tries at one place


@dataclass(frozen=True)
class Episode:
    """Everything not named here is drawn from the seed."""

    seed: int
    terrain: str = "flat"
    gait: str = "trot"  # one of GAITS or BLIND_GAITS, or "policy"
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
    scene: str = field(default="", repr=False)  # one of handling.SCENES
    friction: float | None = field(default=None, repr=False)  # of ice, which then covers all of the ground
    pull: float = field(default=0.0, repr=False)  # a lasting sideways force, as a share of what friction can hold
    rewind: bool = field(default=False, repr=False)  # after a fall, steer the last seconds otherwise
    rise_m: float | None = field(default=None, repr=False)  # of each stair
    solid: bool = field(default=False, repr=False)  # steps have risers, which a blind robot may not get over
    springy: bool = field(default=False, repr=False)  # the feet sink and spring back, and resist rolling
    top_speed_m_s: float | None = field(default=None, repr=False)
    leash: bool = field(default=False, repr=False)  # now and then a leash or a wall holds the trunk back


def build(episode: Episode, rng: np.random.Generator) -> Simulation:
    terrain = draw_terrain(episode.terrain, rng, episode.unseen_soil)
    if episode.slope_deg is not None:
        terrain["slope"] = math.tan(math.radians(episode.slope_deg)), 0.0
    if episode.friction is not None:
        terrain["teflon_friction"], terrain["teflon_share"] = episode.friction, 1.0
    if episode.rise_m is not None:
        terrain["rise_m"] = episode.rise_m
    terrain["solid"] = episode.solid
    if episode.endless_stairs:
        terrain["rise_m"], terrain["flight_steps"] = abs(terrain["rise_m"]), 1000
    gait = draw_gait("trot" if episode.gait == "policy" else episode.gait, rng)
    if episode.quirks:
        add_quirks(gait, rng)
        if episode.gait == "policy":
            gait["top_speed_m_s"] = rng.uniform(0.8, 1.6)
    if episode.terrain in ("stairs", "mixed"):
        gait["top_speed_m_s"] = min(gait["top_speed_m_s"], 0.28 / gait["period_s"], 0.6)
        gait["harness"], gait["height_m"] = max(gait["harness"], 80), np.clip(gait["height_m"], 0.28, 0.3)
    gait["top_speed_m_s"] = episode.top_speed_m_s or gait["top_speed_m_s"]
    policy = load_policy(Path(episode.policy)) if episode.gait == "policy" else None
    blind = draw_blind(episode.gait, rng) if episode.gait in BLIND_GAITS else None
    body = Body.draw(rng, episode.severity, ROBOTS[episode.robot])
    simulation = Simulation(body.with_springy_feet(rng) if episode.springy else body, terrain, gait, rng, policy, blind)
    if episode.quirks and episode.policy.endswith(".npz"):  # other gains give other gaits
        simulation.world["kp_nm_rad"] *= rng.uniform(0.75, 1.3)
        simulation.world["kd_nm_s_rad"] *= rng.uniform(0.7, 1.5)
    simulation.world["handling"]["collides"] = bool(episode.scene or blind is not None)
    return simulation


class Operator:
    """Someone with a joystick, who changes their mind every few seconds."""

    def __init__(self, episode: Episode, rng: np.random.Generator) -> None:
        self._episode, self._rng = episode, rng
        self._until_s = rng.uniform(0.8, 1.5)
        self._heading_rad = 0.0
        self._action = "stand"
        self._handler = Handler(episode.scene, episode.duration_s, rng) if episode.scene else None

    def steer(self, w: Record, t: float) -> None:
        command, rng = w["command"], self._rng
        along_x = self._episode.straight or self._episode.terrain in ALONG_X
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
        if self._episode.pull and rng.random() < 0.025:
            friction, angle = min(w["terrain"]["teflon_friction"], ICE_FRICTION[1]), rng.uniform(0, 2 * math.pi)
            pull_n = rng.uniform(0.3, 1) * self._episode.pull * friction * w["geometry"]["mass"] * GRAVITY_M_S2
            command["pull_n"] = pull_n * math.cos(angle), pull_n * math.sin(angle), 0
        if self._episode.leash and t > 2 and rng.random() < 0.025:
            command["leash_end"] = w["position"]
            command["leash_n_m"] = 0 if command["leash_n_m"] else 10 ** rng.uniform(2.2, 4)
        if self._handler:
            self._handler.steer(w, t, rng)

    def copy(self) -> "Operator":
        """One that shares the random numbers, and so chooses otherwise from here on."""
        return copy.deepcopy(self, {id(self._rng): self._rng})

    def _choose(self, w: Record, along_x: bool, ending: bool) -> None:
        command, rng = w["command"], self._rng
        was_lying, self._action = self._action == "lie", "walk"
        if self._episode.antics and rng.random() < 0.35:
            self._action = str(rng.choice(["stand", "lean", "lean" if along_x else "lie"]))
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


def _walk(episode: Episode, rng: np.random.Generator) -> Array | None:
    """One robot's truth, or None if it falls."""
    simulation, operator = build(episode, rng), Operator(episode, rng)
    times = np.arange(0, episode.duration_s - 1e-9, COMMAND_STEPS * STEP_S)
    parts: list[Array] = []
    saved, furthest, tries = {}, 0, 0
    while len(parts) < len(times):
        if episode.rewind and len(parts) % REWIND_COMMANDS == 0:
            saved[len(parts)] = simulation.snapshot(), operator.copy()
            saved.pop(furthest // REWIND_COMMANDS * REWIND_COMMANDS - (REWINDS + 2) * REWIND_COMMANDS, None)
        operator.steer(simulation.world, times[len(parts)])
        parts.append(simulation.advance(COMMAND_STEPS))
        if not has_fallen(simulation.world):
            continue
        tries = 1 if len(parts) > furthest + REWIND_COMMANDS else tries + 1
        furthest = max(furthest, len(parts))
        if not episode.rewind or tries > REWINDS or furthest < 2 * REWIND_COMMANDS:
            return None
        wanted = (len(parts) // REWIND_COMMANDS - tries) * REWIND_COMMANDS
        del parts[min(start for start in saved if start >= wanted) :]
        simulation.restore(saved[len(parts)][0])
        operator = saved[len(parts)][1].copy()
    return np.concatenate(parts)


def run_episode(episode: Episode) -> Array:
    """The truth of the robot's model at 1 kHz. A robot that falls is replaced by another drawn from the same seed."""
    for attempt in range(ATTEMPTS):
        if (truth := _walk(episode, np.random.default_rng([episode.seed, attempt]))) is not None:
            return truth
    raise AttennkfError(f"the {episode.gait} gait fell on {episode.terrain} ground in all of {ATTEMPTS} attempts")
