"""Generated URDFs: one robot, written in any conventions."""

from dataclasses import dataclass, field

import numpy as np
from scipy.spatial.transform import Rotation

from attennkf_ros import Config
from attennkf_ros.core import sample


def text(values):
    return " ".join(repr(float(value)) for value in values)


def link(name, inner="", mass=0.1):
    inertia = '<inertia ixx="0.01" iyy="0.01" izz="0.01" ixy="0" ixz="0" iyz="0"/>'
    return f'<link name="{name}"><inertial><mass value="{mass}"/>{inertia}</inertial>{inner}</link>\n'


def joint(name, kind, parent, child, xyz=(0, 0, 0), rpy=(0, 0, 0), inner=""):
    ends = f'<parent link="{parent}"/><child link="{child}"/>'
    return f'<joint name="{name}" type="{kind}">{ends}<origin xyz="{text(xyz)}" rpy="{text(rpy)}"/>{inner}</joint>\n'


def fixed(name, parent, xyz=(0, 0, 0), rpy=(0, 0, 0), inner=""):
    return link(name, inner) + joint(f"{name}_mount", "fixed", parent, name, xyz, rpy)


def adding(urdf, elements):
    return urdf.replace("</robot>", f"{elements}</robot>")


@dataclass
class Robot:
    """A Go1 unless changed. Its URDF's angles are `signs * (q - zeros)`, for the q of `links` and `axes`."""

    links: np.ndarray = field(default_factory=lambda: np.array([leg.links for leg in Config().legs]))
    axes: np.ndarray = field(default_factory=lambda: np.array([leg.axes for leg in Config().legs]))
    limits: np.ndarray = field(default_factory=lambda: np.tile([[-0.9, 0.9], [-0.7, 4.5], [-2.8, -0.9]], (4, 1, 1)))
    signs: np.ndarray = field(default_factory=lambda: np.ones((4, 3)))
    zeros: np.ndarray = field(default_factory=lambda: np.zeros((4, 3)))
    frames: np.ndarray = field(default_factory=lambda: np.zeros((4, 3, 2, 3)))  # rpy of each bracket and joint
    order: tuple = (0, 1, 2, 3)
    imu: tuple = ((0, 0, 0), (0, 0, 0))
    foot_radius: float = 0.02
    mass: float = 13.1
    names = tuple(f"motor_{'dbca'[leg]}{k}" for leg in range(4) for k in range(3))

    @classmethod
    def scrambled(cls, rng, **changes):
        signs, zeros = rng.choice([-1, 1], (4, 3)), rng.uniform(-1.5, 1.5, (4, 3))
        return cls(
            signs=signs, zeros=zeros, frames=rng.uniform(-3, 3, (4, 3, 2, 3)), order=rng.permutation(4), **changes
        )

    def _leg(self, leg):
        xml, parent, frame = "", "body", Rotation.identity()  # `frame` is the parent's, at q = 0
        for k, name in enumerate(self.names[3 * leg : 3 * leg + 3]):
            axis, sign, zero = self.axes[leg, k], self.signs[leg, k], self.zeros[leg, k]
            bracket_rpy, rpy = self.frames[leg, k]
            xml += fixed(f"{name}_bracket", parent, frame.inv().apply(self.links[leg, k]), bracket_rpy)
            frame = frame * Rotation.from_euler("xyz", bracket_rpy) * Rotation.from_euler("xyz", rpy)
            low, high = sorted(sign * (self.limits[leg, k] - zero))
            inner = f'<axis xyz="{text(sign * frame.inv().apply(axis))}"/>'
            inner += f'<limit lower="{low}" upper="{high}" effort="30" velocity="30"/>'
            parent = f"{name}_link"
            xml += link(parent) + joint(name, "revolute", f"{name}_bracket", parent, rpy=rpy, inner=inner)
            frame = Rotation.from_rotvec(-zero * axis) * frame
        ball = f'<collision><geometry><sphere radius="{self.foot_radius}"/></geometry></collision>'
        return xml + fixed(f"foot{leg}", parent, frame.inv().apply(self.links[leg, 3]), inner=ball)

    @property
    def urdf(self):
        trunk = link("body", mass=self.mass - 2.9) + fixed("imu_link", "body", *self.imu)
        return f'<?xml version="1.0"?>\n<robot name="dog">\n{trunk}{"".join(map(self._leg, self.order))}</robot>\n'

    def reports(self, rows):
        """The samples as this robot's driver gives them."""
        rows, to_imu = rows.copy(), Rotation.from_euler("xyz", self.imu[1]).inv()
        rows[:, sample.SLICES["q"]] -= self.zeros.ravel()
        rows[:, sample.Q : sample.FORCE] *= np.tile(self.signs.ravel(), 3)
        for group in ("gyro", "accel"):
            rows[:, sample.SLICES[group]] = to_imu.apply(rows[:, sample.SLICES[group]])
        return rows


def knees_forward(rows, legs):
    """A Go1 with these knees bent the other way, and its samples with the feet where they were."""
    robot, rows = Robot(), rows.copy()
    rows[:, sample.SLICES["dq"]] = rows[:, sample.SLICES["tau"]] = np.nan
    for leg in legs:
        robot.limits[leg, 1:] = [-4.5, 1.5], [0.9, 2.8]
        thigh, calf = sample.Q + 3 * leg + 1, sample.Q + 3 * leg + 2
        rows[:, thigh], rows[:, calf] = rows[:, thigh] + rows[:, calf], -rows[:, calf]
    return robot, rows


def reversed_front_to_back(rows):
    """The same walk by a robot whose front is the Go1's rear, so that all its knees bend forward."""
    robot, rows = Robot(), rows.copy()
    robot.limits = -robot.limits[..., ::-1]
    rows[:, sample.GYRO : sample.Q] *= [-1, -1, 1] * 2
    rows[:, sample.Q : sample.FORCE] = (
        -rows[:, sample.Q : sample.FORCE].reshape(-1, 3, 4, 3)[:, :, ::-1].reshape(-1, 36)
    )
    for group in ("force", "contact"):
        rows[:, sample.SLICES[group]] = rows[:, sample.SLICES[group]][:, ::-1]
    return robot, rows
