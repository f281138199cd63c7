"""The robots that can be simulated.

Each is simulated with its own proportions and knees at the Go1's size and mass, and then enlarged by dynamic
similarity: lengths by `size`, and times by its root. The physics stays exact, one set of controller gains serves all,
and the terrain grows with the robot.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from attennkf_ros.config import Config
from attennkf_ros.core import sample
from attennkf_ros.core.arrays import Array
from attennkf_ros.core.maths.kinematics import JOINTS, LEGS, NOMINAL_KG
from attennkf_ros.robots.legs import DIMENSIONS, size_of, unitree_legs
from attennkf_ros.robots.profiles import PROFILES

BACK, FORWARD = 1.0, -1.0  # where a knee points
RANGES_RAD = np.array([(-0.863, 0.863), (-0.686, 4.501), (-2.818, -0.888)])  # of a leg whose knee points back


@dataclass(frozen=True)
class Robot:
    profile: str
    knees: tuple[float, ...] = (BACK,) * 4

    @property
    def size(self) -> float:
        return size_of(PROFILES[self.profile])

    @property
    def model(self) -> dict[str, float]:
        """Its geometry as it is simulated."""
        lengths = {name: PROFILES[self.profile][name] / self.size for name in (*DIMENSIONS, "foot_radius")}
        return lengths | {"mass": NOMINAL_KG}

    @property
    def joint_signs(self) -> Array:
        """These turn the angles of a leg whose knee points back into this robot's, 4 x 3."""
        return np.column_stack([np.ones(4), self.knees, self.knees])

    @property
    def ranges_rad(self) -> Array:
        return np.sort(self.joint_signs[..., None] * RANGES_RAD)

    def enlarged(self, rows: Array) -> Array:
        """The model's samples, as the robot gives them."""
        rows, slower = rows.copy(), math.sqrt(self.size)
        rows[:, sample.T] *= slower
        rows[:, sample.SLICES["gyro"]] /= slower
        rows[:, sample.SLICES["dq"]] /= slower
        rows[:, sample.SLICES["tau"]] *= self.size * PROFILES[self.profile]["mass"] / NOMINAL_KG
        return rows

    def config(self, base: Config) -> Config:
        """`base`, for this robot with its IMU at the base."""
        urdf = self._urdf() if FORWARD in self.knees else ""
        radius_m = PROFILES[self.profile]["foot_radius"]  # here it is the ball's too
        return replace(base, robot=self.profile, urdf=urdf, foot_radius=radius_m, imu_position=(0.0, 0.0, 0.0))

    def _urdf(self) -> str:
        values = PROFILES[self.profile]
        parts = [f'<link name="base"><inertial><mass value="{values["mass"]}"/></inertial></link>']
        ball = f'<collision><geometry><sphere radius="{values["foot_radius"]}"/></geometry></collision>'
        for index, leg in enumerate(unitree_legs(values)):
            links = ["base", *JOINTS[3 * index : 3 * index + 3], f"{LEGS[index]}_foot"]
            for k, place in enumerate(leg.links):
                inner = f'<parent link="{links[k]}"/><child link="{links[k + 1]}"/><origin xyz="{_spaced(place)}"/>'
                if k < 3:
                    low, high = self.ranges_rad[index, k]
                    inner += f'<axis xyz="{_spaced(leg.axes[k])}"/><limit lower="{low}" upper="{high}"/>'
                parts.append(f'<link name="{links[k + 1]}">{ball if k == 3 else ""}</link>')
                parts.append(f'<joint name="{links[k + 1]}_joint" type="{"fixed" if k == 3 else "revolute"}">')
                parts.append(f"{inner}</joint>")
        imu = '<link name="imu"/><joint name="imu" type="fixed"><parent link="base"/><child link="imu"/></joint>'
        return f'<robot name="{self.profile}">{"".join(parts)}{imu}</robot>'


def _spaced(values: tuple[float, ...]) -> str:
    return " ".join(map(str, values))


ROBOTS = {
    **{name: Robot(name) for name in PROFILES},
    "knees_inward": Robot("b2", (BACK, BACK, FORWARD, FORWARD)),
    "knees_forward": Robot("a1", (FORWARD,) * 4),
}
