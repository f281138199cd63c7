"""Learned joystick policies, which set joint targets for a PD loop at 50 Hz. None is shipped."""

import zipfile
from pathlib import Path

import numpy as np

from attennkf_ros.core.arrays import Array
from attennkf_ros.core.maths.kinematics import FRONT, LEFT
from attennkf_ros.errors import ModelError
from attennkf_ros.networks.runtime import open_session
from attennkf_ros.sim.records import Record

POLICY_HOME = np.array([[-0.1 * side, 0.9, -1.8] for side in LEFT]).ravel()
# The rest are from the configuration of fan-ziqi/rl_sar.
ROBOT_LAB_HOME = np.tile([0.0, 0.8, -1.5], 4)
HIMLOCO_HOME: Array = np.ravel([[0.1 * side, 0.9 - 0.1 * end, -1.5] for side, end in zip(LEFT, FRONT, strict=True)])
LEFT_LEGS_FIRST: Array = np.arange(12).reshape(4, 3)[[1, 0, 3, 2]].ravel()
ACTION_SCALE_RAD = np.tile([0.125, 0.25, 0.25], 4)
OBSERVATION = 45
HIMLOCO_HISTORY = 6


class Policy:
    """One with the inputs of MuJoCo Playground's Go1 task: 48 floats in, 12 out."""

    kp_nm_rad = 35.0
    kd_nm_s_rad = 0.5

    def __init__(self, path: Path) -> None:
        self._session = open_session(path)
        inputs = self._session.get_inputs()
        if len(inputs) != 1 or inputs[0].shape[-1] != 48:
            raise ModelError(f"{path} is not a walking policy: it must take one input of 48 floats")
        self._name = inputs[0].name
        self._action = np.zeros(12)

    def joint_targets(self, w: Record, velocity_body: Array) -> Array:
        down = -w["rotation"][6:]
        parts = (velocity_body, w["gyro"], down, w["q"] - POLICY_HOME, w["dq"], self._action, w["command"]["velocity"])
        self._action = self._session.run(None, {self._name: np.concatenate(parts, dtype="f4")[None]})[0][0]
        return POLICY_HOME + 0.5 * self._action


def _perceptron(layers: list[tuple[Array, Array]], x: Array) -> Array:
    for weight, bias in layers[:-1]:
        x = weight @ x + bias
        x = np.maximum(x, np.expm1(np.minimum(x, 0)))  # ELU
    return layers[-1][0] @ x + layers[-1][1]


class Go2Policy:
    """rl_sar's robot_lab or himloco policy, from an .npz of its PyTorch state dict. Only himloco has an `estimator`."""

    def __init__(self, path: Path) -> None:
        try:
            stored = dict(np.load(path, allow_pickle=False))
            self._actor, self._estimator = (
                [(stored[key], stored[key.replace("weight", "bias")]) for key in sorted(stored) if _is_weight(key, net)]
                for net in ("actor", "estimator")
            )
            self._history: Array = np.zeros(HIMLOCO_HISTORY * OBSERVATION, "f4")
            self._action: Array = np.zeros(12)
            self._act(self._history[:OBSERVATION]).reshape(12)
        except (OSError, ValueError, LookupError, TypeError, EOFError, zipfile.BadZipFile) as error:
            raise ModelError(f"{path} does not hold the weights of rl_sar's robot_lab or himloco: {error}") from None
        self.kp_nm_rad, self.kd_nm_s_rad = (40.0, 1.0) if self._estimator else (20.0, 0.5)

    def _act(self, observation: Array) -> Array:
        if self._estimator:
            self._history = np.concatenate([observation, self._history[:-OBSERVATION]])
            velocity, latent = np.split(_perceptron(self._estimator, self._history), [3])
            observation = np.concatenate([observation, velocity, latent / np.linalg.norm(latent)])
        return _perceptron(self._actor, observation)

    def joint_targets(self, w: Record, velocity_body: Array) -> Array:
        """These policies are not told their velocity."""
        command, trunk = w["command"]["velocity"], (w["gyro"] / 4, -w["rotation"][6:])
        if self._estimator:
            first, home, order = (command * (2, 2, 0.25), *trunk), HIMLOCO_HOME, LEFT_LEGS_FIRST
        else:
            first, home, order = (*trunk, command), ROBOT_LAB_HOME, np.arange(12)
        joints = (w["q"] - home)[order], 0.05 * w["dq"][order], self._action
        self._action = self._act(np.concatenate([*first, *joints], dtype="f4"))
        return home + ACTION_SCALE_RAD * self._action[order]


def _is_weight(key: str, net: str) -> bool:
    return key.startswith(net) and key.endswith("weight")


def load_policy(path: Path) -> Policy | Go2Policy:
    return Go2Policy(path) if path.suffix == ".npz" else Policy(path)
