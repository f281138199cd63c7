"""Ways in which a reference trajectory is exported wrongly."""

import numpy as np
from scipy.spatial.transform import Rotation

from attennkf_ros.offline.trajectory import Trajectory

Z_TO_Y = Rotation.from_euler("x", -90, degrees=True)


def changed(reference, **parts):
    return Trajectory.from_poses(**{"t": reference.t, "position": reference.position, "xyzw": reference.xyzw} | parts)


def turned_world(reference, turn, body=None):
    rotation = turn * reference.rotation * (Rotation.identity() if body is None else body)
    return changed(reference, position=turn.apply(reference.position), xyzw=rotation.as_quat())


def w_first(reference):
    return changed(reference, xyzw=np.roll(reference.xyzw, 1, axis=1))


def with_hole(reference, start=10.0, stop=13.0):
    keep = (reference.t <= start) | (reference.t >= stop)
    return Trajectory.from_poses(reference.t[keep], reference.position[keep], reference.xyzw[keep])


def held(reference, start=10.0, stop=13.0):
    lost = reference.at(np.where((reference.t > start) & (reference.t < stop), start, reference.t))
    return changed(lost, t=reference.t)


def all_wrong(reference):
    reference = w_first(turned_world(reference, Z_TO_Y, Z_TO_Y.inv()))
    return changed(reference, t=(reference.t + 1.7e9) * 1e9, position=reference.position * 1000)
