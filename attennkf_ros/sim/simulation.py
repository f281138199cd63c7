"""One simulated robot on one terrain, stepped by MuJoCo."""

import copy
import math
from typing import Any

import mujoco
import numpy as np

from attennkf_ros.core.arrays import Array
from attennkf_ros.core.maths.kinematics import FRONT, LEFT
from attennkf_ros.robots.legs import geometry_record
from attennkf_ros.sim import physics
from attennkf_ros.sim.body import Body, model_xml
from attennkf_ros.sim.policies import POLICY_HOME, Go2Policy, Policy
from attennkf_ros.sim.records import Record
from attennkf_ros.sim.terrain import treads

POLICY_STEPS = 20  # a learned policy runs at 50 Hz
Snapshot = tuple[Any, Any, Any]


class Simulation:
    """Set `command`, then call `advance`."""

    def __init__(
        self,
        body: Body,
        terrain: Record,
        gait: Record,
        rng: np.random.Generator,
        policy: Policy | Go2Policy | None = None,
        blind: Record = None,
    ) -> None:
        self._worlds = np.zeros(1, physics.WORLD)
        self.world = w = self._worlds[0]
        w["geometry"], w["terrain"], w["gait"] = geometry_record(body.geometry), terrain, gait
        w["joint_friction"], w["use_pads"] = body.joint_friction, rng.random() < 0.35
        stiffness = math.exp(rng.uniform(math.log(8e3), math.log(6e4)))
        creep_per_s = rng.uniform(0, 6) * (rng.random() < 0.5)
        w["rubber"] = stiffness, rng.uniform(40, 130), stiffness * rng.uniform(0.4, 1.0), creep_per_s
        self.command = w["command"]
        self.velocity_feedback: Array | None = None  # replaces the true body velocity in the policy's input
        self._policy = policy
        servo = policy or Policy
        w["kp_nm_rad"], w["kd_nm_s_rad"] = servo.kp_nm_rad, servo.kd_nm_s_rad
        self._steps, self._carried = 0, False
        physics.seed_ground(int(rng.integers(2**31)))

        solref_s, impratio = rng.uniform(0.004, 0.022), 10 ** rng.uniform(0.5, 2)
        boxes = treads(terrain) if terrain["solid"] else []
        self._model = mujoco.MjModel.from_xml_string(
            model_xml(body, body.solref_s or solref_s, impratio, boxes, terrain["friction"])
        )
        self._data = data = mujoco.MjData(self._model)
        slope_x, slope_y = terrain["slope"]
        for pad in data.mocap_quat:
            mujoco.mju_quatZ2Vec(pad, np.array([-slope_x, -slope_y, 1.0]))
        data.qpos[7:] = w["q_target"] = POLICY_HOME * body.robot.joint_signs.ravel()
        data.qpos[2] = w["gait"]["reference"][2] = 0.3 + 0.2 * (abs(slope_x) + abs(slope_y)) + terrain["bump_m"]
        feet = [(round(body.geometry["hip_x"], 3) * x, 0.15 * y) for x, y in zip(FRONT, LEFT, strict=True)]
        w["gait"]["target"] = np.ravel([(x, y, 0.02 + slope_x * x + slope_y * y) for x, y in feet])
        if blind is not None:
            w["blind"], w["use_pads"] = blind, rng.random() < 0.55
            w["blind"]["q_target"] = w["q_target"]
        w["use_pads"] |= terrain["solid"] or body.solref_s > 0
        self.advance(700)  # settle on the ground

    def snapshot(self) -> Snapshot:
        return self._worlds.copy(), copy.copy(self._data), copy.copy(self._policy)

    def restore(self, snapshot: Snapshot) -> None:
        self._worlds[:], self._data, self._policy = map(copy.copy, snapshot)

    def advance(self, steps: int) -> Array:
        """Run `steps` milliseconds, and return the truth at each."""
        worlds, model, data = self._worlds, self._model, self._data
        forces = data.qfrc_applied, data.xfrc_applied
        arrays = data.qpos, data.qvel, *forces, data.mocap_pos, data.mocap_quat, model.pair_friction
        sensors = data.sensordata
        truth = np.zeros(steps, physics.TRUTH)
        for index in range(steps):
            if self._steps % POLICY_STEPS == 0:
                self._choose_targets()
            self._steps += 1
            physics.before_step(worlds, truth, index, *arrays)
            mujoco.mj_step(model, data)
            physics.after_step(worlds, truth, index, sensors)
        return truth

    def _choose_targets(self) -> None:
        w = self.world
        if self.command["carried"]:
            if not w["use_targets"]:
                w["q_target"] = w["q"]
        elif self._policy and self._steps:
            true_velocity = w["velocity"] @ w["rotation"].reshape(3, 3)
            velocity = true_velocity if self.velocity_feedback is None else self.velocity_feedback
            w["q_target"] = self._policy.joint_targets(w, velocity)
        if self._policy or self.command["carried"] != self._carried:  # otherwise a caller may set its own targets
            w["use_targets"] = self.command["carried"] or self._policy is not None
        self._carried = self.command["carried"]
