"""Poses over time."""

from dataclasses import dataclass, field, replace

import numpy as np
from scipy.spatial.transform import Rotation

from attennkf_ros.core import output
from attennkf_ros.core.arrays import Array

SLOWER = 5  # times the period: less than this hides no motion
COLOURS = {"reference": "#1d232a", "/odom_raw": "#e08214", "/odom": "#1a73c9"}


def composed(first: Rotation, *others: Rotation) -> Rotation:
    """Their product, for long arrays of rotations, over which SciPy's `*` takes several times as long."""
    x, y, z, w = first.as_quat().T
    for other in others:
        a, b, c, d = other.as_quat().T
        x, y, z, w = (
            w * a + x * d + y * c - z * b,
            w * b + y * d + z * a - x * c,
            w * c + z * d + x * b - y * a,
            w * d - x * a - y * b - z * c,
        )
    return Rotation.from_quat(np.stack([x, y, z, w], -1))


@dataclass(frozen=True)
class Trajectory:
    """Stamps rise strictly."""

    t: Array
    position: Array
    xyzw: Array
    velocity_world: Array
    holes: Array = field(default_factory=lambda: np.empty((0, 2)))  # start and stop of each unknown stretch, in order

    @staticmethod
    def from_poses(t: Array, position: Array, xyzw: Array, holes: Array | None = None) -> "Trajectory":
        poses = Trajectory(t, position, xyzw, np.gradient(position, t, axis=0))
        return poses if holes is None else replace(poses, holes=holes)

    @staticmethod
    def from_estimates(rows: Array, block: int = output.CORRECTED) -> "Trajectory":
        def columns(start: int, size: int) -> Array:
            return rows[:, block + start : block + start + size].copy()

        return Trajectory(
            rows[:, output.T].copy(),
            columns(output.POSITION, 3),
            columns(output.XYZW, 4),
            columns(output.VELOCITY_WORLD, 3),
        )

    @staticmethod
    def from_truth(truth: Array, size: float = 1.0) -> "Trajectory":
        """From the simulator's 1 kHz record of a model, for a dynamically similar robot of this size."""
        t, root = np.arange(len(truth)) / 1000, size**0.5
        return Trajectory(root * t, size * truth["position"], truth["xyzw"], root * truth["velocity"])

    @property
    def rotation(self) -> Rotation:
        return Rotation.from_quat(self.xyzw)

    @property
    def yaw(self) -> Array:
        x, y, z, w = self.xyzw.T
        return np.unwrap(np.arctan2(2 * (w * z + x * y), w * w + x * x - y * y - z * z))

    @property
    def velocity_body(self) -> Array:
        return self.rotation.apply(self.velocity_world, inverse=True)

    @property
    def period_s(self) -> float:
        return float(np.median(np.diff(self.t)))

    def covers(self, start: Array, stop: Array) -> Array:
        """Whether each stretch lies between the ends, and touches no hole."""
        return (start >= self.t[0]) & (stop <= self.t[-1]) & ~self.has_hole(start, stop)

    def has_hole(self, start: Array, stop: Array) -> Array:
        return np.searchsorted(self.holes[:, 0], stop) > np.searchsorted(self.holes[:, 1], start, "right")

    def earlier(self, by_s: float) -> "Trajectory":
        return replace(self, t=self.t - by_s, holes=self.holes - by_s)

    def at(self, t: Array) -> "Trajectory":
        """Interpolated; held beyond the ends."""
        after = np.clip(np.searchsorted(self.t, t), 1, len(self.t) - 1)
        share = np.clip((t - self.t[after - 1]) / (self.t[after] - self.t[after - 1]), 0, 1)[:, None]
        first, second = self.xyzw[after - 1], self.xyzw[after]
        xyzw = (1 - share) * first + share * second * np.where((first * second).sum(1) < 0, -1, 1)[:, None]
        position, velocity = (
            (1 - share) * v[after - 1] + share * v[after] for v in (self.position, self.velocity_world)
        )
        return Trajectory(t, position, xyzw / np.linalg.norm(xyzw, axis=1, keepdims=True), velocity, self.holes)

    def smoothed(self, span_s: float) -> "Trajectory":
        """With velocity from differences over this span, which suits noisy motion capture."""
        before, after = (np.clip(self.t + side * span_s / 2, self.t[0], self.t[-1]) for side in (-1, 1))
        velocity = (self.at(after).position - self.at(before).position) / (after - before)[:, None]
        return replace(self, velocity_world=velocity)

    def between(self, start: float, stop: float) -> "Trajectory":
        keep = (self.t >= start) & (self.t <= stop)
        return Trajectory(self.t[keep], self.position[keep], self.xyzw[keep], self.velocity_world[keep], self.holes)


def started_at(trajectory: Trajectory, other: Trajectory) -> Trajectory:
    """Moved to share position and yaw with `other` at their first common instant."""
    t = np.array([max(trajectory.t[0], other.t[0])])
    mine, theirs = trajectory.at(t), other.at(t)
    turn = Rotation.from_rotvec([0, 0, theirs.yaw[0] - mine.yaw[0]])
    position = turn.apply(trajectory.position - mine.position) + theirs.position
    return Trajectory(
        trajectory.t, position, (turn * trajectory.rotation).as_quat(), turn.apply(trajectory.velocity_world)
    )


def as_seen_by(trajectory: Trajectory, reference: Trajectory) -> Trajectory:
    """At a slow reference's own stamps, so that interpolation cuts the corners of both alike."""
    t = reference.t[(reference.t >= trajectory.t[0]) & (reference.t <= trajectory.t[-1])]
    return trajectory.at(t) if len(t) > 1 and reference.period_s > trajectory.period_s * SLOWER else trajectory


def increments(trajectory: Trajectory, t: Array, span_s: float) -> tuple[Array, Array]:
    """Body-frame angular velocity and speed, each averaged over `span_s` from t."""
    start, end = trajectory.at(t), trajectory.at(t + span_s)
    turn = composed(start.rotation.inv(), end.rotation).as_rotvec()
    return turn / span_s, np.linalg.norm(end.position - start.position, axis=1) / span_s


def remounted(reference: Trajectory, turn: Rotation, marker_position: Array) -> Trajectory:
    """The base's trajectory, given the marker's and where the marker sits on the base."""
    rotation = composed(reference.rotation, turn)
    position = reference.position - rotation.apply(marker_position)
    return Trajectory.from_poses(reference.t, position, rotation.as_quat(), reference.holes)


def turned(vectors: Array, yaw: Array) -> Array:
    """Each vector turned about z by its own angle."""
    c, s = np.cos(yaw), np.sin(yaw)
    return np.column_stack(
        [c * vectors[:, 0] - s * vectors[:, 1], s * vectors[:, 0] + c * vectors[:, 1], vectors[:, 2]]
    )
