"""Which transforms to broadcast, so that the base is placed and no frame gets a second parent."""

import math
from collections.abc import Callable, Sequence

from attennkf_ros.config import NodeConfig
from attennkf_ros.core.maths import lie
from attennkf_ros.core.maths.rotations import yaw_of
from attennkf_ros.drivers import wire
from attennkf_ros.drivers.static_tree import StaticTree

WORLD_FIXED = ("map", "world", "earth")  # these stand above odom, so they cannot hang from it


def _about_z(yaw_rad: float) -> tuple[float, float, float, float]:
    return 0.0, 0.0, math.sin(yaw_rad / 2), math.cos(yaw_rad / 2)


class TfLayout:
    """A base with a static parent is moved by the root of its static tree.

    `note` says how the result differs from the settings; `error`, why nothing can be sent.
    """

    def __init__(self, config: NodeConfig, tree: StaticTree, height_m: Callable[[], float]) -> None:
        """`height_m` gives the base's present height above the ground."""
        odom, footprint, base = config.odom_frame, config.footprint_frame, config.base_link_frame
        self._height_m, root = height_m, tree.root(base)
        self.note = self.error = ""
        if root == tree.root(odom) or root.rpartition("/")[2] in WORLD_FIXED:
            self.error = (
                f"/tf_static fixes {base} to {root}, so our transform is withheld: "
                "remove that one, or set publish_tf to false (for go2_ros2_sdk, see docs/slam.md)"
            )
        elif footprint == root:
            self.note = f"/tf_static fixes {base} to {root}, so TF lacks its height, roll and pitch: remove that joint"
        elif footprint and tree.root(footprint) != footprint:
            self.note = f"/tf_static gives {footprint} a parent, so it is not planar: remove that joint"
            footprint = ""
        elif root != base:
            self.note = f"/tf_static hangs {base} from {root}, so that frame is moved in its place"
        self.frames = list(dict.fromkeys(filter(None, (odom, footprint, root))))  # each the parent of the next
        self.placed = {*self.frames[1:], *tree.lineage(base)}  # nobody else may give these a parent
        root_to_base = tree.pose(root, base)
        self._root_base, self._root_to_base = lie.vec(root_to_base[:3, 3]), root_to_base[:3, :3].tolist()
        self._is_base, self._writer = root == base, wire.TransformWriter(self.frames)
        self.write: Callable[[bytes, memoryview], bytes] = self._write_planar if footprint else self._write_root
        if self._is_base and not footprint:  # the usual case copies bytes and computes nothing
            self.write = wire.OdometryWriter(odom, base).transform

    def _root_pose(self, base_pose: Sequence[float]) -> Sequence[float]:
        """Poses are x, y, z and an xyzw quaternion."""
        if self._is_base:
            return base_pose
        x, y, z, qx, qy, qz, qw = base_pose
        rotation = lie.from_quaternion((qx, qy, qz, qw))
        position = lie.add((x, y, z), lie.rotate(rotation, self._root_base))
        return (*position, *lie.quaternion_xyzw(lie.compose(rotation, self._root_to_base)))

    def _write_root(self, stamp: bytes, base_odom: memoryview) -> bytes:
        return self._writer.write(stamp, [self._root_pose(base_odom)])

    def _write_planar(self, stamp: bytes, base_odom: memoryview) -> bytes:
        if len(self.frames) == 2:  # the footprint is the static root
            x, y, _, *xyzw = self._root_pose(base_odom)
            return self._writer.write(stamp, [(x, y, 0.0, *_about_z(yaw_of(*xyzw)))])
        x, y, _, qx, qy, qz, qw = base_odom
        _, _, s, c = heading = _about_z(yaw_of(qx, qy, qz, qw))
        tilt = c * qx + s * qy, c * qy - s * qx, c * qz - s * qw, c * qw + s * qz  # the heading, undone
        # Above the ground, not above odom's origin: that would bring drift and stairs back into the tree.
        return self._writer.write(stamp, [(x, y, 0.0, *heading), self._root_pose((0.0, 0.0, self._height_m(), *tilt))])
