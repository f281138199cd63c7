"""Following /tf_static, and finding the IMU's mounting in it. Nothing ever waits for it."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile
from tf2_msgs.msg import TFMessage

from attennkf_ros.config import Config
from attennkf_ros.drivers.static_tree import StaticTree
from attennkf_ros.errors import ConfigError
from attennkf_ros.robots.mounting import MOUNTING, mounting_of
from attennkf_ros.ros.sources import subscribe
from attennkf_ros.ros.waitset import taker

STATIC_QOS = QoSProfile(depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL)  # as tf2's listener has it
SAME_MOUNTING = 1e-4  # m or rad: not worth a restart


def _mounting(config: Config) -> list[tuple[float, float, float]]:
    return [getattr(config, name) for name in MOUNTING]


class StaticFrames:
    def __init__(self, node: Node, config: Config, base_frame: str, given: Collection[str]) -> None:
        """The settings named in `given` are the user's, and stay."""
        self._logger, self._base_frame, self._config = node.get_logger(), base_frame, config
        in_urdf = config.description and config.description.places_imu
        self._open = [name for name in MOUNTING if name not in given and not in_urdf]
        self._take = taker(subscribe(node, TFMessage, "/tf_static", STATIC_QOS))
        self.tree, self._looked_up, self._said = StaticTree(), "", set[str]()

    def warn_once(self, text: str) -> None:
        if text and text not in self._said:
            self._said.add(text)
            self._logger.warning(text)

    def poll(self) -> bool:
        """True if the tree may have changed."""
        changed = False
        while taken := self._take():
            changed, self._looked_up = True, ""
            for refusal in self.tree.add(taken[0]):
                self.warn_once(f"ignored on /tf_static: {refusal}")
        return changed

    def remounted(self, imu_frame: str, in_use: Config) -> Config | None:
        """The settings to change to, if /tf_static puts this IMU elsewhere."""
        if not (imu_frame and self._open) or imu_frame == self._looked_up:
            return None
        self._looked_up = imu_frame
        config = self._look_up(imu_frame)
        if np.allclose(_mounting(config), _mounting(in_use), rtol=0, atol=SAME_MOUNTING):
            return None
        values = (f"{name}: {[round(value, 5) + 0.0 for value in getattr(config, name)]}" for name in self._open)
        self._logger.info(f"mounting of {imu_frame}, after /tf_static: {', '.join(values)}")
        return config

    def _look_up(self, imu_frame: str) -> Config:
        tree, base = self.tree, self._base_frame
        if imu_frame == base or imu_frame not in tree:  # drivers name the base when they do not know
            return self._config
        if tree.root(imu_frame) != tree.root(base):
            self.warn_once(f"/tf_static does not join {imu_frame} to {base}, so it is unused: check base_link_frame")
            return self._config
        found, notes = mounting_of(tree.pose(imu_frame, base))
        for name in notes.keys() & self._open:
            self.warn_once(f"/tf_static: {notes[name]}")
        changes: dict[str, Any] = {name: found[name] for name in self._open}
        try:
            return replace(self._config, **changes)
        except ConfigError as error:
            self.warn_once(f"the mounting of {imu_frame} on /tf_static is ignored: {error}")
            return self._config
